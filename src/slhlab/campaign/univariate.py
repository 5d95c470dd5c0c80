"""The usual test: Welch's t between the two classes at every sample, of order 1, 2 or 3."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis import TTest, critical_value
from slhlab.analysis.statistics.halves import HalvedTTest
from slhlab.analysis.statistics.higher_criticism import higher_criticism
from slhlab.analysis.statistics.planning import Effect, effect_of_moments
from slhlab.report.page import Badge, Section, Table
from slhlab.analysis.statistics.ttest import state_bytes
from slhlab.analysis.statistics.verdict import FEWEST_IN_A_CLASS, Assessment, Leak, Scores, can_assess, require_enough
from slhlab.campaign.checkpoint import State
from slhlab.campaign.method import Method, Partition, Statistic, by_label
from slhlab.campaign.origin import Origin
from slhlab.campaign.result import TvlaResult, badge
from slhlab.capture import Batch, Experiment, TraceInput
from slhlab.sim import Window
from slhlab.slhdsa import Family

_MOST_IN_A_SWEEP = 20_000  # samples


class Univariate(Method):
    title = "TVLA"

    def __init__(self, order: int = 1, threads: int = 1) -> None:
        self.order, self._threads = TTest(order).order, threads

    def settings(self) -> dict[str, Any]:
        return {"order": self.order}

    def maker(self, origin: Origin) -> Callable[[], Statistic]:
        return partial(ByClass, self.order, self._threads)

    def state_bytes(self, origin: Origin) -> int:
        return 2 * state_bytes(self.order, origin.n_samples, origin.dtype)


def _same_classes(inputs: Sequence[TraceInput], leaks: Iterable[int]) -> list[NDArray[np.intp]]:
    return [by_label(inputs) for _ in leaks]


def _blind(experiment: Experiment) -> bool:
    """A longer PK.seed reaches every effect of theta, so that no key changes the mean of round 1."""
    params = experiment.parameter_set
    return (
        (experiment.target == "accel" or not experiment.masks)
        and params.family is Family.SHAKE
        and params.n > 16
        and experiment.schedule == "fixed-vs-random"
        and Window.parse(experiment.window).name not in ("key-load", "all")
    )


class ByClass(Statistic):
    by_sample = True

    def __init__(self, order: int, threads: int = 1) -> None:
        self.order, self.fewest_in_a_class = order, FEWEST_IN_A_CLASS[order]
        self.test = HalvedTTest(order, threads)

    def update(self, batch: Batch) -> None:
        self.test.update(batch.indices, batch.traces, batch.labels)

    def merge(self, other: Self) -> None:
        self.test.merge(other.test)

    def state(self) -> State:
        return self.test.state()

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.test.restore(state)

    def counts(self, shuffled: bool = False) -> tuple[int, int]:
        first, second = (half.counts for half in self.test.halves)
        return first[0] + second[shuffled], first[1] + second[not shuffled]

    def require_ready(self) -> None:
        require_enough(self.order, self.counts())

    def scores(self, shuffled: bool = False) -> Scores:
        return Scores.of(self.test.whole(shuffled))

    def effect(self, assessment: Assessment) -> Effect:
        size = np.abs(assessment.t)
        over = np.flatnonzero(size > assessment.critical_value)
        samples = np.sort(over[np.argsort(-size[over], kind="stable")[:_MOST_IN_A_SWEEP]])
        whole = self.test.whole()
        return effect_of_moments(whole.moments(0, samples), whole.moments(1, samples), self.order)

    def partition(self, leaks: Sequence[Leak]) -> Partition:
        return _same_classes

    def describe(self, result: TvlaResult, origin: Origin) -> None:
        assessment = result.assessment
        if self.order == 1 and not assessment.n_over and origin.experiment and _blind(origin.experiment):
            result.warnings.append(
                "with n above 16, this test misses the leak of an unmasked Keccak unit: use --specific all"
            )
        rows: list[list[object]] = [
            [
                "Mini-p",
                Badge(*result.headline),
                assessment.max_abs_t,
                assessment.critical_value,
                "largest |t|",
            ],
            *self._confirm(result),
        ]
        found = higher_criticism(assessment.t, assessment.counts, assessment.alpha)
        result.extra["higher_criticism"] = found and asdict(found) | {"detected": found.detected}
        if found:
            figures = (found.statistic, found.critical_value)
            rows.append(["Higher Criticism", badge(found.detected), *figures, "excess of small p"])
            if found.detected and not assessment.n_over:
                result.warnings.append(
                    f"Higher Criticism gives {found.statistic:.1f}, above its critical value "
                    f"{found.critical_value:.1f}: many samples may leak weakly, so take more traces"
                )
        caption = (
            "Mini-p alone decides the verdict. A leak is confirmed if two independent halves of the traces "
            "show it at the same sample with the same sign. Higher Criticism looks for many weak leaks at "
            "once; correlated samples can make it misfire."
        )
        header = ["Criterion", "Finding", "Statistic", "Critical value", "Of"]
        result.sections.append(Section("Second opinions", [Table(header, rows, caption)]))

    def _confirm(self, result: TvlaResult) -> list[list[object]]:
        """Look in each half for the samples that leak in the whole."""
        assessment, halves = result.assessment, self.test.halves
        result.extra["halves"] = None
        if not all(can_assess(self.order, half.counts) for half in halves):
            return []
        critical = max(critical_value(1, half.counts, assessment.alpha, self.order) for half in halves)
        first, second = (half.t() for half in halves)
        weaker = np.where(np.sign(first) == np.sign(second), np.minimum(np.abs(first), np.abs(second)), 0)
        both = (weaker > critical) & (np.abs(assessment.t) > assessment.critical_value)
        for leak in assessment.leaks:
            leak.details["confirmed"] = bool(both[leak.start : leak.stop].any())
        confirmed = bool(both.any())
        result.extra["halves"] = {
            "confirmed": confirmed,
            "n_confirmed": int(both.sum()),
            "critical_value": critical,
            "n_traces": [sum(half.counts) for half in halves],
            "max_abs_t": [float(np.abs(t).max()) for t in (first, second)],
        }
        if confirmed:
            finding = Badge("Confirmed", "bad")
        else:
            finding = (
                Badge("Not confirmed", "neutral")
                if assessment.n_over
                else Badge("Nothing to confirm", "good")
            )
        return [["Two halves", finding, float(weaker.max()), critical, "|t| that both reach at one sample"]]
