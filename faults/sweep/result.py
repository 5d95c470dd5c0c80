"""What a sweep found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import expm1
from typing import Any

from slhlab._progress import counted
from slhlab.doubts import Doubt
from slhlab.faults.grading import Outcome
from slhlab.faults.sweep import report
from slhlab.faults.sweep.counts import TOTALS, Counts, bounds
from slhlab.faults.sweep.findings import Combination, FaultFinding, combine, find
from slhlab.faults.sweep.withstands import withstands
from slhlab.report.coverage import SECRETS, Coverage, percent
from slhlab.report.page import Section
from slhlab.report.result import INCONCLUSIVE, Result, Verdict
from slhlab.slhdsa import get_params
from slhlab.targets.provenance import Provenance

_MOST_LINES = 3
_MOST_MISSED = 0.05
_LATE = (
    "{} that got through did raise the alarm, but only after the output had been taken. If your host waits "
    "for it, let the driver tick before it ends, or for a whole signer before dut.answer"
)
FEWEST_INJECTIONS = 72
"""A sample without an escape must be this large to bound their share at 5%."""


@dataclass(frozen=True, kw_only=True)
class SweepResult(Result):
    """`result[name]` gives the counts under one countermeasure.

    Attributes:
        fault_findings: The faults that had an effect, grouped, the worst first.
        combination: Faults that gave SK.seed only together, if there were such.
    """

    counts: Sequence[Counts]
    withstands: str
    fault_findings: Sequence[FaultFinding] = field(repr=False)
    combination: Combination | None

    def __getitem__(self, countermeasure: str) -> Counts:
        return {counts.countermeasure: counts for counts in self.counts}[countermeasure]

    @property
    def totals(self) -> dict[str, int]:
        """How many faults had each outcome, over all countermeasures."""
        return _totals(self.counts)

    def table(self) -> tuple[list[str], list[list[object]]]:
        """The header and the rows for a terminal."""
        return ["countermeasure", *self.totals], [
            [c.countermeasure, *_totals([c]).values()] for c in self.counts
        ]

    def as_keys(self) -> dict[str, Any]:
        summed, survey = self.totals, self.counts[0].survey
        keys = {
            **summed,
            "exhaustive": self.settings["exhaustive"],
            "largest_missed_share": None
            if self.verdict.tone == "bad"
            else _missed(self.counts, self.settings),
            "withstands": self.withstands,
            "findings": [each.to_dict() for each in self.fault_findings],
            "seed_from_several": self.combination and self.combination._asdict(),
        }
        if survey.operation != "answer":
            return keys | {"countermeasures": [counts.to_dict() for counts in self.counts]}
        shares = {str(each): bounds(summed[each], summed["injections"]) for each in report.ANSWERS}
        return keys | {"population": survey.population, "bounds": shares}

    def as_sections(self) -> list[Section]:
        return report.sections(self.counts, self.settings, self.fault_findings, self.combination)

    def as_lines(self) -> list[str]:
        through, lines = [each for each in self.fault_findings if each.gets_through], []
        for each in through[:_MOST_LINES]:
            under = f" under {each.countermeasure}" if len(self.counts) > 1 else ""
            lines.append(f"{each.effect}: {counted(each.count, 'fault')} in {each.where}{under}")
            lines.append(f"  {each.command or ';'.join(each.faults)}")
        more = len(through) - _MOST_LINES
        return lines + ([f"The report has {counted(more, 'more such finding')}."] if more > 0 else [])


def conclude(
    swept: Sequence[Counts], settings: Mapping[str, Any], simulated: bool, doubts: Sequence[Doubt] = ()
) -> SweepResult:
    """`doubts` are the level's own. Those that undermine "both" answers make even an escape inconclusive."""
    summed, signs = _totals(swept), swept[0].survey.operation != "answer"
    findings, combination = find(swept, settings, simulated), combine(swept, settings, simulated)
    seeds = sum(counts.outcomes[Outcome.SEED_RECOVERED] for counts in swept)
    sentences = [withstands(swept, settings)]
    fails = any(each.gets_through for each in findings)
    if summed.get("wrong"):
        verdict = Verdict("wrong", "Wrong answers without an alarm", "bad")
        sentences.append(f"{summed['wrong']:,} of {summed['injections']:,} injections gave a wrong answer.")
    elif seeds or combination:
        verdict = Verdict("exploitable", "SK.seed recovered", "bad")
        given = f"each of {seeds:,} injections" if seeds > 1 else "one injection"
        given = f"{len(combination.faults)} injections together" if combination and not seeds else given
        sentences.append(f"SK.seed follows from the public key and the output of {given}.")
    elif fails:
        text = "Exploitable faults" if summed["exploitable"] else "Secret values released"
        verdict = Verdict("exploitable", text, "bad")
    else:
        text = "No exploitable fault found" if signs else "No wrong answer without an alarm"
        verdict = Verdict("none-found", text, "good")
        if most := _missed(swept, settings):
            sentences.append(f"This was a sample: with 95% confidence, {_could_miss(most)}.")
        doubts = [*doubts, *_doubts(swept, most)]
    warnings = [text for counts in swept for text in counts.survey.warnings]
    if late := sum(
        entry.late_alarms for counts in swept for kind, entry in counts.tally if kind.gets_through
    ):
        warnings.append(_LATE.format(counted(late, "fault")))
    warnings += [str(doubt) for doubt in doubts if not doubt.applies(fails)]
    doubts = [doubt for doubt in doubts if doubt.applies(fails)]
    subject = [settings.get("target"), settings.get("params") and get_params(settings["params"]).label]
    level = settings["level"].replace("rtl", "RTL")
    hashes = {name: value for name, value in settings.items() if name.endswith("_sha256")}
    shown = ("injections", "detected", "verifies", "exploitable") if signs else summed
    return SweepResult(
        title=f"Fault sweep: {', '.join(filter(None, subject))}, {level} level",
        verdict=INCONCLUSIVE if doubts else verdict,
        summary=" ".join(sentences),
        coverage=_coverage(swept, settings),
        provenance=Provenance(simulated, settings.get("target"), sources=hashes),
        settings=settings,
        facts={name.capitalize(): summed[name] for name in shown}
        | ({"Gave SK.seed": seeds} if seeds else {}),
        warnings=list(dict.fromkeys(warnings)),
        doubts=doubts,
        counts=swept,
        withstands=sentences[0],
        fault_findings=findings,
        combination=combination,
    )


