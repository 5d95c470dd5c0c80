"""The three built-in targets: one SoC, with no Keccak unit, a plain one or a masked one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from slhlab.doubts import Doubt
from slhlab.sim.tools import CXX, RISCV_GCC, VERILATOR
from slhlab.slhdsa import Params, PublicKey, SecretKey
from slhlab.targets.capabilities import (
    BootResult,
    Gates,
    HashCalls,
    MakesKeys,
    ProgramResult,
    Registers,
    RunsPrograms,
    Signs,
    Timing,
    Traces,
    Verifies,
)
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.simulator import Setup, Simulator
from slhlab.targets.soc.audit import check_answers, check_schedule
from slhlab.targets.soc.boot import secure_boot
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.design import CORE, FLAGS, TARGETS, Design, build_firmware, compiler_line
from slhlab.targets.soc.execute import run_program
from slhlab.targets.soc.faults.levels import SocFaults
from slhlab.targets.soc.gates import PROBED, SocGates
from slhlab.targets.soc.model_recorder import fits_the_model
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.soc.signer import Signer
from slhlab.targets.soc.simulators import MOST_LANES, ModelSimulator, RtlSimulator, engine_for
from slhlab.targets.soc.timing import SocComparator, TimedSigner
from slhlab.targets.target import Capability, Target
from slhlab.targets.timing import TimingComparator
from slhlab.targets.window import Window


@dataclass(frozen=True)
class SocTarget(
    Target, HashCalls, Traces, Registers, Timing, Gates, Signs, Verifies, MakesKeys, RunsPrograms
):
    design: Design

    names = TARGETS
    engines = ("verilator", "model")
    has_a_schedule = True

    @classmethod
    def named(cls, name: str, rtl: Path | None, firmware: Path | None) -> Target:
        return cls(name, Design(name, rtl, firmware))

    def parts(self) -> Sequence[Capability]:
        return [SocFaults(self.design)]

    def protected(self, countermeasure: str) -> Target:
        return replace(self, design=replace(self.design, countermeasure=countermeasure))

    @property
    def masked(self) -> bool:
        return self.design.keccak_shares > 1

    def identity(self) -> dict[str, str]:
        return {**self.design.hashes(), "riscv_gcc": RISCV_GCC.version()}

    def tools(self) -> dict[str, str]:
        return {"verilator": VERILATOR.version(), "cxx": CXX.version()}

    def description(self) -> dict[str, str]:
        unit = {0: "", 1: ", with the unmasked hash unit", 3: ", with the hash unit in three shares"}
        return {"Core": CORE + unit[self.design.keccak_shares], "Compiler": compiler_line(FLAGS)}

    def key_load(
        self, sk_seed: bytes, sk_prf: bytes, pk_seed: bytes, pk_root: bytes, randomness: bytes, masks: bool
    ) -> KeyLoad:
        return KeyLoad.split(self.name, sk_seed, sk_prf, pk_seed, pk_root, randomness, masks)

    def best_engine(self, setup: Setup) -> tuple[str, str | None]:
        return engine_for(self.design, setup)

    def traces_at_once(self, engine: str) -> int:
        return MOST_LANES if engine == "model" else 1

    def simulator(self, setup: Setup, engine: str) -> Simulator:
        reference = RtlSimulator(self.design, setup)
        return ModelSimulator(reference.recorder, setup) if engine == "model" else reference

    def inspector(self, setup: Setup) -> RtlSimulator:
        return RtlSimulator(self.design, setup)

    def sign(self, key: SecretKey, message: bytes, opt_rand: bytes) -> tuple[bytes, int]:
        self.design.check_supports(key.params)
        return Signer(self.design).sign(key, message, opt_rand)

    def verify(self, key: PublicKey, message: bytes, signature: bytes) -> tuple[bool, int]:
        self.design.check_supports(key.params, signing=False)
        return Signer(self.design).verify(key, message, signature)

    def keygen(self, params: Params, seed: bytes) -> tuple[SecretKey, int]:
        self.design.check_supports(params)
        n = params.n
        return Signer(self.design).keygen(params, seed[:n], seed[n : 2 * n], seed[2 * n :])

    def run_program(self, elf: Path, max_cycles: int) -> ProgramResult:
        return run_program(elf, self.design, max_cycles)

    def boot(self, key: PublicKey, image: Path, signature: bytes) -> BootResult:
        with image.open("rb") as file:
            return secure_boot(key, file.read(MAP.LIMIT_MESSAGE + 1), signature, self.design)

    def gates(self, setup: Setup) -> SocGates:
        return SocGates(self.design, setup)

    @property
    def probed(self) -> Window:
        return PROBED if self.masked else Window("key-load")

    def comparator(self, setup: Setup) -> TimingComparator:
        design, params = self.design, setup.params

        @cache
        def cycles_a_call() -> int:
            call = Recorder(design, params, "first-prf", setup.message_bytes).hash_calls()[-1]
            return call.stop - call.start

        signer = TimedSigner(
            self.name,
            build_firmware(design),
            params,
            design.keccak_shares,
            cycles_a_call,
            boot=None if fits_the_model(design) else partial(BootedSoc, design),
            any_set=design.firmware_hash() == replace(design, firmware=None).firmware_hash(),
        )
        if setup.window.is_whole:
            design.check_supports(params)
            return SocComparator(signer, setup.window)
        recorder = Recorder(design, params, setup.window, setup.message_bytes)
        return SocComparator(signer, setup.window, recorder.span, recorder.cycles)

    def check_answers(self, setup: Setup, inputs: Sequence[TraceInput]) -> None:
        if self._is_changed:
            check_answers(BootedSoc(self.design), setup.params, inputs)

    def audit(self, setup: Setup, inputs: Sequence[TraceInput]) -> list[Doubt]:
        if not self._is_changed:
            return []
        self.check_answers(setup, inputs)
        return check_schedule(Recorder(self.design, setup.params, setup.window, setup.message_bytes), inputs)

    @property
    def _is_changed(self) -> bool:
        """Our own tests vouch for the shipped sources."""
        return self.design.hashes() != replace(self.design, rtl=None, firmware=None).hashes()
