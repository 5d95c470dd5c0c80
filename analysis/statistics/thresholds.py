"""When a t is too large to be chance, and how small an effect a run could find."""

import math

import numpy as np
from scipy import special

from slhlab.errors import InputError

ALPHA = 1e-5
POWER = 0.95


def critical_value(
    n_samples: int, counts: tuple[int, int] | None = None, alpha: float = ALPHA, order: int = 1
) -> float:
    """The Mini-p threshold: without a leak, some |t| among `n_samples` passes it with probability `alpha`.

    Each sample is tested at p = 1 - (1 - alpha)^(1 / n_samples). Without `counts`, t is taken to be normal.
    With the two classes' trace counts it follows Student's distribution, which few traces call for.

    >>> round(critical_value(5_950_239), 2), round(critical_value(1000, (10, 10)), 2)
    (7.06, 9.93)
    """
    if n_samples < 1:
        raise InputError(f"a trace has at least one sample, not {n_samples}")
    check_alpha(alpha)
    p = -math.expm1(math.log1p(-alpha) / n_samples)
    if counts is None:
        return float(-special.ndtri(p / 2))
    if min(counts) < 2:
        raise InputError(f"each class needs at least 2 traces, not {counts[0]} and {counts[1]}")
    return _welch_quantile(p, *counts) * (_skew_allowance(p, *counts) if order == 2 else 1)


def check_alpha(alpha: float) -> None:
    if not 1e-100 < alpha < 1:
        raise InputError(f"alpha is a probability between 0 and 1, not {alpha}")


def _welch_quantile(p: float, n0: int, n1: int) -> float:
    """The |t| that Welch's statistic passes with probability p, if both classes are the same Gaussian.

    Welch's t is then Student's pooled t, with n0 + n1 - 2 degrees of freedom, divided by a factor that
    depends only on class 0's share of the squared deviations. That share has a beta distribution and is
    independent of the pooled t, so we average Student's tail over it. The factor is 1 for equal classes.
    For unequal ones the usual Welch-Satterthwaite approximation is far too lenient this deep in the tail.
    """
    freedom = n0 + n1 - 2
    a, b = (n0 - 1) / 2, (n1 - 1) / 2
    logit = math.log(a / b) + math.sqrt(1 / a + 1 / b) * np.linspace(-40, 40, 401)
    log_share, log_rest = -np.logaddexp(0, -logit), -np.logaddexp(0, logit)
    log_weight = a * log_share + b * log_rest
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.sum()
    variance = np.exp(log_share) / (n0 * (n0 - 1.0)) + np.exp(log_rest) / (n1 * (n1 - 1.0))
    factor = np.sqrt(variance * freedom / (1 / n0 + 1 / n1))

    student = -float(special.stdtrit(freedom, p / 2))
    low, high = student / factor.max(), student / factor.min()
    while high > low * (1 + 1e-10):
        middle = math.sqrt(low * high)
        if 2 * (weight * special.stdtr(freedom, -middle * factor)).sum() > p:
            low = middle
        else:
            high = middle
    return float(high)


def _skew_allowance(p: float, n0: int, n1: int) -> float:
    """How much further than a normal variable the t of order 2 reaches, with probability p.

    Squared deviations are skewed. That cancels between equal classes. Otherwise, when the smaller class has a
    low variance by chance, its standard error shrinks too, and t grows. For Gaussian samples the ratio of the
    variances has an F distribution, and the variance of a squared deviation is twice its squared mean.
    """
    few, many = sorted((n0, n1))
    share = float(special.betaincinv((few - 1) / 2, (many - 1) / 2, p / 2))
    ratio = share / (1 - share) * many / few
    t = (1 - ratio) / math.sqrt(2 * ratio**2 / few + 2 / many)
    return max(1.0, t / -float(special.ndtri(p / 2)))


def detectable_effect(critical: float, counts: tuple[int, int], power: float = POWER) -> float:
    """The smallest difference of means at one sample that passes `critical` with probability `power`.

    It is in standard deviations of the quantity tested (Cohen's d), and exact for equal classes.
    """
    if not 0.5 <= power < 1:
        raise InputError(f"power is a probability from 0.5 to below 1, not {power}")
    n0, n1 = counts
    freedom = n0 + n1 - 2
    # t = (Z + shift) / S, with Z normal and S^2 a chi-squared variable over its degrees of freedom.
    spread = np.sqrt(special.chdtri(freedom, (np.arange(2000) + 0.5) / 2000) / freedom)
    low, high = 0.0, critical * float(spread.max()) + 10
    while high > low * (1 + 1e-9) + 1e-12:
        shift = (low + high) / 2
        if special.ndtr(shift - critical * spread).mean() < power:
            low = shift
        else:
            high = shift
    return high * math.sqrt(1 / n0 + 1 / n1)
