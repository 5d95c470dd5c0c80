"""What a target may offer. A check asks for what it needs with `Target.get`, and never for a kind of target.

`Faults` is in faulting.py, and `Circuit` in circuit.py.
"""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from slhlab.doubts import Doubt
from slhlab.errors import Unavailable
from slhlab.slhdsa import Params, PublicKey, SecretKey
from slhlab.targets.gate_bench import GateBench
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import Inspector, Setup, Simulator
from slhlab.targets.target import Capability, Target
from slhlab.targets.timing import TimingComparator
from slhlab.targets.window import Window


class HashCalls(Capability):
    """It makes the hash calls of SLH-DSA, with the lab's keys and messages.

    Any other design has no parameter set. It takes its secrets from an input's `sk_seed`, what is public from
    `message`, and its masks from `key_load.mask_seed`.

    Attributes:
        has_a_schedule: Whether each call starts on the same cycle in every trace.
        first_secret_output: The window that ends with the first PRF output that a signature may keep secret.
        sk_prf_load: The window of the key load, without any copy of SK.prf that the lab makes itself.
        standard: Whether its secrets are derived as FIPS 205 has it, so that the lab can compute them.
        one_call: Whether it is only a hash unit. A trace is then the PRF call at its input's `address`.
        shows_its_phases: Whether it has the windows key-load and first-chains.
    """

    missing = "is not a signer or its hash unit: an [rtl] target file says so with `computes`"
    has_a_schedule = False
    first_secret_output: str | None = None
    sk_prf_load = "key-load"
    standard = True
    one_call = False
    shows_its_phases = True


def require_standard(target: Target) -> HashCalls:
    """Raise Unavailable unless the lab can compute the target's secret values from its key."""
    if not (calls := target.get(HashCalls)).standard:
        raise Unavailable(
            f"{target.name} derives its own secrets, so the lab cannot compute its secret values"
        )
    return calls


class Traces(Capability):
    """Its power can be simulated. `engines` names its simulators, and the first is the reference."""

    missing = "cannot be simulated, and only a bench can measure it"
    engines: Sequence[str] = ("verilator",)

    @abstractmethod
    def simulator(self, setup: Setup, engine: str) -> Simulator: ...

    def best_engine(self, setup: Setup) -> tuple[str, str | None]:
        """The engine to take by default, and why, if it is not the fastest. It depends on `setup` alone."""
        return self.engines[0], None

    def traces_at_once(self, engine: str) -> int:
        """Fewer traces than this may cost as much."""
        return 1

    def check_answers(self, setup: Setup, inputs: Sequence[TraceInput]) -> None:
        """Raise ToolError if it computes wrongly, where its simulators do not see to that themselves."""

    def audit(self, setup: Setup, inputs: Sequence[TraceInput]) -> list[Doubt]:
        """Try a few inputs before traces are trusted to line up. A wrong answer raises ToolError."""
        return []


class Registers(Capability):
    """A simulation shows its registers, and what it does in each cycle."""

    missing = "does not show its registers"

    @abstractmethod
    def inspector(self, setup: Setup) -> Inspector: ...


class Timing(Capability):
    """Two of its runs can be compared step by step.

    Attributes:
        has_long_runs: Whether a signer's runs can be followed beyond the window, through every phase.
    """

    missing = "does not show its timing"
    has_long_runs = True

    @property
    def timed(self) -> str | None:
        """The window to compare, if that is not the target's usual one."""
        return None

    @abstractmethod
    def comparator(self, setup: Setup) -> TimingComparator: ...


class Gates(Capability):
    """It can be simulated as a netlist."""

    missing = "has no netlist: the built-in targets and [rtl] target files do"

    @abstractmethod
    def gates(self, setup: Setup) -> GateBench: ...

    @property
    def probed(self) -> Window:
        """The usual window of a probing test."""
        return Window("all")


class Signs(Capability):
    missing = "makes no signatures in simulation: the built-in targets and [firmware] target files do"

    @abstractmethod
    def sign(self, key: SecretKey, message: bytes, opt_rand: bytes) -> tuple[bytes, int]:
        """The signature of slh_sign_internal, and its cycles."""


class Verifies(Capability):
    missing = "verifies no signatures: the built-in targets do, and firmware on an instruction-set core"

    @abstractmethod
    def verify(self, key: PublicKey, message: bytes, signature: bytes) -> tuple[bool, int]:
        """The answer of slh_verify_internal, and its cycles."""


class MakesKeys(Capability):
    missing = "makes no keys: the built-in targets do, and firmware on an instruction-set core"

    @abstractmethod
    def keygen(self, params: Params, seed: bytes) -> tuple[SecretKey, int]:
        """The key of slh_keygen_internal for SK.seed, SK.prf and PK.seed, and its cycles."""


class ProgramResult(NamedTuple):
    """The state at a program's `ebreak`. `registers` are x0 to x31."""

    a0: int
    cycles: int
    registers: Sequence[int]


class BootResult(NamedTuple):
    """`a0` is what the image left in that register, if it ran."""

    booted: bool
    a0: int | None
    cycles: int


class RunsPrograms(Capability):
    missing = "runs no programs but its own: the built-in targets do"

    @abstractmethod
    def run_program(self, elf: Path, max_cycles: int) -> ProgramResult:
        """Run a bare program from address 0 to its `ebreak`."""

    @abstractmethod
    def boot(self, key: PublicKey, image: Path, signature: bytes) -> BootResult:
        """Offer a raw image to a boot loader that trusts `key`."""
