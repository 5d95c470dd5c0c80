"""What a design may compute of SLH-DSA: the values that its driver gets, and the answer that it owes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from slhlab.errors import InputError
from slhlab.slhdsa import Family, Params, reference
from slhlab.slhdsa._sha256 import seed_states
from slhlab.slhdsa.hashes import COMPRESSED, Address, Hashes
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.values import Bits
from slhlab.targets.signing import Signing, with_a_prf_call

_BY_THE_HOST = "the host does that work in the design's place"


@dataclass(frozen=True)
class Computation(ABC):
    """Base class of what `computes` may name. `names` are the fields of an input that the driver gets."""

    params: Params

    names: ClassVar[Sequence[str]]

    def values(self, inputs: Sequence[TraceInput]) -> dict[str, Callable[[], Bits]]:
        """What makes each value of `x`."""

        def field(name: str) -> Bits:
            return Bits.strings([getattr(each, name) for each in inputs])

        def seed_state() -> Bits:
            return Bits(np.ascontiguousarray(seed_states(field("pk_seed").rows).T, ">u4").view(np.uint8), 256)

        values: dict[str, Callable[[], Bits]] = {name: partial(field, name) for name in self.names}
        return values if self.params.family is Family.SHAKE else values | {"seed_state": seed_state}

    def completed(self, given: TraceInput) -> TraceInput:
        """The input, with all that `values` reads."""
        return given

    @abstractmethod
    def length(self, bits: int) -> int:
        """How many bytes count of an answer that has so many bits. Raises InputError if those are too few."""

    @abstractmethod
    def answer(self, given: TraceInput, length: int) -> bytes:
        """The first bytes of the reference's answer."""

    @property
    @abstractmethod
    def left_out(self) -> dict[str, str]:
        """As `Target.left_out`."""

    @abstractmethod
    def description(self) -> dict[str, str]:
        """As `Target.description`."""


class Prf(Computation):
    """The hash unit of a signer. One run is one PRF call."""

    names = ("sk_seed", "pk_seed", "address")

    def values(self, inputs: Sequence[TraceInput]) -> dict[str, Callable[[], Bits]]:
        values = super().values(inputs)
        if self.params.prf_on_keccak:
            return values
        return values | {
            "compressed_address": lambda: Bits(values["address"]().rows[:, COMPRESSED], 8 * len(COMPRESSED))
        }

    def completed(self, given: TraceInput) -> TraceInput:
        return with_a_prf_call(self.params, given)

    def length(self, bits: int) -> int:
        if bits < 8 * self.params.n:
            raise InputError(f"the PRF of {self.params} has {8 * self.params.n} bits, and this answer {bits}")
        return self.params.n

    def answer(self, given: TraceInput, length: int) -> bytes:
        return Hashes(self.params, given.pk_seed).prf(Address.from_bytes(given.address), given.sk_seed)

    @property
    def left_out(self) -> dict[str, str]:
        return dict.fromkeys(["SK.prf", "every hash call but PRF"], _BY_THE_HOST)

    def description(self) -> dict[str, str]:
        return {
            "The design": "is a hash unit. Each run was one PRF call of a signature, in FORS or WOTS+",
            "The host": "did the rest of each signature in the design's place: it kept the key, hashed the "
            "message, chose the addresses, and computed the chains, the trees and the other PRF calls. "
            "None of that work was tested",
        }


class Signature(Computation):
    """A whole signer. One run is slh_sign_internal, or its start."""

    names = ("sk_seed", "sk_prf", "pk_seed", "pk_root", "message", "opt_rand")

    def length(self, bits: int) -> int:
        if bits < 8:
            raise InputError("an answer needs at least the first byte of the signature")
        return min(bits // 8, self.params.sig_bytes)

    def answer(self, given: TraceInput, length: int) -> bytes:
        signing = Signing(self.params, given)
        if length > 2 * self.params.n:
            return signing.signature[:length]
        first = reference.fors_sk_gen(signing.fn, given.sk_seed, signing.fors, signing.revealed_leaves[0])
        return (signing.randomizer + first)[:length]

    @property
    def left_out(self) -> dict[str, str]:
        return {"key load": "only what the driver does after its trigger is tested"}

    def description(self) -> dict[str, str]:
        return {
            "The design": "is a whole signer",
            "The host": "made the keys and the messages, and did none of the signing in the design's place",
        }


COMPUTATIONS: dict[str, type[Computation]] = {"prf": Prf, "signature": Signature}
