"""One simulated SoC: its RAM, flip-flops, snapshots and clock."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError, ToolError
from slhlab.sim.registers import Register
from slhlab.targets.soc import _native
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.design import Design, build_simulator
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.regmap import MAP

_EVENTS_AT_ONCE = 4096
_CYCLES_AT_ONCE = 1 << 19  # so that Ctrl-C is heard


@dataclass
class Probes:
    """Buffers that a run fills, one row for each cycle. `Soc.run` moves `filled` on."""

    toggles: NDArray[np.uint16] | None = None
    """(cycles,) for the whole SoC, or (cycles, len(Soc.groups))."""
    pc: NDArray[np.uint32] | None = None
    """The instruction in the execute stage."""
    watched: Sequence[Register] = ()
    values: NDArray[np.uint8] | None = None
    """The bytes of the watched registers after each clock edge."""
    events: list[NDArray[np.void]] | None = None
    """Grows by the beginnings and ends of hash calls, with cycles counted like the rows."""
    filled: int = 0


class Soc:
    """The Verilated SoC. Each thread needs its own."""

    def __init__(self, design: Design | str, waveform: bool = False) -> None:
        self.design = Design.of(design)
        self._library = _native.load(build_simulator(self.design, waveform))
        self._handle = self._library.soc_new()
        weakref.finalize(self, self._library.soc_free, self._handle).atexit = False
        self._ram_bytes = self._library.soc_ram_bytes(self._handle)
        if not self._ram_bytes:
            raise InputError("the RTL has no u_ram.even_bank and u_ram.odd_bank, which the simulator loads")
        self._run = _native.Run()

    @cached_property
    def registers(self) -> tuple[Register, ...]:
        """Every flip-flop but those of the RAM array."""
        found: list[Register] = []
        data, shape = ctypes.c_void_p(), (ctypes.c_uint32 * 3)()
        while name := self._library.soc_register(self._handle, len(found), data, shape):
            memory = (ctypes.c_uint8 * (shape[0] * shape[1])).from_address(data.value or 0)
            setattr(memory, "owner", self)  # noqa: B010 (the view keeps the machine alive)
            path = name.decode().split(".", 2)[2]
            scopes = [s.removeprefix("u_") for s in path.split(".")[:-1] if not s.startswith("g_")]
            group, view = ".".join(scopes) or "bus", np.ctypeslib.as_array(memory)
            found.append(Register(len(found), path, group, shape[0], shape[1], shape[2], view))
        return tuple(found)

    def register(self, name: str) -> Register:
        for register in self.registers:
            if register.name == name:
                return register
        raise InputError(f"{self.design.target} has no register {name!r}")

    @cached_property
    def groups(self) -> tuple[str, ...]:
        names = sorted({register.group for register in self.registers})
        group_of = np.array([names.index(register.group) for register in self.registers], np.uint32)
        self._library.soc_group(self._handle, group_of.ctypes.data, len(names))
        return tuple(names)

    def _check_range(self, address: int, count: int) -> None:
        if not 0 <= address <= address + count <= self._ram_bytes:
            raise InputError(f"{count} bytes at {address:#x} do not lie in RAM")

    def write(self, address: int, data: bytes) -> None:
        """Put bytes into RAM, in no time and without a toggle."""
        self._check_range(address, len(data))
        self._library.soc_write(self._handle, address, data, len(data))

    def read(self, address: int, count: int) -> bytes:
        """What the host would read. Under `dual` that passes the comparator, and so takes clock cycles."""
        self._check_range(address, count)
        buffer = ctypes.create_string_buffer(count)
        self._library.soc_read(self._handle, address, buffer, count)
        return buffer.raw

    def load(self, program: Program) -> None:
        """Put a program into RAM, and reset."""
        for address, data in program.pieces:
            self.write(address, data)
        self._library.soc_reset(self._handle)

    def save(self) -> tuple[int, bytes]:
        """A snapshot, for `restore` on this same machine."""
        buffer = ctypes.create_string_buffer(self._library.soc_state_bytes(self._handle))
        self._library.soc_save(self._handle, buffer)
        return self._handle, buffer.raw

    def restore(self, snapshot: tuple[int, bytes]) -> None:
        if snapshot[0] != self._handle:
            raise ValueError("the snapshot is of another machine")
        self._library.soc_restore(self._handle, snapshot[1])

    def call(self, name: str, *arguments: object) -> int:
        """Call the harness's function `soc_NAME`, for those that upsets.py wraps."""
        return int(getattr(self._library, f"soc_{name}")(self._handle, *arguments))

    def dump_to(self, path: Path | None) -> None:
        """Start a VCD file, or close it. The machine must have been made with `waveform=True`."""
        if not self._library.soc_dump(self._handle, os.fsencode(path) if path else None):
            raise ToolError(f"cannot write the waveform {path}")

    @property
    def halt(self) -> int:
        """One of the HALT constants of the memory map."""
        return int(self._library.soc_halt(self._handle))

    @property
    def pc(self) -> int:
        return int(self._library.soc_pc(self._handle))

    def halt_cause(self) -> str:
        causes = {
            MAP.HALT_EBREAK: "ebreak",
            MAP.HALT_ILLEGAL: "an illegal instruction",
            MAP.HALT_BAD_ADDRESS: "a misaligned or unmapped address",
        }
        return f"{causes[self.halt]} at pc {self.pc:#x}"

    def run(
        self,
        limit: int,
        probes: Probes | None = None,
        *,
        start: bool = False,
        until_done: bool = False,
        until_prf: bool = False,
        patience: int = 0,
    ) -> tuple[Stop, int]:
        """Clock the SoC for at most `limit` cycles. Returns why it stopped, and after how many.

        `start` begins a mailbox command. `patience` is the longest time without a hash call.
        """
        run = self._run
        if start:
            run.idle = run.in_prf = 0
        run.start, run.until_done, run.until_prf, run.patience = start, until_done, until_prf, patience
        probes = probes or Probes()
        watched = np.array([register.index for register in probes.watched], np.uint32)
        run.watched, run.n_watched = (watched.ctypes.data, len(watched)) if len(watched) else (None, 0)
        run.n_groups = len(self.groups) if probes.toggles is not None and probes.toggles.ndim == 2 else 0
        events = None if probes.events is None else np.empty(_EVENTS_AT_ONCE, _native.EVENT)
        run.events, run.max_events = (None, 0) if events is None else (events.ctypes.data, len(events))
        cycles = 0
        while True:
            run.limit = min(limit - cycles, _CYCLES_AT_ONCE)
            run.toggles = _rows(probes.toggles, probes.filled, run.limit, 2 * max(run.n_groups, 1))
            run.pc = _rows(probes.pc, probes.filled, run.limit, 4)
            run.values = _rows(
                probes.values, probes.filled, run.limit, sum(r.data.size for r in probes.watched)
            )
            if run.n_watched and not run.values:
                raise ValueError("watched registers need a buffer for their values")
            stop = Stop(self._library.soc_run(self._handle, run))
            if events is not None and probes.events is not None:
                probes.events.append(found := events[: run.n_events].copy())
                found["cycle"] += np.uint64(probes.filled)
            cycles += run.cycles
            probes.filled += run.cycles
            run.start = False
            if stop not in (Stop.LIMIT, Stop.EVENTS_FULL) or cycles == limit:
                return stop, cycles


def _rows(buffer: NDArray[np.generic] | None, first: int, count: int, row_bytes: int) -> int | None:
    """The address of a row, once it is sure that native code can write `count` rows there."""
    if buffer is None:
        return None
    if (
        not buffer.flags.c_contiguous
        or buffer.nbytes != len(buffer) * row_bytes
        or first + count > len(buffer)
    ):
        raise ValueError("a probe's buffer has the wrong shape for this run")
    return int(buffer.ctypes.data) + first * row_bytes
