"""slhlab bitstream."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli._options import RtlOption, option
from slhlab.cli._output import JsonOption, emit


def bitstream(
    target: Annotated[str, option("--target", "cpu|accel|masked", "The design to build.")],
    out: Annotated[Path, option("--out", "DIR", "The folder for the Vivado project and cw305_TARGET.bit.")],
    project_only: Annotated[
        bool, typer.Option("--project-only", help="Write the project, to run Vivado on another machine.")
    ] = False,
    countermeasure: Annotated[
        str, typer.Option("--countermeasure", metavar="dual", help="Two SoCs. The others are firmware.")
    ] = "none",
    rtl: RtlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a target's bitstream for the CW305 with Vivado.

    Vivado is taken from PATH, or from SLHLAB_VIVADO.

    \b
    Example:
      slhlab bitstream --target masked --out build/masked
    """
    from slhlab.capture.instruments.bitstream import build_bitstream
    from slhlab.targets.lookup import find_target

    design = find_target(target, rtl).protected(countermeasure.strip().lower())
    result = build_bitstream(design, out, project_only)
    made = result.bitstream or f"{result.script} (run it with `vivado -mode batch -source`)"
    emit(
        asdict(result), f"{made}: {result.target} for the {result.part}, identity {result.identity}", as_json
    )
