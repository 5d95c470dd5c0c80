"""What is asked of a target, and several such questions in a row."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from slhlab._progress import note
from slhlab.errors import Unavailable
from slhlab.report.result import NOT_RUN, Result
from slhlab.runner.workers import Execution
from slhlab.targets.provenance import Provenance


class Check(ABC):
    """A frozen question, which holds what it is asked of."""

    @abstractmethod
    def run(self, out: Path, execution: Execution) -> Result:
        """Write the result into the folder `out`, or resume there. Raise Unavailable if a need is not met."""


@dataclass(frozen=True)
class Suite:
    """Checks by name. Each runs in the folder of its name."""

    checks: Mapping[str, Check]

    def run(self, out: Path, execution: Execution) -> Iterator[tuple[str, Result]]:
        """One result at a time, since each may be large. A check that cannot run says why in its summary."""
        for number, (name, check) in enumerate(self.checks.items(), 1):
            note(f"[{number}/{len(self.checks)}] {name}")
            try:
                yield name, check.run(out / name, execution)
            except Unavailable as reason:
                yield name, Result(name, NOT_RUN, str(reason), Provenance(simulated=False))
