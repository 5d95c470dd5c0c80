"""Key files: PEM or DER as OpenSSL writes them, and raw or hex bytes of a given parameter set."""

import base64
import binascii
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from slhlab import _text
from slhlab._files import atomic_write
from slhlab.errors import InputError
from slhlab.slhdsa import _der, _pkix
from slhlab.slhdsa.host import is_consistent
from slhlab.slhdsa.keys import PublicKey, SecretKey
from slhlab.slhdsa.params import Params, get_params

KEY_FORMATS = ("pem", "der", "raw", "hex")

Key = TypeVar("Key", SecretKey, PublicKey)

_MAX_FILE_BYTES = 1 << 20
_RAW_SIZES = (32, 48, 64, 96, 128)  # 2n and 4n bytes; no signature is as short
_LABEL = {SecretKey: "PRIVATE KEY", PublicKey: "PUBLIC KEY"}
_NOUN = {SecretKey: "a secret key", PublicKey: "a public key"}
_BOUNDARY = re.compile(r"-----(BEGIN|END) ([A-Z0-9 ]{1,64})-----")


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
    label, body = _LABEL[type(key)], base64.b64encode(_pkix.encode(key)).decode()
    lines = [] if key.params.standard else [f"Parameter set: {key.params.label}"]
    lines += [f"-----BEGIN {label}-----", *re.findall(".{1,64}", body), f"-----END {label}-----", ""]
    return "\n".join(lines).encode()


def _pem_blocks(text: str) -> list[tuple[str, str]]:
    """Labels and bodies. Text between the blocks is ignored (RFC 7468)."""
    marks = list(_BOUNDARY.finditer(text))
    blocks = []
    for begin, end in zip(marks, [*marks[1:], None], strict=True):
        if begin[1] == "BEGIN":
            if end is None or (end[1], end[2]) != ("END", begin[2]):
                raise InputError(f"the PEM block has no END {begin[2]} line: the file is cut short")
            blocks.append((begin[2], text[begin.end() : end.start()]))
    return blocks


def _decode_pem(text: str, wanted: str) -> SecretKey | PublicKey:
    blocks = _pem_blocks(text)
    keys = [block for block in blocks if block[0] in _LABEL.values()]
    labels = [label for label, _ in blocks]
    if not blocks:
        raise InputError("the PEM block has no BEGIN line")
    if wanted not in labels and "ENCRYPTED PRIVATE KEY" in labels:
        raise InputError(_pkix.ENCRYPTED)
    if not keys:
        if "CERTIFICATE" in labels[0]:
            raise InputError(_pkix.CERTIFICATE)
        raise InputError(f"the PEM block is labelled {labels[-1]}, so it is not an SLH-DSA key")
    bodies = {"".join(body.split()) for label, body in keys if label == wanted or wanted not in labels}
    if len(bodies) > 1:
        raise InputError(f"the file holds {len(bodies)} different keys: keep only the one to use")
    try:
        data = base64.b64decode(bodies.pop().encode(), validate=True)
    except binascii.Error:
        raise InputError("the PEM block is not valid base64") from None
    return _pkix.decode(data)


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
    if len(data) < 2 or data[0] != _der.SEQUENCE:
        return False
    content = data[2 + (data[1] & 0x7F if data[1] & 0x80 else 0) :]
    return (
        re.match(rb"\x02\x01[\x00\x01]|\x30(.|\x81.|\x82..)[\x06\x30\x02\xa0]", content, re.DOTALL)
        is not None
    )


def _decode(kind: type[Key], data: bytes, params: Params | None) -> SecretKey | PublicKey:
    text = _text.decode(data)
    if _BOUNDARY.search(text):
        return _decode_pem(text, _LABEL[kind])
    raw_size = params and params.n * (4 if kind is SecretKey else 2)
    if len(data) != raw_size and not text.strip():
        raise InputError("the key file is empty")
    data = _from_hex(text) or data
    if len(data) == raw_size and params:
        try:
            # A raw key may start like DER by chance, but is never a whole, valid structure.
            return _pkix.decode(data)
        except InputError:
            return kind.from_bytes(params, data)
    if _looks_like_der(data):
        return _pkix.decode(data)
    if params is None:
        raise InputError("the key is neither PEM nor DER: for a raw or hex key, give its set with --params")
    return kind.from_bytes(params, data)


def decode_key(kind: type[Key], data: bytes, params: Params | str | None = None) -> Key:
    """A SecretKey or PublicKey from the content of a file. Only raw and hex keys need `params`."""
    params = None if params is None else get_params(params)
    key = _decode(kind, data, params)
    if not isinstance(key, kind):
        raise InputError(f"this is {_NOUN[type(key)]}, but {_NOUN[kind]} is needed")
    if params and key.params != (params if kind is SecretKey else params.public):
        raise InputError(f"the key is for {key.params.label}, not {params.label}")
    return key


def _read(kind: type[Key], path: os.PathLike[str] | str, params: Params | str | None) -> Key:
    params = None if params is None else get_params(params)
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {os.fspath(path)}: {error.strerror}") from error
    try:
        if len(data) > _MAX_FILE_BYTES:
            raise InputError("the file is too large to be a key")
        return decode_key(kind, data, params)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def read_secret_key(path: os.PathLike[str] | str, params: Params | str | None = None) -> SecretKey:
    """Read a secret key in any format, and check that its PK.root follows from its seeds."""
    key = _read(SecretKey, path, params)
    if not is_consistent(key):
        raise InputError(
            f"{os.fspath(path)}: PK.root does not follow from the seeds: "
            f"the key is damaged, or is not for {key.params.label}"
        )
    return key


def read_public_key(path: os.PathLike[str] | str, params: Params | str | None = None) -> PublicKey:
    """Read a public key in any format."""
    return _read(PublicKey, path, params)


def holds_key(path: Path) -> bool:
    """Whether a file looks like a key in any of KEY_FORMATS, so that other output must not replace it."""
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES)
    text = _text.decode(data)
    if any(mark[2].endswith("KEY") for mark in _BOUNDARY.finditer(text)):
        return True
    with suppress(InputError):
        data = _from_hex(text) or data
        return len(data) in _RAW_SIZES or (_looks_like_der(data) and len(_der.decode(data)) == 1)
    return False


def check_key_paths(secret_path: Path, public_path: Path | None, overwrite: bool = False) -> None:
    """Refuse the paths that `write_key_pair` would, before a slow key generation rather than after it."""
    paths = [secret_path] if public_path is None else [secret_path, public_path]
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a file")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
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
