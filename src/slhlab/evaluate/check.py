"""Checks, and the suite that runs several of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from slhlab import __version__
from slhlab._progress import counted, duration, note, show_step
from slhlab.errors import Unavailable
from slhlab.report.coverage import Coverage
from slhlab.report.result import NOT_RUN, Result
from slhlab.runner.folder import OtherRun
from slhlab.runner.workers import Execution
from slhlab.targets.provenance import Provenance

R = TypeVar("R", bound=Result, covariant=True)


class Cost(NamedTuple):
    """The rough time of a check on one core, and its amount of work in words."""

    seconds: float
    amount: str = ""


@dataclass(frozen=True)
class Check(ABC, Generic[R]):
    """Base class of all checks. It holds the check's subject and its settings."""

    @abstractmethod
    def plan(self) -> Cost:
        """What it will cost. Raises Unavailable, with the reason, if the subject lacks what it needs."""

    def run(self, out: str | Path, execution: Execution | None = None) -> R:
        """Write the result into the folder `out`. The same call again resumes there."""
        return self._run(Path(out), execution or Execution())

    @abstractmethod
    def _run(self, out: Path, execution: Execution) -> R: ...


class StatisticalCheck(Check[R]):
    """A check whose field `alpha` is its chance of a false alarm."""

    alpha: float


@dataclass(frozen=True)
class Impossible(Check[Result]):
    """Holds the place of a check that cannot even be set up."""

    reason: str
    kind: type[Unavailable] = Unavailable

    def plan(self) -> Cost:
        raise self.kind(self.reason)

    def _run(self, out: Path, execution: Execution) -> Result:
        raise self.kind(self.reason)


class Suite:
    """Checks by name, each of which runs in the folder of its name.

    Attributes:
        costs: Those of the checks that can run. The statistical ones share `alpha`, if it is given.
    """

    def __init__(self, checks: Mapping[str, Check[Result]], alpha: float | None = None) -> None:
        self.checks, self.costs = dict(checks), dict[str, Cost]()
        for name, check in checks.items():
            try:
                self.costs[name] = check.plan()
            except Unavailable as reason:
                self.checks[name] = Impossible(str(reason), type(reason))
        sharing = {name: check for name, check in self.checks.items() if isinstance(check, StatisticalCheck)}
        for name, check in sharing.items() if alpha else ():
            self.checks[name] = replace(check, alpha=alpha / len(sharing))  # type: ignore[call-arg,operator]

    def run(self, out: Path, execution: Execution) -> Iterator[tuple[str, Result]]:
        """State the cost, and yield one result at a time. That of a check which cannot run says why."""
        seconds = sum(cost.seconds for cost in self.costs.values())
        show_step(f"{counted(len(self.costs), 'test')}, which take about {duration(seconds)} of CPU time:")
        for name, cost in self.costs.items():
            show_step(f"  {name}: {cost.amount}" if cost.amount else f"  {name}")
        for name, check in self.checks.items():
            if name in self.costs:
                show_step(f"[{list(self.costs).index(name) + 1}/{len(self.costs)}] {name}")
            try:
                result = _run(check, out / name, execution)
            except Unavailable as reason:
                result = Result(
                    title=name,
                    verdict=NOT_RUN,
                    summary=str(reason),
                    coverage=Coverage(left_out={name: str(reason)}),
                    provenance=Provenance(simulated=False),
                )
            yield name, result


def _run(check: Check[Result], out: Path, execution: Execution) -> Result:
    """Where an earlier release chose other settings for this test, its folder is kept under another name."""
    try:
        return check.run(out, execution)
    except OtherRun as other:
        if other.version == __version__ or (aside := out.with_name(f"{out.name}.{other.version}")).exists():
            raise
    note(f"{out} was run otherwise by an earlier slhlab, and is kept as {out.rename(aside)}")
    return check.run(out, execution)
