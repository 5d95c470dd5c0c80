"""What a pass of fixed against random still needs: the same test of each secret, with all else held.

A random public input hides a secret as a mask would, as in `key ^ nonce`, and SK.prf is random too.
"""

from collections.abc import Callable
from dataclasses import replace

from slhlab._progress import note, show_step
from slhlab.capture import Experiment
from slhlab.doubts import Doubt
from slhlab.errors import SlhlabError
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.report.coverage import Coverage
from slhlab.report.result import LEAKS, PASSES, leak_verdict
from slhlab.targets.capabilities import HashCalls, Registers

BLIND = {"masks-off", "blind-test", "hidden-secret"}
"""The doubts which say that these inputs hide the secret from the test."""
_FIRST_CALLS = {"held": "PRF", "held-prf": "PRF_msg"}
_DIVISORS = (2, 4)  # of the traces, for the two runs of each secret
_FEWEST_TRACES = 200
_SHARE_OF_ALPHA = 0.1  # on top of the usual test's, whose critical value stays the published one

Run = Callable[[Experiment, str, float], TvlaResult]
"""Tests an experiment, in a folder of the given name and at the given alpha."""


def repeatable(measurement: Measurement, method: Method) -> Experiment | None:
    """The experiment, if its target is at hand, and a signer shows where its outputs begin."""
    experiment, simulated = measurement.experiment, measurement.provenance.simulated
    if not (experiment and measurement.of_target and measurement.own_classes and method.any_window):
        return None
    if experiment.schedule != "fixed-vs-random" or not (simulated or measurement.live):
        return None
    if not experiment.subject.has_public_inputs or (experiment.signs and not measurement.inspector):
        return None
    jitters = experiment.leakage_model.jitter or experiment.leakage_model.trigger_jitter
    return replace(experiment, leakage=None) if jitters and not measurement.live else experiment


def _groups(experiment: Experiment) -> dict[str, Experiment]:
    """One experiment for each secret, in the key load and in the first calls, as far as the window has those.

    Later on, held inputs would show every public value that follows from the key.
    """
    if experiment.is_of_one_call or not experiment.signs:
        return {"held": replace(experiment, schedule="held")}
    window, found = experiment.setup.window, dict[str, tuple[str, str]]()
    if window.name in ("key-load", "all") and (calls := experiment.subject.get(HashCalls)).shows_its_phases:
        sk_prf_load = calls.sk_prf_load
        found |= {"held-key-load": ("held", "key-load"), "held-prf-key-load": ("held-prf", sk_prf_load)}
    if window.name.partition(":")[0] not in ("key-load", "first-chains", "function"):
        found |= {"held": ("held", "first-prf"), "held-prf": ("held-prf", "first-prf")}
    return {
        name: replace(experiment, schedule=schedule, window=own) for name, (schedule, own) in found.items()
    }


