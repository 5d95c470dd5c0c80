"""The options and printing that the commands which read a trace set share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab._progress import counted
from slhlab.cli._options import option

if TYPE_CHECKING:
    from slhlab.traces import TraceSet

SetArgument = Annotated[
    Path, typer.Argument(metavar="SET", help="A trace store, a trace file or waveform, or a folder of them.")
]
ChannelOption = Annotated[
    str | None,
    typer.Option(
        "--channel",
        metavar="NAME",
        help="Where a file holds several, the column, array or scope channel to read, such as CH2.",
    ),
]
DtypeOption = Annotated[
    str | None,
    option("--dtype", "TYPE[:N]", "The sample type of bare files or an ot-sca database; N a trace."),
]
DecimalOption = Annotated[
    str | None,
    typer.Option(
        "--decimal", metavar="point|comma", help="The decimal mark of a text file that is ambiguous."
    ),
]
ClockOption = Annotated[
    str | None,
    typer.Option("--clock", metavar="NAME", help="A waveform's clock, such as tb.clk: one sample a cycle."),
]
ScopeOption = Annotated[
    str | None,
    typer.Option("--scope", metavar="PATH", help="Count only this part of a waveform, such as tb.dut."),
]
TriggerOption = Annotated[
    str | None,
    typer.Option("--trigger", metavar="NAME", help="A signal whose every rising edge starts a trace."),
]
CyclesOption = Annotated[
    int | None, typer.Option("--cycles", metavar="N", help="The length of each trace of a waveform.")
]
LabelsOption = Annotated[
    Path | None,
    typer.Option(
        "--labels", metavar="FILE", help="An .npy or CSV file with the class of each trace, 0 or 1."
    ),
]
LabelFieldOption = Annotated[
    str | None,
    typer.Option(
        "--label-field",
        metavar="NAME[=VALUE]",
        help="Take the classes from a metadata field, a waveform's signal, or this column of --labels. "
        "Traces that hold VALUE (hex for bytes), or else the one value that repeats, are class 0 (fixed).",
    ),
]
LabelOrderOption = Annotated[
    str | None,
    typer.Option(
        "--label-order",
        metavar="COLUMN|rows",
        help="The column of --labels that says which trace a row is about, or rows to take them as they are.",
    ),
]
SamplesOption = Annotated[str | None, option("--samples", "A:B", "Keep only these samples of a stored set.")]
BandPassOption = Annotated[
    str | None,
    option("--band-pass", "LOW:HIGH", "Then filter it: fractions of the sample rate, or such as 1MHz:80MHz."),
]
AlignOption = Annotated[str | None, option("--align", "static|elastic", "Then line its traces up.")]
AlignToOption = Annotated[Path | None, option("--align-to", "SET", "Line them up with those of this set.")]
ResampleOption = Annotated[
    str | None, option("--resample", "RATIO", "Then change the sample rate, such as by 1/4.")
]
SumCyclesOption = Annotated[
    float | None, option("--sum-cycles", "P", "Then add up each clock cycle, of P samples, such as 12.5.")
]
SetParamsOption = Annotated[
    str | None, option("--params", "SET", "The parameter set, if the set does not name it.")
]


def shape(traces: "TraceSet") -> dict[str, Any]:
    return {
        "path": traces.path,
        "format": traces.format,
        "n_traces": traces.n_traces,
        "n_samples": traces.n_samples,
        "dtype": traces.dtype.name,
    }


def size_text(result: dict[str, Any]) -> str:
    return f"{counted(result['n_traces'], 'trace')} of {result['n_samples']:,} {result['dtype']} samples"
