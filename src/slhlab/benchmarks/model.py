"""Times the model of the SoC, beside Verilator and the unit U."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from slhlab._progress import progress
from slhlab.analysis.simd import simd_path
from slhlab.benchmarks.host import measure_u
from slhlab.capture import Experiment, Source
from slhlab.capture.backends.simulated import SimulatedDevice
from slhlab.errors import ToolError
from slhlab.evaluate.leakage.accumulate import AccumulateJob, Totals
from slhlab.evaluate.leakage.univariate import ByClass
from slhlab.targets.soc.simulators import ModelSimulator

CASES = (
    ("masked", "shake-128f", "all"),
    ("accel", "shake-128f", "sign"),
    ("accel", "sha2-128f", "0:2000000"),
    ("cpu", "shake-128f", "0:2000000"),
    ("masked", "shake-128f", "first-prf"),
)
_FEWEST_CYCLES = 1 << 21  # short traces are repeated until they make this many


@dataclass(frozen=True)
class ModelRow:
    """Times are CPU milliseconds for one trace, on one core."""

    target: str
    params: str
    window: str
    n_samples: int
    simd: str
    model_ms: float
    """Simulation alone."""
    campaign_ms: float
    """With the making of inputs, the first-order t-test, and the merging of its sums."""
    verilator_ms: float
    """Simulation alone."""
    u_ms: float
    campaign_over_u: float
    speedup: float
    """verilator_ms / model_ms"""


def bench_model(cases: Iterable[tuple[str, str, str]] = CASES, traces: int = 64) -> list[ModelRow]:
    """Time each (target, parameter set, window) on a shard of `traces`. The default takes about 35 s."""
    rows, cases = [], list(cases)
    with progress("Timing the model", len(cases)) as advance:
        for target, params, window in cases:
            rows.append(_time_case(Experiment(target, params, traces=1, window=window), traces))
            advance(1)
    return rows


def _seconds(work: Callable[[], Any]) -> float:
    began = time.thread_time()
    work()
    return time.thread_time() - began


def _time_case(experiment: Experiment, traces: int) -> ModelRow:
    source, makers = Source(replace(experiment, backend="model")), {"t": partial(ByClass, 1)}
    job, tally = AccumulateJob(source, makers), Totals(makers)
    with source.backend.open() as device:
        assert isinstance(device, SimulatedDevice) and isinstance(device.simulator, ModelSimulator)
        both = device.simulator
        repeats = max(1, _FEWEST_CYCLES // device.n_samples)
        count = max(traces, repeats)
        shard = range(count, 2 * count)  # past the experiment's end, so Verilator repeats none of them
        some = [source.schedule[index] for index in shard[: max(8, repeats)]]
        inputs = [(each.key_load, each.message, each.opt_rand) for each in some]
        samples = both.model.record_many(inputs)  # also warms up
        expected: list[Any] = []

        u_before = measure_u()
        verilator = _seconds(lambda: expected.extend(both.recorder.record(*i) for i in inputs[:repeats]))
        if (samples[:repeats] != expected).any():
            raise ToolError("the model differs from the RTL, so the times do not compare")
        model = _seconds(lambda: both.model.record_many(inputs, samples))
        campaign = _seconds(lambda: tally.add(shard, job.run(device, shard, lambda _: None)))
        u = (u_before + measure_u()) / 2

    model, campaign, verilator = model / len(inputs), campaign / count, verilator / repeats
    return ModelRow(
        experiment.subject.name,
        experiment.parameter_set.name,
        str(experiment.setup.window),
        device.n_samples,
        simd_path(),
        model_ms=1e3 * model,
        campaign_ms=1e3 * campaign,
        verilator_ms=1e3 * verilator,
        u_ms=1e3 * u,
        campaign_over_u=campaign / u,
        speedup=verilator / model,
    )
