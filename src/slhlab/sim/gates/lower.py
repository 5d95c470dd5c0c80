"""From RTL to a Netlist. Constants are folded and unused logic goes, but no gate is merged with another."""

import gzip
import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from slhlab.errors import InputError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.gates.netlist import AND, MUX, NOT, OR, XNOR, XOR, Netlist
from slhlab.sim.hdl import Hdl
from slhlab.sim.synth.sources import Product, through_yosys

_MOST_ENTRIES = 512  # of an array that becomes flip-flops
_LOGIC = {"not": NOT, "and": AND, "or": OR, "xor": XOR, "xnor": XNOR, "mux": MUX}
_STORAGE = ("dff", "adff", "aldff", "dffsr", "dlatch", "adlatch")
_STATE = "t:$*dff* t:$*dlatch* %u"
_MARK = f"setattr -set stored 1 {_STATE} %co:+[Q] w:* %i"
# Wide cells of the simplest kinds stay wide, which keeps Yosys's output small.
_FLOW = "; ".join(
    [
        "proc -norom -noopt",
        _MARK,
        f"setattr -set keep 1 a:stored w:$* %d %ci:+[Q] {_STATE} %i",
        "setattr -unset src t:* t:$* %d t:$paramod* %u",
        "setattr -mod -unset keep_hierarchy",
        "setattr -unset keep_hierarchy",
        "flatten",
        "opt_expr -keepdc",
        "opt_clean",
        "memory_collect",
        f"memory_map r:SIZE<={_MOST_ENTRIES}",
        "dffunmap",
        *(f"chtype -map ${kind} wide_{kind}" for kind in (*_LOGIC, *_STORAGE)),
        "techmap",
        *(f"chtype -map wide_{kind} ${kind}" for kind in (*_LOGIC, *_STORAGE)),
        "opt_clean",
    ]
)
Gate = tuple[int, int, int, int]


def _number(cell: dict[str, Any], parameter: str) -> int:
    return int(cell["parameters"].get(parameter, "0").replace("x", "0"), 2)


def _bits(nets: Iterable[int | str]) -> list[int]:
    """Yosys numbers nets from 2. What is undefined or undriven is 0."""
    return [net if isinstance(net, int) else int(net == "1") for net in nets]


def _fold(kind: int, a: int, b: int, s: int) -> int | Gate:
    """The net that the gate only repeats, or the gate."""
    if kind == MUX:
        return (a, b)[s] if s < 2 else a if a == b else s if (a, b) == (0, 1) else (MUX, a, b, s)
    if kind == NOT:
        return 1 - a if a < 2 else (NOT, a, 0, 0)
    low, high = sorted((a, b))
    if low > 1:
        return (kind, a, b, 0)
    if kind in (AND, OR):
        return high if low == (kind == AND) else low
    return high if low == (kind == XNOR) else _fold(NOT, high, 0, 0)


