"""From a plan to the tests that apply, and the reasons why the others do not."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slhlab import analysis, slhdsa
from slhlab._settings import choose
from slhlab.capture import Experiment, Preparation, Source
from slhlab.capture.experiment_file import load_experiment
from slhlab.capture.field_inputs import OBSERVED, FieldInputs, params_of, read_fields
from slhlab.capture.recording import capture
from slhlab.capture.session import open_session
from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.doubts import Doubt
from slhlab.errors import InputError
from slhlab.evaluate.evaluation.plan import Plan
from slhlab.evaluate.faults import FaultCheck
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.evaluate.leakage.feeds import StoredTraces
from slhlab.evaluate.leakage.several_keys import tvla_with_keys
from slhlab.evaluate.leakage.specific import SpecificTest
from slhlab.evaluate.probing.check import ProbingCheck
from slhlab.evaluate.recovery import recover
from slhlab.evaluate.timing import TimingCheck
from slhlab.faults.source import Draws
from slhlab.faults.sources.levels import make_sources
from slhlab.report.result import Result
from slhlab.runner.workers import Execution
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.lookup import is_file
from slhlab.traces import TraceSet, load_labels

Run = Callable[[Path, Execution, float], Result]
"""It takes the test's folder, the workers, and the test's share of alpha."""

_QUICK_SAMPLES, _QUICK_TRACES = 100_000_000, (1000, 10_000)
_ATTACKED_TRACES = 1000
_INJECTIONS = {"quick": 200, "3": 2000, "4": 10_000}
_MOST_QUICK_CALLS = 2000  # of a signature that the quick level simulates once for each fault
_SECONDS = {"timing": 10, "probing": 200, "recovery": 30, "injection": 0.02}  # rough, on one core
_SECONDS_A_CALL = {"accel": 1e-5, "masked": 2e-5, "cpu": 5e-4, "own": 2e-3}  # of a faulted signature
_QUICK_FAULT_SECONDS = 300  # for all sweeps together


@dataclass(frozen=True)
class Step:
    """A test, or with `reason` one that does not apply. `doubt` stands against its pass."""

    name: str
    kind: str
    claimed: bool
    run: Run | None = None
    reason: str = ""
    amount: str = ""
    seconds: float = 0.0
    shares_alpha: bool = False
    doubt: Doubt | None = None


def _needed(plan: Plan, n_samples: int, n_tests: int) -> int:
    return analysis.plan(level=int(plan.level), n_samples=n_samples, alpha=plan.alpha / n_tests).traces


def steps_of_target(plan: Plan) -> list[Step]:
    names = ("target", "params", "seed", "noise", "leakage", "backend", "bench", "rtl", "firmware")
    base, _ = load_experiment(
        **{name: getattr(plan, name) for name in names if getattr(plan, name) is not None}
    )
    target, claims, real = base.subject, plan.claims, base.on_the_bench
    clean = replace(base, noise=0.0, leakage=None)
    if real:
        timing = Step("timing", "timing", bool(claims.timing), reason="it needs a simulated target")
    else:
        check = TimingCheck(clean, sized=True)
        timing = Step(
            "timing", "timing", claims.timing is not False, _plain(check.run), seconds=_SECONDS["timing"]
        )
    steps = [timing, *_t_tests(plan, base)]
    if target.masked and not real:

        def probe(out: Path, execution: Execution, alpha: float) -> Result:
            return ProbingCheck(clean, alpha=alpha, sized=True, usual_window=True).run(out, execution)

        amount = "first order, glitches and transitions"
        steps.append(
            Step("probing", "leakage", claims.order > 0, probe, "", amount, _SECONDS["probing"], True)
        )
    else:
        reason = "it needs a simulated netlist" if real else "the lab knows of no masks in this design"
        steps.append(Step("probing", "leakage", False, reason=reason))
    if target.signs:
        attack = partial(
            _recover, replace(base, traces=min(plan.traces or _ATTACKED_TRACES, _ATTACKED_TRACES))
        )
        steps.append(
            Step(
                "key-recovery",
                "recovery",
                claims.order > 0,
                attack,
                amount="one fresh key",
                seconds=_SECONDS["recovery"],
            )
        )
    else:
        steps.append(Step("key-recovery", "recovery", False, reason="the design is not a whole signer"))
    return [*steps, *_sweeps(plan, base)]


def _plain(run: Callable[[Path, Execution], Result]) -> Run:
    return lambda out, execution, _alpha: run(out, execution)


def _t_tests(plan: Plan, base: Experiment) -> Iterator[Step]:
    windows = {"signing" if base.subject.signs else "run": plan.window or base.window}
    if base.subject.signs and not base.subject.is_physical:
        windows = {"key-load": "key-load"} | windows
    most_tests = 2 * len(windows) * plan.fixed_keys + 2 * plan.fixed_keys
    for phase, window in windows.items():
        with open_session(Source(experiment := replace(base, window=window))) as session:
            n_samples, seconds = session.device.n_samples, session.seconds_a_trace()
        quick = plan.traces or int(np.clip(round(_QUICK_SAMPLES // n_samples, -3), *_QUICK_TRACES))
        count = quick if plan.level == "quick" else _needed(plan, n_samples, most_tests)
        experiment, keys = replace(experiment, traces=count), plan.fixed_keys
        for order in (1, 2):
            yield Step(
                f"{phase}-order-{order}",
                "leakage",
                plan.claims.order >= order,
                partial(_with_keys, experiment, keys, order),
                amount=f"{keys} fixed keys, {count:,} traces each",
                seconds=1.5 * seconds * count * keys,  # the controls too
                shares_alpha=True,
            )
    if base.subject.signs and not base.subject.is_physical:
        run = partial(_leakage, replace(experiment, schedule="profile"), 1, SpecificTest())
        claimed = plan.claims.order > 0
        yield Step(
            "specific", "leakage", claimed, run, "", f"{count:,} traces", (seconds + 1e-3) * count, True
        )
    else:
        reason = (
            "capture a profile set, and evaluate that" if base.subject.signs else "it is not a whole signer"
        )
        yield Step("specific", "leakage", False, reason=reason)


def _with_keys(
    experiment: Experiment, keys: int, order: int, out: Path, execution: Execution, alpha: float
) -> Result:
    return tvla_with_keys(experiment, keys, out, execution, order=order, alpha=alpha).as_result()


def _leakage(
    traces: Experiment | StoredTraces,
    order: int,
    test: SpecificTest | None,
    out: Path,
    execution: Execution,
    alpha: float,
) -> Result:
    return LeakageCheck(traces, order, alpha, test).run(out, execution)


def _recover(base: Experiment, out: Path, execution: Execution, _alpha: float) -> Result:
    """The key follows from the seed, so that the run repeats. The attack is never given it."""
    params, profile = base.parameter_set, None
    key = slhdsa.keygen(params, Draws(base.seed, "evaluation").take(3 * params.n))
    victim = capture(replace(base, schedule="one-key", key=key), out / "victim.zarr", execution).path
    if base.on_the_bench:
        profile = capture(replace(base, schedule="profile"), out / "profile.zarr", execution).path
    sources: dict[str, Any] = {"rtl": base.rtl, "firmware": base.firmware}
    sources = {"target": base.target} if is_file(base.target) else sources
    return recover(victim, profile, out, trials=0, **sources).as_result()


def _sweeps(plan: Plan, base: Experiment) -> Iterator[Step]:
    target, params, count = base.subject, base.parameter_set, _INJECTIONS[plan.level]
    own = is_file(base.target)
    for name in plan.claims.faults:
        choose("claimed countermeasure", name, ["own"] if own else tuple(countermeasures_at("rtl")))
    options: dict[str, Any] = {"target": str(base.target), "rtl": base.rtl, "firmware": base.firmware}
    slow = target.signs and plan.level == "quick" and signing_hash_calls(params) > _MOST_QUICK_CALLS
    if target.signs and not own:
        options["params"] = params = replace(params, h=2, d=2, a=2, k=2) if slow else params
    names, each = ["own"] if own else tuple(countermeasures_at("rtl")), _SECONDS["injection"]
    if target.signs:
        each = signing_hash_calls(params) * _SECONDS_A_CALL["own" if own else target.name]
    if plan.level == "quick":
        count = min(count, round(_QUICK_FAULT_SECONDS / len(names) / each / 10) * 10)
    for name in names:
        step = Step(f"faults-{name}", "faults", name in plan.claims.faults)
        if base.on_the_bench:
            yield replace(step, reason="glitches need settings for your board: run `slhlab faults sweep`")
        elif slow and own:
            yield replace(step, reason="a whole signature is too long for the quick level")
        else:
            level = "rtl" if target.signs else "gate"
            sources = make_sources(level, ["none" if own else name], seed=plan.seed, **options)
            yield replace(
                step,
                run=_plain(FaultCheck(sources, count).run),
                amount=f"{count:,} bit flips" + f" in {params.name}" * target.signs,
                seconds=count * each,
            )


def steps_of_set(plan: Plan, traces: TraceSet) -> list[Step]:
    claims, steps = plan.claims, Preparation(align=plan.align)
    seconds, amount = traces.n_traces * traces.n_samples / 5e7, f"{traces.n_traces:,} traces"
    doubt = None
    if plan.level != "quick" and traces.n_traces < (needed := _needed(plan, traces.n_samples, 3)):
        doubt = Doubt(
            "few-traces", f"level {plan.level} takes {needed:,} traces, and the set has fewer", "capture more"
        )
    found = [Step("timing", "timing", bool(claims.timing), reason="it needs a simulated target")]
    keys, reason = None, "the set has no labels"
    with suppress(InputError):
        keys = FieldInputs(traces, plan.params).n_keys
    is_profile = bool(keys and keys > 0.9 * traces.n_traces)
    try:
        labels = load_labels(traces, plan.labels, plan.label_field)
    except InputError as error:
        if plan.labels or plan.label_field:
            raise
        labels, reason = None, str(error)
    for order in (1, 2):
        step = Step(f"order-{order}", "leakage", claims.order >= order, reason=reason)
        if labels is not None:
            run = partial(_leakage, StoredTraces(traces, labels, preparation=steps), order, None)
            step = Step(step.name, step.kind, step.claimed, run, "", amount, seconds, True, doubt)
        found.append(step)
    if is_profile:
        stored = StoredTraces(traces, preparation=steps, params=params_of(traces, plan.params))
        run = partial(_leakage, stored, 1, SpecificTest())
        found.append(
            Step("specific", "leakage", claims.order > 0, run, "", amount, 10 * seconds, True, doubt)
        )
    else:
        found.append(
            Step("specific", "leakage", False, reason="it needs a random key in each trace, as a field")
        )
    found.append(Step("probing", "leakage", False, reason="it needs a simulated netlist"))
    step = Step("key-recovery", "recovery", False, reason="it needs one key, and the public inputs as fields")
    with suppress(InputError):
        roots = read_fields(traces, OBSERVED, params_of(traces, plan.params).n)["pk_root"]
        if (roots == roots[0]).all():

            def attack(out: Path, _execution: Execution, _alpha: float) -> Result:
                options: dict[str, Any] = {
                    "params": plan.params,
                    "channel": plan.channel,
                    "preparation": steps,
                }
                return recover(traces.path, None, out, trials=0, **options).as_result()

            step = Step(step.name, step.kind, claims.order > 0, attack, "", amount, _SECONDS["recovery"])
    return [*found, step, Step("faults", "faults", bool(claims.faults), reason="traces hold no signatures")]
