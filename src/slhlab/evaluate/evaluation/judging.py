"""What each test of an evaluation gave, and what they add up to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from slhlab._stored import read_record
from slhlab.report.coverage import Coverage
from slhlab.report.page import Block
from slhlab.report.result import FORMAT_VERSION, NOT_RUN, Verdict


@dataclass(frozen=True)
class Judged:
    """What an evaluation keeps of a test's result. `blocks` show its finding."""

    name: str
    kind: str
    claimed: bool
    verdict: Verdict
    summary: str
    coverage: Coverage
    amount: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    blocks: Sequence[Block] = ()

    @property
    def ran(self) -> bool:
        return self.verdict != NOT_RUN

    @property
    def fails(self) -> bool:
        return self.claimed and self.verdict.tone == "bad"

    @property
    def is_open(self) -> bool:
        """Whether it stands in the way of a pass."""
        return self.verdict.tone == "doubtful" if self.ran else self.claimed

    def to_dict(self) -> dict[str, Any]:
        named = {"name": self.name, "kind": self.kind, "claimed": self.claimed}
        if not self.ran:
            return named | {"reason": self.summary, "prevents_a_pass": self.claimed}
        return named | {"verdict": str(self.verdict), "summary": self.summary, **self.details}


def overall(outcomes: Sequence[Judged]) -> tuple[Verdict, str]:
    def names(chosen: Sequence[Judged]) -> str:
        return ", ".join(each.name for each in chosen)

    if failed := [each for each in outcomes if each.fails]:
        code = "exploitable" if all(each.kind == "faults" for each in failed) else "leak"
        return Verdict(code, "A claim fails", "bad"), f"These tests contradict the claims: {names(failed)}."
    if unsettled := [each for each in outcomes if each.is_open]:
        summary = f"No test contradicts a claim, but these were inconclusive or not run: {names(unsettled)}."
        return Verdict("inconclusive", "Inconclusive", "doubtful"), summary
    if not any(each.claimed and each.ran for each in outcomes):
        return Verdict("inconclusive", "Inconclusive", "doubtful"), "No test of any claim was run."
    beyond = [each for each in outcomes if each.verdict.tone == "bad"]
    summary = "No test contradicts a claim."
    if beyond:
        summary += f" Beyond the claims, there are findings in: {names(beyond)}."
    return Verdict("no-leak-detected", "No claim is contradicted", "good"), summary


_GRADES = {"no-leak-detected": 0, "none-found": 0, "not-recovered": 0, "inconclusive": 1, "not-run": 1}


def read_earlier(path: Path) -> dict[str, str]:
    """The verdict of each test of an evaluation's folder, or of its result.json."""
    path = path / "result.json" if path.is_dir() else path
    with read_record(path, "is not the result of `slhlab evaluate`", FORMAT_VERSION) as found:
        earlier = {str(each["name"]): str(NOT_RUN) for each in found["not_run"]}
        return earlier | {str(each["name"]): str(each["verdict"]) for each in found["tests"]}


def changes(earlier: dict[str, str], outcomes: Sequence[Judged]) -> list[dict[str, str]]:
    """Only a finding that has become a pass is mended, and not one that has gone out of sight."""
    now, found = {each.name: str(each.verdict) for each in outcomes}, []
    for name in {**earlier, **now}:
        if (before := earlier.get(name, NOT_RUN)) != (after := now.get(name, NOT_RUN)):
            grades = (_GRADES.get(before, 2), _GRADES.get(after, 2))
            change = {(2, 0): "mended", (0, 2): "broke"}.get(grades, "changed")
            found.append({"name": name, "before": before, "now": after, "change": change})
    return found


def junit(device: str, outcomes: Sequence[Judged]) -> bytes:
    """A failed claim is a failure, and a test that prevents a pass is an error.

    Some CI servers show an element's message and others its body, so both have the text.
    """

    def legal(text: str) -> str:
        return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)

    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=legal(device), tests=str(len(outcomes)))
    for each in outcomes:
        case = ElementTree.SubElement(suite, "testcase", classname=each.kind, name=each.name)
        text = legal(f"{each.verdict.text}: {each.summary}")
        if tag := "failure" if each.fails else "error" if each.is_open else "" if each.ran else "skipped":
            ElementTree.SubElement(case, tag, message=text).text = text
        ElementTree.SubElement(case, "system-out").text = text
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
