"""The capability of being faulted. An injector says what an observer saw, and `slhlab.faults` grades that."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from slhlab._settings import check_seed, choose
from slhlab.catalog.fault_models import models_at
from slhlab.errors import InputError
from slhlab.slhdsa import Params, SecretKey, encode_message, keygen
from slhlab.slhdsa.hashes import Address
from slhlab.targets.sweep_time import sweep_seconds
from slhlab.targets.target import Capability

Item = TypeVar("Item")
Ending = Literal["released", "detected", "crash", "hang", "harmless", "wrong", "accepted"]
"""How a disturbed run ended. A signer ends in one of the first four. Any other design's answer is harmless or
wrong, and a verifier or a boot loader may have accepted what it must refuse."""

DOUBLES = ("same-time", "same-site")
"""How a fault is repeated in the second pass or instance: blindly, or by an attacker who can aim at will."""
INSTRUCTION = "instruction"
"""The level whose sweeps choose their own faults."""
HIDDEN = "hidden"
"""The name of the one of `Request.calls` whose output the signature does not reveal."""
OPERATIONS = ("sign", "verify", "load", "keygen")
_MOST_FAULTS = 64


class Draws:
    """Random choices that follow from a seed and a purpose alone."""

    def __init__(self, seed: int, *purpose: object) -> None:
        check_seed(seed)
        self._state = hashlib.shake_128(repr(("slhlab faults", seed, *purpose)).encode())
        self._pool = b""
        self._used = 0

    def take(self, count: int) -> bytes:
        self._used += count
        if self._used > len(self._pool):
            self._pool = self._state.digest(max(160, 2 * self._used))
        return self._pool[self._used - count : self._used]

    def below(self, limit: int) -> int:
        return int.from_bytes(self.take(16)) % limit

    def choice(self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]


@dataclass(frozen=True)
class Request:
    """The one signature that all faults of a sweep disturb: its secret `key`, its M' and its `opt_rand`.

    For a hash unit, the lab fills in `calls`: some PRF calls by name, of which the first is the usual one.
    """

    key: SecretKey
    message: bytes
    opt_rand: bytes
    calls: Mapping[str, Address] = field(default_factory=dict, compare=False)

    @cached_property
    def plain_message(self) -> bytes:
        """The message as a user would pass it, without the header of M'."""
        return self.message[len(encode_message(b"", params=self.key.params)) :]

    @classmethod
    def from_seed(cls, params: Params, seed: int) -> "Request":
        """Derive the key, the message and opt_rand from a number."""
        draws = Draws(seed, "request")
        key = keygen(params, draws.take(3 * params.n))
        return cls(key, encode_message(draws.take(32), params=params), draws.take(params.n))


def check_faults(level: str, models: Sequence[str], faults: int, double: str | None) -> None:
    """Refuse models that the level lacks, and impossible numbers of faults in one injection."""
    if not models:
        raise InputError("a sweep needs a fault model")
    for model in models:
        if not (level == INSTRUCTION and model.endswith(".py")):
            choose(f"{level}-level fault model", model, models_at(level))
    if not 1 <= faults <= _MOST_FAULTS:
        raise InputError(f"an injection takes from 1 to {_MOST_FAULTS} faults, not {faults}")
    if double is not None:
        choose("kind of double fault", double, DOUBLES)


@dataclass(frozen=True)
class FaultSpec:
    """Which faults a target gets.

    Attributes:
        params: The parameter set of a signer.
        exhaustive: Whether the injections run through all faults once. If not, each is a random draw.
        sites: Shell patterns of the names of what is struck.
        faults: The independent faults in each injection. `double` repeats them in the second pass.
        window: "all", "A:B" in cycles, or a name that the target knows.
        after: A fault that every injection has as well.
        operation: What is disturbed. Only the instruction level has a choice.
    """

    level: str
    countermeasure: str = "none"
    params: Params | None = None
    seed: int = 0
    exhaustive: bool = False
    sites: Sequence[str] = ("*",)
    models: Sequence[str] = ("flip",)
    faults: int = 1
    double: str | None = None
    window: str = "all"
    after: str | None = None
    operation: str = "sign"

    def __post_init__(self) -> None:
        check_faults(self.level, self.models, self.faults, self.double)
        if not self.sites:
            raise InputError("a sweep needs a site")
        if choose("operation", self.operation, OPERATIONS) != "sign" and self.level != INSTRUCTION:
            raise InputError(f"the operation {self.operation} needs the instruction level")


