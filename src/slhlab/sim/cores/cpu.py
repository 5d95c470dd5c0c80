"""One core with a program in its memory. Mirrors native/solo.cpp."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_uint32, c_uint64, c_void_p
from functools import cache

import numpy as np

from slhlab.sim.cores import library
from slhlab.sim.cores.image import Image, Layout

RETURNED, SIGHTED, REACHED, TRAPPED, UNDEFINED, NO_CODE, BAD_ADDRESS, MISALIGNED, IN_DEVICE = (
    1 << bit for bit in range(9)
)
"""Why a run stopped. Several may hold, and from TRAPPED on the program has crashed."""

WATCHED = 0xFFFFFFFF
"""What `Port.sighted` holds once all of the watched bytes have been written."""

GROUPS = ("memory", "operands", "registers", "result")
BUSES = {"operand_a": "operands", "operand_b": "operands", "result_bus": "result", "memory_bus": "memory"}
"""Each one's group. In a row of `Port.seen` they follow FIRST_BUS registers."""
FIRST_BUS = 48


class Port(ctypes.Structure):
    """The addresses of buffers with a row for each cycle, or 0, and what the last run has left."""

    _fields_ = (
        *((name, c_void_p) for name in ("toggles", "pcs", "groups", "seen")),
        *((name, c_uint64) for name in ("cycles", "instructions")),
        *((name, c_uint32) for name in ("sighted", "sighted_by", "watched", "watched_bytes", "written")),
    )


class Registers(ctypes.Structure):
    """`r` is numbered as in native/op.h. `address` is what a crash is about."""

    _fields_ = (("r", c_uint32 * 64), *((name, c_uint32) for name in ("pc", "it", "address", "phase")))


@cache
def _library() -> ctypes.CDLL:
    return library.load(
        "solo",
        {
            "new": (c_void_p, POINTER(Layout), POINTER(Port)),
            "state": (POINTER(Registers), c_void_p),
            "memory": (POINTER(ctypes.c_uint8), c_void_p),
            "write": (None, c_void_p, c_uint32, c_char_p, c_uint32),
            "mark": (None, c_void_p, c_uint32, c_uint32),
            "expect": (None, c_void_p, c_char_p, c_uint32, c_uint32),
            **{name: (None, c_void_p) for name in ("free", "keep", "restore", "clear_buses")},
            **{name: (c_uint32, c_void_p, c_uint64) for name in ("run", "record")},
        },
    )


class Cpu:
    """Each thread needs its own."""

    def __init__(self, image: Image) -> None:
        self.image, self.port, self._native = image, Port(), _library()
        self._handle = self._native.solo_new(image.layout, self.port)
        weakref.finalize(self, self._native.solo_free, self._handle).atexit = False
        self.registers: Registers = self._native.solo_state(self._handle).contents
        self._memory = np.ctypeslib.as_array(self._native.solo_memory(self._handle), image.initial.shape)
        self._marked: list[int] = []

    def read(self, address: int, count: int) -> bytes:
        offset = self.image.offset(address, count)
        return self._memory[offset : offset + count].tobytes()

    def write(self, address: int, data: bytes) -> None:
        self._native.solo_write(self._handle, self.image.offset(address, len(data)), data, len(data))

    def call(self, entry: int, arguments: Sequence[int], given: dict[int, int]) -> None:
        """Begin a call, with nothing in the buses and in the registers but those that are `given`."""
        registers, architecture = self.registers, self.image.core.architecture
        ctypes.memset(ctypes.byref(registers), 0, ctypes.sizeof(registers))
        self._native.solo_clear_buses(self._handle)
        passed = dict(enumerate(arguments[:4] if architecture.code_bit else arguments, architecture.a0))
        for number, value in (
            given | passed | {architecture.ra: self.image.exit + architecture.code_bit}
        ).items():
            registers.r[number] = value
        if spilled := arguments[len(passed) :]:
            registers.r[architecture.sp] -= 16
            self.write(registers.r[architecture.sp], np.array(spilled, "<u4").tobytes())
        registers.pc = entry & ~1

    def keep(self) -> None:
        """Make this the state that `restore` goes back to."""
        self._native.solo_keep(self._handle)

    def restore(self, expected: Sequence[bytes] = ()) -> None:
        """`record` then stops where a store completes one of `expected`, and `port.sighted` says which."""
        self._native.solo_restore(self._handle)
        width = len(expected[0]) if expected else 4
        self._native.solo_expect(self._handle, b"".join(expected), len(expected), width)
        while self._marked:
            self._native.solo_mark(self._handle, self._marked.pop(), False)
        self.port.watched_bytes = 0

    def mark(self, address: int) -> None:
        """`record` stops after each jump to this address, until the next `restore`."""
        if self.image.segment(address):
            self._marked.append(offset := self.image.offset(address))
            self._native.solo_mark(self._handle, offset, True)

    def watch(self, address: int, count: int) -> None:
        """`record` stops once each of these at most 32 bytes has been written, and not all with zeros."""
        self.port.watched, self.port.watched_bytes = self.image.offset(address, count), count
        self.port.written = 0

    def run(self, instructions: int) -> int:
        """Return why it stopped before so many instructions, or 0."""
        return int(self._native.solo_run(self._handle, instructions))

    def record(self, cycles: int) -> int:
        """Like `run`, but it follows the buses, fills the port's buffers and looks out for what is expected.

        A cycle is an instruction, or one word of an instruction that moves several.
        """
        return int(self._native.solo_record(self._handle, cycles))
