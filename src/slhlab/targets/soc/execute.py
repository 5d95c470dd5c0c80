"""Runs a bare program on a target."""

from pathlib import Path

from slhlab._progress import progress
from slhlab.errors import InputError, ToolError
from slhlab.targets.capabilities import ProgramResult
from slhlab.targets.soc._native import Stop
from slhlab.targets.soc.design import Design
from slhlab.targets.soc.machine import Soc
from slhlab.targets.soc.program import Program
from slhlab.targets.soc.regmap import MAP

DEFAULT_MAX_CYCLES = 100_000_000
_PROGRESS_CYCLES = 1 << 20


def _run_to_ebreak(soc: Soc, program: Program, max_cycles: int) -> ProgramResult:
    soc.load(program)
    stop, total = Stop.LIMIT, 0
    with progress(f"Running {program.path.name}, cycles", None) as advance:
        while stop is Stop.LIMIT and total < max_cycles:
            stop, cycles = soc.run(min(_PROGRESS_CYCLES, max_cycles - total))
            total += cycles
            advance(cycles)
    if stop is Stop.LIMIT:
        raise ToolError(
            f"{program.path} hung at pc {soc.pc:#x}: no ebreak in {max_cycles:,} cycles (max-cycles)"
        )
    if soc.halt != MAP.HALT_EBREAK:
        raise ToolError(f"{program.path} crashed after {total:,} cycles: {soc.halt_cause()}")
    file = soc.register("u_cpu.u_regfile.x_q")
    return ProgramResult(file.value(10), total, tuple(file.value(i) for i in range(32)))


def run_program(
    path: Path | str, design: Design | str = "cpu", max_cycles: int = DEFAULT_MAX_CYCLES
) -> ProgramResult:
    """Load an ELF file into RAM, start at address 0, and run until `ebreak`."""
    if max_cycles < 1:
        raise InputError(f"the cycle limit must be positive, not {max_cycles}")
    program = Program.read(Path(path))
    return _run_to_ebreak(Soc(design), program, max_cycles)
