"""Keys as PKCS#8 (RFC 5958) and SubjectPublicKeyInfo (RFC 5280), in DER."""

from typing import Any, NamedTuple, TypeVar

from asn1crypto import core, parser

from slhlab.errors import InputError, SlhlabError
from slhlab.slhdsa.keys import PublicKey, SecretKey
from slhlab.slhdsa.params import STANDARD_SETS, Params, get_params

Key = TypeVar("Key", SecretKey, PublicKey)

_NIST_SIGNATURES = "2.16.840.1.101.3.4.3"
_SET_OF = {f"{_NIST_SIGNATURES}.{20 + i}": params for i, params in enumerate(STANDARD_SETS)}
_OID_OF = {params: oid for oid, params in _SET_OF.items()}
# HashSLH-DSA has the same sets in the same order, each tied to one pre-hash (RFC 9909).
_PREHASHES = ["sha2-256"] * 2 + ["sha2-512"] * 4 + ["shake-128"] * 2 + ["shake-256"] * 4
_PREHASH_OF = {f"{_NIST_SIGNATURES}.{35 + i}": name for i, name in enumerate(_PREHASHES)}
_SET_OF |= zip(_PREHASH_OF, STANDARD_SETS, strict=True)

# Non-standard sets share one identifier, made from a UUID (X.667), so that no other tool takes them for
# standard. Its parameters are a format version and the set's name.
_NON_STANDARD = "2.25.322494738421273279798350726940363129558"
_VERSION = 1

_OTHER_ALGORITHMS = {
    "1.2.840.113549.1.1.1": "RSA",
    "1.2.840.113549.1.1.10": "RSA-PSS",
    "1.2.840.10040.4.1": "DSA",
    "1.2.840.10045.2.1": "EC",
    "1.3.101.110": "X25519",
    "1.3.101.111": "X448",
    "1.3.101.112": "Ed25519",
    "1.3.101.113": "Ed448",
    **{f"{_NIST_SIGNATURES}.{17 + i}": f"ML-DSA-{size}" for i, size in enumerate((44, 65, 87))},
    **{f"2.16.840.1.101.3.4.4.{1 + i}": f"ML-KEM-{size}" for i, size in enumerate((512, 768, 1024))},
}
_MAX_BYTES = 64 << 10  # the time to decode a tag or an identifier grows with the square of its length

ENCRYPTED = "the key is encrypted: decrypt it first with `openssl pkey`"
CERTIFICATE = (
    "this is a certificate or a request for one: take its key out with `openssl x509 -pubkey -noout`"
)


def _sequence(*fields: tuple[Any, ...]) -> Any:
    return type("Sequence", (core.Sequence,), {"_fields": list(fields)})


_NamedSet = _sequence(("version", core.Integer), ("name", core.UTF8String))
_Algorithm = _sequence(("oid", core.ObjectIdentifier), ("parameters", core.Any, {"optional": True}))
_Public = _sequence(("algorithm", _Algorithm), ("key", core.OctetBitString))
_Secret = _sequence(("version", core.Integer), ("algorithm", _Algorithm), ("key", core.OctetString))
_INTEGER, _BIT_STRING, _OCTET_STRING, _SEQUENCE, _EMBEDDED_PUBLIC_KEY = 0x02, 0x03, 0x04, 0x30, 0x81


class Decoded(NamedTuple):
    key: SecretKey | PublicKey
    prehash: str | None = None  # the only one that the key may be used with


def encode(key: SecretKey | PublicKey) -> bytes:
    algorithm: dict[str, Any] = {"oid": _OID_OF.get(key.params, _NON_STANDARD)}
    if not key.params.standard:
        algorithm["parameters"] = _NamedSet({"version": _VERSION, "name": key.params.name})
    fields = {"algorithm": algorithm, "key": key.to_bytes()}
    return bytes(
        (_Public(fields) if isinstance(key, PublicKey) else _Secret({"version": 0, **fields})).dump()
    )


