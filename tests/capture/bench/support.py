"""Shared by the bench's tests."""

from contextlib import closing

import numpy as np

from slhlab.capture import Experiment, Schedule
from slhlab.capture.backends.cw305 import BenchDevice
from slhlab.sim import Recorder
from slhlab.targets.soc.design import Design

TINY = "shake:n=16,h=2,d=2,a=2,k=2"


def capture(lab, count, window="first-prf", target="accel", **settings):
    """The board's traces, its incidents, and the inputs."""
    experiment = Experiment(target, TINY, window=window)
    inputs = [Schedule(experiment)[index] for index in range(count)]
    with closing(BenchDevice(experiment, Design(target), lab.bench(**settings))) as device:
        return device.acquire(inputs, lambda _: None), device.incidents(), inputs


def simulate(inputs, window="first-prf", target="accel"):
    recorder = Recorder(target, TINY, window)
    return np.array([recorder.record(each.key_load, each.message, each.opt_rand) for each in inputs], float)


def assert_belong_to(traces, inputs, window="first-prf", target="accel"):
    """Each row shows its own input and no other, on the very cycles at which the simulator shows it."""
    simulated = simulate(inputs, window, target)
    measured = traces.reshape(*simulated.shape, -1).sum(axis=2, dtype=float)
    measured /= np.polyfit(simulated.mean(axis=0), measured.mean(axis=0), 1)[0]
    varying = np.ptp(simulated, axis=0) > (
        13 if traces.dtype.kind == "f" else 0
    )  # the PicoScope's 8-bit step
    measured, simulated = measured[:, varying], simulated[:, varying]
    # What varies from trace to trace, limited in the few cycles that overwrite the previous trace's data.
    measured, simulated = ((rows - np.median(rows, axis=0)).clip(-30, 30) for rows in (measured, simulated))
    likeness = np.corrcoef(measured, simulated)[: len(inputs), len(inputs) :]
    assert (likeness.argmax(axis=1) == np.arange(len(inputs))).all()
    assert likeness.diagonal().min() > 0.7, likeness.diagonal()
