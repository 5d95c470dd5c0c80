"""Moves traces in time until they match a reference. No label is looked at, so no leak can be made."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab.analysis.statistics.ttest import checked_traces
from slhlab.errors import InputError

_COSTS_AT_ONCE = 1 << 24
_SEGMENT = 8  # samples; an elastic shift changes by at most one from a segment to the next
_STIFFNESS = 0.5  # the price of such a change, as a share of a segment's usual mismatch
_USUAL_REACH = 100  # samples
_SURVEYED = 1 << 14  # samples of a trace


class Jitter(NamedTuple):
    """Its standard deviation, and the factor by which it raises the variance where a trace is steep."""

    samples: float
    variance_ratio: float

    @property
    def matters(self) -> bool:
        """Every scope that is not on the target's clock jitters a little. This much cuts t to a third."""
        return self.variance_ratio >= 10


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


def ordinary(traces: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Which traces have about the usual swing, and the middle of those, centred and scaled to about 1."""
    start = max(0, (traces.shape[1] - _SURVEYED) // 2)
    part = traces[:, start : start + _SURVEYED].astype(np.float64)
    swing = np.ptp(part, axis=1)
    usual = float(np.quantile(swing, 0.5, method="lower"))
    kept = (swing <= 2 * usual) & (swing >= usual / 2)
    part = part[kept] / (usual or 1)
    return kept, part - part.mean(axis=1, keepdims=True)


def far_shifts(traces: NDArray[np.float64]) -> NDArray[np.intp]:
    """How late `ordinary` traces are against the commonest timing, where whole traces clearly show it."""
    n, length = traces.shape
    if length < 64:
        return np.zeros(n, np.intp)
    seed = traces[np.argsort(np.abs(traces - traces.mean(axis=0)).sum(axis=1), kind="stable")[n // 4]]
    if np.square(seed).max() >= 0.45 * np.square(seed).sum():  # a lone spike matches any other
        return np.zeros(n, np.intp)
    shifts = static_shifts(traces, seed, length // 2)[:, 0]
    unlike = 0
    for row in range(n):
        late, early = max(shifts[row], 0), max(-shifts[row], 0)
        own, theirs = traces[row, late : length - early], seed[early : length - late]
        after, steps = likeness(own, theirs), likeness(np.diff(own), np.diff(theirs))
        # Slow noise matches itself somewhere by chance, but its steps from sample to sample do not.
        alike = after > 0.5 and (steps * len(own) ** 0.5 > 4 or after > 0.9)
        unlike += not alike
        if unlike > n / 6:  # then there is no common pattern, and the matches so far were chance
            return np.zeros(n, np.intp)
        if not alike or 1 - after > (1 - likeness(traces[row], seed)) / 2:
            shifts[row] = 0
    values, counts = np.unique(shifts, return_counts=True)
    return np.asarray(shifts - values[counts.argmax()], np.intp)


def reach_for(length: int, far: NDArray[np.intp]) -> int:
    """The largest shift to try on a set, given the `far_shifts` of some of its traces."""
    return max(1, min(_USUAL_REACH, length // 4), min(2 * int(np.abs(far).max()), length // 2))


def share_a_pattern(traces: NDArray[np.float64], reach: int) -> bool:
    """Noise, once aligned, resembles its own median. So other traces than those have to resemble it."""
    pattern, others = common_pattern(traces[::2], reach), traces[1::2]
    others = shifted(others, static_shifts(others, pattern, reach))
    usual = float(np.median([likeness(trace, pattern) for trace in others]))
    return usual > min(0.6, 5 / len(pattern) ** 0.5)


def small_jitter(traces: NDArray[np.float64]) -> Jitter | None:
    """The jitter of `ordinary` traces by fractions of a sample, if it stands out from their noise.

    A delay lowers the rising edges and lifts the falling ones. So the two give the same estimate of it,
    which neither noise, gain, an offset nor a leak makes them do.
    """
    pattern = traces.mean(axis=0)
    if len(pattern) < 8 or len(traces) < 12 or not pattern.any():
        return None
    slope, errors = np.gradient(pattern), traces - pattern
    # A slope within five standard errors of 0 may be only what is left of the noise.
    slope[slope**2 < 25 * np.gradient(errors, axis=1).var(axis=0) / len(traces)] = 0
    if np.square(slope).sum() ** 2 <= 3 * (slope**4).sum():  # the two sides of one spike prove nothing
        return None
    errors -= np.outer(_along(errors, pattern), pattern)
    rising, falling = (_along(errors, side) for side in (np.maximum(slope, 0), np.minimum(slope, 0)))
    if np.arctanh(likeness(rising, falling) * 0.9999) * (len(traces) - 3) ** 0.5 < 5:
        return None
    variance, steepness = float(np.mean(rising * falling)), slope**2
    # Sharp edges are no straight lines over a delay, so each sample may follow it as a broken one.
    delays = _along(errors, slope)
    terms = np.column_stack([np.ones(len(delays)), delays, np.abs(delays - np.median(delays))])
    noise = np.square(errors - terms @ (np.linalg.pinv(terms) @ errors)).sum(axis=0) / (len(delays) - 3)
    ratio = float((steepness * errors.var(axis=0, ddof=1)).sum() / max((steepness * noise).sum(), 1e-30))
    return Jitter(variance**0.5, min(ratio, 1e6))


class Steadier:
    """Takes from aligned traces what a delay by a fraction of a sample adds to the pattern.

    That is learnt for each sample from some `usual` traces. Interpolation would fail on sharp edges.
    """

    def __init__(self, usual: NDArray[Any]) -> None:
        self._pattern = usual.mean(axis=0, dtype=np.float64)
        slope = np.gradient(self._pattern)
        self._slope = slope.mean() - slope
        delays = _along(usual - self._pattern, self._slope)
        self._knots = np.quantile(delays, [0.3, 0.5, 0.7])
        self._limit = 1.3 * float(np.abs(delays).max())
        self._response = np.linalg.pinv(self._terms(delays)) @ (usual - self._pattern)

    def __call__(self, traces: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The traces without their delays, and those delays."""
        delays = np.clip(_along(traces - self._pattern, self._slope), -self._limit, self._limit)
        return traces - np.einsum("ik,kj->ij", self._terms(delays), self._response), delays

    def _terms(self, delays: NDArray[np.float64]) -> NDArray[np.float64]:
        bends = np.abs(delays[:, None] - self._knots)
        return np.column_stack([np.ones(len(delays)), delays, delays**2, bends])


def _along(rows: NDArray[np.float64], direction: NDArray[np.float64]) -> NDArray[np.float64]:
    """The multiple of `direction` that each row holds."""
    return np.asarray(np.einsum("ij,j->i", rows, direction) / (np.square(direction).sum() or 1))


def likeness(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """Their correlation, or 0 if one is constant."""
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / (np.sqrt(np.square(first).sum() * np.square(second).sum()) or 1))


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
    np.clip(centred, -1e9, 1e9, out=centred)  # an overrange mark would overflow in floats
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
