"""Runs every comparison, at the quick size or the paper's, and writes one report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab.capture import Experiment
from slhlab.evaluate.check import Check, Suite
from slhlab.evaluate.faults import SweepCheck
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.faults import HashSource
from slhlab.paper.published import FAULT_SHARES, FIGURE_5, FIGURE_6, FIGURE_7
from slhlab.paper.reproduce.faults import compare_faults
from slhlab.paper.reproduce.hardware import (
    compare_area,
    compare_cycles,
    compare_hash_calls,
    compare_memory,
    count_cycles,
)
from slhlab.paper.reproduce.leakage import Run, compare_figure_5, compare_figure_6, compare_figure_7
from slhlab.paper.reproduce.marks import Comparisons, Mark
from slhlab.paper.stored import load_stored
from slhlab.report.coverage import Coverage
from slhlab.report.limits import SIMULATION_LIMITS
from slhlab.report.page import Link, Section, Table
from slhlab.report.result import Result, Verdict
from slhlab.runner.folder import OutputFolder
from slhlab.runner.workers import Execution
from slhlab.slhdsa import STANDARD_SETS
from slhlab.targets.provenance import Provenance


@dataclass(frozen=True)
class _Size:
    counted_sets: Sequence[str]
    accel: Experiment
    masked: Experiment
    faulted_sets: Sequence[str]
    injections: int


_QUICK = _Size(
    [params.name for params in STANDARD_SETS if params.name.endswith("f")],
    Experiment("accel", traces=FIGURE_7.n_traces),
    Experiment("masked", traces=FIGURE_6.n_traces),
    ["shake-128f"],
    2_000,
)
_FULL = _Size(
    [params.name for params in STANDARD_SETS],
    Experiment("accel", traces=FIGURE_7.n_traces, window="sign"),
    Experiment("masked", traces=FIGURE_6.n_traces, window="all"),
    [f"shake-{size}" for size in FAULT_SHARES],
    10_000,
)


@dataclass(frozen=True, kw_only=True)
class Reproduction(Result):
    """`runs` names the folders that hold the report of each campaign."""

    parts: Sequence[Comparisons]
    full: bool
    runs: Sequence[str]

    def count(self, mark: Mark) -> int:
        return sum(part.count(mark) for part in self.parts)

    def as_keys(self) -> dict[str, Any]:
        return {
            "full": self.full,
            **{mark.name.lower(): self.count(mark) for mark in Mark},
            "parts": [part.to_dict() for part in self.parts],
        }

    def as_sections(self) -> list[Section]:
        overview = Table(
            ["Published in", *(mark.capitalize() for mark in Mark)],
            [[part.title, *map(part.count, Mark)] for part in self.parts],
            "A difference is no failure: our design is another one, and it is simulated.",
        )
        runs = Table(["Report"], [[Link(name, f"{name}/report.html")] for name in self.runs])
        parts = [part.section() for part in self.parts]
        return [Section("Overview", [overview]), *parts, Section("The campaigns", [runs]), SIMULATION_LIMITS]


def reproduce(out: str | Path, full: bool = False, execution: Execution | None = None) -> Reproduction:
    """Write report.html and result.json into `out`. The same call again resumes the campaigns.

    `full` takes the paper's traces of whole signatures, synthesizes, and uses no stored result.
    """
    folder = Path(out)
    with OutputFolder(folder, "reproduce", {"full": full}) as claimed:
        claimed.save()
        result = _compare(folder, full, execution)
        result.write(folder)
    return result


def _compare(folder: Path, full: bool, execution: Execution | None) -> Reproduction:
    size = _FULL if full else _QUICK
    # What can fail for want of a tool or a file comes before the long campaigns.
    area = compare_area(run_yosys=full)
    stored: dict[str, list[Run]] = {
        name: [] if full else [load_stored(name)] for name in ("accel-sign", "masked-all")
    }
    cycles = count_cycles(size.counted_sets)
    software = {f"cpu-{f}": Experiment("cpu", f"{f}-128f", FIGURE_5.n_traces) for f in ("shake", "sha2")}
    faults = {f"faults-{params}": HashSource(params, models=["random"]) for params in size.faulted_sets}
    experiments = software | {"accel": size.accel, "masked": size.masked}
    checks: dict[str, Check[Result]] = {
        name: SweepCheck([each], size.injections) for name, each in faults.items()
    }
    checks |= {name: LeakageCheck(each) for name, each in experiments.items()}
    results: dict[str, Any] = dict(Suite(checks).run(folder, execution or Execution()))
    shake, sha2, accel, masked = (results[name] for name in experiments)
    sweeps = [results[name] for name in faults]
    parts = [
        compare_figure_5(shake, sha2),
        compare_figure_6([masked, *stored["masked-all"]]),
        compare_figure_7([accel, *stored["accel-sign"]], shake),
        compare_hash_calls(cycles),
        area,
        compare_memory(cycles),
        compare_cycles(cycles, "accel"),
        compare_cycles(cycles, "masked"),
        compare_faults(sweeps),
    ]
    rows = [row for part in parts for row in part.rows]
    counts = [sum(row.mark is mark for row in rows) for mark in Mark]
    n_stored = sum(row.stored is not None for row in rows)
    extent = "at the paper's size" if full else f"at the quick size, where {n_stored} rows are stored results"
    untested = {f"{counts[2]} figures": "they need a board or tools that the lab lacks"}
    return Reproduction(
        title="The published figures, and ours",
        verdict=Verdict("compared", "{} agree, {} differ, and {} cannot be tested here".format(*counts)),
        summary="Tables and figures are those of M.-J. O. Saarinen, Accelerating SLH-DSA by Two Orders of "
        "Magnitude with a Single Hash Unit (CRYPTO 2024), on the SLotH accelerator.",
        coverage=Coverage(extent=f"{len(rows) - counts[2]} published figures, {extent}", left_out=untested),
        provenance=Provenance(simulated=True),
        parts=parts,
        full=full,
        runs=list(checks),
    )
