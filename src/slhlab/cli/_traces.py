"""The options and printing that the commands which read a trace set share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slhlab._progress import counted

if TYPE_CHECKING:
    from slhlab.traces import TraceSet

SetArgument = Annotated[
    Path, typer.Argument(metavar="SET", help="A trace store, a trace file or waveform, or a folder of them.")
]


def classes_of(traces: "TraceSet", labelling: dict[str, Any]) -> Any:
    """The class of each trace, by the group of options `Labels`."""
    from slhlab.traces import load_labels

    labels, field, order = (labelling.get(name) for name in ("labels", "label_field", "label_order"))
    return load_labels(traces, labels, field, order=order)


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
