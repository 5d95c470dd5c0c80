"""What a sweep found."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from slhlab._files import to_json, write_bytes
from slhlab.report.page import Report
from slhlab.campaign.faults import rows
from slhlab.faults import Outcome, Survey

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
            "outcomes": {outcome.value: self.outcomes[outcome] for outcome in Outcome},
            "bounds": {name: bounds(counted[name], counted["injections"]) for name in TOTALS},
            "population": self.survey.population,
            "cost": asdict(self.survey.cost),
        }


@dataclass(frozen=True)
class SweepResult:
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

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": rows.FORMAT_VERSION,
            **self.totals,
            "exhaustive": self.exhaustive,
            "simulated": self.simulated,
            "countermeasures": [counts.to_dict() for counts in self.counts],
            "settings": dict(self.settings),
        }

    def report(self) -> Report:
        from slhlab.campaign.faults.report import build_report

        return build_report(self)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def write(self) -> None:
        write_bytes(self.folder / rows.RESULT_NAME, to_json(self.to_dict()).encode() + b"\n")
        self.report().write(self.folder / "report.html")