def _missed(swept: Sequence[Counts], settings: Mapping[str, Any]) -> float | None:
    """The largest share of escapes that a sweep without any could have missed. Chosen faults bound none."""
    if swept[0].selection:
        return None if _accounts(swept, settings)["untried"] else 0
    return 0 if settings["exhaustive"] else max(bounds(0, each.outcomes.total())[1] for each in swept)


def _could_miss(share: float) -> str:
    return f"up to {percent(share)} of all faults could get through and have been missed"


def _doubts(swept: Sequence[Counts], missed: float | None) -> Iterator[Doubt]:
    if missed and missed > _MOST_MISSED:
        remedy = f"take at least {FEWEST_INJECTIONS} injections, or all of them"
        yield Doubt("few-injections", _could_miss(missed), remedy)
    elif not all(counts.outcomes for counts in swept):
        yield Doubt("few-injections", "no fault was graded", "choose a wider window")
    if undecided := sum(counts.selection.undecided for counts in swept if counts.selection):
        seen = f"{counted(undecided, 'fault')} could not be graded, and may get through"
        yield Doubt("undecided-faults", seen, "sweep the functions that hold them in a window of their own")


def _totals(swept: Sequence[Counts]) -> dict[str, int]:
    if swept[0].survey.operation == "answer":
        outcomes = swept[0].outcomes
        return {"injections": outcomes.total()} | {str(each): outcomes[each] for each in report.ANSWERS}
    return {name: sum(counts.totals[name] for counts in swept) for name in ("injections", *TOTALS)}


def _accounts(swept: Sequence[Counts], settings: Mapping[str, Any]) -> dict[str, int]:
    """How many faults there are, and what became of them."""
    executed = sum(entry.executed for counts in swept for _, entry in counts.tally)
    inferred = sum(entry.inferred for counts in swept for _, entry in counts.tally)
    if chosen := [counts.selection for counts in swept if counts.selection]:
        faults, undecided = sum(each.faults for each in chosen), sum(each.undecided for each in chosen)
        untried = max(0, faults - executed - inferred - undecided)
    else:
        equivalent = sum(counts.survey.equivalent for counts in swept)
        faults, undecided = sum(counts.survey.population for counts in swept) + equivalent, 0
        inferred += equivalent
        # Random draws may repeat.
        untried = (
            0 if settings["exhaustive"] else faults - round(-expm1(-(executed + inferred) / faults) * faults)
        )
    return {
        "faults": faults,
        "executed": executed,
        "inferred": inferred,
        "undecided": undecided,
        "untried": untried,
    }


def _coverage(swept: Sequence[Counts], settings: Mapping[str, Any]) -> Coverage:
    survey, accounts = swept[0].survey, _accounts(swept, settings)
    faults, graded = accounts["faults"], accounts["executed"] + accounts["inferred"]
    if settings["exhaustive"] or swept[0].selection:
        extent, share = f"{graded:,} of {faults:,} faults", min(1.0, graded / max(1, faults))
        if accounts["inferred"]:
            how = "graded one by one" if survey.operation == "prf" else "executed"
            extent += f", of which {accounts['executed']:,} were {how} and the others inferred"
    else:
        extent, share = f"{graded:,} random faults of {faults:,}", -expm1(-graded / faults)
    struck = [place for counts in swept for place, outcomes in counts.by_place.items() if outcomes]
    missed = [place for place in survey.places if place not in struck]
    left_out = {**survey.spared, **dict.fromkeys(missed, "no fault struck there")}
    if survey.operation in ("sign", "start"):
        left_out |= dict.fromkeys(("key load", "key generation"), "only signing is disturbed")
    secrets = [each for each in SECRETS if survey.operation != "prf" or each != "SK.prf"]
    secrets = [] if survey.operation in ("verify", "boot", "answer") else secrets
    return Coverage(secrets, survey.phases or list(dict.fromkeys(struck)), extent, share, left_out, accounts)
