"""Riscure Inspector's .trs, versions 1 and 2.

A header of tag, length and value entries comes first. Then each trace has a title, data bytes and samples,
all of fixed size. Version 2 names and types the parts of the data. Everything is little-endian.
"""

# The trsfile package cannot serve here. Version 2.2.6 refuses a description in Windows-1252, a parameter of
# an unknown type, and the surplus traces of an interrupted capture. It does not say where a file is cut
# short, and reads 50,000 x 1,000 samples 9 to 20 times more slowly, as it makes an object of each trace.

import io
import math
import os
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._base import (
    ATTRIBUTES,
    Array,
    TraceSet,
    decode_text,
    listing,
    pack_attributes,
    unpack_attributes,
)
from slhlab.traces._export import Export
from slhlab.traces._npy import read_records

_N_TRACES, _N_SAMPLES, _CODING, _DATA_BYTES, _TITLE_BYTES = range(0x41, 0x46)
_VERSION, _END, _SET_PARAMETERS, _DEFINITIONS = 0x4F, 0x5F, 0x76, 0x77
_TEXT_TAGS = {0x46: "title", 0x47: "description", 0x49: "x_label", 0x4A: "y_label", 0x59: "instrument"}
_FLOAT_TAGS = {0x4B: "sample_interval", 0x4C: "vertical_gain"}
_DATA_PARTS = {"INPUT": (0x6B, 0x6E), "OUTPUT": (0x6C, 0x6F), "KEY": (0x6D, 0x70)}  # tags of offset, length
_CODINGS = {0x01: "int8", 0x02: "int16", 0x04: "int32", 0x14: "float32"}
_BYTE, _STRING = 0x01, 0x20
_TYPES = {
    0x31: "?",
    _BYTE: "u1",
    0x02: "<i2",
    0x04: "<i4",
    0x08: "<i8",
    0x14: "<f4",
    0x18: "<f8",
    _STRING: "u1",
}
_TITLE = "title"
_MAX_LENGTH = 0x7FFF  # other readers take 16-bit lengths as signed
_MAX_TAGS = 4096


class _Part(NamedTuple):
    """Where a field lies in a trace's record."""

    type: int
    length: int
    offset: int

    @property
    def size(self) -> int:
        return self.length * np.dtype(_TYPES[self.type]).itemsize


