"""Finds blank traces, a gain that changes and jitter, even where noise hides them in any single trace.

Each trace is measured twice, once in each half of its samples. Noise moves the two figures independently,
and a fault moves both. So their covariance over many traces is the variance of the fault alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.alignment import likeness
from slhlab.analysis.screening.clipping import unpadded
from slhlab.analysis.screening.defects import MATERIAL, MOST_LISTED, Defect, name_traces
from slhlab.analysis.screening.misalignment import ALIGN
from slhlab.analysis.statistics.sums import Floats
from slhlab.analysis.statistics.ttest import TTest

_FEWEST_TRACES = 32
_FEWEST_SAMPLES = 10
_END = 12  # samples
_CLEAR = 4.5  # standard errors
_MATERIAL_SHARE = 0.05  # of the traces
# Standard deviations. A gain varies a little in every capture, and a scope's clock jitters by 0.3 samples.
_GAIN_THAT_DRIFTS, _GAIN_THAT_SCATTERS, _GAIN_THAT_DILUTES = 0.005, 0.04, 0.25
_DELAY = 0.4
_MATERIAL_LEVEL = 3  # times the variance that is left: it halves t
_FAINT = 100  # times less energy than a sound trace has
_WIDEST_GLITCH = 4  # samples
_AGAIN = "check the probe and the gain, and capture again; or test the sound traces on their own"


class _Twice(NamedTuple):
    """A figure for each trace, from each half of its samples."""

    first: Floats
    second: Floats

    def spread(self, lag: int = 0) -> float:
        """The standard deviation of what both halves share, or 0. With a lag, of what lasts that long."""
        first, second = self.first[lag:], self.second[: len(self.second) - lag]
        if math.atanh(0.9999 * likeness(first, second)) * math.sqrt(len(first) - 3) < _CLEAR:
            return 0.0
        return math.sqrt(np.cov(first, second)[0, 1])

    @property
    def mean(self) -> Floats:
        return (self.first + self.second) / 2


class _Fault(NamedTuple):
    """With `chosen` traces, `seen` completes a sentence about them."""

    code: str
    seen: str
    remedy: str
    chosen: NDArray[np.bool_] | None = None


def unsteadiness(
    indices: NDArray[np.int64], traces: NDArray[Any], labels: NDArray[np.uint8], n_traces: int
) -> Defect | None:
    """The first fault that these traces show. They stand for `n_traces`, and are in the order of capture."""
    if len(traces) < _FEWEST_TRACES or not (fault := _blank(traces) or _unsteady(traces, labels)):
        return None
    seen = f"{fault.seen}, which can hide a leak"
    if fault.chosen is None:
        return Defect(fault.code, (), n_traces, seen, fault.remedy, True, False)
    listed, count = indices[fault.chosen].tolist(), round(fault.chosen.mean() * n_traces)
    among = "traces" if len(indices) == n_traces else "traces from all over the set"
    seen = f"{len(listed):,} of {len(indices):,} {among} {seen}: {name_traces(listed, len(listed))}"
    return Defect(fault.code, tuple(listed[:MOST_LISTED]), count, seen, fault.remedy, True, False)


def lost_signal(traces: NDArray[Any], unusual: NDArray[np.bool_], n_traces: int) -> Defect | None:
    """Where most captures failed, the sound ones look like outliers. Only they share a pattern."""
    if not 3 <= np.count_nonzero(unusual) <= len(traces) - 3:
        return None
    traces = traces / (np.abs(traces.astype(np.float64)).max() or 1)
    few, rest = (_energy(_overlaps(each, each)) for each in (traces[unusual], traces[~unusual]))
    shape = np.square(traces[unusual].mean(axis=0) - np.median(traces[unusual].mean(axis=0)))
    if few <= _FAINT * rest or shape.sum() ** 2 <= _WIDEST_GLITCH * np.square(shape).sum():
        return None
    seen = (
        f"only {unusual.mean():.1%} of the traces hold a pattern, as if the probe had come off for the rest"
    )
    return Defect("gain", (), n_traces, seen, _AGAIN, True, False)


def has_pattern(test: TTest) -> bool:
    """Whether the mean trace has any shape beyond what is left of the noise, as a running device gives it."""
    samples = np.arange(test.n_samples or 0)
    means, variances = np.mean([test.moments(label, samples)[:2] for label in range(2)], axis=0)
    left = np.square(means - np.median(means)) / (variances.mean() * sum(1 / n for n in test.counts) / 4 or 1)
    return bool(len(samples) < _FEWEST_SAMPLES or left.mean() > 4 or left.max() > 50)


def _blank(traces: NDArray[Any]) -> _Fault | None:
    """Finds traces that are constant, or that zeros fill up where the others go on."""
    remedy = "remove them with their labels, or capture again"
    if (blank := _stand_still(traces)).mean() > _MATERIAL_SHARE:
        return _Fault("blank-traces", "are constant, as after a failed capture", remedy, blank)
    for end in (traces[:, :_END], traces[:, -_END:]):
        if (blank := _stand_still(end) & (end[:, 0] == 0)).mean() > _MATERIAL_SHARE:
            return _Fault(
                "blank-traces", "are filled up with zeros, as after a broken transfer", remedy, blank
            )
    return None


def _stand_still(traces: NDArray[Any]) -> NDArray[np.bool_]:
    """The constant traces, unless the others change so seldom that a sound one could be constant too."""
    steps, most = np.count_nonzero(traces[:, 1:] != traces[:, :-1], axis=1), traces.shape[1] - 1
    others = steps[steps > 0]
    sure = len(others) and np.quantile(others, 0.1) >= min(most, max(4, min(_END, 0.6 * most)))
    return np.asarray((steps == 0) & bool(sure and (most > 4 or traces.dtype.kind == "f")))


def _unsteady(traces: NDArray[Any], labels: NDArray[np.uint8]) -> _Fault | None:
    traces = unpadded(traces)
    if traces.shape[1] < _FEWEST_SAMPLES:
        return None
    errors = traces - np.float64(traces[0, 0])
    errors /= np.abs(errors).max() or 1
    mean = errors.mean(axis=0)
    for label in np.unique(labels):  # what the classes differ by is a leak, and no fault
        errors[labels == label] -= errors[labels == label].mean(axis=0)
    white, colour = _whitened(mean, errors)
    gains, delays = _gains(white), _delays(white)
    jitter = delays.spread() if delays else 0.0
    # A leak is no narrower than the noise, which came through the same filters.
    if jitter * math.sqrt(1 - colour) > _DELAY or (_shifted_far(white, gains) if gains else _ticks(white)):
        return _Fault("misaligned", "the traces are shifted against each other beneath their noise", ALIGN)
    jitters = jitter > _DELAY / 4
    # A trace that is a little early or late holds a little less of the mean trace.
    if gains and delays and jitters and gains.spread() < _GAIN_THAT_DILUTES / 2:
        terms = np.vander(delays.mean / jitter, 3)
        gains = _Twice(*(1 + each - terms @ np.linalg.lstsq(terms, each, rcond=None)[0] for each in gains))
    return (_changed_gain(errors, gains) if gains else None) or _changed_noise(errors, jitters)


def _changed_gain(errors: Floats, gains: _Twice) -> _Fault | None:
    spread = gains.spread()
    varies = spread > _GAIN_THAT_SCATTERS or (spread and gains.spread(lag=1) > _GAIN_THAT_DRIFTS)
    if spread <= _GAIN_THAT_DILUTES and not (varies and _added_variance(errors, gains.mean) > MATERIAL):
        return None
    faint = gains.mean < 0.3 * np.quantile(gains.mean, 0.95)
    if faint.mean() > _MATERIAL_SHARE and likeness(*gains) > 0.8:  # each trace's own figure can be trusted
        return _Fault("gain", "lack the pattern of the others, as if the probe had come off", _AGAIN, faint)
    return _Fault("gain", f"the gain varies by {spread:.1%} among the traces", _AGAIN)


def _changed_noise(errors: Floats, jitters: bool) -> _Fault | None:
    """Without much of a pattern, a change of gain still moves the level or scales the noise."""
    halves = np.array_split(errors, 2, axis=1)
    noise = _Twice(*(_noise(half) for half in halves))
    if noise.mean.max() < 1e-9:  # made-up numbers, which no instrument gave
        return None
    wander = _Twice(*(half.mean(axis=1) for half in halves)).spread(lag=1) ** 2
    if wander and wander > _MATERIAL_LEVEL * (np.median(errors.var(axis=0)) - wander):
        return _Fault("gain", "the level of the traces drifts by far more than their noise", _AGAIN)
    if not jitters and noise.spread() > _GAIN_THAT_DILUTES * noise.mean.mean():
        return _Fault("gain", "some traces have far more noise than others", _AGAIN)
    return None


def _whitened(mean: Floats, errors: Floats) -> tuple[Floats, float]:
    """The traces without the slow part of their noise, and the correlation of neighbours that it made."""
    samples, errors = mean + errors, errors - errors.mean(axis=1, keepdims=True)
    colour = max(0.0, float(np.vdot(errors[:, 1:], errors[:, :-1]) / (np.vdot(errors, errors) or 1)))
    white = samples[:, 1:] - colour * samples[:, :-1]
    return white - white.mean(axis=1, keepdims=True), colour


def _halves(traces: Floats) -> list[slice]:
    """Cuts where half of the mean trace's energy has passed, so that each part has some of the pattern."""
    squares = np.square(traces.mean(axis=0))
    clear = squares * len(traces) > 16 * traces.var(axis=0)  # or else it may be noise
    energy = np.cumsum(squares * clear if clear.any() else squares)
    middle = int(np.clip(np.searchsorted(energy, energy[-1] / 2), 4, len(energy) - 4))
    return [slice(0, middle - 1), slice(middle + 1, len(energy))]  # neighbours may share their noise


