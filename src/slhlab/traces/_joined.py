"""Several files as one set."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from slhlab._progress import progress
from slhlab.errors import InputError
from slhlab.traces._base import Array, TraceSet, decode_text, listing

FILE = "file"  # the field that names the file of each trace
_SCALES = ("vertical_gain", "vertical_offset", "sample_interval")
_MAX_WARNINGS = 10


class JoinedSet(TraceSet):
    """The traces of each part in turn. Only one part is open at a time, so there may be any number.

    Args:
        names: The parts, in order.
        opener: Opens a part by its name.
        slow: Opening costs as much as reading. If the first part is one trace, so must all be, and each
            is checked only when it is read.
    """

    def __init__(
        self, path: Path, names: Sequence[str], opener: Callable[[str], TraceSet], slow: bool = False
    ) -> None:
        super().__init__(path)
        self._opener = opener
        self._current: tuple[str, TraceSet] | None = None
        self._names: list[str] = []
        self._starts = [0]
        self._first: TraceSet | None = None
        try:
            self._survey(names, slow)
        except BaseException:
            self.close()
            raise

    def _survey(self, names: Sequence[str], slow: bool) -> None:
        layouts: list[dict[str, object]] = []
        with progress("Opening files", len(names)) as advance:
            for name in names:
                count = 1
                if not (slow and self._first and self._first.n_traces == 1):
                    part = self._open(name)
                    count = part.n_traces
                    if count and (layout := _layout(part)) not in layouts:
                        layouts.append(layout)
                if count:
                    self._names.append(name)
                    self._starts.append(self._starts[-1] + count)
                advance(1)
        self.n_traces = self._starts[-1]
        first = self._first or self._open(names[0])
        self.format, self.n_samples, self.dtype = first.format, first.n_samples, first.dtype
        self._label_column, self._doubted = first._label_column, first._doubted
        self.attributes = first.attributes | {"files": len(names)}
        named = list(dict.fromkeys(name for layout in layouts for name in layout))
        self._shared = [
            name for name in named if all(each.get(name) == layouts[0].get(name, 0) for each in layouts)
        ]
        if uneven := [name for name in named if name not in self._shared]:
            self._warn(f"not the same in every file, and so left out: the fields {listing(uneven)}")
        self.fields = tuple(dict.fromkeys([*self._shared, FILE]))

    def _open(self, name: str) -> TraceSet:
        if self._current is None or self._current[0] != name:
            self._close_part()
            part = self._opener(name)
            self._current = ("", part)  # to be closed, but not to be reused unless it passes
            if part.n_traces:
                self._first = self._first or part
                self._compare(self._first, part, name)
            for warning in part.warnings:
                if part is self._first or not self._first or warning not in self._first.warnings:
                    self._warn_of_part(f"{name}: {warning}")
            self._current = (name, part)
        return self._current[1]

    def _compare(self, first: TraceSet, part: TraceSet, name: str) -> None:
        def describe(traces: TraceSet) -> str:
            unit = traces.attributes.get("unit")
            return f"{traces.n_samples} samples of {traces.dtype}" + (f" in {unit}" if unit else "")

        if describe(part) != describe(first):
            index = self._starts[self._names.index(name) if name in self._names else -1]
            raise InputError(
                f"{part.path} (trace {index} of the set) has {describe(part)}, "
                f"but {first.path} has {describe(first)}"
            )
        for key in (*_SCALES, "channel"):
            ours, theirs = first.attributes.get(key), part.attributes.get(key)
            same = (
                np.isclose(ours, theirs, 1e-3, 0) if type(ours) is type(theirs) is float else ours == theirs
            )
            if not same and not any(f"differ in {key}" in warning for warning in self.warnings):
                self.warnings.append(
                    f"the files differ in {key}, so their samples may not be comparable: "
                    f"{ours} in {first.path.name}, {theirs} in {part.path.name}"
                )

    def _warn_of_part(self, warning: str) -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            self._warn(warning)

    def _spans(self, rows: slice) -> Iterator[tuple[int, int, int]]:
        """Yield each part that the rows touch, with the range within it."""
        for number in range(
            bisect_right(self._starts, rows.start) - 1, bisect_right(self._starts, rows.stop - 1)
        ):
            low, high = self._starts[number : number + 2]
            yield number, max(rows.start, low) - low, min(rows.stop, high) - low

    def _part(self, number: int) -> TraceSet:
        part = self._open(self._names[number])
        if part.n_traces != (expected := self._starts[number + 1] - self._starts[number]):
            raise InputError(f"{part.path} holds {part.n_traces} traces, where {expected} were expected")
        return part

    def _read(self, rows: slice, columns: slice) -> Array:
        return np.concatenate(
            [self._part(n).read(start, stop, columns) for n, start, stop in self._spans(rows)]
        )

    def _field(self, name: str, rows: slice) -> Array:
        if name not in self._shared:
            spans = list(self._spans(rows))
            names = [decode_text(os.fsencode(self._names[n])) for n, _, _ in spans]  # they need not be UTF-8
            return np.repeat(names, [stop - start for _, start, stop in spans])
        return np.concatenate(
            [self._part(n).field(name, start, stop) for n, start, stop in self._spans(rows)]
        )

    def locate(self, index: int) -> str:
        return f"{self.path}, trace {index} ({self._names[bisect_right(self._starts, index) - 1]})"

    def _close_part(self) -> None:
        if self._current:
            self._current[1].close()
            self._current = None

    def close(self) -> None:
        self._close_part()
        super().close()


def _layout(part: TraceSet) -> dict[str, object]:
    empty = {name: part.field(name, 0, 0) for name in part.fields}
    return {
        name: (rows.shape, "text" if rows.dtype.kind == "U" else rows.dtype.name)
        for name, rows in empty.items()
    }
