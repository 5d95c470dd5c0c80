"""The three built-in targets: one SoC, with no Keccak unit, a plain one or a masked one."""

from dataclasses import dataclass
from pathlib import Path

from slhlab.sim.tools import CXX, RISCV_GCC, VERILATOR
from slhlab.targets.inputs import KeyLoad
from slhlab.targets.soc.design import TARGETS, Design
from slhlab.targets.soc.simulators import MOST_LANES, ModelSimulator, RtlSimulator, why_not_the_model
from slhlab.targets.target import Setup, Simulator, Target


@dataclass(frozen=True)
class SocTarget(Target):
    design: Design

    names = TARGETS
    engines = ("verilator", "model")

    @classmethod
    def named(cls, name: str, rtl: Path | None, firmware: Path | None) -> Target:
        return cls(name, Design(name, rtl, firmware))

    @property
    def masked(self) -> bool:
        return self.design.keccak_shares > 1

    def identity(self) -> dict[str, str]:
        return {**self.design.hashes(), "riscv_gcc": RISCV_GCC.version()}

    def tools(self) -> dict[str, str]:
        return {"verilator": VERILATOR.version(), "cxx": CXX.version()}

    def key_load(
        self, sk_seed: bytes, sk_prf: bytes, pk_seed: bytes, pk_root: bytes, randomness: bytes, masks: bool
    ) -> KeyLoad:
        return KeyLoad.split(self.name, sk_seed, sk_prf, pk_seed, pk_root, randomness, masks)

    def best_engine(self, setup: Setup) -> tuple[str, str | None]:
        reason = why_not_the_model(self.design, setup)
        return "verilator" if reason else "model", reason

    def traces_at_once(self, engine: str) -> int:
        return MOST_LANES if engine == "model" else 1

    def simulator(self, setup: Setup, engine: str) -> Simulator:
        reference = RtlSimulator(self.design, setup)
        return ModelSimulator(reference.recorder, setup) if engine == "model" else reference
