"""M', the input of the internal functions, from a message, a context and a pre-hash (Algorithms 22 to 25)."""

import hashlib
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import BinaryIO, cast

from slhlab._files import temporary_file
from slhlab.errors import InputError, ToolError
from slhlab.slhdsa.params import SPHINCS_3_1, Params

Message = bytes | bytearray | memoryview | os.PathLike[str] | BinaryIO
"""The bytes themselves, the path of a file, or an open binary file, which is read from where it stands."""

Advance = Callable[[int], None]

_MAX_CONTEXT = 255
_PIECE = 1 << 20
_HASH_OID_PREFIX = bytes.fromhex("06096086480165030402")

# For each name: hashlib's name, the last byte of the OID, and the output length of an XOF.
_PREHASHES: dict[str, tuple[str, int, tuple[int, ...]]] = {
    "sha2-224": ("sha224", 4, ()),
    "sha2-256": ("sha256", 1, ()),
    "sha2-384": ("sha384", 2, ()),
    "sha2-512": ("sha512", 3, ()),
    "sha2-512/224": ("sha512_224", 5, ()),
    "sha2-512/256": ("sha512_256", 6, ()),
    "sha3-224": ("sha3_224", 7, ()),
    "sha3-256": ("sha3_256", 8, ()),
    "sha3-384": ("sha3_384", 9, ()),
    "sha3-512": ("sha3_512", 10, ()),
    "shake-128": ("shake_128", 11, (32,)),
    "shake-256": ("shake_256", 12, (64,)),
}
PREHASHES = tuple(_PREHASHES)


def _find_prehash(name: str) -> tuple[str, int, tuple[int, ...]]:
    """Accepts the spellings of ACVP (SHA2-256), FIPS 180 (SHA-256), OpenSSL and hashlib (sha256)."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    for ours, entry in _PREHASHES.items():
        if bare(name) in (bare(ours), bare(entry[0])):
            return entry
    raise InputError(f"unknown pre-hash {name!r}: choose from {', '.join(PREHASHES)}")


@dataclass(frozen=True)
class Encoded:
    """M' as a short prefix and a body that may stay in its file."""

    prefix: bytes
    body: BinaryIO
    start: int = 0
    advance: Advance | None = None

    def read(self, offset: int) -> bytes:
        """Some of the bytes from `offset` on; none at the end."""
        if offset < len(self.prefix):
            return self.prefix[offset:]
        self.body.seek(self.start + offset - len(self.prefix))
        piece = self.body.read(_PIECE)
        if self.advance:
            self.advance(len(piece))
        return piece


def _stamp(file: BinaryIO) -> tuple[int, int] | None:
    """Something that differs after a write to a regular file."""
    try:
        status = os.fstat(file.fileno())
    except (OSError, AttributeError):  # not backed by a file
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def _opened(message: Message) -> Iterator[BinaryIO]:
    file: BinaryIO
    with ExitStack() as stack:
        if isinstance(message, bytes | bytearray | memoryview):
            file = io.BytesIO(message)
        elif isinstance(message, os.PathLike):
            try:
                file = stack.enter_context(open(message, "rb"))
            except OSError as error:
                raise InputError(f"cannot read {os.fspath(message)}: {error.strerror}") from error
        elif isinstance(message, io.TextIOBase) or not hasattr(message, "read"):
            raise InputError(f"a message is bytes, a Path or a binary file, not {type(message).__name__}")
        else:
            file = message
        before = _stamp(file)
        yield file
        if _stamp(file) != before:
            raise InputError("the message file changed while it was being read")


@contextmanager
def _rereadable(file: BinaryIO) -> Iterator[BinaryIO]:
    """Signing reads the message twice, so a pipe goes through a temporary file."""
    if file.seekable():
        yield file
        return
    with temporary_file() as copy:
        try:
            shutil.copyfileobj(file, copy, _PIECE)
            copy.seek(0)
        except OSError as error:
            raise ToolError(f"cannot copy the message to a temporary file: {error}") from error
        yield cast(BinaryIO, copy)


@contextmanager
def open_message(
    message: Message,
    context: bytes = b"",
    prehash: str | None = None,
    advance: Advance | None = None,
    params: Params | None = None,
) -> Iterator[Encoded]:
    """M' in bounded memory. `advance` is told the size of each piece that is read from the message."""
    if isinstance(context, str):
        raise InputError("a context is bytes: encode the text first")
    if len(context) > _MAX_CONTEXT:
        raise InputError(
            f"the context has {len(context):,} bytes, but FIPS 205 allows at most {_MAX_CONTEXT}"
        )
    prefix = bytes([prehash is not None, len(context)]) + context
    if params and params.scheme == SPHINCS_3_1:
        if context or prehash is not None:
            raise InputError(f"{params.name} takes no context and no pre-hash: SPHINCS+ 3.1 has neither")
        prefix = b""
    if prehash is None:
        with _opened(message) as file, _rereadable(file) as body:
            yield Encoded(prefix, body, body.tell(), advance)
        return
    name, oid_end, length = _find_prehash(prehash)
    state = hashlib.new(name)
    with _opened(message) as file:
        while piece := file.read(_PIECE):
            state.update(piece)
            if advance:
                advance(len(piece))
    yield Encoded(prefix + _HASH_OID_PREFIX + bytes([oid_end]) + state.digest(*length), io.BytesIO())


def encode_message(
    message: Message,
    context: bytes = b"",
    prehash: str | None = None,
    *,
    limit: int | None = None,
    params: Params | None = None,
) -> bytes:
    """Return M', the message with its header and context, as the reference and the simulated targets take it.

    More than `limit` bytes are refused. If `params` is a set of SPHINCS+ 3.1, M' is the message as it is.

    >>> encode_message(b"abc", context=b"x")
    b'\\x00\\x01xabc'
    """
    whole = bytearray()
    with open_message(message, context, prehash, params=params) as encoded:
        while piece := encoded.read(len(whole)):
            whole += piece
            if limit is not None and len(whole) > limit:
                raise InputError(
                    f"the message and its context exceed this target's {limit:,} bytes: use a pre-hash"
                )
    return bytes(whole)
