"""Runs Yosys, and reads the flat netlist that it writes."""

import gzip
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from slhlab.errors import ToolError
from slhlab.sim.cache import cached
from slhlab.sim.hdl import Hdl
from slhlab.sim.synth.yosys import fresh_log, run_logged
from slhlab.sim.tools import YOSYS

ARTIX7 = "synth_xilinx -family xc7 -flatten -nodsp"

Net = int | str  # a string is a constant


@dataclass(frozen=True)
class Cell:
    name: str
    type: str
    inputs: dict[str, list[Net]]
    outputs: dict[str, list[Net]]

    @property
    def clocked(self) -> bool:
        """Whether its outputs change only at a clock edge. Shift registers here have fixed lengths."""
        return self.type.startswith(("FD", "LD", "RAMB", "SRL", "$dff", "$sdff"))

    def paths(self) -> Iterator[tuple[Net, list[Net]]]:
        """Each output, with the inputs that reach it without a clock edge."""
        for port, nets in self.outputs.items():
            for bit, net in enumerate(nets):
                if self.clocked:
                    sources = []
                elif self.type == "CARRY4":
                    ports = self.inputs
                    sources = [
                        *ports["CI"],
                        *ports["CYINIT"],
                        *ports["S"][: bit + 1],
                        *ports["DI"][: bit + 1],
                    ]
                elif self.type.startswith("RAM") and "ADDR" + port[-1] in self.inputs:
                    sources = self.inputs["ADDR" + port[-1]]
                else:
                    sources = [source for nets in self.inputs.values() for source in nets]
                yield net, sources

    def sampled(self) -> list[Net]:
        """The inputs that it takes at a clock edge."""
        stores = self.clocked or self.type.startswith("RAM")
        return [net for nets in self.inputs.values() for net in nets] if stores else []


@dataclass(frozen=True)
class Netlist:
    cells: list[Cell]
    wires: dict[str, list[Net]]
    """By their names in the RTL."""

    @classmethod
    def read(cls, path: Path, top: str) -> "Netlist":
        module = json.loads(gzip.decompress(path.read_bytes()))["modules"][top]
        cells = []
        for name, cell in module["cells"].items():
            if cell["type"] == "$scopeinfo":
                continue
            sides: dict[bool, dict[str, list[Net]]] = {True: {}, False: {}}
            for port, nets in cell["connections"].items():
                sides[cell["port_directions"][port] == "output"][port] = nets
            cells.append(Cell(name, cell["type"], sides[False], sides[True]))
        return cls(cells, {name: w["bits"] for name, w in module["netnames"].items() if not w["hide_name"]})

    def counts(self) -> Counter[str]:
        return Counter(cell.type for cell in self.cells)

    def in_order(self) -> Iterator[tuple[Net, Cell, list[Net]]]:
        """Each driven net with its cell and its sources, after those sources."""
        drivers = {net: (cell, sources) for cell in self.cells for net, sources in cell.paths()}
        try:
            order = list(TopologicalSorter({net: d[1] for net, d in drivers.items()}).static_order())
        except CycleError as error:
            raise ToolError("the netlist has a combinational loop") from error
        return ((net, *drivers[net]) for net in order if net in drivers)

    def register_names(self) -> dict[Net, str]:
        """For each stored bit, the name of its register (`_q`), or else any name that it has."""
        ranked = sorted(self.wires, key=lambda name: (name.endswith("_q"), -len(name)))
        return {net: name for name in ranked for net in self.wires[name]}


def run_yosys(hdl: Hdl, flow: str = ARTIX7, apart: str | None = None, announce: str | None = None) -> Netlist:
    """Put the design through `flow`, a Yosys command that takes `-top`. The result is cached.

    The module `apart` is mapped on its own, so that its cells can be told from the others.
    """
    top, settings = hdl.top, "".join(f" -chparam {name} {value}" for name, value in hdl.parameters.items())

    def build(out: Path) -> None:
        # Copies under plain names, since a Yosys script cannot quote every path.
        sources = out / "sources"
        sources.mkdir()
        for path in hdl.headers():
            shutil.copy(path, sources)
        files = [path.name for path in hdl.write_generated(sources)]
        for index, path in enumerate(hdl.files):
            files.append(f"{index}.sv")
            shutil.copy(path, sources / files[-1])
        script = [
            f"read_verilog -defer -sv {' '.join(files)}",
            f"hierarchy -top {top}{settings}",
            f"rename -top {top}",
            *([f"setattr -mod -set keep_hierarchy 1 *{apart}*"] if apart else []),
            f"{flow} -top {top}",
            "setattr -mod -unset keep_hierarchy",
            "flatten",
            "write_json netlist.json",
        ]
        command, log = [YOSYS.path(), "-Q", "-p", "; ".join(script)], fresh_log(out)
        try:
            run_logged(command, sources, log)
        except ToolError as error:
            raise ToolError(f"yosys failed: {error}. Its log is {log}") from None
        (out / "netlist.json.gz").write_bytes(gzip.compress((sources / "netlist.json").read_bytes(), 1))
        shutil.rmtree(sources)

    inputs = (hdl.fingerprint(), flow, apart, YOSYS.version())
    return Netlist.read(cached("netlist", inputs, build, announce) / "netlist.json.gz", top)
