"""The nets of a netlist that a fault can strike, their places in the RTL, and the texts of such faults."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import translate
from functools import cached_property
from typing import NamedTuple

from slhlab._settings import choose_near
from slhlab.catalog.fault_models import models_at
from slhlab.sim.gates.liberty import outer_nets
from slhlab.sim.gates.netlist import Netlist
from slhlab.targets.fault_text import FaultText, spell, split_faults
from slhlab.targets.faulting import RtlLine

MODELS = tuple(models_at("gate"))


class Fault(NamedTuple):
    model: str
    cycle: int
    net: int


class Run(NamedTuple):
    """The faults of one injection. A hash unit makes the `call` of that name, or else its usual one."""

    faults: Sequence[Fault]
    call: str = ""


class Sites:
    def __init__(self, netlist: Netlist) -> None:
        self._netlist = netlist
        stored, outer = range(2, 2 + len(netlist.storage)), outer_nets(netlist)
        spared = {*netlist.hidden, *netlist.watched}
        self.flip_flops = [net for net in stored if net not in spared]
        logic = (net for net in range(netlist.n_sources, netlist.n_nets) if outer[net] and net not in spared)
        self._nets = {netlist.name(net): net for net in (*self.flip_flops, *logic)}

    def __len__(self) -> int:
        return len(self._nets)

    def matching(self, patterns: Sequence[str]) -> list[int]:
        """A pattern is one of net names, or `flip-flops`."""
        chosen: dict[int, None] = {}
        for pattern in patterns:
            fits, wire = re.compile(translate(pattern.replace("[", "[[]"))).match, self._netlist.wire
            found = self.flip_flops if pattern.lower() == "flip-flops" else []
            found = found or [
                net
                for name, net in self._nets.items()
                if fits(name) or (name.startswith(pattern) and wire(net) == pattern)
            ]
            chosen |= dict.fromkeys(found or [self._nets[choose_near("net", pattern, self._nets)]])
        return list(chosen)

    @cached_property
    def group(self) -> Mapping[int, str]:
        """For each net, its register, or the line of its logic. A gate without a line joins what it feeds."""
        netlist, fed = self._netlist, dict[int, str]()
        found = {net: re.sub(r"\[\d+\]", "[*]", netlist.wire(net)) or "logic" for net in self.flip_flops}
        for net, register in found.items():
            fed |= dict.fromkeys(netlist.storage[net - 2, :4].tolist(), register)
        for net, (_, *inputs) in reversed([*enumerate(netlist.gates.tolist(), netlist.n_sources)]):
            fed[net] = netlist.line(net) or fed.get(net, "logic")
            for each in inputs:
                fed.setdefault(each, fed[net])
        return found | {net: fed[net] for net in self._nets.values() if net not in found}

    def origins(self) -> dict[str, RtlLine]:
        """The place of each group. A register that several lines write has that of its first bit."""
        found = {}
        for group, net in {group: net for net, group in reversed([*self.group.items()])}.items():
            register = group if self.is_stored(net) else None
            file, _, line = (self._netlist.line(net) if register else group).rpartition(":")
            found[group] = RtlLine(register, file, int(line)) if file else RtlLine(register)
        return found

    def is_stored(self, net: int) -> bool:
        return net < self._netlist.n_sources

    def nearest(self, nets: Sequence[int], count: int) -> list[int]:
        """These nets and those that feed them, through registers too, the nearest first."""
        netlist, found = self._netlist, list(dict.fromkeys(nets))
        for net in found:
            if len(found) >= count:
                break
            if not self.is_stored(net):
                inputs = netlist.gates[net - netlist.n_sources, 1:]
            else:
                inputs = netlist.storage[net - 2 : net - 1, 1:4:2].ravel()
            found += [each for each in dict.fromkeys(inputs.tolist()) if each > 1 and each not in found]
        return [net for net in found[:count] if net in self.group]

    def parse(self, texts: Sequence[str], cycles: range, calls: Sequence[str]) -> Run:
        """Of a hash unit's `calls`, any of the faults may name one."""
        faults, call = [], ""
        for text in split_faults(texts):
            fields = FaultText(text, MODELS)
            cycle, name = fields.number("cycle", cycles), fields.string("net")
            if calls and fields.has("call"):
                if call not in ("", named := fields.word("call", calls)):
                    raise fields.error(f"one injection strikes one call, and another fault names {call}")
                call = named
            fields.finish()
            faults.append(Fault(fields.name, cycle, self._nets[choose_near("net", name, self._nets)]))
        return Run(faults, call)

    def text(self, run: Run) -> str:
        call = {"call": run.call} if run.call else {}
        return ";".join(
            spell(model, {"cycle": cycle, "net": self._netlist.name(net), **call})
            for model, cycle, net in run.faults
        )
