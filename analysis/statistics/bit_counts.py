"""A t-test for every flip-flop at every cycle, by its value and by its transitions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.snr import Spread, welch
from slhlab.analysis.statistics.sums import Floats

VIEWS = ("value", "transition")
_MOST_IN_A_BATCH = 255  # a byte counts them


class BitTests(NamedTuple):
    """The tests of one 64-bit word. `bit` counts from the start of a row; `view` indexes VIEWS."""

    row: NDArray[np.intp]
    bit: NDArray[np.intp]
    view: NDArray[np.intp]
    t: Floats


class BitCounts:
    """For each group of traces, how often each bit rose and fell from one row to the next.

    Most flip-flops rest most of the time, so only the words and rows that ever changed are kept. Row 0 rises
    from all zeros, which makes a bit's count of ones the running sum of its rises and falls.
    """

    def __init__(self, n_groups: int, n_rows: int) -> None:
        self.counts = np.zeros(n_groups, np.int64)
        self._n_rows = n_rows
        self._places: NDArray[np.intp] = np.empty(0, np.intp)  # word * n_rows + row, ascending
        self._changes: NDArray[Any] = np.zeros((0, n_groups, 2, 64), np.uint8)

    @property
    def n_places(self) -> int:
        return len(self._places)

    def update(self, traces: Iterable[NDArray[np.uint8]], groups: NDArray[np.intp]) -> None:
        """Add up to 255 traces, each of the shape (rows, bytes)."""
        if len(groups) > _MOST_IN_A_BATCH:
            raise ValueError("too many traces at once")
        sparse, active, padded = [], None, None
        for trace in traces:
            if padded is None or active is None:
                padded = np.zeros((self._n_rows + 1, -(-trace.shape[1] // 8) * 8), np.uint8)
                active = np.zeros((self._n_rows, padded.shape[1] // 8), bool)
            padded[1:, : trace.shape[1]] = trace
            words = padded.view(np.uint64)
            differs = words[1:] != words[:-1]
            active |= differs
            where = np.flatnonzero(differs)
            before, after = words[:-1].ravel()[where], words[1:].ravel()[where]
            sparse.append((where, np.stack([after & ~before, before & ~after], axis=1)))
        if active is None:
            return
        places = np.flatnonzero(active.T)
        slot = np.empty(active.size, np.intp)
        slot[places % self._n_rows * active.shape[1] + places // self._n_rows] = np.arange(len(places))
        changes = np.zeros((len(self.counts), len(places), 2, 64), np.uint8)
        for group, (where, moved) in zip(groups, sparse, strict=True):
            dense = np.zeros((len(places), 2), np.uint64)
            dense[slot[where]] = moved
            changes[group] += np.unpackbits(dense.view(np.uint8), bitorder="little").reshape(-1, 2, 64)
        self._add(places, changes.swapaxes(0, 1), np.bincount(groups, minlength=len(self.counts)))

    def merge(self, other: "BitCounts") -> None:
        self._add(other._places, other._changes, other.counts)

    def tests(self, first: Sequence[int], second: Sequence[int]) -> Iterator[BitTests]:
        """Welch's t between two sets of groups, wherever a bit changed in some trace.

        Elsewhere its transitions are all zero, and its value has been tested at an earlier row.
        """
        words, rows = np.divmod(self._places, self._n_rows)
        sizes = [int(self.counts[list(groups)].sum()) for groups in (first, second)]
        for word in np.unique(words):
            part = slice(*np.searchsorted(words, [word, word + 1]))
            tested = self._changes[part].any(axis=(1, 2))
            spreads = []
            for groups, n in zip((first, second), sizes, strict=True):
                rises, falls = self._changes[part, list(groups)].sum(1, dtype=np.int64).swapaxes(0, 1)
                share = np.stack([(rises - falls).cumsum(0)[tested], (rises + falls)[tested]]) / n
                spreads.append(Spread(n, share, share * (1 - share) * (n / (n - 1))))
            at, bit = np.nonzero(tested)
            row, view = np.tile(rows[part][at], 2), np.repeat([0, 1], len(at))
            real = (row > 0) | (view == 0)  # row 0 has no transition
            yield BitTests(
                row[real], np.tile(64 * word + bit, 2)[real], view[real], welch(*spreads).ravel()[real]
            )

    def state(self) -> dict[str, NDArray[Any]]:
        return {"counts": self.counts, "places": self._places, "changes": self._changes}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.counts, self._places, self._changes = state["counts"], state["places"], state["changes"]

    def _add(self, places: NDArray[np.intp], changes: NDArray[Any], counts: NDArray[np.int64]) -> None:
        self.counts = self.counts + counts
        joined, dtype = np.union1d(self._places, places), np.min_scalar_type(int(self.counts.max()))
        if len(joined) > len(self._places) or dtype != self._changes.dtype:
            grown = np.zeros((len(joined), *self._changes.shape[1:]), dtype)
            grown[np.searchsorted(joined, self._places)] = self._changes
            self._places, self._changes = joined, grown
        self._changes[np.searchsorted(joined, places)] += changes
