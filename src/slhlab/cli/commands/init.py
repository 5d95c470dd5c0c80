"""slhlab init."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._output import JsonOption, emit


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where to put rtl/ and firmware/.")
    ] = Path(),
    as_json: JsonOption = False,
) -> None:
    """Write a copy of the RTL and the firmware, to change and then test with --rtl and --firmware.

    \b
    Example:
      slhlab init mine
      slhlab tvla --target masked --rtl mine/rtl --firmware mine/firmware --out out/mine
    """
    from slhlab.targets.soc.sources import copy_sources

    rtl, firmware = copy_sources(folder)
    options = shlex.join(["--rtl", str(rtl), "--firmware", str(firmware)])
    text = (
        f"Wrote {rtl} and {firmware}. Test them with:\n  slhlab tvla --target masked {options} --out out/mine"
    )
    emit({"rtl": rtl, "firmware": firmware}, text, as_json)


def register(app: typer.Typer) -> None:
    app.command()(init)
