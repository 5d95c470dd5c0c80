"""A netlist of two-input gates and multiplexers, which keeps the structure that the RTL was written in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
    """Nets 0 and 1 are constants. Sources follow: storage, inputs, and the nets of memories. Then come gates.

    Attributes:
        gates: Rows of kind, a, b and s, each after its inputs. A multiplexer gives b where s is 1.
        storage: For each flip-flop or latch, rows of clock, d, load, value, and its bit at power-up. It takes
            d at the clock's rising edge, and value while load is 1.
        ports: Each one's nets, and whether it is an input.
        memories: Large arrays. Each has a `name`, `width`, `size`, `offset` and `initial` bits; `reads` of
            address and data; and `writes` of clock, address, data and enable. It may have the numbers of its
            `clocked` reads, whose data goes straight into flip-flops; `columns`, which are nets that take the
            transitions of all cells of a column; and `cells`, each the address and the first net of a word.
        named: For each net, its index into `names` or -1, and its bit or -1.
        places: For each net, its index into `lines`.
        cells: For each net, its index into `cell_types` or -1, and the instance's number.
        hidden: The nets that are out of scope.
        watched: Nets that are probed although nothing reads them, such as what a floating bus holds.
        variables: The nets of each register of the RTL, from its right end. A bit that has none is -1.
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
    hidden: list[int] = field(default_factory=list)
    watched: list[int] = field(default_factory=list)
    variables: dict[str, list[int]] = field(default_factory=dict)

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
        """The storage of each register, or of each entry of an array, from its lowest index."""
        found: dict[str, list[int]] = {}
        for net in sorted(range(2, 2 + len(self.storage)), key=lambda net: self.named[net, 1]):
            found.setdefault(self.wire(net), []).append(net)
        return found

    @cached_property
    def sinks(self) -> dict[int, str]:
        """The nets at which the logic in scope ends, each with what it goes into."""
        found = {net: self.wire(net) for net in (*self.watched, *self._boundary())}
        found |= {net: name for name, (nets, is_input) in self.ports.items() if not is_input for net in nets}
        for memory in self.memories:
            pins = [read[0] for read in memory["reads"]] + [
                nets for each in memory["writes"] for nets in each
            ]
            found |= {net: memory["name"] for nets in pins for net in nets}
        for index, row in enumerate(self.storage[:, :4].tolist()):
            found |= dict.fromkeys(row, self.name(2 + index))
        return {net: found[net] for net in sorted(found.keys() - {0, 1, *self.hidden})}

    @cached_property
    def in_scope(self) -> list[int]:
        """All nets but the constants and the hidden ones."""
        return sorted({*range(2, self.n_nets)} - {*self.hidden})

    def _boundary(self) -> list[int]:
        """The nets that hidden gates read, and the gates that read hidden nets."""
        is_hidden = np.zeros(self.n_nets, np.bool_)
        is_hidden[self.hidden] = True
        inputs = self.gates[:, 1:]
        readers = self.n_sources + np.flatnonzero(is_hidden[inputs].any(axis=1))
        return [*inputs[is_hidden[self.n_sources :]].ravel().tolist(), *readers.tolist()]

    def with_nameless_gates(self, hidden: set[int]) -> list[int]:
        """These nets, and the gates that no name can hide: those that only invert them, or only feed them."""
        hidden, gates = set(hidden), list(enumerate(self.gates.tolist(), self.n_sources))
        for net, (kind, a, _, _) in gates:
            if kind == NOT and a in hidden and not self.wire(net):
                hidden.add(net)
        rows = enumerate(self.storage[:, :4].tolist(), 2)
        needed = {pin for net, pins in rows if net not in hidden for pin in pins}
        for memory in (each for each in self.memories if hidden.isdisjoint(each["columns"])):
            needed.update(*(nets for port in memory["reads"] + memory["writes"] for nets in port))
        for net, (_, *inputs) in reversed(gates):
            if net not in needed and not self.wire(net):
                hidden.add(net)
            elif net not in hidden:
                needed.update(inputs)
        return sorted(hidden)

    def with_cells(self, words: Sequence[tuple[int, int]]) -> "Netlist":
        """The same circuit, with sources for these words. Each is a memory and an address."""
        first, names, named = self.n_sources, list(self.names), list[tuple[int, int]]()
        cells: list[list[list[int]]] = [[] for _ in self.memories]
        for number, address in words:
            memory = self.memories[number]
            if not {*memory.get("columns", ())} & {*self.hidden}:
                cells[number].append([address, first + len(named)])
                named += [(len(names), bit) for bit in range(memory["width"])]
                names.append(f"{memory['name']}[{address + memory['offset']}]")
        new = np.arange(self.n_nets, dtype=np.uint32)
        new[first:] += len(named)

        def moved(nets: Sequence[int]) -> list[int]:
            return list(new[list(nets)].tolist())

        def widened(rows: NDArray[np.int32], more: Any) -> NDArray[np.int32]:
            return np.concatenate(
                [rows[:first], np.broadcast_to(more, (len(named), *rows.shape[1:])), rows[first:]],
                dtype=np.int32,
            )

        return replace(
            self,
            n_sources=first + len(named),
            gates=np.c_[self.gates[:, 0], new[self.gates[:, 1:]]],
            storage=np.c_[new[self.storage[:, :4]], self.storage[:, 4]],
            ports={name: (moved(nets), is_input) for name, (nets, is_input) in self.ports.items()},
            memories=[
                memory
                | {key: [[*map(moved, port)] for port in memory[key]] for key in ("reads", "writes")}
                | {"cells": [*memory.get("cells", ()), *own]}
                for memory, own in zip(self.memories, cells, strict=True)
            ],
            names=names,
            named=widened(self.named, np.array(named, np.int32).reshape(-1, 2)),
            places=widened(self.places, 0),
            cells=widened(self.cells, -1),
            hidden=moved(self.hidden),
            variables={
                name: [n + len(named) * (n >= first) for n in nets] for name, nets in self.variables.items()
            },
            watched=[*moved(self.watched), *range(first, first + len(named))],
        )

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
        return [net for net in sorted(seen.keys() - {*self.hidden}) if seen[net] == everything] or [sink]
