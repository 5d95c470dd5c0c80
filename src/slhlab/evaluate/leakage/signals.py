"""Names the signals that carry each leak of a waveform.

A sample T is the sum of each signal's toggles x. So its mean is the sum of theirs, and its central moment of
order d is the sum of the means of (x - mean x)(T - mean T)^(d-1). A t-test on each of these terms finds the
signals that make the classes differ: at order 2, both shares of a masked value, of which neither leaks alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from slhlab._progress import progress
from slhlab.analysis import critical_value
from slhlab.analysis.statistics.verdict import Assessment, Leak
from slhlab.errors import InputError
from slhlab.report.page import Section, Table, Text
from slhlab.report.result import Finding
from slhlab.traces import Signals

_ALPHA = 1e-3  # of naming a signal that carries nothing, for each leak
_MOST_CYCLES = 32  # of one leak
_MOST_SIGNALS = 32  # for one leak
_MOST_ENTRIES = 1 << 22  # in memory; beyond that, fewer traces are used
_MOST_ROWS = 100
_FEWEST_IN_A_CLASS = 5

Array = NDArray[Any]


@dataclass(frozen=True)
class Counted(Finding):
    """How the samples came from a waveform, and the signals behind `leaks`."""

    settings: Mapping[str, Any]
    leaks: list[Leak]
    remark: str | None = None

    def _what(self) -> str:
        settings = self.settings
        scope = f" in {settings['scope']}" if "scope" in settings else ""
        return (
            f"the toggles of {settings.get('signals')} signals{scope} in one cycle of {settings.get('clock')}"
        )

    def as_lines(self) -> list[str]:
        files = [f"Files: {self.settings['files']}"] if "files" in self.settings else []
        return [f"Each sample is {self._what()}", *files]

    def as_warnings(self) -> list[str]:
        return [self.remark] if self.remark else []

    def as_sections(self) -> list[Section]:
        rows = [
            [
                leak.peak,
                each["name"],
                each["cycle"],
                each["t"],
                each["difference"],
                ", ".join(each["aliases"]),
            ]
            for leak in self.leaks
            for each in leak.details.get("signals", ())
        ]
        header = ["Leak at", "Signal", "Cycle", "t", "Difference", "Also named"]
        caption = (
            "Each signal at the cycle where it differs most. The difference is class 0's less class 1's, in "
            "the signal's part of the tested moment: at order 1, its mean toggles. result.json lists all."
        )
        model = Text(
            f"These traces come from a waveform; no power was measured. A sample is {self._what()}. Every "
            "bit weighs the same, a change to or from x or z weighs nothing, and glitches count only if the "
            "simulator wrote them. Signals that were not dumped, and secrets that the testbench did not "
            "vary, were not tested. A pass is no evidence about silicon."
        )
        signals = [Section("Signals that leak", [Table(header, rows[:_MOST_ROWS], caption)])] if rows else []
        return [*signals, Section("What a waveform leaves out", [model])]


def name_signals(assessment: Assessment, signals: Signals, classes: Array) -> None:
    """Fill in the details of the leaks. Traces of a negative class are left out."""
    if not assessment.leaks:
        return
    size = np.abs(assessment.t)
    strongest = []
    for leak in assessment.leaks:
        over = leak.start + np.flatnonzero(size[leak.start : leak.stop] > assessment.critical_value)
        strongest.append(over[np.argsort(-size[over], kind="stable")[:_MOST_CYCLES]])
    samples = np.unique(np.concatenate(strongest))
    toggles, held, used = _gather(signals, samples, classes >= 0)
    groups = [np.flatnonzero(used & (classes == each)) for each in (0, 1)]
    counts = (len(groups[0]), len(groups[1]))
    for leak, cycles in zip(assessment.leaks, strongest, strict=True):
        found = []
        for cycle in cycles.tolist() if min(counts) >= _FEWEST_IN_A_CLASS else ():
            rows = (toggles[np.searchsorted(held, signals.starts[group] + cycle)] for group in groups)
            (mean0, error0), (mean1, error1) = (_terms(each, assessment.order) for each in rows)
            difference = np.where(np.isclose(mean0, mean1, 1e-9, 1e-9), 0, mean0 - mean1)
            with np.errstate(divide="ignore", invalid="ignore"):
                t = np.nan_to_num(difference / np.sqrt(error0 + error1), posinf=np.inf, neginf=-np.inf)
            critical = critical_value(len(cycles) * max(1, np.count_nonzero(t)), counts, _ALPHA)
            found += [(s, cycle, t[s], difference[s]) for s in np.flatnonzero(np.abs(t) > critical).tolist()]
        best: dict[int, dict[str, Any]] = {}
        for signal, cycle, value, part in sorted(found, key=lambda each: (-abs(each[2]), -abs(each[3]))):
            name, *aliases = signals.names[signal]
            entry = {"name": name, "cycle": cycle, "t": float(value), "difference": float(part)}
            best.setdefault(signal, entry | {"aliases": aliases})
        leak.details |= {
            "cycle": leak.peak,
            "signals": list(best.values())[:_MOST_SIGNALS],
            "n_signals": len(best),
            "attribution_traces": sum(counts),
        }


def _terms(toggles: Any, order: int) -> tuple[Array, Array]:
    """For each column of (traces, signals), the mean of its term, and the variance of that mean."""
    n = toggles.shape[0]
    centre, weight = np.zeros(toggles.shape[1]), np.ones(n)
    if order > 1:
        centre, total = toggles.sum(axis=0) / n, toggles.sum(axis=1)
        weight = (total - total.mean()) ** (order - 1)
        if order > 2:  # the test standardizes this moment
            weight /= total.std() ** order or 1
    sums = weight @ toggles - centre * weight.sum()
    squares = (
        weight**2 @ toggles.power(2) - 2 * centre * (weight**2 @ toggles) + centre**2 * (weight @ weight)
    )
    return sums / n, np.maximum(squares - sums**2 / n, 0) / (n * (n - 1))


def _gather(signals: Signals, samples: Array, usable: Array) -> tuple[Any, Array, Array]:
    """Each signal's toggles as a sparse matrix, the cycle of each row, and the traces that it covers."""
    rank = np.where(usable, np.random.default_rng(0).permutation(len(usable)), len(usable))
    limit = min(len(usable), _MOST_ENTRIES // len(samples))

    def cycles_of_used() -> Array:
        return np.asarray(np.unique(signals.starts[rank < limit, None] + samples))

    cycles, kept, held = cycles_of_used(), [np.zeros((0, 3), np.uint32)], 0
    with progress("Naming signals, changes", None) as advance:
        for rows in signals.changes():
            kept.append(rows[np.isin(rows[:, 0], cycles)])
            held += len(kept[-1])
            while held > _MOST_ENTRIES and limit > 1:
                limit //= 2
                cycles = cycles_of_used()
                kept = [each[np.isin(each[:, 0], cycles)] for each in kept]
                held = sum(map(len, kept))
            advance(len(rows))
    cycle, signal, count = np.concatenate(kept).T
    if (signal >= len(signals.names)).any():
        raise InputError("the store's signals are damaged: convert the waveform again")
    places, shape = (np.searchsorted(cycles, cycle), signal), (len(cycles), len(signals.names))
    toggles = sparse.csr_array((count.astype(float), places), shape)
    return toggles, cycles, rank < limit
