"""Turns the bytes that users' tools write into text."""

from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

# Latin-1 fits any bytes, so there is always an answer.
_NARROW = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "latin_1"]
_SAMPLE_BYTES = 1 << 16


def _encoding(data: bytes) -> str:
    # Numbers and hex do not read like a language, and scoring them as one takes "5 µs" for Chinese. So only
    # text with the zero bytes of UTF-16 is scored; otherwise the first encoding that fits is taken.
    candidates, scored = (_WIDE, 512) if data.count(0) > len(data) / 3 else (_NARROW, 0)
    found = from_bytes(data, 1, scored, 100, candidates, preemptive_behaviour=False)[0].encoding
    return "utf_8_sig" if found == "utf_8" else found


def decode(data: bytes) -> str:
    """The text, without its byte order mark. Bytes that are no text give nonsense, and never an error."""
    return data.decode(_encoding(data), "replace")


def open_text(path: Path) -> TextIO:
    """Open a file of any size as a stream of text, in the encoding of its start."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        while start[-1:] > b"\x7f" and len(start) < 2 * _SAMPLE_BYTES and (more := file.read(4)):
            start += more  # so as not to end within a character
    return path.open(encoding=_encoding(start), errors="replace")