class Trs(TraceSet):
    format = "trs"

    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__(path)
        self._file = resources.enter_context(path.open("rb"))
        size = os.fstat(self._file.fileno()).st_size
        tags = self._read_header(size)
        numbers = {tag: int.from_bytes(value, "little") for tag, value in tags.items() if len(value) <= 8}
        if not {_N_TRACES, _N_SAMPLES, _CODING} <= numbers.keys():
            raise InputError(f"{path} is not a .trs file: its header lacks the number or type of the samples")
        if numbers[_CODING] not in _CODINGS:
            raise InputError(f"{path}: unknown sample coding {numbers[_CODING]:#x}")
        self.n_traces, self.n_samples = numbers[_N_TRACES], numbers[_N_SAMPLES]
        self.dtype = np.dtype(_CODINGS[numbers[_CODING]])
        self._start = self._file.tell()
        self._find_fields(tags, numbers)
        self._stride = self._samples_at + self.n_samples * self.dtype.itemsize
        self._check_size(size - self._start)
        self._find_attributes(tags)

    def _read_header(self, size: int) -> dict[int, bytes]:
        """Tags that we do not know are kept like the others, and never looked at."""
        tags = {}
        for _ in range(_MAX_TAGS):
            entry = self._file.read(2)
            if len(entry) < 2:
                break
            tag, length = entry
            if length & 0x80:
                length = int.from_bytes(self._file.read(length & 0x7F), "little")
            if length > min(size - self._file.tell(), 64 << 20):
                break
            tags[tag] = self._file.read(length)
            if tag == _END:
                return tags
        raise InputError(f"{self.path} is truncated, or not a .trs file: its header has no end")

    def _find_fields(self, tags: dict[int, bytes], numbers: dict[int, int]) -> None:
        title, data = numbers.get(_TITLE_BYTES, 0), numbers.get(_DATA_BYTES, 0)
        parts = {}
        if tags.get(_DEFINITIONS):
            stream = io.BytesIO(tags[_DEFINITIONS])
            for _ in range(_short(stream)):
                name = decode_text(stream.read(_short(stream)))
                parts[name] = _Part(*struct.unpack("<BHH", stream.read(5)))
        if unknown := [name for name, part in parts.items() if part.type not in _TYPES]:
            self.warnings.append(f"of an unknown type, and so left out: the fields {listing(unknown)}")
            parts = {name: part for name, part in parts.items() if name not in unknown}
        if not parts:
            parts["LEGACY_DATA"] = _Part(_BYTE, data, 0)
            for name, (offset, length) in _DATA_PARTS.items():
                if numbers.get(offset, 0) + numbers.get(length, 0) <= data:
                    parts[name] = _Part(_BYTE, numbers.get(length, 0), numbers.get(offset, 0))
        self._parts = {}
        for name, part in parts.items():
            if part.offset + part.size > data:
                raise InputError(
                    f"{self.path}: the field {name} lies outside the {data} data bytes of a trace"
                )
            if part.length:
                self._parts[name] = part._replace(offset=title + part.offset)
        if title:
            self._parts.setdefault(_TITLE, _Part(_STRING, title, 0))
        self.fields = tuple(self._parts)
        self._samples_at = title + data

    def _check_size(self, held: int) -> None:
        extra = held - self.n_traces * self._stride
        claim = f"its header claims {self.n_traces} x {self.n_samples} samples"
        if extra < 0:
            raise InputError(
                f"{self.path} is truncated: {claim}, but it ends in trace {held // self._stride}"
            )
        if extra and (not self._stride or extra % self._stride):
            raise InputError(f"{self.path} is damaged: {claim}, which leaves {extra:,} bytes over")
        if extra:
            self.warnings.append(
                f"{claim}, so {extra // self._stride} further traces in the file are left out"
            )

    def _find_attributes(self, tags: dict[int, bytes]) -> None:
        self.attributes = {name: decode_text(tags[tag]) for tag, name in _TEXT_TAGS.items() if tags.get(tag)}
        for tag, name in _FLOAT_TAGS.items():
            if len(tags.get(tag, b"")) == 4:
                (self.attributes[name],) = struct.unpack("<f", tags[tag])
        stream = io.BytesIO(tags.get(_SET_PARAMETERS, b""))
        for _ in range(_short(stream)):
            name, kind = decode_text(stream.read(_short(stream))), stream.read(1)
            if not kind or kind[0] not in _TYPES:
                break  # its size is unknown, so the rest cannot be found
            part = _Part(kind[0], _short(stream), 0)
            raw = stream.read(part.size)
            if name == ATTRIBUTES:
                self.attributes |= unpack_attributes(raw.decode(), self.path)
            elif part.type in (_STRING, _BYTE):
                self.attributes[name] = decode_text(raw) if part.type == _STRING else raw.hex()
            else:
                values = np.frombuffer(raw, _TYPES[part.type]).tolist()
                self.attributes[name] = values[0] if len(values) == 1 else values

    def _read(self, rows: slice, columns: slice) -> Array:
        width = self.dtype.itemsize
        first, size = self._samples_at + columns.start * width, (columns.stop - columns.start) * width
        return read_records(self._file, self._start, self._stride, rows, first, size).view(
            self.dtype.newbyteorder("<")
        )

    def _field(self, name: str, rows: slice) -> Array:
        part = self._parts[name]
        raw = read_records(self._file, self._start, self._stride, rows, part.offset, part.size)
        if part.type == _STRING:
            return np.array([decode_text(row.tobytes()).rstrip(" ") for row in raw])
        values = raw != 0 if _TYPES[part.type] == "?" else raw.view(_TYPES[part.type])
        return values[:, 0] if part.length == 1 else values


def _short(stream: IO[bytes]) -> int:
    return int.from_bytes(stream.read(2), "little")


