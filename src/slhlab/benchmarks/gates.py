"""Times the gate engine and the probing test, on the masked target's own RTL."""

import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from slhlab.benchmarks.host import measure_u
from slhlab.benchmarks.icarus import compile_for_icarus
from slhlab.benchmarks.own import PeerRow, timed
from slhlab.capture import Experiment
from slhlab.errors import ToolError
from slhlab.evaluate.probing.check import ProbingCheck
from slhlab.runner.workers import Execution
from slhlab.sim.engine import Step
from slhlab.sim.gates.engine import LANES, GateEngine, Recording
from slhlab.sim.gates.lower import netlist_of
from slhlab.targets.capabilities import Gates
from slhlab.targets.rtl.design import Spec
from slhlab.targets.rtl.target import RtlTarget
from slhlab.targets.soc.design import Design, hdl
from slhlab.targets.soc.regmap import MAP

_CYCLES = 100
_ICARUS_CYCLES = 3


def _probe(experiment: Experiment) -> None:
    with tempfile.TemporaryDirectory() as out:
        result = ProbingCheck(experiment).run(Path(out), Execution(1))
    if result.verdict.tone != "good":
        raise ToolError(f"{experiment.label} did not pass, so the time does not count: {result.summary}")


def _state(traces: int) -> PeerRow:
    folder = Design("masked").rtl_folder / "keccak"
    sources = [str(folder / f"keccak_{name}.sv") for name in ("state", "round", "linear", "chi", "format")]
    spec = Spec(
        "keccak_state",
        sources,
        ["clk_i"],
        Path(__file__).with_name("keccak_state.py"),
        {"key": 128},
        {"seed": 128},
    )
    experiment = Experiment(RtlTarget("keccak_state", spec, folder), traces=traces)
    experiment.subject.get(Gates).gates(experiment.setup).open()
    return PeerRow("probing keccak_state, traces", traces / timed(lambda: _probe(experiment), 1)[0])


def _tick(engine: GateEngine, cycles: int, sampled: bool = False) -> None:
    engine.run(Step(np.full(LANES, cycles), None, (), np.zeros(0, np.uint64), range(cycles * sampled)))


def _start_a_chain(engine: GateEngine) -> None:
    """Random keys and masks, a remasking, and then 400 cycles of hashing."""
    rng, ports = np.random.default_rng(0), engine.ports

    def put(port: str, value: int) -> None:
        engine.write(
            ports[port], 0, np.array([value], "<u4").view(np.uint8)[None, : -(-ports[port].bits // 8)]
        )

    engine.start(LANES)
    _tick(engine, 1)
    for port in ("rst_ni", "req_i", "write_i"):
        put(port, 1)
    for register in (
        *range(MAP.REG_SK_SEED, MAP.REG_SK_SEED + 24),
        *range(MAP.REG_MASK_SEED, MAP.REG_MASK_SEED + 5),
    ):
        put("register_i", register)
        engine.write(ports["wdata_i"], 0, rng.integers(0, 256, (LANES, 4), np.uint8))
        _tick(engine, 1)
    for command, cycles in (
        (MAP.OP_REMASK << MAP.FIELD_OP, 80),
        (MAP.OP_SECRET << MAP.FIELD_OP | 15 << MAP.FIELD_STEPS, 4),
    ):
        for port, value in (("register_i", MAP.REG_COMMAND), ("wdata_i", command), ("req_i", 1)):
            put(port, value)
        _tick(engine, 1)
        put("req_i", 0)
        _tick(engine, cycles)


def _power(engine: GateEngine, glitches: bool) -> PeerRow:
    gates = len(engine.netlist.gates)
    engine.weigh(None, np.ones(gates, np.uint32) if glitches else None)
    _start_a_chain(engine)
    with engine.recording(Recording(range(_CYCLES), np.zeros((LANES, _CYCLES), np.uint32))):
        cost, _ = timed(lambda: _tick(engine, _CYCLES, True))
    return PeerRow(
        f"{'glitches' if glitches else 'nets'}, {gates:,} gates, trace-cycles", LANES * _CYCLES / cost
    )


def _icarus(engine: GateEngine) -> float:
    """Its cycles in U, for the logic alone and without its start."""
    netlist, rows = engine.netlist, []
    _start_a_chain(engine)
    for _ in range(_ICARUS_CYCLES + 2):
        rows.append(
            np.unpackbits(
                engine.values(range(netlist.n_sources))[0], count=netlist.n_sources, bitorder="little"
            )
        )
        _tick(engine, 1)
    with tempfile.TemporaryDirectory() as folder:
        command = compile_for_icarus(
            netlist, np.array(rows), np.ones(len(netlist.gates), np.uint32), Path(folder)
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            times = [time.perf_counter() for _ in process.stdout]
    return _ICARUS_CYCLES * measure_u() / (times[-1] - times[0])


def bench_gates(full: bool = False) -> list[PeerRow]:
    """`full` adds the default probing test of `masked`, whose figure is the U that it takes."""
    engine = GateEngine(netlist_of(hdl(Design("masked"), "hash_unit")), ["clk_i"])
    rows = [_state(1 << 16), _power(engine, False), _power(engine, True)]
    if shutil.which("iverilog"):
        peer = _icarus(engine)
        rows[2] = replace(rows[2], peer="Icarus", peer_in_u=peer, ratio=rows[2].in_u / peer)
    if full:
        masked = Experiment("masked")
        masked.subject.get(Gates).gates(masked.setup)
        rows.append(PeerRow("probing masked, U for one test", timed(lambda: _probe(masked), 1)[0]))
    return rows
