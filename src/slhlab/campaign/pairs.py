"""The bivariate test of a campaign: every pair of samples in a stretch of the trace."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.bivariate import MOST_SAMPLES, BivariateTTest
from slhlab.analysis.statistics.halves import half_of
from slhlab.analysis.statistics.planning import Effect, effect_sizes
from slhlab.report.page import Section
from slhlab.analysis.statistics.verdict import Assessment, Scores
from slhlab.campaign.attribution import locate
from slhlab.campaign.checkpoint import State, nest, unnest
from slhlab.campaign.method import Method, Statistic, parse_span
from slhlab.campaign.origin import Origin
from slhlab.campaign.result import TvlaResult
from slhlab.capture import Batch
from slhlab.errors import InputError


class BivariateTest(Method):
    """A second-order t-test on every pair of the `samples` "A:B", at most 1,000 of them."""

    def __init__(self, samples: str | range) -> None:
        self.samples = parse_span(samples, "the samples")
        self.title = f"Bivariate test (samples {self.samples.start}:{self.samples.stop})"
        if not 2 <= len(self.samples) <= MOST_SAMPLES:
            raise InputError(
                f"a bivariate test takes 2 to {MOST_SAMPLES:,} samples, not {len(self.samples):,}"
            )

    def settings(self) -> dict[str, Any]:
        return {"test": "bivariate", "samples": f"{self.samples.start}:{self.samples.stop}"}

    def maker(self, origin: Origin) -> Callable[[], Statistic]:
        if self.samples.stop > origin.n_samples:
            raise InputError(
                f"the traces have the samples 0:{origin.n_samples}, and no sample {self.samples[-1]}"
            )
        return partial(ByPair, self.samples, origin.n_samples)

    def state_bytes(self, origin: Origin) -> int:
        return 8 * 8 * (2 * len(self.samples) + 1) ** 2  # four tables, and the copies that merging makes


class ByPair(Statistic):
    fewest_in_a_class = 30  # products have longer tails than samples

    def __init__(self, samples: range, n_samples: int) -> None:
        self._samples, self._n_samples = slice(samples.start, samples.stop), n_samples
        self._halves = (BivariateTTest(), BivariateTTest())

    def update(self, batch: Batch) -> None:
        half = half_of(batch.indices)
        for i, test in enumerate(self._halves):
            test.update(batch.traces[half == i, self._samples], batch.labels[half == i])

    def merge(self, other: Self) -> None:
        for mine, theirs in zip(self._halves, other._halves, strict=True):
            mine.merge(theirs)

    def state(self) -> State:
        return nest("0", self._halves[0].state()) | nest("1", self._halves[1].state())

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for i, test in enumerate(self._halves):
            test.restore(unnest(str(i), state))

    def counts(self, shuffled: bool = False) -> tuple[int, int]:
        first, second = (half.counts for half in self._halves)
        return first[0] + second[shuffled], first[1] + second[not shuffled]

    def scores(self, shuffled: bool = False) -> Scores:
        """Each pair counts at its later sample."""
        pairs, t = np.tril(self._whole(shuffled).t()), np.zeros(self._n_samples)
        t[self._samples] = pairs[np.arange(len(pairs)), np.abs(pairs).argmax(axis=1)]
        counts = self.counts(shuffled)
        return Scores(t, 2, counts, len(pairs) * (len(pairs) + 1) // 2, sum(counts))

    def effect(self, assessment: Assessment) -> Effect:
        whole = self._whole()
        rows, columns = np.nonzero(np.abs(np.tril(whole.t())) > assessment.critical_value)
        first, second = whole.spread(0), whole.spread(1)
        difference = (first.mean - second.mean)[rows, columns]
        variance = (first.variance + second.variance)[rows, columns] / 2
        own = np.diag(first.mean + second.mean) / 2
        # Noise n turns the product xy into (x + n)(y + n'); in a square, n and n' are the same.
        return lambda noise: effect_sizes(
            difference, variance + (1 + (rows == columns)) * noise**2 * (own[rows] + own[columns] + noise**2)
        )

    def describe(self, result: TvlaResult, origin: Origin) -> None:
        from slhlab.analysis.figures import embed, plot_pairs

        assessment, first = result.assessment, self._samples.start
        result.arrays["t_pairs.npy"] = pairs = self._whole().t()
        earlier = np.abs(np.tril(pairs)).argmax(axis=1) + first
        partners = [int(earlier[leak.peak - first]) for leak in assessment.leaks]
        for leak, sample, place in zip(assessment.leaks, partners, locate(origin, partners), strict=True):
            leak.details["partner"] = {"sample": sample, **place}
        result.method.append(
            "Each pair of samples is centred on its class's means and multiplied, and the products are "
            "compared."
        )
        result.t_caption = (
            f"The strongest t of each sample with itself or an earlier one, for the samples {first:,} to "
            f"{self._samples.stop - 1:,}. The others were not tested."
        )
        plot = plot_pairs(pairs, first, assessment.critical_value, result.x_label)
        caption = "|t| of every pair, red above the critical value. t_pairs.npy has the values."
        result.sections.append(Section("Pairs of samples", [embed(plot, caption)]))

    def _whole(self, shuffled: bool = False) -> BivariateTTest:
        whole = BivariateTTest()
        whole.merge(self._halves[0])
        whole.merge(self._halves[1], swap=shuffled)
        return whole
