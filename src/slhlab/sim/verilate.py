"""Turns the RTL and a C++ harness into a shared library."""

import json
import math
import platform
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from slhlab.errors import ToolError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.hdl import Hdl
from slhlab.sim.tools import CXX, VERILATOR

HARNESS = Path(__file__).with_name("harness")

_VERILATOR_FLAGS = (
    *("--cc", "--prefix", "Vsoc", "--flatten", "-O3", "--no-timing", "--output-split", "0"),
    *("--x-assign", "fast", "--x-initial", "fast", "--timescale", "1ns/1ns"),
    "-Wno-fatal",
)
_CXX_FLAGS = ("-std=c++17", "-fPIC", "-fvisibility=hidden", "-pthread")
_FAST_FLAGS = ("-O2", "-fno-stack-protector", "-fno-tree-vectorize")

# Older releases leave a public variable of several dimensions out of their table, and take an array of single
# bits for a vector. Each is entered again, as a row of entries.
_ENTRY = re.compile(
    r"(?://UNSUP )?(\S+\.varInsert\(.*, &\((.*)\), \w+, \w+,[\w|]+),\d+((?: ,-?\d+,-?\d+)*)\);"
)
_ENTRIES = """#include "verilated.h"
template <class T> int entries(const T &) { return 1; }
template <class T, std::size_t N> int entries(const VlUnpacked<T, N> &all) { return N * entries(all[0]); }
template <class T, std::size_t N> int entries(const T (&all)[N]) { return N * entries(all[0]); }
"""


def verilator_release() -> tuple[int, int]:
    found = re.search(r"(\d+)\.(\d+)", VERILATOR.version())
    release = (int(found[1]), int(found[2])) if found else (0, 0)
    if release < (5, 6):
        raise ToolError(f"slhlab needs Verilator 5.006 or later, and found: {VERILATOR.version()}")
    return release


@cache
def _cpu_flags() -> tuple[str, ...]:
    """Named one by one, unlike -march=native, so that machines which share a cache get their own builds."""
    if platform.machine() != "x86_64":
        return ()
    macros = CXX.run("-march=native", "-dM", "-E", "-x", "c++", "/dev/null")
    return tuple(f"-m{name}" for name in ("popcnt", "bmi", "bmi2", "avx2") if f"__{name.upper()}__" in macros)


def _json_nodes(node: Any, kind: str) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        if node.get("type") == kind:
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _json_nodes(child, kind)


def _clocked_variables(arguments: Sequence[str | Path], out: Path) -> set[tuple[str, str]]:
    """Each module and variable with a nonblocking assignment, from Verilator's syntax tree."""
    found = set()
    if verilator_release() >= (5, 22):
        VERILATOR.run("--json-only", "--json-only-output", out / "tree.json", *arguments, cwd=out)
        for module in _json_nodes(json.loads((out / "tree.json").read_text()), "MODULE"):
            for assignment in _json_nodes(module, "ASSIGNDLY"):
                written = (ref for ref in _json_nodes(assignment["lhsp"], "VARREF") if ref["access"] != "RD")
                found |= {(module["origName"], ref["name"]) for ref in written}
        return found

    def targets(node: ElementTree.Element) -> Iterator[str]:
        if node.tag in ("varref", "varxref"):
            yield node.attrib["name"]
        else:
            for child in node if node.tag == "concat" else node[:1]:  # the rest are indices
                yield from targets(child)

    VERILATOR.run("--xml-only", "--xml-output", out / "tree.xml", *arguments, cwd=out)
    for element in ElementTree.parse(out / "tree.xml").iter("module"):
        for statement in element.iter("assigndly"):
            found |= {(element.attrib["origName"], name) for name in targets(statement[1])}
    return found


def _as_a_row(entry: re.Match[str]) -> str:
    bounds = re.findall(r"(-?\d+),(-?\d+)", entry[3])
    bits, count = math.prod(abs(int(left) - int(right)) + 1 for left, right in bounds), f"entries({entry[2]})"
    return f"{entry[1]}, 2, {bits} / {count} - 1, 0, 0, {count} - 1);"


def design_arguments(hdl: Hdl, work: Path) -> list[str | Path]:
    return [
        *("--top-module", hdl.top, "-Wno-fatal"),
        *(f"-G{parameter}={value}" for parameter, value in hdl.parameters.items()),
        *(f"-D{macro}" for macro in hdl.defines),
        *(f"-I{folder}" for folder in hdl.includes),
        *(*hdl.write_generated(work), *hdl.files),
    ]


