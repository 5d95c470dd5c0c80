"""slhlab init."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._options import option
from slhlab.cli._output import JsonOption, emit


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put the files.")] = Path(),
    template: Annotated[
        str | None, option("--template", "NAME", "An example: firmware, rtl, board or waveforms.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write an example to put your own design into, or a copy of the built-in RTL and firmware to change.

    \b
    Examples:
      slhlab init signer --template firmware
      slhlab tvla --target signer/target.toml --traces 200 --out out/signer
      slhlab init mine
      slhlab tvla --target masked --rtl mine/rtl --firmware mine/firmware --out out/mine
    """
    from slhlab.targets.templates import TARGET_FILE, copy_sources, copy_template

    if template is not None:
        files, target = copy_template(template, folder), folder / TARGET_FILE
        command = f"slhlab tvla --target {shlex.quote(str(target))} --traces 200 --out out/mine"
        text = f"Wrote {len(files)} files to {folder}."
        if (makefile := folder / "makefile") in files:
            text += f" Build the firmware as {makefile} says, and flash it. Then run, with your scope's name:"
            text += f"\n  {command} --bench scope=husky"
        elif target in files:
            text += f" Test the example with:\n  {command}"
        else:
            text += " docs/guide/waveforms.md shows how to simulate and test them."
        emit({"target": target if target in files else None, "files": files}, text, as_json)
        return
    rtl, firmware = copy_sources(folder)
    options = shlex.join(["--rtl", str(rtl), "--firmware", str(firmware)])
    text = (
        f"Wrote {rtl} and {firmware}. Test them with:\n  slhlab tvla --target masked {options} --out out/mine"
    )
    emit({"rtl": rtl, "firmware": firmware}, text, as_json)
