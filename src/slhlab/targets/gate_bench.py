"""A target as a netlist, with what drives it; and its power traces, from every net's transitions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.sim.gates.engine import LANES, Enough, GateEngine, Recording
from slhlab.sim.gates.liberty import loads_and_delays, outer_nets
from slhlab.sim.gates.netlist import Netlist
from slhlab.sim.registers import Register
from slhlab.targets.inputs import TraceInput


def nets_of(netlist: Netlist, register: Register) -> list[list[int]] | None:
    """For each entry of a register that Verilator shows. None if the netlist keeps it in another shape."""
    found = netlist.registers
    if register.entries > 1:
        names = [name for name in found if name.rpartition("[")[0] == register.name]
        entries = [found[name] for name in sorted(names, key=lambda name: int(name.rpartition("[")[2][:-1]))]
    else:
        entries = [found.get(register.name, [])]
    return entries if [*map(len, entries)] == [register.bits] * register.entries else None


class GateBench(ABC):
    """Each thread needs its own.

    Attributes:
        window: The samples that are tested, as the engine counts them.
        public: The names of the registers and output ports that are public by design.
        liberty: The library that the design names.
        left_out: What the target puts out of scope, each with the reason.
    """

    netlist: Netlist
    window: range
    public: Sequence[str] = ()
    liberty: Path | None = None
    left_out: Mapping[str, str] = MappingProxyType({})

    @abstractmethod
    def open(self) -> GateEngine: ...

    @abstractmethod
    def play(self, engine: GateEngine, inputs: Sequence[TraceInput], beyond: bool = False) -> None:
        """Drive the traces through the window, or so far `beyond` it that its results are published."""

    @abstractmethod
    def verilated(self, given: TraceInput) -> Iterable[tuple[Register, NDArray[np.uint8]]]:
        """Under Verilator, each register's contents where `play` ends."""

    @abstractmethod
    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        """As `Timeline.locate`."""

    def for_probing(self, given: TraceInput) -> TraceInput:
        """The public inputs to hold fixed, such that the window covers the most."""
        return given

    def open_with_cells(self, inputs: Sequence[TraceInput]) -> GateEngine:
        """Rehearse, and give nets to each word of a large memory that differs between these traces.

        This replaces `netlist`.
        """
        engine = self.open()
        if not self.netlist.memories:
            return engine
        self.play(engine, inputs)
        self.netlist = self.netlist.with_cells(engine.varied_words())
        return self.open()

    def public_nets(self) -> tuple[list[int], list[int]]:
        """Those of storage, and those of ports."""
        registers, ports = self.netlist.registers, self.netlist.ports
        stored = [
            net
            for name, nets in registers.items()
            if {name, name.rpartition("[")[0]} & {*self.public}
            for net in nets
        ]
        return stored, [
            net for name in self.public if name in ports for net in ports[name][0] if net not in stored
        ]

    def check(self, engine: GateEngine, inputs: Sequence[TraceInput]) -> None:
        """Yosys and Verilator may read a design differently, and then a verdict would be about another."""
        self.play(engine, inputs)
        for register, wanted in self.verilated(inputs[-1]):
            for nets, entry in zip(
                nets_of(self.netlist, register) or (), wanted.reshape(register.entries, -1), strict=False
            ):
                found = engine.values(nets)[-1]
                if (found != entry[: len(found)]).any():
                    raise ToolError(
                        f"Yosys's netlist of {self.netlist.top} differs from what Verilator simulates, in "
                        f"{register.name}: look for a race, an x, or code under the macro SYNTHESIS"
                    )


class GatePower:
    """A sample counts the nets that settle to a new value, or with `glitches` every transition on the way."""

    def __init__(self, bench: GateBench, glitches: bool, liberty: Path | None = None) -> None:
        self.bench, self.n_samples = bench, len(bench.window)
        self._glitches, self._liberty, self._checked = glitches, liberty or bench.liberty, False

    @cached_property
    def _engine(self) -> GateEngine:
        netlist, engine = self.bench.netlist, self.bench.open()
        weights = outer_nets(netlist).astype(np.uint8) if netlist.cell_types else None
        if self._glitches and self._liberty:
            engine.weigh(*loads_and_delays(netlist, self._liberty))
        else:
            engine.weigh(weights, np.ones(len(netlist.gates), np.uint32) if self._glitches else None)
        return engine

    def record(self, inputs: Sequence[TraceInput], advance: Any) -> NDArray[np.uint32]:
        if not self._checked:
            self.bench.check(self._engine, inputs[:1])
            self._checked = True
        traces = np.zeros((len(inputs), self.n_samples), np.uint32)
        for first in range(0, len(inputs), LANES):
            with self._engine.recording(Recording(self.bench.window, traces[first : first + LANES])):
                self.bench.play(self._engine, batch := inputs[first : first + LANES])
            advance(len(batch))
        return traces

    def by_net(
        self, inputs: Sequence[TraceInput], labels: NDArray[Any], sums: Mapping[int, NDArray[np.float64]]
    ) -> None:
        """Add to some samples' `sums`, as `Recording.by_net` has them.

        Labels other than 0 and 1 are left out.
        """

        def after(sample: int) -> None:
            if sample == max(sums):
                raise Enough

        recording = Recording(self.bench.window, by_net=sums, labels=labels.astype(np.uint8), after=after)
        with self._engine.recording(recording):
            self.bench.play(self._engine, inputs)
