"""A fault sweep, as a check."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slhlab.errors import InputError
from slhlab.evaluate.check import Check, Cost
from slhlab.faults.source import FaultSource, TargetSource
from slhlab.faults.sweep.chosen import run_chosen
from slhlab.faults.sweep.result import SweepResult
from slhlab.faults.sweep.run import run_sweep
from slhlab.runner.workers import Execution
from slhlab.targets.faulting import INSTRUCTION

_USUAL_INJECTIONS = 1000
_CHOSEN_COST = 2000  # a sweep that chooses its faults takes about as long as so many random ones


@dataclass(frozen=True)
class SweepCheck(Check[SweepResult]):
    """`injections` counts for each source, and is left out for exhaustive ones."""

    sources: Sequence[FaultSource]
    injections: int | None = None

    def __post_init__(self) -> None:
        if self.injections is not None and any(source.exhaustive for source in self.sources):
            raise InputError("an exhaustive sweep takes no number of injections")
        if self.injections is not None and self.injections < 1:
            raise InputError(f"a sweep needs at least 1 injection, not {self.injections}")

    def _choosing(self) -> list[TargetSource]:
        """The sources, if they are to choose their own faults."""
        own = [
            each for each in self.sources if isinstance(each, TargetSource) and each.spec.level == INSTRUCTION
        ]
        return own if self.injections is None else []

    def plan(self) -> Cost:
        if own := self._choosing():
            spec = own[0].spec
            seconds = (
                sum(each.seconds_each() for each in own) * _CHOSEN_COST * (100 if spec.exhaustive else 1)
            )
            return Cost(
                seconds, f"{'every fault' if spec.exhaustive else 'chosen faults'} in every instruction"
            )
        total, seconds = 0, 0.0
        for source in self.sources:
            count = self.injections or _USUAL_INJECTIONS
            if source.exhaustive:
                with source.open() as injector:
                    count = injector.survey().population
            total, seconds = total + count, seconds + count * source.seconds_each()
        params = self.sources[0].settings().get("params")
        return Cost(seconds, f"{total:,} faults in {params}" if params else f"{total:,} faults")

    def _run(self, out: Path, execution: Execution) -> SweepResult:
        if own := self._choosing():
            return run_chosen(own, out, execution)
        return run_sweep(self.sources, out, self.injections or _USUAL_INJECTIONS, execution)


def sweep(
    sources: Sequence[FaultSource],
    out: Path | str,
    injections: int | None = None,
    execution: Execution | None = None,
) -> SweepResult:
    """Inject faults from each source, and write injections.csv, result.json and report.html into `out`.

    `injections` counts for each source: by default 1,000. The same call again resumes the sweep, and a larger
    number extends it. Without a number, the instruction level chooses its own faults, and writes no rows.
    """
    return SweepCheck(sources, injections).run(out, execution)
