"""A user's compiled program: its memory, its symbols and its source lines."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from slhlab.errors import InputError
from slhlab.sim.cache import cached
from slhlab.sim.cores.elf import Elf
from slhlab.sim.source_lines import RUST_LIBRARY, SourceLine, SourceLines

LAB_FOLDER = "(slhlab)"
"""What source lines call the folder of the lab's own runtime."""
INLINED = "Compilers inline: give it __attribute__((noinline)), or add -fno-inline to cflags"

_LIBRARIES = (LAB_FOLDER, "newlib/", "libgcc/")
_lines_of = lru_cache(4)(SourceLines)


@dataclass(frozen=True)
class Compiled:
    """It carries the ELF file, so a worker on another machine needs neither sources nor compiler.

    `folder` is that of the target file, from which its source files are named.
    """

    raw: bytes = field(repr=False)
    folder: Path | None = field(default=None, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {"raw": self.raw, "folder": self.folder}

    @cached_property
    def elf(self) -> Elf:
        return Elf.read(self.raw, "the program")

    @cached_property
    def path(self) -> Path:
        name = hashlib.sha256(self.raw).hexdigest()
        return cached("elf", name, lambda out: (out / "firmware.elf").write_bytes(self.raw)) / "firmware.elf"

    @property
    def lines(self) -> SourceLines:
        return _lines_of(self.path, self.folder)

    @cached_property
    def sha256(self) -> str:
        """Of what the core runs. Comments and the names of files do not change it."""
        pieces = tuple((each.address, each.data) for each in self.elf.segments)
        return hashlib.sha256(repr(pieces).encode()).hexdigest()

    def address(self, symbol: str) -> int:
        found = self.elf.address(symbol)
        assert found is not None
        return found

    def entries(self, function: str) -> list[int]:
        """Where the function starts, and any copies that the compiler has specialised.

        A Rust or C++ function may be named without its modules.
        """
        return [
            start
            for start, _, name in self.lines.functions
            if f"::{name.split('.')[0]}".endswith(f"::{function}")
        ]

    def require(self, function: str) -> None:
        if not self.entries(function):
            named = sorted({name for _, _, name in self.lines.functions if function in name})
            hint = f"; there is {', '.join(named[:3])}" if named else ""
            raise InputError(f"the compiled signer has no function {function!r}{hint}. {INLINED}")

    def place(self, pc: int) -> dict[str, Any]:
        """As `Timeline.instruction` gives it."""
        if pc not in self._places:
            self._places[pc] = self.lines.at(pc)
        return self._places[pc].to_dict(pc)

    @cached_property
    def _places(self) -> dict[int, SourceLine]:
        return {}

    def is_users(self, pc: int) -> bool:
        file = self.place(pc)["file"]
        theirs = file and (RUST_LIBRARY.search(file) or any(part in file for part in _LIBRARIES))
        return bool(file) and not theirs

    def is_library(self, pc: int, function: str) -> bool:
        """Code without source lines counts as the user's, unless it has a name like a C library's."""
        return not self.is_users(pc) if self.place(pc)["file"] else function.startswith(("mem", "str", "_"))

    def describe(self, pc: int) -> str:
        place = self.place(pc)
        return str(place["function"]) + (f" at {place['file']}:{place['line']}" if place["file"] else "")
