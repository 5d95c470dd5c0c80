"""Finds traces that are early or late against a pattern that all of them share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.screening.defects import MATERIAL, MOST_LISTED, Defect, name_traces
from slhlab.analysis.screening.ledger import Ledger, Mask
from slhlab.analysis.statistics.sums import Floats

ALIGN = "align them with `tvla --align static`"
_WIDTH = 256  # samples that are compared
_MOST_SHIFT = 64
_FEWEST_SAMPLES = 8
_GAIN = 0.5  # a shift must take off this share of what it leaves unexplained
_CLEAR = 36  # and this many variances of the noise: six standard errors
_LARGEST_MISFIT = 1.0  # with more noise than pattern, some shift fits better by chance
_LEFT_UNEXPLAINED = 0.75  # at most, of a shifted trace's own variance
_BEYOND_BLUR = 10
_FAINTEST = 4.0  # the misfit up to which a single trace shows its gain
_FARTHEST = 1e6


@dataclass
class Pattern:
    """The usual trace from sample `start` on, where it changes most, with room on both sides to shift it."""

    start: int
    reach: int
    samples: Floats
    whole: NDArray[Any]  # one whole trace that has the pattern's timing
    noise: float = 0.0  # the misfit of a good trace

    @classmethod
    def of(cls, traces: NDArray[Any]) -> "Pattern":
        length = traces.shape[1]
        start, reach = _liveliest(traces), min(_MOST_SHIFT, length // 4)
        span = np.arange(start - reach, min(length, start + _WIDTH) + reach)

        def around(shifts: NDArray[np.intp]) -> Floats:
            columns = np.clip(span + shifts[:, None], 0, length - 1)
            return np.take_along_axis(traces, columns, axis=1).astype(np.float64)

        # Jitter blurs the median, so begin with one ordinary trace, and then pool those that match it.
        near = around(np.zeros(len(traces), np.intp))
        distance = np.abs(near - np.median(near, axis=0)).sum(axis=1)
        seed = np.argsort(distance, kind="stable")[len(traces) // 4]
        pattern = cls(start, reach, near[seed], traces[seed])
        for _ in range(2):
            shifts = pattern.match(traces)[0]
            values, counts = np.unique(shifts, return_counts=True)
            usual = values[counts.argmax()]
            pattern = cls(start, reach, np.median(around(shifts - usual), axis=0), traces[seed])
        shifts, misfit, *_ = pattern.match(traces)
        on_time = np.argsort(np.where(shifts == 0, misfit, np.inf), kind="stable")
        pattern.whole = traces[on_time[np.count_nonzero(shifts == 0) // 4]].copy()
        pattern.noise = float(np.sort(misfit)[len(misfit) // 4])
        return pattern

    def match(self, traces: NDArray[Any]) -> tuple[NDArray[np.intp], Floats, Floats, Floats]:
        """How late each trace clearly is, and its misfit, blur and gain as the ledger defines them."""
        shifts, copies, scale = self._copies
        width = copies.shape[1]
        if width < _FEWEST_SAMPLES or not scale:
            zeros = np.zeros(len(traces))
            return zeros.astype(np.intp), zeros + np.inf, zeros, zeros
        window = traces[:, self.start : self.start + width].astype(np.float64)
        window = np.clip((window - window.mean(axis=1, keepdims=True)) / scale, -_FARTHEST, _FARTHEST)
        # Unlike a matrix product, einsum starts no threads. It is slower, so first see who may need it.
        errors = window - copies[0]
        left = np.einsum("ij,ij->i", errors, errors)
        found = np.zeros(len(traces), np.intp)
        (rows,) = np.nonzero(left > max(self._nearest / 4, self.noise * width * (1 + _GAIN / 2)))
        products = np.einsum("ij,kj->ik", window[rows].astype(np.float32), copies.astype(np.float32))
        costs = np.square(copies).sum(axis=1) - 2 * products
        # A periodic pattern fits as well a period further on: the smallest such shift is meant.
        lowest = costs.min(axis=1, keepdims=True)
        best = (costs <= lowest + (costs[:, :1] - lowest) / 20).argmax(axis=1)
        shifted = np.square(window[rows] - copies[best]).sum(axis=1)
        clear = left[rows] - shifted > shifted * max(_GAIN, _CLEAR / width)
        clear &= shifted < _LEFT_UNEXPLAINED * np.square(window[rows]).sum(axis=1)
        found[rows[clear]], left[rows[clear]] = shifts[best[clear]], shifted[clear]
        errors[rows[clear]] = window[rows[clear]] - copies[best[clear]]
        slopes = np.gradient(copies, axis=1)
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-30
        along = np.einsum("ij,ij->i", errors, slopes[2 * np.abs(found) - (found < 0)])
        # Without a clear pattern, the noise of the traces that it was made from would pass for one.
        gains = np.einsum("ij,j->i", errors, copies[0]) / width * ((found == 0) & (self.noise < _FAINTEST))
        return found, left / width, along**2 / width, gains

    def sure_shifts(self, traces: NDArray[Any]) -> NDArray[np.intp] | None:
        """The shifts, but for those that may be a jitter by fractions. None if noise could hide a step."""
        (shifts, misfits, blurs, _), (_, copies, _) = self.match(traces), self._copies
        if (misfit := float(np.median(misfits))) > _LARGEST_MISFIT / 2:
            return None
        step, blur = float(np.square(copies[1] - copies[0]).mean()), float(np.median(blurs))
        if step <= 4 * (misfit - blur) * max(_GAIN, _CLEAR / copies.shape[1]):
            return None
        return shifts * (np.abs(shifts) > (step < 4 * _BEYOND_BLUR * blur))

    def added_variance(self, shifts: NDArray[np.intp], weights: Floats) -> Floats:
        """The summed squares that these shifts add to each sample, over the pattern's variance."""
        known, copies, _ = self._copies
        places = np.clip(shifts, -self.reach, self.reach) + self.reach
        tally = np.bincount(places, weights, len(known))[known + self.reach]
        return np.asarray((tally[:, None] * np.square(copies - copies[0])).sum(axis=0))

    @cached_property
    def _copies(self) -> tuple[NDArray[np.intp], Floats, float]:
        """Every shift, the smallest first; the pattern so delayed, centred and scaled; and the scale."""
        shifts = np.array(sorted(range(-self.reach, self.reach + 1), key=abs), np.intp)
        width = len(self.samples) - 2 * self.reach
        copies = self.samples[self.reach - shifts[:, None] + np.arange(width)]
        copies -= copies.mean(axis=1, keepdims=True)
        largest = float(np.abs(copies[0]).max())
        scale = largest and largest * float((copies[0] / largest).std())
        return shifts, copies / (scale or 1), scale

    @cached_property
    def _nearest(self) -> float:
        """The least squared distance of a shifted copy. A trace within half of it fits no copy better."""
        _, copies, _ = self._copies
        return float(np.square(copies[1:] - copies[0]).sum(axis=1).min())


