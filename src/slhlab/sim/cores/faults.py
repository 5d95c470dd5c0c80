"""The native engine for faults in single instructions. Mirrors native/faults.cpp and its headers."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.cores import library
from slhlab.sim.cores.cpu import Cpu, Registers
from slhlab.sim.cores.image import Layout

ENTRY, WINDOW, LIBRARY = 1, 2, 4
"""Marks of a halfword of code: a function starts there, the window's does, or it lies in a library."""
HANGS = 1 << 16
"""How a run ends that takes too long."""
SENSITIVE, UNCHANGED = 1 << 31, (1 << 31) - 1
"""Is added to the number of a grade that has a secret; and the grade of a fault without any effect."""
FOR_EVER = (1 << 64) - 1

_STEP = 1 << 25  # instructions
_SEGMENT = np.dtype([("start", "u8"), ("kind", "u4"), ("landmark", "u4")])
_WAY = np.dtype([("hash", "u8"), *((name, "u4") for name in ("first", "last", "kind", "_"))])
_FAULT = [("time", "u8"), ("effect", "u8")]
_COUNTS = [(name, "u8") for name in ("executed", "inferred", "priority")]
_ROW = np.dtype(
    [
        *((name, "u4") for name in ("place", "pc", "grade", "_")),
        *_COUNTS,
        ("example", _FAULT),
        ("sample", _FAULT),
    ]
)
_Effects = CFUNCTYPE(c_uint32, c_uint32, c_uint32, c_uint32, c_uint64, POINTER(c_void_p))
_Judge = CFUNCTYPE(c_uint32, c_uint32, c_uint32, c_void_p)


class Effect(NamedTuple):
    """Before the instruction runs, `register` loses the bits of `clear`, and those of `flip` are inverted.

    Then `skip` instructions do nothing; or else the instruction runs with the bits of `encoding` inverted.
    """

    skip: int = 0
    register: int = 0
    clear: int = 0
    flip: int = 0
    encoding: int = 0


class Fault(NamedTuple):
    """`time` counts the instructions before it."""

    time: int
    effect: Effect


class Row(NamedTuple):
    """The faults at one instruction that had one grade. `sample` is a random one of the inferred."""

    place: int
    pc: int
    grade: int
    executed: int
    inferred: int
    example: Fault
    sample: Fault


class PairSurvey(ctypes.Structure):
    """The second faults that exist, the instructions that are chosen for them, the grade of the first fault
    alone, and the instruction at which its run first turns into code that the golden run does not reach."""

    _fields_ = (("faults", c_uint64), ("chosen", c_uint64), ("grade", c_uint32), ("refused_at", c_uint32))


class _Trial(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("start", "then", "marks", "landmarks")),
        *((name, c_uint64) for name in ("hash_calls", "window_start", "window_stop")),
        *(
            (name, c_uint32)
            for name in ("in_function", "n_landmarks", "landmark_bytes", "output", "output_bytes")
        ),
    )


class _Plan(ctypes.Structure):
    _fields_ = (
        *(("effects", _Effects), ("judge", _Judge), ("notable", c_void_p), ("seed", c_uint64)),
        *(("n_notable", c_uint32), ("exhaustive", c_uint32)),
    )


@cache
def _library() -> ctypes.CDLL:
    any_, u32, u64 = c_void_p, c_uint32, c_uint64
    return library.load(
        "faults",
        {
            "new": (any_, POINTER(Layout), POINTER(_Trial)),
            **{name: (None, any_) for name in ("free", "dismiss")},
            **{name: (u32, any_, u64, any_) for name in ("profile", "study")},
            "hashes_natively": (u32, any_),
            "table": (u64, any_, u32, any_),
            "inject": (u32, any_, POINTER(Registers), any_, u32, any_),
            "worker": (any_, any_, POINTER(_Plan)),
            "effects": (u32, any_, u32),
            "pc": (u32, any_, u64),
            "sweep": (None, any_, u32, u64, u64, any_, u32, u32, u32, u32),
            "replay": (u32, any_, any_, any_),
            "survey": (None, any_, any_, any_),
            "pairs": (None, any_, any_, u64, u64, u32),
            "rows": (u64, any_, any_),
        },
    )


