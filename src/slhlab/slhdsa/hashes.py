"""Addresses and the six hash functions of FIPS 205 (sections 4 and 11), in plain Python."""

import hashlib
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from slhlab.slhdsa._kupyna import kupyna256
from slhlab.slhdsa.params import Family, Params

Digest = Callable[[bytes], bytes]


class AddressType(IntEnum):
    WOTS_HASH = 0
    WOTS_PK = 1
    TREE = 2
    FORS_TREE = 3
    FORS_ROOTS = 4
    WOTS_PRF = 5
    FORS_PRF = 6


FORS_TYPES = (AddressType.FORS_TREE, AddressType.FORS_ROOTS, AddressType.FORS_PRF)


COMPRESSED = [3, *range(8, 16), *range(19, 32)]
"""The bytes of ADRS that the SHA2 sets hash (section 11.2)."""


class Address(NamedTuple):
    """ADRS. In a WOTS+ address, `height` is the chain address and `position` the hash address."""

    layer: int = 0
    tree: int = 0
    type: int = AddressType.WOTS_HASH
    keypair: int = 0
    height: int = 0
    position: int = 0
    """The tree index of FIPS 205."""

    def with_type(self, type: AddressType, keypair: int = 0) -> "Address":
        """setTypeAndClear, then setKeyPairAddress."""
        return Address(self.layer, self.tree, type, keypair)

    def at(self, height: int, position: int) -> "Address":
        return Address(self.layer, self.tree, self.type, self.keypair, height, position)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Address":
        return cls(*struct.unpack(">I4xQIIII", data))

    def to_bytes(self) -> bytes:
        return struct.pack(">I4xQIIII", *self)

    def compressed(self) -> bytes:
        """The 22 bytes that the SHA2 sets hash (section 11.2)."""
        return struct.pack(">BQBIII", *self)


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _sha512(data: bytes) -> bytes:
    return hashlib.sha512(data).digest()


def _hmac(digest: Digest, block: int, key: bytes, text: bytes) -> bytes:
    key = key.ljust(block, b"\0")
    inner = digest(bytes(byte ^ 0x36 for byte in key) + text)
    return digest(bytes(byte ^ 0x5C for byte in key) + inner)


def _mgf1(digest: Digest, seed: bytes, length: int) -> bytes:
    mask, counter = b"", 0
    while len(mask) < length:
        mask += digest(seed + counter.to_bytes(4, "big"))
        counter += 1
    return mask[:length]


class Hashes:
    """The functions of one parameter set, with PK.seed bound. Subclass it to count or watch calls."""

    def __init__(self, params: Params, pk_seed: bytes) -> None:
        self.params = params
        self.pk_seed = pk_seed
        self._keccak_prf = params.prf_on_keccak
        # Each is a hash function and its block size. Categories 3 and 5 take SHA-512 for all but F and PRF.
        kupyna = params.family is Family.KUPYNA
        self._tree_hash = (_sha256, 64) if params.n == 16 or kupyna else (_sha512, 128)
        self._message_hash = (kupyna256, 64) if kupyna else self._tree_hash

    def _shake(self, adrs: Address, data: bytes) -> bytes:
        return hashlib.shake_256(self.pk_seed + adrs.to_bytes() + data).digest(self.params.n)

    def _sha2(self, digest: Digest, block: int, adrs: Address, data: bytes) -> bytes:
        return digest(self.pk_seed.ljust(block, b"\0") + adrs.compressed() + data)[: self.params.n]

    def prf_msg(self, sk_prf: bytes, opt_rand: bytes, message: bytes) -> bytes:
        if self._keccak_prf:
            return hashlib.shake_256(sk_prf + opt_rand + message).digest(self.params.n)
        return _hmac(*self._message_hash, sk_prf, opt_rand + message)[: self.params.n]

    def h_msg(self, r: bytes, pk_root: bytes, message: bytes) -> bytes:
        text = r + self.pk_seed + pk_root + message
        if self.params.family is Family.SHAKE:
            return hashlib.shake_256(text).digest(self.params.m)
        digest, _ = self._message_hash
        return _mgf1(digest, r + self.pk_seed + digest(text), self.params.m)

    def prf(self, adrs: Address, sk_seed: bytes) -> bytes:
        return self._shake(adrs, sk_seed) if self._keccak_prf else self._sha2(_sha256, 64, adrs, sk_seed)

    def f(self, adrs: Address, value: bytes) -> bytes:
        if self.params.family is Family.SHAKE:
            return self._shake(adrs, value)
        return self._sha2(_sha256, 64, adrs, value)

    def h(self, adrs: Address, pair: bytes) -> bytes:
        return self._compress(adrs, pair)

    def t(self, adrs: Address, values: bytes) -> bytes:
        return self._compress(adrs, values)

    def _compress(self, adrs: Address, values: bytes) -> bytes:
        if self.params.family is Family.SHAKE:
            return self._shake(adrs, values)
        return self._sha2(*self._tree_hash, adrs, values)
