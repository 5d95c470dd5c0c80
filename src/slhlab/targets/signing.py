"""What a right signer computes from one trace's input."""

from functools import cached_property

from slhlab import slhdsa
from slhlab.slhdsa import Params, reference
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.targets.inputs import TraceInput


class Signing:
    def __init__(self, params: Params, given: TraceInput) -> None:
        self.params, self.given, self.fn = params, given, Hashes(params, given.pk_seed)
        # A set from elsewhere gives R itself, and no SK.prf.
        self.randomizer = (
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

    @cached_property
    def signature(self) -> bytes:
        given = self.given
        key = slhdsa.SecretKey(self.params, given.sk_seed, given.sk_prf, given.pk_seed, given.pk_root)
        return slhdsa.sign_internal(key, given.message, given.opt_rand)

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
