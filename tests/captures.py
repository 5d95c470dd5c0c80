"""Made-up devices and their captures, whose truth is known by construction.

A case is a device with or without a leak, its clean capture, and the same capture with up to three defects.
Each defect has a severity from 0 to 1, and acts where it would on a bench: before the converter or after it.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage, signal, special

# The type, the lowest and the highest value, and whether the values are rounded.
CONVERTERS = [
    ("int8", -128, 127, True),
    ("uint8", 0, 255, True),
    ("uint16", 0, 4095, True),
    ("int16", -32768, 32767, True),
    ("float32", -0.5, 0.5, False),
    ("float64", 0.0, 0.003, False),
]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pattern_of(rng, length):
    """The trace of a device that computes nothing secret, with a standard deviation of 1."""
    time, period, kind = np.arange(length), rng.uniform(4, 16), rng.integers(4)
    phase, heights = time % period / period, rng.normal(1, 0.3, length)[(time // period).astype(int)]
    if kind == 0:  # a clock that rings
        shape = heights * np.exp(-4 * phase) * np.sin(3 * np.pi * phase + 0.6)
    elif kind == 1:  # one sample in each cycle
        shape = rng.normal(size=length)
    elif kind == 2:  # many samples in each cycle
        shape = ndimage.gaussian_filter1d(rng.normal(size=length), rng.uniform(1.5, 5))
    else:  # a quiet core, and a few bursts of work
        bursts = np.zeros(length)
        bursts[rng.integers(5, length - 5, 2 + length // 300)] = 1
        shape = ndimage.maximum_filter1d(bursts, rng.integers(2, 12)) + 0.05 * rng.normal(size=length)
    if rng.random() < 0.3:  # the device draws more from some point on
        shape += rng.normal(0, 2 * shape.std()) * special.expit(
            (time - rng.integers(length)) / rng.choice([1, 20])
        )
    return (shape - shape.mean()) / shape.std()


def noise_of(rng, shape):
    """Noise with a standard deviation of about 1: white, filtered or heavy-tailed, on a level that varies."""
    kind = rng.integers(4)
    noise = rng.laplace(size=shape) / 2**0.5 if kind == 0 else rng.normal(size=shape)
    if kind == 1:
        memory = rng.uniform(0.3, 0.9)
        noise = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise)
    levels = rng.normal(size=shape[0]) * rng.choice([0, 0.2, 0.6])
    return noise + (levels + np.linspace(-1, 1, shape[0]) * rng.choice([0, 0, 0.4]))[:, None]


@dataclass
class Capture:
    """`device` and `noise` are in units of the noise. The converter takes in `low` to `high` of those."""

    device: np.ndarray
    noise: np.ndarray
    labels: np.ndarray
    converter: tuple
    low: float
    high: float
    gains: np.ndarray
    offsets: np.ndarray
    blanks: np.ndarray
    stored: np.ndarray  # which acquisition each row of the file holds

    def traces(self):
        kind, least, most, rounded = self.converter
        volts = (self.device + self.noise) * self.gains[:, None] + self.offsets[:, None]
        codes = np.clip(least + (volts - self.low) / (self.high - self.low) * (most - least), least, most)
        codes[self.blanks] = 0
        return (codes.round() if rounded else codes).astype(kind)[self.stored]


def some(rng, n, share):
    """This share of the traces: the last ones, a stretch, or scattered ones."""
    count, kind = round(share * n), rng.integers(3)
    start = n - count if kind == 0 else rng.integers(n - count + 1)
    return rng.permutation(n)[:count] if kind == 2 else np.arange(start, start + count)


def blank(rng, capture, severity):
    capture.blanks[some(rng, len(capture.gains), severity)] = True


def probe_off(rng, capture, severity):
    rows = some(rng, len(capture.gains), severity)
    capture.device[rows] = 0
    capture.noise[rows] *= rng.choice([0.3, 1, 1, 2])


def gain(rng, capture, severity):
    """By up to 8 times, either way: a step, scattered traces, or a slow change."""
    n, factor = len(capture.gains), 8 ** (severity * rng.choice([-1, 1]))
    if rng.random() < 0.25:
        capture.gains *= np.linspace(1, factor, n)
    else:
        capture.gains[some(rng, n, rng.uniform(0.05, 0.95))] *= factor
    if factor > 1:  # the range was chosen for the larger traces
        capture.low, capture.high = capture.low * factor, capture.high * factor


def clipping(rng, capture, severity):
    """One end of the range moves in from the outermost sample, as far as the mean of all samples."""
    volts = (capture.device + capture.noise) * capture.gains[:, None]
    if rng.random() < 0.7:
        capture.high = volts.max() + severity * (volts.mean() - volts.max())
    else:
        capture.low = volts.min() + severity * (volts.mean() - volts.min())


def jitter(rng, capture, severity):
    """By up to 25 samples, or a sixth of the trace: of all traces or some, by whole samples or any amount."""
    n, length = capture.device.shape
    reach = severity * min(25, length / 6)
    delays = rng.uniform(-reach, reach, n) if rng.random() < 0.6 else rng.normal(0, reach / 2, n)
    if rng.random() < 0.3:
        delays[some(rng, n, rng.uniform(0.1, 0.9))] = 0
    places = np.arange(length) - (delays.round() if rng.random() < 0.6 else delays)[:, None]
    before = np.floor(places).astype(int)
    first, second = (np.take_along_axis(capture.device, (before + i) % length, axis=1) for i in (0, 1))
    capture.device = first + (places - before) * (second - first)


def repeats(rng, capture, severity):
    """The scope hands over its last trace again, or a part of the file was copied with its labels."""
    n = len(capture.stored)
    rows = np.setdiff1d(some(rng, n, severity), [0])
    fresh = np.setdiff1d(np.arange(n), rows)
    if rng.random() < 0.5:
        capture.stored[rows] = capture.stored[fresh[np.searchsorted(fresh, rows) - 1]]
    else:
        originals = rng.choice(fresh, len(rows))
        capture.stored[rows], capture.labels[rows] = capture.stored[originals], capture.labels[originals]


def few_traces(rng, capture, severity):
    """Down to 8 traces. Such a case has a gross leak, if any: no verdict speaks of those below its power."""
    n = len(capture.stored)
    kept = round(n * (8 / n) ** severity)
    capture.stored, capture.labels = capture.stored[:kept], capture.labels[:kept]


def two_runs(rng, capture, severity):
    """The second run has another offset and gain. The severity is how far the classes follow the runs."""
    n = len(capture.labels)
    late = np.where(rng.random(n) < min(1, 1.5 * severity), capture.labels, rng.permutation(capture.labels))
    order = np.argsort(late, kind="stable")
    capture.device, capture.labels = capture.device[order], capture.labels[order]
    capture.offsets += late[order] * rng.choice([-1, 1]) * log_uniform(rng, 0.1, 3)
    capture.gains *= 1 + late[order] * rng.choice([0, 0, 0.01, -0.05])


# In the order in which they act.
DEFECTS = {
    "Classes in two runs": two_runs,
    "Jitter": jitter,
    "Probe off": probe_off,
    "Change of gain": gain,
    "Clipping": clipping,
    "Zero traces": blank,
    "Repeated traces": repeats,
    "Few traces": few_traces,
}


@dataclass
class Case:
    leaks: bool
    clean: tuple  # traces and labels
    spoilt: tuple
    defects: dict = field(default_factory=dict)  # the severity of each


def severity_of(rng):
    """Any from 0 to 1, with more weight on both ends and on the mild ones, which are the hardest to see."""
    return float(rng.choice([0, 1, rng.random(), rng.random() ** 3], p=[0.04, 0.04, 0.62, 0.3]))


def case(seed, most_samples=1_000_000):
    rng = np.random.default_rng(seed)
    chosen = rng.choice([*DEFECTS], rng.choice(4, p=[0.25, 0.45, 0.2, 0.1]), replace=False)
    defects = {name: severity_of(rng) for name in DEFECTS if name in chosen}

    n = round(log_uniform(rng, 400, 5000))
    length = round(log_uniform(rng, 40, max(40, most_samples // n)))
    labels = (rng.random(n) < rng.choice([0.5, 0.5, 0.3])).astype(np.uint8)
    pattern = log_uniform(rng, 0.7, 30) * pattern_of(rng, length)
    # The data that a device works on move its busiest samples most.
    activity = rng.choice([0, 0.5, 1.5]) * np.abs(pattern) / np.abs(pattern).max()
    device = pattern * rng.normal(1, rng.choice([0, 0.005]), (n, 1)) + activity * rng.normal(size=(n, length))
    if leaks := rng.random() < 0.6:
        place = rng.choice([rng.integers(length), pattern.argmax(), np.abs(np.diff(pattern)).argmax()])
        size = log_uniform(rng, 2, 5) if "Few traces" in defects else log_uniform(rng, 4, 60) * 2 / n**0.5
        samples = slice(place, place + rng.choice([1, 1, 2, 5]))
        device[:, samples] += rng.choice([-1, 1]) * size * np.outer(labels, np.hypot(1, activity[samples]))
    noise = noise_of(rng, (n, length))
    room = rng.uniform(1.05, 1.5)
    low, high = room * (device + noise).min(), room * (device + noise).max()
    converter = CONVERTERS[rng.integers(len(CONVERTERS))]
    capture = Capture(
        device, noise, labels, converter, low, high, np.ones(n), np.zeros(n), np.zeros(n, bool), np.arange(n)
    )
    clean = capture.traces(), labels.copy()
    for name, severity in defects.items():
        DEFECTS[name](rng, capture, severity)
    return Case(leaks, clean, (capture.traces(), capture.labels), defects)
