"""TVLA campaigns: on an experiment, analysed as it is captured, or on a stored set."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab import __version__
from slhlab._progress import note, progress
from slhlab.analysis import critical_value
from slhlab.analysis.statistics.thresholds import ALPHA, check_alpha
from slhlab.analysis.statistics.ttest import checked_labels
from slhlab.analysis.statistics.verdict import Milestone, judge, require_enough
from slhlab.campaign.accumulate import (
    Accumulators,
    Totals,
    batch_size,
    next_milestone,
    trace_shards,
)
from slhlab.campaign.attribution import attribute
from slhlab.campaign.budget import INTERPRETER_BYTES, Estimate
from slhlab.campaign.checkpoint import Checkpoint, State
from slhlab.campaign.controls import add_controls
from slhlab.campaign.method import Method, Statistic
from slhlab.campaign.origin import Origin, experiment_of, recorded, samples_per_cycle
from slhlab.campaign.result import TvlaResult
from slhlab.campaign.runner import Execution, run_campaign
from slhlab.campaign.session import open_session
from slhlab.campaign.univariate import Univariate
from slhlab.capture import Batch, Experiment, Schedule, Source
from slhlab.capture.device import incident_warnings
from slhlab.errors import InputError
from slhlab.traces import QualityCheck, TraceSet, load_labels

_SMALL_STATE = 32 << 20  # up to this size, workers may run a shard ahead of the merging
_RESULT_BYTES = 32  # of memory for each sample, while t is judged
_REPORT_BYTES = 2 << 20
_READ_BYTES = (8 << 20, 128 << 20)  # the least and the most that is read from a set at once


class _Tvla(Totals):
    """The accumulators of a campaign, and its largest |t| at each milestone."""

    def __init__(self, method: Method, origin: Origin) -> None:
        self.makers: dict[str, Any] = {"t": method.maker(origin)}
        super().__init__(self.makers)
        self._statistic: Statistic = self.accumulators["t"]
        self._method = method
        self._history: list[list[float]] = []  # the traces, the two counts, the tests and max |t|
        self._session = origin.session
        self.earlier_incidents: dict[str, Any] = {}

    def add(self, indices: range, part: Accumulators) -> None:
        super().add(indices, part)
        self._take_stock(indices.stop)

    def update(self, batch: Batch) -> None:
        for accumulator in self.accumulators.values():
            accumulator.update(batch)
        self._take_stock(batch.indices.stop)

    def state(self) -> State:
        incidents = np.array(json.dumps(self._incidents()))
        return super().state() | {"history": np.array(self._history), "incidents": incidents}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        super().restore(state)
        self._history = state["history"].tolist()
        self.earlier_incidents = json.loads(str(state.get("incidents", "{}")))

    def finish(self, alpha: float, origin: Origin, out: Path, **description: Any) -> TvlaResult:
        statistic = self._statistic
        statistic.require_ready()
        assessment = judge(statistic.scores(), alpha)
        growth = [
            Milestone(int(n), peak, critical_value(int(n_tests), (int(n0), int(n1)), alpha, assessment.order))
            for n, n0, n1, n_tests, peak in self._history
            if n < assessment.n_traces
        ]
        growth.append(Milestone(assessment.n_traces, assessment.max_abs_t, assessment.critical_value))
        result = TvlaResult(assessment, growth, out=out, title=self._method.title, **description)
        result.warnings += [*incident_warnings(self._incidents()), *assessment.cautions()]
        result.extra["incidents"] = self._incidents()
        result.method, result.samples_per_cycle = [_classes(result)], origin.samples_per_cycle
        if origin.timeline:
            result.phases, result.calls = origin.timeline.phases, origin.timeline.calls
        statistic.describe(result, origin)
        attribute(assessment, origin, statistic.partition(assessment.leaks))
        add_controls(result, statistic, origin, self._method, self.makers["t"])
        result.write()
        return result

    def _incidents(self) -> dict[str, Any]:
        return self._session.incidents(self.earlier_incidents) if self._session else self.earlier_incidents

    def _take_stock(self, n_traces: int) -> None:
        if n_traces == next_milestone(n_traces - 1) and self._statistic.ready():
            scores = self._statistic.scores()
            self._history.append([n_traces, *scores.counts, scores.n_tests, float(np.abs(scores.t).max())])


def choose_method(test: Method | None, order: int, threads: int = 1) -> Method:
    if test and order != 1:
        raise InputError(f"--order applies to the usual t-test, not to the {test.title.lower()}")
    return test or Univariate(order, threads)


def _classes(result: TvlaResult) -> str:
    text = "Class 0 has {:,} traces and class 1 has {:,}.".format(*result.assessment.counts)
    if "set" in result.settings:
        return text
    if result.settings["schedule"] == "fixed-vs-random":
        return f"{text} Class 0 has one fixed SK.seed, and class 1 a random one. All else is random in both."
    return f"{text} Both have random keys, so this is a control: a leak would be a fault of the set-up."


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
    check_alpha(alpha)
    method, folder, execution = choose_method(test, order), Path(out), execution or Execution()
    if isinstance(experiment, Source):
        source = Source(method.prepare(experiment.experiment), experiment.backend)
    else:
        source = Source(method.prepare(experiment))
    experiment, settings = source.experiment, source.settings()
    with (
        Checkpoint(folder, "tvla", settings | method.settings(), "verdict") as checkpoint,
        open_session(source) as session,
    ):
        n_samples, dtype = session.device.n_samples, session.device.dtype
        rate = samples_per_cycle(settings)
        origin = Origin(n_samples, dtype, experiment, source.backend.simulated, rate, execution, session)
        tally = _Tvla(method, origin)
        state = method.state_bytes(origin)
        batch = batch_size(n_samples) * n_samples * (2 + dtype.itemsize)
        shards_each = 2 if state <= _SMALL_STATE else 1
        origin.execution = execution = session.plan(
            execution,
            experiment.traces - checkpoint.done,
            lambda workers: 2 * state + workers * (shards_each * state + batch) + _RESULT_BYTES * n_samples,
            2 * state + 8 * n_samples + _REPORT_BYTES,
            folder,
        )
        run_campaign(
            method.job(source, tally.makers),
            tally,
            session.cut(trace_shards(n_samples)),
            experiment.traces,
            checkpoint,
            execution,
            "traces",
            toolbox=session.toolbox,
            ahead=shards_each * execution.threads,
        )
        described = source.schedule.settings() | (test.settings() if test else {})
        return tally.finish(alpha, origin, folder, settings=described, provenance=source.provenance())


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
) -> TvlaResult:
    """Test every trace of a stored set for leakage, and write the same files as `tvla`.

    `labels` has a 0 or 1 for each trace; by default they are the set's own. The set is always read from its
    start: that is the whole cost, and only reading shows that the files have not changed. `rtl` and
    `firmware` name the sources that a set was captured with, if they were not the built-in ones.
    """
    check_alpha(alpha)
    execution, folder = Execution(workers), Path(out)
    method = choose_method(test, order, execution.threads)
    if method.needs_inputs:
        if labels is not None:
            raise InputError("a specific test splits the traces by their intermediates, and takes no labels")
        classes = np.zeros(traces.n_traces, np.uint8)
    else:
        classes = load_labels(traces) if labels is None else checked_labels(labels, traces.n_traces)
        in_class_1 = int(np.count_nonzero(classes))
        require_enough(order, (len(classes) - in_class_1, in_class_1))
    if folder.resolve().is_relative_to(traces.path.resolve()):
        raise InputError(f"{folder} lies in the trace set, which is never changed: choose another --out")
    n_samples = traces.n_samples
    settings, provenance = recorded(traces, "settings"), recorded(traces, "provenance")
    experiment, simulated = experiment_of(traces, rtl, firmware), bool(provenance.get("simulated"))
    origin = Origin(n_samples, traces.dtype, experiment, simulated, samples_per_cycle(settings), execution)
    if not method.needs_inputs:
        origin.own_classes = "labels" in traces.fields and np.array_equal(classes, traces.field("labels"))
    tally = _Tvla(method, origin)
    tally.earlier_incidents = recorded(traces, "incidents")
    state = 2 * method.state_bytes(origin)
    read_bytes = int(np.clip(64 * n_samples * traces.dtype.itemsize, *_READ_BYTES))
    memory = INTERPRETER_BYTES + state + 3 * read_bytes + _RESULT_BYTES * (n_samples + traces.n_traces)
    estimate = Estimate(None, memory, 8 * n_samples + _REPORT_BYTES)
    estimate.check(folder)
    identity = {
        "set": str(traces.path.resolve()),
        "n_traces": traces.n_traces,
        "n_samples": n_samples,
        "first_trace": _digest(traces.read(0, 1)),
        "labels": _digest(classes),
    }
    with Checkpoint(folder, "tvla", identity | method.settings(), "verdict") as checkpoint:
        note(f"{traces.n_traces:,} traces of {n_samples:,} samples: about {estimate}")
        quality = _read_set(traces, classes, origin, method, tally, read_bytes)
        checkpoint.save(0, {})
        result = tally.finish(
            alpha,
            origin,
            folder,
            settings={**settings, **(test.settings() if test else {}), "set": str(traces.path)},
            provenance={"slhlab": __version__, **provenance, "format": traces.format},
            warnings=[*traces.warnings, *quality],
        )
    return result


def _read_set(
    traces: TraceSet,
    classes: NDArray[np.uint8],
    origin: Origin,
    method: Method,
    tally: _Tvla,
    read_bytes: int,
) -> Sequence[str]:
    """Feed every trace to the tally, and return what is wrong with the measurement."""
    experiment = origin.experiment
    schedule = Schedule(experiment) if experiment and method.needs_inputs else None
    bits = experiment.leakage_model.adc_bits if experiment else None
    quality = QualityCheck(traces, strict=True, limits=(0, (1 << bits) - 1) if bits else None)
    with progress("traces", traces.n_traces) as advance:
        for first, rows in traces.batches(max_bytes=read_bytes):
            quality.update(rows)
            start, end = first, first + len(rows)
            while start < end:
                stop = min(end, next_milestone(start))
                indices = range(start, stop)
                inputs = [schedule[index] for index in indices] if schedule else []
                tally.update(Batch(indices, rows[start - first : stop - first], classes[start:stop], inputs))
                start = stop
            advance(len(rows))
    return quality.result().warnings


def _digest(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:16]
