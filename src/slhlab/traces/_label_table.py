"""Labels in a CSV or text file."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, islice, pairwise
from pathlib import Path, PureWindowsPath
from typing import Literal, NamedTuple

from slhlab.errors import InputError
from slhlab.traces._base import TraceSet, listing, natural_order
from slhlab.traces._joined import FILE
from slhlab.traces._text import Row, TextTable, check_length, is_missing, is_number, parse_hex, parse_number
from slhlab.traces._titles import LABEL_NAME, TOTAL, has_two_values, label_candidates

# What is a label and never a title, even if it occurs just once.
_LABEL_WORD = re.compile(r"fix(ed)?|rand(om)?|rnd|true|false|yes|no|(0x)?[0-9a-f]{8,}", re.IGNORECASE)
_SURVEYED_CELLS = 1 << 20
_TRACE_TITLE = re.compile(r"trace[ _-]?(#|n[or]\.?|num(ber)?|index|idx|id)?", re.IGNORECASE)
_COUNTER_TITLE = re.compile(r"#|n[or]\.?|num(ber)?|index|idx|id", re.IGNORECASE)
_NAME_TITLE = re.compile(r"((trace|wave(form)?|capture|file|datei|path|name)[ _-]?)+", re.I)
_FILE_NAME = re.compile(r".*\w\.[a-z][a-z0-9]{1,3}", re.I)


class LabelColumn(NamedTuple):
    """The labels in the order of the traces, with the line of each."""

    cells: list[str]
    lines: Sequence[int]
    name: str | None = None
    order: str | None = None  # the column that put them in another order


class _Key(NamedTuple):
    """A column that says which trace a row is about. "other numbers" do so only if they are consecutive."""

    column: int
    holds: Literal["file names", "trace numbers", "other numbers", "other names"]
    vouched: bool = True  # by its title or by the user


def read_label_table(path: Path, name: str | None, order: str | None, traces: TraceSet) -> LabelColumn:
    """Read the column of the labels. What had to be decided goes to the warnings of `traces`.

    A header is recognised by what it says, and never by the file being a line too long: that would hide a
    wrong count, and shift every label.
    """
    table = TextTable(path)
    last = table.head[-1]
    if len(table.head) == 1 and any(map(LABEL_NAME.fullmatch, last.cells)) and not is_number(last.cells[-1]):
        raise InputError(f"{path} has a header but no labels")
    if listed := _digits(table, traces.n_traces) or _one_line(table):
        if order or (name and not LABEL_NAME.fullmatch(name)):
            option = "--label-order" if order else "--label-field"
            raise InputError(f"{path} is one line of labels, without columns: leave out {option}")
        return listed
    pairs = [",".join(row.cells) for row in table.head if sum(map(bool, row.cells)) > 1]
    if table.delimiter == "," and pairs and all(re.fullmatch(r"\d,0+", pair) for pair in pairs):
        table.use(None)  # 1,0 and 0,0 are numbers with a decimal comma
    if table.delimiter is None and not any(
        re.search(r"\d", cell) for row in table.head[-5:] for cell in row.cells
    ):
        table.use("\t")  # a label of several words is still one label
    column, start = _find_column(table, name, traces)
    titles = [*table.split(table.comments[-1:]), *table.head[:start]]
    key = None if order == "rows" else _find_key(table, titles, start, column, order, traces)
    labels, lines, keys = [], [], []
    for row in table.rows(table.head[start].line):
        if TOTAL.fullmatch(row.get(0)):
            continue
        check_length(row.get(column), f"{path}, line {row.line}")
        labels.append(sys.intern(row.get(column)))
        lines.append(row.line)
        if key:
            keys.append(row.get(key.column))
    alone = not titles and not any(any(row.cells[1:]) for row in table.head)
    found = LabelColumn(labels, lines, None if alone else _name(titles, column))
    above = table.head[start - 1] if start else None
    if above and len(labels) + 1 == traces.n_traces and not LABEL_NAME.fullmatch(above.get(column)):
        raise InputError(
            f"{path} has {len(labels)} labels, but {traces.path} has {traces.n_traces} traces: "
            f"line {above.line} was taken for a title, so correct {above.get(column)[:40]!r} there "
            "if it is the first label"
        )
    if not key or len(labels) != traces.n_traces:
        return found
    by = _name(titles, key.column)
    if key.holds == "other names":
        _check_names(by, keys, traces, path)
        return found
    rows = _order(key, by, keys, lines, traces, path)
    if rows is None or rows == sorted(rows):
        return found
    if not order:
        traces._warn(
            f"the rows of {path} are not in the order of the traces, and were matched to them by its column "
            f"{by}; --label-order rows takes them as they stand"
        )
    return LabelColumn([labels[row] for row in rows], [lines[row] for row in rows], found.name, by)


def _digits(table: TextTable, n_traces: int) -> LabelColumn | None:
    """A digit for each trace with nothing between them, as FOBOS writes. The line may be wrapped."""
    body = [*dropwhile(lambda row: not "".join(row.cells).isdecimal(), table.head)]
    cells = [cell for row in body for cell in row.cells if cell]
    if len(cells) == 1:
        fits = len(cells[0]) > 1
    else:
        fits = bool(cells) and len(cells[0]) >= 8 and all(re.fullmatch("[01]+", cell) for cell in cells)
    if not fits or any(is_number(cell) for row in table.head[: -len(body)] for cell in row.cells[:1]):
        return None
    rows = [*table.rows(body[0].line)]
    if n_traces in (len(rows), len(cells)):  # then each is one trace's value, such as a key
        return None
    texts = ["".join(row.cells) for row in rows]
    lines = [row.line for row, text in zip(rows, texts, strict=True) for _ in text]
    return LabelColumn(list("".join(texts)), lines)


def _one_line(table: TextTable) -> LabelColumn | None:
    last = table.head[-1]
    if len(table.head) > 2 or len(cells := list(filter(None, last.cells))) <= 2:
        return None
    check_length(max(cells, key=len), f"{table.path}, line {last.line}")
    cells = cells[1:] if LABEL_NAME.fullmatch(cells[0]) else cells
    return LabelColumn(cells, [last.line] * len(cells))


def _name(titles: list[Row], column: int) -> str:
    """The title of a column, or else its number from 1. Rows of units come below the titles."""
    rows = [row for row in titles if re.match(r"[^\W\d]|#", row.get(column))]
    fullest = max(reversed(rows), key=lambda row: sum(map(bool, row.cells)), default=None)
    return fullest.get(column) if fullest else str(column + 1)


def _find_column(table: TextTable, name: str | None, traces: TraceSet) -> tuple[int, int]:
    """The column of the labels, and the first row of them."""
    head = table.head
    late = head[len(head) // 2 :]
    counts = Counter(column for row in late for column, cell in enumerate(row.cells) if cell)
    filled = sorted(counts)
    titles, start = dict[int, str](), 0
    for index, row in [
        *enumerate(head[: len(head) // 2], 1),
        *((0, r) for r in table.split(table.comments[-1:])),
    ]:
        cells = {column: cell for column, cell in enumerate(row.cells) if cell and column in counts}
        named = [
            c for c, cell in cells.items() if (_is_title(cell, name) if name else LABEL_NAME.fullmatch(cell))
        ]
        # Above several columns, a lone "Labels" in the corner is the table's title.
        if named and (len(filled) == 1 or [*cells] != [0]):
            if name and len(named) == 1:
                return named[0], _skip_titles(head, named[0], index)
            titles, start = cells, index
            break
    if name and titles:
        raise InputError(
            f"{table.path} has several columns {name!r}: give --label-field the number of one, from 1"
        )
    if name and re.fullmatch(r"[0-9]{1,9}", name) and int(name) - 1 in counts:
        return int(name) - 1, _skip_titles(head, int(name) - 1, 0)
    if name and (len(filled) > 1 or not LABEL_NAME.fullmatch(name)):
        raise InputError(
            f"{table.path} has no column {name[:80]!r}; its first row is {listing(head[0].cells)}"
        )
    if len(filled) == 1:
        return filled[0], _skip_titles(head, filled[0], start)
    # More than the head, which in a table that is sorted by class shows only one of them.
    rows = [*islice(table.rows(head[start].line), _SURVEYED_CELLS // len(filled) + len(head))]
    starts = {c: _skip_titles(head, c, start) for c in filled if counts[c] > len(late) / 2 or c in titles}
    two_valued = [c for c in starts if has_two_values(row.get(c) for row in rows[starts[c] - start :])]
    found = label_candidates(titles, two_valued)
    names = {
        c: _name([*table.split(table.comments[-1:]), *head[: starts[c]]], c) for c in {*found, *two_valued}
    }
    if len(found) != 1:
        choices = (
            f"it may be {listing(map(names.get, found))}"
            if found
            else f"the first row is {listing(head[0].cells)}"
        )
        raise InputError(
            f"{table.path} is ambiguous: choose the column of the labels with --label-field, by its "
            f"name or its number from 1; {choices}"
        )
    chosen = f"the labels are column {names[found[0]]} of {table.path}"
    if rivals := [names[column] for column in two_valued if column != found[0]]:
        traces._warn(f"{chosen}; --label-field picks another with two values: {listing(rivals)}")
    elif not LABEL_NAME.fullmatch(names[found[0]]):
        traces._warn(f"{chosen}, the only one with two values")
    return found[0], starts[found[0]]


def _is_title(cell: str, name: str) -> bool:
    return cell.casefold() == name.casefold() and not is_number(cell)


def _skip_titles(head: list[Row], column: int, start: int) -> int:
    counts = Counter(row.get(column).casefold() for row in head)
    titled = start > 0

    def is_title(row: Row) -> bool:
        cell = row.get(column)
        if not cell:
            return not any(map(is_number, row.cells))
        if is_number(cell) or (is_missing(cell) and cell != "-") or _LABEL_WORD.fullmatch(cell):
            # A data frame heads its only column with 0, beside an empty cell.
            return len(row.cells) == 2 and not row.cells[0] and cell == "0" and head[-1].get(0) != ""
        if parse_hex(cell) and len(cell) == len(head[-1].get(column)) and re.search(r"\d", cell):
            return False
        # Below known titles, only a row of units can follow.
        return counts[cell.casefold()] == 1 and not (titled and any(map(is_number, row.cells)))

    while start < min(len(head) - 1, 50) and is_title(head[start]):
        start += 1
    return start


def _find_key(
    table: TextTable, titles: list[Row], start: int, label: int, order: str | None, traces: TraceSet
) -> _Key | None:
    """Files' names come first; then numbers under a fitting title; then numbers in the first column."""
    rows = [row for row in table.head[start:] if not TOTAL.fullmatch(row.get(0))]
    # A few bad cells do not disqualify a column, or a sorted table would be read in the order of its rows.
    most = 0.6 * len(rows)
    counts = Counter(c for row in rows for c, cell in enumerate(row.cells) if cell and c != label)
    columns = sorted(column for column in counts if counts[column] > most)
    if order:
        columns = [
            c for c in columns if order == str(c + 1) or any(_is_title(t.get(c), order) for t in titles)
        ]
        if len(columns) != 1:
            raise InputError(
                f"--label-order takes rows, or the one column of {table.path} that names the traces, "
                f"not {order!r}; its first row is {listing(table.head[0].cells)}"
            )
    if FILE in traces.fields:
        names = set(map(_stem, traces.field(FILE).tolist()))
        for column in columns if len(names) == traces.n_traces else ():
            if any(_stem(row.get(column)) in names and not row.get(column).isdecimal() for row in rows):
                return _Key(column, "file names")

    def headed(title: re.Pattern[str]) -> list[int]:
        return [column for column in columns if any(title.fullmatch(row.get(column)) for row in titles)]

    def cells(column: int) -> list[str]:
        return [row.get(column) for row in rows]

    if order:
        numbered = any(_whole(cell) is not None for cell in cells(columns[0]))
        return _Key(columns[0], "trace numbers" if numbered or FILE not in traces.fields else "file names")
    certain, counters = headed(_TRACE_TITLE), headed(_COUNTER_TITLE)
    for column in (*certain, *counters, *columns[:1]) if len(rows) > 2 else certain:
        numbers = [number for row in rows if (number := _whole(row.get(column))) is not None]
        if len(numbers) > most and len(set(numbers)) > 0.85 * len(numbers):
            sure = column in certain or max(numbers) <= traces.n_traces
            return _Key(column, "trace numbers" if sure else "other numbers", column in certain + counters)
    keys = (*certain, *counters, *headed(_NAME_TITLE))
    for column in columns:
        distinct = len(rows) > 2 and len(set(cells(column))) > 0.85 * len(rows)
        if distinct and (
            column in keys or sum(bool(_FILE_NAME.fullmatch(cell)) for cell in cells(column)) > most
        ):
            return _Key(column, "other names")
    return None


