"""What a right signer computes from one trace's input."""

import hashlib
from functools import cached_property
from typing import NamedTuple

from slhlab import slhdsa
from slhlab.slhdsa import Params, reference
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.params import Family
from slhlab.targets.inputs import TraceInput


class Published(NamedTuple):
    """The values that a signature shows, or that a verifier computes from it.

    Attributes:
        steering: R, the FORS public key and the layers' roots, which decide what a signer does next.
    """

    steering: list[bytes]
    others: list[bytes]


class _Verifier(Hashes):
    """Keeps the output of every hash call in a tree or chain."""

    def __init__(self, params: Params, pk_seed: bytes) -> None:
        super().__init__(params, pk_seed)
        self.outputs: list[bytes] = []

    def _kept(self, value: bytes) -> bytes:
        self.outputs.append(value)
        return value

    def f(self, adrs: Address, value: bytes) -> bytes:
        return self._kept(super().f(adrs, value))

    def h(self, adrs: Address, pair: bytes) -> bytes:
        return self._kept(super().h(adrs, pair))

    def t(self, adrs: Address, values: bytes) -> bytes:
        return self._kept(super().t(adrs, values))


def _reversed_words(value: bytes, size: int) -> bytes:
    return b"".join(value[at : at + size][::-1] for at in range(0, len(value), size))


def with_a_prf_call(params: Params, given: TraceInput) -> TraceInput:
    """The input of a hash unit: one that has an address."""
    if given.address:
        return given
    return given._replace(address=Signing(params, given).secret_prf_call().to_bytes())


class Signing:
    """`made` is the signature, or its start, of a signer that derives its secrets in its own way."""

    def __init__(self, params: Params, given: TraceInput, made: bytes = b"") -> None:
        self.params, self.given, self.fn, self._made = params, given, Hashes(params, given.pk_seed), made
        # A set from elsewhere gives R itself, and no SK.prf.
        self.randomizer = made[: params.n] or (
            self.fn.prf_msg(given.sk_prf, given.opt_rand, given.message) if given.sk_prf else given.opt_rand
        )
        digest = self.fn.h_msg(self.randomizer, given.pk_root, given.message)
        self._md, self._tree, self._leaf = reference.split_digest(params, digest)
        self.fors = Address(0, self._tree, AddressType.FORS_TREE, self._leaf)
        self._signed: list[bytes] = []

    def position(self, layer: int) -> tuple[int, int]:
        """The tree and the leaf that sign in a layer."""
        hp = self.params.hp
        return divmod((self._tree << hp | self._leaf) >> hp * layer, 1 << hp)

    @cached_property
    def revealed_leaves(self) -> list[int]:
        return reference.fors_indices(self.params, self._md)

    def secret_prf_call(self) -> Address:
        """Draw one of the PRF calls whose output the signature keeps secret, in FORS as often as in WOTS+."""
        p, stream = self.params, hashlib.shake_128(self.randomizer + self.given.message)
        drawn, in_fors = divmod(int.from_bytes(stream.digest(24)), 2)
        if in_fors:
            drawn, tree = divmod(drawn, p.k)
            other = 1 + drawn % ((1 << p.a) - 1)
            return self.fors._replace(type=AddressType.FORS_PRF).at(0, self.revealed_leaves[tree] ^ other)
        drawn, layer = divmod(drawn, p.d)
        drawn, chain = divmod(drawn, p.len)
        (tree, leaf), other = self.position(layer), 1 + drawn % ((1 << p.hp) - 1)
        return Address(layer, tree, AddressType.WOTS_PRF, leaf ^ other, chain)

    @cached_property
    def signature(self) -> bytes:
        given = self.given
        key = slhdsa.SecretKey(self.params, given.sk_seed, given.sk_prf, given.pk_seed, given.pk_root)
        return self._made or slhdsa.sign_internal(key, given.message, given.opt_rand)

    def signed_by(self, layer: int) -> bytes:
        """The value whose digits a layer's WOTS+ signature shows."""
        p, signed = self.params, self._signed
        fors_end, xmss_bytes = (1 + p.k * (1 + p.a)) * p.n, (p.len + p.hp) * p.n
        if not signed:
            signed.append(
                reference.fors_pk_from_sig(self.fn, self.signature[p.n : fors_end], self._md, self.fors)
            )
        for below in range(len(signed) - 1, layer):
            part = self.signature[fors_end + below * xmss_bytes :][:xmss_bytes]
            tree, leaf = self.position(below)
            signed.append(reference.xmss_pk_from_sig(self.fn, leaf, part, signed[-1], Address(below, tree)))
        return signed[layer]

    def published(self, early: bool = False) -> Published:
        """Return what the signature makes public. With `early`, return only R and the first FORS secret."""
        p, steering = self.params, [self.randomizer]
        if early:
            first = reference.fors_sk_gen(self.fn, self.given.sk_seed, self.fors, self.revealed_leaves[0])
            others = [self._made[p.n : 2 * p.n] or first]
        else:
            verifier, start = _Verifier(p, self.given.pk_seed), (1 + p.k * (1 + p.a)) * p.n
            key = reference.fors_pk_from_sig(verifier, self.signature[p.n : start], self._md, self.fors)
            reference.ht_verify(verifier, key, self.signature[start:], self._tree, self._leaf, b"")
            steering += [self.signed_by(layer) for layer in range(p.d + 1)]
            shown = [self.signature[at : at + p.n] for at in range(0, p.sig_bytes, p.n)]
            others = list(dict.fromkeys(each for each in shown + verifier.outputs if each not in steering))
        if p.family is not Family.SHAKE:
            # SHA-2 keeps its state in words, whose bytes lie the other way round on our core.
            others += [_reversed_words(each, size) for each in steering for size in (4, 8)]
        return Published(steering, others)
