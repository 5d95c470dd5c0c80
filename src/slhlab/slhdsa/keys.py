"""SLH-DSA keys (FIPS 205, section 9.1)."""

from dataclasses import dataclass, field
from typing import Self

from slhlab.errors import InputError
from slhlab.slhdsa.params import Params, get_params


def check_length(params: Params, what: str, value: bytes, expected: int) -> None:
    if len(value) != expected:
        raise InputError(f"{what} has {len(value):,} bytes, but {params.label} needs {expected:,}")


def _split(params: Params, what: str, raw: bytes, parts: int) -> list[bytes]:
    check_length(params, what, raw, parts * params.n)
    return [bytes(raw[start : start + params.n]) for start in range(0, len(raw), params.n)]


@dataclass(frozen=True)
class PublicKey:
    """A public key: `pk_seed`, `pk_root`, and as `params` the set as a verifier sees it."""

    params: Params
    pk_seed: bytes
    pk_root: bytes

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", self.params.public)
        check_length(self.params, "PK.seed", self.pk_seed, self.params.n)
        check_length(self.params, "PK.root", self.pk_root, self.params.n)

    @classmethod
    def from_bytes(cls, params: Params | str, raw: bytes) -> Self:
        """From PK.seed || PK.root."""
        params = get_params(params)
        return cls(params, *_split(params, "the public key", raw, 2))

    def to_bytes(self) -> bytes:
        """The 2n bytes of FIPS 205."""
        return self.pk_seed + self.pk_root


@dataclass(frozen=True)
class SecretKey:
    """A secret key: `params`, `sk_seed`, `sk_prf`, `pk_seed` and `pk_root`. Its `repr` hides the secrets."""

    params: Params
    sk_seed: bytes = field(repr=False)
    sk_prf: bytes = field(repr=False)
    pk_seed: bytes
    pk_root: bytes

    def __post_init__(self) -> None:
        check_length(self.params, "SK.seed", self.sk_seed, self.params.n)
        check_length(self.params, "SK.prf", self.sk_prf, self.params.n)
        check_length(self.params, "PK.seed", self.pk_seed, self.params.n)
        check_length(self.params, "PK.root", self.pk_root, self.params.n)

    @classmethod
    def from_bytes(cls, params: Params | str, raw: bytes) -> Self:
        """From SK.seed || SK.prf || PK.seed || PK.root."""
        params = get_params(params)
        return cls(params, *_split(params, "the secret key", raw, 4))

    def to_bytes(self) -> bytes:
        """The 4n bytes of FIPS 205."""
        return self.sk_seed + self.sk_prf + self.pk_seed + self.pk_root

    @property
    def public_key(self) -> PublicKey:
        """Its `PublicKey`."""
        return PublicKey(self.params, self.pk_seed, self.pk_root)
