"""The SQLite databases of OpenTitan's ot-sca. Their `metadata` table is pickled, and is never read."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._base import Array, ReadOptions, TraceSet, sample_dtype

MAGIC = b"SQLite format 3\0"
_HUSKY_MAXIMUM = 4095


def _quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


class Database(TraceSet):
    format = "ot-sca"

    def __init__(self, path: Path, options: ReadOptions, resources: ExitStack) -> None:
        super().__init__(path)
        try:
            self._stored = np.dtype(options.dtype or "<u2")
        except (TypeError, SyntaxError):
            raise InputError(
                f"--dtype {options.dtype} is not a type such as uint8, int16 or float32"
            ) from None
        self.dtype = sample_dtype(self._stored, "--dtype")
        # Even a read-only connection leaves files beside a database, unless told that nobody is writing.
        in_use = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
        if not in_use:
            self._check_size()
        uri = f"{path.absolute().as_uri()}?mode=ro&immutable={int(not in_use)}"
        self._db = resources.enter_context(closing(sqlite3.connect(uri, uri=True, check_same_thread=False)))
        columns = [row[1] for row in self._db.execute("PRAGMA table_info(traces)")]
        if "wave" not in columns:
            raise InputError(f"{path} is not an ot-sca database: it has no table traces with a column wave")
        ids = self._db.execute("SELECT rowid FROM traces ORDER BY rowid")
        self._ids = np.fromiter((row[0] for row in ids), np.int64)
        self.n_traces = len(self._ids)
        if self.n_traces:
            self._measure_waves(guessed=options.dtype is None)
            self._kinds = {name: kind for name in columns if name != "wave" and (kind := self._kind(name))}
            self.fields = tuple(self._kinds)

    def _check_size(self) -> None:
        with self.path.open("rb") as file:
            header = file.read(100)
        page = int.from_bytes(header[16:18], "big")
        claimed, size = (
            int.from_bytes(header[28:32], "big") * (65536 if page == 1 else page),
            self.path.stat().st_size,
        )
        if size < claimed:
            raise InputError(f"{self.path} is truncated: it holds {size:,} of {claimed:,} bytes")

    def _measure_waves(self, guessed: bool) -> None:
        size = len(self._select("wave", slice(0, 1))[0] or b"")
        odd = self._db.execute(
            "SELECT rowid, length(wave) FROM traces WHERE typeof(wave) != 'blob' OR length(wave) != ?", [size]
        ).fetchone()
        if odd:
            index = int(np.searchsorted(self._ids, odd[0]))
            raise InputError(
                f"{self.locate(index)} has a wave of {odd[1] or 0} bytes, but trace 0 has {size}"
            )
        if size % self.dtype.itemsize:
            raise InputError(f"{self.path}: waves of {size} bytes cannot be {self.dtype}; give their --dtype")
        self.n_samples = size // self.dtype.itemsize
        if guessed and self.read(0, 1).max(initial=0) > _HUSKY_MAXIMUM:
            self.warnings.append(
                "read as uint16, but the values exceed 12 bits: if the type is another, give --dtype"
            )

    def _kind(self, name: str) -> str | None:
        """How a column becomes an array. Blobs of unequal length, or with gaps, become hex text."""
        column = _quoted(name)
        size = f"CASE typeof({column}) WHEN 'blob' THEN length({column}) END"
        found = self._db.execute(f"SELECT DISTINCT typeof({column}), {size} FROM traces").fetchall()
        types = {kind for kind, length in found if length != 0}
        if types <= {"null"}:
            return None
        if len(found) == 1 and types < {"blob", "integer"}:
            return str(found[0][0])
        return "real" if types <= {"integer", "real", "null"} else "text"

    def _select(self, name: str, rows: slice) -> list[Any]:
        query = f"SELECT {_quoted(name)} FROM traces WHERE rowid BETWEEN ? AND ? ORDER BY rowid"
        return [row[0] for row in self._db.execute(query, self._ids[[rows.start, rows.stop - 1]].tolist())]

    def _blobs(self, name: str, rows: slice, dtype: np.dtype[Any]) -> Array:
        return np.frombuffer(b"".join(self._select(name, rows)), dtype).reshape(rows.stop - rows.start, -1)

    def _read(self, rows: slice, columns: slice) -> Array:
        step = max(1, (1 << 20) // self.n_samples)  # whole waves are fetched, however few columns are wanted
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        for at in range(0, len(out), step):
            some = slice(rows.start + at, min(rows.start + at + step, rows.stop))
            out[at : at + step] = self._blobs("wave", some, self._stored)[:, columns]
        return out

    def _field(self, name: str, rows: slice) -> Array:
        kind = self._kinds[name]
        if kind == "blob":
            return self._blobs(name, rows, np.dtype(np.uint8))
        values = self._select(name, rows)
        if kind == "text":
            return np.array(
                [v.hex() if isinstance(v, bytes) else "" if v is None else str(v) for v in values]
            )
        return np.array(values, np.int64 if kind == "integer" else np.float64)
