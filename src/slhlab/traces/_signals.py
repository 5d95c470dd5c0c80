"""What each signal of a waveform adds to its traces, as a store keeps it.

signals/names/     a row of text for each signal: its names, one a line
signals/starts/    the cycle at which each trace starts
signals/changes/   rows of (cycle, signal, toggles)
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from slhlab._stored import check_version
from slhlab.traces._base import Array, Signals, reading
from slhlab.traces._chunks import METADATA, Appender, ChunkedArray, write_metadata

FOLDER = "signals"
_VERSION_KEY, _VERSION = "slhlab_signals", 1


def write_signals(store: Path, signals: Signals) -> None:
    folder = store / FOLDER

    def write(name: str, kind: str, chunk: tuple[int, ...], batches: Iterable[Array]) -> None:
        (folder / name).mkdir(parents=True)
        appender = Appender(ChunkedArray(folder / name, kind, (0, *chunk[1:]), chunk, {}), 0)
        for batch in batches:
            appender.append(batch)
        appender.commit()

    write("names", "string", (1 << 14,), [np.array(["\n".join(names) for names in signals.names], object)])
    write("starts", "int64", (1 << 14,), [signals.starts])
    write("changes", "uint32", (1 << 19, 3), signals.changes())
    write_metadata(folder, "group", attributes={_VERSION_KEY: _VERSION})


def read_signals(store: Path, n_traces: int) -> Signals | None:
    """None if the store has none, or has grown since they were written."""
    folder = store / FOLDER
    if not (folder / METADATA).exists():
        return None
    with reading(folder):
        attributes = json.loads((folder / METADATA).read_bytes())["attributes"]
        check_version(folder, attributes[_VERSION_KEY], _VERSION)
        names, starts, changes = (ChunkedArray.load(folder / name) for name in ("names", "starts", "changes"))
        if starts.shape != (n_traces,):
            return None

        def batches(array: ChunkedArray = changes) -> Iterator[Array]:
            with reading(array.folder):
                for first in range(0, array.shape[0], array.chunk[0]):
                    yield array.read(slice(first, min(first + array.chunk[0], array.shape[0])))

        split = [text.split("\n") for batch in batches(names) for text in batch]
        return Signals(split, starts.read(slice(0, n_traces)), batches)
