"""ChipWhisperer projects, in a folder or a zip archive, and their bare segments.

X.cwp lists segments. A segment is config_<prefix>.cfg beside <prefix>traces.npy, <prefix>textin.npy and so
on. We never use the chipwhisperer package here: it unpickles, and it can truncate a project that it reopens.
"""

import posixpath
import re
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._arrays import FieldReader, field_reader
from slhlab.traces._base import (
    ATTRIBUTES,
    Array,
    TraceSet,
    decode_text,
    escape_name,
    listing,
    natural_order,
    pack_attributes,
    reading,
    sample_dtype,
    unpack_attributes,
)
from slhlab.traces._export import Export
from slhlab.traces._joined import JoinedSet
from slhlab.traces._limits import too_wide
from slhlab.traces._npy import NpyArray, PickledError, write_array, write_field, write_samples

# ChipWhisperer's three fields, and what other formats call them.
_FIELDS = {
    "textin": ("textin", "plaintext", "input", "message", "legacy_data"),
    "textout": ("textout", "ciphertext", "output"),
    "keylist": ("keylist", "key", "sk_seed"),
}
_EXTRA = "field."  # our further fields, in files that ChipWhisperer ignores
_MAX_TEXT_BYTES = 16 << 20


class _Files:
    """A folder or a zip archive. Names are relative, with forward slashes."""

    def __init__(self, root: Path, archive: zipfile.ZipFile | None = None) -> None:
        self.root = root
        self._archive = archive
        self._members = {name.replace("\\", "/"): name for name in archive.namelist()} if archive else {}

    def exists(self, name: str) -> bool:
        return name in self._members if self._archive else (self.root / name).is_file()

    def starting_with(self, start: str) -> list[str]:
        folder = posixpath.dirname(start)
        names = (
            self._members
            if self._archive
            else (posixpath.join(folder, f.name) for f in (self.root / folder).iterdir())
        )
        return sorted(name for name in names if name.startswith(start))

    def text(self, name: str) -> str:
        with (
            self._archive.open(self._members[name])
            if self._archive
            else (self.root / name).open("rb") as file
        ):
            return decode_text(file.read(_MAX_TEXT_BYTES)).lstrip("\ufeff")

    def settings(self, name: str) -> dict[str, str]:
        """The first value of each key. Sections nest here, which configparser cannot follow."""
        found: dict[str, str] = {}
        for line in self.text(name).splitlines():
            key, equals, value = line.partition("=")
            if equals:
                found.setdefault(key.strip().lower(), value.strip().strip("\"'"))
        return found

    def array(self, name: str, resources: ExitStack) -> NpyArray:
        if self._archive:
            return NpyArray.open_member(self._archive, self._members[name], resources)
        return NpyArray.open(self.root / name, resources)


