"""Tells the formats apart, by content where that is possible and else by suffix."""

import re
import zipfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from slhlab.errors import InputError
from slhlab.traces import (
    _arrays,
    _chipwhisperer,
    _hdf5,
    _lecroy,
    _limits,
    _matlab,
    _npy,
    _otsca,
    _scope_binary,
)
from slhlab.traces._base import ReadOptions, TraceSet, listing, natural_order, reading
from slhlab.traces._joined import JoinedSet
from slhlab.traces._scope_text import ScopeText
from slhlab.traces._store import Store, is_store
from slhlab.traces._trs import Trs

_TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".prn", ".asc"}
_HDF5_SUFFIXES = {".ets", ".h5", ".hdf5", ".hdf"}
_SUFFIXES = {".trs", ".trc", ".npy", ".npz", ".db", *_HDF5_SUFFIXES, *_TEXT_SUFFIXES}
_NOT_TRACES = re.compile(
    r"(.*[._ -])?labels?|class(es)?|readme|notes?|licen[cs]e|metadata|settings|setup", re.I
)
_WAVEFORM_NAME = re.compile(r"(\.e?vcd(\.gz)?|(\.vcd)?\.fst)$", re.I)
_WAVEFORM_START = re.compile(rb"\s*\$(date|version|timescale|comment|scope|var)\s|\0{7}\1\x49")
_OTHER_WAVEFORMS = {
    ".ghw": "run GHDL with --fst or --vcd",
    ".fsdb": "convert it with fsdb2vcd",
    ".vpd": "convert it with vpd2vcd",
    ".wlf": "convert it with wlf2vcd",
    ".wdb": "dump with open_vcd and log_vcd",
}
_CHANNEL_IN_NAME = re.compile(r"^C([1-8])(?![0-9])|(?:(?<![A-Za-z])[Cc]h|CH)([1-8])(?![0-9])")


