"""What a check gives, and its three forms: JSON, a page, and lines for a terminal."""

import io
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from slhlab._files import replacing, to_json
from slhlab.doubts import Doubt
from slhlab.errors import Unavailable
from slhlab.report.page import Badge, Facts, Report, Section, Text, Tone
from slhlab.targets.provenance import Provenance

FORMAT_VERSION = 1
FILES = ("result.json", "report.html")

Kind = TypeVar("Kind", bound="Finding")


class Verdict(NamedTuple):
    """`code` is for programs, and `text` for people."""

    code: str
    text: str
    tone: Tone

    @property
    def badge(self) -> Badge:
        return Badge(self.text, self.tone)


LEAKS = Verdict("leak", "Leak", "bad")
PASSES = Verdict("no-leak-detected", "No leak detected", "good")
INCONCLUSIVE = Verdict("inconclusive", "Inconclusive", "doubtful")
NOT_RUN = Verdict("not-run", "Not run", "neutral")

SIMULATION_LIMITS = Section(
    "What simulation leaves out",
    [
        Text(
            "These traces are simulated; no chip was measured. A sample is the number of flip-flops that "
            "toggle at one clock edge, over the whole system but its RAM array, plus any Gaussian noise that "
            "the settings name. A leakage setting, if there is one, changes that model."
        ),
        Text(
            "The model has no glitches in combinational logic, no coupling between wires, no unequal loads, "
            "no static power and at most a simple measuring chain, and synthesis may merge or move "
            "registers. Each of these can make a chip leak where its RTL does not. So a leak found here is "
            "a flaw in the design, while a pass is no evidence about silicon."
        ),
    ],
)
GATE_LIMITS = Section(
    SIMULATION_LIMITS.title,
    [
        Text(
            "These traces are simulated; no chip was measured. A sample counts the transitions of all nets "
            "in one clock period, in the netlist of the RTL as it is written. Synthesis and layout give "
            "other gates, delays and loads, and add coupling between wires. So a pass is no evidence about "
            "silicon. `slhlab probe` covers every choice of delays."
        )
    ],
)


def leak_verdict(leaks: bool, doubts: Sequence[Doubt] = ()) -> Verdict:
    return INCONCLUSIVE if any(doubt.applies(leaks) for doubt in doubts) else LEAKS if leaks else PASSES


class Finding:
    """One typed part of a result. Each method gives what it adds to one form of the result."""

    def as_keys(self) -> dict[str, Any]:
        return {}

    def as_sections(self) -> list[Section]:
        return []

    def as_files(self) -> dict[str, NDArray[Any]]:
        return {}

    def as_lines(self) -> list[str]:
        return []

    def as_warnings(self) -> list[str]:
        return []


@dataclass(frozen=True)
class Result:
    """`facts` are the page's headline figures, and `doubts` the reasons for an inconclusive verdict."""

    title: str
    verdict: Verdict
    summary: str
    provenance: Provenance
    settings: Mapping[str, Any] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    facts: Mapping[str, object] = field(default_factory=dict)
    doubts: Sequence[Doubt] = ()
    warnings: Sequence[str] = ()

    def find(self, kind: type[Kind]) -> Kind:
        for finding in self.findings:
            if isinstance(finding, kind):
                return finding
        raise Unavailable(self.summary)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict.code,
            "doubts": [doubt.to_dict() for doubt in self.doubts],
            **{key: value for finding in self.findings for key, value in finding.as_keys().items()},
            "simulated": self.provenance.simulated,
            "warnings": list(self.warnings),
            "settings": dict(self.settings),
            "provenance": self.provenance.to_dict(),
        }

    def remarks(self) -> list[str]:
        """What a terminal shows below the verdict."""
        return [
            *(line for finding in self.findings for line in finding.as_lines()),
            *(f"doubt: {doubt}" for doubt in self.doubts),
            *(f"warning: {warning}" for warning in self.warnings),
        ]

    def report(self) -> Report:
        described = {
            **self.settings,
            **self.provenance.to_dict(),
            "simulated": self.provenance.simulated or None,
        }
        shown = {
            name.replace("_", " "): str(value) if name == "seed" else value  # to be typed again as it stands
            for name, value in described.items()
            if value not in (None, (), [])
        }
        sections = [section for finding in self.findings for section in finding.as_sections()]
        return Report(
            self.title,
            self.verdict.text,
            self.verdict.tone,
            self.summary,
            self.facts,
            [*sections, Section("Settings and provenance", [Facts(shown)])],
            [*map(str, self.doubts), *self.warnings],
            "Simulated" if self.provenance.simulated else "",
        )

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(f"{self.verdict.text}: {self.summary}")

    def write(self, out: Path, secret: bool = False) -> None:
        """A `secret` result.json is for its owner alone. A failure leaves the earlier files whole."""
        arrays = {name: array for finding in self.findings for name, array in finding.as_files().items()}
        contents = {
            "result.json": (to_json(self.to_dict()) + "\n").encode(),
            **{name: _npy(array) for name, array in arrays.items()},
            "report.html": self.report().encoded(),
        }
        with ExitStack() as replacements:
            for name, content in contents.items():
                mode = 0o600 if secret and name == "result.json" else 0o666
                with replacements.enter_context(replacing(out / name, mode)).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())


class Rendered(Finding):
    """A finding that is a command's whole answer, and so can stand for its result."""

    def as_result(self) -> Result:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        return self.as_result().to_dict()

    def report(self) -> Report:
        return self.as_result().report()

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def _npy(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
