"""Delays and loads from a Liberty file, for a netlist of its cells or for plain gates."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from slhlab._text import decode
from slhlab.errors import InputError
from slhlab.sim.gates.netlist import KINDS, MUX, NOT, Netlist

_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|\\\s*\n|("[^"]*"|[(){};]|[^\s(){};:,"\\]+|:)', re.DOTALL)
_MOST_BYTES = 1 << 29
_STEPS_IN_A_GATE = 8  # the time resolution: the quickest gate takes so many steps
_WEIGHT_OF_A_PIN = 2  # the lightest
_A, _B, _S = 0xAA, 0xCC, 0xF0
_FUNCTIONS = (
    {~_A & 255},
    {_A & _B},
    {_A | _B},
    {_A ^ _B},
    {~(_A ^ _B) & 255},
    {s & b | ~s & a for a, b, s in ((_A, _B, _S), (_A, _S, _B), (_B, _S, _A))},
)
"""The truth tables of each of KINDS."""


@dataclass
class _Group:
    kind: str
    name: str
    values: dict[str, list[str]] = field(default_factory=dict)
    groups: list["_Group"] = field(default_factory=list)

    def each(self, *kinds: str) -> Iterator["_Group"]:
        return (group for group in self.groups if group.kind in kinds)

    def text(self, key: str) -> str:
        return " ".join(self.values.get(key, ()))

    def numbers(self, key: str) -> list[float]:
        return [float(number) for number in re.findall(r"[-+.\de]+", self.text(key), re.I)]


def _parse(text: str) -> _Group:
    stack, words, kind = [_Group("", "")], list[str](), ""
    for token in filter(None, _TOKEN.findall(text)):
        if token == "(":
            kind = words[-1]
        elif token == "{":
            stack.append(_Group(kind, words[-1]))
            stack[-2].groups.append(stack[-1])
        elif token in ";}" and words:
            stack[-1].values[words[0]] = words[1:]
        if token == "}":
            stack.pop()
        if token in ("{", "}", ";"):
            words = []
        elif token not in ("(", ")", ":"):
            words.append(token.strip('"'))
    (library,) = stack[0].each("library")
    return library


def _truth_table(function: str, inputs: list[str]) -> int:
    """Liberty's operators bind in this order: ' and !, then ^, then & (or nothing), then |."""
    tokens, values = re.findall(r"\w+|\S", function)[::-1], dict(zip(inputs, (_A, _B, _S), strict=False))

    def term(level: int) -> int:
        if level == 3:
            token = tokens.pop()
            value = ~term(3) if token == "!" else term(0) if token == "(" else values.get(token, 0)
            if token == "(":
                tokens.pop()
            return ~value if tokens[-1:] == ["'"] and tokens.pop() else value
        value = term(level + 1)
        while tokens and (tokens[-1] in ("|+", "&*", "^")[level] or (level == 1 and tokens[-1] not in "|+)")):
            if tokens[-1] in "|+&*^":
                tokens.pop()
            other = term(level + 1)
            value = (value | other, value & other, value ^ other)[level]
        return value

    return term(0) & 255


class LibraryCell:
    """Its pins count alike, and so do rising and falling edges. The input slope is the table's steepest.

    Attributes:
        ns: The unit of its delays.
        table: The number of inputs and the truth table, of a plain gate.
    """

    def __init__(self, group: _Group, templates: dict[str, _Group], ns: float) -> None:
        pins = [*group.each("pin")]
        inputs, outputs = ([p for p in pins if p.text("direction") == side] for side in ("input", "output"))
        self.area = sum(group.numbers("area"))
        self.pin_load = fmean([sum(pin.numbers("capacitance")) for pin in inputs] or [0])
        self.is_storage = any(group.each("ff", "latch"))
        self.kind, self.ns, self.table = -1, ns, (0, 0)
        if (
            len(outputs) == 1
            and 0 < len(inputs) <= 3
            and outputs[0].text("function")
            and not outputs[0].text("three_state")
        ):
            table = _truth_table(outputs[0].text("function"), [pin.name for pin in inputs])
            self.table = len(inputs), table
            fitting = [kind for kind, tables in enumerate(_FUNCTIONS) if table in tables]
            self.kind = next(
                (k for k in fitting if len(inputs) == (1 if k == NOT else 3 if k == MUX else 2)), -1
            )
        self._curves = []
        for arc in (
            t
            for pin in outputs
            for timing in pin.each("timing")
            for t in timing.each("cell_rise", "cell_fall")
        ):
            template = templates.get(arc.name, arc)
            axes = [arc.numbers(key) or template.numbers(key) or [0] for key in ("index_1", "index_2")]
            values = np.reshape(arc.numbers("values"), [*map(len, axes)])
            by_load = "capacitance" in template.text("variable_1")
            self._curves.append((axes[0], values[:, 0]) if by_load else (axes[1], values[0]))

    def delay(self, loads: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(
            np.mean([np.interp(loads, *curve) for curve in self._curves] or [0 * loads], axis=0)
        )


def read_cells(path: Path) -> dict[str, LibraryCell]:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of 512 MiB for a Liberty file")
    try:
        library = _parse(decode(path.read_bytes()))
        templates = {group.name: group for group in library.each("lu_table_template")}
        unit = library.text("time_unit") or "1ns"
        ns = float(unit[:-2]) / (1000 if unit.endswith("ps") else 1)
        return {group.name: LibraryCell(group, templates, ns) for group in library.each("cell")}
    except (ValueError, IndexError, RecursionError):
        raise InputError(f"{path} cannot be read as a Liberty file") from None


def outer_nets(netlist: Netlist) -> NDArray[np.bool_]:
    """All nets but those within a library's cell."""
    instance, outer = netlist.cells[:, 1], netlist.cells[:, 1] < 0
    readers, nets = _connections(netlist)
    outer[nets[instance[readers] != instance[nets]]] = True
    outer[[net for nets, _ in netlist.ports.values() for net in nets]] = True
    return outer


