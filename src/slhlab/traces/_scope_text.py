"""CSV and text exports of oscilloscopes, and plain tables of traces."""

import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_high

import numpy as np

from slhlab._text import open_text
from slhlab.errors import InputError
from slhlab.traces import _text_columns as roles
from slhlab.traces._base import LABELS, Array, ReadOptions, TraceSet, listing, natural_order
from slhlab.traces._text import (
    MAX_CELL,
    MAX_CELL_LINES,
    Row,
    TextTable,
    check_length,
    is_comment,
    is_missing,
    is_number,
    parse_hex,
    parse_number,
)
from slhlab.traces._text_layout import MAX_CHANNELS, find_layout
from slhlab.traces._titles import LABEL_NAME, TOTAL, names_a_field

_BLOCK_CHARACTERS = 1 << 19
_TIME = re.compile(
    r"(t|time|time ?stamp|zeit|temps|tiempo|tempo|tijd|czas|sec(ond)?s?|[munµμ]?s|x|freq\w*)([\W_].*)?", re.I
)
_COUNTER = re.compile(
    r"#|n|i|id|nr\.?|no\.?|index|idx|sequence|row|point|(sample|trace)([ _](no\.?|number|index|id))?", re.I
)
_CHANNEL = re.compile(r"(ch|chan|channel|kanal|canal|voie|c|ref|math)[ _]?([0-9]+|[a-h]\b)", re.I)
_LENGTH_KEYS = ("record length", "segmentsize", "points")
_SEGMENT_KEYS = ("segments", "fastframe count", "fast frame count")


