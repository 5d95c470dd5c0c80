"""A netlist of two-input gates and multiplexers, which keeps the structure that the RTL was written in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Nets = NDArray[np.uint32]

KINDS = ("NOT", "AND", "OR", "XOR", "XNOR", "MUX")
NOT, AND, OR, XOR, XNOR, MUX = range(6)
_ARRAYS = ("gates", "storage", "named", "places", "cells")


@dataclass(frozen=True)
class Netlist:
    """Nets 0 and 1 are constants. Sources follow: storage, inputs, and what memories give. Then come gates.

    Attributes:
        gates: Rows of kind, a, b and s, each after its inputs. A multiplexer gives b where s is 1.
        storage: For each flip-flop or latch, rows of clock, d, load, value, and its bit at power-up. It takes
            d at the clock's rising edge, and value while load is 1.
        ports: Each one's nets, and whether it is an input.
        memories: Large arrays, whose bits are no nets. Each has a `name`, `width`, `size`, `offset` and
            `initial` bits; `reads` of address and data; and `writes` of clock, address, data and enable.
        named: For each net, its index into `names` or -1, and its bit or -1.
        places: For each net, its index into `lines`.
        cells: For each net, its index into `cell_types` or -1, and the instance's number.
    """

    top: str
    n_sources: int
    gates: Nets
    storage: Nets
    ports: dict[str, tuple[list[int], bool]]
    memories: list[dict[str, Any]]
    names: list[str]
    named: NDArray[np.int32]
    lines: list[str]
    places: NDArray[np.int32]
    cell_types: list[str]
    cells: NDArray[np.int32]
    yosys: str

    def save(self, folder: Path) -> None:
        rest = {name: value for name, value in vars(self).items() if name not in _ARRAYS}
        (folder / "netlist.json").write_text(json.dumps(rest))
        np.savez(folder / "netlist.npz", **{name: getattr(self, name) for name in _ARRAYS})

    @classmethod
    def load(cls, folder: Path) -> "Netlist":
        with np.load(folder / "netlist.npz") as arrays:
            return cls(**json.loads((folder / "netlist.json").read_text()), **arrays)

    @property
    def n_nets(self) -> int:
        return self.n_sources + len(self.gates)

    @cached_property
    def registers(self) -> dict[str, list[int]]:
        """The nets of each register, or of each entry of an array, from its lowest bit."""
        found: dict[str, list[int]] = {}
        for net in sorted(range(2, 2 + len(self.storage)), key=lambda net: self.named[net, 1]):
            found.setdefault(self.wire(net), []).append(net)
        return found

    @cached_property
    def sinks(self) -> dict[int, str]:
        """The nets at which logic ends, each with what it goes into."""
        found = {net: name for name, (nets, is_input) in self.ports.items() if not is_input for net in nets}
        for memory in self.memories:
            pins = [read[0] for read in memory["reads"]] + [
                nets for each in memory["writes"] for nets in each
            ]
            found |= {net: memory["name"] for nets in pins for net in nets}
        for index, row in enumerate(self.storage[:, :4].tolist()):
            found |= dict.fromkeys(row, self.name(2 + index))
        return {net: found[net] for net in sorted(found) if net > 1}

    def wire(self, net: int) -> str:
        return self.names[self.named[net, 0]] if self.named[net, 0] >= 0 else ""

    def line(self, net: int) -> str:
        return self.lines[int(self.places[net])]

    def name(self, net: int) -> str:
        """A net that the RTL does not name is called after its gate."""
        if wire := self.wire(net):
            return f"{wire}[{self.named[net, 1]}]" if self.named[net, 1] >= 0 else wire
        return f"{KINDS[self.gates[net - self.n_sources, 0]] if net >= self.n_sources else 'register'} {net}"

    def cone(self, nets: Sequence[int]) -> list[int]:
        """In order, these nets and all that reach them without passing a source."""
        found, pending = set(nets), list(nets)
        while pending:
            if (net := pending.pop()) >= self.n_sources:
                pending += (new := set(self.gates[net - self.n_sources, 1:].tolist()) - found)
                found |= new
        return sorted(found - {0, 1})

    def meeting(self, sources: Sequence[int], sink: int) -> list[int]:
        """In order, the nets up to `sink` that all these reach."""
        seen = {net: 1 << number for number, net in enumerate(set(sources))}
        everything = (1 << len(seen)) - 1
        for net in self.cone([sink]):
            if net >= self.n_sources and net not in seen:
                a, b, s = (seen.get(each, 0) for each in self.gates[net - self.n_sources, 1:].tolist())
                seen[net] = a | b | s
        return [net for net in sorted(seen) if seen[net] == everything] or [sink]
