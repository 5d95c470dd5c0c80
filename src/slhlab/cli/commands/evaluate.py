"""slhlab evaluate."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._experiment import SchedulerOption, WorkersOption
from slhlab.cli._options import FirmwareOption, RtlOption, given, option
from slhlab.cli._output import JsonOption, emit, table
from slhlab.cli._traces import LabelFieldOption, LabelsOption


def evaluate(
    out: Annotated[Path, option("--out", "DIR", "The folder for the report, and for each test.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="[SET | PLAN.toml]", help="A stored trace set, or a plan.")
    ] = None,
    target: Annotated[str | None, option("--target", "T", "cpu, accel, masked, or a target file.")] = None,
    level: Annotated[str | None, option("--level", "quick|3|4", "Default: quick.")] = None,
    seed: Annotated[
        int | None, option("--seed", "S", "Selects keys, messages and faults. Default: 0.")
    ] = None,
    params: Annotated[str | None, option("--params", "SET", "The parameter set.")] = None,
    device: Annotated[str | None, option("--device", "NAME", "The device's name in the report.")] = None,
    evaluator: Annotated[str | None, option("--evaluator", "NAME", "Who signs the report.")] = None,
    labels: LabelsOption = None,
    label_field: LabelFieldOption = None,
    rtl: RtlOption = None,
    firmware: FirmwareOption = None,
    compare: Annotated[
        Path | None, option("--compare", "OLD", "Show what has changed since this one.")
    ] = None,
    fail_on_leak: Annotated[
        bool, typer.Option("--fail-on-leak", help="Exit with status 1 unless the evaluation passes.")
    ] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> int:
    """Run every test that applies, and write one report.

    The tests are of timing, leakage, key recovery and faults. The same command again resumes them.

    \b
    Examples:
      slhlab evaluate --target masked --evaluator "Our lab" --out out/masked
      slhlab evaluate plan.toml --compare out/before --out out/after
    """
    from slhlab.evaluate.evaluation.plan import Plan
    from slhlab.evaluate.evaluation.run import evaluate as run
    from slhlab.runner.workers import Execution

    options = given(target=target, level=level and level.strip().lower(), seed=seed, params=params)
    options |= given(device=device, evaluator=evaluator, labels=labels, label_field=label_field)
    options |= given(rtl=rtl, firmware=firmware)
    words = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    command = shlex.join(map(str, ["slhlab", "evaluate", *[file] * bool(file), *words, "--out", out]))
    result = run(
        Plan.read(file, **options), out, Execution(workers, scheduler), compare=compare, command=command
    )
    keys = result.to_dict()
    rows = [[each["name"], each["verdict"], "yes" if each["claimed"] else "no"] for each in keys["tests"]]
    lines = [
        f"{result.verdict.text}: {keys['device']}" + " (simulated)" * keys["simulated"],
        result.summary,
        table(["test", "verdict", "claimed"], rows),
        *result.remarks(),
        f"Report: {out / 'report.html'}",
    ]
    emit(keys, "\n".join(lines), as_json)
    return int(fail_on_leak and result.verdict.tone != "good")


def register(app: typer.Typer) -> None:
    app.command()(evaluate)