class ScopeText(TraceSet):
    """One column is the trace; or, in a wide table, each row or each column is one."""

    format = "text"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path)
        self._table = TextTable(path)
        self._layout = layout = find_layout(self._table, options.decimal)
        self._names = {column: layout.titles.get(column) for column in [*layout.columns, *layout.others]}
        self._width = max(layout.columns[-1] + 1, median_high(len(row.cells) for row in layout.rows[-7:]))
        self._last = layout.columns[-1]  # the column that every row must reach
        self._found_empty = False
        self.attributes = {"header": layout.settings} if layout.settings else {}
        self.warnings += layout.warnings
        self._axes = self._find_axes()
        self._signals = [column for column in layout.columns if column not in self._axes]
        self._mode = self._choose_mode(options.channel)
        if self._mode == "rows":
            self._open_rows(None if options.channel == "rows" else options.channel)
        elif self._mode == "columns":
            self._open_columns()
        else:
            self._report_unread()
            self._open_channel(self._choose_channel(options.channel))

    def _find_axes(self) -> set[int]:
        """The columns that count or time the rows."""
        axes = set(filter(self._is_axis, self._layout.columns))
        if len(axes) == len(self._layout.columns):
            row = self._layout.rows[-1]
            shown = " ".join(row.cells)[:40]
            raise InputError(
                f"{self.path} has a time or count but no samples: line {row.line} reads {shown!r}"
            )
        return axes

    def _is_axis(self, column: int) -> bool:
        columns, name = self._layout.columns, self._names[column]
        wide, first = len(columns) > MAX_CHANNELS + 1, column == columns[0]
        timed = _TIME.fullmatch(name) and not (wide and re.search(r"\d", name))
        named = bool(timed or _COUNTER.fullmatch(name))
        if named and first and len(columns) > 1:
            return True
        alone = len(columns) == 1
        if not named and (not first or _CHANNEL.match(name) or (alone and not self._layout.others)):
            return False
        steps = np.diff(np.clip(self._layout.values(column), -1e300, 1e300))
        if not ((steps >= 0).all() and steps.any()):
            return False
        # The few rows of a wide table may rise by chance, but not evenly.
        return named or not (wide or alone) or bool(len(steps) > 3 and np.ptp(steps) <= 0.1 * steps.max())

    def _choose_mode(self, channel: str | None) -> str:
        names = [self._names[column] for column in self._signals]
        if channel in names:
            return "channel"
        if channel is not None:
            return channel if channel in ("rows", "columns") else "rows" if ":" in channel else "channel"
        timed = any(_TIME.fullmatch(self._names[axis]) for axis in self._axes)
        channels = any(map(_CHANNEL.match, names))
        wide = len(names) > MAX_CHANNELS
        if any(map(LABEL_NAME.fullmatch, self._names.values())):
            several = sum(not LABEL_NAME.fullmatch(name) for name in names) > 1
            if not (timed and channels) if wide else several and not (timed or channels):
                return "rows"
        if wide and not channels:
            described = any(
                names_a_field(n) or re.match(r"(?i)sample.?[0-9]", n) for n in self._names.values()
            )
            if described or not self._axes:
                return "rows"
            if timed:
                return "columns"
        elif len(names) == 1 or self._axes or any(names):
            return "channel"
        raise InputError(
            f"{self.path} is ambiguous: give --channel rows or --channel columns if each of those is a "
            f"trace, or --channel 1 to {len(names)} for one column"
        )

    def _report_unread(self) -> None:
        layout, read = self._layout, set(self._signals)
        if unread := [layout.name(column) for column in layout.others if column not in read]:
            self._warn(f"left out, as all or the late rows hold no numbers: the columns {listing(unread)}")
        for axis in sorted(self._axes):
            if not (_TIME.fullmatch(self._names[axis]) or _COUNTER.fullmatch(self._names[axis])):
                self._warn(f"column {layout.name(axis)} rises, so it is taken as the time and not as samples")
        if self._axes:
            self.attributes["axis"] = listing(map(layout.name, sorted(self._axes)))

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
        values = np.concatenate(list(self._blocks([column, *sorted(self._axes)[-1:]])))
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

    def _open_columns(self) -> None:
        layout = self._layout
        self._signals = [column for column in roles.numeric_columns(layout) if column not in self._axes]
        self._reach(self._signals[-1])
        self._report_unread()
        odd = [group[0] for group in roles.series(layout, self._signals).values() if len(group) == 1]
        if 0 < len(odd) < len(self._signals) / 2:
            self._warn(f"taken as traces, though titled unlike the rest: {listing(map(layout.name, odd))}")
        self.n_traces = len(self._signals)
        self.n_samples = sum(map(len, self._blocks(self._signals[:1])))

    def _open_rows(self, span: str | None) -> None:
        layout = self._layout
        if span:
            self._signals = roles.parse_span(layout, span, self.path)
        else:
            self._signals = roles.find_samples(layout, self._axes, self.path)
            self._doubt_samples()
        self.n_samples, self._last = len(self._signals), self._signals[-1]
        self._reach(self._last)
        self._width = max(self._width, max(self._names) + 1)
        columns = sorted(self._names.keys() - set(self._signals))
        cells = np.concatenate(list(self._blocks(columns, as_text=True)))
        self.n_traces = len(cells)
        fields = roles.find_fields(layout, columns)
        self._label_column = roles.find_labels(layout, fields)
        self._values: dict[str, Array] = {}
        for name, group in fields.items():
            values = roles.typed(cells[:, np.searchsorted(columns, group)], layout.decimal)
            if values.dtype == object and max(map(len, values.flat)) > MAX_CELL:
                self._warn(f"left out, as a cell has over {MAX_CELL:,} characters: the column {name}")
            elif name == self._label_column:
                self._values[LABELS] = values.astype(float) if values.dtype == np.int64 else values
            else:
                self._values[name] = values
        self.fields = tuple(self._values)
        if (
            not span
            and fields
            and not ([*fields] == [self._label_column] and LABEL_NAME.fullmatch(next(iter(fields))))
        ):
            shown = listing(f"{name} (the labels)" if name == self._label_column else name for name in fields)
            self._warn(
                f"read as fields and not as samples: the columns {shown}; "
                f"the samples are those of {roles.span(layout, self._signals)}"
            )
        self._rewind()

    def _doubt_samples(self) -> None:
        """Where no series of titles vouches for the samples, say what may not be one."""
        layout, groups = self._layout, roles.series(self._layout, self._signals)
        if len(groups) == 1 and not groups.keys() & {"", "#"}:
            titles = [layout.name(column) for column in self._signals]
            if all(map(str.isidentifier, titles)) and titles != sorted(titles, key=natural_order):
                self._warn(f"the samples are read as they stand, out of their order: {listing(titles, 4)}")
            return
        if len(groups) > 1:
            titled = listing(filter(None, map(layout.titles.get, self._signals)))
            self._warn(f"taken as samples: the columns {titled}; --channel FIRST:LAST chooses others")
        if doubted := roles.doubted_samples(layout, self._signals):
            rest = sorted(set(self._signals) - set(doubted))
            remedy = (
                f"{roles.span(layout, rest)} leaves it out, and {roles.span(layout, self._signals)} keeps it"
            )
            self._doubted = {bisect_left(self._signals, column): remedy for column in doubted}
            self._warn(
                f"taken as samples, but more like a label or other metadata: the columns "
                f"{listing(column + 1 for column in doubted)}; {roles.span(layout, rest)} makes them fields"
            )

    def _reach(self, column: int) -> None:
        self._last, self._width = max(self._last, column), max(self._width, column + 1)

    def field_in_column(self, name: str) -> str:
        """The field that holds a column, given by its title or its number from 1."""
        named = [c for c, title in self._names.items() if name.casefold() in (title.casefold(), str(c + 1))]
        if name in self.fields or not named:
            return name
        if named[0] in self._signals:
            rest = [column for column in self._signals if column != named[0]] or self._signals
            raise InputError(
                f"{self.path}: column {name} is read as samples, so it cannot be the labels too; "
                f"say which columns are the samples, as with {roles.span(self._layout, rest)}"
            )
        return self._layout.name(named[0])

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
        values = self._values[name][rows]
        return values.astype(str) if values.dtype == object else values.copy()

    def close(self) -> None:
        if self._mode == "rows":
            self._rewind()  # drops the reader, and with it the open file
        super().close()

    def _blocks(self, columns: list[int], as_text: bool = False) -> Iterator[Array]:
        """Yield these columns of all rows of numbers, some rows at a time."""
        line, count = self._layout.rows[0].line, 0
        with open_text(self.path) as file:
            for _ in islice(file, line - 1):
                pass
            while lines := file.readlines(_BLOCK_CHARACTERS):
                block = self._parse_quickly(lines, columns, as_text)
                if block is None:
                    quotes = sum(text.count('"') for text in lines)
                    for text in islice(file, MAX_CELL_LINES * (quotes % 2)):  # finish a quoted cell
                        lines.append(text)
                        if (quotes := quotes + text.count('"')) % 2 == 0:
                            break
                    rows = self._table.split(enumerate(lines, line))
                    later = self._table.split(enumerate(file, line + len(lines)))
                    values = list(self._parse_carefully(rows, later, columns, count, as_text))
                    block = np.array(values, object if as_text else float).reshape(len(values), len(columns))
                yield block
                line, count = line + len(lines), count + len(block)

    def _parse_quickly(self, lines: list[str], columns: list[int], as_text: bool) -> Array | None:
        """NumPy's parser, for regular lines. None leaves the block to the careful one."""
        delimiter, text = self._table.delimiter, "".join(lines)
        if '"' in text or not text.strip() or (self._layout.decimal == "," and "." in text):
            return None
        widths = {
            line.count(delimiter) + 1 if delimiter else len(line.split()) for line in lines if line != "\n"
        }
        if widths != {self._width}:
            return None
        if self._layout.columns[0] and any(is_comment(line) or TOTAL.match(line) for line in lines):
            return None  # NumPy would not notice, as the first column is not numbers
        if self._layout.decimal == "," and delimiter != "," and not as_text:
            lines = text.replace(",", ".").split("\n")
        wanted = [*columns, self._layout.columns[0], self._last]
        try:
            block = np.loadtxt(lines, object if as_text else float, None, delimiter, usecols=wanted, ndmin=2)
            if as_text:
                np.array([cell.replace(",", ".") for cell in block[:, -2:].flat], float)
                return np.frompyfunc(lambda cell: sys.intern(cell.strip()), 1, 1)(block[:, :-2])  # type: ignore[no-any-return]
        except ValueError:
            return None
        return None if np.isinf(block).any() else block[:, :-2]  # infinity may be a number past the limit

    def _parse_carefully(
        self, rows: Iterator[Row], later: Iterator[Row], columns: list[int], count: int, as_text: bool
    ) -> Iterator[list[float] | list[str]]:
        for index, row in enumerate(rows, count):
            where = f"{self.path}, line {row.line} ({'trace' if self._mode == 'rows' else 'sample'} {index})"
            if not self._is_remark(row):
                self._check_row(row, where)
                if as_text:
                    yield [sys.intern(row.get(column)) for column in columns]
                else:
                    yield [self._parse_cell(row, column, where) for column in columns]
            elif all(map(self._is_remark, chain(rows, later))):
                self._warn(f"the text from line {row.line} on is left out: {' '.join(row.cells)[:40]!r}")
            else:
                check_length(max(row.cells, key=len), where)
                raise InputError(f"{where}: {' '.join(row.cells)[:40]!r} is not a row of numbers")

    def _check_row(self, row: Row, where: str) -> None:
        if len(row.cells) <= self._last or any(row.cells[self._width :]):
            raise InputError(
                f"{where} is truncated or ragged: it has {len(row.cells)} of {self._width} columns"
            )
        if self._mode == "rows" and not row.cells[self._last]:
            kept = [column for column in self._signals if row.cells[column]]
            empty = [self._layout.name(column) for column in self._signals if not row.cells[column]]
            raise InputError(
                f"{where} is the first with empty cells at its end, in the columns {listing(empty)}: "
                f"mend or remove such rows" + (f", or give {roles.span(self._layout, kept)}" if kept else "")
            )

    def _parse_cell(self, row: Row, column: int, where: str) -> float:
        cell = row.cells[column]
        if not cell and not self._found_empty:
            self._found_empty = True
            self._warn(f"empty cells are NaN, as on line {row.line} in column {self._layout.name(column)}")
        number = parse_number(cell or "nan", self._layout.decimal)
        if number is None:
            check_length(cell, where)
            mark = "comma" if self._layout.decimal == "," else "point"
            hint = f" with a decimal {mark}, as the others are" if is_number(cell) else ""
            raise InputError(f"{where}: {cell[:40]!r} is not a number{hint}")
        return number

    def _is_remark(self, row: Row) -> bool:
        """A line such as "End of data" or "Total", which may follow the samples."""
        first = row.get(self._layout.columns[0])
        if TOTAL.fullmatch(row.get(0)):
            return True
        if first:
            return first[0].isalpha() and not (is_number(first) or is_missing(first) or parse_hex(first))
        return not any(is_number(row.get(column)) for column in self._layout.columns)
