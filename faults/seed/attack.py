"""Recovers SK.seed from what a faulted signer released. It has the public key, and no secret."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from slhlab.faults import _inject
from slhlab.faults.grading import follow, key_in_layer
from slhlab.faults.seed.affine import Solved
from slhlab.slhdsa import Params, PublicKey, SecretKey, reference
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.host import code_path, is_consistent
from slhlab.slhdsa.sizes import layer_offset

AS_IT_IS = "its bytes were released"
ONE_ROUND = "a revealed PRF output had one round of Keccak"
AFFINE = "a revealed PRF output was a linear function of it"
TWO_ROUNDS = "several revealed PRF outputs had two rounds of Keccak"

_MOST_BY_CHANCE = 4  # more random outputs than this hardly ever fit two rounds of Keccak
_MOST_REPEATED = 128  # the solutions of one output that differ only in the round constant


class PrfOutput(NamedTuple):
    address: Address
    value: bytes


class Recovery(NamedTuple):
    """A seed that gives PK.root, and how it was found."""

    seed: bytes
    method: str


def sha256_rounds(params: Params) -> range:
    """The numbers of first rounds after which one output of SHA-256 gives the whole seed."""
    return range(params.n // 4 + 5, 17 if params.n == 32 else params.n // 4 + 7)


def secret_slots(
    key: PublicKey, message: bytes, randomizer: bytes, chains: Sequence[Iterable[int]] | None = None
) -> dict[int, Address]:
    """By its offset in a signature of M', the PRF call behind each FORS secret and each WOTS+ value.

    `chains` may say which of the latter are wanted in each layer.
    """
    params, n = key.params, key.params.n
    digest = Hashes(params, key.pk_seed).h_msg(randomizer, key.pk_root, message)
    md, tree, leaf = reference.split_digest(params, digest)
    slots = {
        n * (1 + number * (1 + params.a)): Address(0, tree, AddressType.FORS_PRF, leaf, 0, index)
        for number, index in enumerate(reference.fors_indices(params, md))
    }
    for layer, wanted in enumerate(chains or [range(params.len)] * params.d):
        start, at = layer_offset(params, layer), key_in_layer(params, tree << params.hp | leaf, layer)
        for chain in wanted:
            slots[start + n * chain] = Address(layer, at.tree, AddressType.WOTS_PRF, at.leaf, chain)
    return slots


def revealed_outputs(key: PublicKey, message: bytes, signature: bytes) -> list[PrfOutput]:
    """The FORS secrets of a signature, and then the WOTS+ values whose digit a verifier finds to be 0."""
    layers, n = follow(key, message, signature)[1].values(), key.params.n
    zeros = [[chain for chain, digit in enumerate(digits) if not digit] for digits in layers]
    slots = secret_slots(key, message, signature[:n], zeros)
    return [PrfOutput(address, signature[at : at + n]) for at, address in slots.items()]


def swap_words(data: bytes) -> bytes:
    """With the bytes of each 32-bit word reversed, as a little-endian core holds a block of SHA-256."""
    return np.frombuffer(data, "<u4", len(data) // 4).byteswap().tobytes()


class SeedAttack:
    """Each method returns only a seed that gives PK.root. Several threads may share one attack.

    Args:
        params: The signer's set. That of `key` does not say which PRF it has.
        witnesses: Revealed outputs, of which one at least must be sound. A wrong candidate then costs a
            hash call for each of them, and not a whole tree.
    """

    def __init__(self, params: Params, key: PublicKey, witnesses: Sequence[PrfOutput]) -> None:
        self._params, self._key, self._witnesses = params, key, witnesses
        self._prf = _inject.Prf(self._with_seed(bytes(params.n)), code_path())
        self._confirmed: bytes | None = None

    def in_bytes(self, data: bytes) -> Recovery | None:
        """The seed as it is, at any offset, or in words with their bytes reversed."""
        return self._sift(data, 1, AS_IT_IS) or self._sift(swap_words(data), 2, AS_IT_IS)

    def from_one(self, output: PrfOutput) -> Recovery | None:
        """From one output of a PRF that had one round of Keccak, or the first of SHA-256."""
        params = self._params
        if not any(output.value):
            return None
        if params.prf_on_keccak:
            return self._sift(self._prf.solve_one_round(output), params.n, ONE_ROUND)
        for rounds in sha256_rounds(params):
            for adds in (True, False):
                method = f"a revealed PRF output had {rounds} rounds of SHA-256"
                method += "" if adds else ", and no final addition"
                if found := self._sift(self._prf.solve_sha256(output, rounds, adds), params.n, method):
                    return found
        return None

    def from_affine(self, solved: Solved) -> Recovery | None:
        return self._sift(solved.seeds, self._params.n, AFFINE)

    def from_two_rounds(self, outputs: Sequence[PrfOutput]) -> Recovery | None:
        """From outputs that all had the same two rounds of Keccak. Four from different trees will do."""
        seeds, n = self._prf.solve_two_rounds(outputs), self._params.n
        if len(seeds) == n and len(outputs) > _MOST_BY_CHANCE:  # the witnesses may be among them
            return Recovery(seeds, TWO_ROUNDS) if self._confirm(seeds) else None
        return self._sift(seeds, n, TWO_ROUNDS)

    def from_agreement(self, outputs: Sequence[PrfOutput]) -> Recovery | None:
        """From outputs that all had one round of Keccak, or the same few of SHA-256. It needs no witness."""
        n, prf = self._params.n, self._prf
        if self._params.prf_on_keccak:
            solved = [prf.solve_one_round(each) for each in outputs]
        else:  # with fewer rounds, all outputs lack the same two bytes
            cuts = [(rounds, adds) for rounds in sha256_rounds(self._params)[1:] for adds in (True, False)]
            solved = [b"".join(prf.solve_sha256(each, *cut) for cut in cuts) for each in outputs]
        seen = Counter(seed for each in solved for seed in {each[i : i + n] for i in range(0, len(each), n)})
        for seed, count in seen.most_common(_MOST_REPEATED):
            if count > 1 and self._confirm(seed):
                return Recovery(seed, "every revealed PRF output had lost most of its rounds")
        return None

    def _sift(self, seeds: bytes, stride: int, method: str) -> Recovery | None:
        for witness in self._witnesses if seeds else ():
            if (seed := self._prf.sieve(witness, seeds, stride)) and self._confirm(seed):
                return Recovery(seed, method)
        return None

    def _confirm(self, seed: bytes) -> bool:
        if seed != self._confirmed and is_consistent(self._with_seed(seed)):
            self._confirmed = seed
        return seed == self._confirmed

    def _with_seed(self, seed: bytes) -> SecretKey:
        return SecretKey(self._params, seed, bytes(len(seed)), self._key.pk_seed, self._key.pk_root)
