"""slhlab doctor."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab import ToolError
from slhlab.cli._options import RtlOption, option, refuse
from slhlab.cli._output import JsonOption, emit, table


def doctor(
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE | FILE]...", help="The bench's settings.")
    ] = None,
    bench: Annotated[
        bool, typer.Option("--bench", help="Go from USB to a first checked trace instead.")
    ] = False,
    target: Annotated[
        str | None, option("--target", "T", "What the bench measures: accel by default, or a [board] file.")
    ] = None,
    rtl: RtlOption = None,
    build: Annotated[
        bool, typer.Option("--build", help="Also build the three targets now, not at their first use.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the tools, and say what to install. The exit status is 3 if a required one is missing.

    \b
    Examples:
      slhlab doctor --build
      slhlab doctor --bench scope=lite bitstream=build/accel/cw305_accel.bit
    """
    if bench:
        refuse("does not apply to --bench", build=build or None)
        return _walk(settings or [], target or "accel", rtl, as_json)
    refuse("only with --bench", settings=settings or None, target=target, rtl=rtl)
    from dataclasses import asdict

    from slhlab.doctor import build_targets, diagnose

    findings = diagnose()
    missing = [finding for finding in findings if finding.required and not finding.ok]
    if build and not missing:
        build_targets()
    rows = [[f.name, "ok" if f.ok else "MISSING" if f.required else "optional", f.detail] for f in findings]
    result = {"ok": not missing, "checks": [asdict(finding) for finding in findings]}
    emit(result, table(["part", "state", "detail"], rows), as_json)
    if missing:
        raise ToolError(missing[0].detail)


def _walk(settings: list[str], target: str, rtl: Path | None, as_json: bool) -> None:
    from slhlab._progress import note
    from slhlab.capture import Experiment
    from slhlab.capture.experiment_file import load_bench
    from slhlab.capture.first_contact import first_contact
    from slhlab.targets.capabilities import Traces
    from slhlab.targets.lookup import find_target

    found = find_target(target, rtl)
    experiment = Experiment(
        found, backend="cw305" if found.offers(Traces) else "auto", bench=load_bench(settings)
    )
    steps = []
    for name, ok, detail in first_contact(experiment):
        note(f"{name}: {'ok' if ok else 'FAILED'}")
        steps.append({"name": name, "required": True, "ok": ok, "detail": detail})
    rows = [[step["name"], "ok" if step["ok"] else "FAILED", step["detail"]] for step in steps]
    emit({"ok": ok, "checks": steps}, table(["step", "state", "detail"], rows), as_json)
    if not ok:
        raise ToolError(f'the step "{name}" failed: {detail}')
