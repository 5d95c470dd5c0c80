"""A run that starts from a snapshot, against the same run from power-up."""

import numpy as np
from sim.gates.test_engine import KINDS

from slhlab.sim.gates import engine as engines
from slhlab.sim.gates.snapshots import ResumingEngine
from slhlab.targets.lookup import find_target
from slhlab.targets.rtl.driver import Faulted
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.rtl.simulator import made_up
from slhlab.targets.window import Window

BODY = """
    dut.randomize("d", "gate")
    dut.tick(2)
    dut.set(rst_n=1)
    for _ in range(12):
        dut.set(at=dut["y"] << 2)
        dut.tick(9)
        dut.wait("y", 1, mask=7, limit=400, room=400)
"""


def test_faults_from_a_snapshot_do_what_they_do_from_power_up_and_alone(gadget, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "_TICKS_AT_ONCE", 3)  # so that snapshots lie within ticks and waits
    (tmp_path / "kinds.v").write_text(KINDS)
    design = find_target(gadget(BODY, top="kinds", sources="kinds.v")).design()
    bench, given, draw = DrivenGates(design, Window("all")), made_up(2, 2), np.random.default_rng(0)
    plain, resuming, stored = (
        bench.open(),
        ResumingEngine(bench.open()),
        range(2, 2 + len(bench.netlist.storage)),
    )

    def state(engine, faults):
        """Of each copy at the end. The first has no fault."""
        copies = 1 + len(faults)
        engine.strike([(net, copy, model, at) for copy, (net, model, at) in enumerate(faults, 1)])
        seen = Faulted(np.zeros(copies, np.bool_), np.zeros(copies, np.bool_))
        design.driver.run(engine, [given] * copies, bench.plan, False, seen)
        memory = engine.peek("large_q", range(1024)).reshape(copies, -1)
        return np.c_[engine.values(stored), memory][~seen.hung]

    length, simulated = len(bench.window), []
    for start in (0, 416, 1230, 3280, 824):
        faults = draw.integers([stored.start, 0, start], [stored.stop, 3, start + 12], (60, 3)).tolist()
        resuming.resume_before(start, length, (shares := []).append)
        found = state(resuming, faults)
        assert np.array_equal(found, state(plain, faults)) and len(np.unique(found, axis=0)) > 10
        alone = [row for fault in faults[:8] for row in state(plain, [fault])[1:]]
        assert np.array_equal(found[1 : 1 + len(alone)], alone)
        simulated.append(len(shares))
    assert simulated[3] < simulated[0] / 2
