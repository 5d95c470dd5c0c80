"""Glitch sweeps on a CW305: a source of faulted signatures, graded and reported like the simulated ones."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from slhlab._settings import choose
from slhlab.capture.backends.cw305 import build_identity
from slhlab.capture.instruments.board import Board
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.capture.instruments.glitcher import KINDS, Aftermath, Glitch, Glitcher, sign_under_glitch
from slhlab.capture.instruments.retrying import Retrying
from slhlab.capture.instruments.settings import Bench
from slhlab.errors import InputError
from slhlab.faults.grading import Grader, fault_free_signer
from slhlab.faults.source import Cost, Draws, Injection, Request, Survey
from slhlab.slhdsa import Params, sign_internal
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc import mailbox
from slhlab.targets.soc.design import Design

OFFSETS = (-40, -30, -20, -10, 10, 20, 30, 40)
WIDTHS = (5, 10, 15, 20, 25, 30, 35, 40, 45)
IN_FIRMWARE = ("none", "verify", "recompute", "shuffled")
_MOST_PERCENT = 49.8
_MOST_REPEATS = 8192


@dataclass(frozen=True)
class GlitchSource:
    """A `slhlab.faults` source that glitches one signature on the board, over a grid of offsets and widths.

    Args:
        kind: "clock"; or "voltage", "voltage-hp" or "voltage-both", by the crowbars that are used.
        offsets, widths: In percent of the clock's period.
        cycles: Where in the signature a glitch may fall. By default anywhere.
        repeat: The consecutive cycles that one glitch hits.
        exhaustive: Try each offset and width at each cycle once. Otherwise the cycle is drawn at random.
    """

    design: Design
    params: Params
    bench: Bench = field(default_factory=Bench)
    kind: str = "clock"
    offsets: Sequence[float] = OFFSETS
    widths: Sequence[float] = WIDTHS
    cycles: range | None = None
    repeat: int = 1
    seed: int = 0
    exhaustive: bool = False

    simulated = False

    @property
    def countermeasure(self) -> str:
        return self.design.countermeasure

    def __post_init__(self) -> None:
        choose("glitch", self.kind, tuple(KINDS))
        choose("countermeasure for the board", self.countermeasure, IN_FIRMWARE)
        self.design.check_supports(self.params)
        for name, values in (("offsets", self.offsets), ("widths", self.widths)):
            if not values or len(set(values)) != len(values):
                raise InputError(f"the glitch's {name} must be one or more different numbers")
            if not all(abs(value) <= _MOST_PERCENT for value in values):
                raise InputError(f"the glitch's {name} are percent of the period, from -49.8 to 49.8")
        if not 1 <= self.repeat <= _MOST_REPEATS:
            raise InputError(f"a glitch repeats from 1 to {_MOST_REPEATS:,} times, not {self.repeat}")
        if self.cycles is not None and (not self.cycles or self.cycles.start < 0 or self.cycles.step < 0):
            raise InputError(f"the glitch's cycles must rise from 0 or later: {self.cycles}")
        if self.bench.scope == "picoscope":
            raise InputError("a PicoScope cannot glitch: use --bench scope=husky, lite or pro")
        if not self.bench.bitstream:
            raise InputError("a glitch can erase the FPGA, so name its file with --bench bitstream=FILE")

    def settings(self) -> dict[str, Any]:
        conditions = self.bench.conditions()
        return {
            "level": "cw305",
            "params": self.params.name,
            "target": self.design.target,
            "seed": self.seed,
            "exhaustive": self.exhaustive,
            "glitch": self.kind,
            "offsets": [float(offset) for offset in self.offsets],
            "widths": [float(width) for width in self.widths],
            "cycles": f"{self.cycles.start}:{self.cycles.stop}:{self.cycles.step}" if self.cycles else "any",
            "repeat": self.repeat,
            **{name: conditions[name] for name in ("scope", "clock_mhz", "core_volts")},
            **build_identity(self.design),
        }

    @contextmanager
    def open(self) -> Iterator["GlitchInjector"]:
        with closing(GlitchInjector(self)) as injector:
            yield injector


class _Instruments(NamedTuple):
    board: Board
    glitcher: Glitcher
    cycles: int
    """Of the fault-free signature."""


class GlitchInjector:
    def __init__(self, source: GlitchSource) -> None:
        self._source = source
        self._request = request = Request.from_seed(source.params, source.seed)
        fault_free = sign_internal(request.key, request.message, request.opt_rand)
        other_randomizer = fault_free_signer(request.key, request.message)
        self._grader = Grader(request.key.public_key, request.message, fault_free, other_randomizer)
        self._link = Retrying(self._connect, source.bench.retries)
        self._signature_cycles = self._link.instruments().cycles
        self._cycles = source.cycles or range(self._signature_cycles - 1)  # the last one lowers the trigger

    def survey(self) -> Survey:
        source, cost = self._source, Cost(cycles=self._signature_cycles)
        return Survey(
            len(source.offsets) * len(source.widths) * len(self._cycles),
            [_place(offset) for offset in source.offsets],
            cost,
            cost if source.countermeasure == "none" else Cost(),
            [
                f"Each injection is one {source.kind} glitch on a CW305. Its offset and width are in "
                "percent of the clock's period. Its cycle is that of the trigger, which the glitch follows "
                "by the scope's delay."
            ],
        )

    def inject(self, number: int) -> Injection:
        source, draws = self._source, Draws(self._source.seed, "glitch", number)
        rest, column = divmod(number, len(source.offsets))
        lap, row = divmod(rest, len(source.widths))
        cycle = self._cycles[lap] if source.exhaustive else draws.choice(self._cycles)
        glitch = Glitch(cycle, source.offsets[column], source.widths[row])
        key = self._request.key
        shares = KeyLoad.split(
            source.design.target,
            key.sk_seed,
            key.sk_prf,
            key.pk_seed,
            key.pk_root,
            draws.take(SPLIT_BYTES),
        )
        order = draws.take(mailbox.ORDER_SEED_BYTES)
        aftermath = self._link.attempt(f"injection {number:,}", partial(self._sign, glitch, shares, order))
        if aftermath.needs_programming:
            self._link.close()
        return Injection(
            f"{source.kind}:cycle={glitch.cycle},offset={glitch.offset:g},width={glitch.width:g}",
            _place(glitch.offset),
            f"{_place(glitch.offset)}, width {glitch.width:g}%",
            self._grader.grade(aftermath.output, aftermath.ending),
        )

    def close(self) -> None:
        self._link.close()

    def _connect(self, stack: ExitStack) -> _Instruments:
        """A board that signs wrongly without a glitch would make every glitch look like a success."""
        source, request = self._source, self._request
        glitcher = stack.enter_context(closing(Glitcher(source.bench, source.kind, source.repeat)))
        board = stack.enter_context(Board(source.design, source.bench, from_scope=True))
        board.start()
        signature, cycles = board.sign(request.key, request.message, request.opt_rand)
        if signature != self._grader.fault_free:
            raise BenchFailure(Mishap.WRONG_ANSWER, "the board's signature is wrong without any glitch")
        if source.cycles and source.cycles[-1] >= cycles - 1:
            raise InputError(
                f"the glitch at cycle {source.cycles[-1]:,} lies past the signature's {cycles:,} cycles"
            )
        return _Instruments(board, glitcher, cycles)

    def _sign(self, glitch: Glitch, key: KeyLoad, order: bytes, on: _Instruments) -> Aftermath:
        params = self._source.params
        command = mailbox.sign(
            params, self._request.message, self._request.opt_rand, on.board.order_seed(order)
        )
        return sign_under_glitch(on.board, on.glitcher, glitch, params, key, command, on.cycles)


def _place(offset: float) -> str:
    return f"offset {offset:g}%"
