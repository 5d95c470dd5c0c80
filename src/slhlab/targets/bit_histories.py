"""What each flip-flop holds in 64 traces, as one number. Two bits with the same number are the same value.

That finds a value of the reference in any design, whatever the order of its bits and of its steps.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import Inspector

TRACES = 64
_LOOKING = 12  # traces, in which a bit that follows the inputs all but surely changes once
_BYTES_AT_ONCE, _CYCLES_AT_ONCE = 1 << 24, 1024  # of one trace

Histories = NDArray[np.uint64]


class Changes(NamedTuple):
    """An entry for each flip-flop and cycle in which it changes in any of the traces, by rising cycle."""

    cycle: NDArray[np.intp]
    before: Histories
    after: Histories


def histories(rows: NDArray[np.uint8]) -> Histories:
    """For a row of bytes from each of the traces, the history of each bit, from the lowest of byte 0 on."""
    columns = np.ascontiguousarray(rows.T)
    planes = [np.packbits(columns >> bit & 1, axis=1).view(np.uint64) for bit in range(8)]
    return np.hstack(planes).ravel()


def upright(found: Histories) -> Histories:
    """One number for a history and its inverse, since a design may hold a bit either way up."""
    return np.minimum(found, ~found)


def changes(inspector: Inspector, inputs: Sequence[TraceInput], cycles: int) -> Iterator[Changes]:
    """Those of all registers in the first cycles, a stretch at a time, for `TRACES` inputs."""
    size = sum(register.data.size for register in inspector.registers)
    step = int(np.clip(_BYTES_AT_ONCE // size, 1, _CYCLES_AT_ONCE))
    for start in range(0, cycles, step):
        span, moved = range(start, min(cycles, start + step)), np.zeros((1, 1), np.bool_)
        for (values,) in inspector.watch(inputs[:_LOOKING], inspector.registers, [span]):
            moved = moved | (values[1:] != values[:-1])
        cycle, byte = np.nonzero(moved)
        traces = inspector.watch(inputs, inspector.registers, [span])
        pairs = np.array([(values[cycle, byte], values[cycle + 1, byte]) for (values,) in traces])
        before, after = histories(pairs[:, 0]), histories(pairs[:, 1])
        kept = before != after
        yield Changes(start + np.repeat(cycle, 8)[kept], before[kept], after[kept])
