"""slhlab calibrate."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from slhlab.cli._groups import Files, Labels, Sources
from slhlab.cli._options import option, refuse
from slhlab.cli._output import JsonOption, emit
from slhlab.cli._traces import classes_of


def calibrate(
    *,
    file: Annotated[Path, typer.Argument(metavar="SET", help="Measured traces.")],
    traces: Annotated[int, typer.Option("--traces", metavar="N", help="How many traces to simulate.")] = 1000,
    target: Annotated[
        str | None, option("--target", "cpu|accel|masked", "Match the set's t-test on this design.")
    ] = None,
    params: Annotated[str | None, option("--params", "SET", "With --target.")] = None,
    window: Annotated[str | None, option("--window", "W", "With --target.")] = None,
    fixed_key: Annotated[str | None, option("--fixed-key", "HEX", "With --target.")] = None,
    sources: Sources,
    labelling: Labels,
    reading: Files,
    as_json: JsonOption = False,
) -> None:
    """Find the --noise at which simulation matches a measured set.

    A set from `slhlab capture` keeps its inputs, which are simulated again and compared sample by sample.
    For any other fixed-against-random set, --target matches its largest |t|.

    \b
    Examples:
      slhlab calibrate board.zarr
      slhlab calibrate scope.trs --labels classes.npy --target accel
    """
    from slhlab.capture import calibration
    from slhlab.capture.experiment_file import load_experiment
    from slhlab.traces import open_traces

    described: dict[str, Any] = dict(params=params, window=window, fixed_key=fixed_key)
    with open_traces(file, **reading) as measured:
        if target is not None:
            experiment, _ = load_experiment(target=target, traces=traces, **sources, **described)
            result = calibration.calibrate_by_t(measured, classes_of(measured, labelling), experiment)
        else:
            refuse("only with --target", **described, **labelling)
            result = calibration.calibrate(measured, traces, **sources)
    lines = [
        f"--noise {result.noise:.4g} (standard error {result.uncertainty:.2g}) "
        f"matches {file} on {result.target}",
        *(f"warning: {warning}" for warning in result.warnings),
    ]
    emit(asdict(result), "\n".join(lines), as_json)
