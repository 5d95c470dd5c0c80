"""A design under test. What it can do for a check is in its capabilities."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from slhlab._stored import differences
from slhlab.errors import InputError, Unavailable
from slhlab.slhdsa import Params
from slhlab.targets.inputs import MASK_SEED_BYTES, KeyLoad, TraceInput
from slhlab.targets.provenance import Provenance
from slhlab.targets.simulator import Setup
from slhlab.targets.window import Window


class Capability(ABC):
    """Base class of what a target may offer. `missing` follows the name of a target that does not."""

    missing: ClassVar[str]


C = TypeVar("C", bound=Capability)


@dataclass(frozen=True)
class Target(ABC):
    """A design under test, with the sources that it is built from. It is picklable.

    A kind of target needs `identity`, and either `names`, or `table` and `from_file`. It offers each
    capability that it inherits from, and those of its `parts`.

    Attributes:
        file: The target file that it was read from, if any.
        names: What users call the targets of this kind.
        table: The table that marks a target file as one of this kind.
        is_hardware: Whether it is a real device, which only a bench can measure.
    """

    name: str
    file: Path | None = field(default=None, kw_only=True, compare=False)

    names: ClassVar[Sequence[str]] = ()
    table: ClassVar[str | None] = None
    is_hardware: ClassVar[bool] = False

    @classmethod
    def named(cls, name: str, rtl: Path | None, firmware: Path | None) -> "Target":
        if rtl or firmware:
            raise InputError(f"rtl and firmware replace the built-in sources, which {name} does not use")
        return cls(name)

    @classmethod
    def from_file(cls, path: Path, name: str, table: dict[str, Any]) -> "Target":
        raise NotImplementedError

    def parts(self) -> Sequence[Capability]:
        """The capabilities that are objects of their own. They may differ from one instance to the next."""
        return ()

    def offers(self, need: type[Capability]) -> bool:
        return any(isinstance(each, need) for each in (self, *self.parts()))

    def get(self, need: type[C]) -> C:
        """Return the capability, or raise Unavailable with the reason."""
        for each in (self, *self.parts()):
            if isinstance(each, need):
                return each
        raise Unavailable(f"{self.name} {need.missing}")

    def protected(self, countermeasure: str) -> "Target":
        """The same design, built with one of the lab's countermeasures against faults."""
        if countermeasure != "none":
            raise InputError(f"the lab cannot add a countermeasure to {self.name}: put yours in your sources")
        return self

    @abstractmethod
    def identity(self) -> dict[str, str]:
        """What decides its behaviour. Hashes of sources have names that end in `_sha256`."""

    def tools(self) -> dict[str, str]:
        """What else a result records, such as versions."""
        return {}

    def description(self) -> dict[str, str]:
        """What a report's reader must know of the design, by heading."""
        return {}

    def provenance(self, **tools: str) -> Provenance:
        """That of a result which was simulated on this target."""
        return Provenance.read(
            {"simulated": True, "target": self.name} | self.identity() | self.tools() | tools
        )

    def other_sources(self, recorded: dict[str, Any]) -> list[str]:
        """The sources, such as "rtl", whose hash `recorded` lacks or gives differently."""
        return [
            name.removesuffix("_sha256")
            for name, value in self.identity().items()
            if name.endswith("_sha256") and differences({name: recorded.get(name)}, {name: value})
        ]

    def cautions(self, setup: Setup) -> list[str]:
        """Warnings for every result about it."""
        return []

    @property
    def params(self) -> Params | None:
        """The parameter set, if it is built for one alone."""
        return None

    @property
    def masked(self) -> bool:
        """Whether it has masks that the lab can switch off."""
        return False

    @property
    def secrets(self) -> Sequence[str]:
        """The names of what is fixed in class 0."""
        return ("SK.seed",)

    @property
    def left_out(self) -> dict[str, str]:
        """The parts of it that no check looks at, each with the reason. Every result lists them."""
        return {}

    @property
    def has_public_inputs(self) -> bool:
        return True

    def secret_bits(self, params: Params) -> int:
        """The size of what is fixed in class 0."""
        return 8 * params.n

    def fields(self, inputs: Sequence[TraceInput]) -> dict[str, list[bytes]]:
        """If it is no signer, the values that a stored set keeps beside each trace."""
        return {}

    def window(self, text: str | None) -> Window:
        """Read the name of a window. None stands for the usual one."""
        return Window.parse(text or "first-prf")

    def key_load(
        self, sk_seed: bytes, sk_prf: bytes, pk_seed: bytes, pk_root: bytes, randomness: bytes, masks: bool
    ) -> KeyLoad:
        """The key as this target takes it. All its masks must come from `randomness`."""
        return KeyLoad((sk_seed,), (sk_prf,), pk_seed, pk_root, randomness[-MASK_SEED_BYTES:], masks)
