"""One mailbox command, run again and again with upsets in flip-flops or RAM. Mirrors harness/upsets.h."""

import ctypes
from bisect import bisect_right
from collections.abc import Sequence
from ctypes import c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.machine import Probes

_NEVER = (1 << 64) - 1
_SNAPSHOTS = 64  # over the whole command, and as many again over a window; each takes 0.3 MB
_GRACE_CYCLES = 4_000


class Upset(ctypes.Structure):
    """Before the clock edge of `cycle`, the `bytes` bytes at `data` become (value & keep) ^ toggle."""

    _fields_ = (
        ("cycle", c_uint64),
        ("data", c_void_p),
        ("only_if", c_void_p),
        ("bytes", c_uint32),
        ("keep", c_uint32),
        ("toggle", c_uint32),
        ("stuck", c_uint32),
    )


class _Trial(ctypes.Structure):
    _fields_ = (
        ("snapshots", c_void_p),
        ("snapshot_cycles", c_void_p),
        ("n_snapshots", c_uint64),
        ("upsets", c_void_p),
        ("n_upsets", c_uint64),
        ("limit", c_uint64),
        ("pause_cycle", c_uint64),
        ("pause_pc", c_uint64),
        ("addresses", c_void_p),
        ("words", c_void_p),
        ("n_words", c_uint64),
        ("command_cycles", c_uint64),
        ("cycles", c_uint64),
    )


class Stopped(IntEnum):
    """Why a trial ended: `Ending` in harness/upsets.h."""

    ANSWERED = 0
    HALTED = 1
    HUNG = 2
    REJOINED = 3
    """The state is that of the undisturbed run again, so the rest would be too."""
    PAUSED = 4


class Answer(NamedTuple):
    stopped: Stopped
    words: bytes
    """What the host read afterwards."""


class Trials:
    """Takes a SoC whose mailbox holds a request. Afterwards the host reads the words at `addresses`."""

    def __init__(self, soc: BootedSoc, addresses: Sequence[int], cycle_budget: int) -> None:
        self.soc = soc
        self._addresses, self._words = np.array(addresses, np.uint32), np.zeros(len(addresses), "<u4")
        self._trial = _Trial(addresses=self._addresses.ctypes.data, words=self._words.ctypes.data)
        self._trial.n_words = len(addresses)
        self._snapshots: dict[int, bytes] = {}
        self._keep(0)
        probes = Probes(events=[])
        stop, self.command_cycles = soc.step(cycle_budget, probes, start=True)
        if stop is not Stop.DONE:
            raise soc.hung(f"no answer in {cycle_budget:,} cycles")
        self.events: NDArray[np.void] = np.concatenate(probes.events or [])
        """The beginnings and ends of the hash calls, without any upset."""
        self.limit = 2 * self.command_cycles + _GRACE_CYCLES
        """The cycle at which a run has hung. No fault changes it, so a row and its replay agree."""
        self.fault_free_cycles = self.cycles = self.command_cycles
        """With the host's reads, where those pass through logic and so take time."""
        self.undisturbed = Answer(Stopped.ANSWERED, b"")

    def prepare(self, standing: Upset | None = None) -> None:
        """Take the snapshots. With a `standing` upset, the run it leads to counts as undisturbed."""
        if standing is not None:
            self._run([standing], standing.cycle, pause_cycle=standing.cycle + 1)
            self._snapshots.clear()
            self._keep(standing.cycle + 1)
        self.snapshot(range(self.first_cycle, self.command_cycles))
        stopped = self._run([], self._cycles[-1])
        if stopped is not Stopped.ANSWERED:
            raise ToolError(
                f"after that fault the firmware {'hangs' if stopped is Stopped.HUNG else 'crashes'}"
            )
        self.undisturbed = Answer(stopped, self._words.tobytes())
        self.command_cycles, self.cycles = self._trial.command_cycles, self._trial.cycles

    @property
    def first_cycle(self) -> int:
        return self._cycles[0]

    def snapshot(self, window: range) -> None:
        """Keep states throughout `window`, so that trials in it start late and end early."""
        last = min(window.stop, self.command_cycles - 1)
        for cycle in range(min(window.start, last), last + 1, max(16, len(window) // _SNAPSHOTS)):
            if self.stop_at(cycle):
                self._keep(cycle)

    def stop_at(self, cycle: int, upsets: Sequence[Upset] = ()) -> bool:
        """Bring the machine to that cycle of the run with `upsets`. False if the command ends before it."""
        since = min([cycle, *(upset.cycle for upset in upsets)])
        return self._run(upsets, since, pause_cycle=cycle) is Stopped.PAUSED

    def reaches(self, pc: int, since: int) -> int | None:
        """The first cycle in which the undisturbed run is at `pc`, searched from about cycle `since`."""
        return self._trial.cycles if self._run([], since, pause_pc=pc) is Stopped.PAUSED else None

    def run(self, upsets: Sequence[Upset], shortcuts: bool = True) -> Answer:
        """Without `shortcuts`, the whole command is simulated from the first snapshot to its end."""
        first = min(upset.cycle for upset in upsets) if shortcuts else self.first_cycle
        stopped = self._run(upsets, first, rejoin=shortcuts)
        return self.undisturbed if stopped is Stopped.REJOINED else Answer(stopped, self._words.tobytes())

    def dormant(self, flips: Sequence[Upset], first: int, last: int) -> NDArray[np.bool_]:
        """Which of these flips have the same effect in every cycle from `first` to `last`."""
        found, array = np.zeros(len(flips), np.bool_), (Upset * len(flips))(*flips)
        for flip in array:
            flip.cycle = first
        self._aim([], first, _NEVER, _NEVER, False)
        self.soc.call(
            "dormant",
            ctypes.addressof(self._trial),
            ctypes.addressof(array),
            len(flips),
            last,
            found.ctypes.data,
        )
        return found

    def _keep(self, cycle: int) -> None:
        self._snapshots.setdefault(cycle, self.soc.save()[1])
        self._cycles = sorted(self._snapshots)
        self._cycle_array = (c_uint64 * len(self._cycles))(*self._cycles)
        self._state_array = (ctypes.c_char_p * len(self._cycles))(*map(self._snapshots.get, self._cycles))

    def _aim(
        self, upsets: Sequence[Upset], since: int, pause_cycle: int, pause_pc: int, rejoin: bool
    ) -> None:
        trial, first = self._trial, max(0, bisect_right(self._cycles, since) - 1)
        self._upsets = (Upset * len(upsets))(*upsets)
        trial.upsets, trial.n_upsets = ctypes.addressof(self._upsets), len(upsets)
        trial.snapshots = ctypes.addressof(self._state_array) + first * ctypes.sizeof(c_void_p)
        trial.snapshot_cycles = ctypes.addressof(self._cycle_array) + first * 8
        trial.n_snapshots = len(self._cycles) - first if rejoin else 1
        trial.pause_cycle, trial.pause_pc = pause_cycle, pause_pc
        trial.limit = self.limit

    def _run(
        self,
        upsets: Sequence[Upset],
        since: int,
        pause_cycle: int = _NEVER,
        pause_pc: int = _NEVER,
        rejoin: bool = False,
    ) -> Stopped:
        self._aim(upsets, since, pause_cycle, pause_pc, rejoin)
        return Stopped(self.soc.call("trial", ctypes.addressof(self._trial)))
