"""Runs a plan's tests, each in a folder of its own, and writes one report of them all."""

import re
import shlex
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from datetime import date
from pathlib import Path
from typing import Any

from slhlab._files import write_bytes
from slhlab.capture import Experiment
from slhlab.capture.experiment_file import load_experiment
from slhlab.doubts import Doubt
from slhlab.errors import NothingToTest
from slhlab.evaluate.check import Impossible, StatisticalCheck, Suite
from slhlab.evaluate.evaluation.judging import Judged, changes, junit, overall, read_earlier
from slhlab.evaluate.evaluation.plan import Plan
from slhlab.evaluate.evaluation.report import Evaluation, shown
from slhlab.evaluate.evaluation.selection import Test, tests_of_set, tests_of_target
from slhlab.evaluate.leakage.follow_ups import BLIND
from slhlab.report.coverage import Coverage
from slhlab.report.result import INCONCLUSIVE, NOT_RUN, Result
from slhlab.runner.folder import OutputFolder
from slhlab.runner.workers import Execution
from slhlab.slhdsa.params import FIPS_205, SPHINCS_3_1
from slhlab.targets.capabilities import Traces
from slhlab.targets.provenance import Provenance
from slhlab.traces import open_traces

_DETAILS = ("max_abs_t", "critical_value", "detectable_effect", "controls", "doubts", "warnings", "coverage")
_STANDARDS = {FIPS_205: "FIPS 205", SPHINCS_3_1: "SPHINCS+ 3.1"}
_MORE_THAN_A_LEVEL = "take --level quick with more --traces"
# In place of those that name another test, or an option that `evaluate` lacks.
_REMEDIES = dict.fromkeys(BLIND, "add --traces") | {
    "unknown-sources": "evaluate the target itself, with --target",
    "hidden-secret": "evaluate a set from `slhlab capture --schedule held`",
}


def evaluate(
    plan: Plan,
    out: str | Path,
    execution: Execution | None = None,
    *,
    compare: Path | None = None,
    command: str | None = None,
) -> Result:
    """Run every test that applies to a `Plan`, and write result.json, junit.xml and report.html into `out`.

    The same call again resumes each test. `compare` is the folder of an earlier evaluation, whose verdicts
    are compared with these. `command` is what the report gives for repeating this one.
    """
    out, execution, earlier = Path(out), execution or Execution(), compare and read_earlier(compare)
    settings = {
        each.name: value for each in fields(plan) if (value := getattr(plan, each.name)) not in (None, [])
    }
    settings |= {"claims": asdict(plan.claims)} | ({"bench": str(plan.bench)} if plan.bench else {})
    with ExitStack() as stack:
        if plan.set:
            traces = stack.enter_context(open_traces(plan.set, channel=plan.channel))
            name, words, tests = plan.set.name, [str(plan.set)], list(tests_of_set(plan, traces))
            about = {"Traces": f"{traces.n_traces:,} of {traces.n_samples:,} samples"}
            subject: dict[str, Any] = {"set": str(plan.set.resolve()), "n_traces": traces.n_traces}
            subject |= {
                key: getattr(plan, key)
                for key in ("params", "label_field", "label_order", "channel", "align")
            }
            subject |= {"exclude_outliers": plan.exclude_outliers or None}
            subject |= {"labels": plan.labels and plan.labels.resolve()}
        else:
            base, _ = load_experiment(**plan.target_settings() | {"traces": None, "window": None})
            name, tests = base.subject.name, list(tests_of_target(plan, base))
            settings["target"] = str(base.subject.file or name)
            words, about = ["--target", settings["target"]], _about(base)
            subject = (
                replace(base, window=plan.window).conditions() | base.subject.identity() | {"seed": plan.seed}
            )
            subject["window"] = plan.window
        stack.enter_context(
            OutputFolder(out, "evaluate", subject, ["junit.xml"], [plan.set, plan.labels])
        ).save()

        skipped = Impossible("the plan skips it")
        suite = Suite(
            {test.name: skipped if test.kind in plan.skip else test.check for test in tests}, plan.alpha
        )
        outcomes, provenance = [], None
        for test, (_, result) in zip(tests, suite.run(out, execution), strict=True):
            outcomes.append(_judge(plan, test, suite, result))
            if result.verdict != NOT_RUN and (not provenance or test.name.endswith("order-1")):
                provenance = result.provenance

        provenance, device = provenance or Provenance(simulated=False), plan.device or name
        command = command or shlex.join(["slhlab", "evaluate", *words, "--out", str(out)])
        today, differences = date.today().isoformat(), changes(earlier, outcomes) if earlier else None
        ran, (verdict, summary) = [each for each in outcomes if each.ran], overall(outcomes)
        not_run = {each.name: each.summary for each in outcomes if not each.ran}
        whole = Result(
            title=f"Evaluation of {device}",
            verdict=verdict,
            summary=summary,
            coverage=Coverage.joined(
                [each.coverage for each in ran], f"{len(ran)} of {len(outcomes)} tests", not_run
            ),
            provenance=provenance,
            settings=settings,
            findings=[
                Evaluation(plan, device, today, command, provenance.simulated, about, outcomes, differences)
            ],
            facts={"Device": device, "Evaluator": plan.evaluator, "Date": today, "Level": plan.level},
        )
        whole.write(out)
        write_bytes(out / "junit.xml", junit(device, outcomes))
    return whole


