"""From what the user typed after --target to a Target."""

import importlib
import pkgutil
from collections.abc import Iterator
from pathlib import Path

from slhlab import targets
from slhlab._settings import choose, read_toml
from slhlab.errors import InputError
from slhlab.targets.target import Target


def _kinds(base: type[Target] = Target) -> Iterator[type[Target]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


def is_file(target: object) -> bool:
    return isinstance(target, Path) or (isinstance(target, str) and target.strip().lower().endswith(".toml"))


def find_target(target: Target | str | Path, rtl: Path | None = None, firmware: Path | None = None) -> Target:
    """`target` is a name, or the path of a target file. `rtl` and `firmware` replace built-in sources."""
    for module in pkgutil.iter_modules(targets.__path__):
        importlib.import_module(f"{targets.__name__}.{module.name}{'.target' * module.ispkg}")
    if not (isinstance(target, Target) or is_file(target)):
        named = {name: kind for kind in _kinds() for name in kind.names}
        return named[choose("target", str(target), named)].named(str(target), rtl, firmware)
    if rtl or firmware:
        raise InputError("--rtl and --firmware replace the built-in sources: name yours in the target file")
    return target if isinstance(target, Target) else _read(Path(target))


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
