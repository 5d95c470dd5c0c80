"""What a target is given for one trace."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slhlab._settings import choose
from slhlab.errors import InputError

KECCAK_SHARES = {"cpu": 0, "accel": 1, "masked": 3}
"""The built-in targets. 0 stands for no Keccak unit."""

MESSAGE_BYTES = 32
MASK_SEED_BYTES = 20
SPLIT_BYTES = MASK_SEED_BYTES + 4 * 32
"""The randomness that a target gets for its masks."""


@dataclass(frozen=True)
class KeyLoad:
    """A key as a target receives it: the secrets in one share, or in three for `masked`."""

    sk_seed: tuple[bytes, ...] = field(repr=False)
    sk_prf: tuple[bytes, ...] = field(repr=False)
    pk_seed: bytes
    pk_root: bytes
    mask_seed: bytes = field(repr=False)
    masks: bool

    @classmethod
    def split(
        cls,
        target: str,
        sk_seed: bytes,
        sk_prf: bytes,
        pk_seed: bytes,
        pk_root: bytes,
        randomness: bytes,
        masks: bool = True,
    ) -> "KeyLoad":
        """Share the secrets for a built-in target, with 148 bytes of `randomness`.

        With `masks` off the shares are (secret, 0, 0), and the generator is silent.
        """
        if len(randomness) != SPLIT_BYTES:
            raise InputError(f"sharing a key takes {SPLIT_BYTES} random bytes, not {len(randomness)}")
        if KECCAK_SHARES[choose("target", target, KECCAK_SHARES)] != 3:
            return cls((sk_seed,), (sk_prf,), pk_seed, pk_root, bytes(MASK_SEED_BYTES), True)
        if not masks:
            randomness = bytes(SPLIT_BYTES)

        def share(secret: bytes, start: int) -> tuple[bytes, ...]:
            n = len(secret)
            b, c = randomness[start : start + n], randomness[start + 32 : start + 32 + n]
            return (int.from_bytes(secret) ^ int.from_bytes(b) ^ int.from_bytes(c)).to_bytes(n), b, c

        return cls(share(sk_seed, 0), share(sk_prf, 64), pk_seed, pk_root, randomness[128:], masks)


class TraceInput(NamedTuple):
    """`message` is the M' of slh_sign_internal. `key_load` is the key as the target gets it, in shares.

    Only a hash unit has an `address`: the ADRS of the one PRF call that it makes of this signature.
    """

    number: int
    label: int
    sk_seed: bytes
    sk_prf: bytes
    pk_seed: bytes
    pk_root: bytes
    message: bytes
    opt_rand: bytes
    key_load: KeyLoad
    noise_key: int
    address: bytes = b""

    def with_root(self, root: bytes) -> "TraceInput":
        return self._replace(pk_root=root, key_load=replace(self.key_load, pk_root=root))
