"""Moves traces in time until they match a reference. No label is looked at, so no leak can be made."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab.analysis.statistics.ttest import checked_traces
from slhlab.errors import InputError

_COSTS_AT_ONCE = 1 << 24
_SEGMENT = 8  # samples; an elastic shift changes by at most one from a segment to the next
_STIFFNESS = 0.5  # the price of such a change, as a share of a segment's usual mismatch


def static_shifts(traces: ArrayLike, reference: ArrayLike, max_shift: int) -> NDArray[np.intp]:
    """One shift for each trace, by cross-correlation: trace[i + shift] matches reference[i]. Shape (n, 1)."""
    from scipy import fft

    samples, pattern = _centred(traces, reference, max_shift)
    size = fft.next_fast_len(len(pattern) + max_shift, real=True)
    correlation = fft.irfft(fft.rfft(samples, size) * fft.rfft(pattern, size).conj(), size)
    shifts = _nearest_first(max_shift)
    return np.asarray(shifts[correlation[:, shifts].argmax(axis=1)][:, None], np.intp)


def elastic_shifts(traces: ArrayLike, reference: ArrayLike, max_shift: int) -> NDArray[np.intp]:
    """A shift for each sample, by dynamic time warping within `max_shift`. It follows drifts of up to 12%."""
    samples, pattern = _centred(traces, reference, max_shift)
    n_segments = -(-len(pattern) // _SEGMENT)
    step = max(1, _COSTS_AT_ONCE // (n_segments * (2 * max_shift + 1)))
    paths = [
        _warp(samples[start : start + step], pattern, max_shift) for start in range(0, len(samples), step)
    ]
    return np.repeat(np.vstack(paths), _SEGMENT, axis=1)[:, : len(pattern)]


def common_pattern(traces: ArrayLike, max_shift: int) -> NDArray[np.float64]:
    """A reference made from a few dozen traces: their median, once they have the commonest timing among them.

    It has neither one trace's noise nor its faults, and most traces need no shift to match it.
    """
    samples = checked_traces(traces)
    distance = np.abs(samples - np.median(samples, axis=0)).sum(axis=1)
    pattern = samples[np.argsort(distance, kind="stable")[len(samples) // 4]].astype(np.float64)
    for _ in range(2):
        shifts = static_shifts(samples, pattern, max_shift)
        values, counts = np.unique(shifts, return_counts=True)
        pattern = np.median(shifted(samples, shifts - values[counts.argmax()]), axis=0).astype(np.float64)
    return np.asarray(pattern)


def shifted(traces: ArrayLike, shifts: NDArray[np.intp]) -> NDArray[Any]:
    """Apply either kind of shifts. Samples keep their values; the first and the last fill the ends."""
    samples = checked_traces(traces)
    length = samples.shape[1]
    return np.take_along_axis(samples, np.clip(np.arange(length) + shifts, 0, length - 1), axis=1)


def _centred(
    traces: ArrayLike, reference: ArrayLike, max_shift: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    samples, pattern = checked_traces(traces), np.asarray(reference, np.float64)
    if pattern.shape != samples.shape[1:]:
        raise InputError(
            f"the traces have {samples.shape[1]} samples, and the reference the shape {pattern.shape}"
        )
    if not 1 <= max_shift < len(pattern):
        raise InputError(f"the largest shift must be from 1 to {len(pattern) - 1:,} samples, not {max_shift}")
    if not (np.isfinite(samples).all() and np.isfinite(pattern).all()):
        raise InputError("the traces hold a sample that is not a finite number")
    scale = pattern.std() or 1.0
    centred = (samples - samples.mean(axis=1, keepdims=True, dtype=np.float64)) / scale
    return centred.astype(np.float32), ((pattern - pattern.mean()) / scale).astype(np.float32)


def _nearest_first(max_shift: int) -> NDArray[np.intp]:
    """All shifts, in the order that breaks ties."""
    shifts = np.arange(-max_shift, max_shift + 1)
    return shifts[np.argsort(np.abs(shifts), kind="stable")]


def _warp(samples: NDArray[np.float32], pattern: NDArray[np.float32], max_shift: int) -> NDArray[np.intp]:
    """The cheapest path of shifts through the segments, for all traces at once (Viterbi's algorithm)."""
    length, n_shifts = len(pattern), 2 * max_shift + 1
    padded = np.pad(samples.T, ((max_shift, max_shift), (0, 0)), mode="edge")
    starts = np.arange(0, length, _SEGMENT)
    costs = np.empty((len(starts), n_shifts, len(samples)), np.float32)
    errors = np.zeros((len(starts) * _SEGMENT, len(samples)), np.float32)
    for shift in range(n_shifts):
        np.subtract(padded[shift : shift + length], pattern[:, None], out=errors[:length])
        costs[:, shift] = np.square(errors, out=errors).reshape(len(starts), _SEGMENT, -1).sum(axis=1)

    price = _STIFFNESS * np.median(costs.min(axis=1), axis=0) + 1e-6
    moves = np.zeros(costs.shape, np.int8)
    total = costs[0].astype(np.float64)
    for segment in range(1, len(starts)):
        best, stepped = total.copy(), total + price
        for move, here, there in ((-1, slice(1, None), slice(-1)), (1, slice(-1), slice(1, None))):
            moves[segment, here][stepped[there] < best[here]] = move
            np.minimum(best[here], stepped[there], out=best[here])
        total = best + costs[segment]

    order = _nearest_first(max_shift) + max_shift
    path = np.empty((len(starts), len(samples)), np.intp)
    state, each = order[total[order].argmin(axis=0)], np.arange(len(samples))
    for segment in reversed(range(len(starts))):
        path[segment] = state
        state = state + moves[segment, state, each]
    return path.T - max_shift
