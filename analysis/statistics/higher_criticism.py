"""Higher Criticism: a test for many weak leaks, none of which passes Mini-p's critical value alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from slhlab.analysis.statistics.thresholds import ALPHA, check_alpha, critical_value

_MOST_RANKS = 10_000
_FEWEST_SAMPLES = 10
_FEWEST_IN_A_CLASS = 15  # with fewer, the p-values are right only for Gaussian samples
_MOST_CORRELATED = 128  # traces, or up to twice as many


@dataclass(frozen=True)
class HigherCriticism:
    """`n_samples` is how many independent samples those that vary are worth."""

    statistic: float
    critical_value: float
    n_samples: int

    @property
    def detected(self) -> bool:
        return self.statistic > self.critical_value


def redundancy(traces: NDArray[Any], n_samples: int) -> float:
    """How many samples are worth one independent sample, going by their squared correlations.

    It is estimated from some `traces`, which may hold only a part of the `n_samples`.
    """
    traces = traces[:: max(1, len(traces) // _MOST_CORRELATED)].astype(np.float64)
    if (freedom := len(traces) - 1) < 3:
        return 1.0
    errors = (traces - traces.mean(axis=0))[:, np.ptp(traces, axis=0) > 0]
    if not (width := errors.shape[1]):
        return 1.0
    errors /= np.abs(errors).max(axis=0)
    errors /= np.linalg.norm(errors, axis=0)
    # Chance gives each pair of samples a squared correlation of 1 / freedom.
    others = np.square(np.einsum("ik,jk->ij", errors, errors)).sum() / width - 1 - (width - 1) / freedom
    # What all samples share has a heavier tail than its variance suggests, so it counts twice.
    return 1 + 2 * max(0.0, float(others)) * freedom / (freedom - 1) * n_samples / traces.shape[1]


def higher_criticism(
    t: ArrayLike, counts: tuple[int, int], alpha: float = ALPHA, redundancy: float = 1.0
) -> HigherCriticism | None:
    """How far the number of small p-values exceeds what chance gives; None for too few samples or traces.

    With the L p-values in ascending order, it is the largest (k - L p_k) / sqrt(L p_k (1 - p_k)) over the
    lower half, or the lowest 10,000. A p below 1 / L counts as 1 / L, or chance would rule the statistic,
    unless it is a leak by itself: Higher Criticism passes no set in which Mini-p finds one.

    Samples that move together pass a level together, by chance. So of the sorted p-values, only one in each
    `redundancy` counts.
    """
    check_alpha(alpha)
    size = np.abs(np.asarray(t, np.float64)).ravel()
    size = size[size > 0]
    n = round(len(size) / redundancy)
    if n < _FEWEST_SAMPLES or min(counts) < _FEWEST_IN_A_CLASS:
        return None
    ranks = np.arange(1, min(n // 2, _MOST_RANKS) + 1)
    places = np.minimum((ranks - 0.5) * len(size) / n, len(size) - 1).astype(np.intp)
    places[0] = 0
    largest = -np.sort(np.partition(-size, places[-1])[: places[-1] + 1])[places]
    # The smaller class gives the fewest degrees of freedom that Welch's t can have.
    freedom = sum(counts) - 2 if counts[0] == counts[1] else min(counts) - 1
    p = np.clip(2 * special.stdtr(freedom, -largest), 1 / n, 1 - 1 / n)
    p[largest > critical_value(np.size(t), counts, alpha)] = min(alpha, ALPHA) / n
    statistic = float(((ranks - n * p) / np.sqrt(n * p * (1 - p))).max())
    low, high = 1.0, 200.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (middle, high) if _chance_above(middle, n, ranks) > alpha else (low, middle)
    return HigherCriticism(statistic, high, n)


def _chance_above(level: float, n: int, ranks: NDArray[np.int64]) -> float:
    """The statistic passes `level` if some p_k lies below a boundary. This sums over the last k that does.

    The approximation is Li and Siegmund's (Annals of Statistics, 2015).
    """

    def boundary(k: NDArray[np.int64]) -> NDArray[np.float64]:
        root = level * np.sqrt(level**2 + 4 * k * (1 - k / n))
        return np.asarray((2 * k + level**2 - root) / (2 * (n + level**2)), np.float64)

    k = ranks[boundary(ranks) >= 1 / n]
    edge = boundary(k)
    log_choose = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    exactly_k_below = np.exp(log_choose + k * np.log(edge) + (n - k) * np.log1p(-edge))
    never_again = 1 - (n - k) * (boundary(k + 1) - edge) / (1 - edge)
    never_again[-1:] = 1  # no rank follows the last
    return float((exactly_k_below * np.clip(never_again, 0, 1)).sum())
