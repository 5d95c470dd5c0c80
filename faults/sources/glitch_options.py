"""A glitch sweep as the command line spells it."""

import re
from collections.abc import Sequence
from pathlib import Path

from slhlab._settings import parse_span
from slhlab.capture.experiment_file import load_bench
from slhlab.errors import InputError
from slhlab.faults.sources.glitch import IN_FIRMWARE, OFFSETS, WIDTHS, GlitchSource
from slhlab.slhdsa import get_params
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
    params: str = "shake-128f",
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
) -> GlitchSource:
    """A source from the options of `slhlab faults sweep`, as the user typed them."""
    if len(countermeasures) != 1 or countermeasures[0] not in IN_FIRMWARE:
        raise InputError(f"a sweep on the board takes one --countermeasure of {', '.join(IN_FIRMWARE)}")
    return GlitchSource(
        Design(target.strip().lower(), rtl, firmware, countermeasures[0]),
        get_params(params),
        load_bench(bench),
        glitch.strip().lower(),
        OFFSETS if glitch_offsets is None else parse_percents("--glitch-offsets", glitch_offsets),
        WIDTHS if glitch_widths is None else parse_percents("--glitch-widths", glitch_widths),
        None if glitch_cycles is None else parse_span(glitch_cycles, "the glitch's cycles", stepped=True),
        glitch_repeat,
        seed,
        exhaustive,
    )
