"""The SoC's two simulators: the RTL under Verilator, and the fast model, which that one spot-checks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import note
from slhlab.errors import ToolError
from slhlab.sim.registers import Register
from slhlab.slhdsa.host import code_path
from slhlab.slhdsa.sizes import fors_calls, signing_hash_calls
from slhlab.targets.inputs import TraceInput
from slhlab.targets.simulator import Advance, Inspector, Setup, Simulator
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.model_recorder import Inputs, ModelRecorder, fits_the_model
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.soc.timeline import SocTimeline
from slhlab.targets.window import FIRST_CHAINS

MOST_LANES = 8
"""A batch of a multiple of this many traces leaves no lane of any vector path idle."""

_CHECK_EVERY = 10_007  # a prime, so that the checks visit every lane
_SAMPLES_AT_ONCE = 1 << 24  # between two reports of progress

# Below these, Verilator is done before the model has been built and checked.
_FEWEST_TRACES = 16
_FEWEST_SECONDS = 5.0
_VERILATOR_CYCLES_A_SECOND = {0: 7e6, 1: 2.5e6, 3: 1.6e6}  # by the shares of the Keccak unit


def _request(given: TraceInput) -> Inputs:
    return given.key_load, given.message, given.opt_rand


class RtlSimulator(Inspector):
    def __init__(self, design: Design, setup: Setup) -> None:
        self.recorder = Recorder(design, setup.params, setup.window, setup.message_bytes)
        self.n_samples, self.registers = self.recorder.n_samples, self.recorder.registers
        self.timeline = SocTimeline(self.recorder, setup.message_bytes)

    def record(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[np.uint16]:
        traces = np.empty((len(inputs), self.n_samples), np.uint16)
        for row, given in enumerate(inputs):
            traces[row] = self.recorder.record(*_request(given))
            advance(1)
        return traces

    def watch(
        self, inputs: Sequence[TraceInput], registers: Sequence[Register], spans: Sequence[range]
    ) -> Iterator[Iterator[NDArray[np.uint8]]]:
        return (self.recorder.watch(*_request(given), registers, spans) for given in inputs)

    def record_groups(self, given: TraceInput) -> NDArray[np.uint16]:
        return self.recorder.record_groups(*_request(given))

    def waveform(self, path: Path, given: TraceInput) -> None:
        self.recorder.waveform(path, *_request(given))


class ModelSimulator(Simulator):
    def __init__(self, recorder: Recorder, setup: Setup) -> None:
        if not fits_the_model(recorder.design):
            note("The model was written for other RTL: only the traces that Verilator repeats show it to fit")
        self.recorder, self.n_samples = recorder, recorder.n_samples
        self.model = ModelRecorder(recorder, code_path().removesuffix("-sha"), setup.message_bytes)
        self._last = setup.n_traces - 1
        self._told_of_divergence = False

    def is_checked(self, number: int) -> bool:
        """The last trace is among them, so a run that resumes or extends another checks one too."""
        return number <= self._last and (number % _CHECK_EVERY == 0 or number in (MOST_LANES - 1, self._last))

    def record(self, inputs: Sequence[TraceInput], advance: Advance) -> NDArray[np.uint16]:
        traces = np.empty((len(inputs), self.n_samples), np.uint16)
        step = max(1, _SAMPLES_AT_ONCE // self.n_samples // MOST_LANES) * MOST_LANES
        for row in range(0, len(inputs), step):
            some, rows = inputs[row : row + step], traces[row : row + step]
            self.model.record_many(list(map(_request, some)), rows)
            self._check(some, self._references(some), 0, rows)
            advance(len(some))
        return traces

    def pieces(
        self, inputs: Sequence[TraceInput], width: int, advance: Advance
    ) -> Iterator[tuple[int, NDArray[np.uint16]]]:
        references, reported = self._references(inputs), 0
        for first, piece in self.model.pieces(list(map(_request, inputs)), width):
            self._check(inputs, references, first, piece)
            yield first, piece
            done = len(inputs) * (first + piece.shape[1]) // self.n_samples
            advance(done - reported)
            reported = done

    def _references(self, inputs: Sequence[TraceInput]) -> dict[int, NDArray[np.uint16]]:
        checked = ((row, given) for row, given in enumerate(inputs) if self.is_checked(given.number))
        return {row: self.recorder.record(*_request(given)) for row, given in checked}

    def _check(
        self,
        inputs: Sequence[TraceInput],
        references: dict[int, NDArray[np.uint16]],
        first: int,
        piece: NDArray[np.uint16],
    ) -> None:
        for row, reference in references.items():
            found, expected = piece[row], reference[first : first + piece.shape[1]]
            if not np.array_equal(found, expected):
                at = int(np.argmax(found != expected))
                raise ToolError(
                    f"the model differs from the RTL: sample {first + at} of trace {inputs[row].number} is "
                    f"{found[at]}, and {expected[at]} under Verilator; "
                    "start again with --backend verilator and a new --out"
                )
        if self.model.restarted and not self._told_of_divergence:
            self._told_of_divergence = True
            note("This firmware's control flow depends on its input, so the model runs fewer traces at once")


def engine_for(design: Design, setup: Setup) -> tuple[str, str | None]:
    """The faster engine for this run; or Verilator, with the reason why the model cannot serve."""
    if not fits_the_model(design):
        return "verilator", "this is not the RTL that the model was checked against"
    # The key load and the cycles before the window have to be simulated too.
    window, hash_call = setup.window, 28 if design.keccak_shares else 15_000
    cycles = 1_000 + (1_000 + 3 * hash_call if window.name == "first-prf" else window.stop or 0)
    if window.name in ("sign", "all"):
        cycles = signing_hash_calls(setup.params) * hash_call
    if window == FIRST_CHAINS:
        cycles = fors_calls(setup.params) * hash_call
    seconds = setup.n_traces * cycles / _VERILATOR_CYCLES_A_SECOND[design.keccak_shares]
    return "verilator" if setup.n_traces < _FEWEST_TRACES or seconds < _FEWEST_SECONDS else "model", None
