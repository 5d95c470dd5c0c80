"""The report of a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch

from slhlab.analysis import figures
from slhlab.faults.grading import Outcome
from slhlab.faults.sweep import rows
from slhlab.faults.sweep.counts import TOTALS, Counts, bounds
from slhlab.faults.sweep.findings import Combination, FaultFinding
from slhlab.faults.sweep.listings import listings
from slhlab.report.coverage import percent
from slhlab.report.page import Block, Code, Link, Section, Table, Text
from slhlab.slhdsa import Family, get_params

_COLOURS = {
    Outcome.SEED_RECOVERED: "#5c0f0a",
    Outcome.ACCEPTED: figures.RED,
    Outcome.EXPLOITABLE_VALID: figures.RED,
    Outcome.EXPLOITABLE_INVALID: "#e8928b",
    Outcome.WRONG: figures.RED,
    Outcome.INVALID: figures.AMBER,
    Outcome.VALID: figures.BLUE,
    Outcome.CRASH: figures.PURPLE,
    Outcome.HANG: figures.INK,
    Outcome.DETECTED: figures.GREEN,
    Outcome.HARMLESS: "#c9d0da",
}
_MOST_LABELS = 28
_MOST_SITES = 200
_MOST_FINDINGS = 100
ANSWERS = (Outcome.HARMLESS, Outcome.DETECTED, Outcome.WRONG)
"""The outcomes of a design that is no signer."""
_AGAINST = (
    "Each output was graded against the fault-free signature. A key that this signature does not use can "
    "sign a wrong value unseen, so a changed signature that is not exploitable here is not proven safe."
)
_GRADING = {
    "sign": _AGAINST,
    "start": "The design makes only the start of a signature, and the host made the rest. The host signed "
    "the root that this start leads to, as a signer does that has computed the wrong value and not merely "
    f"written it. {_AGAINST}",
    "prf": "The design made one PRF call of a real signature. The host did all the rest without a fault, "
    "went on from the design's answer, and released the signature unless the design hung or raised its "
    "alarm. The attacks on SK.seed saw only that signature, the fault-free one, the public key and the "
    "design.",
    "boot": "A boot loader was offered an image with an invalid signature. Here “accepted” means that it "
    "ran the image, which counts as exploitable, and “harmless” that it refused it as usual.",
    "verify": "A verifier was offered signatures that it must refuse. Here “accepted” means that it took "
    "one, which counts as exploitable, and “harmless” that it refused it as usual.",
}


def sections(
    swept: Sequence[Counts],
    settings: Mapping[str, Any],
    findings: Sequence[FaultFinding],
    combination: Combination | None,
) -> list[Section]:
    survey = swept[0].survey
    method: list[Block] = [*map(Text, filter(None, [survey.method, _GRADING.get(survey.operation)]))]
    if any(entry.row is not None for _, entry in swept[0].tally):
        file = Link(rows.FILE_NAME, rows.FILE_NAME)
        method.append(Table(["File", "Holds"], [[file, "a row for each injection"]]))
    found = list(_findings(findings, combination, len(swept) > 1))
    if marked := list(listings(findings, survey.source_folder)):
        found.append(Section("The source", [Text("A fault got through at each marked line."), *marked]))
    if survey.operation == "answer":
        struck = Section("Where the faults struck", [outcome_map(swept), _wrong_sites(swept[0])])
        return [struck, *found, Section("Method", method)]
    return [
        Section("Outcomes", list(_outcomes(swept))),
        *found,
        *([Section("Double faults", list(_doubles(swept, settings)))] if settings.get("double") else []),
        *_cost(swept, settings),
        Section("Where the faults struck", [outcome_map(swept), _sites(swept)]),
        Section("Method", method),
    ]


def _interval(count: int, total: int) -> str:
    low, high = bounds(count, total)
    return f"{percent(low)[:-1]}\N{WORD JOINER}\N{EN DASH}\N{WORD JOINER}{percent(high)}"


def _outcomes(swept: Sequence[Counts]) -> Iterator[Block]:
    always = ("harmless", "detected", "changed", "verifies", "exploitable")
    shown = [name for name in TOTALS if name in always or any(each.totals[name] for each in swept)]
    header = [name.capitalize() for name in shown]
    counted = {counts.countermeasure: counts.totals for counts in swept}
    yield Table(
        ["Countermeasure", "Injections", *header],
        [[name, each["injections"], *(each[column] for column in shown)] for name, each in counted.items()],
        "A changed signature was released. It may verify, be exploitable (a one-time key has disclosed "
        "earlier chain positions, or SK.seed follows), both or neither.",
    )
    if not swept[0].selection:
        yield Table(
            ["Countermeasure", *header],
            [
                [name, *(_interval(each[column], each["injections"]) for column in shown)]
                for name, each in counted.items()
            ],
            "The same as shares, with 95% confidence (Clopper-Pearson).",
        )
    for note in dict.fromkeys(note for counts in swept for note in counts.survey.notes):
        yield Text(note)


def _doubles(swept: Sequence[Counts], settings: Mapping[str, Any]) -> Iterator[Block]:
    if settings["double"] == "same-site":
        yield Text("Each fault struck the same site in both passes. No comparison can stop such an attacker.")
    else:
        yield Text(
            "Each fault was repeated blindly: as long after the start of the second pass as it came after "
            "that of the first, or under dual in both instances at the same moment."
        )
    plain = next((c.totals for c in swept if c.countermeasure == "recompute"), None)
    if not plain or not plain["exploitable"]:
        return
    rate, floor = (
        plain["exploitable"] / plain["injections"],
        bounds(plain["exploitable"], plain["injections"])[0],
    )
    yield Text(f"Under recompute, {percent(rate)} of the double faults released an exploitable signature.")
    for counts in swept:
        count, total = counts.totals["exploitable"], counts.totals["injections"]
        if counts.countermeasure != "recompute":
            factor = floor / bounds(count, total)[1]
            gain = f"at least {factor:,.0f} times fewer" if factor >= 2 else "no clear reduction"
            yield Text(
                f"Under {counts.countermeasure}, {count:,} of {total:,} did: {gain}, within those bounds."
            )


def _cost(swept: Sequence[Counts], settings: Mapping[str, Any]) -> Iterator[Section]:
    def compared(value: int | None, plain: int | None) -> str | None:
        return (
            None
            if value is None
            else f"{value:,}" + (f" ({value / plain:.2f}\N{MULTIPLICATION SIGN})" if plain else "")
        )

    shake = get_params(settings["params"]).family is Family.SHAKE
    table = []
    for counts in swept:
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
    if settings["level"] == "hash":
        caption += " Cycles are those of the hash unit alone; the RTL level measures whole commands."
    if table:
        header = ["Countermeasure", "Hash calls", "Cycles", "Area", "More RAM, bytes"]
        yield Section("Cost", [Table(header, table, caption)])


def outcome_map(swept: Sequence[Counts]) -> Block:
    canvas = Canvas(figsize=(10, 0.5 + 1.7 * len(swept)), layout="constrained")
    for axes, counts in zip(canvas.subplots(len(swept), squeeze=False)[:, 0], swept, strict=True):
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
        if any(c.outcomes[o] for c in swept)
    ]
    canvas.legend(
        handles=seen, loc="outside upper center", ncols=min(6, len(seen) or 1), frameon=False, fontsize=9
    )
    return figures.embed(canvas, "The outcomes by where the first fault struck. A gap had no injection.")


def _sites(swept: Sequence[Counts]) -> Table:
    names = ("injections", *TOTALS[:-1])
    table = [
        [counts.countermeasure, site, *(counted[name] for name in names)]
        for counts in swept
        for site, counted in sorted(counts.by_site.items(), key=lambda e: -e[1]["exploitable"])[:_MOST_SITES]
    ]
    return Table(["Countermeasure", "Site", *(name.capitalize() for name in names)], table)


def _wrong_sites(counts: Counts) -> Table:
    sites = sorted(counts.by_site.items(), key=lambda each: -each[1]["changed"])[:_MOST_SITES]
    header = ["Register, or line of logic", *(each.capitalize() for each in ANSWERS)]
    return Table(
        header, [[site, each["harmless"], each["detected"], each["changed"]] for site, each in sites]
    )


def _replay(command: str | None, faults: Sequence[str], between: str) -> Code:
    """In Python, an injector takes the texts of the faults."""
    return Code(command or between.join(faults), ", ".join(f'"{text}"' for text in faults))


def _findings(
    findings: Sequence[FaultFinding], combination: Combination | None, several: bool
) -> Iterator[Section]:
    through, blocks = [each for each in findings if each.gets_through], list[Block]()
    if combination:
        blocks.append(
            Text(
                "One PRF output with two rounds of Keccak does not give SK.seed, but those of these "
                f"{len(combination.faults)} signatures together did."
            )
        )
        blocks.append(Table(["Replay"], [[_replay(combination.command, combination.faults, " ")]]))
    table = [
        [
            *([each.countermeasure] if several else []),
            *(each.effect, each.where, each.count, _replay(each.command, each.faults, ";")),
        ]
        for each in through[:_MOST_FINDINGS]
    ]
    if table:
        header = [*(["Countermeasure"] if several else []), "Outcome", "Where", "Faults", "One of them"]
        cut = f"The worst {len(table)} of {len(through):,}. " if len(table) < len(through) else ""
        caption = f"{cut}result.json has all findings, with the crashes and the other changed outputs."
        yield Section("Faults that got through", [*blocks, Table(header, table, caption)])
