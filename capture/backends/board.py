"""The `board` backend: traces of the user's own device, through their driver and the lab's scopes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.capture.backends.cw305 import check_measurable, library_versions
from slhlab.capture.device import CLIPPED_AND_KEPT
from slhlab.capture.experiment import Experiment
from slhlab.capture.instruments.chipwhisperer_scope import ChipWhispererScope
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.capture.instruments.own_board import OwnBoard
from slhlab.capture.instruments.picoscope import PicoScope
from slhlab.capture.instruments.retrying import Retrying
from slhlab.capture.instruments.scope import Scope
from slhlab.capture.instruments.settings import Bench
from slhlab.errors import InputError, Unavailable
from slhlab.slhdsa import SecretKey
from slhlab.targets.board.target import BoardTarget
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import MAX_SAMPLES

_REST_CYCLES = 50_000  # after the key load, for its echo
_LINK_SECONDS = 0.15  # a guess at a reset and a key load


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
        self._unchecked, self._clipped = bench.check_every, 0
        self._link = Retrying(self._connect, bench.retries)
        scope = self._link.instruments().scope
        self.dtype: np.dtype[Any] = scope.dtype
        self._step = min(scope.most_cycles, bench.piece_cycles or scope.most_cycles)
        self.seconds_a_trace = len(self._cycles[:: self._step]) * (
            _LINK_SECONDS + self._cycles.stop / self._hz
        )

    def acquire(self, inputs: Sequence[TraceInput], advance: Callable[[int], None]) -> NDArray[Any]:
        rows = []
        for each in inputs:
            key = SecretKey(self._target.params, each.sk_seed, each.sk_prf, each.pk_seed, each.pk_root)
            if self._unchecked >= self._bench.check_every:
                self._link.attempt(
                    f"the signature before trace {each.number:,}", partial(self._check, key, each)
                )
                self._unchecked = 0
            pieces = [
                self._link.attempt(
                    f"trace {each.number:,}",
                    partial(self._record, key, each, self._cycles[at : at + self._step]),
                )
                for at in range(0, len(self._cycles), self._step)
            ]
            rows.append(np.concatenate([samples for samples, _ in pieces]))
            self._clipped += any(clipped for _, clipped in pieces)
            self._unchecked += 1
            advance(1)
        return np.array(rows)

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
        return _Instruments(open_board(stack, self._target, getattr(scope, "library", None)), scope)

    def _check(self, key: SecretKey, each: TraceInput, on: _Instruments) -> None:
        on.board.load(key)
        on.board.check(key, each.message, each.opt_rand)

    def _record(
        self, key: SecretKey, each: TraceInput, cycles: range, on: _Instruments
    ) -> tuple[NDArray[Any], bool]:
        on.board.load(key)
        time.sleep((self._bench.rest_cycles or _REST_CYCLES) / self._hz)
        on.scope.arm(len(cycles), 1, cycles.stop / self._hz, cycles.start)
        if on.board.can_abort:
            on.board.start(each.message, each.opt_rand)
            time.sleep(cycles.stop / self._hz)
        else:
            on.board.check(key, each.message, each.opt_rand)
        (samples,), (clipped,) = on.scope.read()
        if clipped and self._bench.clipping != "keep":
            raise BenchFailure(Mishap.CLIPPING, "the signal reaches the limits of the scope's ADC")
        return samples, bool(clipped)


def open_board(stack: ExitStack, target: BoardTarget, scope: Any) -> OwnBoard:
    board = OwnBoard(target, scope)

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
