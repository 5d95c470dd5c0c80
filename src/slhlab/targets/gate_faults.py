"""Faults on the nets and flip-flops of a netlist, 512 at a time. A subclass says how it is driven."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from slhlab.sim.gates.engine import LANES, GateEngine
from slhlab.targets.faulting import Disturbed, Draws, Ending, FaultSpec, Injector, PrfCall
from slhlab.targets.gate_sites import MODELS, Fault, Run, Sites

METHOD = (
    "Every injection disturbed the same run, on the netlist of the RTL as it is written. A flip of a gate "
    "lasts for one cycle, and one of a flip-flop until that is next written. A stuck net stays so."
)
SPARED = {"large memories": "no fault strikes their cells"}


class Played(NamedTuple):
    """What one copy did, as `Disturbed` has it. Its answer may be `spoiled` whether it is released or not."""

    ending: Ending
    output: bytes | None = None
    exposed: bytes = b""
    call: PrfCall | None = None
    late_alarm: bool = False
    spoiled: bool = False


class Block(NamedTuple):
    """A fault of one model at each of these sites in each of these cycles, together with the `first` ones.

    They are numbered cycle after cycle, or else `by_site`.
    """

    first: tuple[Fault, ...]
    model: str
    sites: Sequence[int]
    cycles: Sequence[int]
    by_site: bool = False

    @property
    def size(self) -> int:
        return len(self.sites) * len(self.cycles)

    def faults(self, number: int) -> tuple[Fault, ...]:
        if self.by_site:
            site, cycle = divmod(number, len(self.cycles))
        else:
            cycle, site = divmod(number, len(self.sites))
        return *self.first, Fault(self.model, self.cycles[cycle], self.sites[site])


def size_of(blocks: Iterable[Block]) -> int:
    return sum(block.size for block in blocks)


def faults_in(blocks: Iterable[Block], number: int) -> tuple[Fault, ...]:
    """The faults of several blocks are numbered on."""
    for block in blocks:
        if number < (size := block.size):
            return block.faults(number)
        number -= size
    raise IndexError(number)


class GateInjector(Injector):
    """Strikes in the cycles of `window`.

    Attributes:
        struck: The nets that the spec's sites match.
        cycles: Those that the text of a fault may name.
        calls: The names of a hash unit's calls. A sweep strikes `call`, which is empty for the usual one.
    """

    calls: Sequence[str] = ()
    call = ""
    by_site = False

    def __init__(self, spec: FaultSpec, engine: GateEngine, window: range) -> None:
        self.spec, self.engine, self.window, self.cycles = spec, engine, window, window
        self.sites = Sites(engine.netlist)
        self.struck, self.models = self.sites.matching(spec.sites), list(dict.fromkeys(spec.models))
        self._batch = lru_cache(1)(self._inject_batch)

    @abstractmethod
    def play(self, runs: Sequence[Run]) -> Sequence[Played]:
        """Drive a copy for each run. `arm` gives the engine their faults."""

    @abstractmethod
    def place(self, cycle: int) -> str: ...

    @cached_property
    def firsts(self) -> Sequence[tuple[Fault, ...]]:
        """What an injection has beside the faults of the sweep: one of these."""
        return [()]

    @cached_property
    def aimed(self) -> Sequence[Block]:
        """The injections that come first in any sweep, since chance would hardly meet them."""
        return []

    def blocks(self, firsts: Iterable[tuple[Fault, ...]], sites: Sequence[int]) -> list[Block]:
        return [
            Block(first, model, sites, self.window, self.by_site) for first in firsts for model in self.models
        ]

    @cached_property
    def _every(self) -> list[Block]:
        return [*self.aimed, *self.blocks(self.firsts, self.struck)]

    @property
    def population(self) -> int:
        return size_of(self._every)

    def inject(self, number: int) -> Disturbed:
        return self._batch(number // LANES)[number % LANES]

    def inject_text(self, faults: Sequence[str]) -> Disturbed:
        return self.disturb([self.sites.parse(faults, self.cycles, self.calls)])[0]

    def numbered(self, number: int) -> Run:
        spec, faults = self.spec, []
        if spec.exhaustive or number < size_of(self.aimed):
            *first, fault = faults_in(self._every, number)
            faults.append(fault)
        else:
            first = [*Draws(spec.seed, "first", number).choice(self.firsts)]
        while len(faults) < spec.faults:
            draws = Draws(spec.seed, "gate", number, len(faults))
            faults.append(
                Fault(draws.choice(self.models), draws.choice(self.window), draws.choice(self.struck))
            )
        return Run([*first, *faults], self.call)

    def arm(self, runs: Sequence[Run]) -> None:
        faults = [(copy, fault) for copy, run in enumerate(runs) for fault in run.faults]
        self.engine.strike([(net, copy, MODELS.index(model), cycle) for copy, (model, cycle, net) in faults])

    def disturb(self, runs: Sequence[Run]) -> list[Disturbed]:
        return [self.described(run, played) for run, played in zip(runs, self.play(runs), strict=True)]

    def described(self, run: Run, played: Played) -> Disturbed:
        """It goes by the first of the sweep's own faults."""
        _, cycle, net = run.faults[-min(self.spec.faults, len(run.faults))]
        where = self.sites.text(run), self.place(cycle), self.sites.group[net]
        return Disturbed(*where, *played[:3], call=played.call, late_alarm=played.late_alarm)

    def _inject_batch(self, batch: int) -> list[Disturbed]:
        stop = min((batch + 1) * LANES, self.population) if self.spec.exhaustive else (batch + 1) * LANES
        return self.disturb([*map(self.numbered, range(batch * LANES, stop))])