def write_trs(export: Export, path: Path) -> None:
    source = export.source
    if max(source.n_traces, source.n_samples) >= 1 << 31:
        raise InputError(f"{source.path} is too large for a .trs file")
    coding = _choose_coding(export)
    dtype = np.dtype(_CODINGS[coding]).newbyteorder("<")
    title, parts = _lay_out(export)
    data = sum(part.size for part in parts.values())
    tags = {
        _N_TRACES: struct.pack("<I", source.n_traces),
        _N_SAMPLES: struct.pack("<I", source.n_samples),
        _CODING: bytes([coding]),
        _DATA_BYTES: struct.pack("<H", data),
        _TITLE_BYTES: bytes([title]),
        _VERSION: b"\2",
        **_attribute_tags(export),
        _DEFINITIONS: struct.pack("<H", len(parts))
        + b"".join(_name(name) + struct.pack("<BHH", *part) for name, part in parts.items()),
        _END: b"",
    }
    layout = ({_TITLE: _Part(_STRING, title, 0)} if title else {}) | parts
    with path.open("wb") as file:
        for tag, value in tags.items():
            length = bytes([len(value)]) if len(value) < 0x80 else b"\x84" + struct.pack("<I", len(value))
            file.write(bytes([tag]) + length + value)
        for start, batch in export.batches():
            pieces = [_encode(export.rows(name, start, len(batch)), part) for name, part in layout.items()]
            file.write(np.hstack([*pieces, batch.astype(dtype).view(np.uint8)]).data)


def _choose_coding(export: Export) -> int:
    """The smallest coding that keeps every value. The format has no unsigned or 64-bit samples."""
    source = export.source
    for coding, name in _CODINGS.items():
        if name == source.dtype.name:
            return coding
    codings = [0x14] if source.dtype.kind == "f" else [0x02, 0x04]
    for start, batch in source.batches():
        while True:
            with np.errstate(over="ignore"):
                changed = (batch.astype(_CODINGS[codings[0]]) != batch) & ~np.isnan(batch)
            if not changed.any():
                break
            if len(codings) > 1:
                del codings[0]
            elif export.lossy:
                export.warnings.append(f"the {source.dtype} samples were rounded to float32")
                return 0x14
            else:
                row, sample = np.argwhere(changed)[0]
                raise InputError(
                    f"{source.locate(start + int(row))}, sample {sample}: a .trs file cannot hold "
                    f"{batch[row, sample]} exactly; choose another format, or round to float32 with --lossy"
                )
    if source.dtype.name != _CODINGS[codings[0]]:
        export.warnings.append(
            f".trs has no {source.dtype}: the same values were written as {_CODINGS[codings[0]]}"
        )
    return codings[0]


def _lay_out(export: Export) -> tuple[int, dict[str, _Part]]:
    title, offset, parts, left_out = 0, 0, {}, []
    for name in export.fields:
        first = export.rows(name, 0, 1)
        if first.dtype.kind == "U":
            longest = max(np.char.encode(rows, "utf-8").itemsize for rows in export.field_batches(name))
            if name == _TITLE and first.ndim == 1 and longest <= 0xFF:
                title = longest
                continue
            part = _Part(_STRING, longest, offset) if first.size == 1 else None
        else:
            fitting = (code for code, kind in _TYPES.items() if _holds(np.dtype(kind), first.dtype))
            part = next((_Part(code, first.size, offset) for code in fitting), None)
        if part and offset + part.size <= _MAX_LENGTH:
            parts[name] = part
            offset += part.size
        else:
            left_out.append(name)
    if left_out:
        export.warnings.append(f"a .trs file has no room or no type for the fields {listing(left_out)}")
    return title, parts


def _holds(target: np.dtype[Any], dtype: np.dtype[Any]) -> bool:
    return (target.kind == "f") == (dtype.kind == "f") and np.can_cast(dtype, target)


def _attribute_tags(export: Export) -> dict[int, bytes]:
    attributes = export.attributes
    tags = {tag: str(attributes[name]).encode() for tag, name in _TEXT_TAGS.items() if attributes.get(name)}
    for tag, name in _FLOAT_TAGS.items():
        if isinstance(value := attributes.get(name), float) and math.fabs(value) < 1e38:
            tags[tag] = struct.pack("<f", value)
    packed = pack_attributes(attributes).encode()
    if len(packed) <= _MAX_LENGTH:
        tags[_SET_PARAMETERS] = (
            b"\1\0" + _name(ATTRIBUTES) + struct.pack("<BH", _STRING, len(packed)) + packed
        )
    else:
        export.warnings.append("a .trs file has no room for the set's attributes")
    return tags


def _name(name: str) -> bytes:
    return struct.pack("<H", len(name.encode())) + name.encode()


def _encode(values: Array, part: _Part) -> Array:
    if part.type == _STRING:
        values = np.char.encode(values, "utf-8").astype(f"S{part.length}")
    else:
        values = values.astype(_TYPES[part.type])
    return values.reshape(len(values), -1).view(np.uint8)
