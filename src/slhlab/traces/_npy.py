"""NumPy's .npy arrays, in a file or inside a zip archive, read piece by piece."""

import copy
import io
import math
import os
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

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


class _Header(NamedTuple):
    shape: tuple[int, ...]
    transposed: bool
    dtype: np.dtype[Any]

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def stacked(self) -> tuple[int, ...]:
        """Its shape among other arrays in one file. A matrix or a list of records is several rows."""
        is_batch = len(self.shape) > 1 or (self.shape and self.dtype.names)
        return self.shape if is_batch else (1, *self.shape)

    def __str__(self) -> str:
        return f"{' x '.join(map(str, self.shape)) or 'one'} {self.dtype}"


class _Run(NamedTuple):
    """Rows that lie evenly in the file from byte `start` on, with `gap` bytes between them."""

    rows: range
    start: int
    transposed: bool
    gap: int = 0


def _read_header(file: IO[bytes]) -> bytes:
    """NumPy would read as much as a header claims, up to 4 GiB, before it refuses a long one."""
    start = file.read(len(MAGIC) + 2)
    length = file.read(2 if start.endswith(b"\1\0") else 4)
    return start + length + file.read(min(int.from_bytes(length, "little"), _MAX_HEADER_BYTES))


def _parse_header(raw: bytes, name: str) -> _Header:
    with reading(name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy remarks on the headers that Python 2 wrote
        head = io.BytesIO(raw)
        if npy_format.read_magic(head) == (1, 0):
            shape, transposed, dtype = npy_format.read_array_header_1_0(head)
        else:
            shape, transposed, dtype = npy_format.read_array_header_2_0(head)
    if dtype.hasobject:
        raise PickledError(
            f"{name} holds pickled objects (such as rows of unequal length), which slhlab never loads"
        )
    if min(shape, default=0) < 0:
        raise InputError(f"{name}: the header claims the shape {shape}")
    return _Header(shape, transposed and len(shape) > 1, dtype)


class NpyArray:
    """The header of an .npy array, checked against its size, and reads of its rows.

    A file to which `np.save` was called again and again, as FOBOS does for each trace, is one array.

    Attributes:
        is_appended: Whether it is such a file.
    """

    def __init__(self, file: IO[bytes], size: int, name: str, stored: int | None = None) -> None:
        self._file, self._name = file, name
        self._record: tuple[int, int] | None = None  # a member's offset, and the size of its record
        with reading(name):
            raw = _read_header(file)
        header, stored = _parse_header(raw, name), size if stored is None else stored
        self.shape, self.dtype = header.shape, header.dtype
        needed, held = header.n_bytes, size - len(raw)
        if held < needed:
            place = ""
            if len(self.shape) > 1 and not header.transposed:
                place = f", and ends in trace {held // (needed // self.shape[0])}"
            raise InputError(
                f"{name} is truncated: its header claims {header}, "
                f"but it holds {held:,} of those {needed:,} bytes{place}"
            )
        excess = unfounded(name, self.shape, self.dtype.itemsize, stored)
        if excess := excess or unfounded(name, (held,), 1, stored):
            raise InputError(excess)
        self._runs = [_Run(range(self.shape[0] if self.shape else 1), len(raw), header.transposed)]
        self.is_appended = held > needed
        if self.is_appended:
            with reading(name):
                self._runs = self._find_runs(raw, header, size)
            self.shape = (self._runs[-1].rows.stop, *header.stacked[1:])

    def _find_runs(self, raw: bytes, first: _Header, size: int) -> list[_Run]:
        """Walk through every array of the file. They must differ in nothing but their number of rows."""
        runs = [_Run(range(first.stacked[0]), len(raw), first.transposed)]
        header, end = first, len(raw) + first.n_bytes
        while end < size:
            self._file.seek(end)
            before, raw, last = raw, _read_header(self._file), runs[-1]
            row = last.rows.stop
            if not MAGIC.startswith(raw[: len(MAGIC)]):
                raise InputError(
                    f"{self._name} has {size - end:,} bytes after its {row:,} rows, which are no array: "
                    "the file is damaged, or its header counts too few rows"
                )
            if raw != before and end + len(raw) < size:
                header = _parse_header(raw, f"{self._name}, at row {row:,},")
            start, end = end + len(raw), end + len(raw) + header.n_bytes
            if end > size:
                raise InputError(f"{self._name} is truncated: only its first {row:,} rows are complete")
            if raw != before and (
                (len(header.shape), header.stacked[1:], header.dtype)
                != (len(first.shape), first.stacked[1:], first.dtype)
            ):
                raise InputError(
                    f"{self._name} holds arrays that do not fit together: the first is {first}, and the one "
                    f"at row {row:,} is {header}. Give all traces one length, and other data its own file"
                )
            if raw == before and header.stacked[0] == 1 and not header.transposed:
                runs[-1] = _Run(range(last.rows.start, row + 1), last.start, False, len(raw))
            elif header.stacked[0]:
                runs.append(_Run(range(row, row + header.stacked[0]), start, header.transposed))
        return runs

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
        rows, columns = key if isinstance(key, tuple) else (key, slice(0, math.prod(self.shape[1:])))
        first = bisect_right(self._runs, rows.start, key=lambda run: run.rows.start) - 1
        last = bisect_left(self._runs, rows.stop, key=lambda run: run.rows.start)
        parts = []
        for run in self._runs[first : max(last, first + 1)]:
            own = slice(max(0, rows.start - run.rows.start), min(rows.stop, run.rows.stop) - run.rows.start)
            values = self._read(run, own, columns)
            if not isinstance(key, tuple):
                values = values.reshape((len(values), *self.shape[1:]), order="F" if run.transposed else "C")
            parts.append(values)
        return np.concatenate(parts) if parts[1:] else parts[0]

    def _read(self, run: _Run, rows: slice, columns: slice) -> Array:
        width, item = math.prod(self.shape[1:]), self.dtype.itemsize
        outer, inner, length = (columns, rows, len(run.rows)) if run.transposed else (rows, columns, width)
        offset, stride = self._record or (0, length * item)
        # A gap comes before its row, so that the last row's record ends within the file.
        place = (run.gap + offset + inner.start * item, (inner.stop - inner.start) * item)
        values = read_records(self._file, run.start - run.gap, stride + run.gap, outer, *place)
        return values.view(self.dtype).T if run.transposed else values.view(self.dtype)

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
