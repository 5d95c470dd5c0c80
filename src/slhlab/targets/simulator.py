"""What simulates a target: traces, and the registers behind them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.registers import Register
from slhlab.slhdsa import Params
from slhlab.targets.inputs import MESSAGE_BYTES, TraceInput
from slhlab.targets.timeline import Timeline
from slhlab.targets.window import Window

MAX_SAMPLES = 1 << 28

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Setup:
    """The part of an experiment that a simulator must know. `n_traces` only guides its spot checks."""

    params: Params
    window: Window
    n_traces: int = 1
    message_bytes: int = MESSAGE_BYTES


class Simulator(ABC):
    """Makes traces without noise, with one sample for each cycle. Each thread opens its own."""

    n_samples: int

    @abstractmethod
    def record(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[np.uint16]:
        """One row for each input, which alone decides it. Call `advance(n)` after every n traces."""


@runtime_checkable
class Streaming(Protocol):
    """A simulator or device that can run many traces side by side, and hand them over before they end."""

    def pieces(
        self, inputs: Sequence[TraceInput], width: int, advance: Advance
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yield the columns of the traces, `width` at a time, each with the number of its first sample.

        `width` is a multiple of 128. A piece is valid until the next.
        """


class Inspector(Simulator):
    """A simulator that also shows its registers, and knows what happens when."""

    registers: Sequence[Register]
    timeline: Timeline

    @property
    def groups(self) -> list[str]:
        return sorted({register.group for register in self.registers})

    @abstractmethod
    def watch(
        self, inputs: Sequence[TraceInput], registers: Sequence[Register], spans: Sequence[range]
    ) -> Iterator[Iterator[NDArray[np.uint8]]]:
        """For each input and then each span of cycles, in ascending order, the registers side by side.

        A span gives (len(span) + 1, bytes): row 0 holds the contents before its first clock edge.
        """

    @abstractmethod
    def record_groups(self, given: TraceInput) -> NDArray[np.uint16]:
        """A row for each of `groups`. The rows add up to the trace."""

    @abstractmethod
    def waveform(self, path: Path, given: TraceInput) -> None:
        """Write every signal of one trace as a VCD file, which shows the key and so is private."""
