"""The host's part of a signature of which a design makes only a piece: one PRF call, or the start."""

from collections.abc import Mapping
from functools import lru_cache

from slhlab.faults import _inject
from slhlab.faults.grading import Grade, fault_free_signer, follow
from slhlab.faults.hash_sites import HashFault, Site
from slhlab.faults.releases import ReleaseGrader
from slhlab.faults.seed.attack import PrfOutput, revealed_outputs
from slhlab.slhdsa import reference, sign_internal
from slhlab.slhdsa.hashes import Address, AddressType, Hashes
from slhlab.slhdsa.host import code_path
from slhlab.slhdsa.sizes import layer_offset
from slhlab.targets.faulting import HIDDEN, PrfCall, Request


def calls_to_strike(request: Request) -> Mapping[str, Address]:
    """PRF calls of the signature by name, the most dangerous first.

    An output can give away SK.seed only if the signature reveals it. Any wrong output makes the key above it
    sign a second value, and the higher that key, the cheaper a forgery. Nothing signs the top layer's root.
    """
    key, params = request.key, request.key.params
    signature = sign_internal(key, request.message, request.opt_rand)
    revealed = [each.address for each in revealed_outputs(key.public_key, request.message, signature)]
    chains = [each for each in revealed[params.k :] if each.layer < params.d - 1]
    calls = {f"layer{each.layer}": each for each in reversed(chains)} | {"fors": revealed[0]}
    if chains:
        hidden = chains[-1]._replace(keypair=chains[-1].keypair ^ 1)
    else:
        hidden = revealed[0]._replace(position=revealed[0].position ^ 1)
    return calls | {HIDDEN: hidden}


class UnitHost:
    """Signs with a hash unit's answer in the place of one PRF output, and grades that signature."""

    def __init__(self, request: Request, grader: ReleaseGrader) -> None:
        key, self._grader, self._hidden = request.key, grader, request.calls[HIDDEN]
        self._signer = _inject.Signer(key, code_path(), 0, 0)
        self._signer.record(request.message, request.opt_rand)
        hashes = Hashes(key.params, key.pk_seed)
        self._right = {at: hashes.prf(at, key.sk_seed) for at in request.calls.values()}
        self._flips = lru_cache(None)(lambda at: _flips(at, 8 * key.params.n))
        self._notable = {value[:8] for value in grader.notable()}
        self._attacked: dict[PrfOutput, Grade] = {}

    def sign(self, address: Address, answer: bytes) -> bytes:
        wrong = int.from_bytes(answer, "little") ^ int.from_bytes(self._right[address], "little")
        flips = [flip for bit, flip in enumerate(self._flips(address)) if wrong >> bit & 1]
        return (flips and self._signer.replay(flips, 0, False)[0]) or self._grader.fault_free

    def grade(self, call: PrfCall, answer: bytes, signature: bytes) -> Grade:
        """Secrets are looked for only where the signature shows the answer, and that is not like chance."""
        grader, output = self._grader, PrfOutput(call.address, answer)
        if call.address == self._hidden or not (call.model or answer[:8] in self._notable):
            return grader.signatures.grade(signature)
        if not call.model:
            return grader.grade(signature)
        if output not in self._attacked:
            self._attacked[output] = grader.screen.regrade_with(call.model, grader.grade(signature), output)
        return self._attacked[output]


def _flips(at: Address, bits: int) -> list[HashFault]:
    is_fors = at.type == AddressType.FORS_PRF
    site = Site(at.type, at.layer, 0 if is_fors else at.keypair, at.height, at.position)
    return [HashFault(site=site, argument=bit) for bit in range(bits)]


def completed(request: Request, fault_free: bytes, start: bytes) -> bytes:
    """The signature that begins with `start`, from a signer that goes on to sign the root which that gives.

    So a wrong value is taken to be one that the signer has computed, and not one that it has only written.
    Another R counts only if all that follows it fits.
    """
    key, params, n = request.key, request.key.params, request.key.params.n
    signature, hashes = bytearray(start + fault_free[len(start) :]), Hashes(params, key.pk_seed)
    if start[:n] != fault_free[:n]:
        other = fault_free_signer(key, request.message)(bytes(signature[:n]))
        return other if other.startswith(start) else bytes(signature)
    if signature == fault_free:
        return fault_free
    unwritten = [
        layer for layer in range(params.d) if layer_offset(params, layer) + n * params.len > len(start)
    ]
    for layer in unwritten[:2]:  # the second has the right root again
        (_, tree, leaf), digits = [*follow(key.public_key, request.message, bytes(signature))[1].items()][
            layer
        ]
        for chain, digit in enumerate(digits):
            if (at := layer_offset(params, layer) + n * chain) >= len(start):
                secret = hashes.prf(Address(layer, tree, AddressType.WOTS_PRF, leaf, chain), key.sk_seed)
                address = Address(layer, tree, AddressType.WOTS_HASH, leaf, chain)
                signature[at : at + n] = reference.chain(hashes, secret, 0, digit, address)
    return bytes(signature)
