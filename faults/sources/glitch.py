"""Glitch sweeps on a CW305: a source of faulted signatures, graded and reported like the simulated ones."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slhlab._files import write_bytes
from slhlab._settings import choose
from slhlab.capture.backends.cw305 import build_identity
from slhlab.capture.instruments.failures import BenchFailure
from slhlab.capture.instruments.glitcher import KINDS, Aftermath, Glitch, Glitcher
from slhlab.capture.instruments.retrying import Retrying
from slhlab.capture.instruments.settings import Bench
from slhlab.errors import InputError
from slhlab.faults.grading import Grader, fault_free_signer
from slhlab.faults.source import Cost, Draws, Injection, Request, Survey
from slhlab.faults.sources.glitch_rigs import Cw305Rig, OwnRig, Rig
from slhlab.slhdsa import Params, sign_internal
from slhlab.slhdsa.keyfiles import encode_key
from slhlab.targets.board.target import BoardTarget
from slhlab.targets.soc.design import Design

OFFSETS = (-40, -30, -20, -10, 10, 20, 30, 40)
WIDTHS = (5, 10, 15, 20, 25, 30, 35, 40, 45)
_LEAST_PERCENT, _MOST_PERCENT = 0.39, 49.8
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
        keep: A folder for the faulty signatures, as `faults analyse` reads them.
    """

    design: Design | BoardTarget
    params: Params
    bench: Bench = field(default_factory=Bench)
    kind: str = "clock"
    offsets: Sequence[float] = OFFSETS
    widths: Sequence[float] = WIDTHS
    cycles: range | None = None
    repeat: int = 1
    seed: int = 0
    exhaustive: bool = False
    keep: Path | None = None

    simulated = False

    @property
    def countermeasure(self) -> str:
        return self.design.countermeasure if isinstance(self.design, Design) else "none"

    def __post_init__(self) -> None:
        choose("glitch", self.kind, tuple(KINDS))
        if isinstance(self.design, Design):
            self.design.check_supports(self.params)
        elif self.design.params != self.params:
            raise InputError(f"{self.design.name} is built for {self.design.params}, not for {self.params}")
        for name, values in (("offsets", self.offsets), ("widths", self.widths)):
            if not values or len(set(values)) != len(values):
                raise InputError(f"the glitch's {name} must be one or more different numbers")
            if not all(abs(value) <= _MOST_PERCENT for value in values):
                raise InputError(f"the glitch's {name} are percent of the period, from -49.8 to 49.8")
            if self.bench.scope in ("lite", "pro") and min(map(abs, values)) < _LEAST_PERCENT:
                raise InputError(
                    f"the {self.bench.scope} may not fire at an offset or width of 0: leave it out"
                )
        if not 1 <= self.repeat <= _MOST_REPEATS:
            raise InputError(f"a glitch repeats from 1 to {_MOST_REPEATS:,} times, not {self.repeat}")
        if self.cycles is not None and (not self.cycles or self.cycles.start < 0 or self.cycles.step < 0):
            raise InputError(f"the glitch's cycles must rise from 0 or later: {self.cycles}")
        if self.bench.scope == "picoscope":
            raise InputError("a PicoScope cannot glitch: use --bench scope=husky, lite or pro")
        if isinstance(self.design, Design) and not self.bench.bitstream:
            raise InputError("a glitch can erase the FPGA, so name its file with --bench bitstream=FILE")

    def settings(self) -> dict[str, Any]:
        conditions = self.bench.conditions()
        design = self.design
        level, name, identity = (
            ("cw305", design.target, build_identity(design))
            if isinstance(design, Design)
            else ("board", design.name, design.identity())
        )
        return {
            "level": level,
            "params": self.params.name,
            "target": name,
            "seed": self.seed,
            "exhaustive": self.exhaustive,
            "glitch": self.kind,
            "offsets": [float(offset) for offset in self.offsets],
            "widths": [float(width) for width in self.widths],
            "cycles": f"{self.cycles.start}:{self.cycles.stop}:{self.cycles.step}" if self.cycles else "any",
            "repeat": self.repeat,
            **{name: conditions[name] for name in ("scope", "clock_mhz", "core_volts")},
            **identity,
        }

    @contextmanager
    def open(self) -> Iterator["GlitchInjector"]:
        with closing(GlitchInjector(self)) as injector:
            yield injector


class GlitchInjector:
    def __init__(self, source: GlitchSource) -> None:
        self._source = source
        self._request = request = Request.from_seed(source.params, source.seed)
        fault_free = sign_internal(request.key, request.message, request.opt_rand)
        other_randomizer = fault_free_signer(request.key, request.message)
        self._grader = Grader(request.key.public_key, request.message, fault_free, other_randomizer)
        if (folder := source.keep) and folder.exists():
            own = folder / "fault-free.sig"
            if not own.is_file() or own.read_bytes() != fault_free:
                raise InputError(f"{folder} exists, and is not this sweep's: choose another --out")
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
                f"Each injection is one {source.kind} glitch on a board. Its offset and width are in "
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
        # Each attempt draws the same masks, since `draws` is copied.
        aftermath = self._link.attempt(f"injection {number:,}", lambda rig: rig.sign(glitch, copy(draws)))
        if aftermath != ("released", self._grader.fault_free):
            self._keep(number, aftermath)
            try:  # a glitch may damage an FPGA's configuration, and later glitches would get the blame
                self._link.instruments().check()
            except BenchFailure:
                self._link.close()
        return Injection(
            f"{source.kind}:cycle={glitch.cycle},offset={glitch.offset:g},width={glitch.width:g}",
            _place(glitch.offset),
            f"{_place(glitch.offset)}, width {glitch.width:g}%",
            self._grader.grade(aftermath.output, aftermath.ending),
        )

    def close(self) -> None:
        self._link.close()

    def _keep(self, number: int, aftermath: Aftermath) -> None:
        if not ((folder := self._source.keep) and aftermath.ending == "released" and aftermath.output):
            return
        public = self._request.key.public_key
        message = self._request.plain_message
        folder.mkdir(parents=True, exist_ok=True)
        for name, signature in (("fault-free", self._grader.fault_free), (f"{number:08}", aftermath.output)):
            write_bytes(folder / f"{name}.sig", signature)
            write_bytes(folder / f"{name}.msg", message)
        write_bytes(folder / "pk.pem", encode_key(public))

    def _connect(self, stack: ExitStack) -> Rig:
        source, design = self._source, self._source.design
        glitcher = stack.enter_context(closing(Glitcher(source.bench, source.kind, source.repeat)))
        rig: Rig = (
            Cw305Rig(stack, design, source.bench, glitcher, self._request)
            if isinstance(design, Design)
            else OwnRig(stack, design, glitcher, self._request)
        )
        if rig.cycles < 2 or (source.cycles and source.cycles[-1] >= rig.cycles - 1):
            last = source.cycles[-1] if source.cycles else 0
            raise InputError(f"the glitch at cycle {last:,} lies past the signature's {rig.cycles:,} cycles")
        return rig


def _place(offset: float) -> str:
    return f"offset {offset:g}%"
