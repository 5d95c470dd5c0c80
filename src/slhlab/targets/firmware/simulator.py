"""Lined-up traces of a user's signer, on any core."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.doubts import Doubt
from slhlab.sim.registers import Register
from slhlab.targets.firmware.survey import Survey
from slhlab.targets.firmware.tracer import Run, Tracer
from slhlab.targets.inputs import TraceInput
from slhlab.targets.program import Compiled
from slhlab.targets.simulator import Advance, Inspector
from slhlab.targets.timeline import HashCall, Timeline

_LOOK_BACK = 4096  # samples, for the line that called the library
_MOST_ASTRAY = 0.05  # of a hash call's samples


class Player(ABC):
    """Repeats one run, and shows its insides. It starts at the window's beginning."""

    @abstractmethod
    def to(self, stop: int) -> None:
        """Go on to this cycle of the run."""

    @abstractmethod
    def groups(self, stop: int) -> NDArray[np.uint16]:
        """Likewise, and return a row for each cycle, with the toggles of each group."""

    @abstractmethod
    def watch(self, stop: int, registers: Sequence[Register]) -> NDArray[np.uint8]:
        """Likewise, and return the registers' bytes before the first cycle and after each."""


class FirmwareTimeline(Timeline):
    """`delay` gives the cycles from an instruction to its write of a register group, if it is one's."""

    def __init__(
        self, survey: Survey, program: Compiled, loads_the_key: bool, delay: Callable[[str], int | None]
    ) -> None:
        n_samples = survey.layout.n_samples
        super().__init__(n_samples, n_samples if loads_the_key else 0, survey.start)
        self._layout, self._program, self._delay = survey.layout, program, delay

    @cached_property
    def calls(self) -> list[HashCall]:
        return self._layout.calls()

    @cached_property
    def program_counters(self) -> NDArray[np.uint32]:
        return self._layout.program_counters()

    def instruction(self, cycle: int, writing: Register | None = None) -> dict[str, Any] | None:
        delay = self._delay(writing.group) if writing else 0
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
    """Base class of each core's simulator."""

    def __init__(self, tracer: Tracer, survey: Survey) -> None:
        self._tracer, self._survey, self._layout = tracer, survey, survey.layout
        self.cycles, self.n_samples = survey.cycles, survey.layout.n_samples
        self.timeline = FirmwareTimeline(
            survey, tracer.program, tracer.window.name == "key-load", self._delay
        )

    def _delay(self, group: str) -> int | None:
        return 0

    @abstractmethod
    def _play(self, given: TraceInput, run: Run) -> Player: ...

    def _check(self, given: TraceInput, run: Run, toggles: NDArray[np.uint16]) -> None:
        """Compare a trace with another engine's, if there is one."""

    def record(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[np.uint16]:
        traces = np.zeros((len(inputs), self.n_samples), np.uint16)
        for row, given in zip(traces, inputs, strict=True):
            run = self._survey.run(self._tracer, given)
            self._check(given, run, toggles := self._tracer.tape.toggles[: run.end - run.begin])
            self._layout.lay(run, toggles, row, _total)
            advance(1)
        return traces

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
            yield player.watch(int(wanted[-1]), registers)[wanted - wanted[0]]

    def record_groups(self, given: TraceInput) -> NDArray[np.uint16]:
        run = self._survey.run(self._tracer, given)
        toggles = self._play(given, run).groups(run.end)
        rows = np.zeros((len(self.groups), self.n_samples), np.uint16)
        for group, row in zip(toggles.T, rows, strict=True):
            self._layout.lay(run, group, row, _total)
        return rows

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
