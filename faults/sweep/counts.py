"""The outcomes of a sweep, counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from slhlab.faults.grading import Outcome
from slhlab.faults.sweep.tally import Entry, Kind, Tally
from slhlab.targets.faulting import Survey

TOTALS = ("harmless", "detected", "crash", "hang", "changed", "verifies", "exploitable", "secret")


def bounds(count: int, total: int) -> tuple[float, float]:
    """The 95% Clopper-Pearson interval of a share."""
    from scipy.special import betaincinv

    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    return float(low), float(betaincinv(count + 1, total - count, 0.975)) if count < total else 1.0


def totals(entries: Iterable[tuple[Kind, Entry]]) -> dict[str, int]:
    """`changed` signatures were released; `verifies` and `exploitable` are two overlapping parts of them."""
    counted = dict.fromkeys(("injections", *TOTALS), 0)
    for kind, entry in entries:
        flags = {"verifies": kind.verifies, "exploitable": kind.outcome.exploitable, "secret": kind.secret}
        ending = kind.outcome.value if kind.outcome in TOTALS[:4] else "changed"
        for name in ("injections", ending, *filter(flags.get, flags)):
            counted[name] += entry.count
    return counted


class Selection(NamedTuple):
    """The account of a level that chooses its own faults, and neither draws them at random nor lists them.

    Attributes:
        faults: All that exist. Those that are neither tallied nor `undecided` are untried.
        every_single: Whether no single fault is untried.
    """

    faults: int
    undecided: int = 0
    every_single: bool = False


@dataclass(frozen=True)
class Counts:
    """The outcomes under one countermeasure."""

    countermeasure: str
    survey: Survey
    tally: Tally
    selection: Selection | None = None

    @cached_property
    def totals(self) -> dict[str, int]:
        return totals(self.tally)

    @cached_property
    def outcomes(self) -> Counter[Outcome]:
        return sum(self.by_place.values(), Counter())

    @cached_property
    def by_place(self) -> Mapping[str, Counter[Outcome]]:
        counted: dict[str, Counter[Outcome]] = {place: Counter() for place in self.survey.places}
        for kind, entry in sorted(self.tally, key=lambda each: each[0].place):
            counted.setdefault(kind.place, Counter())[kind.outcome] += entry.count
        return counted

    @cached_property
    def by_site(self) -> Mapping[str, dict[str, int]]:
        """The `totals` of each."""
        entries = defaultdict(list)
        for kind, entry in self.tally:
            entries[kind.site].append((kind, entry))
        return {site: totals(entries[site]) for site in sorted(entries)}

    def to_dict(self) -> dict[str, Any]:
        counted = self.totals
        shares = {name: bounds(counted[name], counted["injections"]) for name in TOTALS}
        return {
            "countermeasure": self.countermeasure,
            **counted,
            "outcomes": {
                outcome.value: self.outcomes[outcome] for outcome in Outcome if outcome is not Outcome.WRONG
            },
            "bounds": None if self.selection else shares,
            "population": self.survey.population,
            "cost": asdict(self.survey.cost),
        }
