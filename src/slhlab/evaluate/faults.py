"""A fault sweep, as a check."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slhlab.evaluate.check import Check
from slhlab.faults.source import FaultSource
from slhlab.faults.sweep.run import sweep
from slhlab.report.result import Result
from slhlab.runner.workers import Execution


@dataclass(frozen=True)
class FaultCheck(Check):
    sources: Sequence[FaultSource]
    injections: int | None = None

    def run(self, out: Path, execution: Execution) -> Result:
        return sweep(self.sources, out, self.injections, execution).as_result()
