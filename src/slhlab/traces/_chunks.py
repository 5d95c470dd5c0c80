"""Zarr version 3 arrays that grow by rows.

The files are ordinary Zarr. We handle them here because the zarr package does not sync what it writes,
and reads a lost chunk as zeros; a lab's evidence can afford neither.

A chunk's own checksum fits it under any name, so an array's attributes also list a checksum for each place.
That of a full chunk is the one it ends with. The last chunk may have grown since the list was written, so its
entry covers only the values of the rows that were counted.
"""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc, VLenUTF8

from slhlab._files import to_json, write_bytes
from slhlab.errors import InputError
from slhlab.traces._base import Array

METADATA = "zarr.json"
_TEXT = "string"
_CHECKSUMS = "slhlab_checksums_v1"
_MAX_CHUNK_ITEMS = 1 << 26


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_metadata(folder: Path, node_type: str, **entries: Any) -> None:
    folder.mkdir(exist_ok=True)
    document = {"zarr_format": 3, "node_type": node_type, **entries}
    write_bytes(folder / METADATA, to_json(document).encode() + b"\n")
    sync_folder(folder)


def data_type(values: Array) -> str:
    return _TEXT if values.dtype.kind == "U" else values.dtype.name


@dataclass
class ChunkedArray:
    """An array that is cut along its first axis and, if `chunk` says so, along its second."""

    folder: Path
    data_type: str
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    attributes: dict[str, Any]
    checksums: bytearray = field(default_factory=bytearray)  # four bytes a chunk, row by row; or none at all
    _latest: tuple[tuple[int, int], Array] | None = None  # so that reading trace by trace stays cheap

    @classmethod
    def load(cls, folder: Path) -> "ChunkedArray":
        document = json.loads((folder / METADATA).read_bytes())
        shape = tuple(map(int, document["shape"]))
        chunk = tuple(map(int, document["chunk_grid"]["configuration"]["chunk_shape"]))
        array = cls(folder, document["data_type"], shape, chunk, document["attributes"])
        if (
            len(shape) != len(chunk)
            or min(shape) < 0
            or min(chunk) < 1
            or math.prod(chunk) > _MAX_CHUNK_ITEMS
            or (chunk[0] > 1 and chunk[1:] != shape[1:])
            or document["codecs"] != array._codecs()
        ):
            raise InputError(f"{folder / METADATA}: not a layout that slhlab writes")
        if shape[0]:  # a count that the files do not bear out is refused before anything is allocated
            array._existing_file((shape[0] - 1) // chunk[0], array._n_columns - 1)
        listed = array.attributes.pop(_CHECKSUMS, {})
        if listed.get("rows") == shape[0]:  # a release that knows no list may have added rows since
            array.checksums = bytearray.fromhex(listed["crc32c"])
        return array

    def save(self) -> None:
        write_metadata(
            self.folder,
            "array",
            shape=self.shape,
            data_type=self.data_type,
            chunk_grid={"name": "regular", "configuration": {"chunk_shape": self.chunk}},
            chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
            fill_value={_TEXT: "", "bool": False}.get(self.data_type, 0),
            codecs=self._codecs(),
            attributes=self.attributes
            | {_CHECKSUMS: {"rows": self.shape[0], "crc32c": self.checksums.hex()}},
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object) if self.data_type == _TEXT else np.dtype(self.data_type).newbyteorder("<")

    def read(self, rows: slice, columns: slice | None = None) -> Array:
        height = self.chunk[0]
        if columns is None:
            columns = slice(0, self.shape[1] if len(self.shape) > 1 else 1)
        width = self.chunk[1] if len(self.shape) > 1 else 1
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start, *self.shape[2:]), self.dtype)
        for row, from_rows, to_rows in _pieces(rows, height):
            for column, from_columns, to_columns in _pieces(columns, width):
                if self._latest is None or self._latest[0] != (row, column):
                    self._latest = ((row, column), self._load_chunk(row, column))
                chunk = self._latest[1].reshape(height, width, *self.shape[2:])
                out[to_rows, to_columns] = chunk[from_rows, from_columns]
        return out if len(self.shape) > 1 else out[:, 0]

    def loss(self) -> str | None:
        """Says which chunk is the first that is missing, if any is."""
        present = set(os.listdir(self.folder))
        lost = next((at for at in self._places(self.shape[0]) if self._name(*at) not in present), None)
        return self._missing(*lost) if lost else None

    def reopen(self, n_rows: int) -> Array:
        """Make sure of each chunk's place, keep `n_rows` rows, and return those of a last, unfilled chunk."""
        whole = n_rows - n_rows % self.chunk[0]
        found = bytearray()
        for row, column in self._places(whole):
            with self._existing_file(row, column).open("rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - 4))
                found += file.read().ljust(4)
            if self.checksums and found[-4:] != self.checksums[self._entry(row, column)]:
                self._load_chunk(row, column)
        rest = self.read(slice(whole, n_rows))
        self.checksums = found + (self._checksum_of(rest) if len(rest) else b"")
        return rest

    def write_band(self, row: int, band: Array, held: int) -> None:
        """Replace the last row of chunks. `band` has a chunk's height, of which `held` rows count."""
        self.folder.mkdir(exist_ok=True)
        for column in range(self._n_columns):
            part = band
            if self._n_columns > 1:
                part = np.zeros(self.chunk, self.dtype)  # Zarr stores edge chunks at full size
                cut = band[:, column * self.chunk[1] : (column + 1) * self.chunk[1]]
                part[:, : cut.shape[1]] = cut
            packed = Blosc("lz4", 5, Blosc.SHUFFLE).encode(self._plain(part))
            own = _checksum(packed)
            write_bytes(self._file(row, column), packed + own)
            listed = own if held == len(band) else self._checksum_of(part[:held])
            self.checksums[self._entry(row, column).start :] = listed

    def _plain(self, values: Array) -> Any:
        return VLenUTF8().encode(values) if self.data_type == _TEXT else values

    def _checksum_of(self, values: Array) -> bytes:
        return _checksum(bytes(memoryview(self._plain(values))))

    def _entry(self, row: int, column: int) -> slice:
        at = 4 * (row * self._n_columns + column)
        return slice(at, at + 4)

    def _places(self, n_rows: int) -> Iterator[tuple[int, int]]:
        return (divmod(i, self._n_columns) for i in range(-(-n_rows // self.chunk[0]) * self._n_columns))

    @property
    def _n_columns(self) -> int:
        return -(-self.shape[1] // self.chunk[1]) if len(self.shape) > 1 else 1

    def _codecs(self) -> list[dict[str, Any]]:
        text = self.data_type == _TEXT
        blosc = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "blocksize": 0}
        return [
            {"name": "vlen-utf8", "configuration": {}}
            if text
            else {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": blosc | {"typesize": 1 if text else self.dtype.itemsize}},
            {"name": "crc32c"},
        ]

    def _name(self, row: int, column: int) -> str:
        index = (row, column, *[0] * len(self.shape))[: len(self.shape)]
        return ".".join(("c", *map(str, index)))

    def _file(self, row: int, column: int) -> Path:
        return self.folder / self._name(row, column)

    def _missing(self, row: int, column: int) -> str:
        return f"{self._file(row, column)} is missing: the store has lost {self._traces_of(row)}"

    def _existing_file(self, row: int, column: int) -> Path:
        if not (file := self._file(row, column)).is_file():
            raise InputError(self._missing(row, column))
        return file

    def _traces_of(self, row: int) -> str:
        first, last = row * self.chunk[0], min((row + 1) * self.chunk[0], self.shape[0]) - 1
        return f"trace {first}" if first == last else f"traces {first} to {last}"

    def _load_chunk(self, row: int, column: int) -> Array:
        file = self._existing_file(row, column)
        stored = file.read_bytes()
        packed = stored[:-4]
        if not packed or _checksum(packed) != stored[-4:]:
            raise InputError(f"{file} is truncated or damaged: wrong checksum for {self._traces_of(row)}")
        if self.data_type == _TEXT:
            values = np.asarray(VLenUTF8().decode(Blosc().decode(packed))).reshape(self.chunk)
        elif int.from_bytes(packed[4:8], "little") == math.prod(self.chunk) * self.dtype.itemsize:
            values = np.frombuffer(Blosc().decode(packed), self.dtype).reshape(self.chunk)
        else:  # Blosc's header claims another size
            raise self._misplaced(row, column)
        if self.checksums:
            held = self.shape[0] - row * self.chunk[0]
            found = stored[-4:] if held >= self.chunk[0] else self._checksum_of(values[:held])
            if found != self.checksums[self._entry(row, column)]:
                raise self._misplaced(row, column)
        return values

    def _misplaced(self, row: int, column: int) -> InputError:
        return InputError(
            f"{self._file(row, column)} is not the chunk that was written for {self._traces_of(row)}: "
            "it was swapped or replaced"
        )


def _checksum(data: bytes) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")


def _pieces(wanted: slice, size: int) -> list[tuple[int, slice, slice]]:
    """For each chunk that a range touches: its index, the part of it, and where that part goes."""
    pieces = []
    for index in range(wanted.start // size, -(-wanted.stop // size)):
        low, high = max(wanted.start, index * size), min(wanted.stop, (index + 1) * size)
        source = slice(low - index * size, high - index * size)
        pieces.append((index, source, slice(low - wanted.start, high - wanted.start)))
    return pieces


class Appender:
    """Adds rows to a ChunkedArray. A chunk is only ever replaced by one with the same rows and more."""

    def __init__(self, array: ChunkedArray, n_rows: int) -> None:
        self.array = array
        self.n_rows = n_rows
        self._band = np.full((array.chunk[0], *array.shape[1:]), self._blank, array.dtype)
        rest = array.reopen(n_rows)
        self._band[: len(rest)] = rest
        self._unwritten = False
        if array.shape[0] > n_rows:  # a kill left a field ahead of the traces; those rows will be replaced
            self.commit()

    @property
    def _blank(self) -> object:
        return "" if self.array.data_type == _TEXT else 0

    def append(self, rows: Array) -> None:
        height = len(self._band)
        for band, target, source in _pieces(slice(self.n_rows, self.n_rows + len(rows)), height):
            self._band[target] = rows[source]
            self._unwritten = target.stop < height
            if not self._unwritten:
                self.array.write_band(band, self._band, height)
        self.n_rows += len(rows)

    def commit(self) -> None:
        """Put all rows on disk, and only then the count that makes them visible."""
        if self._unwritten:
            band, held = divmod(self.n_rows, len(self._band))
            self._band[held:] = self._blank
            self.array.write_band(band, self._band, held)
            self._unwritten = False
        sync_folder(self.array.folder)
        self.array.shape = (self.n_rows, *self.array.shape[1:])
        self.array.save()
