"""A design in Verilog or SystemVerilog, as a simulator or a synthesizer is given it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from slhlab.sim.cache import hash_files


@dataclass(frozen=True)
class Hdl:
    """`generated` holds the names and the text of files that tools read before `files`."""

    top: str
    files: Sequence[Path]
    includes: Sequence[Path] = ()
    parameters: Mapping[str, int] = field(default_factory=dict)
    generated: Mapping[str, str] = field(default_factory=dict)

    def headers(self) -> list[Path]:
        return [path for folder in self.includes for path in sorted(folder.glob("*.svh"))]

    def write_generated(self, folder: Path) -> list[Path]:
        for name, text in self.generated.items():
            (folder / name).write_text(text)
        return [folder / name for name in self.generated]

    def fingerprint(self) -> object:
        """For the build cache: all that decides the circuit, and nothing of where its files lie."""
        hashes = [hash_files(path.parent, [path]) for path in (*self.files, *self.headers())]
        return self.top, hashes, dict(self.parameters), dict(self.generated)
