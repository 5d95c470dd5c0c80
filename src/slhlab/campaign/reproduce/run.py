"""Runs every comparison, at the quick size or the paper's, and writes one report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab._files import to_json, write_bytes
from slhlab._progress import note
from slhlab.report.page import Link, Report, Section, Table
from slhlab.campaign.checkpoint import Checkpoint
from slhlab.campaign.faults import sweep
from slhlab.campaign.leakage import tvla
from slhlab.campaign.published import FAULT_SHARES, FIGURE_5, FIGURE_6, FIGURE_7
from slhlab.campaign.reproduce.faults import compare_faults
from slhlab.campaign.reproduce.hardware import (
    compare_area,
    compare_cycles,
    compare_hash_calls,
    compare_memory,
    count_cycles,
)
from slhlab.campaign.reproduce.leakage import Run, compare_figure_5, compare_figure_6, compare_figure_7
from slhlab.campaign.reproduce.marks import Comparisons, Mark
from slhlab.campaign.result import SIMULATION_LIMITS
from slhlab.campaign.stored import load_stored
from slhlab.campaign.workers import Execution
from slhlab.capture import Experiment
from slhlab.faults import HashSource
from slhlab.slhdsa import STANDARD_SETS

_FORMAT_VERSION = 1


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


@dataclass(frozen=True)
class Reproduction:
    """`runs` names the folders in `out` that hold the report of each campaign."""

    parts: Sequence[Comparisons]
    full: bool
    out: Path
    runs: Sequence[str]

    def count(self, mark: Mark) -> int:
        return sum(part.count(mark) for part in self.parts)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": _FORMAT_VERSION,
            "full": self.full,
            "simulated": True,
            **{mark.name.lower(): self.count(mark) for mark in Mark},
            "parts": [part.to_dict() for part in self.parts],
        }

    def report(self) -> Report:
        stored = sum(row.stored is not None for part in self.parts for row in part.rows)
        size = (
            "Everything was computed at the paper's size."
            if self.full
            else f"This is the quick size: {stored} rows are stored results, and labelled so."
        )
        overview = Table(
            ["Published in", *(mark.capitalize() for mark in Mark)],
            [[part.title, *map(part.count, Mark)] for part in self.parts],
            "A difference is no failure: our design is another one, and it is simulated.",
        )
        runs = Table(["Report"], [[Link(name, f"{name}/report.html")] for name in self.runs])
        return Report(
            "The published figures, and ours",
            "{} agree, {} differ, and {} cannot be tested here".format(*map(self.count, Mark)),
            "neutral",
            "Tables and figures are those of M.-J. O. Saarinen, Accelerating SLH-DSA by Two Orders of "
            f"Magnitude with a Single Hash Unit (CRYPTO 2024), on the SLotH accelerator. {size}",
            sections=[
                Section("Overview", [overview]),
                *(part.section() for part in self.parts),
                Section("The campaigns", [runs]),
                SIMULATION_LIMITS,
            ],
            tag="Simulated",
        )

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def reproduce(out: str | Path, full: bool = False, execution: Execution | None = None) -> Reproduction:
    """Write report.html and result.json into `out`. The same call again resumes the campaigns.

    `full` takes the paper's traces of whole signatures, synthesizes, and uses no stored result.
    """
    folder = Path(out)
    with Checkpoint(folder, "reproduce", {"full": full}, "parts") as checkpoint:
        checkpoint.save(0, {})
        result = _compare(folder, full, execution)
        report = result.report()
        write_bytes(folder / "result.json", (to_json(result.to_dict()) + "\n").encode())
        report.write(folder / "report.html")
    return result


def _compare(folder: Path, full: bool, execution: Execution | None) -> Reproduction:
    size, runs = _FULL if full else _QUICK, []

    def place(name: str) -> Path:
        note(f"[{name}]")
        runs.append(name)
        return folder / name

    # What can fail for want of a tool or a file comes before the long campaigns.
    area = compare_area(run_yosys=full)
    stored: dict[str, list[Run]] = {
        name: [] if full else [load_stored(name)] for name in ("accel-sign", "masked-all")
    }
    cycles = count_cycles(size.counted_sets)
    shake, sha2 = (
        tvla(Experiment("cpu", f"{family}-128f", FIGURE_5.n_traces), place(f"cpu-{family}"), execution)
        for family in ("shake", "sha2")
    )
    sweeps = [
        sweep([HashSource(params, models=["random"])], place(f"faults-{params}"), size.injections, execution)
        for params in size.faulted_sets
    ]
    accel = tvla(size.accel, place("accel"), execution)
    masked = tvla(size.masked, place("masked"), execution)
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
    return Reproduction(parts, full, folder, runs)
