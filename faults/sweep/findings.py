"""The faults of a sweep, grouped by where they struck and what they led to, each with its replay."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from slhlab.faults.grading import Outcome
from slhlab.faults.seed.screen import combine_clues
from slhlab.faults.sweep.counts import Counts
from slhlab.targets.faulting import FirmwareLine

_WORST_FIRST = (
    *(Outcome.SEED_RECOVERED, Outcome.ACCEPTED, Outcome.EXPLOITABLE_VALID, Outcome.EXPLOITABLE_INVALID),
    *(Outcome.WRONG, Outcome.VALID, Outcome.INVALID, Outcome.CRASH, Outcome.HANG),
    *(Outcome.DETECTED, Outcome.HARMLESS),
)
_REPLAY_SETTINGS = ("level", "target", "rtl", "firmware", "operation", "params", "seed", "cache_size")


@dataclass(frozen=True)
class FaultFinding:
    """The faults with one outcome at one source line, or at one site where they have no line.

    Attributes:
        faults: The texts that replay one example. `command` does that, unless the faults were real.
        site: That of the example, as are `method` and its `row` in injections.csv.
    """

    countermeasure: str
    outcome: Outcome
    secret: str
    gets_through: bool
    count: int
    faults: Sequence[str]
    command: str | None
    site: str
    firmware: FirmwareLine | None
    method: str
    row: int | None

    @property
    def where(self) -> str:
        return str(self.firmware or self.site)

    @property
    def effect(self) -> str:
        detail = self.method or (self.secret and f"released: {self.secret}")
        return f"{self.outcome} ({detail})" if detail else self.outcome.value

    def to_dict(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome.value,
            "count": self.count,
            "countermeasure": self.countermeasure,
            "gets_through": self.gets_through,
            "secret": self.secret or None,
            "method": self.method or None,
            "site": self.site,
            "firmware": self.firmware and self.firmware._asdict(),
            "faults": list(self.faults),
            "command": self.command,
            "row": self.row,
        }


class Combination(NamedTuple):
    """Injections, each into a signature of its own, whose outputs together gave SK.seed."""

    countermeasure: str
    faults: Sequence[str]
    command: str | None


def find(swept: Sequence[Counts], settings: Mapping[str, Any], simulated: bool) -> list[FaultFinding]:
    """All that was neither harmless nor detected, the worst first."""
    groups: dict[object, FaultFinding] = {}
    for counts in swept:
        name = counts.countermeasure
        # The best example has the fewest faults, and was executed.
        for kind, entry in sorted(counts.tally, key=lambda each: (each[0].order, not each[1].executed)):
            if kind.outcome in (Outcome.HARMLESS, Outcome.DETECTED) and not kind.secret:
                continue
            line = kind.firmware
            where = (line.file, line.line) if line and line.file else str(line or kind.site)
            if known := groups.get(key := (name, where, kind.outcome, kind.secret)):
                groups[key] = replace(known, count=known.count + entry.count)
                continue
            faults = entry.example.split(";")
            command = _command(settings, name, faults) if simulated else None
            graded = kind.outcome, kind.secret, kind.gets_through, entry.count
            groups[key] = FaultFinding(
                name, *graded, faults, command, kind.site, line, entry.method, entry.row
            )
    return sorted(groups.values(), key=_gravity)


def _gravity(finding: FaultFinding) -> tuple[object, ...]:
    rank = _WORST_FIRST.index(finding.outcome)
    return min(rank, 2), "SK." not in finding.secret, not finding.gets_through, rank, -finding.count


def combine(swept: Sequence[Counts], settings: Mapping[str, Any], simulated: bool) -> Combination | None:
    """Attack the two-round outputs of all injections together."""
    for counts in swept:
        clues = counts.tally.clues
        if clues and (faults := combine_clues(settings["params"], settings["seed"], clues)):
            command = _command(settings, counts.countermeasure, faults) + " --apart"
            return Combination(counts.countermeasure, faults, command if simulated else None)
    return None


def _command(settings: Mapping[str, Any], countermeasure: str, faults: Sequence[str]) -> str:
    options = {name: settings.get(name) for name in _REPLAY_SETTINGS}
    options["target"] = settings.get("target_file", options["target"])
    options["countermeasure"] = None if countermeasure == "none" else countermeasure
    pairs = [*options.items(), *(("fault", text) for text in faults)]
    words = [(f"--{name.replace('_', '-')}", str(value)) for name, value in pairs if value is not None]
    return shlex.join(["slhlab", "faults", "inject", *(word for pair in words for word in pair)])
