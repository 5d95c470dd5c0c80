"""From the name or the file that the user gave to a Target. Only this module knows every kind."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import slhlab.targets.board.target
import slhlab.targets.firmware.table
import slhlab.targets.rtl.target  # noqa: F401 (importing a kind makes it known)
from slhlab._settings import choose, read_toml
from slhlab.errors import InputError
from slhlab.targets.circuit import Circuit
from slhlab.targets.soc.synthesis import CONFIGURATIONS, SocCircuit
from slhlab.targets.soc.target import SocTarget
from slhlab.targets.target import Target

BUILT_IN = SocTarget.names
CIRCUITS = tuple(CONFIGURATIONS)


def _kinds(base: type[Target] = Target) -> Iterator[type[Target]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


def is_file(target: object) -> bool:
    return isinstance(target, Path) or (isinstance(target, str) and target.strip().lower().endswith(".toml"))


def is_target_file(table: dict[str, object]) -> bool:
    """Whether the contents of a TOML file describe a target."""
    return any(isinstance(table.get(kind.table), dict) for kind in _kinds() if kind.table)


def find_target(target: Target | str | Path, rtl: Path | None = None, firmware: Path | None = None) -> Target:
    """`target` is a name, or the path of a target file. `rtl` and `firmware` replace built-in sources."""
    if not (isinstance(target, Target) or is_file(target)):
        name, named = str(target).strip().lower(), {name: kind for kind in _kinds() for name in kind.names}
        if name not in named:
            raise InputError(
                f"unknown target {name!r}: choose from {', '.join(named)}, or give a target file, NAME.toml"
            )
        return named[name].named(name, rtl, firmware)
    if rtl or firmware:
        raise InputError("rtl and firmware replace the built-in sources: name yours in the target file")
    return (
        target if isinstance(target, Target) else replace(_read(Path(target)), file=Path(target).absolute())
    )


def find_circuit(name: str, rtl: Path | None = None) -> Circuit:
    """That of a target file, or one of `CIRCUITS`."""
    return find_target(name, rtl).get(Circuit) if is_file(name) else SocCircuit(name, rtl)


def _read(path: Path) -> Target:
    written = {key.strip().lower(): value for key, value in read_toml(path).items()}
    name = written.pop("name", path.stem)
    if not (isinstance(name, str) and name.strip()):
        raise InputError(f"{path}: name must be text in quotes, not {name!r}")
    kinds = {kind.table: kind for kind in _kinds() if kind.table}
    for key in written:
        choose(f"key in {path}:", key, ["name", *kinds])
    if len(written) != 1 or not isinstance(table := next(iter(written.values())), dict):
        raise InputError(f"{path} must have exactly one of the tables {', '.join(f'[{k}]' for k in kinds)}")
    return kinds[next(iter(written))].from_file(path.absolute(), name.strip(), table)
