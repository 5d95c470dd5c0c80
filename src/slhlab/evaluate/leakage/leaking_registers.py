"""Finds the registers behind each leak: some traces are simulated again, with a t-test on each register."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis import TTest, critical_value
from slhlab.analysis.statistics.verdict import Assessment
from slhlab.capture import Experiment, Schedule
from slhlab.catalog.leakage_models import RegisterModel
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Partition
from slhlab.runner.loop import even_shards, run_shards
from slhlab.runner.workers import Advance, Execution
from slhlab.sim.registers import bits_set
from slhlab.targets.capabilities import Registers
from slhlab.targets.simulator import Inspector

_FIRST_ROUND = 64  # traces; each later round doubles the total
_SHARD = 32
_ALPHA = 1e-3  # of naming a register that carries nothing, for each leak
_CLEAR = 1.25  # how far above the critical value a register must be for its leak to be settled
_ENOUGH_FOR_ONE_REGISTER = 256  # traces; a leak that none shows by then is spread over its group
_ALWAYS_AFFORDABLE = 512  # traces
_SHARE_OF_THE_CAMPAIGN = 4
_FEWEST_CYCLES, _MOST_CYCLES = 30_000_000, 300_000_000  # that may be simulated
_MOST_BLUR = 16  # cycles
_LOOK_BACK = 1024  # cycles, for the write before the leaking one


class LeakingRegister(NamedTuple):
    """`difference` is class 0's mean less class 1's, in toggles (or set bits) of this register or group."""

    name: str
    t: float
    difference: float


@dataclass
class LeakingRegisters:
    """What carries one leak at `cycle`, strongest first. `written` is the first register's last change."""

    cycle: int
    n_traces: int = 0
    groups: list[LeakingRegister] = field(default_factory=list)
    registers: list[LeakingRegister] = field(default_factory=list)
    written: int | None = None


class _Columns:
    """Each entry of each register that the model counts, and then each group of them."""

    def __init__(self, inspector: Inspector, experiment: Experiment) -> None:
        model = experiment.leakage_model
        assert isinstance(model.counts, RegisterModel)
        self._bits = model.counts.bits
        self.registers = sorted(
            (r for r in inspector.registers if model.gain(r.group)), key=lambda r: r.group
        )
        entries = [(r, entry) for r in self.registers for entry in range(r.entries)]
        groups, self._first_entries = np.unique([r.group for r, _ in entries], return_index=True)
        self.first_bytes = np.cumsum([0, *(r.entry_bytes for r, _ in entries)])
        self.n_entries = len(entries)
        self.names = [r.entry_name(entry) for r, entry in entries] + groups.tolist()

    def count(self, values: NDArray[np.uint8]) -> NDArray[np.uint16]:
        """From what `Inspector.watch` gives, a row for each cycle."""
        bits = bits_set(self._bits(values[:-1], values[1:]))
        entries = np.add.reduceat(bits, self.first_bytes[:-1], axis=1, dtype=np.uint16)
        return np.hstack([entries, np.add.reduceat(entries, self._first_entries, axis=1, dtype=np.uint16)])


def _joined(spans: Iterable[range]) -> list[range]:
    """The same cycles, in order and without overlaps."""
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined


@dataclass(frozen=True)
class _Replay:
    experiment: Experiment
    order: int
    partition: Partition
    suspects: dict[int, range]
    """The cycles to look at, by the leak's number."""

    @contextmanager
    def open(self) -> Iterator[Inspector]:
        yield self.experiment.subject.get(Registers).inspector(self.experiment.setup)

    def run(self, inspector: Inspector, indices: range, advance: Advance) -> dict[int, TTest]:
        schedule, columns = Schedule(self.experiment), _Columns(inspector, self.experiment)
        inputs = [schedule[index] for index in indices]
        spans = _joined(self.suspects.values())
        counted = []
        for watched in inspector.watch(inputs, columns.registers, spans):
            # A row between two stretches is no cycle, and is never looked at.
            counted.append(columns.count(np.vstack(list(watched))))
            advance(1)
        cycle_of_row = np.concatenate([np.arange(span.start, span.stop + 1) for span in spans])
        counts, tests = np.array(counted), {}
        partitions = self.partition(inputs, self.suspects)
        for (number, cycles), classes in zip(self.suspects.items(), partitions, strict=True):
            row = int(np.searchsorted(cycle_of_row, cycles.start))
            part = counts[:, row : row + len(cycles)].reshape(len(inputs), -1)
            tests[number] = TTest(self.order)
            tests[number].update(part[classes >= 0], classes[classes >= 0])
        return tests


