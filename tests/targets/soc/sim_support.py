"""Helpers for the tests of the simulated targets."""

import random
import shutil

from source_edits import replace_code

from slhlab.sim.tools import RISCV_GCC
from slhlab.targets.inputs import SPLIT_BYTES, KeyLoad
from slhlab.targets.soc.design import Design

# A Yosys flow that maps nothing: seconds, where synthesis takes minutes.
ELABORATE = "proc -noopt; flatten; opt_clean; memory_collect; hierarchy"


def assemble(folder, text, *options, at=0):
    source, elf = folder / "program.S", folder / "program.elf"
    source.write_text(text + "\n")
    flags = ("-march=rv32imc", "-mabi=ilp32", "-nostdlib", f"-Wl,-Ttext={at:#x}")
    RISCV_GCC.run(*flags, *options, source, "-o", elf)
    return elf


def altered(folder, target, kind, file, old, new):
    """The target with one replacement in a copy of its `rtl` or `firmware`."""
    copy = shutil.copytree(getattr(Design(target), f"{kind}_folder"), folder / kind)
    (copy / file).write_text(replace_code((copy / file).read_text(), old, new))
    return Design(target, **{kind: copy})


def random_input(target, n, seed, masks=True):
    """The arguments of Recorder.record."""
    rng = random.Random(seed)
    parts = [rng.randbytes(n) for _ in range(4)]
    return (
        KeyLoad.split(target, *parts, rng.randbytes(SPLIT_BYTES), masks),
        rng.randbytes(32),
        rng.randbytes(n),
    )