class _Segment(TraceSet):
    format = "chipwhisperer"

    def __init__(self, files: _Files, config: str) -> None:
        super().__init__(files.root / config)
        with reading(self.path), ExitStack() as resources:
            self._load(files, config, resources)
            self._resources = resources.pop_all()

    def _load(self, files: _Files, config: str, resources: ExitStack) -> None:
        settings = files.settings(config)
        if not settings.get("numtraces", "").isdecimal():
            raise InputError(f"{self.path} is not a ChipWhisperer segment: it gives no numTraces")
        self.n_traces = int(settings["numtraces"])
        folder, name = posixpath.split(config)
        prefixes = (settings.get("prefix"), name.removeprefix("config_").removesuffix(".cfg"))
        stems = [posixpath.join(folder, prefix) for prefix in prefixes if prefix is not None]
        stem = next((stem for stem in stems if files.exists(f"{stem}traces.npy")), stems[0])
        self._readers: dict[str, FieldReader] = {}
        if not self.n_traces:  # an empty segment's traces.npy is a pickled None
            self.warnings.append("numTraces is 0, so this segment adds nothing")
            return
        if not files.exists(f"{stem}traces.npy"):
            raise InputError(f"{files.root / stem}traces.npy is missing")
        self._array = files.array(f"{stem}traces.npy", resources)
        if len(self._array.shape) != 2 or self._array.shape[0] < self.n_traces:
            raise InputError(
                f"{files.root / stem}traces.npy is truncated: it has the shape {self._array.shape}, "
                f"but {name} counts {self.n_traces} traces"
            )
        self.n_samples = self._array.shape[1]
        self.dtype = sample_dtype(self._array.dtype, self.path)
        self._note_spare_rows()
        for key in ("date", "targethw", "targetsw", "scopename", "scopesamplerate", "notes"):
            if settings.get(key, "") not in ("", "0", "unknown"):
                self.attributes[key] = settings[key]
        if files.exists(f"{stem}{ATTRIBUTES}.json"):
            self.attributes = unpack_attributes(files.text(f"{stem}{ATTRIBUTES}.json"), self.path)
        sources = {field: f"{stem}{field}.npy" for field in (*_FIELDS, "knownkey")}
        for extra in files.starting_with(stem + _EXTRA):
            sources[unquote(extra.removeprefix(stem + _EXTRA).removesuffix(".npy"))] = extra
        for field, source in sources.items():
            try:
                if files.exists(source):
                    self._adopt(field, files.array(source, resources))
            except PickledError:  # as a rule it is None, which is not worth a warning
                self.attributes.setdefault("pickled_and_not_loaded", []).append(field)
        self.fields = tuple(self._readers)

    def _note_spare_rows(self) -> None:
        spare = self._array.shape[0] - self.n_traces
        # In an archive, looking at the end would mean unpacking everything.
        if (
            spare
            and self.n_samples
            and self.path.exists()
            and self._array[self.n_traces : self.n_traces + 1].any()
        ):
            self.warnings.append(
                f"numTraces is {self.n_traces}, so {spare} further rows with data are left out"
            )

    def _adopt(self, field: str, array: NpyArray) -> None:
        if field == "knownkey":
            if len(array.shape) == 1 and array.dtype.kind in "iu" and 0 < array.shape[0] <= 1024:
                self.attributes[field] = array.load().astype(np.uint8).tobytes().hex()
        elif excess := too_wide(field, array):
            self.warnings.append(f"{excess}: left out")
        elif array.shape and (reader := field_reader(array)):
            if array.shape[0] < self.n_traces:
                self.warnings.append(
                    f"{field} has {array.shape[0]} rows for {self.n_traces} traces: left out"
                )
            else:
                self._readers[field] = reader

    def _read(self, rows: slice, columns: slice) -> Array:
        return self._array[rows, columns]

    def _field(self, name: str, rows: slice) -> Array:
        return self._readers[name](rows)


def _join(path: Path, files: _Files, configs: Sequence[str]) -> TraceSet:
    if len(configs) > 1:
        return JoinedSet(path, configs, lambda config: _Segment(files, config))
    segment = _Segment(files, configs[0])
    segment.path = path
    return segment


def _open_project(path: Path, files: _Files, project: str) -> TraceSet:
    settings, folder = files.settings(project), posixpath.dirname(project)
    configs, disabled = [], []
    for key, value in settings.items():
        if not (number := re.fullmatch(r"tracefile(\d+)", key)):
            continue
        listed = value.replace("\\", "/")
        if settings.get(f"enabled{number[1]}", "true").lower() != "true":
            disabled.append(posixpath.basename(listed))
            continue
        # A project that was moved or renamed may still list its old place.
        usual = f"{project[: -len('.cwp')]}_data/traces/{posixpath.basename(listed)}"
        places = (posixpath.normpath(posixpath.join(folder, listed)), usual)
        if not (config := next(filter(files.exists, places), None)):
            raise InputError(f"{path} lists the segment {value}, which is missing")
        configs.append(config)
    if not configs:
        raise InputError(f"{path} lists no enabled trace segment")
    traces = _join(path, files, configs)
    traces._elsewhere = [files.root / config for config in configs]
    traces._elsewhere.append(files.root / f"{project[: -len('.cwp')]}_data")
    if disabled:
        traces.warnings.append(f"disabled in the project, and so left out: {listing(disabled)}")
    return traces


def _is_config(name: str) -> bool:
    return re.fullmatch(r"config_.*\.cfg", posixpath.basename(name)) is not None


