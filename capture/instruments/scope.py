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

    def most_segments(self, cycles: int) -> int:
        """How many captures of this length one arming takes."""

    def arm(self, cycles: int, segments: int, seconds: float) -> None:
        """Record `cycles` from each of the next `segments` triggers, which come within `seconds`."""

    def read(self) -> Captured: ...
    def close(self) -> None: ...
