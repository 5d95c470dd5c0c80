"""slhlab demo."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._experiment import SchedulerOption, WorkersOption
from slhlab.cli._output import JsonOption, emit, table


def demo(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the reports.")] = Path(
        "out/demo"
    ),
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test cpu, accel, masked, and masked with its masks off, and write one report.

    \b
    Example:
      slhlab demo --out out/demo
    """
    from slhlab import campaign

    results = campaign.demo(out, campaign.Execution(workers, scheduler))
    rows = [
        [name, result.headline[0].lower(), found.n_traces, found.max_abs_t, found.critical_value]
        for name, result in results.items()
        for found in [result.assessment]
    ]
    report = out / "report.html"
    text = table(["simulated target", "verdict", "traces", "max |t|", "critical value"], rows)
    runs = {name: result.to_dict() for name, result in results.items()}
    own = "To test a design of your own, start from `slhlab init mine --template firmware`, or rtl, or board."
    emit({"report": report, "runs": runs}, f"{text}\nReport: {report}\n{own}", as_json)


def register(app: typer.Typer) -> None:
    app.command()(demo)
