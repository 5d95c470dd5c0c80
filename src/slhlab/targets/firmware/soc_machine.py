"""The fast model of the core with a user's signer booted on it. Mirrors sim/model/native/solo.cpp."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_uint32, c_void_p
from functools import cache

import numpy as np

from slhlab.errors import InputError, ToolError
from slhlab.sim.model.build import build_solo
from slhlab.slhdsa import Params
from slhlab.targets.firmware.machine import Machine, Tape
from slhlab.targets.inputs import KeyLoad
from slhlab.targets.program import Compiled
from slhlab.targets.soc import mailbox, regmap
from slhlab.targets.soc.booted import BOOT_CYCLES, BootedSoc
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.regmap import MAP

_HALTED, _BAD_ADDRESS, _OVERFLOW = 8, 16, 32
_MARGIN = 64
_LEAST_STACK = 1024
_EBREAK = 0x00100073


class _Port(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("ram", "marks", "toggles", "pcs")),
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


def soc_program(program: Compiled) -> Program:
    return Program(program.path, tuple((each.address, each.data) for each in program.elf.segments))


def boot(program: Compiled, waveform: bool = False) -> BootedSoc:
    """Under Verilator."""
    return BootedSoc("cpu", waveform, soc_program(program), announces=False)


def check_size(program: Compiled) -> None:
    if (needed := program.address("__heap_end") + _LEAST_STACK) > MAP.MAILBOX_BASE:
        name, _, size, *_ = max(program.elf.symbols, key=lambda symbol: symbol.size)
        place = program.lines.declaration(name.split(".")[0])
        raise ToolError(
            f"the signer needs {needed:,} bytes of RAM with its heap, and the core has "
            f"{MAP.MAILBOX_BASE:,} for it: the largest part is {name}{f' at {place}' if place else ''}, "
            f'of {size:,} bytes. core = "rv32" has more'
        )


class SocMachine(Machine):
    def __init__(self, name: str, program: Compiled) -> None:
        self.name, self.program, self.identity, self._native = name, program, program.sha256, _library()
        self._ram = np.zeros(MAP.RAM_BYTES + 2 * _MARGIN, np.uint8)[_MARGIN:-_MARGIN]
        self._bytes, self._marks = self._ram.data, np.zeros(MAP.RAM_BYTES // 2, np.uint8)
        self.port = _Port(self._ram.ctypes.data, self._marks.ctypes.data)
        self.port.code_end, self.port.stack_end = map(program.address, ("__code_end", "__heap_end"))
        self._handle = self._native.solo_new(self.port)
        weakref.finalize(self, self._native.solo_free, self._handle).atexit = False
        mailbox.post(self, list(soc_program(program).pieces))
        self._native.solo_expect(self._handle, b"", 0, 4)
        self.cycle, self._starting = 0, False
        self.run(BOOT_CYCLES)
        self._native.solo_keep(self._handle)
        self._booted = self._ram.copy()

    def restart(self, expected: Sequence[bytes]) -> None:
        self._ram[:], self._marks[:], self.cycle = self._booted, 0, 0
        self._native.solo_restore(self._handle)
        self._native.solo_expect(
            self._handle, b"".join(expected), len(expected), len(expected[0]) if expected else 4
        )

    def mark(self, address: int) -> None:
        self._marks[address // 2 % len(self._marks)] = 1

    def write(self, address: int, data: bytes) -> None:
        self._bytes[address : address + len(data)] = data

    def read(self, address: int, count: int) -> bytes:
        return bytes(self._bytes[address : address + count])

    def load_key(self, params: Params, key: KeyLoad) -> None:
        mailbox.post(self, mailbox.load_key(params, key))
        self._starting = True

    def sign(self, params: Params, message: bytes, opt_rand: bytes) -> None:
        if len(message) > MAP.LIMIT_MESSAGE:
            raise InputError(
                f"a [firmware] target takes messages of up to {MAP.LIMIT_MESSAGE:,} bytes with their "
                "context, "
                f"not {len(message):,}: use --prehash"
            )
        mailbox.post(self, mailbox.sign(params, message, opt_rand))
        self._starting = True

    def run(self, limit: int, tape: Tape | None = None, row: int = 0) -> int:
        port = self.port
        port.toggles, port.pcs = tape.rows(row, limit) if tape else (0, 0)
        stop: int = self._native.solo_run(self._handle, limit, self._starting)
        self.cycle, self._starting = self.cycle + port.cycles, False
        self.pc, self.ra, self.sp, self.sighted, self.sighted_by = (
            port.pc,
            port.ra,
            port.sp,
            port.sighted,
            port.pc,
        )
        if stop >= _HALTED:
            raise ToolError(f"{self.name} {self._crash(stop)}")
        return stop

    def signature(self, count: int) -> bytes:
        return self.read(MAP.MAILBOX_SIGNATURE, count)

    def returned(self) -> int:
        return int.from_bytes(self.read(MAP.MAILBOX_SIGNATURE_BYTES, 4), "little")

    def lowest_stack(self) -> int:
        """The lowest address of the stack that holds anything."""
        return int(self.port.stack_end + self._ram[self.port.stack_end : MAP.MAILBOX_BASE].nonzero()[0][0])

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
            return self.trapped()
        word = int.from_bytes(self.read(port.pc, 4), "little")
        return (
            f"has the illegal instruction {word if word % 4 == 3 else word & 0xFFFF:#x} {self.where()}: "
            'the core runs RV32IMC, without CSRs or extensions such as Zbb. core = "rv32" has those'
        )
