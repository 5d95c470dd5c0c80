"""Faults on a real board: a glitcher disturbs one signature, over a grid of offsets and widths."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from slhlab._files import write_bytes
from slhlab._settings import choose, parse_span
from slhlab.capture.backends.cw305 import build_identity
from slhlab.capture.backends.glitch_rigs import Cw305Rig, OwnRig, Rig
from slhlab.capture.experiment_file import load_bench
from slhlab.capture.instruments.bitstream import cw305_design
from slhlab.capture.instruments.failures import BenchFailure, Mishap
from slhlab.capture.instruments.glitcher import COUNTED_CYCLES, KINDS, Aftermath, Glitch, Glitcher
from slhlab.capture.instruments.own_board import likely_signing_seconds
from slhlab.capture.instruments.retrying import Retrying
from slhlab.capture.instruments.settings import Bench
from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.errors import InputError
from slhlab.slhdsa import sign_internal
from slhlab.slhdsa.keyfiles import encode_key
from slhlab.targets.board.target import BoardTarget
from slhlab.targets.faulting import Disturbed, Draws, Faults, FaultSpec, Injector, Overhead, Request, Survey
from slhlab.targets.soc.design import Design
from slhlab.targets.target import Target

OFFSETS = (-40, -30, -20, -10, 10, 20, 30, 40)
WIDTHS = (5, 10, 15, 20, 25, 30, 35, 40, 45)
_LEAST_PERCENT, _MOST_PERCENT = 0.39, 49.8
_MOST_REPEATS = 8192
_SECONDS_EACH = 1.0
_MOST_STEPS = 256  # Lite and Pro have no more settings in a period
_NUMBER = r"\s*([-+]?\d{1,18}(?:\.\d{1,9})?)\s*"


def parse_percents(name: str, text: str) -> tuple[float, ...]:
    """A list such as `10,12.5`, or FIRST:LAST:STEP with both ends included."""
    if all(re.fullmatch(_NUMBER, part) for part in text.split(",")):
        return tuple(float(part) for part in text.split(","))
    if not (found := re.fullmatch(":".join([_NUMBER] * 3), text)):
        raise InputError(f"{name} must be numbers such as 10,12.5, or FIRST:LAST:STEP, not {text!r}")
    first, last, step = map(float, found.groups())
    if step <= 0 or not 0 <= (last - first) / step < _MOST_STEPS:
        raise InputError(
            f"{name} {text.strip()} must rise from FIRST to LAST in fewer than {_MOST_STEPS} steps"
        )
    return tuple(round(first + i * step, 9) for i in range(int((last - first) / step + 1e-9) + 1))


@dataclass(frozen=True)
class Glitching(Faults):
    """The capability of being faulted, as a glitcher on the bench lends it to a target.

    Args:
        kind: "clock"; or "voltage", "voltage-hp" or "voltage-both", by the crowbars that are used.
        offsets, widths: In percent of the clock's period. An exhaustive sweep tries each pair at each cycle.
        cycles: Where in the signature a glitch may fall. By default anywhere.
        repeat: The consecutive cycles that one glitch hits.
        keep: A folder for the faulty signatures, as `faults analyse` reads them.
    """

    design: Design | BoardTarget
    bench: Bench = field(default_factory=Bench)
    kind: str = "clock"
    offsets: Sequence[float] = OFFSETS
    widths: Sequence[float] = WIDTHS
    cycles: range | None = None
    repeat: int = 1
    keep: Path | None = None

    simulated = False

    @classmethod
    def parse(
        cls,
        target: Target,
        keep: Path | None = None,
        bench: Sequence[str] = (),
        glitch: str = "clock",
        glitch_offsets: str | None = None,
        glitch_widths: str | None = None,
        glitch_cycles: str | None = None,
        glitch_repeat: int = 1,
    ) -> "Glitching":
        """From the settings as the user typed them."""
        return cls(
            target if isinstance(target, BoardTarget) else cw305_design(target),
            load_bench(bench),
            glitch.strip().lower(),
            OFFSETS if glitch_offsets is None else parse_percents("the glitch's offsets", glitch_offsets),
            WIDTHS if glitch_widths is None else parse_percents("the glitch's widths", glitch_widths),
            None if glitch_cycles is None else parse_span(glitch_cycles, "the glitch's cycles", stepped=True),
            glitch_repeat,
            keep,
        )

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", ["cw305" if isinstance(self.design, Design) else "board"])
        choose("glitch", self.kind, tuple(KINDS))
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
            raise InputError("a PicoScope cannot glitch: set the bench to scope=husky, lite or pro")
        if isinstance(self.design, Design) and not self.bench.bitstream:
            raise InputError(
                "a glitch can erase the FPGA, so name its file in the bench's setting bitstream=FILE"
            )

    def countermeasures(self, level: str) -> Sequence[str]:
        return tuple(countermeasures_at("rtl")) if isinstance(self.design, Design) else ()

    def built(self, spec: FaultSpec) -> Design | BoardTarget:
        design = self.design
        return replace(design, countermeasure=spec.countermeasure) if isinstance(design, Design) else design

    def seconds_each(self, spec: FaultSpec) -> float:
        if isinstance(design := self.built(spec), BoardTarget):
            return _SECONDS_EACH + likely_signing_seconds(design, self.bench.clock_mhz * 1e6)
        if spec.params:
            design.check_supports(spec.params)
        return _SECONDS_EACH

    def settings(self, spec: FaultSpec) -> dict[str, Any]:
        conditions, design, usual = self.bench.conditions(), self.built(spec), super().settings(spec)
        return {
            **{name: usual[name] for name in ("level", "params", "seed", "exhaustive")},
            "glitch": self.kind,
            "offsets": [float(offset) for offset in self.offsets],
            "widths": [float(width) for width in self.widths],
            "cycles": f"{self.cycles.start}:{self.cycles.stop}:{self.cycles.step}" if self.cycles else "any",
            "repeat": self.repeat,
            **{name: conditions[name] for name in ("scope", "clock_mhz", "core_volts")},
            **(build_identity(design) if isinstance(design, Design) else {}),
        }

    def injector(self, spec: FaultSpec, request: Request) -> Injector:
        return GlitchInjector(self, spec, request)


class GlitchInjector(Injector):
    def __init__(self, source: Glitching, spec: FaultSpec, request: Request) -> None:
        self._source, self._spec, self._request = source, spec, request
        self._fault_free = fault_free = sign_internal(request.key, request.message, request.opt_rand)
        if (folder := source.keep) and folder.exists():
            own = folder / "fault-free.sig"
            if not own.is_file() or own.read_bytes() != fault_free:
                raise InputError(f"{folder} exists, and is not this sweep's: choose another output folder")
        self._link = Retrying(self._connect, source.bench.retries)
        self._signature_cycles = self._link.instruments().cycles
        self._cycles = source.cycles or range(self._signature_cycles - 1)  # the last one lowers the trigger

    def survey(self) -> Survey:
        source, cost = self._source, Overhead(cycles=self._signature_cycles)
        return Survey(
            len(source.offsets) * len(source.widths) * len(self._cycles),
            [_place(offset) for offset in source.offsets],
            cost,
            cost if self._spec.countermeasure == "none" else Overhead(),
            (
                f"Each injection is one {source.kind} glitch on a board. Its offset and width are in "
                "percent of the clock's period. Its cycle is that of the trigger, which the glitch follows "
                "by the scope's delay."
            ),
            spared=source.design.left_out if isinstance(source.design, BoardTarget) else {},
            batch=1,
        )

    def inject(self, number: int) -> Disturbed:
        source, draws = self._source, Draws(self._spec.seed, "glitch", number)
        rest, column = divmod(number, len(source.offsets))
        lap, row = divmod(rest, len(source.widths))
        cycle = self._cycles[lap] if self._spec.exhaustive else draws.choice(self._cycles)
        glitch = Glitch(cycle, source.offsets[column], source.widths[row])
        aftermath = self._fire(number, glitch, draws)
        if aftermath != ("released", self._fault_free):
            self._keep(number, aftermath)
            try:  # a glitch may damage an FPGA's configuration, and later glitches would get the blame
                self._link.instruments().check()
            except BenchFailure:
                self._link.close()
        return Disturbed(
            f"{source.kind}:cycle={glitch.cycle},offset={glitch.offset:g},width={glitch.width:g}",
            _place(glitch.offset),
            f"{_place(glitch.offset)}, width {glitch.width:g}%",
            aftermath.ending,
            aftermath.output,
        )

    def close(self) -> None:
        self._link.close()

    def _fire(self, number: int, glitch: Glitch, draws: Draws) -> Aftermath:
        """If a glitch garbles the link every time, though the signatures between arrive, it is a crash."""
        garbled = 0

        def attempt(rig: Rig) -> Aftermath:
            nonlocal garbled
            try:
                return rig.sign(glitch, copy(draws))  # each attempt draws the same masks
            except BenchFailure as failure:
                garbled += failure.mishap is Mishap.LINK
                if garbled <= max(1, self._source.bench.retries):
                    raise
                return Aftermath("crash", None)

        return self._link.attempt(f"injection {number:,}", attempt)

    def _keep(self, number: int, aftermath: Aftermath) -> None:
        if not ((folder := self._source.keep) and aftermath.ending == "released" and aftermath.output):
            return
        public = self._request.key.public_key
        message = self._request.plain_message
        folder.mkdir(parents=True, exist_ok=True)
        for name, signature in (("fault-free", self._fault_free), (f"{number:08}", aftermath.output)):
            write_bytes(folder / f"{name}.sig", signature)
            write_bytes(folder / f"{name}.msg", message)
        write_bytes(folder / "pk.pem", encode_key(public))

    def _connect(self, stack: ExitStack) -> Rig:
        source, design = self._source, self._source.built(self._spec)
        glitcher = stack.enter_context(closing(Glitcher(source.bench, source.kind, source.repeat)))
        rig: Rig = (
            Cw305Rig(stack, design, source.bench, glitcher, self._request)
            if isinstance(design, Design)
            else OwnRig(stack, design, source.bench, glitcher, self._request)
        )
        if rig.cycles < 2 or (source.cycles and source.cycles[-1] >= rig.cycles - 1):
            last = source.cycles[-1] if source.cycles else 0
            raise InputError(f"the glitch at cycle {last:,} lies past the signature's {rig.cycles:,} cycles")
        if (source.cycles or range(rig.cycles - 1))[-1] >= COUNTED_CYCLES:
            raise InputError(
                f"the signature takes {rig.cycles:,} cycles, and the scope can delay a glitch by fewer than "
                f"{COUNTED_CYCLES:,}: choose --glitch-cycles below that"
            )
        return rig


def _place(offset: float) -> str:
    return f"offset {offset:g}%"
