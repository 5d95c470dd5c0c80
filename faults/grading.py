"""Grades what a faulted signer released, against the fault-free signature. The grader holds no secret."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from slhlab.errors import InputError
from slhlab.faults import _inject
from slhlab.slhdsa import Params, PublicKey, SecretKey, reference
from slhlab.slhdsa.hashes import Address, Hashes
from slhlab.slhdsa.host import code_path
from slhlab.slhdsa.keys import check_length
from slhlab.slhdsa.sizes import fors_calls, layer_offset, xmss_calls
from slhlab.targets.faulting import Ending


class Outcome(StrEnum):
    """Every injection has exactly one.

    Four are changed signatures that were released, and WRONG is that of a design which is no signer.
    ACCEPTED is a verifier's, which took a signature that it should refuse. SEED_RECOVERED overrides all.
    """

    HARMLESS = "harmless"
    DETECTED = "detected"
    CRASH = "crash"
    HANG = "hang"
    VALID = "valid"
    INVALID = "invalid"
    EXPLOITABLE_VALID = "exploitable-valid"
    EXPLOITABLE_INVALID = "exploitable-invalid"
    SEED_RECOVERED = "seed-recovered"
    ACCEPTED = "accepted"
    WRONG = "wrong"

    @property
    def verifies(self) -> bool:
        return self in (Outcome.VALID, Outcome.EXPLOITABLE_VALID)

    @property
    def exploitable(self) -> bool:
        reuses_a_key = self in (Outcome.EXPLOITABLE_VALID, Outcome.EXPLOITABLE_INVALID)
        return reuses_a_key or self in (Outcome.SEED_RECOVERED, Outcome.ACCEPTED)


class WotsKey(NamedTuple):
    layer: int
    tree: int
    leaf: int


@dataclass(frozen=True)
class Reuse:
    """A one-time key that has given away more than one signature does.

    Attributes:
        key: Its `layer`, `tree` and `leaf`.
        positions: The earliest known position on each of its chains.
        log2_probability: The base-2 logarithm of the share of all roots that those positions can sign.
        log2_work: The base-2 logarithm of the hash calls that a forgery takes.
    """

    key: WotsKey
    positions: bytes
    """The earliest position known on each chain."""
    log2_probability: float
    """That a random value can be signed from these positions."""
    log2_work: float
    """Hash calls for a forgery: whole trees until a root is signable, then Rs until one selects the key."""

    @classmethod
    def of(cls, params: Params, key: WotsKey, positions: bytes) -> "Reuse":
        share = _inject.signable_share(positions)
        graft = (xmss_calls(params) if key.layer else fors_calls(params)) / share
        return cls(
            key, positions, math.log2(share), math.log2(graft + 2 ** (params.h - params.hp * key.layer))
        )

    @property
    def positions_hex(self) -> str:
        """One hexadecimal digit for each chain."""
        return self.positions.hex()[1::2]


class Clue(NamedTuple):
    """A revealed PRF output that had two rounds of Keccak: the bits that are set in `rounds`."""

    rounds: int
    address: Address
    value: bytes


@dataclass(frozen=True)
class Grade:
    """What one injection led to.

    Attributes:
        outcome: Its grade, such as "harmless", "detected" or "seed-recovered".
        reuse: Of an exploitable signature: the reused key that is cheapest to forge with.
        secret: The kind of secret value that reached the output.
        method: How the seed was recovered, if it was. `still_verifies` says whether that signature verifies.
        clues: Outputs that give the seed only together with those of other injections.
    """

    outcome: Outcome
    reuse: Reuse | None = None
    secret: str = ""
    method: str = ""
    still_verifies: bool = False
    clues: tuple[Clue, ...] = ()

    @property
    def verifies(self) -> bool:
        """Whether the released signature verifies."""
        return self.outcome.verifies or self.still_verifies

    @property
    def gets_through(self) -> bool:
        return self.outcome.exploitable or self.outcome is Outcome.WRONG or bool(self.secret)


def first_key(key: PublicKey, message: bytes, randomizer: bytes) -> int:
    """The number of the key in layer 0 that R and M' select."""
    digest = Hashes(key.params, key.pk_seed).h_msg(randomizer, key.pk_root, message)
    _, tree, leaf = reference.split_digest(key.params, digest)
    return tree << key.params.hp | leaf


