"""What a leakage test provides, so that all tests share one campaign loop, its controls and its report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.planning import Effect
from slhlab.analysis.statistics.verdict import Assessment, Leak, Scores
from slhlab.campaign.accumulate import AccumulateJob, Accumulators, Makers
from slhlab.campaign.checkpoint import State
from slhlab.campaign.origin import Origin
from slhlab.campaign.result import TvlaResult
from slhlab.campaign.workers import Job
from slhlab.capture import Batch, Device, Experiment, Source, TraceInput
from slhlab.errors import InputError

Partition = Callable[[Sequence[TraceInput], Iterable[int]], list[NDArray[np.intp]]]
"""For some leaks, by their numbers, the class of each input: 0, 1, or -1 for neither. It is picklable."""


class Statistic(ABC):
    """A test's running sums. It is an accumulator, and so picklable."""

    fewest_in_a_class: int

    @abstractmethod
    def update(self, batch: Batch) -> None: ...
    @abstractmethod
    def merge(self, other: Self) -> None: ...
    @abstractmethod
    def state(self) -> State: ...
    @abstractmethod
    def restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...

    @abstractmethod
    def counts(self, shuffled: bool = False) -> tuple[int, int]:
        """The sizes of the two classes; among several partitions, those with the smallest class."""

    @abstractmethod
    def scores(self, shuffled: bool = False) -> Scores: ...

    @abstractmethod
    def describe(self, result: TvlaResult, origin: Origin) -> None:
        """Add what only this test knows to the result."""

    def ready(self, shuffled: bool = False) -> bool:
        return min(self.counts(shuffled)) >= self.fewest_in_a_class

    def require_ready(self) -> None:
        if not self.ready():
            raise InputError(
                f"this test needs at least {self.fewest_in_a_class} traces in each class, "
                "but class 0 has {} and class 1 has {}: add --traces".format(*self.counts())
            )

    def effect(self, assessment: Assessment) -> Effect | None:
        """How the leaks that were found fade with noise, where noise has a meaning."""
        return None

    def partition(self, leaks: Sequence[Leak]) -> Partition | None:
        """The classes in which each leak shows, if a t-test on single registers can find it again."""
        return None


class Method(ABC):
    """The settings of a test."""

    title: str
    needs_inputs = False

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What a resumed campaign must not change."""

    @abstractmethod
    def maker(self, origin: Origin) -> Callable[[], Statistic]:
        """A picklable function that returns empty sums. Raises InputError if these traces do not suit."""

    @abstractmethod
    def state_bytes(self, origin: Origin) -> int: ...

    def prepare(self, experiment: Experiment) -> Experiment:
        """The experiment that this test runs."""
        if not experiment.has_classes:
            raise InputError(
                f"the {experiment.schedule} schedule has no classes to compare: use it with capture"
            )
        return experiment

    def job(self, source: Source, makers: Makers) -> Job[Device, Accumulators]:
        return AccumulateJob(source, makers)


def by_label(inputs: Sequence[TraceInput]) -> NDArray[np.intp]:
    return np.array([each.label for each in inputs], np.intp)


def parse_span(text: str | range, what: str) -> range:
    """Read A:B, which runs from A up to but not including B, or a single number."""
    if isinstance(text, range):
        text = f"{text.start}:{text.stop}"
    ends = [part.strip().replace("_", "") for part in text.split(":")]
    if len(ends) > 2 or not all(end.isascii() and end.isdigit() and len(end) < 19 for end in ends):
        raise InputError(f"{what} must be given as A:B, not {text!r}")
    span = range(int(ends[0]), int(ends[-1]) + (len(ends) == 1))
    if not span:
        raise InputError(f"{what} {text} are none: the end must come after the start")
    return span


def keep_stronger(best: NDArray[np.float64], t: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Put into `best` each t that is larger in size, and return where."""
    stronger = np.abs(t) > np.abs(best)
    best[stronger] = t[stronger]
    return np.asarray(stronger)
