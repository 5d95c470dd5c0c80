"""Tables in text files, as instruments, spreadsheets and people save them: cells and numbers."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from slhlab._text import open_text
from slhlab.errors import InputError

MAX_CELL = 4096  # characters in a number, a label or a text
MAX_CELL_LINES = 1000
_HEAD_ROWS = 400
_HEAD_CHARACTERS = 1 << 19
_SPELLINGS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u221e": "inf"})
_PLAIN = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)", re.IGNORECASE)
# For each decimal mark, a number whose thousands are set apart.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9][0-9]{0,2}([,' \u2019][0-9]{3})+(\.[0-9]*)?"),
    ",": re.compile(r"[-+]?[1-9][0-9]{0,2}([.' \u2019][0-9]{3})+(,[0-9]*)?"),
}
_OPENS_QUOTE = re.compile(r'(?:^|[,;|\t ])"(?:[^"]|"")*+\Z')
_CLOSES_QUOTE = re.compile(r'(?:[^"]|"")*+"(?:[,;|\s]|\Z)')
# Cells whose content says nothing of the delimiter: quoted ones, and strings of bytes.
_OPAQUE = re.compile(r'"[^"]*"|\w{32,}|\b[0-9a-f]{2}(?: [0-9a-f]{2}){7,}\b', re.IGNORECASE)


def parse_number(cell: str, decimal: str) -> float | None:
    """The value of a cell, if it is a number with this decimal mark."""
    if len(cell) > MAX_CELL:
        return None
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_SPELLINGS)
    if _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(f"[^-0-9{decimal}]", "", cell)
    if decimal == ",":
        if "." in cell:
            return None
        cell = cell.replace(",", ".")
    return float(cell) if _PLAIN.fullmatch(cell) else None


def is_missing(cell: str) -> bool:
    """Is this how a spreadsheet or a person writes that a value is lost?"""
    return re.fullmatch(r"|nan|n/?a|null|none|-+|\?|#(n/a|nv|[\w/]+[!?])", cell, re.IGNORECASE) is not None


def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def parse_hex(cell: str) -> bytes:
    """The bytes that a cell spells, or none. With under three colons it is a time of day."""
    try:
        return bytes.fromhex(
            cell.lower().removeprefix("0x").replace(":", " " if cell.count(":") > 2 else ":")
        )
    except ValueError:
        return b""


def are_bytes(cells: Sequence[str]) -> bool:
    """Do these cells spell byte strings of one length, rather than numbers that are also valid hex?"""
    length = len(parse_hex(cells[0])) if cells else 0
    if not length or any(len(parse_hex(cell)) != length for cell in cells):
        return False
    if length >= 10 or (length >= 8 and any(cell.startswith("0") for cell in cells)):
        return True
    return sum(not is_number(cell) for cell in cells) > len(cells) / 10


def check_length(cell: str, where: str) -> None:
    if len(cell) > MAX_CELL:
        raise InputError(f"{where}: a cell has {len(cell):,} characters, and the limit is {MAX_CELL:,}")


@dataclass(frozen=True)
class Row:
    line: int  # from 1, as an editor counts
    cells: list[str]

    def get(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class TextTable:
    """A text file whose delimiter has been worked out.

    Attributes:
        delimiter: None where blanks separate the cells.
        head: The first rows that are not empty, and not comments.
        comments: The lines among them that start with #.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: list[tuple[int, str]] = []
        self.comments: list[tuple[int, str]] = []
        declared, size = None, 0
        with open_text(self.path) as file:
            start = file.read(1 << 16)
            # Some scopes leave a NUL after their name.
            if len(re.findall(r"[\x00-\x08\x0e-\x1f]", start)) > max(4, len(start) / 1000):
                raise InputError(
                    f"{path} is an unknown binary file: neither text nor a format that slhlab reads. "
                    "If it holds bare samples, name their type, as in --dtype int16"
                )
            file.seek(0)
            for number, line in _records(enumerate(file, 1)):
                if found := re.fullmatch(r'"?sep=(.)"?\s*', line, re.IGNORECASE):
                    declared = found[1]
                elif is_comment(line):
                    self.comments = [*self.comments[-50:], (number, line.lstrip("#% "))]
                elif line.strip(',;|" \t\n\x1a'):
                    self._lines.append((number, line))
                    size += len(line)
                    if len(self._lines) >= _HEAD_ROWS or (size > _HEAD_CHARACTERS and len(self._lines) > 8):
                        break
        if not self._lines:
            raise InputError(f"{path} is empty")
        self.use(declared or _delimiter([line for _, line in self._lines[-9:]]))

    def use(self, delimiter: str | None) -> None:
        self.delimiter = delimiter
        self.head = list(self.split(self._lines))
        if not self.head:
            raise InputError(f"{self.path} is empty")

    def split(self, lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
        for number, line in _records(lines):
            if is_comment(line):
                continue
            line = line.strip("\n\x1a\ufeff")
            if '"' in line:
                text = line if self.delimiter else line.strip()
                try:
                    cells = next(csv.reader([text], delimiter=self.delimiter or " ", skipinitialspace=True))
                except csv.Error as error:
                    cause = str(error).partition(" - ")[0]
                    raise InputError(f"{self.path}, line {number}: check its quotes ({cause})") from None
            else:
                cells = line.split(self.delimiter)
            cells = [cell.strip().strip("\0") for cell in cells]
            if any(cells):
                yield Row(number, cells)

    def rows(self, first_line: int) -> Iterator[Row]:
        with open_text(self.path) as file:
            yield from self.split(entry for entry in enumerate(file, 1) if entry[0] >= first_line)


def is_comment(line: str) -> bool:
    """A spreadsheet's #N/A or #DIV/0! is a bad value, and a lone # heads a column of row numbers."""
    return line.startswith(("#", "%", "```")) and not re.match(r"#(N/A|NV|[A-Z/0]+[!?]|[,;\t])", line)


def _records(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Join the lines of a quoted cell. A quote that is never closed must not swallow the rows after it."""
    held: list[tuple[int, str]] = []
    for number, line in lines:
        if held and _CLOSES_QUOTE.match(line):
            number, line, held = held[0][0], "".join(text for _, text in held) + line, []
        elif held and ('"' in line.replace('""', "") or number - held[0][0] >= MAX_CELL_LINES):
            yield from held
            held = []
        opens = line.count('"') % 2 and line.count("\n") < MAX_CELL_LINES and _OPENS_QUOTE.search(line)
        if held or (opens and not is_comment(line)):
            held.append((number, line))
        else:
            yield number, line
    yield from held


def _delimiter(lines: list[str]) -> str | None:
    """Judge by late lines, which are data. A comma comes last, as it may also be the decimal mark."""
    bare = [_OPAQUE.sub("0", line[:_HEAD_CHARACTERS])[:4096] for line in lines]

    def usual(pattern: str) -> bool:
        hits = [re.search(pattern, line) is not None for line in bare]
        return sum(hits) > len(hits) / 2 or all(hits[-2:])

    if usual(r";"):
        return ";"
    if usual(r"\|"):
        return "|"
    if usual(r",\s|\s,") and not usual(r"\d,\d[^\s,]*\t"):
        return ","
    if usual(r"\S *\t"):
        return "\t"
    spaced = all(len(cells) > 1 and all(map(is_number, cells[:2])) for cells in map(str.split, bare[-2:]))
    if usual(",") and not spaced:
        return ","
    return None
