"""The two ways in which traces reach a test: from a device as they are made, or from a stored set."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slhlab._guard import Inputs
from slhlab._progress import note, show_step
from slhlab.analysis.statistics.ttest import checked_labels
from slhlab.analysis.statistics.verdict import Assessment
from slhlab.capture import Batch, Experiment, Schedule, Source
from slhlab.capture.field_inputs import FieldInputs, params_of
from slhlab.capture.preparing import Preparation, Prepared
from slhlab.capture.recorded import Sources, recorded
from slhlab.capture.session import Session, open_session
from slhlab.errors import InputError
from slhlab.evaluate.leakage.accumulate import Makers, batch_size, next_milestone, trace_shards
from slhlab.evaluate.leakage.findings import Reading
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method
from slhlab.evaluate.leakage.prepared_set import PreparedSet
from slhlab.evaluate.leakage.signals import Counted, name_signals
from slhlab.evaluate.leakage.univariate import Univariate
from slhlab.report.result import Finding
from slhlab.runner.budget import INTERPRETER_BYTES, Estimate
from slhlab.runner.loop import Shards
from slhlab.runner.workers import Advance, Execution, Job, WorkerResources
from slhlab.slhdsa import Params
from slhlab.targets.provenance import Provenance
from slhlab.traces import QualityCheck, TraceSet, load_labels
from slhlab.traces._convert import files_of

_SMALL_STATE = 32 << 20  # up to this size, workers may run a shard ahead of the merging
_RESULT_BYTES = 32  # of memory for each sample, while t is judged
_REPORT_BYTES = 2 << 20
_SCREEN_BYTES = 128 << 20  # at most, for the traces that the screens keep


class Work(NamedTuple):
    """How the campaign loop is to get the traces."""

    job: Job[Any, Any]
    shards: Shards
    execution: Execution
    resources: WorkerResources[Any] | None
    ahead: int


class Feed(ABC):
    """`identity` is what a run in the same folder must share, and `inputs` are the files that it reads."""

    n_traces: int
    identity: dict[str, Any]
    inputs: Inputs = ()
    session: Session | None = None
    prepared: PreparedSet | None = None

    @abstractmethod
    def open(self) -> AbstractContextManager[Measurement]: ...

    @abstractmethod
    def plan(
        self, measurement: Measurement, makers: Makers, execution: Execution, done: int, out: Path
    ) -> Work:
        """Say what the rest of the run will cost, and refuse one that cannot fit."""

    @abstractmethod
    def incidents(self, earlier: Mapping[str, int]) -> dict[str, int]:
        """What went wrong at the instrument, with the counts of earlier runs."""

    def findings(self) -> list[Finding]:
        return []

    def explain(self, assessment: Assessment) -> list[Finding]:
        """What the traces' own source knows of the leaks."""
        return []


class LiveFeed(Feed):
    def __init__(self, given: Experiment | Source, method: Method) -> None:
        experiment, backend = (
            (given.experiment, given.backend) if isinstance(given, Source) else (given, None)
        )
        self._source, self._method = Source(method.prepare(experiment), backend), method
        self.n_traces, self.identity = self._source.experiment.n_traces, self._source.settings()

    @contextmanager
    def open(self) -> Iterator[Measurement]:
        source = self._source
        with open_session(source) as self.session:
            device, provenance = self.session.device, Provenance.read(source.provenance())
            settings = source.schedule.settings()
            yield Measurement(
                device.n_samples, device.dtype, settings, provenance, source.experiment, live=True
            )

    def plan(
        self, measurement: Measurement, makers: Makers, execution: Execution, done: int, out: Path
    ) -> Work:
        assert self.session
        n_samples, state = measurement.n_samples, self._method.state_bytes(measurement)
        at_once = self._source.traces_at_once
        batch = batch_size(n_samples, at_once) * n_samples * (2 + measurement.dtype.itemsize)
        shards_each = 2 if state <= _SMALL_STATE else 1
        kept = min(_SCREEN_BYTES, 8 * n_samples * self.n_traces) if "screen" in makers else 0
        judging = _RESULT_BYTES * n_samples + kept
        execution = self.session.plan(
            execution,
            self.n_traces - done,
            lambda workers: 2 * state + workers * (shards_each * state + batch) + judging,
            2 * state + 8 * n_samples + _REPORT_BYTES,
            out,
        )
        job, shards = (
            self._method.job(self._source, makers),
            self.session.cut(trace_shards(n_samples, at_once)),
        )
        return Work(job, shards, execution, self.session.resources, shards_each * execution.threads)

    def incidents(self, earlier: Mapping[str, int]) -> dict[str, int]:
        assert self.session
        return self.session.incidents(earlier)


@dataclass(frozen=True)
class StoredTraces:
    """`labels` has a 0 or 1 for each trace; by default they are the set's own."""

    traces: TraceSet
    labels: ArrayLike | None = None
    sources: Sources = field(default_factory=Sources)
    preparation: Preparation = field(default_factory=Preparation)
    exclude_outliers: bool = False
    params: Params | str | None = None


