"""The parts of a leakage test's page."""

from collections.abc import Mapping, Sequence

import numpy as np

from slhlab.analysis.figures import Band, Growth, embed, plot_growth, plot_noise_sweep
from slhlab.analysis.statistics.planning import NoiseCurve
from slhlab.analysis.statistics.verdict import LEAK, Assessment, Milestone
from slhlab.analysis.zoom import Calls, zoomable_t
from slhlab.evaluate.leakage import leak_text
from slhlab.evaluate.leakage.findings import Control
from slhlab.report.page import Badge, Block, Section, Table, Text
from slhlab.targets.timeline import HashCall, Phase, describe_address

CONTROLS = {
    "shuffled_labels": (
        "Shuffled labels",
        "The labels of half of the traces are swapped, so that the classes cannot differ.",
    ),
    "public_values": (
        "Public values",
        "Chain ends and FORS leaves are recombined by design, so the same test must see them.",
    ),
    "masks_off": (
        "Masks off",
        "With masks off, the test runs on the same target, at order 1, until it trips clearly.",
    ),
    "held_inputs": (
        "Inputs held",
        "With all inputs but the key held, the test must see the work on the key, or at least its output.",
    ),
    "before_window": (
        "Before the window",
        "With all inputs but the key held, the cycles just before the window must not follow the key yet.",
    ),
    "plain": (
        "No noise, order 1",
        "Without noise and at order 1, the test must see the unmasked secret in this window.",
    ),
}


def bands(phases: Sequence[Phase], rate: int) -> list[Band]:
    return [Band(name, rate * start, rate * stop) for name, start, stop in phases]


def _calls(calls: list[HashCall], rate: int) -> Calls:
    formats: dict[str, int] = {}
    table = np.zeros((len(calls), 7), np.int64)
    for row, call in zip(table, calls, strict=True):
        numbers = describe_address(call.address) if call.address else {}
        kind = numbers.pop("type", "")
        address = ", ".join([str(kind), *(f"{name} {{{i}}}" for i, name in enumerate(numbers))])
        text = f"{call.function} ({address})" if kind else call.function
        span = (rate * call.start, rate * (call.stop - call.start))
        row[: 3 + len(numbers)] = [*span, formats.setdefault(text, len(formats)), *numbers.values()]
    return Calls(table, list(formats))


def t_plot(
    found: Assessment, caption: str, x_label: str, phases: Sequence[Phase], calls: list[HashCall], rate: int
) -> Section:
    caption += (
        " The critical value is dashed. Where samples outnumber pixels, the lowest and highest of each "
        "stretch are drawn, so no peak is lost."
    )
    plot = zoomable_t(found, caption, x_label, bands(phases, rate), _calls(calls, rate) if calls else None)
    return Section("t over time", [plot])


def growth(milestones: list[Milestone]) -> Section:
    caption = (
        "A real leak grows with the square root of the number of traces, while chance stays level. "
        "Only the last point decides the verdict."
    )
    return Section(
        "Largest |t| against traces", [embed(plot_growth([Growth("max |t|", milestones)]), caption)]
    )


def leaks(assessment: Assessment) -> Section | None:
    if not assessment.leaks:
        return None
    known = [leak_text.columns(leak) for leak in assessment.leaks]
    if any(leak.details.get("cycle", leak.peak) != leak.peak for leak in assessment.leaks):
        known = [
            {"Cycle": leak.details["cycle"]} | each
            for leak, each in zip(assessment.leaks, known, strict=True)
        ]
    names = list(dict.fromkeys(name for each in known for name in each))
    rows = [
        [leak.peak, leak.t, leak.n_over, *map(each.get, names)]
        for leak, each in zip(assessment.leaks, known, strict=True)
    ]
    caption = "Stretches of samples above the critical value, strongest first, each explained at its peak."
    if assessment.n_leaks > len(rows):
        caption += f" These are {len(rows)} of {assessment.n_leaks:,}; t.npy has every sample."
    if "Firmware" in names:
        caption += " While a hash unit works, the firmware's line is merely where the core is."
    return Section("Leaks", [Table(["Peak at", "t", "Samples over", *names], rows, caption)])


def controls(runs: Mapping[str, Control]) -> Section:
    if not runs:
        return Section("Controls", [Text("There are too few traces for a control.")])
    rows = [
        [
            CONTROLS[name][0],
            "a leak" if control.expected == LEAK else "no leak",
            Badge("As expected", "good") if control.passed else Badge("Not as expected", "bad"),
            control.n_traces,
            control.max_abs_t,
            control.critical_value,
        ]
        for name, control in runs.items()
    ]
    header = ["Control", "Must show", "Outcome", "Traces", "Largest |t|", "Critical value"]
    return Section("Controls", [Table(header, rows, " ".join(CONTROLS[name][1] for name in runs))])


def noise_sweep(curves: list[NoiseCurve], in_toggles: bool) -> Section | None:
    if not curves:
        return None
    unit = " toggles" if in_toggles else ""
    blocks: list[Block] = []
    for curve in curves:
        if curve.hidden_at is not None:
            noise = f"{float(f'{curve.hidden_at:.3g}'):,.12g}{unit}"
            text = f"{curve.n_traces:,} traces would probably pass with Gaussian noise above {noise}."
        else:
            text = (
                f"no leak stands out in {curve.n_traces:,} traces, and more noise can only hide one further."
            )
        blocks.append(Text(f"{curve.name}: {text}"))
    if any(curve.points for curve in curves):
        caption = (
            "The traces that give an even chance of detection. They are projected from the means and moments "
            "of this run's leaking samples, not from further runs, and are optimistic for a leak that "
            "barely shows."
        )
        label = "Noise, in toggles" if unit else "Added noise, in the unit of the samples"
        blocks.append(embed(plot_noise_sweep(curves, label), caption))
    return Section("Traces to detection against noise", blocks)


def method(paragraphs: Sequence[str], assessment: Assessment) -> Section:
    threshold = (
        f"The tests are of order {assessment.order}. The critical value is Mini-p's, from Student's "
        f"distribution: if the classes do not differ, the chance that any of the {assessment.n_tests:,} "
        f"tests passes it is {assessment.alpha:.3g}."
    )
    return Section("Method", [*map(Text, paragraphs), Text(threshold)])
