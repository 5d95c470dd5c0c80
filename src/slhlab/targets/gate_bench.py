"""A target as a netlist, with what drives it; and its power traces, from every net's transitions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.gates.cross_check import CrossCheck
from slhlab.sim.gates.engine import LANES, Enough, GateEngine, Recording
from slhlab.sim.gates.liberty import loads_and_delays, outer_nets
from slhlab.sim.gates.netlist import Netlist
from slhlab.sim.registers import Register
from slhlab.targets.inputs import TraceInput


class Draw(NamedTuple):
    """Random `bits`, as a little-endian number for each trace. A seed goes only into an ideal generator."""

    rows: NDArray[np.uint8]
    bits: int
    is_seed: bool = False


class Exposure(NamedTuple):
    """A public register takes `what` must stay secret, in a cycle that counts from the window's start."""

    register: str
    cycle: int
    what: str


class GateBench(ABC):
    """Each thread needs its own.

    Attributes:
        window: The samples that are tested, as the engine counts them.
        public: The names of the registers and output ports that are public by design.
        liberty: The files of the library that the design names.
        left_out: What the target puts out of scope, each with the reason.
        ideal: The registers whose every new value is declared to be fresh random bits.
        probes_chains: Whether the window is known to hold FORS secrets and chain values.
    """

    netlist: Netlist
    window: range
    public: Sequence[str] = ()
    liberty: Sequence[Path] = ()
    left_out: Mapping[str, str] = MappingProxyType({})
    ideal: Sequence[str] = ()
    probes_chains = False

    @abstractmethod
    def open(self) -> GateEngine: ...

    @abstractmethod
    def play(self, engine: GateEngine, inputs: Sequence[TraceInput], beyond: bool = False) -> None:
        """Drive the traces through the window, or so far `beyond` it that its results are published."""

    def verilated(self, given: TraceInput) -> Iterable[tuple[Register, NDArray[np.uint8]]]:
        """Under Verilator, each register's contents where `play` ends. The usual `check` needs it."""
        raise NotImplementedError

    @abstractmethod
    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        """As `Timeline.locate`."""

    def for_probing(self, given: TraceInput) -> TraceInput:
        """The public inputs to hold fixed, such that the window covers the most."""
        return given

    def randomness(self, inputs: Sequence[TraceInput]) -> list[Draw]:
        """All that `play` draws for these traces, but for the ports that the engine randomizes."""
        return []

    def exposures(self, engine: GateEngine, inputs: Sequence[TraceInput]) -> list[Exposure]:
        """Check what is declared public, where the lab can. 512 fixed secrets precede 512 random ones."""
        return []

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
        check = CrossCheck(self.netlist)
        verilated = ((register, wanted[None]) for register, wanted in self.verilated(inputs[-1]))
        check.compare(check.observe(engine)[-1:], verilated, [""])


class GatePower:
    """A sample counts the nets that settle to a new value, or with `glitches` every transition on the way."""

    def __init__(self, bench: GateBench, glitches: bool, liberty: Path | None = None) -> None:
        self.bench, self.n_samples = bench, len(bench.window)
        self._glitches, self._liberty, self._checked = (
            glitches,
            [liberty] if liberty else bench.liberty,
            False,
        )

    @cached_property
    def _engine(self) -> GateEngine:
        netlist, engine = self.bench.netlist, self.bench.open()
        weights = outer_nets(netlist).astype(np.uint8)
        delays = np.ones(len(netlist.gates), np.uint32) if self._glitches else None
        if self._glitches and self._liberty:
            weights, delays = loads_and_delays(netlist, self._liberty)
        weights[netlist.hidden] = 0
        engine.weigh(None if (weights == 1).all() else weights, delays)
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
