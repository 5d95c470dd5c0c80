"""What a leakage test provides, so that all tests share one campaign loop, its controls and its report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.planning import Effect
from slhlab.analysis.statistics.verdict import Assessment, Leak, Scores
from slhlab.capture import Batch, Device, Experiment, Source, TraceInput
from slhlab.capture.experiment import HELD
from slhlab.errors import InputError
from slhlab.evaluate.leakage.accumulate import AccumulateJob, Accumulators, Makers
from slhlab.evaluate.leakage.findings import Control
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.report.result import Finding
from slhlab.runner.folder import State
from slhlab.runner.workers import Job
from slhlab.targets.simulator import MAX_SAMPLES, Simulator

Partition = Callable[[Sequence[TraceInput], Iterable[int]], list[NDArray[np.intp]]]
"""For some leaks, by their numbers, the class of each input: 0, 1, or -1 for neither. It is picklable."""


class Statistic(ABC):
    """A test's running sums. It is an accumulator, and so picklable."""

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
    def findings(self, assessment: Assessment, measurement: Measurement) -> list[Finding]:
        """What only this test knows. It also adds to the details of the leaks."""

    def secrets(self) -> Sequence[str] | None:
        """Those that it tested, unless they are what the classes differ in."""
        return None

    def reached(self) -> dict[str, Any]:
        """Those of the method's settings that asked for more than the window holds, as they were met."""
        return {}

    def controls(self, alpha: float) -> dict[str, Control]:
        """Those that come from the same sums."""
        return {}

    def effect(self, assessment: Assessment) -> Effect | None:
        """How the leaks that were found fade with noise, where noise has a meaning."""
        return None

    def partition(self, leaks: Sequence[Leak]) -> Partition | None:
        """The classes in which each leak shows, if a t-test on single registers can find it again."""
        return None


class Method(ABC):
    """The settings of a test."""

    title: str
    fewest_in_a_class: int
    order = 1
    needs_inputs = False
    tested = range(MAX_SAMPLES)
    """The samples that it looks at, as far as the traces have them."""
    any_window = True
    """Whether its settings mean the same in another window."""
    t_caption = "Welch's t between class 0 and class 1."

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What a resumed campaign must not change."""

    @abstractmethod
    def maker(self, measurement: Measurement) -> Callable[[], Statistic]:
        """A picklable function that returns empty sums. Raises InputError if these traces do not suit."""

    @abstractmethod
    def state_bytes(self, measurement: Measurement) -> int: ...

    def prepare(self, experiment: Experiment) -> Experiment:
        """The experiment that this test runs."""
        if not experiment.has_classes:
            raise InputError(
                f"the {experiment.schedule} schedule has no classes to compare: use it with capture"
            )
        return experiment

    def job(self, source: Source, makers: Makers) -> Job[Device, Accumulators]:
        return AccumulateJob(source, makers)

    def observe(self, simulator: Simulator, inputs: Sequence[TraceInput], rate: int) -> NDArray[Any]:
        """A row for each input, with all that this test looks at. A cycle has `rate` samples."""
        return simulator.record(inputs, lambda _: None)[
            :, self.tested[0] // rate : self.tested[-1] // rate + 1
        ]

    def enough(self, counts: tuple[int, int]) -> bool:
        return min(counts) >= self.fewest_in_a_class

    def require(self, counts: tuple[int, int]) -> None:
        if not self.enough(counts):
            raise InputError(
                f"this test needs at least {self.fewest_in_a_class} traces in each class, "
                "but class 0 has {} and class 1 has {}: take more traces".format(*counts)
            )

    def explain(self, assessment: Assessment, measurement: Measurement) -> list[str]:
        """Paragraphs for the report's method."""
        text = "Class 0 has {:,} traces and class 1 has {:,}.".format(*assessment.counts)
        if not measurement.live:
            return [text]
        if measurement.settings["schedule"] == "fixed-vs-random":
            return [
                f"{text} Class 0 has one fixed secret, and class 1 a random one. All else is random in both."
            ]
        if measurement.experiment and measurement.experiment.schedule in HELD:
            return [
                f"{text} Class 0 has one fixed {', '.join(measurement.experiment.secrets)}, and class 1 a "
                f"random one. All other inputs are held. The first {len(measurement.secret_samples):,} "
                "samples were tested: any later ones hold an output that may be public."
            ]
        return [f"{text} Both have random keys, so this is a control: a leak would be a fault of the set-up."]


def within(scores: Scores, samples: range) -> Scores:
    """The same scores, with t = 0 outside `samples`."""
    if len(samples) >= len(scores.t) and not samples.start:
        return scores
    t = np.zeros_like(scores.t)
    t[samples.start : samples.stop] = scores.t[samples.start : samples.stop]
    return scores._replace(t=t)


def by_label(inputs: Sequence[TraceInput]) -> NDArray[np.intp]:
    return np.array([each.label for each in inputs], np.intp)


def keep_stronger(best: NDArray[np.float64], t: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Put into `best` each t that is larger in size, and return where."""
    stronger = np.abs(t) > np.abs(best)
    best[stronger] = t[stronger]
    return np.asarray(stronger)
