"""Key files: PEM or DER as OpenSSL writes them, and raw or hex bytes of a given parameter set."""

import os
import re
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from asn1crypto import pem

from slhlab import _guard, _text
from slhlab._files import atomic_write
from slhlab.errors import InputError
from slhlab.slhdsa import _pkix
from slhlab.slhdsa._pkix import Decoded, Key, bare_key
from slhlab.slhdsa.host import is_consistent
from slhlab.slhdsa.keys import PublicKey, SecretKey
from slhlab.slhdsa.params import NAMED_SETS, Params, get_params

KEY_FORMATS = ("pem", "der", "raw", "hex")

_MAX_FILE_BYTES = 1 << 20
_RAW_SIZES = (32, 48, 64, 96, 128)  # 2n and 4n bytes; no signature is as short
_LABEL = {SecretKey: "PRIVATE KEY", PublicKey: "PUBLIC KEY"}
_NOUN = {SecretKey: "a secret key", PublicKey: "a public key"}
_BOUNDARY = re.compile(r"-----(BEGIN|END) ([A-Z0-9 ]{1,64}|RAW:[\w-]{1,32} [A-Z]+ KEY)-----")


def encode_key(key: SecretKey | PublicKey, format: str = "pem") -> bytes:
    """The content of a key file in one of KEY_FORMATS."""
    if format not in KEY_FORMATS:
        raise InputError(f"unknown key format {format!r}: choose from {', '.join(KEY_FORMATS)}")
    if format == "raw":
        return key.to_bytes()
    if format == "hex":
        return key.to_bytes().hex().encode() + b"\n"
    if format == "der":
        return _pkix.encode(key)
    remark = "" if key.params.standard else f"Parameter set: {key.params.label}\n"
    return remark.encode() + bytes(pem.armor(_LABEL[type(key)], _pkix.encode(key)))


def _unarmor(body: str) -> bytes:
    """asn1crypto wants each boundary on a line of its own, and skips what is not base64."""
    try:
        if re.fullmatch(r"[A-Za-z0-9+/]*=*", body):
            return bytes(pem.unarmor(f"-----BEGIN KEY-----\n{body}\n-----END KEY-----".encode())[2])
    except ValueError:
        pass
    raise InputError("the PEM block is not valid base64")


def _decode_pem(text: str, kind: type[Key]) -> Decoded:
    """Text between the blocks is ignored (RFC 7468). A label such as RAW:SET PUBLIC KEY has no DER inside."""
    _, *parts = _BOUNDARY.split(text)  # for each boundary: BEGIN or END, its label, and what follows
    blocks = [at for at in range(0, len(parts), 3) if parts[at] == "BEGIN"]
    labels = [parts[at + 1] for at in blocks]
    if not blocks:
        raise InputError("the PEM block has no BEGIN line")
    keys: dict[str, set[tuple[str, str]]] = {label: set() for label in _LABEL.values()}
    for at, label in zip(blocks, labels, strict=True):
        if parts[at + 3 : at + 5] != ["END", label]:
            raise InputError(f"the PEM block has no END {label} line: the file is cut short")
        if found := re.fullmatch(r"(?:RAW:(\S+) )?((?:PUBLIC|PRIVATE) KEY)", label):
            keys[found[2]].add((found[1], "".join(parts[at + 2].split())))
    if not keys[_LABEL[kind]] and "ENCRYPTED PRIVATE KEY" in labels:
        raise InputError(_pkix.ENCRYPTED)
    kind_found = kind if keys[_LABEL[kind]] else SecretKey if kind is PublicKey else PublicKey
    if not (bodies := keys[_LABEL[kind_found]]):
        if "CERTIFICATE" in labels[0]:
            raise InputError(_pkix.CERTIFICATE)
        raise InputError(f"the PEM block is labelled {labels[-1]}, so it is not an SLH-DSA key")
    if len(bodies) > 1:
        raise InputError(f"the file holds {len(bodies)} different keys: keep only the one to use")
    name, body = bodies.pop()
    data = _unarmor(body)
    if not name:
        return _pkix.decode(data)
    if kind_found is SecretKey:
        return Decoded(bare_key(SecretKey, get_params(name), data))
    return Decoded(bare_key(PublicKey, get_params(name), data))


def _from_hex(text: str) -> bytes | None:
    """Digits may be grouped by white space, colons or commas, and groups may start with 0x."""
    digits = "".join(group.removeprefix("0x") for group in re.split(r"[\s:,]+", text.lower()))
    if not re.fullmatch("[0-9a-f]+", digits):
        return None
    if len(digits) % 2:
        raise InputError(f"the key has an odd number of hex digits ({len(digits)})")
    return bytes.fromhex(digits)


def _looks_like_der(data: bytes) -> bool:
    """A SEQUENCE that starts with a PKCS#8 version or an algorithm identifier."""
    length = rb"([\0-\x80]|\x81.|\x82..|\x83...|\x84....)"
    start = rb"\x30%b(\x02\x01[\0\1]|\x30%b[\x06\x30\x02\xa0])" % (length, length)
    return re.match(start, data, re.DOTALL) is not None


