"""The remedy for misalignment: moves the traces of a set as they are read. No label is looked at."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis import alignment
from slhlab.analysis.statistics.sums import Floats

_CLEAR = 4  # standard errors by which a trace must lean towards its shift
_AT_ONCE = 1 << 19  # samples


class Aligner:
    """Learns the usual trace from a `sample` of a set. Chance shifts would smear a leak, so none is made.

    `pattern` is None if the traces share none. There is a `steadier` if they jitter by fractions too.
    With `like`, the traces are moved to where those of that aligner's set are.
    """

    def __init__(self, sample: NDArray[Any], *, elastic: bool = False, like: "Aligner | None" = None) -> None:
        self._elastic, self._fraction = elastic, 0.0
        self.steadier: alignment.Steadier | None = None
        self.pattern: Floats | None = None
        self._reach: int = 0
        self._mean: Floats = np.zeros(0)
        if like and like.pattern is not None:
            self.pattern, self._reach, self._mean = like.pattern, like._reach, like._mean
            self._follow(sample)
            return
        if len(sample) < 4 or sample.shape[1] < 4:
            return
        kept, middles = alignment.ordinary(sample)
        usual, self._reach = sample[kept], alignment.reach_for(sample.shape[1], alignment.far_shifts(middles))
        if len(middles) < 2 or not alignment.share_a_pattern(
            middles, min(self._reach, middles.shape[1] // 2)
        ):
            return
        self.pattern = alignment.common_pattern(usual, self._reach)
        if elastic:
            self.pattern = _sharpened(self.pattern, usual[:: -(-len(usual) // 32)], self._reach)
        self._mean = self._steady(usual)

    @property
    def keeps_values(self) -> bool:
        return not (self.steadier or self._fraction)

    def _follow(self, sample: NDArray[Any]) -> None:
        """Two captures rarely share their phase, so one fraction of a sample is left between them."""
        own = self._steady(sample)
        fractions = np.linspace(-1, 1, 101)
        misfits = [np.var(_earlier(own[None], each)[0] - self._mean) for each in fractions]
        if min(misfits) < 0.8 * misfits[50]:
            self._fraction = float(fractions[np.argmin(misfits)])

    def _steady(self, usual: NDArray[Any]) -> Floats:
        """Returns the mean of the aligned traces."""
        aligned = self(usual)[0]
        jitter = alignment.small_jitter(alignment.ordinary(aligned)[1])
        if jitter and jitter.variance_ratio > 2:
            self.steadier = alignment.Steadier(aligned)
        return np.asarray(aligned.mean(axis=0, dtype=np.float64))

    def __call__(self, traces: NDArray[Any]) -> tuple[NDArray[Any], Floats]:
        """The moved traces, and how late each was on average."""
        if self.pattern is None or not len(traces):
            return traces, np.zeros(len(traces))
        parts = np.array_split(traces, min(len(traces), 1 + traces.size // _AT_ONCE))
        with np.errstate(over="ignore", invalid="ignore"):  # an overrange mark is not moved
            moved, delays = zip(*(self._move(part, self.pattern) for part in parts), strict=True)
        return np.concatenate(moved), np.concatenate(delays)

    def _move(self, traces: NDArray[Any], pattern: Floats) -> tuple[NDArray[Any], Floats]:
        shifts = alignment.static_shifts(traces, pattern, self._reach)
        (rows,) = np.nonzero(shifts[:, 0])
        before, left = (_misfit(traces[rows], pattern, each) for each in (0 * shifts[rows], shifts[rows]))
        apart = _misfit(np.broadcast_to(pattern, traces[rows].shape), pattern, shifts[rows])
        needed = 2 * _CLEAR * np.sqrt(left / len(pattern) * apart) - apart
        shifts[rows[~(before - left > np.maximum(0, needed))]] = 0
        if self._elastic:
            warps = alignment.elastic_shifts(traces, pattern, self._reach)
            before, left = _misfit(traces, pattern, shifts), _misfit(traces, pattern, warps)
            steps = np.maximum(1, np.count_nonzero(np.diff(warps), axis=1))
            shifts = np.where(
                (before - left > _CLEAR**2 * steps * left / len(pattern))[:, None], warps, shifts
            )
        # What was not captured is taken from the pattern. A repeated end would make an outlier of the trace.
        ends = (pattern if traces.dtype.kind == "f" else pattern.round()).astype(traces.dtype)
        moved = np.where(_beyond(shifts, len(pattern)), ends, alignment.shifted(traces, shifts))
        moved, fractions = self.steadier(moved) if self.steadier else (moved, 0.0)
        moved = _earlier(moved, self._fraction) if self._fraction else moved
        return moved, shifts.mean(axis=1) + fractions + self._fraction


def ambiguous_shift(aligned: NDArray[Any], spread: float) -> int | None:
    """A shift by which these traces may still be off, as it fits them about as well. Often it is a period.

    `spread` is the range of the shifts that they were given: one beyond that would have been found too.
    """
    traces = alignment.ordinary(aligned)[1]
    pattern, noise = traces.mean(axis=0), float(np.median(traces.var(axis=0)))
    lags = range(1, min(round(spread) + 3, len(pattern) // 2))
    if not noise or len(lags) < 3:
        return None
    # Each distance is in variances of the noise, less what is left of that in the mean.
    distances = np.array([np.square(pattern[lag:] - pattern[:-lag]).sum() / noise for lag in lags])
    distances -= 2 * len(pattern) / len(traces)
    dips = (distances[1:-1] < distances[:-2]) & (distances[1:-1] <= distances[2:])
    (found,) = np.nonzero(np.insert(dips, 0, distances[0] < _CLEAR**2) & (distances[:-1] < 2 * _CLEAR**2))
    return int(found[0]) + 1 if len(found) else None


def _earlier(traces: NDArray[Any], samples: float) -> Floats:
    from scipy.ndimage import shift

    return np.array([shift(trace, -samples, np.float64, mode="nearest") for trace in traces])


def _beyond(shifts: NDArray[np.intp], length: int) -> NDArray[np.bool_]:
    places = np.arange(length) + shifts
    return np.asarray((places < 0) | (places >= length))


def _misfit(traces: NDArray[Any], pattern: Floats, shifts: NDArray[np.intp]) -> Floats:
    """The summed squares by which shifted traces miss the pattern, scaled up to their whole length."""
    errors, captured = alignment.shifted(traces, shifts) - pattern, ~_beyond(shifts, len(pattern))
    return np.asarray(errors.var(axis=1, where=captured) * len(pattern)) if len(errors) else np.zeros(0)


def _sharpened(pattern: Floats, traces: NDArray[Any], reach: int) -> Floats:
    """The median of warped traces is blurred. One that starts from a single trace may fit them far better."""

    def warped(onto: Floats) -> tuple[Floats, Floats]:
        warps = alignment.elastic_shifts(traces, onto, reach)
        return np.median(alignment.shifted(traces, warps), axis=0), _misfit(traces, onto, warps)

    refined, misfits = warped(pattern)
    sharp = warped(traces[misfits.argmin()].astype(np.float64))[0]
    better = min((refined, sharp), key=lambda each: float(np.median(warped(each)[1])))
    return better if np.median(warped(better)[1]) < 0.8 * np.median(misfits) else pattern
