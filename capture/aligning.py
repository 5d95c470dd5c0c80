"""Aligns a stored trace set into a new one."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._guard import check_inputs, staging
from slhlab._progress import progress
from slhlab._settings import choose
from slhlab.analysis.alignment import elastic_shifts, shifted, static_shifts
from slhlab.capture.recorded import recorded
from slhlab.errors import InputError
from slhlab.runner.budget import INTERPRETER_BYTES, Estimate
from slhlab.traces import QualityCheck, StoreWriter, TraceSet
from slhlab.traces._convert import files_of

METHODS = {"static": static_shifts, "elastic": elastic_shifts}
_IN_THE_REFERENCE = 32  # traces
_READ_BYTES = 4 << 20


@dataclass(frozen=True)
class AlignResult:
    """What `align` stored at `path`.

    Attributes:
        largest_shift: The farthest that a trace was moved, in samples.
        n_at_limit: How many traces needed the largest shift allowed, and so may need a larger one.
    """

    path: Path
    n_traces: int
    n_samples: int
    method: str
    largest_shift: int
    n_at_limit: int


def align(
    traces: TraceSet, out: str | Path, method: str = "static", max_shift: int = 100, reference: int = 0
) -> AlignResult:
    """Write a store in which every trace is moved to match trace number `reference`. Fields are kept.

    "static" undoes a late or early trigger, and "elastic" a drifting clock too. Samples keep their values.
    """
    choose("method", method, tuple(METHODS))
    path, find_shifts = Path(out), METHODS[method]
    if not 0 <= reference < traces.n_traces:
        raise InputError(f"{traces.path} has {traces.n_traces} traces, and no trace {reference}")
    if os.path.lexists(path):
        raise InputError(f"{path} already exists: choose another name")
    check_inputs(path, files_of(traces))
    trace_bytes = traces.n_samples * traces.dtype.itemsize
    working = traces.n_samples * (64 + (2 * min(max_shift, traces.n_samples) if method == "elastic" else 0))
    Estimate(None, 2 * INTERPRETER_BYTES + working, traces.n_traces * trace_bytes).check(path)

    def aligned(rows: NDArray[Any], pattern: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
        shifts = find_shifts(rows, pattern, max_shift)
        return shifted(rows, shifts), np.abs(shifts).max(axis=1)

    # The mean of some aligned traces has the reference's timing, without its noise and its data.
    first = traces.read(reference, reference + 1)[0]
    few = min(traces.n_traces, _IN_THE_REFERENCE)
    batches = traces.batches(0, few, max_bytes=_READ_BYTES)
    pattern = (
        np.sum([aligned(rows, first)[0].sum(axis=0, dtype=np.float64) for _, rows in batches], axis=0) / few
    )

    settings = recorded(traces, "settings") | {
        "aligned": f"{method}, within {max_shift}, to trace {reference}"
    }
    largest = at_limit = 0
    quality = QualityCheck(traces, strict=True)
    with staging(path) as partial:
        with (
            StoreWriter(partial / "set", settings, recorded(traces, "provenance")) as store,
            progress("traces", traces.n_traces) as advance,
        ):
            for start, rows in traces.batches(max_bytes=_READ_BYTES):
                quality.update(rows)
                moved, shifts = aligned(rows, pattern)
                fields = {name: traces.field(name, start, start + len(rows)) for name in traces.fields}
                store.append(moved, fields=fields)
                largest, at_limit = (
                    max(largest, int(shifts.max())),
                    at_limit + int((shifts == max_shift).sum()),
                )
                advance(len(rows))
        (partial / "set").rename(path)
    return AlignResult(path, traces.n_traces, traces.n_samples, method, largest, at_limit)
