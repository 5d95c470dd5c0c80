"""What a sweep asks of a source of faults: the hash level, the RTL, or a board under a glitcher."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from slhlab._files import write_bytes
from slhlab.errors import InputError
from slhlab.faults.grading import Grade
from slhlab.slhdsa import Params, PublicKey, SecretKey, encode_message, keygen
from slhlab.slhdsa.keyfiles import encode_key

Item = TypeVar("Item")


@dataclass(frozen=True)
class Injection:
    fault: str
    """What was injected, as `faults inject --fault` takes it. Several faults are joined by `;`."""
    place: str
    """Its column in the map of outcomes: one of `Survey.places`."""
    group: str
    """Its row in the table of sites, such as a hash function or a hardware unit."""
    grade: Grade


@dataclass(frozen=True)
class Cost:
    """What a countermeasure takes for one signature. None where the source cannot tell."""

    hash_calls: int | None = None
    cycles: int | None = None
    flip_flops: int | None = None
    memory_bytes: int | None = None
    """Beyond what the unprotected signer needs."""


@dataclass(frozen=True)
class Survey:
    """What a source has learnt from its fault-free run."""

    population: int
    """The injections of an exhaustive sweep."""
    places: Sequence[str]
    cost: Cost = Cost()
    unprotected: Cost = Cost()
    """The cost without the countermeasure, for comparison."""
    notes: Sequence[str] = ()
    """Sentences for the report."""


class Injector(Protocol):
    """One worker's target."""

    def survey(self) -> Survey: ...

    def inject(self, number: int) -> Injection:
        """The fault follows from the source and `number` alone. A crash or a hang is an outcome."""


class FaultSource(Protocol):
    """Picklable. A sweep takes one for each countermeasure, all alike otherwise."""

    @property
    def countermeasure(self) -> str: ...

    @property
    def exhaustive(self) -> bool:
        """Whether the numbers run through the population once. If not, each is a random draw from it."""

    @property
    def simulated(self) -> bool:
        """If not, the sweep opens one injector and uses one worker."""

    def settings(self) -> Mapping[str, Any]:
        """Whatever else decides the results, as JSON values, `level` and `params` among them."""

    def open(self) -> AbstractContextManager[Injector]: ...


class Draws:
    """Random choices that follow from a seed and a purpose alone."""

    def __init__(self, seed: int, *purpose: object) -> None:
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
    """The one signature that all injections of a sweep disturb."""

    key: SecretKey
    message: bytes
    """M'."""
    opt_rand: bytes

    @cached_property
    def plain_message(self) -> bytes:
        """As a user would pass it: not yet M'."""
        return self.message[len(encode_message(b"", params=self.key.params)) :]

    def replay(self, injection: Injection, fault_free: bytes, output: bytes | None) -> "Replay":
        return Replay(injection, self.key.public_key, self.plain_message, fault_free, output)

    @classmethod
    def from_seed(cls, params: Params, seed: int) -> "Request":
        draws = Draws(seed, "request")
        key = keygen(params, draws.take(3 * params.n))
        return cls(key, encode_message(draws.take(32), params=params), draws.take(params.n))


@dataclass(frozen=True)
class Replay:
    """One simulated injection, with all that is needed to check its grade elsewhere."""

    injection: Injection
    key: PublicKey | None
    """None at gate level, where nothing is signed."""
    message: bytes
    """As a user would pass it: not yet M'."""
    fault_free: bytes
    output: bytes | None

    def save(self, folder: Path | str) -> None:
        """Write pk.pem, message.bin, fault-free.sig and, if anything was released, faulty.sig.

        Files of those names are replaced only if they are an earlier replay's.
        """
        if self.key is None:
            raise InputError("a fault at gate level leaves no signature to save")
        folder = Path(folder)
        if not (folder / "fault-free.sig").exists():
            for name in ("pk.pem", "message.bin", "faulty.sig"):
                if (folder / name).exists():
                    raise InputError(f"{folder / name} exists, and is not a replay's: choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / "fault-free.sig", self.fault_free)
        write_bytes(folder / "pk.pem", encode_key(self.key))
        write_bytes(folder / "message.bin", self.message)
        if self.output is None:
            (folder / "faulty.sig").unlink(missing_ok=True)
        else:
            write_bytes(folder / "faulty.sig", self.output)


def signature_places(params: Params) -> list[str]:
    """The parts of a signature, in the order of their computation."""
    return ["message", "FORS", *(f"layer {layer}" for layer in range(params.d))]
