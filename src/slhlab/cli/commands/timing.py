"""slhlab timing."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._experiment import SchedulerOption, WorkersOption
from slhlab.cli._options import FirmwareOption, RtlOption, given, option
from slhlab.cli._output import JsonOption, emit


def timing(
    target: Annotated[str, option("--target", "T", "cpu, accel, masked, or a target file.")],
    out: Annotated[Path, option("--out", "DIR", "The folder for result.json and report.html.")],
    traces: Annotated[
        int | None,
        option("--traces", "N", "How many keys to try. Default: 4 to 1000, by the window's length."),
    ] = None,
    window: Annotated[
        str | None, option("--window", "W", "Compare from the key load to its end. Default: first-prf.")
    ] = None,
    params: Annotated[
        str | None, option("--params", "SET", "The parameter set. Default: shake-128f.")
    ] = None,
    seed: Annotated[
        int | None, option("--seed", "S", "Selects keys, messages and masks. Default: 0.")
    ] = None,
    fail_on_leak: Annotated[
        bool,
        typer.Option("--fail-on-leak", help="Exit with status 1 on a leak, and on an inconclusive verdict."),
    ] = False,
    rtl: RtlOption = None,
    firmware: FirmwareOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> int:
    """Test whether a simulated target's timing follows a secret, and name the branch.

    Timing that follows only the message, opt_rand, R or the digits that the signature shows is no leak.

    \b
    Example:
      slhlab timing --target accel --traces 100 --out out/timing
    """
    from slhlab import campaign

    options = given(target=target, traces=traces, window=window, params=params, seed=seed, rtl=rtl)
    experiment, execution = campaign.load_experiment(
        None, **options, **given(firmware=firmware, workers=workers, scheduler=scheduler)
    )
    result = campaign.TimingCheck(experiment, sized=traces is None).run(out, execution)
    lines = [f"{result.verdict.text}: {result.title} (simulated)", result.summary, *result.remarks()]
    emit(result.to_dict(), "\n".join([*lines, f"Report: {out / 'report.html'}"]), as_json)
    return int(fail_on_leak and result.verdict.tone != "good")


def register(app: typer.Typer) -> None:
    app.command()(timing)
