"""Writes a set in another format."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from slhlab import _guard
from slhlab._privacy import holds_given_key, make_private
from slhlab._progress import progress
from slhlab.errors import InputError
from slhlab.traces._base import TraceSet, listing
from slhlab.traces._chipwhisperer import is_part_of_project, write_project
from slhlab.traces._chunks import sync_folder
from slhlab.traces._export import Export
from slhlab.traces._hdf5 import write_hdf5
from slhlab.traces._npy import write_npy, write_npz
from slhlab.traces._signals import write_signals
from slhlab.traces._store import WAVEFORM_WARNINGS, StoreWriter, is_part_of_store, is_store
from slhlab.traces._trs import write_trs


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote, and a line for each thing that the format could not carry."""

    files: tuple[Path, ...]
    warnings: tuple[str, ...]


def _write_store(export: Export, path: Path) -> None:
    attributes = export.attributes
    # Only a set that was once a store has both.
    ours = all(isinstance(attributes.get(key), dict) for key in ("settings", "provenance"))
    origin = {"converted_from": export.source.path.name, "format": export.source.format}
    settings = attributes.pop("settings") if ours else origin
    provenance = attributes.pop("provenance") if ours else {}
    reserved = ("settings", "provenance", "resumed", "slhlab_store")
    with StoreWriter(path, settings, provenance) as store:
        store.annotate(
            **{f"source_{key}" if key in reserved else key: value for key, value in attributes.items()}
        )
        for start, batch in export.batches():
            store.append(batch, fields={name: export.rows(name, start, len(batch)) for name in export.fields})
        if export.source.signals:
            write_signals(path, export.source.signals)
            store.annotate(**{WAVEFORM_WARNINGS: export.source.warnings})


_WRITERS: dict[str, Callable[[Export, Path], None]] = {
    "": _write_store,
    ".zarr": _write_store,
    ".npy": write_npy,
    ".npz": write_npz,
    ".trs": write_trs,
    ".ets": write_hdf5,
    ".h5": write_hdf5,
    ".hdf5": write_hdf5,
    ".cwp": write_project,
}
_SIGNATURES: dict[object, bytes] = {  # how a file of each format starts
    write_npy: rb"\A\x93NUMPY",
    write_npz: rb"\APK",
    write_trs: rb"\A[\x41-\x77][\0-\x08\x81-\x84]|\x41\x04.{4}\x42\x04",
    write_hdf5: rb"\x89HDF\r\n",
    write_project: rb"\[Trace Management\]",
}
_LITTER = (".DS_Store", "Thumbs.db")  # of file browsers


def files_of(traces: TraceSet) -> list[Path]:
    """The files and folders that a set is read from, as inputs for the guard."""
    return [traces.path, *traces._elsewhere]


def convert(
    source: TraceSet,
    out: str | Path,
    *,
    labels: ArrayLike | None = None,
    overwrite: bool = False,
    lossy: bool = False,
) -> Conversion:
    """Write a set in the format that the suffix of `out` names, with its sample values unchanged.

    The output appears only once it is complete.

    Args:
        source: The set to copy.
        out: .zarr or no suffix for a store; .npy, .npz, .trs, .ets, .h5, .hdf5 or .cwp.
        labels: A class for each trace, stored as the field "labels".
        overwrite: Replace a set of the same format, unless it is the source, is being written, or holds
            files of other kinds.
        lossy: Let a .trs file round samples to float32, where it has no other way to hold them.
    """
    out = Path(out)
    if not out.name:
        raise InputError(f"give the output a name of its own, such as {out / 'traces.zarr'}")
    if not (writer := _WRITERS.get(out.suffix.lower())):
        raise InputError(
            f"cannot write {out.suffix} files; the suffixes are {', '.join(filter(None, _WRITERS))}"
        )
    if not source.n_traces or not source.n_samples:
        raise InputError(f"{source.path} has no samples to convert")
    classes = None if labels is None else np.asarray(labels)
    if classes is not None and classes.shape != (source.n_traces,):
        raise InputError(f"there are {classes.size} labels, but {source.path} has {source.n_traces} traces")
    targets = _targets(out)
    check_output(out, files_of(source), overwrite)
    with _guard.staging(out) as folder, progress("Converting", source.n_traces) as advance:
        export = Export(source, classes, lossy, advance)
        writer(export, folder / out.name)
        if source.signals and writer is not _write_store:
            export.warnings.append(
                "only a store (.zarr) keeps the signals, which tvla needs to name a leak's"
            )
        if holds_given_key(source.attributes.get("settings"), source.attributes.get("provenance")):
            make_private(folder)
        with ExitStack() as lock:
            if is_store(out):
                lock.enter_context(_guard.locked(out))
            check_output(out, (), overwrite)  # much can have happened during a long conversion
            _publish(folder, targets)
    return Conversion(
        tuple(target for target in reversed(targets) if target.exists()), tuple(export.warnings)
    )


def _targets(out: Path) -> list[Path]:
    """What is written, in order: `out` itself comes last."""
    if out.suffix.lower() == ".cwp":
        return [out.with_name(f"{out.stem}_data"), out]
    return [out.with_suffix(".labels.npy"), out] if out.suffix.lower() == ".npy" else [out]


def check_output(out: Path, inputs: _guard.Inputs, overwrite: bool) -> None:
    """Refuse to write a set at `out`, and what goes beside it, where that would lose anything else."""
    inputs = list(inputs)
    for target in reversed(_targets(out)):
        _guard.check_inputs(target, inputs)
        _guard.check_unlocked(target)
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            continue
        signature = _SIGNATURES.get(_WRITERS.get(out.suffix.lower(), _write_store))
        if target.is_file():
            ours = not target.stat().st_size or (signature and _guard.matches(target, signature))
        else:
            ours = is_store(target) or (target != out and (target / "traces").is_dir())
        if not ours or not out.exists():
            raise InputError(f"{target} exists and is not a trace set of that format: choose another path")
        belongs = is_part_of_store if is_store(target) else is_part_of_project
        files = (file for file in target.rglob("*") if file.is_symlink() or not file.is_dir())
        if strays := sorted(f for f in files if not belongs(target, f) and f.name not in _LITTER):
            names = listing(file.relative_to(target) for file in strays)
            raise InputError(f"{target} also holds {names}: move that away, or choose another path")
        if not overwrite:
            raise InputError(f"{target} exists: choose another path, or replace it with --force")


def _publish(staging: Path, targets: list[Path]) -> None:
    for entry in staging.rglob("*"):
        if entry.is_file():
            with entry.open("r+b") as file:
                os.fsync(file.fileno())
    for target in targets:
        new = staging / target.name
        if target.exists() and not (new.is_file() and target.is_file()):
            # A rename cannot replace a folder; and old labels must not stay beside new traces.
            shutil.move(target, tempfile.mkdtemp(dir=staging))
        if new.exists():
            new.replace(target)
    sync_folder(targets[-1].parent)
