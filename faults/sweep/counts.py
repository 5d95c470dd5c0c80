"""The outcomes of a sweep, counted."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from slhlab.faults.grading import Outcome
from slhlab.targets.faulting import Survey

TOTALS = ("harmless", "detected", "crash", "hang", "changed", "verifies", "exploitable", "secret")


class Escape(NamedTuple):
    row: int
    fault: str
    outcome: str
    secret: str


def bounds(count: int, total: int) -> tuple[float, float]:
    """The 95% Clopper-Pearson interval of a share."""
    from scipy.special import betaincinv

    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    return float(low), float(betaincinv(count + 1, total - count, 0.975)) if count < total else 1.0


def totals(outcomes: Mapping[Outcome, int], secret: int = 0) -> dict[str, int]:
    """`changed` signatures were released; `verifies` and `exploitable` are two overlapping parts of them."""
    stopped = {name: outcomes.get(Outcome(name), 0) for name in TOTALS[:4]}
    return {
        "injections": sum(outcomes.values()),
        **stopped,
        "changed": sum(outcomes.values()) - sum(stopped.values()),
        "verifies": sum(count for outcome, count in outcomes.items() if outcome.verifies),
        "exploitable": sum(count for outcome, count in outcomes.items() if outcome.exploitable),
        "secret": secret,
    }


@dataclass(frozen=True)
class Counts:
    """The outcomes under one countermeasure."""

    countermeasure: str
    survey: Survey
    outcomes: Counter[Outcome]
    by_place: Mapping[str, Counter[Outcome]]
    by_site: Mapping[str, Counter[Outcome]]
    secrets: Counter[str]
    escapes: Sequence[Escape]
    """The first rows that were exploitable, or showed a secret."""

    @classmethod
    def collect(
        cls,
        countermeasure: str,
        survey: Survey,
        counts: Mapping[tuple[str, str, str, str], int],
        escapes: Sequence[tuple[int, str, str, str]],
    ) -> "Counts":
        outcomes: Counter[Outcome] = Counter()
        secrets: Counter[str] = Counter()
        by_place: dict[str, Counter[Outcome]] = {place: Counter() for place in survey.places}
        by_site: dict[str, Counter[Outcome]] = defaultdict(Counter)
        for (place, site, outcome, secret), count in sorted(counts.items()):
            for counter in (outcomes, by_place.setdefault(place, Counter()), by_site[site]):
                counter[Outcome(outcome)] += count
            if secret:
                secrets[secret] += count
        found = [Escape(*escape) for escape in escapes]
        return cls(countermeasure, survey, outcomes, by_place, dict(sorted(by_site.items())), secrets, found)

    @property
    def totals(self) -> dict[str, int]:
        return totals(self.outcomes, self.secrets.total())

    def to_dict(self) -> dict[str, Any]:
        counted = self.totals
        return {
            "countermeasure": self.countermeasure,
            **counted,
            "outcomes": {
                outcome.value: self.outcomes[outcome] for outcome in Outcome if outcome is not Outcome.WRONG
            },
            "bounds": {name: bounds(counted[name], counted["injections"]) for name in TOTALS},
            "population": self.survey.population,
            "cost": asdict(self.survey.cost),
        }
