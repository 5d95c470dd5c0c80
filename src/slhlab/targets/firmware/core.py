"""A user's firmware on an instruction-set core. Its functions decide what it offers."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from slhlab import slhdsa
from slhlab.errors import InputError, ToolError, Unavailable
from slhlab.sim.cores.models import ARM
from slhlab.sim.tools import CXX
from slhlab.slhdsa import Params, PublicKey, SecretKey
from slhlab.slhdsa.sizes import xmss_calls
from slhlab.targets.capabilities import HashCalls, MakesKeys, Registers, Signs, Timing, Traces, Verifies
from slhlab.targets.firmware import own_derivation, signer
from slhlab.targets.firmware.build import prototype
from slhlab.targets.firmware.core_faults import CoreFaults
from slhlab.targets.firmware.core_machine import CoreMachine
from slhlab.targets.firmware.core_simulator import CoreSimulator
from slhlab.targets.firmware.core_twins import CoreComparator
from slhlab.targets.firmware.machine import Machine
from slhlab.targets.firmware.system import System
from slhlab.targets.firmware.target import FirmwareTarget
from slhlab.targets.inputs import MASK_SEED_BYTES, SPLIT_BYTES
from slhlab.targets.simulator import Setup
from slhlab.targets.target import C, Capability
from slhlab.targets.timing import TimingComparator
from slhlab.targets.window import FIRST_CHAINS, Window

_NEEDS: dict[type[Capability], str] = {
    **dict.fromkeys((HashCalls, Traces, Registers, Timing, Signs), "slhlab_sign"),
    Verifies: "slhlab_verify",
    MakesKeys: "slhlab_keygen",
}
_LEAKAGE = (
    "A sample adds up the transitions of the written register, the two operand buses, the result and the "
    "memory bus. This model is fitted to no chip."
)


@dataclass(frozen=True)
class CoreFirmware(FirmwareTarget, Verifies, MakesKeys):
    """`accepts` is what slhlab_verify returns for a good signature."""

    system: System
    standard: bool = True
    accepts: int = 1

    engines = ("core",)

    def parts(self) -> Sequence[Capability]:
        return [CoreFaults(self, self.system, self.accepts)]

    def _lacks(self, need: type[Capability]) -> bool:
        return need in _NEEDS and self.system.entry(_NEEDS[need]) is None

    def offers(self, need: type[Capability]) -> bool:
        return not self._lacks(need) and super().offers(need)

    def get(self, need: type[C]) -> C:
        if self._lacks(need):
            raise Unavailable(f"{self.name} does not define `{prototype(_NEEDS[need])}`")
        return super().get(need)

    def identity(self) -> dict[str, str]:
        named = ({"prf": self.prf} if self.prf else {}) | ({} if self.standard else {"derivation": "own"})
        return {"core": self.system.core.name, "firmware_sha256": self.system.sha256, **named}

    def tools(self) -> dict[str, str]:
        compiler = "arm_gcc" if self.system.core.architecture is ARM else "riscv_gcc"
        return ({compiler: self.compiler} if self.compiler else {}) | {"cxx": CXX.version()}

    def description(self) -> dict[str, str]:
        core = self.system.core
        about = f"{core.name}, an instruction-set model of {core.instructions}"
        models = ", ".join(f"{each.address:#x}" for each in self.system.peripherals)
        unseen = {
            "Peripherals": f"At {models}. What happens inside them gives no samples and takes no faults."
        }
        leakage = {"Leakage": _LEAKAGE} if self.offers(Traces) else {}
        return {"Core": about, **leakage, "Compiler": self.built_with, **(unseen if models else {})}

    @property
    def masked(self) -> bool:
        return super().masked or self.system.key_shares > 1

    def window(self, text: str | None) -> Window:
        window = super().window(text)
        if not self.standard and window == FIRST_CHAINS:
            raise Unavailable(f"{self.name} derives its own secrets, so the lab cannot find its WOTS+ chains")
        if not (self.standard or self.prf) and window.name.startswith("prf:") and window.name != "prf:1":
            raise InputError(
                f"{self.name} derives its own secrets: for {window}, name the function with `prf`"
            )
        return window

    def machine(self, message_bytes: int = 0) -> CoreMachine:
        return CoreMachine(self.name, self.system, message_bytes)

    def simulator(self, setup: Setup, engine: str) -> CoreSimulator:
        return CoreSimulator(*self.surveyed(setup))

    def _check(self, machine: Machine) -> None:
        assert isinstance(machine, CoreMachine)
        return super()._check(machine) if self.standard else own_derivation.check(machine)

    def comparator(self, setup: Setup) -> TimingComparator:
        window = self.timed_window(setup)
        return CoreComparator(self.machine(), self.standard, cache(self.cycles_a_call), setup.window, *window)

    def sign(self, key: SecretKey, message: bytes, opt_rand: bytes) -> tuple[bytes, int]:
        if self.standard:
            return super().sign(key, message, opt_rand)
        given = self.input_for(key, message, opt_rand, secrets.token_bytes(SPLIT_BYTES))
        machine = self.machine(len(message))
        cycles = signer.finish(
            machine, signer.signing_steps(machine, self.params, given), self.signature_cycles()
        )
        signer.check_length(machine, self.params)
        remedy = ". It derives its own secrets, so its key must come from `slhlab keygen --target`"
        own_derivation.check_verifies(
            machine, given, signature := machine.signature(self.params.sig_bytes), remedy
        )
        return signature, cycles

    def verify(self, key: PublicKey, message: bytes, signature: bytes) -> tuple[bool, int]:
        self.check_params(key.params)
        machine, p = self.machine(len(message)), self.params
        machine.restart([])
        machine.verify(key, message, signature)
        *_, cycles = signer.steps(
            machine, "Verifying", p.k * (p.a + 1) + p.d * 16 * p.len + len(message) // 64
        )
        valid, right = machine.returned() == self.accepts, slhdsa.verify_internal(key, message, signature)
        if valid != right:
            raise ToolError(
                f"{self.name} verifies wrongly: for {'a good' if right else 'a bad'} signature, "
                "slhlab_verify "
                f"returned {machine.returned():#x}, and `accepts` is {self.accepts:#x}"
            )
        return valid, cycles

    def keygen(self, params: Params, seed: bytes) -> tuple[SecretKey, int]:
        self.check_params(params)
        machine = self.machine()
        machine.restart([])
        machine.keygen(seed, secrets.token_bytes(MASK_SEED_BYTES))
        *_, cycles = signer.steps(machine, "Making a key", xmss_calls(params))
        key = SecretKey.from_bytes(params, made := machine.signature(4 * params.n))
        if not made.startswith(seed) or (self.standard and key != slhdsa.keygen(params, seed)):
            raise ToolError(
                f"{self.name} makes a wrong key: it is not the seeds and their PK.root for {params.label}"
            )
        return key, cycles
