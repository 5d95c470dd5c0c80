"""What a driver needs of a simulator: a batch of copies of one design, which are clocked together."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.uint8]
"""A little-endian number for each copy, or a single one for all."""

_STEP = np.uint64(0x9E3779B97F4A7C15)


class Port(NamedTuple):
    """A port of the top module. The `entries` of an array are numbered from its lowest index."""

    name: str
    is_input: bool
    bits: int
    entries: int


class Until(NamedTuple):
    """Met where the bits `mask` of a port equal `value`, which has no other bits."""

    port: Port
    mask: Rows
    value: Rows


class Step(NamedTuple):
    """Some clock periods, each a falling edge and then a rising one. Inputs change with the falling edge.

    Attributes:
        cycles: How many each copy takes, unless it meets `until` after fewer.
        random: Ports whose entries get fresh bits for every period, as `draw` takes them from `streams`.
        samples: The place of these periods in the trace. A copy that takes fewer rests for the others.
    """

    cycles: NDArray[np.int64]
    until: Until | None
    random: Sequence[Port]
    streams: NDArray[np.uint64]
    samples: range


def draw(streams: NDArray[np.uint64], n_words: int) -> NDArray[np.uint64]:
    """Advance one SplitMix64 generator for each copy. One whose state is 0 stays so, and gives zeros."""
    words = (streams[:, None] + _STEP * np.arange(1, n_words + 1, dtype=np.uint64)) * (streams[:, None] != 0)
    streams[:] = words[:, -1]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return np.asarray(words)


class Engine(ABC):
    """What it records of the samples, and where, is its own affair."""

    ports: Mapping[str, Port]
    clocks: Sequence[str]

    @abstractmethod
    def start(self, n_copies: int) -> None:
        """Power up, with the clocks high and all other inputs at 0."""

    @abstractmethod
    def write(self, port: Port, entry: int, value: Rows) -> None: ...

    @abstractmethod
    def read(self, port: Port, entry: int) -> Rows:
        """Its value once the logic has settled on the present inputs. Reading changes no state."""

    @abstractmethod
    def run(self, step: Step) -> NDArray[np.int64]:
        """Returns the periods that each copy took."""
