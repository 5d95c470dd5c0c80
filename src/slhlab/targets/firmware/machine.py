"""The fast model of the core with a user's signer booted on it. Mirrors sim/model/native/solo.cpp."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_uint32, c_void_p
from functools import cache

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.sim.model.build import build_solo
from slhlab.targets.firmware.program import Compiled
from slhlab.targets.soc import mailbox, regmap
from slhlab.targets.soc.booted import BOOT_CYCLES
from slhlab.targets.soc.regmap import MAP

DONE, SIGHTED, REACHED, _HALTED, _BAD_ADDRESS, _OVERFLOW = (1 << bit for bit in range(6))
"""Why a run stopped. Several may hold."""

_MARGIN = 64
_EBREAK = 0x00100073
_HALTS = {
    "slhlab_out_of_heap": "ran out of heap: raise `heap` in the target file. It was",
    "__assert_func": "failed an assertion",
    **{name: f"called {name}()" for name in ("exit", "_exit", "abort")},
}


class _Port(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("ram", "marks", "toggles", "pcs", "writes")),
        *((name, c_uint32) for name in ("code_end", "stack_end", "cycles", "pc", "ra", "sp")),
        *((name, c_uint32) for name in ("instruction", "address", "sighted")),
    )


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(build_solo(regmap.c_header(vars(MAP)))))
    for function, result, arguments in (
        (library.solo_new, c_void_p, (POINTER(_Port),)),
        (library.solo_free, None, (c_void_p,)),
        (library.solo_expect, None, (c_void_p, c_char_p, c_uint32, c_uint32)),
        (library.solo_keep, None, (c_void_p,)),
        (library.solo_restore, None, (c_void_p,)),
        (library.solo_run, c_uint32, (c_void_p, c_uint32, c_uint32)),
    ):
        function.restype, function.argtypes = result, arguments
    return library


class Tape:
    """Room for `length` cycles, of which only those that are used take memory."""

    def __init__(self, length: int, detailed: bool = False) -> None:
        self.length = length
        self.toggles, self.pcs = np.empty(length, np.uint16), np.empty(length, np.uint32)
        self.writes: NDArray[np.uint32] = np.empty((length * detailed, 4), np.uint32)
        """Rows of register, value, address and what is stored there."""
        self._addresses = [
            each.ctypes.data if each.size else 0 for each in (self.toggles, self.pcs, self.writes)
        ]

    def rows(self, first: int, count: int) -> tuple[int, int, int]:
        if not 0 <= first <= first + count <= self.length:
            raise ValueError("these cycles do not fit the tape")
        toggles, pcs, writes = self._addresses
        return toggles + 2 * first, pcs + 4 * first, writes and writes + 16 * first


class Machine:
    """Each thread needs its own. `cycle` counts from the last `restart`."""

    def __init__(self, name: str, program: Compiled) -> None:
        self.name, self._program, self._native = name, program, _library()
        self._ram = np.zeros(MAP.RAM_BYTES + 2 * _MARGIN, np.uint8)[_MARGIN:-_MARGIN]
        self._bytes = self._ram.data
        self.marks = np.zeros(MAP.RAM_BYTES // 2, np.uint8)
        """For each halfword, whether to stop before its instruction."""
        self.port = _Port(self._ram.ctypes.data, self.marks.ctypes.data)
        self.port.code_end, self.port.stack_end = map(program.address, ("__code_end", "__heap_end"))
        self._handle = self._native.solo_new(self.port)
        weakref.finalize(self, self._native.solo_free, self._handle).atexit = False
        mailbox.post(self, list(program.pieces))
        self._native.solo_expect(self._handle, b"", 0, 4)
        self.cycle = 0
        self.run(BOOT_CYCLES)
        self._native.solo_keep(self._handle)
        self._booted = self._ram.copy()

    def restart(self, expected: Sequence[bytes]) -> None:
        """From now on, `port.sighted` says which of `expected` a store has just completed."""
        self._ram[:], self.marks[:], self.cycle = self._booted, 0, 0
        self._native.solo_restore(self._handle)
        self._native.solo_expect(
            self._handle, b"".join(expected), len(expected), len(expected[0]) if expected else 4
        )

    def write(self, address: int, data: bytes) -> None:
        self._bytes[address : address + len(data)] = data

    def read(self, address: int, count: int) -> bytes:
        return bytes(self._bytes[address : address + count])

    def run(self, limit: int, start: bool = False, tape: Tape | None = None, row: int = 0) -> int:
        """Returns why it stopped before `limit`, or 0. A crash raises ToolError."""
        port = self.port
        port.toggles, port.pcs, port.writes = tape.rows(row, limit) if tape else (0, 0, 0)
        stop: int = self._native.solo_run(self._handle, limit, start)
        self.cycle += port.cycles
        if stop >= _HALTED:
            raise ToolError(f"{self.name} {self._crash(stop)}")
        return stop

    def lowest_stack(self) -> int:
        """The lowest address of the stack that holds anything."""
        return int(self.port.stack_end + self._ram[self.port.stack_end : MAP.MAILBOX_BASE].nonzero()[0][0])

    def where(self, pc: int | None = None) -> str:
        """The user's line that is running, or that has called the library."""
        program, port = self._program, self.port
        pc = port.pc if pc is None else pc
        if program.is_users(pc):
            return f"in {program.describe(pc)}"
        # Without frame pointers, the nearest word that points behind a call of the user's has to do.
        stack = self._ram[port.sp & ~3 : MAP.MAILBOX_BASE].view("<u4")[:256].tolist()
        for address in (port.ra, *stack):
            if (
                4 < address < port.code_end
                and self._follows_a_call(address)
                and program.is_users(address - 2)
            ):
                return f"in {program.describe(address - 2)}"
        return f"in {program.describe(pc)}"

    def _follows_a_call(self, address: int) -> bool:
        word = int.from_bytes(self.read(address - 4, 4), "little")
        return word & 0xFF7 == 0x0E7 or word >> 16 & 0xE003 == 0x2001 or word >> 16 & 0xF07F == 0x9002

    def _crash(self, stop: int) -> str:
        port = self.port
        if stop & _OVERFLOW or port.sp >> 31:  # a large frame reaches below address 0
            room, pc = MAP.MAILBOX_BASE - port.stack_end, port.address if stop & _OVERFLOW else None
            return f"overflowed its stack of {room:,} bytes {self.where(pc)}"
        if stop & _BAD_ADDRESS:
            kind = "misaligned" if port.address % 4 else "read-only"
            return (
                f"used the {'unmapped' if port.address >= MAP.RAM_BYTES else kind} address "
                f"{port.address:#x} {self.where()}"
            )
        if port.pc >= port.code_end:
            return f"jumped to {port.pc:#x}, where there is no code, {self.where()}"
        if port.instruction == _EBREAK:
            return f"{_HALTS.get(self._program.place(port.pc)['function'], 'hit a trap')} {self.where()}"
        word = int.from_bytes(self.read(port.pc, 4), "little")
        return (
            f"has the illegal instruction {word if word % 4 == 3 else word & 0xFFFF:#x} {self.where()}: "
            "the core runs RV32IMC, without CSRs or extensions such as Zbb"
        )
