"""The read interface that every trace format shares."""

import errno
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from slhlab._advice import for_the_reader
from slhlab._files import no_room, to_json
from slhlab._stored import check_version
from slhlab._text import decode
from slhlab.errors import InputError, SlhlabError

Array: TypeAlias = NDArray[Any]

BATCH_BYTES = 8 << 20
_FIELD_BATCH_ROWS = 4096
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
ATTRIBUTES = "slhlab_attributes"
LABELS = "labels"  # the field in which a set keeps its own classes
LEFT_OUT = "left_out"  # the attribute that names what a waveform lacks: "signals", and a "gap" in time


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot always say about itself. See `open_traces`."""

    channel: str | None = None
    dtype: str | None = None
    decimal: str | None = None
    clock: str | None = None
    scope: str | None = None
    trigger: str | None = None
    cycles: int | None = None


@dataclass(frozen=True)
class Signals:
    """What each signal of a waveform adds to the samples.

    Attributes:
        names: The names of each signal; it has several where ports join it to others.
        starts: The cycle of each trace's sample 0. Cycles count on from one file to the next.
        changes: Yields batches of rows (cycle, signal, toggles), in no order. A cycle's rows add up.
    """

    names: Sequence[Sequence[str]]
    starts: Array
    changes: Callable[[], Iterator[Array]]


@dataclass(frozen=True)
class LabelSource:
    """Where `load_labels` found the classes.

    Attributes:
        file: The file of labels, or the set itself.
        column: The column or field, with any range. An untitled column has its number, from 1.
            None for a plain array or list.
        value: What marks class 0, if that was given.
        order: The column that matched the rows to the traces, if they were in another order.
    """

    file: Path
    column: str | None = None
    value: str | None = None
    order: str | None = None

    def __str__(self) -> str:
        parts = {"column": self.column, "class 0 is": self.value, "in the order of column": self.order}
        return ", ".join([str(self.file), *(f"{key} {part}" for key, part in parts.items() if part)])


class TraceSet(ABC):
    """Traces of equal length on disk, with metadata for each. Nothing is loaded until it is asked for.

    Samples come as stored, unscaled, in native byte order. Traces and samples count from 0.

    Attributes:
        path: What was opened.
        format: The name of the file format.
        n_traces, n_samples, dtype: The shape and type of the samples.
        fields: The names of the per-trace metadata.
        attributes: What the file says about the whole set. A store has "settings" and "provenance".
        warnings: What was left out or had to be assumed, in reading the set and its labels.
        label_source: Where the last `load_labels` on this set found the classes.
        signals: For a waveform, and a store that was converted from one, the toggles of each signal.
    """

    format: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.n_traces = 0
        self.n_samples = 0
        self.dtype: np.dtype[Any] = np.dtype(np.float64)
        self.fields: tuple[str, ...] = ()
        self.attributes: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.label_source: LabelSource | None = None
        self._labels_read: Array = np.empty(0, np.uint8)
        self.signals: Signals | None = None
        self._label_column: str | None = None  # the title in the file of what is the field LABELS here
        self._doubted: dict[int, str] = {}  # samples that may be no samples, and how to leave them out
        self._chunk_rows = 1  # reads are cheapest in multiples of this
        self._elsewhere: list[Path] = []  # parts of the set that `path` only refers to
        self._resources = ExitStack()

    @abstractmethod
    def _read(self, rows: slice, columns: slice) -> Array:
        """Both slices are within bounds, not empty, and have no step."""

    def _field(self, name: str, rows: slice) -> Array:
        raise NotImplementedError

    def _offer(self, name: str) -> None:  # noqa: B027
        """Make this a field, if the format has more to give than it lists."""

    def read(self, start: int = 0, stop: int | None = None, samples: slice | None = None) -> Array:
        """Return traces `start` to `stop` as a (traces, samples) array, which may be read-only."""
        rows = self._rows(start, stop)
        columns = self._columns(samples)
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        if 0 in shape:
            return np.empty(shape, self.dtype)
        with reading(self.locate(rows.start) if shape[0] == 1 else self._locate_range(rows)):
            return np.ascontiguousarray(self._read(rows, columns), self.dtype)

    def batches(
        self,
        start: int = 0,
        stop: int | None = None,
        samples: slice | None = None,
        max_bytes: int | None = None,
    ) -> Iterator[tuple[int, Array]]:
        """Yield (index of the first trace, traces): at most `max_bytes` (8 MiB), or one trace."""
        rows = self._rows(start, stop)
        columns = self._columns(samples)
        width = max(1, columns.stop - columns.start) * self.dtype.itemsize
        step = max(1, min((max_bytes or BATCH_BYTES) // width, 1 << 16))
        if step > self._chunk_rows:
            step -= step % self._chunk_rows
        for first in range(rows.start, rows.stop, step):
            yield first, self.read(first, min(first + step, rows.stop), samples)

    def field(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        """Return one metadata field, a row for each trace. Byte strings are uint8 rows; text is str."""
        if name not in self.fields:
            known = listing(self.fields) or "none"
            raise InputError(f"{self.path} has no field {name!r} (its fields: {known})")
        rows = self._rows(start, stop)
        if rows.start == rows.stop:
            return self.field(name, 0, 1)[:0] if self.n_traces else np.empty(0, np.uint8)
        with reading(f"{self.path}, field {name}"):
            values = self._field(name, rows)
        return np.ascontiguousarray(values, values.dtype.newbyteorder("="))

    def field_batches(self, name: str) -> Iterator[Array]:
        """Yield one field for all traces, some rows at a time."""
        row_bytes = self.field(name, 0, min(1, self.n_traces)).nbytes
        step = max(1, min(_FIELD_BATCH_ROWS, BATCH_BYTES // max(1, row_bytes)))
        for start in range(0, self.n_traces, step):
            yield self.field(name, start, min(start + step, self.n_traces))

    def locate(self, index: int) -> str:
        """Name a trace for a message: its file and its number."""
        return f"{self.path}, trace {index}"

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<TraceSet {self.path}: {self.format}, {self.n_traces} x {self.n_samples} {self.dtype}>"

    def _warn(self, warning: str) -> None:
        if (warning := for_the_reader(warning)) not in self.warnings:
            self.warnings.append(warning)

    def _locate_range(self, rows: slice) -> str:
        return f"{self.path}, traces {rows.start} to {rows.stop - 1}"

    def _rows(self, start: int, stop: int | None) -> slice:
        # Unlike a Python slice, a range past the end is refused: a subset must never pass for the whole.
        stop = self.n_traces if stop is None else stop
        if not 0 <= start <= stop <= self.n_traces:
            raise InputError(f"{self.path} has {self.n_traces} traces, so {start}:{stop} is out of range")
        return slice(int(start), int(stop))

    def _columns(self, samples: slice | None) -> slice:
        samples = samples or slice(None)
        start = samples.start or 0
        stop = self.n_samples if samples.stop is None else samples.stop
        if samples.step not in (None, 1):
            raise InputError("a range of samples cannot have a step")
        if not 0 <= start <= stop <= self.n_samples:
            raise InputError(f"{self.path} has {self.n_samples} samples, so {start}:{stop} is out of range")
        return slice(int(start), int(stop))


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into one line that names the file."""
    try:
        yield
    except (SlhlabError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:  # only temporary files are written
            raise no_room(error) from error
        if isinstance(error, OSError) and error.errno and error.filename:
            raise
        raise InputError(f"{where}: damaged or unsupported ({error or type(error).__name__})") from error


def sample_dtype(dtype: np.dtype[Any], where: object) -> np.dtype[Any]:
    """The native form of a file's sample type, which must be a real number."""
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise InputError(f"{where}: samples must be integers or floats, not {dtype}")
    return np.dtype(f"{dtype.kind}{dtype.itemsize}")


def decode_text(raw: bytes) -> str:
    """Text from a fixed-size slot of a binary file."""
    raw = raw.rstrip(b"\0")
    return raw.decode() if raw.isascii() else decode(raw)  # a field may have millions of slots


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts trace2 before trace10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def listing(names: Iterable[object], limit: int = 12) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")


def escape_name(name: str) -> str:
    """Make a field's name safe as a file's, or as an array's in Zarr, HDF5 or a zip archive."""
    if not name:
        raise InputError("a field needs a name")
    return re.sub(r"^_|[^A-Za-z0-9_-]", lambda found: "%" + found[0].encode().hex("%"), name)


def pack_attributes(attributes: dict[str, Any]) -> str:
    """A set's attributes as one text, for a foreign format to carry under the name ATTRIBUTES."""
    return json.dumps(json.loads(to_json({"version": 1, "attributes": attributes})))


def unpack_attributes(text: str, where: object) -> dict[str, Any]:
    document = json.loads(text)
    check_version(where, document["version"])
    return dict(document["attributes"])