class StoredFeed(Feed):
    """A set is always read from its start: that is the whole cost, and only reading shows it unchanged."""

    def __init__(self, stored: StoredTraces, method: Method) -> None:
        self._traces = traces = stored.traces
        self._view = view = Prepared(traces, stored.preparation)
        self._method, self._experiment = method, stored.sources.experiment_of(view)
        self.n_traces, self._preparation = traces.n_traces, stored.preparation
        self._steps = stored.preparation.settings() | (
            {"exclude_outliers": True} if stored.exclude_outliers else {}
        )
        self._inputs: Schedule | FieldInputs | None = None
        self._params = {"params": params_of(traces, stored.params).name} if stored.params else {}
        if method.needs_inputs:
            own = self._experiment and not stored.params and Schedule(self._experiment)
            self._inputs = own or FieldInputs(traces, stored.params)
        if not method.needs_inputs:
            given = stored.labels
            self._classes = load_labels(traces) if given is None else checked_labels(given, traces.n_traces)
            in_class_1 = int(np.count_nonzero(self._classes))
            method.require((traces.n_traces - in_class_1, in_class_1))
        elif stored.labels is None:
            self._classes = np.zeros(traces.n_traces, np.uint8)
        else:
            raise InputError("a specific test splits the traces by their intermediates, and takes no labels")
        self._labels = traces.label_source if np.array_equal(self._classes, traces._labels_read) else None
        self.inputs = [*files_of(view), self._labels.file if self._labels else None]
        self.identity = {
            **self._steps,
            "set": str(traces.path.resolve()),
            "n_traces": traces.n_traces,
            "n_samples": traces.n_samples,
            "first_trace": _digest(traces.read(0, 1)),
            "labels": _digest(self._classes),
        }
        experiment = self._experiment
        bits = experiment.leakage_model.adc_bits if experiment else None
        self._quality = QualityCheck(traces, strict=True, limits=(0, (1 << bits) - 1) if bits else None)
        view.check = self._quality.update
        self.prepared = PreparedSet(view, stored.exclude_outliers, self._classes)

    def open(self) -> AbstractContextManager[Measurement]:
        traces = self._view
        settings = recorded(traces, "settings") | {"set": str(traces.path), **self._params, **self._steps}
        provenance = Provenance.read(recorded(traces, "provenance") | {"format": traces.format})
        own = self._method.needs_inputs or (
            "labels" in traces.fields and np.array_equal(self._classes, traces.field("labels"))
        )
        found = Measurement(
            traces.n_samples,
            traces.dtype,
            settings,
            provenance,
            self._experiment,
            False,
            own,
            self._inputs if isinstance(self._inputs, FieldInputs) else None,
        )
        if provenance.sources and not found.of_target and not settings.get("reshaped"):
            note(f"{traces.path} was captured with other sources: {NAME_THEM}, to have leaks explained")
        return nullcontext(found)

    def plan(
        self, measurement: Measurement, makers: Makers, execution: Execution, done: int, out: Path
    ) -> Work:
        n_traces, n_samples = self.n_traces, measurement.n_samples
        assert self.prepared
        state = 2 * self._method.state_bytes(measurement)
        memory = INTERPRETER_BYTES + state + self.prepared.memory + _RESULT_BYTES * (n_samples + n_traces)
        estimate = Estimate(None, memory, 8 * n_samples + _REPORT_BYTES)
        estimate.check(out)
        show_step(f"{n_traces:,} traces of {n_samples:,} samples: about {estimate}")
        reader = _Reader(self.prepared.blocks(), self._classes, self._inputs, self.prepared.leave_out())
        return Work(reader, reader.shards, execution, None, 1)

    def incidents(self, earlier: Mapping[str, int]) -> dict[str, int]:
        return recorded(self._traces, "incidents")

    def findings(self) -> list[Finding]:
        read = Reading(self._labels, [*self._traces.warnings, *self._quality.result().warnings])
        return [read, *(self.prepared.findings() if self.prepared else ())]

    def explain(self, assessment: Assessment) -> list[Finding]:
        settings, signals, remark = recorded(self._traces, "settings"), self._traces.signals, None
        if "waveform" not in settings:
            return []
        assert self.prepared
        if signals and isinstance(self._method, Univariate) and not self._preparation.settings():
            classes = self._classes.astype(np.int8)
            classes[self.prepared.left_out] = -1
            name_signals(assessment, signals, classes)
        elif assessment.leaks:
            remark = "to have signals named, run the usual t-test on the waveform or its store, as it is"
        return [Counted(settings, assessment.leaks, remark)]


NAME_THEM = "name them with --rtl, --firmware or --target"


@dataclass
class _Reader:
    """The job of a stored set. Its shards follow the set's own blocks, and end at every milestone."""

    blocks: Iterator[tuple[int, NDArray[Any]]]
    classes: NDArray[np.uint8]
    inputs: Schedule | FieldInputs | None
    left_out: NDArray[np.intp]

    def shards(self, start: int, stop: int) -> Iterator[range]:
        for block in self.blocks:
            self._first, self._rows = block
            while start < (end := self._first + len(self._rows)):
                yield (shard := range(start, min(end, next_milestone(start))))
                start = shard.stop

    def open(self) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, tools: None, indices: range, advance: Advance) -> list[Batch]:
        gaps = self.left_out[slice(*np.searchsorted(self.left_out, [indices.start, indices.stop]))].tolist()
        advance(len(indices))
        kept = (
            range(after + 1, before) for after, before in pairwise([indices.start - 1, *gaps, indices.stop])
        )
        return [
            Batch(
                run,
                self._rows[run.start - self._first : run.stop - self._first],
                self.classes[run.start : run.stop],
                [self.inputs[index] for index in run] if self.inputs else [],
            )
            for run in kept
            if run
        ]


def _digest(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:16]
