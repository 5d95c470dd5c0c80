"""What each flip-flop holds in 64 traces, as one number. Two bits with the same number are the same value.

That finds a value of the reference in any design, whatever the order of its bits and of its steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import Inspector

TRACES = 64
_LOOKING = 12  # traces, in which a bit that follows the inputs all but surely changes once

Histories = NDArray[np.uint64]


class Changes(NamedTuple):
    """An entry for each flip-flop and cycle in which it changes in any of the traces, by rising cycle."""

    cycle: NDArray[np.intp]
    before: Histories
    after: Histories


def histories(rows: NDArray[np.uint8]) -> Histories:
    """For a row of bytes from each of the traces, the history of each bit, from the lowest of byte 0 on."""
    found = np.zeros((rows.shape[1], 8), np.uint64)
    for row in rows:
        found = found << np.uint64(1) | np.unpackbits(row[:, None], axis=1, bitorder="little")
    return found.ravel()


def changes(inspector: Inspector, inputs: Sequence[TraceInput], span: range) -> Changes:
    """Those of all registers in a span of cycles, for `TRACES` inputs."""
    moved = np.zeros((len(span), 1), np.bool_)
    for (values,) in inspector.watch(inputs[:_LOOKING], inspector.registers, [span]):
        moved = moved | (values[1:] != values[:-1])
    cycle, byte = np.nonzero(moved)
    traces = inspector.watch(inputs, inspector.registers, [span])
    pairs = np.array([(values[cycle, byte], values[cycle + 1, byte]) for (values,) in traces])
    before, after = histories(pairs[:, 0]), histories(pairs[:, 1])
    kept = before != after
    return Changes(span.start + np.repeat(cycle, 8)[kept], before[kept], after[kept])
