"""A fault sweep, as a check."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slhlab._progress import duration, show_step
from slhlab.errors import InputError
from slhlab.evaluate.check import Check, Cost
from slhlab.faults.source import FaultSource, TargetSource
from slhlab.faults.sweep.chosen import run_chosen
from slhlab.faults.sweep.result import SweepResult
from slhlab.faults.sweep.run import run_sweep
from slhlab.runner.workers import Execution

_USUAL_INJECTIONS = 1000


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

    def _choosing(self) -> list[tuple[TargetSource, Cost]]:
        """The sources, if they are to choose their own faults."""
        targets = [each for each in self.sources if isinstance(each, TargetSource) and not self.injections]
        return [(each, Cost(*own)) for each in targets if (own := each.faults.own_sweep(each.spec))]

    def plan(self) -> Cost:
        if own := self._choosing():
            return Cost(sum(cost.seconds for _, cost in own), own[0][1].amount)
        total, seconds = 0, 0.0
        for source in self.sources:
            count = self.injections or _USUAL_INJECTIONS
            if source.exhaustive:
                with source.open() as injector:
                    count = injector.survey().population
            at_once = source.faults.at_once if isinstance(source, TargetSource) else 1
            total, seconds = total + count, seconds + max(count, at_once) * source.seconds_each()
        params = self.sources[0].settings().get("params")
        return Cost(seconds, f"{total:,} faults in {params}" if params else f"{total:,} faults")

    def _run(self, out: Path, execution: Execution) -> SweepResult:
        if own := self._choosing():
            seconds, amount = sum(cost.seconds for _, cost in own), own[0][1].amount
            show_step(f"Sweeping {amount}, which takes about {duration(seconds)} of CPU time")
            return run_chosen([source for source, _ in own], out, execution)
        return run_sweep(self.sources, out, self.injections or _USUAL_INJECTIONS, execution)


def sweep(
    sources: Sequence[FaultSource],
    out: Path | str,
    injections: int | None = None,
    execution: Execution | None = None,
) -> SweepResult:
    """Inject faults from each source, and write injections.csv, result.json and report.html into `out`.

    `injections` counts for each source: by default 1,000. The same call again resumes the sweep, and a larger
    number extends it. Without a number, the instruction level and a hash unit choose their own faults, and
    write no rows.
    """
    return SweepCheck(sources, injections).run(out, execution)
