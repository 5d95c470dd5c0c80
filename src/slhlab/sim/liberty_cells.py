"""The cells of a Liberty file as Verilog modules, which Verilator and Yosys both read."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from slhlab.sim import liberty_file
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.liberty_file import Group, fold_function, read_library

LIBRARY = "liberty_cells.v"
"""The generated file that holds the cells."""

_MOST_COLUMNS = 12  # of a state table
_ZERO, _ONE = "1'b0", "1'b1"


class CellModels(NamedTuple):
    """`unknown` says for each cell that is not understood why. Its module is empty, and must not be used."""

    verilog: str
    unknown: dict[str, str]


def _escaped(name: str) -> str:
    base, bracket, index = name.partition("[")
    return f"\\{base} {bracket}{index}"


def _not(value: str) -> str:
    return value[1:] if value.startswith("~") else f"~{value}"


def _formula(table: Sequence[bool | None], names: Sequence[str]) -> str:
    """The first name is the top bit of the table's index. None stands for either value."""
    if len(values := {*table} - {None}) < 2:
        return _ONE if True in values else _ZERO
    low, high = table[: len(table) // 2], table[len(table) // 2 :]
    if all({a, b} != {False, True} for a, b in zip(low, high, strict=True)):
        return _formula([b if a is None else a for a, b in zip(low, high, strict=True)], names[1:])
    at_0, at_1 = _formula(low, names[1:]), _formula(high, names[1:])
    plain = {(_ZERO, _ONE): names[0], (_ONE, _ZERO): _not(names[0])}
    return plain.get((at_0, at_1), f"({names[0]} ? {at_1} : {at_0})")


class _StateTable:
    """Its columns are the inputs, and then the nodes. The first row that fits counts."""

    def __init__(self, group: Group) -> None:
        self.inputs, self.nodes = (names.split() for names in group.names)
        self.rows, n_columns = list[list[str]](), len(self.inputs) + len(self.nodes)
        for row in filter(str.strip, group.text("table").split(",")):
            if len(entries := row.replace(":", " ").split()) != n_columns + len(self.nodes):
                raise ValueError(f"the row {row.strip()!r} does not fit its state table")
            self.rows += [[each.split("/")[side] for each in entries] for side in (0, -1)]
        edges = {(at, each) for row in self.rows for at, each in enumerate(row) if each in ("R", "F")}
        known = {"L", "H", "-", "N", "X", *(f"{no}{each}" for _, each in edges for no in ("", "~"))}
        if (
            len(edges) > 1
            or n_columns > _MOST_COLUMNS
            or not known >= {each for row in self.rows for each in row}
        ):
            raise ValueError("its state table has several clocks, too many columns or an unknown entry")
        self.edge = next(iter(edges), None)

    def next(self, node: int, levels: Sequence[bool], at_the_edge: bool) -> bool:
        """What the table leaves unknown keeps its value."""
        for row in self.rows:
            fitting = ({"-", "LH"[level], *("RF" if at_the_edge else ("~R", "~F"))} for level in levels)
            if all(entry in fits for entry, fits in zip(row, fitting, strict=False)):
                return {"L": False, "H": True}.get(row[len(levels) + node], levels[len(self.inputs) + node])
        return levels[len(self.inputs) + node]


class _Cell:
    """Writes one module. What it does not understand is a ValueError."""

    def __init__(self, cell: Group, types: dict[str, Group]) -> None:
        self._cell, self._lines = cell, list[str]()
        self._wide: dict[str, list[str]] = {}  # the members of each bus and bundle
        self._pins: dict[str, tuple[Group, int]] = {}  # each with its place in its bus or bundle
        self._ports: dict[str, str] = {}
        self._stored: set[str] = set()
        for group in cell.each("pin", "bundle", "bus"):
            self._add_pins(group, types | {each.name: each for each in cell.each("type")})
        self._supplies = {pin.name: "power" in pin.text("pg_type") for pin in cell.each("pg_pin")}
        self._ports |= dict.fromkeys(self._supplies, "input")

    def _add_pins(self, group: Group, types: dict[str, Group]) -> None:
        members, bits = group.names, ""
        if group.kind == "bundle":
            members = self._wide[group.name] = group.text("members").replace(",", " ").split()
        elif group.kind == "bus":
            shape = types.get(group.text("bus_type"), group)
            left, right = (int(sum(shape.numbers(key))) for key in ("bit_from", "bit_to"))
            indices = range(min(left, right), max(left, right) + 1)
            members, bits = [f"{group.name}[{index}]" for index in indices], f" [{left}:{right}]"
            self._wide[group.name] = members
        own = {name: pin.simple for pin in group.each("pin") for name in pin.names}
        for place, name in enumerate(members):
            pin = replace(
                group, simple=group.simple | own.get(name, next(iter(own.values()), {}) if bits else {})
            )
            self._pins[name] = pin, place if group.kind != "pin" else 0
            if (direction := pin.text("direction")) != "internal":
                drives = direction == "output" or (direction == "inout" and pin.text("function"))
                port, *index = re.split(r"[\[:\]]", name)  # a bus may also come as loose pins
                ends = [*map(int, re.findall(r"\d+", " ".join([*index, self._ports.get(port, "")])))]
                loose = f" [{max(ends)}:{min(ends)}]" if ends else ""
                self._ports[port] = (direction if drives else "input") + (bits or loose)

    def module(self, with_a_body: bool) -> str:
        for name, (pin, place) in self._pins.items() if with_a_body else ():
            if self._ports.get(name.partition("[")[0], "").startswith(("output", "inout")):
                value, floats = self._driven(name), pin.text("three_state")
                value = f"{self._function(floats, place)} ? 1'bz : {value}" if floats else value
                self._lines.append(f"assign {_escaped(name)} = {value};")
        ports = ", ".join(f"{direction} {_escaped(name)}" for name, direction in self._ports.items())
        body = sorted(self._lines, key=lambda line: not line.startswith("reg")) if with_a_body else []
        return "\n".join([f"module {_escaped(self._cell.name)}({ports});", *body, "endmodule\n"])

    def _driven(self, name: str) -> str:
        pin, place = self._pins[name]
        if pin.text("input_map"):
            raise ValueError(f"its pin {name} has an input_map")
        if function := pin.text("function") or pin.text("state_function"):
            return self._function(function, place)
        if state := self._state(pin.text("internal_node"), place):
            return state
        raise ValueError(f"its pin {name} states no function")

    def _function(self, text: str, place: int) -> str:
        def leaf(name: str) -> str:
            name = self._wide[name][place] if name in self._wide else name
            if name in ("0", "1") or name in self._supplies:
                return _ONE if self._supplies.get(name, name == "1") else _ZERO
            if self._ports.get(name.partition("[")[0], "").startswith(("input", "inout")):
                return _escaped(name)
            if value := self._state(name, place) or (name in self._pins and self._driven(name)):
                return value
            raise ValueError(f"the function {text!r} names {name}, which is no pin or state")

        return fold_function(text, leaf, _not, lambda operator, a, b: f"({a} {operator} {b})")

    def _state(self, name: str, place: int) -> str:
        """The value of a state variable, or nothing. Its register is written out when it is first needed."""
        for group in self._cell.each("ff", "ff_bank", "latch", "latch_bank"):
            if name in group.names[:2]:
                own = f"{group.name}_{place}" if "bank" in group.kind else group.name
                stored = self._register(own, lambda q: self._storage(group, q, place))  # noqa: B023
                return stored if name == group.name else self._inverse(group, stored, place)
        for table in map(_StateTable, self._cell.each("statetable")):
            if name in table.nodes:
                return self._register(name, lambda q: self._tabled(table, table.nodes.index(name), q))  # noqa: B023
        return ""

    def _register(self, name: str, write: Callable[[str], None]) -> str:
        stored = _escaped(f"{name}_state" if name in self._ports else name)
        if stored not in self._stored:
            self._stored.add(stored)
            self._lines.append(f"reg {stored};")
            write(stored)
        return stored

    def _inverse(self, group: Group, stored: str, place: int) -> str:
        """While clear and preset are both active, the two outputs may be the same."""
        both = group.text("clear_preset_var2")
        if not (group.text("clear") and group.text("preset")) or both not in ("L", "H"):
            return _not(stored)
        active = self._function(f"({group.text('clear')}) & ({group.text('preset')})", place)
        return f"({_not(stored)} | {active})" if both == "H" else f"({_not(stored)} & {_not(active)})"

    def _storage(self, group: Group, stored: str, place: int) -> None:
        def function(key: str) -> str:
            return self._function(group.text(key), place) if group.text(key) else _ZERO

        if group.text("clocked_on_also") or group.text("enable_also"):
            raise ValueError("it has a second clock")
        forced = [(function("clear"), _ZERO), (function("preset"), _ONE)]
        forced = forced[::-1] if group.text("clear_preset_var1") == "H" else forced
        if group.kind.startswith("ff"):
            self._flip_flop(stored, function("clocked_on"), function("next_state"), forced)
        else:
            self._latch(stored, [*forced, (function("enable"), function("data_in"))])

    def _tabled(self, table: _StateTable, node: int, stored: str) -> None:
        own = len(table.inputs) + node
        used = [
            at
            for at in range(own - node + len(table.nodes))
            if at == own or {r[at] for r in table.rows} != {"-"}
        ]
        names = [self._function([*table.inputs, *table.nodes][at], 0) for at in used]
        loaded, clocked = list[bool | None](), list[bool | None]()
        for chosen in product((False, True), repeat=len(used)):
            given = dict(zip(used, chosen, strict=True))
            levels = [given.get(at, False) for at in range(own - node + len(table.nodes))]
            from_0, from_1 = (
                table.next(node, [*levels[:own], state, *levels[own + 1 :]], False) for state in (False, True)
            )
            if from_0 > from_1:
                raise ValueError("its state table oscillates")
            loaded.append(from_0 if from_0 == from_1 else None)
            clocked.append(table.next(node, levels, True) if loaded[-1] is None else None)
        if table.edge is None:
            enable = _formula([each is not None for each in loaded], names)
            return self._latch(stored, [(enable, _formula(loaded, names))])
        clock = names[used.index(table.edge[0])]
        forced = [
            (_formula([each is bit for each in loaded], names), (_ZERO, _ONE)[bit]) for bit in (False, True)
        ]
        return self._flip_flop(
            stored, clock if table.edge[1] == "R" else _not(clock), _formula(clocked, names), forced
        )

    def _flip_flop(self, stored: str, clock: str, data: str, forced: list[tuple[str, str]]) -> None:
        """`forced` has conditions and the values that they force, the stronger first."""
        if clock == _ZERO:
            raise ValueError("its flip-flop has no clock")
        forced = [each for each in forced if each[0] != _ZERO]
        if forced[1:]:  # so that the weaker has an edge when the stronger ends
            forced[1] = f"({forced[1][0]} & {_not(forced[0][0])})", forced[1][1]
        clock, *resets = map(self._named, [clock, *(condition for condition, _ in forced)])
        edges = (f"negedge {each[1:]}" if each[0] == "~" else f"posedge {each}" for each in (clock, *resets))
        ways = (
            f"if ({when}) {stored} <= {value}; else " for when, (_, value) in zip(resets, forced, strict=True)
        )
        self._lines.append(f"always @({' or '.join(edges)}) {''.join(ways)}{stored} <= {data};")

    def _named(self, value: str) -> str:
        """Only a name can have an edge."""
        if re.fullmatch(r"~?\\\S+ ", value):
            return value
        self._lines.append(f"wire {(name := f'edge_{len(self._lines)}')} = {value};")
        return name

    def _latch(self, stored: str, ways: list[tuple[str, str]]) -> None:
        """Each way is a condition and a value, the strongest first."""
        if not (ways := [each for each in ways if each[0] != _ZERO]):
            raise ValueError("its latch has no enable")
        value = "".join(f"{when} ? {value} : " for when, value in ways[:-1]) + ways[-1][1]
        self._lines.append(f"always @* if ({' | '.join(when for when, _ in ways)}) {stored} = {value};")


def cell_models(paths: Sequence[Path], sources: Sequence[Path] = ()) -> CellModels:
    """A cell that is not understood gives way to a module of its name in `sources`."""

    def build(out: Path) -> None:
        library, modules, unknown = read_library(paths), {}, {}
        types = {each.name: each for each in library.each("type")}
        for group in library.each("cell"):
            names = [
                name for each in (group, *group.groups) for name in each.names if each.kind != "statetable"
            ]
            if not all(re.fullmatch(r"[\w$.\[:\]-]+", name) for name in names):
                continue  # no netlist could name it
            cell = _Cell(group, types)
            try:
                modules[group.name] = cell.module(True)
            except (ValueError, IndexError, RecursionError) as error:
                unknown[group.name] = str(error) if isinstance(error, ValueError) else "its pins do not fit"
                modules[group.name] = cell.module(False)
        (out / "cells.json").write_text(json.dumps([modules, unknown]))

    key = [hash_files(path.parent, [path]) for path in (*paths, Path(__file__), Path(liberty_file.__file__))]
    modules, unknown = json.loads((cached("cells", key, build) / "cells.json").read_text())
    texts = (path.read_text("latin-1") for path in sources)
    for name in unknown.keys() & {name for text in texts for name in re.findall(r"\bmodule\s+(\w+)", text)}:
        del modules[name], unknown[name]
    return CellModels("".join(modules.values()), unknown)
