"""The robust probing test on a gate engine: the ctypes view of native/prober.h."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from slhlab.errors import ToolError
from slhlab.sim.gates.engine import LANES, Enough, GateEngine, Recording, lists
from slhlab.sim.gates.netlist import Netlist

MODELS = ("glitches+transitions", "glitches", "transitions", "values")
METHODS = ("repeated", "structure", "table", "linear", "cut", "undecided")
GUIDES = 5 * LANES
"""The first traces guide the analysis, and are not tested. All have the fixed secret but the second 512,
which have the masks of the first."""


class Site(NamedTuple):
    net: int
    cycle: int


class Suspect(NamedTuple):
    """The sum of `witness` differs between the classes. Without a witness, `probes` are undecided."""

    method: str
    z: float
    probes: list[Site]
    witness: list[Site]


@dataclass
class ProbedCycles:
    """`counts` has the probes by method, those that leak, and those that see a published value."""

    counts: Counter[str] = field(default_factory=Counter)
    findings: list[Suspect] = field(default_factory=list)


@dataclass(frozen=True)
class Test:
    """`active` are the cycles that bring anything new. `traces` is a multiple of 1,024."""

    model: str
    order: int
    traces: int
    alpha: float
    active: Sequence[int]

    def nets(self, netlist: Netlist) -> list[int]:
        """Under glitches a net shows less than the end of its logic does, so only the ends are probed."""
        return list(netlist.sinks if "glitches" in self.model else netlist.in_scope)

    def most_probes(self, netlist: Netlist) -> int:
        each = len(self.nets(netlist)) + (netlist.n_sources if "glitches" in self.model else 0)
        return math.comb(each * len(self.active) + self.order - 1, self.order)

    def table_bits(self, netlist: Netlist) -> int:
        """A table's cost doubles with each bit."""
        probes = self.most_probes(netlist)
        return 20 if probes < 1 << 11 else 16 if probes < 1 << 17 else 12

    def threshold(self, netlist: Netlist) -> float:
        return math.log(self.most_probes(netlist) / self.alpha)

    def detectable_bias(self, netlist: Netlist) -> float:
        """With 95% power: by how much the classes differ in the chance that a sum of bits is 1."""
        z = math.sqrt(2 * (self.threshold(netlist) + (self.table_bits(netlist) + 2) * math.log(2)))
        return (z + 1.645) / math.sqrt(self.traces)

    def memory_bytes(self, netlist: Netlist) -> int:
        """For one worker. It is a bound, since a signal's traces are made only once they are tested."""
        frames, each = 3 if self.order == 1 else 2 * len(self.active) + 1, (GUIDES + self.traces) // 8
        tested = netlist.n_sources + len(netlist.gates) // (8 if "glitches" in self.model else 2)
        return frames * (tested * each + 300 * netlist.n_nets) + netlist.n_sources * each


def probe(
    engine: GateEngine,
    window: range,
    rehearse: Callable[[], None],
    play: Callable[[], None],
    test: Test,
    judged: Sequence[int],
    advance: Callable[[int], None] = lambda _: None,
    until_a_leak: bool = False,
) -> ProbedCycles:
    """Judge some of the active cycles, which count from the window's start.

    `play` drives all traces. `rehearse` drives the first 1,024 to beyond the window, to see what is
    published.
    """
    netlist, outcome = engine.netlist, ProbedCycles()
    rehearse()
    extended = ("glitches" in test.model, "transitions" in test.model)
    shape = (
        test.order,
        test.traces // (2 * LANES),
        test.table_bits(netlist),
        np.array([test.threshold(netlist)]),
    )
    prober = engine.call("prober", engine.handle, lists(test.nets(netlist)), *extended, *shape)
    probed = {cycle for cycle in test.active if cycle <= judged[-1]} if test.order == 2 else set(judged)

    def before(_: int) -> int:
        if not (room := engine.call("room", prober)):
            raise MemoryError
        return int(room)

    def after(cycle: int) -> None:
        is_judged = cycle in probed and cycle >= judged[0]
        answer = json.loads(engine.call("probe", prober, cycle, cycle in probed, is_judged, cycle == 0))
        if answer is None:
            raise MemoryError
        leaking, published, decided, findings = answer
        outcome.counts = Counter(
            dict(zip(METHODS, decided, strict=True), leaking=leaking, published=published)
        )
        for method, z_squared, *sites in findings:
            probes, witness = ([Site(*site) for site in each] for each in sites)
            outcome.findings.append(Suspect(METHODS[method], math.sqrt(z_squared), probes, witness))
        advance(int(is_judged))
        if cycle == judged[-1] or (leaking and until_a_leak):
            raise Enough

    stops = {cycle - back for cycle in probed for back in range(3) if cycle - back >= -1}
    try:
        with engine.recording(Recording(window, stops=stops, before=before, after=after)):
            play()
    except MemoryError:
        raise ToolError("probing has run out of memory: use fewer --traces or --workers") from None
    finally:
        engine.call("prober_free", prober)
    return outcome
