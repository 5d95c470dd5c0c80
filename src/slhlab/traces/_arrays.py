"""Sets that are a bag of named arrays: .npy, .npz, HDF5 and other people's Zarr."""

import math
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._base import (
    ATTRIBUTES,
    Array,
    ReadOptions,
    TraceSet,
    decode_text,
    listing,
    natural_order,
    sample_dtype,
    unpack_attributes,
)
from slhlab.traces._limits import too_wide, unfounded
from slhlab.traces._npy import NpyArray, PickledError

_USUAL_NAME = re.compile(r"traces?|samples|waves?|waveforms?|leakages?", re.IGNORECASE)
_LIKELY_NAME = re.compile(r"trace|sample|wave|power|leak", re.IGNORECASE)
_METADATA_NAME = re.compile(
    r"meta|label|class|group|plain|cipher|text|key|mask|nonce|seed|input|output|\b[pc]ts?\b|\btime\b",
    re.IGNORECASE,
)

FieldReader = Callable[[slice], Array]
Check = Callable[[str], str | None]
"""Says why the array of this name claims more than its file bears out, if it does."""


AXIS = re.compile(r"(?:(.+):)?(rows|columns)")
"""A channel that says along which axis a matrix, perhaps a named one, holds its traces."""


class Transposed:
    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape, self.dtype = array.shape[::-1], array.dtype
        self.chunks = (getattr(array, "chunks", None) or ())[::-1]

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Array:
        rows, columns = key if isinstance(key, tuple) else (key, slice(0, self.shape[1]))
        values: Array = self.array[columns, rows]
        return values.T