def _overlaps(traces: Floats, others: Floats) -> Floats:
    """The product of each trace with the mean of the `others`, apart from its own row of them."""
    traces = traces - traces.mean(axis=1, keepdims=True)
    whole = np.einsum("ij,j->i", traces, others.sum(axis=0))
    return np.asarray((whole - np.einsum("ij,ij->i", traces, others)) / (len(traces) - 1))


def _energy(overlaps: Floats) -> float:
    """The energy of the pattern that the traces share, or 0 if it does not stand out from their noise."""
    return float(overlaps.mean()) if overlaps.mean() * math.sqrt(len(overlaps)) > 4 * overlaps.std() else 0.0


def _gains(traces: Floats) -> _Twice | None:
    """How much of the mean trace each one holds."""
    parts = [_overlaps(traces[:, half], traces[:, half]) for half in _halves(traces)]
    return _Twice(*(part / _energy(part) for part in parts)) if all(map(_energy, parts)) else None


def _delays(traces: Floats) -> _Twice | None:
    """How much of the mean trace's slope each one holds, which is its shift in samples if that is small."""
    slopes = np.gradient(traces, axis=1)
    halves = _halves(slopes)
    energies = [_energy(_overlaps(slopes[:, half], slopes[:, half])) for half in halves]
    if not all(energies):
        return None
    first, second = (_overlaps(traces[:, half], slopes[:, half]) for half in halves)
    return _Twice(first / energies[0], second / energies[1])


