"""From a plan to its tests. Each check says for itself whether it can run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from slhlab import analysis
from slhlab._settings import choose
from slhlab.capture import Experiment, Preparation, Source
from slhlab.capture.field_inputs import FieldInputs, params_of
from slhlab.capture.recorded import Sources
from slhlab.capture.session import open_session
from slhlab.catalog.countermeasures import COUNTERMEASURES
from slhlab.doubts import Doubt
from slhlab.errors import InputError, Unavailable
from slhlab.evaluate.check import Check, Impossible
from slhlab.evaluate.evaluation.plan import Plan
from slhlab.evaluate.faults import SweepCheck
from slhlab.evaluate.leakage.check import LeakageCheck
from slhlab.evaluate.leakage.feeds import StoredTraces
from slhlab.evaluate.leakage.several_keys import SeveralKeysCheck
from slhlab.evaluate.leakage.specific import SpecificTest
from slhlab.evaluate.probing.check import ProbingCheck
from slhlab.evaluate.recovery.attack import RecoveryCheck
from slhlab.evaluate.recovery.fresh_key import FreshKeyCheck
from slhlab.evaluate.timing import TimingCheck
from slhlab.faults.levels import target_sources
from slhlab.faults.sweep.result import FEWEST_INJECTIONS
from slhlab.report.result import Result
from slhlab.slhdsa import Params
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.capabilities import HashCalls, Registers, Traces, Verifies
from slhlab.targets.faulting import INSTRUCTION, Faults
from slhlab.targets.window import FIRST_CHAINS
from slhlab.traces import TraceSet, load_labels

_QUICK_SAMPLES, _QUICK_TRACES = 100_000_000, (1000, 10_000)
_QUICK_CYCLES, _FEWEST_TRACES = 20_000_000_000, 200
_LEAVES_CYCLES = 400
_LONG_CHAINS = 100_000  # cycles, as in software, where the sums of each view take hundreds of MB
_ATTACKED_TRACES, _ATTACKED_CALLS = 1000, 3000  # of a signer, and of a hash unit
_INJECTIONS = {"quick": 200, "3": 2000, "4": 10_000}
_MOST_QUICK_CALLS = 5000  # of a signature that the quick level simulates once for each fault
_QUICK_FAULT_SECONDS = 300  # for all sweeps together
_OWN = "own"  # the name of the countermeasure that a user's design brings


@dataclass(frozen=True)
class Test:
    """A check, under its name in the report.

    Attributes:
        claimed: Whether it backs a claim. None means that it does wherever it can run.
        doubt: What stands against its pass, whatever it finds.
        may_be_idle: Whether a design may well do no work on a secret in its window.
    """

    name: str
    kind: str
    claimed: bool | None
    check: Check[Result]
    doubt: Doubt | None = None
    may_be_idle: bool = False


def _needed(plan: Plan, n_samples: int, n_tests: int) -> int:
    return analysis.plan(level=int(plan.level), n_samples=n_samples, alpha=plan.alpha / n_tests).traces


def tests_of_target(plan: Plan, base: Experiment) -> Iterator[Test]:
    """`base` has the plan's settings, but for its number of traces and its window."""
    first_order, clean = None if plan.claims.order else False, replace(base, noise=0.0, leakage=None)
    if not (base.subject.offers(Traces) or base.on_the_bench):  # a verifier, which has no secrets
        yield from _sweeps(plan, base)
        return
    yield Test("timing", "timing", plan.claims.timing, TimingCheck(clean))
    yield from _t_tests(plan, base)
    unmasked = Impossible("the lab knows of no masks in this design")
    probing = ProbingCheck(clean if _shows_its_phases(base) else replace(clean, window=plan.window))
    yield Test("probing", "leakage", first_order, probing if base.subject.masked else unmasked)
    most = _ATTACKED_CALLS if base.is_of_one_call else _ATTACKED_TRACES
    attacked = replace(base, traces=min(plan.traces or most, most))
    yield Test("key-recovery", "recovery", first_order, FreshKeyCheck(attacked))
    yield from _sweeps(plan, base)


