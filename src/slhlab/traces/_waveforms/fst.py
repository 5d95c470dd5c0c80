"""GTKWave's FST format, read block by block.

A file is a row of blocks, each with a type and a length. A block of changes holds a packed chain of values
for each signal, then an index of the chains, then the times that they refer to.
"""

import gzip
import io
import os
import re
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import IO

import numpy as np
from numcodecs import LZ4

from slhlab._files import temporary_file
from slhlab.errors import InputError
from slhlab.traces._base import Array, decode_text
from slhlab.traces._waveforms._changes import Counter, unpack_fastlz, varints
from slhlab.traces._waveforms.design import Design
from slhlab.traces._waveforms.dump import Dump, Stretch

_HEADER, _BLACKOUT, _GEOMETRY, _WRAPPER, _UNFINISHED = 0, 2, 3, 254, 255
_CHANGES, _SIGNED_INDEX = (1, 5, 8), 8
_NAMES_GZIP, _NAMES_LZ4, _NAMES_LZ4_TWICE = 4, 6, 7
_ENTRY = re.compile(
    rb"\xfe.([^\0]*)\0[^\0]*\0|(\xff)"  # into a scope, with its kind, name and module; and out of it
    rb"|\xfc(?:\0\0([^\0]*)|..[^\0]*)\0[\x80-\xff]*[\0-\x7f]|\xfd"  # a comment or attribute; its end
    rb"|([\0-\xfb]).([^\0]*)\0((?:[\x80-\xff]*[\0-\x7f]){2})",  # kind, direction, name, width and alias
    re.DOTALL,
)
_REALS, _NO_BITS = (3, 4, 20, 29), (18, 21)  # the second: ports of extended VCD, and strings
_TEXT_LENGTH = 0xFFFFFFFF
_MAX_PART_BYTES = 256 << 20
_BATCH_ROWS = 1 << 19


class _Bytes(io.BytesIO):
    def take(self, count: int) -> bytes:
        if len(data := self.read(min(count, _MAX_PART_BYTES))) < count:
            raise ValueError("a part ends early")
        return data

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            value |= ((byte := self.take(1)[0]) & 127) << shift
            if byte < 128:
                return value
        raise ValueError("a number has more than 64 bits")


def _unpack(data: bytes, size: int, method: bytes = b"Z") -> bytes:
    if size > _MAX_PART_BYTES:
        raise ValueError(f"a part claims {size:,} bytes, and the limit is 256 MiB")
    if method == b"4":
        plain = bytes(LZ4().decode(struct.pack("<I", size) + data)) if size else b""
    elif method == b"F":
        plain = unpack_fastlz(data, size)
    else:
        plain = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(data, size + 1)
    if len(plain) != size:
        raise ValueError("a part does not unpack to its stated size")
    return plain


def _unpack_if_shorter(data: bytes, size: int) -> bytes:
    return data if len(data) == size else _unpack(data, size)