def _packed(faults: Sequence[Fault]) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """The faults, and the effects that they point to."""
    effects = np.array([each.effect for each in faults], np.uint32)
    return np.array(
        [(each.time, row.ctypes.data) for each, row in zip(faults, effects, strict=True)], np.uint64
    ), effects


def _copied(address: c_void_p, count: int, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype)


class Golden:
    """The run without a fault from where `cpu` stands. That must stay as it is. Threads may share it.

    Args:
        then: The registers of a second call, which follows the first and takes no faults.
        marks: For each halfword of the image.
        landmarks: Values of one length. A segment notes the first of them that it stores.
        output: The addresses that the host reads afterwards.
        window: The instructions that take faults, if they also lie in a function that is marked WINDOW.
    """

    def __init__(
        self,
        cpu: Cpu,
        then: Registers | None,
        marks: NDArray[np.uint8],
        landmarks: Sequence[bytes],
        hash_calls: int,
        output: range,
        window: tuple[int, int],
    ) -> None:
        cpu.keep()
        values = np.frombuffer(b"".join(landmarks), np.uint8)
        self.cpu, self.output, self._kept, self._native = cpu, output, (then, marks, values), _library()
        trial = _Trial(
            *(
                ctypes.addressof(cpu.registers),
                then and ctypes.addressof(then),
                marks.ctypes.data,
                values.ctypes.data,
            ),
            *(
                hash_calls,
                *window,
                bool((marks & WINDOW).any()),
                len(landmarks),
                len(landmarks[0]) if landmarks else 4,
            ),
            *(cpu.image.offset(output.start, len(output)), len(output)),
        )
        self.handle = self._native.faults_new(cpu.image.layout, trial)
        weakref.finalize(self, self._native.faults_free, self.handle).atexit = False

    def profile(self) -> Iterator[int]:
        """The first pass, after which `inject` works. Yields the instructions so far."""
        return self._pass(self._native.faults_profile)

    def study(self) -> Iterator[int]:
        """The second pass, which the tables and the workers need."""
        return self._pass(self._native.faults_study)

    def hashes_natively(self) -> bool:
        """Whether the study has found a Keccak-f or a SHA-256 that faulty runs need not execute."""
        return bool(self._native.faults_hashes_natively(self.handle))

    def _pass(self, advance: Callable[..., int]) -> Iterator[int]:
        now, stop = c_uint64(), 0
        while not stop:
            stop = advance(self.handle, _STEP, byref(now))
            yield now.value

    def _table(self, which: int, dtype: Any) -> NDArray[Any]:
        address = c_void_p()
        return _copied(address, self._native.faults_table(self.handle, which, byref(address)), dtype)

    def segments(self) -> NDArray[np.void]:
        """Each one's `start`, `kind` and `landmark`, which counts from 1. One more starts at the end."""
        return self._table(0, _SEGMENT)

    def window(self) -> NDArray[np.uint64]:
        """Rows of start and stop."""
        return self._table(1, "2u8")

    def ways(self) -> NDArray[np.void]:
        """For each `kind` of segment, its stretches of code from `first` to `last`, with a `hash` of their
        context.
        """
        return self._table(2, _WAY)

    def executed(self) -> NDArray[np.uint64]:
        """For each halfword of the image, how often its instruction runs within the window."""
        return self._table(3, "u8")

    def inject(self, cpu: Cpu, faults: Sequence[Fault]) -> tuple[int, int]:
        """Run every instruction of a `cpu` that stands where this run starts.

        Return how it ends, and the instruction that the last fault is put down to, or 0 if it ends before.
        """
        (packed, _effects), blamed = _packed(sorted(faults)), c_uint32()
        stop = self._native.faults_inject(
            self.handle, cpu.registers, packed.ctypes.data, len(packed), byref(blamed)
        )
        return stop, blamed.value


