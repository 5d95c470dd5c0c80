"""Explains a wrong answer, by trying the usual mistakes of a driver on the reference."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from slhlab.slhdsa import Family, Params
from slhlab.slhdsa.hashes import COMPRESSED, Hashes
from slhlab.slhdsa.params import FIPS_205, SPHINCS_3_1
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.computing import Computation, Signature


def _words(value: bytes, size: int) -> list[bytes]:
    return [value[at : at + size] for at in range(0, len(value), size)]


def _swapping(size: int) -> Callable[[bytes], bytes]:
    return lambda value: b"".join(word[::-1] for word in _words(value, size))


def _reversing(size: int) -> Callable[[bytes], bytes]:
    return lambda value: b"".join(_words(value, size)[::-1])


# Each is its own inverse. The text is what a driver writes to undo it.
_ORDERS: dict[str, Callable[[bytes], bytes]] = {
    "": lambda value: value,
    "its bytes reversed, which .swapped() undoes": _reversing(1),
    **{
        f"the bytes of each {bits}-bit word reversed, which .swapped({bits}) undoes": _swapping(bits // 8)
        for bits in (16, 32, 64, 128)
    },
    **{
        f"its {bits}-bit words in reverse order, which .swapped().swapped({bits}) undoes": _reversing(
            bits // 8
        )
        for bits in (16, 32, 64)
    },
}


def _first_value(params: Params, values: Mapping[str, bytes]) -> bytes:
    """The PRF's output or R, for values that need not be well formed."""
    if "address" not in values:
        return Hashes(params, b"").prf_msg(values["sk_prf"], values["opt_rand"], values["message"])
    seed, address, key = values["pk_seed"], values["address"], values["sk_seed"]
    if params.prf_on_keccak:
        return hashlib.shake_256(seed + address + key).digest(params.n)
    short = bytes(address[at] for at in COMPRESSED)
    return hashlib.sha256(seed.ljust(64, b"\0") + short + key).digest()[: params.n]


def _misreadings(params: Params, values: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """What a design may have made of its inputs, each with the first value that it would then give."""
    yield "", _first_value(params, values)
    for text, order in [*_ORDERS.items()][1:]:
        for name in values:
            changed = values | {name: order(values[name])}
            yield f'it reads x["{name}"] with {text}', _first_value(params, changed)
        changed = {name: order(value) for name, value in values.items()}
        yield f"it reads each input with {text}", _first_value(params, changed)
    other = replace(params, family=Family.SHA2 if params.prf_on_keccak else Family.SHAKE)
    yield f'it computes params = "{other.name}"', _first_value(other, values)
    if "message" in values:
        changed = values | {"opt_rand": values["pk_seed"]}
        yield "it signs deterministically, and does not take opt_rand", _first_value(params, changed)
        changed = values | {"message": bytes(2) + values["message"]}
        text = 'it puts the header of a pure signature before x["message"], which is M\' already'
        yield text, _first_value(params, changed)


def _in_the_first_value(computation: Computation, given: TraceInput, found: bytes) -> str | None:
    values = {name: getattr(given, name) for name in computation.names}
    for reading, wanted in _misreadings(computation.params, values):
        for text, order in _ORDERS.items():
            if (at := order(found).find(wanted[: len(found)])) >= 0:
                causes = [
                    reading,
                    text and f"its answer has {text}",
                    at and f"its answer starts at byte {at}",
                ]
                return ", and ".join(str(cause) for cause in causes if cause)
    return None


def _later(computation: Computation, given: TraceInput, found: bytes, at: int) -> str:
    p = computation.params
    if p.family in (Family.SHAKE, Family.SHA2):
        other = replace(p, scheme=SPHINCS_3_1 if p.scheme == FIPS_205 else FIPS_205)
        if found.startswith(Signature(other).answer(given, min(len(found), p.sig_bytes))):
            return f'it picks its FORS leaves by the other standard: write params = "{other.name}"'
    part = "FORS" if at < (1 + p.k * (1 + p.a)) * p.n else "the hypertree"
    return f"R is right, but the signature differs from byte {at:,} on, in {part}"


def explain(computation: Computation, given: TraceInput, found: bytes) -> str:
    """Why `found`, which is all that the driver handed over, is not the reference's answer."""
    right, n = computation.answer(given, computation.length(8 * len(found))), computation.params.n
    if (at := next(i for i, byte in enumerate(right) if byte != found[i])) >= n:
        return _later(computation, given, found, at)
    if len(found) >= 8 and (cause := _in_the_first_value(computation, given, found)):
        return cause
    if not any(found):
        return "it is all zeros: see whether the driver starts the design, and waits for its end"
    advice = (
        "mind that byte 0 of each value lies in its lowest bits, and that an answer in shares must be "
        "recombined"
    )
    if given.number >= 0:  # the key may be the user's own
        return advice
    shown = ", ".join(f"{name} {getattr(given, name).hex()}" for name in computation.names)
    return f"{advice}. It gave {found[:n].hex()}, and not {right[:n].hex()}, for {shown}"
