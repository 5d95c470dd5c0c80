"""Builds a target's bitstream with Vivado, and checks a .bit file before it is programmed."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from slhlab._files import temporary_folder, write_bytes
from slhlab._progress import note
from slhlab.capture.instruments import sources
from slhlab.errors import InputError, ToolError, Unavailable
from slhlab.runner.folder import OutputFolder
from slhlab.sim.tools import run
from slhlab.targets.lookup import find_target
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.target import SocTarget
from slhlab.targets.target import Target

PART = "xc7a100tftg256-2"
TIMED_MHZ = 31.25  # as in cw305.xdc

_COPIED = ("cw305.xdc", "build.tcl")
_BY_VIVADO = ("vivado.log", "utilization.txt", "timing.txt", "crossings.txt")
_PART_IN_HEADER = "7a100tftg256"
_MAGIC = bytes.fromhex("00090ff00ff00ff00ff0000001")
_SYNC_WORD = bytes.fromhex("aa995566")
_DROPPED_BYTES = 124  # chipwhisperer skips these, whatever the header's real length


@dataclass(frozen=True)
class BitstreamResult:
    """`identity` is what the board will report, in hex. `bitstream` is None for a project alone."""

    target: str
    part: str
    identity: str
    script: Path
    bitstream: Path | None


def cw305_design(target: Target) -> Design:
    if not isinstance(target, SocTarget):
        raise Unavailable(f"the CW305 runs the built-in targets, and not {target.name}")
    return target.design


def build_bitstream(target: Target | str, out: str | Path, project_only: bool = False) -> BitstreamResult:
    """Write a self-contained Vivado project into `out`, and run it."""
    design, out = cw305_design(find_target(target)), Path(out)
    variant = "_dual" if design.is_dual else "_sealed" if design.sealed else ""
    bitstream = out / f"cw305_{design.target}{variant}.bit"
    identity, script = sources.identity(design).hex(), out / "build.tcl"
    with temporary_folder() as scratch:
        files = _project(design, scratch, bitstream.name)
    with OutputFolder(out, "bitstream", {}, [*files, bitstream.name, *_BY_VIVADO], [design.rtl_folder]):
        (out / "sources").mkdir(exist_ok=True)
        for name, content in files.items():
            write_bytes(out / name, content)
        if project_only:
            return BitstreamResult(design.target, PART, identity, script, None)
        vivado = _find_vivado(script)
        note(f"Running Vivado, which can take an hour; its log is {out / 'vivado.log'}")
        before = bitstream.stat().st_mtime_ns if bitstream.exists() else None
        run([vivado, "-mode", "batch", "-nojournal", "-log", "vivado.log", "-source", script.name], cwd=out)
    if not bitstream.exists() or bitstream.stat().st_mtime_ns == before:
        raise ToolError(f"Vivado ended without writing {bitstream}: see {out / 'vivado.log'}")
    return BitstreamResult(design.target, PART, identity, script, bitstream)


def _project(design: Design, scratch: Path, bitstream: str) -> dict[str, bytes]:
    """The project's files, by name."""
    package, *top = sources.top_files(design, scratch)
    modules = [design.write_package(scratch), package, *design.rtl_files(), *top]
    names = [f"sources/{path.name}" for path in modules]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{design.rtl_folder} has two files named {Path(twice.pop()).name}")
    copies = {f"sources/{path.name}": path for path in [*modules, *design.rtl_folder.glob("*/*.svh")]}
    copies |= {name: sources.folder(design) / name for name in _COPIED}
    settings = {
        "part": PART,
        "bitstream": bitstream,
        "generics": " ".join(f"{name}={value}" for name, value in sources.parameters(design).items()),
        "sources": "".join(f"\n    {_tcl_word(name)}" for name in names) + "\n",
    }
    script = "".join(f"set {name} {{{value}}}\n" for name, value in settings.items())
    return {"design.tcl": os.fsencode(script)} | {name: path.read_bytes() for name, path in copies.items()}


def _tcl_word(text: str) -> str:
    """An element of a list in braces, whatever its characters."""
    if re.fullmatch(r"[\w ./-]+", text):
        return f"{{{text}}}"
    return re.sub(r"[\x00-\x2c:-@\[-^`{-\x7f]", lambda found: f"\\{ord(found[0]):03o}", text)


def _find_vivado(script: Path) -> str:
    chosen = os.environ.get("SLHLAB_VIVADO")
    if found := shutil.which(chosen or "vivado"):
        return os.path.abspath(found)
    cause = f"SLHLAB_VIVADO names {chosen}, which is not a program" if chosen else "Vivado is not on PATH"
    raise ToolError(
        f"{cause}. No open tool routes an Artix-7: install AMD's Vivado and source its settings64.sh, "
        f"or take {script.parent} to a machine that has it and run `vivado -mode batch -source {script.name}`"
    )


def check_bit_file(path: Path) -> None:
    """Refuse what cannot configure this FPGA. The library would only log it, and keep the old design."""
    if not path.is_file():
        raise InputError(f"the bitstream {path} is not a file: `slhlab bitstream` builds one")
    with path.open("rb") as file:
        head = file.read(1024)
    if not head.startswith(_MAGIC):
        raise InputError(f"{path} is not a Xilinx .bit file (a .bin file has no header, and will not do)")
    at, fields = len(_MAGIC), {}
    for key in "abcd":  # design, part, date, time
        size = int.from_bytes(head[at + 1 : at + 3])
        fields[key] = head[at + 3 : at + 3 + size].rstrip(b"\0").decode("ascii", "replace")
        at += 3 + size
    size = int.from_bytes(head[at + 1 : at + 5])
    if (
        head[at : at + 1] != b"e"
        or path.stat().st_size < at + 5 + size
        or _SYNC_WORD not in head[_DROPPED_BYTES:]
    ):
        raise InputError(f"{path} is truncated or damaged")
    if _PART_IN_HEADER not in fields["b"]:
        raise InputError(f"{path} is for the part {fields['b']!r}, and the SoC needs an {PART}")
