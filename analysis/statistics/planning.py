"""How many traces a test needs: for a given effect, and for a known leak under more noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from slhlab.analysis.statistics.sums import Floats
from slhlab.analysis.statistics.thresholds import ALPHA, POWER, critical_value, detectable_effect
from slhlab.errors import InputError

ISO_17825_EFFECTS = {3: 0.04, 4: 0.01}
"""The standardised effect that each security level of ISO/IEC 17825:2024 is to find."""

Effect = Callable[[float], Floats]
"""The standardised effects at a leak's samples, as a function of the standard deviation of added noise."""

_MOST_IN_A_CLASS = 1 << 60


@dataclass(frozen=True)
class TracePlan:
    """The size of a planned t-test.

    Attributes:
        traces: The traces of both classes together, which are taken to be equal.
        effect: The difference of means that they find, in standard deviations.
        critical_value: The |t| above which a sample will count as leaking.
    """

    traces: int
    effect: float
    power: float
    alpha: float
    n_samples: int
    critical_value: float


@dataclass(frozen=True)
class NoiseCurve:
    """The traces to detection at each noise level, projected from a run of `n_traces`.

    `hidden_at` is the noise at which that run would be expected to pass. Without a leak there are no points.
    """

    name: str
    n_traces: int
    points: list[tuple[float, int]]
    hidden_at: float | None

    def to_dict(self) -> dict[str, object]:
        points = [{"noise": noise, "traces": traces} for noise, traces in self.points]
        return {"name": self.name, "n_traces": self.n_traces, "hidden_at": self.hidden_at, "points": points}


def plan(
    effect: float | None = None,
    *,
    level: int | None = None,
    traces: int | None = None,
    n_samples: int = 1,
    alpha: float = ALPHA,
    power: float = POWER,
) -> TracePlan:
    """Plan a t-test: the traces that find an `effect`, or the effect that some `traces` find.

    The effect is a difference of means at one of `n_samples` samples, in standard deviations (Cohen's d).
    A `level` of 3 or 4 stands for the effect of that level of ISO/IEC 17825.

    >>> plan(level=3).traces
    91882
    """
    if [effect, level, traces].count(None) != 2:
        raise InputError("give exactly one of an effect, a level and a number of traces")
    if level is not None and level not in ISO_17825_EFFECTS:
        raise InputError(f"ISO/IEC 17825 tests at the security levels 3 and 4, not {level}")
    if traces is not None and not 4 <= traces <= _MOST_IN_A_CLASS:
        raise InputError(
            f"a t-test needs at least 4 traces, and at most {_MOST_IN_A_CLASS:.0e}: not {traces}"
        )
    if not 0.5 <= power < 1:
        raise InputError(f"power is a probability from 0.5 to below 1, not {power}")
    if n_samples > _MOST_IN_A_CLASS:
        raise InputError(f"a trace cannot have {n_samples} samples")

    def critical(each: int) -> float:
        return critical_value(n_samples, (each, each), alpha)

    def found_by(each: int) -> float:
        if each > 100_000:  # Student's distribution has long been normal
            return (critical(each) + float(special.ndtri(power))) * math.sqrt(2 / each)
        return detectable_effect(critical(each), (each, each), power)

    if traces is not None:
        return TracePlan(traces, found_by(traces // 2), power, alpha, n_samples, critical(traces // 2))
    wanted = ISO_17825_EFFECTS[level] if level else effect or 0.0
    if not 1e-7 <= wanted < math.inf:
        raise InputError(f"the effect must be a number of standard deviations from 1e-07 up, not {wanted}")
    each = _fewest(lambda each: found_by(each) <= wanted)
    return TracePlan(2 * each, wanted, power, alpha, n_samples, critical(each))


def _likely_above(effects: Floats, t: float, traces: int) -> bool:
    """Whether the largest |t| of samples with these effects has at least an even chance of passing `t`.

    Thousands of equal leaks, such as one in each PRF call, are found well before any one of them would be.
    """
    return bool(special.log_ndtr(t - effects * math.sqrt(traces) / 2).sum() <= -math.log(2))


def traces_to_detect(effects: Floats, n_tests: int, alpha: float = ALPHA, order: int = 1) -> int | None:
    """The traces that give an even chance of detecting one of these effects."""
    if effects.max(initial=0) < 1e-7:
        return None
    return 2 * _fewest(
        lambda each: _likely_above(effects, critical_value(n_tests, (each, each), alpha, order), 2 * each)
    )


def noise_for(effect: Effect, t: float, traces: int) -> float | None:
    """The added noise at which the largest |t| of this many traces is about `t`, if there is one."""
    if not _likely_above(effect(0.0), t, traces):
        return None
    low, high = 0.0, 1e-12
    while _likely_above(effect(high), t, traces):
        low, high = high, 8 * high
        if high > 1e30:  # chance alone gives this much
            return None
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if _likely_above(effect(middle), t, traces) else (low, middle)
    return high


def effect_of_moments(first: Floats, second: Floats, order: int) -> Effect:
    """The effects at some samples, from `TTest.moments` of their two classes."""

    def tested(moments: Floats, noise: float) -> tuple[Floats, Floats]:
        """The mean and the variance of what a test of this order compares."""
        gaussian = [1, 0, noise**2, 0, 3 * noise**4, 0, 15 * noise**6]
        central = [np.ones_like(moments[0]), np.zeros_like(moments[0]), *moments[1:]]
        noisy = np.array(
            [
                sum(math.comb(k, i) * central[i] * gaussian[k - i] for i in range(k + 1))
                for k in range(len(central))
            ]
        )
        if order == 1:
            return moments[0], noisy[2]
        scale = np.where(noisy[2] > 0, noisy[2], 1) ** 1.5 if order == 3 else 1
        return noisy[order] / scale, (noisy[2 * order] - noisy[order] ** 2) / scale**2

    def effect(noise: float) -> Floats:
        (mean0, variance0), (mean1, variance1) = tested(first, noise), tested(second, noise)
        return effect_sizes(mean0 - mean1, (variance0 + variance1) / 2)

    return effect


def effect_sizes(difference: Floats, variance: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.abs(difference) / np.sqrt(np.maximum(variance, 0))
    return np.where(difference == 0, 0.0, sizes)


def _fewest(enough: Callable[[int], bool]) -> int:
    """The smallest class, of at least 2 traces, that is enough."""
    low, high = 1, 2
    while high < _MOST_IN_A_CLASS and not enough(high):
        low, high = high, 4 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
