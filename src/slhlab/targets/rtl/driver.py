"""Runs a user's driver on any engine, and gives its faults the user's own file and line."""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._settings import choose_near
from slhlab.errors import InputError, ToolError
from slhlab.sim.engine import Engine, Port, Rows, Step, Until
from slhlab.targets.inputs import TraceInput
from slhlab.targets.rtl.computing import Computation
from slhlab.targets.rtl.mistakes import explain
from slhlab.targets.rtl.values import Bits, Inputs, Value, flat, whole
from slhlab.targets.simulator import MAX_SAMPLES
from slhlab.targets.user_code import UserCode


class Line(NamedTuple):
    function: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"

    def place(self) -> dict[str, dict[str, Any]]:
        """As keys for result.json."""
        return {"driver": {"function": self.function, "file": Path(self.file).name, "line": self.line}}


class Stretch(NamedTuple):
    """A `tick` or a `wait`, and its samples, of which it has none before the trigger.

    If it is `cut`, the run ends with those samples, although the driver has more to do.
    """

    line: Line
    samples: range
    varies: bool = False
    cut: bool = False


class Wait(NamedTuple):
    """`cycles` is what each trace took. Before the trigger it has no `samples`."""

    line: Line
    port: str
    cycles: NDArray[np.int64]
    samples: range


@dataclass
class Faulted:
    """What the driver saw of copies that had faults. A wrong answer, or none, is then no error.

    Attributes:
        failed: The copies for which an `expect` failed.
        hung: Those in which a wait passed its limit, or took twice its planned cycles and `patience` more.
        answered: Gets the bytes of `dut.answer`, a row for each copy, which are compared with nothing.
    """

    failed: NDArray[np.bool_]
    hung: NDArray[np.bool_]
    patience: int = 16
    answered: Callable[[Rows], None] = lambda _: None


class _Cut(BaseException):
    """Ends a driver where the traces end. The driver's own handlers let it pass."""


def _fitted(value: Value, port: Port) -> Bits:
    given = Bits.of(value, port.bits)
    fitted = Bits(given.rows, port.bits)
    if given.width > port.bits and (given != fitted).rows.any():
        raise InputError(f"{port.name} has {port.bits} bits, and this value has {given.width}")
    return fitted


