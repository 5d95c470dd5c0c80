"""The countermeasures by name, what they keep in memory, and signing under them on the host."""

import secrets

from slhlab._settings import choose
from slhlab.errors import InputError, ToolError
from slhlab.faults import _inject
from slhlab.slhdsa import Params, SecretKey
from slhlab.slhdsa.host import choose_opt_rand, code_path
from slhlab.slhdsa.sizes import draft_bytes

# In the order of `Countermeasure` in native/signer.h.
COUNTERMEASURES = ("none", "verify", "recompute", "shuffled", "dual", "layer-cache", "branch-cache")
REDUNDANT = ("recompute", "shuffled", "dual")
CACHES = ("layer-cache", "branch-cache")

DOUBLES = ("same-time", "same-site")
"""How a fault is repeated in the second pass or instance: blindly, or by an attacker who can aim at will."""

_MOST_CACHE_BYTES = 1 << 30


def sign_guarded(key: SecretKey, message: bytes, countermeasure: str, opt_rand: bytes | None = None) -> bytes:
    """Sign M' on the host with a countermeasure of the firmware. `opt_rand` is as for `sign_internal`."""
    if countermeasure == "dual":
        raise InputError("dual is hardware, so it needs a simulated --target such as accel")
    choose("countermeasure for signing", countermeasure, COUNTERMEASURES[:5])
    signer = _inject.Signer(key, code_path(), COUNTERMEASURES.index(countermeasure), 0)
    signature = signer.query(
        message, choose_opt_rand(key, opt_rand is None, opt_rand), [], secrets.randbits(64)
    )[0]
    if signature is None:
        raise ToolError("the countermeasure detected a fault, and withheld the signature")
    return signature


def cache_size(params: Params, countermeasure: str, wanted: int | None) -> int:
    """Layers of a layer cache, by default one; slots of a branch cache, by default 2/3 of a tree's keys."""
    if choose("countermeasure", countermeasure, COUNTERMEASURES) not in CACHES:
        return 0
    if countermeasure == "branch-cache":
        size = -((-2 << params.hp) // 3) if wanted is None else wanted
        most, unit = 4096, "slots in each layer"
    else:
        size = 1 if wanted is None else wanted
        fitting = [c for c in range(params.d) if memory_bytes(params, countermeasure, c) <= _MOST_CACHE_BYTES]
        most, unit = max(fitting), "layers"
    if not most:
        raise InputError(f"{params.label} has no layer that a layer cache can hold")
    if not 1 <= size <= most:
        raise InputError(f"a {countermeasure} for {params.label} holds from 1 to {most:,} {unit}, not {size}")
    return size


def memory_bytes(params: Params, countermeasure: str, size: int = 0) -> int:
    """Private memory beyond what the unprotected signer needs: drafts, or cache entries."""
    draft, entry = draft_bytes(params), (1 + params.len) * params.n
    if countermeasure == "layer-cache":
        return entry * sum(1 << params.hp * layers for layers in range(1, size + 1))
    if countermeasure == "branch-cache":
        return entry * sum(min(size, 1 << params.h - params.hp * layer) for layer in range(params.d))
    return {"verify": draft, "recompute": 2 * draft, "shuffled": 2 * draft}.get(countermeasure, 0)


def check_double(countermeasure: str, double: str | None, faults: int) -> None:
    if not 1 <= faults <= 64:
        raise InputError(f"an injection takes from 1 to 64 faults, not {faults}")
    if double is None:
        return
    choose("kind of double fault", double, DOUBLES)
    if countermeasure not in REDUNDANT:
        raise InputError(
            f"a double fault needs two passes, as in {', '.join(REDUNDANT)}; not {countermeasure}"
        )
