"""From an instruction's address to its function and source line, by the firmware's DWARF data."""

import io
import posixpath
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

_CODE_TAGS = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")


@dataclass(frozen=True)
class SourceLine:
    """`file` is relative to the firmware folder. `callers` are what `function` is inlined in."""

    function: str
    file: str | None
    line: int | None
    callers: tuple[str, ...] = ()

    @property
    def place(self) -> str | None:
        return f"{self.file}:{self.line}" if self.file else None

    def to_dict(self, pc: int) -> dict[str, Any]:
        place = {"function": self.function, "file": self.file, "line": self.line}
        return place | {"inlined_in": list(self.callers), "pc": pc}


class SourceLines:
    def __init__(self, elf_path: Path) -> None:
        elf: Any = ELFFile(io.BytesIO(elf_path.read_bytes()))
        self._dwarf = elf.get_dwarf_info()
        self._functions = sorted(
            (symbol["st_value"], symbol["st_value"] + symbol["st_size"], symbol.name)
            for symbol in elf.get_section_by_name(".symtab").iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC"
        )
        self._rows: list[tuple[int, int, str, int, Any]] = []

    def entry_of(self, function: str) -> int | None:
        """The address of a function that was not inlined."""
        return next((start for start, _, name in self._functions if name.split(".")[0] == function), None)

    def at(self, address: int) -> SourceLine:
        symbol = next(
            (name for start, stop, name in self._functions if start <= address < stop), hex(address)
        )
        if not self._rows:
            rows = (row for unit in self._dwarf.iter_CUs() for row in self._line_rows(unit))
            self._rows = sorted(rows, key=lambda row: row[0])
        found = bisect_right(self._rows, address, key=lambda row: row[0]) - 1
        if found < 0 or address >= self._rows[found][1]:
            return SourceLine(symbol, None, None)
        _, _, file, line, unit = self._rows[found]
        names = list(self._enclosing(unit.get_top_DIE(), address))[::-1] or [symbol]
        return SourceLine(names[0], file, line, tuple(names[1:]))

    def declaration(self, name: str) -> str | None:
        """The file and line of a variable or function."""
        for unit in self._dwarf.iter_CUs():
            for entry in unit.iter_DIEs():
                if "DW_AT_decl_file" in (known := entry.attributes) and _name(entry) == name:
                    file = self._files(unit)[known["DW_AT_decl_file"].value]
                    return f"{file}:{known['DW_AT_decl_line'].value}"
        return None

    def _files(self, unit: Any) -> list[str]:
        program = self._dwarf.line_program_for_CU(unit)
        first = 0 if program["version"] >= 5 else 1  # where files and folders count from
        folders = [b"."] * first + list(program["include_directory"])
        return [""] * first + [
            posixpath.normpath(posixpath.join(folders[file.dir_index], file.name)).decode(errors="replace")
            for file in program["file_entry"]
        ]

    def _line_rows(self, unit: Any) -> Iterator[tuple[int, int, str, int, Any]]:
        program, files, sequence = self._dwarf.line_program_for_CU(unit), self._files(unit), []
        for entry in program.get_entries():
            if entry.state:
                sequence.append(entry.state)
            if entry.state and entry.state.end_sequence:
                # The linker moves what it discards to address 0, where it would hide the real code.
                if sequence[0].address:
                    for row, following in pairwise(sequence):
                        if row.address < following.address:
                            yield row.address, following.address, files[row.file], row.line, unit
                sequence = []

    def _enclosing(self, parent: Any, address: int) -> Iterator[str]:
        """The functions around an address, outermost first."""
        for child in parent.iter_children():
            if child.tag in _CODE_TAGS and any(0 < low <= address < high for low, high in self._code(child)):
                if child.tag != "DW_TAG_lexical_block":
                    yield _name(child)
                yield from self._enclosing(child, address)
                return

    def _code(self, entry: Any) -> Iterator[tuple[int, int]]:
        attributes = entry.attributes
        if "DW_AT_ranges" in attributes:
            base = 0
            offset = attributes["DW_AT_ranges"].value
            for item in self._dwarf.range_lists().get_range_list_at_offset(offset, entry.cu):
                if hasattr(item, "base_address"):
                    base = item.base_address
                else:
                    start = 0 if item.is_absolute else base
                    yield start + item.begin_offset, start + item.end_offset
        elif "DW_AT_high_pc" in attributes:
            low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
            yield low, high.value + (0 if high.form == "DW_FORM_addr" else low)


def _name(entry: Any) -> str:
    while "DW_AT_name" not in entry.attributes:
        if "DW_AT_abstract_origin" not in entry.attributes:
            return "?"
        entry = entry.get_DIE_from_attribute("DW_AT_abstract_origin")
    return str(entry.attributes["DW_AT_name"].value.decode(errors="replace"))
