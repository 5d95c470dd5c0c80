"""Experiments as the command line and TOML files spell them."""

import os
import re
import sys
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slhlab import slhdsa
from slhlab._text import decode
from slhlab.campaign.workers import Execution
from slhlab.capture import Experiment
from slhlab.capture.bench.settings import Bench, typed_settings
from slhlab.errors import InputError

_TEXT, _WHOLE, _NUMBER = ((str,), "text in quotes"), ((int,), "a whole number"), ((int, float), "a number")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(["target", "params", "window", "fixed_key", "schedule", "backend", "scheduler"], _TEXT),
    **dict.fromkeys(["key", "rtl", "firmware", "leakage"], _TEXT),
    **dict.fromkeys(["traces", "seed", "workers"], _WHOLE),
    "noise": _NUMBER,
    "bench": ((dict,), "a table"),
    "masks": ((str, bool), '"on" or "off"'),
}
_PATHS = ("key", "rtl", "firmware")
_LARGEST_FILE = 1 << 20


def load_experiment(file: str | Path | None = None, **options: Any) -> tuple[Experiment, Execution]:
    """Read an experiment from a TOML file. Options that are not None replace the file's."""
    written = _checked(Path(file), _read(Path(file))) if file else {}
    bench = typed_settings(written.pop("bench", {}), Path(file or "").parent, str(file))
    given = written | {k: v for k, v in options.items() if v is not None}
    if "target" not in given:
        raise InputError(
            f"{file} names no target" if file else "name a target with --target, or a file to read"
        )
    for name in ("target", "schedule", "backend", "masks"):
        if isinstance(given.get(name), str):
            given[name] = given[name].strip().lower()
    if isinstance(given.get("masks"), str):
        if given["masks"] not in ("on", "off"):
            raise InputError(f"masks must be on or off, not {given['masks']!r}")
        given["masks"] = given["masks"] == "on"
    if "key" in given:
        given["key"] = slhdsa.read_secret_key(Path(given["key"]), given.get("params"))
    for name in given.keys() & {"rtl", "firmware"}:
        given[name] = Path(given[name]).absolute()  # workers may have another working directory
    if given.get("backend") == "cw305" or "bench" in given:
        given["bench"] = load_bench(given.get("bench", ()), bench)
    execution = Execution(given.pop("workers", None), given.pop("scheduler", None))
    return Experiment(**given), execution


def load_bench(words: Sequence[str], earlier: Mapping[str, Any] | None = None) -> Bench:
    """Each word is NAME=VALUE or a TOML file of settings. Later ones replace earlier ones."""
    settings = dict(earlier or {})
    for word in words:
        if found := re.fullmatch(r"([A-Za-z_-]+)=(.*)", word):
            settings |= typed_settings({found[1]: found[2]}, Path(), "--bench")
        else:
            settings |= typed_settings(_read(Path(word)), Path(word).parent, word)
    return Bench(**settings)


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        raw = file.read(_LARGEST_FILE + 1)
    if len(raw) > _LARGEST_FILE:
        raise InputError(f"{path} is too large to be a TOML file of settings")
    try:
        table = tomllib.loads(decode(raw))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return table


def _checked(path: Path, table: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for written, value in table.items():
        name = written.replace("-", "_")
        if name not in _TYPES:
            known = ", ".join(sorted(_TYPES)).replace("_", "-")
            raise InputError(f"{path}: unknown setting {written!r}; the settings are {known}")
        if name in options:
            raise InputError(f"{path}: {written} is given twice")
        types, wanted = _TYPES[name]
        if types == (int,) and isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)  # traces = 1e5
        if type(value) not in types:
            raise InputError(f"{path}: {written} must be {wanted}, not {value!r}")
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise InputError(f"{path}: {written} is too large")
        options[name] = path.parent / os.path.expanduser(value) if name in _PATHS else value
    return options
