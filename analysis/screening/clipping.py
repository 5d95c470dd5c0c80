"""Finds samples at which many traces reach the highest or the lowest value of the whole set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted
from slhlab.analysis.screening.defects import Defect

_MATERIAL_SHARE = 0.2  # of the traces, at one sample: a leak in their upper half is then mostly cut off
_FEWEST_TRACES = 8
_MOST_COMPARED = 512  # traces


class Clipping:
    """Counts, for each sample, the traces that hold the set's lowest value there, and its highest."""

    def __init__(self) -> None:
        self.n_traces = 0
        self._levels = np.array([np.inf, -np.inf])
        self._counts = np.zeros((2, 0), np.uint32)

    def update(self, traces: NDArray[Any]) -> None:
        if not len(traces):
            return
        self._add(len(traces), traces.shape[1])
        for side, extremes in enumerate((traces.min(axis=0), traces.max(axis=0))):
            level = extremes.max() if side else extremes.min()
            if self._reaches(side, float(level)):
                columns = np.flatnonzero(extremes == level)
                self._counts[side, columns] += (traces[:, columns] == level).sum(axis=0, dtype=np.uint32)

    def merge(self, other: "Clipping") -> None:
        if other.n_traces:
            self._add(other.n_traces, other._counts.shape[1])
            for side in range(2):
                if self._reaches(side, other._levels[side]):
                    self._counts[side] += other._counts[side]

    def state(self) -> dict[str, NDArray[Any]]:
        return {"n_traces": np.array(self.n_traces), "levels": self._levels, "counts": self._counts}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        if state:
            self.n_traces = int(state["n_traces"])
            self._levels, self._counts = state["levels"].copy(), state["counts"].copy()

    def finding(self, some: NDArray[Any]) -> Defect | None:
        """`some` of the traces show whether the samples are so coarse that they crowd at any level."""
        if self.n_traces < _FEWEST_TRACES or not len(some) or self._levels[0] == self._levels[1]:
            return None
        shares = self._counts / self.n_traces
        for side in np.flatnonzero(self._levels == 0):  # zeros that only pad the traces
            shares[side, _at_the_ends(shares[side] == 1)] = 0
        if shares.max() < _MATERIAL_SHARE:
            return None
        if is_coarse(some):
            limits = np.iinfo(some.dtype) if some.dtype.kind in "iu" else None
            shares[~np.isin(self._levels, [limits.min or limits.max, limits.max] if limits else [])] = 0
        side, sample = np.unravel_index(shares.argmax(), shares.shape)
        if not (places := np.count_nonzero(shares[side] >= _MATERIAL_SHARE)):
            return None
        seen = (
            f"the traces are clipped at {self._levels[side]:g}, which cuts off a leak at "
            f"{counted(int(places), 'sample')}. At sample {sample}, {shares[side, sample]:.0%} of them "
            "hold that value"
        )
        remedy = "capture again with less gain, or with an offset that keeps the traces within the range"
        return Defect("clipped", (), int(self._counts[side, sample]), seen, remedy, True, False)

    def _add(self, n_traces: int, n_samples: int) -> None:
        if not self.n_traces:
            self._counts = np.zeros((2, n_samples), np.uint32)
        self.n_traces += n_traces

    def _reaches(self, side: int, level: float) -> bool:
        """Takes a level that lies further out as the new end, and says whether this one is the end."""
        if level > self._levels[1] if side else level < self._levels[0]:
            self._levels[side], self._counts[side] = level, 0
        return bool(level == self._levels[side])


def is_coarse(traces: NDArray[Any]) -> bool:
    """Whether the samples have too little noise to tell traces apart, as bits and counts of toggles have.

    The highest and the lowest value say nothing about that, since clipping crowds them too.
    """
    traces = traces[:: -(-len(traces) // _MOST_COMPARED)]
    ends = traces.min(), traces.max()
    ordered = np.sort(unpadded(traces).T)
    inner = (ordered > ends[0]) & (ordered < ends[1])
    sizes = inner.sum(axis=1)
    if (inner[:, 0] & (ordered[:, 0] == ordered[:, -1])).any() or not inner.any():
        return True
    # At a coarse sample, most traces hold one and the same value, which is then their median.
    rows = np.arange(len(ordered))
    middle = ordered[rows, np.minimum(inner.argmax(axis=1) + sizes // 2, len(traces) - 1)]
    crowded = (ordered == middle[:, None]).sum(axis=1) > 0.7 * sizes
    return bool(np.mean(crowded[sizes >= min(2, sizes.max())]) > 0.4)


def unpadded(traces: NDArray[Any]) -> NDArray[Any]:
    """The traces without the samples at either end that are the same in all of them."""
    return traces[:, ~_at_the_ends((traces == traces[0]).all(axis=0))]


def _at_the_ends(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The marks that reach the first or the last sample without a gap."""
    return np.asarray(np.logical_and.accumulate(marked) | np.logical_and.accumulate(marked[::-1])[::-1])
