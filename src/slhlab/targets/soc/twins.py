"""Runs one input and its twins in lockstep, on the fast model or under Verilator."""

import ctypes
import re
import weakref
from abc import abstractmethod
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_uint32, c_uint64, c_void_p
from functools import cache

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.sim.model.build import TWIN_LANES, build_twins
from slhlab.sim.source_lines import SourceLines
from slhlab.slhdsa import Params
from slhlab.targets.inputs import TraceInput
from slhlab.targets.signing import Published
from slhlab.targets.soc import mailbox, regmap
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.booted import BOOT_CYCLES, BootedSoc
from slhlab.targets.soc.machine import Probes
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.twins import Departure, Twins

_DONE, _CRASHED = 1, 2
_MARGIN = 64
_CHUNK = 2048  # cycles: a published value stays in RAM for longer than this
_LAST_BYTES = 64  # cycles in which a copy ends, whose last bytes happened to be in place already


class _SocTwins(Twins):
    """Gives the commands through the mailbox."""

    @abstractmethod
    def post(self, requests: Sequence[mailbox.Request]) -> None: ...

    @abstractmethod
    def read(self, address: int, count: int) -> bytes:
        """Read the first input's RAM."""

    def load_keys(self, params: Params, inputs: Sequence[TraceInput]) -> None:
        self.post([mailbox.load_key(params, each.key_load) for each in inputs])

    def sign(self, params: Params, inputs: Sequence[TraceInput]) -> None:
        self.post([mailbox.sign(params, each.message, each.opt_rand) for each in inputs])

    def signature(self, count: int) -> bytes:
        return self.read(MAP.MAILBOX_SIGNATURE, count)


class _Port(ctypes.Structure):
    """As in sim/model/native/twins.cpp."""

    _fields_ = (
        ("ram", c_void_p),
        ("seen", c_void_p),
        ("cycle", c_uint64),
        ("parted_at", c_uint64 * TWIN_LANES),
        ("parted_by", c_uint32 * TWIN_LANES),
        *((name, c_uint32) for name in ("together", "sharing", "differed", "pc")),
    )


@cache
def _library(shares: int) -> ctypes.CDLL:
    library = ctypes.CDLL(str(build_twins(regmap.c_header(vars(MAP)), shares)))
    for function, result, arguments in (
        (library.twins_new, c_void_p, (POINTER(_Port), c_uint64)),
        (library.twins_free, None, (c_void_p,)),
        (library.twins_restart, None, (c_void_p, c_char_p, c_uint32, c_uint32)),
        (library.twins_write, None, (c_void_p, c_uint32, c_uint32, c_char_p, c_uint32)),
        (library.twins_run, c_uint32, (c_void_p, c_uint64, c_uint32)),
    ):
        function.restype, function.argtypes = result, arguments
    return library


class ModelTwins(_SocTwins):
    """The twins lie side by side in the lanes of the fast model, so they cost no more than one run."""

    def __init__(self, program: Program, keccak_shares: int) -> None:
        self._native, self._elf = _library(keccak_shares), program.path
        self._ram = np.zeros(MAP.RAM_BYTES + 2 * _MARGIN, np.uint8)[_MARGIN:-_MARGIN]
        for address, data in program.pieces:
            self._ram.data[address : address + len(data)] = data
        self._port = _Port(self._ram.ctypes.data)
        self._handle = self._native.twins_new(self._port, BOOT_CYCLES)
        weakref.finalize(self, self._native.twins_free, self._handle).atexit = False
        self._booted = self._ram.copy()

    def restart(self, published: Published, sharing: Sequence[bool]) -> None:
        self._values, port = [*published.steering, *published.others], self._port
        self._ram[:], self._seen = self._booted, np.zeros(len(self._values), np.uint8)
        self.parted, self.differed, self._twins = {}, set(), range(len(sharing))
        port.seen, port.together = self._seen.ctypes.data, (2 << len(sharing)) - 1
        port.sharing = sum(2 << twin for twin in self._twins if sharing[twin])
        self._native.twins_restart(
            self._handle, b"".join(self._values), len(self._values), len(self._values[0])
        )

    def post(self, requests: Sequence[mailbox.Request]) -> None:
        self.cycle = 0
        for lane, request in enumerate(requests):
            for address, data in request:
                self._native.twins_write(self._handle, lane, address, data, len(data))

    def run(self, limit: int) -> bool:
        port, port.differed = self._port, 0
        stop = self._native.twins_run(self._handle, limit, not self.cycle)
        if stop & _CRASHED:
            place = SourceLines(self._elf).at(port.pc)
            raise ToolError(f"the firmware crashed at pc {port.pc:#x} ({place.file}:{place.line})")
        self.cycle = port.cycle
        for twin in self._twins:
            if port.differed & 2 << twin:
                self.differed.add(twin)
            if not port.together & 2 << twin:
                self.parted[twin] = Departure(port.parted_at[twin + 1], port.parted_by[twin + 1])
        return bool(stop & _DONE)

    def read(self, address: int, count: int) -> bytes:
        return self._ram[address : address + count].tobytes()

    def has_stored(self, value: bytes) -> bool:
        return bool(self._seen[self._values.index(value)])


