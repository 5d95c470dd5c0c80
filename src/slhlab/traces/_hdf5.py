"""HDF5: eShard's ETS (/traces and /metadata/<name>), ASCAD, and files of one's own making."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._arrays import ArraySet
from slhlab.traces._base import (
    ATTRIBUTES,
    ReadOptions,
    TraceSet,
    decode_text,
    escape_name,
    pack_attributes,
    unpack_attributes,
)
from slhlab.traces._export import Export
from slhlab.traces._limits import unfounded
from slhlab.traces._matlab import MatlabSet

MAGIC = b"\x89HDF\r\n\x1a\n"


def _h5py(path: Path | str) -> Any:
    try:
        import h5py
    except ImportError:
        raise InputError(f"{path}: HDF5 files need h5py; run: pip install 'slhlab[formats]'") from None
    return h5py


def open_hdf5(path: Path, options: ReadOptions, resources: ExitStack) -> TraceSet:
    h5py = _h5py(path)
    file = resources.enter_context(h5py.File(path, "r"))
    arrays: dict[str, Any] = {}

    def collect(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            arrays[name] = node

    file.visititems(collect)
    matlab = any("MATLAB_class" in dataset.attrs for dataset in arrays.values())
    traces = (MatlabSet if matlab else ArraySet)(
        path, "hdf5", arrays, options.channel, lambda name: _excess(name, arrays[name], path)
    )
    dataset = arrays[traces.name]
    traces._elsewhere = _other_files(dataset, path)
    for node in (file, file.get("metadata", file), dataset):
        for name, value in node.attrs.items():
            if name == ATTRIBUTES:
                traces.attributes |= unpack_attributes(value, path)
            elif (plain := _plain(value)) is not None:
                traces.attributes[name] = plain
    return traces


def _other_files(dataset: Any, path: Path) -> list[Path]:
    """Where a virtual or external dataset keeps its values."""
    names = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    names += [name for name, _, _ in dataset.external or ()]
    files = (path if name == "." else folder / name for name in names for folder in (path.parent, Path()))
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _excess(name: str, dataset: Any, path: Path) -> str | None:
    shape, stored = dataset.shape, min(dataset.id.get_storage_size(), path.stat().st_size)
    written = float(stored > 0)
    if dataset.is_virtual or dataset.external:
        stored, written = sum(file.stat().st_size for file in _other_files(dataset, path)), 1
    elif dataset.chunks and dataset.size:
        written = dataset.id.get_num_chunks() * math.prod(dataset.chunks) / dataset.size
        shape = tuple(map(max, shape, dataset.chunks)) if stored else shape  # a chunk is unpacked whole
    return unfounded(name, shape, dataset.dtype.itemsize, stored, written)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return decode_text(value)
    array = np.asarray(value)
    return array.tolist() if array.dtype.kind in "biufU" and array.size <= 4096 else None


def write_hdf5(export: Export, path: Path) -> None:
    """Write the ETS layout, which is also plain HDF5."""
    h5py, source = _h5py(path.name), export.source
    # Through a Python file, a full disk is an ordinary OSError.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs[ATTRIBUTES] = pack_attributes(export.attributes)
        samples = file.create_dataset("traces", (source.n_traces, source.n_samples), source.dtype)
        for start, batch in export.batches():
            samples[start : start + len(batch)] = batch
        metadata = file.create_group("metadata")
        for name in export.fields:
            first = export.rows(name, 0, 1)
            text = first.dtype.kind == "U"
            shape = (source.n_traces, *first.shape[1:])
            dataset = metadata.create_dataset(
                escape_name(name), shape, h5py.string_dtype() if text else first.dtype
            )
            start = 0
            for part in export.field_batches(name):
                dataset[start : start + len(part)] = part.astype(object) if text else part
                start += len(part)
