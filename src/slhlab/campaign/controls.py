"""The controls of a leakage test, and its noise sweep: whether a verdict can be trusted, and how far."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.planning import NoiseCurve, noise_for, traces_to_detect
from slhlab.analysis.statistics.verdict import LEAK, NO_LEAK, Assessment, judge
from slhlab.campaign.accumulate import Totals, next_milestone, trace_shards
from slhlab.campaign.method import Method, Statistic
from slhlab.campaign.origin import Origin
from slhlab.campaign.result import Control, TvlaResult
from slhlab.campaign.runner import run_shards
from slhlab.campaign.univariate import Univariate
from slhlab.capture import Source

_FIRST_LOOK = 100
_ALWAYS_AFFORDABLE = 2000  # traces
_SHARE_OF_THE_CAMPAIGN = 4
_CLEAR = 2  # times the critical value: enough to estimate the effect too
_NOISE_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_SIMULATED_SCALE = 10  # so that every target's sweep has the same steps, from 1 to 10,000 toggles


def add_controls(
    result: TvlaResult, statistic: Statistic, origin: Origin, method: Method, make: Callable[[], Statistic]
) -> None:
    assessment, experiment = result.assessment, origin.experiment
    if statistic.ready(shuffled=True):
        shuffled = Control.of(statistic.scores(shuffled=True), assessment.alpha, NO_LEAK)
        result.controls = {"shuffled_labels": shuffled} | result.controls
    _add_curve(result, experiment.label if experiment else "These traces", statistic, assessment, origin)
    if experiment and experiment.target == "masked" and experiment.masks:
        if origin.session or (origin.simulated and origin.timeline):
            _run_masks_off(result, origin, method, make)
        else:
            result.warnings.append(
                "the masks-off control was not run: capture with --masks off, and test that too"
            )
    result.warnings += [
        text for name, control in result.controls.items() if (text := control.warning(name, result.verdict))
    ]
    _check_clipping(result, origin)


def _run_masks_off(result: TvlaResult, origin: Origin, method: Method, make: Callable[[], Statistic]) -> None:
    """The same test on the same device, until it trips clearly or has cost its share of the campaign."""
    assert origin.experiment
    experiment, session = replace(origin.experiment, masks=False), origin.session
    assessment = result.assessment
    if assessment.order > 1:  # a secret in one share leaks in the mean, which higher orders do not look at
        method = Univariate()
        make = method.maker(origin)
    if experiment.schedule == "random-vs-random" and not method.needs_inputs:
        experiment = replace(experiment, schedule="fixed-vs-random")  # or there would be nothing to find
    source = Source(experiment, session.source.backend if session else None)
    most = min(assessment.n_traces, max(_ALWAYS_AFFORDABLE, assessment.n_traces // _SHARE_OF_THE_CAMPAIGN))
    job, totals = method.job(source, {"t": make}), Totals({"t": make})
    statistic: Statistic = totals.accumulators["t"]
    done, found = 0, None
    while done < most and not (found and found.max_abs_t > _CLEAR * found.critical_value):
        stop = min(most, max(_FIRST_LOOK, next_milestone(3 * done // 2)))
        shards, toolbox = trace_shards(origin.n_samples), session.toolbox if session else None
        label, ahead = "masks-off control, traces", origin.execution.threads
        run_shards(
            job, totals.add, shards, range(done, stop), origin.execution, label, toolbox=toolbox, ahead=ahead
        )
        done = stop
        if statistic.ready():
            found = judge(statistic.scores(), assessment.alpha)
    if found:
        result.controls["masks_off"] = Control(LEAK, found.n_traces, found.max_abs_t, found.critical_value)
        _add_curve(result, experiment.label, statistic, found, origin)


def _add_curve(
    result: TvlaResult, name: str, statistic: Statistic, found: Assessment, origin: Origin
) -> None:
    effect = statistic.effect(found)
    if effect is None:
        return
    model = origin.experiment.leakage_model if origin.experiment and origin.simulated else None
    present = origin.experiment.noise if origin.experiment and model else 0.0
    # A trace that is in neither class of a specific test still has to be captured.
    used = sum(found.counts) / found.n_traces

    def in_total(noise: float) -> NDArray[np.float64]:
        return math.sqrt(used) * effect(
            math.sqrt(max(0, noise**2 - present**2)) / (model.adc_step if model else 1)
        )

    hidden = noise_for(in_total, found.critical_value, found.n_traces)
    scale = _SIMULATED_SCALE if model else _scale(hidden)
    noises = [present, *(step * scale for step in _NOISE_STEPS if step * scale > present)]
    points = [
        (float(noise), traces_to_detect(in_total(noise), found.n_tests, found.alpha, found.order))
        for noise in noises
    ]
    curve = NoiseCurve(name, found.n_traces, [(n, traces) for n, traces in points if traces], hidden)
    result.noise_sweep.append(curve)
    result.noise_in_toggles = model is not None


def _scale(hidden: float | None) -> float:
    """A power of ten some way below the noise that hides the leak, for samples in an unknown unit."""
    return 10.0 ** (math.floor(math.log10(hidden)) - 1) if hidden else 1.0


def _check_clipping(result: TvlaResult, origin: Origin) -> None:
    """A modelled ADC's limits are known, and a few traces show whether they are reached."""
    if not (origin.session and origin.experiment and (bits := origin.experiment.leakage_model.adc_bits)):
        return
    traces = origin.session.source.acquire(origin.session.device, range(8)).traces
    if share := float(np.mean((traces == 0) | (traces == (1 << bits) - 1))):
        result.warnings.append(
            f"{share:.2%} of the samples lie at the ends of the ADC's range, where leaks are cut off"
        )