class Worker:
    """Sweeps the faults of a golden run. Each thread needs its own.

    Args:
        effects: Gives an instruction's faults, from its address, its bytes and the registers that it reads.
        judge: Gives the number of a grade, from how a run ends, what it returns and its output.
        notable: Wrong values that must be graded, and never inferred: pairs of words, or single ones.
    """

    def __init__(
        self,
        golden: Golden,
        effects: Callable[[int, bytes, list[int]], Sequence[Effect]],
        judge: Callable[[int, int, bytes], int],
        notable: NDArray[np.uint64],
        seed: int,
        exhaustive: bool,
    ) -> None:
        lists, errors, memory = dict[int, NDArray[Any]](), list[BaseException](), golden.cpu.image.initial

        def guarded(function: Callable[..., int]) -> Callable[..., int]:
            """An error cannot pass through the native code, so it waits until that has returned."""

            def call(*arguments: Any) -> int:
                try:
                    return 0 if errors else function(*arguments)
                except BaseException as error:
                    errors.append(error)
                    return 0

            return call

        def list_effects(offset: int, pc: int, size: int, read: int, out: Any) -> int:
            code, registers = (
                memory[offset : offset + 2 * size].tobytes(),
                [r for r in range(64) if read >> r & 1],
            )
            if pc not in lists:
                lists[pc] = np.array(effects(pc, code, registers), np.uint32)
            out[0] = lists[pc].ctypes.data
            return len(lists[pc])

        def grade(stop: int, returned: int, output: int) -> int:
            return judge(stop, returned, ctypes.string_at(output, len(golden.output)))

        callbacks = _Effects(guarded(list_effects)), _Judge(guarded(grade))
        self._plan = _Plan(*callbacks, notable.ctypes.data, seed, len(notable), exhaustive)
        self._golden, self._lists, self._errors, self._native = golden, lists, errors, _library()
        self._handle = self._native.faults_worker(golden.handle, self._plan)
        weakref.finalize(self, self._native.faults_dismiss, self._handle).atexit = False

    def _call(self, name: str, *arguments: Any) -> Any:
        result = getattr(self._native, f"faults_{name}")(self._handle, *arguments)
        if self._errors:
            raise self._errors[0]
        return result

    def effects_at(self, pc: int) -> list[Effect]:
        self._call("effects", pc)
        return [Effect(*each) for each in self._lists.get(pc, np.zeros(0)).tolist()]

    def pc_at(self, time: int) -> int:
        return int(self._call("pc", time))

    def sweep(
        self, segment: int, span: range, code: Sequence[tuple[int, int]], place: int, role: int, fewest: int
    ) -> None:
        """Strike the instructions that run within `span`, at the addresses from each start up to each stop
        of `code`.

        Until `rows` is called, outcomes may be inferred among segments of one `role`, unless it is 0.
        A wrong hash value is merged with others only if it has at least `fewest` wrong words.
        """
        edges = np.array(code, np.uint64)
        self._call(
            "sweep", segment, span.start, span.stop, edges.ctypes.data, len(edges), place, role, fewest
        )

    def replay(self, fault: Fault) -> tuple[int, int]:
        """Run one fault exactly. Return its grade, and the instruction that it is put down to."""
        (packed, _effects), blamed = _packed([fault]), c_uint32()
        return self._call("replay", packed.ctypes.data, byref(blamed)), blamed.value

    def survey(self, first: Fault) -> PairSurvey:
        (packed, _effects), found = _packed([first]), PairSurvey()
        self._call("survey", packed.ctypes.data, byref(found))
        return found

    def pairs(self, first: Fault, chosen: range, place: int) -> None:
        """Sweep the second faults at these of the chosen instructions. `first` must be the last surveyed."""
        packed, _effects = _packed([first])
        self._call("pairs", packed.ctypes.data, chosen.start, chosen.stop, place)

    def rows(self) -> list[Row]:
        """What has been swept since the last call, in the order of the examples."""

        def fault(time: int, effect: int) -> Fault:
            return Fault(time, Effect(*(c_uint32 * len(Effect._fields)).from_address(effect)))

        address = c_void_p()
        rows = _copied(address, self._call("rows", byref(address)), _ROW).tolist()
        found = [Row._make([*row[:3], *row[4:6], fault(*row[7]), fault(*row[8])]) for row in rows]
        return sorted(found, key=lambda row: (row.example, row.grade))
