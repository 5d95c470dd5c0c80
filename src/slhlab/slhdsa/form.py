"""How the files that a user gives stand to M': as a message, as its digest, or as M' itself."""

import re
from dataclasses import dataclass
from pathlib import Path

from slhlab.errors import InputError
from slhlab.slhdsa.keyfiles import read_verifying_key
from slhlab.slhdsa.keys import PublicKey
from slhlab.slhdsa.message import Message, encode_message
from slhlab.slhdsa.params import Params

MAX_ENCODED = 16 << 20
_PLAIN_PREFIX, _HASH_IDENTIFIER = 2, 11  # bytes


@dataclass(frozen=True)
class MessageForm:
    """With `digest`, a file holds a digest under `prehash`, raw or in hex. With `internal`, M'."""

    context: bytes = b""
    prehash: str | None = None
    digest: bool = False
    internal: bool = False

    def __post_init__(self) -> None:
        if self.internal and (self.context or self.prehash or self.digest):
            raise InputError("--internal takes no context, --prehash or --digest: they are part of M'")
        if self.digest and self.prehash is None:
            raise InputError("--digest needs --prehash, to say which hash made it")

    @property
    def prepared(self) -> bool:
        return self.digest or self.internal

    def verifying_key(self, path: Path, params: Params | str | None = None) -> PublicKey:
        """A key whose file ties it to one pre-hash is refused for any other form."""
        key, tied = read_verifying_key(path, params)
        if tied and encode_message(b"", prehash=tied) != encode_message(b"", prehash=self.prehash):
            raise InputError(f"{path} is a HashSLH-DSA key, for use with --prehash {tied} only")
        return key

    def encode(self, file: Message, params: Params) -> bytes:
        """M', of at most MAX_ENCODED bytes."""
        if not self.prepared:
            return encode_message(file, self.context, self.prehash, limit=MAX_ENCODED, params=params)
        data = encode_message(file, limit=MAX_ENCODED)[_PLAIN_PREFIX:]
        if self.internal:
            return data
        # M' is that of any other message, with this digest at its end.
        other = encode_message(b"", self.context, self.prehash, params=params)
        start = _PLAIN_PREFIX + len(self.context) + _HASH_IDENTIFIER
        size = len(other) - start
        if in_hex := re.match(rb"\s*([0-9a-fA-F]{%d})(\s|\Z)" % (2 * size), data):
            data = bytes.fromhex(in_hex[1].decode())
        if len(data) != size:
            name = file if isinstance(file, Path) else "the input"
            raise InputError(f"{name} has {len(data):,} bytes, but a {self.prehash} digest has {size}")
        return other[:start] + data
