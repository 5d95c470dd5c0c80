"""The timing of a user's signer on an instruction-set core. Mirrors sim/cores/native/twins.cpp."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_uint32, c_uint64, c_void_p
from functools import cache, cached_property

import numpy as np

from slhlab.sim.cores import library
from slhlab.sim.cores.cpu import RETURNED, Registers
from slhlab.sim.cores.image import Layout
from slhlab.sim.model.build import choose_path
from slhlab.slhdsa import Params
from slhlab.targets.firmware import own_derivation
from slhlab.targets.firmware.core_machine import CoreMachine, Writes, key_writes, signing_writes
from slhlab.targets.inputs import TraceInput
from slhlab.targets.signing import Published, Signing
from slhlab.targets.timing import ADDRESS, BRANCH, OPERAND
from slhlab.targets.twins import WITHOUT_AVX512, Departure, SignerComparator, Twins
from slhlab.targets.window import Window

_CAUSES = (BRANCH, ADDRESS, OPERAND)


class _Port(ctypes.Structure):
    _fields_ = (
        ("seen", c_void_p),
        ("cycles", c_uint64),
        *((name, c_uint32) for name in ("sharing", "differed", "parted", "parted_by", "decision")),
    )


@cache
def _library() -> ctypes.CDLL:
    return library.load(
        "twins",
        {
            "new": (c_void_p, POINTER(Layout), POINTER(Registers), POINTER(_Port)),
            "free": (None, c_void_p),
            "restart": (None, c_void_p, c_uint32, c_char_p, c_uint32, c_uint32),
            "write": (None, c_void_p, c_uint32, c_uint32, c_char_p, c_uint32),
            "call": (None, c_void_p),
            "run": (c_uint32, c_void_p, c_uint64),
        },
    )


class _CoreTwins(Twins):
    """The first input lies in `machine`, and its twins in lanes beside it."""

    def __init__(self, machine: CoreMachine) -> None:
        self._machine, self._port, self._native = machine, _Port(), _library()
        self._handle = self._native.twins_new(machine.cpu.image.layout, machine.cpu.registers, self._port)
        weakref.finalize(self, self._native.twins_free, self._handle).atexit = False

    def restart(self, published: Published, sharing: Sequence[bool]) -> None:
        self._values = values = [*published.steering, *published.others]
        self._seen, self._twins = np.zeros(len(values), np.uint8), range(len(sharing))
        self.parted, self.differed = {}, set()
        self._port.seen = self._seen.ctypes.data
        self._port.sharing = sum(2 << twin for twin in self._twins if sharing[twin])
        self._machine.restart([])
        self._native.twins_restart(
            self._handle, len(sharing) + 1, b"".join(values), len(values), len(values[0])
        )

    def load_keys(self, params: Params, inputs: Sequence[TraceInput]) -> None:
        self._machine.load_key(params, inputs[0].key_load)
        self._begin([key_writes(self._machine.system, each.key_load) for each in inputs])

    def sign(self, params: Params, inputs: Sequence[TraceInput]) -> None:
        self._machine.sign(params, inputs[0].message, inputs[0].opt_rand)
        self._begin([signing_writes(self._machine.system, each.message, each.opt_rand) for each in inputs])

    def _begin(self, writes: Sequence[Writes]) -> None:
        for lane, own in enumerate(writes):
            for address, data in own:
                offset = self._machine.cpu.image.offset(address, len(data))
                self._native.twins_write(self._handle, lane, offset, data, len(data))
        self._native.twins_call(self._handle)
        self.cycle = 0

    def run(self, limit: int) -> bool:
        port, end, stop = self._port, self.cycle + limit, 0
        while self.cycle < end and not stop:
            # An instruction may take several cycles, so the last ones before the end go one by one.
            stop = self._native.twins_run(self._handle, max(1, (end - self.cycle) // 16))
            self._machine.stopped(stop, port.cycles)
            self.cycle += port.cycles
            self.differed |= {twin for twin in self._twins if port.differed & 2 << twin}
            for twin in (twin for twin in self._twins if port.parted & 2 << twin):
                caller = self._machine.caller(pc := port.parted_by)
                cause = _CAUSES[port.decision]
                self.parted[twin] = Departure(self.cycle - 1, pc, cause, None if caller == pc else caller)
        return bool(stop & RETURNED)

    def signature(self, count: int) -> bytes:
        return self._machine.signature(count)

    def has_stored(self, value: bytes) -> bool:
        return bool(self._seen[self._values.index(value)])


class CoreComparator(SignerComparator):
    """`machine` is used for nothing else. A signer that is not `standard` first signs alone."""

    always_whole = True
    _pace = 200e6

    def __init__(
        self,
        machine: CoreMachine,
        standard: bool,
        cycles_a_call: Callable[[], int],
        window: Window,
        span: Callable[[TraceInput], range] | None = None,
        cycles: int = 0,
    ) -> None:
        self._machine, self._standard, self._cycles_a_call = machine, standard, cycles_a_call
        self._name, self._params, self._lines = machine.name, machine.system.params, machine.program.lines
        self.slowness = 1.0 if "avx512f" in choose_path().features else WITHOUT_AVX512 / 2
        self.method = (
            "Each trace is run against twins that differ from it in one input alone, and they are compared "
            "instruction by instruction from the key load to the end of the window. A long run has twins "
            "that "
            "differ in both secrets, and goes through the whole signature. What the signature publishes "
            "is made "
            "the same in all twins. Twins part at a branch, at an address, or at the operands of an "
            f"instruction whose time follows them (on {machine.system.core.name}: "
            f"{machine.system.core.varying}). "
            "This is simulated: no cache, bus or clock of a real chip was measured."
        )
        super().__init__(window, span, cycles)

    @cached_property
    def _twins(self) -> Twins:
        return _CoreTwins(self._machine)

    def _signing(self, params: Params, given: TraceInput, early: bool) -> Signing:
        return Signing(
            params, given, b"" if self._standard else own_derivation.made(self._machine, given, early)
        )

    def _root(self, params: Params, given: TraceInput) -> bytes:
        return super()._root(params, given) if self._standard else own_derivation.root(self._machine, given)
