"""slhlab probe."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._experiment import SchedulerOption, WorkersOption
from slhlab.cli._options import FirmwareOption, RtlOption, given, option
from slhlab.cli._output import JsonOption, emit


def probe(
    target: Annotated[str, option("--target", "T", "masked, accel, cpu, or an [rtl] target file.")],
    out: Annotated[Path, option("--out", "DIR", "The folder for result.json and report.html.")],
    model: Annotated[
        str, option("--model", "M", "What a probe sees: values, transitions, glitches, or both of the last.")
    ] = "glitches+transitions",
    order: Annotated[int, option("--order", "1|2", "How many probes at once.")] = 1,
    traces: Annotated[
        int | None,
        option("--traces", "N", "Rounded up to 1024s. Default: 65536, or 16384 for a large design."),
    ] = None,
    window: Annotated[
        str | None,
        option(
            "--window",
            "W",
            "As for tvla. Default: all of your RTL; on masked, from the key load to the third PRF call.",
        ),
    ] = None,
    params: Annotated[
        str | None, option("--params", "SET", "The parameter set. Default: shake-128f.")
    ] = None,
    seed: Annotated[
        int | None, option("--seed", "S", "Selects secrets, public inputs and masks. Default: 0.")
    ] = None,
    fixed_key: Annotated[
        str | None, option("--fixed-key", "HEX|random", "The secret of the fixed class. Default: all zero.")
    ] = None,
    alpha: Annotated[float, option("--alpha", "P", "The chance of a false alarm in the whole test.")] = 1e-5,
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
    """Test every net of a design in every cycle, in the robust probing model.

    It finds what glitches and transitions can recombine, which a count of toggles does not show.

    \b
    Example:
      slhlab probe --target masked --out out/probe
    """
    from slhlab import campaign

    options = given(
        target=target, traces=traces, window=window, params=params, seed=seed, fixed_key=fixed_key
    )
    experiment, execution = campaign.load_experiment(
        None, **options, **given(rtl=rtl, firmware=firmware, workers=workers, scheduler=scheduler)
    )
    parts = sorted(part.strip() for part in model.lower().replace(",", "+").split("+"))
    check = campaign.ProbingCheck(experiment, "+".join(parts), order, alpha, traces is None, window is None)
    result = check.run(out, execution)
    lines = [f"{result.verdict.text}: {result.title} (simulated)", result.summary, *result.remarks()]
    emit(result.to_dict(), "\n".join([*lines, f"Report: {out / 'report.html'}"]), as_json)
    return int(fail_on_leak and result.verdict.tone != "good")


def register(app: typer.Typer) -> None:
    app.command()(probe)
