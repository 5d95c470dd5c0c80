"""Compiles a user's sources, as they are, together with the lab's runtime."""

import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from slhlab.errors import ToolError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.cores.models import RISCV, Architecture, Core
from slhlab.sim.tools import Tool
from slhlab.targets.program import LAB_FOLDER
from slhlab.targets.soc import regmap

RUNTIME = Path(__file__).with_name("runtime")
CODE = (".c", ".s", ".S")
BUILT = (".o", ".obj", ".a", ".lib")
FUNCTIONS = ("slhlab_load_key", "slhlab_sign", "slhlab_verify", "slhlab_keygen")

_OPTIMISE = ("-O2", "-ffunction-sections", "-fdata-sections")
_SOC_FLAGS = ("-march=rv32imc", *RISCV.abi)
_NO_CALLS = "-fno-tree-loop-distribute-patterns"
_DEFINES_MEMCPY = re.compile(rb"\b(memcpy|memmove|memset|strlen)\s*\([^;{}()]{0,200}\)\s*\{")
_HARD_FLOATS = "uses VFP register arguments"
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
    """`sources` and `include` count from `folder`. Without a `core`, the program is for the SoC.

    Attributes:
        kept: The functions that the lab will call, if the sources have them.
        addresses: Those of the code and of the data, on an instruction-set core.
    """

    folder: Path
    sources: Sequence[str]
    include: Sequence[str]
    cflags: Sequence[str]
    n: int
    heap: int
    core: Core | None = None
    kept: Sequence[str] = FUNCTIONS
    addresses: tuple[int, int] = (0x0800_0000, 0x2000_0000)

    @property
    def architecture(self) -> Architecture:
        return self.core.architecture if self.core else RISCV

    @property
    def flags(self) -> list[str]:
        """The lab's own, which `cflags` follow."""
        if not self.core:
            return [*_SOC_FLAGS, *_OPTIMISE]
        chosen = any(flag.startswith(("-march=", "-mcpu=")) for flag in self.cflags)
        return [*(() if chosen else [self.core.flag]), *self.architecture.abi, *_OPTIMISE]


def build(recipe: Recipe) -> bytes:
    """The ELF file. A C library is used only where it is needed, so that installing one changes no trace."""
    architecture = recipe.architecture
    architecture.compiler.path()
    try:
        return _build(recipe, library=False)
    except ToolError as error:
        if _HARD_FLOATS in str(error) and not any(flag.startswith("-mfloat-abi") for flag in recipe.cflags):
            return build(replace(recipe, cflags=[*recipe.cflags, "-mfloat-abi=hard"]))
        specs = architecture.library[0].removeprefix("--specs=")
        if Path(architecture.compiler.run(f"-print-file-name={specs}").strip()).is_absolute():
            return _build(recipe, library=True)
        if _NEEDS_A_LIBRARY.search(str(error)):
            raise ToolError(
                f"{error}. This signer needs a C library: run `apt-get install "
                f"{architecture.library_package}`"
            ) from None
        raise


