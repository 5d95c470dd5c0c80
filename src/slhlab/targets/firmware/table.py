"""The [firmware] table of a target file."""

import glob
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from slhlab._settings import choose, typed
from slhlab.errors import InputError, ToolError
from slhlab.sim.cores.elf import MOST_FILE_BYTES, Elf
from slhlab.sim.cores.image import PAGE
from slhlab.sim.cores.models import CORES, Core
from slhlab.slhdsa import Params, get_params
from slhlab.slhdsa.params import FIPS_205, SPHINCS_3_1
from slhlab.targets.firmware import system
from slhlab.targets.firmware.build import BUILT, CODE, FUNCTIONS, Recipe, build, prototype
from slhlab.targets.firmware.core import CoreFirmware
from slhlab.targets.firmware.soc import SocFirmware
from slhlab.targets.firmware.soc_machine import check_size
from slhlab.targets.firmware.system import Peripheral, System
from slhlab.targets.program import Compiled
from slhlab.targets.soc.regmap import MAP
from slhlab.targets.target import Target

_SOC = "soc"
_SOC_HEAP, _AMPLE = 16_384, 1 << 20
_CORES_ALONE = ("elf", "stack", "key_shares", "derivation", "accepts", "peripherals")
_OTHER_NAMES = {"cortex-m0+": "cortex-m0", "cortex-m0plus": "cortex-m0", "cortex-m4f": "cortex-m4"}
_MOST_SIGNATURE = 1 << 20


@dataclass(frozen=True)
class _Table:
    params: str
    core: str = _SOC
    sources: list[str] | str = field(default_factory=list)
    elf: str | None = None
    include: list[str] | str = field(default_factory=list)
    cflags: list[str] | str = field(default_factory=list)
    standard: str | None = None
    prf: str | None = None
    heap: int | None = None
    stack: int = _AMPLE
    key_shares: int = 1
    derivation: str = FIPS_205
    accepts: int | str = 1
    peripherals: list[dict[str, Any]] | dict[str, Any] = field(default_factory=list)


@dataclass(frozen=True)
class _Model:
    sources: list[str] | str
    address: int | str
    size: int | str = PAGE


class FirmwareFile(Target):
    """Reads the table, and gives the target of its core."""

    table = "firmware"

    @classmethod
    def from_file(cls, path: Path, name: str, table: dict[str, Any]) -> Target:
        given = typed(table, _Table, where := f"{path} [firmware]")
        needed = ("params",) if given.get("elf") else ("sources", "params")
        if missing := [key for key in needed if not given.get(key)]:
            raise InputError(f"{where} lacks {' and '.join(missing)}")
        written, spelt = _Table(**given), "-".join(given.get("core", _SOC).lower().replace("_", " ").split())
        core = CORES.get(choose(f"core in {where}:", _OTHER_NAMES.get(spelt, spelt), [_SOC, *CORES]))
        recipe, prf = (
            _recipe(written, core, path.parent.resolve(), where),
            (written.prf or "").strip() or None,
        )
        if not core and (key := next((key for key in _CORES_ALONE if key in given), None)):
            raise InputError(
                f"{where}: {key} needs an instruction-set core: set core to one of {', '.join(CORES)}"
            )
        if written.elf and written.sources:
            raise InputError(f"{where} has both sources and elf: keep one")
        program = (
            _linked(recipe, written.elf, where) if written.elf else Compiled(build(recipe), recipe.folder)
        )
        if prf:
            program.require(prf)
        version = "" if written.elf else recipe.architecture.compiler.version()
        line = (
            " ".join([version, *recipe.flags, *recipe.cflags]) if version else "yours, for a linked program"
        )
        common = name, program, _params(written, core, where), prf, version, line
        if not core:
            check_size(program)
            return SocFirmware(*common)
        _check_functions(program, written.elf)
        derivation = choose(f"derivation in {where}:", written.derivation.strip().lower(), (FIPS_205, "own"))
        accepts = _number(written.accepts, "accepts", range(-(1 << 31), 1 << 32), where) % (1 << 32)
        return CoreFirmware(
            *common, _system(written, recipe, program, where), derivation == FIPS_205, accepts
        )


def _recipe(written: _Table, core: Core | None, folder: Path, where: str) -> Recipe:
    most = system.MOST_BYTES if core else MAP.MAILBOX_BASE
    heap = (_AMPLE if core else _SOC_HEAP) if written.heap is None else written.heap
    if not 0 <= heap <= most:
        raise InputError(f"{where}: heap must be from 0 to {most:,} bytes")
    include = _paths(folder, written.include, f"{where}: include", Path.is_dir)
    cflags = written.cflags.split() if isinstance(written.cflags, str) else written.cflags
    if any("\0" in flag for flag in cflags):
        raise InputError(f"{where}: cflags holds a NUL character")
    arm = [flag for flag in cflags if flag.startswith(("-mcpu=cortex", "-mthumb", "-march=arm"))]
    if arm and not (core and core.architecture.code_bit):
        raise InputError(f'{where}: {arm[0]} is for Arm: choose its core, as in core = "cortex-m4"')
    sources = _sources(folder, written.sources, where)
    return Recipe(folder, sources, include, cflags, _params(written, core, where).n, heap, core)


def _sources(folder: Path, patterns: list[str] | str, where: str) -> list[str]:
    sources = _paths(folder, patterns, f"{where}: sources", Path.is_file)
    if others := [each for each in sources if Path(each).suffix not in (*CODE, *BUILT, ".h")]:
        remedies = {".rs": ": build Rust as a static library, and name that", ".elf": ": name it with elf ="}
        remedy = remedies.get(Path(others[0]).suffix, "")
        raise InputError(
            f"{where}: {others[0]} is neither C, assembly, an object nor a static library{remedy}"
        )
    return [each for each in sources if not each.endswith(".h")]


