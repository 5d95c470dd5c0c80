"""One pass over a set of traces, in bounded memory."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab._stored import check_version
from slhlab.analysis.screening.clipping import Clipping
from slhlab.analysis.screening.defects import Defect
from slhlab.analysis.screening.drift import Drift
from slhlab.analysis.screening.ledger import Ledger, Mask
from slhlab.analysis.screening.misalignment import Pattern, misalignment
from slhlab.analysis.screening.outliers import FEWEST_TRACES, Outlier, Outliers
from slhlab.analysis.screening.reference import Reference
from slhlab.analysis.screening.repeats import digests, repeats
from slhlab.analysis.screening.reservoir import Reservoir
from slhlab.analysis.screening.steadiness import lost_signal, unsteadiness
from slhlab.analysis.screening.survey import Sample, sample_size, survey
from slhlab.analysis.statistics.ttest import TTest, checked_labels, checked_traces
from slhlab.errors import InputError

_VERSION = 2
_AT_ONCE = 1024  # traces
_NO_LABEL = 2

_Block = tuple[NDArray[Any], NDArray[np.int64], NDArray[np.uint8]]  # traces, their indices and labels


class Screen:
    """Looks for the faults of a capture that could change the verdict of a test of this order.

    Give it the traces in order, in blocks of any size, or merge the screens of consecutive shards in order.
    Only drift needs the labels. Traces that hold NaN or an infinity are for the caller to refuse.
    A stored set gives a `sample` of itself. Otherwise the first traces serve, and are not surveyed.

    >>> traces = np.random.default_rng(0).normal(size=(200, 30))
    >>> traces[17, 4] = 9.9e37
    >>> screen = Screen()
    >>> screen.update(traces, 0)
    >>> [(found.code, found.traces) for found in screen.findings()]
    [('outliers', (17,))]
    """

    def __init__(self, order: int = 1, sample: Sample | None = None) -> None:
        self.order = TTest(order).order
        self._n_measured = 0
        self._waiting: list[_Block] = []  # until there are enough for a reference
        self._reference: Reference | None = None
        self._ledger = Ledger()
        self._drift = Drift(order)
        self._reservoir = Reservoir()
        self._clipping = Clipping()
        self._sample = sample
        if sample is not None and len(sample.traces) >= FEWEST_TRACES:
            self._reference = _reference_of(sample.traces)

    def update(self, block: ArrayLike, first_index: int, labels: ArrayLike | None = None) -> None:
        """Add traces of shape (n, samples), of which the first has the number `first_index` in its set."""
        traces = checked_traces(block)
        indices = first_index + np.arange(len(traces), dtype=np.int64)
        classes = (
            np.full(len(traces), _NO_LABEL, np.uint8)
            if labels is None
            else checked_labels(labels, len(traces))
        )
        for start in range(0, len(traces), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            self._take((traces[rows], indices[rows], classes[rows]))

    def merge(self, other: "Screen") -> None:
        """Add a screen of the traces that follow ours, and leave it as it is."""
        for block in other._waiting:
            self._take(block)
        if other._reference is None:
            return
        self._check_length(len(other._reference.centre))
        reference = self._reference or other._reference
        self._adopt(reference)
        delay = reference.pattern.match(other._reference.pattern.whole[None])[0][0]
        self._ledger.merge(other._ledger, int(delay))
        self._drift.merge(other._drift)
        self._reservoir.merge(other._reservoir)
        self._clipping.merge(other._clipping)
        self._n_measured += other._n_measured

    @property
    def n_seen(self) -> int:
        """How many traces every check has seen. Those of a state of version 1 do not count."""
        return self._clipping.n_traces + sum(len(traces) for traces, _, _ in self._waiting)

    def some_traces(self) -> NDArray[Any]:
        """Up to 2,048 traces from all over the set. Of long ones, it has a few stretches."""
        return self._settled()._reservoir.contents()[1]

    def order_of_classes(self) -> str | None:
        """Says how the classes came, unless they were interleaved."""
        drift = self._settled()._drift
        return drift.order_of_classes if drift.in_runs else None

    def findings(self, margin: float = 0, *, measured: bool = True) -> list[Defect]:
        """What could matter in the traces so far. More may be added afterwards.

        `margin` is the largest |t| over its critical value. Above 1, the costlier checks for faults that
        can only hide a leak are skipped. Traces that are not `measured` are exact counts, which may be
        constant or repeat each other, and have no gain and no converter.
        """
        screen = self._settled()
        if screen._reference is None or not screen._n_measured:
            return []
        with np.errstate(all="ignore"):
            return screen._findings(screen._reference, margin, measured)

    def _findings(self, reference: Reference, margin: float, measured: bool) -> list[Defect]:
        ledger, drift, n_traces = self._ledger, self._drift, self._n_measured
        outliers = Outliers(ledger, reference, n_traces)
        chosen = outliers.mask.copy()
        shifts, moved = misalignment(ledger, reference.pattern, n_traces, drift.in_runs) or (None, False)
        if surveyed := margin <= 1 and self._sample and survey(self._sample, n_traces):
            # The ledger names every trace, but only the survey can tell which alignment is needed.
            shifts = replace(shifts, remedy=surveyed.remedy) if shifts else surveyed
        chosen &= np.logical_not(moved)
        for label, size in enumerate(drift.counts):
            members = ledger.rows["label"] == label
            if 2 * ledger.count(chosen & members)[0] > size > 1:  # a small class that leaks strongly
                chosen &= ~members
        lost = self._lost_signal(chosen) if measured and margin <= 1 else None
        found = [lost or outliers.finding(chosen, self.order), shifts, drift.finding()]
        if measured:
            found.append(repeats(ledger, ~chosen, self._reservoir, margin))
        if measured and (margin <= 1 or drift.in_runs):
            found += self._faults_of_the_chain(chosen, bool(found[0]), bool(shifts))
        return [each for each in found if each]

    def _lost_signal(self, outliers: Mask) -> Defect | None:
        if not outliers.any():
            return None
        indices, traces = self._reservoir.contents()
        with np.errstate(all="ignore"):
            return lost_signal(
                traces, np.isin(indices, self._ledger.rows["index"][outliers]), self._n_measured
            )

    def _faults_of_the_chain(self, outliers: Mask, are_outliers: bool, are_shifted: bool) -> list[Defect]:
        """Blank traces, gain, jitter and clipping. They can make a leak only of classes that came in runs."""
        rows, (indices, traces) = self._ledger.rows, self._reservoir.contents()
        usual = ~np.isin(indices, rows["index"][outliers])
        indices, traces = indices[usual], traces[usual]
        labels = np.full(len(indices), _NO_LABEL, np.uint8)
        _, here, there = np.intersect1d(indices, rows["index"], return_indices=True)
        labels[here] = rows["label"][there]
        # Shifts change a trace's share of the pattern. Outliers and blank traces crowd at one value too.
        unsteady = None if are_shifted else unsteadiness(indices, traces, labels, self._n_measured)
        in_runs = self._drift.in_runs
        crowded = are_outliers or (unsteady and unsteady.code == "blank-traces")
        found = (unsteady, None if crowded and not in_runs else self._clipping.finding(traces))
        return [replace(each, undermines_leak=in_runs) for each in found if each]

    def state(self) -> dict[str, NDArray[Any]]:
        """Plain arrays, for a checkpoint."""
        parts: dict[str, Mapping[str, Any]] = {name: part.state() for name, part in self._parts().items()}
        if self._waiting:
            parts["waiting"] = dict(zip(("traces", "indices", "labels"), _joined(self._waiting), strict=True))
        if reference := self._reference:
            parts["reference"] = {name: getattr(reference, name) for name in ("centre", "weight", "noise")}
            parts["pattern"] = {
                name: getattr(reference.pattern, name)
                for name in ("start", "reach", "samples", "whole", "noise")
            }
        state = {f"{part}.{name}": np.asarray(value) for part in parts for name, value in parts[part].items()}
        return state | {"version": np.array(_VERSION), "n_measured": np.array(self._n_measured)}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Continue from what `state` returned. An empty state leaves the screen to see later traces only."""
        if not state:
            return
        check_version("this checkpoint", int(state["version"]), _VERSION)

        def part(name: str) -> dict[str, Any]:
            arrays = {key.removeprefix(f"{name}."): state[key] for key in state if key.startswith(f"{name}.")}
            return {key: array if array.ndim else array.item() for key, array in arrays.items()}

        self._n_measured = int(state["n_measured"])
        for name, each in self._parts().items():
            each.restore(part(name))
        waiting, reference = part("waiting"), part("reference")
        self._waiting = [(waiting["traces"], waiting["indices"], waiting["labels"])] if waiting else []
        self._reference = Reference(**reference, pattern=Pattern(**part("pattern"))) if reference else None

    def _parts(self) -> dict[str, Ledger | Drift | Reservoir | Clipping]:
        return {
            "ledger": self._ledger,
            "drift": self._drift,
            "reservoir": self._reservoir,
            "clipping": self._clipping,
        }

    def _take(self, block: _Block) -> None:
        n_samples = block[0].shape[1]
        self._check_length(n_samples)
        if self._reference:
            self._measure(block, self._reference)
            return
        self._waiting.append(_chosen(block, np.isfinite(block[0]).all(axis=1)))
        enough = sample_size(n_samples)
        if sum(len(traces) for traces, _, _ in self._waiting) >= enough:
            self._waiting = [_joined(self._waiting)]
            self._adopt(_reference_of(self._waiting[0][0][:enough]))

    def _adopt(self, reference: Reference) -> None:
        self._reference = reference
        while self._waiting:
            self._measure(self._waiting.pop(0), reference)

    def _measure(self, block: _Block, reference: Reference) -> None:
        with np.errstate(all="ignore"):
            rows = reference.measure(block[0])
        rows["index"], rows["label"] = block[1:]
        # NaN and infinities show as the largest peak that there is, so only such traces are searched.
        finite = rows["peak"] < 1e11
        finite[~finite] = np.isfinite(block[0][~finite]).all(axis=1)
        if not finite.all():
            block, rows = _chosen(block, finite), rows[finite]
        rows["digest"] = digests(block[0])
        self._ledger.add(rows)
        self._reservoir.update(*block[:2])
        self._clipping.update(block[0])
        self._n_measured += len(rows)
        if len(rows) and block[2].max() != _NO_LABEL:
            self._drift.update(*block)

    def _settled(self) -> "Screen":
        """This screen; or, for a set too small to have made a reference yet, a copy that has one."""
        if sum(len(traces) for traces, _, _ in self._waiting) < FEWEST_TRACES:
            return self
        screen = copy.deepcopy(self)
        screen._adopt(_reference_of(_joined(self._waiting)[0]))
        return screen

    def _check_length(self, n_samples: int) -> None:
        known = (
            [len(self._reference.centre)] if self._reference else [b[0].shape[1] for b in self._waiting[:1]]
        )
        if known not in ([], [n_samples]):
            raise InputError(f"these traces have {n_samples} samples, but earlier ones had {known[0]}")


def find_outliers(blocks: Iterable[tuple[int, ArrayLike]], sample: Sample | None = None) -> list[Outlier]:
    """Every outlier of a set, given as each block's first index and traces. No label is looked at.

    It keeps about 70 bytes for each trace. Align the traces first, or those that are shifted may count too.
    """
    screen = Screen(1, sample)
    screen._ledger = Ledger(bounded=False)
    for first_index, block in blocks:
        screen.update(block, first_index)
    screen = screen._settled()
    if screen._reference is None:
        return []
    outliers = Outliers(screen._ledger, screen._reference, screen._n_measured)
    return [] if screen._lost_signal(outliers.mask) else outliers.listed(outliers.mask)


def _reference_of(traces: NDArray[Any]) -> Reference:
    with np.errstate(all="ignore"):
        return Reference.of(traces)


def _chosen(block: _Block, rows: NDArray[np.bool_]) -> _Block:
    return block[0][rows], block[1][rows], block[2][rows]


def _joined(blocks: list[_Block]) -> _Block:
    traces, indices, labels = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return traces, indices, labels
