"""Captures an experiment into a trace store."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import note
from slhlab.capture import Device, Experiment, Source
from slhlab.capture.device import incident_warnings
from slhlab.capture.schedule import NOT_BLIND
from slhlab.capture.session import open_session
from slhlab.errors import InputError, SlhlabError
from slhlab.runner.loop import even_shards, run_shards
from slhlab.runner.workers import Advance, Execution
from slhlab.targets.capabilities import Traces
from slhlab.traces import StoreWriter, open_traces

_SAMPLES_IN_A_SHARD = 1 << 20
_MOST_IN_A_SHARD = 512
_FIELD_BYTES = 256  # for each trace, at most

_Rows = tuple[NDArray[Any], NDArray[np.uint8] | None, dict[str, Any]]


@dataclass(frozen=True)
class CaptureResult:
    """What `capture` stored.

    Attributes:
        path: The store.
        n_traces, n_samples, dtype: The shape and the type of its samples.
        incidents: An instrument's failed captures, counted by their cause.
        warnings: Remarks on the capture.
    """

    path: Path
    n_traces: int
    n_samples: int
    dtype: str
    simulated: bool
    incidents: dict[str, int] = field(default_factory=dict)
    """An instrument's failed captures by cause, over all runs into this set."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class _CaptureJob:
    source: Source

    def open(self) -> AbstractContextManager[Device]:
        return self.source.backend.open()

    def run(self, device: Device, indices: range, advance: Advance) -> _Rows:
        batch = self.source.acquire(device, indices, advance)
        labels = batch.labels if self.source.experiment.has_classes else None
        return batch.traces, labels, self.source.schedule.fields(batch.inputs)


def _stored(path: Path) -> int:
    """How many traces an earlier run left. StoreWriter explains a path that it cannot resume."""
    if not (path / "zarr.json").is_file():
        return 0
    with suppress(InputError), open_traces(path) as traces:
        return traces.n_traces
    return 0


def capture(
    experiment: Experiment | Source, out: str | Path, execution: Execution | None = None
) -> CaptureResult:
    """Store the traces of an experiment at `out`. A set with the same settings is resumed or extended."""
    source = experiment if isinstance(experiment, Source) else Source(experiment)
    path, total = Path(out), source.experiment.n_traces
    with open_session(source) as session:
        device = session.device
        trace_bytes = device.n_samples * device.dtype.itemsize + _FIELD_BYTES
        size = max(source.traces_at_once, min(_MOST_IN_A_SHARD, _SAMPLES_IN_A_SHARD // device.n_samples))
        remaining = max(0, total - _stored(path))
        execution = session.plan(
            execution or Execution(),
            remaining,
            lambda workers: (3 * workers + 2) * size * trace_bytes,
            remaining * trace_bytes,
            path,
        )
        provenance, experiment = source.provenance(), source.experiment
        ours = source.backend.simulated and provenance.get("target") == experiment.subject.name
        doubts = (
            experiment.subject.get(Traces).audit(experiment.setup, source.schedule.samples()) if ours else []
        )
        guessable = source.experiment.schedule == "one-key" and not source.experiment.key
        with StoreWriter(path, source.settings(), provenance) as store:
            done = store.n_traces
            if done > total:
                raise InputError(
                    f"{path} already holds {done:,} traces, more than the {total:,} asked for: "
                    "choose another output"
                )
            if done:
                note(f"Resuming after {done:,} of {total:,} traces")
            try:
                run_shards(
                    _CaptureJob(source),
                    lambda _, rows: store.append(*rows),
                    session.cut(even_shards(size)),
                    range(done, total),
                    execution,
                    "traces",
                    resources=session.resources,
                )
            finally:
                if incidents := session.incidents(store.attributes.get("incidents", {})):
                    with suppress(OSError, SlhlabError):  # a full disk is reported by the traces
                        store.annotate(incidents=incidents)
        simulated = source.backend.simulated
        cautions = experiment.subject.cautions(experiment.setup) if ours else []
        warnings = [*cautions, *incident_warnings(incidents), *map(str, doubts)]
        warnings += [NOT_BLIND] if guessable else []
        return CaptureResult(path, total, device.n_samples, str(device.dtype), simulated, incidents, warnings)
