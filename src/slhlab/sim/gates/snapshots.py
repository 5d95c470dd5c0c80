"""A gate engine that repeats one long run under faults, each time from a snapshot before the first of them.

A driver is a Python function, whose state cannot be saved. So it always runs from its start. Up to the
snapshot it gets the answers that it had before, and no gate is simulated.
"""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.sim.engine import Port, Rows, Step
from slhlab.sim.gates.engine import GateEngine

_SNAPSHOTS = 256


class _Snapshot(NamedTuple):
    """The state before `sample`: the machine's `number` for it, and that of the random ports' generator."""

    sample: int
    number: int
    stream: NDArray[np.uint64]


class ResumingEngine(GateEngine):
    """Simulates the netlist of `plain`.

    All copies of all runs must get the same inputs, and the first copy no fault: it leaves the snapshots.
    """

    def __init__(self, plain: GateEngine) -> None:
        self._snapshots: list[_Snapshot] = []
        self._tape: list[NDArray[Any]] = []  # what each read and each step gave the first copy
        self._from: _Snapshot | None = None
        self._spacing, self._passed = 0, lambda _: None
        super().__init__(
            plain.netlist, plain.clocks, {name: nets.tolist() for name, nets in plain._nets.items()}
        )

    def resume_before(self, sample: int, length: int, passed: Callable[[float], None]) -> None:
        """Prepare a run of `length` samples, in which no fault comes before `sample`.

        `passed` is told now and then which share of the work is done.
        """
        earlier = self._snapshots[: bisect_right(self._snapshots, sample, key=lambda each: each.sample)]
        self._from, self._spacing = earlier[-1] if earlier else None, length // _SNAPSHOTS
        first = self._from.sample if self._from else 0
        self._passed = lambda at: passed(min(1, max(0, at - first) / max(1, length - first)))

    def start(self, n_copies: int) -> None:
        super().start(n_copies)
        self._position = 0

    def write(self, port: Port, entry: int, value: Rows) -> None:
        if not self._from:
            super().write(port, entry, value)

    def read(self, port: Port, entry: int) -> Rows:
        return self._replayed() if self._from else self._taped(super().read(port, entry))

    def run(self, step: Step) -> NDArray[np.int64]:
        if not (snapshot := self._from):
            return self._taped(super().run(step))
        taken = self._replayed()
        if step.samples.stop < snapshot.sample:
            return taken
        self._do("restore", snapshot.number)
        self._from, step.streams[:] = None, snapshot.stream
        done = np.minimum(taken, snapshot.sample - step.samples.start)
        rest = range(snapshot.sample, step.samples.stop)
        left = (step.cycles - done) * (done < taken)
        return np.asarray(done + super().run(step._replace(cycles=left, samples=rest)))

    def _taped(self, answer: NDArray[Any]) -> NDArray[Any]:
        if self._position == len(self._tape):
            self._tape.append(answer[:1].copy())
        self._position += 1
        return answer

    def _replayed(self) -> NDArray[Any]:
        self._position += 1
        return np.repeat(self._tape[self._position - 1], self.n_copies, axis=0)

    def _play(self, sample: int, ticks: int, fields: dict[str, Any]) -> None:
        super()._play(sample, ticks, fields)
        latest = self._snapshots[-1].sample if self._snapshots else 0
        if ticks and sample + ticks > latest + self._spacing:
            number = self.call("save", self.handle)
            self._snapshots.append(_Snapshot(sample + ticks, number, fields["streams"][:1].copy()))

    def _run(self, **fields: Any) -> None:
        super()._run(**fields)
        self._passed(fields["sample"])
