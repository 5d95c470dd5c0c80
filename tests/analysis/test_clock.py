"""Clock recovery, against the known work of each cycle."""

import numpy as np
import pytest

from slhlab.analysis.clock import recover_clock
from slhlab.capture.leakage_model import Leakage

N, CYCLES, INNER = 160, 200, slice(30, -30)


@pytest.fixture
def work():
    """A core, and a burst of a hash unit that is 20 times as strong. The data adds a deviation of 20."""
    random = np.random.default_rng(0)
    burst = (np.arange(CYCLES) >= 100) & (np.arange(CYCLES) < 140)
    return random.uniform(10, 70, CYCLES) + burst * random.normal(800, 20, (N, CYCLES))


def errors(sums, work):
    """The deviation of each cycle's error, in units of work, once the cycles and the scale are matched."""
    lag = max(range(20, 40), key=lambda at: abs(np.corrcoef(sums[0, at : at + 140], work[0, INNER])[0, 1]))
    sums, work = sums[:, lag : lag + 140], work[:, INNER]
    return (sums / np.polyfit(work.mean(axis=0), sums.mean(axis=0), 1)[0] - work).std(axis=0)


def probed(work, period):
    """Smooth pulses that point down from a large offset, made without the lab's own measuring chain."""
    random, times = np.random.default_rng(1), np.arange(int(CYCLES * period)) / period
    edges = random.normal(1, 0.02, work.shape).cumsum(axis=1) + random.normal(0, 3, (N, 1))
    traces = [
        np.exp(-np.square((times[:, None] - own) / 0.2)) @ heights
        for own, heights in zip(edges, work, strict=True)
    ]
    return 30_000 - np.array(traces) + random.normal(0, 2, (N, len(times)))


@pytest.mark.parametrize(
    "chain",
    [
        "samples=2,low-pass=0.5,jitter=0.01,trigger=3",
        "samples=2,low-pass=0.2,jitter=0.01,trigger=3,adc=12,range=-2000:4000",
        "samples=5,low-pass=0.5,jitter=0.03,trigger=3",
        "samples=2,low-pass=0.5",
    ],
)
def test_the_error_of_a_sum_is_well_below_what_the_data_adds(work, chain):
    model = Leakage.parse(chain)
    traces = model.measure(work, np.arange(N, dtype=np.uint64), 5)
    found = errors(recover_clock(traces, model.samples_per_cycle)(traces)[0], work)
    assert np.median(found[70:110]) < 12 and found.max() < 20


@pytest.mark.parametrize(("period", "stated"), [(5.3, 5.3), (8, 8.06)])
def test_any_pulse_and_period_serve(work, period, stated):
    traces = probed(work, period)
    clock = recover_clock(traces[:128], stated)
    assert clock.is_visible and errors(clock(traces)[0], work).max() < 8
    assert np.allclose(clock(traces[-1:])[0], clock(traces)[0][-1:], atol=1)  # whatever the batch


def test_no_clock_is_made_up(work):
    noise = np.random.default_rng(2).normal(size=(N, 5 * CYCLES))
    assert recover_clock(noise, 5) is None
    ticks = 20 * np.cos(2 * np.pi * np.arange(5 * CYCLES) / 5)
    assert recover_clock(noise + ticks, 5) is None  # a shift by any number of cycles would fit
    assert not recover_clock(probed(work, 5), 7.3).is_visible
    assert recover_clock(np.ones_like(noise), 5) is None
