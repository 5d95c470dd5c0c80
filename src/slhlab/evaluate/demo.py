"""The demonstration: four TVLA campaigns, and one page that sets them side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from slhlab.analysis.figures import Growth, embed, plot_growth, plot_noise_sweep
from slhlab.capture import Experiment
from slhlab.evaluate.check import Suite
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.evaluate.leakage.result import TvlaResult, traces_to_detection
from slhlab.report.coverage import Coverage
from slhlab.report.limits import SIMULATION_LIMITS
from slhlab.report.page import Link, Section, Table, Text
from slhlab.report.result import LEAKS, PASSES, Result, Verdict
from slhlab.runner.folder import OutputFolder
from slhlab.runner.workers import Execution
from slhlab.targets.provenance import Provenance


class Run(NamedTuple):
    folder: str
    experiment: Experiment
    expected: Verdict
    description: str


RUNS = (
    Run(
        "cpu",
        Experiment("cpu", traces=1_000),
        LEAKS,
        "Software Keccak on the RISC-V core. SK.seed lies in RAM.",
    ),
    Run(
        "accel",
        Experiment("accel", traces=10_000),
        LEAKS,
        "The unmasked Keccak unit. SK.seed lies in a write-only register.",
    ),
    Run(
        "masked",
        Experiment("masked", traces=100_000),
        PASSES,
        "The three-share threshold unit. SK.seed is never whole.",
    ),
    Run(
        "masks-off",
        Experiment("masked", traces=10_000, masks=False),
        LEAKS,
        "The same unit with its masks off: the control which shows that this test can see it leak.",
    ),
)


@dataclass(frozen=True, kw_only=True)
class DemoResult(Result):
    runs: Mapping[str, TvlaResult]

    def as_keys(self) -> dict[str, Any]:
        return {"runs": {name: result.to_dict() for name, result in self.runs.items()}}

    def as_sections(self) -> list[Section]:
        rows = [
            [
                Link(name, f"{name}/report.html"),
                result.verdict.badge,
                *(found.n_traces, len(found.t), found.max_abs_t, found.critical_value),
                traces_to_detection(result.growth),
            ]
            for name, result in self.runs.items()
            for found in [result.assessment]
        ]
        header = [
            "Report",
            "Verdict",
            "Traces",
            "Cycles",
            "Largest |t|",
            "Critical value",
            "Detected by trace",
        ]
        plot = plot_growth([Growth(name, result.growth) for name, result in self.runs.items()])
        growth = embed(plot, "Each run's critical value is dashed.", for_phones=True)
        sections = [
            Section("Verdicts", [Table(header, rows, "Each name links to its full report.")]),
            Section("Largest |t| against traces", [growth]),
        ]
        curves = [result.noise_sweep[0] for result in self.runs.values()]
        if any(curve.points for curve in curves):
            caption = (
                "The traces that give an even chance of detection, projected from each run's leaking samples."
            )
            sweep = embed(plot_noise_sweep(curves, "Noise, in toggles"), caption, for_phones=True)
            sections.append(Section("Traces to detection against noise", [sweep]))
        for run, result in zip(RUNS, self.runs.values(), strict=True):
            blocks = [Text(f"{run.description} {result.summary}"), *result.highlights()]
            sections.append(Section(f"{run.folder}: {result.verdict.text.lower()}", blocks))
        return [*sections, SIMULATION_LIMITS]


def demo(out: Path, execution: Execution) -> DemoResult:
    """Run the four campaigns in folders of `out`, and write one report of them there."""
    with OutputFolder(out, "demo", {}) as folder:
        folder.save()
        suite = Suite({run.folder: LeakageCheck(run.experiment) for run in RUNS})
        runs = {name: each for name, each in suite.run(out, execution) if isinstance(each, TvlaResult)}
        verdict = Verdict("as-designed", "Only the masked target shows no leak")
        if unexpected := [run.folder for run in RUNS if runs[run.folder].verdict != run.expected]:
            verdict = Verdict("unexpected", f"Unexpected verdict: {', '.join(unexpected)}", "bad")
        result = DemoResult(
            title="Does signing leak SK.seed?",
            verdict=verdict,
            summary="Fixed against random SK.seed on SLH-DSA-SHAKE-128f, without noise.",
            coverage=Coverage.joined(
                [each.coverage for each in runs.values()], "up to the end of the first PRF call", {}
            ),
            provenance=Provenance(simulated=True),
            runs=runs,
        )
        result.write(out)
    return result
