"""What a pass of fixed against random still needs: the same test of each secret, with all else held.

A random public input hides a secret as a mask would, as in `key ^ nonce`, and SK.prf is random too.
"""

from collections.abc import Callable
from dataclasses import replace

from slhlab._progress import note
from slhlab.capture import Experiment
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method
from slhlab.evaluate.leakage.result import TvlaResult
from slhlab.report.coverage import Coverage
from slhlab.report.result import LEAKS, PASSES, leak_verdict

BLIND = {"masks-off", "blind-test", "hidden-secret"}
"""The doubts which say that these inputs hide the secret from the test."""
_VALUES = {"zero": (None, 2), "drawn": ("random", 4)}  # the fixed key, and the divisor of the traces
_FEWEST_TRACES = 200
_SHARE_OF_ALPHA = 0.1  # on top of the usual test's, whose critical value stays the published one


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
    """One experiment for each secret and window."""
    if not experiment.signs:
        return {"held": replace(experiment, schedule="held")}
    windows = {"key-load": ["key-load"], "all": ["key-load", "first-prf"]}
    return {
        f"{schedule}-{window}": replace(experiment, schedule=schedule, window=window)
        for window in windows.get(experiment.setup.window.name, ["first-prf"])
        for schedule in ("held", "held-prf")
    }


def follow_up(
    result: TvlaResult, alpha: float, run: Callable[[Experiment, str, float], TvlaResult]
) -> TvlaResult:
    """`run` tests an experiment, in a folder of the given name and at the given alpha."""
    experiment = result.repeatable
    if not experiment or result.assessment.n_over:
        return result
    # A key load that leaves SK.seed alone may still handle SK.prf.
    settled = BLIND | {"no-secret"} if experiment.setup.window.name == "key-load" else BLIND
    if any(doubt.code not in settled for doubt in result.doubts):
        return result
    groups, done, passed = _groups(experiment), {}, []
    alpha *= _SHARE_OF_ALPHA / len(groups) / len(_VALUES)
    doubts, left_out = list(result.doubts), {}
    for group, held in groups.items():
        secrets, pair = ", ".join(held.secrets), []
        for values, (key, divisor) in _VALUES.items():
            note(f"Before a pass: {secrets}, with the other inputs held at {values} values")
            traces, name = max(_FEWEST_TRACES, held.n_traces // divisor), f"{group}-{values}"
            done[name] = found = run(replace(held, fixed_key=key, traces=traces), name, alpha)
            if found.verdict == LEAKS:
                return _leak(replace(result, follow_ups=done), found, secrets)
            pair.append(found)
        # One set of values that hides the secret does no harm, if the other does not.
        excused = BLIND | {"no-secret"} if any(each.verdict == PASSES for each in pair) else set()
        standing = [doubt for each in pair for doubt in each.doubts if doubt.code not in excused]
        if held.schedule == "held-prf" and {doubt.code for doubt in standing} == {"no-secret"}:
            left_out[secrets] = "nothing in the window follows it"
        elif standing:
            doubts.append(
                replace(standing[0], seen=f"for {secrets} with the inputs held, {standing[0].seen}")
            )
        else:
            passed.append(pair[0].coverage)
            if held.schedule == "held" and held.setup.window == experiment.setup.window:
                doubts = [doubt for doubt in doubts if doubt not in result.doubts]

    joined = Coverage.joined([result.coverage, *passed], result.coverage.extent, left_out)
    summary = result.summary
    if not doubts:
        summary = f"{result.assessment.summary()} With the public inputs held it found no leak either."
    elif not result.doubts:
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