class Dut:
    """The `dut` of a driver: one copy of the design for each trace of the batch.

    Without a `plan` the run is a survey, whose `_stretches` become the plan of all later runs. It ends
    after `stop` samples at the latest.
    """

    def __init__(
        self,
        engine: Engine,
        inputs: Sequence[TraceInput],
        x: Inputs,
        plan: Sequence[Stretch] | None,
        aligned: bool,
        faulted: Faulted | None,
        computation: Computation | None = None,
        stop: int | None = None,
    ) -> None:
        engine.start(len(inputs))
        self._engine, self._inputs, self._x, self._plan = engine, inputs, x, plan
        self._streams, self._aligned, self._faulted = x._port_streams(), aligned, faulted
        self._random: dict[str, Port] = {}
        self._sample: int | None = None
        self._stretches: list[Stretch] = []
        self._waits: list[Wait] = []
        self._driven: set[str] = set()
        self._expects, self._computation = False, computation
        self._stop = plan[-1].samples.stop if plan and plan[-1].cut else stop
        self._answer: Rows | None = None

    def set(self, **values: Value | Sequence[Any]) -> None:
        """Inputs keep these values from now on. An array takes a list, or one value for all entries."""
        for name, value in values.items():
            port, parts = self._input(name), flat(value)
            self._random.pop(name, None)
            if not isinstance(value, list | tuple) and not isinstance(value, Bits):
                parts *= port.entries
            if len(parts) != port.entries:
                raise InputError(f"{name} takes {port.entries} values of {port.bits} bits, not {len(parts)}")
            for entry, part in enumerate(parts):
                self._engine.write(port, entry, _fitted(part, port).rows)

    def randomize(self, *ports: str) -> None:
        """Fresh bits on these inputs at every tick, until they are set. With masks off they are 0."""
        self._random |= {name: self._input(name) for name in ports}
        self._x.uses_masks = True

    def __getitem__(self, name: str) -> Any:
        """The value of a port, or a list of them for an array."""
        port = self._port(name)
        values = [Bits(self._engine.read(port, entry), port.bits) for entry in range(port.entries)]
        return values if port.entries > 1 else values[0]

    def trigger(self) -> None:
        """The trace starts here."""
        if self._sample is not None:
            raise InputError("trigger is called twice, but a trace has one start")
        self._sample = 0

    def tick(self, n: int = 1) -> None:
        """Run `n` whole clock periods."""
        cycles = whole("cycles", n, 0, MAX_SAMPLES)
        cut = cycles > (cycles := min(cycles, self._left))
        self._run(np.full(len(self._inputs), cycles), None, cycles)
        self._record(_caller(), cycles, False, cut)

    def wait(
        self, port: str, value: Value = 1, *, limit: int = 10_000, mask: int = -1, room: int | None = None
    ) -> None:
        """Tick each trace until the bits `mask` of a port equal `value`, which they may already do.

        A wait that varies gets `room` samples, so that all traces go on in step.
        """
        line, watched, limit = _caller(), self._port(port), whole("limit", limit, 1, MAX_SAMPLES)
        if watched.entries > 1:
            raise InputError(f"{port} is an array, which cannot be waited for")
        chosen = _fitted(operator.index(mask), watched)
        wanted = _fitted(value, watched) & chosen

        def unmet() -> NDArray[np.bool_]:
            return np.asarray((self[port] & chosen != wanted).rows[:, 0] != 0)

        span, varies, cut, left, faulted = 0, room is not None, False, self._left, self._faulted
        if self._plan is not None and self._sample is not None:
            _, samples, varies, cut = self._planned(line)
            span = len(samples)
            limit = min(limit, 2 * span + faulted.patience) if faulted else limit
        until = Until(watched, chosen.rows, wanted.rows)
        waiting = unmet() & ~faulted.hung if faulted else unmet()
        taken, late = self._run(waiting * np.int64(min(limit, left)), until, span), unmet()
        if faulted and self._sample is not None:
            faulted.hung |= late
        elif limit <= left and late.any():
            raise ToolError(f"{port} was not reached in {limit:,} cycles{self._in_trace(late)}")
        if self._plan is None:
            varies, span = varies or taken.min() != taken.max(), int(taken.max())
            span = whole("room", room or min(limit, 2 * span + 16), 1, MAX_SAMPLES) if varies else span
            if cut := span > left or bool(late.any() and limit > left):
                varies, span = taken.min() < left, left
        elif (
            self._aligned
            and self._sample is not None
            and not cut
            and (odd := late | (taken > span if varies else taken != span)).any()
        ):
            raise ToolError(
                f"the wait for {port} took {taken[odd][0]:,} cycles{self._in_trace(odd)}, where traces have "
                f"{span:,} for it: test that with `slhlab timing`, and give the wait room={limit}"
            )
        if not cut:
            self._waits.append(Wait(line, port, taken, self._next(span)))
        self._record(line, span, bool(varies), cut)

    def answer(self, value: Bits | Sequence[Any]) -> None:
        """Hand over what the design has computed, as one value or as a list of words from the first on.

        The run ends unless it is the reference's answer in every trace.
        """
        if not (computation := self._computation):
            raise InputError("dut.answer needs `computes` in the target file; without it, use dut.expect")
        if self._answer is not None:
            raise InputError("answer is called twice: collect the words in a list, and hand that over")
        found = Bits.joined(flat(value))
        rows = np.broadcast_to(found.rows, (len(self._inputs), found.rows.shape[1]))
        length = computation.length(found.width)
        self._answer, self._expects = rows[:, :length], True
        if self._faulted:
            self._faulted.answered(self._answer)
        # When two simulators are compared on inputs of the lab's own, the first register to differ says more.
        elif self._plan is None or self._inputs[0].number >= 0:
            right = Bits.strings([computation.answer(given, length) for given in self._inputs])
            if (wrong := (self._answer != right.rows).any(axis=1)).any():
                # The first keys of a survey are the same in any order of their bytes.
                at = np.flatnonzero(wrong)[-1 if self._plan is None else 0]
                cause = explain(computation, self._inputs[at], rows[at].tobytes())
                raise ToolError(
                    f"the answer is wrong for {computation.params}{self._in_trace(wrong)}: {cause}"
                )

    def expect(self, found: Value | Sequence[Any], wanted: Value | Sequence[Any]) -> None:
        """End the run unless the two are equal in every trace."""
        self._expects = True
        if len(ours := flat(found)) != len(theirs := flat(wanted)):
            raise InputError(f"expect compares {len(ours)} values with {len(theirs)}")
        for pair in zip(map(Bits.of, ours), map(Bits.of, theirs), strict=True):
            wrong = np.broadcast_to((pair[0] != pair[1]).rows[:, 0] != 0, len(self._inputs))
            if self._faulted:
                self._faulted.failed |= wrong
            elif self._inputs[0].number >= 0 and wrong.any():  # a survey's traces are not the user's
                got, right = (each.integers()[int(wrong.argmax()) % len(each.rows)] for each in pair)
                raise ToolError(f"expect failed{self._in_trace(wrong)}: got {got:#x}, expected {right:#x}")

    def _port(self, name: str) -> Port:
        ports = self._engine.ports
        return ports[name if name in ports else choose_near("input or output", name, ports)]

    def _input(self, name: str) -> Port:
        if not (port := self._port(name)).is_input:
            raise InputError(f"{name} is an output, and cannot be set")
        if name in self._engine.clocks:
            raise InputError(f"{name} is the clock, which only tick and wait move")
        self._driven.add(name)
        return port

    def _in_trace(self, which: NDArray[np.bool_]) -> str:
        given = self._inputs[int(which.argmax())]
        trace = f" in trace {given.number}" if given.number >= 0 else ""
        return trace + ("" if given.key_load.masks else " with masks off")

    def _run(self, cycles: NDArray[np.int64], until: Until | None, span: int) -> NDArray[np.int64]:
        return self._engine.run(
            Step(cycles, until, [*self._random.values()], self._streams, self._next(span))
        )

    @property
    def _left(self) -> int:
        """The samples until the run is cut."""
        return MAX_SAMPLES + 1 if self._stop is None or self._sample is None else self._stop - self._sample

    def _next(self, span: int) -> range:
        return range(0) if self._sample is None else range(self._sample, self._sample + span)

    def _planned(self, line: Line) -> Stretch:
        assert self._plan is not None
        if len(self._stretches) >= len(self._plan) or self._plan[len(self._stretches)].line != line:
            raise InputError(_OUT_OF_STEP)
        return self._plan[len(self._stretches)]

    def _record(self, line: Line, span: int, varies: bool, cut: bool) -> None:
        if self._sample is not None:
            self._stretches.append(Stretch(line, self._next(span), varies, cut))
            self._sample += span
            if self._sample > MAX_SAMPLES:
                raise InputError(f"a trace has at most {MAX_SAMPLES:,} cycles")
        if cut:
            raise _Cut


