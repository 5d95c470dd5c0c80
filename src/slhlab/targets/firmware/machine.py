"""A user's program on some core, as the tracer drives it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from slhlab.slhdsa import Params
from slhlab.targets.inputs import KeyLoad
from slhlab.targets.program import Compiled

DONE, SIGHTED, REACHED = 1, 2, 4
"""Why a run stopped. Several may hold."""

PATIENCE = 1 << 25
"""Cycles without a right value, after which a signer counts as wrong."""

_SEARCHED_STACK = 1024  # bytes
_HALTS = {
    "slhlab_out_of_heap": "ran out of heap: raise `heap` in the target file. It was",
    "__assert_func": "failed an assertion",
    **{name: f"called {name}()" for name in ("exit", "_exit", "abort")},
}


class Tape:
    """Room for `length` cycles, of which only those that are used take memory."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.toggles, self.pcs = np.empty(length, np.uint16), np.empty(length, np.uint32)
        self._addresses = self.toggles.ctypes.data, self.pcs.ctypes.data

    def rows(self, first: int, count: int) -> tuple[int, int]:
        if not 0 <= first <= first + count <= self.length:
            raise ValueError("these cycles do not fit the tape")
        return self._addresses[0] + 2 * first, self._addresses[1] + 4 * first


class Machine(ABC):
    """Each thread needs its own.

    Attributes:
        identity: A hash of all that decides how it runs.
        cycle: Counts from the last `restart`.
        pc, ra, sp: Where the last run stopped, and the return address and stack pointer there.
        sighted: Which of the expected values the last run has completed, by the store at `sighted_by`.
    """

    name: str
    program: Compiled
    identity: str
    cycle: int
    pc: int
    ra: int
    sp: int
    sighted: int
    sighted_by: int

    @abstractmethod
    def restart(self, expected: Sequence[bytes]) -> None:
        """Go back to just after the boot. Runs then stop at each store that completes one of `expected`."""

    @abstractmethod
    def mark(self, address: int) -> None:
        """Stop before the instruction at this entry or return address, until the next restart."""

    def watch_signature(self, start: int, count: int) -> None:
        """Once these bytes of the signature are written, stop with a `sighted` beyond all expected values."""
        raise NotImplementedError

    @abstractmethod
    def load_key(self, params: Params, key: KeyLoad) -> None:
        """Begin that command. A run stops with DONE when it has ended."""

    @abstractmethod
    def sign(self, params: Params, message: bytes, opt_rand: bytes) -> None: ...

    @abstractmethod
    def run(self, limit: int, tape: Tape | None = None, row: int = 0) -> int:
        """Returns why it stopped before `limit`, or 0. A crash raises ToolError."""

    def hurry(self, limit: int) -> int:
        """Like `run`, but it may go on for longer, and need stop at nothing but the end."""
        return self.run(limit)

    @abstractmethod
    def signature(self, count: int) -> bytes:
        """What lies at the start of the signature's place."""

    @abstractmethod
    def returned(self) -> int:
        """The value of the command that has ended."""

    @abstractmethod
    def read(self, address: int, count: int) -> bytes:
        """As many of these bytes as there are."""

    def caller(self, pc: int) -> int:
        """The user's instruction that is running, or that has called the library."""
        if self.program.is_users(pc):
            return pc
        # Without frame pointers, the nearest word that points behind a call of the user's has to do.
        stack = self.read(self.sp & ~3, _SEARCHED_STACK)
        for address in (self.ra, *np.frombuffer(stack[: len(stack) & ~3], "<u4").tolist()):
            if self._follows_a_call(address & ~1) and self.program.is_users((address & ~1) - 2):
                return (address & ~1) - 2
        return pc

    def where(self, pc: int | None = None) -> str:
        return f"in {self.program.describe(self.caller(self.pc if pc is None else pc))}"

    def trapped(self) -> str:
        """Say what a trap means."""
        return f"{_HALTS.get(self.program.place(self.pc)['function'], 'hit a trap')} {self.where()}"

    def _follows_a_call(self, address: int) -> bool:
        if not any(
            each.executable and each.address + 4 <= address < each.stop for each in self.program.elf.segments
        ):
            return False
        word = int.from_bytes(self.read(address - 4, 4), "little")
        if self.program.elf.machine == "EM_ARM":
            return word & 0xD000F800 == 0xD000F000 or word >> 16 & 0xFF87 == 0x4780
        return word & 0xFF7 == 0x0E7 or word >> 16 & 0xE003 == 0x2001 or word >> 16 & 0xF07F == 0x9002
