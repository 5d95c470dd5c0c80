"""Verilator's lint, with all warnings, on every configuration of every top module, assertions off and on."""

import subprocess
import sys
import tempfile
from pathlib import Path

from slhlab.capture.instruments import sources as cw305
from slhlab.sim.tools import VERILATOR
from slhlab.targets.soc.design import TARGETS, Design
from slhlab.targets.soc.synthesis import CONFIGURATIONS


def lint(top: str, parameters: dict[str, int], sources: list[Path]) -> bool:
    settings = [
        f"-G{name}={1 if name.startswith(('Sha', 'Dual', 'Sealed')) else 32}'d{v}"
        for name, v in parameters.items()
    ]
    command = [VERILATOR.path(), "--lint-only", "-Wall", "--top-module", top, *settings, *sources]
    assertions = ["--assert", "-DSLHLAB_ASSERT", f"-I{Design('cpu').rtl_folder / 'soc'}"]
    return all(subprocess.run([*command, *more]).returncode == 0 for more in ([], assertions))


def main() -> int:
    design = Design("masked", countermeasure="dual")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        soc = [design.write_package(folder), *design.rtl_files()]
        board = [*soc, *cw305.top_files(design, folder)]
        passed = [lint("soc_top", parameters, soc) for parameters in CONFIGURATIONS.values()]
        passed += [lint(cw305.TOP, Design(target).parameters, board) for target in TARGETS]
        passed.append(lint(cw305.TOP, cw305.parameters(design), board))
        passed.append(lint(cw305.TOP, Design("accel", countermeasure="recompute").parameters, board))
        passed.append(lint("dual_top", design.parameters, [*soc, *design.dual_files()]))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
