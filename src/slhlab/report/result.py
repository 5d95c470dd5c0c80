"""What a check gives, and its three forms: JSON, a page, and lines for a terminal."""

import io
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slhlab._advice import for_the_reader
from slhlab._files import replacing, to_json
from slhlab._privacy import OWNER_ONLY, fingerprint, holds_given_key
from slhlab.doubts import Doubt
from slhlab.report.coverage import Coverage
from slhlab.report.page import Badge, Block, Facts, Figure, Html, Report, Section, Text, Tone
from slhlab.runner.folder import is_claimed
from slhlab.targets.provenance import Provenance

FORMAT_VERSION = 1


class Verdict(str):
    """A word such as "leak", to which it compares equal. `text` says the same to people."""

    text: str
    tone: Tone

    def __new__(cls, word: str, text: str = "", tone: Tone = "neutral") -> Self:
        verdict = super().__new__(cls, word)
        verdict.text, verdict.tone = text, tone
        return verdict

    @property
    def badge(self) -> Badge:
        return Badge(self.text, self.tone)


LEAKS = Verdict("leak", "Leak", "bad")
PASSES = Verdict("no-leak-detected", "No leak detected", "good")
INCONCLUSIVE = Verdict("inconclusive", "Inconclusive", "doubtful")
NOT_RUN = Verdict("not-run", "Not run", "neutral")


def leak_verdict(leaks: bool, doubts: Sequence[Doubt] = ()) -> Verdict:
    return INCONCLUSIVE if any(doubt.applies(leaks) for doubt in doubts) else LEAKS if leaks else PASSES


class Finding:
    """A part of a result. Each method gives what it adds to the JSON, the page, the files or the terminal."""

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


@dataclass(frozen=True, kw_only=True)
class Result:
    """What every check returns. In Jupyter it shows itself as a report.

    A subclass adds the figures of one kind of check.

    Attributes:
        verdict: The answer, which compares equal to its word, as in `result.verdict == "leak"`.
        summary: The finding, in a sentence or two.
        coverage: The secrets and phases that the verdict is about, and what it leaves out.
        doubts: The reasons for an inconclusive verdict.
        warnings: Remarks that leave the verdict standing.
        facts: The headline figures of the report.
        private: Whether result.json holds a secret key, other than its fixed key.
        folder: Where its page was written, if it was.
    """

    title: str
    verdict: Verdict
    summary: str
    coverage: Coverage
    provenance: Provenance
    settings: Mapping[str, Any] = field(default_factory=dict)
    findings: Sequence[Finding] = field(default=(), repr=False)
    facts: Mapping[str, object] = field(default_factory=dict)
    doubts: Sequence[Doubt] = ()
    warnings: Sequence[str] = ()
    private: bool = False
    folder: Path | None = field(default=None, compare=False, repr=False)

    @property
    def has_given_key(self) -> bool:
        return holds_given_key(self.settings, self.provenance.tools)

    @property
    def shown_key(self) -> str | None:
        """The fixed key, or only its fingerprint if the user gave it."""
        key = self.settings.get("fixed_key")
        return fingerprint(str(key)) if self.has_given_key else key

    def as_keys(self) -> dict[str, Any]:
        return {key: value for finding in self.findings for key, value in finding.as_keys().items()}

    def as_sections(self) -> list[Section]:
        return [section for finding in self.findings for section in finding.as_sections()]

    def as_files(self) -> dict[str, NDArray[Any]]:
        return {name: array for finding in self.findings for name, array in finding.as_files().items()}

    def as_lines(self) -> list[str]:
        return [line for finding in self.findings for line in finding.as_lines()]

    def highlights(self) -> list[Block]:
        """What a page about several results shows of this one."""
        blocks = [block for each in self.as_sections() for block in each.blocks]
        figures = [block for block in blocks if isinstance(block, Figure | Html)]
        return [*figures[:1], *(Text(line.strip()) for line in self.as_lines()[:4])]

    def to_dict(self) -> dict[str, Any]:
        """The contents of result.json."""
        return {
            "format_version": FORMAT_VERSION,
            "verdict": str(self.verdict),
            "doubts": [doubt.to_dict() for doubt in self.doubts],
            "coverage": self.coverage.to_dict(),
            **self.as_keys(),
            "simulated": self.provenance.simulated,
            "warnings": list(self.warnings),
            "settings": dict(self.settings),
            "provenance": self.provenance.to_dict(),
        }

    def remarks(self) -> list[str]:
        """What a terminal shows below the verdict and the summary."""
        said = [
            *self.coverage.lines(),
            *(f"doubt: {doubt}" for doubt in self.doubts),
            *(f"warning: {warning}" for warning in self.warnings),
        ]
        return [*self.as_lines(), *map(for_the_reader, said)]

    def report(self) -> Report:
        """The page that report.html holds."""
        described = {
            **self.settings,
            **self.provenance.to_dict(),
            "fixed_key": self.shown_key,
            "simulated": self.provenance.simulated or None,
        }
        shown = {
            name.replace("_", " "): str(value) if name == "seed" else value  # to be typed again as it stands
            for name, value in described.items()
            if value not in (None, (), [])
        }
        return Report(
            self.title,
            self.verdict.text,
            self.verdict.tone,
            self.summary,
            self.facts,
            [*self.as_sections(), Section("Settings and provenance", [Facts(shown)])],
            [*map(str, self.doubts), *self.warnings],
            "Simulated" if self.provenance.simulated else "",
            self.coverage.lines(),
            self.folder,
            bool(self.folder and is_claimed(self.folder.parent)),
        )

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(for_the_reader(f"{self.verdict.text}: {self.summary}"))

    def write(self, out: Path, page: bool = True) -> None:
        """Write the files into a folder that has been claimed. A failure leaves the earlier ones whole."""
        object.__setattr__(self, "folder", out.resolve() if page else None)
        if not page:
            (out / "report.html").unlink(missing_ok=True)
        contents = {
            "result.json": (to_json(self.to_dict()) + "\n").encode(),
            **{name: _npy(array) for name, array in self.as_files().items()},
            **({"report.html": self.report().encoded()} if page else {}),
        }
        with ExitStack() as replacements:
            for name, content in contents.items():
                mode = OWNER_ONLY if name == "result.json" and (self.private or self.has_given_key) else 0o666
                with replacements.enter_context(replacing(out / name, mode)).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())


def _npy(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
