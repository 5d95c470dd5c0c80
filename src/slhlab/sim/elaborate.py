"""Reads anybody's design: the files that it takes in, its ports, and what holds its state."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from slhlab.errors import InputError, ToolError
from slhlab.sim import preprocess, storage
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.hdl import Hdl
from slhlab.sim.preprocess import empty_module, one_text, with_resets_at_power_up
from slhlab.sim.storage import Definition, Stored, Tree, decoded, from_json
from slhlab.sim.tools import VERILATOR
from slhlab.sim.verilate import design_arguments, verilator_release

_LENIENT = (
    *("--no-timing", "--timescale", "1ns/1ns", "--relative-includes", "--unroll-count", "64"),
    *("-Wno-lint", "-Wno-style", "-Wno-BLKANDNBLK", "-Wno-PROCASSWIRE", "-Wno-ENUMVALUE"),
    "-fno-const-bit-op-tree",  # with it, Verilator 5.006 gets some trees of XNOR gates wrong
)
_PLAIN_VERILOG = "+1364-2005ext+v"  # for a file in which `bit` or `logic` is a name
_NO_MODULE = re.compile(r"%Error[\w-]*: (.*?):\d+:\d+: Can.*(?:containing module|module reference): '(.*)'")
_MOST_MISSING = 100
_STUBS, _WOKEN = "missing_modules.v", "design.sv"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True)
class Circuit:
    """`ports` gives each port's direction and Verilator's spelling. It is read with `flags`.

    `simulated` is the design for Verilator, in which resets act at power-up. The rest is as in `Tree`.
    """

    hdl: Hdl
    simulated: Hdl
    flags: Sequence[str]
    ports: dict[str, tuple[str, str]]
    clocks: Sequence[str]
    arrays: dict[str, list[list[int]]]
    instances: dict[str, Definition]
    stored: Sequence[Stored]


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


def _how_far(error: str, files: Sequence[Path]) -> tuple[bool, int, int]:
    """Of two readings, the one that gets further has the right language, and so the error that counts."""
    place = re.search(r"%Error[\w-]*: (.*?):(\d+):", error)
    index = files.index(Path(place[1])) if place and Path(place[1]) in files else -1
    return "syntax error" not in error, index, int(place[2]) if place else 0


def _read(hdl: Hdl, work: Path) -> tuple[Hdl, Sequence[str], Tree, list[str]]:
    """The design as it was read, the flags for that, its tree and its files.

    Verilator wants even the modules that only a dead branch of a generate block names. They get empty ones.
    """
    missing: dict[str, str] = {}
    while True:
        arguments, errors = design_arguments(hdl, work), []
        for flags in (_LENIENT, (*_LENIENT, _PLAIN_VERILOG)):
            try:
                root, names = _tree([*flags, *arguments], work)
            except ToolError as error:
                errors.append(decoded(str(error).removeprefix("verilator failed: ")))
                continue
            tree = Tree(root, hdl.top)
            if used := missing.keys() & {tree.definitions[key].name for key in tree.instances.values()}:
                raise InputError(f"Verilator cannot read {hdl.top}: {missing[min(used)]}")
            return hdl, flags, tree, names
        cause = max(errors, key=lambda error: _how_far(error, hdl.files))
        if not (found := _NO_MODULE.search(cause)) or found[2] in missing or len(missing) >= _MOST_MISSING:
            also = f". It also lacks the module {', '.join(missing)}" if missing else ""
            raise InputError(f"Verilator cannot read {hdl.top}: {cause}{also}")
        missing[found[2]] = cause
        others = [path for path in [Path(found[1])] if path.is_file() and path not in hdl.files]
        stubs = hdl.generated.get(_STUBS, "") + empty_module(
            found[2], one_text(replace(hdl, found=others), work)
        )
        hdl = replace(hdl, generated={**hdl.generated, _STUBS: stubs})


def elaborate(hdl: Hdl) -> Circuit:
    """A design that Verilator cannot read is an InputError. The result is cached."""
    verilator_release()

    def build(out: Path) -> None:
        (work := out / "work").mkdir()
        read, flags, tree, names = _read(hdl, work)
        files = [path for path in map(Path, names) if path.is_file() and path.is_absolute()]
        found = [
            p for p in files if p not in hdl.files and p.parent != work and "verilated_std" not in p.name
        ]
        woken = None
        if tree.has_resets:
            woken = with_resets_at_power_up(
                one_text(replace(read, found=found), work), _PLAIN_VERILOG in flags
            )
        summary: list[object] = [
            _hashes(found),
            read.generated.get(_STUBS),
            woken,
            flags,
            tree.ports,
            tree.clocks,
            tree.arrays,
        ]
        summary += [tree.instances, tree.definitions, tree.stored]
        (out / "circuit.json").write_text(json.dumps(summary))
        shutil.rmtree(work)

    # Which files are taken in is known only afterwards. Where one has changed since, that leads to a new key.
    listings = [sorted(path.name for path in folder.glob("*.*v*")) for folder in hdl.includes]
    code = _hashes([Path(__file__), Path(storage.__file__), Path(preprocess.__file__)]).values()
    key: object = (hdl.fingerprint(), hdl.files, hdl.includes, listings, *code, VERILATOR.version())
    while True:
        summary = json.loads((cached("circuit", key, build) / "circuit.json").read_text())
        found, stubs, woken, flags, ports, clocks, arrays, instances, definitions, stored = summary
        if (now := _hashes([*map(Path, found)])) == found:
            break
        key = (key, now)
    generated = {**hdl.generated, **({_STUBS: stubs} if stubs else {})}
    whole = replace(hdl, generated=generated, found=sorted(map(Path, found)))
    simulated = Hdl(hdl.top, (), (), hdl.parameters, {_WOKEN: woken}) if woken else whole
    known = {key: Definition(*each) for key, each in definitions.items()}
    instances = {path: known[key] for path, key in instances.items()}
    return Circuit(
        whole, simulated, flags, ports, clocks, arrays, instances, [Stored(*each) for each in stored]
    )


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
