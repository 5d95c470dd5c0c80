"""A design in Verilog or SystemVerilog, as a simulator or a synthesizer is given it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from slhlab.sim.cache import hash_files

_TOKEN = re.compile(
    r"""
      ( // [^\n]* | /\* .*? \*/ )
    | ( "(?: \\. | [^"\\] )*" | `define (?: \\\r?\n | [^\r\n] )* | \\\S+ | [`$]?[\w$]+  # where spaces count
      | (?: <<<? | >>>? | [-+*/%&|^<>] )= | [=!]=[=?]? | <<<? | >>>? | && | \|\| | \*\* | \+\+ | -- | [-+:]:
      | ~[&|^] | \^~ | -> | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_PRAGMA = re.compile(
    r"^/[/*]\s*([Vv]erilator|synthesis|synopsys|pragma|cadence|xilinx)\b"
    r"|(?i:translate_o(n|ff)|(full|parallel)_case|rtl_synthesis)"
)
_TCL_WORD = re.compile(r'(?:^|;)\s*#.*|((?:"(?:\\.|[^"\\])*"|[^\s;])+|;)')


@dataclass(frozen=True)
class Hdl:
    """`generated` holds the names and the text of files that tools read before `files`.

    Tools look in `includes` for headers and for modules. `found` is what they take from there.
    """

    top: str
    files: Sequence[Path]
    includes: Sequence[Path] = ()
    parameters: Mapping[str, int | str] = field(default_factory=dict)
    generated: Mapping[str, str] = field(default_factory=dict)
    defines: Sequence[str] = ()
    found: Sequence[Path] = ()

    def headers(self) -> list[Path]:
        return [path for folder in self.includes for path in sorted(folder.glob("*.svh"))]

    def write_generated(self, folder: Path) -> list[Path]:
        for name, text in self.generated.items():
            (folder / name).write_text(text)
        return [folder / name for name in self.generated]

    def fingerprint(self) -> object:
        """For the build cache: all that decides the circuit, and nothing of where its files lie."""
        hashes = [hash_files(path.parent, [path]) for path in (*self.files, *self.headers(), *self.found)]
        return self.top, hashes, dict(self.parameters), dict(self.generated), *self.defines


def without_comments(path: Path) -> list[str]:
    """Return what tools read of a Verilog, Tcl or XDC file: no layout, and no comments but pragmas."""
    text = path.read_text("latin-1")
    if path.suffix in (".tcl", ".xdc"):
        lines = (_TCL_WORD.findall(line) for line in text.replace("\\\n", " ").split("\n"))
        return [" ".join(filter(None, words)) for words in lines if any(words)]
    kept = [(comment, code) for comment, code in _TOKEN.findall(text) if code or _PRAGMA.search(comment)]
    return [code or " ".join(comment.strip("/*").split()) for comment, code in kept]


def code_tokens(path: Path, undefined: str) -> list[str]:
    """A source without its comments, its white space, and what only the macro `undefined` switches on."""
    kept: list[str] = []
    depth = 0  # of conditions, within a block that is left out
    for token in [code for _, code in _TOKEN.findall(path.read_text("latin-1")) if code]:
        if not depth:
            kept.append(token)
            if kept[-2:] == ["`ifdef", undefined]:
                del kept[-2:]
                depth = 1
        elif depth == 1 and token in ("`else", "`elsif"):
            kept.append(token)
            depth = 0
        else:
            depth += (token in ("`ifdef", "`ifndef")) - (token == "`endif")
    return kept
