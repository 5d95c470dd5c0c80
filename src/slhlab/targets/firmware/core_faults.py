"""Faults in the instructions of a user's firmware on an instruction-set core."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from slhlab.errors import Unavailable
from slhlab.sim.cores.cpu import RETURNED, Registers
from slhlab.sim.cores.faults import HANGS
from slhlab.targets.faulting import Draws, Ending, Faults, FaultSpec, Injector, Request, Seen
from slhlab.targets.firmware import own_derivation, signer, system
from slhlab.targets.firmware.build import prototype
from slhlab.targets.firmware.core_machine import CoreMachine
from slhlab.targets.firmware.target import FirmwareTarget
from slhlab.targets.inputs import SPLIT_BYTES, TraceInput
from slhlab.targets.instructions import injector
from slhlab.targets.instructions.operation import Begun, Operation

_FUNCTIONS = {
    "sign": "slhlab_sign",
    "load": "slhlab_sign",
    "verify": "slhlab_verify",
    "keygen": "slhlab_keygen",
}


@dataclass(frozen=True)
class CoreFaults(Faults):
    target: FirmwareTarget
    system: system.System
    accepts: int

    levels = ("instruction",)

    def operations(self, level: str) -> list[str]:
        return [name for name, function in _FUNCTIONS.items() if self.system.entry(function) is not None]

    def seconds_each(self, spec: FaultSpec) -> float:
        if spec.operation not in self.operations(spec.level):
            raise Unavailable(f"{self.target.name} does not define `{prototype(_FUNCTIONS[spec.operation])}`")
        return injector.seconds_each(spec)

    def settings(self, spec: FaultSpec) -> dict[str, Any]:
        accepts = {"accepts": self.accepts} if spec.operation == "verify" else {}
        return super().settings(spec) | accepts

    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        return injector.InstructionInjector(_Call(self, spec, request), spec)


@lru_cache(2)
def _made(name: str, own: system.System, given: TraceInput) -> tuple[bytes, bytes | None]:
    """The PK.root and the signature of a program that derives its own secrets."""
    given = given.with_root(own_derivation.root(machine := CoreMachine(name, own, 0), given))
    if own.entry("slhlab_sign") is None:
        return given.pk_root, None
    own_derivation.check_verifies(machine, given, signature := own_derivation.made(machine, given))
    return given.pk_root, signature


class _Call(Operation):
    def __init__(self, faults: CoreFaults, spec: FaultSpec, request: Request) -> None:
        target, own, key = faults.target, faults.system, request.key
        self._faults, self._kind = faults, spec.operation
        self._given = target.input_for(
            key, request.message, request.opt_rand, Draws(spec.seed, "masks").take(SPLIT_BYTES)
        )
        if not target.standard and spec.operation != "verify":
            root, self.own_signature = _made(target.name, own, self._given)
            self._given, request = (
                self._given.with_root(root),
                replace(request, key=replace(key, pk_root=root)),
            )
        self.name, self.identity, self.request = target.name, (own.sha256, spec.operation), request
        self.program, self.source_folder, self.registers = (
            own.program,
            own.program.folder,
            own.core.architecture.registers,
        )
        self.spared = {"the peripherals": "their models take no faults"} if own.peripherals else {}
        self._size = {"verify": 0, "keygen": 4 * key.params.n}.get(spec.operation, key.params.sig_bytes)
        start = own.base + system.SIGNATURE
        self.output = range(
            start, start + (own.signature_room if spec.operation in ("sign", "load") else self._size)
        )

    def begin(self, offered: tuple[bytes, bytes] | None) -> Begun:
        machine = CoreMachine(self.name, self._faults.system, len(self.request.message))
        given, params = self._given, self.request.key.params
        machine.restart([])
        if offered:
            machine.verify(self.request.key.public_key, *offered)
        elif self._kind == "keygen":
            machine.keygen(given.sk_seed + given.sk_prf + given.pk_seed, given.key_load.mask_seed)
        elif self._kind == "sign":
            signer.load(machine, params, given)
            machine.sign(params, given.message, given.opt_rand)
        else:
            machine.sign(params, given.message, given.opt_rand)
            then = Registers.from_buffer_copy(machine.cpu.registers)
            machine.load_key(params, given.key_load)
            return Begun(machine.cpu, then)
        return Begun(machine.cpu)

    def seen(self, stop: int, returned: int, output: bytes) -> Seen:
        ending: Ending = "released" if stop == RETURNED else "hang" if stop == HANGS else "crash"
        if self._kind == "verify":
            return Seen(
                ending if stop != RETURNED else "accepted" if returned == self._faults.accepts else "harmless"
            )
        if stop == RETURNED and not returned and self._kind != "keygen":
            ending = "detected"
        return Seen(ending, output[: self._size], output[self._size :].rstrip(b"\0"))
