"""slhlab capture."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._groups import Everything, Waveform, write_waveform
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit


def capture(
    *,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[EXPERIMENT.toml]", help="An experiment's file. Options replace its values."),
    ] = None,
    out: Annotated[Path, option("--out", "SET", "The trace store to write.")],
    options: Everything,
    dump: Waveform,
    as_json: JsonOption = False,
) -> None:
    """Capture the traces of an experiment and store them.

    Run the same command again to resume it, or with more --traces to extend the set.

    \b
    Example:
      slhlab capture --target cpu --schedule one-key --key sk.pem --traces 50 --out victim.zarr
    """
    from slhlab.capture import recording
    from slhlab.capture.experiment_file import load_experiment

    experiment, execution = load_experiment(file, **options)
    write_waveform(experiment, **dump)
    result = recording.capture(experiment, out, execution)
    kind = "simulated traces" if result.simulated else "traces"
    lines = [
        f"{out}: {result.n_traces:,} {kind} of {result.n_samples:,} samples",
        *(f"warning: {warning}" for warning in result.warnings),
    ]
    emit(asdict(result), "\n".join(lines), as_json)
