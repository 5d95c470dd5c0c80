"""The `cw305` backend: traces from a board and a scope, each checked against the host before it counts."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import note
from slhlab.capture.device import CLIPPED_AND_KEPT
from slhlab.capture.experiment import Experiment
from slhlab.capture.instruments import sources
from slhlab.capture.instruments.bitstream import cw305_design
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.capture_plan import LEAST_REST, CapturePlan, Piece
from slhlab.capture.instruments.chipwhisperer_scope import ChipWhispererScope, check_clock
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.capture.instruments.picoscope import PicoScope
from slhlab.capture.instruments.retrying import Retrying
from slhlab.capture.instruments.scope import Captured, Scope
from slhlab.capture.instruments.script import Script
from slhlab.capture.instruments.settings import USUAL_CHECK_EVERY, Bench
from slhlab.capture.schedule import Schedule
from slhlab.errors import InputError, ToolError
from slhlab.sim.tools import RISCV_GCC
from slhlab.slhdsa import Params, SecretKey, sign_internal
from slhlab.slhdsa.sizes import signing_hash_calls
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import MAX_SAMPLES
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.regmap import MAP

_ARMING_SECONDS, _SAMPLES_A_SECOND = 0.01, 5e6  # guesses at the USB link, for the estimate of a run's time
_ECHO_CYCLES, _ECHO_TRACES, _ECHO_T, _MOST_REST = 64, 16, 5, 1 << 20
_MOST_SOFTWARE_CALLS = 2_000  # hash calls of a check on `cpu`: a few seconds


class _Instruments(NamedTuple):
    board: Board
    scope: Scope


class BenchDevice:
    """A window longer than the scope takes is recorded in pieces, each from a run of the same input."""

    def __init__(self, experiment: Experiment, design: Design, bench: Bench) -> None:
        self._design, self._bench = design, bench
        self._plan = CapturePlan(design, experiment.parameter_set, experiment.setup.window)
        self.n_samples = self._plan.cycles * bench.samples_per_cycle
        if self.n_samples > MAX_SAMPLES:
            raise InputError(
                f"the window has {self.n_samples:,} samples, more than {MAX_SAMPLES:,}: "
                "choose a shorter A:B, or fewer samples-per-cycle"
            )
        self._check_every = bench.check_every or USUAL_CHECK_EVERY
        self._unchecked = self._check_every  # so that the first trace follows a whole signature
        self._clipped = 0
        self._link = Retrying(self._connect, bench.retries)
        scope = self._link.instruments().scope
        self.dtype: np.dtype[Any] = scope.dtype
        self._pieces = self._plan.pieces(min(scope.most_cycles, bench.piece_cycles or scope.most_cycles))
        # Inputs for traces that are never kept. They say nothing of the classes of those that are.
        self._spare = Schedule(replace(experiment, seed=experiment.seed ^ 1))
        longest = max(piece.cycles for piece in self._pieces)
        room = (
            min(self._scripts()[0].copies_that_fit(), scope.most_segments(longest))
            - scope.shifts_first_segment
        )
        self.batch_size = max(1, min(bench.segments, room))
        if self._plan.leaves_a_signature(self._pieces[-1]):  # the next trace would overwrite it
            self.batch_size = 1
        self._leads = scope.shifts_first_segment and self.batch_size > 1
        try:
            self._plan.rest = bench.rest_cycles or self._rest()
        except BaseException:
            self.close()
            raise
        self.seconds_a_trace = self.n_samples / _SAMPLES_A_SECOND + sum(
            script.likely_cycles / (bench.clock_mhz * 1e6) + _ARMING_SECONDS / self.batch_size
            for script in self._scripts()
        )

    def acquire(self, inputs: Sequence[TraceInput], advance: Callable[[int], None]) -> NDArray[Any]:
        traces = np.empty((len(inputs), self.n_samples), self.dtype)
        for first in range(0, len(inputs), self.batch_size):
            batch = inputs[first : first + self.batch_size]
            if self._unchecked >= self._check_every:
                self._link.attempt(
                    f"the signature before trace {batch[0].number:,}", partial(self._check, batch[0])
                )
                self._unchecked = 0
            at, clipped = 0, set[int]()
            for piece in self._pieces:
                width = piece.cycles * self._bench.samples_per_cycle
                pending = dict(zip(batch, traces[first:, at : at + width], strict=False))
                label = f"trace {batch[0].number:,}" + (f" to {batch[-1].number:,}" if len(batch) > 1 else "")
                self._link.attempt(label, partial(self._capture, piece, pending, clipped))
                at += width
                advance(0)  # where an interrupt is heard
            self._unchecked += len(batch)
            self._clipped += len(clipped)
            advance(len(batch))
        return traces

    def incidents(self) -> dict[str, int]:
        return dict(self._link.failures) | ({CLIPPED_AND_KEPT: self._clipped} if self._clipped else {})

    def close(self) -> None:
        self._link.close()

    def _connect(self, stack: ExitStack) -> _Instruments:
        bench = self._bench
        board = stack.enter_context(Board(self._design, bench))
        board.start()
        scope: Scope = (PicoScope if bench.scope == "picoscope" else ChipWhispererScope)(
            bench, board.clock_hz
        )
        stack.callback(scope.close)
        return _Instruments(board, scope)

    def _scripts(self) -> list[Script]:
        scripts = [Script() for _ in self._pieces]
        for script, piece in zip(scripts, self._pieces, strict=True):
            self._plan.add_trace(script, piece, self._spare[0])
        return scripts

    def _rest(self) -> int:
        """Twice the rest after which a command's first cycles draw the same as after a longer one.

        What the key adds to the echo is a small part of all that the work before the command does.
        """
        piece, count = Piece(self._pieces[-1].signing, 0, _ECHO_CYCLES), min(self.batch_size, 4)
        rest, work = LEAST_REST, partial(self._record, piece, [self._spare[0]] * count)
        while rest < _MOST_REST:
            levels: dict[int, list[float]] = {rest: [], 4 * rest: []}
            for self._plan.rest in [*levels] * -(-_ECHO_TRACES // count):
                traces = self._link.attempt("the test for an echo", work).traces
                levels[self._plan.rest] += traces.mean(axis=1, dtype=float).tolist()
            short, long = np.array([*levels.values()])[:, 1:]  # the first follows other work
            if (
                abs(short.mean() - long.mean())
                <= _ECHO_T * np.sqrt((short.var() + long.var()) / len(short)) + 1e-9
            ):
                if rest > LEAST_REST:
                    note(f"The supply echoes, so each trace rests {2 * rest:,} cycles before its command")
                return 2 * rest
            rest *= 4
        raise ToolError(
            f"the supply still echoes after {rest:,} cycles: set the bench's rest-cycles yourself"
        )

    def _record(self, piece: Piece, inputs: list[TraceInput], on: _Instruments) -> Captured:
        plan, script = self._plan, Script()
        played = [self._spare[inputs[0].number], *inputs] if self._leads else inputs
        places = [plan.add_trace(script, piece, each) for each in played]
        on.scope.arm(piece.cycles, len(played), script.most_cycles / on.board.clock_hz)
        answers = on.board.run(script)
        for each, place in zip(played, places, strict=True):
            if problem := plan.problem(piece, each, place, answers):
                raise BenchFailure(Mishap.WRONG_ANSWER, problem)
        traces, clipped = on.scope.read()
        if plan.leaves_a_signature(piece):
            _compare(
                on.board.read(MAP.MAILBOX_SIGNATURE, plan.params.sig_bytes),
                plan.expected_signature(inputs[0]),
            )
        return Captured(traces[-len(inputs) :], clipped[-len(inputs) :])

    def _capture(
        self, piece: Piece, pending: dict[TraceInput, NDArray[Any]], kept_clipped: set[int], on: _Instruments
    ) -> None:
        """Fill the rows of `pending`, and take out the good ones. A repeat has the same input and class."""
        traces, clipped = self._record(piece, inputs := list(pending), on)
        for each, trace, is_clipped in zip(inputs, traces, clipped, strict=True):
            if not is_clipped or self._bench.clipping == "keep":
                pending.pop(each)[:] = trace
                if is_clipped:
                    kept_clipped.add(each.number)
        if pending:
            raise BenchFailure(Mishap.CLIPPING, "the signal reaches the limits of the scope's ADC")

    def _check(self, each: TraceInput, on: _Instruments) -> None:
        """A trace that is cut short never shows what the PRF made of SK.seed. A whole signature does."""
        params = self._plan.params
        if not self._design.keccak_shares and signing_hash_calls(params) > _MOST_SOFTWARE_CALLS:
            params = Params(params.family, params.n, h=1, d=1, a=2, k=2)
        # A key of its own, so that neither class is favoured in what the board did last.
        drawn = hashlib.shake_128(b"slhlab check/" + each.message).digest(4 * params.n)
        key = SecretKey(params, *(drawn[i : i + params.n] for i in range(0, len(drawn), params.n)))
        signature, _ = on.board.sign(key, each.message, masks=each.key_load.masks)
        _compare(signature, sign_internal(key, each.message))


def _compare(signature: bytes, expected: bytes) -> None:
    if signature != expected:
        raise BenchFailure(Mishap.WRONG_ANSWER, "the board's signature differs from the host signer's")


def build_identity(design: Design) -> dict[str, str]:
    """What the board runs."""
    return {
        "bitstream_identity": sources.identity(design).hex(),
        **design.hashes(),
        "riscv_gcc": RISCV_GCC.version(),
    }


def library_versions() -> dict[str, str]:
    versions = {}
    for name in ("chipwhisperer", "picosdk"):
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def check_measurable(experiment: Experiment) -> None:
    if experiment.noise:
        raise InputError("noise applies to simulation: a board brings its own")
    if not experiment.leakage_model.is_default:
        raise InputError("a leakage model applies to simulated traces, and a scope measures real ones")


class Cw305:
    name = "cw305"
    simulated = False

    def __init__(self, experiment: Experiment) -> None:
        check_measurable(experiment)
        self.experiment, self.design = experiment, cw305_design(experiment.subject)
        self.design.check_supports(experiment.parameter_set)
        self.bench = experiment.bench or Bench()
        check_clock(self.bench)

    def identity(self) -> dict[str, Any]:
        return {"backend": self.name, **build_identity(self.design)}

    def provenance(self) -> dict[str, Any]:
        return {"target": self.design.target, **self.identity(), **library_versions()}

    @contextmanager
    def open(self) -> Iterator[BenchDevice]:
        with closing(BenchDevice(self.experiment, self.design, self.bench)) as device:
            yield device
