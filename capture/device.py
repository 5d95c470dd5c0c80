"""What a campaign asks of anything that makes traces: a simulator, or a board and a scope."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from slhlab.targets.inputs import TraceInput


@dataclass(frozen=True)
class Batch:
    """Consecutive traces. `inputs` is empty if they were read from a file."""

    indices: range
    traces: NDArray[Any]
    labels: NDArray[np.uint8]
    inputs: Sequence[TraceInput] = ()


class Device(Protocol):
    """An open instrument or simulator, which one worker uses at a time.

    Attributes:
        n_samples, dtype: The length of its traces, and the NumPy type of their samples.
    """

    n_samples: int
    dtype: np.dtype[Any]

    def acquire(self, inputs: Sequence[TraceInput], advance: Callable[[int], None]) -> NDArray[Any]:
        """Return one row for each input, or raise. Call `advance(n)` after every n traces."""


CLIPPED_AND_KEPT = "clipped traces kept"


@runtime_checkable
class Instrument(Device, Protocol):
    """A device whose captures can fail. It takes `batch_size` traces at once."""

    batch_size: int
    seconds_a_trace: float

    def incidents(self) -> dict[str, int]:
        """The captures that failed and were not kept, by cause; and CLIPPED_AND_KEPT."""


@runtime_checkable
class OpaqueDevice(Device, Protocol):
    """A device of which the lab has no model, so that only measurements show what its window holds."""

    def acquire_before(self, inputs: Sequence[TraceInput], advance: Callable[[int], None]) -> NDArray[Any]:
        """Like `acquire`, but of the cycles just before the window. Rows are empty if it cannot see them."""


def incident_warnings(incidents: Mapping[str, Any]) -> list[str]:
    failed = [f"{count} ({cause})" for cause, count in incidents.items() if cause != CLIPPED_AND_KEPT]
    warnings = [f"Captures that failed, and were not kept: {', '.join(failed)}."] if failed else []
    if clipped := incidents.get(CLIPPED_AND_KEPT):
        warnings.append(f"{clipped} traces are clipped at the ADC's limits, which can hide a leak.")
    return warnings


class Backend(Protocol):
    """Implement this, and `Device`, to take traces from a source of your own. It must be picklable.

    Attributes:
        name: Its name in results.
        simulated: Whether any number of devices can be opened, on any machine, and all give the same traces.
    """

    name: str
    simulated: bool

    def identity(self) -> dict[str, Any]:
        """What must be unchanged for new traces to join earlier ones, such as the hash of the sources."""

    def provenance(self) -> dict[str, Any]:
        """What is recorded with the results, such as the versions of tools."""

    def open(self) -> AbstractContextManager[Device]:
        """Return a context manager that opens one `Device`."""
