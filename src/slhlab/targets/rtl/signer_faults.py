"""Faults in a whole signer. A batch starts from a snapshot, just before the first of its faults."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab.errors import ToolError
from slhlab.sim.engine import Rows
from slhlab.sim.gates.engine import LANES
from slhlab.sim.gates.snapshots import ResumingEngine
from slhlab.targets.faulting import Disturbed, FaultSpec, Request, Survey
from slhlab.targets.gate_faults import Played
from slhlab.targets.gate_sites import Run
from slhlab.targets.rtl.fault_injector import ComputingInjector, input_for
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.window import Window

_MOST_BATCHES = 4  # that are sorted by time together. A checkpoint waits for them all


class SignerInjector(ComputingInjector):
    """`bench` needs only the first cycles, in which it compares the netlist with Verilator.

    One copy of each batch has no fault. It leaves the snapshots, and shows that the netlist signs rightly.
    """

    lanes, trial_batches = LANES - 1, 1
    method = (
        "A fault is detected if an alarm is raised between the trigger and dut.answer, and the host is then "
        "trusted to withhold the signature. The signer hangs if a wait passes its limit, or twice its "
        "time and "
        f"{ComputingInjector.patience:,} cycles. What the driver has read is graded even then."
    )

    def __init__(self, spec: FaultSpec, bench: DrivenGates, request: Request, window: Window) -> None:
        super().__init__(spec, bench, input_for(request, spec.seed), window)
        self._missing = request.key.params.sig_bytes - len(self.right)
        self.engine = self._resuming = ResumingEngine(self.engine)
        self.engine.watch_alarms(*self.alarms)

    def survey(self) -> Survey:
        found = super().survey()
        phase = (
            f"the first {len(self.right):,} bytes of a signature" if self._missing else "a whole signature"
        )
        rest = {f"the other {self._missing:,} bytes": "the driver ends before them"} if self._missing else {}
        return replace(
            found,
            spared={**found.spared, **rest},
            operation="start" if self._missing else "sign",
            phases=[f"{phase}, {len(self.window):,} of its {len(self.cycles):,} cycles"],
            most_batches=_MOST_BATCHES,
        )

    def inject(self, number: int) -> Disturbed:
        return self.disturb([self.numbered(number)])[0]

    def inject_many(self, numbers: Sequence[int], advance: Callable[[int], None]) -> Iterator[Disturbed]:
        runs, found = [*map(self.numbered, numbers)], dict[int, Played]()
        in_time = sorted(range(len(runs)), key=lambda index: _start(runs[index]))
        for at in range(0, len(runs), self.lanes):
            batch = in_time[at : at + self.lanes]
            with _in_steps(advance, len(batch)) as passed:
                found |= zip(batch, self._play([runs[index] for index in batch], passed), strict=True)
        return (self.described(run, found[index]) for index, run in enumerate(runs))

    def play(self, runs: Sequence[Run]) -> Sequence[Played]:
        with progress("Signing on the gates, per cent", 100) as advance, _in_steps(advance, 100) as passed:
            return self._play(runs, passed)

    def _play(self, runs: Sequence[Run], passed: Callable[[float], None]) -> list[Played]:
        self._resuming.resume_before(min(map(_start, runs)), len(self.cycles), passed)
        copies, answers = len(runs) + 1, list[tuple[Rows, NDArray[np.bool_]]]()
        hung = self.drive(
            [Run(()), *runs], [self.given] * copies, lambda rows: answers.append((rows, self.engine.alarms()))
        ).hung
        rows, raised = np.broadcast_to(answers[0][0], (copies, len(self.right))), answers[0][1]
        spoiled = (rows != self.right).any(axis=1)
        if spoiled[0] or hung[0] or raised[0]:
            what = "raises its alarm" if raised[0] else "does not sign as it does under Verilator"
            raise ToolError(f"even without a fault, the netlist of {self.bench.netlist.top} {what}")
        late = self.late_alarms(spoiled & ~raised)
        return [
            Played("detected", spoiled=spoiled[copy])
            if raised[copy]
            else Played(
                "hang" if hung[copy] else "released",
                rows[copy].tobytes(),
                b"",
                None,
                late[copy],
                spoiled[copy],
            )
            for copy in range(1, copies)
        ]


def _start(run: Run) -> int:
    return min(fault.cycle for fault in run.faults)


@contextmanager
def _in_steps(advance: Callable[[int], None], total: int) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done so far, and tells `advance` of it in whole steps."""
    told = 0

    def passed(share: float) -> None:
        nonlocal told
        steps = max(0, int(share * total) - told)
        told += steps
        advance(steps)

    yield passed
    passed(1)