def is_one_sequence(data: bytes) -> bool:
    try:
        core.Sequence.load(data[:_MAX_BYTES], strict=True)
    except ValueError:
        return False
    return True


def bare_key(kind: type[Key], params: Params, data: bytes) -> Key:
    """A key from its own bytes. Some tools put one more OCTET STRING around them."""
    size = params.n * (4 if kind is SecretKey else 2)
    if len(data) > size and _is_one_octet_string(data):
        raise InputError(
            f"the key is wrapped in a second OCTET STRING, and must be its bare {size} bytes: export it "
            f"again without that, or save the first {size} bytes inside as a raw key and give --params"
        )
    return kind.from_bytes(params, data)


def _is_one_octet_string(data: bytes) -> bool:
    try:
        return data[0] == _OCTET_STRING and bool(parser.peek(data) == len(data))
    except ValueError:
        return False


def _decode_algorithm(algorithm: Any) -> tuple[Params, str | None]:
    oid, parameters = algorithm["oid"].dotted, algorithm["parameters"].dump()
    if oid == _NON_STANDARD:
        named = _NamedSet.load(parameters)
        if core.Integer.load(named.contents).native not in range(_VERSION + 1):
            raise InputError("the key has a newer format than this slhlab reads: upgrade slhlab")
        return get_params(named["name"].native), None
    if oid not in _SET_OF:
        name = _OTHER_ALGORITHMS.get(oid, f"OID {oid[:80]}")
        raise InputError(f"the key's algorithm is {name}, not SLH-DSA")
    if parameters:
        raise InputError("the key's algorithm identifier has parameters, and SLH-DSA takes none")
    return _SET_OF[oid], _PREHASH_OF.get(oid)


def _decode_secret(fields: list[bytes]) -> SecretKey:
    info = _Secret(contents=b"".join(fields[:3]))
    params, prehash = _decode_algorithm(info["algorithm"])
    if prehash:
        raise InputError("the key's algorithm is HashSLH-DSA with a fixed pre-hash, not SLH-DSA")
    if info["version"].native not in (0, 1):
        raise InputError("the key has an unknown PKCS#8 version")
    key = bare_key(SecretKey, params, info["key"].native)
    public = core.OctetBitString(key.public_key.to_bytes(), implicit=1).dump()
    if any(field[0] == _EMBEDDED_PUBLIC_KEY and field != public for field in fields[3:]):
        raise InputError("the public key inside the PKCS#8 structure does not belong to its secret key")
    return key


def decode(data: bytes) -> Decoded:
    if len(data) > _MAX_BYTES:
        raise InputError("the file is too large to be a key")
    if not is_one_sequence(data):
        raise InputError("the key's DER encoding is cut short, or has bytes after its end")
    try:
        fields, rest = [], core.Sequence.load(data).contents
        while rest:
            fields.append(rest[: parser.peek(rest)])
            rest = rest[len(fields[-1]) :]
        shape = [field[0] for field in fields]
        if shape[:3] == [_INTEGER, _SEQUENCE, _OCTET_STRING]:
            return Decoded(_decode_secret(fields))
        if shape == [_SEQUENCE, _BIT_STRING]:
            info = _Public.load(data)
            params, prehash = _decode_algorithm(info["algorithm"])
            if info["key"].unused_bits:
                raise InputError("the public key is not a whole number of bytes")
            return Decoded(bare_key(PublicKey, params, info["key"].native), prehash)
    except SlhlabError:
        raise
    except Exception as error:  # asn1crypto parses lazily, and raises whatever its code runs into
        raise InputError("the key's DER encoding is damaged") from error
    if shape == [_SEQUENCE, _OCTET_STRING]:
        raise InputError(ENCRYPTED)
    if shape == [_SEQUENCE, _SEQUENCE, _BIT_STRING]:
        raise InputError(CERTIFICATE)
    raise InputError("the key is neither PKCS#8 nor SubjectPublicKeyInfo, so it is not an SLH-DSA key")
