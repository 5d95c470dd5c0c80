"""Finds the `--noise` at which simulated traces have the signal-to-noise ratio of a measured set."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab._progress import progress
from slhlab.analysis import TTest
from slhlab.analysis.statistics.verdict import assess
from slhlab.capture.experiment import Experiment
from slhlab.capture.source import Source
from slhlab.errors import InputError
from slhlab.slhdsa import get_params
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.first_chains import in_cycles
from slhlab.targets.soc.recorder import Recorder
from slhlab.targets.window import Window
from slhlab.traces import QualityCheck, TraceSet

_INPUTS = ("sk_seed", "sk_prf", "pk_seed", "pk_root", "message", "opt_rand")
_LEAST_TRACES = 30
_MOST_CYCLES = 4096  # that are simulated
_MOST_COMPARED = 512  # of these, the ones that vary most
_MOST_LAG = 16  # cycles between the trigger and the scope's first sample, either way
_LEAST_SIGNIFICANCE = 6  # standard errors, after the best of some hundred lags was chosen
_BATCH = 256


@dataclass(frozen=True)
class Calibration:
    """`noise` is in toggles, and `uncertainty` is one standard error of it.

    `method` is "inputs" or "t". The first also finds `gain`, in the set's units for one toggle, and `lag`:
    cycle c shows best in sample c * samples_per_cycle + lag.
    """

    noise: float
    uncertainty: float
    method: str
    target: str
    n_traces: int
    gain: float | None = None
    lag: int | None = None
    warnings: tuple[str, ...] = ()


def calibrate(
    traces: TraceSet, most_traces: int = 1000, rtl: Path | None = None, firmware: Path | None = None
) -> Calibration:
    """Simulate the inputs that a set of `slhlab capture` keeps, and regress its samples on the toggles.

    The noise is what the toggles leave unexplained, over the gain. Both are medians over cycles, since a
    board starts each trace with the previous one's registers, which changes the toggles of a few cycles.
    """
    settings = traces.attributes.get("settings")
    described = isinstance(settings, dict) and all(
        isinstance(settings.get(name), str) for name in ("target", "params", "window")
    )
    if not (isinstance(settings, dict) and described and set(_INPUTS) <= set(traces.fields)):
        raise InputError(
            f"{traces.path} does not hold the keys and messages of its traces: "
            "name the design with --target, to match its t-test instead"
        )
    if settings.get("masks") == "on":
        raise InputError("a set does not keep its masks: calibrate on accel, or with --masks off")
    count, per_cycle = min(most_traces, traces.n_traces), settings.get("samples_per_cycle", 1)
    if count < _LEAST_TRACES:
        raise InputError(f"a calibration takes at least {_LEAST_TRACES} traces, not {count}")
    if type(per_cycle) is not int or not 1 <= per_cycle <= traces.n_samples:
        raise InputError(f"{traces.path} claims {per_cycle!r} samples a cycle")
    design = Design(settings["target"], rtl, firmware)

    skipped, simulated = _simulate(traces, design, settings, count, traces.n_samples // per_cycle)
    stop = min(traces.n_samples, (skipped + simulated.shape[1]) * per_cycle)
    measured = traces.read(0, count, samples=slice(skipped * per_cycle, stop))
    quality = QualityCheck(traces, strict=True)
    quality.update(measured)
    gain, error, lag, residual = _fit(simulated, measured, per_cycle)
    if not abs(gain) > _LEAST_SIGNIFICANCE * error:
        raise InputError(
            f"{count:,} traces of {traces.path} do not follow the simulated {design.target}: "
            "use more --traces, or check that the set was made from these sources"
        )
    noise = residual / abs(gain)
    warnings = (*traces.warnings, *quality.result().warnings)
    return Calibration(noise, noise * error / abs(gain), "inputs", design.target, count, gain, lag, warnings)


def _simulate(
    traces: TraceSet, design: Design, settings: dict[str, Any], count: int, cycles: int
) -> tuple[int, NDArray[np.float32]]:
    """The cycles of the set's window that are left out at its start, and the toggles of those that follow."""
    window, params, skipped = Window.parse(settings["window"]), settings["params"], 0
    rows = zip(*([bytes(row) for row in traces.field(name, 0, count)] for name in _INPUTS), strict=True)
    inputs = list(rows)
    message_bytes = len(inputs[0][4])
    window = in_cycles(design, get_params(params), window, message_bytes)
    if window.name == "all":
        skipped = Recorder(design, params, "key-load", message_bytes).n_samples
    if window.name != "key-load":
        window = Window.parse(f"{window.start}:{window.start + max(1, min(_MOST_CYCLES, cycles - skipped))}")
    recorder = Recorder(design, params, window, message_bytes)
    toggles = np.empty((count, recorder.n_samples), np.float32)
    with progress("Simulating the set's inputs", count) as advance:
        for row, (sk_seed, sk_prf, pk_seed, pk_root, message, opt_rand) in enumerate(inputs):
            no_masks = bytes(SPLIT_BYTES)
            key = KeyLoad.split(design.target, sk_seed, sk_prf, pk_seed, pk_root, no_masks, masks=False)
            toggles[row] = recorder.record(key, message, opt_rand)
            advance(1)
    return skipped, toggles


