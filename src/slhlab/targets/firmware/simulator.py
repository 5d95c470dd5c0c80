"""Lined-up traces of a user's signer. The fast model finds the cuts, and Verilator shows the registers."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._files import replacing
from slhlab._privacy import OWNER_ONLY
from slhlab.doubts import Doubt
from slhlab.errors import ToolError
from slhlab.sim.registers import Register
from slhlab.targets.firmware.machine import Tape
from slhlab.targets.firmware.program import Compiled
from slhlab.targets.firmware.survey import Survey
from slhlab.targets.firmware.tracer import Run, Tracer
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import Advance, Inspector
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.machine import Probes
from slhlab.targets.soc.timeline import WRITTEN_BY_THE_CORE
from slhlab.targets.timeline import HashCall, Timeline

_CHECK_EVERY = 10_007  # traces
_LOOK_BACK = 4096  # samples, for the line that called the library
_MOST_ASTRAY = 0.05  # of a hash call's samples


class Steps(NamedTuple):
    """One input's window, cycle by cycle and not lined up. `first` counts from the sign command."""

    first: int
    pc: NDArray[np.uint32]
    """The instruction in the execute stage. `Compiled.place` gives its line."""
    register: NDArray[np.uint32]
    """The register that the cycle writes, for the instruction of the cycle before; or 0."""
    value: NDArray[np.uint32]
    address: NDArray[np.uint32]
    """Where in RAM the cycle stores; or 0."""
    stored: NDArray[np.uint32]


class FirmwareTimeline(Timeline):
    def __init__(self, survey: Survey, program: Compiled, loads_the_key: bool) -> None:
        n_samples = survey.layout.n_samples
        super().__init__(n_samples, n_samples if loads_the_key else 0, survey.start)
        self._layout, self._program = survey.layout, program

    @cached_property
    def calls(self) -> list[HashCall]:
        return self._layout.calls()

    @cached_property
    def program_counters(self) -> NDArray[np.uint32]:
        return self._layout.program_counters()

    def instruction(self, cycle: int, writing: Register | None = None) -> dict[str, Any] | None:
        delay = WRITTEN_BY_THE_CORE.get(writing.group) if writing else 0
        if delay is None:
            return None
        stop = max(1, cycle - delay + 1)
        recent = [pc for pc in self.program_counters[max(0, stop - _LOOK_BACK) : stop][::-1].tolist() if pc]
        if not recent:
            return None
        place = self._program.place(recent[0])
        # Two in a row, since the instruction behind a jump passes through the stage too.
        caller = next((pair[1] for pair in pairwise(recent) if all(map(self._program.is_users, pair))), None)
        if caller and not self._program.is_users(recent[0]):
            place["called_from"] = self._program.place(caller)
        return place