def find_leaking_registers(
    assessment: Assessment, measurement: Measurement, partition: Partition, execution: Execution
) -> list[LeakingRegisters]:
    """One for each leak. Work stops once a leak is clear, or has cost its share of the campaign."""
    experiment, inspector = measurement.experiment, measurement.inspector
    assert experiment and inspector
    columns = _Columns(inspector, experiment)
    found = [LeakingRegisters(leak.peak // measurement.samples_per_cycle) for leak in assessment.leaks]
    suspects = {}
    for number, each in enumerate(found):
        before, after = (min(_MOST_BLUR, blur) for blur in experiment.leakage_model.blur(each.cycle))
        suspects[number] = range(
            max(0, each.cycle - before), min(inspector.n_samples, each.cycle + after + 1)
        )
    tests = {number: TTest(assessment.order) for number in suspects}

    def take(_: range, part: dict[int, TTest]) -> None:
        for number, test in part.items():
            tests[number].merge(test)

    lead_in = measurement.cycle(0) + 1000  # the cycles before the window, and the key load
    whole = assessment.n_traces * (lead_in + inspector.n_samples)
    budget = min(_MOST_CYCLES, max(_FEWEST_CYCLES, whole // _SHARE_OF_THE_CAMPAIGN))
    done, execution = 0, Execution() if execution.scheduler else execution
    most = min(assessment.n_traces, max(_ALWAYS_AFFORDABLE, assessment.n_traces // _SHARE_OF_THE_CAMPAIGN))
    while more := min(max(_FIRST_ROUND, done), most - done):
        suspects = {i: each for i, each in suspects.items() if more * (lead_in + each.stop) <= budget}
        if not suspects:
            break
        budget -= more * (lead_in + max(cycles.stop for cycles in suspects.values()))
        job = _Replay(experiment, assessment.order, partition, suspects)
        run_shards(job, take, even_shards(_SHARD), range(done, done + more), execution, "attributing, traces")
        done += more
        suspects = {i: each for i, each in suspects.items() if not _settle(found[i], tests[i], each, columns)}
    _find_writes(found, inspector, experiment, columns)
    return found


def _settle(found: LeakingRegisters, test: TTest, cycles: range, columns: _Columns) -> bool:
    """Record the carriers so far. Returns whether they are clear."""
    found.n_traces = sum(test.counts)
    if min(test.counts) < 5 * test.order:
        return False
    t = test.t().reshape(len(cycles), -1)
    kinds = (columns.n_entries, t.shape[1] - columns.n_entries)
    critical = [critical_value(len(cycles) * n, test.counts, _ALPHA, test.order) for n in kinds]
    excess = np.abs(t) / np.repeat(critical, kinds)
    row = int(excess.max(axis=1).argmax())
    over = np.flatnonzero(excess[row] > 1)
    found.groups, found.registers = [], []
    if not len(over):
        return False
    found.cycle, chosen = cycles[row], row * t.shape[1] + over
    differences = test.moments(0, chosen)[0] - test.moments(1, chosen)[0]
    for i in np.lexsort((-np.abs(differences), -np.abs(t[row, over]))):
        carrier = LeakingRegister(columns.names[over[i]], float(t[row, over[i]]), float(differences[i]))
        (found.registers if over[i] < columns.n_entries else found.groups).append(carrier)
    in_a_register, in_a_group = (part.max() > _CLEAR for part in np.split(excess[row], [columns.n_entries]))
    return bool(in_a_group and (in_a_register or found.n_traces >= _ENOUGH_FOR_ONE_REGISTER))


def _find_writes(
    found: Sequence[LeakingRegisters], inspector: Inspector, experiment: Experiment, columns: _Columns
) -> None:
    """Two traces are looked at, since a write that changes no bit cannot be seen."""
    named = [each for each in found if each.registers]
    spans = _joined(range(max(0, each.cycle - _LOOK_BACK), each.cycle) for each in named)
    schedule = Schedule(experiment)
    for watched in inspector.watch([schedule[0], schedule[1]], columns.registers, spans) if named else ():
        for span, values in zip(spans, watched, strict=True):
            for each in named:
                if span.start <= each.cycle <= span.stop:
                    column = columns.names.index(each.registers[0].name)
                    own = values[
                        : each.cycle - span.start + 1, slice(*columns.first_bytes[column : column + 2])
                    ]
                    changes = span.start + np.flatnonzero((own[1:] != own[:-1]).any(axis=1))
                    if len(changes):
                        each.written = max(each.written or 0, int(changes[-1]))
