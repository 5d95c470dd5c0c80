"""A user's compiled signer: its image, its symbols and its source lines."""

import hashlib
import io
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from slhlab.errors import InputError, ToolError
from slhlab.sim.cache import cached
from slhlab.sim.source_lines import SourceLine, SourceLines
from slhlab.targets.firmware.build import LAB_FOLDER
from slhlab.targets.soc.booted import BootedSoc
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.regmap import MAP

_LEAST_STACK = 1024
_lines_of = lru_cache(4)(SourceLines)


@dataclass(frozen=True)
class Compiled:
    """It carries the ELF file, so a worker on another machine needs neither sources nor compiler."""

    elf: bytes = field(repr=False)

    @cached_property
    def symbols(self) -> list[tuple[str, int, int, bool]]:
        """Each one's name, address and size, and whether it is a function."""
        table: Any = ELFFile(io.BytesIO(self.elf)).get_section_by_name(".symtab")
        return [
            (each.name, each["st_value"], each["st_size"], each["st_info"]["type"] == "STT_FUNC")
            for each in table.iter_symbols()
        ]

    def address(self, symbol: str) -> int:
        return next(address for name, address, _, _ in self.symbols if name == symbol)

    def entries(self, function: str) -> list[int]:
        """Where the function starts, and any copies that the compiler has specialised."""
        return [at for name, at, _, code in self.symbols if code and name.split(".")[0] == function]

    def require(self, function: str) -> None:
        if not self.entries(function):
            named = sorted({name for name, _, _, code in self.symbols if code and function in name})
            hint = f"; there is {', '.join(named[:3])}" if named else ""
            raise InputError(f"the compiled signer has no function {function!r}{hint}. {INLINED}")

    def check_size(self) -> None:
        if (needed := self.address("__heap_end") + _LEAST_STACK) > MAP.MAILBOX_BASE:
            name, _, size, _ = max(self.symbols, key=lambda symbol: symbol[2])
            raise ToolError(
                f"the signer needs {needed:,} bytes of RAM with its heap, and the core has "
                f"{MAP.MAILBOX_BASE:,} for it: the largest part is {name}{self._declared(name)}, "
                f"of {size:,} bytes"
            )

    def _declared(self, symbol: str) -> str:
        place = _lines_of(self.path).declaration(symbol.split(".")[0])
        return f" at {place}" if place else ""

    @property
    def path(self) -> Path:
        folder = cached("elf", self._elf_hash, lambda out: (out / "firmware.elf").write_bytes(self.elf))
        return folder / "firmware.elf"

    @cached_property
    def _elf_hash(self) -> str:
        return hashlib.sha256(self.elf).hexdigest()

    @cached_property
    def pieces(self) -> tuple[tuple[int, bytes], ...]:
        return Program.read(self.path).pieces

    @cached_property
    def sha256(self) -> str:
        """Of what the core runs. Comments and the names of files do not change it."""
        return hashlib.sha256(repr(self.pieces).encode()).hexdigest()

    def place(self, pc: int) -> dict[str, Any]:
        """As `Timeline.instruction` gives it."""
        if pc not in self._places:
            self._places[pc] = _lines_of(self.path).at(pc)
        return self._places[pc].to_dict(pc)

    @cached_property
    def _places(self) -> dict[int, SourceLine]:
        return {}

    def boot(self, waveform: bool = False) -> BootedSoc:
        """Under Verilator."""
        return BootedSoc("cpu", waveform, Program(self.path, self.pieces), announces=False)

    def is_users(self, pc: int) -> bool:
        file = self.place(pc)["file"]
        return bool(file) and not any(part in file for part in (LAB_FOLDER, "newlib/", "libgcc/"))

    def describe(self, pc: int) -> str:
        place = self.place(pc)
        return str(place["function"]) + (f" at {place['file']}:{place['line']}" if place["file"] else "")


INLINED = "Compilers inline: give it __attribute__((noinline)), or add -fno-inline to cflags"
