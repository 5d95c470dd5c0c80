"""Small circuits, and what each probe in them sees for every value of every secret and mask.

It shares no code with the lab's simulator, cones or algebra.
"""

from collections import defaultdict
from functools import cache

import numpy as np

from slhlab.sim.gates.netlist import AND, MUX, NOT, OR, XOR, Netlist

WORDS = 4
_GATES = {
    NOT: lambda a, b, s: ~a,
    AND: lambda a, b, s: a & b,
    OR: lambda a, b, s: a | b,
    XOR: lambda a, b, s: a ^ b,
    MUX: lambda a, b, s: np.where(s, b, a),
}


class Circuit:
    """Nodes are numbered as they are made, from the two constants on.

    An input has a value for each cycle: the variables that it adds up, or None for a new random bit.
    The variable "1" is constant, "s0" is the lowest bit of the secret, and "m0" is the driver's first mask.
    """

    def __init__(self, n_secret, n_cycles):
        self.n_secret, self.n_cycles, self.n_masks = n_secret, n_cycles, 0
        self.nodes, self.outputs = [("constant",), ("constant",)], []

    def _add(self, *node):
        self.nodes.append(node)
        return len(self.nodes) - 1

    def of_kind(self, *kinds):
        return [number for number, node in enumerate(self.nodes) if node[0] in kinds]

    @property
    def n_variables(self):
        random = sum(self.nodes[each][1] is None for each in self.of_kind("input"))
        return self.n_secret + self.n_masks + random * self.n_cycles

    def new_mask(self):
        self.n_masks += 1
        return f"m{self.n_masks - 1}"

    def input(self, values):
        return self._add("input", values)

    def control(self, bits):
        return self.input([["1"] * bit for bit in bits])

    def gate(self, kind, a, b=0, s=0):
        return self._add("gate", kind, a, b, s)

    def register(self, d=0):
        return self._add("register", d)

    def connect(self, register, d):
        self.nodes[register] = ("register", d)

    def latch(self, enable, d):
        return self._add("latch", enable, d)

    def memory(self, d, writes, written, read):
        """One bit wide. Each of the last three has a number for every cycle."""
        ports = [
            [self.control([each >> bit & 1 for each in numbers]) for bit in (0, 1)]
            for numbers in (written, read)
        ]
        return self._add("memory", d, self.control(writes), *ports)

    def netlist(self):
        """With the net of each node."""
        stored, memories = self.of_kind("register", "latch"), self.of_kind("memory")
        order = [
            0,
            1,
            *stored,
            *self.of_kind("input"),
            clock := len(self.nodes),
            *memories,
            *self.of_kind("gate"),
        ]
        net = {node: place for place, node in enumerate(order)}

        def nets(*nodes):
            return [net[each] for each in nodes]

        storage = [
            [*nets(clock, node[1], 0, 0), 0] if node[0] == "register" else [*nets(0, 0, *node[1:]), 0]
            for node in map(self.nodes.__getitem__, stored)
        ]
        gates = [[self.nodes[each][1], *nets(*self.nodes[each][2:])] for each in self.of_kind("gate")]
        ports = {f"in{each}": (nets(each), True) for each in self.of_kind("input")}
        ports |= {"clk": (nets(clock), True), "out": (nets(0, *self.outputs), False)}
        arrays = [
            {"name": f"ram{each}", "width": 1, "size": WORDS, "offset": 0, "initial": ""}
            | {
                "reads": [[nets(*read), nets(each)]],
                "writes": [[nets(clock), nets(*written), nets(d), nets(enable)]],
            }
            for each in memories
            for _, d, enable, written, read in [self.nodes[each]]
        ]
        unnamed, n_sources = np.full((len(order), 2), -1, np.int32), len(order) - len(gates)
        tables = np.array(gates, np.uint32).reshape(-1, 4), np.array(storage, np.uint32).reshape(-1, 5)
        places = np.zeros(len(order), np.int32)
        return Netlist(
            "random", n_sources, *tables, ports, arrays, [], unnamed, [""], places, [], unnamed, ""
        ), net


