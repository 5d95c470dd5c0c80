"""Looks closely at a few dozen whole traces, for faults of timing that most of a set shares."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted
from slhlab.analysis.alignment import (
    common_pattern,
    far_shifts,
    ordinary,
    reach_for,
    shifted,
    small_jitter,
    static_shifts,
)
from slhlab.analysis.screening.defects import Defect, name_traces
from slhlab.analysis.screening.misalignment import ALIGN, Pattern

_RUNS = 16  # a compressed set costs a chunk for each place that is read
_TRACES = (8, 64)  # the fewest, for very long ones, and the most
_SAMPLES = 1 << 23
_FEWEST_TRACES = 12
_STRETCHES = 6
_STRETCH = (16, 128)  # samples: the fewest and the most
_COMMON = 0.1  # rarer faults show in the ledger, as shifted traces or as outliers


class Sample(NamedTuple):
    """Some traces of a set, and their numbers in it."""

    indices: NDArray[np.int64]
    traces: NDArray[Any]

    @classmethod
    def of(
        cls, read: Callable[[int, int], NDArray[Any]], n_traces: int, n_samples: int, size: int = 0
    ) -> "Sample":
        """Finite traces from all over a set, so that no burst of bad ones passes for the usual trace."""
        size = size or sample_size(n_samples)
        run, runs = -(-size // _RUNS), min(_RUNS, size)
        edges = np.unique(np.linspace(0, n_traces, runs + 1).astype(np.int64))
        # Steps of the golden ratio keep the places from following a period of the set.
        room = np.maximum(np.diff(edges) - run, 0)
        starts = edges[:-1] + (room * (np.arange(1, len(edges)) * 0.618034 % 1)).astype(np.int64)
        spans = list(zip(starts.tolist(), np.minimum(starts + run, edges[1:]).tolist(), strict=True))
        traces = np.concatenate([read(*span) for span in spans])
        finite = np.isfinite(traces).all(axis=1)
        return cls(np.concatenate([np.arange(*span) for span in spans])[finite], traces[finite])


def sample_size(n_samples: int) -> int:
    return int(np.clip(_SAMPLES // n_samples, *_TRACES))


def survey(sample: Sample, n_traces: int) -> Defect | None:
    """Shifts too wide for the ledger, shifts that change along a trace, and fractions of a sample."""
    if len(sample.traces) < _FEWEST_TRACES:
        return None
    kept, traces = ordinary(sample.traces)
    indices, far = sample.indices[kept], far_shifts(traces)
    shifts = np.abs(far) if np.mean(np.abs(far) > 1) >= _COMMON else _local_shifts(traces)
    moved, largest, reach = shifts > 0, int(shifts.max()), reach_for(traces.shape[1], far)
    if moved.mean() < _COMMON:
        return _jitter(traces[~moved], n_traces)
    aligned = shifted(traces, static_shifts(traces, common_pattern(traces, reach), reach))
    inner = aligned[:, largest:-largest] if 4 * largest < aligned.shape[1] else aligned
    if np.mean(_local_shifts(inner) > 0) >= _COMMON:
        how, remedy = "by shifts that change along the trace", ALIGN.replace("static", "elastic")
    else:
        how, remedy = f"by up to {counted(largest, 'sample')}", ALIGN
    listed = indices[moved].tolist()
    seen = (
        f"{len(listed)} of {len(indices)} traces from all over the set are misaligned {how}, which can hide "
        f"a leak: {name_traces(listed, len(listed))}"
    )
    return Defect("misaligned", tuple(listed), round(moved.mean() * n_traces), seen, remedy, True, False)


def _jitter(traces: NDArray[Any], n_traces: int) -> Defect | None:
    if not ((jitter := small_jitter(traces)) and jitter.matters):
        return None
    seen = (
        f"the traces jitter by about {jitter.samples:.2g} of a sample, which multiplies the variance at "
        f"their edges by {jitter.variance_ratio:,.0f} and can hide a leak"
    )
    return Defect("misaligned", (), n_traces, seen, ALIGN, True, False)


def _local_shifts(traces: NDArray[Any]) -> NDArray[np.intp]:
    """The size of each trace's largest shift, in several stretches that are sharp enough to show one."""
    length = traces.shape[1]
    width = min(length, int(np.clip(length // _STRETCHES, *_STRETCH)))
    largest = np.zeros(len(traces), np.intp)
    for start in np.linspace(0, length - width, min(_STRETCHES, math.ceil(length / width))).astype(int):
        stretch = traces[:, start : start + width]
        if (shifts := Pattern.of(stretch).sure_shifts(stretch)) is not None:
            largest = np.maximum(largest, np.abs(shifts))
    return largest
