"""The one page of an evaluation, and its keys in JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from slhlab.evaluate.evaluation.judging import Judged
from slhlab.evaluate.evaluation.plan import Claims, Plan
from slhlab.evaluate.leakage.sections import CONTROLS
from slhlab.report.coverage import SECRETS
from slhlab.report.page import Block, Facts, Link, Section, Table, Text
from slhlab.report.result import Finding, Result

_TO_TRY = {
    "timing": "Replace the branch or the wait by code that takes the same time for every secret.",
    "leakage": "Keep the secret in shares in the named registers or lines, and never let two shares meet in "
    "one.",
    "recovery": "Mend the first-order leaks. Noise only raises the number of traces that the attack takes.",
    "faults": "Compute each signature twice and compare, since a faulty signature may still verify.",
}
_IN_THE_STANDARD = {"timing": "timing analysis", "leakage": "differential analysis by t-tests"}
_STANDARD = (
    "Of the non-invasive tests in ISO/IEC 17825, this covers {}. It does not cover simple power analysis, "
    "nor any channel but that of the traces. Fault injection is no part of that standard. This report is no "
    "certificate."
)
_SIMULATED = (
    "Everything here is simulated. A leak is a flaw of the design, but a pass is no evidence about silicon."
)
_LIMITS = "A pass holds for the tested windows, orders and numbers of traces. A smaller leak may remain."


def shown(kind: str, result: Result) -> list[Block]:
    """A finding's plot, its cause and what to try."""
    blocks: list[Block] = [Text(result.summary), *result.highlights()]
    if result.doubts:
        return [*blocks, *(Text(f"Doubt: {doubt}") for doubt in result.doubts)]
    return [*blocks, Text(f"What to try: {_TO_TRY[kind]}")]


def _extent(test: Judged) -> str:
    secrets = (
        "All four secrets" if set(test.coverage.secrets) == set(SECRETS) else ", ".join(test.coverage.secrets)
    )
    return f"{secrets or 'Its answers'}: {test.coverage.amount}. Work: {test.amount}."


@dataclass(frozen=True)
class Evaluation(Finding):
    """`changes` is None unless an earlier evaluation was named."""

    plan: Plan
    device: str
    date: str
    command: str
    simulated: bool
    about: Mapping[str, str]
    outcomes: Sequence[Judged]
    changes: Sequence[dict[str, str]] | None

    @property
    def claims(self) -> Claims:
        """Those that were applied, with each default resolved."""
        claimed = [each for each in self.outcomes if each.claimed]
        faults = [each.name.removeprefix("faults-") for each in claimed if each.kind == "faults"]
        timing = any(each.kind == "timing" for each in claimed)
        return Claims(self.plan.claims.order, timing, self.plan.claims.faults or faults)

    def as_keys(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "evaluator": self.plan.evaluator,
            "date": self.date,
            "claims": asdict(self.claims),
            "about": dict(self.about),
            "tests": [each.to_dict() for each in self.outcomes if each.ran],
            "not_run": [each.to_dict() for each in self.outcomes if not each.ran],
            **({} if self.changes is None else {"changes": list(self.changes)}),
            "command": self.command,
        }

    def as_lines(self) -> list[str]:
        lines = ["{change}: {name}, from {before} to {now}".format(**each) for each in self.changes or ()]
        return ["No verdict has changed."] if self.changes == [] else lines

    def as_sections(self) -> list[Section]:
        ran = [each for each in self.outcomes if each.ran]
        rows = [
            [Link(each.name, f"{each.name}/report.html"), each.verdict.badge, each.claimed, _extent(each)]
            for each in ran
        ]
        claims = self.claims
        claimed = [
            f"no leak up to order {claims.order}" if claims.order else "",
            "no timing follows a secret" if claims.timing else "",
            f"no single fault gets through (countermeasure: {', '.join(claims.faults)})"
            if claims.faults
            else "",
        ]
        first: list[Block] = [
            Facts({**self.about, "Claims applied": "; ".join(filter(None, claimed)) or "none"}),
            Table(["Test", "Verdict", "Claimed", "Secrets, window and share of the whole"], rows),
        ]
        covered = " and ".join(
            text for kind, text in _IN_THE_STANDARD.items() if any(each.kind == kind for each in ran)
        )
        limits = " ".join(
            [*([_SIMULATED] if self.simulated else []), _LIMITS, _STANDARD.format(covered or "none")]
        )
        sections = [Section("Tests", first), Section("Limits", [Text(limits)])]
        if self.changes is not None:
            table = Table(["Test", "Before", "Now", "Change"], [[*each.values()] for each in self.changes])
            sections.append(Section("Changes", [table if self.changes else Text("No verdict has changed.")]))
        sections += [Section(f"{each.name}: {each.verdict.text}", each.blocks) for each in ran if each.blocks]
        return [*sections, self._controls(ran), Section("To repeat this", [Facts({"command": self.command})])]

    def _controls(self, ran: Sequence[Judged]) -> Section:
        rows = []
        for each in ran:
            controls = each.details.get("controls", {})
            said = [
                f"{name.replace('_', ' ')}: {'as expected' if control['passed'] else 'FAILED'}"
                for name, control in controls.items()
            ]
            if "alpha" in each.details:
                rows.append(
                    [each.name, said or None, each.details["alpha"], each.details.get("detectable_effect")]
                )
        caption = (
            f"The tests share alpha = {self.plan.alpha:g}. Each had 95% power to find the effect, in "
            "standard deviations at one sample."
        )
        warnings = dict.fromkeys(text for each in ran for text in each.details["warnings"])
        table = Table(["Test", "Controls", "Alpha", "Detectable effect"], rows, caption)
        used = {name for each in ran for name in each.details.get("controls", {})}
        explained = Facts({title: text for name, (title, text) in CONTROLS.items() if name in used})
        return Section(
            "Controls and power", [table, explained, *(Text(f"Warning: {text}") for text in warnings)]
        )