def _about(experiment: Experiment) -> dict[str, str]:
    about, params = experiment.subject.description(), experiment.parameter_set
    if experiment.signs or experiment.subject.params:
        about |= {"Parameter set": params.label, "Standard": _STANDARDS[params.scheme]}
    if experiment.on_the_bench:
        return about | {"Noise": "that of the bench"}
    if not experiment.subject.offers(Traces):
        return about
    noise = f"{experiment.noise:g} toggles" if experiment.noise else "none"
    return about | {"Leakage model": str(experiment.leakage_model), "Noise": noise}


def _as_ours(remedy: str) -> str:
    """`evaluate` has the options of `tvla` that prepare a set."""
    return re.sub("`tvla (.*?)`", r"\1", remedy)


def _remedy(plan: Plan, doubt: Doubt) -> str:
    """A set has the traces that it has, and a level other than quick chooses their number."""
    more = (
        "capture more traces" if plan.set else "add --traces" if plan.level == "quick" else _MORE_THAN_A_LEVEL
    )
    return _REMEDIES.get(doubt.code, _as_ours(doubt.remedy)).replace("add --traces", more)


def _judge(plan: Plan, test: Test, suite: Suite, result: Result) -> Judged:
    cost, check = suite.costs.get(test.name), suite.checks[test.name]
    claimed = (
        bool(cost or (test.kind in plan.skip and Suite({"": test.check}).costs))
        if test.claimed is None
        else test.claimed
    )
    if test.may_be_idle and {doubt.code for doubt in result.doubts} == {"no-secret"}:
        return Judged(test.name, test.kind, False, NOT_RUN, result.doubts[0].seen, Coverage())
    if result.verdict == NOT_RUN:
        claimed &= not (isinstance(check, Impossible) and check.kind is NothingToTest)
        return Judged(test.name, test.kind, claimed, NOT_RUN, result.summary, result.coverage)
    doubts = [replace(each, remedy=_remedy(plan, each)) for each in result.doubts]
    result = replace(result, doubts=doubts, warnings=[*map(_as_ours, result.warnings)])
    if test.doubt and result.verdict.tone == "good":
        result = replace(result, verdict=INCONCLUSIVE, doubts=[test.doubt])
    details = {name: value for name, value in result.to_dict().items() if name in _DETAILS}
    details |= {"alpha": check.alpha} if isinstance(check, StatisticalCheck) else {}
    blocks = shown(test.kind, result) if result.verdict.tone in ("bad", "doubtful") else []
    amount = cost.amount if cost else ""
    return Judged(
        test.name,
        test.kind,
        claimed,
        result.verdict,
        result.summary,
        result.coverage,
        amount,
        details,
        blocks,
    )
