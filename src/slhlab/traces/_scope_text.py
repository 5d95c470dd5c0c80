"""CSV and text exports of oscilloscopes, and plain tables of traces."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_high

import numpy as np

from slhlab._text import open_text
from slhlab.errors import InputError
from slhlab.traces._base import LABELS, Array, ReadOptions, TraceSet, listing
from slhlab.traces._text import Row, TextTable, is_missing, is_number, parse_number
from slhlab.traces._text_layout import find_layout

_MAX_CHANNELS = 8  # a wider table holds several traces
_BLOCK_CHARACTERS = 1 << 19
_TIME = re.compile(
    r"(t|time|time ?stamp|zeit|temps|tiempo|tempo|tijd|czas|sec(ond)?s?|[munµμ]?s|x|freq\w*)([\W_].*)?", re.I
)
_COUNTER = re.compile(
    r"#|n|i|id|nr\.?|no\.?|index|idx|sequence|row|point|(sample|trace)([ _](no\.?|number|index|id))?", re.I
)
_CHANNEL = re.compile(r"(ch|chan|channel|kanal|canal|voie|c|ref|math)[ _]?([0-9]+|[a-h]\b)", re.I)
LABEL_NAME = re.compile(r"(class[ _]?)?labels?|class(es)?|group|set|klasse", re.I)
_LENGTH_KEYS = ("record length", "segmentsize", "points")
_SEGMENT_KEYS = ("segments", "fastframe count", "fast frame count")


class ScopeText(TraceSet):
    """One column is the trace; or, in a wide table, each row or each column is one."""

    format = "text"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path)
        self._table = TextTable(path)
        self._layout = layout = find_layout(self._table, options.decimal)
        self._names = dict(zip(layout.columns, layout.names, strict=True))
        self._width = max(layout.columns[-1] + 1, median_high(len(row.cells) for row in layout.rows[-7:]))
        self.attributes = {"header": layout.settings} if layout.settings else {}
        if layout.empty:
            self.warnings.append(f"left out, as they hold no numbers: the columns {listing(layout.empty)}")
        self._axes = self._find_axes()
        self._signals = [column for column in layout.columns if column not in self._axes]
        self._mode = self._choose_mode(options.channel)
        if self._mode == "rows":
            self._open_rows()
        elif self._mode == "columns":
            self.n_traces = len(self._signals)
            self.n_samples = sum(map(len, self._blocks(self._signals[:1])))
        else:
            self._open_channel(self._choose_channel(options.channel))

    def _find_axes(self) -> list[int]:
        """The columns that count or time the rows."""
        axes = [column for column in self._layout.columns if self._is_axis(column)]
        if len(axes) == len(self._layout.columns):
            row = self._layout.rows[-1]
            raise InputError(
                f"{self.path} has a time or count but no samples: see line {row.line}, {row.cells}"
            )
        return axes

    def _is_axis(self, column: int) -> bool:
        columns, name = self._layout.columns, self._names[column]
        wide, first = len(columns) > _MAX_CHANNELS + 1, column == columns[0]
        timed = _TIME.fullmatch(name) and not (wide and re.search(r"\d", name))
        named = bool(timed or _COUNTER.fullmatch(name))
        if named and first and len(columns) > 1:
            return True
        if not named and (not first or len(columns) == 1 or _CHANNEL.match(name)):
            return False
        steps = np.diff(np.clip(self._layout.values(column), -1e300, 1e300))
        if not ((steps >= 0).all() and steps.any()):
            return False
        # The few rows of a wide table may rise by chance, but not evenly.
        return named or not wide or bool(len(steps) > 3 and np.ptp(steps) <= 0.1 * steps.max())

    def _choose_mode(self, channel: str | None) -> str:
        names = [self._names[column] for column in self._signals]
        if channel is not None:
            return channel if channel in ("rows", "columns") and channel not in names else "channel"
        if len(names) > _MAX_CHANNELS and not any(map(_CHANNEL.match, names)):
            if any(_TIME.fullmatch(self._names[axis]) for axis in self._axes):
                return "columns"
            if not self._axes or any(map(LABEL_NAME.fullmatch, names)):
                return "rows"
        elif len(names) == 1 or self._axes or any(names):
            return "channel"
        raise InputError(
            f"{self.path} is ambiguous: give --channel rows or --channel columns if each of those is a "
            f"trace, or --channel 1 to {len(names)} for one column"
        )

    def _choose_channel(self, channel: str | None) -> int:
        titles = [self._names[column] or str(number) for number, column in enumerate(self._signals, 1)]
        self.attributes["channels"] = titles
        if channel is None:
            if len(titles) > 1:
                self.warnings.append(
                    f"read {titles[0]}, the first of {listing(titles)}; --channel picks another"
                )
            return 0

        def plain(title: str) -> str:
            return re.sub(r"[(\[].*|[\s_]", "", title).casefold()

        def short(title: str) -> str | None:
            return found[2].casefold() if (found := _CHANNEL.match(title)) else None

        for matches in (
            [i for i, title in enumerate(titles) if plain(title) == plain(channel)],
            [
                i
                for i, title in enumerate(titles)
                if (short(title) or title) == (short(channel) or plain(channel))
            ],
            [i for i in range(len(titles)) if str(i + 1) == channel and not any(map(short, titles))],
        ):
            if len(matches) == 1:
                return matches[0]
        raise InputError(f"{self.path} has no single channel {channel!r}; it has {listing(titles)}")

    def _open_channel(self, position: int) -> None:
        column = self._signals[position]
        values = np.concatenate(list(self._blocks([column, *self._axes[-1:]])))
        self.attributes["channel"] = self.attributes["channels"][position]
        if unit := self._layout.units[self._layout.columns.index(column)]:
            self.attributes["unit"] = unit
        segments, length = self._declared(_SEGMENT_KEYS) or 1, self._declared(_LENGTH_KEYS)
        self.n_traces, self.n_samples = 1, len(values)
        if length and len(values) < segments * length and len(values) != length:
            raise InputError(
                f"{self.path} is truncated: its header claims {segments} x {length} samples, "
                f"but it ends at sample {len(values) % length} of trace {len(values) // length}"
            )
        if length and len(values) == segments * length:
            self.n_traces, self.n_samples = segments, length
        elif length and len(values) != length:
            self.warnings.append(
                f"the header claims {segments} x {length} samples, but all {len(values)} were read"
            )
        self._samples = values[:, 0].reshape(self.n_traces, self.n_samples).copy()
        if self._axes:
            self._check_axis(values[: self.n_samples, 1])

    def _declared(self, keys: tuple[str, ...]) -> int | None:
        for key, value in self._layout.settings.items():
            if key.lower() in keys:
                number = parse_number(value.rpartition(":")[2].strip(), self._layout.decimal)
                if number and number >= 1 and number.is_integer():
                    return int(number)
        return None

    def _check_axis(self, axis: Array) -> None:
        if len(axis) < 3 or not np.isfinite(axis).all():
            return
        steps = np.diff(axis)
        usual = np.median(steps)
        # Where times are printed with few digits, steps are uneven anyway, and some are zero.
        gaps = (steps > 1.9 * usual) & (steps.min() > 0.9 * usual > 0)
        for wrong, what in ((steps < 0, "runs backwards"), (gaps, "has a gap")):
            if wrong.any():
                self.warnings.append(f"the time column {what} at sample {wrong.argmax() + 1}")

    def _open_rows(self) -> None:
        labels = [column for column in self._signals if LABEL_NAME.fullmatch(self._names[column])][:1]
        self._signals = [column for column in self._signals if column not in labels]
        self.n_samples = len(self._signals)
        first, second = (set(self._layout.values(column)) for column in (self._signals * 2)[:2])
        if first == {0, 1} and len(second) > 2:
            self.warnings.append('sample 0 is always 0 or 1: if it is the class, head its column "label"')
        firsts = np.concatenate(list(self._blocks(labels or self._signals[:1])))
        self.n_traces = len(firsts)
        if labels:
            self.fields, self._labels = (LABELS,), firsts[:, 0]
        self._rewind()

    def _rewind(self) -> None:
        self._cursor, self._position = self._blocks(self._signals), 0
        self._block = np.empty((0, self.n_samples))

    def _read(self, rows: slice, columns: slice) -> Array:
        if self._mode == "channel":
            return self._samples[rows, columns].copy()
        if self._mode == "columns":
            return np.concatenate(list(self._blocks(self._signals[rows])))[columns].T
        if rows.start < self._position:
            self._rewind()
        parts = []
        while True:
            parts.append(
                self._block[max(0, rows.start - self._position) : rows.stop - self._position, columns].copy()
            )
            if self._position + len(self._block) >= rows.stop:
                return np.concatenate(parts)
            self._position += len(self._block)
            self._block = next(self._cursor)

    def _field(self, name: str, rows: slice) -> Array:
        return self._labels[rows]

    def close(self) -> None:
        if self._mode == "rows":
            self._rewind()  # drops the reader, and with it the open file
        super().close()

    def _blocks(self, columns: list[int]) -> Iterator[Array]:
        """Yield these columns of all rows of numbers, some rows at a time."""
        line, count = self._layout.rows[0].line, 0
        with open_text(self.path) as file:
            for _ in islice(file, line - 1):
                pass
            while lines := file.readlines(_BLOCK_CHARACTERS):
                block = self._parse_quickly(lines, columns)
                if block is None:
                    rows = self._table.split(enumerate(lines, line))
                    later = self._table.split(enumerate(file, line + len(lines)))
                    block = self._parse_carefully(rows, later, columns, count)
                yield block
                line, count = line + len(lines), count + len(block)

    def _parse_quickly(self, lines: list[str], columns: list[int]) -> Array | None:
        """NumPy's parser, for regular lines. None leaves the block to the careful one."""
        delimiter, text = self._table.delimiter, "".join(lines)
        if '"' in text or not text.strip() or (self._layout.decimal == "," and "." in text):
            return None
        widths = {
            line.count(delimiter) + 1 if delimiter else len(line.split()) for line in lines if line != "\n"
        }
        if widths != {self._width}:
            return None
        if self._layout.decimal == "," and delimiter != ",":
            lines = text.replace(",", ".").split("\n")
        try:
            wanted = [*columns, self._layout.columns[0], self._layout.columns[-1]]
            return np.loadtxt(lines, delimiter=delimiter, usecols=wanted, comments=None, ndmin=2)[:, :-2]
        except ValueError:
            return None

    def _parse_carefully(
        self, rows: Iterator[Row], later: Iterator[Row], columns: list[int], count: int
    ) -> Array:
        values: list[list[float]] = []
        for row in rows:
            unit = "trace" if self._mode == "rows" else "sample"
            where = f"{self.path}, line {row.line} ({unit} {count + len(values)})"
            if not self._is_remark(row):
                values.append(self._parse_row(row, columns, where))
            elif all(map(self._is_remark, chain(rows, later))):
                warning = f"the text from line {row.line} on is left out: {' '.join(row.cells)[:40]!r}"
                self.warnings += [warning] * (warning not in self.warnings)
            else:
                raise InputError(f"{where}: {' '.join(row.cells)[:40]!r} is not a row of numbers")
        return np.array(values, np.float64).reshape(-1, len(columns))

    def _parse_row(self, row: Row, columns: list[int], where: str) -> list[float]:
        if len(row.cells) <= self._layout.columns[-1] or any(row.cells[self._width :]):
            raise InputError(
                f"{where} is truncated or ragged: it has {len(row.cells)} of {self._width} columns"
            )
        numbers = []
        for column in columns:
            cell = row.cells[column]
            number = parse_number(cell or "nan", self._layout.decimal)
            if number is None:
                mark = "comma" if self._layout.decimal == "," else "point"
                hint = f" with a decimal {mark}, as the others are" if is_number(cell) else ""
                raise InputError(f"{where}: {cell!r} is not a number{hint}")
            numbers.append(number)
        return numbers

    def _is_remark(self, row: Row) -> bool:
        """A line such as "End of data" or "Total", which may follow the samples."""
        first = row.get(self._layout.columns[0])
        if first:
            return first[0].isalpha() and not is_number(first) and not is_missing(first)
        return not any(is_number(row.get(column)) for column in self._layout.columns)
