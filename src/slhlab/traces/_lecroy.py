"""LeCroy's binary waveforms (.trc), by the template LECROY_2_3. A sequence has a trace for each segment."""

import os
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._base import Array, TraceSet, decode_text
from slhlab.traces._npy import read_records

MAGIC = b"WAVEDESC"
SEARCH_BYTES = 64  # a block length, and perhaps the echo of a command, may come first
_DESCRIPTOR_BYTES = 346
_ATTRIBUTES = {  # name: (offset, format)
    "instrument": (76, "16s"),
    "label": (96, "16s"),
    "vertical_gain": (156, "f"),  # volts = gain * sample - offset
    "vertical_offset": (160, "f"),
    "nominal_bits": (172, "h"),
    "sample_interval": (176, "f"),
    "time_offset": (180, "d"),
    "unit": (196, "48s"),
}
_TRIGGER_FIELDS = ("trigger_time", "trigger_offset")


class Waveform(TraceSet):
    format = "lecroy"

    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__(path)
        self._file = resources.enter_context(path.open("rb"))
        size = os.fstat(self._file.fileno()).st_size
        head = self._file.read(SEARCH_BYTES + _DESCRIPTOR_BYTES)
        start = head.find(MAGIC, 0, SEARCH_BYTES)
        if start < 0:
            raise InputError(f"{path} is not a LeCroy waveform: it has no WAVEDESC block")
        head = head[start:]
        if len(head) < _DESCRIPTOR_BYTES:
            raise InputError(f"{path} is truncated: it ends in its header")
        self._order = "<" if any(head[34:36]) else ">"

        def get(offset: int, kind: str) -> Any:
            (value,) = struct.unpack_from(self._order + kind, head, offset)
            return decode_text(value.partition(b"\0")[0]).strip() if isinstance(value, bytes) else value

        if get(16, "16s").startswith("LECROY_1"):
            raise InputError(f"{path} follows the template {get(16, '16s')}; only LECROY_2 can be read")
        self.attributes = {name: get(*place) for name, place in _ATTRIBUTES.items()}
        self.attributes["channel"] = f"C{get(344, 'H') + 1}" if get(344, "H") < 8 else "unknown"
        # The blocks in their order: descriptor, user text, reserved, trigger times, RIS times, reserved,
        # samples, second samples.
        blocks = struct.unpack_from(self._order + "8I", head, 36)
        width, self.n_traces = get(32, "H") + 1, max(1, get(144, "I"))
        if width > 2 or blocks[0] < _DESCRIPTOR_BYTES or blocks[6] % (width * self.n_traces):
            raise InputError(f"{path}: the sizes in its header contradict each other")
        self.dtype = np.dtype(f"i{width}")
        self._triggers_at, self._samples_at = start + sum(blocks[:3]), start + sum(blocks[:6])
        self._stride, self._skipped = blocks[6] // self.n_traces, 0
        if size < self._samples_at + blocks[6]:
            self._file.seek(start + blocks[0])
            if self._file.read(3) in (b"", b"\n", b"\r", b"\r\n"):
                self.warnings.append("the file is a header alone: its samples are missing")
                return
            raise InputError(
                f"{path} is truncated: its header claims {self.n_traces} x {self._stride // width} samples, "
                f"but it ends in trace {max(0, size - self._samples_at) // max(1, self._stride)}"
            )
        self.n_samples = self._stride // width
        if blocks[3] >= 16 * self.n_traces:
            self.fields = _TRIGGER_FIELDS
        if blocks[7]:
            self.warnings.append("a second array of samples (extrema or a complex FFT) is left out")
        self._keep_valid(get(124, "i"), get(128, "i"))

    def _keep_valid(self, first: int, last: int) -> None:
        """Roll mode and an aborted sequence leave padding. The two indices count through all segments."""
        total, length = self.n_traces * self.n_samples, self.n_samples
        # Programs other than the scope's often leave both at 0.
        if not total or (first, last) == (0, 0) or (first <= 0 and last >= total - 1):
            return
        marked = f"the header marks only the points {first} to {last} of {total} as valid"
        start, stop = max(first, 0), min(last + 1, total)
        if self.n_traces == 1:
            self._skipped, self.n_samples = start, stop - start
            self.attributes["time_offset"] += start * self.attributes["sample_interval"]
            self.warnings.append(f"{marked}: the others are left out")
        else:
            start, stop = -(-start // length), stop // length
            self.warnings.append(f"{marked}: of {self.n_traces} segments, {start} to {stop - 1} are read")
            self._samples_at += start * self._stride
            self._triggers_at += start * 16
            self.n_traces = stop - start
        if stop <= start:
            raise InputError(f"{self.path}: {marked}, which leaves no whole trace")

    def _read(self, rows: slice, columns: slice) -> Array:
        width = self.dtype.itemsize
        first, size = (self._skipped + columns.start) * width, (columns.stop - columns.start) * width
        raw = read_records(self._file, self._samples_at, self._stride, rows, first, size)
        return raw.view(self.dtype.newbyteorder("<" if self._order == "<" else ">"))

    def _field(self, name: str, rows: slice) -> Array:
        raw = read_records(self._file, self._triggers_at, 16, rows, 8 * _TRIGGER_FIELDS.index(name), 8)
        return raw.view(self._order + "f8")[:, 0]
