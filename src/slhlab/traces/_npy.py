"""NumPy's .npy arrays, in a file or inside a zip archive, read piece by piece."""

import copy
import io
import math
import os
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from slhlab.errors import InputError
from slhlab.traces._base import ATTRIBUTES, LABELS, Array, escape_name, listing, pack_attributes, reading
from slhlab.traces._export import Export
from slhlab.traces._limits import FREE_BYTES, MAX_LABEL_BYTES, too_wide, unfounded

MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 10_012
_BLOCK_BYTES = 1 << 20
_SEEK_BYTES = 16 << 10  # a gap shorter than this is cheaper to read than to skip


class PickledError(InputError):
    """The array holds Python objects, and loading those can run any code."""


def read_records(file: IO[bytes], start: int, stride: int, rows: slice, first: int, size: int) -> Array:
    """Return `size` bytes, from byte `first` on, of each of some records that lie `stride` apart.

    This reads and does not map, since mapped pages count as the process's memory.
    """
    out = np.empty((rows.stop - rows.start, size), np.uint8)
    if size == stride:
        file.seek(start + rows.start * stride)
        _fill(file, out)
    elif stride - size > _SEEK_BYTES:
        for row, target in enumerate(out, rows.start):
            file.seek(start + row * stride + first)
            _fill(file, target)
    else:
        file.seek(start + rows.start * stride)
        block = np.empty((min(len(out), max(1, _BLOCK_BYTES // stride)), stride), np.uint8)
        for row in range(0, len(out), len(block)):
            part = block[: len(out) - row]
            _fill(file, part)
            out[row : row + len(part)] = part[:, first : first + size]
    return out


def _fill(file: Any, target: Array) -> None:
    if file.readinto(target.reshape(-1).data) != target.size:
        raise EOFError("the file ends early")


class NpyArray:
    """The header of an .npy array, checked against its size, and reads of its rows."""

    def __init__(self, file: IO[bytes], size: int, name: str, stored: int | None = None) -> None:
        self._file, self._name = file, name
        self._record: tuple[int, int] | None = None  # a member's offset, and the size of its record
        with reading(name), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # NumPy remarks on the headers that Python 2 wrote
            # NumPy would read as much as a header claims, up to 4 GiB, before it refuses a long one.
            head = io.BytesIO(file.read(_MAX_HEADER_BYTES))
            if npy_format.read_magic(head) == (1, 0):
                header = npy_format.read_array_header_1_0(head)
            else:
                header = npy_format.read_array_header_2_0(head)
        self.shape: tuple[int, ...] = header[0]
        self.dtype: np.dtype[Any] = header[2]
        self._transposed = header[1] and len(self.shape) > 1
        self._start = head.tell()
        if self.dtype.hasobject:
            raise PickledError(
                f"{name} holds pickled objects (such as rows of unequal length), which slhlab never loads"
            )
        if min(self.shape, default=0) < 0:
            raise InputError(f"{name}: the header claims the shape {self.shape}")
        needed, held = math.prod(self.shape) * self.dtype.itemsize, size - self._start
        self.spare_bytes = held - needed
        if held < needed:
            place = ""
            if len(self.shape) > 1 and not self._transposed:
                place = f", and ends in trace {held // (needed // self.shape[0])}"
            raise InputError(
                f"{name} is truncated: its header claims {' x '.join(map(str, self.shape))} {self.dtype}, "
                f"but it holds {held:,} of those {needed:,} bytes{place}"
            )
        if excess := unfounded(name, self.shape, self.dtype.itemsize, size if stored is None else stored):
            raise InputError(excess)

    @classmethod
    def open(cls, path: Path, resources: ExitStack) -> "NpyArray":
        file = resources.enter_context(path.open("rb"))
        return cls(file, os.fstat(file.fileno()).st_size, str(path))

    @classmethod
    def open_member(cls, archive: zipfile.ZipFile, member: str, resources: ExitStack) -> "NpyArray":
        name, entry = f"{archive.filename}:{member}", archive.getinfo(member)
        stored = min(entry.compress_size, os.stat(str(archive.filename)).st_size)
        return cls(resources.enter_context(archive.open(member)), entry.file_size, name, stored)

    def members(self) -> dict[str, "NpyArray"]:
        """Each member of a list of records, as an array of its own."""
        members = {}
        for name in self.dtype.names or () if len(self.shape) == 1 else ():
            assert self.dtype.fields
            dtype, offset = self.dtype.fields[name][:2]
            member = members[name] = copy.copy(self)
            member.shape, member.dtype = (*self.shape, *dtype.shape), dtype.base
            member._record = (offset, self.dtype.itemsize)
        return members

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Array:
        """Take `[a:b]`, or `[a:b, c:d]` of a matrix, with bounds that are given and in range."""
        width = math.prod(self.shape[1:])
        rows, columns = key if isinstance(key, tuple) else (key, slice(0, width))
        outer, inner, length = (columns, rows, self.shape[0]) if self._transposed else (rows, columns, width)
        item = self.dtype.itemsize
        size = (inner.stop - inner.start) * item
        offset, stride = self._record or (0, length * item)
        values = read_records(self._file, self._start, stride, outer, offset + inner.start * item, size)
        values = values.view(self.dtype).T if self._transposed else values.view(self.dtype)
        if isinstance(key, tuple):
            return values
        return values.reshape((len(values), *self.shape[1:]), order="F" if self._transposed else "C")

    def load(self) -> Array:
        """All of a small array, or of one with a little for each trace."""
        if not self.shape and self.dtype.itemsize > FREE_BYTES:
            raise InputError(f"{self._name} claims one value of {self.dtype.itemsize:,} bytes, over 64 MiB")
        if self.shape[:1] > (1,) and (excess := too_wide(self._name, self, MAX_LABEL_BYTES)):
            raise InputError(excess)
        if not math.prod(self.shape) * self.dtype.itemsize:
            return np.empty(self.shape, self.dtype)
        return self[0 : self.shape[0]] if self.shape else self[0:1].reshape(())


def write_array(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], parts: Iterable[Array]
) -> None:
    header = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(file, header)
    for part in parts:
        file.write(np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8).data)


def write_samples(file: IO[bytes], export: Export) -> None:
    source = export.source
    write_array(
        file, (source.n_traces, source.n_samples), source.dtype, (part for _, part in export.batches())
    )


def write_field(file: IO[bytes], export: Export, name: str) -> None:
    dtype, row = export.layout(name)
    write_array(file, (export.source.n_traces, *row), dtype, export.field_batches(name))


def write_npy(export: Export, path: Path) -> None:
    with path.open("wb") as file:
        write_samples(file, export)
    if LABELS in export.fields:
        with path.with_suffix(".labels.npy").open("wb") as file:
            write_field(file, export, LABELS)
    if others := [name for name in export.fields if name != LABELS]:
        export.warnings.append(f"an .npy file has no room for the fields {listing(others)}; .npz has")


def write_npz(export: Export, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open("traces.npy", "w", force_zip64=True) as file:
            write_samples(file, export)
        for name in export.fields:
            folder = "metadata/" if name in ("traces", ATTRIBUTES) else ""
            with archive.open(f"{folder}{escape_name(name)}.npy", "w", force_zip64=True) as file:
                write_field(file, export, name)
        with archive.open(f"{ATTRIBUTES}.npy", "w") as file:
            np.save(file, pack_attributes(export.attributes))
