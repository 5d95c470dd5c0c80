"""The bivariate second-order t-test: every pair of samples, by their centred product."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab.analysis.statistics.cross_check import lesser_t
from slhlab.analysis.statistics.snr import Spread, welch
from slhlab.analysis.statistics.sums import Floats
from slhlab.analysis.statistics.ttest import check_scale, checked_labels, checked_traces
from slhlab.analysis.statistics.verdict import Scores
from slhlab.errors import InputError

MOST_SAMPLES = 1000


class BivariateTTest:
    """Welch's t of (x_i - m_i)(x_j - m_j) for all i and j, where m is the mean of the trace's own class.

    It finds two shares that leak at different times. The diagonal is the univariate test of order 2.
    One pass suffices, and memory grows with the square of the trace length.
    """

    def __init__(self) -> None:
        # For each class, Z'Z with the columns Z = [1, u, u^2], where u is a trace less the first one.
        self._pivot: Floats = np.empty(0)
        self._products: Floats = np.zeros((2, 1, 1))

    @property
    def counts(self) -> tuple[int, int]:
        return int(self._products[0, 0, 0]), int(self._products[1, 0, 0])

    def update(self, traces: ArrayLike, labels: ArrayLike) -> None:
        samples = checked_traces(traces)
        classes = checked_labels(labels, len(samples))
        if not len(samples):
            return
        if not np.isfinite(samples).all():
            raise InputError("the traces hold a sample that is not a finite number")
        check_scale(samples, 4)
        self._begin(samples[0])
        for label in range(2):
            centred = samples[classes == label] - self._pivot
            columns = np.hstack([np.ones((len(centred), 1)), centred, centred**2])
            self._products[label] += columns.T @ columns

    def merge(self, other: "BivariateTTest", swap: bool = False) -> None:
        """Add the traces that `other` has seen; with `swap`, to the opposite classes."""
        if len(other._pivot):
            self._begin(other._pivot)
            for label in range(2):
                self._products[label ^ swap] += _shifted(other._products[label], other._pivot - self._pivot)

    def t(self) -> Floats:
        """A symmetric (samples, samples) array."""
        return welch(self.spread(0), self.spread(1))

    def scores(self, first: int = 0, n_samples: int | None = None) -> Scores:
        """Each pair counts at its later sample. Ours are those from `first` on, in traces of `n_samples`."""
        spreads, width = (self.spread(0), self.spread(1)), len(self._pivot)
        pairs = np.tril(welch(*spreads))
        v0, v1 = (spread.variance * (1 - 1 / spread.n) for spread in spreads)
        checked = np.tril(lesser_t(spreads[0].mean - spreads[1].mean, (v0, v1), self.counts))
        # The pair that is strongest after the cross-check speaks for its sample.
        strongest = np.arange(width), checked.argmax(axis=1)
        t, check = np.zeros((2, n_samples or first + width))
        t[first : first + width], check[first : first + width] = pairs[strongest], checked[strongest]
        return Scores(t, 2, self.counts, width * (width + 1) // 2, sum(self.counts), check.take)

    def spread(self, label: int) -> Spread:
        """The centred products of one class."""
        if min(self.counts) < 2:
            raise InputError("a t-test needs at least 2 traces in each class: {} and {}".format(*self.counts))
        n, width = self.counts[label], len(self._pivot)
        first, second = slice(1, 1 + width), slice(1 + width, None)
        means = _shifted(self._products[label], -self._products[label, 0, first] / n) / n
        variance = np.maximum(means[second, second] - means[first, first] ** 2, 0) * (n / (n - 1))
        return Spread(n, means[first, first], variance)

    def state(self) -> dict[str, NDArray[Any]]:
        return {"pivot": self._pivot, "products": self._products}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._pivot, self._products = state["pivot"], state["products"]

    def _begin(self, trace: NDArray[Any]) -> None:
        if len(trace) > MOST_SAMPLES:
            raise InputError(f"a bivariate test takes at most {MOST_SAMPLES:,} samples, not {len(trace):,}")
        if not len(self._pivot):
            self._pivot = trace.astype(np.float64)
            self._products = np.zeros((2, 2 * len(trace) + 1, 2 * len(trace) + 1))
        elif len(trace) != len(self._pivot):
            raise InputError(
                f"these traces have {len(trace)} samples, but earlier ones had {len(self._pivot)}"
            )


def _shifted(products: Floats, shift: Floats) -> Floats:
    """The same sums for u + shift."""
    by = shift[:, None]
    for _ in range(2):  # the rows, and then the columns
        one, first, second = np.split(products, [1, 1 + len(shift)])
        products = np.vstack([one, first + by * one, second + by * (2 * first + by * one)]).T
    return products
