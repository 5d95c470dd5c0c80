"""From a t-test to a verdict and a list of leaks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import counted
from slhlab.analysis.statistics.thresholds import ALPHA, POWER, critical_value, detectable_effect
from slhlab.analysis.statistics.ttest import TTest
from slhlab.errors import InputError

LEAK = "leak"
NO_LEAK = "no-leak-detected"
MOST_LEAKS = 100
_JOINING_GAP = 8  # leaking samples this close together count as one leak
_FEW_TRACES = 100  # in a class: below this, the false-alarm rate leans on the samples being Gaussian
# Orders 2 and 3 estimate fourth and sixth moments, which a handful of traces cannot do.
FEWEST_IN_A_CLASS = {1: 2, 2: 10, 3: 10}


@dataclass
class Leak:
    """A stretch of samples, `start` up to but not including `stop`, in which |t| passes the critical value.

    `details` holds what is known about its cause, as further keys for result.json.
    """

    start: int
    stop: int
    peak: int
    t: float
    n_over: int
    details: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "details"} | self.details


class Milestone(NamedTuple):
    """How a test stood after its first `n_traces` traces."""

    n_traces: int
    max_abs_t: float
    critical_value: float


class Scores(NamedTuple):
    """A t for each sample. Where a sample has several of the `n_tests` tests, it is the strongest of them.

    `cross_check` gives, for chosen samples, a second |t| that a leak has to pass too: see cross_check.py.
    """

    t: NDArray[np.float64]
    order: int
    counts: tuple[int, int]
    n_tests: int
    n_traces: int
    cross_check: Callable[[NDArray[np.intp]], NDArray[np.float64]] | None = None

    @classmethod
    def of(cls, test: TTest) -> "Scores":
        t = test.t()
        # Below order 3, the two standard errors are one and the same for equal classes.
        check = test.cross_check if test.order == 3 or test.counts[0] != test.counts[1] else None
        return cls(t, test.order, test.counts, len(t), sum(test.counts), check)

    def checked_t(self) -> NDArray[np.float64]:
        """|t|, lowered to the cross-check's in the upper half of its range, which Higher Criticism uses."""
        size = np.abs(self.t)
        if self.cross_check:
            large = np.flatnonzero(size > 0.6)
            size[large] = np.minimum(size[large], self.cross_check(large))
        return size


@dataclass
class Assessment:
    """The figures of a t-test, and the leaks that they show.

    Attributes:
        t: One t for each sample.
        max_abs_t, argmax: The largest |t|, and its sample.
        critical_value: The |t| above which a sample leaks.
        detectable_effect: The smallest leak that the test would find, in standard deviations.
        leaks: The strongest of the `n_leaks` stretches of leaking samples, the strongest first.
        n_explained: How many samples pass the usual critical value, but not the higher one that their skewed
            noise calls for. If no sample leaks, `critical_value` is raised to that of the strongest.
    """

    t: NDArray[np.float64]
    order: int
    counts: tuple[int, int]
    n_tests: int
    n_traces: int
    alpha: float
    critical_value: float
    detectable_effect: float
    max_abs_t: float
    argmax: int
    n_over: int
    n_leaks: int
    leaks: list[Leak]
    n_explained: int = 0

    @property
    def verdict(self) -> str:
        return LEAK if self.n_over else NO_LEAK

    def summary(self) -> str:
        """The finding, in a sentence or two."""
        samples = counted(len(self.t), "sample")
        where = f"{self.n_traces:,} traces of {samples}, at order {self.order}"
        if self.n_over:
            peak = self.leaks[0].peak if self.leaks else self.argmax
            return (
                f"|t| reaches {abs(self.t[peak]):,.2f} at sample {peak:,}, above the critical value "
                f"{self.critical_value:,.2f}, in {where}. Samples above it: {self.n_over:,}."
            )
        return (
            f"|t| reaches {self.max_abs_t:,.2f}, below the critical value {self.critical_value:,.2f}, in "
            f"{where}. The run had {POWER:.0%} power to find an effect of {self.detectable_effect:.3g} "
            "standard deviations at one sample; a smaller leak may remain."
        )

    def cautions(self) -> list[str]:
        """Reasons to doubt the verdict that lie in the statistics."""
        if self.n_explained and not self.n_over:
            cause = "two-valued, bimodal or skewed" if self.order == 3 else "skewed, and the classes unequal"
            return [
                f"the critical value was raised to {self.critical_value:,.2f}, as t varies more by chance "
                f"where samples are {cause}: more traces in the smaller class would show a weaker leak"
            ]
        clear = 2 * self.critical_value < self.max_abs_t < np.inf
        if not self.n_over or clear or min(self.counts) >= _FEW_TRACES:
            return []
        return [
            f"with only {min(self.counts)} traces in a class, skewed or coarsely quantised samples can pass "
            "the critical value by chance: confirm this leak with more traces"
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "order": self.order,
            "n_traces": self.n_traces,
            "n_samples": len(self.t),
            "n_tests": self.n_tests,
            "class_counts": list(self.counts),
            "alpha": self.alpha,
            "critical_value": self.critical_value,
            "max_abs_t": self.max_abs_t,
            "argmax": self.argmax,
            "detectable_effect": self.detectable_effect,
            "power": POWER,
            "n_over": self.n_over,
            "n_explained": self.n_explained,
            "n_leaks": self.n_leaks,
            "leaks": [leak.to_dict() for leak in self.leaks],
        }


