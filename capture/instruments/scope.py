"""What the capture loop asks of a scope."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Captured(NamedTuple):
    """A row of samples for each trigger, and whether that row reached the ADC's limits."""

    traces: NDArray[Any]
    clipped: NDArray[np.bool_]


class Scope(Protocol):
    """Its methods raise BenchFailure. `most_cycles` is the longest capture that it takes."""

    dtype: np.dtype[Any]
    most_cycles: int
    shifts_first_segment: bool
    """Whether the first capture of an arming may lie a sample off the others."""

    def most_segments(self, cycles: int) -> int:
        """How many captures of this length one arming takes."""

    def arm(self, cycles: int, segments: int, seconds: float, skipped: int = 0) -> None:
        """Record `cycles`, after `skipped`, from each of `segments` triggers within `seconds`.

        On a ChipWhisperer that supplies the clock, a negative `skipped` begins before the trigger.
        """

    def read(self) -> Captured: ...
    def close(self) -> None: ...
