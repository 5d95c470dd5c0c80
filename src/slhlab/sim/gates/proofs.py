"""The symbolic method of the probing test: the ctypes view of native/prover.h."""

import ctypes
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slhlab.errors import ToolError
from slhlab.sim.engine import Port, Rows, Step
from slhlab.sim.gates.engine import Enough, GateEngine, Recording, lists
from slhlab.sim.gates.netlist import Nets

_COUNTS = ("idle", "linear", "seeing_secrets", "permuted")
_HALTS = (
    "",
    "the length of a wait may follow the secret or the masks",
    "a memory is written at an address that may follow the secret or the masks",
    "the algebra and the simulation differ",
)


class GivenUp(NamedTuple):
    """The `bits` of storage whose distribution had become too involved to follow, and the first one's net."""

    bits: int = 0
    cycle: int = 0
    net: int = 0


@dataclass
class Proofs:
    """What the algebra has settled. Cycles count from the window's start.

    Attributes:
        counts: The probes that were proved as `idle` or `linear`, and those `seeing_secrets`. The clock edges
            at which nonlinear logic has `permuted` the masks, or added fresh ones to all of its outputs.
        left: For each cycle, the probes that are left to be tested, as native/prover.h lists them.
        end: The first cycle that it did not reach, and `halt` says why.
        given_up: The largest such loss.
    """

    counts: Counter[str] = field(default_factory=Counter)
    left: dict[int, Nets] = field(default_factory=dict)
    end: int = 0
    halt: str = ""
    given_up: GivenUp = field(default_factory=GivenUp)


class Prover(GateEngine):
    """Runs the machine of another engine, and follows it with an expression for each net.

    Args:
        nets: Those that are probed.
        ideal: The storage whose new values are taken for fresh masks.
        settings: As native/prober.h has them.
        written: As `driven_bits` gives it.
    """

    def __init__(
        self,
        engine: GateEngine,
        nets: Sequence[int],
        ideal: Sequence[int],
        settings: NDArray[np.float64],
        written: Sequence[Nets],
    ) -> None:
        vars(self).update(vars(engine))
        places, self._written, self._proofs = np.zeros(2, np.uint64), iter(written), Proofs()
        self._checked("prover", self.handle, lists(nets, ideal), settings, places)
        self.prover = int(places[0])
        weakref.finalize(self, self._library.gates_prover_free, ctypes.c_void_p(self.prover)).atexit = False
        self.call("prover_places", self.prover, places)
        self._frame, self._counts = int(places[0]), (ctypes.c_uint64 * 7).from_address(int(places[1]))
        self._cycle: int | None = None
        self._kept: set[int] = set()

    def prove(
        self,
        window: range,
        play: Callable[[GateEngine], None],
        kept: Sequence[int] = (),
        advance: Callable[[int], None] = lambda _: None,
    ) -> Proofs:
        """`play` drives 512 traces with the fixed secret. Pairs can then be proved in `kept` cycles."""

        def before(cycle: int) -> int:
            self._cycle = cycle
            return self._frame

        def after(cycle: int) -> None:
            self._cycle, self._proofs.end = None, cycle + 1
            if left := self.call("prover_left", self.prover, None):
                self.call(
                    "prover_left", self.prover, self._proofs.left.setdefault(cycle, np.zeros(left, "u4"))
                )
            if cycle == len(window):
                raise Enough

        self._kept, self._advance = set(kept), advance
        with self.recording(Recording(window, stops=range(-1, len(window) + 1), before=before, after=after)):
            play(self)
        self._proofs.counts = Counter(dict(zip(_COUNTS, self._counts, strict=False)))
        return self._proofs

    def _checked(self, name: str, *arguments: Any) -> None:
        if self.call(name, *arguments):
            raise ToolError("the proof has run out of memory: choose a shorter --window")

    def write(self, port: Port, entry: int, value: Rows) -> None:
        super().write(port, entry, value)
        self._checked(
            "prover_write", self.prover, next(self._written), self._nets[port.name][entry], port.bits
        )

    def poke(self, memory: str, address: int, value: Rows) -> None:
        super().poke(memory, address, value)
        number = [each["name"] for each in self.netlist.memories].index(memory)
        width = self.netlist.memories[number]["width"]
        self._checked("prover_poke", self.prover, next(self._written), number, address, width)

    def run(self, step: Step) -> NDArray[np.int64]:
        if until := step.until:
            chosen = np.flatnonzero(np.unpackbits(until.mask[0], bitorder="little"))
            self._wait(self._nets[until.port.name][0, chosen], step.cycles)
        return super().run(step)

    def _wait(self, nets: Nets, left: NDArray[np.int64]) -> None:
        self._checked("prover_wait", self.prover, nets, len(nets), bool(left.min() == left.max()))

    def _run(self, **fields: Any) -> None:
        """One tick at a time."""
        random, cycle, proofs = fields.get("random", lists()), self._cycle, self._proofs
        for tick in range(max(1, fields["n_ticks"])):
            moves = bool(fields["n_ticks"] and fields["left"].any())
            if not moves and cycle is None:
                return
            one = {"n_ticks": int(moves), "sample": fields["sample"] + tick, "frame": self._frame}
            super()._run(**fields | one)
            place = (0, False, False) if cycle is None else (cycle, cycle >= 0, cycle in self._kept)
            self._checked("prover_follow", self.prover, moves, random, len(random), *place)
            bits, net, halt = self._counts[len(_COUNTS) :]
            if halt:
                proofs.halt = _HALTS[halt]
                raise Enough
            if bits > proofs.given_up.bits:
                proofs.given_up = GivenUp(bits, proofs.end - 1, net)
            if moves and "until" in fields:
                self._wait(fields["until"], fields["left"])
            self._advance(int(place[1]))