class Truth:
    """Frame -1 is before the first cycle, and the last frame is after the last clock edge."""

    def __init__(self, circuit):
        self._circuit, points = circuit, np.arange(1 << circuit.n_variables)
        free = iter((points >> bit & 1).astype(bool) for bit in reversed(range(circuit.n_variables)))
        self._zero = points < 0
        variables = {"1": ~self._zero} | {f"s{i}": next(free) for i in range(circuit.n_secret)}
        variables |= {f"m{i}": next(free) for i in range(circuit.n_masks)}
        state = defaultdict(lambda: self._zero, {1: ~self._zero})
        self._frames = {-1: self._settled(state)}
        for cycle in range(circuit.n_cycles):
            for each in circuit.of_kind("input"):
                values = circuit.nodes[each][1]
                summed = [next(free)] if values is None else [variables[name] for name in values[cycle]]
                state[each] = np.logical_xor.reduce([self._zero, *summed])
            self._frames[cycle] = self._settled(state)
            self._clock(state, self._frames[cycle])
            self._frames[cycle + 1] = self._settled(state)
        self._follows, self._cone = cache(self._follows_the_secret), cache(self._sources)

    def _settled(self, state):
        for number, (kind, *rest) in enumerate(self._circuit.nodes):
            if kind == "gate":
                state[number] = _GATES[rest[0]](*(state[each] for each in rest[1:]))
            elif kind == "latch" and state[rest[0]][0]:
                state[number] = state[rest[1]]
            elif kind == "memory":
                state[number] = state[number, self._address(state, rest[3])]
        return state.copy()

    @staticmethod
    def _address(state, bits):
        return int(state[bits[0]][0]) + 2 * int(state[bits[1]][0])

    def _clock(self, state, before):
        for number, (kind, *rest) in enumerate(self._circuit.nodes):
            if kind == "register":
                state[number] = before[rest[0]]
            elif kind == "memory" and before[rest[1]][0]:
                state[number, self._address(before, rest[2])] = before[rest[0]]

    def _sources(self, node, cycle):
        kind, *rest = self._circuit.nodes[node] if isinstance(node, int) else ("cell",)
        if kind == "gate":
            return set().union(*(self._cone(each, cycle) for each in rest[1:]))
        is_open = kind == "latch" and self._frames[cycle][rest[0]][0]
        return {node} | (self._cone(rest[1], cycle) if is_open else set())

    def _follows_the_secret(self, columns):
        seen = np.zeros(len(self._zero), np.uint64)
        for column in columns:
            if seen.max() >> np.uint64(62):
                seen = np.unique(seen, return_inverse=True)[1].astype(np.uint64)
            seen = seen + seen + np.frombuffer(column, np.uint8)
        by_secret = np.sort(seen.reshape(1 << self._circuit.n_secret, -1), axis=1)
        return bool((by_secret != by_secret[0]).any())

    def leaks_at(self, node, cycle, model):
        """Whether what that probe sees differs between any two secrets."""
        seen = self._cone(node, cycle) if "glitches" in model else {node}
        frames = [self._frames[each] for each in range(cycle - ("transitions" in model), cycle + 1)]
        columns = (frame[each] for frame in frames for each in seen)
        return self._follows(frozenset(each.tobytes() for each in columns if each.any()))

    def leaks(self, model):
        """Of any net or memory cell in any cycle."""
        circuit = self._circuit
        nodes = {
            *range(len(circuit.nodes)),
            *((each, word) for each in circuit.of_kind("memory") for word in range(WORDS)),
        }
        if "glitches" in model:  # a gate sees all that its inputs do
            nodes -= {each for gate in circuit.of_kind("gate") for each in circuit.nodes[gate][2:]}
        return any(
            self.leaks_at(node, cycle, model) for cycle in range(circuit.n_cycles + 1) for node in nodes
        )
