"""Delays and loads from a Liberty file, for a netlist of its cells or for plain gates."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import InputError
from slhlab.sim.gates.netlist import KINDS, MUX, NOT, Netlist
from slhlab.sim.liberty_file import Group, fold_function, read_library

_STEPS_IN_A_GATE = 8  # the time resolution: the quickest gate takes so many steps
_WEIGHT_OF_A_PIN = 2  # the lightest that the netlist has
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


def _truth_table(function: str, inputs: Sequence[str]) -> int:
    values = {"0": 0, "1": 255} | dict(zip(inputs, (_A, _B, _S), strict=False))
    operators = {"|": operator.or_, "&": operator.and_, "^": operator.xor}
    table: int = fold_function(
        function, lambda name: values[name], lambda value: ~value, lambda sign, a, b: operators[sign](a, b)
    )
    return table & 255


class LibraryCell:
    """Its pins count alike, and so do rising and falling edges. The input slope is the table's steepest.

    Attributes:
        ns: The unit of its delays.
        table: The number of inputs and the truth table, of a plain gate.
    """

    def __init__(self, group: Group, templates: dict[str, Group], ns: float) -> None:
        pins = [
            replace(pin, simple=wide.simple | pin.simple) if wide is not group else pin
            for wide in (group, *group.each("bus", "bundle"))
            for pin in wide.each("pin")
        ]
        inputs, outputs = ([p for p in pins if p.text("direction") == side] for side in ("input", "output"))
        self.area = sum(group.numbers("area"))
        self.pin_load = fmean([sum(pin.numbers("capacitance")) for pin in inputs] or [0])
        self.is_storage = any(group.each("ff", "ff_bank", "latch", "latch_bank", "statetable"))
        self.kind, self.ns, self.table = -1, ns, (0, 0)
        if (
            len(outputs) == 1
            and 0 < len(inputs) <= 3
            and outputs[0].text("function")
            and not outputs[0].text("three_state")
        ):
            with suppress(KeyError):  # its function names a state
                self.table = (
                    len(inputs),
                    _truth_table(outputs[0].text("function"), [pin.name for pin in inputs]),
                )
            fitting = [kind for kind, tables in enumerate(_FUNCTIONS) if self.table[1] in tables]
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


def timed_cells(library: Group) -> dict[str, LibraryCell]:
    """All cells but those whose function or tables make no sense."""
    templates = {group.name: group for group in library.each("lu_table_template")}
    ns = (library.numbers("time_unit") or [1])[0] / (1000 if library.text("time_unit").endswith("ps") else 1)
    cells = {}
    for group in library.each("cell"):
        with suppress(ValueError, RecursionError):
            cells[group.name] = LibraryCell(group, templates, ns)
    return cells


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


def _stand_ins(cells: Sequence[LibraryCell]) -> list[int]:
    """For each of KINDS and then for storage, the first cell that fits, or else the largest of the others.

    ASAP7, for one, has no multiplexer.
    """
    found = [next((i for i, cell in enumerate(cells) if cell.kind == kind), -1) for kind in range(len(KINDS))]
    storage = next((i for i, cell in enumerate(cells) if cell.is_storage), -1)
    return [max(found) if index < 0 else index for index in (*found, storage)]


def loads_and_delays(netlist: Netlist, paths: Sequence[Path]) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """A weight for each net, from the pins that it drives, and a delay in steps for each gate.

    A gate that is no cell of the library stands for the smallest cell with its function.
    """
    by_name, path = timed_cells(read_library(paths)), paths[0]
    cells = sorted(by_name.values(), key=lambda cell: cell.area)
    if missing := [name for name in netlist.cell_types if name not in by_name]:
        raise InputError(f"{path} has no cell {missing[0]} with a function and tables that can be read")
    *plain, storage = _stand_ins(cells)
    if min(plain) < 0:
        raise InputError(f"{path} has no cell that is one plain gate, such as an inverter")
    cell_of = np.r_[np.full(netlist.n_sources, storage), np.array(plain)[netlist.gates[:, 0]]]
    types, instance = netlist.cells.T
    own = np.array([cells.index(by_name[name]) for name in netlist.cell_types], int)
    cell_of[types >= 0] = own[types[types >= 0]]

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
    used = pin_loads[np.unique(cell_of)]  # an antenna diode, for one, has a far lighter pin
    if not (used > 0).any() or (len(delays) and not (delays > 0).any()):
        raise InputError(f"{path} gives no capacitances, or no tables of delays")
    weights = np.clip(np.rint(_WEIGHT_OF_A_PIN * loads / used[used > 0].min()), 1, 255) * outer
    steps = np.rint(_STEPS_IN_A_GATE * delays / delays[delays > 0].min(initial=np.inf))
    return weights.astype(np.uint8), steps.astype(np.uint32)
