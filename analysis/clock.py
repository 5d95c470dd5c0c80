"""Recovers the clock of each trace, and adds up the samples of each of its cycles. No label is looked at.

Moving samples cannot undo jitter where a pulse is sharp: what one sample loses of it, the next one gains,
and that is far more than any data adds. Their sum does not change. So a trace is never interpolated. Its
delay is followed against the usual trace, to a fraction of a sample, and only says where to cut it.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d, gaussian_filter1d, uniform_filter1d

from slhlab.analysis import alignment
from slhlab.analysis.statistics.sums import Floats

Indices = NDArray[np.intp]
Sums = np.ma.MaskedArray[Any, np.dtype[np.float64]]
"""(traces, cycles), masked where a trace did not capture the whole cycle."""

_FEWEST_CYCLES = 16
_STEPS_A_CYCLE = 32  # the finest delay that is told apart
_SEGMENT_CYCLES = 4  # over which a delay counts as constant
_MOST_STEPS = 16  # by which it may change from a segment to the next: a drift of 12%
_ROUNDS = 4
_LINE_CYCLES = 12  # the deviation of the window in which the usual trace shows the clock's phase
_CLEAR_LINE = 3  # times the strength of the frequencies beside it
_SHARPEST_CUT = 0.1  # samples; about twice the error of a delay
_DECAYS = np.arange(0, 0.9, 0.002)
_COSTS_AT_ONCE = 1 << 23
_SEGMENTS_AT_ONCE = 256


def sample_size(n_samples: int) -> int:
    """How many traces a `Clock` should learn from."""
    return int(np.clip((1 << 22) // n_samples, 8, 256))


def recover_clock(sample: NDArray[Any], period: float) -> "Clock | None":
    """None if the cycles are too short or too few, or if nothing in the traces tells one from another."""
    if period < 2 or sample.shape[1] < _FEWEST_CYCLES * period or len(sample) < 4:
        return None
    kept, middles = alignment.ordinary(sample)
    middles = _blurred(middles, period)
    reach, step = alignment.reach_for(sample.shape[1], alignment.far_shifts(middles)), round(period)
    cycles = middles[:, 2 * step : -2 * step : step]  # blurring leaves a mark at both ends
    if len(cycles) < 4 or not alignment.share_a_pattern(cycles, min(-(-reach // step), cycles.shape[1] // 2)):
        return None
    return Clock(sample[kept].astype(np.float64), period, reach)


class Clock:
    """Learns the usual trace and its cycles from some traces of a set, and then cuts any trace like those.

    Args:
        period: The samples in a cycle, which need not be a whole number.
        reach: The most samples by which a trace may be late or early.

    Attributes:
        is_visible: Whether the usual trace has pulses of that period. If not, it is cut evenly.
        decay: The share of a sample that lingers in the next, as far as that would turn jitter into noise.
    """

    def __init__(self, traces: Floats, period: float, reach: int) -> None:
        self._period, self._reach, self._length = period, reach, traces.shape[1]
        delays = self._learn_timing(traces)
        self.is_visible, self.decay = self._usual.shows_a_clock(), 0.0
        self._edges = np.arange(self._length // period + 1) * period - 0.5
        self._rest = self._usual.level(self._edges, self.decay)
        for _ in range(_ROUNDS if self.is_visible else 0):
            self._edges = self._usual.edges(self.decay)
            self._rest = self._usual.level(self._edges, self.decay)
            self.decay = self._steadiest_decay(traces - self._rest, self._cuts(delays))
        self.n_cycles, cuts = len(self._edges) - 1, self._cuts(delays)
        sums = self._sums(self._pulses(traces), cuts)
        self._usual_sums = sums.mean(axis=0).filled(sums.mean())
        seen, terms = ~np.ma.getmaskarray(sums), self._ripple_terms(cuts)
        self._ripple = np.linalg.lstsq(terms[seen], (sums.data - self._usual_sums)[seen], rcond=1e-3)[0]

    def __call__(self, traces: NDArray[Any]) -> tuple[Floats, Floats]:
        """A sum for each cycle of each trace, and how many samples late each trace was on average.

        A cycle that a trace did not capture gets the usual sum.
        """
        traces = traces.astype(np.float64)
        shifts = alignment.static_shifts(_blurred(traces, self._period), self._pattern, self._reach)
        delays = self._usual.delays(traces, shifts, self._band, self._wander)
        cuts = self._cuts(delays)
        sums = self._sums(self._pulses(traces), cuts)
        steady = sums.data - self._ripple_terms(cuts) @ self._ripple
        return np.where(np.ma.getmaskarray(sums), self._usual_sums, steady), delays.mean(axis=1)

    def _learn_timing(self, traces: Floats) -> Floats:
        """The usual trace and the traces' delays improve each other in turn. Returns the delays."""
        blurred = _blurred(traces, self._period)
        self._pattern = alignment.common_pattern(blurred, self._reach)
        shifts = alignment.static_shifts(blurred, self._pattern, self._reach)
        warps = alignment.elastic_shifts(blurred[:32], self._pattern, self._reach) - shifts[:32]
        self._band = math.ceil(np.quantile(np.abs(warps), 0.98) + self._period)
        self._wander = self._band / math.sqrt(self._length) / 2
        delays, far = shifts + np.zeros(self._length), min(round(64 * self._period), self._length // 2)
        for shown in (blurred, blurred, *[traces] * _ROUNDS):
            # Their mean timing is the steadiest that is known, so the usual trace gets that.
            self._usual = _UsualTrace(shown, delays - (delays - shifts).mean(axis=0), self._period)
            delays = self._usual.delays(shown, shifts, self._band, self._wander)
            self._wander = float(np.std(delays[:, far:] - delays[:, :-far])) / math.sqrt(far)
        return delays

    def _pulses(self, traces: Floats) -> Floats:
        """The level between pulses must not be added up, since cycles differ in length."""
        above = traces - self._rest
        return above - self.decay * _earlier(above)

    def _ripple_terms(self, cuts: Floats) -> Floats:
        """The samples of a narrow pulse add up to more or less, by where they happen to fall on it."""
        angles = (2 * np.pi * (np.nan_to_num(cuts[:, 1:] + cuts[:, :-1]) / 2 % 1)).astype(np.float32)
        waves = [wave(harmonic * angles) for harmonic in (1, 2) for wave in (np.cos, np.sin)]
        return np.asarray(np.stack(waves, axis=2) * self._usual_sums[:, None])

    def _cuts(self, delays: Floats) -> Floats:
        """Where each cycle of each trace starts, or NaN. Sample i lasts from i to i + 1."""
        samples = np.arange(self._length)
        return np.array(
            [np.interp(self._edges, samples - row, samples + 0.5, np.nan, np.nan) for row in delays]
        )

    def _sums(self, pulses: Floats, cuts: Floats) -> Sums:
        """Two cycles share the sample at a cut, unless their pulses are so close that it belongs to one."""
        whole, part = np.divmod(np.nan_to_num(cuts), 1)
        share = np.clip((part - 0.5) / np.clip(self._period - 2, _SHARPEST_CUT, 1) + 0.5, 0, 1)
        through, own = (
            np.take_along_axis(each, whole.astype(np.intp), 1) for each in (pulses.cumsum(1), pulses)
        )
        return np.ma.masked_array(np.diff(through - (1 - share) * own), np.isnan(np.diff(cuts)))

    def _steadiest_decay(self, traces: Floats, cuts: Floats) -> float:
        """The decay with which the sums depend least on where a cut falls in its sample, for their size."""
        phase = np.ma.masked_invalid((cuts[:, 1:] + 0.5) % 1).anom(axis=0)
        sums = [self._sums(each, cuts) for each in (traces, _earlier(traces))]

        def power(own: Floats, earlier: Floats) -> Floats:
            """That of own - decay * earlier, for each decay."""
            return np.asarray(own @ own - 2 * _DECAYS * (own @ earlier) + _DECAYS**2 * (earlier @ earlier))

        errors = power(*((each.anom(axis=0) * phase).mean(axis=0).filled(0) for each in sums))
        signals = power(*(each.mean(axis=0).anom().filled(0) for each in sums))
        return float(_DECAYS[np.argmin(errors / signals)])


def _blurred(traces: Floats, period: float) -> Floats:
    """Without the clock's own frequency, at which a trace would match as well a cycle late."""
    weights = period - np.abs(np.arange(-math.floor(period), math.floor(period) + 1))
    return np.asarray(convolve1d(traces, weights / weights.sum(), mode="nearest"))


def _earlier(traces: Floats) -> Floats:
    """In each sample's place, the one before it."""
    return np.hstack([traces[:, :1], traces[:, :-1]])


class _UsualTrace:
    """The mean and variance of traces on a grid finer than their samples, which their delays fill."""

    def __init__(self, traces: Floats, delays: Floats, period: float) -> None:
        self._period, self._length = period, traces.shape[1]
        self._steps = math.ceil(_STEPS_A_CYCLE / period)  # in a sample
        self._times = np.arange(self._length * self._steps, dtype=np.float64) / self._steps
        self._offset, self._scale = float(traces.mean()), float(traces.std()) or 1.0
        times, values = np.arange(self._length) - delays, self._normal(traces)
        self._mean = self._averaged(times, values)
        squares = self._averaged(times, np.square(values - self._at(times)))
        weight = 1 / np.maximum(uniform_filter1d(squares, round(2 * period * self._steps)), 1e-4)
        factors = [weight, -2 * self._mean * weight, self._mean**2 * weight - np.log(weight)]
        self._terms = np.array(factors, np.float32)  # of a sample's square, of the sample, and of 1

    def _normal(self, traces: Floats) -> Floats:
        """Without each trace's offset, and with no sample so wild that it overflows."""
        return np.asarray(np.clip((traces - traces.mean(axis=1, keepdims=True)) / self._scale, -1e3, 1e3))

    def _at(self, times: Floats) -> Floats:
        return np.asarray(np.interp(times, self._times, self._mean))

    def _averaged(self, times: Floats, values: Floats) -> Floats:
        places = np.rint(times * self._steps).astype(np.intp)
        inside = (places >= 0) & (places < len(self._times))
        counts = np.bincount(places[inside])
        where, totals = (np.bincount(places[inside], each[inside])[counts > 0] for each in (times, values))
        return np.asarray(np.interp(self._times, where / counts[counts > 0], totals / counts[counts > 0]))

    def delays(self, traces: Floats, shifts: Indices, band: int, wander: float) -> Floats:
        """How late each sample most likely is, within `band` samples of its trace's shift.

        `wander` is the deviation of a delay's change from one sample to the next.
        """
        width = round(_SEGMENT_CYCLES * self._period)
        segments = np.arange(-(-self._length // width) * width).reshape(-1, width)
        states = np.arange(-band * self._steps, band * self._steps + 1)
        values, paths = self._normal(traces), []
        step = max(1, _COSTS_AT_ONCE // (len(segments) * len(states)))
        for start in range(0, len(traces), step):
            rows = slice(start, start + step)
            parts = np.array_split(segments, -(-len(segments) // _SEGMENTS_AT_ONCE))
            costs = np.concatenate([self._costs(values[rows], shifts[rows], part, states) for part in parts])
            paths.append(_cheapest_paths(costs, max(0.5, wander * math.sqrt(width) * self._steps)))
        found, middles = states[np.hstack(paths).T] / self._steps + shifts, segments.mean(axis=1) + shifts
        return np.array(
            [np.interp(np.arange(self._length), *row) for row in zip(middles, found, strict=True)]
        )

    def _costs(
        self, values: Floats, shifts: Indices, segments: Indices, states: Indices
    ) -> NDArray[np.float32]:
        """(segments, states, traces): twice a Gaussian's negative log likelihood, as one matrix product."""
        places = np.clip(segments[:, None] * self._steps - states[:, None], 0, len(self._times) - 1)
        terms = np.concatenate([each[places] for each in self._terms], axis=2)
        places = segments[:, :, None] + shifts[:, 0]
        seen = (places >= 0) & (places < self._length)
        own = values[np.arange(len(values)), np.clip(places, 0, self._length - 1)] * seen
        return np.asarray(terms @ np.concatenate([own**2, own, seen], axis=1, dtype=np.float32))

    def level(self, times: Floats, decay: float) -> float:
        """The usual sample at these times, without what lingers of earlier pulses."""
        left = np.nanmedian(self._at(times) - decay * self._at(times - 1))
        return self._offset + self._scale * float(left) / (1 - decay)

    def _line(self, values: Floats, period: float) -> NDArray[np.complex128]:
        """The strength and phase of one frequency, around each time."""
        turned = (values - values.mean()) * np.exp(-2j * np.pi * self._times / period)
        return np.asarray(gaussian_filter1d(turned, _LINE_CYCLES * self._period * self._steps))

    def shows_a_clock(self) -> bool:
        own, *beside = (
            np.median(np.abs(self._line(self._mean, self._period * each))) for each in (1, 0.9, 1.1)
        )
        return bool(own > _CLEAR_LINE * min(beside))

    def edges(self, decay: float) -> Floats:
        """The times at which the cycles start: halfway between two pulses, which may point up or down."""
        pulses = self._mean - decay * self._at(self._times - 1)
        lead = np.unwrap(np.angle(self._line(pulses, self._period))) / (2 * np.pi)
        turns = np.maximum.accumulate(self._times / self._period + lead)
        peaks, troughs = (
            np.interp(np.arange(math.ceil(turns[0] - half) + half, turns[-1]), turns, self._times)
            for half in (0, 0.5)
        )
        # A pulse follows the work of its cycle, so it changes more from cycle to cycle than a gap does.
        return min(
            peaks, troughs, key=lambda each: np.abs(np.diff(np.interp(each, self._times, pulses))).mean()
        )


def _cheapest_paths(costs: NDArray[np.float32], wander: float) -> Indices:
    """Viterbi's algorithm on (segments, states, traces). A step is Gaussian, with the deviation `wander`."""
    most = min(_MOST_STEPS, math.ceil(3 * wander), costs.shape[1] - 1)
    moves = np.arange(-most, most + 1)
    prices = np.square(moves / wander).astype(np.float32)
    for earlier, later in pairwise(costs):
        best = earlier.copy()
        for move in range(1, most + 1):
            stepped = earlier + prices[most + move]
            np.minimum(best[move:], stepped[:-move], out=best[move:])
            np.minimum(best[:-move], stepped[move:], out=best[:-move])
        later += best - best.min(axis=0)
    path, each = np.empty((len(costs), costs.shape[2]), np.intp), np.arange(costs.shape[2])
    path[-1] = costs[-1].argmin(axis=0)
    for segment in reversed(range(len(costs) - 1)):
        near = np.clip(path[segment + 1] + moves[:, None], 0, costs.shape[1] - 1)
        path[segment] = near[(costs[segment, near, each] + prices[:, None]).argmin(axis=0), each]
    return path