class _Lowering:
    """`raw` numbers are Yosys's. Gates are taken over as something that is kept needs them."""

    def __init__(self, module: dict[str, Any], made: Product, top: str) -> None:
        self._module, self._made, self._top = module, made, top
        self._spare = count(1 << 30)
        self._gates: dict[int, Gate] = {}
        self._storage: dict[int, tuple[int, int, int, int]] = {}
        self._memories: list[dict[str, Any]] = []
        self._cell_of: dict[int, str] = {}
        for name, cell in module["cells"].items():
            self._take(name, cell)

    def _gate(self, kind: int, a: int, b: int = 0, s: int = 0) -> int:
        self._gates[net := next(self._spare)] = (kind, a, b, s)
        return net

    def _take(self, name: str, cell: dict[str, Any]) -> None:
        kind = cell["type"].strip("$_").lower()
        pins = {pin: _bits(nets) for pin, nets in cell["connections"].items()}

        def active(pin: str, bit: int = 0) -> int:
            if pin not in pins:
                return 0
            return pins[pin][bit] if _number(cell, f"{pin}_POLARITY") else self._gate(NOT, pins[pin][bit])

        if kind in _LOGIC:
            outputs, select = pins["Y"], pins.get("S", [0])[0]
            a, b = (
                nets + [nets[-1] if nets and _number(cell, f"{pin}_SIGNED") else 0] * len(outputs)
                for pin in "AB"
                for nets in [pins.get(pin, [])]
            )
            self._gates.update((net, (_LOGIC[kind], a[i], b[i], select)) for i, net in enumerate(outputs))
        elif kind in _STORAGE:
            outputs, clock, reset = pins["Q"], active("CLK"), active("ARST")
            load = self._gate(OR, active("EN" if "latch" in kind else "ALOAD"), reset)
            for i, net in enumerate(outputs):
                value = pins.get("AD", pins["D"])[i]
                value = value if "latch" in kind or "AD" in pins else 0
                if reset:
                    fixed = _number(cell, "ARST_VALUE") >> i & 1
                    value = fixed if clock else self._gate(MUX, value, fixed, reset)
                if kind == "dffsr":
                    clear = active("CLR", i)
                    load, value = self._gate(OR, active("SET", i), clear), self._gate(NOT, clear)
                self._storage[net] = (clock, pins["D"][i], load, value)
        elif kind == "mem_v2":
            outputs = pins["RD_DATA"]
            self._memories.append(self._memory(name, cell, pins))
        elif "output" in cell.get("port_directions", {"": "output"}).values():
            place = "".join(f" at {line}" for line in self._lines(cell)[:1])
            raise InputError(f"{self._top} has a cell {cell['type']}{place}, which is no gate or flip-flop")
        else:
            return
        self._cell_of.update(dict.fromkeys(outputs, name))

    def _memory(self, name: str, cell: dict[str, Any], pins: dict[str, list[int]]) -> dict[str, Any]:
        width, bits, n_writes = (_number(cell, key) for key in ("WIDTH", "ABITS", "WR_PORTS"))
        if (
            _number(cell, "RD_CLK_ENABLE")
            or _number(cell, "WR_CLK_ENABLE") != (1 << n_writes) - 1
            or bits > 32
        ):
            raise InputError(f"the memory {name} has a kind of port that the gate engine lacks")

        def part(pin: str, port: int) -> list[int]:
            return pins[pin][port * (size := bits if "ADDR" in pin else width) :][:size]

        reads = [[part("RD_ADDR", i), part("RD_DATA", i)] for i in range(_number(cell, "RD_PORTS"))]
        writes = [
            [[clock if _number(cell, "WR_CLK_POLARITY") >> i & 1 else self._gate(NOT, clock)]]
            + [part(pin, i) for pin in ("WR_ADDR", "WR_DATA", "WR_EN")]
            for i, clock in enumerate(pins["WR_CLK"])
        ]
        shape: dict[str, Any] = {
            "width": width,
            "size": _number(cell, "SIZE"),
            "offset": _number(cell, "OFFSET"),
        }
        initial = cell["parameters"]["INIT"][::-1].replace("x", "0").rstrip("0")
        shape |= {"columns": [next(self._spare) for _ in range(width)]}
        return {"name": name, **shape, "initial": initial, "reads": reads, "writes": writes}

    def _lines(self, cell: dict[str, Any]) -> list[str]:
        return self._made.lines.named_in(cell["attributes"].get("src", ""))

    def _wires(self) -> tuple[dict[int, tuple[str, int]], dict[int, int]]:
        """Each raw net's best name and bit, and the bits at power-up."""
        wires, initial = self._module["netnames"], dict[int, int]()
        ports = self._module["ports"]

        def rank(name: str) -> tuple[bool, bool, bool, int]:
            is_input = name in ports and ports[name]["direction"] == "input"
            return is_input, "stored" in wires[name]["attributes"], name.endswith("]"), -len(name)

        names: dict[int, tuple[str, int]] = {}
        for name in sorted(wires, key=rank):
            nets = _bits(wires[name]["bits"])
            initial |= {
                n: 1
                for n, bit in zip(nets, wires[name]["attributes"].get("init", "")[::-1], strict=False)
                if bit == "1"
            }
            if not wires[name]["hide_name"] and "$" not in name:
                first = wires[name].get("offset", 0)
                names |= {net: (name, first + i if len(nets) > 1 else -1) for i, net in enumerate(nets)}
        return names, initial

    def netlist(self, registers: Collection[str] | None, library: str) -> Netlist:
        names, initial = self._wires()
        ports = {
            name: (_bits(p["bits"]), p["direction"] == "input") for name, p in self._module["ports"].items()
        }

        def is_kept(name: str) -> bool:
            return registers is None or name in registers or re.sub(r"(\[\d+\])+$", "", name) in registers

        roots = [net for net in self._storage if net in names and is_kept(names[net][0])]
        pins = [nets for m in self._memories for port in m["reads"] + m["writes"] for nets in port]
        ends = [net for nets in [*pins, *(nets for nets, _ in ports.values())] for net in nets]
        # Which storage is in use is known only after folding, and gates are numbered after it.
        stored = sorted(self._used([*roots, *ends]), key=lambda net: names.get(net, ("", net)))
        inputs = [net for nets, is_input in ports.values() if is_input for net in nets]
        sources = [
            0,
            1,
            *stored,
            *inputs,
            *(n for m in self._memories for _, data in m["reads"] for n in data),
            *(n for m in self._memories for n in m["columns"]),
        ]
        kinds: dict[str, int] = {}
        reached = {
            net: 1 << kinds.setdefault(re.sub(r"\d", "", names.get(net, ("", 0))[0]), len(kinds))
            if net > 1
            else 0
            for net in sources
        }
        order, new = self._in_order(reached, [*(pin for net in stored for pin in self._storage[net]), *ends])

        def renumbered(nets: Sequence[int]) -> list[int]:
            return [new[net] for net in nets]

        raws = [*sources, *(raw for raw, _ in order)]
        own = {new[raw]: name for raw, name in names.items() if raw in new}
        own |= {net: names[raw] for net, raw in enumerate(raws) if raw in names}
        for memory in self._memories:
            memory["clocked"] = [i for i, (_, data) in enumerate(memory["reads"]) if self._is_clocked(data)]
            memory["columns"] = renumbered(memory["columns"])
            own |= {net: (f"{memory['name']}[*]", bit) for bit, net in enumerate(memory["columns"])}
            for key in ("reads", "writes"):
                memory[key] = [[*map(renumbered, port)] for port in memory[key]]
        wires: dict[str, int] = {}
        named = np.full((len(raws), 2), -1, np.int32)
        for net, (name, bit) in own.items():
            named[net] = wires.setdefault(name, len(wires)), bit
        return Netlist(
            self._top,
            len(sources),
            np.array([gate for _, gate in order], np.uint32).reshape(-1, 4),
            np.array([[*renumbered(self._storage[n]), initial.get(n, 0)] for n in stored], np.uint32).reshape(
                -1, 5
            ),
            {name: (renumbered(nets), is_input) for name, (nets, is_input) in ports.items()},
            self._memories,
            list(wires),
            named,
            *self._origins(raws, library),
            self._made.yosys,
        )

    def _is_clocked(self, data: Sequence[int]) -> bool:
        """Whether nothing but the data inputs of multiplexers lies between these nets and flip-flops."""
        others = {net for p in self._module["ports"].values() for net in p["bits"]}
        others |= {
            net
            for clock, d, *rest in self._storage.values()
            for net in (clock, *rest, *([] if clock else [d]))
        }
        readers: dict[int, list[int]] = {}
        for net, (kind, a, b, s) in self._gates.items():
            for each in (a, b) if kind == MUX else ():
                readers.setdefault(each, []).append(net)
            others.update((s,) if kind == MUX else (a, b))
        reached, pending = set(data), list(data)
        while pending:
            pending += (new := set(readers.get(pending.pop(), ())) - reached)
            reached |= new
        return not reached & others

    def _used(self, roots: Sequence[int]) -> set[int]:
        found, pending = set(roots), list(roots)
        while pending:
            net = pending.pop()
            inputs = self._gates[net][1:] if net in self._gates else self._storage.get(net, ())
            pending += (new := set(inputs) - found)
            found |= new
        return found & self._storage.keys()

    def _in_order(
        self, sources: dict[int, int], ends: Sequence[int]
    ) -> tuple[list[tuple[int, Gate]], dict[int, int]]:
        """The gates, and the new numbers. `sources` have a bit for their kind of register.

        Gates that the same kinds reach lie together, so that the engine can skip them together.
        """
        same = {net: net for net in sources}
        folded: dict[int, Gate] = {}
        for end in ends:
            pending, opened = [end], set()
            while pending:
                if (net := pending[-1]) in same or net not in self._gates:
                    same.setdefault(pending.pop(), 0)
                elif missing := [each for each in self._gates[net][1:] if each not in same]:
                    if net in opened:
                        place = "".join(self._lines(self._module["cells"][self._cell_of[net]])[:1])
                        raise InputError(f"{self._top} has a combinational loop through {place}")
                    opened.add(net)
                    pending += missing
                else:
                    kind, a, b, s = self._gates[pending.pop()]
                    if isinstance(gate := _fold(kind, same[a], same[b], same[s]), int):
                        same[net] = gate
                    else:
                        same[net], folded[net] = net, gate
        needed = {same[net] for net in ends}
        for net in reversed(folded):
            if net in needed:
                needed.update(folded[net][1:])
        reached = dict(sources)
        for net, (_, a, b, s) in folded.items():
            reached[net] = reached[a] | reached[b] | reached[s]
        kept = sorted((net for net in folded if net in needed), key=reached.__getitem__)
        new = {net: number for number, net in enumerate([*sources, *kept])}
        order = [(net, (k, new[a], new[b], new[s])) for net in kept for k, a, b, s in [folded[net]]]
        return order, {net: new[to] for net, to in same.items() if to in new}

    def _origins(self, raws: Sequence[int], library: str) -> tuple[list[str], Any, list[str], Any]:
        """Each net's line, and the cell of a Liberty file that it lies in."""
        modules, module = [], ""
        for line in library.split("\n"):
            module = found[1] if (found := re.match(r"module \\?([^\s(]+)", line)) else module
            modules.append(module)
        lines, types, instances = {"": 0}, dict[str, int](), dict[str, int]()
        known = {"": (0, -1, -1)}
        for name in dict.fromkeys(self._cell_of[raw] for raw in raws if raw in self._cell_of):
            place = "".join(self._lines(self._module["cells"][name])[:1])
            file, _, line = place.rpartition(":")
            known[name] = (lines.setdefault(place, len(lines)), -1, -1)
            if file == LIBRARY:
                kind, instance = modules[int(line) - 1], name.rpartition(".$")[0].partition(".$")[0]
                known[name] = (
                    0,
                    types.setdefault(kind, len(types)),
                    instances.setdefault(instance, len(instances)),
                )
        rows = np.array([known[self._cell_of.get(raw, "")] for raw in raws], np.int32)
        return list(lines), rows[:, 0], list(types), rows[:, 1:]


LIBRARY = "liberty_cells.v"
"""The generated file that holds the cells of a Liberty file."""


def netlist_of(hdl: Hdl, folders: Sequence[Path] = (), registers: Collection[str] | None = None) -> Netlist:
    """Storage that nothing reads is kept if it is among `registers`, or by default has a name. Cached."""
    made = through_yosys(hdl, folders, _FLOW, f"Making the netlist of {hdl.top}")

    def build(out: Path) -> None:
        module = json.loads(gzip.decompress(made.netlist.read_bytes()))["modules"][hdl.top]
        _Lowering(module, made, hdl.top).netlist(registers, hdl.generated.get(LIBRARY, "")).save(out)

    code = hash_files(here := Path(__file__).parent, [here / "lower.py", here / "netlist.py"])
    return Netlist.load(
        cached("gates", (made.netlist.parent.name, registers and sorted(registers), code), build)
    )
