"""Walks from the USB cable to a first checked trace, one step at a time."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.capture.backends.cw305 import Cw305
from slhlab.capture.experiment import Experiment
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.chipwhisperer_scope import NAMES, ChipWhispererScope
from slhlab.capture.instruments.failures import makers_library, talking_to
from slhlab.capture.instruments.picoscope import PicoScope
from slhlab.capture.instruments.settings import Bench
from slhlab.capture.source import Source
from slhlab.errors import SlhlabError, ToolError
from slhlab.slhdsa import Params, keygen, sign_internal
from slhlab.targets.capabilities import Registers

_VENDOR = 0x2B3E
_PRODUCTS = {"CW305": 0xC305, "Lite": 0xACE2, "Pro": 0xACE3, "Husky": 0xACE5, "HuskyPlus": 0xACE6}
_TRACES = 4
_LEAST_LIKENESS = 0.3
_MOST_LAG_CYCLES = 8


def first_contact(experiment: Experiment) -> Iterator[tuple[str, bool, str]]:
    """Each step's name, whether it passed, and what it saw. It ends with the first step that fails."""
    steps, name = _steps(experiment), "settings"
    try:
        for name in steps:
            yield name, True, next(steps)
    except SlhlabError as error:
        yield name, False, str(error)


def _steps(experiment: Experiment) -> Iterator[str]:
    """A step's name, and then what it found."""
    bench = replace(experiment.bench or Bench(), retries=0)
    source = Source(replace(experiment, bench=bench))
    backend, is_pico = source.backend, bench.scope == "picoscope"
    wanted = (["CW305"] if isinstance(backend, Cw305) else []) + ([] if is_pico else [NAMES[bench.scope]])

    yield "libraries"
    names = (["chipwhisperer"] if wanted else []) + (["picosdk.ps2000a"] if is_pico else [])
    yield ", ".join(makers_library(name).__name__ for name in names)
    if wanted:
        yield "USB"
        yield _on_usb(wanted)
    if isinstance(backend, Cw305):
        yield "bitstream"
        with Board(backend.design, bench) as board:
            yield f"the FPGA holds {backend.design.target}, at {board.clock_hz / 1e6:g} MHz"
            yield "bus and RAM"
            board.start()
            yield f"the firmware reads back, in writes of up to {board.write_bytes:,} bytes"
            yield "signature"
            key = keygen(Params(experiment.parameter_set.family, 16, h=1, d=1, a=2, k=2))
            if board.sign(key, b"slhlab")[0] != sign_internal(key, b"slhlab"):
                raise ToolError("the board's signature is wrong: lower clock-mhz, or check the supply")
            yield "it equals the host's"
            yield "scope"
            with closing((PicoScope if is_pico else ChipWhispererScope)(bench, board.clock_hz)) as scope:
                yield f"it takes {scope.most_cycles:,} cycles in one capture"
    yield "traces"
    with backend.open() as device:
        batch = source.acquire(device, range(_TRACES))
    low, high = batch.traces.min(), batch.traces.max()
    yield f"a whole signature is right, and {_TRACES} traces run from {low:g} to {high:g} without clipping"
    yield "signal"
    if not isinstance(backend, Cw305):
        yield _repeats(batch.traces)
        return
    simulator = experiment.subject.get(Registers).inspector(experiment.setup)
    yield _follows(batch.traces, simulator.record(batch.inputs, lambda _: None), bench.samples_per_cycle)


def _on_usb(wanted: list[str]) -> str:
    with talking_to("USB"):
        context = makers_library("usb1").USBContext().open()
        with closing(context):
            found = [(each.getVendorID(), each.getProductID()) for each in context.getDeviceIterator(True)]
    present = [name for name, product in _PRODUCTS.items() if (_VENDOR, product) in found]
    if missing := [name for name in wanted if name not in present]:
        others = f"there is a {' and a '.join(present)}" if present else "no device of NewAE's is"
        raise ToolError(f"no {missing[0]} is on USB, and {others}: check the cable, the power and scope=NAME")
    return " and ".join(wanted)


def _likeness(first: NDArray[Any], second: NDArray[Any]) -> float:
    return abs(float(np.corrcoef(first, second)[0, 1])) if np.ptp(first) and np.ptp(second) else 0.0


def _repeats(traces: NDArray[Any]) -> str:
    if (likeness := _likeness(traces[::2].mean(axis=0), traces[1::2].mean(axis=0))) < _LEAST_LIKENESS:
        raise ToolError(
            f"the traces share no pattern ({likeness:.2f}): check the measuring cable and the gain"
        )
    return f"the traces share a pattern, with a correlation of {likeness:.2f}"


def _follows(traces: NDArray[Any], toggles: NDArray[Any], per_cycle: int) -> str:
    measured, expected = traces.mean(axis=0), toggles.mean(axis=0)
    lags = range(-per_cycle, _MOST_LAG_CYCLES * per_cycle)
    likeness, lag = max((_likeness(np.roll(measured, -lag)[::per_cycle], expected), lag) for lag in lags)
    if likeness < _LEAST_LIKENESS:
        raise ToolError(
            f"the traces do not follow the simulated toggles ({likeness:.2f}): check the cable on X4, and "
            "the gain"
        )
    return f"it follows the simulated toggles, with a correlation of {likeness:.2f} at a lag of {lag} samples"
