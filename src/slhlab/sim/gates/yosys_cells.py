"""The cells of Yosys that the gate engine understands, as gates and storage. All others are refused."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from itertools import count
from typing import Any

from slhlab.errors import InputError
from slhlab.sim.gates.netlist import AND, MUX, NOT, OR, XNOR, XOR
from slhlab.sim.scope import Scope
from slhlab.sim.synth.sources import Lines

LOGIC = {"not": NOT, "and": AND, "or": OR, "xor": XOR, "xnor": XNOR, "mux": MUX}
STORAGE = ("dff", "adff", "aldff", "dffsr", "dlatch", "adlatch", "dlatchsr")
DRIVER, BUFFER = "slhlab_tribuf", "slhlab_buf"
"""Types that Yosys does not know. It would fold its own, and with a constant z drop a net's other drivers."""

_NO_HARDWARE = {
    "$scopeinfo",
    "$print",
    "$check",
    "$assert",
    "$assume",
    "$cover",
    "$specify2",
    "$specify3",
    "$specrule",
}
_FLOATING = -1

Cell = dict[str, Any]
Gate = tuple[int, int, int, int]
Pins = dict[str, list[int]]


def bits(nets: Iterable[int | str], z: int = 0) -> list[int]:
    """Yosys numbers nets from 2. What is undefined or undriven is 0."""
    return [net if isinstance(net, int) else z if net == "z" else int(net == "1") for net in nets]


def _number(cell: Cell, parameter: str) -> int:
    return int(cell["parameters"].get(parameter, "0").replace("x", "0"), 2)


