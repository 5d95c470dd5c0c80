"""The speed of the t-test beside SCALib's, one thread each, on the same data in the same run."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from slhlab._progress import progress
from slhlab.analysis import TTest
from slhlab.analysis.simd import simd_path
from slhlab.analysis.statistics.ttest import state_bytes
from slhlab.errors import ToolError
from slhlab.runner.budget import INTERPRETER_BYTES, Estimate

SHAPES = ((20_000, 10_000), (200, 5_000_000))
_PATTERN = 1_000_003  # random 12-bit samples, repeated to fill a shape
_COMPARED_SAMPLES = 1000
_NOT_INSTALLED = 3

# SCALib is under the AGPL, so it only ever runs in an interpreter of its own.
_PEER = f"""
import json, sys, time
try:
    import numpy as np
    from scalib.metrics import Ttest
except ImportError:
    sys.exit({_NOT_INSTALLED})
folder, n_samples, order, repeats = sys.argv[1], *map(int, sys.argv[2:])
labels = np.load(folder + "/labels.npy")
traces = np.resize(np.load(folder + "/pattern.npy"), (len(labels), n_samples))
times = []
for _ in range(repeats):
    began = time.process_time()
    test = Ttest(d=order)
    test.fit_u(traces, labels)
    t = test.get_ttest()[order - 1, :{_COMPARED_SAMPLES}].tolist()
    times.append(time.process_time() - began)
    del test
print(json.dumps([min(times), t]))
"""


@dataclass(frozen=True)
class TTestSpeed:
    """Rates are million samples a CPU second, from the first update to t. None where SCALib is missing."""

    n_traces: int
    n_samples: int
    order: int
    simd: str
    rate: float
    scalib_rate: float | None
    ratio: float | None


def bench_ttest(
    shapes: Sequence[tuple[int, int]] = SHAPES,
    orders: Sequence[int] = (1, 2, 3),
    repeats: int = 2,
    python: str = sys.executable,
) -> list[TTestSpeed]:
    """Time each order on int16 traces of each shape, best of `repeats`. `python` is where SCALib runs."""
    random = np.random.default_rng(0)
    pattern = random.integers(0, 4096, _PATTERN, dtype=np.int16)
    rows = []
    with TemporaryDirectory() as name, progress("Timing t-tests", len(shapes) * len(orders)) as advance:
        folder = Path(name)
        np.save(folder / "pattern.npy", pattern)
        for n_traces, n_samples in shapes:
            memory = 2 * n_traces * n_samples + 2 * state_bytes(max(orders), n_samples, pattern.dtype)
            Estimate(None, memory + INTERPRETER_BYTES, 0).check(folder)
            labels = random.permutation(n_traces).astype(np.uint16) % 2
            np.save(folder / "labels.npy", labels)
            for order in orders:
                seconds, t = _time_ours(folder, n_samples, order, repeats)
                peer = _time_peer(python, folder, n_samples, order, repeats, t)
                work = n_traces * n_samples / 1e6
                theirs = (work / peer, peer / seconds) if peer else (None, None)
                rows.append(TTestSpeed(n_traces, n_samples, order, simd_path(), work / seconds, *theirs))
                advance(1)
    return rows


def _time_ours(folder: Path, n_samples: int, order: int, repeats: int) -> tuple[float, list[float]]:
    labels = np.load(folder / "labels.npy")
    traces = np.resize(np.load(folder / "pattern.npy"), (len(labels), n_samples))
    times = []
    for _ in range(repeats):
        began = time.process_time()
        test = TTest(order)
        test.update(traces, labels)
        t = test.t()[:_COMPARED_SAMPLES].tolist()
        times.append(time.process_time() - began)
        del test
    return min(times), t


def _time_peer(
    python: str, folder: Path, n_samples: int, order: int, repeats: int, ours: list[float]
) -> float | None:
    done = subprocess.run(
        [python, "-c", _PEER, str(folder), str(n_samples), str(order), str(repeats)],
        capture_output=True,
        text=True,
        env=os.environ | {"SCALIB_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )
    if done.returncode == _NOT_INSTALLED:
        return None
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
        raise ToolError(f"SCALib failed: {cause}")
    seconds, theirs = json.loads(done.stdout.splitlines()[-1])
    # SCALib divides variances by n where we divide by n - 1: a few percent at these counts.
    if not np.allclose(ours, theirs, rtol=0.05, atol=0.01):
        raise ToolError(f"SCALib's t of order {order} differs from ours, so the times do not compare")
    return float(seconds)
