"""A few figures for each trace, in bounded memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]  # of ROW
Mask = NDArray[np.bool_]

# With z a sample's distance from the reference, in units of that sample's usual spread:
ROW = np.dtype(
    [
        ("index", "i8"),
        ("label", "u1"),
        ("size", "f8"),  # the mean of |z|
        ("energy", "f8"),  # the mean of z^2
        ("peak", "f8"),  # the largest |z|
        ("sample", "i8"),  # where that is
        ("value", "f8"),  # and what the trace holds there
        ("level", "f8"),  # the height of the whole trace, in the samples' own unit
        ("shift", "i4"),  # by how many samples it is late
        ("misfit", "f8"),  # the variance that its shift leaves, over the variance of the pattern
        ("blur", "f8"),  # the part of that which a shift by a fraction of a sample explains
        ("moved", "?"),  # against the reference of its own shard, which inflates the figures above
        ("gain", "f4"),  # how much more of the pattern it holds than the usual trace, as a share of that
        ("digest", "u8"),  # the same for copies of a trace, and 0 where that is not known
    ]
)
_MOST_ROWS = 1 << 15
_EXTREMES = 1000


def scrambled(numbers: NDArray[np.int64]) -> NDArray[np.uint64]:
    """A hash of each number. No two numbers have the same."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93))


class Ledger:
    """Holds every row until there are too many, and then a sample of them and the most unusual ones."""

    def __init__(self, *, bounded: bool = True) -> None:
        self._bounded = bounded
        self._parts: list[Rows] = [np.empty(0, ROW)]
        self._held = 0
        self._halvings = 0  # of the share of ordinary rows that is kept

    @property
    def rows(self) -> Rows:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def add(self, rows: Rows, halvings: int = 0) -> None:
        self._parts.append(rows)
        self._held += len(rows)
        self._halvings = max(self._halvings, halvings)
        while self._bounded and self._held > _MOST_ROWS:
            self._thin()

    def merge(self, other: "Ledger", delay: int) -> None:
        """`delay` is the shift of the other's reference against ours."""
        rows = other.rows.copy()
        rows["shift"] += delay
        self.add(rows, other._halvings)

    def sampled(self) -> Mask:
        """The rows that stand for the whole set. A hash chooses them, so no period in the set is missed."""
        return np.asarray(scrambled(self.rows["index"]) <= np.uint64(2 ** (64 - self._halvings) - 1))

    @property
    def stands_for(self) -> int:
        """For how many traces each of those rows stands."""
        return 1 << self._halvings

    def weights(self, unusual: Mask) -> NDArray[np.float64]:
        """For how many traces each row of an unusual kind stands. A rare kind has been kept whole."""
        if np.count_nonzero(unusual) < _EXTREMES:
            return unusual.astype(np.float64)
        return np.asarray((unusual & self.sampled()) * float(self.stands_for))

    def count(self, unusual: Mask) -> tuple[int, str]:
        """How many traces are of this kind, and that in words."""
        count = int(self.weights(unusual).sum())
        return count, f"{'about ' if count != np.count_nonzero(unusual) else ''}{count:,}"

    def usual_shift(self) -> int:
        shifts, counts = np.unique(self.rows["shift"][self.sampled()], return_counts=True)
        return int(shifts[counts.argmax()])

    def state(self) -> dict[str, NDArray[Any]]:
        return {"halvings": np.array(self._halvings)} | {name: self.rows[name] for name in ROW.names or ()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        rows = np.zeros(len(state["index"]), ROW)
        for name in state.keys() & set(ROW.names or ()):  # version 1 has no gains and no digests
            rows[name] = state[name]
        self._parts, self._held, self._halvings = [rows], len(rows), int(state["halvings"])

    def _thin(self) -> None:
        rows = self.rows
        while np.count_nonzero(self.sampled()) > _MOST_ROWS // 2:
            self._halvings += 1
        kept = self.sampled()
        for figure in (rows["energy"], rows["peak"], rows["level"], -rows["level"], np.abs(rows["gain"])):
            kept[np.argpartition(-figure, _EXTREMES)[:_EXTREMES]] = True
        for moved in (rows["shift"] != 0, rows["shift"] != self.usual_shift()):
            kept[np.flatnonzero(moved)[:_EXTREMES]] = True
        self._parts, self._held = [rows[kept]], int(np.count_nonzero(kept))
