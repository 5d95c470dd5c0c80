"""Groups of options that several commands share. A command takes each group as one dict, of those given."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, get_args

from slhlab.catalog.settings import RunSettings
from slhlab.cli._options import given, option, refuse

Values = dict[str, Any]
_Option = tuple[Any, str, str]
"""An option's type, the name of its value, and its help."""


class Group(dict[str, _Option]):
    """Annotates a parameter that stands for these options."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def expand(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Typer sees it: with the options of each group in the place of its parameter."""
    keyword, parameters, groups = inspect.Parameter.KEYWORD_ONLY, [], {}
    for parameter in inspect.signature(command).parameters.values():
        if not isinstance(group := (None, *get_args(parameter.annotation))[-1], Group):
            parameters.append(parameter.replace(kind=keyword))
            continue
        groups[parameter.name] = group
        for name, (kind, metavar, text) in group.items():
            annotation = Annotated[kind | None, option(f"--{name.replace('_', '-')}", metavar, text)]  # type: ignore[valid-type]
            parameters.append(inspect.Parameter(name, keyword, default=None, annotation=annotation))

    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        for name, group in groups.items():
            arguments[name] = given(**{each: arguments.pop(each) for each in group})
        return command(**arguments)

    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def settings(*names: str, **texts: str) -> Group:
    """These settings of an experiment, or all. `texts` give some more another help than the usual one."""
    known, group = {each.name: each.metadata for each in fields(RunSettings)}, Group()
    for name in [*texts, *names] or known:
        kind = known[name]["written"]
        kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind  # the others are for files
        group[name] = kind, known[name]["metavar"], texts.get(name, known[name]["help"])
    return group


_FILES = Group(
    channel=(str, "NAME", "Where a file holds several, the column, array or channel to read, such as CH2."),
    dtype=(str, "TYPE[:N]", "The sample type of bare files or an ot-sca database; N a trace."),
    decimal=(str, "point|comma", "The decimal mark of a text file that is ambiguous."),
)
_WAVEFORMS = Group(
    clock=(str, "NAME", "A waveform's clock, such as tb.clk: one sample a cycle."),
    scope=(str, "PATH", "Count only this part of a waveform, such as tb.dut."),
    trigger=(str, "NAME", "A signal whose every rising edge starts a trace."),
    cycles=(int, "N", "The length of each trace of a waveform."),
)
_LABELS = Group(
    labels=(Path, "FILE", "An .npy or CSV file with the class of each trace, 0 or 1."),
    label_field=(
        str,
        "NAME[=VALUE]",
        "Take the classes from a metadata field, a waveform's signal, or this column of --labels. "
        "Traces that hold VALUE (hex for bytes), or else the one value that repeats, are class 0 (fixed).",
    ),
    label_order=(
        str,
        "COLUMN|rows",
        "The column of --labels that names each trace, or rows for their order.",
    ),
)
_STEPS = Group(
    samples=(str, "A:B", "Keep only these samples of a stored set."),
    band_pass=(str, "LOW:HIGH", "Then filter it: fractions of the sample rate, or such as 1MHz:80MHz."),
    align=(str, "static|elastic", "Then line its traces up."),
    align_to=(Path, "SET", "Line them up with those of this set."),
    resample=(str, "RATIO", "Then change the sample rate, such as by 1/4."),
    sum_cycles=(float, "P", "Then add up each clock cycle, of P samples, such as 12.5."),
)
_FORM = Group(
    context=(str, "TEXT", "The context, up to 255 bytes."),
    context_hex=(str, "HEX", "The context, where it is not text."),
    prehash=(str, "H", "HashSLH-DSA with this hash, such as sha2-256 or shake-128."),
    digest=(bool, "", "A message is given as its digest under --prehash, raw or in hex."),
    internal=(bool, "", "A message is M' itself, as in FIPS 205's Algorithms 19 and 20."),
)
_GLITCHES = Group(
    glitch=(str, "KIND", "clock (default), voltage, voltage-hp or voltage-both."),
    glitch_offsets=(str, "A,B|A:B:STEP", "In percent of the clock's period."),
    glitch_widths=(str, "A,B|A:B:STEP", "In percent of the clock's period."),
    glitch_cycles=(str, "C|A:B[:STEP]", "Default: anywhere in the signature."),
    glitch_repeat=(int, "N", "Consecutive cycles that one glitch hits. Default: 1."),
)
_WAVEFORM = Group(
    waveform=(Path, "FILE.vcd", "Also write every signal of one simulated trace."),
    waveform_trace=(int, "I", "The trace that --waveform shows. Default: 0."),
)

Everything = Annotated[Values, settings()]
Workers = Annotated[Values, settings("workers", "scheduler")]
Sources = Annotated[Values, settings("rtl", "firmware")]
Files = Annotated[Values, _FILES]
Reading = Annotated[Values, Group(_FILES | _WAVEFORMS)]
Labels = Annotated[Values, _LABELS]
Steps = Annotated[Values, _STEPS]
Form = Annotated[Values, _FORM]
Waveform = Annotated[Values, _WAVEFORM]
Board = Annotated[
    Values, Group(settings("bench", backend="auto simulates. cw305 glitches a board.") | _GLITCHES)
]


def write_waveform(experiment: Any, waveform: Path | None = None, waveform_trace: int | None = None) -> None:
    from slhlab.capture.waveform import dump_waveform

    if waveform:
        dump_waveform(experiment, waveform, waveform_trace or 0)
    else:
        refuse("only with --waveform", waveform_trace=waveform_trace)