def _t_tests(plan: Plan, base: Experiment) -> Iterator[Test]:
    signs = base.signs and not base.is_of_one_call
    windows = {"signing" if signs else "run": plan.window}
    if _shows_its_phases(base) and base.subject.offers(Registers):
        windows = {"key-load": "key-load", **windows}
    first_order = None if plan.claims.order else False
    for phase, window in windows.items():
        experiment = _sized(plan, replace(base, window=window))
        for order in (1, 2):
            check, claimed = SeveralKeysCheck(experiment, plan.fixed_keys, order), plan.claims.order >= order
            yield Test(f"{phase}-order-{order}", "leakage", claimed, check, may_be_idle=phase == "key-load")
    profile = replace(experiment, schedule="profile", window=plan.window or _first_leaves(base))
    yield Test("specific", "leakage", first_order, LeakageCheck(profile, test=SpecificTest()))
    if _shows_its_phases(base):
        yield _chains(plan, replace(base, schedule="profile", window=str(FIRST_CHAINS)), first_order)
    elif signs:
        unfound = Impossible("the lab cannot tell when this signer works on its WOTS+ chains")
        yield Test("specific-wots", "leakage", first_order, unfound)


def _shows_its_phases(experiment: Experiment) -> bool:
    return experiment.signs and experiment.subject.get(HashCalls).shows_its_phases


