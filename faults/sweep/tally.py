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
    """The faults of one kind. `example` replays one, whose are `method` and the `row` of injections.csv."""

    executed: int
    inferred: int
    example: str
    method: str = ""
    row: int | None = None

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
        self._enter(kind, Entry(executed, inferred, text, grade.method, row))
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
        """The example is the first that was executed."""
        if not entry.count or (known := self.entries.setdefault(kind, entry)) is entry:
            return
        if entry.executed and not known.executed:
            known.example, known.method, known.row = entry.example, entry.method, entry.row
        known.executed += entry.executed
        known.inferred += entry.inferred

    def _note(self, clue: Clue, text: str) -> None:
        if len(self.clues) < _MOST_CLUES:
            self.clues.setdefault(clue, text)
