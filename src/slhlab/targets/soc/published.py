"""Which values that follow the key a signer may put into a public register.

They are R, the FORS leaves, the ends of the chains, and what the signature shows or a verifier computes
from it. Every other public value is a hash of these.
"""

from collections.abc import Collection, Iterator

from slhlab.slhdsa import reference
from slhlab.slhdsa.hashes import Address, AddressType
from slhlab.slhdsa.reference import W
from slhlab.targets.signing import Signing

UNKNOWN = "a value that follows the key, and that the signature does not publish"


def _values(signing: Signing) -> Iterator[tuple[bytes, str | None]]:
    """In the order of signing. A secret one comes with what it is."""
    p, fn, sk_seed = signing.params, signing.fn, signing.given.sk_seed
    yield from ((sk_seed, "SK.seed"), (signing.given.sk_prf, "SK.prf"), (signing.randomizer, None))
    for index in range(p.k << p.a):
        secret = reference.fors_sk_gen(fn, sk_seed, signing.fors, index)
        is_shown = index == signing.revealed_leaves[index >> p.a]
        yield secret, None if is_shown else "a FORS secret that the signature does not show"
        yield fn.f(signing.fors.at(0, index), secret), None
    for layer in range(p.d):
        (tree, leaf), digits = signing.position(layer), reference.wots_digits(signing.signed_by(layer))
        for keypair in range(1 << p.hp):
            for chain, digit in enumerate(digits):
                value = fn.prf(Address(layer, tree, AddressType.WOTS_PRF, keypair, chain), sk_seed)
                for step in range(W):
                    is_shown = step >= (digit if keypair == leaf else W - 1)
                    yield value, None if is_shown else "a WOTS+ chain value that the signature does not show"
                    value = fn.f(Address(layer, tree, AddressType.WOTS_HASH, keypair, chain, step), value)


def secrets_among(signing: Signing, values: Collection[bytes]) -> dict[bytes, str]:
    """Those that are not public, each with what it is."""
    unknown, secrets, known = set(values), dict[bytes, str](), _values(signing)
    while unknown and (found := next(known, None)):
        if (value := found[0]) in unknown:
            unknown.remove(value)
            secrets |= {value: found[1]} if found[1] else {}
    return secrets | dict.fromkeys(unknown, UNKNOWN)