_OUT_OF_STEP = "the driver takes other steps for some traces than for others: only dut.wait may vary"


def _caller() -> Line:
    frame = sys._getframe(2)
    return Line(frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno)


@dataclass(frozen=True)
class DriverRun:
    """What a driver did with one batch. `driven` are the inputs that it touched.

    `answer` has a row of bytes for each trace, if the driver came as far as `dut.answer`.
    """

    stretches: Sequence[Stretch]
    waits: Sequence[Wait]
    driven: set[str]
    triggers: bool
    expects: bool
    uses_masks: bool
    drawn: Sequence[int]
    answer: Rows | None


class Driver(UserCode):
    def __init__(
        self,
        path: Path,
        secret: Mapping[str, int],
        public: Mapping[str, int],
        computation: Computation | None,
    ) -> None:
        super().__init__(path)
        self._secret, self._public, self._computation = secret, public, computation
        self._drive: Any = getattr(self.module, "drive", None)
        if not callable(self._drive):
            raise InputError(f"{path} has no function drive(dut, x)")

    def run(
        self,
        engine: Engine,
        inputs: Sequence[TraceInput],
        plan: Sequence[Stretch] | None,
        aligned: bool = True,
        faulted: Faulted | None = None,
        stop: int | None = None,
    ) -> DriverRun:
        """One batch. If there is a `plan` and traces must be `aligned`, a wait has to fit its samples."""
        if computation := self._computation:
            inputs = [*map(computation.completed, inputs)]
        x = Inputs(inputs, self._secret, self._public, computation.values(inputs) if computation else None)
        dut = Dut(engine, inputs, x, plan, aligned, faulted, computation, stop)
        with self.blamed(), suppress(_Cut):
            if (returned := self._drive(dut, x)) is not None and hasattr(returned, "send"):
                returned.close()
                raise InputError("drive must be a plain function, with no async or yield")
            if plan is not None and dut._stretches != plan:
                raise InputError(_OUT_OF_STEP)
            if computation and dut._answer is None:
                raise InputError("the target file has `computes`, so drive must call dut.answer")
        triggers = dut._sample is not None
        return DriverRun(
            dut._stretches,
            dut._waits,
            dut._driven,
            triggers,
            dut._expects,
            x.uses_masks,
            x.drawn,
            dut._answer,
        )
