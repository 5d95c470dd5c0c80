"""slhlab reproduce."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._groups import Workers
from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit, table


def reproduce(
    *,
    full: Annotated[
        bool,
        typer.Option("--full", help="The paper's sizes, with no stored result. It takes hours, and Yosys."),
    ] = False,
    out: Annotated[
        Path | None, option("--out", "DIR", "Default: out/reproduce, or out/reproduce-full.")
    ] = None,
    options: Workers,
    as_json: JsonOption = False,
) -> None:
    """Set each published figure beside ours: it agrees, differs, or cannot be tested here.

    The quick size takes a few minutes, and shows the slowest results from storage, labelled so. Run the same
    command again to resume its campaigns.

    \b
    Example:
      slhlab reproduce --out out/reproduce
    """
    from slhlab.paper.reproduce.marks import Mark
    from slhlab.paper.reproduce.run import reproduce as compare
    from slhlab.runner.workers import Execution

    folder = out or Path("out/reproduce-full" if full else "out/reproduce")
    result = compare(folder, full, Execution(**options))
    rows = [[part.title, *map(part.count, Mark)] for part in result.parts]
    text = table(["published in", *Mark], rows)
    emit(result.to_dict(), f"{text}\nReport (simulated): {folder / 'report.html'}", as_json)
