"""The controls of a leakage test, and its noise sweep: whether a verdict can be trusted, and how far."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab.analysis.statistics.planning import NoiseCurve, noise_for, traces_to_detect
from slhlab.analysis.statistics.ttest import TTest
from slhlab.analysis.statistics.verdict import LEAK, NO_LEAK, Assessment, Scores, judge
from slhlab.capture import Experiment, Schedule, Source
from slhlab.capture.backends.simulated import Simulated
from slhlab.capture.device import OpaqueDevice
from slhlab.capture.experiment import FIXED_CLASS, HELD
from slhlab.capture.session import Session
from slhlab.doubts import Doubt
from slhlab.errors import InputError
from slhlab.evaluate.leakage.accumulate import Totals, next_milestone, trace_shards
from slhlab.evaluate.leakage.feeds import NAME_THEM
from slhlab.evaluate.leakage.findings import Control
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method, Statistic, within
from slhlab.evaluate.leakage.univariate import Univariate
from slhlab.runner.loop import run_shards
from slhlab.runner.workers import Execution
from slhlab.slhdsa import get_params
from slhlab.targets.capabilities import Traces

_FIRST_LOOK = 100
_ALWAYS_AFFORDABLE = 2000  # traces
_SHARE_OF_THE_CAMPAIGN = 4
_CLEAR = 2  # times the critical value: enough to estimate the effect too
_PAIRS = 3  # of traces that differ in one input alone
_NOISE_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_SIMULATED_SCALE = 10  # so that every target's sweep has the same steps, from 1 to 10,000 toggles


class Controls:
    """Runs the controls that apply. Its attributes hold what they showed."""

    def __init__(
        self,
        method: Method,
        statistic: Statistic,
        found: Assessment,
        measurement: Measurement,
        session: Session | None,
        execution: Execution,
    ) -> None:
        self._method, self._found, self._measurement = method, found, measurement
        self._session, self._execution = session, execution
        self._tested = method.tested[: max(0, measurement.secret_samples.stop - method.tested.start)]
        self.controls: dict[str, Control] = {}
        self.curves: list[NoiseCurve] = []
        self.doubts: list[Doubt] = []
        self.warnings: list[str] = []
        experiment = measurement.experiment
        self.noise_in_toggles = bool(experiment and measurement.provenance.simulated)

        if method.enough(statistic.counts(shuffled=True)):
            self._shuffled(Control.of(statistic.scores(shuffled=True), found.alpha, NO_LEAK))
        self.controls |= statistic.controls(found.alpha)
        self._add_curve(experiment.label if experiment else "These traces", statistic, found)
        if experiment and experiment.subject.masked and experiment.masks:
            self._masks_off(experiment)
        if not found.n_over:
            self._question_the_pass()
        self._check_clipping()

    def _shuffled(self, control: Control) -> None:
        self.controls["shuffled_labels"] = control
        if not control.passed:
            seen = (
                f"shuffled labels pass the critical value too ({control}), so the traces are not independent"
            )
            far_stronger = self._found.max_abs_t > _CLEAR * control.max_abs_t
            remedy = "look for drift and repeated traces with `slhlab info`, and capture again"
            self.doubts.append(Doubt("shuffled-labels", seen, remedy, "pass" if far_stronger else "both"))

    def _masks_off(self, experiment: Experiment) -> None:
        session, measurement = self._session, self._measurement
        if not (session or (measurement.provenance.simulated and measurement.inspector)):
            self.warnings.append(
                "the masks-off control was not run: capture with --masks off, and test that too"
            )
            return
        experiment = replace(experiment, masks=False)
        source = self._source(experiment, session)
        if ended := self._run("masks_off", source, session, self._found.n_traces):
            self._add_curve(experiment.label, *ended)

    def _question_the_pass(self) -> None:
        """A pass counts only if the test could have found a leak."""
        measurement, experiment = self._measurement, self._measurement.experiment
        if (public := self.controls.get("public_values")) and not public.passed:
            seen = f"the test did not even see the values that are recombined by design ({public})"
            self.doubts.append(Doubt("public-values", seen, "add --traces, or lower the noise"))
        if not self._found.max_abs_t and not measurement.of_target:
            seen = (
                "t is 0 at every sample, so the traces hold no signal, or both classes hold the same traces"
            )
            self.doubts.append(Doubt("no-signal", seen, "check the probe and --channel, with `slhlab info`"))
        schedule = measurement.settings.get("schedule")
        simulated, masks_off = measurement.provenance.simulated, self.controls.get("masks_off")
        if masks_off and masks_off.passed:
            return
        if schedule in (None, "fixed-vs-random") and not (simulated and measurement.of_target):
            self._question_the_parameter_set()
        if not (self._method.needs_inputs or (schedule in FIXED_CLASS and measurement.own_classes)):
            return  # the classes do not differ in the secret, so the run is a control itself

        if simulated and experiment and (measurement.of_target or self._session):
            doubt = None if self._method.needs_inputs else self._look_for_the_secret(experiment, masks_off)
            self.doubts += [doubt] if doubt else []
        elif simulated and measurement.provenance.sources:
            seen = "the traces come from other sources, so nothing shows that they hold work on the secret"
            self.doubts.append(Doubt("unknown-sources", seen, NAME_THEM))
        elif not (simulated or masks_off) and (
            not self._method.needs_inputs or measurement.provenance.backend == "board"
        ):
            self._look_for_work_on_the_key()
        if masks_off and not any(doubt.code == "no-secret" for doubt in self.doubts):
            seen = f"with its masks off the target showed no leak either ({masks_off}), so they are untested"
            self.doubts.append(Doubt("masks-off", seen, self._remedy))

    def _question_the_parameter_set(self) -> None:
        """With n = 24 or 32, random public inputs reach every column of Keccak's first round."""
        named, method = self._measurement.settings.get("params"), self._method
        if method.needs_inputs or method.order > 1 or self._measurement.settings.get("window") == "key-load":
            return
        with suppress(InputError):  # another tool's file may name anything
            if isinstance(named, str) and (params := get_params(named)).n > 16 and params.prf_on_keccak:
                seen = f"with n = {params.n}, random public inputs can hide even an unmasked SK.seed"
                remedy = "capture with --schedule held, or with --schedule profile for --specific all"
                self.doubts.append(Doubt("hidden-secret", seen, remedy))

    def _look_for_work_on_the_key(self) -> None:
        """With all else held, any trace of the key, or of an output of it, trips the test."""
        session, timeline = self._session, self._measurement.timeline
        if session:
            held = session.source.experiment
            source = self._source(held if held.schedule in HELD else replace(held, schedule="held"), session)
            ended = self._run("held_inputs", source, session, max(self._found.n_traces, 2 * _FIRST_LOOK))
            if ended and ended[1].n_over:
                if isinstance(session.device, OpaqueDevice):
                    self._look_before_the_window(source, session.device, ended[1].n_traces)
                return
            seen = "with all other inputs held, the traces do not follow the key either"
            remedy = "check the probe, and that the samples reach the end of a hash call on the key"
        elif timeline and any(name in ("Key load", "FORS") for name, _, _ in timeline.phases):
            return
        else:
            seen = "nothing shows that these traces hold work on the key"
            remedy = "run `slhlab tvla` on the bench itself, which adds a control with the inputs held"
        self.doubts.append(Doubt("no-secret", seen, remedy))

    def _look_before_the_window(self, held: Source, device: OpaqueDevice, n_traces: int) -> None:
        """All that comes after the key's first use follows the key too, and would trip the held control."""
        test = TTest()
        with progress("before-window control, traces", n_traces) as advance:
            for each in map(held.schedule.__getitem__, range(n_traces)):
                if not (trace := device.acquire_before([each], advance)).size:
                    self.warnings.append(
                        "this scope cannot show that the trigger precedes the key's first use"
                    )
                    return
                test.update(trace, np.array([each.label], np.uint8))
        control = self.controls["before_window"] = Control.of(Scores.of(test), self._found.alpha, NO_LEAK)
        if not control.passed:
            seen = f"the work on the key began before the window ({control}), which may hold only its results"
            remedy = "raise the trigger just before the first PRF call, and begin the --window there"
            self.doubts.append(Doubt("no-secret", seen, remedy))

    @property
    def _remedy(self) -> str:
        """For a test that is blind to the unmasked secret. Toggles tell few fixed keys from random ones."""
        chosen = set(self._measurement.settings.get("fixed_key", "0")) != {"0"}
        if (experiment := self._measurement.experiment) and not experiment.signs:
            return "use --flip-flops all, or add --traces"
        return f"use {'the default fixed key or ' if chosen else ''}--specific all, or add --traces"

    def _look_for_the_secret(self, experiment: Experiment, masks_off: Control | None) -> Doubt | None:
        """A simulator is exact: changing one input alone shows which samples depend on it."""
        own, schedule = self._measurement.of_target, Schedule(experiment)
        if own and not masks_off and (experiment.noise or self._found.order > 1):
            source = self._source(replace(experiment, noise=0.0), None)
            ended = self._run("plain", source, None, max(self._found.n_traces, 2 * _FIRST_LOOK))
            if ended and ended[1].n_over:
                return None
        inputs = [
            schedule.varied(i, i + a, i + b) for i in range(_PAIRS) for a, b in ((0, 0), (9, 0), (0, 9))
        ]
        if own:
            target = experiment.subject.get(Traces)
            simulator = self._measurement.inspector or target.simulator(experiment.setup, target.engines[0])
            traces = self._method.observe(simulator, inputs, self._measurement.samples_per_cycle)
        else:
            assert self._session
            traces = self._session.device.acquire(inputs, lambda _: None)[
                :, self._tested.start : self._tested.stop
            ]
        by_secret, by_masks = ((traces[0::3] != traces[other::3]).any(axis=0) for other in (1, 2))
        if not by_secret.any():
            window, example = experiment.setup.window, "first-prf" if experiment.signs else "all"
            seen = f"nothing that was tested in the window {window} changes when the secret does"
            return Doubt("no-secret", seen, f"choose a --window that holds work on it, such as {example}")
        if own and not masks_off and (by_secret & ~by_masks).any():
            seen = (
                "the window holds work on the unmasked secret, yet this test does not see it even without "
                "noise: too few traces, or random public inputs, hide it in both classes"
            )
            return Doubt("blind-test", seen, self._remedy)
        return None

    def _source(self, experiment: Experiment, session: Session | None) -> Source:
        if experiment.schedule == "random-vs-random" and not self._method.needs_inputs:
            experiment = replace(experiment, schedule="fixed-vs-random")  # or there would be nothing to find
        return Source(experiment, session.source.backend if session else Simulated(experiment, quietly=True))

    def _run(
        self, name: str, source: Source, session: Session | None, most: int
    ) -> tuple[Statistic, Assessment] | None:
        """The same test on other traces, until it trips clearly or has cost its share of the campaign."""
        # A secret in one share leaks in the mean, which higher orders do not look at.
        method = self._method if self._found.order == 1 else Univariate()
        makers = {"t": method.maker(self._measurement)}
        share = max(_ALWAYS_AFFORDABLE, self._found.n_traces // _SHARE_OF_THE_CAMPAIGN)
        job, totals = method.job(source, makers), Totals(makers)
        statistic: Statistic = totals.accumulators["t"]
        shards = trace_shards(self._measurement.n_samples, source.traces_at_once)
        resources = session.resources if session else None
        label, execution = f"{name.replace('_', '-')} control, traces", self._execution
        done, found = 0, None
        while done < most and not (found and found.max_abs_t > _CLEAR * found.critical_value):
            if done >= share and (self._found.n_over or (found and found.n_over)):
                break  # only a pass that is still in doubt is worth more
            limit = min(most, share) if done < share else most
            todo = range(done, done := min(limit, max(_FIRST_LOOK, next_milestone(3 * done // 2))))
            run_shards(
                job, totals.add, shards, todo, execution, label, resources=resources, ahead=execution.threads
            )
            if method.enough(statistic.counts()):
                tested = method.tested if name == "held_inputs" else self._tested
                found = judge(within(statistic.scores(), tested), self._found.alpha)
        if not found:
            return None
        self.controls[name] = Control(LEAK, found.n_traces, found.max_abs_t, found.critical_value)
        return statistic, found

    def _add_curve(self, name: str, statistic: Statistic, found: Assessment) -> None:
        if (effect := statistic.effect(found)) is None:
            return
        experiment = self._measurement.experiment if self.noise_in_toggles else None
        present, step = (experiment.noise, experiment.leakage_model.adc_step) if experiment else (0.0, 1.0)
        # A trace that is in neither class of a specific test still has to be captured.
        used = sum(found.counts) / found.n_traces

        def in_total(noise: float) -> NDArray[np.float64]:
            return math.sqrt(used) * effect(math.sqrt(max(0, noise**2 - present**2)) / step)

        hidden = noise_for(in_total, found.critical_value, found.n_traces)
        scale = _SIMULATED_SCALE if experiment else _scale(hidden)
        noises = [present, *(each * scale for each in _NOISE_STEPS if each * scale > present)]
        points = [
            (float(noise), traces_to_detect(in_total(noise), found.n_tests, found.alpha, found.order))
            for noise in noises
        ]
        self.curves.append(
            NoiseCurve(name, found.n_traces, [(n, each) for n, each in points if each], hidden)
        )

    def _check_clipping(self) -> None:
        """A modelled ADC's limits are known, and a few traces show whether they are reached."""
        if not ((session := self._session) and (bits := session.source.experiment.leakage_model.adc_bits)):
            return
        traces = session.source.acquire(session.device, range(8)).traces
        if share := float(np.mean((traces == 0) | (traces == (1 << bits) - 1))):
            seen = f"{share:.2%} of the samples lie at the ends of the ADC's range, where leaks are cut off"
            self.doubts.insert(0, Doubt("clipped", seen, "widen the range in --leakage"))


def _scale(hidden: float | None) -> float:
    """A power of ten some way below the noise that hides the leak, for samples in an unknown unit."""
    return 10.0 ** (math.floor(math.log10(hidden)) - 1) if hidden else 1.0
