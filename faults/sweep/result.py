"""What a sweep found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import expm1
from typing import Any

from slhlab.doubts import Doubt
from slhlab.faults.sweep import report
from slhlab.faults.sweep.counts import TOTALS, Counts, bounds
from slhlab.report.coverage import SECRETS, Coverage, percent
from slhlab.report.page import Section
from slhlab.report.result import INCONCLUSIVE, Result, Verdict
from slhlab.slhdsa import get_params
from slhlab.targets.provenance import Provenance

_MOST_MISSED = 0.05
FEWEST_INJECTIONS = 72
"""A sample without an escape must be this large to bound their share at 5%."""


@dataclass(frozen=True, kw_only=True)
class SweepResult(Result):
    """`result[name]` gives the counts under one countermeasure."""

    counts: Sequence[Counts]

    def __getitem__(self, countermeasure: str) -> Counts:
        return {counts.countermeasure: counts for counts in self.counts}[countermeasure]

    @property
    def totals(self) -> dict[str, int]:
        """Over all countermeasures."""
        return _totals(self.counts)

    def table(self) -> tuple[list[str], list[list[object]]]:
        """The header and the rows for a terminal."""
        return ["countermeasure", *self.totals], [
            [c.countermeasure, *_totals([c]).values()] for c in self.counts
        ]

    def as_keys(self) -> dict[str, Any]:
        counted, survey = self.totals, self.counts[0].survey
        keys = {**counted, "exhaustive": self.settings["exhaustive"]}
        keys["largest_missed_share"] = (
            None if self.verdict.tone == "bad" else _missed(self.counts, self.settings)
        )
        if survey.operation != "answer":
            return keys | {"countermeasures": [counts.to_dict() for counts in self.counts]}
        shares = {str(each): bounds(counted[each], counted["injections"]) for each in report.ANSWERS}
        return keys | {"population": survey.population, "bounds": shares}

    def as_sections(self) -> list[Section]:
        return report.sections(self.counts, self.settings, self.provenance.simulated)


def conclude(swept: Sequence[Counts], settings: Mapping[str, Any], simulated: bool) -> SweepResult:
    counted, signs = _totals(swept), swept[0].survey.operation != "answer"
    doubts = []
    if counted.get("wrong"):
        verdict = Verdict("wrong", "Wrong answers without an alarm", "bad")
        summary = f"{counted['wrong']:,} of {counted['injections']:,} injections gave one."
    elif failing := [counts.countermeasure for counts in swept if counts.escapes]:
        verdict = Verdict(
            "exploitable", "Exploitable faults" if counted["exploitable"] else "Secret values released", "bad"
        )
        unprotected = "Faults got through. The lab added no countermeasure."
        summary = unprotected if failing == ["none"] else f"Faults got through under: {', '.join(failing)}."
    else:
        verdict = Verdict(
            "none-found",
            "No exploitable fault found" if signs else "No wrong answer without an alarm",
            "good",
        )
        most = _missed(swept, settings)
        missed = f"up to {percent(most)} of all faults could get through and have been missed"
        summary = f"This was a sample: with 95% confidence, {missed}." if most else "Every site was tried."
        if most > _MOST_MISSED:
            verdict, remedy = INCONCLUSIVE, f"take at least {FEWEST_INJECTIONS} injections, or all of them"
            doubts.append(Doubt("few-injections", missed, remedy))
    subject = [settings.get("target"), settings.get("params") and get_params(settings["params"]).label]
    level = settings["level"].replace("rtl", "RTL")
    hashes = {name: value for name, value in settings.items() if name.endswith("_sha256")}
    shown = ("injections", "detected", "verifies", "exploitable") if signs else counted
    return SweepResult(
        title=f"Fault sweep: {', '.join(filter(None, subject))}, {level} level",
        verdict=verdict,
        summary=summary,
        coverage=_coverage(swept, settings),
        provenance=Provenance(simulated, settings.get("target"), sources=hashes),
        settings=settings,
        facts={name.capitalize(): counted[name] for name in shown},
        warnings=list(dict.fromkeys(text for counts in swept for text in counts.survey.warnings)),
        doubts=doubts,
        counts=swept,
    )


def _missed(swept: Sequence[Counts], settings: Mapping[str, Any]) -> float:
    """The largest share of escapes that a sweep without any could have missed."""
    return 0 if settings["exhaustive"] else max(bounds(0, each.outcomes.total())[1] for each in swept)


def _totals(swept: Sequence[Counts]) -> dict[str, int]:
    if swept[0].survey.operation == "answer":
        outcomes = swept[0].outcomes
        return {"injections": outcomes.total()} | {str(each): outcomes[each] for each in report.ANSWERS}
    return {name: sum(counts.totals[name] for counts in swept) for name in ("injections", *TOTALS)}


def _coverage(swept: Sequence[Counts], settings: Mapping[str, Any]) -> Coverage:
    survey = swept[0].survey
    faults = sum(counts.survey.population + counts.survey.equivalent for counts in swept)
    executed = sum(counts.outcomes.total() for counts in swept)
    inferred = sum(counts.survey.equivalent for counts in swept)
    share = 1.0 if settings["exhaustive"] else -expm1(-executed / faults)  # random draws may repeat
    untried = faults - round(share * faults)
    struck = [place for counts in swept for place, outcomes in counts.by_place.items() if outcomes]
    missed = [place for place in survey.places if place not in struck]
    left_out = {**survey.spared, **dict.fromkeys(missed, "no fault struck there")}
    if survey.operation == "sign":
        left_out |= dict.fromkeys(("key load", "key generation"), "only signing is disturbed")
    return Coverage(
        SECRETS if survey.operation == "sign" else (),
        list(dict.fromkeys(struck)),
        f"{executed + inferred:,} of {faults:,} faults"
        if settings["exhaustive"]
        else f"{executed:,} random faults of {faults:,}",
        share,
        left_out,
        {"faults": faults, "executed": executed, "inferred": inferred, "undecided": 0, "untried": untried},
    )
