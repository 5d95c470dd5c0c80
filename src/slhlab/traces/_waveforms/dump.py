"""What the readers of VCD and FST have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from slhlab.traces._base import Array
from slhlab.traces._waveforms._changes import Counter
from slhlab.traces._waveforms.design import Design


class Stretch(NamedTuple):
    """Some consecutive moments of a simulation, each of them whole. A step is an index into `times`.

    Attributes:
        gaps: The steps at which dumping was turned off.
        watched: For each watched signal, the steps of its values, and the values with a line end after each.
        changes: Batches of rows (step, column, toggles), in any order. No toggles stand for an x or z.
    """

    times: Array
    gaps: Array
    watched: Sequence[tuple[Array, bytes]]
    changes: Iterable[Array]


class Dump(ABC):
    """An open waveform whose declarations have been read."""

    format: str
    design: Design
    simulator = ""
    time_unit = ""
    ends_abruptly = False

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def stretches(
        self, counter: Counter, watched: Sequence[int], counted: Sequence[int]
    ) -> Iterator[Stretch]:
        """Go through the file once. `counter` watches and counts these signals."""
