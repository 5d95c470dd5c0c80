"""The SoC's hash calls, Keccak rounds and source lines, cycle by cycle."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.registers import Register
from slhlab.sim.source_lines import SourceLine, SourceLines
from slhlab.targets.soc.mailbox import zero_key
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.timeline import HashCall, Timeline

_ROUNDS = 24
# The groups that an instruction writes, and how many cycles after it was in the execute stage.
WRITTEN_BY_THE_CORE = {"cpu": 0, "cpu.regfile": 1, "ram": 0, "bus": 0, "hash": 0}


class SocTimeline(Timeline):
    """The constant schedule makes one run stand for all."""

    def __init__(self, recorder: Recorder, message_bytes: int = 32) -> None:
        super().__init__(recorder.n_samples, recorder.key_load_samples, recorder.window.start)
        self.recorder, self._message_bytes = recorder, message_bytes

    @cached_property
    def calls(self) -> list[HashCall]:
        return self.recorder.hash_calls()

    @cached_property
    def program_counters(self) -> NDArray[np.uint32]:
        return self.recorder.program_counters()

    def source_at(self, cycle: int) -> SourceLine:
        """The instruction that is in the execute stage."""
        return self._lines.at(int(self.program_counters[cycle]))

    def instruction(self, cycle: int, writing: Register | None = None) -> dict[str, Any] | None:
        delay = WRITTEN_BY_THE_CORE.get(writing.group) if writing else 0
        if delay is None or cycle < delay:
            return None
        return self.source_at(cycle - delay).to_dict(int(self.program_counters[cycle - delay]))

    def keccak_rounds(self, cycles: Sequence[int]) -> dict[int, int]:
        names = [f"u_keccak.{name}" for name in ("running_q", "round_q")]
        unit = [r for name in names for r in self.recorder.registers if r.name.endswith(name)]
        ordered = sorted(set(cycles))
        if len(unit) != len(names):
            return self._software_rounds(ordered)
        seen = self._watch(unit, ordered)
        return {c: int(before[1]) + 1 for c, before in zip(ordered, seen, strict=True) if before[0]}

    def _watch(self, registers: Sequence[Register], cycles: Sequence[int]) -> list[NDArray[np.uint8]]:
        key, zero = zero_key(self.recorder.design.target, self.recorder.params), bytes(self.recorder.params.n)
        spans = [range(cycle, cycle) for cycle in cycles]
        return [v[0] for v in self.recorder.watch(key, bytes(self._message_bytes), zero, registers, spans)]

    def _software_rounds(self, cycles: Sequence[int]) -> dict[int, int]:
        """Counts the calls of the firmware's round function since the hash call began."""
        entry, rounds = self._lines.entry_of("keccak_round"), {}
        for cycle in cycles:
            call, source = self.latest_call(cycle), self.source_at(cycle)
            if call and call.start >= 0 and "keccak_round" in (source.function, *source.callers):
                # The address behind a jump passes through the stage too, but only a call goes on from it.
                pc = self.program_counters[call.start : cycle + 2].astype(np.int64)
                step = np.diff(pc)
                if entered := np.count_nonzero((pc[:-1] == entry) & (step > 0) & (step <= 4)):
                    rounds[cycle] = (int(entered) - 1) % _ROUNDS + 1
        return rounds

    @cached_property
    def _lines(self) -> SourceLines:
        return SourceLines(self.recorder.firmware)