def _check_names(column: str, cells: list[str], traces: TraceSet, path: Path) -> None:
    """Refuse a column that is meant to name the traces and names none, unless it cannot matter."""
    files = traces.field(FILE).tolist() if FILE in traces.fields else []
    named = len(set(files)) == len(cells) and not all(map(is_number, cells))
    if named or cells != sorted(cells, key=natural_order):
        ours = f"whose first file is {files[0]!r}" if files else "whose traces have no names"
        raise InputError(
            f"{path}: its column {column} holds {cells[0][:80]!r} and others, which name no trace of "
            f"{traces.path}, {ours}. Correct that column; or, only if the rows are in the order of the "
            "traces, give --label-order rows"
        )


def _whole(cell: str) -> int | None:
    """A trace's number, however a spreadsheet writes it: 7.0, 7,00, 1,007 or 1.007."""
    if re.fullmatch(r"[1-9][0-9]{0,2}([.,][0-9]{3})+", cell):
        cell = re.sub("[.,]", "", cell)
    number = parse_number(cell.replace(",", "."), ".")
    return int(number) if number is not None and number >= 0 and number.is_integer() else None


def _stem(name: str) -> str:
    return re.sub(r"\.[a-z]{2,4}$", "", PureWindowsPath(name).name.casefold())


