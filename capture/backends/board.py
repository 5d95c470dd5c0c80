"""The `board` backend: traces of the user's own device, through their driver and the lab's scopes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import note
from slhlab.capture.backends.cw305 import check_measurable, library_versions
from slhlab.capture.device import CLIPPED_AND_KEPT
from slhlab.capture.experiment import Experiment
from slhlab.capture.instruments.chipwhisperer_scope import ChipWhispererScope
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.capture.instruments.own_board import OwnBoard, likely_signing_seconds
from slhlab.capture.instruments.picoscope import PicoScope
from slhlab.capture.instruments.retrying import Retrying
from slhlab.capture.instruments.scope import Scope
from slhlab.capture.instruments.settings import USUAL_CHECK_EVERY, Bench
from slhlab.errors import InputError, Unavailable
from slhlab.slhdsa import SecretKey
from slhlab.targets.board.target import BoardTarget
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import MAX_SAMPLES

_REST_CYCLES = 50_000  # after the key load, for its echo
_LINK_SECONDS = 0.05  # a guess at sending a message and reading the scope
_CALLS_TO_THE_TRIGGER = 100  # at most. The first PRF call is a signature's third hash call
_SHARE_OF_CHECKS = 0.1  # of the time, by default
_SAMPLES_BEFORE = 16_000  # which every scope holds


class _Instruments(NamedTuple):
    board: OwnBoard
    scope: Scope


class OwnDevice:
    """One trace for each arming. A window longer than the scope's buffer takes several runs."""

    batch_size = 1

    def __init__(self, experiment: Experiment, target: BoardTarget, bench: Bench) -> None:
        self._target, self._bench, self._hz = target, bench, bench.clock_mhz * 1e6
        window = experiment.setup.window
        self._cycles = range(window.start, window.stop or 0)
        self.n_samples = len(self._cycles) * bench.samples_per_cycle
        if self.n_samples > MAX_SAMPLES:
            raise InputError(f"the window {window} has {self.n_samples:,} samples, more than {MAX_SAMPLES:,}")
        self._until_check, self._clipped = 0, 0
        self._link = Retrying(self._connect, bench.retries)
        try:
            loading = self._link.attempt("the first key load", self._time_a_key_load)
        except BaseException:
            self.close()
            raise
        board, scope = self._link.instruments()
        self.dtype: np.dtype[Any] = scope.dtype
        self._step = min(scope.most_cycles, bench.piece_cycles or scope.most_cycles)
        self._can_abort = board.can_abort
        signing = (
            self._cycles.stop / self._hz if board.can_abort else likely_signing_seconds(target, self._hz)
        )
        self.seconds_a_trace = len(self._cycles[:: self._step]) * (loading + _LINK_SECONDS + signing)
        if not board.can_abort:
            note("Each trace waits for a whole signature, since the driver has no method start().")

    def acquire(self, inputs: Sequence[TraceInput], advance: Callable[[int], None]) -> NDArray[Any]:
        pieces = [self._cycles[at : at + self._step] for at in range(0, len(self._cycles), self._step)]
        return self._acquire(pieces, inputs, advance)

    def acquire_before(self, inputs: Sequence[TraceInput], advance: Callable[[int], None]) -> NDArray[Any]:
        stop = self._cycles.start
        start = stop - _SAMPLES_BEFORE // max(4, self._bench.samples_per_cycle)
        if self._bench.scope == "picoscope":  # it finds the clock from the trigger on
            start = max(0, start)
        if start == stop:
            return np.empty((len(inputs), 0), self.dtype)
        return self._acquire([range(start, stop)], inputs, advance)

    def incidents(self) -> dict[str, int]:
        return dict(self._link.failures) | ({CLIPPED_AND_KEPT: self._clipped} if self._clipped else {})

    def close(self) -> None:
        self._link.close()

    def _connect(self, stack: ExitStack) -> _Instruments:
        bench = self._bench
        scope: Scope = (
            PicoScope(bench, self._hz)
            if bench.scope == "picoscope"
            else ChipWhispererScope(bench, self._hz, supplies_clock=True)
        )
        stack.callback(scope.close)
        return _Instruments(open_board(stack, self._target, getattr(scope, "library", None), self._hz), scope)

    def _time_a_key_load(self, on: _Instruments) -> float:
        began, params = time.monotonic(), self._target.params
        on.board.load(SecretKey(params, *[bytes(range(params.n))] * 4))
        return time.monotonic() - began

    def _acquire(
        self, pieces: Sequence[range], inputs: Sequence[TraceInput], advance: Callable[[int], None]
    ) -> NDArray[Any]:
        """The slow check of a whole signature follows its trace, so that a missing trigger shows at once."""
        rows = []
        for each in inputs:
            key = SecretKey(self._target.params, each.sk_seed, each.sk_prf, each.pk_seed, each.pk_root)
            what = f"trace {each.number:,}"
            recorded = [self._link.attempt(what, partial(self._record, key, each, piece)) for piece in pieces]
            if self._can_abort and not self._until_check:
                seconds = self._link.attempt(f"the signature of {what}", partial(self._check, key, each))
                affordable = round(seconds / _SHARE_OF_CHECKS / self.seconds_a_trace)
                self._until_check = self._bench.check_every or max(USUAL_CHECK_EVERY, affordable)
            rows.append(np.concatenate([samples for samples, _ in recorded]))
            self._clipped += any(clipped for _, clipped in recorded)
            self._until_check -= 1
            advance(1)
        return np.array(rows)

    def _check(self, key: SecretKey, each: TraceInput, on: _Instruments) -> float:
        on.board.load(key)
        return on.board.check(key, each.message, each.opt_rand)

    def _record(
        self, key: SecretKey, each: TraceInput, cycles: range, on: _Instruments
    ) -> tuple[NDArray[Any], bool]:
        on.board.load(key)
        time.sleep((self._bench.rest_cycles or _REST_CYCLES) / self._hz)
        patience = _CALLS_TO_THE_TRIGGER * self._target.spec.cycles_per_hash / self._hz
        on.scope.arm(len(cycles), 1, patience + cycles.stop / self._hz, cycles.start)
        if on.board.can_abort:
            on.board.start(each.message, each.opt_rand)
        else:
            on.board.check(key, each.message, each.opt_rand, announce=False)
        try:
            (samples,), (clipped,) = on.scope.read()
        except BenchFailure as failure:
            if failure.mishap is not Mishap.MISSED_TRIGGER:
                raise
            cause = (
                f"the scope saw no trigger within the limit of {patience:.2f} s, which is "
                f"{_CALLS_TO_THE_TRIGGER} times cycles_per_hash: check the wire, and that the signer "
                "raises it"
            )
            raise BenchFailure(Mishap.MISSED_TRIGGER, cause) from failure
        if clipped and self._bench.clipping != "keep":
            raise BenchFailure(Mishap.CLIPPING, "the signal reaches the limits of the scope's ADC")
        return samples, bool(clipped)


def open_board(stack: ExitStack, target: BoardTarget, scope: Any, hz: float) -> OwnBoard:
    board = OwnBoard(target, scope, hz)

    @stack.callback
    def close() -> None:
        with suppress(BenchFailure):
            board.close()

    return board


class OwnBench:
    name = "board"
    simulated = False

    def __init__(self, experiment: Experiment) -> None:
        check_measurable(experiment)
        if not isinstance(experiment.subject, BoardTarget):
            raise Unavailable(f"{experiment.subject.name} has no traces, simulated or from a [board]")
        self.experiment, self.target, self.bench = experiment, experiment.subject, experiment.bench or Bench()

    def identity(self) -> dict[str, Any]:
        return {"backend": self.name, **self.target.identity()}

    def provenance(self) -> dict[str, Any]:
        return {"target": self.target.name, **self.identity(), **library_versions()}

    @contextmanager
    def open(self) -> Iterator[OwnDevice]:
        with closing(OwnDevice(self.experiment, self.target, self.bench)) as device:
            yield device
