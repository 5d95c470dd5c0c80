"""The host's C signer under a countermeasure, and the memory that each takes."""

import secrets

from slhlab.catalog.countermeasures import Countermeasure, find_countermeasure
from slhlab.errors import InputError, ToolError
from slhlab.faults import _inject
from slhlab.slhdsa import Params, SecretKey
from slhlab.slhdsa.host import choose_opt_rand, code_path
from slhlab.slhdsa.sizes import draft_bytes

_MOST_CACHE_BYTES = 1 << 30


def sign_guarded(key: SecretKey, message: bytes, countermeasure: str, opt_rand: bytes | None = None) -> bytes:
    """Sign M' on the host with a countermeasure of the firmware. `opt_rand` is as for `sign_internal`."""
    protection = find_countermeasure(countermeasure, "rtl")
    if protection.doubles_the_soc:
        raise InputError(f"{countermeasure} is hardware, so it needs a simulated target such as accel")
    signer = _inject.Signer(key, code_path(), protection.number, 0)
    opt_rand = choose_opt_rand(key, opt_rand is None, opt_rand)
    if (signature := signer.query(message, opt_rand, [], secrets.randbits(64))[0]) is None:
        raise ToolError("the countermeasure detected a fault, and withheld the signature")
    return signature


def cache_size(params: Params, protection: Countermeasure, wanted: int | None) -> int:
    """The size that is `wanted` or usual, once it is known to fit. It is 0 without a cache."""
    if not (cache := protection.cache):
        return 0
    size, most = cache.usual_size(params) if wanted is None else wanted, cache.largest_size(params)
    while most and memory_bytes(params, protection, most) > _MOST_CACHE_BYTES:
        most -= 1
    if not most:
        raise InputError(f"{params.label} has no layer that a {protection.name} can hold")
    if not 1 <= size <= most:
        raise InputError(
            f"a {protection.name} for {params.label} holds from 1 to {most:,} {cache.unit}, not {size}"
        )
    return size


def memory_bytes(params: Params, protection: Countermeasure, size: int = 0) -> int:
    """Private memory beyond what the unprotected signer needs: drafts, or cache entries."""
    entries = protection.cache.entries(params, size) if protection.cache else 0
    return protection.drafts * draft_bytes(params) + entries * (1 + params.len) * params.n
