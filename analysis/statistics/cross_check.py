"""A second standard error for Welch's t, for samples on which its own is too small.

Welch's t takes each class's variance from that class. A small class that misses the rare large values
of a skewed sample has both a low mean and a low variance, and its t is far too large. Without a leak the
classes have one distribution, so the pooled variance is as right, and it errs on the other side only: where
the small class holds too many large values. The lesser of the two t is therefore safe on both sides.
"""

import numpy as np

from slhlab.analysis.statistics.sums import Floats

# At order 3, a difference of variances may stand in for one of third moments. It gets little of alpha.
_SECOND_BEST = 0.8


def lesser_t(difference: Floats, variances: tuple[Floats, Floats], counts: tuple[int, int]) -> Floats:
    """The lesser of Welch's and Student's |t|, from variances that have n in their denominator."""
    (n0, n1), (v0, v1) = counts, np.maximum(variances, 0)
    own = v0 / (n0 - 1) + v1 / (n1 - 1)
    pooled = (n0 * v0 + n1 * v1) / (n0 + n1 - 2) * (1 / n0 + 1 / n1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(difference == 0, 0.0, np.abs(difference) / np.sqrt(np.maximum(own, pooled)))


def cross_check(first: Floats, second: Floats, counts: tuple[int, int]) -> Floats:
    """The |t| that can be relied on, from each class's mean and its central moments up to twice the order."""
    order = len(first) // 2
    if order == 1:
        return lesser_t(first[0] - second[0], (first[1], second[1]), counts)
    variances = _compare(_variance(first), _variance(second), counts)
    if order == 2:
        return variances
    # A skewness hardly depends on how many rare values a class holds, until it holds none. So its standard
    # error means little for spiky samples, and a plain moment has to differ too.
    moments = np.maximum(_compare(_third(first), _third(second), counts), _SECOND_BEST * variances)
    (g0, v0), (g1, v1) = _skewness(first), _skewness(second)
    with np.errstate(divide="ignore", invalid="ignore"):
        skewness = np.abs(g0 - g1) / np.sqrt(v0 / (counts[0] - 1) + v1 / (counts[1] - 1))
    return np.asarray(np.fmin(skewness, moments))


def _compare(first: tuple[Floats, Floats], second: tuple[Floats, Floats], counts: tuple[int, int]) -> Floats:
    return lesser_t(first[0] - second[0], (first[1], second[1]), counts)


# Each of these returns a statistic and n times its asymptotic variance: that of its influence
# function. That allows for the mean and the deviation being estimates.


def _variance(moments: Floats) -> tuple[Floats, Floats]:
    return moments[1], moments[3] - moments[1] ** 2


def _third(moments: Floats) -> tuple[Floats, Floats]:
    """The influence of a deviation d is d^3 - 3 m2 d."""
    _, m2, m3, m4, _, m6 = moments
    return m3, m6 - m3**2 - 6 * m2 * m4 + 9 * m2**3


def _skewness(moments: Floats) -> tuple[Floats, Floats]:
    """The influence of a standardised sample z is z^3 - 3 z - 1.5 g z^2, where g is the skewness."""
    varies = moments[1] > 0
    deviation = np.sqrt(np.where(varies, moments[1], 1))
    g, z4, z5, z6 = (moments[k - 1] / deviation**k for k in range(3, 7))
    return g, np.maximum(z6 - 6 * z4 + 9 * varies - 3 * g * z5 + g**2 * (9 * z4 + 35) / 4, 0)
