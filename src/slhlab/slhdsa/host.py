"""The host signer: the firmware's C core on this CPU. It releases the GIL while it works."""

import os
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from slhlab._progress import progress
from slhlab.errors import InputError
from slhlab.slhdsa import _host
from slhlab.slhdsa.keys import PublicKey, SecretKey, check_length
from slhlab.slhdsa.message import Advance, Message, open_message
from slhlab.slhdsa.params import Params, get_params

PATH_SETTING = "SLHLAB_SIMD"
_PATHS = tuple(_host.code_paths())
# No standard set derives this many secret values for a signature. Some user-defined sets take hours.
_LONG_WORK = 1 << 21


def code_paths() -> tuple[str, ...]:
    """The names of the signer's code for those vector instructions that this CPU has, the fastest first."""
    return _PATHS


def forced_path() -> str | None:
    name = os.environ.get(PATH_SETTING, "").strip().lower()
    return None if name in ("", "auto") else name


def code_path(asked: str | None = None) -> str:
    """The path in use: `asked`, else the one that SLHLAB_SIMD forces, else the fastest."""
    name = asked or forced_path() or _PATHS[0]
    if name not in _PATHS:
        origin = f"code path {name!r}" if asked else f"{PATH_SETTING}={name!r}"
        raise InputError(f"{origin} is not available on this CPU: choose from {', '.join(_PATHS)}")
    return name


def _watch(label: str, secret_values: int) -> AbstractContextManager[Advance | None]:
    """Long work shows its progress, which also lets Ctrl-C through."""
    return progress(label, secret_values) if secret_values > _LONG_WORK else nullcontext()


def _root(params: Params, sk_seed: bytes, pk_seed: bytes, simd: str | None = None) -> bytes:
    with _watch("secret values for PK.root", params.len << params.hp) as advance:
        return _host.root(params, code_path(simd), sk_seed, pk_seed, advance)


def _sign(
    key: SecretKey, message: bytes | Callable[[int], bytes], opt_rand: bytes, simd: str | None = None
) -> bytes:
    p = key.params
    with _watch("secret values for the signature", (p.k << p.a) + (p.d * p.len << p.hp)) as advance:
        return _host.sign(key, code_path(simd), message, opt_rand, advance)


def keygen(params: Params | str, seed: bytes | None = None, *, simd: str | None = None) -> SecretKey:
    """Make a key (Algorithm 21), or derive it from `seed` = SK.seed || SK.prf || PK.seed (Algorithm 18)."""
    params = get_params(params)
    n = params.n
    if isinstance(seed, int | str):
        raise InputError(f"a key's seed is {3 * n} bytes, not {type(seed).__name__}")
    seed = secrets.token_bytes(3 * n) if seed is None else bytes(seed)
    check_length(params, "the seed", seed, 3 * n)
    return SecretKey.from_bytes(params, seed + _root(params, seed[:n], seed[2 * n :], simd))


def is_consistent(key: SecretKey) -> bool:
    """Whether PK.root is the one that the seeds give. If not, none of the key's signatures verifies."""
    return _root(key.params, key.sk_seed, key.pk_seed) == key.pk_root


def sign_internal(
    key: SecretKey, message: bytes, opt_rand: bytes | None = None, *, simd: str | None = None
) -> bytes:
    """Algorithm 19, over M' itself. Without `opt_rand`, the signature is the deterministic one."""
    return _sign(key, bytes(message), choose_opt_rand(key, opt_rand is None, opt_rand), simd)


def verify_internal(key: PublicKey, message: bytes, signature: bytes, *, simd: str | None = None) -> bool:
    """Algorithm 20, over M' itself. A signature of the wrong length is simply invalid."""
    return _host.verify(key, code_path(simd), bytes(message), bytes(signature))


def choose_opt_rand(key: SecretKey, deterministic: bool = False, opt_rand: bytes | None = None) -> bytes:
    """Line 2 of Algorithm 19: PK.seed, the given bytes, or fresh ones."""
    if opt_rand is None:
        return key.pk_seed if deterministic else secrets.token_bytes(key.params.n)
    if deterministic:
        raise InputError("a deterministic signature takes no opt_rand")
    check_length(key.params, "opt_rand", opt_rand, key.params.n)
    return bytes(opt_rand)


def sign(
    key: SecretKey,
    message: Message,
    *,
    context: bytes = b"",
    prehash: str | None = None,
    deterministic: bool = False,
    opt_rand: bytes | None = None,
    advance: Advance | None = None,
) -> bytes:
    """Sign bytes, a file or a stream (Algorithm 22, or 23 with `prehash`). Hedged unless `deterministic`.

    `advance` is told the size of each piece that is read. Without a pre-hash the message is read twice.
    """
    opt_rand = choose_opt_rand(key, deterministic, opt_rand)
    with open_message(message, context, prehash, advance, key.params) as encoded:
        return _sign(key, encoded.read, opt_rand)


def verify(
    key: PublicKey,
    message: Message,
    signature: bytes,
    *,
    context: bytes = b"",
    prehash: str | None = None,
    advance: Advance | None = None,
) -> bool:
    """Return whether a signature is valid (Algorithm 24, or 25 with `prehash`).

    A signature of the wrong length raises InputError.
    """
    check_length(key.params, "the signature", signature, key.params.sig_bytes)
    with open_message(message, context, prehash, advance, key.params) as encoded:
        return _host.verify(key, code_path(), encoded.read, bytes(signature))
