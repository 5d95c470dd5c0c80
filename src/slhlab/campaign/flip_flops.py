"""The per-flip-flop test: fixed against random on each bit alone, where no other bit's noise hides it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slhlab.analysis.statistics.bit_counts import VIEWS, BitCounts, BitTests
from slhlab.analysis.statistics.halves import cells_of, classes
from slhlab.report.page import Section, Table, Text
from slhlab.analysis.statistics.verdict import Scores
from slhlab.campaign.accumulate import AccumulateJob, Accumulators, Makers
from slhlab.campaign.checkpoint import State
from slhlab.campaign.method import Method, Statistic, by_label
from slhlab.campaign.origin import Origin
from slhlab.campaign.result import TvlaResult
from slhlab.campaign.runner import Advance, even_shards
from slhlab.campaign.workers import Job
from slhlab.capture import Batch, Device, Experiment, Schedule, Source, TraceInput
from slhlab.capture.modelled import check_group
from slhlab.capture.simulated import SimulatedDevice
from slhlab.errors import InputError
from slhlab.sim import Recorder
from slhlab.sim.soc import Register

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

    def flip_flop(self, bit: int) -> str:
        entry, position = divmod(bit - self.first_bit, 8 * self.entry_bytes)
        return f"{self.name}[{entry}][{position}]" if self.entries > 1 else f"{self.name}[{position}]"


class FlipFlopTest(Method):
    """A t-test for each flip-flop of a register group, such as "hash" or "hash.keccak.state", or of "all"."""

    def __init__(self, unit: str = "all") -> None:
        self.unit = unit.strip()
        self.title = f"Per-flip-flop test ({self.unit})"

    def settings(self) -> dict[str, Any]:
        return {"test": "flip-flops", "unit": self.unit}

    def prepare(self, experiment: Experiment) -> Experiment:
        if experiment.noise or experiment.leakage:
            raise InputError(
                "the per-flip-flop test reads the registers themselves: drop --noise and --leakage"
            )
        if experiment.backend not in ("auto", "verilator"):
            raise InputError(f"the per-flip-flop test needs --backend verilator, not {experiment.backend}")
        return replace(super().prepare(experiment), backend="verilator")

    def maker(self, origin: Origin) -> Callable[[], Statistic]:
        registers = self._registers(origin)
        firsts = np.cumsum([0, *(8 * register.data.size for register in registers)]).tolist()
        layout = [
            _Layout(r.name, r.group, r.entries, r.entry_bytes, r.bits, first)
            for r, first in zip(registers, firsts, strict=False)
        ]
        return partial(ByFlipFlop, layout, origin.n_samples)

    def state_bytes(self, origin: Origin) -> int:
        """From the words that change in a few traces."""
        assert origin.experiment and origin.timeline
        schedule, counts = Schedule(origin.experiment), BitCounts(1, origin.n_samples + 1)
        inputs = [schedule[i] for i in range(_SURVEY_TRACES)]
        registers = self._registers(origin)
        counts.update(_contents(origin.timeline.recorder, registers, inputs), np.zeros(len(inputs), np.intp))
        return 2500 * counts.n_places + 4 * origin.n_samples * sum(r.data.size for r in registers)

    def job(self, source: Source, makers: Makers) -> Job[Device, Accumulators]:
        return _WatchJob(source, makers)

    def _registers(self, origin: Origin) -> list[Register]:
        if not (origin.session and origin.timeline):
            raise InputError(
                "the per-flip-flop test looks inside a simulated target: stored traces will not do"
            )
        recorder = origin.timeline.recorder
        if self.unit != "all":
            check_group(self.unit, recorder.groups)
        chosen = [
            r for r in recorder.registers if self.unit == "all" or f"{r.group}.".startswith(f"{self.unit}.")
        ]
        most = _MOST_TRACE_BYTES // sum(register.data.size for register in chosen)
        if origin.n_samples > most:
            raise InputError(
                f"the per-flip-flop test of {self.unit} takes at most {most:,} cycles, not "
                f"{origin.n_samples:,}: choose a shorter window or a smaller unit"
            )
        return chosen


def _contents(
    recorder: Recorder, registers: Sequence[Register], inputs: Sequence[TraceInput]
) -> Iterator[NDArray[np.uint8]]:
    for each in inputs:
        yield from recorder.watch(
            each.key_load, each.message, each.opt_rand, registers, [range(recorder.n_samples)]
        )


class _WatchJob(AccumulateJob):
    """Reads the registers themselves, in place of traces."""

    def run(self, device: Device, indices: range, advance: Advance) -> Accumulators:
        ((name, make),) = self.makers.items()
        statistic = make()
        assert isinstance(device, SimulatedDevice) and isinstance(statistic, ByFlipFlop)
        names = {register.name for register in statistic.layout}
        registers = [register for register in device.recorder.registers if register.name in names]
        for piece in even_shards(_TRACES_AT_ONCE)(indices.start, indices.stop):
            inputs = [self.source.schedule[index] for index in piece]
            statistic.bits.update(
                _contents(device.recorder, registers, inputs), cells_of(piece, by_label(inputs))
            )
            advance(len(piece))
        return {name: statistic}


class ByFlipFlop(Statistic):
    # With fewer, some one of a million fair bits may well be 0 in all of one class and 1 in all of the other.
    fewest_in_a_class = 30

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

    def describe(self, result: TvlaResult, origin: Origin) -> None:
        assessment = result.assessment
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
            {
                "name": self.layout[owners[i]].name,
                "n_flip_flops": self.layout[owners[i]].entries * self.layout[owners[i]].bits,
                "n_leaking": len(np.unique(bits[owners == owners[i]])),
                "max_abs_t": abs(float(t[i])),
                "cycle": origin.cycle(int(cycles[i])),
                "by": VIEWS[views[i]],
            }
            for i in np.sort(np.unique(owners, return_index=True)[1])
        ]
        total, leaking = (
            sum(register.entries * register.bits for register in self.layout),
            len(np.unique(bits)),
        )
        result.extra["flip_flops"] = {"n_tested": total, "n_leaking": leaking, "registers": found}
        result.method.append(
            "Each flip-flop is tested alone, by its value and by whether it toggles, at every cycle at "
            "which it changed in some trace. This is what a probe on one wire would see, without glitches."
        )
        result.t_caption = "The strongest t of any flip-flop at each cycle."
        header = ["Register", "Flip-flops", "Leaking", "Largest |t|", "At cycle", "By"]
        table = [Table(header, [list(row.values()) for row in found[:_MOST_ROWS]])] if found else []
        summary = Text(f"{leaking:,} of {total:,} flip-flops pass the critical value.")
        result.sections.append(Section("Flip-flops", [summary, *table]))

    def _tests(self, shuffled: bool = False) -> Iterator[BitTests]:
        """With rows as cycles. What the registers held before the window counts at cycle 0."""
        for tests in self.bits.tests(*classes(shuffled)):
            yield tests._replace(row=np.maximum(tests.row - 1, 0))


def _first_of_each(carriers: Sequence[tuple[str, float]]) -> list[dict[str, Any]]:
    strongest: dict[str, float] = {}
    for name, t in carriers:
        strongest.setdefault(name, t)
    return [{"name": name, "t": t} for name, t in strongest.items()][:8]
