"""Findings that any kind of leakage test may have."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from slhlab.analysis.statistics.verdict import LEAK, NO_LEAK, Scores, judge
from slhlab.capture.device import incident_warnings
from slhlab.report.page import Section, Text
from slhlab.report.result import Finding
from slhlab.traces._base import LabelSource


@dataclass(frozen=True)
class Control:
    """A run whose verdict is known beforehand."""

    expected: str
    n_traces: int
    max_abs_t: float
    critical_value: float

    @classmethod
    def of(cls, scores: Scores, alpha: float, expected: str) -> "Control":
        found = judge(scores, alpha)
        return cls(expected, found.n_traces, found.max_abs_t, found.critical_value)

    @property
    def verdict(self) -> str:
        return LEAK if self.max_abs_t > self.critical_value else NO_LEAK

    @property
    def passed(self) -> bool:
        return self.verdict == self.expected

    def __str__(self) -> str:
        return f"|t| {self.max_abs_t:,.2f} in {self.n_traces:,} traces"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict, "passed": self.passed}


@dataclass(frozen=True)
class Incidents(Finding):
    """An instrument's failed captures, by cause."""

    counts: Mapping[str, int]

    def as_keys(self) -> dict[str, Any]:
        return {"incidents": dict(self.counts)}

    def as_warnings(self) -> list[str]:
        return incident_warnings(self.counts)


@dataclass(frozen=True)
class Reading(Finding):
    """Where the labels of a stored set came from, and what its reader remarked."""

    labels: LabelSource | None
    remarks: Sequence[str]

    def as_keys(self) -> dict[str, Any]:
        return {"labels": self.labels and asdict(self.labels)}

    def as_lines(self) -> list[str]:
        return [f"Labels: {self.labels}"] if self.labels else []

    def as_sections(self) -> list[Section]:
        return [Section("Labels", [Text(f"The classes are from {self.labels}.")])] if self.labels else []

    def as_warnings(self) -> list[str]:
        return list(self.remarks)
