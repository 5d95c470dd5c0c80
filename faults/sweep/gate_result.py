"""What a sweep over a user's gates found. There an answer is right or wrong, and no signature."""

from typing import Any

from slhlab.faults import Outcome
from slhlab.faults.sweep import report, rows
from slhlab.faults.sweep.counts import bounds
from slhlab.faults.sweep.result import SweepResult
from slhlab.report.page import Link, Section, Table, Text
from slhlab.report.result import Result, Verdict
from slhlab.targets.provenance import Provenance

_GRADES = (Outcome.HARMLESS, Outcome.DETECTED, Outcome.WRONG)
_MOST_SITES = 200
_METHOD = (
    "Every injection disturbed the same run of the driver, on the netlist of the RTL as it is written. A "
    "flip of a gate lasts for one cycle, and one of a flip-flop until that is next written. A stuck net "
    "stays so. A fault is detected if the alarm is raised at any time after the trigger. Otherwise it is "
    "wrong if an expect fails, or a wait takes more than twice its time. Other inputs may hide or show "
    "other faults, and a harmless or detected fault may still tell an attacker something."
)


class GateSweepResult(SweepResult):
    @property
    def totals(self) -> dict[str, int]:
        (counts,) = self.counts
        return {"injections": counts.outcomes.total()} | {
            each.value: counts.outcomes[each] for each in _GRADES
        }

    def table(self) -> tuple[list[str], list[list[object]]]:
        return list(self.totals), [list(self.totals.values())]

    def as_result(self) -> Result:
        counted, settings = self.totals, self.settings
        if counted["wrong"]:
            verdict = Verdict("wrong", "Wrong answers without an alarm", "bad")
            summary = f"{counted['wrong']:,} of {counted['injections']:,} injections gave one."
        else:
            verdict = Verdict("none-found", "No wrong answer without an alarm", "good")
            most = report.percent(bounds(0, counted["injections"])[1])
            summary = (
                "Every site was tried."
                if self.exhaustive
                else f"With 95% confidence their share is below {most}."
            )
        hashes = {name: value for name, value in settings.items() if name.endswith("_sha256")}
        return Result(
            f"Fault sweep: {settings['target']}, gate level",
            verdict,
            summary,
            Provenance(True, settings["target"], sources=hashes),
            settings,
            [self],
            {name.capitalize(): count for name, count in counted.items()},
            warnings=["the target file names no `alarm`, so no fault can count as detected"]
            * (not settings["alarm"]),
        )

    def as_keys(self) -> dict[str, Any]:
        shares = {each.value: bounds(self.totals[each.value], self.totals["injections"]) for each in _GRADES}
        population = self.counts[0].survey.population
        return {**self.totals, "exhaustive": self.exhaustive, "population": population, "bounds": shares}

    def as_sections(self) -> list[Section]:
        (counts,) = self.counts
        sites = sorted(counts.by_site.items(), key=lambda each: -each[1][Outcome.WRONG])[:_MOST_SITES]
        header = ["Register, or line of logic", *(each.value.capitalize() for each in _GRADES)]
        by_site = Table(header, [[site, *(found[each] for each in _GRADES)] for site, found in sites])
        caption = "The first of them. `slhlab faults inject DIR --row N` replays one."
        escapes = Table(["Row", "Fault"], [[each.row, each.fault] for each in counts.escapes], caption)
        files = Table(["File", "Holds"], [[Link(rows.FILE_NAME, rows.FILE_NAME), "a row for each injection"]])
        return [
            Section("Where the faults struck", [report.outcome_map(self.counts), by_site]),
            *[Section("Faults that got through", [escapes])] * bool(counts.escapes),
            Section("Method", [Text(_METHOD), files]),
        ]