def _runs(held: Experiment, group: str, alpha: float, run: Run) -> dict[str, TvlaResult]:
    """Two runs, unless the first leaks. Zeros and ones give most contrast, if the design takes them."""
    found: dict[str, TvlaResult] = {}
    for values, key in {"zeros": None, "ones": held.ones, "drawn": "random"}.items():
        show_step(f"Testing {', '.join(held.secrets)} with the other inputs held ({values})")
        traces, name = max(_FEWEST_TRACES, held.n_traces // _DIVISORS[len(found)]), f"{group}-{values}"
        try:
            found[name] = run(replace(held, fixed_key=key, traces=traces), name, alpha / len(_DIVISORS))
        except SlhlabError as error:
            if held.signs or values == "drawn":
                raise
            note(f"The design does not take {values}: {error}")
            continue
        if found[name].verdict == LEAKS or len(found) == len(_DIVISORS):
            break
    return found


def _shows(experiment: Experiment, function: str) -> bool:
    calls = experiment.subject.get(Registers).inspector(experiment.setup).timeline.calls
    return any(call.function == function for call in calls)


def _with_sk_prf(result: TvlaResult, experiment: Experiment, alpha: float, run: Run) -> TvlaResult:
    """A hardware signer that leaks SK.seed is told about SK.prf too, which takes another way through it."""
    held = _groups(experiment)["held-prf"]
    if experiment.setup.window.start or not _shows(held, "PRF_msg"):
        return result
    runs = _runs(held, "held-prf", alpha * _SHARE_OF_ALPHA, run)
    if not (found := [each for each in runs.values() if each.verdict in (LEAKS, PASSES)]):
        return result
    said = "leaks too" if found[-1].verdict == LEAKS else "showed no leak"
    coverage = Coverage.joined([result.coverage, found[-1].coverage], result.coverage.extent, {})
    return replace(
        result,
        summary=f"{result.summary} With the other inputs held, SK.prf {said}.",
        coverage=replace(coverage, share=result.coverage.share),
        follow_ups=runs,
    )


def follow_up(result: TvlaResult, alpha: float, run: Run) -> TvlaResult:
    experiment = result.repeatable
    if not experiment:
        return result
    signs = experiment.signs and not experiment.is_of_one_call
    driven = signs and not experiment.subject.get(HashCalls).shows_its_phases
    if result.assessment.n_over:
        return _with_sk_prf(result, experiment, alpha, run) if driven and result.verdict == LEAKS else result
    # A key load that leaves SK.seed alone may still handle SK.prf, and so may a driver that ends with R.
    settled = BLIND | {"no-secret"} if driven or experiment.setup.window.name == "key-load" else BLIND
    if any(doubt.code not in settled for doubt in result.doubts):
        return result
    groups, done, passed = _groups(experiment), dict[str, TvlaResult](), []
    doubts, left_out = list(result.doubts), {}
    if signs and (window := experiment.setup.window).stop:
        try:
            first_calls = experiment.subject.get(Registers).inspector(groups["held"].setup)
            groups = groups if window.start < first_calls.n_samples else {}
        except SlhlabError as error:
            seen = "SK.prf, and what random public inputs hide, cannot be tested without the first PRF call"
            groups, doubts = {}, [*doubts, Doubt("no-follow-up", seen, str(error))]
    for group, function in _FIRST_CALLS.items() if driven and groups else ():
        if not _shows(held := groups[group], function):
            seen = (
                f"no register shows the output of a first {function} call, even with any masks off, so "
                f"{held.secrets[0]} cannot be told from what the signature publishes"
            )
            remedy = "have the driver wait for the first FORS secret, or test the hash unit alone"
            doubts.append(Doubt("no-follow-up", seen, remedy))
            del groups[group]
    if not groups:
        left_out["what random public inputs hide"] = "only the key load and the first calls have follow-ups"
    for group, held in groups.items():
        done |= (runs := _runs(held, group, alpha * _SHARE_OF_ALPHA / len(groups), run))
        secrets, pair = ", ".join(held.secrets), list(runs.values())
        if pair[-1].verdict == LEAKS:
            return _leak(replace(result, follow_ups=done), pair[-1], secrets)
        # One set of values that hides the secret does no harm, if the other does not.
        excused = BLIND | {"no-secret"} if any(each.verdict == PASSES for each in pair) else set()
        standing = [doubt for each in pair for doubt in each.doubts if doubt.code not in excused]
        if held.schedule == "held-prf" and {doubt.code for doubt in standing} == {"no-secret"}:
            left_out[secrets] = "nothing in the window follows it"
        elif standing:
            new = [doubt for doubt in standing if doubt.code not in {each.code for each in doubts}]
            doubts += [
                replace(each, seen=f"for {secrets} with the inputs held, {each.seen}") for each in new[:1]
            ]
        else:
            passed.append(pair[0].coverage)
            if held.schedule == "held" and held.setup.window == experiment.setup.window:
                doubts = [doubt for doubt in doubts if doubt not in result.doubts]

    joined = Coverage.joined([result.coverage, *passed], result.coverage.extent, left_out)
    summary = result.summary
    if done and not doubts:
        summary = f"{result.assessment.summary()} With the public inputs held it found no leak either."
    elif doubts and not result.doubts:
        summary = f"{summary.split('. ')[0]}. That is no verdict, for the reasons below."
    coverage = replace(joined, share=result.coverage.share)
    verdict = leak_verdict(False, doubts)
    return replace(
        result, verdict=verdict, summary=summary, coverage=coverage, doubts=doubts, follow_ups=done
    )


def _leak(result: TvlaResult, found: TvlaResult, secrets: str) -> TvlaResult:
    usual = result.assessment
    summary = (
        f"{secrets} leaks with the public inputs held, in the window {found.settings['window']}: "
        f"{found.summary} The usual test misses that, with |t| {usual.max_abs_t:,.2f}."
    )
    coverage = Coverage.joined([result.coverage, found.coverage], result.coverage.extent, {})
    coverage = replace(coverage, share=result.coverage.share)
    return replace(result, verdict=LEAKS, summary=summary, facts=found.facts, coverage=coverage, doubts=[])
