"""The sources of the CW305 top, its address map, and the identity that its bitstream carries."""

import hashlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from slhlab._stored import ALIKE_UNMASKED, replaces_hash
from slhlab.errors import InputError
from slhlab.sim.cache import hash_files
from slhlab.targets.soc import regmap
from slhlab.targets.soc.design import Design, hash_code

TOP = "cw305_top"
IDENTITY_BYTES = 16

BOARD = SimpleNamespace(**regmap.read(regmap.source_folder("rtl") / "cw305"))


def folder(design: Design) -> Path:
    if not (found := design.rtl_folder / "cw305").is_dir():
        raise InputError(f"{design.rtl_folder} has no cw305 folder: copy that of slhlab's rtl folder too")
    return found


def identity(design: Design) -> bytes:
    """A hash of all that decides a bitstream: the target, the RTL, the constraints and the build script."""
    here = folder(design)
    files = [path for path in here.iterdir() if path.suffix in (".sv", ".toml", ".xdc", ".tcl")]
    tops = {way: way(here, files) for way in (hash_code, hash_files)}
    inputs = [
        (design.parameters, design.hash_rtl(way), ALIKE_UNMASKED.get(top, top)) for way, top in tops.items()
    ]
    now, earlier = (hashlib.sha256(repr(each).encode()).digest()[:IDENTITY_BYTES].hex() for each in inputs)
    return bytes.fromhex(replaces_hash(now, earlier))


def top_files(design: Design, out: Path) -> list[Path]:
    """What tools read after the SoC's files. The first, the package `cw305_map`, is written to `out`."""
    build = identity(design)
    words = {
        f"IDENTITY_{i // 4}": int.from_bytes(build[i : i + 4], "little") for i in range(0, len(build), 4)
    }
    package = out / "cw305_map.sv"
    package.write_text(regmap.sv_package(regmap.read(folder(design)) | words).replace("soc_map", "cw305_map"))
    return [
        package,
        *replace(design, countermeasure="dual").dual_files(),
        *sorted(folder(design).glob("*.sv")),
    ]


def parameters(design: Design) -> dict[str, int]:
    return design.parameters | ({"Dual": 1} if design.is_dual else {})