def _fit(simulated: NDArray[Any], measured: NDArray[Any], per_cycle: int) -> tuple[float, float, int, float]:
    """The gain, its standard error, the lag in samples, and the standard deviation of the residue."""
    spread = simulated.std(axis=0)
    cycles = np.argsort(-spread)[:_MOST_COMPARED]
    inside = (cycles >= _MOST_LAG) & ((cycles + _MOST_LAG + 1) * per_cycle <= measured.shape[1])
    cycles = cycles[inside & (spread[cycles] > 0)]
    if len(cycles) < 16:
        raise InputError("too few cycles of this window depend on the inputs: use first-prf")
    cycles = cycles[spread[cycles] >= 0.5 * np.percentile(spread[cycles], 90)]

    def centred(array: NDArray[Any]) -> NDArray[np.float64]:
        columns: NDArray[np.float64] = array.astype(np.float64)
        columns -= columns.mean(axis=0)
        return columns

    toggles = centred(simulated[:, cycles])

    def match(lag: int) -> float:
        samples = centred(measured[:, cycles * per_cycle + lag])
        return abs(float(np.vdot(samples, toggles))) / (float(np.linalg.norm(samples)) or np.inf)

    lag = max(range(-_MOST_LAG * per_cycle, (_MOST_LAG + 1) * per_cycle), key=match)
    samples = centred(measured[:, cycles * per_cycle + lag])
    gains = (samples * toggles).sum(axis=0) / np.square(toggles).sum(axis=0)
    gain = float(np.median(gains))
    # A median's standard error, from the median deviation: 1.253 * 1.483 for a normal distribution.
    error = 1.858 * float(np.median(np.abs(gains - gain))) / len(gains) ** 0.5
    return gain, error, lag, float(np.median((samples - gain * toggles).std(axis=0, ddof=1)))


def calibrate_by_t(traces: TraceSet, labels: NDArray[np.uint8], experiment: Experiment) -> Calibration:
    """For a fixed-against-random set: the noise at which `experiment` has the same largest |t|.

    This matches one figure, and so holds only for that fixed key.
    """
    measured, quality = TTest(), QualityCheck(traces, strict=True)
    with progress("traces", traces.n_traces) as advance:
        for first, rows in traces.batches():
            quality.update(rows)
            measured.update(rows, labels[first : first + len(rows)])
            advance(len(rows))
    found = assess(measured)
    if not found.critical_value < found.max_abs_t < np.inf:
        raise InputError(
            f"{traces.path} has a largest |t| of {found.max_abs_t:.3g}: only a finite leak tells the noise"
        )

    difference, variances, counts = _class_moments(replace(experiment, noise=0.0))
    weights = 1 / np.array(found.counts)
    # t^2 = difference^2 / sum((variance + noise^2) / count), solved for the noise at each sample.
    own_error = np.sqrt((1 / counts) @ variances)
    leaking = np.abs(difference) > _LEAST_SIGNIFICANCE * own_error
    room = (np.square(difference / found.max_abs_t) - weights @ variances) / weights.sum()
    if not (leaking & (room > 0)).any():
        raise InputError(
            f"even without noise, the simulated {experiment.target} does not reach this set's "
            f"|t| of {found.max_abs_t:.3g}: check --target, --window and --fixed-key"
        )
    best = int(np.where(leaking, room, 0).argmax())
    noise = float(np.sqrt(room[best]))
    relative = np.hypot(1 / found.max_abs_t, own_error[best] / difference[best])  # a measured t is good to 1
    uncertainty = relative * (difference[best] / found.max_abs_t) ** 2 / weights.sum() / noise
    warnings = (*traces.warnings, *quality.result().warnings)
    return Calibration(
        noise, float(uncertainty), "t", experiment.subject.name, traces.n_traces, warnings=warnings
    )


def _class_moments(experiment: Experiment) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The difference of the classes' means, their variances, and their sizes."""
    source = Source(replace(experiment, backend="verilator"))
    test = TTest()
    with source.backend.open() as device, progress("Simulating", experiment.n_traces) as advance:
        samples = np.arange(device.n_samples)
        size = max(1, min(_BATCH, (1 << 22) // device.n_samples))
        for first in range(0, experiment.n_traces, size):
            batch = source.acquire(device, range(first, min(first + size, experiment.n_traces)), advance)
            test.update(batch.traces, batch.labels)
    if min(test.counts) < _LEAST_TRACES:
        raise InputError(
            f"a calibration takes {_LEAST_TRACES} simulated traces in each class: use more --traces"
        )
    means, variances = np.stack([test.moments(label, samples) for label in range(2)], axis=1)
    return means[0] - means[1], np.maximum(variances, 0), np.array(test.counts)
