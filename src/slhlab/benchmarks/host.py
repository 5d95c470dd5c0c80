"""Times the host signer on each code path, beside OpenSSL and the unit U."""

import hashlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from slhlab._progress import note, progress
from slhlab.errors import ToolError
from slhlab.slhdsa import STANDARD_SETS, Params, get_params, host
from slhlab.slhdsa.openssl import OpenSSL, find_openssl

_PERMUTATIONS_IN_SHAKE_128F = 105_904
_SHAKE256_RATE = 136
_DEFAULT_SETS = (*STANDARD_SETS, get_params("kupyna-256s"), get_params("kupyna-256f"))


def measure_u() -> float:
    """U in CPU seconds: the Keccak permutations of one SHAKE-128f signature, done one by one by hashlib.

    It is the best of five. It drifts with the machine's load, so measure it beside the work that it scales.
    """

    def once() -> float:
        start = time.thread_time()
        hashlib.shake_256().digest(_PERMUTATIONS_IN_SHAKE_128F * _SHAKE256_RATE)
        return time.thread_time() - start

    return min(once() for _ in range(5))


@dataclass(frozen=True)
class HostRow:
    """One parameter set on one signer. Times are means, in CPU milliseconds on one core."""

    params: str
    standard: bool
    path: str
    """A code path, or `openssl-VERSION`."""
    public_key_bytes: int
    secret_key_bytes: int
    signature_bytes: int
    keygen_ms: float
    sign_ms: float
    verify_ms: float
    u_ms: float
    sign_over_u: float
    sign_over_openssl: float | None
    """None without OpenSSL, and for non-standard sets."""


class _Seconds(NamedTuple):
    keygen: float
    sign: float
    verify: float


def _mean_seconds(work: Callable[[int], object], duration: float) -> float:
    """The mean and not the best, because that is what `openssl speed` reports."""
    start, count = time.thread_time(), 0
    while True:
        work(count)
        count += 1
        if (elapsed := time.thread_time() - start) >= duration:
            return elapsed / count


def _time_path(params: Params, path: str, duration: float) -> _Seconds:
    key = host.keygen(params)
    signed: list[tuple[bytes, bytes]] = []

    def sign(i: int) -> None:
        message = i.to_bytes(32, "big")
        signed.append((message, host.sign_internal(key, message, host.choose_opt_rand(key), simd=path)))

    def verify(i: int) -> None:
        if not host.verify_internal(key.public_key, *signed[i % len(signed)], simd=path):
            raise ToolError(f"the {path} code path made an invalid {params.label} signature")

    return _Seconds(
        _mean_seconds(lambda _: host.keygen(params, simd=path), duration),
        _mean_seconds(sign, duration),
        _mean_seconds(verify, duration),
    )


def _time_openssl(openssl: OpenSSL, params: Params) -> _Seconds:
    """`openssl speed` counts operations per second of user time, for at least a second each."""
    family, size = params.name.split("-")
    output = openssl.run("speed", "-seconds", "1", "-mr", f"SLH-DSA-{family.upper()}-{size}")
    try:
        (line,) = (line for line in output.splitlines() if line.startswith("+F9:"))
        return _Seconds(*(1 / float(rate) for rate in line.split(":")[2:]))
    except (ValueError, TypeError, ZeroDivisionError):
        raise ToolError(f"openssl speed gave no figures for {params.name}") from None


def _rows(params: Params, times: dict[str, _Seconds], u: float, peer: _Seconds | None) -> list[HostRow]:
    return [
        HostRow(
            params=params.name,
            standard=params.standard,
            path=path,
            public_key_bytes=2 * params.n,
            secret_key_bytes=4 * params.n,
            signature_bytes=params.sig_bytes,
            keygen_ms=1e3 * seconds.keygen,
            sign_ms=1e3 * seconds.sign,
            verify_ms=1e3 * seconds.verify,
            u_ms=1e3 * u,
            sign_over_u=seconds.sign / u,
            sign_over_openssl=seconds.sign / peer.sign if peer else None,
        )
        for path, seconds in times.items()
    ]


def bench_host(
    sets: Iterable[Params | str] | None = None,
    paths: Iterable[str] | None = None,
    *,
    seconds: float = 0.2,
    openssl: bool = True,
) -> list[HostRow]:
    """A row for each set and code path, and one for OpenSSL where version 3.5 or later is installed.

    By default: the standard and Kupyna sets, on every path that this CPU has, or on the one that SLHLAB_SIMD
    forces. Each operation is repeated for at least `seconds`.
    """
    chosen = [get_params(name) for name in sets or _DEFAULT_SETS]
    forced = host.forced_path()
    names = [host.code_path(path) for path in paths or ([forced] if forced else host.code_paths())]
    peer = None
    if openssl and any(params.standard for params in chosen):
        try:
            peer = find_openssl()
        except ToolError as error:
            note(f"no comparison with OpenSSL: {error}")
    rows = []
    with progress("parameter sets", len(chosen)) as advance:
        for params in chosen:
            u = measure_u()
            times = {path: _time_path(params, path, seconds) for path in names}
            theirs = None
            if peer and params.standard:
                theirs = times[f"openssl-{peer.version}"] = _time_openssl(peer, params)
            rows += _rows(params, times, u, theirs)
            advance(1)
    return rows
