"""Compiles a user's sources, as they are, together with the lab's runtime."""

import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from slhlab.errors import ToolError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.tools import RISCV_GCC
from slhlab.targets.soc import regmap

RUNTIME = Path(__file__).with_name("runtime")
LAB_FOLDER = "(slhlab)"
"""What source lines call the runtime's folder."""

FLAGS = ("-march=rv32imc", "-mabi=ilp32", "-O2", "-ffunction-sections", "-fdata-sections")
_PICOLIBC = "--specs=picolibc.specs"
# An undeclared function may be one of picolibc's, and a guess at its type would be wrong code.
_BARE = (
    "-ffreestanding",
    "-fbuiltin",
    f"-isystem{RUNTIME / 'bare'}",
    "-Werror=implicit-function-declaration",
)
_NEEDS_A_LIBRARY = re.compile(
    r"\b(assert|ctype|errno|inttypes|math|stdio|strings|sys/types|time|unistd)\.h: No such file"
    r"|(function|reference to) [`'](\w+alloc|free|mem\w+|str\w+|\w*printf|qsort|s?rand|abs)'"
    r"|'EXIT_\w+' undeclared"
)


@dataclass(frozen=True)
class Recipe:
    """`sources` and `include` count from `folder`."""

    folder: Path
    sources: Sequence[str]
    include: Sequence[str]
    cflags: Sequence[str]
    n: int
    heap: int


def build(recipe: Recipe) -> bytes:
    """The ELF file. picolibc is used only where it is needed, so that installing it changes no trace."""
    try:
        return _build(recipe, picolibc=False)
    except ToolError as error:
        if Path(RISCV_GCC.run("-print-file-name=picolibc.specs").strip()).is_absolute():
            return _build(recipe, picolibc=True)
        if _NEEDS_A_LIBRARY.search(str(error)):
            raise ToolError(
                f"{error}. This signer needs a C library: run `apt-get install picolibc-riscv64-unknown-elf`"
            ) from None
        raise


def _build(recipe: Recipe, picolibc: bool) -> bytes:
    folder, soc = recipe.folder, regmap.source_folder("firmware") / "soc"
    header = regmap.c_header(vars(regmap.MAP))
    common = [
        *FLAGS,
        *((_PICOLIBC,) if picolibc else _BARE),
        f"-DSLHLAB_N={recipe.n}",
        *("-include", str(RUNTIME / "slhlab.h"), f"-I{RUNTIME}"),
    ]
    places = {folder: ".", RUNTIME: LAB_FOLDER, soc: LAB_FOLDER}
    lines = [
        "-g",
        *(
            f"-f{kind}-prefix-map={path}={name}"
            for kind in ("macro", "debug")
            for path, name in places.items()
        ),
    ]
    users = [*common, *(f"-I{path}" for path in recipe.include), *recipe.cflags, *lines]
    ours = [*common, "-fno-builtin", "-fno-tree-loop-distribute-patterns", f"-I{soc}", *lines]
    runtime = [RUNTIME / name for name in ("start.S", "main.c", "system.c" if picolibc else "bare/string.c")]

    def link(out: Path) -> None:
        (out / "soc_map.h").write_text(header)
        jobs = [[*users, path] for path in recipe.sources] + [[*ours, f"-I{out}", path] for path in runtime]
        objects = [out / f"{number}.o" for number in range(len(jobs))]
        list(pool.map(lambda job, to: _gcc(folder, *job, "-c", "-o", to), jobs, objects))
        _gcc(
            folder,
            *("-march=rv32im", "-mabi=ilp32", "-nostartfiles", "-Wl,--gc-sections"),
            *(f"-Wl,--defsym=HEAP_BYTES={recipe.heap * picolibc}", f"-T{RUNTIME / 'link.ld'}"),
            f"-Wl,--defsym=MAILBOX_BASE={regmap.MAP.MAILBOX_BASE}",
            *map(str, ("-o", out / "firmware.elf", *objects)),
            *((_PICOLIBC,) if picolibc else ("-nostdlib", "-lgcc")),
        )
        for path in objects:
            path.unlink()

    def digest(path: str) -> str:
        """Of the file with all that it includes. The preprocessor passes over plain assembly."""
        text = _gcc(folder, *users, "-E", path) + (folder / path).read_bytes()
        return hashlib.sha256(text).hexdigest()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        lab = hash_files(RUNTIME, RUNTIME.rglob("*.*")), hash_files(soc, [soc / "soc.h"]), header, ours
        inputs = (recipe, users, list(pool.map(digest, recipe.sources)), lab, RISCV_GCC.version())
        return (cached("signer", inputs, link) / "firmware.elf").read_bytes()


def _gcc(folder: Path, *arguments: str | Path) -> bytes:
    done = subprocess.run(
        [RISCV_GCC.path(), *arguments, "-fdiagnostics-color=never"],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C", "PWD": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        raise ToolError(_cause(done.stderr.decode(errors="replace")))
    return done.stdout


def _cause(output: str) -> str:
    """The first error, with the user's file and line, and without our own paths."""
    if found := re.search(r"undefined reference to `(slhlab_load_key|slhlab_sign)'", output):
        declared = re.search(rf".*\b{found[1]}\(.*\)", (RUNTIME / "slhlab.h").read_text())
        return f"none of the sources defines `{declared and declared[0]}`"
    pattern = r"^.*(\b[Ee]rror:|undefined reference|multiple definition).*$"
    found = re.search(pattern, output, re.MULTILINE)
    line = found[0] if found else output.strip().rpartition("\n")[2]
    line = re.sub(r"\S*(/ld|\.o):(\(\S+\):)? ?| \[-Werror.*\]|(?<!\S)(\./)+", "", line)
    return f"the signer does not build: {line}"
