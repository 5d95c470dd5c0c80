"""From RTL to a Netlist. Constants are folded and unused logic goes, but no gate is merged with another."""

import gzip
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from slhlab.errors import InputError
from slhlab.sim.cache import cached, hash_files
from slhlab.sim.gates.netlist import AND, MUX, NOT, OR, XNOR, Netlist
from slhlab.sim.gates.yosys_cells import BUFFER, DRIVER, LOGIC, STORAGE, Gate, RawCircuit, bits
from slhlab.sim.hdl import Hdl
from slhlab.sim.liberty_cells import LIBRARY
from slhlab.sim.scope import Scope, comparable
from slhlab.sim.synth.sources import Product, through_yosys
from slhlab.sim.synth.yosys import READ

Shapes = Mapping[str, Sequence[Sequence[int]]]
"""Registers by name, each with the left and right end of its unpacked dimensions."""

_MOST_ENTRIES = 512  # of an array that becomes flip-flops
_STATE = "t:$*dff* t:$*dlatch* %u"
_FLOATS = re.compile(r"'[sS]?[bohBOH]?\s*[zZ]|\b(?:bufif|notif)[01]\b")
_KEEP_DRIVERS = (
    "tribuf",
    f"chtype -map $tribuf {DRIVER}",
    f"insbuf -buf {BUFFER} A Y",
    f"chtype -set $_BUF_ w:* %x1:+{BUFFER}[A] t:{BUFFER} %i",
    "techmap -map buffer.v",
)
# Of the buffers that are put into all connections, only those of a constant z stay.
_BUFFER = f"""module {BUFFER} (input A, output Y);
  parameter _TECHMAP_CONSTMSK_A_ = 1'b0, _TECHMAP_CONSTVAL_A_ = 1'b0;
  wire _TECHMAP_FAIL_ = _TECHMAP_CONSTMSK_A_ && _TECHMAP_CONSTVAL_A_ === 1'bz;
  assign Y = A;
endmodule"""
UNDEFINED = "slhlab undefined"
"""The input that stands for all undefined values, where they are asked for."""
_UNDEFINED_BITS = 256
# Yosys's own rule gives a selection beyond a vector's end whatever value is cheapest.
_SELECTION = """(* techmap_celltype = "$shiftx" *) module selection (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  input [A_WIDTH-1:0] A; input [B_WIDTH-1:0] B; output [Y_WIDTH-1:0] Y;
  wire [Y_WIDTH-1:0] value, is_within;
  \\$shift #(.A_SIGNED(0), .B_SIGNED(B_SIGNED), .A_WIDTH(A_WIDTH), .B_WIDTH(B_WIDTH), .Y_WIDTH(Y_WIDTH))
    of_value (.A(A), .B(B), .Y(value)), of_ones (.A({A_WIDTH{1'b1}}), .B(B), .Y(is_within));
  assign Y = value | ~is_within & {Y_WIDTH{1'bx}};
endmodule"""


def _flow(can_float: bool, undefined: bool) -> str:
    """Wide cells of the simplest kinds stay wide, which keeps Yosys's output small."""
    steps = [
        "proc -norom -noopt",
        f"log {READ}",
        f"setattr -set stored 1 {_STATE} %co:+[Q] w:* %i",
        f"setattr -set keep 1 a:stored w:$* %d %ci:+[Q] {_STATE} %i",
        "setattr -unset src t:* t:$* %d t:$paramod* %u",
        "setattr -mod -unset keep_hierarchy",
        "setattr -unset keep_hierarchy",
        *(_KEEP_DRIVERS if can_float else ()),
        "flatten",
        "opt_expr -keepdc",
        "opt_clean",
        "memory_collect",
        f"memory_map r:SIZE<={_MOST_ENTRIES}",
        "dffunmap",
        *(("techmap -map selection.v", "setundef -undriven -undef") if undefined else ()),
        *(f"chtype -map ${kind} wide_{kind}" for kind in (*LOGIC, *STORAGE)),
        "techmap",
        *(f"chtype -map wide_{kind} ${kind}" for kind in (*LOGIC, *STORAGE)),
        "opt_clean",
    ]
    return "; ".join(steps)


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


