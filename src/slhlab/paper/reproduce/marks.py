"""A published figure beside ours, and a table of such comparisons."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from slhlab.report.page import Badge, Block, Section, Table, Text, Tone

UNEXPLAINED = "No cause is known."


class Mark(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    UNTESTED = "cannot be tested"

    @property
    def badge(self) -> Badge:
        tones: dict[str, Tone] = {Mark.AGREES: "good", Mark.DIFFERS: "bad"}
        return Badge(self.capitalize(), tones.get(self, "neutral"))


@dataclass(frozen=True)
class Stored:
    """Where a result came from that was not computed now. `current` is false if the sources have changed."""

    command: str
    current: bool
    n_traces: int | None = None

    @property
    def label(self) -> str:
        return "stored" if self.n_traces is None else f"stored, {self.n_traces:,} traces"

    def __str__(self) -> str:
        earlier = "" if self.current else " The RTL or the firmware has been edited since."
        return f"{self.label.capitalize()}: not computed now, but by the command “{self.command}”.{earlier}"


@dataclass(frozen=True)
class Comparison:
    """`published` and `ours` are numbers, text or mappings of numbers. `ours` is None if we have nothing."""

    quantity: str
    published: Any
    ours: Any
    mark: Mark
    why: str = ""
    stored: Stored | None = None

    @property
    def basis(self) -> str | None:
        return self.stored.label if self.stored else None if self.ours is None else "computed now"


def agreement(agrees: bool) -> Mark:
    return Mark.AGREES if agrees else Mark.DIFFERS


def within(ours: float, published: float, tolerance: float) -> bool:
    return abs(ours - published) <= tolerance * published


@dataclass(frozen=True)
class Comparisons:
    """One table or figure of a paper. `rule` says what counts as agreement."""

    title: str
    rule: str
    rows: Sequence[Comparison]
    plots: Sequence[Block] = ()

    def count(self, mark: Mark) -> int:
        return sum(row.mark is mark for row in self.rows)

    def section(self) -> Section:
        cells = [[r.quantity, r.published, r.ours, r.mark.badge, r.why, r.basis] for r in self.rows]
        table = Table(["Quantity", "Published", "Ours", "Mark", "Why", "Ours is"], cells, self.rule)
        notes = [Text(str(stored)) for stored in dict.fromkeys(row.stored for row in self.rows) if stored]
        return Section(self.title, [table, *notes, *self.plots])

    def to_dict(self) -> dict[str, Any]:
        return {"title": self.title, "rule": self.rule, "rows": [asdict(row) for row in self.rows]}

    def _repr_html_(self) -> str:
        return self.section()._repr_html_()

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(f"<{self.title}>")
