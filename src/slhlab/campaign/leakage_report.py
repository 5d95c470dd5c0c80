"""The page of a leakage test."""

import numpy as np

from slhlab.analysis.figures import Band, Growth, embed, plot_growth, plot_noise_sweep
from slhlab.report.page import Badge, Block, Facts, Report, Section, Table, Text
from slhlab.analysis.statistics.verdict import LEAK
from slhlab.analysis.zoom import Calls, zoomable_t
from slhlab.campaign import leak_text
from slhlab.campaign.result import CONTROLS, SIMULATION_LIMITS, TvlaResult
from slhlab.sim import HashCall
from slhlab.sim.timeline import describe_address


def report(result: TvlaResult) -> Report:
    assessment = result.assessment
    described = {**result.settings, **result.provenance}
    settings = {name.replace("_", " "): value for name, value in described.items()}
    if "seed" in settings:
        settings["seed"] = str(settings["seed"])  # to be typed again, so without separators
    sections = [
        result.overview,
        _t_plot(result),
        _leaks(result),
        *result.sections,
        _growth(result),
        _controls(result),
        _noise_sweep(result),
        _method(result),
        SIMULATION_LIMITS if result.simulated else None,
        Section("Settings and provenance", [Facts(settings)]),
    ]
    last = (
        {"Detected by trace": result.traces_to_detection}
        if result.verdict == LEAK
        else {"Detectable effect": f"{assessment.detectable_effect:.3g} \N{GREEK SMALL LETTER SIGMA}"}
    )
    return Report(
        f"{result.title} of {result.subject}",
        *result.headline,
        summary=assessment.summary(),
        facts={
            "Traces": assessment.n_traces,
            "Samples": len(assessment.t),
            "Largest |t|": assessment.max_abs_t,
            "Critical value": assessment.critical_value,
            **last,
        },
        sections=[section for section in sections if section],
        warnings=result.warnings,
        tag="Simulated" if result.simulated else "",
    )


def bands(result: TvlaResult) -> list[Band]:
    rate = result.samples_per_cycle
    return [Band(name, rate * start, rate * stop) for name, start, stop in result.phases]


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


def _t_plot(result: TvlaResult) -> Section:
    caption = (
        f"{result.t_caption} The critical value is dashed. Where samples outnumber pixels, the lowest and "
        "highest of each stretch are drawn, so no peak is lost."
    )
    calls = _calls(result.calls, result.samples_per_cycle) if result.calls else None
    return Section(
        "t over time", [zoomable_t(result.assessment, caption, result.x_label, bands(result), calls)]
    )


def _growth(result: TvlaResult) -> Section:
    caption = (
        "A real leak grows with the square root of the number of traces, while chance stays level. "
        "Only the last point decides the verdict."
    )
    return Section(
        "Largest |t| against traces", [embed(plot_growth([Growth("max |t|", result.growth)]), caption)]
    )


def _leaks(result: TvlaResult) -> Section | None:
    assessment = result.assessment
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


def _controls(result: TvlaResult) -> Section:
    if not result.controls:
        return Section("Controls", [Text("There are too few traces for a control.")])
    rows = [
        [
            CONTROLS[name].title,
            "a leak" if control.expected == LEAK else "no leak",
            Badge("As expected", "good") if control.passed else Badge("Not as expected", "bad"),
            control.n_traces,
            control.max_abs_t,
            control.critical_value,
        ]
        for name, control in result.controls.items()
    ]
    header = ["Control", "Must show", "Outcome", "Traces", "Largest |t|", "Critical value"]
    return Section(
        "Controls", [Table(header, rows, " ".join(CONTROLS[name].how for name in result.controls))]
    )


def _noise_sweep(result: TvlaResult) -> Section | None:
    if not result.noise_sweep:
        return None
    unit = " toggles" if result.noise_in_toggles else ""
    blocks: list[Block] = []
    for curve in result.noise_sweep:
        if curve.hidden_at is not None:
            noise = f"{float(f'{curve.hidden_at:.3g}'):,.12g}{unit}"
            text = f"{curve.n_traces:,} traces would probably pass with Gaussian noise above {noise}."
        else:
            text = (
                f"no leak stands out in {curve.n_traces:,} traces, and more noise can only hide one further."
            )
        blocks.append(Text(f"{curve.name}: {text}"))
    if any(curve.points for curve in result.noise_sweep):
        caption = (
            "The traces that give an even chance of detection. They are projected from the means and moments "
            "of this run's leaking samples, not from further runs, and are optimistic for a leak that "
            "barely shows."
        )
        label = "Noise, in toggles" if unit else "Added noise, in the unit of the samples"
        blocks.append(embed(plot_noise_sweep(result.noise_sweep, label), caption))
    return Section("Traces to detection against noise", blocks)


def _method(result: TvlaResult) -> Section:
    assessment = result.assessment
    threshold = (
        f"The tests are of order {assessment.order}. The critical value is Mini-p's, from Student's "
        f"distribution: if the classes do not differ, the chance that any of the {assessment.n_tests:,} "
        f"tests passes it is {assessment.alpha:g}."
    )
    return Section("Method", [*map(Text, result.method), Text(threshold)])