class RawCircuit:
    """A flat module, in Yosys's numbers for its nets. A black box that is out of `scope` gives zeros.

    Attributes:
        storage: The clock, d, load and value of each bit, as `Netlist` has them.
        keepers: For each three-state net, a latch that holds its last driven value, as its charge does.
        cell_of: The name of the cell that drives each net.
    """

    def __init__(self, module: dict[str, Any], lines: Lines, top: str, scope: Scope) -> None:
        self._module, self._lines, self._top = module, lines, top
        self._spare = count(1 << 30)
        self.gates: dict[int, Gate] = {}
        self.storage: dict[int, Gate] = {}
        self.memories: list[dict[str, Any]] = []
        self.keepers: dict[int, int] = {}
        self.cell_of: dict[int, str] = {}
        self._drivers: dict[int, list[int]] = {}  # of the nets that have several
        self._enables: dict[int, int] = {}  # of the drivers that can float
        self._inputs = {
            net for p in module["ports"].values() if p["direction"] == "input" for net in p["bits"]
        }
        understood: dict[str, Callable[[str, Cell, Pins], None]] = {
            **{name: self._logic for kind in LOGIC for name in (f"${kind}", f"$_{kind.upper()}_")},
            **{f"${kind}": self._stored for kind in STORAGE},
            **dict.fromkeys((DRIVER, BUFFER, "$tribuf", "$_TBUF_", "$buf", "$_BUF_"), self._buffer),
            "$mem_v2": self._memory,
        }
        for name, cell in module["cells"].items():
            if cell["type"] in understood:
                understood[cell["type"]](
                    name, cell, {pin: bits(nets) for pin, nets in cell["connections"].items()}
                )
            elif cell["type"] not in _NO_HARDWARE and not scope.hides(name):
                raise InputError(
                    f"{top} has a cell {cell['type']}{self.at(name)}, which is no gate or flip-flop"
                )
        self._floating = self._through_multiplexers([*self._enables])
        self._join_drivers()
        if self.memories:
            self._mark_clocked_reads()

    def place(self, cell: str) -> str:
        return "".join(self._lines.named_in(self._module["cells"][cell]["attributes"].get("src", ""))[:1])

    def at(self, cell: str) -> str:
        return f" at {place}" if (place := self.place(cell)) else ""

    def _gate(self, kind: int, a: int, b: int = 0, s: int = 0) -> int:
        self.gates[net := next(self._spare)] = (kind, a, b, s)
        return net

    def _output(self, net: int, cell: str) -> int:
        """The net that this cell drives: a new one, if `net` has a driver already."""
        if net < 2 or net in self._inputs:
            raise InputError(f"{self._top} drives an input or a constant{self.at(cell)}")
        if net in self.cell_of:
            self._drivers.setdefault(net, []).append(net := next(self._spare))
        self.cell_of[net] = cell
        return net

    def _logic(self, name: str, cell: Cell, pins: Pins) -> None:
        kind, select = LOGIC[cell["type"].strip("$_").lower()], pins.get("S", [0])[0]
        a, b = (
            nets + [nets[-1] if nets and _number(cell, f"{pin}_SIGNED") else 0] * len(pins["Y"])
            for pin in "AB"
            for nets in [pins.get(pin, [])]
        )
        for i, net in enumerate(pins["Y"]):
            self.gates[net := self._output(net, name)] = (kind, a[i], b[i], select)
            if kind == MUX and "z" in (sides := [cell["connections"][pin][i] for pin in "AB"]):
                self._enables[net] = self._gate(MUX, *(int(side != "z") for side in sides), select)  # type: ignore[call-arg]

    def _buffer(self, name: str, cell: Cell, pins: Pins) -> None:
        (enable,) = pins.get("EN") or pins.get("E") or [1]
        for net, a in zip(pins["Y"], bits(cell["connections"]["A"], _FLOATING), strict=True):
            self.gates[net := self._output(net, name)] = (AND, max(a, 0), enable, 0)
            if a == _FLOATING or len(pins) > 2:
                self._enables[net] = 0 if a == _FLOATING else enable

    def _stored(self, name: str, cell: Cell, pins: Pins) -> None:
        def active(pin: str, bit: int = 0) -> int:
            if pin not in pins:
                return 0
            return pins[pin][bit] if _number(cell, f"{pin}_POLARITY") else self._gate(NOT, pins[pin][bit])

        is_latch, clock, reset = "latch" in cell["type"], active("CLK"), active("ARST")
        enable = self._gate(OR, active("EN" if is_latch else "ALOAD"), reset)
        for i, net in enumerate(pins["Q"]):
            load, value = enable, pins.get("AD", pins["D"])[i] if is_latch or "AD" in pins else 0
            if reset:
                fixed = _number(cell, "ARST_VALUE") >> i & 1
                value = self._gate(MUX, value, fixed, reset) if is_latch else fixed
            if "SET" in pins:
                sets, clears = active("SET", i), active("CLR", i)
                load = self._gate(OR, enable, self._gate(OR, sets, clears))
                value = self._gate(
                    AND, self._gate(OR, value, sets) if is_latch else 1, self._gate(NOT, clears)
                )
            self.storage[self._output(net, name)] = (clock, pins["D"][i], load, value)

    def _memory(self, name: str, cell: Cell, pins: Pins) -> None:
        width, n_bits, n_writes = (_number(cell, key) for key in ("WIDTH", "ABITS", "WR_PORTS"))
        if (
            _number(cell, "RD_CLK_ENABLE")
            or _number(cell, "WR_CLK_ENABLE") != (1 << n_writes) - 1
            or n_bits > 32
        ):
            raise InputError(
                f"the memory {name}{self.at(name)} has a kind of port that the gate engine lacks"
            )

        def part(pin: str, port: int) -> list[int]:
            return pins[pin][port * (size := n_bits if "ADDR" in pin else width) :][:size]

        pins["RD_DATA"] = [self._output(net, name) for net in pins["RD_DATA"]]
        self.memories.append(
            {
                "name": name,
                "width": width,
                "size": _number(cell, "SIZE"),
                "offset": _number(cell, "OFFSET"),
                "initial": cell["parameters"]["INIT"][::-1].replace("x", "0").rstrip("0"),
                "columns": [next(self._spare) for _ in range(width)],
                "reads": [[part("RD_ADDR", i), part("RD_DATA", i)] for i in range(_number(cell, "RD_PORTS"))],
                "writes": [
                    [[clock if _number(cell, "WR_CLK_POLARITY") >> i & 1 else self._gate(NOT, clock)]]
                    + [part(pin, i) for pin in ("WR_ADDR", "WR_DATA", "WR_EN")]
                    for i, clock in enumerate(pins["WR_CLK"])
                ],
            }
        )

    def _enable(self, net: int) -> int:
        """The net that tells whether this one is driven. A z passes through multiplexers."""
        if net not in self._enables:
            self._enables[net] = 1  # also for the time being, since there may be a loop
            if net in self._floating:
                _, a, b, s = self.gates[net]
                self._enables[net] = self._gate(MUX, self._enable(a), self._enable(b), s)
        return self._enables[net]

    def _join_drivers(self) -> None:
        """A driver that floats gives 0, as under Verilator, so a bus is the OR of its drivers."""
        named = (wire["bits"] for wire in self._module["netnames"].values() if not wire["hide_name"])
        alone: dict[int, list[int]] = {net: [] for nets in named for net in nets if net in self._floating}
        for net, others in (alone | self._drivers).items():
            if 1 in (enables := [*map(self._enable, (net, *others))]) and others:
                places = dict.fromkeys(self.at(self.cell_of[each]) for each in (net, *others))
                raise InputError(
                    f"{self._top} has a net with several drivers that do not all float" + " and".join(places)
                )
            for other in others:
                self.gates[net] = (OR, self._gate(*self.gates[net]), other, 0)
            self.keepers[net] = keeper = next(self._spare)
            self.storage[keeper] = (0, net, reduce(lambda a, b: self._gate(OR, a, b), enables), net)

    @cached_property
    def _multiplexers(self) -> dict[int, list[int]]:
        """Those that take each net as data."""
        readers: dict[int, list[int]] = {}
        for net, (kind, a, b, _) in self.gates.items():
            for each in (a, b) if kind == MUX else ():
                readers.setdefault(each, []).append(net)
        return readers

    def _through_multiplexers(self, nets: Sequence[int]) -> set[int]:
        """These nets, and all that they reach as the data of multiplexers."""
        reached, pending = set(nets), list(nets)
        while pending:
            pending += (new := set(self._multiplexers.get(pending.pop(), ())) - reached)
            reached |= new
        return reached

    def _mark_clocked_reads(self) -> None:
        """A read has a clock if only the data inputs of multiplexers lie between it and flip-flops."""
        others = {net for port in self._module["ports"].values() for net in bits(port["bits"])}
        others.update(net for memory in self.memories for address, _ in memory["reads"] for net in address)
        for clock, d, load, value in self.storage.values():
            others.update((clock, load, value, 0 if clock else d))
        for kind, a, b, s in self.gates.values():
            others.update((s,) if kind == MUX else (a, b))
        for memory in self.memories:
            reads = enumerate(self._through_multiplexers(data) for _, data in memory["reads"])
            memory["clocked"] = [number for number, reached in reads if reached.isdisjoint(others)]
