"""A user's signer on the core of the `cpu` target. The fast model makes traces, and Verilator checks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slhlab._files import replacing
from slhlab._privacy import OWNER_ONLY
from slhlab.errors import InputError, ToolError, Unavailable
from slhlab.sim.registers import Register
from slhlab.sim.tools import CXX, VERILATOR
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.faulting import INSTRUCTION, Draws, Faults, FaultSpec, Injector, Request
from slhlab.targets.firmware.simulator import FirmwareSimulator, Player
from slhlab.targets.firmware.soc_faults import own_signing
from slhlab.targets.firmware.soc_machine import SocMachine, boot, soc_program
from slhlab.targets.firmware.survey import Survey
from slhlab.targets.firmware.target import FirmwareTarget
from slhlab.targets.firmware.tracer import Run, Tracer
from slhlab.targets.inputs import SPLIT_BYTES, TraceInput
from slhlab.targets.instructions import injector as instructions
from slhlab.targets.simulator import Setup
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import CORE, Design
from slhlab.targets.soc.faults.instruction_level import SocOperation
from slhlab.targets.soc.faults.rtl_level import RtlInjector, check_soc_spec
from slhlab.targets.soc.machine import Probes
from slhlab.targets.soc.timeline import WRITTEN_BY_THE_CORE
from slhlab.targets.soc.timing import SocComparator, TimedSigner
from slhlab.targets.timing import TimingComparator

_CHECK_EVERY = 10_007  # traces
_SECONDS_A_FAULTED_CALL = 2e-3


@dataclass(frozen=True)
class SocFirmware(FirmwareTarget, Faults):
    engines = ("verilator", "model")
    levels = (INSTRUCTION, "rtl")

    def identity(self) -> dict[str, str]:
        named = {"prf": self.prf} if self.prf else {}
        return {"rtl_sha256": Design("cpu").rtl_hash(), "firmware_sha256": self.program.sha256, **named}

    def tools(self) -> dict[str, str]:
        return {"riscv_gcc": self.compiler, "verilator": VERILATOR.version(), "cxx": CXX.version()}

    def description(self) -> dict[str, str]:
        return {"Core": CORE, "Compiler": self.built_with}

    def best_engine(self, setup: Setup) -> tuple[str, str | None]:
        return "model", None

    def machine(self, message_bytes: int = 0) -> SocMachine:
        return SocMachine(self.name, self.program)

    def simulator(self, setup: Setup, engine: str) -> FirmwareSimulator:
        return _Simulator(*self.surveyed(setup), setup.n_traces, engine == "verilator")

    def comparator(self, setup: Setup) -> TimingComparator:
        timed = TimedSigner(
            self.name,
            soc_program(self.program),
            self.params,
            keccak_shares=0,
            cycles_a_call=cache(self.cycles_a_call),
        )
        return SocComparator(timed, setup.window, *self.timed_window(setup))

    def seconds_each(self, spec: FaultSpec) -> float:
        if spec.level == INSTRUCTION:
            if spec.operation not in ("sign", "load"):
                raise Unavailable(f'{self.name} only signs on the core soc: for more, write core = "rv32"')
            return instructions.seconds_each(spec)
        check_soc_spec(spec)
        if spec.after == "auto":
            raise InputError("after=auto knows only the built-in signers: name a fault of an earlier sweep")
        return signing_hash_calls(self.params) * _SECONDS_A_FAULTED_CALL

    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        if spec.level == INSTRUCTION:
            return instructions.InstructionInjector(
                SocOperation(self.name, self.program, spec, request, Design("cpu")), spec
            )
        randomness = Draws(spec.seed, "soc").take(SPLIT_BYTES)
        given = self.input_for(request.key, request.message, request.opt_rand, randomness)
        command = own_signing(self.name, self.program, request, given, self.signature_cycles())
        return RtlInjector(spec, command, self.params, self.identity(), source_folder=self.program.folder)


class _Simulator(FirmwareSimulator):
    """Verilator repeats every trace if `verilated`, and otherwise a few of the first `n_traces`."""

    def __init__(self, tracer: Tracer, survey: Survey, n_traces: int, verilated: bool) -> None:
        super().__init__(tracer, survey)
        self._n_traces, self._verilated = n_traces, verilated

    def _delay(self, group: str) -> int | None:
        return WRITTEN_BY_THE_CORE.get(group)

    @cached_property
    def _soc(self) -> tuple[BootedSoc, tuple[int, bytes]]:
        soc = boot(self._tracer.program)
        return soc, soc.save()

    @cached_property
    def registers(self) -> Sequence[Register]:  # type: ignore[override]
        return self._soc[0].registers

    def _check(self, given: TraceInput, run: Run, toggles: NDArray[np.uint16]) -> None:
        number, last = given.number, self._n_traces - 1
        if self._verilated or number == last or (number % _CHECK_EVERY == 0 and number <= last):
            self._play(given, run).to(run.end, Probes(expected := np.empty_like(toggles)))
            if (differ := toggles != expected).any():
                raise ToolError(
                    f"the model differs from the RTL at cycle {differ.argmax():,} of trace {number}"
                )

    def waveform(self, path: Path, given: TraceInput) -> None:
        run, soc = self._survey.run(self._tracer, given), boot(self._tracer.program, waveform=True)
        player = _Player(soc, self._tracer, given, run)
        with replacing(path, OWNER_ONLY) as partial:
            try:
                soc.dump_to(partial)
                player.to(run.end)
            finally:
                soc.dump_to(None)

    def _play(self, given: TraceInput, run: Run) -> "_Player":
        soc, booted = self._soc
        soc.restore(booted)
        return _Player(soc, self._tracer, given, run)


class _Player(Player):
    def __init__(self, soc: BootedSoc, tracer: Tracer, given: TraceInput, run: Run) -> None:
        self._soc, self._cycle = soc, 0
        self._requests = {
            0: mailbox.load_key(tracer.params, given.key_load),
            run.sign_at: mailbox.sign(tracer.params, given.message, given.opt_rand),
        }
        self.to(run.begin)

    def to(self, stop: int, probes: Probes | None = None) -> None:
        while self._cycle < stop:
            mailbox.post(self._soc, request := self._requests.get(self._cycle, []))
            end = min(cycle for cycle in (stop, *self._requests) if cycle > self._cycle)
            self._soc.step(end - self._cycle, probes, start=bool(request), until_done=False)
            self._cycle = end

    def groups(self, stop: int) -> NDArray[np.uint16]:
        self.to(stop, Probes(toggles := np.empty((stop - self._cycle, len(self._soc.groups)), np.uint16)))
        return toggles

    def watch(self, stop: int, registers: Sequence[Register]) -> NDArray[np.uint8]:
        before = np.concatenate([register.data for register in registers])
        values = np.empty((stop - self._cycle + 1, len(before)), np.uint8)
        values[0] = before
        self.to(stop, Probes(watched=registers, values=values[1:]))
        return values
