"""What a t-test does with pure noise, and with a small leak in it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from slhlab._progress import progress
from slhlab.analysis import TTest, critical_value, plan
from slhlab.analysis.charts import lines
from slhlab.analysis.noise import add_noise
from slhlab.errors import InputError
from slhlab.report.page import Figure

_CUSTOMARY = 4.5
_LENGTHS = np.unique(np.geomspace(1, 1e7, 120).astype(int)).tolist()
_VALUES_AT_ONCE = 1 << 22
_FEWEST_RUNS = 10


def noise_t(n_traces: int, n_samples: int, effect: float = 0.0, seed: int = 0) -> NDArray[np.float64]:
    """Welch's t on Gaussian noise, in equal classes whose means are `effect` standard deviations apart."""
    if n_traces < 4 or n_traces % 2 or n_samples < 1 or not 0 <= effect < np.inf:
        raise InputError(
            "noise takes an even number of traces from 4 up, some samples, and an effect from 0 up"
        )
    labels, random = np.arange(n_traces, dtype=np.uint8) % 2, np.random.default_rng(seed)
    width = min(n_samples, max(1, _VALUES_AT_ONCE // n_traces))
    means = np.repeat(labels[:, None] * np.uint16(effect > 0), width, axis=1).astype(np.uint16)
    parts = []
    with progress("samples", n_samples) as advance:
        for _ in range(0, n_samples, width):
            test, keys = TTest(), random.integers(1 << 63, size=n_traces, dtype=np.uint64)
            test.update(add_noise(means, keys, 1 / (effect or 1)), labels)
            parts.append(test.t())
            advance(width)
    return np.concatenate(parts)[:n_samples]


def false_alarms(t: NDArray[np.float64], n_traces: int, alpha: float = 0.05) -> Figure:
    """Cut the `noise_t` of `n_traces` into tests of several lengths, and count those that raise an alarm."""
    counts, size = (n_traces // 2, n_traces // 2), np.abs(t)
    lengths = [10**k for k in range(1, 8) if _FEWEST_RUNS * 10**k <= len(t)]
    if not lengths:
        raise InputError(f"false alarms are counted in at least {10 * _FEWEST_RUNS} samples, not {len(t)}")
    peaks = {n: size[: len(t) // n * n].reshape(-1, n).max(axis=1) for n in lengths}
    each = 2 * special.stdtr(n_traces - 2, -_CUSTOMARY)
    expected = {
        f"{_CUSTOMARY}, expected": {n: 100 * (1 - (1 - each) ** n) for n in _LENGTHS},
        f"Mini-p at alpha = {alpha:g}, expected": dict.fromkeys(_LENGTHS, 100 * alpha),
    }
    seen = {
        f"{_CUSTOMARY}, counted": {n: 100 * float(np.mean(peaks[n] > _CUSTOMARY)) for n in lengths},
        "Mini-p, counted": {
            n: 100 * float(np.mean(peaks[n] > critical_value(n, counts, alpha))) for n in lengths
        },
    }
    caption = (
        f"Tests of {n_traces:,} traces in which nothing leaks. The last dots rest on only "
        f"{len(peaks[lengths[-1]])} tests."
    )
    return lines(expected, "Samples in a trace", "Tests with a false alarm, %", caption, seen)


def thresholds(traces: Sequence[int]) -> Figure:
    """Mini-p's critical value against the length of a trace, for tests of these many traces."""
    lengths = _LENGTHS[::4] + _LENGTHS[-1:]
    curves = {f"{n:,} traces": {k: critical_value(k, (n // 2, n // 2)) for k in lengths} for n in traces}
    caption = "Few traces estimate the variance badly, so t has longer tails and needs a higher threshold."
    customary = {f"the customary {_CUSTOMARY}": dict.fromkeys(lengths, _CUSTOMARY)}
    return lines(curves | customary, "Samples in a trace", "Critical value", caption)


def power(effects: Sequence[float], n_samples: int, trials: int = 400) -> Figure:
    """How often a leak at one of `n_samples` samples is found, against the number of traces."""

    def critical(traces: int) -> float:
        return critical_value(n_samples, (traces // 2, traces // 2))

    expected, seen = {}, {}
    for effect in effects:
        enough = plan(effect, n_samples=n_samples).traces
        sizes = [2 * max(2, round(enough * share / 2)) for share in np.geomspace(1 / 4, 2, 25)]
        expected[f"effect {effect:g}"] = {
            n: 100 * float(special.ndtr(effect * np.sqrt(n) / 2 - critical(n))) for n in sizes
        }
        seen[f"_{effect}"] = {
            n: 100 * float(np.mean(np.abs(noise_t(n, trials, effect, seed=n)) > critical(n)))
            for n in sizes[::4]
        }
    caption = (
        f"With Mini-p's threshold for {n_samples:,} samples. Lines are the normal approximation. Each dot "
        f"counts {trials:,} trials. An effect is a difference of means, in standard deviations."
    )
    return lines(expected, "Traces", "Leaks found, %", caption, seen)
