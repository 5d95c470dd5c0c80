"""The levels at which a built-in target takes faults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.errors import InputError
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.faulting import INSTRUCTION, Faults, FaultSpec, Injector, Overhead, Request
from slhlab.targets.instructions import injector as instructions
from slhlab.targets.program import Compiled
from slhlab.targets.soc.design import Design, build_firmware
from slhlab.targets.soc.faults.commands import BadBoot, Command, Signing, measure
from slhlab.targets.soc.faults.gate_level import SocGateInjector
from slhlab.targets.soc.faults.instruction_level import SocOperation
from slhlab.targets.soc.faults.rtl_level import RtlInjector, check_soc_spec

_SECONDS_A_CALL = {0: 5e-4, 1: 1e-5, 3: 2e-5}  # of a faulted signature, by the shares of the Keccak unit


@dataclass(frozen=True)
class SocFaults(Faults):
    design: Design

    @property
    def levels(self) -> Sequence[str]:  # type: ignore[override]
        """The instruction-set core has no hash units."""
        return ("rtl", "boot", "gate", *(() if self.design.keccak_shares else (INSTRUCTION,)))

    def countermeasures(self, level: str) -> Sequence[str]:
        return tuple(countermeasures_at(level))

    def seconds_each(self, spec: FaultSpec) -> float:
        assert spec.params
        self._built(spec).check_supports(spec.params, signing=spec.level != "boot")
        if spec.level == INSTRUCTION:
            return instructions.seconds_each(spec)
        check_soc_spec(spec)
        if spec.level == "gate" and (spec.double or spec.after):
            raise InputError("the settings double and after do not apply to the gate level of the SoC")
        if spec.double == "same-site" and self._built(spec).protection.shuffles:
            raise InputError("in the SoC, shuffled hides when a site comes round again: use same-time")
        return signing_hash_calls(spec.params) * _SECONDS_A_CALL[self.design.keccak_shares]

    def settings(self, spec: FaultSpec) -> dict[str, Any]:
        """The hashes of `dual` stand for all builds, so that they share a sweep. A guard adds its own."""
        design, built = replace(self.design, countermeasure="dual"), self._built(spec)
        own = built.hashes().items() - self.design.hashes().items() if built.guarded else set()
        hashes = design.hashes() | {f"guarded_{name}": value for name, value in sorted(own)}
        return super().settings(spec) | {"rtl": design.rtl, "firmware": design.firmware, **hashes}

    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        if spec.level == INSTRUCTION:
            built = self._built(spec)
            program = Compiled(build_firmware(built).path.read_bytes(), built.firmware_folder)
            operation = SocOperation(built.target, program, spec, request, built)
            return instructions.InstructionInjector(operation, spec)
        params, command = request.key.params, self._command(spec, request)
        plain = FaultSpec(spec.level, params=params, seed=spec.seed)
        sources = repr((self.design, self.design.hashes()))
        unprotected = None if spec.countermeasure == "none" else _cost(self, plain, sources)
        if spec.level == "gate":
            assert isinstance(command, Signing)
            return SocGateInjector(spec, command, params, unprotected)
        return RtlInjector(spec, command, params, sources, unprotected, self.design.firmware_folder)

    def _built(self, spec: FaultSpec) -> Design:
        """The hardened loader is another program for the plain SoC."""
        return (
            self.design if spec.level == "boot" else replace(self.design, countermeasure=spec.countermeasure)
        )

    def _command(self, spec: FaultSpec, request: Request) -> Command:
        if spec.level == "boot":
            return BadBoot(self.design, request, spec.countermeasure == "hardened")
        return Signing.built_in(self._built(spec), request, spec.seed)


@lru_cache(8)
def _cost(faults: SocFaults, spec: FaultSpec, _sources: str) -> Overhead:
    assert spec.params
    return measure(faults._command(spec, Request.from_seed(spec.params, spec.seed)), spec.params)
