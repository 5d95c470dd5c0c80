"""Reads a stored set with the remedies that were asked for, and raises the doubts that need its file."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from slhlab._progress import counted, progress
from slhlab.analysis import TTest
from slhlab.analysis.screening import Outlier, Sample, find_outliers
from slhlab.analysis.screening.aligner import ambiguous_shift
from slhlab.analysis.screening.clipping import Clipping
from slhlab.analysis.screening.defects import name_traces
from slhlab.analysis.screening.drift import INTERLEAVE, MOST_WATCHED, Drift, in_runs
from slhlab.analysis.statistics.verdict import Assessment, assess
from slhlab.capture.preparing import Prepared
from slhlab.capture.recorded import recorded
from slhlab.doubts import Doubt
from slhlab.evaluate.leakage.screening import doubt_of
from slhlab.report.page import Section, Table
from slhlab.report.result import Finding
from slhlab.traces._base import LEFT_OUT, listing

_READ_BYTES = (8 << 20, 128 << 20)  # the least and the most that is read from a set at once
_CHANCE = 1e-3  # of taking a remedy to have followed the classes
_SCREEN_BYTES = 96 << 20  # to compare the traces that the screen keeps
_MOST_ROWS = 200
_MANY_MOVED = 0.2  # of the traces
_COMPARED_SAMPLES = 1 << 21


@dataclass(frozen=True)
class Excluded(Finding):
    outliers: Sequence[Outlier]

    def as_keys(self) -> dict[str, Any]:
        return {"excluded": [{"trace": each.trace, "reason": each.reason} for each in self.outliers]}

    def as_warnings(self) -> list[str]:
        if not self.outliers:
            return ["--exclude-outliers found none, and left nothing out"]
        named = name_traces([each.trace for each in self.outliers], len(self.outliers))
        return [f"--exclude-outliers left out {named}, without looking at any label"]

    def as_sections(self) -> list[Section]:
        rows = [[each.trace, each.reason] for each in self.outliers[:_MOST_ROWS]]
        table = Table(["Trace", "Why"], rows, "They were chosen without their labels. result.json lists all.")
        return [Section("Traces left out", [table])] if rows else []


@dataclass(frozen=True)
class Aligned(Finding):
    """An elastic shift counts by its mean over the trace."""

    method: str
    found_a_pattern: bool
    n_moved: int
    largest_shift: float
    fractions: bool

    def as_keys(self) -> dict[str, Any]:
        return {"aligned": asdict(self)}

    def as_warnings(self) -> list[str]:
        if not self.n_moved:
            why = "none is clearly shifted" if self.found_a_pattern else "they share no pattern to align on"
            return [f"--align {self.method} moved no trace, as {why}"]
        text = (
            f"--align {self.method} moved {counted(self.n_moved, 'trace')} by up to {self.largest_shift:g} "
            f"sample{'' if self.largest_shift == 1 else 's'}"
            f"{' on average' if self.method == 'elastic' else ''}"
            ", without looking at any label"
        )
        if self.fractions:
            text += ", and subtracted what fractions of a sample add to the usual trace"
        return [text]


class PreparedSet:
    """Reads a prepared set for a test. The `classes` serve only to ask whether a remedy removed a leak."""

    def __init__(self, traces: Prepared, exclude_outliers: bool, classes: NDArray[np.uint8]) -> None:
        self._traces, self._asked, self._excludes, self._classes = (
            traces,
            traces.asked,
            exclude_outliers,
            classes,
        )
        self._max_bytes = int(np.clip(64 * traces.n_samples * traces.dtype.itemsize, *_READ_BYTES))
        self._outliers: list[Outlier] = []
        self._delays = traces.delays
        self.sample = Sample.of(traces.read, traces.n_traces, traces.n_samples)

    @property
    def memory(self) -> int:
        aligning = 96 * self._traces.source.n_samples + 16 * self._max_bytes if self._asked.settings() else 0
        outliers = 300 * self._traces.n_traces if self._excludes else 0
        return 3 * self._max_bytes + 4 * self.sample.traces.nbytes + aligning + outliers + _SCREEN_BYTES

    def blocks(self, task: str | None = None) -> Iterator[tuple[int, NDArray[Any]]]:
        with progress(task, self._traces.n_traces) if task else nullcontext(lambda _: None) as advance:
            for first, rows in self._traces.batches(max_bytes=self._max_bytes):
                yield first, rows
                advance(len(rows))

    def leave_out(self) -> NDArray[np.intp]:
        """The numbers of the outliers, if they are to be excluded. Finding them reads the whole set."""
        if self._excludes:
            self._outliers = find_outliers(self.blocks("Looking for outliers, traces"), self.sample)
        return self.left_out

    def findings(self) -> list[Finding]:
        found: list[Finding] = [Excluded(self._outliers)] if self._excludes else []
        if self._asked.align:
            aligner, sizes = self._traces.aligner, np.abs(self._delays)  # without one, a clock was recovered
            has_pattern = aligner is None or aligner.pattern is not None
            fractions = aligner is None or aligner.steadier is not None
            moved = (int(np.count_nonzero(sizes)), round(float(sizes.max()), 2))
            found.append(Aligned(self._asked.align, has_pattern, *moved, fractions))
        return found

    def doubts(self, screened: list[Doubt], assessment: Assessment) -> list[Doubt]:
        """The screen's doubts, with remedies that are still open, and those that only a stored set allows."""
        doubts = [replace(doubt, remedy=self._next_remedy(doubt)) for doubt in screened]
        classes, runs = self._classes, in_runs(self._classes)
        if len(left_out := self.left_out) and _one_sided(classes, left_out):
            ones = int(classes[left_out].sum())
            seen = (
                f"of the traces that were left out, {len(left_out) - ones:,} are in class 0 and {ones:,} in "
                "class 1, which is no chance: what makes them outliers may be a leak"
            )
            doubts.append(Doubt("outliers", seen, "find its cause, or test without --exclude-outliers"))
        if self._delays.any() and _differ(classes, self._delays):
            seen = "the classes needed different shifts, so alignment may have removed a leak in the timing"
            remedy = INTERLEAVE if runs else "test without --align"
            doubts.append(Doubt("misaligned", seen, remedy, "both" if runs else "pass"))
        known = any(doubt.code == "drift" and doubt.applies(True) for doubt in doubts)
        if runs and assessment.leaks and self._traces.n_samples > MOST_WATCHED and not known:
            doubts += self._drift_at_the_leaks(assessment)
        if self._asked.settings() and not assessment.n_over:
            codes = {doubt.code for doubt in doubts}
            found = [*self._clipped_in_the_file(), *self._ambiguous_alignment()]
            doubts += [doubt for doubt in found if doubt.code not in codes]
        return doubts + _left_out_of_a_waveform(self._traces.attributes.get(LEFT_OUT))

    @property
    def left_out(self) -> NDArray[np.intp]:
        return np.sort(np.array([each.trace for each in self._outliers], np.intp))

    def _next_remedy(self, doubt: Doubt) -> str:
        if doubt.code == "outliers" and self._excludes:
            return "look at these traces, which stand out now that others are left out, and capture again"
        if doubt.code == "misaligned" and self._asked.align == "static":
            return "one shift for each trace did not mend that, so try `tvla --align elastic`"
        if doubt.code == "misaligned" and self._asked.align and not self._asked.sum_cycles:
            return (
                "recover the clock by adding --sum-cycles with the samples in a cycle, or capture again "
                "with a steadier trigger and clock"
            )
        if doubt.code == "misaligned" and self._asked.align:
            return "alignment did not mend that, so capture again with a steadier trigger and clock"
        return doubt.remedy

    def _clipped_in_the_file(self) -> list[Doubt]:
        """Filters, sums and shifts blur the level at which the traces were clipped. The file shows it."""
        source, kept = self._traces.source, self._traces._kept
        if "waveform" in recorded(source, "settings"):
            return []
        clipping, left_out = Clipping(), self.left_out
        for first, rows in source.batches(samples=kept, max_bytes=self._max_bytes):
            clipping.update(rows[~np.isin(first + np.arange(len(rows)), left_out)])
        some = Sample.of(partial(source.read, samples=kept), source.n_traces, kept.stop - kept.start)
        found = clipping.finding(some.traces[~np.isin(some.indices, left_out)])
        return [doubt_of(found)] if found else []

    def _ambiguous_alignment(self) -> list[Doubt]:
        traces, delays = self._traces, self._delays
        if np.count_nonzero(delays.round()) <= _MANY_MOVED * len(delays):
            return []
        aligned = traces.read(0, min(traces.n_traces, max(16, _COMPARED_SAMPLES // traces.n_samples), 1024))
        if not (shift := ambiguous_shift(aligned, float(np.ptp(np.quantile(delays, [0.05, 0.95]))))):
            return []
        seen = (
            f"beneath their noise, the traces fit as well when shifted by {counted(shift, 'sample')} more, "
            "so alignment may have left a leak smeared"
        )
        return [Doubt("misaligned", seen, "capture again with a steadier trigger")]

    def _drift_at_the_leaks(self, assessment: Assessment) -> list[Doubt]:
        """The screen watches only some samples of long traces, and could not know which would leak."""
        drift, left_out = Drift(assessment.order), self.left_out
        peaks = [leak.peak for leak in assessment.leaks]
        for first, rows in self.blocks("Looking for drift, traces"):
            indices = first + np.arange(len(rows))
            if (kept := ~np.isin(indices, left_out)).any():
                drift.update(rows[:, peaks][kept], indices[kept], self._classes[indices[kept]])
        found = drift.finding()
        return [doubt_of(found)] if found and found.undermines_leak else []


def _left_out_of_a_waveform(record: object) -> list[Doubt]:
    """`record` is what the reader noted. Another tool's file may hold anything under that name."""
    if not isinstance(record, dict):
        return []
    doubts = []
    if isinstance(signals := record.get("signals"), list) and signals:
        seen = f"the simulator says that it left {listing(signals, 6)} out of the waveform"
        remedy = "use plain vectors in their place, or copy the design's state to some and test their scope"
        doubts.append(Doubt("signals-left-out", seen, remedy))
    if gap := record.get("gap"):
        doubts.append(Doubt("signals-left-out", str(gap), "keep dumping on throughout each trace"))
    return doubts


def _one_sided(classes: NDArray[np.uint8], chosen: NDArray[np.intp]) -> bool:
    """Whether the chosen traces are in one class more often than chance allows, by the binomial's tails."""
    share, ones = float(classes.mean()), int(classes[chosen].sum())
    tails = special.bdtr([ones, len(chosen) - ones], len(chosen), [share, 1 - share])
    return bool(2 * tails.min() < _CHANCE)


def _differ(classes: NDArray[np.uint8], delays: NDArray[np.float32]) -> bool:
    if not classes.any():
        return False
    test = TTest()
    test.update(np.column_stack([delays, np.abs(delays)]), classes)
    return min(test.counts) > 1 and bool(assess(test, _CHANCE).n_over)
