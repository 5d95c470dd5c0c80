"""What two slow commands printed, kept so that a notebook need not wait for them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slhlab._files import to_json, write_bytes
from slhlab._stored import read_record
from slhlab.errors import InputError
from slhlab.slhdsa import STANDARD_SETS
from slhlab.targets.lookup import find_target
from slhlab.targets.soc.design import TARGETS
from slhlab.targets.soc.synthesis import CONFIGURATIONS

_FOLDER = Path(__file__).parent
_FORMAT_VERSION = 1

COMMANDS = {"synth": "slhlab synth --all --json", "hardware": "slhlab bench --only hardware --full --json"}
# The list in each output, and what is read from its entries.
_ROWS = {
    "synth": ("configurations", {"configuration", "luts", "flip_flops", "slowest", "yosys"}),
    "hardware": (
        "hardware",
        {"target", "params", "operation", "cycles", "hash_calls", "stack_bytes", "firmware_bytes"},
    ),
}


@dataclass(frozen=True)
class StoredOutput:
    command: str
    rows: list[dict[str, Any]]
    current: bool
    """Whether the sources are still those that it was stored with."""


def _is_current(name: str, sources: dict[str, str]) -> bool:
    return set(find_target("masked").other_sources(sources)) <= ({"firmware"} if name == "synth" else set())


def _rows(name: str, output: Any) -> list[dict[str, Any]]:
    key, needed = _ROWS[name]
    rows = output[key]
    if not isinstance(rows, list) or not rows or not all(needed <= row.keys() for row in rows):
        raise ValueError
    return rows


def _command(name: str, rows: list[dict[str, Any]]) -> str:
    """The command that prints just these rows, which may be fewer than all."""

    def options(flag: str, key: str, default: Iterable[str]) -> str:
        found = dict.fromkeys(row[key] for row in rows)
        return "" if set(found) == set(default) else "".join(f" {flag} {value}" for value in found)

    if name == "synth":
        everything = not options("--target", "configuration", CONFIGURATIONS)
        return (
            f"slhlab synth{' --all' if everything else options('--target', 'configuration', TARGETS)} --json"
        )
    sets = options("--params", "params", (params.name for params in STANDARD_SETS)) or " --full"
    return f"slhlab bench --only hardware{sets}{options('--target', 'target', ('accel', 'masked'))} --json"


def store_output(name: str, printed: bytes) -> StoredOutput:
    """Keep what `COMMANDS[name]`, or the same for fewer rows, has printed, with the hashes that it gave."""
    try:
        output = json.loads(printed)
        command, sources = _command(name, _rows(name, output)), dict(output.pop("sources"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"this is not the output of `{COMMANDS[name]}`") from None
    record = {"format_version": _FORMAT_VERSION, "command": command, "sources": sources}
    write_bytes(_FOLDER / f"{name}.json", (to_json(record | {"output": output}) + "\n").encode())
    return load_output(name)


def load_output(name: str) -> StoredOutput:
    with read_record(_FOLDER / f"{name}.json", "is damaged: install slhlab again", _FORMAT_VERSION) as record:
        rows = _rows(name, record["output"])
        return StoredOutput(record["command"], rows, _is_current(name, record["sources"]))
