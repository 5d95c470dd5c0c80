"""Reads anybody's design: the files that it takes in, its ports, and what holds its state."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from slhlab.errors import InputError, ToolError
from slhlab.sim import storage
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.hdl import Hdl
from slhlab.sim.storage import Stored, Tree, from_json
from slhlab.sim.tools import VERILATOR, YOSYS
from slhlab.sim.verilate import design_arguments, verilator_release

_LENIENT = (
    *("--no-timing", "--timescale", "1ns/1ns", "--relative-includes", "--unroll-count", "64"),
    *("-Wno-lint", "-Wno-style", "-Wno-BLKANDNBLK", "-Wno-PROCASSWIRE", "-Wno-ENUMVALUE"),
    "-fno-const-bit-op-tree",  # with it, Verilator 5.006 gets some trees of XNOR gates wrong
)
_PLAIN_VERILOG = "+1364-2005ext+v"  # for a file in which `bit` or `logic` is a name
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True)
class Circuit:
    """`ports` gives each port's direction and Verilator's spelling. It is read with `flags`."""

    hdl: Hdl
    flags: Sequence[str]
    ports: dict[str, tuple[str, str]]
    clocks: Sequence[str]
    stored: Sequence[Stored]
    arrays: dict[str, list[list[int]]]


def _hashes(files: Sequence[Path]) -> dict[str, str | None]:
    return {str(path): hash_files(path.parent, [path]) if path.is_file() else None for path in files}


def _tree(arguments: Sequence[str | Path], out: Path) -> tuple[ElementTree.Element, list[str]]:
    if verilator_release() < (5, 22):
        VERILATOR.run("--xml-only", "--xml-output", "tree", *arguments, cwd=out)
        root = ElementTree.parse(out / "tree").getroot()
        return root, [each.attrib["filename"] for each in root.findall("files/file")]
    outputs = ("--json-only-output", "tree", "--json-only-meta-output", "meta")
    VERILATOR.run("--json-only", *outputs, *arguments, cwd=out)
    tree, meta = (json.loads((out / name).read_text("latin-1"), strict=False) for name in ("tree", "meta"))
    return from_json(tree), [each["filename"] for each in meta["files"].values()]


def elaborate(hdl: Hdl) -> Circuit:
    """A design that Verilator cannot read is an InputError. The result is cached."""
    verilator_release()

    def build(out: Path) -> None:
        (work := out / "work").mkdir()
        arguments, errors = design_arguments(hdl, work), []
        for flags in (_LENIENT, (*_LENIENT, _PLAIN_VERILOG)):
            try:
                root, names = _tree([*flags, *arguments], work)
                break
            except ToolError as error:
                errors.append(str(error).removeprefix("verilator failed: "))
        else:
            raise InputError(f"Verilator cannot read {hdl.top}: {errors[0]}")
        tree = Tree(root, hdl.top)
        files = [path for path in map(Path, names) if path.is_file() and path.is_absolute()]
        found = [
            p for p in files if p not in hdl.files and p.parent != work and "verilated_std" not in p.name
        ]
        summary = [_hashes(found), flags, tree.ports, tree.clocks, tree.stored, tree.arrays]
        (out / "circuit.json").write_text(json.dumps(summary))
        for path in work.glob("[tm]*"):
            path.unlink()

    # Which files are taken in is known only afterwards. Where one has changed since, that leads to a new key.
    listings = [sorted(path.name for path in folder.glob("*.*v*")) for folder in hdl.includes]
    code = _hashes([Path(__file__), Path(storage.__file__)]).values()
    key: object = (hdl.fingerprint(), hdl.files, hdl.includes, listings, *code, VERILATOR.version())
    while True:
        summary = json.loads((cached("circuit", key, build) / "circuit.json").read_text())
        found, flags, ports, clocks, stored, arrays = summary
        if (now := _hashes([*map(Path, found)])) == found:
            whole = replace(hdl, found=sorted(map(Path, found)))
            return Circuit(whole, flags, ports, clocks, [Stored(*each) for each in stored], arrays)
        key = (key, now)


def packages_first(sources: Sequence[Path], libraries: Sequence[Path]) -> list[Path]:
    """The sources, each after the packages that it uses. Those may also lie in library folders."""
    shelved = {path.stem: path for folder in libraries[::-1] for path in folder.glob("*.*v")}
    texts = {path: _COMMENT.sub("", path.read_text("latin-1")) for path in sources}
    packages = {name: path for path in sources for name in re.findall(r"\bpackage\s+(\w+)\s*;", texts[path])}
    known, seen, ordered = shelved | {path.stem: path for path in sources} | packages, set[Path](), []

    def visit(path: Path) -> None:
        seen.add(path)
        text = texts.get(path) or _COMMENT.sub("", path.read_text("latin-1"))
        for word in dict.fromkeys(re.findall(r"\b(\w+)(?=\s*(?:::|#|\w+\s*[(\[]))", text)):
            if word in known and known[word] not in seen:
                visit(known[word])
        if re.search(r"\bpackage\s+\w+\s*;", text):
            ordered.append(path)

    for path in sources:
        if path not in seen:
            visit(path)
    # A file of macros keeps its place at the front.
    macros = [
        path for path in sources if not re.search(r"\b(endmodule|endpackage|endinterface)\b", texts[path])
    ]
    return list(dict.fromkeys([*macros, *ordered, *sources]))


def liberty_cells(path: Path) -> str:
    """The cells of a Liberty file as Verilog modules, but for those whose function it does not state."""

    def build(out: Path) -> None:
        (out / "cells.lib").symlink_to(path)
        script = "read_liberty -ignore_miss_func cells.lib; opt_clean; write_verilog -noattr cells.v"
        try:
            YOSYS.run("-q", "-p", script, cwd=out)
        except ToolError as error:
            raise InputError(f"{path} cannot be read as a Liberty file: {error}") from None
        (out / "cells.lib").unlink()

    key = (hash_files(path.parent, [path]), YOSYS.version())
    return (cached("cells", key, build) / "cells.v").read_text()