def _feed_undefined(module: dict[str, Any]) -> None:
    """Connects each x to a bit of a new input."""
    fresh = [*range(1 << 29, (1 << 29) + _UNDEFINED_BITS)]
    supply, pins = (
        cycle(fresh),
        (nets for cell in module["cells"].values() for nets in cell["connections"].values()),
    )
    for nets in (*pins, *(port["bits"] for port in module["ports"].values())):
        nets[:] = [next(supply) if net == "x" else net for net in nets]
    module["ports"][UNDEFINED] = {"direction": "input", "bits": fresh}


class _Lowering:
    """`raw` numbers are Yosys's. Gates are taken over as something that is kept needs them."""

    def __init__(
        self, module: dict[str, Any], made: Product, hdl: Hdl, registers: Shapes | None, scope: Scope
    ) -> None:
        self._module, self._made, self._hdl, self._scope = module, made, hdl, scope
        self._registers = (
            None if registers is None else {comparable(name): registers[name] for name in registers}
        )
        self._raw = RawCircuit(module, made.lines, hdl.top, scope)
        self._wires = {
            name: wire
            for name, wire in module["netnames"].items()
            if not wire["hide_name"] and "$" not in name
        }

    def _is_a_register(self, name: str) -> bool:
        """Without a list of them, all that Yosys has taken for one."""
        if self._registers is None:
            return "stored" in self._wires[name]["attributes"] or name.endswith("]")
        return any(comparable(each) in self._registers for each in (name, re.sub(r"(\[\d+\])+$", "", name)))

    def _bit_names(self, name: str) -> list[tuple[str, int]]:
        """slang makes one wire of an array, with the rightmost entry in the lowest bits."""
        wire, entries = self._wires[name], [name]
        for left, right in (self._registers or {}).get(comparable(name), ()):
            step = 1 if left > right else -1
            entries = [f"{entry}[{index}]" for entry in entries for index in range(right, left + step, step)]
        entries = [name] if len(wire["bits"]) % len(entries) else entries
        first, width = wire.get("offset", 0), len(wire["bits"]) // len(entries)
        indices = range(first, first + width)[:: -1 if wire.get("upto") else 1]
        return [(entry, index if width > 1 else -1) for entry in entries for index in indices]

    def _names(self) -> dict[int, tuple[str, int]]:
        """Each raw net's best name, and its index there as the RTL declares it."""
        wires, ports = self._wires, self._module["ports"]

        def rank(name: str) -> tuple[bool, bool, bool, bool, int]:
            is_input = name in ports and ports[name]["direction"] == "input"
            is_listed = self._registers is not None and self._is_a_register(name)
            return is_input, is_listed, "stored" in wires[name]["attributes"], name.endswith("]"), -len(name)

        names: dict[int, tuple[str, int]] = {}
        for name in sorted(wires, key=rank):
            names |= zip(bits(wires[name]["bits"]), self._bit_names(name), strict=True)
        # The only register of a library's cell is called as the cell is.
        in_cells: dict[str, list[int]] = {}
        for net in self._raw.storage.keys() & names.keys():
            if self._raw.place(self._raw.cell_of[net]).startswith(f"{LIBRARY}:"):
                in_cells.setdefault(names[net][0].rpartition(".")[0], []).append(net)
        names |= {nets[0]: (cell, -1) for cell, nets in in_cells.items() if len(nets) == 1}
        for memory in self._raw.memories:
            for _, data in memory["reads"]:
                names = {net: (f"{memory['name']} (read)", bit) for bit, net in enumerate(data)} | names
            names |= {net: (f"{memory['name']}[*]", bit) for bit, net in enumerate(memory["columns"])}
        for net, keeper in self._raw.keepers.items():
            name, bit = names.get(net, ("a bus", -1))
            names[keeper] = f"{name} (held)", bit
        return names

    def _initial(self) -> set[int]:
        """The raw nets that are 1 at power-up."""
        return {
            net
            for wire in self._module["netnames"].values()
            for net, bit in zip(wire["bits"], wire["attributes"].get("init", "")[::-1], strict=False)
            if bit == "1"
        }

    def netlist(self) -> Netlist:
        raw, names, initial = self._raw, self._names(), self._initial()
        ports = {
            name: (bits(p["bits"]), p["direction"] == "input") for name, p in self._module["ports"].items()
        }
        variables = {
            name: bits(wire["bits"]) for name, wire in self._wires.items() if self._is_a_register(name)
        }
        named_storage = (
            names if self._registers is None else {net for nets in variables.values() for net in nets}
        )
        roots = [net for net in raw.storage if net in named_storage or net not in raw.cell_of]
        pins = [nets for m in raw.memories for port in m["reads"] + m["writes"] for nets in port]
        ends = [net for nets in [*pins, *(nets for nets, _ in ports.values())] for net in nets]
        # Which storage is in use is known only after folding, and gates are numbered after it.
        stored = sorted(self._used([*roots, *ends]), key=lambda net: names.get(net, ("", net)))
        inputs = [net for nets, is_input in ports.values() if is_input for net in nets]
        of_memories = [
            n for m in raw.memories for nets in (*(r[1] for r in m["reads"]), m["columns"]) for n in nets
        ]
        sources, kinds = [0, 1, *stored, *inputs, *of_memories], dict[str, int]()
        reached = {0: 0, 1: 0} | {
            net: 1 << kinds.setdefault(re.sub(r"\d", "", names.get(net, ("", 0))[0]), len(kinds))
            for net in sources[2:]
        }
        order, new = self._in_order(reached, [*(pin for net in stored for pin in raw.storage[net]), *ends])

        def renumbered(nets: Sequence[int]) -> list[int]:
            return [new[net] for net in nets]

        raws = [*sources, *(net for net, _ in order)]
        own = {new[net]: name for net, name in names.items() if net in new}
        own |= {number: names[net] for number, net in enumerate(raws) if net in names}
        for memory in raw.memories:
            memory |= {key: [[*map(renumbered, port)] for port in memory[key]] for key in ("reads", "writes")}
            memory["columns"] = renumbered(memory["columns"])
        wires: dict[str, int] = {}
        named = np.full((len(raws), 2), -1, np.int32)
        for net, (name, bit) in own.items():
            named[net] = wires.setdefault(name, len(wires)), bit
        netlist = Netlist(
            self._hdl.top,
            len(sources),
            np.array([gate for _, gate in order], np.uint32).reshape(-1, 4),
            np.array([[*renumbered(raw.storage[n]), n in initial] for n in stored], np.uint32).reshape(-1, 5),
            {name: (renumbered(nets), is_input) for name, (nets, is_input) in ports.items()},
            raw.memories,
            list(wires),
            named,
            *self._origins(raws),
            self._made.yosys,
            watched=renumbered([*raw.keepers.values()]),
            variables={name: [new.get(net, -1) for net in nets] for name, nets in variables.items()},
        )
        return replace(netlist, hidden=self._hidden(netlist, new)) if self._scope != Scope() else netlist

    def _used(self, roots: Sequence[int]) -> set[int]:
        gates, storage = self._raw.gates, self._raw.storage
        found, pending = set(roots), list(roots)
        while pending:
            net = pending.pop()
            pending += (new := set(gates[net][1:] if net in gates else storage.get(net, ())) - found)
            found |= new
        return found & storage.keys()

    def _in_order(
        self, sources: dict[int, int], ends: Sequence[int]
    ) -> tuple[list[tuple[int, Gate]], dict[int, int]]:
        """The gates, and the new numbers. `sources` have a bit for their kind of register.

        Gates that the same kinds reach lie together, so that the engine can skip them together.
        """
        gates, same = self._raw.gates, {net: net for net in sources}
        folded: dict[int, Gate] = {}
        for end in ends:
            pending, opened = [end], set()
            while pending:
                if (net := pending[-1]) in same or net not in gates:
                    same.setdefault(pending.pop(), 0)
                elif missing := [each for each in gates[net][1:] if each not in same]:
                    if net in opened:
                        cells = (self._raw.cell_of.get(each) for each in pending[::-1] if each in opened)
                        place = next(filter(None, map(self._raw.place, filter(None, cells))), "its logic")
                        raise InputError(f"{self._hdl.top} has a combinational loop through {place}")
                    opened.add(net)
                    pending += missing
                else:
                    kind, a, b, s = gates[pending.pop()]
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

    def _origins(self, raws: Sequence[int]) -> tuple[list[str], Any, list[str], Any]:
        """Each net's line, and the cell of a Liberty file that it lies in."""
        modules, module, cell_of = [], "", self._raw.cell_of
        for line in self._hdl.generated.get(LIBRARY, "").split("\n"):
            module = found[1] if (found := re.match(r"module \\(\S+)", line)) else module
            modules.append(module)
        lines, types, instances = {"": 0}, dict[str, int](), dict[str, int]()
        known = {"": (0, -1, -1)}
        for name in dict.fromkeys(cell_of[net] for net in raws if net in cell_of):
            file, _, line = (place := self._raw.place(name)).rpartition(":")
            if file == LIBRARY:
                kind, instance = modules[int(line) - 1], name.rpartition(".$")[0].partition(".$")[0]
                known[name] = (
                    0,
                    types.setdefault(kind, len(types)),
                    instances.setdefault(instance, len(instances)),
                )
            else:
                known[name] = (lines.setdefault(place, len(lines)), -1, -1)
        rows = np.array([known[cell_of.get(net, "")] for net in raws], np.int32)
        return list(lines), rows[:, 0], list(types), rows[:, 1:]

    def _hidden(self, netlist: Netlist, new: dict[int, int]) -> list[int]:
        """A register is hidden only under its own name, and not under that of a wire which shows it."""
        scope = self._scope

        def nets(name: str) -> set[int]:
            return {new.get(net, 0) for net in bits(self._wires[name]["bits"])}

        hidden, inside, inputs = set[int](), dict[str, set[int]](), dict[str, set[int]]()
        for name in self._wires:
            if (instance := scope.instance_of(name)) is not None:
                is_input = comparable(name)[len(instance) + 1 :] in scope.instances[instance]
                (inputs if is_input else inside).setdefault(instance, set()).update(nets(name))
            elif scope.has_name(name):
                hidden |= nets(name)
        for instance, own in inside.items():
            hidden |= own - inputs.get(instance, set())
        held = {new[keeper] for net, keeper in self._raw.keepers.items() if new[net] in hidden}
        storage = range(2, 2 + len(netlist.storage))
        hidden = {net for net in hidden if net > storage.stop - 1} | held
        hidden |= {net for net in storage if scope.hides(netlist.wire(net))}
        for memory in (each for each in netlist.memories if scope.hides(each["name"])):
            hidden.update(memory["columns"], *(data for _, data in memory["reads"]))
        return netlist.with_nameless_gates(hidden)


