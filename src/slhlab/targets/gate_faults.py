"""Faults on the nets and flip-flops of a netlist, 512 at a time. A subclass says how it is driven."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from slhlab._settings import choose_near
from slhlab.catalog.fault_models import models_at
from slhlab.errors import InputError
from slhlab.sim.gates.engine import LANES, GateEngine
from slhlab.sim.gates.liberty import outer_nets
from slhlab.targets.fault_text import FaultText, spell, split_faults
from slhlab.targets.faulting import Disturbed, Draws, Ending, FaultSpec, Injector

METHOD = (
    "Every injection disturbed the same run, on the netlist of the RTL as it is written. A flip of a gate "
    "lasts for one cycle, and one of a flip-flop until that is next written. A stuck net stays so."
)
SPARED = {"large memories": "no fault strikes their cells"}
_MODELS = tuple(models_at("gate"))

Seen = tuple[Ending, bytes | None, bytes]
"""The `ending`, `output` and `exposed` of one `Disturbed`."""


class _Fault(NamedTuple):
    model: str
    cycle: int
    net: int


def check_gate_spec(spec: FaultSpec) -> None:
    if spec.double or spec.after:
        raise InputError("the settings double and after do not apply to the gate level")


class GateInjector(Injector):
    """Strikes in the cycles of `window`. A site is a pattern of net names, or `flip-flops`."""

    def __init__(self, spec: FaultSpec, engine: GateEngine, window: range) -> None:
        self._spec, self.engine, self.window, netlist = spec, engine, window, engine.netlist
        stored, outer = range(2, 2 + len(netlist.storage)), outer_nets(netlist)
        spared = {*netlist.hidden, *netlist.watched}
        self._nets = {
            netlist.name(net): net
            for net in (*stored, *range(netlist.n_sources, netlist.n_nets))
            if (net in stored or outer[net]) and net not in spared
        }
        chosen: dict[int, None] = {}
        for pattern in spec.sites:
            found = [
                net
                for name, net in self._nets.items()
                if fnmatchcase(name, pattern.replace("[", "[[]")) or netlist.wire(net) == pattern
            ]
            found = [net for net in stored if net not in spared] if pattern.lower() == "flip-flops" else found
            chosen |= dict.fromkeys(found or [self._nets[choose_near("net", pattern, self._nets)]])
        self._sites, self._models = list(chosen), list(dict.fromkeys(spec.models))
        self.population = len(self._sites) * len(window) * len(self._models)
        self._batch = lru_cache(1)(self._inject_batch)

    @abstractmethod
    def play(self, copies: int) -> Sequence[Seen]:
        """Drive so many copies, whose faults the engine already has."""

    @abstractmethod
    def place(self, cycle: int) -> str: ...

    def inject(self, number: int) -> Disturbed:
        return self._batch(number // LANES)[number % LANES]

    def inject_text(self, faults: Sequence[str]) -> Disturbed:
        parsed = []
        for text in split_faults(faults):
            fields = FaultText(text, _MODELS)
            cycle, name = fields.number("cycle", self.window), fields.string("net")
            fields.finish()
            parsed.append(_Fault(fields.name, cycle, self._nets[choose_near("net", name, self._nets)]))
        return self._run([parsed])[0]

    def _faults(self, number: int) -> list[_Fault]:
        spec, window, faults = self._spec, self.window, []
        if spec.exhaustive:
            rest, site = divmod(number, len(self._sites))
            model, cycle = divmod(rest, len(window))
            faults.append(_Fault(self._models[model % len(self._models)], window[cycle], self._sites[site]))
        while len(faults) < spec.faults:
            draws = Draws(spec.seed, "gate", number, len(faults))
            faults.append(_Fault(draws.choice(self._models), draws.choice(window), draws.choice(self._sites)))
        return faults

    def _inject_batch(self, batch: int) -> list[Disturbed]:
        return self._run([self._faults(batch * LANES + lane) for lane in range(LANES)])

    def _run(self, runs: Sequence[Sequence[_Fault]]) -> list[Disturbed]:
        netlist, found = self.engine.netlist, []
        self.engine.strike(
            [(f.net, copy, _MODELS.index(f.model), f.cycle) for copy, run in enumerate(runs) for f in run]
        )
        for run, seen in zip(runs, self.play(len(runs)), strict=True):
            text = ";".join(spell(f.model, {"cycle": f.cycle, "net": netlist.name(f.net)}) for f in run)
            _, cycle, net = run[0]
            stored = net < netlist.n_sources
            group = re.sub(r"\[\d+\]", "[*]", netlist.wire(net)) if stored else netlist.line(net)
            found.append(Disturbed(text, self.place(cycle), group or "logic", *seen))
        return found
