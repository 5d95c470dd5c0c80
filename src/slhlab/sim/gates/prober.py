"""The robust probing test on a gate engine: the ctypes view of native/prober.h."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.sim.gates.engine import LANES, Enough, GateEngine, Recording, lists
from slhlab.sim.gates.netlist import Netlist
from slhlab.sim.gates.proofs import Proofs

MODELS = ("glitches+transitions", "glitches", "transitions", "values")
METHODS = ("repeated", "structure", "table", "linear", "cut", "subset", "exact", "undecided")
GUIDES = 5 * LANES
"""The first traces guide the analysis, and are not tested. All have the fixed secret but the second 512,
which have the masks of the first."""

_SEARCHED = 30_000, 16  # wide probes that are searched in vain: in all, or at least in each cycle
_TESTS_A_NET = 4  # as the end of a cone, for its value, for its transition, and as a part of a cone


class Site(NamedTuple):
    net: int
    cycle: int


class Suspect(NamedTuple):
    """The sum of `witness` differs between the classes. The methods `exact` and `undecided` have none."""

    method: str
    z: float
    probes: list[Site]
    witness: list[Site]


@dataclass
class ProbedCycles:
    """`counts` has the probes by method, and those `leaking`, seeing a `published` value, or `singles`."""

    counts: Counter[str] = field(default_factory=Counter)
    findings: list[Suspect] = field(default_factory=list)


@dataclass(frozen=True)
class Test:
    """The settings of a probing test.

    Attributes:
        traces: A multiple of 1,024.
        n_cycles: All that are probed.
        active: Those that bring anything new to be tested.
        table_bits: The most that one table has. Its cost doubles with each.
        whole_bits: A probe that sees more is wide. It is less than `table_bits` only to grade the methods.
    """

    model: str
    order: int
    traces: int
    alpha: float
    n_cycles: int
    active: Sequence[int]
    table_bits: int
    whole_bits: int

    def nets(self, netlist: Netlist) -> list[int]:
        """Under glitches a net shows less than the end of its logic does, so only the ends are probed.

        A source that nothing reads is its own end, and so is the data of a clocked read.
        """
        if "glitches" not in self.model:
            return netlist.in_scope
        own = {*range(2, netlist.n_sources)} - {*np.unique(netlist.gates[:, 1:]).tolist()}
        for memory in netlist.memories:
            own.update(net for port in memory.get("clocked", ()) for net in memory["reads"][port][1])
        return sorted(netlist.sinks.keys() | own - {*netlist.hidden})

    def n_probes(self, netlist: Netlist) -> int:
        """All single probes."""
        return len(self.nets(netlist)) * self.n_cycles

    def most_probes(self, netlist: Netlist) -> int:
        """Those that may have to be tested."""
        return math.comb(len(self.nets(netlist)) * len(self.active) + self.order - 1, self.order)

    def threshold(self, netlist: Netlist) -> float:
        """It is the same under every model."""
        singles = _TESTS_A_NET * netlist.n_nets * self.n_cycles
        return math.log(math.comb(singles + self.order - 1, self.order) / self.alpha)

    def settings(self, netlist: Netlist) -> NDArray[np.float64]:
        """As native/prober.h has them."""
        extended = ("glitches" in self.model, "transitions" in self.model)
        tables = (self.traces // (2 * LANES), self.table_bits, self.whole_bits, self.threshold(netlist))
        searched = max(_SEARCHED[0] // max(1, len(self.active)), _SEARCHED[1])
        return np.array([*extended, self.order, *tables, searched], np.float64)

    def detectable_bias(self, netlist: Netlist) -> float:
        """With 95% power: by how much the classes differ in the chance that a sum of bits is 1."""
        z = math.sqrt(2 * (self.threshold(netlist) + (self.table_bits + 2) * math.log(2)))
        return (z + 1.645) / math.sqrt(self.traces)

    def memory_bytes(self, netlist: Netlist) -> int:
        """For one worker. It is a bound, since a signal's traces are made only once they are tested."""
        frames, each = 3 if self.order == 1 else 2 * len(self.active) + 1, (GUIDES + self.traces) // 8
        tested = netlist.n_sources + len(netlist.gates) // 2
        return frames * (tested * each + 300 * netlist.n_nets) + netlist.n_sources * each


def probe(
    engine: GateEngine,
    window: range,
    rehearse: Callable[[], None],
    play: Callable[[], None],
    test: Test,
    proofs: Proofs,
    prover: int | None,
    judged: Sequence[int],
    advance: Callable[[int], None] | None,
) -> ProbedCycles:
    """Judge some of the active cycles, which count from the window's start.

    `play` drives all traces. `rehearse` drives the first 1,024 to beyond the window, to see what is
    published. `prover` is the handle of one that can prove pairs. Without `advance`, it ends at the first
    leak.
    """
    netlist, outcome = engine.netlist, ProbedCycles()
    rehearse()
    prober = engine.call("prober", engine.handle, lists(test.nets(netlist)), test.settings(netlist), prover)
    probed = {cycle for cycle in test.active if cycle <= judged[-1]} if test.order == 2 else set(judged)

    def before(_: int) -> int:
        if not (room := engine.call("room", prober)):
            raise MemoryError
        return int(room)

    def after(cycle: int) -> None:
        is_judged = cycle in probed and cycle >= judged[0]
        # One more word than is used, since no list at all stands for every probe.
        left = np.append(proofs.left.get(cycle, lists()), np.uint32(0)) if cycle < proofs.end else None
        tasks = (None, 0) if left is None else (left, len(left) - 1)
        if (
            answer := json.loads(engine.call("probe", prober, cycle, cycle in probed, is_judged, *tasks))
        ) is None:
            raise MemoryError
        leaking, published, singles, decided, findings = answer
        outcome.counts = Counter(
            dict(zip(METHODS, decided, strict=True), leaking=leaking, published=published, singles=singles)
        )
        for method, z_squared, *sites in findings:
            probes, witness = ([Site(*site) for site in each] for each in sites)
            outcome.findings.append(Suspect(METHODS[method], math.sqrt(z_squared), probes, witness))
        if advance:
            advance(int(is_judged))
        if cycle == judged[-1] or (leaking and not advance):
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
