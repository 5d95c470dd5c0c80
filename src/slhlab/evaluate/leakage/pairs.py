"""The bivariate test of a campaign: every pair of samples in a stretch of the trace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab._settings import parse_span
from slhlab.analysis.statistics.bivariate import MOST_SAMPLES, BivariateTTest
from slhlab.analysis.statistics.halves import half_of
from slhlab.analysis.statistics.planning import Effect, effect_sizes
from slhlab.analysis.statistics.verdict import Assessment, Scores
from slhlab.capture import Batch
from slhlab.errors import InputError
from slhlab.evaluate.leakage.attribution import locate
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method, Statistic
from slhlab.report.page import Section
from slhlab.report.result import Finding
from slhlab.runner.folder import State, nest, unnest


class BivariateTest(Method):
    """A second-order t-test on every pair of the `samples` "A:B", at most 1,000 of them."""

    order = 2
    fewest_in_a_class = 30  # products have longer tails than samples
    any_window = False

    def __init__(self, samples: str | range) -> None:
        self.samples = self.tested = parse_span(samples, "the samples")
        self.t_caption = (
            f"The strongest t of each sample with itself or an earlier one, for the samples "
            f"{self.samples.start:,} to {self.samples[-1]:,}. The others were not tested."
        )
        self.title = f"Bivariate test (samples {self.samples.start}:{self.samples.stop})"
        if not 2 <= len(self.samples) <= MOST_SAMPLES:
            raise InputError(
                f"a bivariate test takes 2 to {MOST_SAMPLES:,} samples, not {len(self.samples):,}"
            )

    def settings(self) -> dict[str, Any]:
        return {"test": "bivariate", "samples": f"{self.samples.start}:{self.samples.stop}"}

    def maker(self, measurement: Measurement) -> Callable[[], Statistic]:
        if self.samples.stop > measurement.n_samples:
            raise InputError(
                f"the traces have the samples 0:{measurement.n_samples}, and no sample {self.samples[-1]}"
            )
        return partial(ByPair, self.samples, measurement.n_samples)

    def explain(self, assessment: Assessment, measurement: Measurement) -> list[str]:
        text = "Each pair of samples is centred on its class's means, and the products are compared."
        return [*super().explain(assessment, measurement), text]

    def state_bytes(self, measurement: Measurement) -> int:
        return 8 * 8 * (2 * len(self.samples) + 1) ** 2  # four tables, and the copies that merging makes


class ByPair(Statistic):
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

    def findings(self, assessment: Assessment, measurement: Measurement) -> list[Finding]:
        first, pairs = self._samples.start, self._whole().t()
        earlier = np.abs(np.tril(pairs)).argmax(axis=1) + first
        partners = [int(earlier[leak.peak - first]) for leak in assessment.leaks]
        for leak, sample, place in zip(
            assessment.leaks, partners, locate(measurement, partners), strict=True
        ):
            leak.details["partner"] = {"sample": sample, **place}
        return [Pairs(pairs, first, assessment.critical_value)]

    def _whole(self, shuffled: bool = False) -> BivariateTTest:
        whole = BivariateTTest()
        whole.merge(self._halves[0])
        whole.merge(self._halves[1], swap=shuffled)
        return whole


@dataclass(frozen=True)
class Pairs(Finding):
    t: NDArray[np.float64]
    first_sample: int
    critical_value: float

    def as_files(self) -> dict[str, NDArray[Any]]:
        return {"t_pairs.npy": self.t}

    def as_sections(self) -> list[Section]:
        from slhlab.analysis.figures import embed, plot_pairs

        plot = plot_pairs(self.t, self.first_sample, self.critical_value, "Sample")
        caption = "|t| of every pair, red above the critical value. t_pairs.npy has the values."
        return [Section("Pairs of samples", [embed(plot, caption)])]
