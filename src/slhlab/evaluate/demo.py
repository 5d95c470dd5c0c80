"""The demonstration: four TVLA campaigns, and one page that sets them side by side."""

from pathlib import Path

from slhlab._guard import check_folder
from slhlab.analysis.statistics.verdict import LEAK, NO_LEAK
from slhlab.capture import Experiment
from slhlab.evaluate.check import Suite
from slhlab.evaluate.leakage import leak_text
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.report.page import Badge, Block, Facts, Link, Report, Section, Table, Text
from slhlab.report.result import SIMULATION_LIMITS
from slhlab.runner.checkpoint import FILE_NAME, other_results
from slhlab.runner.workers import Execution

# Each run's folder, experiment, expected verdict and description.
RUNS = {
    "cpu": (
        Experiment("cpu", traces=1_000),
        LEAK,
        "Software Keccak on the RISC-V core. SK.seed lies in RAM.",
    ),
    "accel": (
        Experiment("accel", traces=10_000),
        LEAK,
        "The unmasked Keccak unit. SK.seed lies in a write-only register.",
    ),
    "masked": (
        Experiment("masked", traces=100_000),
        NO_LEAK,
        "The three-share threshold unit. SK.seed is never whole.",
    ),
    "masks-off": (
        Experiment("masked", traces=10_000, masks=False),
        LEAK,
        "The same unit with its masks off: the control which shows that this test can see it leak.",
    ),
}


def demo(out: str | Path, execution: Execution | None = None) -> dict[str, TvlaResult]:
    """Run the four campaigns in folders of `out`, and write `out`/report.html."""
    folder = Path(out)
    check_folder(folder, ["report.html"])
    if any((folder / name).exists() for name in (FILE_NAME, "result.json")):  # its own page has neither
        raise other_results(folder)
    suite = Suite({name: LeakageCheck(experiment) for name, (experiment, _, _) in RUNS.items()})
    results = {name: result.find(TvlaResult) for name, result in suite.run(folder, execution or Execution())}
    _overview(results).write(folder / "report.html")
    return results


def surprises(results: dict[str, TvlaResult]) -> list[str]:
    """The runs whose verdict is not the one that the target was designed for."""
    return [name for name, result in results.items() if result.verdict != RUNS[name][1]]


def _overview(results: dict[str, TvlaResult]) -> Report:
    from slhlab.analysis.figures import Growth, embed, plot_growth, plot_noise_sweep, plot_t
    from slhlab.evaluate.leakage.sections import bands

    rows = [
        [
            Link(name, f"{name}/report.html"),
            Badge(*result.headline),
            result.assessment.n_traces,
            len(result.assessment.t),
            result.assessment.max_abs_t,
            result.assessment.critical_value,
            result.traces_to_detection,
        ]
        for name, result in results.items()
    ]
    header = ["Report", "Verdict", "Traces", "Cycles", "Largest |t|", "Critical value", "Detected by trace"]
    growth = plot_growth([Growth(name, result.growth) for name, result in results.items()])
    sections = [
        Section("Verdicts", [Table(header, rows, "Each name links to its full report.")]),
        Section("Largest |t| against traces", [embed(growth, "Each run's critical value is dashed.")]),
    ]
    curves = [result.noise_sweep[0] for result in results.values()]
    if any(curve.points for curve in curves):
        caption = (
            "The traces that give an even chance of detection, projected from each run's leaking samples."
        )
        sweep = embed(plot_noise_sweep(curves, "Noise, in toggles"), caption)
        sections.append(Section("Traces to detection against noise", [sweep]))
    for name, result in results.items():
        found = result.assessment
        plot = embed(
            plot_t(found, result.x_label, 2.4, bands(result.phases, result.samples_per_cycle)),
            found.summary(),
        )
        causes = leak_text.columns(found.leaks[0]) if found.leaks else {}
        strongest: list[Block] = [Text("The strongest leak:"), Facts(causes)] if causes else []
        blocks: list[Block] = [Text(RUNS[name][2]), plot, *strongest]
        sections.append(Section(f"{name}: {result.headline[0].lower()}", blocks))
    unexpected = surprises(results)
    return Report(
        "Does signing leak SK.seed?",
        f"Unexpected verdict: {', '.join(unexpected)}"
        if unexpected
        else "Only the masked target shows no leak",
        "bad" if unexpected else "neutral",
        "Fixed against random SK.seed on SLH-DSA-SHAKE-128f, without noise, from the sign command to the end "
        "of the first PRF call.",
        sections=[*sections, SIMULATION_LIMITS],
        tag="Simulated",
    )
