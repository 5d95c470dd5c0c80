"""Maps a design to the cells of a Liberty file: its area in gate equivalents, and its longest path."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np

from slhlab.errors import InputError
from slhlab.sim.gates.liberty import LibraryCell, timed_cells
from slhlab.sim.hdl import Hdl
from slhlab.sim.liberty_file import Group, read_library
from slhlab.sim.synth.netlist import Net, Netlist
from slhlab.sim.synth.sources import through_yosys

_NAND = 0x77
# ABC's usual mapping, and then buffers for large loads.
_ABC = "+strash;&get,-n;&dch;&nf;&put;buffer,-p,-N,10;topo;upsize;dnsize"


@dataclass(frozen=True)
class CellFigures:
    """`gate_equivalents` is the area over that of the smallest NAND2.

    The path has no wires and no setup time.
    """

    gate_equivalents: int
    cells: int
    longest_ns: float
    start: str
    end: str


def map_to_cells(hdl: Hdl, liberty: Path, folders: Sequence[Path] = (), before: str = "") -> CellFigures:
    """`before` has Yosys commands for the design as it was read. A black box has no area, and ends a path.

    `liberty` is a file, or a folder with the files of one library.
    """
    whole = read_library(sorted(liberty.glob("*.lib*")) or [liberty])
    library = timed_cells(whole)
    whole.groups = [each for each in whole.groups if each.kind != "cell" or _can_be_mapped(each)]
    if not (nand := min((cell.area for cell in library.values() if cell.table == (2, _NAND)), default=0)):
        raise InputError(
            f"{liberty} has no two-input NAND with an area, which is the unit of gate equivalents"
        )
    flow = (
        f"{before}synth -flatten -noabc -top {hdl.top}; rename -wire t:$_*DFF*; dfflibmap -liberty "
        f"cells.lib; abc -liberty cells.lib -script {_ABC}; opt_clean; read_liberty -lib -ignore_miss_func "
        "cells.lib"
    )
    made = through_yosys(
        hdl, folders, flow, f"Mapping {hdl.top} to {liberty.name}", {"cells.lib": whole.written()}
    )
    netlist = Netlist.read(made.netlist, hdl.top)
    if unmapped := [kind for kind in netlist.counts() if kind.startswith("$_")]:
        raise InputError(f"no cell of {liberty} could be used for {unmapped[0]}, which {hdl.top} has")
    used = [library[cell.type] for cell in netlist.cells if cell.type in library]
    return CellFigures(round(sum(cell.area for cell in used) / nand), len(used), *_longest(netlist, library))


def _can_be_mapped(cell: Group) -> bool:
    """Yosys maps to gates and to single flip-flops. Any other cell could only make it refuse the library."""
    kinds = [group.kind for group in cell.groups if group.kind not in ("pin", "pg_pin")]
    return kinds in ([], ["ff"])


def _longest(netlist: Netlist, library: dict[str, LibraryCell]) -> tuple[float, str, str]:
    loads, ends = defaultdict[Net, float](float), list[tuple[Net, str]]()
    names = netlist.register_names()
    drivers: dict[Net, tuple[LibraryCell, list[Net]]] = {}
    for cell in netlist.cells:
        known, inputs = library.get(cell.type), [net for nets in cell.inputs.values() for net in nets]
        outputs = [net for nets in cell.outputs.values() for net in nets]
        if known:
            for net in inputs:
                loads[net] += known.pin_load
            drivers |= dict.fromkeys(outputs, (known, [] if known.is_storage else inputs))
        if not known or known.is_storage:
            name = cell.name.partition("$")[0] or "a memory"  # Yosys has named it after its register
            names |= dict.fromkeys(outputs, name)
            ends += [(net, name) for net in inputs]
    try:
        order = list(TopologicalSorter({net: each[1] for net, each in drivers.items()}).static_order())
    except CycleError:
        raise InputError("the netlist has a combinational loop") from None
    arrival: dict[Net, tuple[float, Net]] = {}
    for net in order:
        known, inputs = drivers.get(net, (None, []))
        time, start = max((arrival[each] for each in inputs), key=lambda each: each[0], default=(0.0, net))
        arrival[net] = time + (float(known.delay(np.array(loads[net])) * known.ns) if known else 0), start
    ends += [(net, "an output") for net in drivers if net not in loads]
    last, end = max(ends, key=lambda each: arrival.get(each[0], (0,))[0], default=("0", ""))
    time, start = arrival.get(last, (0.0, last))
    return round(time, 2), names.get(start, "an input"), end
