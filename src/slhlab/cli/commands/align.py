"""slhlab align."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._groups import Files
from slhlab.cli._output import JsonOption, emit
from slhlab.cli._traces import SetArgument


def align(
    *,
    file: SetArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The trace store to write.")],
    method: Annotated[
        str, typer.Option("--method", metavar="static|elastic", help="One shift a trace, or one that drifts.")
    ] = "static",
    max_shift: Annotated[
        int, typer.Option("--max-shift", metavar="N", help="The largest shift, in samples.")
    ] = 100,
    reference: Annotated[int, typer.Option("--reference", metavar="I", help="The trace to align to.")] = 0,
    reading: Files,
    as_json: JsonOption = False,
) -> None:
    """Undo trigger jitter (static) or clock jitter (elastic), and store the aligned traces.

    \b
    Example:
      slhlab align jittery.zarr aligned.zarr --method elastic --max-shift 40
    """
    from slhlab import _guard, campaign
    from slhlab.traces import open_traces
    from slhlab.traces._convert import files_of

    with open_traces(file, **reading) as traces:
        _guard.check_inputs(out, files_of(traces))
        _guard.check_unlocked(out)
        result = campaign.align(traces, out, method, max_shift, reference)
        warnings = list(traces.warnings)
    if result.n_at_limit:
        warnings.append(f"{result.n_at_limit:,} traces reached the limit: try a larger --max-shift")
    text = f"{out}: {result.n_traces:,} traces, moved by up to {result.largest_shift:,} samples"
    lines = [text, *(f"warning: {warning}" for warning in warnings)]
    emit(asdict(result) | {"warnings": warnings}, "\n".join(lines), as_json)