def open_traces(
    path: str | Path,
    *,
    channel: str | None = None,
    dtype: str | None = None,
    decimal: str | None = None,
    clock: str | None = None,
    scope: str | None = None,
    trigger: str | None = None,
    cycles: int | None = None,
) -> TraceSet:
    """Open a trace set of any format, for reading only. Use it in a `with` block, or close it.

    Args:
        path: A store, a file, or a folder of files that together are one set.
        channel: Which column, array or scope channel to read, where there are several. A text table also
            takes "rows", "columns", or "FIRST:LAST" for the columns that hold each row's samples.
        dtype: The sample type of bare binary files, such as "int16", or "int16:5000" for traces of that
            length in one file. Also that of an ot-sca database, if it is not uint16.
        decimal: "point" or "comma", for a text file that leaves this in doubt.
        clock: For a VCD or FST waveform, the dotted path of the clock. A sample is one cycle's toggles.
        scope: The part of the design whose signals count. By default, all do.
        trigger: A signal whose every rising edge starts a trace. Without it, a file is one trace.
        cycles: The length of each trace.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    traces = _open(path, ReadOptions(channel, dtype, decimal, clock, scope, trigger, cycles))
    cutting = {"--clock": clock, "--scope": scope, "--trigger": trigger, "--cycles": cycles}
    if traces.format not in ("vcd", "fst") and (given := [k for k, v in cutting.items() if v is not None]):
        traces.close()
        raise InputError(f"{path} is not a VCD or FST waveform: leave out {listing(given)}")
    if dtype is not None and traces.format not in (_otsca.Database.format, _scope_binary.Bare.format):
        traces.close()
        raise InputError(f"{path} states its own sample type, {traces.dtype}: leave out --dtype")
    if decimal is not None and traces.format != ScopeText.format:
        traces.close()
        raise InputError(f"{path} is not a text file: leave out --decimal")
    return traces


def _open(path: Path, options: ReadOptions) -> TraceSet:
    with reading(path), ExitStack() as resources:
        traces = (_open_folder if path.is_dir() else _open_file)(path, options, resources)
        resources.enter_context(traces._resources)
        chooses = (
            isinstance(traces, ScopeText | JoinedSet | _arrays.ArraySet | _scope_binary.Loaded)
            and traces.format != "chipwhisperer"
        )
        if options.channel and not chooses and options.channel.upper() != traces.attributes.get("channel"):
            raise InputError(f"{path} has no channel {options.channel!r}: leave out --channel")
        _limits.check_rows(traces)
        traces._resources = resources.pop_all()
        return traces


def _open_file(path: Path, options: ReadOptions, resources: ExitStack) -> TraceSet:
    if not path.is_file():
        raise InputError(f"{path} is not a regular file; traces cannot be read from a pipe or device")
    with path.open("rb") as file:
        start = file.read(_lecroy.SEARCH_BYTES)
    suffix = path.suffix.lower()
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data: run git lfs pull")
    if _WAVEFORM_NAME.search(path.name) or _WAVEFORM_START.match(start):
        return _open_waveforms(path, [path], options)
    if remedy := _OTHER_WAVEFORMS.get(suffix):
        raise InputError(f"{path} is a waveform, but only VCD and FST are read: {remedy}")
    if found := _chipwhisperer.open_file(path):
        return found
    if scope_file := _scope_binary.open_scope_file(path, start, options, resources):
        return scope_file
    if options.dtype and _may_be_bare(path) and not start.startswith((_otsca.MAGIC, _npy.MAGIC, _hdf5.MAGIC)):
        return _scope_binary.Bare(path, options.dtype, resources)
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return _open_archive(path, options, resources)
    if start.startswith(_npy.MAGIC):
        return _arrays.open_npy(path, options, resources)
    if start.startswith(_otsca.MAGIC):
        return _otsca.Database(path, options, resources)
    if start.startswith((_hdf5.MAGIC, b"MATLAB 7.3")) or suffix in _HDF5_SUFFIXES:
        return _hdf5.open_hdf5(path, options, resources)
    if start.startswith(_matlab.MAGIC) or suffix == ".mat":
        return _matlab.open_matlab(path, options, resources)
    if suffix == ".trs":
        return Trs(path, resources)
    if _lecroy.MAGIC in start or suffix == ".trc":
        return _lecroy.Waveform(path, resources)
    if re.match(rb"\x80[\2-\5]", start):
        raise InputError(
            f"{path} is a pickle, which slhlab never loads: save the traces as a plain .npy array"
        )
    if suffix in _SUFFIXES - _TEXT_SUFFIXES or suffix == ".zip":
        raise InputError(f"{path} is damaged, or not what its suffix says")
    return ScopeText(path, options)


def _may_be_bare(path: Path) -> bool:
    return path.suffix.lower() not in {*_SUFFIXES, ".mat", ".zip"} - {".dat"}


def _open_waveforms(path: Path, files: list[Path], options: ReadOptions) -> TraceSet:
    from slhlab.traces._waveforms.traces import Waveforms

    stems = Counter(_WAVEFORM_NAME.sub("", file.name) for file in files)
    if twins := [stem for stem, count in stems.items() if count > 1]:
        raise InputError(f"{path} is ambiguous: it holds {twins[0]} in more than one format")
    return Waveforms(path, files, options)


def _open_archive(path: Path, options: ReadOptions, resources: ExitStack) -> TraceSet:
    try:
        archive = resources.enter_context(zipfile.ZipFile(path))
    except zipfile.BadZipFile:
        raise InputError(f"{path} is a truncated or damaged zip archive") from None
    if found := _chipwhisperer.open_in_archive(path, archive):
        return found
    if not any(name.endswith(".npy") for name in archive.namelist()):
        raise InputError(
            f"{path} holds no ChipWhisperer project and no .npy arrays: unpack it, or save it as CSV"
        )
    return _arrays.open_npz(path, archive, options, resources)


def _open_folder(path: Path, options: ReadOptions, resources: ExitStack) -> TraceSet:
    if is_store(path):
        return Store(path)
    if any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
        return _arrays.open_foreign_zarr(path, options)
    if found := _chipwhisperer.open_in_folder(path):
        return found
    visible = sorted(
        (f for f in path.iterdir() if not f.name.startswith((".", "~$"))), key=lambda f: natural_order(f.name)
    )
    known = [file for file in visible if file.suffix.lower() in _SUFFIXES and not file.is_dir()]
    suffixes = Counter(
        file.suffix.lower() for file in known if not _NOT_TRACES.fullmatch(file.stem)
    ).most_common()
    waveforms = [file for file in visible if _WAVEFORM_NAME.search(file.name) and not file.is_dir()]
    if waveforms and (options.clock is not None or not suffixes or len(waveforms) > suffixes[0][1]):
        return _open_waveforms(path, waveforms, options)
    others = [file for file in visible if file.is_file() and not _NOT_TRACES.fullmatch(file.stem)]
    binary = [
        file
        for file in others
        if (_may_be_bare(file) if options.dtype else file.suffix.lower() in {*_scope_binary.SUFFIXES, ".mat"})
        and not file.name.lower().endswith(_scope_binary.PAYLOAD)
    ]
    if len(binary) > sum(count for suffix, count in suffixes[:1] if not (options.dtype and suffix == ".dat")):
        files, _, options = (binary, [], options) if options.dtype else _one_channel(path, binary, options)
        taken = {file.name.lower().removesuffix(".bin") for file in binary}
        left_out = [
            f.name
            for f in others
            if f not in binary and f.name.lower().removesuffix(_scope_binary.PAYLOAD) not in taken
        ]
        return _joined(path, files, options, left_out)
    if not suffixes:
        raise InputError(f"{path} is not a trace store, and holds no trace files. Bare samples need --dtype")
    suffix = suffixes[0][0]
    if len(suffixes) > 1 and suffixes[0][1] == suffixes[1][1]:
        raise InputError(f"{path} is ambiguous: it holds as many {suffix} files as {suffixes[1][0]} files")
    files = [file for file in known if file.suffix.lower() == suffix]
    if suffix == ".npy" and _arrays.are_one_bag(files):
        return _arrays.open_npy_files(path, files, options, resources)
    files = [file for file in files if not _NOT_TRACES.fullmatch(file.stem)]
    left_out = sorted({file.name for file in known} - {file.name for file in files})
    if suffix in _TEXT_SUFFIXES or suffix == ".trc":
        files, strays, options = _one_channel(path, files, options)
        left_out += [file.name for file in strays]
    return _joined(path, files, options, left_out, suffix in _TEXT_SUFFIXES)


def _joined(
    path: Path, files: list[Path], options: ReadOptions, left_out: list[str], slow: bool = False
) -> TraceSet:
    traces = JoinedSet(path, [file.name for file in files], lambda name: _open(path / name, options), slow)
    if left_out:
        traces.warnings.append(f"not taken as traces: {listing(left_out)}")
    return traces


def _one_channel(
    path: Path, files: list[Path], options: ReadOptions
) -> tuple[list[Path], list[Path], ReadOptions]:
    """Scopes that save a file for each channel say which in its name. They must not be mixed.

    Returns the files to read, those left out as they name no channel, and the options for each file.
    """

    def channel(name: str) -> str | None:
        return (found[1] or found[2]) if (found := _CHANNEL_IN_NAME.search(name)) else None

    strays = [file for file in files if channel(file.stem) is None]
    channels = {channel(file.stem) for file in files} - {None}
    # A few names may look like a channel's by chance, as C3AF01.csv does.
    if 2 * len(strays) > len(files) or (len(channels) == 1 and options.channel is None):
        return files, [], options
    wanted = channel((options.channel or "").upper()) or options.channel
    if wanted not in channels:
        choices = listing(sorted(f"C{number}" for number in channels))
        raise InputError(f"{path} has files of the channels {choices}: choose one with --channel")
    return [file for file in files if channel(file.stem) == wanted], strays, replace(options, channel=None)
