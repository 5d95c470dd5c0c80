"""A t-test kept as two independent halves, which gives a confirmation and a control at no cost in time."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.ttest import TTest


def half_of(indices: range) -> NDArray[np.uint8]:
    """The half, 0 or 1, of each trace.

    Blocks of about sqrt(index) traces go to the halves in the Thue-Morse order. So both halves span the whole
    campaign, follow no periodic pattern, and never differ in size by enough to move a t by more than 1.
    """
    numbers = np.arange(indices.start, indices.stop, dtype=np.int64)
    blocks = numbers >> np.maximum(np.frexp(numbers)[1] - 1, 0) // 2
    for shift in (32, 16, 8, 4, 2, 1):
        blocks ^= blocks >> shift
    return np.asarray(blocks & 1, np.uint8)


def cells_of(indices: range, labels: NDArray[Any]) -> NDArray[np.intp]:
    """Number each trace's half and class as 2 * half + class."""
    return np.asarray(2 * half_of(indices) + labels, np.intp)


def classes(shuffled: bool) -> tuple[list[int], list[int]]:
    """The cells that make up class 0 and class 1.

    Shuffling swaps the labels of one half. Each class then holds both kinds of trace alike.
    """
    return ([0, 3], [1, 2]) if shuffled else ([0, 2], [1, 3])


class HalvedTTest:
    """Each trace is summed once, into the t-test of its half."""

    def __init__(self, order: int = 1, threads: int = 1) -> None:
        self.halves = (TTest(order, threads=threads), TTest(order, threads=threads))

    def update(self, indices: range, traces: NDArray[Any], labels: NDArray[np.uint8]) -> None:
        half = half_of(indices)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(half)) + 1), len(half)]):
            self.halves[half[start]].update(traces[start:stop], labels[start:stop])

    def merge(self, other: "HalvedTTest") -> None:
        for mine, theirs in zip(self.halves, other.halves, strict=True):
            mine.merge(theirs)

    def whole(self, shuffled: bool = False) -> TTest:
        first, second = self.halves
        joined = TTest(first.order)
        joined.merge(first)
        joined.merge(second.swapped() if shuffled else second)
        return joined

    def state(self) -> dict[str, NDArray[Any]]:
        return {f"{i}/{k}": array for i, half in enumerate(self.halves) for k, array in half.state().items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for i, half in enumerate(self.halves):
            half.restore({name[2:]: array for name, array in state.items() if name.startswith(f"{i}/")})
