"""The leakage check: one loop for live and stored traces, and the result that it ends in."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab._progress import counted
from slhlab.analysis.statistics.thresholds import ALPHA, check_alpha, critical_value
from slhlab.analysis.statistics.verdict import Assessment, Milestone, Scores, judge
from slhlab.capture import Batch, Experiment, Schedule, Source
from slhlab.capture.preparing import Preparation
from slhlab.capture.recorded import Sources
from slhlab.doubts import Doubt
from slhlab.errors import InputError
from slhlab.evaluate.check import Cost, StatisticalCheck
from slhlab.evaluate.leakage.accumulate import Accumulators, Totals, next_milestone
from slhlab.evaluate.leakage.attribution import attribute
from slhlab.evaluate.leakage.controls import Controls
from slhlab.evaluate.leakage.feeds import Feed, LiveFeed, StoredFeed, StoredTraces
from slhlab.evaluate.leakage.findings import Incidents
from slhlab.evaluate.leakage.follow_ups import follow_up, repeatable
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method, Statistic, within
from slhlab.evaluate.leakage.result import ARRAYS, TvlaResult, traces_to_detection
from slhlab.evaluate.leakage.screening import Screening
from slhlab.evaluate.leakage.univariate import Univariate
from slhlab.report.result import PASSES, leak_verdict
from slhlab.runner.folder import OutputFolder, State
from slhlab.runner.loop import run_campaign
from slhlab.runner.workers import Execution
from slhlab.slhdsa import Params
from slhlab.targets.capabilities import Traces
from slhlab.traces import TraceSet

_SECONDS_A_SAMPLE = 2e-8  # of a stored set
_WITH_CONTROLS = 1.5  # times the traces alone


class _Tally(Totals):
    """The accumulators of a campaign, and its largest |t| at each milestone."""

    def __init__(self, method: Method, measurement: Measurement, feed: Feed) -> None:
        self.makers: dict[str, Any] = {"t": method.maker(measurement)}
        if not measurement.is_exact:
            sample = feed.prepared.sample if feed.prepared else None
            self.makers["screen"] = partial(Screening, method.order, not method.needs_inputs, sample)
        super().__init__(self.makers)
        self.statistic: Statistic = self.accumulators["t"]
        self._method, self._feed, self._samples = method, feed, measurement.secret_samples
        self._history: list[list[float]] = []  # the traces, the two counts, the tests and max |t|
        self._earlier_incidents: dict[str, int] = {}

    def add(self, indices: range, part: Accumulators | list[Batch]) -> None:
        if isinstance(part, list):
            for batch, accumulator in product(part, self.accumulators.values()):
                accumulator.update(batch)
        else:
            super().add(indices, part)
        if indices.stop == next_milestone(indices.stop - 1) and self._method.enough(self.statistic.counts()):
            scores = self.scores()
            self._history.append(
                [indices.stop, *scores.counts, scores.n_tests, float(np.abs(scores.t).max())]
            )

    def scores(self) -> Scores:
        return within(self.statistic.scores(), self._samples)

    def state(self) -> State:
        incidents = np.array(json.dumps(self.incidents()))
        return super().state() | {"history": np.array(self._history), "incidents": incidents}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        super().restore(state)
        self._history = state["history"].tolist()
        self._earlier_incidents = json.loads(str(state.get("incidents", "{}")))

    def incidents(self) -> dict[str, int]:
        return self._feed.incidents(self._earlier_incidents)

    def growth(self, before: int, alpha: float, order: int) -> list[Milestone]:
        return [
            Milestone(int(n), peak, critical_value(int(n_tests), (int(n0), int(n1)), alpha, order))
            for n, n0, n1, n_tests, peak in self._history
            if n < before
        ]


@dataclass(frozen=True)
class LeakageCheck(StatisticalCheck[TvlaResult]):
    """`test` is a SpecificTest, a FlipFlopTest or a BivariateTest, in place of the t-test of `order`."""

    traces: Experiment | Source | StoredTraces
    order: int = 1
    alpha: float = ALPHA
    test: Method | None = None

    def method(self, threads: int = 1) -> Method:
        check_alpha(self.alpha)
        if self.test and self.order != 1:
            raise InputError(f"an order applies to the usual t-test, not to the {self.test.title.lower()}")
        return self.test or Univariate(self.order, threads)

    def plan(self) -> Cost:
        if isinstance(self.traces, StoredTraces):
            stored = self.traces.traces
            seconds = stored.n_traces * stored.n_samples * _SECONDS_A_SAMPLE
            return Cost(10 * seconds if self.test else seconds, counted(stored.n_traces, "trace"))
        feed = LiveFeed(self.traces, method := self.method())
        with feed.open() as measurement:
            method.maker(measurement)
            assert feed.session
            seconds = _WITH_CONTROLS * feed.session.seconds_a_trace() + (1e-3 if method.needs_inputs else 0)
        return Cost(seconds * feed.n_traces, counted(feed.n_traces, "trace"))

    def _run(self, out: Path, execution: Execution) -> TvlaResult:
        with self.measured(out, execution) as found:
            (result := self.followed_up(found, out, execution)).write(out)
        return result

    def followed_up(self, result: TvlaResult, out: Path, execution: Execution) -> TvlaResult:
        """Before a pass, repeat the test with the public inputs held, in folders below `out`."""

        def run(experiment: Experiment, name: str, alpha: float) -> TvlaResult:
            with replace(self, traces=experiment, alpha=alpha).measured(out / name, execution) as found:
                found.write(out / name, page=found.verdict != PASSES)
            return found

        return follow_up(result, self.alpha, run)

    @contextmanager
    def measured(self, out: Path, execution: Execution) -> Iterator[TvlaResult]:
        """Yield the result of this test alone, with the folder claimed for it and the device closed."""
        feed: Feed
        if isinstance(self.traces, StoredTraces):
            feed = StoredFeed(self.traces, method := self.method(execution.threads))
        else:
            feed = LiveFeed(self.traces, method := self.method())
        identity, resumes = feed.identity | method.settings(), isinstance(feed, LiveFeed)
        with OutputFolder(out, "tvla", identity, ARRAYS, feed.inputs, resumes) as folder:
            with feed.open() as measurement:
                tally, doubts = _Tally(method, measurement, feed), _audit(measurement, method)
                job, shards, execution, resources, ahead = feed.plan(
                    measurement, tally.makers, execution, folder.done, out
                )
                run_campaign(
                    job,
                    tally,
                    shards,
                    feed.n_traces,
                    folder,
                    execution,
                    "traces",
                    resources=resources,
                    ahead=ahead,
                )
                result = self._conclude(method, tally, feed, measurement, doubts, execution)
            yield result

    def _conclude(
        self,
        method: Method,
        tally: _Tally,
        feed: Feed,
        measurement: Measurement,
        doubts: list[Doubt],
        execution: Execution,
    ) -> TvlaResult:
        statistic, timeline = tally.statistic, measurement.timeline
        method.require(statistic.counts())
        assessment = judge(tally.scores(), self.alpha)
        findings = [
            *feed.findings(),
            *feed.explain(assessment),
            *statistic.findings(assessment, measurement),
            Incidents(tally.incidents()),
        ]
        attribute(assessment, measurement, statistic.partition(assessment.leaks), execution)
        controls = Controls(method, statistic, assessment, measurement, feed.session, execution)
        screened = []
        if screen := tally.accumulators.get("screen"):
            screened = screen.doubts(statistic, assessment, measurement)
            findings = screen.correlated(findings)
        if feed.prepared:
            screened = feed.prepared.doubts(screened, assessment)
        doubts, leaks = [*doubts, *screened, *controls.doubts], bool(assessment.n_over)
        if any(doubt.code == "misaligned" for doubt in screened):
            # That is why the test is blind, so advice about its traces and inputs would mislead.
            doubts = [doubt for doubt in doubts if doubt.code != "blind-test"]
        known = measurement.experiment if measurement.of_target else None
        last = Milestone(assessment.n_traces, assessment.max_abs_t, assessment.critical_value)
        growth = [*tally.growth(assessment.n_traces, self.alpha, assessment.order), last]
        standing = [doubt for doubt in doubts if doubt.applies(leaks)]
        summary, facts = _headline(assessment, growth, bool(standing))
        return TvlaResult(
            title=f"{method.title} of {measurement.subject}",
            verdict=leak_verdict(leaks, standing),
            summary=summary,
            coverage=measurement.coverage(statistic.secrets()),
            provenance=measurement.provenance,
            settings={
                **measurement.settings,
                **(self.test.settings() if self.test else {}),
                **statistic.reached(),
            },
            facts=facts,
            subject=measurement.subject,
            assessment=assessment,
            growth=growth,
            warnings=[
                *(known.subject.cautions(known.setup) if known else ()),
                *(warning for finding in findings for warning in finding.as_warnings()),
                *assessment.cautions(),
                *controls.warnings,
                *(str(doubt) for doubt in doubts if not doubt.applies(leaks)),
            ],
            controls=controls.controls,
            noise_sweep=controls.curves,
            noise_in_toggles=controls.noise_in_toggles,
            phases=timeline.phases if timeline else [],
            calls=timeline.calls if timeline else [],
            samples_per_cycle=measurement.samples_per_cycle,
            method=method.explain(assessment, measurement),
            t_caption=method.t_caption,
            findings=findings,
            doubts=standing,
            repeatable=repeatable(measurement, method),
        )


def _headline(found: Assessment, growth: list[Milestone], doubted: bool) -> tuple[str, dict[str, object]]:
    facts: dict[str, object] = {
        "Traces": found.n_traces,
        "Samples": len(found.t),
        "Largest |t|": found.max_abs_t,
        "Critical value": found.critical_value,
    }
    if doubted:  # what the run had power for is no longer known
        return f"{found.summary().split('. ')[0]}. That is no verdict, for the reasons below.", facts
    if found.n_over:
        return found.summary(), facts | {"Detected by trace": traces_to_detection(growth)}
    return found.summary(), facts | {
        "Detectable effect": f"{found.detectable_effect:.3g} \N{GREEK SMALL LETTER SIGMA}"
    }


def _audit(measurement: Measurement, method: Method) -> list[Doubt]:
    if not (
        measurement.of_target and (experiment := measurement.experiment) and experiment.subject.offers(Traces)
    ):
        return []
    found = experiment.subject.get(Traces).audit(experiment.setup, Schedule(experiment).samples())
    return [
        replace(each, undermines="pass") if method.needs_inputs and each.undermines == "specific" else each
        for each in found
    ]


def tvla(
    experiment: Experiment | Source,
    out: str | Path,
    execution: Execution | None = None,
    *,
    order: int = 1,
    alpha: float = ALPHA,
    test: Method | None = None,
) -> TvlaResult:
    """Test an experiment for leakage, and write t.npy, result.json and report.html into `out`.

    No traces are stored. A run with the same settings and `out` is resumed, or extended to more traces.
    `test` is a SpecificTest, a FlipFlopTest or a BivariateTest, in place of the usual t-test.
    """
    return LeakageCheck(experiment, order, alpha, test).run(out, execution)


def tvla_on_set(
    traces: TraceSet,
    out: str | Path,
    labels: ArrayLike | None = None,
    *,
    order: int = 1,
    alpha: float = ALPHA,
    workers: int | None = None,
    test: Method | None = None,
    rtl: Path | None = None,
    firmware: Path | None = None,
    target: str | Path | None = None,
    align: str | None = None,
    exclude_outliers: bool = False,
    preparation: Preparation | None = None,
    params: Params | str | None = None,
) -> TvlaResult:
    """Test every trace of a stored set for leakage, and write the same files as `tvla`.

    `labels` has a 0 or 1 for each trace; by default they are the set's own. `rtl` and `firmware`, or the
    file `target`, name the sources that a set was captured with, if they were not the built-in ones.
    `align` is "static" or "elastic". It, `preparation` and `exclude_outliers` act on the traces as they
    are read. `params` names the parameter set of a set from elsewhere.
    """
    steps = replace(preparation or Preparation(), align=align) if align else preparation or Preparation()
    stored = StoredTraces(traces, labels, Sources(target, rtl, firmware), steps, exclude_outliers, params)
    return LeakageCheck(stored, order, alpha, test).run(out, Execution(workers))
