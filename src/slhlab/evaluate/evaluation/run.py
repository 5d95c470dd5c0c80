"""Runs a plan's tests, each in a folder of its own, and writes one report of them all."""

import shlex
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

from slhlab._files import write_bytes
from slhlab._guard import claim_folder
from slhlab._progress import duration, note
from slhlab.errors import Unavailable
from slhlab.evaluate.evaluation.outcome import Outcome, changes, junit, overall, read_earlier
from slhlab.evaluate.evaluation.plan import Plan
from slhlab.evaluate.evaluation.report import Evaluation, shown
from slhlab.evaluate.evaluation.steps import Step, steps_of_set, steps_of_target
from slhlab.report.result import FILES, INCONCLUSIVE, NOT_RUN, Result
from slhlab.runner.checkpoint import refuse_other_results
from slhlab.runner.workers import Execution
from slhlab.targets.lookup import find_target
from slhlab.targets.provenance import Provenance
from slhlab.traces import open_traces

_DETAILS = ("max_abs_t", "critical_value", "detectable_effect", "controls", "doubts", "warnings")


def evaluate(
    plan: Plan,
    out: str | Path,
    execution: Execution | None = None,
    *,
    compare: Path | None = None,
    command: str | None = None,
) -> Result:
    """Write result.json, junit.xml and report.html into `out`. The same call again resumes each test.

    `compare` is an earlier evaluation's folder. `command` is what the report gives for repeating this one.
    """
    out, execution, earlier = Path(out), execution or Execution(), compare and read_earlier(compare)
    with ExitStack() as stack:
        traces = plan.set and stack.enter_context(open_traces(plan.set, channel=plan.channel))
        steps = steps_of_set(plan, traces) if traces else steps_of_target(plan)
        stack.enter_context(claim_folder(out, [*FILES, "junit.xml"], [plan.set, plan.labels]))
        refuse_other_results(out, "not_run")
        running = [step for step in steps if step.run and step.kind not in plan.skip]
        note(
            f"{len(running)} tests, which take about {duration(sum(step.seconds for step in running))} of "
            "CPU time:"
        )
        for step in running:
            note(f"  {step.name}" + f": {step.amount}" * bool(step.amount))
        alpha = plan.alpha / max(1, sum(step.shares_alpha for step in running))
        outcomes, provenance = [], None
        for step in steps:
            if step not in running:
                reason = "the plan skips it" if step.run else step.reason
                outcomes.append(Outcome(step.name, step.kind, step.claimed, step.claimed, NOT_RUN, reason))
                continue
            note(f"[{running.index(step) + 1}/{len(running)}] {step.name}")
            outcome, result = _run(step, out / step.name, execution, alpha)
            outcomes.append(outcome)
            if result and (not provenance or step.name.endswith("order-1")):
                provenance = result.provenance
        provenance = provenance or Provenance(simulated=False)
        device = plan.device or (plan.set.name if plan.set else find_target(str(plan.target)).name)
        words = [str(plan.set)] if plan.set else ["--target", str(plan.target)]
        command = command or shlex.join(["slhlab", "evaluate", *words, "--out", str(out)])
        today, differences = date.today().isoformat(), changes(earlier, outcomes) if earlier else None
        settings = {name: value for name, value in asdict(plan).items() if value not in (None, [])}
        whole = Result(
            f"Evaluation of {device}",
            *overall(outcomes),
            provenance,
            settings,
            [Evaluation(plan, device, today, command, provenance.simulated, outcomes, differences)],
            {"Device": device, "Evaluator": plan.evaluator, "Date": today, "Level": plan.level},
        )
        whole.write(out)
        write_bytes(out / "junit.xml", junit(device, outcomes))
    return whole


def _run(step: Step, out: Path, execution: Execution, alpha: float) -> tuple[Outcome, Result | None]:
    assert step.run
    try:
        result = step.run(out, execution, alpha)
    except Unavailable as reason:
        return Outcome(step.name, step.kind, step.claimed, True, NOT_RUN, str(reason)), None
    if step.doubt and result.verdict.tone == "good":
        result = replace(result, verdict=INCONCLUSIVE, doubts=[step.doubt])
    keys = result.to_dict()
    details = {name: keys[name] for name in _DETAILS if name in keys} | (
        {"alpha": alpha} if step.shares_alpha else {}
    )
    blocks = shown(step.kind, result) if result.verdict.tone in ("bad", "doubtful") else []
    outcome = Outcome(
        step.name, step.kind, step.claimed, True, result.verdict, result.summary, step.amount, details, blocks
    )
    return outcome, result
