"""Settings as users type and save them."""

import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from slhlab._text import decode
from slhlab.errors import InputError

Choice = TypeVar("Choice")

_LARGEST_FILE = 1 << 20
_MOST_DIGITS = 4000
_MOST_DOTS = 100  # in a line: tomllib's time and memory grow with the square of a dotted key's parts
_WANTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    Path: "a file's name",
    str: "text",
}


def choose(what: str, name: Choice, choices: Iterable[Choice]) -> Choice:
    if name not in (known := list(choices)):
        raise InputError(f"unknown {what} {name!r}: choose from {', '.join(map(str, known))}")
    return name


def choose_near(what: str, name: object, names: Iterable[str]) -> str:
    """Like `choose`, among the many names of a design."""
    if name in (known := list(names)):
        return str(name)
    near = difflib.get_close_matches(str(name)[:100], known, 1)
    hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(known[:20]) or 'none'}"
    raise InputError(f"the design has no {what} {name!r}; {hint}")


def parse_span(text: str | range, what: str, stepped: bool = False) -> range:
    """Read A:B, which runs from A up to but not including B, or one number; if `stepped`, A:B:STEP too."""
    if isinstance(text, range):
        text = f"{text.start}:{text.stop}"
    parts = [part.strip().replace("_", "") for part in text.split(":")]
    if len(parts) > 2 + stepped or not all(re.fullmatch("[0-9]{1,18}", part) for part in parts):
        raise InputError(f"{what} must be given as A:B{' or A:B:STEP' if stepped else ''}, not {text!r}")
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
        repr(table := tomllib.loads(text))  # which refuses a number too long to print
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}{_stray_character(text, str(error))}") from None
    except ValueError:
        raise InputError(f"{path} holds a number of thousands of digits") from None
    return table


def _stray_character(text: str, error: str) -> str:
    """Names what an editor hides at the place of an error, such as a no-break space or a curly quote."""
    if not (place := re.search(r"line (\d+), column (\d+)", error)):
        return ""
    found = text.split("\n")[int(place[1]) - 1].removesuffix("\r")[int(place[2]) - 1 :]
    if found.startswith("\r"):
        return ": save it with LF or CRLF line ends"
    if found.startswith("```"):
        return ": remove the code fence"
    return "" if found[:1].isascii() else f": replace the {unicodedata.name(found[0], 'character').lower()}"


def check_seed(seed: int) -> None:
    if abs(seed) >= 10**_MOST_DIGITS:
        raise InputError(f"a seed may have at most {_MOST_DIGITS:,} digits")


def typed(written: Mapping[str, Any], kind: Any, where: object, folder: Path = Path()) -> dict[str, Any]:
    """Check a table against the fields of a dataclass, and return arguments for it.

    Names may have dashes and capitals, numbers may be in quotes, and paths count from `folder`.
    """

    def path(_: type, value: Any) -> Path:
        if not (isinstance(value, str) and value.strip()) or "\0" in value:
            raise TypeError
        return (folder / os.path.expanduser(value.strip())).absolute()

    hints, found = {each.name: each.metadata.get("written", each.type) for each in fields(kind)}, {}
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