class Fst(Dump):
    format = "fst"

    def __init__(self, path: Path, file: IO[bytes], resources: ExitStack) -> None:
        super().__init__(path)
        self._file = file
        if self._read(0, 1)[0] == _WRAPPER:
            self._file = resources.enter_context(temporary_file())
            file.seek(17)
            try:
                shutil.copyfileobj(gzip.GzipFile(fileobj=file), self._file)
            except EOFError:
                raise InputError(f"{path} is truncated: its gzip stream ends early") from None
        blocks = list(self._find_blocks())
        self._changes = [block for block in blocks if block[0] in _CHANGES]
        others = {kind: self._read(at, end - at) for kind, at, end in blocks if kind not in _CHANGES}
        names = others.keys() & {_NAMES_GZIP, _NAMES_LZ4, _NAMES_LZ4_TWICE}
        if not names or _GEOMETRY not in others:
            raise InputError(f"{path} is truncated: it has no names, as when a simulation does not close it")
        self.design = _declarations(kind := names.pop(), others[kind])
        exponent, version = struct.unpack_from("b128s", others[_HEADER], 64)
        self.simulator = decode_text(version.partition(b"\0")[0]).strip()
        unit = dict(enumerate(("fs", "ps", "ns", "us", "ms", "s"), -5)).get(exponent // 3)
        self.time_unit = f"{10 ** (exponent % 3)}{unit}" if unit else f"1e{exponent}s"
        geometry = others[_GEOMETRY]
        self._lengths = varints(_unpack_if_shorter(geometry[16:], int.from_bytes(geometry[:8]))).tolist()
        if len(self._lengths) != len(self.design.widths):
            raise ValueError("its names do not match its signals")
        self._gaps = np.array(_times_off(others.get(_BLACKOUT, b"\0")), np.uint64)

    def _read(self, at: int, count: int) -> bytes:
        if not 0 <= count <= _MAX_PART_BYTES or at < 0:
            raise ValueError(f"a part claims {count:,} bytes, and the limit is 256 MiB")
        self._file.seek(at)
        return self._file.read(count)

    def _find_blocks(self) -> Iterator[tuple[int, int, int]]:
        """The type of each, and where its content starts and ends."""
        at, size = 0, self._file.seek(0, os.SEEK_END)
        while at < size:
            head = self._read(at, 9)
            kind, length = head[0], int.from_bytes(head[1:])
            if kind == _UNFINISHED and not length:
                return
            if length < 8 or at + 1 + length > size:
                raise InputError(f"{self.path} is truncated or damaged: a block at byte {at:,} is not whole")
            yield kind, at + 9, (at := at + 1 + length)

    def stretches(
        self, counter: Counter, watched: Sequence[int], counted: Sequence[int]
    ) -> Iterator[Stretch]:
        first, rest = sorted(set(watched)), sorted(set(counted) - set(watched))
        for number, (kind, at, end) in enumerate(self._changes):
            size, packed, _ = struct.unpack(">3Q", self._read(end - 24, 24))
            end -= 24 + packed
            times = np.cumsum(varints(_unpack_if_shorter(self._read(end, packed), size)))
            head = _Bytes(self._read(at, 64))
            begins, _, _ = struct.unpack(">3Q", head.take(24))
            size, packed, _ = head.varint(), head.varint(), head.varint()
            at += head.tell()
            if not number and (not len(times) or begins < times[0]):
                yield self._first_values(counter, begins, _unpack_if_shorter(self._read(at, packed), size))
            head = _Bytes(self._read(at + packed, 11))
            head.varint()
            at, method = at + packed + head.tell(), head.take(1)
            end -= 8 + (size := int.from_bytes(self._read(end - 8, 8)))
            places = _index(self._read(end, size), kind == _SIGNED_INDEX, at, end)

            read = partial(self._read_chain, counter, places, method, len(times))
            for signal in first:  # with the clock's edges known, the others can be counted one by one
                read(signal)
            changes, values = counter.take()
            # A time can be listed twice, and all its changes belong to its first step.
            steps = np.searchsorted(times, times).astype(np.uint32)
            gaps = np.flatnonzero(np.isin(times, self._gaps))
            values = [(steps[own], text) for own, text in values]
            yield Stretch(times.astype(float), gaps, values, chain([changes], _batches(counter, read, rest)))

    def _first_values(self, counter: Counter, time: int, frame: bytes) -> Stretch:
        """Values that were set before the first time was. They are recast as chains of one change."""
        values = _Bytes(frame)
        for signal, length in enumerate(self._lengths):
            value = values.read(0 if length == _TEXT_LENGTH else length or 8)
            if len(value) == length > 1:
                counter.read_chain(signal, length, b"\1" + value, 1)
            elif len(value) == length == 1:
                counter.read_chain(signal, 1, {b"0": b"\0", b"1": b"\2"}.get(value, b"\1"), 1)
        changes, watched = counter.take()
        return Stretch(np.array([time], float), np.zeros(0, int), watched, [changes])

    def _read_chain(
        self, counter: Counter, places: dict[int, tuple[int, int]], method: bytes, n_steps: int, signal: int
    ) -> None:
        if signal in places and (length := self._lengths[signal]):  # a real has no length
            start, stop = places[signal]
            stored = _Bytes(self._read(start, stop - start))
            size, data = stored.varint(), stored.read()
            data = _unpack(data, size, method) if size else data
            counter.read_chain(signal, 0 if length == _TEXT_LENGTH else length, data, n_steps)


def _batches(counter: Counter, read: Callable[[int], None], signals: Sequence[int]) -> Iterator[Array]:
    for signal in signals:
        read(signal)
        if len(counter) >= _BATCH_ROWS or signal == signals[-1]:
            yield counter.take()[0]


def _index(data: bytes, signed: bool, start: int, end: int) -> dict[int, tuple[int, int]]:
    """Where each signal's chain lies. Signals whose changes are alike in a block share one."""
    numbers, signal, twin = iter(varints(data).tolist()), 0, 0
    lengths = iter(np.diff(np.flatnonzero(np.frombuffer(data, np.uint8) < 128), prepend=-1).tolist())
    steps, twins = dict[int, int](), dict[int, int]()
    for number in numbers:
        if signed and number >> (bits := 7 * next(lengths)) - 1 and number & 1:
            number -= 1 << bits
        if not number & 1 and (signed or number):
            signal += number >> 1
            continue
        if number > 1 or (number and not signed):
            steps[signal] = number >> 1
        else:
            twin = next(numbers, 0) - 1 if not signed else twin if number == 1 else -(number >> 1) - 1
            twins[signal] = twin
        signal += 1
    bounds = [*accumulate(steps.values(), initial=start), end][1:]
    places = dict(zip(steps, pairwise(bounds), strict=True))
    for signal, twin in twins.items():
        if twin in places:
            places[signal] = places[twin]
    return places


def _times_off(block: bytes) -> list[int]:
    entries, time, found = _Bytes(block), 0, []
    for _ in range(entries.varint()):
        on = entries.take(1)[0]
        time += entries.varint()
        found += [] if on else [time]
    return found


@lru_cache(1)
def _declarations(kind: int, block: bytes) -> Design:
    packed = _Bytes(block)
    size = int.from_bytes(packed.take(8))
    between = packed.varint() if kind == _NAMES_LZ4_TWICE else None
    data = packed.read() if between is None else _unpack(packed.read(), between, b"4")
    entries, design, at = _unpack(data, size, b"Z" if kind == _NAMES_GZIP else b"4"), Design(), 0
    while at < len(entries):
        if not (entry := _ENTRY.match(entries, at)):
            raise ValueError("its list of names ends early")
        at, (scope, up, comment, tag, name, numbers) = entry.end(), entry.groups()
        if scope is not None:
            design.enter(decode_text(scope))
        elif up:
            design.leave()
        elif comment:
            design.remark(decode_text(comment))
        elif tag:
            width, alias = varints(numbers).tolist()
            if alias > len(design.widths):
                raise ValueError("a name stands for no signal")
            signal = alias - 1 if alias else len(design.widths)
            design.declare(decode_text(name), signal, 0 if tag[0] in _NO_BITS else width, tag[0] in _REALS)
    return design
