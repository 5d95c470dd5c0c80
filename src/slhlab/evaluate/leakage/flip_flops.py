"""The per-flip-flop test: fixed against random on each bit alone, where no other bit's noise hides it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.bit_counts import VIEWS, BitCounts, BitTests
from slhlab.analysis.statistics.halves import cells_of, classes
from slhlab.analysis.statistics.verdict import Assessment, Scores
from slhlab.capture import Batch, Device, Experiment, Schedule, Source, TraceInput
from slhlab.capture.backends.simulated import SimulatedDevice
from slhlab.errors import InputError, Unavailable
from slhlab.evaluate.leakage.accumulate import AccumulateJob, Accumulators, Makers
from slhlab.evaluate.leakage.measurement import Measurement
from slhlab.evaluate.leakage.method import Method, Statistic, by_label
from slhlab.report.page import Section, Table, Text
from slhlab.report.result import Finding
from slhlab.runner.folder import State
from slhlab.runner.loop import even_shards
from slhlab.runner.workers import Advance, Job
from slhlab.sim.registers import Numbering, Register, check_group, within
from slhlab.targets.capabilities import Traces
from slhlab.targets.simulator import Inspector, Simulator

_MOST_TRACE_BYTES = 1 << 27
_TRACES_AT_ONCE = 64
_SURVEY_TRACES = 4
_MOST_ROWS = 200


class _Layout(NamedTuple):
    """A register, as the report names it, and where its bits start in a row of values."""

    name: str
    group: str
    entries: int
    entry_bytes: int
    bits: int
    first_bit: int
    numbering: Numbering

    def flip_flop(self, bit: int) -> str:
        entry, position = divmod(bit - self.first_bit, 8 * self.entry_bytes)
        entry, position = self.numbering.entry + entry, self.numbering.bit + self.numbering.step * position
        return f"{self.name}[{entry}][{position}]" if self.entries > 1 else f"{self.name}[{position}]"


class FlipFlopTest(Method):
    """A t-test for each flip-flop of a register group, such as "hash" or "hash.keccak.state", or of "all"."""

    # With fewer, some one of a million fair bits may well be 0 in all of one class and 1 in all of the other.
    fewest_in_a_class = 30
    t_caption = "The strongest t of any flip-flop at each cycle."

    def __init__(self, unit: str = "all") -> None:
        self.unit = unit.strip()
        self.title = f"Per-flip-flop test ({self.unit})"

    def settings(self) -> dict[str, Any]:
        return {"test": "flip-flops", "unit": self.unit}

    def prepare(self, experiment: Experiment) -> Experiment:
        if experiment.noise or experiment.leakage:
            raise InputError(
                "the per-flip-flop test reads the registers, so it takes no noise and no leakage model"
            )
        if experiment.backend not in ("auto", engine := experiment.subject.get(Traces).engines[0]):
            raise InputError(f"the per-flip-flop test needs the backend {engine}, not {experiment.backend}")
        return replace(super().prepare(experiment), backend=engine)

    def explain(self, assessment: Assessment, measurement: Measurement) -> list[str]:
        return [
            *super().explain(assessment, measurement),
            "Each flip-flop is tested alone, by its value and by whether it toggles, at every cycle at "
            "which it changed in some trace. This is what a probe on one wire would see, without glitches.",
        ]

    def observe(self, simulator: Simulator, inputs: Sequence[TraceInput], rate: int) -> NDArray[Any]:
        assert isinstance(simulator, Inspector)
        return np.array([each.ravel() for each in _contents(simulator, self._of(simulator), inputs)])

    def maker(self, measurement: Measurement) -> Callable[[], Statistic]:
        registers = self._registers(measurement)
        firsts = np.cumsum([0, *(8 * register.data.size for register in registers)]).tolist()
        layout = [
            _Layout(r.name, r.group, r.entries, r.entry_bytes, r.bits, first, r.numbering)
            for r, first in zip(registers, firsts, strict=False)
        ]
        return partial(ByFlipFlop, layout, measurement.n_samples)

    def state_bytes(self, measurement: Measurement) -> int:
        """From the words that change in a few traces."""
        assert measurement.experiment and measurement.inspector
        schedule, counts = Schedule(measurement.experiment), BitCounts(1, measurement.n_samples + 1)
        inputs = [schedule[i] for i in range(_SURVEY_TRACES)]
        registers = self._registers(measurement)
        counts.update(_contents(measurement.inspector, registers, inputs), np.zeros(len(inputs), np.intp))
        return 2500 * counts.n_places + 4 * measurement.n_samples * sum(r.data.size for r in registers)

    def job(self, source: Source, makers: Makers) -> Job[Device, Accumulators]:
        return _WatchJob(source, makers)

    def _of(self, inspector: Inspector) -> list[Register]:
        if self.unit != "all":
            check_group(self.unit, inspector.groups)
        return [r for r in inspector.registers if self.unit == "all" or within(r.group, self.unit)]

    def _registers(self, measurement: Measurement) -> list[Register]:
        if not (measurement.live and measurement.inspector):
            raise Unavailable(
                "the per-flip-flop test needs a simulated target that shows its registers: "
                "stored traces will not do"
            )
        chosen = self._of(measurement.inspector)
        most = _MOST_TRACE_BYTES // sum(register.data.size for register in chosen)
        if measurement.n_samples > most:
            raise InputError(
                f"the per-flip-flop test of {self.unit} takes at most {most:,} cycles, not "
                f"{measurement.n_samples:,}: choose a shorter window or a smaller unit"
            )
        return chosen


def _contents(
    inspector: Inspector, registers: Sequence[Register], inputs: Sequence[TraceInput]
) -> Iterator[NDArray[np.uint8]]:
    return map(next, inspector.watch(inputs, registers, [range(inspector.n_samples)]))


class _WatchJob(AccumulateJob):
    """Reads the registers themselves, in place of traces."""

    def run(self, device: Device, indices: range, advance: Advance) -> Accumulators:
        ((name, make),) = self.makers.items()
        statistic = make()
        assert isinstance(device, SimulatedDevice) and isinstance(statistic, ByFlipFlop)
        assert isinstance(device.simulator, Inspector)
        names = {register.name for register in statistic.layout}
        registers = [register for register in device.simulator.registers if register.name in names]
        for piece in even_shards(_TRACES_AT_ONCE)(indices.start, indices.stop):
            inputs = [self.source.schedule[index] for index in piece]
            statistic.bits.update(
                _contents(device.simulator, registers, inputs), cells_of(piece, by_label(inputs))
            )
            advance(len(piece))
        return {name: statistic}


class ByFlipFlop(Statistic):
    def __init__(self, layout: Sequence[_Layout], n_cycles: int) -> None:
        self.layout, self._n_cycles = layout, n_cycles
        self.bits = BitCounts(4, n_cycles + 1)

    def update(self, batch: Batch) -> None:
        raise TypeError("flip-flops are counted from the registers, not from traces")

    def merge(self, other: Self) -> None:
        self.bits.merge(other.bits)

    def state(self) -> State:
        return self.bits.state()

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.bits.restore(state)

    def counts(self, shuffled: bool = False) -> tuple[int, int]:
        first, second = (int(self.bits.counts[cells].sum()) for cells in classes(shuffled))
        return first, second

    def scores(self, shuffled: bool = False) -> Scores:
        highest, lowest, n_tests = np.zeros(self._n_cycles), np.zeros(self._n_cycles), 0
        for tests in self._tests(shuffled):
            np.maximum.at(highest, tests.row, tests.t)
            np.minimum.at(lowest, tests.row, tests.t)
            n_tests += len(tests.t)
        counts = self.counts(shuffled)
        return Scores(np.where(highest >= -lowest, highest, lowest), 1, counts, max(1, n_tests), sum(counts))

    def findings(self, assessment: Assessment, measurement: Measurement) -> list[Finding]:
        parts: list[list[NDArray[Any]]] = [[np.empty(0, np.intp)] * 4]
        for tests in self._tests():
            parts.append([column[np.abs(tests.t) > assessment.critical_value] for column in tests])
        cycles, bits, views, t = (np.concatenate(column) for column in zip(*parts, strict=True))
        strongest_first = np.argsort(-np.abs(t), kind="stable")
        cycles, bits, views, t = (column[strongest_first] for column in (cycles, bits, views, t))
        owners = np.searchsorted([register.first_bit for register in self.layout], bits, "right") - 1

        for leak in assessment.leaks:
            here = np.flatnonzero(cycles == leak.peak)
            carriers = [(self.layout[owners[i]], float(t[i])) for i in here]
            leak.details |= {
                "flip_flop": {"name": carriers[0][0].flip_flop(bits[here[0]]), "by": VIEWS[views[here[0]]]},
                "register_groups": _first_of_each([(register.group, each) for register, each in carriers]),
                "registers": _first_of_each([(register.name, each) for register, each in carriers]),
            }
        found = [
            _Leaking(
                (register := self.layout[owners[i]]).name,
                register.entries * register.bits,
                len(np.unique(bits[owners == owners[i]])),
                abs(float(t[i])),
                measurement.cycle(int(cycles[i])),
                VIEWS[views[i]],
            )
            for i in np.sort(np.unique(owners, return_index=True)[1])
        ]
        return [FlipFlops(sum(each.entries * each.bits for each in self.layout), len(np.unique(bits)), found)]

    def _tests(self, shuffled: bool = False) -> Iterator[BitTests]:
        """With rows as cycles. What the registers held before the window counts at cycle 0."""
        for tests in self.bits.tests(*classes(shuffled)):
            yield tests._replace(row=np.maximum(tests.row - 1, 0))


class _Leaking(NamedTuple):
    name: str
    n_flip_flops: int
    n_leaking: int
    max_abs_t: float
    cycle: int
    by: str


@dataclass(frozen=True)
class FlipFlops(Finding):
    n_tested: int
    n_leaking: int
    registers: Sequence[_Leaking]

    def as_keys(self) -> dict[str, Any]:
        return {"flip_flops": vars(self) | {"registers": [each._asdict() for each in self.registers]}}

    def as_sections(self) -> list[Section]:
        header = ["Register", "Flip-flops", "Leaking", "Largest |t|", "At cycle", "By"]
        table = [Table(header, self.registers[:_MOST_ROWS])] if self.registers else []
        summary = Text(f"{self.n_leaking:,} of {self.n_tested:,} flip-flops pass the critical value.")
        return [Section("Flip-flops", [summary, *table])]


def _first_of_each(carriers: Sequence[tuple[str, float]]) -> list[dict[str, Any]]:
    strongest: dict[str, float] = {}
    for name, t in carriers:
        strongest.setdefault(name, t)
    return [{"name": name, "t": t} for name, t in strongest.items()][:8]
