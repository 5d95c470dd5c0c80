"""Resamples a capture that was taken with the scope's own clock onto the target's cycles.

The trigger's edge is synchronous to the target, and fixes where cycle 0 lies. The two crystals differ by
parts in 100,000, which adds up to whole cycles in a long window. That drift is followed in the phase of the
clock's line in the power signal itself, since the scope's second channel is taken by the trigger.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slhlab.capture.instruments.failures import BenchFailure, Mishap

MOST_DRIFT = 5e-4
"""The largest relative error of the nominal clock: a quarter of a cycle in a block."""

_BLOCK_CYCLES = 512
_LEAST_LINE = 25  # times the power that noise puts into one bin


def rising_edge(signal: NDArray[Any], level: float) -> float | None:
    """Where the signal first rises through `level`, to a fraction of a sample."""
    high = signal >= level
    if high[0] or not high.any():
        return None
    after = int(high.argmax())
    below, above = float(signal[after - 1]), float(signal[after])
    return after - (above - level) / (above - below)


def cycle_starts(
    power: NDArray[Any], origin: float, period: float, cycles: NDArray[np.float64]
) -> NDArray[Any]:
    """The sample of each of `cycles`. Cycle 0 is at `origin`, and `period` is nominal, in samples."""
    size = round(_BLOCK_CYCLES * period)
    blocks = (len(power) - int(origin)) // size
    if blocks < 2:  # too short to drift
        return origin + cycles * period
    rows = power[int(origin) :][: blocks * size].reshape(blocks, size).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    taper = np.hanning(size)
    probe = taper * np.exp(-2j * np.pi * np.arange(size) / period)
    line = rows @ probe.real.astype(np.float32) + 1j * (rows @ probe.imag.astype(np.float32))
    noise = rows.var(axis=1) * np.square(taper).sum()
    if not (np.square(np.abs(line)) > _LEAST_LINE * noise).all():
        raise BenchFailure(Mishap.SCOPE_ERROR, "the power signal has no line at the clock's frequency")
    first = np.arange(blocks) * size
    turns = np.unwrap(np.angle(line * np.exp(-2j * np.pi * first / period))) / (2 * np.pi)

    # Each block gives the drift at its middle. Beyond the first and the last, the mean slope carries it on.
    middles = int(origin) + first + (size - 1) / 2
    slope = (turns[-1] - turns[0]) / (middles[-1] - middles[0])
    knots = np.concatenate([[origin], middles, [len(power) + size]])
    ends = turns[0] + slope * (origin - middles[0]), turns[-1] + slope * (knots[-1] - middles[-1])
    drift = np.concatenate([ends[:1], turns, ends[1:]]) - ends[0]
    return np.interp(cycles, (knots - origin) / period + drift, knots)


def resample(
    power: NDArray[Any], origin: float, period: float, cycles: int, per_cycle: int
) -> NDArray[np.float32]:
    """The mean of the signal over each of `per_cycle` equal parts of each cycle."""
    edges = cycle_starts(power, origin, period, np.arange(cycles * per_cycle + 1) / per_cycle)
    if edges[-1] > len(power) - 1:
        raise BenchFailure(Mishap.SHORT_READ, "the capture ends before the window does")
    integral = np.concatenate([[0], np.cumsum(power, dtype=np.float64)])  # sample i covers i - 0.5 to i + 0.5
    at_edges = np.interp(edges + 0.5, np.arange(len(integral)), integral)
    return np.asarray(np.diff(at_edges) / np.diff(edges), np.float32)