def netlist_of(
    hdl: Hdl,
    folders: Sequence[Path] = (),
    registers: Shapes | None = None,
    scope: Scope | None = None,
    undefined: bool = False,
) -> Netlist:
    """Storage that nothing reads is kept if it is among `registers`, or by default has a name. Cached.

    Undefined values are constants, or with `undefined` the bits of the input `UNDEFINED`.
    """
    texts = [*(path.read_text("latin-1") for path in (*hdl.files, *hdl.found)), *hdl.generated.values()]
    flow, rules = (
        _flow(any(map(_FLOATS.search, texts)), undefined),
        {"selection.v": _SELECTION, "buffer.v": _BUFFER},
    )
    made = through_yosys(hdl, folders, flow, f"Making the netlist of {hdl.top}", rules)

    def build(out: Path) -> None:
        module = json.loads(gzip.decompress(made.netlist.read_bytes()))["modules"][hdl.top]
        if undefined:
            _feed_undefined(module)
        _Lowering(module, made, hdl, registers, scope or Scope()).netlist().save(out)

    here = Path(__file__).parent
    files = [here / "lower.py", here / "netlist.py", here / "yosys_cells.py", here.parent / "scope.py"]
    key = (
        made.netlist.parent.name,
        registers and sorted(registers.items()),
        scope,
        hash_files(here.parent, files),
    )
    return Netlist.load(cached("gates", key, build))
