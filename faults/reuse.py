"""Finds the one-time keys that signed two values, from released signatures and the public key alone.

A step of a chain is hashed with its position. So two values that lead to the same end are on one chain, and
show where they stand on it, whether or not their signatures verify.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from slhlab._progress import progress
from slhlab.faults.captured import Captured, Signed
from slhlab.faults.grading import Reuse, WotsKey, chain_ends, key_in_layer, signed_digits, wots_values
from slhlab.slhdsa import PublicKey, reference

_Values = tuple[bytes, ...]
"""One WOTS+ signature, chain by chain."""


@dataclass(frozen=True)
class ReusedKey:
    """`reuse` is None while a chain is not placed: no signature of the key verifies, and all agree there.

    Attributes:
        users: The signatures that hold one of this key's, those that verify first.
        variants: One of the users for each different WOTS+ signature.
        values: Those that stand at `reuse.positions`.
    """

    key: WotsKey
    users: Sequence[Signed]
    variants: Sequence[Signed]
    reuse: Reuse | None
    values: Sequence[bytes]


@dataclass(frozen=True)
class Reuses:
    """The reused keys, the cheapest to forge with first; and by layer, the signatures that share a key."""

    keys: list[ReusedKey]
    compared: list[int]


def find_reuses(captured: Captured) -> Reuses:
    params, found, compared = captured.key.params, [], []
    with progress("Comparing one-time keys", params.d * len(captured.signatures)) as advance:
        for layer in range(params.d):
            users: dict[WotsKey, list[Signed]] = defaultdict(list)
            for signed in captured.signatures:
                users[key_in_layer(params, signed.first_key, layer)].append(signed)
            compared.append(sum(len(group) for group in users.values() if len(group) > 1))
            for key, group in users.items():
                if len(group) > 1 and (reused := _compare(captured, key, group)):
                    found.append(reused)
                advance(len(group))
    found.sort(key=lambda each: (each.reuse is None, each.reuse and each.reuse.log2_work, each.key))
    return Reuses(found, compared)


def _compare(captured: Captured, key: WotsKey, users: list[Signed]) -> ReusedKey | None:
    params, users = captured.key.params, sorted(users, key=lambda signed: not signed.valid)
    variants: dict[_Values, Signed] = {}
    for signed in users:
        variants.setdefault(tuple(wots_values(params, signed.signature.read_bytes(), key.layer)), signed)
    if len(variants) < 2:
        return None
    first = users[0]
    walk = first.valid and signed_digits(captured.key, captured.message(first), first.signature.read_bytes())
    digits = walk[key] if walk else None
    chains = list(_place(captured.key, key, list(variants), digits))

    placed = [[chain.get(value) for chain, value in zip(chains, values, strict=True)] for values in variants]
    if digits is None:
        # Two different values that were both signed are each earlier than the other somewhere.
        earlier = [{value for value in chain if chain[value] < max(chain.values())} for chain in chains]
        later = [{value for value in chain if chain[value] > min(chain.values())} for chain in chains]
        if not any(_meets(values, earlier) and _meets(values, later) for values in variants):
            return None
        for values, positions in zip(variants, placed, strict=True):
            _place_checksum(chains, values, positions[:-3])
    elif all(min(chain.values()) == digit for chain, digit in zip(chains, digits, strict=True)):
        return None
    reuse, earliest = None, []
    if all(chains):
        earliest = [min(chain, key=chain.__getitem__) for chain in chains]
        reuse = Reuse.of(params, key, bytes(min(chain.values()) for chain in chains))
    return ReusedKey(key, users, list(variants.values()), reuse, earliest)


def _meets(values: _Values, sets: list[set[bytes]]) -> bool:
    return any(value in each for value, each in zip(values, sets, strict=True))


def _place(
    public: PublicKey, key: WotsKey, variants: list[_Values], digits: bytes | None
) -> Iterator[dict[bytes, int]]:
    """For each chain, the position of every value on it. `digits` are the first variant's, if known."""
    ends: list[dict[bytes, list[bytes]]] = [{} for _ in variants[0]]
    for values in variants:
        if any(value not in known for value, known in zip(values, ends, strict=True)):
            for value, known, own in zip(values, ends, chain_ends(public, key, values), strict=True):
                known[value] = own
    for chain, options in enumerate(ends):
        if digits is None:
            end, count = Counter(end for each in options.values() for end in each).most_common(1)[0]
        else:
            end, count = options[variants[0][chain]][digits[chain]], len(variants)
        yield {value: each.index(end) for value, each in options.items() if count > 1 and end in each}


def _place_checksum(chains: list[dict[bytes, int]], values: _Values, digits: list[int | None]) -> None:
    """The highest digit of the checksum hardly ever differs, but it follows from the message's digits."""
    if None not in digits:
        message = bytes.fromhex("".join(f"{digit:x}" for digit in digits))
        for chain, digit in list(enumerate(reference.wots_digits(message)))[-3:]:
            if not chains[chain]:
                chains[chain][values[chain]] = digit
