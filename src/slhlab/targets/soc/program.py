"""RISC-V programs in ELF files."""

from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from slhlab.errors import InputError
from slhlab.targets.soc.regmap import MAP


@dataclass(frozen=True)
class Program:
    path: Path
    pieces: tuple[tuple[int, bytes], ...]
    """What to put into RAM: addresses and bytes."""

    @classmethod
    def read(cls, path: Path) -> "Program":
        with path.open("rb") as file:
            try:
                return cls(path, _pieces(ELFFile(file), path))
            except (ELFError, OverflowError, UnicodeDecodeError) as error:
                raise InputError(f"{path} is not a readable ELF file: {error}") from error

    @property
    def size(self) -> int:
        """Bytes of code and initialised data."""
        return sum(len(data) for _, data in self.pieces)

    def symbol(self, name: str) -> int:
        with self.path.open("rb") as file:
            table = ELFFile(file).get_section_by_name(".symtab")
            found = table.get_symbol_by_name(name) if isinstance(table, SymbolTableSection) else None
        if not found:
            raise InputError(f"{self.path} has no symbol {name!r}")
        return int(found[0]["st_value"])


def _pieces(elf: ELFFile, path: Path) -> tuple[tuple[int, bytes], ...]:
    if elf["e_machine"] != "EM_RISCV" or elf.elfclass != 32 or not elf.little_endian:
        raise InputError(f"{path} is not a 32-bit RISC-V program: compile with -march=rv32imc -mabi=ilp32")
    pieces = []
    for segment in elf.iter_segments("PT_LOAD"):
        start, end = segment["p_paddr"], segment["p_paddr"] + segment["p_memsz"]
        if max(end, start + segment["p_filesz"]) > MAP.RAM_BYTES:
            raise InputError(
                f"{path} occupies {start:#x} to {end:#x}, and RAM ends at {MAP.RAM_BYTES:#x}: link it at 0"
            )
        data = segment.data()
        if len(data) != segment["p_filesz"]:
            raise InputError(f"{path} is truncated")
        pieces.append((start, data))
    code = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
    starts_at_zero = elf["e_entry"] == 0 or any(section["sh_addr"] == 0 for section in code)
    if not starts_at_zero or not any(start == 0 and data for start, data in pieces):
        raise InputError(f"{path} has no code at address 0, where the core starts: link it with -Wl,-Ttext=0")
    return tuple(pieces)
