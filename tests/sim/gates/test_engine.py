"""The gate engine against Verilator, cycle by cycle, and against Icarus for timed events."""

import shutil
import subprocess

import numpy as np
import pytest

from slhlab import InputError
from slhlab.benchmarks.icarus import compile_for_icarus
from slhlab.capture import Experiment, Schedule
from slhlab.sim.engine import Step
from slhlab.sim.gates.cross_check import CrossCheck
from slhlab.sim.gates.engine import GateEngine, Recording
from slhlab.sim.gates.liberty import _truth_table, loads_and_delays
from slhlab.sim.gates.lower import netlist_of
from slhlab.sim.hdl import Hdl
from slhlab.slhdsa import code_paths

KINDS = """
module kinds (input clk, input rst_n, input gate, input [7:0] d, input [9:0] at, output [7:0] y);
  reg [7:0] reset_q, falling_q, latch_q, gated_q, slow_q, read_q, small_q[3:0], large_q[0:1023];
  reg half_q = 1, enable_q;
  always @(posedge clk or negedge rst_n) if (!rst_n) reset_q <= 8'h5a; else reset_q <= reset_q * d + 1;
  always @(negedge clk) falling_q <= reset_q >> d[2:0];
  always @* if (gate) latch_q = d;
  always @* if (!clk) enable_q = d[0];
  wire gated = clk & enable_q;
  always @(posedge gated) gated_q <= gated_q - falling_q;
  always @(posedge clk) half_q <= !half_q;
  always @(posedge half_q) slow_q <= slow_q + latch_q;
  always @(posedge clk) begin
    small_q[d[1:0]] <= small_q[d[3:2]] ^ d;
    if (d[7]) large_q[at & 10'h207] <= d;
    read_q <= large_q[~at & 10'h207];
  end
  assign y = gated_q ^ slow_q ^ read_q ^ small_q[1];
endmodule
"""


def compare(experiment, n_traces, which):
    """Every register of some traces after every cycle. Returns the names that were compared, and all."""
    target, inputs = experiment.subject, [Schedule(experiment)[i] for i in range(n_traces)]
    bench, inspector = target.gates(experiment.setup), target.inspector(experiment.setup)
    check, engine, found, cycles = CrossCheck(bench.netlist), bench.open(), [], range(inspector.n_samples)
    known = [register for register in inspector.registers if check.knows(register)]
    with engine.recording(
        Recording(bench.window, stops=cycles, after=lambda _: found.append(check.observe(engine)[which]))
    ):
        bench.play(engine, inputs)
    watched = inspector.watch([inputs[i] for i in which], known, [cycles])
    values = np.concatenate(np.stack([next(each)[1:] for each in watched], axis=1))
    values = np.split(values, np.cumsum([register.data.size for register in known]), axis=1)
    check.compare(np.concatenate(found), zip(known, values, strict=False), [""] * len(values[0]))
    return {register.name for register in known}, {register.name for register in inspector.registers}


def test_every_kind_of_storage_follows_verilator_in_two_blocks_of_traces(gadget, tmp_path):
    (tmp_path / "kinds.v").write_text(KINDS)
    body = """
        dut.randomize("d", "at", "gate")
        dut.tick(2)
        dut.set(rst_n=1)
        dut.tick(20)
        dut.wait("y", 1, mask=1, limit=400, room=400)
        dut.set(rst_n=0)
        dut.tick(3)
    """
    compared, every = compare(Experiment(gadget(body, top="kinds", sources="kinds.v")), 600, [0, 1, 77, 599])
    assert every - compared == {"large_q"}


@pytest.mark.long
def test_a_netlist_of_many_xnor_gates_follows_verilator(gadget, tmp_path):
    """One of Verilator's optimizations gets such trees wrong."""
    rng, nets, lines = np.random.default_rng(0), [f"d[{i}]" for i in range(16)], []
    for number in range(400):
        a, b = rng.choice(nets[-24:] + nets[:16], 2, replace=False)
        lines.append(
            f"wire n{number}; {rng.choice(['xor2', 'xnor2', 'xnor2', 'nand2'])} u{number} ({a}, {b}, "
            f"n{number});"
        )
        nets = [net for net in nets if net[0] == "d" or net not in (a, b)] + [f"n{number}"]
    text = f"""module xor2 (input a, b, output y); assign y = a ^ b; endmodule
        module xnor2 (input a, b, output y); assign y = ~(a ^ b); endmodule
        module nand2 (input a, b, output y); assign y = ~(a & b); endmodule
        module trees (input clk, input [15:0] d, output reg [15:0] q);
        {" ".join(lines)} always @(posedge clk) q <= {{{", ".join(nets[-16:])}}}; endmodule"""
    (tmp_path / "trees.v").write_text(text)
    target = gadget('dut.randomize("d")\ndut.tick(8)', top="trees", sources="trees.v")
    assert compare(Experiment(target), 2, [0, 1])[0] == {"q"}


def test_the_masked_soc_follows_verilator():
    compared, every = compare(Experiment("masked", window="1250:1900"), 3, [0, 2])
    assert compared == every


