"""slhlab doctor."""

from typing import Annotated

import typer

from slhlab import ToolError
from slhlab.cli._output import JsonOption, emit, table


def doctor(
    build: Annotated[
        bool, typer.Option("--build", help="Also build the three targets now, not at their first use.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the tools, and say what to install. The exit status is 3 if a required one is missing.

    \b
    Example:
      slhlab doctor --build
    """
    from dataclasses import asdict

    from slhlab.doctor import diagnose
    from slhlab.targets.soc.design import TARGETS, Design

    findings = diagnose()
    missing = [finding for finding in findings if finding.required and not finding.ok]
    if build and not missing:
        for target in TARGETS:
            Design(target).build()
    rows = [[f.name, "ok" if f.ok else "MISSING" if f.required else "optional", f.detail] for f in findings]
    result = {"ok": not missing, "checks": [asdict(finding) for finding in findings]}
    emit(result, table(["part", "state", "detail"], rows), as_json)
    if missing:
        raise ToolError(missing[0].detail)


def register(app: typer.Typer) -> None:
    app.command()(doctor)