class FirmwareSimulator(Inspector):
    """Verilator repeats every trace if `verilated`, and otherwise a few of the first `n_traces`."""

    def __init__(self, tracer: Tracer, survey: Survey, n_traces: int, verilated: bool) -> None:
        self._tracer, self._survey, self._layout = tracer, survey, survey.layout
        self._n_traces, self._verilated = n_traces, verilated
        self.cycles, self.n_samples = survey.cycles, survey.layout.n_samples
        self.timeline = FirmwareTimeline(survey, tracer.program, tracer.window.name == "key-load")

    @cached_property
    def _soc(self) -> tuple[BootedSoc, tuple[int, bytes]]:
        soc = self._tracer.program.boot()
        return soc, soc.save()

    @cached_property
    def registers(self) -> Sequence[Register]:  # type: ignore[override]
        return self._soc[0].registers

    def record(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[np.uint16]:
        traces = np.zeros((len(inputs), self.n_samples), np.uint16)
        for row, given in zip(traces, inputs, strict=True):
            run = self._survey.run(self._tracer, given)
            toggles, number = self._tracer.tape.toggles[: run.end - run.begin], given.number
            if (
                self._verilated
                or number == self._n_traces - 1
                or (number % _CHECK_EVERY == 0 and number < self._n_traces)
            ):
                self._play(given, run).to(run.end, Probes(expected := np.empty_like(toggles)))
                if (differ := toggles != expected).any():
                    raise ToolError(
                        f"the model differs from the RTL at cycle {differ.argmax():,} of trace {number}"
                    )
            self._layout.lay(run, toggles, row, _total)
            advance(1)
        return traces

    def steps(self, given: TraceInput) -> Steps:
        tape = Tape(self._tracer.tape.length, detailed=True)
        run = self._survey.run(self._tracer, given, tape)
        count = run.end - run.begin
        first = run.begin - run.sign_at if run.sign_at <= run.begin else run.begin
        return Steps(first, tape.pcs[:count].copy(), *tape.writes[:count].T.copy())

    def span(self, given: TraceInput) -> range:
        """The window in cycles from the sign command; empty if it lies in the key load."""
        run = self._survey.run(self._tracer, given)
        return range(run.begin - run.sign_at, run.end - run.sign_at) if run.sign_at <= run.begin else range(0)

    def watch(
        self, inputs: Sequence[TraceInput], registers: Sequence[Register], spans: Sequence[range]
    ) -> Iterator[Iterator[NDArray[np.uint8]]]:
        return (self._watch(given, registers, spans) for given in inputs)

    def _watch(
        self, given: TraceInput, registers: Sequence[Register], spans: Sequence[range]
    ) -> Iterator[NDArray[np.uint8]]:
        run = self._survey.run(self._tracer, given)
        ends = np.zeros(self.n_samples + 1, np.int64)  # the cycles that have passed before each sample
        self._layout.lay(run, np.arange(1, run.end - run.begin + 1), ends[1:], np.max)
        ends, player = run.begin + np.maximum.accumulate(ends), self._play(given, run)
        for span in spans:
            wanted = ends[span.start : span.stop + 1]
            player.to(int(wanted[0]))
            before = np.concatenate([register.data for register in registers])
            values = np.empty((wanted[-1] - wanted[0] + 1, len(before)), np.uint8)
            values[0] = before
            player.to(int(wanted[-1]), Probes(watched=registers, values=values[1:]))
            yield values[wanted - wanted[0]]

    def record_groups(self, given: TraceInput) -> NDArray[np.uint16]:
        run = self._survey.run(self._tracer, given)
        toggles = np.empty((run.end - run.begin, len(self.groups)), np.uint16)
        self._play(given, run).to(run.end, Probes(toggles))
        rows = np.zeros((len(self.groups), self.n_samples), np.uint16)
        for group, row in zip(toggles.T, rows, strict=True):
            self._layout.lay(run, group, row, _total)
        return rows

    def waveform(self, path: Path, given: TraceInput) -> None:
        run, soc = self._survey.run(self._tracer, given), self._tracer.program.boot(waveform=True)
        player = _Player(soc, self._tracer, given, run)
        with replacing(path, OWNER_ONLY) as partial:
            try:
                soc.dump_to(partial)
                player.to(run.end)
            finally:
                soc.dump_to(None)

    def _play(self, given: TraceInput, run: Run) -> "_Player":
        soc, booted = self._soc
        soc.restore(booted)
        return _Player(soc, self._tracer, given, run)

    def doubts(self, inputs: Sequence[TraceInput]) -> list[Doubt]:
        """Whether the same instruction runs at the same sample, in all but a little of each hash call."""
        usual, window, tracer = self._layout.program_counters(), self._tracer.window, self._tracer
        for given in inputs:
            run, pcs = self._survey.run(tracer, given), np.zeros_like(usual)
            folded = self._layout.lay(run, tracer.tape.pcs, pcs, lambda _: 1)
            astray, a_hash = (pcs != usual) & (pcs != 0), run.shortest if self._survey.tail else 0
            for span in self._layout.spans():
                count = np.count_nonzero(part := astray[span.start : span.stop])
                if count and (window.stop or count + folded > _MOST_ASTRAY * max(len(span), a_hash)):
                    at = span.start + int(part.argmax())
                    where = tracer.program.describe(int(pcs[max(0, at - 2)] or usual[at]))
                    seen = (
                        f"the signer's timing varies, so the traces do not line up: from sample {at:,} on, "
                        f"after {where}, they run different code"
                    )
                    remedy = (
                        "use a window that is cut at the hash calls, such as prf:N or function:NAME"
                        if window.stop
                        else "judge that branch with `slhlab timing`, and test a --window function:NAME"
                    )
                    return [Doubt("varying-timing", seen, remedy)]
        return []


def _total(toggles: NDArray[np.uint16]) -> int:
    return min(int(toggles.sum()), 0xFFFF)


class _Player:
    """Repeats a run under Verilator. It starts at the window's beginning."""

    def __init__(self, soc: BootedSoc, tracer: Tracer, given: TraceInput, run: Run) -> None:
        self._soc, self._cycle = soc, 0
        self._requests = {
            0: mailbox.load_key(tracer.params, given.key_load),
            run.sign_at: mailbox.sign(tracer.params, given.message, given.opt_rand),
        }
        self.to(run.begin)

    def to(self, stop: int, probes: Probes | None = None) -> None:
        while self._cycle < stop:
            mailbox.post(self._soc, request := self._requests.get(self._cycle, []))
            end = min(cycle for cycle in (stop, *self._requests) if cycle > self._cycle)
            self._soc.step(end - self._cycle, probes, start=bool(request), until_done=False)
            self._cycle = end