def _build(recipe: Recipe, library: bool) -> bytes:
    folder, soc, architecture = recipe.folder, regmap.source_folder("firmware") / "soc", recipe.architecture
    header, gcc = regmap.c_header(vars(regmap.MAP)), partial(_gcc, architecture.compiler, folder)
    common = [
        *recipe.flags,
        *(architecture.library if library else _BARE),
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
    machine = [flag for flag in recipe.cflags if recipe.core and flag.startswith("-m")]
    users = [*common, *(f"-I{path}" for path in recipe.include), *recipe.cflags, *lines]
    ours = [*common, *machine, "-fno-builtin", _NO_CALLS, f"-I{soc}", *lines]
    start = ["cores/runtime.c"] if recipe.core else ["start.S", "main.c"]
    runtime = [RUNTIME / name for name in (*start, "system.c" if library else "bare/string.c")]
    code, built = ([each for each in recipe.sources if Path(each).suffix in kind] for kind in (CODE, BUILT))

    def link(out: Path) -> None:
        (out / "soc_map.h").write_text(header)
        jobs = [[*users, *own.get(path, ()), path] for path in code] + [
            [*ours, f"-I{out}", path] for path in runtime
        ]
        objects = [out / f"{number}.o" for number in range(len(jobs))]
        list(pool.map(lambda job, to: gcc(*job, "-c", "-o", to), jobs, objects))
        gcc(
            # RISC-V's libraries are built for few sets of extensions, and this one suits every core.
            *(("-march=rv32im", *RISCV.abi) if architecture is RISCV else (*recipe.flags, *machine)),
            *("-nostartfiles", "-Wl,--gc-sections", f"-Wl,--defsym=HEAP_BYTES={recipe.heap * library}"),
            *_placement(recipe),
            *map(str, ("-o", out / "firmware.elf", "-Wl,--start-group", *objects[: len(code)], *built)),
            *map(str, (*objects[len(code) :], "-Wl,--end-group")),
            *(architecture.library if library else ("-nostdlib", "-lgcc")),
        )
        for path in objects:
            path.unlink()

    def text(path: str) -> bytes:
        """The file with all that it includes. The preprocessor passes over plain assembly."""
        return (gcc(*users, "-E", path) if path in code else b"") + (folder / path).read_bytes()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        texts = dict(zip(code + built, pool.map(text, code + built), strict=True))
        # The compiler would turn the loop of a user's own memcpy into a call of memcpy.
        own = {path: [_NO_CALLS] for path in code if recipe.core and _DEFINES_MEMCPY.search(texts[path])}
        lab = hash_files(RUNTIME, RUNTIME.rglob("*.*")), hash_files(soc, [soc / "soc.h"]), header, ours
        digests = [hashlib.sha256(each).hexdigest() for each in texts.values()]
        inputs = (recipe, users, own, digests, lab, architecture.compiler.version())
        return (cached("signer", inputs, link) / "firmware.elf").read_bytes()


def _placement(recipe: Recipe) -> list[str]:
    """The linker's flags for where the program lies, and for what it keeps."""
    if not recipe.core:
        return [f"-T{RUNTIME / 'link.ld'}", f"-Wl,--defsym=MAILBOX_BASE={regmap.MAP.MAILBOX_BASE}"]
    code, data = recipe.addresses
    return [
        f"-Wl,--defsym=CODE_BASE={code},--defsym=DATA_BASE={data},--entry={code},-z,noexecstack",
        f"-T{RUNTIME / 'cores/link.ld'}",
        *(f"-Wl,--undefined={name}" for name in recipe.kept),
    ]


def _gcc(compiler: Tool, folder: Path, *arguments: str | Path) -> bytes:
    done = subprocess.run(
        [compiler.path(), *arguments, "-fdiagnostics-color=never"],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C", "PWD": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:
        raise ToolError(_cause(done.stderr.decode(errors="replace")))
    return done.stdout


def prototype(function: str) -> str:
    found = re.search(rf"^\w.*\b{function}\([^)]*\)", (RUNTIME / "slhlab.h").read_text(), re.MULTILINE)
    assert found
    return " ".join(found[0].split())


def _cause(output: str) -> str:
    """The first error, with the user's file and line, and without our own paths."""
    if found := re.search(r"undefined reference to `(slhlab_load_key|slhlab_sign)'", output):
        return f"none of the sources defines `{prototype(found[1])}`"
    if found := re.search(
        r"(?m)^(?:\S*/ld: ?)?(.+?): (file (format )?not recognized|error adding symbols)", output
    ):
        return f"the signer does not build: {found[1]} is damaged, or was not built for this core"
    pattern = r"^.*(\b[Ee]rror:|undefined reference|multiple definition).*$"
    found = re.search(pattern, output, re.MULTILINE)
    line = found[0] if found else output.strip().rpartition("\n")[2]
    line = re.sub(r"\S*(/ld|\.o):(\(\S+\):)? ?| \[-Werror.*\]|(?<!\S)(\./)+", "", line)
    return f"the signer does not build: {line}"
