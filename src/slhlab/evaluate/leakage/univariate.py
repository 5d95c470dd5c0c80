"""The usual test: Welch's t between the two classes at every sample, of order 1, 2 or 3."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis import TTest, critical_value
from slhlab.analysis.statistics.halves import HalvedTTest
from slhlab.analysis.statistics.higher_criticism import HigherCriticism, higher_criticism
from slhlab.analysis.statistics.planning import Effect, effect_of_moments
from slhlab.analysis.statistics.ttest import state_bytes
from slhlab.analysis.statistics.verdict import (
    FEWEST_IN_A_CLASS,
    Assessment,
    Leak,
    Scores,
    can_assess,
    require_enough,
)
from slhlab.capture import Batch, TraceInput
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method, Partition, Statistic, by_label
from slhlab.report.page import Badge, Section, Table
from slhlab.report.result import Finding
from slhlab.runner.folder import State

_MOST_IN_A_SWEEP = 20_000  # samples


class Univariate(Method):
    title = "TVLA"

    def __init__(self, order: int = 1, threads: int = 1) -> None:
        self.order, self._threads = TTest(order).order, threads
        self.fewest_in_a_class = FEWEST_IN_A_CLASS[self.order]

    def require(self, counts: tuple[int, int]) -> None:
        require_enough(self.order, counts)

    def settings(self) -> dict[str, Any]:
        return {"order": self.order}

    def maker(self, measurement: Measurement) -> Callable[[], Statistic]:
        return partial(ByClass, self.order, self._threads)

    def state_bytes(self, measurement: Measurement) -> int:
        return 2 * state_bytes(self.order, measurement.n_samples, measurement.dtype)


def _same_classes(inputs: Sequence[TraceInput], leaks: Iterable[int]) -> list[NDArray[np.intp]]:
    return [by_label(inputs) for _ in leaks]


class ByClass(Statistic):
    by_sample = True

    def __init__(self, order: int, threads: int = 1) -> None:
        self.order = order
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

    def findings(self, assessment: Assessment, measurement: Measurement) -> list[Finding]:
        return [SecondOpinions(assessment, self._confirm(assessment), self.scores().checked_t())]

    def _confirm(self, assessment: Assessment) -> "Halves | None":
        """Look in each half for the samples that leak in the whole."""
        halves = self.test.halves
        if not all(can_assess(self.order, half.counts) for half in halves):
            return None
        critical = max(critical_value(1, half.counts, assessment.alpha, self.order) for half in halves)
        first, second = (Scores.of(half).t for half in halves)
        weaker = np.where(np.sign(first) == np.sign(second), np.minimum(np.abs(first), np.abs(second)), 0)
        both = (weaker > critical) & (np.abs(assessment.t) > assessment.critical_value)
        for leak in assessment.leaks:
            leak.details["confirmed"] = bool(both[leak.start : leak.stop].any())
        sizes, peaks = (
            [sum(half.counts) for half in halves],
            [float(np.abs(t).max()) for t in (first, second)],
        )
        return Halves(bool(both.any()), int(both.sum()), critical, sizes, peaks, float(weaker.max()))


@dataclass(frozen=True)
class Halves:
    confirmed: bool
    n_confirmed: int
    critical_value: float
    n_traces: list[int]
    max_abs_t: list[float]
    shared_abs_t: float


@dataclass(frozen=True)
class SecondOpinions(Finding):
    assessment: Assessment
    halves: Halves | None
    checked_t: NDArray[np.float64]
    redundancy: float = 1.0

    @cached_property
    def criticism(self) -> HigherCriticism | None:
        return higher_criticism(
            self.checked_t, self.assessment.counts, self.assessment.alpha, self.redundancy
        )

    def as_keys(self) -> dict[str, Any]:
        criticism = self.criticism and asdict(self.criticism) | {"detected": self.criticism.detected}
        return {"halves": self.halves and asdict(self.halves), "higher_criticism": criticism}

    def as_warnings(self) -> list[str]:
        if not (found := self.criticism) or not found.detected or self.assessment.n_over:
            return []
        return [
            f"Higher Criticism gives {found.statistic:.1f}, above its critical value "
            f"{found.critical_value:.1f}: many samples may leak weakly, so take more traces"
        ]

    def as_sections(self) -> list[Section]:
        def row(name: str, found: str, statistic: float, critical: float, of: str) -> list[object]:
            return [
                name,
                Badge(found, "bad") if found else Badge("Below it", "neutral"),
                statistic,
                critical,
                of,
            ]

        whole, halves, criticism = self.assessment, self.halves, self.criticism
        rows = [
            row(
                "Mini-p", "Leak" if whole.n_over else "", whole.max_abs_t, whole.critical_value, "largest |t|"
            )
        ]
        if halves:
            figures = (halves.shared_abs_t, halves.critical_value, "|t| that both reach at one sample")
            rows.append(row("Two halves", "Confirmed", *figures))
            if not halves.confirmed:
                rows[-1][1] = Badge("Not confirmed" if whole.n_over else "Nothing to confirm", "neutral")
        if criticism:
            figures = (criticism.statistic, criticism.critical_value, "excess of small p")
            rows.append(row("Higher Criticism", "Leak" if criticism.detected else "", *figures))
        caption = (
            "Of these, Mini-p alone decides. A leak is confirmed if two independent halves of the traces "
            "show it at the same sample with the same sign. Higher Criticism looks for many weak leaks at "
            "once."
        )
        header = ["Criterion", "Finding", "Statistic", "Critical value", "Of"]
        return [Section("Second opinions", [Table(header, rows, caption)])]
