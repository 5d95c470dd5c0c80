"""In a table with a trace in each row: which columns are samples, and what the others hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from slhlab.errors import InputError
from slhlab.traces._base import Array, listing
from slhlab.traces._text import are_bytes, is_missing, is_number, parse_hex, parse_number
from slhlab.traces._text_layout import MAX_CHANNELS, Layout
from slhlab.traces._titles import FIELD_NAME, LABEL_NAME, has_two_values, label_candidates

_NUMBERING = re.compile(r"[0-9][0-9.,]*(e[-+]?[0-9]+)?( ?[munpµμ]?s\b)?|[\W_]", re.I)
_NUMBER_MARKS = "0123456789_ .[]()"
_FEWEST_IN_A_SERIES = 4  # key0 to key15 are one field, but temp1 and temp2 are two


def series(layout: Layout, columns: Iterable[int]) -> dict[str, list[int]]:
    """Group columns whose titles differ only in a number, as s0 and s1 do. The untitled are under ""."""
    groups = defaultdict(list)
    for column in columns:
        title = layout.titles.get(column)
        groups[title and (_NUMBERING.sub("", title).casefold() or "#")].append(column)
    return groups


def numeric_columns(layout: Layout) -> list[int]:
    """Also those whose late cells are empty or spoilt, which must be reported and not passed over."""

    def numeric(column: int) -> bool:
        cells = [cell for cell in layout.cells(column) if not is_missing(cell)]
        return sum(map(is_number, cells)) > len(cells) / 2 and not are_bytes(cells)

    return sorted([*layout.columns, *filter(numeric, layout.others)])


def span(layout: Layout, columns: Sequence[int]) -> str:
    """The option that makes these columns the samples."""
    ends = [layout.titles.get(column) for column in (columns[0], columns[-1])]
    if not all(re.fullmatch(r"[A-Za-z]\w*", end) and layout.titles.cells.count(end) == 1 for end in ends):
        ends = [str(columns[0] + 1), str(columns[-1] + 1)]
    return f"--channel {':'.join(ends)}"


def parse_span(layout: Layout, text: str, path: Path) -> list[int]:
    """FIRST:LAST, by the columns' numbers from 1, or by their titles."""
    columns = [*layout.columns, *layout.others]
    known = {layout.titles.get(c).casefold(): c for c in columns if not layout.titles.get(c).isdecimal()}
    known |= {str(column + 1): column for column in columns}
    first, _, last = (part.strip() for part in text.casefold().partition(":"))
    if not (first and last and first in known and last in known and known[first] <= known[last]):
        raise InputError(
            f"{path} has no columns {text!r}; all its numbers are {span(layout, layout.columns)}"
        )
    return list(range(known[first], known[last] + 1))


def find_samples(layout: Layout, axes: set[int], path: Path) -> list[int]:
    """The one series of titles, or else every column of numbers whose title does not speak against it."""
    numeric = set(numeric_columns(layout)) - axes
    groups = series(layout, sorted([*layout.columns, *layout.others]))
    groups = {stem: group for stem, group in groups.items() if numeric.intersection(group)}
    plain = {stem: group for stem, group in groups.items() if not _is_metadata(layout.titles.get(group[0]))}
    if not plain:
        raise InputError(f"{path} has no samples, only {listing(map(layout.name, layout.columns))}")
    untitled = [column for column in plain.get("", []) if column in numeric]
    loose = sorted(column for group in plain.values() for column in group if column in numeric)
    long = [group for stem, group in plain.items() if stem and len(group) > MAX_CHANNELS]
    found = long or [group for stem, group in plain.items() if stem and len(group) > len(loose) / 2]
    if not found:
        return loose
    if len(found) > 1 or (untitled and untitled[-1] > found[0][0]):
        choices = listing((span(layout, group) for group in [*found, loose]), 4)
        raise InputError(f"{path} is ambiguous: say which columns are the samples, as with {choices}")
    return found[0]


def _is_metadata(title: str) -> bool:
    return FIELD_NAME.fullmatch(title.rstrip(_NUMBER_MARKS)) is not None


def doubted_samples(layout: Layout, samples: list[int]) -> list[int]:
    """Those at either end that look like a class, or like a count or a key among measurements."""
    middle = set(layout.values(samples[len(samples) // 2]))
    measured = not all(value.is_integer() for value in middle)

    def odd(column: int) -> bool:
        values = set(layout.values(column))
        if values in ({0, 1}, {1, 2}, {-1, 1}):
            return len(middle) > 2
        return measured and len(layout.rows) > 8 and len(values) > 1 and all(map(float.is_integer, values))

    return [*takewhile(odd, samples), *reversed([*takewhile(odd, reversed(samples))])]


def find_fields(layout: Layout, columns: list[int]) -> dict[str, list[int]]:
    """Name the columns that are no samples."""
    fields: dict[str, list[int]] = {}
    numeric = set(layout.columns)
    for stem, group in series(layout, columns).items():
        joined = stem not in ("", "#") and len(group) >= _FEWEST_IN_A_SERIES and numeric.issuperset(group)
        for part in [group] if joined else [[column] for column in group]:
            name = layout.name(part[0])
            name = (name.rstrip(_NUMBER_MARKS) or stem) if joined else name
            fields[f"{name} ({part[0] + 1})" if name in fields else name] = part
    return fields


def find_labels(layout: Layout, fields: dict[str, list[int]]) -> str | None:
    """The field that is the labels by its title or its words, and has no rival."""
    names = {group[0]: name for name, group in fields.items() if len(group) == 1}
    titles = {column: layout.titles.get(column) for column in names}
    found = label_candidates(titles, (column for column in names if has_two_values(layout.cells(column))))
    if len(found) != 1:
        return None
    spoken = all(cell.casefold() in ("fixed", "random") for cell in layout.cells(found[0]))
    return names[found[0]] if spoken or LABEL_NAME.fullmatch(titles[found[0]]) else None


def typed(cells: Array, decimal: str) -> Array:
    """Turn (traces, columns) cells into rows of bytes or into numbers. Anything else stays as it is."""
    flat = cells.ravel().tolist()
    if cells.shape[1] == 1 and are_bytes(flat):
        return np.frombuffer(b"".join(map(parse_hex, flat)), np.uint8).reshape(len(cells), -1)
    cells = cells[:, 0] if cells.shape[1] == 1 else cells
    distinct = set(flat)
    if all(re.fullmatch(r"[-+]?[0-9]{1,18}", cell) for cell in distinct):
        return cells.astype(np.int64)
    numbers = {cell: np.nan if is_missing(cell) else parse_number(cell, decimal) for cell in distinct}
    if None in numbers.values():
        return cells
    return np.array([numbers[cell] for cell in flat]).reshape(cells.shape)