def _connections(netlist: Netlist) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each gate or bit of storage, beside each net that it reads."""
    readers = np.r_[
        np.arange(netlist.n_sources, netlist.n_nets).repeat(3), 2 + np.arange(len(netlist.storage)).repeat(4)
    ]
    nets = np.r_[netlist.gates[:, 1:].ravel(), netlist.storage[:, :4].ravel()].astype(np.intp)
    return readers[nets > 1], nets[nets > 1]


def loads_and_delays(netlist: Netlist, path: Path) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """A weight for each net, from the pins that it drives, and a delay in steps for each gate.

    A gate that is no cell of the library stands for the smallest cell with its function.
    """
    by_name = read_cells(path)
    cells = sorted(by_name.values(), key=lambda cell: cell.area)
    if missing := [name for name in netlist.cell_types if name not in by_name]:
        raise InputError(f"{path} has no cell {missing[0]}")
    plain = [next((i for i, cell in enumerate(cells) if cell.kind == kind), -1) for kind in range(len(KINDS))]
    cell_of = np.full(
        netlist.n_nets, next((i for i, cell in enumerate(cells) if cell.is_storage), plain[NOT])
    )
    cell_of[netlist.n_sources :] = np.array(plain)[netlist.gates[:, 0]]
    types, instance = netlist.cells.T
    cell_of[types >= 0] = np.array([cells.index(by_name[name]) for name in netlist.cell_types], int)[
        types[types >= 0]
    ]
    if len(lacking := np.flatnonzero(cell_of[netlist.n_sources :] < 0)):
        raise InputError(f"{path} has no cell that is one {KINDS[netlist.gates[lacking[0], 0]]} gate")

    readers, nets = _connections(netlist)
    # A cell's pin is one load, however many of the gates within read it.
    owners = np.where(instance[readers] < 0, -1 - readers, instance[readers])
    once = np.unique(np.stack([owners, nets]), axis=1, return_index=True)[1]
    once = once[(instance[readers[once]] != instance[nets[once]]) | (instance[nets[once]] < 0)]
    pin_loads = np.array([cell.pin_load for cell in cells])
    loads = np.bincount(nets[once], pin_loads[cell_of[readers[once]]], netlist.n_nets)
    delays, outer = np.zeros(netlist.n_nets), outer_nets(netlist)
    for index in np.unique(cell_of):
        delays[cell_of == index] = cells[index].delay(loads[cell_of == index])
    delays = (delays * outer)[netlist.n_sources :]
    if not (pin_loads > 0).any() or (len(delays) and not (delays > 0).any()):
        raise InputError(f"{path} gives no capacitances, or no tables of delays")
    weights = np.clip(np.rint(_WEIGHT_OF_A_PIN * loads / pin_loads[pin_loads > 0].min()), 1, 255) * outer
    steps = np.rint(_STEPS_IN_A_GATE * delays / delays[delays > 0].min(initial=np.inf))
    return weights.astype(np.uint8), steps.astype(np.uint32)