def key_in_layer(params: Params, first: int, layer: int) -> WotsKey:
    return WotsKey(layer, *divmod(first >> params.hp * layer, 1 << params.hp))


def follow(key: PublicKey, message: bytes, signature: bytes) -> tuple[bool, dict[WotsKey, bytes]]:
    """Whether a signature verifies, and the digits that a verifier takes each WOTS+ key to have signed."""
    valid, keys = _inject.follow(key, code_path(), message, signature)
    return valid, {WotsKey(layer, tree, leaf): digits for layer, (tree, leaf, digits) in enumerate(keys)}


def signed_digits(key: PublicKey, message: bytes, signature: bytes) -> dict[WotsKey, bytes] | None:
    """The digits that each WOTS+ key of a signature has signed, from layer 0 up. None if it is invalid."""
    if len(signature) != key.params.sig_bytes:
        return None
    valid, digits = follow(key, message, signature)
    return digits if valid else None


def wots_values(params: Params, signature: bytes, layer: int) -> list[bytes]:
    """One layer's WOTS+ signature, chain by chain."""
    start = layer_offset(params, layer)
    return [signature[at : at + params.n] for at in range(start, start + params.len * params.n, params.n)]


def chain_ends(key: PublicKey, at: WotsKey, values: Sequence[bytes]) -> list[list[bytes]]:
    """For each value of a WOTS+ signature, the end that it leads to from each position, 0 to 15."""
    table, n = _inject.chain_ends(key, code_path(), *at, b"".join(values)), key.params.n
    ends = [table[start : start + n] for start in range(0, len(table), n)]
    return [ends[chain :: len(values)] for chain in range(len(values))]


def fault_free_signer(key: SecretKey, message: bytes) -> Callable[[bytes], bytes]:
    """The `for_randomizer` of a `Grader`, for a lab that has the key."""
    return lambda randomizer: _inject.sign_with_randomizer(key, code_path(), message, randomizer)


class Grader:
    """Grades the outcomes of faults in one signature. `message` is M' (see `slhlab.slhdsa.encode_message`).

    A signature is exploitable if a WOTS+ key of the fault-free signature shows an earlier chain position.
    A fault that changes R leads to other keys. To judge those too, pass `for_randomizer`, which returns the
    fault-free signature with a given R. Several threads may share one grader.
    """

    def __init__(
        self,
        key: PublicKey,
        message: bytes,
        fault_free: bytes,
        for_randomizer: Callable[[bytes], bytes] | None = None,
    ) -> None:
        check_length(key.params, "the fault-free signature", fault_free, key.params.sig_bytes)
        self.fault_free = fault_free
        self._params = key.params
        self._native = _inject.Grader(key, code_path(), message, fault_free)
        if not (digits := signed_digits(key, message, fault_free)):
            raise InputError("the fault-free signature does not verify, so nothing can be graded against it")
        self.keys = list(digits)
        """The WOTS+ keys of the fault-free signature, from layer 0 up."""
        self._other: Callable[[bytes], Grader] | None = None
        if for_randomizer:
            self._other = lru_cache(2)(lambda randomizer: Grader(key, message, for_randomizer(randomizer)))

    def grade(self, output: bytes | None, ending: Ending = "released") -> Grade:
        """`output` is what the host could read afterwards, if anything.

        Whatever the ending, a reused key in it is exploitable: an attacker reads the output anyway.
        """
        if output is None:
            return Grade(Outcome.DETECTED if ending == "released" else Outcome(ending))
        if output == self.fault_free:
            return Grade(Outcome.HARMLESS if ending == "released" else Outcome(ending))
        size, n = self._params.sig_bytes, self._params.n
        whole = output[:size].ljust(size, b"\0")
        verifies, disclosed = self._native.grade(whole)
        verifies &= len(output) == size
        reuses = [Reuse.of(self._params, self.keys[layer], positions) for layer, positions in disclosed]
        if self._other and whole[:n] != self.fault_free[:n] and any(whole[:n]):
            reuses += filter(None, [self._other(whole[:n]).grade(whole).reuse])
        if reuses:
            outcome = Outcome.EXPLOITABLE_VALID if verifies else Outcome.EXPLOITABLE_INVALID
            return Grade(outcome, min(reuses, key=lambda reuse: reuse.log2_work))
        if ending != "released":
            return Grade(Outcome(ending))
        return Grade(Outcome.VALID if verifies else Outcome.INVALID)
