"""Faults on the nets and flip-flops of a user's design, 512 at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slhlab._settings import choose
from slhlab.errors import InputError, ToolError
from slhlab.faults.grading import Grade, Outcome
from slhlab.faults.source import Cost, Draws, Injection, Replay, Survey
from slhlab.faults.sources._spec import Spec, spell, split_faults
from slhlab.sim.gates.engine import LANES
from slhlab.sim.gates.liberty import outer_nets
from slhlab.targets.inputs import KeyLoad, TraceInput
from slhlab.targets.lookup import find_target, is_file
from slhlab.targets.rtl.driver import named
from slhlab.targets.rtl.gates import DrivenGates
from slhlab.targets.rtl.simulator import survey
from slhlab.targets.rtl.target import RtlTarget

MODELS = ("flip", "stuck0", "stuck1")
_MOST_FAULTS = 64


@dataclass(frozen=True)
class GateSource:
    """The faults of a sweep over one run of a driver. Its inputs and the faults follow from `seed`.

    `sites` are shell patterns of names, or `flip-flops`. `window` is `all`, or `A:B` in cycles.
    """

    target: str = ""
    countermeasure: str = "none"
    seed: int = 0
    exhaustive: bool = False
    sites: Sequence[str] = ("*",)
    models: Sequence[str] = ("flip",)
    faults: int = 1
    window: str = "all"
    simulated: ClassVar = True
    countermeasures: ClassVar[Sequence[str]] = ("none",)

    def __post_init__(self) -> None:
        if self.countermeasure != "none":
            raise InputError("--countermeasure changes the built-in signers: put yours in your sources")
        if not 1 <= self.faults <= _MOST_FAULTS:
            raise InputError(f"--faults must be from 1 to {_MOST_FAULTS}, not {self.faults}")
        if not self.models or not self.sites:
            raise InputError("a sweep needs a fault model and a site")
        for model in self.models:
            choose("gate-level fault model", model, MODELS)
        self.subject.window(self.window)

    @cached_property
    def subject(self) -> RtlTarget:
        if not (is_file(self.target) and isinstance(found := find_target(self.target), RtlTarget)):
            raise InputError("--level gate needs an [rtl] target file as its --target")
        return found

    def settings(self) -> dict[str, Any]:
        settings = {
            "level": "gate",
            **asdict(self),
            "target": self.subject.name,
            "target_file": str(Path(self.target).absolute()),
        }
        del settings["countermeasure"]
        return {**settings, "alarm": self.subject.spec.alarm, **self.subject.identity()}

    @contextmanager
    def open(self) -> Iterator["GateInjector"]:
        yield GateInjector(self)


class _Fault(NamedTuple):
    model: str
    cycle: int
    net: int


class GateInjector:
    def __init__(self, source: GateSource) -> None:
        target, self._source = source.subject, source
        self._bench = bench = DrivenGates(design := target.design(), target.window(source.window))
        if not survey(design).expects:
            raise InputError(
                f"{target.spec.driver.name} has no dut.expect, so nothing would tell a wrong answer"
            )
        draws = Draws(source.seed, "gate inputs")
        load, secret = (
            KeyLoad((), (), b"", b"", draws.take(20), True),
            draws.take(-(-target.spec.secret_bits // 8)),
        )
        self._given = TraceInput(0, 0, secret, b"", b"", b"", draws.take(32), b"", load, 0)
        self._engine, self._models = bench.open(), list(dict.fromkeys(source.models))
        outputs = [name for name, port in self._engine.ports.items() if not port.is_input]
        if alarm := target.spec.alarm:
            port = named("output, for the alarm,", alarm.lstrip("!~ "), outputs)
            self._engine.watch_alarm(bench.netlist.ports[port][0], resting=alarm[0] in "!~")
        bench.check(self._engine, [self._given])
        if self._engine.alarms().any():
            raise ToolError(f"{alarm} is raised even without a fault. If it is active low, write ! before it")
        netlist = bench.netlist
        stored, outer = range(2, 2 + len(netlist.storage)), outer_nets(netlist)
        self._nets = {
            netlist.name(net): net
            for net in (*stored, *range(netlist.n_sources, netlist.n_nets))
            if net in stored or outer[net]
        }
        chosen: dict[int, None] = {}
        for pattern in source.sites:
            found = [
                net
                for name, net in self._nets.items()
                if fnmatchcase(name, pattern.replace("[", "[[]")) or netlist.wire(net) == pattern
            ]
            found = list(stored) if pattern.lower() == "flip-flops" else found
            chosen |= dict.fromkeys(found or [self._nets[named("net", pattern, self._nets)]])
        self._sites = list(chosen)
        lines = (place["driver"] for place in bench.locate(range(len(bench.window))))
        self._places = [f"{line['file']}:{line['line']}" for line in lines]
        self._batch = lru_cache(1)(self._inject_batch)

    def survey(self) -> Survey:
        population = len(self._sites) * len(self._places) * len(self._models)
        cost = Cost(cycles=len(self._places), flip_flops=len(self._bench.netlist.storage))
        return Survey(population, list(dict.fromkeys(self._places)), cost, cost)

    def inject(self, number: int) -> Injection:
        return self._batch(number // LANES)[number % LANES]

    def replay(self, number: int) -> Replay:
        return Replay(self._run([self._faults(number)])[0], None, b"", b"", None)

    def inject_text(self, faults: Sequence[str]) -> Replay:
        parsed = []
        for text in split_faults(faults):
            spec = Spec(text, MODELS)
            cycle, name = spec.number("cycle", self._bench.window), spec.string("net")
            spec.finish()
            parsed.append(_Fault(spec.name, cycle, self._nets[named("net", name, self._nets)]))
        if not parsed:
            raise InputError("no fault is given")
        return Replay(self._run([parsed])[0], None, b"", b"", None)

    def _faults(self, number: int) -> list[_Fault]:
        source, window, faults = self._source, self._bench.window, []
        if source.exhaustive:
            rest, site = divmod(number, len(self._sites))
            model, cycle = divmod(rest, len(window))
            faults.append(_Fault(self._models[model % len(self._models)], window[cycle], self._sites[site]))
        while len(faults) < source.faults:
            draws = Draws(source.seed, "gate", number, len(faults))
            faults.append(_Fault(draws.choice(self._models), draws.choice(window), draws.choice(self._sites)))
        return faults

    def _inject_batch(self, batch: int) -> list[Injection]:
        return self._run([self._faults(batch * LANES + lane) for lane in range(LANES)])

    def _run(self, runs: Sequence[Sequence[_Fault]]) -> list[Injection]:
        bench, netlist, wrong = self._bench, self._bench.netlist, np.zeros(len(runs), np.bool_)
        self._engine.strike(
            [(f.net, copy, MODELS.index(f.model), f.cycle) for copy, run in enumerate(runs) for f in run]
        )
        bench.design.driver.run(self._engine, [self._given] * len(runs), bench.plan, False, wrong)
        injections = []
        for run, raised, failed in zip(runs, self._engine.alarms().tolist(), wrong.tolist(), strict=True):
            text = ";".join(spell(f.model, {"cycle": f.cycle, "net": netlist.name(f.net)}) for f in run)
            net, outcome = (
                run[0].net,
                Outcome.DETECTED if raised else Outcome.WRONG if failed else Outcome.HARMLESS,
            )
            site = (
                re.sub(r"\[\d+\]", "[*]", netlist.wire(net)) if net < netlist.n_sources else netlist.line(net)
            )
            injections.append(
                Injection(
                    text, self._places[run[0].cycle - bench.window.start], site or "logic", Grade(outcome)
                )
            )
        return injections
