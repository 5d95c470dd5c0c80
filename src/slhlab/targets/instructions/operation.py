"""A call that faults disturb, and the signatures that a verifier is offered."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from slhlab.errors import InputError
from slhlab.sim.cores.cpu import Cpu, Registers
from slhlab.sim.cores.faults import FOR_EVER
from slhlab.slhdsa import reference, sign_internal, verify_internal
from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.slhdsa.reference import W
from slhlab.slhdsa.sizes import layer_offset
from slhlab.targets.faulting import Request, Seen
from slhlab.targets.inputs import MASK_SEED_BYTES, KeyLoad, TraceInput
from slhlab.targets.program import Compiled
from slhlab.targets.signing import Signing

OFFERS = ("message", "chain", "checksum")
"""Another message's signature; one with a chain a step too far; one with a checksum's chain at its end."""


@dataclass(frozen=True)
class Begun:
    """A core at the start of a call.

    Attributes:
        then: The registers of a second call, which takes no faults.
        struck: How many instructions take faults, if the program goes on by itself after those.
    """

    cpu: Cpu
    then: Registers | None = None
    struck: int = FOR_EVER


class Operation(ABC):
    """Base class of what a program can be asked to do under faults.

    Attributes:
        name: The target's.
        identity: Differs for operations that run differently.
        registers: The names of the core's.
        spared: What no fault strikes, each with the reason.
        output: The addresses that the host reads afterwards.
        request: With the PK.root that the program's own key generation gives.
        own_signature: The fault-free signature, unless it is the reference's.
    """

    name: str
    identity: object
    program: Compiled
    source_folder: Path | None
    registers: Sequence[str]
    spared: Mapping[str, str]
    output: range
    request: Request
    own_signature: bytes | None = None

    @abstractmethod
    def begin(self, offered: tuple[bytes, bytes] | None) -> Begun:
        """`offered` is the message M' and the signature for a verifier."""

    @abstractmethod
    def seen(self, stop: int, returned: int, output: bytes) -> Seen:
        """What the host makes of a run that has ended so."""

    def is_right(self, seen: Seen, refuses: bool) -> bool:
        """Whether a run has ended as one without a fault should."""
        key, message, opt_rand = self.request.key, self.request.message, self.request.opt_rand
        if refuses or seen.ending != "released":
            return refuses and seen.ending == "harmless"
        return seen.output in (key.to_bytes(), self.own_signature or sign_internal(key, message, opt_rand))


def signing_of(request: Request, signature: bytes | None = None, message: bytes | None = None) -> Signing:
    key = request.key
    parts = key.sk_seed, key.sk_prf, key.pk_seed, key.pk_root
    load = KeyLoad((key.sk_seed,), (key.sk_prf,), *parts[2:], bytes(MASK_SEED_BYTES), True)
    given = TraceInput(0, 0, *parts, message or request.message, request.opt_rand, load, 0)
    return Signing(key.params, given, signature or b"")


def digits(signing: Signing, layer: int) -> Sequence[int]:
    return reference.wots_digits(signing.signed_by(layer))


def offer(request: Request, name: str) -> tuple[bytes, bytes]:
    """A message and a signature that a verifier must refuse, and that anyone can make from a genuine one."""
    p, genuine = request.key.params, sign_internal(request.key, request.message, request.opt_rand)
    if name == "message":  # in a small set, the signature is good for many others
        others = (request.message[:-2] + number.to_bytes(2) for number in count())
        return next(
            each for each in others if not verify_internal(request.key.public_key, each, genuine)
        ), genuine
    signing = signing_of(request)
    places = [
        (layer, chain, digit)
        for layer in range(p.d)
        for chain, digit in enumerate(digits(signing, layer))
        if digit < W - 1 and (chain >= 2 * p.n) == (name == "checksum")
    ]
    if not places:
        raise InputError("this signature has no chain to advance: choose another --seed")
    layer, chain, digit = places[0]
    at, (tree, leaf) = layer_offset(p, layer) + chain * p.n, signing.position(layer)
    value = genuine[at : at + p.n]
    for step in range(digit, digit + 1 if name == "chain" else W - 1):
        value = signing.fn.f(Address(layer, tree, AddressType.WOTS_HASH, leaf, chain, step), value)
    return request.message, genuine[:at] + value + genuine[at + p.n :]