class ArraySet(TraceSet):
    """One of the arrays holds the traces. Its neighbours with a row for each trace are the fields.

    An array is anything with `shape`, `dtype` and slicing.
    """

    def __init__(
        self,
        path: Path,
        format: str,
        arrays: Mapping[str, Any],
        channel: str | None,
        check: Check | None = None,
    ) -> None:
        super().__init__(path)
        self.format = format
        self._check = check or (lambda name: None)
        if channel not in arrays and (asked := AXIS.fullmatch(channel or "")):
            channel = asked[1]
            name = choose_traces(arrays, channel, path)[0]
            if asked[2] == "columns" and len(arrays[name].shape) == 2:
                arrays = {**arrays, name: Transposed(arrays[name])}
        self._arrange(arrays, channel)

    def _arrange(self, arrays: Mapping[str, Any], channel: str | None) -> None:
        names = choose_traces(arrays, channel, self.path)
        if excess := next(filter(None, map(self._check, names)), None):
            raise InputError(f"{self.path}: {excess}")
        self.name = names[0]
        self.array = arrays[self.name]
        self._one_by_one: Sequence[Any] | None = None
        if len(names) > 1 or len(self.array.shape) == 1:
            # An HDF5 array of variable-length rows is itself a sequence of traces.
            self._one_by_one = self.array if self.array.dtype.hasobject else [arrays[name] for name in names]
            first = self._one_by_one[0]
            self.n_traces, self.n_samples, dtype = len(self._one_by_one), first.shape[0], first.dtype
        else:
            (self.n_traces, self.n_samples), dtype = self.array.shape[:2], self.array.dtype
            self._chunk_rows = (getattr(self.array, "chunks", None) or (1,))[0]
        self.dtype = sample_dtype(dtype, self.path)

        self._readers: dict[str, FieldReader] = {}
        self._refused: dict[str, str] = {}
        parent = self.name[: self.name.rfind("/") + 1]
        for name in filter((arrays.keys() - names).__contains__, arrays):
            if name.startswith(parent) or name.startswith("metadata/") or "/" not in name:
                own = unquote(name.removeprefix(parent).removeprefix("metadata/"))
                self._adopt(own, arrays[name], channel, self._check(name))
        self.fields = tuple(self._readers)

    def _adopt(self, name: str, array: Any, channel: str | None, excess: str | None) -> None:
        if not array.shape:
            if array.dtype.kind in "biufU" and isinstance(array, NpyArray):
                self.attributes[name] = array.load().item()
        elif array.shape[0] != self.n_traces:
            if _METADATA_NAME.search(name):
                self.warnings.append(f"{name} has {array.shape[0]} rows for {self.n_traces} traces: left out")
        elif self._is_field(name, array):
            if excess := too_wide(name, array) or excess:
                self._refused[name] = excess
                self.warnings.append(f"{excess}: left out")
                return
            for member in array.dtype.names or [None]:
                label = name if member is None else member if name == "metadata" else f"{name}.{member}"
                if reader := field_reader(array, member):
                    self._readers[label] = reader
                else:
                    self.warnings.append(f"{label} holds neither numbers nor text: left out")
        elif self.n_traces and channel is None:
            self.warnings.append(f"read {self.name}, and not {name} of the same shape; --channel picks that")

    def _is_field(self, name: str, array: Any) -> bool:
        """An array as wide as the traces is more likely a second channel."""
        wide = math.prod(array.shape[1:]) > 64 and array.shape[1:] == self.array.shape[1:]
        return self.n_traces > 0 and (not wide or _METADATA_NAME.search(name) is not None)

    def _read(self, rows: slice, columns: slice) -> Array:
        if self._one_by_one is None:
            return np.asarray(self.array[rows, columns]).reshape(rows.stop - rows.start, -1)
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        for index, target in enumerate(out, rows.start):
            trace = self._one_by_one[index]
            if (trace.shape[0], sample_dtype(trace.dtype, self.path)) != (self.n_samples, self.dtype):
                raise InputError(
                    f"{self.locate(index)} has {trace.shape[0]} samples of {trace.dtype}, "
                    f"but trace 0 has {self.n_samples} of {self.dtype}"
                )
            target[:] = trace[columns]
        return out

    def _field(self, name: str, rows: slice) -> Array:
        return self._readers[name](rows)

    def field(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        if name in self._refused:
            raise InputError(f"{self.path}: {self._refused[name]}")
        return super().field(name, start, stop)


def field_reader(array: Any, member: str | None = None) -> FieldReader | None:
    """Read an array, or one member of its records, as numbers or text. None if it is neither."""

    def raw(rows: slice) -> Array:
        return np.asarray(array[rows] if member is None else array[rows][member])

    def as_text(rows: slice) -> Array:
        values = raw(rows)
        texts = [decode_text(item) if isinstance(item, bytes) else item for item in values.ravel().tolist()]
        return np.array(texts, str).reshape(values.shape)

    def as_bytes(rows: slice) -> Array:
        values = np.ascontiguousarray(raw(rows))
        return values.reshape(len(values), -1).view(np.uint8)

    if 0 in array.shape or not array.dtype.itemsize:
        return None
    kind = (array.dtype if member is None else array.dtype[member]).base.kind
    if kind in "biufU":
        return raw
    first = raw(slice(0, min(array.shape[0], 256))).ravel().tolist()
    if kind == "V" or (kind == "S" and not all(decode_text(item).isprintable() for item in first)):
        return as_bytes
    return as_text if all(isinstance(item, bytes | str) for item in first) else None


def choose_traces(arrays: Mapping[str, Any], channel: str | None, path: Path) -> list[str]:
    """The name of the array of traces, or the names of one array for each trace."""
    usable = {
        name: array
        for name, array in arrays.items()
        if array.shape and math.prod(array.shape[2:]) == 1 and _holds_numbers(array.dtype)
    }
    everything = listing(f"{name} {tuple(array.shape)} {array.dtype}" for name, array in arrays.items())
    if channel is not None:
        wanted = channel.strip("/")
        if wanted in usable:
            return [wanted]
        usable = {name: array for name, array in usable.items() if f"/{wanted}/" in f"/{name}/"}
        if not usable:
            raise InputError(f"{path} has no array of traces named {channel!r}; it has {everything}")
    elif not any(map(_is_named_as_traces, usable)):
        # The plaintexts beside them must not pass for the traces.
        for name, array in arrays.items():
            if len(array.shape) > 1 and _is_named_as_traces(name):
                raise InputError(
                    f"{path}: {name} has the shape {tuple(array.shape)} and the type {array.dtype}, but "
                    "traces must be a (traces, samples) array of real numbers; --channel picks another array"
                )
    if not usable:
        raise InputError(
            f"{path} has no (traces, samples) array of numbers; it has {everything or 'nothing'}"
        )
    if len(usable) == 1:
        return list(usable)
    names = [name for name in usable if not _METADATA_NAME.search(name)]
    matrices = [name for name in names if len(usable[name].shape) > 1]
    for candidates in (
        [name for name in usable if name == "traces"],
        [name for name in usable if _USUAL_NAME.fullmatch(name.rpartition("/")[2])],
        [name for name in matrices if _LIKELY_NAME.search(name)],
        matrices,
        names,
    ):
        if len(candidates) == 1:
            return candidates
        if candidates:
            break
    numbered = {re.sub(r"[0-9]+$", "#", name) for name in candidates}
    if (
        len(numbered) == 1
        and not matrices
        and not re.search(r"ch(an(nel)?)?[ _]?#", min(numbered), re.IGNORECASE)
    ):
        return sorted(candidates, key=natural_order)
    raise InputError(f"{path} holds several arrays: choose the traces with --channel, from {everything}")


def is_named_as_metadata(name: str) -> bool:
    """Something with a row for each trace. A time axis has one for each sample."""
    return _METADATA_NAME.search(name) is not None and "time" not in name.lower()


def _is_named_as_traces(name: str) -> bool:
    own = name.rpartition("/")[2]
    return _LIKELY_NAME.search(own) is not None and not _METADATA_NAME.search(own)


def _holds_numbers(dtype: np.dtype[Any]) -> bool:
    metadata: Mapping[str, Any] = dtype.metadata or dict[str, Any]()  # h5py notes variable-length rows here
    return dtype.kind in "iuf" or isinstance(metadata.get("vlen"), np.dtype)


def open_npy(path: Path, options: ReadOptions, resources: ExitStack) -> TraceSet:
    array = NpyArray.open(path, resources)
    return ArraySet(path, "npy", array.members() or {"traces": array}, options.channel)


def are_one_bag(files: Sequence[Path]) -> bool:
    """Whether one of these .npy files holds all the traces, and the others their metadata."""
    names = [file.stem for file in files if not _METADATA_NAME.search(file.stem)]
    return len(files) <= 32 and (len(names) == 1 or [*filter(_is_named_as_traces, names)] == ["traces"])


def open_npy_files(path: Path, files: Sequence[Path], options: ReadOptions, resources: ExitStack) -> TraceSet:
    """A folder such as traces.npy, textin.npy and key.npy."""
    openers = {file.stem: lambda file=file: NpyArray.open(file, resources) for file in files}
    return _open_npy_bag(path, "npy", openers, options)


def open_npz(path: Path, archive: zipfile.ZipFile, options: ReadOptions, resources: ExitStack) -> TraceSet:
    openers = {
        member.removesuffix(".npy"): lambda member=member: NpyArray.open_member(archive, member, resources)
        for member in archive.namelist()
        if member.endswith(".npy") and not member.startswith("__MACOSX/")
    }
    return _open_npy_bag(path, "npz", openers, options)


def _open_npy_bag(
    path: Path, format: str, openers: Mapping[str, Callable[..., NpyArray]], options: ReadOptions
) -> TraceSet:
    arrays, pickled = {}, []
    for name, opener in openers.items():
        try:
            arrays[name] = opener()
        except PickledError:
            # If these may be the traces, another array must not quietly take their place.
            doubtful = _LIKELY_NAME.search(name) or not (arrays or _METADATA_NAME.search(name))
            chosen = options.channel or ("traces" if "traces" in openers else None)
            if name == chosen or (doubtful and not chosen):
                raise
            pickled.append(name)
    traces = ArraySet(path, format, arrays, options.channel)
    if ATTRIBUTES in traces.attributes:
        traces.attributes = unpack_attributes(traces.attributes[ATTRIBUTES], path)
    if pickled:
        traces.warnings.append(f"pickled, and so not loaded: {listing(pickled)}")
    return traces


def open_foreign_zarr(path: Path, options: ReadOptions) -> TraceSet:
    import zarr  # slow to import, and our own store does without it

    root = zarr.open(str(path), mode="r")
    nodes = dict(root.members(max_depth=None)) if isinstance(root, zarr.Group) else {"traces": root}
    arrays = {name: node for name, node in sorted(nodes.items()) if isinstance(node, zarr.Array)}
    for name, array in arrays.items():
        # Zarr version 2 allows the pickle codec, and older releases of numcodecs run it without asking.
        codecs = (*array.filters, *array.compressors)
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
            raise PickledError(f"{path}: {name} is stored as a pickle, which slhlab never loads")

    def check(name: str) -> str | None:
        array = arrays[name]
        sizes = [file.stat().st_size for file in (path / array.path).rglob("[0-9]*") if file.is_file()]
        sizes += [file.stat().st_size for file in (path / array.path).glob("c.*")]
        written = len(sizes) * math.prod(array.shards or array.chunks) / max(1, math.prod(array.shape))
        held = tuple(map(max, array.shape, array.chunks))  # a chunk is unpacked whole
        return unfounded(
            name, held if all(array.shape) else array.shape, array.dtype.itemsize, sum(sizes), written
        )

    traces = ArraySet(path, "zarr", arrays, options.channel, check)
    traces.attributes |= root.attrs.asdict()
    return traces
