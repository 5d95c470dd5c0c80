"""From an instruction's address to its function and source line, by the firmware's DWARF data."""

import io
import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import Any

from elftools.elf.elffile import ELFFile

from slhlab.sim.cores.elf import MOST_FILE_BYTES, Elf
from slhlab.sim.tools import Tool

_CODE_TAGS = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")
_SCOPE_TAGS = ("DW_TAG_namespace", "DW_TAG_structure_type", "DW_TAG_class_type")
_DEMANGLER = Tool("c++filt", "binutils", "SLHLAB_CXXFILT", "the names of Rust and C++ functions")
_MANGLED = re.compile(r"_[ZR][\w$.]+", re.ASCII)
_NAMES_AT_ONCE = 200
_MOST_LINKS = 16  # from an entry to the one that has its name

RUST_LIBRARY = re.compile(r"^/rustc/|^/rust/deps/|/lib/rustlib/src/|^library/(core|alloc|compiler-builtins)/")
"""Matches the files of Rust's own library."""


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


def demangled(names: Sequence[str]) -> list[str]:
    """Rust's and C++'s names as their sources spell them, without hashes and parameters."""
    mangled, plain = [name for name in names if _MANGLED.fullmatch(name)], dict[str, str]()
    for at in range(0, len(mangled), _NAMES_AT_ONCE):
        some = mangled[at : at + _NAMES_AT_ONCE]
        plain |= zip(some, _DEMANGLER.run("--no-verbose", "--no-params", *some).splitlines(), strict=True)
    return [plain.get(name, name) for name in names]


@lru_cache(4096)
def _demangled(name: str) -> str:
    return demangled([name])[0]


class SourceLines:
    """Where the debugging data is absent or damaged, a place has its function alone. Threads may share it.

    Files within `folder` are named relative to it.
    """

    def __init__(self, elf_path: Path, folder: Path | None = None) -> None:
        self._raw, self._lock, self._prefix = elf_path.read_bytes(), Lock(), f"{folder}/"
        functions = [each for each in Elf.read(self._raw, elf_path).symbols if each.is_function]
        names = demangled([each.name for each in functions])
        self.functions = sorted(
            (each.address & ~1, (each.address & ~1) + each.size, name)
            for each, name in zip(functions, names, strict=True)
        )
        """Each one's start, end and name."""
        self._rows: dict[int, list[tuple[int, int, str, int]]] = {}

    def entry_of(self, function: str) -> int | None:
        """The address of a function that was not inlined."""
        return next((start for start, _, name in self.functions if name.split(".")[0] == function), None)

    def at(self, address: int) -> SourceLine:
        symbol = next((name for start, stop, name in self.functions if start <= address < stop), hex(address))
        try:
            with self._lock:
                return self._at(address, symbol) or SourceLine(symbol, None, None)
        except Exception:  # pyelftools raises whatever damaged data leads it to
            return SourceLine(symbol, None, None)

    @cached_property
    def _dwarf(self) -> Any:
        elf: Any = ELFFile(io.BytesIO(self._raw))
        if sum(each.data_size for each in elf.iter_sections() if "debug" in each.name) > 4 * MOST_FILE_BYTES:
            raise ValueError("its debugging data is too large")
        return elf.get_dwarf_info(follow_links=False)

    @cached_property
    def _units(self) -> list[tuple[Any, list[tuple[int, int]]]]:
        return [(unit, list(self._code(unit.get_top_DIE()))) for unit in self._dwarf.iter_CUs()]

    def _at(self, address: int, symbol: str) -> SourceLine | None:
        for unit, spans in self._units:
            if spans and not any(low <= address < high for low, high in spans):
                continue
            if unit.cu_offset not in self._rows:
                self._rows[unit.cu_offset] = sorted(self._line_rows(unit), key=lambda row: row[0])
            rows = self._rows[unit.cu_offset]
            found = bisect_right(rows, address, key=lambda row: row[0]) - 1
            if found < 0 or address >= rows[found][1]:
                continue
            file, line = rows[found][2:]
            around = list(self._enclosing(unit.get_top_DIE(), address))
            # What is inlined from Rust's library counts as the line that uses it.
            while (
                RUST_LIBRARY.search(file) and around and "DW_AT_call_file" in (known := around[-1].attributes)
            ):
                file, line = self._files(unit)[known["DW_AT_call_file"].value], known["DW_AT_call_line"].value
                around.pop()
            names = [_name(each) for each in reversed(around)] or [symbol]
            return SourceLine(names[0], file, line, tuple(names[1:]))
        return None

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
        folders = [b".", *program["include_directory"][1 - first :]]
        known = unit.get_top_DIE().attributes
        root = known["DW_AT_comp_dir"].value if "DW_AT_comp_dir" in known else b"."
        paths = [posixpath.join(root, folders[file.dir_index], file.name) for file in program["file_entry"]]
        names = [posixpath.normpath(path).decode(errors="replace") for path in paths]
        return [""] * first + [name.removeprefix(self._prefix) for name in names]

    def _line_rows(self, unit: Any) -> Iterator[tuple[int, int, str, int]]:
        if not (program := self._dwarf.line_program_for_CU(unit)):
            return
        files, sequence = self._files(unit), []
        for entry in program.get_entries():
            if entry.state:
                sequence.append(entry.state)
            if entry.state and entry.state.end_sequence:
                # The linker moves what it discards to address 0, where it would hide the real code.
                place = None
                for row, following in pairwise(sequence if sequence[0].address else ()):
                    place = (files[row.file], row.line) if row.line else place  # LLVM's line 0 has no source
                    if place and row.address < following.address:
                        yield row.address, following.address, *place
                sequence = []

    def _enclosing(self, parent: Any, address: int) -> Iterator[Any]:
        """The functions around an address, outermost first."""
        for child in parent.iter_children():
            if child.tag in _SCOPE_TAGS and (inner := list(self._enclosing(child, address))):
                yield from inner
                return
            if child.tag in _CODE_TAGS and any(0 < low <= address < high for low, high in self._code(child)):
                if child.tag != "DW_TAG_lexical_block":
                    yield child
                yield from self._enclosing(child, address)
                return

    def _code(self, entry: Any) -> Iterator[tuple[int, int]]:
        attributes = entry.attributes
        if "DW_AT_ranges" in attributes:
            unit = entry.cu.get_top_DIE().attributes
            base = unit["DW_AT_low_pc"].value if "DW_AT_low_pc" in unit else 0
            offset = attributes["DW_AT_ranges"].value
            for item in self._dwarf.range_lists().get_range_list_at_offset(offset, entry.cu):
                if hasattr(item, "base_address"):
                    base = item.base_address
                else:
                    start = 0 if item.is_absolute else base
                    yield start + item.begin_offset, start + item.end_offset
        elif "DW_AT_high_pc" in attributes:
            low, high = attributes["DW_AT_low_pc"].value & ~1, attributes["DW_AT_high_pc"]
            yield low, high.value + (0 if high.form == "DW_FORM_addr" else low)


def _name(entry: Any) -> str:
    """With its modules, where the language has any."""
    for _ in range(_MOST_LINKS):
        known = entry.attributes
        if (linked := known.get("DW_AT_linkage_name")) and linked.value.startswith((b"_Z", b"_R")):
            return _demangled(linked.value.decode(errors="replace"))
        if "DW_AT_name" in known:
            return str(known["DW_AT_name"].value.decode(errors="replace"))
        if not (
            link := next(
                (each for each in ("DW_AT_abstract_origin", "DW_AT_specification") if each in known), None
            )
        ):
            break
        entry = entry.get_DIE_from_attribute(link)
    return "?"
