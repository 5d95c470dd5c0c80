"""What one worker of the probing test has: a design as gates, and the traces that drive it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from slhlab._progress import progress
from slhlab.runner.workers import Advance
from slhlab.sim.gates.driven_bits import MASK, SECRET, SEED, Variables, driven_bits, traces_needed
from slhlab.sim.gates.engine import LANES, Recording
from slhlab.sim.gates.prober import GUIDES, ProbedCycles, Test, probe
from slhlab.sim.gates.proofs import Proofs, Prover
from slhlab.targets.gate_bench import Exposure, GateBench
from slhlab.targets.inputs import TraceInput

_PAIRED = 2 * LANES
_CONTROL_TRACES = 4 * _PAIRED


class ProbingTools:
    """Each thread needs its own.

    Args:
        given: Makes an input from its index, whether its secret is random, and whether its masks are on.
        masks: Whether they are on in the test.
        samples: The inputs on which the netlist is compared with Verilator.
    """

    def __init__(
        self,
        bench: GateBench,
        given: Callable[[int, bool, bool], TraceInput],
        masks: bool,
        samples: Sequence[TraceInput],
    ) -> None:
        self.bench, self._given, self._masks = bench, given, masks
        self.engine = bench.open_with_cells(self._inputs(0, masks))
        bench.check(self.engine, samples)
        self.engine.declare_public(*bench.public_nets())
        self._prover: Prover | None = None

    def _inputs(self, traces: int, masks: bool) -> list[TraceInput]:
        kinds = [(i % LANES, i >= LANES) for i in range(_PAIRED)]
        kinds += [(i, i >= GUIDES + traces // 2) for i in range(_PAIRED, GUIDES + traces)]
        return [self._given(*kind, masks) for kind in kinds]

    def active(self, masks: bool) -> list[int]:
        """The first cycle, and those in which anything that differs between traces has moved."""
        varied = np.zeros((len(self.bench.window), 2), np.uint32)
        with self.engine.recording(Recording(self.bench.window, varied=varied)):
            self.bench.play(self.engine, self._inputs(0, masks)[:_PAIRED])
        return list(np.flatnonzero(np.r_[1, varied[:, 1]] + np.r_[varied[:, 0], 0]).tolist())

    def exposures(self) -> list[Exposure]:
        return self.bench.exposures(self.engine, self._inputs(0, self._masks)[:_PAIRED])

    def prove(self, test: Test, is_masked: bool) -> tuple[Test, Proofs]:
        """Prove what can be proved. The test that is returned has only the cycles that are left."""
        if not self._masks or not (is_masked or self.bench.randomness([self._given(0, True, True)])):
            return test, Proofs()
        # Without glitches, a multiplexer can show something new although no register has moved.
        paired = test.active if "glitches" in test.model else range(test.n_cycles)
        proofs = self._proved(test, paired if test.order == 2 else ())
        left = {*proofs.left, *range(proofs.end, test.n_cycles), *(paired if test.order == 2 else ())}
        return replace(test, active=sorted(left)), proofs

    def _variables(self, inputs: Sequence[TraceInput]) -> list[Variables]:
        secrets = np.frombuffer(b"".join(each.sk_seed + each.sk_prf for each in inputs), np.uint8)
        rows = secrets.reshape(len(inputs), -1)
        drawn = [
            Variables(*each[:2], SEED if each.is_seed else MASK) for each in self.bench.randomness(inputs)
        ]
        return [Variables(rows, 8 * rows.shape[1], SECRET), *drawn]

    def _proved(self, test: Test, kept: Sequence[int]) -> Proofs:
        bench, netlist = self.bench, self.bench.netlist
        count = traces_needed(self._variables([self._given(0, True, True)]))
        random = [self._given(i, True, True) for i in range(count)]
        fixed = [self._given(i, False, True) for i in range(LANES)]
        written = driven_bits(self.engine, lambda engine: bench.play(engine, random), self._variables(random))
        ideal = [net for name in bench.ideal for net in netlist.registers[name]]
        prover = Prover(self.engine, test.nets(netlist), ideal, test.settings(netlist), written)
        with progress("Proving, cycles of the window", test.n_cycles) as advance:
            proofs = prover.prove(bench.window, lambda engine: bench.play(engine, fixed), kept, advance)
        self._prover = prover if kept else None
        return proofs

    def probe(self, test: Test, proofs: Proofs, judged: Sequence[int], advance: Advance) -> ProbedCycles:
        """Test what the proofs have left, in some of the active cycles."""
        if test.order == 2 and proofs.end and not self._prover:
            self._proved(test, test.active)
        return self._probed(test, proofs, self._masks, judged, advance)

    def control(self, test: Test) -> bool:
        """Whether the design leaks with its masks off."""
        control = replace(test, order=1, traces=min(test.traces, _CONTROL_TRACES), active=self.active(False))
        return bool(self._probed(control, Proofs(), False, control.active, None).counts["leaking"])

    def _probed(
        self, test: Test, proofs: Proofs, masks: bool, judged: Sequence[int], advance: Advance | None
    ) -> ProbedCycles:
        bench, engine, inputs = self.bench, self.engine, self._inputs(test.traces, masks)
        plays = (
            lambda: bench.play(engine, inputs[:_PAIRED], beyond=True),
            lambda: bench.play(engine, inputs),
        )
        prover = self._prover.prover if self._prover else None
        return probe(engine, bench.window, *plays, test, proofs, prover, judged, advance)
