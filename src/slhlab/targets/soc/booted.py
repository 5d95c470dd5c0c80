"""A simulated SoC that has booted its firmware and takes mailbox commands."""

import time

import numpy as np

from slhlab.errors import ToolError
from slhlab.slhdsa import Params
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.soc import mailbox
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.design import Design, build_firmware
from slhlab.targets.soc.machine import Probes, Soc
from slhlab.targets.soc.program import Program

BOOT_CYCLES = 5_000
NO_PROBES = (
    "the firmware is at work, but announces no PRF call through slh_probe.h: use --window A:B, "
    "or give the code as a [firmware] target file, which needs no probes"
)
_LOOK_CYCLES, _TIGHT_LOOP = 100_000, 64  # any hash function has more instructions than this


class BootedSoc(Soc):
    def __init__(
        self,
        design: Design | str,
        waveform: bool = False,
        firmware: Program | None = None,
        announces: bool = True,
    ) -> None:
        self.firmware = firmware or build_firmware(Design.of(design))
        super().__init__(design, waveform)
        # Several times the longest gap between two hash calls, which is a full piece of message.
        self.patience = 1_000_000 if self.design.keccak_shares else 15_000_000
        self.busy, self._announces = False, announces
        self.load(self.firmware)
        self.step(BOOT_CYCLES, until_done=False)

    def fewest_cycles(self, params: Params) -> int:
        """A lower bound for one signature."""
        return signing_hash_calls(params) * (24 if self.design.keccak_shares else 5_000)

    def cycle_budget(self, params: Params) -> int:
        """Several times what any command takes. Only firmware that keeps hashing for ever gets this far."""
        return self.patience + signing_hash_calls(params) * (2_000 if self.design.keccak_shares else 200_000)

    def step(
        self,
        limit: int,
        probes: Probes | None = None,
        *,
        start: bool = False,
        until_done: bool = True,
        until_prf: bool = False,
    ) -> tuple[Stop, int]:
        """Like `run`, but firmware that crashes or hangs raises ToolError."""
        patience = self.patience * self._announces
        stop, cycles = self.run(
            limit, probes, start=start, until_done=until_done, until_prf=until_prf, patience=patience
        )
        if stop is Stop.HUNG and self._is_at_work():
            if until_prf:
                raise ToolError(NO_PROBES)
            self._announces = False
            stop, more = self.run(limit - cycles, probes, until_done=until_done)
            cycles += more
        self.busy = stop is not Stop.DONE
        if stop is Stop.HALTED:
            raise ToolError(f"the {self.design.target} firmware crashed: {self.halt_cause()}")
        if stop is Stop.HUNG:
            raise self.hung(f"no hash call and no answer in {self.patience:,} cycles")
        return stop, cycles

    def command(self, request: mailbox.Request) -> int:
        """Carry out a short request, such as loading a key, and return its cycles."""
        mailbox.post(self, request)
        stop, cycles = self.step(self.patience, start=True)
        if stop is not Stop.DONE:
            raise self.hung(f"no answer in {cycles:,} cycles")
        mailbox.status(self)
        return cycles

    def pace(self) -> float:
        """Cycles a second on this machine, measured while it waits."""
        began = time.perf_counter()
        self.run(_LOOK_CYCLES, until_done=False)
        return _LOOK_CYCLES / (time.perf_counter() - began)

    def _is_at_work(self) -> bool:
        here, pc = self.save(), np.zeros(_LOOK_CYCLES, np.uint32)
        self.run(_LOOK_CYCLES, Probes(pc=pc))
        self.restore(here)
        return len(np.unique(pc)) > _TIGHT_LOOP

    def hung(self, sign: str) -> ToolError:
        return ToolError(f"the {self.design.target} firmware hung at pc {self.pc:#x}: {sign}")
