"""Designs that follow no convention: latches, both edges, several clocks, memories and netlists."""

from pathlib import Path

import numpy as np
import pytest

from slhlab.capture import Experiment, Schedule

HERE = Path(__file__).parent


@pytest.fixture
def oddities(target, tmp_path):
    (tmp_path / "table.hex").write_text("\n".join(f"{255 - i:x}" for i in range(256)))
    keys = {
        "top": "oddities",
        "sources": [str(HERE / "oddities.sv")],
        "library_dirs": [str(HERE)],
        "clock": "clock",
        "defines": ["OFFSET=3"],
        "parameters": {"Mask": 0x55},
        "secret": {"a": 8},
    }
    return lambda body, **more: target(body, **keys | more)


def registers(path):
    """The last value of each register, and the secret, in one trace."""
    experiment = Experiment(path, schedule="random-vs-random")
    inspector, given = experiment.subject.inspector(experiment.setup), Schedule(experiment)[0]
    values, trace = {}, np.zeros(inspector.n_samples, int)
    for register in inspector.registers:
        rows = next(next(inspector.watch([given], [register], [range(inspector.n_samples)])))
        values[register.name] = int.from_bytes(rows[-1].tobytes(), "little")
        trace += np.unpackbits(rows[1:] ^ rows[:-1], axis=1).sum(axis=1, dtype=int)
    assert inspector.record([given], lambda _: None)[0].tolist() == trace.tolist()
    return values, int.from_bytes(given.sk_seed)


def test_all_that_holds_state_is_counted_and_nothing_else(oddities, capfd):
    path = oddities("""
        dut.trigger()
        dut.set(pair=[1 << 69, 5], gate=1, **{"in": x["a"]}); dut.tick()
        dut.expect(dut["swapped"], [5, 1 << 69]); dut.expect(dut["looked_up"], ~x["a"])
        dut.set(slow=1, gate=0); dut.tick()
        dut.set(**{"in": 0}); dut.tick()
    """)
    values, a = registers(path)
    assert values == {
        **{"Falling": 0, "open": a, "gated": a, "other": a ^ 0x55, "both": a % 16 << 4, "odd.name": 3},
        **{"counted": (2 * (a + (300 if a % 2 else 1)) + 1) % 256, "left": 0, "bus.word": 0},
        "kept": 5 << 96 | 1 << 69,
    }
    assert "chatter" not in capfd.readouterr().out


def test_unusual_registers_are_named_in_the_result(oddities, tvla):
    result = tvla(
        oddities('dut.trigger(); dut.set(**{"in": x["a"]}); dut.tick()', clock=["clock", "slow"])
    ).json
    assert result["verdict"] == "leak"
    assert [each.rpartition(": ")[2] for each in result["warnings"][1:3]] == ["open", "counted"]


def test_random_ports_are_fresh_in_each_cycle_and_zero_with_masks_off(oddities, tvla):
    path = oddities("""
        dut.randomize("pair"); dut.trigger(); dut.set(slow=0); dut.tick()
        first, second = dut["swapped"]; dut.tick()
        off = x.mask(64) == 0
        for same in (first == second, first == dut["swapped"][0], first == 0):
            dut.expect(same, off)
    """)
    assert [tvla(path, "--masks", masks, "--traces", 50).status for masks in ("on", "off")] == [0, 0]


def test_what_cannot_be_simulated_is_refused_by_name(oddities, tvla, tmp_path):
    tvla(oddities("dut.trigger(); dut.tick()")).assert_error(2, "slow is a clock too")
    stopped = tvla(oddities("dut.set(stop=1); dut.tick()"))
    stopped.assert_error(3, "driver.py:2: the design stopped")
    stopped.assert_error(3, "oddities.sv:44: $finish")
    tvla(oddities("pass", defines=[])).assert_error(2, "oddities.sv:40")
    (tmp_path / "table.hex").unlink()
    tvla(oddities("pass")).assert_error(3, "table.hex")


LIBERTY = """library (cells) {
  cell (XOR2) { pin (A) { direction : input; } pin (B) { direction : input; }
                pin (Z) { direction : output; function : "A ^ B"; } }
  cell (DFF) { ff (IQ, IQN) { next_state : "D"; clocked_on : "CK"; }
               pin (D) { direction : input; } pin (CK) { direction : input; }
               pin (Q) { direction : output; function : "IQ"; }
               pin (QN) { direction : output; function : "IQN"; } }
}
"""
NETLIST = """module gates (clk, s0, s1, z);
  input clk, s0, s1; output z; wire q0, q1, bit;
  DFF r0 (.D(s0), .CK(clk), .Q(q0), .QN());
  DFF r1 (.D(s1), .CK(clk), .Q(q1), .QN());
  XOR2 g (.A(q0), .B(q1), .Z(bit));
  DFF \\sum/r[0]  (.D(bit), .CK(clk), .Q(z), .QN());
endmodule
"""


@pytest.fixture
def netlist(target, tmp_path):
    (tmp_path / "cells.lib").write_text(LIBERTY)
    (tmp_path / "gates.v").write_text(NETLIST)
    body = """
        s0, s1 = x.shares("a", 2); dut.trigger()
        dut.set(s0=s0, s1=s1); dut.tick(2); dut.expect(dut["z"], x["a"])
    """
    return target(body, top="gates", sources=["gates.v"], liberty="cells.lib", secret={"a": 1})


def test_a_netlist_names_the_cell_that_leaks(netlist, tvla):
    (leak,) = tvla(netlist).json["leaks"]
    assert (leak["cycle"], [each["name"] for each in leak["registers"]]) == (1, ["sum/r[0]"])
    assert tvla(netlist, "--window", "0:1").json["verdict"] == "no-leak-detected"
