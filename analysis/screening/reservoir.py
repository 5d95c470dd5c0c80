"""Keeps some traces from all over a set, for the checks that compare traces with each other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.screening.ledger import scrambled

_MOST_TRACES = 2048
_MOST_SAMPLES = 1 << 21
_STRETCHES, _STRETCH = 4, 2048  # what is kept of a longer trace


class Reservoir:
    """Holds the traces whose numbers have the lowest hashes, which no order of shards changes."""

    def __init__(self) -> None:
        self._rows: dict[int, tuple[int, NDArray[Any]]] = {}  # by hash: a trace's number and its samples
        self._limit = 2**64 - 1  # no trace with a higher hash can be among them

    def update(self, traces: NDArray[Any], indices: NDArray[np.int64]) -> None:
        hashes = scrambled(indices)
        rows = np.flatnonzero(hashes <= np.uint64(self._limit))
        for row, key, index in zip(rows.tolist(), hashes[rows].tolist(), indices[rows].tolist(), strict=True):
            self._rows[key] = index, stretches(traces[row : row + 1], _STRETCHES, _STRETCH)[0].copy()
        self._thin()

    def merge(self, other: "Reservoir") -> None:
        self._rows |= other._rows
        self._thin()

    def contents(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The numbers of the traces in ascending order, and a row of samples for each."""
        rows = sorted(self._rows.values(), key=lambda row: row[0])
        return np.array([index for index, _ in rows], np.int64), np.array([trace for _, trace in rows])

    def state(self) -> dict[str, NDArray[Any]]:
        return dict(zip(("indices", "traces"), self.contents(), strict=True))

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        if state and len(state["indices"]):
            self.update(state["traces"], state["indices"])

    def _thin(self) -> None:
        width = next((len(trace) for _, trace in self._rows.values()), 1)
        if len(self._rows) > (most := min(_MOST_TRACES, _MOST_SAMPLES // width)):
            keys = sorted(self._rows)
            self._limit = keys[most - 1]
            for key in keys[most:]:
                del self._rows[key]


def stretches(traces: NDArray[Any], count: int, width: int) -> NDArray[Any]:
    """Cuts `count` stretches of `width` samples, spread evenly, out of traces that are longer than that."""
    if traces.shape[1] <= count * width:
        return traces
    starts = np.linspace(0, traces.shape[1] - width, count).astype(np.intp)
    return traces.take((starts[:, None] + np.arange(width)).ravel(), axis=1)
