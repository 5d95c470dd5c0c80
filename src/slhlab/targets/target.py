"""What a target can offer. A check asks for what it needs, and is not run where that is missing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from slhlab._stored import differences
from slhlab.doubts import Doubt
from slhlab.errors import Unavailable
from slhlab.sim.hdl import Hdl
from slhlab.sim.registers import Register
from slhlab.slhdsa import Params, SecretKey
from slhlab.targets.gate_bench import GateBench
from slhlab.targets.inputs import MASK_SEED_BYTES, MESSAGE_BYTES, KeyLoad, TraceInput
from slhlab.targets.timeline import Timeline
from slhlab.targets.timing import TimingComparator
from slhlab.targets.window import Window

MAX_SAMPLES = 1 << 28

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Setup:
    """The part of an experiment that a simulator must know. `n_traces` only guides its spot checks."""

    params: Params
    window: Window
    n_traces: int = 1
    message_bytes: int = MESSAGE_BYTES


class Simulator(ABC):
    """Makes traces without noise, with one sample for each cycle. Each thread opens its own."""

    n_samples: int

    @abstractmethod
    def record(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[np.uint16]:
        """One row for each input, which alone decides it. Call `advance(n)` after every n traces."""


@runtime_checkable
class Streaming(Protocol):
    """A simulator or device that can run many traces side by side, and hand them over before they end."""

    def pieces(
        self, inputs: Sequence[TraceInput], width: int, advance: Advance
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yield the columns of the traces, `width` at a time, each with the number of its first sample.

        `width` is a multiple of 128. A piece is valid until the next.
        """


class Inspector(Simulator):
    """A simulator that also shows its registers, and knows what happens when."""

    registers: Sequence[Register]
    timeline: Timeline

    @property
    def groups(self) -> list[str]:
        return sorted({register.group for register in self.registers})

    @abstractmethod
    def watch(
        self, inputs: Sequence[TraceInput], registers: Sequence[Register], spans: Sequence[range]
    ) -> Iterator[Iterator[NDArray[np.uint8]]]:
        """For each input and then each span of cycles, in ascending order, the registers side by side.

        A span gives (len(span) + 1, bytes): row 0 holds the contents before its first clock edge.
        """

    @abstractmethod
    def record_groups(self, given: TraceInput) -> NDArray[np.uint16]:
        """A row for each of `groups`. The rows add up to the trace."""

    @abstractmethod
    def waveform(self, path: Path, given: TraceInput) -> None:
        """Write every signal of one trace as a VCD file."""


@dataclass(frozen=True)
class Target(ABC):
    """A design under test, with the sources that it is built from. It is picklable.

    A kind of target needs `identity` and `simulator`, and either `names` or `table` and `from_file`.
    """

    name: str

    names: ClassVar[Sequence[str]] = ()
    """What `--target` calls the targets of this kind."""
    table: ClassVar[str | None] = None
    """The table that marks a target file as one of this kind."""
    engines: ClassVar[Sequence[str]] = ("verilator",)
    """Its simulators, as `--backend` spells them. The first is the reference."""
    has_a_schedule: ClassVar[bool] = True
    """Whether each hash call starts on the same cycle in every trace. If not, only windows line them up."""
    first_secret_output: ClassVar[str] = "first-prf"
    """The window that ends with the first output of PRF that a signature may keep secret."""
    is_physical: ClassVar[bool] = False
    """Whether it is a device on the bench, and nothing else."""
    signs: ClassVar[bool] = True
    """Whether it is an SLH-DSA signer. Any other design has no parameter set. It takes its secrets from an
    input's `sk_seed`, what is public from `message`, and its masks from `key_load.mask_seed`."""

    @classmethod
    def named(cls, name: str, rtl: Path | None, firmware: Path | None) -> "Target":
        if rtl or firmware:
            raise Unavailable(f"--rtl and --firmware replace the built-in sources, which {name} does not use")
        return cls(name)

    @classmethod
    def from_file(cls, path: Path, name: str, table: dict[str, Any]) -> "Target":
        raise NotImplementedError

    @property
    def params(self) -> Params | None:
        """The parameter set, if it is built for one alone."""
        return None

    @property
    def masked(self) -> bool:
        """Whether it has masks that the lab can switch off."""
        return False

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """What decides its traces. Hashes of sources have names that end in `_sha256`."""

    def tools(self) -> dict[str, str]:
        """What else a result records, such as versions."""
        return {}

    def other_sources(self, recorded: dict[str, Any]) -> list[str]:
        """The sources, such as "rtl", whose hash `recorded` lacks or gives differently."""
        return [
            name.removesuffix("_sha256")
            for name, value in self.identity().items()
            if name.endswith("_sha256") and differences({name: recorded.get(name)}, {name: value})
        ]

    def secret_bits(self, params: Params) -> int:
        """The size of what is fixed in class 0."""
        return 8 * params.n

    def fields(self, inputs: Sequence[TraceInput]) -> dict[str, list[bytes]]:
        """If it does not sign, the values that a stored set keeps beside each trace."""
        return {}

    def cautions(self, setup: Setup) -> list[str]:
        """Warnings for every result about it."""
        return []

    def window(self, text: str) -> Window:
        return Window.parse(text)

    def key_load(
        self, sk_seed: bytes, sk_prf: bytes, pk_seed: bytes, pk_root: bytes, randomness: bytes, masks: bool
    ) -> KeyLoad:
        """The key as this target takes it. All its masks must come from `randomness`."""
        return KeyLoad((sk_seed,), (sk_prf,), pk_seed, pk_root, randomness[-MASK_SEED_BYTES:], masks)

    def best_engine(self, setup: Setup) -> tuple[str, str | None]:
        """What `--backend auto` takes, and why, if that is not the fastest. It depends on `setup` alone."""
        return self.engines[0], None

    def traces_at_once(self, engine: str) -> int:
        """Fewer traces than this may cost as much."""
        return 1

    @abstractmethod
    def simulator(self, setup: Setup, engine: str) -> Simulator: ...

    def inspector(self, setup: Setup) -> Inspector:
        if isinstance(found := self.simulator(setup, self.engines[0]), Inspector):
            return found
        raise Unavailable(f"{self.name} does not show its registers")

    def comparator(self, setup: Setup) -> TimingComparator:
        raise Unavailable(f"{self.name} does not show its timing")

    def circuit(self) -> tuple[Hdl, Sequence[Path]]:
        """What is synthesized of a target file, and the folders in which its `$readmemh` looks."""
        raise Unavailable(f"{self.name} brings no circuit: among target files, only [rtl] does")

    def gates(self, setup: Setup) -> GateBench:
        raise Unavailable(f"{self.name} has no netlist: the built-in targets and [rtl] target files do")

    @property
    def probed(self) -> Window:
        """The usual window of a probing test."""
        return Window("all")

    def sign(self, key: SecretKey, message: bytes, opt_rand: bytes) -> tuple[bytes, int]:
        """The whole signature of slh_sign_internal, and its cycles."""
        raise Unavailable(f"{self.name} makes no signatures: among target files, only [firmware] does")

    def check_answers(self, setup: Setup, inputs: Sequence[TraceInput]) -> None:  # noqa: B027
        """Raise ToolError if it computes wrongly, where its simulators do not see to that themselves."""

    def audit(self, setup: Setup, inputs: Sequence[TraceInput]) -> list[Doubt]:
        """Try a few inputs before traces are trusted to line up. A wrong answer raises ToolError."""
        return []
