"""A glitch sweep as the command line spells it."""

import re
from collections.abc import Sequence
from pathlib import Path

from slhlab._settings import parse_span
from slhlab.capture.experiment_file import load_bench
from slhlab.catalog.countermeasures import countermeasures_at
from slhlab.errors import InputError
from slhlab.faults.sources.glitch import OFFSETS, WIDTHS, GlitchSource
from slhlab.slhdsa import get_params
from slhlab.targets.board.target import BoardTarget
from slhlab.targets.lookup import find_target, is_file
from slhlab.targets.soc.design import Design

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


def glitch_source(
    countermeasures: Sequence[str],
    *,
    target: str = "accel",
    params: str | None = None,
    seed: int = 0,
    exhaustive: bool = False,
    rtl: Path | None = None,
    firmware: Path | None = None,
    bench: Sequence[str] = (),
    glitch: str = "clock",
    glitch_offsets: str | None = None,
    glitch_widths: str | None = None,
    glitch_cycles: str | None = None,
    glitch_repeat: int = 1,
    keep: Path | None = None,
) -> GlitchSource:
    """A source from the options of `slhlab faults sweep`, as the user typed them."""
    if len(countermeasures) != 1 or countermeasures[0] not in tuple(countermeasures_at("rtl")):
        raise InputError(
            f"a board takes one --countermeasure of {', '.join(tuple(countermeasures_at('rtl')))}"
        )
    own = find_target(target, rtl, firmware) if is_file(target) else None
    if own and not isinstance(own, BoardTarget):
        raise InputError(f"the CW305 runs the built-in targets, and not {own.name}")
    if own and countermeasures[0] != "none":
        raise InputError(f"{own.name} brings its own countermeasures: leave out --countermeasure")
    return GlitchSource(
        own
        if isinstance(own, BoardTarget)
        else Design(target.strip().lower(), rtl, firmware, countermeasures[0]),
        get_params(params or (own and own.params) or "shake-128f"),
        load_bench(bench),
        glitch.strip().lower(),
        OFFSETS if glitch_offsets is None else parse_percents("--glitch-offsets", glitch_offsets),
        WIDTHS if glitch_widths is None else parse_percents("--glitch-widths", glitch_widths),
        None if glitch_cycles is None else parse_span(glitch_cycles, "the glitch's cycles", stepped=True),
        glitch_repeat,
        seed,
        exhaustive,
        keep,
    )
