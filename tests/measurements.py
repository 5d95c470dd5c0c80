"""Made-up measurements: sound ones, and the faults that spoil them."""

import numpy as np
from scipy import signal


def clocked(rng, n=600, length=48, noise=4.0):
    return np.resize([800.0, 860, 1100, 860], length) + rng.normal(0, noise, (n, length))


def irregular(rng, n=600, length=400, noise=4.0):
    return np.random.default_rng(0).normal(500, 30, length) + rng.normal(0, noise, (n, length))


def smooth(rng, n=600, length=400, noise=2.0):
    time = np.arange(length)
    return 100 * np.sin(time / 5) + 60 * np.sin(time / 13) + rng.normal(0, noise, (n, length))


def one_pulse(rng, n=600, length=3000, noise=1.0):
    return 60 * np.exp(-(((np.arange(length) - 0.7 * length) / 2) ** 2)) + rng.normal(0, noise, (n, length))


def between_samples(rng, jitter, n=600, length=400, noise=1.0):
    time = np.arange(length) + rng.uniform(-jitter, jitter, (n, 1))
    return 100 * np.sin(time / 2) + 60 * np.sin(time / 13) + rng.normal(0, noise, (n, length))


def delayed(traces, delays):
    columns = np.clip(np.arange(traces.shape[1]) - np.asarray(delays)[:, None], 0, traces.shape[1] - 1)
    return np.take_along_axis(traces, columns, axis=1)


def _spiky(share):
    return lambda rng, shape: (rng.normal(0, 1.5, shape) + 60 * (rng.random(shape) < share)).round()


def _quiet_and_constant(rng, shape):
    return rng.poisson(np.resize([0, 0, 0.01, 0, 30, 0.3, 0], shape[1]), shape).astype(np.uint16)


SOUND = {
    "gaussian": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "laplace": lambda rng, shape: rng.laplace(size=shape),
    "student 3": lambda rng, shape: rng.standard_t(3, shape),
    "student 5": lambda rng, shape: rng.standard_t(5, shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "quantised": lambda rng, shape: rng.normal(100, 0.3, shape).round().astype(np.uint8),
    "coins": lambda rng, shape: rng.integers(0, 2, shape).astype(bool),
    "rare bits": lambda rng, shape: (rng.random(shape) < 0.01).astype(np.int8),
    "constant": lambda rng, shape: np.full(shape, 7, np.int32),
    "quiet and constant": _quiet_and_constant,
    "2% spikes": _spiky(0.02),
    "10% spikes": _spiky(0.1),
    "uneven noise": lambda rng, shape: rng.normal(0, np.geomspace(0.01, 100, shape[1]), shape),
    "slow noise": lambda rng, shape: signal.lfilter([1], [1, -0.98], rng.normal(size=shape)),
    "common noise": lambda rng, shape: rng.normal(size=shape) + rng.normal(0, 10, (shape[0], 1)),
    "clocked": lambda rng, shape: clocked(rng, *shape).astype(np.int16),
    "clocked, with gain": lambda rng, shape: clocked(rng, *shape) * rng.normal(1, 0.03, (shape[0], 1)),
    "smooth": lambda rng, shape: smooth(rng, *shape, noise=20),
    "smooth, slow noise": lambda rng, shape: smooth(rng, *shape) + 4 * SOUND["slow noise"](rng, shape),
    "tiny": lambda rng, shape: rng.normal(0, 1e-200, shape),
}
