"""Faults on the gates of a user's design. Its driver's `expect` tells a wrong answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slhlab._settings import choose_near
from slhlab.errors import ToolError, Unavailable
from slhlab.sim.gates.engine import LANES
from slhlab.targets import gate_faults
from slhlab.targets.faulting import Draws, Faults, FaultSpec, Injector, Overhead, Request, Survey
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.rtl.design import Design
from slhlab.targets.rtl.driver import Faulted
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.rtl.simulator import parse_window, survey

_METHOD = (
    f"{gate_faults.METHOD} A fault is detected if an alarm is raised at any time after the trigger. "
    "Otherwise it is wrong if an expect fails, or a wait takes more than twice its time. Other inputs may "
    "hide or show other faults, and a harmless or detected fault may still tell an attacker something."
)
_SECONDS_EACH = 0.02


@dataclass(frozen=True)
class DrivenFaults(Faults):
    name: str
    design: Callable[[], Design]

    levels = ("gate",)

    def seconds_each(self, spec: FaultSpec) -> float:
        gate_faults.check_gate_spec(spec)
        parse_window(self.name, spec.window)
        if not survey(design := self.design()).expects:
            driver = design.spec.driver.name
            raise Unavailable(f"{driver} has no dut.expect, so nothing would tell a wrong answer")
        return _SECONDS_EACH

    def settings(self, spec: FaultSpec) -> dict[str, Any]:
        alarms = self.design().spec.alarm
        return super().settings(spec) | {"alarm": alarms if alarms[1:] else "".join(alarms) or None}

    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        return _DrivenInjector(spec, DrivenGates(self.design(), parse_window(self.name, spec.window)))


class _DrivenInjector(gate_faults.GateInjector):
    def __init__(self, spec: FaultSpec, bench: DrivenGates) -> None:
        super().__init__(spec, bench.open(), bench.window)
        self._bench, self._alarms, draws = bench, bench.design.spec.alarm, Draws(spec.seed, "gate inputs")
        load = KeyLoad((), (), b"", b"", draws.take(20), True)
        secret = draws.take(-(-bench.design.spec.secret_bits // 8))
        self._given = TraceInput(0, 0, secret, b"", b"", b"", draws.take(32), b"", load, 0)
        outputs = [name for name, port in self.engine.ports.items() if not port.is_input]
        watched: list[tuple[list[int], list[int]]] = []
        for alarm in self._alarms:
            nets = bench.netlist.ports[choose_near("output, for the alarm,", alarm.lstrip("!~ "), outputs)][0]
            watched.append(([], nets) if alarm[0] in "!~" else (nets, []))
        bench.check(self.engine, [self._given])
        for alarm, nets_by_level in zip(self._alarms, watched, strict=True):
            self.engine.watch_alarms(*nets_by_level)
            bench.play(self.engine, [self._given])
            if self.engine.alarms().any():
                remedy = "high, write no !" if alarm[0] in "!~" else "low, write !"
                raise ToolError(f"{alarm} is raised even without a fault. If it is active {remedy} before it")
        self.engine.watch_alarms(*([net for each in watched for net in each[level]] for level in (0, 1)))
        lines = (place["driver"] for place in bench.locate(range(len(bench.window))))
        self._places = [f"{line['file']}:{line['line']}" for line in lines]

    def survey(self) -> Survey:
        netlist = self._bench.netlist
        cost = Overhead(cycles=len(self.window), flip_flops=len(netlist.storage))
        no_alarm = "the target file names no `alarm`, so no fault can count as detected"
        return Survey(
            self.population,
            list(dict.fromkeys(self._places)),
            cost,
            cost,
            _METHOD,
            warnings=[] if self._alarms else [no_alarm],
            spared={**self._bench.left_out, **(gate_faults.SPARED if netlist.memories else {})},
            operation="answer",
            batch=LANES,
        )

    def place(self, cycle: int) -> str:
        return self._places[cycle - self.window.start]

    def play(self, copies: int) -> list[gate_faults.Seen]:
        seen = Faulted(np.zeros(copies, np.bool_), np.zeros(copies, np.bool_))
        self._bench.design.driver.run(self.engine, [self._given] * copies, self._bench.plan, False, seen)
        return [
            ("detected" if raised else "wrong" if failed else "harmless", None, b"")
            for raised, failed in zip(self.engine.alarms(), seen.failed | seen.hung, strict=True)
        ]
