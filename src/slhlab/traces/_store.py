"""Our own trace store: a Zarr group that can be appended to, killed and resumed.

zarr.json          the format version, settings and provenance
traces/            (traces, samples); its row count is the commit point, and is written last
fields/<name>/     one row for each trace
signals/           only if it was converted from a waveform: see _signals.py
"""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from slhlab import __version__
from slhlab._files import is_partial, to_json
from slhlab._guard import LOCK, check_unlocked, locked
from slhlab._privacy import holds_given_key, make_private
from slhlab._stored import check_version, differences
from slhlab.errors import InputError, ToolError
from slhlab.traces._base import LABELS, Array, TraceSet, escape_name, reading, sample_dtype
from slhlab.traces._chunks import METADATA, Appender, ChunkedArray, data_type, write_metadata
from slhlab.traces._signals import read_signals

FORMAT_VERSION = 1
WAVEFORM_WARNINGS = "waveform_warnings"  # what reading it said, as that bears on every later verdict
_VERSION_KEY = "slhlab_store"
_CHUNK_BYTES = 2 << 20
_FIELD_CHUNK_BYTES = 256 << 10
_MAX_CHUNK_ROWS = 4096
_COMMIT_SECONDS = 2.0


def is_store(path: Path) -> bool:
    try:
        return _VERSION_KEY.encode() in (path / METADATA).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return False


def _load_attributes(path: Path) -> dict[str, Any]:
    with reading(path / METADATA):
        attributes = dict(json.loads((path / METADATA).read_bytes())["attributes"])
        check_version(path, attributes.pop(_VERSION_KEY), FORMAT_VERSION)
        return attributes | {key: dict(attributes[key]) for key in ("settings", "provenance")}


def _load_arrays(path: Path) -> tuple[ChunkedArray | None, dict[str, ChunkedArray]]:
    if not (path / "traces" / METADATA).exists():
        return None, {}
    with reading(path):
        traces = ChunkedArray.load(path / "traces")
        names = traces.attributes["fields"]
        fields = {name: ChunkedArray.load(_field_folder(path, name)) for name in names}
    for name, field in fields.items():
        if field.shape[0] < traces.shape[0]:
            raise InputError(f"{path}: field {name} has {field.shape[0]} rows for {traces.shape[0]} traces")
    return traces, fields


def is_part_of_store(path: Path, file: Path) -> bool:
    """Whether a StoreWriter can have made this file below `path`."""
    array = rf"(traces|(fields|signals)/[^/]+)/(c(\.\d+)+|{METADATA})"
    own = re.fullmatch(rf"{LOCK}|(fields/|signals/)?{METADATA}|{array}", file.relative_to(path).as_posix())
    return own is not None or is_partial(file)


def _field_folder(path: Path, name: str) -> Path:
    return path / "fields" / escape_name(name)


class Store(TraceSet):
    format = "store"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.attributes = _load_attributes(path)
        self._traces, self._fields = _load_arrays(path)
        self.fields = tuple(self._fields)
        if self._traces:
            self.n_traces, self.n_samples = self._traces.shape
            self.dtype = sample_dtype(self._traces.dtype, path)
            self._chunk_rows = self._traces.chunk[0]
            self.warnings += filter(None, (array.loss() for array in (self._traces, *self._fields.values())))
            self.signals = read_signals(path, self.n_traces)
        if self.signals and isinstance(said := self.attributes.pop(WAVEFORM_WARNINGS, None), list):
            self.warnings += map(str, said)

    def _read(self, rows: slice, columns: slice) -> Array:
        assert self._traces
        return self._traces.read(rows, columns)

    def _field(self, name: str, rows: slice) -> Array:
        values = self._fields[name].read(rows)
        return values.astype(str) if values.dtype == object else values


