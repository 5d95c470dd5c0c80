"""Reads Liberty files as vendors write them, and writes one that Yosys and ABC can read."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from slhlab._text import decode
from slhlab.errors import InputError

T = TypeVar("T")

_MOST_BYTES = 1 << 29
_GAP = r"(?:[\s;]++|\\|/\*.*?\*/|//[^\n]*+)*+"
# A simple attribute ends with its line, since some libraries leave out semicolons.
_STATEMENT = re.compile(
    rf"""{_GAP} (?: (?P<end>\}}) | \Z | (?P<name>[\w.]++) \s*+ (?:
        : \s*+ (?P<value>(?:"[^"]*+"|\\\s*?\n|\[[^\]\n]*+\]|/(?![*/])|[^;:\n"{{}}/])*+)
      | \( (?P<arguments>(?:"[^"]*+"|[^")]++)*+) \) {_GAP} (?P<start>\{{)? ))""",
    re.VERBOSE | re.DOTALL,
)
_TABLES = ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
_KEPT = {
    *("library", "lu_table_template", "type", "cell", "pin", "pg_pin", "bus", "bundle", "timing", *_TABLES),
    *("ff", "ff_bank", "latch", "latch_bank", "statetable"),
}
_UNITS = ("time_unit", "capacitive_load_unit")


def _plain(text: str) -> str:
    return " ".join(text.replace('"', " ").replace("\\", " ").split())


@dataclass
class Group:
    """`simple` attributes have a colon, and `complex` ones have brackets. Both are kept as written."""

    kind: str
    names: list[str]
    simple: dict[str, str] = field(default_factory=dict)
    complex: dict[str, str] = field(default_factory=dict)
    groups: list["Group"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.names[0]

    def each(self, *kinds: str) -> Iterator["Group"]:
        return (group for group in self.groups if group.kind in kinds)

    def text(self, key: str) -> str:
        return _plain(self.simple.get(key) or self.complex.get(key, ""))

    def numbers(self, key: str) -> list[float]:
        return [float(each) for each in re.findall(r"[-+]?\.?\d[.\d]*(?:e[-+]?\d+)?", self.text(key), re.I)]

    def written(self) -> str:
        lines = [f"{self.kind} ({', '.join(self.names)}) {{"]
        for key in self.simple:
            value = self.text(key)
            lines.append(f"{key} : {value};" if re.fullmatch(r"[\w.]+", value) else f'{key} : "{value}";')
        lines += [f"{key} ({value});" for key, value in self.complex.items()]
        return "\n".join([*lines, *(group.written() for group in self.groups), "}"])


def _parse(path: Path) -> list[Group]:
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=file) if is_packed else file).read(_MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the Liberty file {path} cannot be read: {error}") from None
    if len(data) > _MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of 512 MiB for a Liberty file")
    text, stack, at = decode(data), [Group("", [""])], 0
    while (found := _STATEMENT.match(text, at)) and found.lastindex and (stack[1:] or not found["end"]):
        at, name = found.end(), found["name"]
        if found["end"]:
            stack.pop()
        elif found["start"]:
            stack.append(Group(name, [_plain(each) for each in found["arguments"].split(",")]))
            stack[-2].groups += stack[-1:] if name in _KEPT else []
        elif found["value"] is None:
            stack[-1].complex[name] = found["arguments"]
        else:
            stack[-1].simple[name] = found["value"]
    if not found or found.lastindex:
        line = text.count("\n", 0, re.compile(_GAP, re.DOTALL).match(text, at).end()) + 1  # type: ignore[union-attr]
        raise InputError(f"{path} cannot be read as a Liberty file: line {line:,} is no attribute or group")
    if stack[1:] or not any(stack[0].each("library")):
        cause = f"it ends within {stack[-1].kind} ({stack[-1].name})" if stack[1:] else "it has no library"
        raise InputError(f"{path} cannot be read as a Liberty file: {cause}")
    return [*stack[0].each("library")]


def read_library(paths: Sequence[Path]) -> Group:
    """One library with the cells of all these files, which may be in gzip. The first of a name counts."""
    (_, whole), *others = [(path, library) for path in paths for library in _parse(path)]
    for number, (path, library) in enumerate(others):
        if any(library.text(key).replace(" ", "") != whole.text(key).replace(" ", "") for key in _UNITS):
            raise InputError(f"{path} has other units of time or capacitance than {paths[0]}")
        known, pending = {cell.name for cell in whole.each("cell")}, [library]
        while pending:
            pending += (group := pending.pop()).groups
            if group.kind in ("lu_table_template", *_TABLES) and group.name != "scalar":
                group.names = [f"{group.name}_{number}"]
        whole.groups += [each for each in library.groups if each.kind != "cell" or each.name not in known]
    return whole


def fold_function(
    function: str, leaf: Callable[[str], T], invert: Callable[[T], T], combine: Callable[[str, T, T], T]
) -> T:
    """Work out a Liberty function. `combine` gets one of | & ^, and a function that is none is a ValueError.

    Operators bind in this order: ' and !, then ^, then & (or nothing), then |.
    """
    tokens = ["", *re.findall(r"\w+(?:\[\d+\])?|\S", function.replace("+", "|").replace("*", "&"))[::-1]]

    def operand() -> T:
        if (token := tokens.pop()) == "!":
            return invert(operand())
        if not re.match(r"[\w(]", token):
            raise ValueError(f"the function {function!r} lacks an operand")
        value = term("|&^") if token == "(" else leaf(token)
        if token == "(" and tokens.pop() != ")":
            raise ValueError(f"the function {function!r} lacks a closing bracket")
        while tokens[-1] == "'":
            value = invert(value)
            tokens.pop()
        return value

    def term(operators: str) -> T:
        if not operators:
            return operand()
        value, operator = term(operators[1:]), operators[0]
        while tokens[-1] == operator or (operator == "&" and re.match(r"[\w(!]", tokens[-1])):
            if tokens[-1] == operator:
                tokens.pop()
            value = combine(operator, value, term(operators[1:]))
        return value

    value = term("|&^")
    if tokens[1:]:
        raise ValueError(f"the function {function!r} has a stray {tokens[-1]}")
    return value
