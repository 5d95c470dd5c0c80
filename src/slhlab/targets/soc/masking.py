"""Checks on a netlist that the three shares stay apart.

A register belongs to share s if its path holds `g_share[s]`; the guards belong to shares 1 and 2. The rule is
stricter than non-completeness bit by bit: no flip-flop may see all three shares even of different bits, so
it also holds for values that the linear layer has mixed.
"""

import re
from collections import Counter

from slhlab.sim.synth.netlist import Net, Netlist
from slhlab.targets.circuit import MaskingCheck

RECOMBINATION_POINTS = ("u_result.result_q", "u_result.tap_q")
"""The registers that take a published value whole."""

_SHARED = re.compile(r"g_share\[([012])\].*_q$|guard_([bc])_q$")
_PUBLIC = "u_pk_seed."
_ALL_SHARES = 0b111


def check_masking(netlist: Netlist) -> MaskingCheck:
    stored = {net for cell in netlist.cells if cell.clocked for net, _ in cell.paths()}
    seen: dict[Net, int] = {}  # the shares that reach each net, one bit for each
    found = [0, 0, 0]
    problems = []
    for name, nets in netlist.wires.items():
        if (match := _SHARED.search(name)) and _PUBLIC not in name:
            share = int(match[1]) if match[1] else "abc".index(match[2])
            if any(net in seen or net not in stored for net in nets):
                problems.append(f"{name} has lost flip-flops of its own: synthesis merged or removed them")
            seen.update(dict.fromkeys(nets, 1 << share))
            found[share] += len(nets)
    if not all(found):
        problems.append("the netlist has no registers named for three shares (g_share[0] to g_share[2])")

    for net, _, sources in netlist.in_order():
        for source in sources:
            seen[net] = seen.get(net, 0) | seen.get(source, 0)

    names = netlist.register_names()
    complete: Counter[str] = Counter()
    for cell in netlist.cells:
        shares = 0
        for net in cell.sampled():
            shares |= seen.get(net, 0)
        if shares == _ALL_SHARES:
            complete[names.get(next(nets[0] for nets in cell.outputs.values()), cell.name)] += 1

    listed = {name: bits for name, bits in complete.items() if name.endswith(RECOMBINATION_POINTS)}
    problems += [
        f"{name}: {bits} of its bits see all three shares"
        for name, bits in sorted(complete.items())
        if name not in listed
    ]
    return MaskingCheck((found[0], found[1], found[2]), listed, problems)