class StoreWriter:
    """Creates a store, or resumes one that has the same settings.

    >>> with StoreWriter(path, settings={"seed": 1}) as store:
    ...     for index in range(store.n_traces, 1000):
    ...         store.append(measure(index), labels=[index % 2])

    Traces are committed every two seconds, by `commit()`, and on leaving the block, even through an
    exception. A kill, a power cut or a full disk loses only what came after the last commit.

    Args:
        path: A new path, an empty folder or an earlier store. Anything else is refused.
        settings: What must be equal for two runs to share a set, as JSON values. Leave out the number of
            traces, so that a set can grow.
        provenance: What is merely recorded. Where a resumed run differs, that is recorded too.
            `{"simulated": True}` turns the check for clipping off.
    """

    def __init__(
        self,
        path: str | Path,
        settings: Mapping[str, Any] | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        self.path = Path(path)
        self._traces: Appender | None = None
        self._fields: dict[str, Appender] = {}
        self._usable = True
        self._committed_at = time.monotonic()
        self._refuse_foreign()
        check_unlocked(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as lock:
            lock.enter_context(locked(self.path))
            self._open(_as_json(settings), _as_json({"slhlab": __version__, **(provenance or {})}))
            self._keep_private()
            self._lock = lock.pop_all()
        self._committed = self.n_traces

    @property
    def n_traces(self) -> int:
        """The number of traces so far, which is the index of the next."""
        return self._traces.n_rows if self._traces else 0

    @property
    def attributes(self) -> dict[str, Any]:
        return _as_json(self._attributes)

    def append(
        self,
        traces: ArrayLike,
        labels: ArrayLike | None = None,
        fields: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Add a (traces, samples) batch, with a row of `labels` and of each field for every trace.

        The first batch fixes the shapes, types and field names. A field may be a list of `bytes`.
        """
        self._require_usable()
        batch = np.asarray(traces)
        if batch.ndim != 2 or not batch.shape[1]:
            raise InputError(f"{self.path}: a batch must have the shape (traces, samples), not {batch.shape}")
        sample_dtype(batch.dtype, self.path)
        given = {**(fields or {}), **({} if labels is None else {LABELS: labels})}
        columns = {name: self._as_field(name, values, len(batch)) for name, values in given.items()}
        if not len(batch):
            return
        if self._traces is None:
            self._lay_out(batch, columns)
        assert self._traces
        if columns.keys() != self._fields.keys():
            raise InputError(f"{self.path} has the fields {sorted(self._fields)}, not {sorted(columns)}")
        work = [(self._fields[name], values, f"field {name}") for name, values in columns.items()]
        work.append((self._traces, batch, "samples"))
        for appender, values, what in work:
            self._check_fits(appender.array, values, what)

        self._usable = False  # if interrupted half-way, the arrays disagree and must not be committed
        for appender, values, _ in work:
            appender.append(values)
        self._usable = True
        if time.monotonic() - self._committed_at >= _COMMIT_SECONDS:
            self.commit()

    def annotate(self, /, **attributes: Any) -> None:
        """Record further JSON values about the whole set, such as a count of retries."""
        self._require_usable()
        if reserved := attributes.keys() & {_VERSION_KEY, "settings", "provenance", "resumed"}:
            raise InputError(f"the attribute {min(reserved)!r} cannot be changed")
        self._attributes |= _as_json(attributes)
        self._save_attributes()

    def commit(self) -> None:
        """Make all traces so far durable, and visible to readers."""
        self._require_usable()
        if self._traces and self.n_traces > self._committed:
            self._usable = False
            for appender in (*self._fields.values(), self._traces):
                appender.commit()
            self._usable = True
            self._committed = self.n_traces
        self._committed_at = time.monotonic()

    def close(self) -> None:
        try:
            if self._usable:
                self.commit()
        finally:
            self._usable = False
            self._keep_private()
            self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _keep_private(self) -> None:
        if holds_given_key(self._attributes["settings"], self._attributes["provenance"]):
            make_private(self.path)

    def _require_usable(self) -> None:
        if not self._usable:
            raise ToolError(f"{self.path} was closed, or a write failed: open it again to resume")

    def _refuse_foreign(self) -> None:
        if is_store(self.path):
            _load_attributes(self.path)  # not even a lock file goes into a store of a newer version
            if link := next((f for f in self.path.rglob("*") if f.is_symlink() and f.is_file()), None):
                raise InputError(
                    f"{link} is a link, and writing would change what it points to: copy the files"
                )
        elif self.path.exists() and (
            not self.path.is_dir()
            or any(entry.name != LOCK and not is_partial(entry) for entry in self.path.iterdir())
        ):
            raise InputError(f"{self.path} exists and is not a trace store: choose another path")

    def _open(self, settings: dict[str, Any], provenance: dict[str, Any]) -> None:
        if not is_store(self.path):
            self._attributes: dict[str, Any] = {"settings": settings, "provenance": provenance}
            self._save_attributes()
            return
        self._attributes = _load_attributes(self.path)
        if changes := differences(self._attributes["settings"], settings):
            raise InputError(
                f"{self.path} was made with different settings ({'; '.join(changes)}): choose another path"
            )
        traces, fields = _load_arrays(self.path)
        if traces:
            self._traces = Appender(traces, traces.shape[0])
            self._fields = {name: Appender(array, traces.shape[0]) for name, array in fields.items()}
        for leftover in filter(is_partial, self.path.rglob(".*.partial")):
            leftover.unlink()
        resumed = self._attributes.get("resumed", [])
        if provenance != (resumed[-1] if resumed else self._attributes)["provenance"]:
            self._attributes["resumed"] = [*resumed, {"first_trace": self.n_traces, "provenance": provenance}]
            self._save_attributes()

    def _save_attributes(self) -> None:
        write_metadata(self.path, "group", attributes={_VERSION_KEY: FORMAT_VERSION, **self._attributes})

    def _lay_out(self, batch: Array, columns: dict[str, Array]) -> None:
        folders = {name: _field_folder(self.path, name) for name in columns}
        write_metadata(self.path / "fields", "group", attributes={})
        self._fields = {}
        for name, values in columns.items():
            row_bytes = math.prod(values.shape[1:]) * values.itemsize
            height = _chunk_height(_FIELD_CHUNK_BYTES, row_bytes)
            row = values.shape[1:]
            self._fields[name] = Appender(
                ChunkedArray(folders[name], data_type(values), (0, *row), (height, *row), {}), 0
            )
        # Short traces share a chunk; a long one is cut into equal parts, so that a window is cheap to read.
        n_samples = batch.shape[1]
        row_bytes = n_samples * batch.itemsize
        chunk = (_chunk_height(_CHUNK_BYTES, row_bytes), -(-n_samples // -(-row_bytes // _CHUNK_BYTES)))
        array = ChunkedArray(
            self.path / "traces", data_type(batch), (0, n_samples), chunk, {"fields": [*columns]}
        )
        self._traces = Appender(array, 0)

    def _as_field(self, name: str, given: Any, n_traces: int) -> Array:
        if isinstance(given, list | tuple) and given and isinstance(given[0], bytes):
            if len(set(map(len, given))) > 1:
                raise InputError(f"{self.path}: the rows of field {name} differ in length")
            given = np.frombuffer(b"".join(given), np.uint8).reshape(len(given), len(given[0]))
        values = np.asarray(given)
        if values.dtype.kind not in "biufU" or 0 in values.shape[1:]:
            raise InputError(f"{self.path}: field {name} must hold numbers, bytes or text")
        if values.dtype.kind == "f" and values.itemsize > 8:
            raise InputError(
                f"{self.path}: field {name} is {values.dtype}, and Zarr has nothing above float64"
            )
        if values.shape[:1] != (n_traces,):
            count = len(values) if values.ndim else 0
            raise InputError(f"{self.path}: field {name} has {count} rows for {n_traces} traces")
        return values

    def _check_fits(self, array: ChunkedArray, values: Array, what: str) -> None:
        if (data_type(values), values.shape[1:]) != (array.data_type, array.shape[1:]):
            raise InputError(
                f"{self.path}, trace {self.n_traces}: {what} must be {array.data_type} "
                f"{list(array.shape[1:])} as before, not {data_type(values)} {list(values.shape[1:])}"
            )


def _chunk_height(budget: int, row_bytes: int) -> int:
    """A power of two, so that batches of the usual sizes line up with chunks."""
    return 1 << (max(1, min(budget // row_bytes, _MAX_CHUNK_ROWS)).bit_length() - 1)


def _as_json(values: Mapping[str, Any] | None) -> dict[str, Any]:
    return dict(json.loads(to_json(dict(values or {}))))