@dataclass(frozen=True)
class Overhead:
    """What one signature takes under a countermeasure. None where that is not known.

    `memory_bytes` counts only what the unprotected signer does not need.
    """

    hash_calls: int | None = None
    cycles: int | None = None
    flip_flops: int | None = None
    memory_bytes: int | None = None


class RtlLine(NamedTuple):
    """Where a fault struck a netlist. Logic has no `register`, and a library's cell no file and no line."""

    register: str | None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        what = self.register or "logic"
        return f"{what} at {self.file}:{self.line}" if self.file else what


@dataclass(frozen=True)
class Survey:
    """What an injector has learnt from its fault-free run.

    Attributes:
        population: The injections of an exhaustive sweep. They may stand for more faults: `equivalent` more.
        places: The parts of the run, in order. `windows` gives the cycles of those that can be aimed at.
        phases: What the coverage names in their stead, where the places are only stretches of time.
        method: What the faults strike, in sentences for the report. `notes` and `warnings` add to it.
        spared: The parts of the design that no fault strikes, each with the reason.
        operation: What the design does. To boot, it is `offered` an image with the signature of another.
            With "prf" it makes one call of a signature, and with "start" only a signature's first bytes.
        batch: So many injections in a row cost little more than one. It pays to hand up to `most_batches`
            of them to `inject_many`.
        origins: The place in the RTL of each `group` that a fault may have.
        source_folder: What the files of each `FirmwareLine` are relative to.
    """

    population: int
    places: Sequence[str]
    cost: Overhead = Overhead()
    unprotected: Overhead = Overhead()
    method: str = ""
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    spared: Mapping[str, str] = field(default_factory=dict)
    windows: Mapping[str, range] = field(default_factory=dict)
    operation: Literal["sign", "load", "keygen", "verify", "boot", "answer", "prf", "start"] = "sign"
    offered: tuple[bytes, bytes] | None = None
    equivalent: int = 0
    batch: int = 8
    source_folder: Path | None = None
    phases: Sequence[str] = ()
    most_batches: int = 1
    origins: Mapping[str, RtlLine] = field(default_factory=dict)


class FirmwareLine(NamedTuple):
    """Where a fault struck. Code without debugging data has no file and no line."""

    function: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.function} at {self.file}:{self.line}" if self.file else self.function


class Seen(NamedTuple):
    """What the host has of a run: the `ending`, `output` and `exposed` of `Disturbed`."""

    ending: Ending
    output: bytes | None = None
    exposed: bytes = b""


Model = Callable[[Sequence[bytes]], list[bytes | None]]
"""An attacker's own copy of a hash unit, under one fault. It gives the answer, if any, for each SK.seed."""


class PrfCall(NamedTuple):
    """What a hash unit has computed. It comes with a `model` if its answer has hardly mixed SK.seed."""

    address: Address
    model: Model | None = None


class Disturbed(NamedTuple):
    """One run with faults, as its host saw it.

    Attributes:
        fault: What was injected, as `inject_text` takes it. Several faults are joined by `;`.
        place: One of `Survey.places`. `group` is the unit or register that was struck.
        output: What lies where the signature belongs, whatever the ending. `exposed` is all else that has
            changed within the host's reach.
        firmware: The line that the last fault struck, if that was in a program.
        call: Of a hash unit, whose `output` is then the answer to this call.
        late_alarm: Whether the design raised its alarm, but only when the output had been taken.
    """

    fault: str
    place: str
    group: str
    ending: Ending
    output: bytes | None = None
    exposed: bytes = b""
    firmware: FirmwareLine | None = None
    call: PrfCall | None = None
    late_alarm: bool = False


class Injector(ABC):
    """Disturbs one run again and again. Each thread opens its own."""

    @abstractmethod
    def survey(self) -> Survey: ...

    @abstractmethod
    def inject(self, number: int) -> Disturbed:
        """The faults follow from the FaultSpec and `number` alone. A crash or a hang is no error."""

    def inject_many(self, numbers: Sequence[int], advance: Callable[[int], None]) -> Iterator[Disturbed]:
        """The same for several, in their order. It tells `advance` of its progress, in injections."""
        for number in numbers:
            yield self.inject(number)
            advance(1)

    def inject_text(self, faults: Sequence[str]) -> Disturbed:
        raise InputError("this target takes no fault by its text: replay a row of a sweep")

    def close(self) -> None:  # noqa: B027
        """Free the instruments, if it has any."""


