"""One pass over a set of traces, in bounded memory."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab._stored import check_version
from slhlab.analysis.screening.defects import Defect
from slhlab.analysis.screening.drift import Drift
from slhlab.analysis.screening.ledger import Ledger
from slhlab.analysis.screening.misalignment import Pattern, misalignment
from slhlab.analysis.screening.outliers import FEWEST_TRACES, Outlier, Outliers
from slhlab.analysis.screening.reference import Reference
from slhlab.analysis.screening.survey import Sample, sample_size, survey
from slhlab.analysis.statistics.ttest import TTest, checked_labels, checked_traces
from slhlab.errors import InputError

_VERSION = 1
_AT_ONCE = 1024  # traces
_NO_LABEL = 2

_Block = tuple[NDArray[Any], NDArray[np.int64], NDArray[np.uint8]]  # traces, their indices and labels


class Screen:
    """Looks for outliers, misalignment and drift that could change the verdict of a test of this order.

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
        self._n_measured += other._n_measured

    def findings(self) -> list[Defect]:
        """What could matter in the traces so far. More may be added afterwards."""
        screen = self._settled()
        if screen._reference is None or not screen._n_measured:
            return []
        with np.errstate(all="ignore"):
            return screen._findings(screen._reference)

    def _findings(self, reference: Reference) -> list[Defect]:
        ledger, drift, n_traces = self._ledger, self._drift, self._n_measured
        outliers = Outliers(ledger, reference, n_traces)
        chosen = outliers.mask.copy()
        shifts, moved = misalignment(ledger, reference.pattern, n_traces, drift.in_runs) or (None, False)
        if surveyed := self._sample and survey(self._sample, n_traces):
            # The ledger names every trace, but only the survey can tell which alignment is needed.
            shifts = replace(shifts, remedy=surveyed.remedy) if shifts else surveyed
        chosen &= np.logical_not(moved)
        for label, size in enumerate(drift.counts):
            members = ledger.rows["label"] == label
            if 2 * ledger.count(chosen & members)[0] > size > 1:  # a small class that leaks strongly
                chosen &= ~members
        return [found for found in (outliers.finding(chosen, self.order), shifts, drift.finding()) if found]

    def state(self) -> dict[str, NDArray[Any]]:
        """Plain arrays, for a checkpoint."""
        parts: dict[str, Mapping[str, Any]] = {"ledger": self._ledger.state(), "drift": self._drift.state()}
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
        self._ledger.restore(part("ledger"))
        self._drift.restore(part("drift"))
        waiting, reference = part("waiting"), part("reference")
        self._waiting = [(waiting["traces"], waiting["indices"], waiting["labels"])] if waiting else []
        self._reference = Reference(**reference, pattern=Pattern(**part("pattern"))) if reference else None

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
        self._ledger.add(rows)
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
    return outliers.listed(outliers.mask)


def _reference_of(traces: NDArray[Any]) -> Reference:
    with np.errstate(all="ignore"):
        return Reference.of(traces)


def _chosen(block: _Block, rows: NDArray[np.bool_]) -> _Block:
    return block[0][rows], block[1][rows], block[2][rows]


def _joined(blocks: list[_Block]) -> _Block:
    traces, indices, labels = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    return traces, indices, labels