def _includes() -> list[str]:
    root = Path(VERILATOR.run("--getenv", "VERILATOR_ROOT").strip()) / "include"
    return ["-isystem", str(root), "-isystem", str(root / "vltstd")]


def _runtime(waveform: bool, prelude: str) -> Path:
    """Verilator's own library, which all designs share."""
    parts = ["verilated", "verilated_threads", "verilated_dpi", *(["verilated_vcd_c"] if waveform else [])]

    def build(out: Path) -> None:
        (out / "runtime.cpp").write_text(prelude + "".join(f'#include "{part}.cpp"\n' for part in parts))
        CXX.run(*_CXX_FLAGS, "-w", *_includes(), "-c", "runtime.cpp", cwd=out)

    return (
        cached("verilated", (parts, prelude, _CXX_FLAGS, VERILATOR.version(), CXX.version()), build)
        / "runtime.o"
    )


def verilate(
    hdl: Hdl,
    harness: Path,
    name: str,
    waveform: bool = False,
    flags: Sequence[str] = (),
    includes: Sequence[Path] = (),
    public: Iterable[tuple[str, str]] | None = None,
    prelude: str = "",
    inspect: Callable[[Path], None] = lambda _: None,
) -> Path:
    """Return the library, in which exactly the clocked variables are public, or these of these modules.

    `flags` are Verilator's. The harness finds headers beside itself, in `includes` and in `HARNESS`.
    `prelude` is C++ that comes before Verilator's library. `inspect` is shown the folder of generated code.
    """
    verilator_release()
    chosen = None if public is None else sorted(public)
    folders = [harness.parent, *includes, HARNESS]
    fast = ("-O1",) if waveform else (*_FAST_FLAGS, *_cpu_flags())

    def build(out: Path) -> None:
        work = out / "work"
        work.mkdir()
        arguments = design_arguments(hdl, work)
        exposed = [
            f'public_flat_rd -module "{module}" -var "{name.rpartition(".")[2]}"\n'
            for module, name in (sorted(_clocked_variables(arguments, work)) if chosen is None else chosen)
        ]
        (work / "clocked.vlt").write_text("`verilator_config\n" + "".join(exposed))
        trace = ["--trace", "--trace-max-width", "8192"] if waveform else []
        VERILATOR.run(
            *_VERILATOR_FLAGS, *flags, *trace, "--Mdir", "model", "clocked.vlt", *arguments, cwd=work
        )
        inspect(work / "model")
        for table in (work / "model").glob("*__Syms*.cpp"):
            table.write_text(_ENTRIES + _ENTRY.sub(_as_a_row, table.read_text()))

        # Two translation units, since parsing Verilator's headers takes longer than most of its files.
        generated = sorted((work / "model").glob("*.cpp"))
        for unit, slow in (("fast", False), ("slow", True)):
            files = [path for path in generated if ("__Slow" in path.name or "__Syms" in path.name) == slow]
            (work / f"{unit}.cpp").write_text("".join(f'#include "{path.name}"\n' for path in files))
        common = [
            *_CXX_FLAGS,
            *_includes(),
            "-isystem",
            "model",
            *(f"-I{folder}" for folder in folders),
            f"-DVM_TRACE={int(waveform)}",
        ]
        jobs = [
            [*fast, "-w", "fast.cpp"],
            ["-O0", "-w", "slow.cpp"],
            [*fast, "-Wall", "-Wextra", "-Werror", str(harness), "-o", "harness.o"],
        ]
        with ThreadPoolExecutor(2) as pool:
            runtime = pool.submit(_runtime, waveform, prelude)
            list(pool.map(lambda job: CXX.run(*common, "-c", *job, cwd=work), jobs))
        objects = ("fast.o", "slow.o", "harness.o", runtime.result())
        CXX.run("-shared", "-pthread", *objects, "-o", out / "soc.so", cwd=work)
        shutil.rmtree(work)

    files = [harness, *(path for folder in folders for path in folder.glob("*.h")), Path(__file__)]
    inputs = (
        hdl.fingerprint(),
        sorted({hash_files(path.parent, [path]) for path in files}),
        (flags, chosen, prelude, waveform, fast, VERILATOR.version(), CXX.version(), platform.machine()),
    )
    return cached("simulator", inputs, build, f"Building the {name} simulator") / "soc.so"
