"""Forgery by grafting a tree onto a reused one-time key (Castelnovi, Martinelli and Prest, PQCrypto 2018).

It proves that an "exploitable" grade means what it says. `forge` sees a public key and released signatures,
and nothing else. The devices that it queries are in victims.py.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from slhlab._progress import progress
from slhlab.errors import InputError
from slhlab.faults import _inject
from slhlab.faults.grading import (
    Reuse,
    WotsKey,
    fault_free_signer,
    first_key,
    follow,
    key_in_layer,
    signed_digits,
    wots_values,
)
from slhlab.slhdsa import PublicKey, SecretKey, encode_message, reference, verify_internal
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.host import code_path
from slhlab.slhdsa.sizes import layer_offset
from slhlab.targets.faulting import Draws

# Querying stops once grafting is this likely, or this cheap. With no query left, up to MOST_WORK is spent.
_LIKELY, _CHEAP, MOST_WORK = -5, 20, 28
_PATIENCE = 20  # times the expected number of tries: bad luck then has a chance of 2e-9


@dataclass(frozen=True)
class Forgery:
    """What `forge` achieved.

    Attributes:
        signature: The forged signature, or None.
        queries, released: How many faulted signatures were asked for, and how many the signer gave out.
        reuse: The one-time key that signed two values, if there was one.
    """

    signature: bytes | None
    """None if no key was reused often enough."""
    queries: int
    released: int
    """The queries that were answered with a signature."""
    reuse: Reuse | None
    """The most exposed key, if any was reused."""
    trees: int = 0
    """Built until one had a root that the key could sign."""
    randomizers: int = 0
    """Tried until one led the message to that key."""


@dataclass
class _Exposed:
    """The earliest known value on each chain of one key, and one valid signature that uses the key."""

    positions: bytearray
    values: list[bytes]
    signature: bytes

    def learn(self, digits: bytes, values: list[bytes]) -> bool:
        earlier = [chain for chain, digit in enumerate(digits) if digit < self.positions[chain]]
        for chain in earlier:
            self.positions[chain], self.values[chain] = digits[chain], values[chain]
        return bool(earlier)


def forge(
    key: PublicKey,
    query: Callable[[bytes], bytes | None],
    message: bytes,
    max_queries: int = 200,
    seed: int = 0,
) -> Forgery:
    """Forge a signature on the M' `message`, from the faulty signatures that `query` gives for others.

    `key` is the public key, and `query` is a signer such as `FaultedSigner`. Only signatures that verify are
    used. They show each chain's position directly, and the countermeasure "verify" lets them through.
    """
    if max_queries < 1:
        raise InputError(f"a forgery needs at least one query, not {max_queries}")
    draws = Draws(seed, "forger")
    while (decoy := encode_message(draws.take(32))) == message:
        pass
    exposed: dict[WotsKey, _Exposed] = {}
    best: Reuse | None = None
    queries = released = 0
    with progress("queries", max_queries) as advance:
        while queries < max_queries and not (best and _worth_grafting(best)):
            signature = query(decoy)
            queries, released = queries + 1, released + (signature is not None)
            advance(1)
            reuses = _learn(key, decoy, signature, exposed) if signature else []
            best = min(filter(None, [*reuses, best]), key=lambda reuse: reuse.log2_work, default=None)
    if best is None:
        return Forgery(None, queries, released, best)
    known = exposed[best.key]
    signature, trees, randomizers = graft(key, message, best, known.values, [known.signature], draws)
    return Forgery(signature, queries, released, best, trees, randomizers)


def _worth_grafting(reuse: Reuse) -> bool:
    return reuse.log2_work <= _CHEAP or (reuse.log2_probability >= _LIKELY and reuse.log2_work <= MOST_WORK)


def _learn(key: PublicKey, message: bytes, signature: bytes, exposed: dict[WotsKey, _Exposed]) -> list[Reuse]:
    """Note what a signature shows. Returns the keys that it has exposed further."""
    reuses = []
    for wots_key, digits in (signed_digits(key, message, signature) or {}).items():
        values = wots_values(key.params, signature, wots_key.layer)
        known = exposed.setdefault(wots_key, _Exposed(bytearray(digits), values, signature))
        if known.learn(digits, values) and wots_key.layer:  # a key in layer 0 signs no tree
            reuses.append(Reuse.of(key.params, wots_key, bytes(known.positions)))
    return reuses


def graft(
    key: PublicKey,
    message: bytes,
    reuse: Reuse,
    values: Sequence[bytes],
    donors: Iterable[bytes],
    draws: Draws,
) -> tuple[bytes | None, int, int]:
    """A signature of M' if one is found, and the trees and randomizers that were tried.

    `values` stand at `reuse.positions`. The part above the reused key comes from one of `donors`.
    """
    params, (layer, tree, leaf), n = key.params, reuse.key, key.params.n
    if reuse.log2_work > MOST_WORK:
        return None, 0, 0
    randomizers = 0
    with progress("randomizers", None) as advance:
        while True:
            randomizers += 1
            advance(1)
            if key_in_layer(params, first_key(key, message, randomizers.to_bytes(n)), layer) == reuse.key:
                break
    randomizer, salt = randomizers.to_bytes(n), draws.take(16)

    # Our own SK.seed gives a whole hypertree. Its tree beneath the reused key needs a root that we can sign.
    with progress("trees", None) as advance:
        for trees in range(1, math.ceil(_PATIENCE * 2**-reuse.log2_probability) + 1):
            own = SecretKey(params, Draws(trees, salt).take(n), bytes(n), key.pk_seed, key.pk_root)
            if layer:
                root = _inject.xmss_root(own, code_path(), layer - 1, tree << params.hp | leaf)
                digits = bytes(reference.wots_digits(root))
            else:  # the FORS key takes the tree's place
                ours = fault_free_signer(own, message)(randomizer)
                digits = next(iter(follow(key, message, ours)[1].values()))
            advance(1)
            if all(digit >= known for digit, known in zip(digits, reuse.positions, strict=True)):
                break
        else:
            return None, trees, randomizers

    hashes, address = Hashes(params, key.pk_seed), Address(layer, tree, AddressType.WOTS_HASH, leaf)
    head = fault_free_signer(own, message)(randomizer)[: layer_offset(params, layer)] + b"".join(
        reference.chain(hashes, values[chain], known, digits[chain] - known, address.at(chain, 0))
        for chain, known in enumerate(reuse.positions)
    )
    tried = (head + donor[len(head) :] for donor in donors)
    return next((each for each in tried if verify_internal(key, message, each)), None), trees, randomizers
