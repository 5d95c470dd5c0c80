"""Times the three ways in for a user's design, on the examples, and the evaluation of a hash unit."""

import ctypes
import importlib.util
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from slhlab.benchmarks.host import measure_u
from slhlab.capture import Experiment, Source
from slhlab.errors import ToolError
from slhlab.evaluate.evaluation.plan import Plan
from slhlab.evaluate.evaluation.run import evaluate
from slhlab.runner.workers import Execution
from slhlab.sim.verilate import verilate
from slhlab.targets.capabilities import Gates, Traces
from slhlab.targets.rtl.target import RtlTarget
from slhlab.targets.simulator import Setup
from slhlab.targets.soc.regmap import source_folder
from slhlab.traces import open_traces

_Result = TypeVar("_Result")
_SIGNALS, _BITS = 100, 32


@dataclass(frozen=True)
class PeerRow:
    """How much of the work is done in U, on one core. `ratio` is ours over the peer's."""

    work: str
    in_u: float
    peer: str | None = None
    peer_in_u: float | None = None
    ratio: float | None = None


def timed(work: Callable[[], _Result], repeats: int = 3) -> tuple[float, _Result]:
    """The least CPU time in U, and the result."""
    times = []
    for _ in range(repeats):
        u, began = measure_u(), time.process_time()
        result = work()
        times.append((time.process_time() - began) / u)
    return min(times), result


def _recording(example: str, traces: int) -> tuple[Experiment, float, int]:
    experiment = Experiment(source_folder("examples") / example / "target.toml", traces=traces)
    target, schedule = experiment.subject, Source(experiment).schedule
    setup = Setup(experiment.parameter_set, target.window("first-prf"), 0)
    simulator = target.get(Traces).simulator(setup, target.get(Traces).best_engine(setup)[0])
    inputs = [schedule[index] for index in range(traces)]
    return experiment, timed(lambda: simulator.record(inputs, lambda _: None))[0], simulator.n_samples


def _firmware(traces: int) -> PeerRow:
    _, cost, samples = _recording("firmware", traces)
    return PeerRow("C signer, lined up, cycles", traces * samples / cost)


def _driver(traces: int) -> PeerRow:
    experiment, cost, _ = _recording("rtl", traces)
    assert isinstance(experiment.subject, RtlTarget)
    circuit = experiment.subject.design().circuit
    library = verilate(
        circuit.hdl, Path(__file__).with_name("bare.cpp"), "bare", False, circuit.flags, (), ()
    )
    bare, cycles = timed(lambda: ctypes.CDLL(str(library)).bare_traces(ctypes.c_uint64(traces)))
    return PeerRow(
        "driver, masked Keccak, cycles", cycles / cost, "bare Verilator", cycles / bare, bare / cost
    )


def _write_vcd(path: Path, cycles: int) -> None:
    """A third of the registers get a random value in each cycle."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("$timescale 1ns $end\n$scope module tb $end\n$var wire 1 ! clk $end\n")
        file.writelines(f"$var reg {_BITS} s{i} r{i} $end\n" for i in range(_SIGNALS))
        file.write("$upscope $end\n$enddefinitions $end\n#0\n0!\n")
        file.writelines(f"b0 s{i}\n" for i in range(_SIGNALS))
        for cycle in range(cycles):
            values = rng.integers(1 << _BITS, size=_SIGNALS).tolist()
            changes = "".join(f"b{values[i]:b} s{i}\n" for i in range(cycle % 3, _SIGNALS, 3))
            file.write(f"#{10 * cycle + 5}\n1!\n{changes}#{10 * cycle + 10}\n0!\n")


def _waveform(cycles: int) -> PeerRow:
    def ours() -> list[int]:
        with open_traces(path, clock="tb.clk") as traces:
            return list(traces.read()[0].tolist())

    def theirs() -> list[int]:
        counts = [0] * cycles
        for signal in importlib.import_module("vcdvcd").VCDVCD(str(path)).data.values():
            before = 0
            for moment, text in signal.tv[1:]:
                counts[(moment - 5) // 10] += (before ^ (before := int(text, 2))).bit_count()
        return counts

    with tempfile.TemporaryDirectory() as folder:
        _write_vcd(path := Path(folder) / "bench.vcd", cycles)
        cost, counted = timed(ours)
        if not importlib.util.find_spec("vcdvcd"):
            return PeerRow("VCD file, cycles", cycles / cost)
        peer, expected = timed(theirs, 1)
    if counted != expected:
        raise ToolError("vcdvcd counts other toggles, so the times do not compare")
    return PeerRow("VCD file, cycles", cycles / cost, "vcdvcd", cycles / peer, peer / cost)


@dataclass(frozen=True)
class EvaluationRow:
    """The CPU time of one whole evaluation, with its reports."""

    unit: str
    tests: int
    verdict: str
    evaluation_over_u: float


def _evaluation(unit: str) -> EvaluationRow:
    target = source_folder("examples") / "rtl" / "prf" / f"{unit}.toml"
    experiment = Experiment(target)
    experiment.subject.get(Gates).gates(experiment.setup).open()  # which makes the builds
    with tempfile.TemporaryDirectory() as out:
        cost, result = timed(lambda: evaluate(Plan(target=str(target)), out, Execution(1)), 1)
    tests = result.to_dict()["tests"]
    if doubtful := [each["name"] for each in tests if each["verdict"] == "inconclusive"]:
        raise ToolError(f"{doubtful[0]} of {unit} was inconclusive, so the time does not count")
    return EvaluationRow(unit, len(tests), str(result.verdict), cost)


def bench_evaluation() -> list[EvaluationRow]:
    """Builds are not timed."""
    return [_evaluation(unit) for unit in ("plain", "masked", "duplicated")]


def bench_own(scale: int = 1024) -> list[PeerRow]:
    """Builds are not timed."""
    return [_firmware(scale // 4), _driver(4 * scale), _waveform(40 * scale)]
