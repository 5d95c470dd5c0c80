"""Reads the segments and symbols of a linked program, and refuses a file that is damaged or absurd."""

import io
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from slhlab.errors import InputError

MOST_FILE_BYTES = 256 << 20
MOST_MEMORY_BYTES = 64 << 20
_MOST_HEADERS = 20_000
_MOST_SYMBOLS = 200_000
_LONGEST_NAME = 4096
_SYMBOL_BYTES = 16


@dataclass(frozen=True)
class Segment:
    """`size` bytes of memory, which begin with `data` and are zero behind it."""

    address: int
    size: int
    data: bytes = field(default=b"", repr=False)
    writable: bool = True
    executable: bool = False

    @property
    def stop(self) -> int:
        return self.address + self.size


class Symbol(NamedTuple):
    """The address of an Arm function has its lowest bit set."""

    name: str
    address: int
    size: int
    is_function: bool
    is_global: bool


@dataclass(frozen=True)
class Elf:
    """`constructors` are the functions that must run first, and `thread_data` is where TLS begins."""

    machine: str
    segments: tuple[Segment, ...]
    symbols: tuple[Symbol, ...] = field(repr=False)
    constructors: tuple[int, ...]
    thread_data: int

    @classmethod
    def read(cls, raw: bytes, name: object) -> "Elf":
        if not raw.startswith(b"\x7fELF"):
            kind = "a library: name it under `sources`" if raw.startswith(b"!<") else "no ELF file"
            raise InputError(f"{name} is {kind}")
        try:
            return _read(ELFFile(io.BytesIO(raw)), raw)
        except _Refused as reason:
            raise InputError(f"{name} {reason}") from None
        except Exception as error:  # pyelftools raises whatever a damaged field leads it to
            raise InputError(f"{name} is a damaged ELF file: {str(error)[:200]}") from None

    def address(self, name: str) -> int | None:
        """That of a global symbol, or else of any with this name."""
        found = [each for each in self.symbols if each.name == name]
        return max(found, key=lambda each: each.is_global).address if found else None


class _Refused(Exception):
    pass


def _read(elf: Any, raw: bytes) -> Elf:
    if elf.elfclass != 32 or not elf.little_endian:
        raise _Refused("is not built for a 32-bit little-endian processor")
    if elf["e_type"] == "ET_REL":
        raise _Refused("is an object file that is not linked yet: name it under `sources`")
    if elf["e_type"] != "ET_EXEC":
        raise _Refused("is no statically linked program")
    if max(elf.num_sections(), elf.num_segments()) > _MOST_HEADERS:
        raise _Refused(f"has more than {_MOST_HEADERS:,} sections or segments")

    def contents(start: int, size: int) -> bytes:
        if start + size > len(raw):
            raise _Refused("is truncated")
        return raw[start : start + size]

    # pyelftools's own objects for sections and segments read far more than their headers.
    programs = [elf._get_segment_header(number) for number in range(elf.num_segments())]
    sections = [elf._get_section_header(number) for number in range(elf.num_sections())]
    if any(each is None for each in sections):
        raise _Refused("is truncated")
    if any(each.p_type in ("PT_INTERP", "PT_DYNAMIC") for each in programs):
        raise _Refused("is no statically linked program")
    loaded = [each for each in programs if each.p_type == "PT_LOAD" and each.p_memsz]
    if (total := sum(each.p_memsz for each in loaded)) > MOST_MEMORY_BYTES:
        raise _Refused(f"asks for {total:,} bytes of memory, and the limit is {MOST_MEMORY_BYTES >> 20} MiB")
    if any(each.p_filesz > each.p_memsz or each.p_vaddr + each.p_memsz > 1 << 32 for each in loaded):
        raise _Refused("is a damaged ELF file: a segment does not fit its place")
    segments = [
        Segment(
            each.p_vaddr,
            each.p_memsz,
            contents(each.p_offset, each.p_filesz) if each.p_filesz else b"",
            bool(each.p_flags & P_FLAGS.PF_W),
            bool(each.p_flags & P_FLAGS.PF_X),
        )
        for each in sorted(loaded, key=lambda each: each.p_vaddr)
    ]
    for first, second in pairwise(segments):
        if first.stop > second.address:
            raise _Refused(f"has segments that overlap at {second.address:#x}")
    if not any(each.executable for each in segments):
        raise _Refused("has no code")

    if not (table := next((each for each in sections if each.sh_type == "SHT_SYMTAB"), None)):
        raise _Refused("has no symbols, and the lab finds your functions by them: do not strip it")
    if table.sh_size > _MOST_SYMBOLS * _SYMBOL_BYTES:
        raise _Refused(f"has more than {_MOST_SYMBOLS:,} symbols")
    names = contents(sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size)
    entries, symbols = contents(table.sh_offset, table.sh_size), []
    for at in range(0, len(entries) - _SYMBOL_BYTES + 1, _SYMBOL_BYTES):
        entry = elf.structs.Elf_Sym.parse(entries[at : at + _SYMBOL_BYTES])
        name = (
            names[entry.st_name : entry.st_name + _LONGEST_NAME].partition(b"\0")[0].decode(errors="replace")
        )
        if name and not name.startswith("$") and entry.st_shndx != "SHN_UNDEF":
            kind, is_global = entry.st_info.type, entry.st_info.bind != "STB_LOCAL"
            symbols.append(Symbol(name, entry.st_value, entry.st_size, kind == "STT_FUNC", is_global))

    arrays = [
        each for kind in ("SHT_PREINIT_ARRAY", "SHT_INIT_ARRAY") for each in sections if each.sh_type == kind
    ]
    if sum(each.sh_size for each in arrays) > 4 * _MOST_HEADERS:
        raise _Refused(f"has more than {_MOST_HEADERS:,} constructors")
    table = b"".join(contents(each.sh_offset, each.sh_size) for each in arrays)
    constructors = [int.from_bytes(table[at : at + 4], "little") for at in range(0, len(table), 4)]
    thread_data = next((each.p_vaddr for each in programs if each.p_type == "PT_TLS"), 0)
    return Elf(str(elf["e_machine"]), tuple(segments), tuple(symbols), tuple(constructors), thread_data)
