"""slhlab calibrate."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from slhlab.cli._options import FirmwareOption, RtlOption, refuse
from slhlab.cli._output import JsonOption, emit
from slhlab.cli._traces import (
    ChannelOption,
    DecimalOption,
    DtypeOption,
    LabelFieldOption,
    LabelOrderOption,
    LabelsOption,
)


def calibrate(
    file: Annotated[Path, typer.Argument(metavar="SET", help="Measured traces.")],
    traces: Annotated[int, typer.Option("--traces", metavar="N", help="How many traces to simulate.")] = 1000,
    target: Annotated[
        str | None,
        typer.Option("--target", metavar="cpu|accel|masked", help="Match the set's t-test on this design."),
    ] = None,
    params: Annotated[str | None, typer.Option("--params", metavar="SET", help="With --target.")] = None,
    window: Annotated[str | None, typer.Option("--window", metavar="W", help="With --target.")] = None,
    fixed_key: Annotated[
        str | None, typer.Option("--fixed-key", metavar="HEX", help="With --target.")
    ] = None,
    rtl: RtlOption = None,
    firmware: FirmwareOption = None,
    labels: LabelsOption = None,
    label_field: LabelFieldOption = None,
    label_order: LabelOrderOption = None,
    channel: ChannelOption = None,
    dtype: DtypeOption = None,
    decimal: DecimalOption = None,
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
    from slhlab.traces import load_labels, open_traces

    described: dict[str, Any] = dict(params=params, window=window, fixed_key=fixed_key)
    with open_traces(file, channel=channel, dtype=dtype, decimal=decimal) as measured:
        if target is not None:
            experiment, _ = load_experiment(
                None, target=target, traces=traces, rtl=rtl, firmware=firmware, **described
            )
            result = calibration.calibrate_by_t(
                measured, load_labels(measured, labels, label_field, order=label_order), experiment
            )
        else:
            refuse(
                "only with --target",
                **described,
                labels=labels,
                label_field=label_field,
                label_order=label_order,
            )
            result = calibration.calibrate(measured, traces, rtl, firmware)
    lines = [
        f"--noise {result.noise:.4g} (standard error {result.uncertainty:.2g}) "
        f"matches {file} on {result.target}",
        *(f"warning: {warning}" for warning in result.warnings),
    ]
    emit(asdict(result), "\n".join(lines), as_json)


def register(app: typer.Typer) -> None:
    app.command()(calibrate)
