"""A user's design as a netlist, under the same driver."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.gates.engine import GateEngine
from slhlab.sim.gates.lower import netlist_of
from slhlab.sim.registers import Register
from slhlab.targets.gate_bench import GateBench
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.simulator import DrivenSimulator, survey
from slhlab.targets.window import Window


class DrivenGates(GateBench):
    def __init__(self, design: Design, window: Window) -> None:
        self.design, self.plan, self._window = design, survey(design).stretches, window
        self.netlist = netlist_of(design.circuit.hdl, design.folders, set(design.engine.registers))
        self._simulator = DrivenSimulator(design, window)
        self.window = range(window.start, window.start + self._simulator.n_samples)
        self.public = [*(register.name for register in design.public), *design.public_ports]
        self.liberty = design.spec.liberty

    def open(self) -> GateEngine:
        """An array's leftmost entry lies in the top bits of Yosys's port."""
        layouts = {}
        for name, bounds in self.design.circuit.arrays.items():
            nets = np.reshape(
                self.netlist.ports[name][0], [*(abs(left - right) + 1 for left, right in bounds), -1]
            )
            nets = np.flip(nets, [axis for axis, (left, right) in enumerate(bounds) if left < right])
            layouts[name] = nets.reshape(-1, nets.shape[-1]).tolist()
        return GateEngine(self.netlist, self.design.spec.clock, layouts)

    def play(self, engine: GateEngine, inputs: Sequence[TraceInput], beyond: bool = False) -> None:
        self.design.driver.run(engine, inputs, self.plan)

    def verilated(self, given: TraceInput) -> Iterable[tuple[Register, NDArray[np.uint8]]]:
        whole, registers = (
            DrivenSimulator(self.design, Window("all")),
            [*self.design.engine.registers.values()],
        )
        (values,) = next(next(whole.watch([given], registers, [range(whole.n_samples, whole.n_samples)])))
        return zip(
            registers, np.split(values, np.cumsum([each.data.size for each in registers])), strict=False
        )

    def locate(self, cycles: Sequence[int]) -> list[dict[str, Any]]:
        return self._simulator.timeline.locate([min(cycle, len(self.window) - 1) for cycle in cycles])
