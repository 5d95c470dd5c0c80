"""The faults of a sweep, grouped by where they struck and what they led to, each with its replay."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

from slhlab.faults.grading import Outcome
from slhlab.faults.seed.screen import combine_clues
from slhlab.faults.sweep.counts import Counts
from slhlab.faults.sweep.tally import Entry, Kind
from slhlab.targets.faulting import FirmwareLine, RtlLine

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
        site: That of the example, as are `method`, its `row` in injections.csv, and the `log2_work` of a
            forgery.
        firmware, rtl: The line of a program, or the register and line of a netlist. `where` spells it out.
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
    rtl: RtlLine | None = None
    log2_work: float | None = None

    @property
    def where(self) -> str:
        return str(self.firmware or self.rtl or self.site)

    @property
    def effect(self) -> str:
        work = self.log2_work and f"a forgery takes 2^{self.log2_work:.0f} hash calls"
        detail = self.method or (self.secret and f"released: {self.secret}") or work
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
            "rtl": self.rtl and self.rtl._asdict(),
            "log2_work": self.log2_work and round(self.log2_work, 2),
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
        for kind, entry in sorted(counts.tally, key=lambda each: _as_an_example(*each)):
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
            example = entry.method, entry.row, counts.survey.origins.get(kind.site), entry.log2_work
            groups[key] = FaultFinding(name, *graded, faults, command, kind.site, line, *example)
    return sorted(groups.values(), key=_gravity)


def _as_an_example(kind: Kind, entry: Entry) -> tuple[float, ...]:
    """The best has the fewest faults, was executed, and allows the cheapest forgery."""
    return kind.order, not entry.executed, entry.log2_work or inf


def _gravity(finding: FaultFinding) -> tuple[object, ...]:
    """Among equals, a register says more than a line of logic does."""
    rank, is_logic = _WORST_FIRST.index(finding.outcome), bool(finding.rtl and not finding.rtl.register)
    harm = min(rank, 2), "SK." not in finding.secret, not finding.gets_through, rank
    return *harm, is_logic, -finding.count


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
