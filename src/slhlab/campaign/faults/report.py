"""The report of a sweep."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch

from slhlab.analysis import figures
from slhlab.report.page import Block, Facts, Link, Report, Section, Table, Text, Tone
from slhlab.campaign.faults import rows
from slhlab.campaign.faults.result import TOTALS, Counts, SweepResult, bounds, totals
from slhlab.faults import Outcome
from slhlab.faults.countermeasures import CACHES
from slhlab.slhdsa import Family, get_params

_COLOURS = {
    Outcome.EXPLOITABLE_VALID: figures.RED,
    Outcome.EXPLOITABLE_INVALID: "#e8928b",
    Outcome.INVALID: figures.AMBER,
    Outcome.VALID: figures.BLUE,
    Outcome.CRASH: figures.PURPLE,
    Outcome.HANG: figures.INK,
    Outcome.DETECTED: figures.GREEN,
    Outcome.HARMLESS: "#c9d0da",
}
_MOST_LABELS = 28
_LIMITS = {
    "hash": "Faults were injected into the hash calls of the C signer on the host. Control flow, memory and "
    "the comparison were not disturbed: the RTL level does that.",
    "rtl": "Faults were injected into the flip-flops, RAM or instructions of the Verilated SoC, between "
    "clock edges. A real glitch can upset many bits at once, and combinational logic too.",
    "boot": "A boot loader on the Verilated SoC was offered an image with an invalid signature. Here "
    "“exploitable” means that it ran the image, and “harmless” that it refused it as usual.",
}


def build_report(result: SweepResult) -> Report:
    counted, level = result.totals, result.settings["level"]
    failing = [c.countermeasure for c in result.counts if c.totals["exploitable"] or c.totals["secret"]]
    tone: Tone = "bad" if failing else "good"
    if failing:
        verdict = "Exploitable faults" if counted["exploitable"] else "Secret values released"
        summary = f"Faults got through under: {', '.join(failing)}."
    else:
        most = max(bounds(0, counts.totals["injections"])[1] for counts in result.counts)
        verdict = "No exploitable fault found"
        summary = (
            "Every site was tried."
            if result.exhaustive
            else f"With 95% confidence their share is below {_percent(most)}."
        )
    sections = [
        Section("Outcomes", list(_outcomes(result))),
        *([Section("Double faults", list(_doubles(result)))] if result.settings.get("double") else []),
        *_cost(result),
        Section("Where the faults struck", [_map(result), _sites(result)]),
        *_escapes(result),
        Section("Method", list(_method(result))),
    ]
    facts = {
        name.capitalize(): counted[name] for name in ("injections", "detected", "verifies", "exploitable")
    }
    title = f"Fault sweep: {get_params(result.settings['params']).label}, {level.replace('rtl', 'RTL')} level"
    return Report(title, verdict, tone, summary, facts, sections, tag="Simulated" if result.simulated else "")


def _percent(share: float) -> str:
    if share >= 0.01:
        return f"{100 * share:.1f}%"
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"


def _interval(count: int, total: int) -> str:
    low, high = bounds(count, total)
    return f"{_percent(low)[:-1]}\N{WORD JOINER}\N{EN DASH}\N{WORD JOINER}{_percent(high)}"


def _outcomes(result: SweepResult) -> Iterator[Block]:
    always = ("harmless", "detected", "changed", "verifies", "exploitable")
    shown = [name for name in TOTALS if name in always or result.totals[name]]
    header = [name.capitalize() for name in shown]
    counted = {counts.countermeasure: counts.totals for counts in result.counts}
    yield Table(
        ["Countermeasure", "Injections", *header],
        [[name, each["injections"], *(each[column] for column in shown)] for name, each in counted.items()],
        "A changed signature was released. It may verify, be exploitable (a one-time key has disclosed "
        "earlier chain positions), both or neither.",
    )
    yield Table(
        ["Countermeasure", *header],
        [
            [name, *(_interval(each[column], each["injections"]) for column in shown)]
            for name, each in counted.items()
        ],
        "The same as shares, with 95% confidence (Clopper-Pearson).",
    )
    for note in dict.fromkeys(note for counts in result.counts for note in counts.survey.notes):
        yield Text(note)


def _doubles(result: SweepResult) -> Iterator[Block]:
    if result.settings["double"] == "same-site":
        yield Text("Each fault struck the same site in both passes. No comparison can stop such an attacker.")
    else:
        yield Text(
            "Each fault was repeated blindly: as long after the start of the second pass as it came after "
            "that of the first, or under dual in both instances at the same moment."
        )
    plain = next((c.totals for c in result.counts if c.countermeasure == "recompute"), None)
    if not plain or not plain["exploitable"]:
        return
    rate, floor = (
        plain["exploitable"] / plain["injections"],
        bounds(plain["exploitable"], plain["injections"])[0],
    )
    yield Text(f"Under recompute, {_percent(rate)} of the double faults released an exploitable signature.")
    for counts in result.counts:
        count, total = counts.totals["exploitable"], counts.totals["injections"]
        if counts.countermeasure != "recompute":
            factor = floor / bounds(count, total)[1]
            gain = f"at least {factor:,.0f} times fewer" if factor >= 2 else "no clear reduction"
            yield Text(
                f"Under {counts.countermeasure}, {count:,} of {total:,} did: {gain}, within those bounds."
            )


def _cost(result: SweepResult) -> Iterator[Section]:
    def compared(value: int | None, plain: int | None) -> str | None:
        return (
            None
            if value is None
            else f"{value:,}" + (f" ({value / plain:.2f}\N{MULTIPLICATION SIGN})" if plain else "")
        )

    shake = get_params(result.settings["params"]).family is Family.SHAKE
    table = []
    for counts in result.counts:
        cost, plain, dual = counts.survey.cost, counts.survey.unprotected, counts.countermeasure == "dual"
        cycles = compared(cost.cycles, plain.cycles)
        if cycles is None and cost.hash_calls and plain.hash_calls:
            calls, each = cost.hash_calls // (2 if dual else 1), 25 if shake else 67
            cycles = f"at least {compared(calls * each, plain.hash_calls * each)}"
        area = "two SoCs" if dual else "one SoC"
        if cost.flip_flops:
            area = f"{compared(cost.flip_flops, plain.flip_flops)} flip-flops"
        if cycles:
            table.append(
                [
                    counts.countermeasure,
                    compared(cost.hash_calls, plain.hash_calls),
                    cycles,
                    area,
                    cost.memory_bytes,
                ]
            )
    caption = "For one signature, against the unprotected signer."
    if result.settings["level"] == "hash":
        caption += " Cycles are those of the hash unit alone; the RTL level measures whole commands."
    if table:
        header = ["Countermeasure", "Hash calls", "Cycles", "Area", "More RAM, bytes"]
        yield Section("Cost", [Table(header, table, caption)])


def _map(result: SweepResult) -> Block:
    canvas = Canvas(figsize=(10, 0.5 + 1.7 * len(result.counts)), layout="constrained")
    for axes, counts in zip(
        canvas.subplots(len(result.counts), squeeze=False)[:, 0], result.counts, strict=True
    ):
        places = list(counts.by_place)
        sizes = np.array([max(1, counter.total()) for counter in counts.by_place.values()])
        stacked = np.zeros(len(places))
        for outcome, colour in _COLOURS.items():
            share = np.array([counter[outcome] for counter in counts.by_place.values()]) / sizes
            if share.any():
                axes.bar(range(len(places)), share, 0.9, bottom=stacked, color=colour, linewidth=0)
            stacked += share
        step = -(-len(places) // _MOST_LABELS)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(places) > 10 else {}
        axes.set_xticks(range(0, len(places), step), places[::step], parse_math=False, **slant)
        axes.set(
            ylim=(0, 1), xlim=(-0.6, len(places) - 0.4), yticks=[0, 0.5, 1], yticklabels=["0", "50%", "100%"]
        )
        axes.set_ylabel(counts.countermeasure, color=figures.INK)
        axes.tick_params(colors=figures.MUTED, labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    seen = [
        Patch(color=colour, label=o.value)
        for o, colour in _COLOURS.items()
        if any(c.outcomes[o] for c in result.counts)
    ]
    canvas.legend(handles=seen, loc="outside upper center", ncols=len(seen), frameon=False, fontsize=9)
    return figures.embed(canvas, "The outcomes by where the first fault struck. A gap had no injection.")


def _sites(result: SweepResult) -> Table:
    names = ("injections", *TOTALS[:-1])
    table = [
        [counts.countermeasure, site, *(totals(outcomes)[name] for name in names)]
        for counts in result.counts
        for site, outcomes in counts.by_site.items()
    ]
    return Table(["Countermeasure", "Site", *(name.capitalize() for name in names)], table)


def _escapes(result: SweepResult) -> Iterator[Section]:
    def shown(counts: Counts) -> int | None:
        """A few examples do where no protection is expected."""
        return 3 if counts.countermeasure in ("none", "verify", *CACHES) and not counts.secrets else None

    table = [
        [c.countermeasure, e.row, e.outcome, e.secret, e.fault]
        for c in result.counts
        for e in c.escapes[: shown(c)]
    ]
    caption = "The first of them. `slhlab faults inject DIR --row N` replays one." if result.simulated else ""
    if table:
        yield Section(
            "Faults that got through",
            [Table(["Countermeasure", "Row", "Outcome", "Secret", "Fault"], table, caption)],
        )


def _method(result: SweepResult) -> Iterator[Block]:
    if result.simulated and (limits := _LIMITS.get(result.settings["level"])):
        yield Text(limits)
    if result.settings["level"] != "boot":
        yield Text(
            "Each output was graded against the fault-free signature. A key that this signature does not use "
            "can sign a wrong value unseen, so a changed signature that is not marked exploitable is not "
            "proven safe."
        )
    yield Facts({name: value for name, value in result.settings.items() if value not in (None, (), [])})
    yield Table(["File", "Holds"], [[Link(rows.FILE_NAME, rows.FILE_NAME), "a row for each injection"]])
