"""slhlab run."""

from pathlib import Path
from typing import Annotated

import typer

from slhlab.cli import _signing as shared
from slhlab.cli._options import RtlOption
from slhlab.cli._output import JsonOption, emit


def run(
    program: Annotated[Path, typer.Argument(metavar="PROGRAM.elf", help="Bare RV32IMC code, linked at 0.")],
    target: shared.SimulatedTargetOption = "cpu",
    max_cycles: Annotated[
        int, typer.Option("--max-cycles", metavar="N", help="After this many, the program counts as hung.")
    ] = 100_000_000,
    rtl: RtlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a program on the simulated core, from address 0 to its ebreak.

    \b
    Example:
      riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32 -nostdlib -Wl,-Ttext=0 test.S -o test.elf
      slhlab run test.elf
    """
    from slhlab.targets.capabilities import RunsPrograms
    from slhlab.targets.lookup import find_target

    result = find_target(target, rtl).get(RunsPrograms).run_program(program, max_cycles)
    emit(
        {"a0": result.a0, "cycles": result.cycles, "registers": result.registers, "simulated": True},
        f"a0 = {result.a0} ({result.a0:#010x}) after {result.cycles:,} simulated cycles",
        as_json,
    )
