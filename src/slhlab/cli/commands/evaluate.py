"""slhlab evaluate."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._groups import Group, Labels, Values, Workers, settings
from slhlab.cli._options import FailOption, given, option
from slhlab.cli._output import JsonOption, show, status, table

_SETTINGS = Group(
    settings("target", "params", "seed", "rtl", "firmware", "window", "noise", "leakage", "bench")
    | settings(traces="For each t-test. Default: as the level asks.")
    | {
        "channel": (str, "NAME", "Where a set holds several, the one to read."),
        "align": (str, "static|elastic", "Line a set's traces up."),
        "exclude_outliers": (bool, "", "Leave out a set's outliers."),
    }
)


def evaluate(
    *,
    out: Annotated[Path, option("--out", "DIR", "The folder for the report, and for each test.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="[SET | PLAN.toml]", help="A stored trace set, or a plan.")
    ] = None,
    options: Annotated[Values, _SETTINGS],
    workers: Workers,
    level: Annotated[str | None, option("--level", "quick|3|4", "Default: quick.")] = None,
    device: Annotated[str | None, option("--device", "NAME", "The device's name in the report.")] = None,
    evaluator: Annotated[str | None, option("--evaluator", "NAME", "Who signs the report.")] = None,
    labelling: Labels,
    compare: Annotated[
        Path | None, option("--compare", "OLD", "Show what has changed since this one.")
    ] = None,
    fail_on_leak: FailOption = False,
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

    execution = Execution(**workers)
    options |= given(level=level and level.strip().lower(), device=device, evaluator=evaluator)
    options |= labelling
    pairs = (
        (f"--{name.replace('_', '-')}", each)
        for name, value in options.items()
        for each in (value if isinstance(value, list) else [value])
    )
    words = [word for pair in pairs for word in pair if word is not True]
    command = shlex.join(map(str, ["slhlab", "evaluate", *([file] if file else []), *words, "--out", out]))
    result = run(Plan.read(file, **options), out, execution, compare=compare, command=command)
    keys = result.to_dict()
    rows = [[each["name"], each["verdict"], "yes" if each["claimed"] else "no"] for each in keys["tests"]]
    show(result, out, as_json, table(["test", "verdict", "claimed"], rows), subject=keys["device"])
    return status(result, fail_on_leak)
