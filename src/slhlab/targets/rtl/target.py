"""A design of the user's, in Verilog or SystemVerilog, which a target file names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from slhlab.doubts import Doubt
from slhlab.sim import storage
from slhlab.sim.hdl import Hdl
from slhlab.sim.synth.netlist import ARTIX7, Netlist
from slhlab.sim.synth.placement import Placement, place
from slhlab.sim.synth.sources import through_yosys
from slhlab.sim.synth.standard_cells import CellFigures, map_to_cells
from slhlab.sim.tools import CXX, VERILATOR
from slhlab.slhdsa import Params
from slhlab.targets.capabilities import Gates, Registers, Timing, Traces
from slhlab.targets.circuit import Circuit, Synthesis, summarize
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.computing import Signature
from slhlab.targets.rtl.design import Design, Spec
from slhlab.targets.rtl.driver import DriverRun
from slhlab.targets.rtl.faults import DrivenFaults
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.rtl.hash_calls import DrivenCalls, calls_of, in_cycles
from slhlab.targets.rtl.simulator import DrivenSimulator, parse_window, samples_of, survey, whole_run
from slhlab.targets.rtl.timing import DrivenComparator
from slhlab.targets.rtl.values import Inputs
from slhlab.targets.simulator import Setup, Simulator
from slhlab.targets.target import Capability, Target
from slhlab.targets.timing import TimingComparator
from slhlab.targets.window import Window

_MOST_TIMED = 100_000  # cycles of a signer, unless the user names a window
_UNUSUAL = {
    storage.LATCH: "these are latches, and their change over each cycle is counted",
    storage.BLOCKING: "these keep a value from a blocking assignment, and are counted as flip-flops",
    storage.MIXED: "these are only in part flip-flops, and are counted whole",
}


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if names[8:] else "")


def _surveyed(design: Design, window: Window) -> DriverRun:
    return survey(design, in_cycles(design, window).stop)


@dataclass(frozen=True)
class RtlTarget(Target, Traces, Registers, Timing, Gates, Circuit):
    spec: Spec
    folder: Path

    table = "rtl"
    has_long_runs = False

    @classmethod
    def from_file(cls, path: Path, name: str, table: dict[str, Any]) -> Target:
        return cls(name, Spec.read(path, table), path.parent)

    def design(self) -> Design:
        return Design(self.spec, self.folder)

    @cached_property
    def masked(self) -> bool:
        return _surveyed(self.design(), self.window(None)).uses_masks

    @property
    def params(self) -> Params | None:
        return self.spec.computation.params if self.spec.computation else None

    @property
    def _signs(self) -> bool:
        return isinstance(self.spec.computation, Signature)

    def description(self) -> dict[str, str]:
        return self.spec.computation.description() if self.spec.computation else {}

    def identity(self) -> dict[str, str]:
        return self.design().identity

    def tools(self) -> dict[str, str]:
        """A stored set keeps these, and so knows what its traces leave out."""
        scope = {"out_of_scope": ", ".join(self.spec.out_of_scope)} if self.spec.out_of_scope else {}
        return {"verilator": VERILATOR.version(), "cxx": CXX.version(), **scope}

    @property
    def secrets(self) -> Sequence[str]:
        return list(self.spec.secret) or super().secrets

    @property
    def left_out(self) -> dict[str, str]:
        return self.spec.left_out

    @property
    def has_public_inputs(self) -> bool:
        return bool(self.spec.public or self.spec.computes)

    def secret_bits(self, params: Params) -> int:
        return self.spec.secret_bits

    def fields(self, inputs: Sequence[TraceInput]) -> dict[str, list[bytes]]:
        values = Inputs(inputs, self.spec.secret, self.spec.public).named
        return {name: [row[::-1].tobytes() for row in value.rows] for name, value in values.items()}

    def cautions(self, setup: Setup) -> list[str]:
        design, said = self.design(), []
        if not (_surveyed(design, self.window(None)).expects or self.spec.computes):
            said.append(f"{self.spec.driver.name} has no dut.expect, so nothing shows that the design works")
        if design.public:
            said.append(
                f"these are declared public, and not tested: {_some([r.name for r in design.public])}"
            )
        for kind, text in _UNUSUAL.items():
            if names := [
                each.name
                for each in design.circuit.stored
                if each.kind == kind and not design.scope.hides(each.name)
            ]:
                said.append(f"{text}: {_some(names)}")
        return said

    def window(self, text: str | None) -> Window:
        name = (text or "first-prf").strip().lower()
        if self._signs and name in ("first-prf", "sign"):
            return Window("all" if name == "sign" else name)
        return parse_window(self.name, text)

    @property
    def probed(self) -> Window:
        return self.window(None)

    @property
    def timed(self) -> str | None:
        if not self._signs:
            return None
        return f"0:{_MOST_TIMED}" if whole_run(self.design()).cycles > _MOST_TIMED else "all"

    def parts(self) -> Sequence[Capability]:
        calls = [DrivenCalls(self.design, not self._signs)] if self.spec.computes else []
        return [DrivenFaults(self.name, self.design), *calls]

    def traces_at_once(self, engine: str) -> int:
        return 64

    def simulator(self, setup: Setup, engine: str) -> Simulator:
        return self.inspector(setup)

    def inspector(self, setup: Setup) -> DrivenSimulator:
        design = self.design()
        return DrivenSimulator(design, in_cycles(design, setup.window), calls_of(design))

    def synthesize(self) -> Synthesis:
        hdl, folders = self._circuit()
        made = through_yosys(hdl, folders, f"{ARTIX7} -top {hdl.top}", f"Synthesizing {self.name}")
        return summarize(self.name, Netlist.read(made.netlist, hdl.top), made.yosys)

    def in_cells(self, liberty: Path) -> CellFigures:
        hdl, folders = self._circuit()
        return map_to_cells(hdl, liberty, folders, "")

    def on_ecp5(self) -> Placement:
        return place(*self._circuit(), "")

    def _circuit(self) -> tuple[Hdl, Sequence[Path]]:
        """The design, and the folders in which its `$readmemh` looks."""
        design = self.design()
        return design.circuit.hdl, design.folders

    def gates(self, setup: Setup) -> DrivenGates:
        design = self.design()
        return DrivenGates(design, in_cycles(design, setup.window))

    def comparator(self, setup: Setup) -> TimingComparator:
        design = self.design()
        return DrivenComparator(design, in_cycles(design, setup.window))

    def check_answers(self, setup: Setup, inputs: Sequence[TraceInput]) -> None:
        design = self.design()
        design.driver.run(design.engine, inputs, _surveyed(design, setup.window).stretches, aligned=False)

    def audit(self, setup: Setup, inputs: Sequence[TraceInput]) -> list[Doubt]:
        self.check_answers(setup, inputs)
        cycles = in_cycles(design := self.design(), setup.window)
        window = samples_of(cycles, plan := survey(design, cycles.stop).stretches)
        lines = {
            str(line): None
            for line, at, varies, _ in plan
            if varies and at.start < window.stop and window.start < at.stop
        }
        seen = (
            f"the wait at {_some([*lines])} ends on different cycles. Traces are lined up again after it, "
            "but a leak within it may be smeared, or be one of timing"
        )
        remedy = "run `slhlab timing`, and have the driver hold fixed whatever decides the wait"
        return [Doubt("varying-wait", seen, remedy)] if lines else []
