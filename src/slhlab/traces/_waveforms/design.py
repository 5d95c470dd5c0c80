"""The signals that a waveform declares, and finding one by its name."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from slhlab.errors import InputError
from slhlab.traces._base import listing

MAX_DECLARED_BYTES = 256 << 20  # for the declarations, and again for all dotted names
_RANGE = re.compile(r"(.+)\[(-?\d{1,9}):(-?\d{1,9})\]")
_BIT = re.compile(r"(.+)\[(-?\d{1,9})\]")
_CLOCK = re.compile(r"cl(oc)?k[^.]*$", re.IGNORECASE)
_LEFT_OUT = re.compile(
    r"(\S+?):? (?:is |was )?(?:not (?:handled|dumped|traced|supported)|unsupported|skipped|omitted)\b", re.I
)
_MOST_COMPARED = 20_000  # names, for a suggestion


class Pick(NamedTuple):
    """A signal, and one of its bits counted from the right, or -1 for its whole value."""

    signal: int
    bit: int


@dataclass
class Design:
    """Signals are numbered as they first appear. One may have several names, and reals and text have width 0.

    A vector that was dumped bit by bit stays so. Joining its bits would count twice each one that is also
    a signal of its own.
    """

    widths: list[int] = field(default_factory=list)
    reals: set[int] = field(default_factory=set)
    left_out: list[str] = field(default_factory=list)
    _declared: list[tuple[str, int]] = field(default_factory=list)
    _scopes: list[str] = field(default_factory=lambda: [""])
    _name_bytes: int = 0

    def enter(self, name: str) -> None:
        self._scopes.append(self._path(f"{name}." if name else ""))

    def leave(self) -> None:
        if len(self._scopes) > 1:
            self._scopes.pop()

    def remark(self, comment: str) -> None:
        """Takes note of a signal that the simulator could not dump, as GHDL does of records and arrays."""
        if found := _LEFT_OUT.search(comment[:1000]):
            self.left_out.append(self._path(found[1]))

    def left_out_of(self, scope: str | None) -> list[str]:
        inside = (f"{scope}.", f"{scope}[")
        return [name for name in self.left_out if scope in (None, name) or name.startswith(inside)]

    def declare(self, name: str, signal: int, width: int, real: bool) -> None:
        if not 0 <= width < 1 << 32:
            raise ValueError(f"{name} has the width {width}")
        if signal == len(self.widths):
            self.widths.append(0)
        if real:
            self.reals.add(signal)
        else:
            self.widths[signal] = max(self.widths[signal], width)
        self._declared.append((self._path(name.replace(" [", "[")), signal))

    def _path(self, name: str) -> str:
        self._name_bytes += len(path := self._scopes[-1] + name)
        if self._name_bytes > MAX_DECLARED_BYTES:
            raise ValueError("its names take more than the limit of 256 MiB")
        return path

    @cached_property
    def names(self) -> dict[str, int]:
        """A name keeps its range only where that tells it from another, and is numbered if nothing does."""
        declared = list(dict.fromkeys(self._declared))
        plain = [found[1] if (found := _RANGE.fullmatch(name)) else name for name, _ in declared]
        uses, names = Counter(plain), dict[str, int]()
        for short, (name, signal) in zip(plain, declared, strict=True):
            name = short if uses[short] == 1 else name
            names[f"{name}#{signal}" if name in names else name] = signal
        return names

    def within(self, scope: str | None, where: Path) -> dict[int, list[str]]:
        """The names in the scope of each signal that has any."""
        found: dict[int, list[str]] = {}
        inside = (f"{scope}.", f"{scope}[")
        for name, signal in self.names.items():
            if scope is None or name == scope or name.startswith(inside):
                found.setdefault(signal, []).append(name)
        if scope is not None and not found:
            scopes = {name.rpartition(".")[0] for name in self.names}
            scopes |= {name[:at] for name in scopes for at, mark in enumerate(name) if mark == "."}
            raise InputError(f"{where} has no scope {scope!r}{_nearest(scope, scopes - {''})}")
        return found

    def find(self, name: str) -> Pick | None:
        """By its dotted path, with or without its range; or one bit of a vector, as in top.gpio[3]."""
        name = name.strip().replace(" [", "[")
        if (
            signal := self.names.get(name, dict(self._declared).get(name) if "[" in name else None)
        ) is not None:
            return Pick(signal, -1)
        if (asked := _BIT.fullmatch(name)) is None:
            return None
        for declared, signal in self._declared:
            if declared.startswith(asked[1]):
                found = _RANGE.fullmatch(declared)
                base, left, right = found.groups() if found else (declared, self.widths[signal] - 1, 0)
                low, high = sorted((int(left), int(right)))
                if base == asked[1] and self.widths[signal] and low <= int(asked[2]) <= high:
                    return Pick(signal, abs(int(asked[2]) - int(right)))
        return None

    def one_bit(self, name: str, option: str, where: Path) -> Pick:
        if (pick := self.find(name)) is None:
            raise InputError(f"{where} has no signal {name!r} for {option}{self.nearest(name)}")
        if pick.bit < 0 and (width := self.widths[pick.signal]) != 1:
            kind = f"has {width} bits: name one, as in {name}[0]" if width else "is a real or text, not a bit"
            raise InputError(f"{where}: {option} {name} {kind}")
        return Pick(pick.signal, max(0, pick.bit))

    def nearest(self, name: str) -> str:
        return _nearest(name, self.names)

    def likely_clocks(self) -> list[str]:
        found = [name for name, signal in self.names.items() if self.widths[signal] == 1]
        return sorted(filter(_CLOCK.search, found), key=_depth)[:3]


def _depth(name: str) -> tuple[int, int, str]:
    return name.count("."), len(name), name


def _nearest(wanted: str, known: Iterable[str]) -> str:
    """The end of a message. A name that lacks only its path, or has slashes or another case, comes first."""
    names = sorted(known, key=_depth)
    plain = re.sub("/", ".", wanted[:200]).strip(".").casefold()
    leaf = plain.rpartition(".")[2]
    found = [name for name in names if f".{name.casefold()}".endswith(f".{plain}")]
    short = [name for name in names[:_MOST_COMPARED] if len(name) <= 200]
    found = found or difflib.get_close_matches(plain, short, cutoff=0.7)
    if not found:
        leaves = {name.rpartition(".")[2].casefold(): name for name in reversed(short)}
        found = [leaves[each] for each in difflib.get_close_matches(leaf, leaves)]
    if found:
        return f": did you mean {' or '.join(found[:3])}?"
    return f": it has {listing(names, 6) or 'none'}"