def _linked(recipe: Recipe, pattern: str, where: str) -> Compiled:
    first, *more = _paths(recipe.folder, pattern, f"{where}: elf", Path.is_file)
    if more:
        raise InputError(f"{where}: elf matches both {first} and {more[0]}")
    if (path := recipe.folder / first).stat().st_size > MOST_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_FILE_BYTES >> 20} MiB")
    program, architecture = Compiled(path.read_bytes(), recipe.folder), recipe.architecture
    vars(program)["elf"] = elf = Elf.read(program.raw, path)
    if elf.machine != architecture.machine:
        raise InputError(
            f"{path} is built for {elf.machine.removeprefix('EM_')}, and the core is {architecture.title}"
        )
    for name in FUNCTIONS:
        if (entry := elf.address(name)) is not None and entry % 2 != architecture.code_bit:
            raise InputError(
                f"{path}: {name} is no function that a {recipe.core and recipe.core.name} can call"
            )
    return program


def _check_functions(program: Compiled, linked: str | None) -> None:
    has = {name for name in FUNCTIONS if program.elf.address(name) is not None}
    signing = {"slhlab_load_key", "slhlab_sign"}
    if has & signing or not has:
        for name in sorted(signing - has, reverse=True):
            kept = f". If the linker drops it, link with -Wl,--undefined={name}" if linked else ""
            lacking = f"{linked} does not define" if linked else "none of the sources defines"
            raise ToolError(f"{lacking} `{prototype(name)}`{'' if has else ', or slhlab_verify'}{kept}")


def _system(written: _Table, recipe: Recipe, program: Compiled, where: str) -> System:
    tables = [written.peripherals] if isinstance(written.peripherals, dict) else written.peripherals
    if len(tables) > system.MOST_PERIPHERALS:
        raise InputError(f"{where} has more than {system.MOST_PERIPHERALS} peripherals")
    stack = _number(written.stack, "stack", range(PAGE, system.MOST_BYTES + 1), where) // 16 * 16
    shares = _number(written.key_shares, "key_shares", range(1, system.MOST_SHARES + 1), where)
    taken = [
        range(each.address // PAGE * PAGE, -(-each.stop // PAGE) * PAGE) for each in program.elf.segments
    ]
    models = []
    for table in tables:
        given = typed(table, _Model, own := f"{where}: a peripheral")
        if missing := [key for key in ("sources", "address") if key not in given]:
            raise InputError(f"{own} lacks {' and '.join(missing)}")
        address = _number((model := _Model(**given)).address, "address", range(1 << 32), own)
        span = range(address, address + _number(model.size, "size", range(1, (1 << 32) - address + 1), own))
        if any(each.start < span.stop and span.start < each.stop for each in taken):
            raise InputError(f"{own} at {address:#x} overlaps the program's memory or another peripheral")
        taken.append(span)
        models.append((span, _sources(recipe.folder, model.sources, own)))
    base, peripherals = system.free_base(taken), []
    for number, (span, sources) in enumerate(models):
        start, kept = base + system.MODELS + number * system.MODEL_BYTES, system.MODEL_FUNCTIONS
        cflags = [flag for flag in recipe.cflags if flag.startswith("-D")]
        model_recipe = replace(
            recipe, sources=sources, cflags=cflags, heap=0, kept=kept, addresses=(start, start)
        )
        peripherals.append(Peripheral(span.start, len(span), built := Compiled(build(model_recipe))))
        for name in (name for name in kept if built.elf.address(name) is None):
            raise ToolError(
                f"the model of the peripheral at {span.start:#x} does not define `{prototype(name)}`"
            )
    assert recipe.core
    params, spare = _params(written, recipe.core, where), recipe.heap if written.elf else 0
    return System(recipe.core, program, params, base, stack, spare, shares, tuple(peripherals))


def _number(written: int | str, key: str, valid: range, where: str) -> int:
    """Text may be hexadecimal too."""
    try:
        if (value := int(written, 0) if isinstance(written, str) else written) in valid:
            return value
    except ValueError:
        pass
    raise InputError(
        f"{where}: {key} must be a number from {valid.start:,} to {valid.stop - 1:,}, not {written!r:.50}"
    )


def _params(written: _Table, core: Core | None, where: str) -> Params:
    params = get_params(written.params)
    if written.standard is not None:
        scheme = choose(f"standard in {where}:", written.standard.strip().lower(), (FIPS_205, SPHINCS_3_1))
        if params.scheme not in (FIPS_205, scheme):
            raise InputError(f"{where}: {params.name} is not a set of {scheme}")
        params = replace(params, scheme=scheme)
    if params.sig_bytes > (room := _MOST_SIGNATURE if core else MAP.LIMIT_SIGNATURE):
        raise InputError(
            f"{where}: {params.label} has signatures of {params.sig_bytes:,} bytes, "
            f"and the lab has room for {room:,}"
        )
    return params


def _paths(
    folder: Path, patterns: list[str] | str, where: str, is_right: Callable[[Path], bool]
) -> list[str]:
    """As the compiler is to be given them, each once."""
    found: dict[Path, str] = {}
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        text = str(Path(pattern.strip().replace("\\", "/").replace("\0", "?")).expanduser())
        names = (
            [text] if (folder / text).exists() else sorted(glob.glob(text, root_dir=folder, recursive=True))
        )
        if not (names := [name for name in names if is_right(folder / name)]):
            raise InputError(f"{where}: nothing in {folder} matches {pattern!r}")
        for name in names:
            found.setdefault((folder / name).resolve(), f"./{name}" if name[0] in "-@" else name)
    return list(found.values())
