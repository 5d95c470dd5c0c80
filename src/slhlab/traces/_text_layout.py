"""Finds the block of numbers in a scope's text export, and what the lines around it say.

Nothing here names a maker. The late rows show which columns hold numbers; whatever comes before the first
such row is a header. That also covers exports that keep their settings beside the samples.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._text import Row, TextTable, are_bytes, check_length, is_missing, is_number, parse_number
from slhlab.traces._titles import names_a_field

MAX_CHANNELS = 8  # a wider table holds several traces
_UNIT = re.compile(
    r"-|[(\[].*[)\]]|(in )?([munpkµμ]?(s|v|a|w|hz)|"
    r"sec(ond)?s?|volts?|voltage|amp(ere)?s?|watts?|sequence|db\w*)",
    re.IGNORECASE,
)
_NEARLY_NUMBER = re.compile(r"[-+(]?[0-9.,]+(e[-+]?[0-9]+)?[-)]?", re.IGNORECASE)  # as accountants write -1
_DECIMALS = {"point": ".", ".": ".", "comma": ",", ",": ","}


@dataclass(frozen=True)
class Layout:
    rows: list[Row]  # the first rows of numbers
    columns: list[int]  # the cells that hold them
    others: list[int]  # the columns that hold something else, or nothing
    titles: Row
    units: list[str]  # for each of `columns`
    decimal: str
    settings: dict[str, str]
    warnings: list[str]

    def name(self, column: int) -> str:
        """The title of a column, or else its number from 1."""
        return self.titles.get(column) or str(column + 1)

    def cells(self, column: int) -> list[str]:
        return [row.get(column) for row in self.rows]

    def values(self, column: int) -> list[float]:
        found = (parse_number(row.get(column), self.decimal) for row in self.rows)
        return [value for value in found if value is not None]


def find_layout(table: TextTable, decimal_option: str | None) -> Layout:
    if decimal_option is not None and decimal_option not in _DECIMALS:
        raise InputError(f"--decimal takes point or comma, not {decimal_option!r}")
    decimal = _DECIMALS.get(decimal_option or "")
    columns, start = _find_numbers(table)
    if table.delimiter == "," and _commas_are_decimal(table, columns, start, decimal):
        table.use(None)
        decimal = ","
        columns, start = _find_numbers(table)
    warnings = []
    while len(columns) > MAX_CHANNELS and start + 1 < len(table.head):
        row = table.head[start]
        if not _holds_titles(table.head[start:], columns):
            break
        if not _rises_evenly(row) or all(map(is_number, row.cells)):
            warnings.append(f"line {row.line} is taken for titles, though it holds numbers")
        start += 1
    header, rows = table.head[:start], table.head[start:]
    comments = list(table.split(entry for entry in table.comments if entry[0] < rows[0].line))
    titles = header or comments
    if table.delimiter is None:
        titles = [*titles[:-2], *(_rejoin(row, len(rows[0].cells)) for row in titles[-2:])]
    units, n_title_rows = _find_units(titles, columns)
    names = titles[-n_title_rows] if n_title_rows else Row(0, [])
    # Tektronix keeps its settings to the left of the first samples.
    has_settings = columns[0] >= 2 and not names.get(0) and rows[0].get(0) and not rows[-1].get(0)
    beside = [Row(row.line, row.cells[: columns[0]]) for row in rows[:40]] if columns[0] >= 2 else []
    used = {c for row in rows for c, cell in enumerate(row.cells) if cell}
    used |= {c for c in range(len(rows[-1].cells)) if names.get(c) or columns[0] < c < columns[-1]}
    others = sorted(used - {*columns, *range(columns[0] if has_settings else 0)})
    settings = _settings([*titles[: -n_title_rows or None], *(() if names.get(0) else beside)])
    if n_title_rows == 2:  # Rigol gives Start and Increment as further columns of the two title rows
        above, below = (row.cells[columns[-1] + 1 :] for row in titles[-2:])
        settings |= {key: value for key, value in zip(above, below, strict=False) if key}
        others = [c for c in others if c < columns[-1] or any(row.get(c) for row in rows)]
    decimal = decimal or _find_decimal(table, rows, columns)
    return Layout(rows, columns, others, names, units, decimal, settings, warnings)


def _rejoin(row: Row, width: int) -> Row:
    """Where blanks are the delimiter, they also cut up titles such as "Channel A (V)"."""
    if len(row.cells) <= width:
        return row
    titles = re.findall(r"\S+(?: \w\b)?(?: [(\[]\S*)?", " ".join(row.cells))
    return Row(row.line, titles if len(titles) == width else [" ".join(row.cells)])


def _holds_titles(rows: list[Row], columns: list[int]) -> bool:
    """Is the first of these wide rows no trace? Columns may be headed by their numbers or their times."""
    first = rows[0].get(columns[0])
    if (
        first
        and not re.search(r"\d", first)
        and not (is_number(first) or is_missing(first) or are_bytes([first]))
    ):
        return True
    for column, cell in enumerate(rows[0].cells):
        if names_a_field(cell) and all(row.get(column) != cell for row in rows[1:]):
            return True
    return _rises_evenly(rows[0]) and not (first and _rises_evenly(rows[1]))


def _rises_evenly(row: Row) -> bool:
    numbers = (parse_number(cell.replace(",", "."), ".") for cell in row.cells[-1000:])
    steps = np.diff(np.clip([number for number in numbers if number is not None], -1e300, 1e300))
    return bool(len(steps) >= MAX_CHANNELS and steps.min() > 0.99 * steps.max() > 0)


def _find_numbers(table: TextTable) -> tuple[list[int], int]:
    patterns = Counter(
        tuple(index for index, cell in enumerate(row.cells) if is_number(cell)) for row in table.head[-7:]
    )
    numeric = max(patterns, key=lambda pattern: patterns[pattern] * len(pattern) ** 2)
    late = table.head[len(table.head) // 2 :]
    columns = [c for c in numeric if len(late[0].cells) <= c or not are_bytes([row.get(c) for row in late])]
    if not columns:
        last = table.head[-1]
        check_length(max(last.cells, key=len), f"{table.path}, line {last.line}")
        shown = " ".join(last.cells)[:40]
        raise InputError(f"{table.path} is not a table of numbers: line {last.line} reads {shown!r}")
    start = next(i for i, row in enumerate(table.head) if all(is_number(row.get(c)) for c in columns))
    while start and _is_spoilt_data(table.head, start - 1, columns):
        start -= 1
    rows = table.head[start:]
    if len(columns) <= MAX_CHANNELS:
        _refuse_suffixed(table, rows)
    # A channel whose late cells are empty is still a channel.
    between = set(range(columns[0], columns[-1])) - set(columns)
    counts = Counter(
        c for row in rows for c, cell in enumerate(row.cells) if c in between and is_number(cell)
    )
    columns += [
        c for c in counts if counts[c] > len(rows) / 4 and not are_bytes([row.get(c) for row in rows])
    ]
    return sorted(columns), start


def _is_spoilt_data(head: list[Row], index: int, columns: list[int]) -> bool:
    """A first row with a gap or a bad value must be reported as that, and not pass for a title."""
    row = head[index]
    first = row.get(columns[0])
    if is_number(first):
        return len(columns) == 1 or len(row.cells) > columns[0] + 1
    if len(row.cells) <= columns[len(columns) // 2] and len(columns) > 1:
        return False
    if sum(bool(_NEARLY_NUMBER.fullmatch(cell)) for cell in row.cells) > max(
        MAX_CHANNELS, len(row.cells) / 2
    ):
        return True
    others = [row.get(column) for column in columns[1:]]
    if len(columns) > MAX_CHANNELS:
        return sum(map(is_number, others)) > len(others) / 2
    if not all(map(is_number, others)):
        return False
    if first and is_missing(first):
        return True
    if others == [str(number) for number in range(1, len(columns))]:  # Keysight names its channels so
        return False
    if not first:
        return others != [str(number) for number in range(len(others))]  # as a data frame heads its columns
    titled = index > 0 and all(cell and not is_number(cell) for cell in map(head[index - 1].get, columns))
    return bool(others) and titled and not re.fullmatch(r"[^0-9]+", first)


def _refuse_suffixed(table: TextTable, rows: list[Row]) -> None:
    """Otherwise a column of "3.2 mV" would be passed over, and its neighbour read in its place."""
    row = rows[-min(3, len(rows))]
    for column, cell in enumerate(row.cells):
        found = re.fullmatch(r"[$€£]?(.*[0-9]) ?([munpkµμ]?[VAW%€])?", cell)
        if not found or is_number(cell) or not is_number(found[1]):
            continue
        if not are_bytes([each.get(column) for each in rows]):  # 1A may be a byte
            raise InputError(
                f"{table.path}, line {row.line}: {cell!r} is not a plain number; remove its unit"
            )


def _commas_are_decimal(table: TextTable, columns: list[int], start: int, decimal: str | None) -> bool:
    """Is 3,28 one number or two? Raises where commas seem to do both jobs, or nothing tells."""
    rows = table.head[start:]
    cells = [row.get(column) for row in rows[:100] for column in columns[:100]]
    if decimal == "." or len(columns) < 2 or any("." in cell or "," in cell for cell in cells):
        return False
    titles = max(i for i, cell in enumerate(table.head[start - 1].cells, 1) if cell) if start else 0
    fractions = any(
        re.match(r"0[0-9]|-0$", row.get(column)) for row in rows[:100] for column in columns[1:100]
    )
    fractions |= any(row.get(0) == "-0" for row in rows)
    example = f"{table.path}, line {rows[0].line}: {','.join(rows[0].cells)[:40]!r}"
    if columns != [0, 1] or any(any(row.cells[2:]) for row in rows):
        if decimal == "," or 1 < titles < len(columns) or (fractions and titles != len(columns)):
            raise InputError(
                f"{example} is ambiguous, as commas seem to be both the delimiter and the decimal mark; "
                "save it with semicolons, or give --decimal point"
            )
        return False
    if decimal == ",":
        return True
    if titles >= 2 or any(row.get(1).startswith(("-", "+")) for row in rows):
        return False
    if fractions or any(len(row.cells) == 1 for row in rows[:-1]):
        return True
    counts = [parse_number(row.get(0), ".") or 0 for row in rows]
    if len(rows) > 2 and {after - before for before, after in pairwise(counts)} == {1}:
        return False
    raise InputError(f"{example} is ambiguous: for one number give --decimal comma, for two --decimal point")


def _find_decimal(table: TextTable, rows: list[Row], columns: list[int]) -> str:
    doubtful = None
    for row in rows:
        for cell in map(row.get, columns):
            point, comma = parse_number(cell, "."), parse_number(cell, ",")
            if (point is None) != (comma is None):
                return "," if point is None else "."
            # 1.234 is taken at its word, except among semicolons, which go with decimal commas.
            if point != comma and ("," in cell or ("." in cell and table.delimiter == ";")):
                doubtful = (
                    doubtful or f"line {row.line}: {cell!r} is ambiguous, as it may be {point:g} or {comma:g}"
                )
    if doubtful:
        raise InputError(f"{table.path}, {doubtful}; give --decimal point or --decimal comma")
    return "."


def _find_units(header: list[Row], columns: list[int]) -> tuple[list[str], int]:
    """The units of the columns, and how many rows they and the titles take."""
    rows = [[row.get(column) for column in columns] for row in header[-2:]]
    if not rows or not any(rows[-1][1:] or rows[-1]):
        return [""] * len(columns), 0
    if not all(_UNIT.fullmatch(cell) for cell in rows[-1] if cell):
        return [found[1] if (found := re.search(r"[(\[](\w+)[)\]]$", name)) else "" for name in rows[-1]], 1
    titled = len(rows) == 2 and all(rows[0][1:]) and not any(is_number(c) and len(c) > 1 for c in rows[0])
    return [cell.strip("()[] -") for cell in rows[-1]], 2 if titled else 1


def _settings(header: list[Row]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for row in header[:100]:
        cells = [cell for cell in row.cells if cell]
        if len(cells) > 1:
            settings.setdefault(cells[0].rstrip(":= "), cells[1])
        if len(cells) == 4 and not is_number(cells[2]) and is_number(cells[3]):
            settings.setdefault(cells[2], cells[3])
    return settings