def _sized(plan: Plan, experiment: Experiment, cycles_before: int = 0) -> Experiment:
    """With the level's number of traces. The quick level takes fewer of a window that lies far in."""
    with open_session(Source(experiment)) as session:
        n_samples = session.device.n_samples
    if plan.level != "quick":
        return replace(experiment, traces=_needed(plan, n_samples, 6 * plan.fixed_keys))
    usual = np.clip(round(_QUICK_SAMPLES // n_samples, -3), *_QUICK_TRACES)
    affordable = max(_FEWEST_TRACES, round(_QUICK_CYCLES // (cycles_before + 1), -2))
    return replace(experiment, traces=plan.traces or int(min(usual, affordable)))


def _first_leaves(base: Experiment) -> str | None:
    """A window in which FORS secrets are not only made, but hashed into leaves too."""
    target = base.subject
    if not (base.signs and target.offers(Registers) and target.get(HashCalls).has_a_schedule):
        return None
    calls = target.get(Registers).inspector(base.setup).timeline.calls
    return (
        f"0:{calls[-1].stop + max(_LEAVES_CYCLES, 2 * (calls[-1].stop - calls[-1].start))}" if calls else None
    )


def _chains(plan: Plan, experiment: Experiment, claimed: bool | None) -> Test:
    """A target that takes any parameter set signs with small trees, which leaves its chains as they are."""
    if not experiment.subject.params:
        experiment = replace(experiment, params=_small(experiment.parameter_set))
    try:
        if experiment.on_the_bench:
            raise Unavailable("it needs a simulated target")
        timeline = experiment.subject.get(Registers).inspector(experiment.setup).timeline
        test = SpecificTest(by="value" if timeline.n_cycles > _LONG_CHAINS else "all")
        check: Check[Result] = LeakageCheck(_sized(plan, experiment, timeline.start), test=test)
    except Unavailable as reason:
        check = Impossible(str(reason))
    except InputError as reason:  # the chains are there, but the lab cannot find them
        check, claimed = Impossible(str(reason)), claimed is None
    return Test("specific-wots", "leakage", claimed, check)


def _small(params: Params) -> Params:
    return replace(params, h=2, d=2, a=2, k=2)


def _sweeps(plan: Plan, base: Experiment) -> Iterator[Test]:
    target, claimed = base.subject, plan.claims.faults
    builds = target.get(Faults).countermeasures(target.get(Faults).levels[0]) if target.offers(Faults) else ()
    if claimed is None:
        redundant = [each.name for each in COUNTERMEASURES if each.redundant and each.name in builds]
        claimed = (redundant if builds else [_OWN]) if base.signs or target.offers(Verifies) else []
    for name in claimed:
        choose("claimed countermeasure", name, builds or [_OWN])
    for name in builds or [_OWN]:
        try:
            check: Check[Result] = _sweep(plan, base, name if builds else "none", len(builds) or 1)
        except Unavailable as reason:
            waiver = "; or claim nothing of faults, with faults = [] under a plan's [claims]"
            check = Impossible(f"{reason}{waiver if name in claimed else ''}")
        yield Test(f"faults-{name}", "faults", name in claimed, check)
    if target.offers(Faults) and (faults := target.get(Faults)).levels[0] == INSTRUCTION:
        for operation in faults.operations(INSTRUCTION)[1:]:
            sources = target_sources(target, faults, None, ["none"], seed=plan.seed, operation=operation)
            yield Test(f"faults-{operation}", "faults", _OWN in claimed, SweepCheck(sources))
    elif target.offers(Faults) and base.signs and faults.levels[0] == "gate":
        with suppress(Unavailable):  # if it has no alarm. No claim is about two faults
            sources = target_sources(target, faults, None, ["none"], seed=plan.seed, after="auto")
            if faults.is_a_unit or plan.level != "quick":
                yield Test("faults-pairs", "faults", False, SweepCheck(sources))


def _sweep(plan: Plan, base: Experiment, countermeasure: str, n_sweeps: int) -> SweepCheck:
    if base.on_the_bench:
        raise Unavailable("glitches need settings for your board: run `slhlab faults sweep`")
    target, count, params = base.subject, _INJECTIONS[plan.level], base.parameter_set if base.signs else None
    faults = target.get(Faults)
    if faults.levels[0] == INSTRUCTION:  # which chooses its own faults, at the program's full size
        every = plan.level == "4"
        return SweepCheck(
            target_sources(target, faults, None, [countermeasure], seed=plan.seed, exhaustive=every)
        )
    if (
        params
        and _shows_its_phases(base)
        and plan.level == "quick"
        and signing_hash_calls(params) > _MOST_QUICK_CALLS
    ):
        if target.params:
            raise Unavailable("a whole signature is too long for the quick level: take --level 3")
        params = _small(params)
    (source,) = target_sources(target, faults, None, [countermeasure], seed=plan.seed, params=params)
    if faults.is_a_unit:  # which chooses its own faults too
        return SweepCheck([source])
    if plan.level == "quick":
        count = min(count, round(_QUICK_FAULT_SECONDS / n_sweeps / source.seconds_each() / 10) * 10)
    return SweepCheck([source], max(FEWEST_INJECTIONS, faults.at_once if params else 0, count))


def tests_of_set(plan: Plan, traces: TraceSet) -> Iterator[Test]:
    claims, steps, doubt = plan.claims, Preparation(align=plan.align), None
    first_order, exclude = None if claims.order else False, bool(plan.exclude_outliers)
    if plan.level != "quick" and traces.n_traces < (needed := _needed(plan, traces.n_samples, 3)):
        seen = f"level {plan.level} takes {needed:,} traces, and the set has fewer"
        doubt = Doubt("few-traces", seen, "capture more")
    yield Test("timing", "timing", claims.timing, Impossible("it needs a simulated target"))
    try:
        labelled = StoredTraces(
            traces,
            load_labels(traces, plan.labels, plan.label_field, order=plan.label_order),
            preparation=steps,
            exclude_outliers=exclude,
            params=plan.params,
        )
        checks: list[Check[Result]] = [LeakageCheck(labelled, order) for order in (1, 2)]
    except InputError as error:
        if plan.labels or plan.label_field:
            raise
        checks = [Impossible(str(error))] * 2
    for order, check in enumerate(checks, 1):
        yield Test(f"order-{order}", "leakage", claims.order >= order, check, doubt)

    check = Impossible("it needs a random key in each trace, as a field")
    with suppress(InputError):
        if FieldInputs(traces, plan.params).n_keys > 0.9 * traces.n_traces:
            profile = StoredTraces(traces, None, Sources(), steps, exclude, params_of(traces, plan.params))
            check = LeakageCheck(profile, test=SpecificTest())
    yield Test("specific", "leakage", first_order, check, doubt)
    yield Test("probing", "leakage", first_order, Impossible("it needs a simulated netlist"))
    attack = RecoveryCheck(traces.path, trials=0, params=plan.params, channel=plan.channel, preparation=steps)
    yield Test("key-recovery", "recovery", first_order, attack)
    yield Test("faults", "faults", bool(claims.faults), Impossible("traces hold no signatures"))
