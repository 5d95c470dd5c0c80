"""Counts graded faults by their kind, in memory that does not grow with their number."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace
from typing import Any, NamedTuple

from slhlab.faults.grading import Clue, Outcome
from slhlab.faults.source import Injection
from slhlab.slhdsa.hashes import Address
from slhlab.targets.faulting import FirmwareLine

_MOST_CLUES = 2048


class Kind(NamedTuple):
    """What faults are counted by. `order` is the number of faults in one injection."""

    place: str
    site: str
    outcome: Outcome
    secret: str
    verifies: bool
    order: int
    firmware: FirmwareLine | None

    @property
    def gets_through(self) -> bool:
        return self.outcome.exploitable or self.outcome is Outcome.WRONG or bool(self.secret)


@dataclass
class Entry:
    """The faults of one kind. `example` replays one. `method`, `row` and `log2_work` are that one's.

    `late_alarms` counts those that the design did notice, but too late.
    """

    executed: int
    inferred: int
    example: str
    method: str = ""
    row: int | None = None
    log2_work: float | None = None
    late_alarms: int = 0

    @property
    def count(self) -> int:
        return self.executed + self.inferred


@dataclass
class Tally:
    """The faults under one countermeasure. `clues` gives the text of a fault that left each."""

    entries: dict[Kind, Entry] = field(default_factory=dict)
    clues: dict[Clue, str] = field(default_factory=dict)

    def add(self, injection: Injection, executed: int = 1, inferred: int = 0, row: int | None = None) -> None:
        """Count so many faults with the grade and the place of `injection`, which is one of them."""
        grade, text = injection.grade, injection.replay or injection.fault
        graded = grade.outcome, grade.secret, grade.verifies, injection.fault.count(";") + 1
        kind = Kind(injection.place, injection.group, *graded, injection.firmware)
        work = grade.reuse.log2_work if grade.reuse else None
        late = executed + inferred if injection.late_alarm else 0
        self._enter(kind, Entry(executed, inferred, text, grade.method, row, work, late))
        for clue in grade.clues:
            self._note(clue, text)

    def merge(self, other: "Tally") -> None:
        """Add a worker's counts. Parts that are merged in order give the same, however they were split."""
        for kind, entry in other.entries.items():
            self._enter(kind, replace(entry))
        for clue, text in other.clues.items():
            self._note(clue, text)

    def __iter__(self) -> Iterator[tuple[Kind, Entry]]:
        return iter(self.entries.items())

    def state(self) -> list[Any]:
        """JSON values for a checkpoint, which `restore` takes."""
        clues = [
            [rounds, address, value.hex(), text] for (rounds, address, value), text in self.clues.items()
        ]
        return [[[kind, astuple(entry)] for kind, entry in self], clues]

    @classmethod
    def restore(cls, state: list[Any]) -> "Tally":
        tally, (entries, clues) = cls(), state
        for (place, site, outcome, secret, verifies, order, line), entry in entries:
            kind = Kind(place, site, Outcome(outcome), secret, verifies, order, line and FirmwareLine(*line))
            tally.entries[kind] = Entry(*entry)
        for rounds, address, value, text in clues:
            tally.clues[Clue(rounds, Address(*address), bytes.fromhex(value))] = text
        return tally

    def _enter(self, kind: Kind, entry: Entry) -> None:
        """The example is the first that was executed, or the one that allows the cheapest forgery."""
        if not entry.count or (known := self.entries.setdefault(kind, entry)) is entry:
            return
        is_cheaper = entry.log2_work and known.log2_work and entry.log2_work < known.log2_work
        if entry.executed and (is_cheaper or not known.executed):
            known.example, known.method, known.row = entry.example, entry.method, entry.row
            known.log2_work = entry.log2_work
        known.late_alarms += entry.late_alarms
        known.executed += entry.executed
        known.inferred += entry.inferred

    def _note(self, clue: Clue, text: str) -> None:
        if len(self.clues) < _MOST_CLUES:
            self.clues.setdefault(clue, text)
