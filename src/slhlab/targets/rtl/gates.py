"""A user's design as a netlist, under the same driver."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slhlab._settings import choose_near
from slhlab.errors import ToolError
from slhlab.sim.engine import Rows
from slhlab.sim.gates.cross_check import CrossCheck, Differs
from slhlab.sim.gates.engine import GateEngine, Recording
from slhlab.sim.gates.lower import UNDEFINED, netlist_of
from slhlab.sim.gates.netlist import Netlist
from slhlab.sim.registers import Register
from slhlab.sim.scope import wildcard
from slhlab.sim.storage import LATCH
from slhlab.targets.gate_bench import Draw, GateBench
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.simulator import DrivenSimulator, made_up, survey
from slhlab.targets.rtl.values import Inputs
from slhlab.targets.window import Window

_MOST_CYCLES = 1000  # after which the registers are compared
_MOST_BITS = 1 << 26
_CHOICES = 64  # for the undefined values, in each trace


class _Undecided(GateEngine):
    """Each copy has its own random choice for the undefined values."""

    def start(self, n_copies: int) -> None:
        super().start(n_copies)
        self._rng = np.random.default_rng(0)
        self.choose_again()

    def choose_again(self) -> None:
        port = self.ports[UNDEFINED]
        self.write(port, 0, self._rng.integers(0, 256, (self.n_copies, port.bits // 8), np.uint8))


class DrivenGates(GateBench):
    def __init__(self, design: Design, window: Window) -> None:
        self._survey = survey(design, window.stop)
        self.design, self.plan = design, self._survey.stretches
        self.netlist = self._lowered(undefined=False)
        self._simulator = DrivenSimulator(design, window)
        self.window = range(window.start, window.start + self._simulator.n_samples)
        self.public = [*(register.name for register in design.public), *design.public_ports]
        self.ideal = [name for pattern in design.spec.ideal_generator for name in self._registers(pattern)]
        self.liberty = [*map(Path, design.spec.liberty)]
        self._compared, simulated = self._sort_registers()
        self.left_out = design.spec.left_out | dict.fromkeys(simulated, "the macro SYNTHESIS removes them")

    def _lowered(self, undefined: bool) -> Netlist:
        design, registers = self.design, {each.name: each.bounds for each in self.design.circuit.stored}
        return netlist_of(design.circuit.hdl, design.folders, registers, design.scope, undefined)

    def _layouts(self, netlist: Netlist) -> dict[str, list[list[int]]]:
        """An array's leftmost entry lies in the top bits of Yosys's port."""
        layouts = {}
        for name, bounds in self.design.circuit.arrays.items():
            nets = np.reshape(
                netlist.ports[name][0], [*(abs(left - right) + 1 for left, right in bounds), -1]
            )
            nets = np.flip(nets, [axis for axis, (left, right) in enumerate(bounds) if left < right])
            layouts[name] = nets.reshape(-1, nets.shape[-1]).tolist()
        return layouts

    def open(self) -> GateEngine:
        return GateEngine(self.netlist, self.design.spec.clock, self._layouts(self.netlist))

    def play(self, engine: GateEngine, inputs: Sequence[TraceInput], beyond: bool = False) -> None:
        self.design.driver.run(engine, inputs, self.plan)

    def check(self, engine: GateEngine, inputs: Sequence[TraceInput]) -> None:
        """Compares all registers and outputs after each cycle, or after many, and the memories at the end.

        The two may differ where an undefined value decides, such as a bit beyond a vector's end.
        """
        inputs = [*inputs[-4:], *(made_up(i, self.design.spec.secret_bits) for i in range(2, 6))]
        run = Window("cycles", 0, self.plan[-1].samples.stop) if self.plan[-1].cut else Window("all")
        check, simulator = CrossCheck(self.netlist), DrivenSimulator(self.design, run)
        n_cycles = simulator.n_samples
        most = min(n_cycles, _MOST_CYCLES, max(2, _MOST_BITS // (len(check.nets) * len(inputs))))
        cycles = np.unique(np.linspace(0, n_cycles - 1, most).round().astype(int)).tolist()

        def verilated(chosen: Sequence[Register], after: Sequence[int]) -> list[tuple[Register, Rows]]:
            if not chosen:
                return []
            traces = simulator.watch(inputs, chosen, [range(cycle + 1, cycle + 1) for cycle in after])
            values = np.concatenate(np.stack([np.concatenate([*trace]) for trace in traces], axis=1))
            return [
                *zip(chosen, np.split(values, np.cumsum([r.data.size for r in chosen]), axis=1), strict=False)
            ]

        small = [each for each in self._compared if not check.is_a_memory(each)]
        registers = verilated([*small, *self.design.engine.outputs], cycles)
        memories = verilated([*filter(check.is_a_memory, self._compared)], cycles[-1:])
        observed, _ = self._observe(engine, inputs, cycles, 1)
        moments = [f" after cycle {cycle:,}" for cycle in cycles for _ in inputs]
        try:
            check.compare(observed, registers, moments)
            check.compare_memories(engine, memories)
        except Differs as difference:
            netlist = self._lowered(undefined=True)
            undecided = _Undecided(netlist, engine.clocks, self._layouts(netlist))
            try:
                _, varying = self._observe(undecided, inputs, cycles, _CHOICES)
            except ToolError:  # an undefined value decides a wait
                raise difference from None
            check.compare(observed, registers, moments, check.taken_from(CrossCheck(netlist), varying))
            check.compare_memories(engine, memories, undecided)
            what = f"other choices for the undefined value in {difference.where}"
            self.left_out = {**self.left_out, what: "the netlist has only Yosys's"}

    def _observe(
        self, engine: GateEngine, inputs: Sequence[TraceInput], cycles: Sequence[int], n_copies: int
    ) -> tuple[Rows, Rows]:
        """For each cycle and input, its first copy's observation, and the bits in which its copies differ."""
        check, observed, varying = CrossCheck(engine.netlist), list[Rows](), list[Rows]()

        def observe(_: int) -> None:
            copies = check.observe(engine).reshape(len(inputs), n_copies, -1)
            observed.append(copies[:, 0].copy())
            varying.append(np.bitwise_or.reduce(copies ^ copies[:, :1], axis=1))
            if isinstance(engine, _Undecided):  # or else one cycle's choice could cancel another's
                engine.choose_again()

        # Answers are checked under Verilator alone. Here the first register to differ says more.
        with engine.recording(Recording(range(cycles[-1] + 1), stops=cycles, after=observe)):
            self.play(engine, [each._replace(number=-1) for each in inputs for _ in range(n_copies)])
        return np.concatenate(observed), np.concatenate(varying)

    def _sort_registers(self) -> tuple[list[Register], list[str]]:
        """Those that the netlist must have, and the names of those that only a simulation has."""
        design, check = self.design, CrossCheck(self.netlist)
        kinds, known, unknown = {each.name: each.kind for each in design.circuit.stored}, [], []
        for name, register in design.engine.registers.items():
            if check.knows(register) or check.is_a_memory(register):
                known.append(register)
            # Yosys keeps every latch that has a name. So this one is only a variable that nothing reads.
            elif kinds[name] != LATCH and not design.scope.hides(name):
                unknown.append(register)
        real = design.in_hardware() if unknown else set()
        return known + [each for each in unknown if each.name in real], [
            each.name for each in unknown if each.name not in real
        ]

    def _registers(self, pattern: str) -> list[str]:
        """Those that match, and the entries of the arrays that do."""
        wanted = re.compile(wildcard(pattern) + r"(\[\d+\])*")
        known = self.netlist.registers
        return [*filter(wanted.fullmatch, known)] or [choose_near("register", pattern, known)]

    def randomness(self, inputs: Sequence[TraceInput]) -> list[Draw]:
        x = Inputs(inputs, self.design.spec.secret, self.design.spec.public)
        return [Draw(x.random(bits).rows, bits) for bits in self._survey.drawn]

    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        return self._simulator.timeline.locate([min(cycle, len(self.window) - 1) for cycle in cycles])