def can_assess(order: int, counts: tuple[int, int]) -> bool:
    return min(counts) >= FEWEST_IN_A_CLASS[order]


def require_enough(order: int, counts: tuple[int, int]) -> None:
    if not can_assess(order, counts):
        raise InputError(
            f"a verdict of order {order} needs at least {FEWEST_IN_A_CLASS[order]} traces in each class, "
            f"but class 0 has {counts[0]} and class 1 has {counts[1]}"
        )


def assess(test: TTest, alpha: float = ALPHA) -> Assessment:
    """Judge every sample of a t-test against the Mini-p critical value."""
    require_enough(test.order, test.counts)
    return judge(Scores.of(test), alpha)


def judge(scores: Scores, alpha: float = ALPHA) -> Assessment:
    t, size = scores.t, np.abs(scores.t)
    critical = critical_value(scores.n_tests, scores.counts, alpha, scores.order)
    over = np.flatnonzero(size > critical)
    explained, raised = _explained(scores, over, alpha)
    n_leaks, leaks = stretches(t, over[~explained])
    return Assessment(
        t=t,
        order=scores.order,
        counts=scores.counts,
        n_tests=scores.n_tests,
        n_traces=scores.n_traces,
        alpha=alpha,
        critical_value=critical if n_leaks else max(critical, raised),
        detectable_effect=detectable_effect(critical, scores.counts),
        max_abs_t=float(size.max()),
        argmax=int(size.argmax()),
        n_over=int(np.count_nonzero(~explained)),
        n_leaks=n_leaks,
        leaks=leaks,
        n_explained=int(np.count_nonzero(explained)),
    )


def _explained(scores: Scores, over: NDArray[np.intp], alpha: float) -> tuple[NDArray[np.bool_], float]:
    """Which of these samples fail the cross-check, and the |t| that the strongest would need to pass it."""
    if scores.cross_check is None or not len(over):
        return np.zeros(len(over), bool), 0.0
    half = sum(scores.counts) // 2
    needed = critical_value(scores.n_tests, (half, half), alpha)  # Student's, as the variance is pooled
    checked, size = scores.cross_check(over), np.abs(scores.t[over])
    strongest = size.argmax()
    shortfall = needed / max(float(checked[strongest]), needed / 1000)
    return checked <= needed, float(size[strongest]) * shortfall


def stretches(t: NDArray[np.float64], over: NDArray[np.intp]) -> tuple[int, list[Leak]]:
    """How many stretches the samples `over` form, and the strongest of them."""
    if len(over) == 0:
        return 0, []
    size = np.abs(t[over])
    edges = np.concatenate([[0], np.flatnonzero(np.diff(over) > _JOINING_GAP) + 1, [len(over)]])
    heights = np.maximum.reduceat(size, edges[:-1])
    leaks = []
    for index in np.argsort(-heights, kind="stable")[:MOST_LEAKS]:
        first, last = int(edges[index]), int(edges[index + 1])
        peak = int(over[first + size[first:last].argmax()])
        leaks.append(Leak(int(over[first]), int(over[last - 1]) + 1, peak, float(t[peak]), last - first))
    return len(heights), leaks