def _ticks(traces: Floats) -> bool:
    """Whether traces without a common pattern each hold a clock, which wide shifts took out of their mean."""
    from scipy import fft, ndimage

    if _energy(_overlaps(traces, traces)):
        return False
    power = np.square(np.abs(fft.rfft(traces.astype(np.float32)))).mean(axis=0)
    around = ndimage.median_filter(power, 15, mode="mirror")
    return bool(len(power) > 15 and (power > (2 + 10 / math.sqrt(len(traces))) * around)[3:].any())


def _shifted_far(traces: Floats, gains: _Twice) -> bool:
    """A burst that moves about is in one half or in the other, so their gains go against each other."""
    return _Twice(gains.first, -gains.second).spread() > _GAIN_THAT_DILUTES or _fit_better_when_shifted(
        traces
    )


def _fit_better_when_shifted(traces: Floats) -> bool:
    """Whether the shift that fits one half of a trace best also fits its other half better than none."""
    # The pattern comes from other traces, or each trace would match its own noise in it.
    halves, pattern, traces = _halves(traces), traces[::2].mean(axis=0), traces[1::2]
    reach = len(pattern) // 4
    padded = np.pad(pattern, reach)
    fits = [_fits(traces[:, half], padded[half.start : half.stop + 2 * reach]) for half in halves]
    rows, best = np.arange(len(traces)), [fit.argmax(axis=1) for fit in fits]
    better = fits[0][rows, best[1]] + fits[1][rows, best[0]] - fits[0][:, reach] - fits[1][:, reach]
    material = better.mean() > _MATERIAL_SHARE * np.square(pattern).sum()
    return bool(material and better.mean() * math.sqrt(len(rows)) > _CLEAR * better.std())


def _fits(traces: Floats, pattern: Floats) -> Floats:
    """The product of each trace with each stretch of a longer pattern, scaled to the size of its middle."""
    from scipy import fft

    width, size = traces.shape[1], fft.next_fast_len(len(pattern), real=True)
    centred = (traces - traces.mean(axis=1, keepdims=True)).astype(np.float32)
    products = fft.irfft(fft.rfft(centred, size).conj() * fft.rfft(pattern.astype(np.float32), size), size)
    sums, squares = (np.convolve(each, np.ones(width), "valid") for each in (pattern, pattern**2))
    sizes = np.sqrt(np.abs(squares - sums**2 / width))
    middle = sizes[len(sizes) // 2] or 1.0
    return np.asarray(products[:, : len(sizes)] * middle / np.maximum(sizes, middle / 4))


def _noise(errors: Floats) -> Floats:
    """The size of each trace's steps from sample to sample, where the device adds least to them."""
    steps = np.abs(np.diff(errors))
    usual = steps.mean(axis=0)
    return np.asarray(steps[:, usual <= np.median(usual)].mean(axis=1))


def _added_variance(errors: Floats, figures: Floats) -> float:
    """The most variance that follows these figures at any sample, over that sample's other variance."""
    figures = (figures - figures.mean()) / figures.std()
    added = np.square(np.einsum("ij,i->j", errors, figures) / len(errors))
    return float(np.nanmax(added / np.maximum(errors.var(axis=0) - added, 1e-30)))
