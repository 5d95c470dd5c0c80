"""Clock recovery, on signals whose cycles are known."""

import numpy as np
import pytest

from slhlab import ToolError
from slhlab.capture.instruments.clock_recovery import cycle_starts, resample, rising_edge

PERIOD, ORIGIN, CYCLES = 12.5, 32.3, 20_000


def signal(drift, wander=0.0, noise=5.0):
    """A pulse of random height in each cycle, and those heights."""
    random = np.random.default_rng(0)
    heights = random.normal(100, 20, CYCLES + 100)
    nominal = (np.arange(int((CYCLES + 30) * PERIOD)) - ORIGIN) / PERIOD
    true = nominal * (1 + drift) + wander * np.sin(2 * np.pi * nominal / CYCLES)
    pulses = heights[np.floor(true).astype(int)] * np.exp(-np.square((true % 1 - 0.3) / 0.15))
    return pulses + random.normal(0, noise, len(true)), heights[:CYCLES]


@pytest.mark.parametrize(("drift", "wander"), [(0, 0), (1e-4, 0), (-4e-4, 0), (5e-5, 0.7)])
def test_cycles_are_found_despite_drift(drift, wander):
    power, heights = signal(drift, wander)
    recovered = resample(power, ORIGIN, PERIOD, CYCLES, 4).reshape(CYCLES, 4).sum(axis=1)
    late = slice(CYCLES * 3 // 4, None)
    assert np.corrcoef(recovered[late], heights[late])[0, 1] > 0.9
    if drift:  # the nominal clock alone loses them
        naive = power[np.rint(ORIGIN + (np.arange(CYCLES) + 0.3) * PERIOD).astype(int)]
        assert np.corrcoef(naive[late], heights[late])[0, 1] < 0.5


def test_the_error_is_a_small_part_of_a_cycle():
    cycles = np.arange(CYCLES, dtype=float)
    found = cycle_starts(signal(2e-4)[0], ORIGIN, PERIOD, cycles)
    assert np.abs(found - ORIGIN - cycles * PERIOD / (1 + 2e-4)).max() < 0.02 * PERIOD


def test_no_clock_line_and_too_few_samples_are_failures():
    for power in (np.random.default_rng(0).normal(size=100_000), np.zeros(100_000), signal(-0.05)[0]):
        with pytest.raises(ToolError, match="no line"):
            resample(power, ORIGIN, PERIOD, 5000, 4)
    with pytest.raises(ToolError, match="ends before"):
        resample(signal(0)[0], ORIGIN, PERIOD, CYCLES + 40, 4)


def test_rising_edge():
    assert rising_edge(np.array([0, 0, 25, 125, 0, 125], np.int16), 50) == 2.25
    assert rising_edge(np.array([0, 10]), 50) is None
    assert rising_edge(np.array([60, 0, 60]), 50) is None