class Graded(Protocol):
    """What an injector needs to know of a grade. It is hashable."""

    @property
    def outcome(self) -> str: ...
    @property
    def secret(self) -> str: ...
    @property
    def gets_through(self) -> bool: ...
    @property
    def clues(self) -> Sequence[object]: ...


class Judge(NamedTuple):
    """Grades what the host has seen. A wrong value that is `notable` must be graded, and never inferred.

    `in_full` grades a whole run, and keeps the details of a reused key.
    """

    grade: Callable[[Ending, bytes | None, bytes], Graded]
    notable: Sequence[bytes]
    in_full: Callable[[Disturbed], Graded]


class Account(NamedTuple):
    """A sweep's items in their `shards`, the `faults` that exist, and whether it has `every_single` one."""

    shards: Sequence[range]
    faults: int
    every_single: bool
    notes: Sequence[str]
    items: str = "stretches of code"


class Counted(NamedTuple):
    """The faults at one site that had one grade. `sample` is a random one of the inferred.

    The `site` is a line of firmware, or else the `group` of `Disturbed`.
    """

    example: str
    sample: str
    place: str
    site: FirmwareLine | str
    grade: Graded
    executed: int
    inferred: int
    late_alarm: bool = False


class SweepingInjector(Injector):
    """It can also choose its own faults, and account for far more than it runs to the end."""

    @abstractmethod
    def signed(self) -> tuple[Request, bytes | None]:
        """The request with the program's own PK.root, and its signature unless that is the reference's."""

    def offered(self, run: Disturbed) -> tuple[bytes, bytes] | None:
        """The message and the signature that a verifier had in this run."""
        return None

    @abstractmethod
    def prepare(self, judge: Judge) -> Account:
        """Call it before anything else. Every injector of one source gives the same account."""

    @abstractmethod
    def sweep(self, numbers: range, advance: Callable[[int], None]) -> list[Counted]:
        """Do one of the account's shards."""

    @abstractmethod
    def repeat(self, fault: str) -> Disturbed:
        """Run one of the sweep's injections to the end, with nothing inferred."""


class Faults(Capability):
    """Faults can be injected into it, at each of `levels`. The first is the usual one.

    It `is_a_unit` if it only computes the PRF, for a signer whose other work the host does. A signer may
    take an M' of no other length than `message_bytes`. Fewer faults than `at_once` cost as much.
    """

    missing = "takes no simulated faults"
    levels: Sequence[str]
    simulated = True
    is_a_unit = False
    at_once = 1
    message_bytes: int | None = None

    @abstractmethod
    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        """A design that is no signer ignores `request`."""

    @abstractmethod
    def seconds_each(self, spec: FaultSpec) -> float:
        """A rough time for one injection on one core. Raises InputError if `spec` does not suit it."""

    def own_sweep(self, spec: FaultSpec) -> tuple[float, str] | None:
        """The rough time and the extent of the sweep that it chooses, if it is given no number of faults.

        Without one, faults are drawn at random. With one, its injector is a `SweepingInjector`.
        """
        if spec.level != INSTRUCTION:
            return None
        assert spec.params
        self.seconds_each(spec)  # which refuses what the target cannot do
        seconds = sweep_seconds(spec.params, spec.operation, spec.window, spec.exhaustive, bool(spec.after))
        return seconds, f"{'every fault' if spec.exhaustive else 'chosen faults'} in every instruction"

    def countermeasures(self, level: str) -> Sequence[str]:
        """The builds that the lab can make of it. A design that brings its own protection has none."""
        return ()

    def operations(self, level: str) -> Sequence[str]:
        """What it can be asked to do under faults. The first is the usual one."""
        return ("sign",)

    def settings(self, spec: FaultSpec) -> dict[str, Any]:
        """What a sweep records, beside its target's name and identity."""
        unsaid = ("countermeasure",) if spec.level == INSTRUCTION else ("countermeasure", "operation")
        named = {name: value for name, value in asdict(spec).items() if name not in unsaid}
        files = b"".join(Path(name).read_bytes() for name in spec.models if name.endswith(".py"))
        own = {"model_sha256": hashlib.sha256(files).hexdigest()} if files else {}
        return named | own | {"params": spec.params and spec.params.name}


def signature_places(params: Params) -> list[str]:
    """The parts of a signature, in the order of their computation."""
    return ["message", "FORS", *(f"layer {layer}" for layer in range(params.d))]