def steps(engine, rng, count, power):
    """Random inputs for one trace. Returns its sources before each cycle's clock edge, and after."""
    engine.start(1)
    rows, sources = [], range(engine.netlist.n_sources)
    with engine.recording(Recording(range(count), power)):
        for cycle in range(count):
            rows.append(engine.values(sources))
            for port in engine.ports.values():
                if port.is_input and port.name != "clk":
                    engine.write(port, 0, rng.integers(0, 256, (1, -(-port.bits // 8)), np.uint8))
            rows.append(engine.values(sources, with_inputs=True))
            engine.run(Step(np.ones(1, np.int64), None, (), np.zeros(0, np.uint64), range(cycle, cycle + 1)))
    return np.unpackbits(
        np.vstack([*rows, engine.values(sources)]), axis=1, count=len(sources), bitorder="little"
    )


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=[pytest.mark.long] * (i > 0))
        for i, path in enumerate(code_paths())
        if "sha" not in path
    ],
)
@pytest.mark.parametrize("longest", [1, 7])
def test_glitches_are_those_of_icarus(examples, tmp_path, path, longest):
    if not shutil.which("iverilog"):
        pytest.skip("iverilog is not installed")
    netlist, rng = netlist_of(Hdl("multiplier", [examples / "multiplier.v"])), np.random.default_rng(0)
    delays = rng.integers(1, longest + 1, len(netlist.gates)).astype(np.uint32)
    engine, counts = GateEngine(netlist, ["clk"], path=path), np.zeros((2, 1, 30), np.uint32)
    for timed, power in zip((None, delays), counts, strict=True):
        engine.weigh((np.arange(netlist.n_nets) >= netlist.n_sources).astype(np.uint8), timed)
        sources = steps(engine, np.random.default_rng(1), 30, power)
    printed = subprocess.run(
        compile_for_icarus(netlist, sources, delays, tmp_path), capture_output=True
    ).stdout
    np.testing.assert_array_equal(counts[1, 0], np.reshape([*map(int, printed.split())], (-1, 2)).sum(axis=1))
    assert counts[1].sum() > 1.1 * counts[0].sum()


def test_settled_toggles_are_those_of_a_plain_evaluation(examples):
    netlist = netlist_of(Hdl("multiplier", [examples / "multiplier.v"]))
    power = np.zeros((1, 30), np.uint32)
    values = list(steps(GateEngine(netlist, ["clk"]), np.random.default_rng(1), 30, power).T.astype(bool))
    for kind, a, b, s in netlist.gates.tolist():
        x, y = values[a], values[b]
        values.append((~x, x & y, x | y, x ^ y, ~(x ^ y), np.where(values[s], y, x))[kind])
    clock = 2
    np.testing.assert_array_equal(power[0], np.diff(values).sum(axis=0).reshape(-1, 2).sum(axis=1) + clock)


@pytest.mark.parametrize(
    ("text", "table"),
    [("A B + !S", 0x88 | 0x0F), ("(A*B)'", 0x77), ("A ^ B & S", 0x66 & 0xF0), ("!(A|B)", 0x11)],
)
def test_liberty_functions(text, table):
    assert _truth_table(text, ["A", "B", "S"]) == table


def test_a_real_library_gives_more_readers_a_larger_load_and_delay(examples, test_data):
    netlist = netlist_of(Hdl("multiplier", [examples / "multiplier.v"]))
    weights, delays = loads_and_delays(netlist, [*(test_data / "cells").glob("*.lib")])
    readers = np.bincount(netlist.gates[:, 1:].ravel(), minlength=netlist.n_nets)
    assert np.corrcoef(readers[2:].clip(0, 60), weights[2:])[0, 1] > 0.8 and delays.min() == 8 < delays.max()
    with pytest.raises(InputError, match="cannot be read as a Liberty file"):
        loads_and_delays(netlist, [examples / "multiplier.v"])


def test_a_combinational_loop_is_refused_by_its_line(tmp_path):
    text = "module odd (input clk, input a, output y);\nwire t = a ^ y; assign y = t & clk;\nendmodule"
    (tmp_path / "odd.v").write_text(text)
    with pytest.raises(InputError, match=r"combinational loop through odd\.v:2"):
        netlist_of(Hdl("odd", [tmp_path / "odd.v"]))


@pytest.mark.long
def test_ports_that_are_arrays_go_through_slang(gadget, tmp_path):
    (tmp_path / "arrays.sv").write_text(
        """module arrays (input logic clk, input logic [3:0] up[3], down[2:0], output logic [3:0] y[2]);
          typedef struct packed {logic [3:0] one, two;} pair_t;
          pair_t pair_q;
          always_ff @(posedge clk) pair_q <= '{one: up[0] + down[2], two: up[2]};
          assign y = '{pair_q.one, pair_q.two};
        endmodule"""
    )
    body = "dut.set(up=[x.random(4), 2, 3], down=[4, 5, x.random(4)])\ndut.tick()\ndut.expect(dut['y'][1], 3)"
    assert compare(Experiment(gadget(body, top="arrays", sources="arrays.sv")), 4, [1, 3])[0] == {"pair_q"}