def _order(
    key: _Key, name: str, cells: list[str], lines: list[int], traces: TraceSet, path: Path
) -> list[int] | None:
    """For each trace, its row. A table that was sorted by class must not shift the labels."""
    written: Sequence[str | int]
    wanted: Sequence[str | int]
    if key.holds == "file names":
        written, wanted = list(map(_stem, cells)), list(map(_stem, traces.field(FILE).tolist()))
    else:
        written = numbers = [number for number in map(_whole, cells) if number is not None]
        wanted = range(min(numbers, default=0), min(numbers, default=0) + len(cells))
        if key.holds == "other numbers" and set(numbers) != set(wanted):
            if key.vouched and numbers != sorted(numbers) and cells == sorted(cells):  # sorted as text
                _check_names(name, cells, traces, path)
            return None
        if len(numbers) < len(cells):
            row = next(row for row, cell in enumerate(cells) if _whole(cell) is None)
            raise InputError(f"{path}, line {lines[row]}: {cells[row][:40]!r} is not a trace's number")
        if numbers[-1] > len(cells) and all(a < b for a, b in pairwise(numbers)):
            return None  # gaps, as after failed captures were deleted, change no order
        if not key.vouched and numbers != sorted(numbers):
            # A data frame that was shuffled before the capture keeps its old index.
            raise InputError(
                f"{path} is ambiguous: its column {name} looks like an index, and would reorder the rows. "
                f"If it numbers the traces, give --label-order {name}; "
                "if the rows are in the order of the traces, give --label-order rows"
            )
    rows = {each: row for row, each in enumerate(written)}
    for index, each in enumerate(wanted):
        if each not in rows:
            twice = next((row for row, other in enumerate(written) if rows[other] != row), None)
            cause = (
                ""
                if twice is None
                else f"; lines {lines[twice]} and {lines[rows[written[twice]]]} name the same"
            )
            raise InputError(
                f"{path} has no row for {each} in its column {name}, which is {traces.locate(index)}{cause}"
            )
    return [rows[each] for each in wanted]
