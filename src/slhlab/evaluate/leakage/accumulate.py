"""Feeds traces to accumulators, such as a t-test, as they are captured. No trace is kept."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from slhlab.capture import Batch, Device, Source
from slhlab.evaluate.leakage.streaming import can_stream, stream
from slhlab.runner.folder import State, nest, unnest
from slhlab.runner.loop import Shards, even_shards
from slhlab.runner.workers import Advance

_SAMPLES_IN_A_BATCH = 1 << 20  # about what the cache holds
_SAMPLES_IN_A_SHARD = 1 << 22


class Accumulator(Protocol):
    """A picklable statistic whose size does not grow with the number of traces."""

    def update(self, batch: Batch) -> None: ...
    def merge(self, other: Self) -> None: ...
    def state(self) -> State: ...
    def restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...


Accumulators = dict[str, Any]
Makers = Mapping[str, Callable[[], Accumulator]]


@dataclass(frozen=True)
class AccumulateJob:
    """Captures a shard into fresh accumulators, one from each of the picklable `makers`."""

    source: Source
    makers: Makers

    def open(self) -> AbstractContextManager[Device]:
        return self.source.backend.open()

    def run(self, device: Device, indices: range, advance: Advance) -> Accumulators:
        accumulators = {name: make() for name, make in self.makers.items()}
        if can_stream(device, accumulators):
            states = stream(self.source, device, self.makers, indices, batch_size(device.n_samples), advance)
            for name, state in states.items():
                accumulators[name].restore(state)
            return accumulators
        size = batch_size(device.n_samples, self.source.traces_at_once)
        for piece in even_shards(size)(indices.start, indices.stop):
            batch = self.source.acquire(device, piece, advance)
            for accumulator in accumulators.values():
                accumulator.update(batch)
            del batch  # before the next one is made
        return accumulators


class Totals:
    """The tally of an AccumulateJob."""

    def __init__(self, makers: Makers) -> None:
        self.accumulators: Accumulators = {name: make() for name, make in makers.items()}

    def add(self, indices: range, part: Accumulators) -> None:
        for name, accumulator in self.accumulators.items():
            accumulator.merge(part[name])

    def state(self) -> State:
        parts = (nest(name, accumulator.state()) for name, accumulator in self.accumulators.items())
        return {key: array for part in parts for key, array in part.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, accumulator in self.accumulators.items():
            accumulator.restore(unnest(name, state))


def _power_of_two(wanted: int, least: int, most: int) -> int:
    return 1 << (max(least, min(most, wanted)).bit_length() - 1)


def batch_size(n_samples: int, at_once: int = 1) -> int:
    return max(at_once, _power_of_two(_SAMPLES_IN_A_BATCH // n_samples, 8, 256))


def next_milestone(n_traces: int) -> int:
    """The first of 10, 15, 20, 30, 50, 70, 100, 150... above `n_traces`: where a campaign takes stock."""
    scale: int = 10 ** max(0, len(str(n_traces)) - 2)
    return next(step * scale for step in (10, 15, 20, 30, 50, 70, 100) if step * scale > n_traces)


def trace_shards(n_samples: int, at_once: int = 1) -> Shards:
    """Shards that end at every milestone, and that grow late in a long campaign to spare the merging.

    They depend on the trace length alone, not on workers or timing, so noisy sums round the same every time.
    """
    usual = _power_of_two(_SAMPLES_IN_A_SHARD // n_samples, max(64, at_once), 2048)

    def shards(start: int, stop: int) -> Iterator[range]:
        while start < stop:
            size = _power_of_two(start // 1024, usual, 64 * usual)
            end = min(stop, (start // size + 1) * size, next_milestone(start))
            yield range(start, end)
            start = end

    return shards