def _open_among(path: Path, files: _Files, names: Sequence[str]) -> TraceSet | None:
    names = sorted(
        (name for name in names if not posixpath.basename(name).startswith(".")), key=natural_order
    )
    projects = [name for name in names if name.lower().endswith(".cwp")]
    if len(projects) > 1:
        raise InputError(f"{path} holds several projects; open one of {listing(projects)}")
    if projects:
        return _open_project(path, files, projects[0])
    configs = list(filter(_is_config, names))
    return _join(path, files, configs) if configs else None


def open_in_folder(path: Path) -> TraceSet | None:
    """The project or the bare segments in a folder, if it has any."""
    for pattern in ("*", "traces/*.cfg", "*_data/traces/*.cfg"):
        names = [file.relative_to(path).as_posix() for file in path.glob(pattern)]
        if found := _open_among(path, _Files(path), names):
            return found
    return None


def open_in_archive(path: Path, archive: zipfile.ZipFile) -> TraceSet | None:
    files = _Files(path, archive)
    return _open_among(path, files, files.starting_with(""))


def open_file(path: Path) -> TraceSet | None:
    """A project or a segment. A segment's traces.npy counts too, or its spare rows would pass for traces."""
    files = _Files(path.parent)
    if path.suffix.lower() == ".cwp":
        return _open_project(path, files, path.name)
    if path.suffix.lower() == ".cfg":
        return _Segment(files, path.name)
    config = f"config_{path.name.removesuffix('traces.npy')}.cfg"
    return _join(path, files, [config]) if path.name.endswith("traces.npy") and files.exists(config) else None


def is_part_of_project(data: Path, file: Path) -> bool:
    """Whether a file below a project's folder X_data belongs to a segment."""
    arrays = "|".join(("traces", "knownkey", *_FIELDS, re.escape(_EXTRA) + "[^/]+"))
    own = rf"traces/(config_[^/]*\.cfg|[^/]*({arrays})\.npy|[^/]*{ATTRIBUTES}\.json)"
    return re.fullmatch(own, file.relative_to(data).as_posix()) is not None


def write_project(export: Export, path: Path) -> None:
    source = export.source
    if re.search(r"[#,'\"=\\\n]|^\s", path.stem):
        raise InputError(
            f"ChipWhisperer cannot open a project named {path.name!r}: leave out its punctuation"
        )
    folder = path.with_name(f"{path.stem}_data") / "traces"
    folder.mkdir(parents=True)
    now = datetime.now()
    prefix = f"{now:%Y.%m.%d-%H.%M.%S}_0"
    with (folder / f"{prefix}traces.npy").open("wb") as file:
        write_samples(file, export)
    by_lower_name = {name.lower(): name for name in sorted(export.fields)}
    for field, aliases in _FIELDS.items():
        with (folder / f"{prefix}{field}.npy").open("wb") as file:
            if name := next((by_lower_name[alias] for alias in aliases if alias in by_lower_name), None):
                write_field(file, export, name)
            else:
                write_array(file, (source.n_traces, 0), np.dtype(np.uint8), [])
    for name in export.fields:
        if name not in _FIELDS:
            with (folder / f"{prefix}{_EXTRA}{escape_name(name)}.npy").open("wb") as file:
                write_field(file, export, name)
    (folder / f"{prefix}{ATTRIBUTES}.json").write_text(pack_attributes(export.attributes))
    config = {
        "format": "native",
        "numTraces": source.n_traces,
        "numPoints": source.n_samples,
        "date": f"{now:%Y-%m-%d %H:%M:%S}",
        "prefix": prefix,
        **dict.fromkeys(("targetHW", "targetSW", "scopeName"), "unknown"),
        **dict.fromkeys(("scopeSampleRate", "scopeYUnits", "scopeXUnits"), 0),
        "notes": '""',
    }
    lines = "".join(f"{key} = {value}\n" for key, value in config.items())
    (folder / f"config_{prefix}.cfg").write_text(f"[Trace Config]\n{lines}")
    path.write_text(
        f"[Trace Management]\ntracefile0 = {path.stem}_data/traces/config_{prefix}.cfg\nenabled0 = True\n"
        "[ChipWhisperer]\n[[General Settings]]\n"
        f"Project Name = {path.stem}\nProject File Version = 1.00\nProgram Name = slhlab\n",
        encoding="utf-8",
    )
