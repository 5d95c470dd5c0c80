"""Traces of a user's signer on an instruction-set core, and the registers and buses behind them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import Unavailable
from slhlab.sim.cores.cpu import BUSES, FIRST_BUS, GROUPS
from slhlab.sim.registers import Register
from slhlab.targets.firmware.core_machine import CoreMachine
from slhlab.targets.firmware.simulator import FirmwareSimulator, Player
from slhlab.targets.firmware.survey import Survey
from slhlab.targets.firmware.tracer import Run, Tracer
from slhlab.targets.inputs import TraceInput

_SEEN = FIRST_BUS + len(BUSES)


class CoreSimulator(FirmwareSimulator):
    def __init__(self, tracer: Tracer, survey: Survey) -> None:
        super().__init__(tracer, survey)
        assert isinstance(tracer.machine, CoreMachine)
        self._machine = tracer.machine
        names = enumerate(self._machine.system.core.architecture.registers)
        parts = [(number, name, "registers") for number, name in names if name not in ("zero", "pc")]
        parts += [(number, *bus) for number, bus in enumerate(BUSES.items(), FIRST_BUS)]
        self.registers = [Register(*each, 1, 4, 32, np.zeros(4, np.uint8)) for each in parts]

    def waveform(self, path: Path, given: TraceInput) -> None:
        raise Unavailable(f"{self._tracer.name} runs on an instruction-set core, which has no waveforms")

    def _play(self, given: TraceInput, run: Run) -> Player:
        return _Player(self._machine, given, run)


class _Player(Player):
    def __init__(self, machine: CoreMachine, given: TraceInput, run: Run) -> None:
        self._machine, params = machine, machine.system.params
        machine.restart([])
        machine.load_key(params, given.key_load)
        if run.sign_at <= run.begin:
            machine.run(run.sign_at)
            machine.sign(params, given.message, given.opt_rand)
        self._seen = np.zeros((1, _SEEN), np.uint32)  # after the last cycle
        self._seen[0, :FIRST_BUS] = machine.cpu.registers.r[:FIRST_BUS]
        self.to(run.begin)

    def _run(self, stop: int, buffer: str = "seen", rows: NDArray[np.generic] | None = None) -> None:
        setattr(self._machine.cpu.port, buffer, 0 if rows is None else rows.ctypes.data)
        try:
            self._machine.run(stop - self._machine.cycle)
        finally:
            setattr(self._machine.cpu.port, buffer, 0)

    def to(self, stop: int) -> None:
        if stop > self._machine.cycle:
            self._run(stop - 1)
            self._run(stop, "seen", self._seen)

    def groups(self, stop: int) -> NDArray[np.uint16]:
        self._run(stop, "groups", rows := np.empty((stop - self._machine.cycle, len(GROUPS)), np.uint16))
        return rows

    def watch(self, stop: int, registers: Sequence[Register]) -> NDArray[np.uint8]:
        rows = np.repeat(self._seen, stop - self._machine.cycle + 1, axis=0)
        self._run(stop, "seen", rows[1:])
        self._seen[0] = rows[-1]
        return np.ascontiguousarray(rows[:, [register.index for register in registers]]).view(np.uint8)