def _decode(kind: type[Key], data: bytes, params: Params | None) -> Decoded:
    text = _text.decode(data)
    if _BOUNDARY.search(text):
        return _decode_pem(text, kind)
    raw_size = params and params.n * (4 if kind is SecretKey else 2)
    if len(data) != raw_size and not text.strip():
        raise InputError("the key file is empty")
    data = _from_hex(text) or data
    if len(data) == raw_size and params:
        try:
            # A raw key may start like DER by chance, but is never a whole, valid structure.
            return _pkix.decode(data)
        except InputError:
            return Decoded(kind.from_bytes(params, data))
    if _looks_like_der(data):
        return _pkix.decode(data)
    if params is None:
        raise InputError("the key is neither PEM nor DER: for a raw or hex key, give its set with --params")
    return Decoded(bare_key(kind, params, data))


def decode_key(kind: type[Key], data: bytes, params: Params | str | None = None) -> Key:
    """A SecretKey or PublicKey from the content of a file. Only raw and hex keys need `params`."""
    return _decode_as(kind, data, None if params is None else get_params(params))[0]


def _decode_as(kind: type[Key], data: bytes, params: Params | None) -> tuple[Key, str | None]:
    key, prehash = _decode(kind, data, params)
    if not isinstance(key, kind):
        raise InputError(f"this is {_NOUN[type(key)]}, but {_NOUN[kind]} is needed")
    if params and key.params != (params if kind is SecretKey else params.public):
        raise InputError(f"the key is for {key.params.label}, not {params.label}")
    return key, prehash


def _read(
    kind: type[Key], path: os.PathLike[str] | str, params: Params | str | None
) -> tuple[Key, str | None]:
    params = None if params is None else get_params(params)
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {os.fspath(path)}: {error.strerror}") from error
    try:
        if len(data) > _MAX_FILE_BYTES:
            raise InputError("the file is too large to be a key")
        return _decode_as(kind, data, params)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def read_secret_key(
    path: os.PathLike[str] | str, params: Params | str | None = None, standard: bool = True
) -> SecretKey:
    """Read a secret key in any format. If it is `standard`, check that its PK.root follows from its seeds."""
    key, _ = _read(SecretKey, path, params)
    if standard and not is_consistent(key):
        raise InputError(
            f"{os.fspath(path)}: PK.root does not follow from the seeds: "
            f"the key is damaged, or is not for {key.params.label}"
        )
    return key


def read_public_key(path: os.PathLike[str] | str, params: Params | str | None = None) -> PublicKey:
    """Read a public key in any format."""
    return _read(PublicKey, path, params)[0]


def read_verifying_key(path: Path, params: Params | str | None = None) -> tuple[PublicKey, str | None]:
    """A public key, and the pre-hash that its file ties it to, if any."""
    return _read(PublicKey, path, params)


def is_signature(path: Path, params: Params) -> bool:
    """Whether a file may be an earlier signature, which has no header.

    That of this set or a named one has its size. Any other must be named so, and look like random bytes.
    """
    size = path.stat().st_size
    if size not in {each.sig_bytes for each in (params, *NAMED_SETS)}:
        plausible = path.name.lower().endswith("sig") and size % 8 == 0 and 512 < size < 1 << 20
        if not (plausible and len(zlib.compress(path.read_bytes())) > size):
            return False
    return not holds_key(path)


def holds_key(path: Path) -> bool:
    """Whether a file looks like a key in any of KEY_FORMATS, so that other output must not replace it."""
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES)
    text = _text.decode(data)
    if any(mark[2].endswith("KEY") for mark in _BOUNDARY.finditer(text)):
        return True
    with suppress(InputError):
        data = _from_hex(text) or data
        return len(data) in _RAW_SIZES or (_looks_like_der(data) and _pkix.is_one_sequence(data))
    return False


def check_key_paths(secret_path: Path, public_path: Path | None, overwrite: bool = False) -> None:
    """Refuse the paths that `write_key_pair` would, before a slow key generation rather than after it."""
    paths = [secret_path] if public_path is None else [secret_path, public_path]
    for path in paths:
        _guard.check_file(path, ours=holds_key if overwrite else Path.exists)
        # The public path is guarded too: it may hold a secret key, if the two were mixed up.
        if path.is_file() and not overwrite:
            raise InputError(f"{path} exists, and a key file is not overwritten without --force")
    targets = {os.path.realpath(path) for path in paths}
    if len(targets) < len(paths) and (secret_path.is_file() or not secret_path.exists()):
        raise InputError(f"the secret and the public key cannot both go to {secret_path}")


def write_key_pair(
    key: SecretKey,
    secret_path: os.PathLike[str] | str,
    public_path: os.PathLike[str] | str | None = None,
    format: str = "pem",
    overwrite: bool = False,
) -> None:
    """Write the secret key, with mode 0600, and its public key. Neither appears unless both can."""
    secret, public = Path(secret_path), None if public_path is None else Path(public_path)
    check_key_paths(secret, public, overwrite)
    files = [(secret, encode_key(key, format), 0o600)]
    if public is not None:
        files.append((public, encode_key(key.public_key, format), 0o666))
    with ExitStack() as stack:
        for path, data, mode in files:
            file = stack.enter_context(atomic_write(path, mode))
            file.write(data)
            file.flush()
