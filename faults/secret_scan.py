"""Looks for secrets in what a faulted target let its host read. Unlike the grader, this knows the key."""

import numpy as np

from slhlab.faults.grading import signed_digits
from slhlab.slhdsa import reference
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.targets.faulting import Request

_PREFIX = 8  # bytes by which a chain value is recognised


class SecretScan:
    """Any word of SK.seed or SK.prf, and the values that the fault-free signature's own keys keep back."""

    def __init__(self, request: Request, fault_free: bytes) -> None:
        key, params = request.key, request.key.params
        self._randomizer, self._fault_free = fault_free[: params.n], np.frombuffer(fault_free, "<u4")
        halves = {"SK.seed": key.sk_seed, "SK.prf": key.sk_prf}
        self._words = {
            value[at : at + 4]: name for name, value in halves.items() for at in range(0, params.n, 4)
        }
        self._values: dict[bytes, str] = {}

        hashes = Hashes(params, key.pk_seed)
        for (layer, tree, leaf), digits in (
            signed_digits(key.public_key, request.message, fault_free) or {}
        ).items():
            for chain, digit in enumerate(digits):
                value = hashes.prf(Address(layer, tree, AddressType.WOTS_PRF, leaf, chain), key.sk_seed)
                for step in range(digit):
                    self._values[value[:_PREFIX]] = "WOTS+ secret"
                    value = hashes.f(Address(layer, tree, AddressType.WOTS_HASH, leaf, chain, step), value)
        md, tree, leaf = reference.split_digest(
            params, hashes.h_msg(self._randomizer, key.pk_root, request.message)
        )
        for index in set(range(params.k << params.a)) - set(reference.fors_indices(params, md)):
            value = reference.fors_sk_gen(hashes, key.sk_seed, Address(0, tree, keypair=leaf), index)
            self._values[value[:_PREFIX]] = "FORS secret"

    def values(self) -> list[bytes]:
        """What it looks for: single words, and the starts of longer values."""
        return [*self._words, *self._values]

    def find(self, output: bytes, reused: bool) -> str:
        """The gravest kind of secret at any word of `output`, which starts with the signature; or nothing.

        Chain values of a key that is graded as `reused` are not reported again. Neither are FORS secrets
        under another R: that is how a signature of another digest looks.
        """
        words = np.frombuffer(output, "<u4", len(output) // 4)
        news, shared = words != 0, min(len(words), len(self._fault_free))
        news[:shared] &= words[:shared] != self._fault_free[:shared]
        starts = (4 * np.flatnonzero(news)).tolist()
        found = {self._words.get(output[at : at + 4]) for at in starts}
        found |= {self._values.get(output[at : at + _PREFIX]) for at in starts}
        counted = {"WOTS+ secret": not reused, "FORS secret": output.startswith(self._randomizer)}
        kinds = ("SK.seed", "SK.prf", "WOTS+ secret", "FORS secret")
        return next((kind for kind in kinds if kind in found and counted.get(kind, True)), "")