def _liveliest(traces: NDArray[Any]) -> int:
    """The start of the stretch in which a usual trace changes most from one sample to the next."""
    step = _WIDTH // 4
    n_steps = (traces.shape[1] - 1) // step
    if n_steps < 4:
        return 0
    changes = [
        np.abs(np.diff(trace[: n_steps * step + 1].astype(np.float64))).reshape(n_steps, step).sum(axis=1)
        for trace in traces[:: max(1, len(traces) // 9)]
    ]
    return step * int(np.convolve(np.median(changes, axis=0), np.ones(4), "valid").argmax())


def misalignment(
    ledger: Ledger, pattern: Pattern, n_traces: int, in_runs: bool
) -> tuple[Defect, Mask] | None:
    """The finding and the rows that it concerns, if the shifts matter. `in_runs` describes the labels."""
    rows, sampled = ledger.rows, ledger.sampled()
    shifts = rows["shift"] - ledger.usual_shift()
    moved = shifts != 0
    misfit = float(np.median(rows["misfit"][sampled]))
    if not moved.any() or misfit > _LARGEST_MISFIT:
        return None
    added = pattern.added_variance(shifts, ledger.weights(moved)) / n_traces
    # A scope whose clock is not the target's always jitters by about a sample. The survey judges that.
    blur = float(np.median(rows["blur"][sampled]))
    if added.max() <= MATERIAL * misfit or added.mean() <= _BEYOND_BLUR * blur:
        return None
    count, how_many = ledger.count(moved)
    listed = rows["index"][moved][:MOST_LISTED].tolist()
    low, high = int(shifts[moved].min()), int(shifts[moved].max())
    amount = f"{low:+} to {high:+} samples" if low != high else f"{low:+} sample{'s' if abs(low) > 1 else ''}"
    seen = (
        f"{how_many} of {n_traces:,} traces {'is' if count == 1 else 'are'} misaligned by {amount}, "
        f"which can hide a leak: {name_traces(listed, count)}"
    )
    # Among interleaved classes, a delay that follows the class is a leak in its own right.
    confounded = in_runs and _follows_the_class(shifts[sampled], rows["label"][sampled])
    if confounded:
        seen += ". The classes were taken in long runs and are shifted unequally, which can also mimic one"
    return Defect("misaligned", tuple(listed), count, seen, ALIGN, True, confounded), moved | rows["moved"]


def _follows_the_class(shifts: NDArray[np.intp], labels: NDArray[np.uint8]) -> bool:
    return any(
        np.ptp(figure)
        and np.ptp(labels)
        and abs(np.corrcoef(figure, labels)[0, 1]) * math.sqrt(len(labels)) > 3
        for figure in (shifts, np.abs(shifts))
    )
