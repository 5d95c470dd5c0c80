"""Compares what a netlist holds with what Verilator's registers do, so that a verdict is about the design."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.sim.engine import Rows
from slhlab.sim.gates.engine import GateEngine
from slhlab.sim.gates.netlist import Netlist
from slhlab.sim.registers import Register
from slhlab.sim.scope import comparable


class Differs(ToolError):
    """`where` names the register that is the first to differ."""

    where = ""


def _differs(netlist: Netlist, where: str) -> Differs:
    error = Differs(
        f"Yosys's netlist of {netlist.top} differs from what Verilator simulates, in {where}: look for a "
        "race, or for code under the macro SYNTHESIS"
    )
    error.where = where
    return error


def _bits(register: Register, values: Rows) -> NDArray[np.uint8]:
    """From a row of bytes for each observation to one of bits."""
    entries = values.reshape(len(values), register.entries, register.entry_bytes)
    return np.unpackbits(entries, axis=2, count=register.bits, bitorder="little").reshape(len(values), -1)


def _histories(bits: NDArray[np.uint8]) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(bits, axis=0).T]


class CrossCheck:
    """An observation is the state of one trace at one moment. `observe` makes them on the gate engine."""

    def __init__(self, netlist: Netlist) -> None:
        self._netlist = netlist
        self._storage = range(2, 2 + len(netlist.storage))
        self._named: dict[str, list[list[int]]] = {}
        ports = {name: nets for name, (nets, is_input) in netlist.ports.items() if not is_input}
        for name, nets in (ports | netlist.variables).items():
            for own in {comparable(name), comparable(re.sub(r"(\[\d+\])+$", "", name))}:
                self._named.setdefault(own, []).append(nets)
        named = (net for wires in self._named.values() for nets in wires for net in nets)
        self.nets = sorted({0, 1, *self._storage, *named} - {-1})
        self._memories = {comparable(memory["name"]): memory for memory in netlist.memories}

    def observe(self, engine: GateEngine) -> Rows:
        return engine.values(self.nets)

    def knows(self, register: Register) -> bool:
        """Whether the netlist has a wire of its name."""
        return comparable(register.name) in self._named

    def is_a_memory(self, register: Register) -> bool:
        return comparable(register.name) in self._memories

    def compare(
        self,
        observed: Rows,
        verilated: Iterable[tuple[Register, Rows]],
        moments: Sequence[str],
        undefined: Rows | None = None,
    ) -> None:
        """Each register comes with its bytes in the same observations, which `moments` put into words.

        `undefined` marks the bits of `observed` that an undefined value decides, and which are not compared.
        """
        found, free = (
            np.unpackbits(rows, axis=1, count=len(self.nets), bitorder="little")
            for rows in (observed, np.zeros_like(observed) if undefined is None else undefined)
        )
        history = dict(zip(self.nets, _histories(found), strict=True))
        stored, constant = {history[net] for net in self._storage}, {history[0], history[1]}
        unsure = {-1, *np.array(self.nets)[free.any(axis=0)].tolist()}
        differences: list[tuple[int, str]] = []
        for register, values in verilated:
            wanted, wires = _bits(register, values), self._named.get(comparable(register.name), [])
            if register.entries == 1 and [*map(len, wires)] == [register.bits]:
                nets = np.array(wires[0])
                at = np.searchsorted(self.nets, nets)
                differs = ((found[:, at] != wanted) > free[:, at])[:, nets >= 0].any(axis=1)
                differences += [(int(i), register.name + moments[i]) for i in np.flatnonzero(differs)[:1]]
                continue
            # Tools lay out arrays and name generate blocks in their own ways, so bits are matched by history.
            theirs, named = set(_histories(wanted)), {net for nets in wires for net in nets}
            ours = {history[net] for net in named - unsure}
            if not wires and theirs - stored - constant:
                raise ToolError(
                    f"Yosys's netlist of {self._netlist.top} lacks the register {register.name}, which "
                    "Verilator simulates. If it is no hardware, or an array that nothing reads, list it "
                    "under out_of_scope"
                )
            if ours - theirs - constant or (wires and named.isdisjoint(unsure) and theirs - ours - constant):
                differences.append((len(found), register.name))
        if differences:
            raise _differs(self._netlist, min(differences)[1])

    def taken_from(self, other: "CrossCheck", observed: Rows) -> Rows:
        """What was observed on another netlist of the same design, on the nets of the same names here."""
        pairs = [
            (ours, theirs)
            for name in self._named.keys() & other._named.keys()
            for wires in zip(self._named[name], other._named[name], strict=False)
            for ours, theirs in zip(*wires, strict=False)
            if min(ours, theirs) >= 0
        ]
        ours, theirs = np.array(pairs, int).reshape(-1, 2).T
        found = np.zeros((len(self.nets), len(observed)), np.uint8)
        bits = np.unpackbits(observed, axis=1, bitorder="little").T
        np.bitwise_or.at(found, np.searchsorted(self.nets, ours), bits[np.searchsorted(other.nets, theirs)])
        return np.packbits(found.T, axis=1, bitorder="little")

    def compare_memories(
        self,
        engine: GateEngine,
        verilated: Iterable[tuple[Register, Rows]],
        undecided: GateEngine | None = None,
    ) -> None:
        """Each comes with a row for each copy. Bits in which the copies that `undecided` has of one trace
        differ are not compared.
        """
        for register, values in verilated:
            memory, wanted = self._memories[comparable(register.name)], _bits(register, values)
            words = range(memory["size"])
            copies = (
                (undecided or engine)
                .peek(memory["name"], words)
                .reshape(len(wanted), -1, len(words), -(-memory["width"] // 8))
            )
            found, free = (
                np.unpackbits(rows, axis=2, count=memory["width"], bitorder="little").reshape(len(wanted), -1)
                for rows in (
                    engine.peek(memory["name"], words),
                    np.bitwise_or.reduce(copies ^ copies[:, :1], axis=1),
                )
            )
            if found.shape != wanted.shape or ((found != wanted) > free).any():
                raise _differs(self._netlist, register.name)
