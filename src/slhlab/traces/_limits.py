"""How much an array may claim to hold. A few bytes of header can ask for any amount of time and memory."""

import math
from typing import Any

from slhlab.errors import InputError
from slhlab.traces._base import TraceSet

_MAX_ROW_BYTES = 1 << 20  # of one field, for one trace
MAX_LABEL_BYTES = 64 << 10  # a signature may serve as a label
FREE_BYTES = 64 << 20
_FREE_UNPACKED_BYTES = 256 << 20
_FREE_ROWS = 1 << 20
_MAX_RATIO = 1032  # the best that deflate can do


def too_wide(name: str, array: Any, limit: int = _MAX_ROW_BYTES) -> str | None:
    """Why an array cannot be a field, if its rows are too long."""
    row = math.prod(array.shape[1:]) * array.dtype.itemsize
    limit = MAX_LABEL_BYTES if name.lower() in ("label", "labels") else limit
    return f"{name} claims {row:,} bytes for each trace, and the limit is {limit:,}" if row > limit else None


def unfounded(
    name: str, shape: tuple[int, ...], itemsize: int, stored: int, written: float = 1
) -> str | None:
    """Why an array is refused, if `stored` bytes on disk, which cover the part `written`, cannot bear it out.

    HDF5 and Zarr make up zeros for what was never written.
    """
    size, rows = math.prod(shape) * itemsize, shape[0] if len(shape) > 1 else 1
    claim = f"{name} claims {' x '.join(map(str, shape))} values"
    if size and ((1 - written) * size > FREE_BYTES or (1 - written) * rows > _FREE_ROWS):
        return f"{claim}, but only {written:.0%} were ever written (limit: 64 MiB or 2^20 rows absent)"
    if size > _FREE_UNPACKED_BYTES + _MAX_RATIO * stored:
        return f"{claim} in {stored:,} bytes, past the limit of {_MAX_RATIO:,} times as much plus 256 MiB"
    return None


def check_rows(traces: TraceSet) -> None:
    """Traces without samples take no room, so no file's size limits their number."""
    if not traces.n_samples and traces.n_traces > _FREE_ROWS:
        raise InputError(f"{traces.path} claims {traces.n_traces:,} empty traces, and the limit is 2^20")
