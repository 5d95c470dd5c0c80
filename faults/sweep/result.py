"""What a sweep found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab.faults.sweep import report
from slhlab.faults.sweep.counts import TOTALS, Counts, bounds
from slhlab.report.page import Section
from slhlab.report.result import Rendered, Result, Verdict
from slhlab.slhdsa import get_params
from slhlab.targets.provenance import Provenance

_STAND_IN = (
    "at hash level, dual is a software stand-in: the C signer runs twice and the signatures are compared. "
    "--level rtl tests the two SoCs and their gate"
)


@dataclass(frozen=True)
class SweepResult(Rendered):
    folder: Path
    settings: Mapping[str, Any]
    counts: Sequence[Counts]
    exhaustive: bool
    simulated: bool

    def __getitem__(self, countermeasure: str) -> Counts:
        return {counts.countermeasure: counts for counts in self.counts}[countermeasure]

    @property
    def totals(self) -> dict[str, int]:
        """Over all countermeasures."""
        return {name: sum(counts.totals[name] for counts in self.counts) for name in ("injections", *TOTALS)}

    def table(self) -> tuple[list[str], list[list[object]]]:
        """The header and the rows for a terminal."""
        return ["countermeasure", *self.totals], [[c.countermeasure, *c.totals.values()] for c in self.counts]

    def as_result(self) -> Result:
        counted, level = self.totals, self.settings["level"]
        if failing := [
            c.countermeasure for c in self.counts if c.totals["exploitable"] or c.totals["secret"]
        ]:
            text = "Exploitable faults" if counted["exploitable"] else "Secret values released"
            verdict, summary = (
                Verdict("exploitable", text, "bad"),
                "Faults got through. The lab added no countermeasure."
                if failing == ["none"]
                else f"Faults got through under: {', '.join(failing)}.",
            )
        else:
            verdict = Verdict("none-found", "No exploitable fault found", "good")
            most = report.percent(max(bounds(0, counts.totals["injections"])[1] for counts in self.counts))
            summary = (
                "Every site was tried."
                if self.exhaustive
                else f"With 95% confidence their share is below {most}."
            )
        hashes = {name: value for name, value in self.settings.items() if name.endswith("_sha256")}
        stand_in = level == "hash" and any(counts.countermeasure == "dual" for counts in self.counts)
        return Result(
            f"Fault sweep: {get_params(self.settings['params']).label}, {level.replace('rtl', 'RTL')} level",
            verdict,
            summary,
            Provenance(self.simulated, self.settings.get("target"), sources=hashes),
            self.settings,
            [self],
            {
                name.capitalize(): counted[name]
                for name in ("injections", "detected", "verifies", "exploitable")
            },
            warnings=[_STAND_IN] * stand_in,
        )

    def as_keys(self) -> dict[str, Any]:
        each = [counts.to_dict() for counts in self.counts]
        return {**self.totals, "exhaustive": self.exhaustive, "countermeasures": each}

    def as_sections(self) -> list[Section]:
        return report.sections(self.counts, self.settings, self.simulated)

    def write(self) -> None:
        self.as_result().write(self.folder)
