"""Value change dumps (IEEE 1364-2005, clause 18), read piece by piece."""

import codecs
import gzip
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from slhlab.errors import InputError
from slhlab.traces._base import decode_text
from slhlab.traces._waveforms._changes import Counter, Damage, VcdBody
from slhlab.traces._waveforms.design import MAX_DECLARED_BYTES, Design
from slhlab.traces._waveforms.dump import Dump, Stretch

_PIECE_BYTES = 2 << 20
_MAX_VALUE_BYTES = 16 << 20
_MAX_CHANGES_AT_ONCE = 1 << 24
_END = b"$enddefinitions"
_REALS = (b"real", b"realtime", b"shortreal", b"real_parameter")


class Vcd(Dump):
    format = "vcd"

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        super().__init__(path)
        start = file.read(2)
        file.seek(0)
        self._file: Any = gzip.GzipFile(fileobj=file) if start == b"\x1f\x8b" else file
        if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            self._file = codecs.EncodedFile(file, "utf-8", "utf-16")
        header, self._rest = self._read_header()
        self._line = 1 + header.count(b"\n")
        self.simulator, self.time_unit = (_remark(header, name) for name in (b"version", b"timescale"))
        first = re.search(rb"^[ \t]*\$(scope|var|comment)\s", header, re.MULTILINE)
        # The date is left out, so that the files of a folder share one reading of their declarations.
        after_date = first and 0 <= header.find(b"$date") < first.start()
        self.design, self._codes = _declarations(header[first.start() :] if first and after_date else header)

    def _piece(self) -> bytes:
        try:
            return bytes(self._file.read(_PIECE_BYTES))
        except EOFError:
            raise InputError(f"{self.path} is truncated: its gzip stream ends early") from None

    def _read_header(self) -> tuple[bytes, bytes]:
        text, end = bytearray(), -1
        while end < 0:
            if not (piece := self._piece()):
                raise InputError(f"{self.path} is truncated, or is no VCD file: it has no $enddefinitions")
            if len(text) > MAX_DECLARED_BYTES:
                raise InputError(f"{self.path} has no $enddefinitions within the limit of 256 MiB")
            text += piece
            end = text.find(_END, max(0, len(text) - len(piece) - len(_END)))
        return bytes(text[:end]).removeprefix(codecs.BOM_UTF8), bytes(text[end:])

    def stretches(
        self, counter: Counter, watched: Sequence[int], counted: Sequence[int]
    ) -> Iterator[Stretch]:
        body, text, last = VcdBody(counter, self._codes, self.design.widths), self._rest, False
        while not last:
            piece = self._piece()
            if last := not piece:
                self.ends_abruptly = bool(text[-1:].strip()) and not text.endswith((b"$end", b"\x1a"))
            text += piece or b"\n"
            try:
                body.feed(text)
            except Damage as damage:
                line = self._line + text.count(b"\n", 0, body.used)
                cut = last and self.ends_abruptly and b"\n" not in text[body.used : -1]
                raise InputError(
                    f"{self.path}{' is truncated' if cut else ''}, line {line}: {damage}"
                ) from None
            self._line += text.count(b"\n", 0, body.used)
            text = text[body.used :]
            if last and (text or body.in_remark):
                raise InputError(f"{self.path} is truncated: it ends within a value or a comment")
            if len(text) > _MAX_VALUE_BYTES:
                raise InputError(f"{self.path}, line {self._line}: a value is past the limit of 16 MiB")
            times, gaps = body.take(last)
            if len(times):
                changes, values = counter.take(len(times))
                yield Stretch(times, gaps, values, [changes])
            elif len(counter) > _MAX_CHANGES_AT_ONCE:
                raise InputError(
                    f"{self.path}, line {self._line}: past the limit of 2^24 changes at one time"
                )


def _remark(header: bytes, name: bytes) -> str:
    found = re.search(rb"\$" + name + rb"\s(.{0,200}?)\$end", header[:4096], re.DOTALL)
    return " ".join(decode_text(found[1]).split()) if found else ""


@lru_cache(1)
def _declarations(header: bytes) -> tuple[Design, list[bytes]]:
    """The design, and the code that stands for each of its signals."""
    design, codes = Design(), dict[bytes, int]()
    words = (word for line in re.finditer(rb".+", header) for word in line[0].split())
    for keyword in words:
        if not keyword.startswith(b"$") or keyword == b"$end":  # some simulators print a banner first
            continue
        parts: list[bytes] = []
        for word in words:
            if word == b"$end" and not (keyword == b"$var" and len(parts) == 2):  # a code can be any word
                break
            parts.append(word)
        if keyword == b"$scope":
            design.enter(decode_text(b" ".join(parts[1:])))
        elif keyword == b"$upscope":
            design.leave()
        elif keyword == b"$comment":
            design.remark(decode_text(b" ".join(parts)))
        elif keyword == b"$var":
            if parts[:1] == [b"port"] and parts[2:] and parts[2].startswith(b"<"):
                raise ValueError("it is extended VCD: dump with $dumpvars, not $dumpports")
            if len(parts) < 4 or not parts[1].isdigit() or b"$var" in parts[3:]:
                raise ValueError(f"a declaration reads '$var {decode_text(b' '.join(parts))[:60]}'")
            width = 0 if parts[0] == b"string" else int(parts[1])
            signal = codes.setdefault(parts[2], len(codes))
            design.declare(decode_text(b" ".join(parts[3:])), signal, width, parts[0] in _REALS)
    return design, list(codes)