class RtlTwins(_SocTwins):
    """Each input has a Verilated SoC. They are compared by the instruction in the execute stage.

    Of the published values, the twins get only those that steer a signer.
    """

    def __init__(self, boot: Callable[[], BootedSoc]) -> None:
        self._boot, self._machines = boot, list[tuple[BootedSoc, tuple[int, bytes]]]()

    def restart(self, published: Published, sharing: Sequence[bool]) -> None:
        while len(self._machines) <= len(sharing):
            self._machines.append((soc := self._boot(), soc.save()))
        for soc, booted in self._machines[: len(sharing) + 1]:
            soc.restore(booted)
        self._first, *self._twins = (soc for soc, _ in self._machines[: len(sharing) + 1])
        self._values, self._sharing, self.parted, self.differed = published.steering, sharing, {}, set()
        self._settled, self._seen = set[tuple[int, bytes]](), set[bytes]()

    def post(self, requests: Sequence[mailbox.Request]) -> None:
        self.cycle, self._before = 0, np.zeros(2, np.uint32)
        for soc, request in zip([self._first, *self._twins], requests, strict=True):
            mailbox.post(soc, request)

    def run(self, limit: int) -> bool:
        for at in range(0, limit, _CHUNK):
            start, mine = self._first.save(), self._probes(count := min(_CHUNK, limit - at))
            stop, count = self._first.step(count, mine, start=not self.cycle)
            copies = self._copies(start, count)
            for twin, shares in enumerate(self._sharing):
                if twin not in self.parted:
                    self._follow(twin, mine, copies if shares else [])
            assert mine.pc is not None
            self.cycle, self._before = self.cycle + count, np.r_[self._before, mine.pc[:count]][-2:]
            if stop is Stop.DONE:
                return True
        return False

    def read(self, address: int, count: int) -> bytes:
        return self._first.read(address, count)

    def has_stored(self, value: bytes) -> bool:
        return value in self._seen

    def _probes(self, count: int) -> Probes:
        """Toggles take time, and are counted only until every twin has differed."""
        counts = len(self.differed | self.parted.keys()) < len(self._twins)
        return Probes(np.zeros(count, np.uint16) if counts else None, np.zeros(count, np.uint32))

    def _copies(self, start: tuple[int, bytes], count: int) -> list[tuple[int, int, bytes]]:
        """Return when, where and what to write into the twins, for the chunk that has just run."""
        ram, copies = self.read(0, MAP.RAM_BYTES), []
        present = {(m.start(), value) for value in self._values for m in re.finditer(re.escape(value), ram)}
        self._settled &= present
        for new in present - self._settled:
            cycle = self._written(start, count, *new)
            copies += [(each, *new) for each in range(cycle, min(count, cycle + _LAST_BYTES) + 1)]
            self._seen.add(new[1])
            if cycle + _LAST_BYTES <= count:
                self._settled.add(new)
        return sorted(copies)

    def _written(self, start: tuple[int, bytes], count: int, address: int, value: bytes) -> int:
        """Return how many cycles after the snapshot the first machine has `value` in place."""
        soc, low, high = self._first, 0, count
        end = soc.save()
        while high - low > 1:
            soc.restore(start)
            soc.run(middle := (low + high) // 2, start=not self.cycle)
            low, high = (low, middle) if soc.read(address, len(value)) == value else (middle, high)
        soc.restore(end)
        return high

    def _follow(self, twin: int, mine: Probes, copies: list[tuple[int, int, bytes]]) -> None:
        assert mine.pc is not None
        soc, theirs = self._twins[twin], self._probes(len(mine.pc))
        assert theirs.pc is not None
        for cycle, address, value in [*copies, (mine.filled, 0, b"")]:
            starts = not (self.cycle or theirs.filled)
            if cycle > theirs.filled and (soc.busy or starts):
                soc.step(cycle - theirs.filled, theirs, start=starts)
            if (mine.pc[:cycle] != theirs.pc[:cycle]).any():
                break
            soc.write(address, value)
        if mine.toggles is not None and theirs.toggles is not None and (mine.toggles != theirs.toggles).any():
            self.differed.add(twin)
        if (apart := mine.pc != theirs.pc).any():
            at = int(apart.argmax())
            self.parted[twin] = Departure(
                self.cycle + at, self._blame(np.r_[self._before, mine.pc][at : at + 2])
            )

    def _blame(self, last: NDArray[np.uint32]) -> int:
        """Choose between the last two instructions that both runs had in common.

        The instruction behind a jump passes through the stage too, so a branch shows two cycles late. An
        instruction that stalls in one run alone shows at once.
        """
        return int(last[0 if _is_jump(int.from_bytes(self.read(int(last[0]), 4), "little")) else 1])


def _is_jump(word: int) -> bool:
    """Whether an instruction is a branch, or jumps to a register."""
    if word & 3 == 3:
        return word & 0x7F in (0x63, 0x67)
    return word & 0xC003 == 0xC001 or word & 0xE07F == 0x8002
