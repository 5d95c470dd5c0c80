"""What every campaign does before it captures: open a device, choose the workers, state the cost."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from slhlab._progress import show_step
from slhlab.capture import Device, Source
from slhlab.capture.device import Instrument
from slhlab.errors import InputError
from slhlab.runner.budget import INTERPRETER_BYTES, Estimate, available_memory
from slhlab.runner.loop import Shards
from slhlab.runner.workers import Execution, WorkerResources

_TRIAL_SECONDS = 0.02
_MOST_TRIALS = 16
_SHORT_TRACE = 100_000  # samples


@dataclass(frozen=True)
class Session:
    """`device` is also in `resources`: use it only while no shards run."""

    source: Source
    device: Device
    resources: WorkerResources[Device]

    def plan(
        self, execution: Execution, remaining: int, memory: Callable[[int], int], disk_bytes: int, out: Path
    ) -> Execution:
        """Settle the number of workers, say what the run will cost, and refuse one that cannot fit.

        `memory` gives the bytes that a number of workers need.
        """
        if not self.source.backend.simulated:
            if execution.scheduler or (execution.workers or 1) > 1:
                raise InputError(f"{self.source.backend.name} is one device: drop --workers and --scheduler")
            execution = replace(execution, workers=1)
        threads = execution.threads
        if execution.workers is None and not execution.scheduler:
            spare = 0.8 * available_memory() - INTERPRETER_BYTES
            threads = next((n for n in range(threads, 1, -1) if memory(n) <= spare), 1)
            execution = replace(execution, workers=threads)
        estimate = Estimate(
            None, INTERPRETER_BYTES + memory(1 if execution.scheduler else threads), disk_bytes
        )
        estimate.check(out)
        if remaining > 0:
            sharing = 1 if execution.scheduler else min(threads, Execution().threads)
            estimate = replace(estimate, seconds=remaining * self.seconds_a_trace() / sharing)
            workers = "1 worker" if execution.scheduler or threads == 1 else f"{threads} workers"
            show_step(
                f"{remaining:,} traces of {self.device.n_samples:,} samples, with {workers}: about {estimate}"
            )
        return execution

    def cut(self, shards: Shards) -> Shards:
        """An instrument's shards are single batches, so that a failure costs none of the good ones."""
        if not isinstance(self.device, Instrument):
            return shards
        size = self.device.batch_size
        return lambda start, stop: (
            shard[at : at + size] for shard in shards(start, stop) for at in range(0, len(shard), size)
        )

    def incidents(self, earlier: Mapping[str, int]) -> dict[str, int]:
        """What went wrong at the instrument, added to the counts of earlier runs."""
        now = self.device.incidents() if isinstance(self.device, Instrument) else {}
        return dict(Counter(earlier) + Counter(now))

    def seconds_a_trace(self) -> float:
        if isinstance(self.device, Instrument):
            return self.device.seconds_a_trace
        # Past the campaign's end lies no trace that the model would repeat under Verilator.
        first, step = self.source.experiment.n_traces, self.source.traces_at_once
        if self.device.n_samples <= _SHORT_TRACE:  # keeps one-off costs, such as imports, out of the rate
            self.source.acquire(self.device, range(first, first + 1))
        began, trials = time.perf_counter(), 0
        while trials == 0 or (trials < _MOST_TRIALS and time.perf_counter() - began < _TRIAL_SECONDS):
            self.source.acquire(self.device, range(first + trials, first + trials + step))
            trials += step
        return (time.perf_counter() - began) / trials


@contextmanager
def open_session(source: Source) -> Iterator[Session]:
    with closing(WorkerResources(source.backend.open)) as resources:
        with resources.borrow() as device:
            session = Session(source, device, resources)
        yield session
