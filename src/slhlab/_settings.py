"""Settings as users type and save them, and as results store them."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec

from slhlab._files import to_json
from slhlab._text import decode
from slhlab.errors import InputError

Choice = TypeVar("Choice")

_LARGEST_FILE = 1 << 20
_MOST_DOTS = 100  # in a line: tomllib's time and memory grow with the square of a dotted key's parts
_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    Path: "a file's name",
    str: "text",
}

RENAMED_SOURCES: dict[str, str] = {
    # rtl_sha256, without and with dual
    "a9bfacae6119fdcd14d166982adb8eeba3e75ff47be9ae049614a37750831ea7": (
        "2a32e4a5b7d0d312b2e354ddeac516bfb46383b018b7daa72113755b2d2f7329"
    ),
    "ae3cbeeb9d7bb247d4f980c394c04ef7b271cbfb9b018f576d0bfa1c150fa544": (
        "4b158854f86ee7b16c549b861e62ec666fc0fef0a0498f41cab5715bad62f5ce"
    ),
    # Likewise for the stored results of masked, whose RAM was worded differently
    "6323aa7890886e9bc160ba69a2df99967251e7eba3a9b2bb1ae9733dcbf0c099": (
        "92044761c15955bd9777c372a2e9e5b996b652714fcdcf56f3b077ee11cebde9"
    ),
    # The identities of the bitstreams of cpu and accel
    "fa9967e95d8c82d13b0cd1bfcab90ef4": "1faff08ab565238eeb5765a6cd319b4f",
    "0b1731517f503ee16468f2f8acb13aa7": "c4ecf7e553403fafda94bf0035deff5f",
}
"""The hashes of released sources, and those of today's sources, which make exactly the same traces.

Sets, checkpoints and results carry the hashes of rtl/ and firmware/, and any edit changes those. If an edit
leaves every trace as it was, map the released hash to the new one here, so that users' runs still resume and
their bitstreams are still accepted. If it changes only `masked`, update `_ALIKE_UNMASKED` in
targets/soc/design.py. Otherwise remove the entries of both.
"""


def choose(what: str, name: Choice, choices: Iterable[Choice]) -> Choice:
    if name not in (known := list(choices)):
        raise InputError(f"unknown {what} {name!r}: choose from {', '.join(map(str, known))}")
    return name


def parse_span(text: str | range, what: str, stepped: bool = False) -> range:
    """Read A:B, which runs from A up to but not including B, or one number; if `stepped`, A:B:STEP too."""
    if isinstance(text, range):
        text = f"{text.start}:{text.stop}"
    parts = [part.strip().replace("_", "") for part in text.split(":")]
    if len(parts) > 2 + stepped or not all(re.fullmatch("[0-9]{1,18}", part) for part in parts):
        raise InputError(f"{what} must be given as A:B{' or A:B:STEP' * stepped}, not {text!r}")
    start, stop, step = [*map(int, parts), *(int(parts[0]) + 1, 1)[len(parts) - 1 :]]
    if start >= stop or not step:
        raise InputError(f"{what}: {text.strip()} is empty, since its end must come after its start")
    return range(start, stop, step)


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        raw = file.read(_LARGEST_FILE + 1)
    if len(raw) > _LARGEST_FILE:
        raise InputError(f"{path} is too large to be a TOML file of settings: the limit is 1 MiB")
    text = decode(raw)
    for number, line in enumerate(text.split("\n"), 1):
        if not line.lstrip().startswith("#") and len(re.findall(r"\.[^.]", line)) > _MOST_DOTS:
            raise InputError(f"{path}: line {number} has more than {_MOST_DOTS} dots; break it up")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def typed(written: Mapping[str, Any], kind: type, where: object, folder: Path = Path()) -> dict[str, Any]:
    """Check a table against the fields of a dataclass, and return arguments for it.

    Names may have dashes and capitals, numbers may be in quotes, and paths count from `folder`.
    """

    def path(_: type, value: Any) -> Path:
        if not (isinstance(value, str) and value.strip()) or "\0" in value:
            raise TypeError
        return (folder / os.path.expanduser(value.strip())).absolute()

    hints, found = get_type_hints(kind), {}
    for spelt, value in written.items():
        name = spelt.strip().lower().replace("-", "_")
        if name not in hints:
            near = difflib.get_close_matches(name[:100], hints, 1)
            hint = f"did you mean {near[0]}?" if near else f"the settings are {', '.join(hints)}"
            raise InputError(f"{where}: unknown setting {spelt[:100]!r}; {hint.replace('_', '-')}")
        if name in found:
            raise InputError(f"{where}: {spelt} is given twice")
        try:
            found[name] = msgspec.convert(value, hints[name], strict=False, dec_hook=path)
        except msgspec.ValidationError as error:
            kinds = [each for each in get_args(hints[name]) or [hints[name]] if each is not type(None)]
            plain = "list" not in str(hints[name]) and "dict" not in str(hints[name]) and kinds[0] in _WANTED
            cause = f"must be {_WANTED[kinds[0]]}, not {value!r:.100}" if plain else f"is wrong: {error}"
            raise InputError(f"{where}: {spelt} {cause}") from None
    return found


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """How the settings of a run differ from stored ones. What only one side has differs too."""

    def today(value: object) -> object:
        return RENAMED_SOURCES.get(value, value) if isinstance(value, str) else value

    wanted, found = json.loads(to_json(dict(wanted))), []
    for name in {**stored, **wanted}:
        before, now = stored.get(name), wanted.get(name)
        if isinstance(before, dict) and isinstance(now, dict):
            found += [f"{name}.{each}" for each in differences(before, now)]
        elif today(before) != today(now):
            found.append(f"{name} was {before}, now {now}")
    return found
