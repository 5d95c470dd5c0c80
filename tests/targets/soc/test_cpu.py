"""The RV32IMC core against QEMU, and `slhlab run`."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from targets.soc.random_programs import CODE_AT, DATA_AT, INSTRUCTIONS, generate
from targets.soc.sim_support import assemble

from slhlab.sim.tools import RISCV_GCC
from slhlab.targets.soc.execute import run_program
from slhlab.targets.soc.machine import Probes, Soc
from slhlab.targets.soc.program import Program

needs_qemu = pytest.mark.skipif(not shutil.which("qemu-riscv32"), reason="qemu-user is not installed")


def mnemonics(elf):
    objdump = RISCV_GCC.run("-print-prog-name=objdump").strip()
    listing = subprocess.check_output([objdump, "-d", "-M", "no-aliases", elf], text=True)
    return {int(at, 16): name for at, name in re.findall(r"^ +(\w+):\t[0-9a-f]+ +\t(\S+)", listing, re.M)}


def check_against_qemu(folder, seed):
    text, size = generate(seed)
    data = f"-Wl,-Tdata={DATA_AT:#x}"
    expected = subprocess.check_output(["qemu-riscv32", assemble(folder, text, data, "-DQEMU", at=CODE_AT)])
    # Stripped, since objdump takes seconds over the symbols.
    elf = assemble(folder, text, data, "-s", "-Wl,--section-start=.reset=0", at=CODE_AT)
    soc, probes = Soc("cpu"), Probes(pc=np.zeros(50_000, np.uint32))
    soc.load(Program.read(elf))
    soc.run(len(probes.pc), probes)
    assert soc.halt_cause().startswith("ebreak")
    assert len(expected) == size
    assert soc.read(DATA_AT, size) == expected
    names = mnemonics(elf)
    assert {names.get(pc) for pc in probes.pc.tolist()} >= set(INSTRUCTIONS)


@needs_qemu
@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_qemu(tmp_path, seed):
    check_against_qemu(tmp_path, seed)


@needs_qemu
@pytest.mark.long
def test_many_random_programs_agree_with_qemu(tmp_path):
    for seed in range(100, 300):
        check_against_qemu(tmp_path, seed)


@pytest.mark.parametrize("ending", [".option norvc\nebreak", "c.ebreak"])
def test_run_reports_a0_and_cycles(cli, tmp_path, ending):
    loop = "li a0, 0\nli a1, 100\n1: add a0, a0, a1\naddi a1, a1, -1\nbnez a1, 1b\n"
    result = cli("run", assemble(tmp_path, loop + ending), "--json").json
    assert result["a0"] == 5050
    # Two cycles fill the pipeline, and each of the 99 taken branches adds one.
    assert result["cycles"] == 2 + 2 + 300 + 99 + 1


@pytest.mark.parametrize("name", ["mul", "mulhsu", "div", "remu", "sra"])
def test_timing_does_not_depend_on_operands(tmp_path, name):
    def cycles(a, b):
        text = f".option norvc\nlui a0, {a}\naddi a1, x0, {b}\n{name} a0, a0, a1\nebreak"
        return run_program(assemble(tmp_path, text)).cycles

    assert cycles(0, 0) == cycles(0x80000, -1) == cycles(0x12345, 7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nop\n.half 0", "an illegal instruction at pc 0x2"),
        ("ecall", "an illegal instruction"),
        (".word 0x40001013", "an illegal instruction"),  # slli with the funct7 of srai
        ("lw a0, 2(x0)", "misaligned or unmapped"),
        ("li a0, 0x40000\nsw a0, 0(a0)", "misaligned or unmapped"),
        ("li a0, 0x40000\njr a0", "unmapped address at pc 0x40000"),
        ("1: j 1b", "hung at pc"),
    ],
)
def test_a_program_that_crashes_or_hangs_is_a_failure(cli, tmp_path, text, cause):
    cli("run", assemble(tmp_path, text), "--max-cycles", 1000).assert_error(3, cause)


def test_bad_programs_are_refused(cli, tmp_path):
    cli("run", assemble(tmp_path, "ebreak", at=0x80000000)).assert_error(2, "RAM ends at")
    cli("run", assemble(tmp_path, "ebreak", at=0x10000)).assert_error(2, "no code at address 0")
    cli("run", shutil.which("sh")).assert_error(2, "not a 32-bit RISC-V program")
    cli("run", tmp_path / "program.S").assert_error(2, "not a readable ELF file")
    cli("run", tmp_path / "absent.elf").assert_error(2, "No such file")
    elf = assemble(tmp_path, "ebreak")
    elf.write_bytes(elf.read_bytes()[:200])
    cli("run", elf).assert_error(2, str(elf))


def test_machines_can_be_freed_in_any_order(tmp_path):
    first, second = Soc("cpu"), Soc("cpu")
    del second, first
    assert run_program(assemble(tmp_path, "li a0, 7\nebreak")).a0 == 7
