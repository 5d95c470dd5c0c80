"""The cores that the lab has, and how code is compiled for each."""

from collections.abc import Sequence
from dataclasses import dataclass

from slhlab.sim.tools import RISCV_GCC, Tool

ARM_GCC = Tool("arm-none-eabi-gcc", "gcc-arm-none-eabi", "SLHLAB_ARM_GCC", "Cortex-M firmware")


@dataclass(frozen=True)
class Architecture:
    """What all cores of one instruction set share.

    Attributes:
        machine: Its name in an ELF header.
        registers: The names of those that the leakage model sees. `sp`, `ra` and `a0` are places among them.
        code_bit: Is added to the address of a function or of a return.
        abi: The flags that every compilation gets.
        library: The flags that add a C library, and `library_package` its name on Debian.
    """

    title: str
    machine: str
    compiler: Tool
    registers: Sequence[str]
    sp: int
    ra: int
    a0: int
    code_bit: int
    abi: Sequence[str]
    library: Sequence[str]
    library_package: str


ARM = Architecture(
    "Arm",
    "EM_ARM",
    ARM_GCC,
    (*(f"r{i}" for i in range(13)), "sp", "lr", "pc", *(f"s{i}" for i in range(32))),
    sp=13,
    ra=14,
    a0=0,
    code_bit=1,
    abi=("-mthumb", "-mfloat-abi=softfp"),
    library=("--specs=nano.specs", "--specs=nosys.specs"),
    library_package="libnewlib-arm-none-eabi",
)
RISCV = Architecture(
    "RISC-V",
    "EM_RISCV",
    RISCV_GCC,
    (
        *("zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
        *(f"a{i}" for i in range(8)),
        *(f"s{i}" for i in range(2, 12)),
        *(f"t{i}" for i in range(3, 7)),
    ),
    sp=2,
    ra=1,
    a0=10,
    code_bit=0,
    abi=("-mabi=ilp32",),
    library=("--specs=picolibc.specs",),
    library_package="picolibc-riscv64-unknown-elf",
)


@dataclass(frozen=True)
class Core:
    """`number` is its place in the enum of native/op.h, and `flag` selects it in the compiler.

    Attributes:
        varying: The instructions whose time follows their operands.
    """

    name: str
    number: int
    architecture: Architecture
    flag: str
    instructions: str
    varying: str


_MOVES = "with DSP instructions and floating-point moves, loads and stores"
_RV32 = "-march=rv32imc_zicsr_zba_zbb_zbc_zbs_zbkb_zknh"
CORES = {
    core.name: core
    for core in (
        Core("rv32", 0, RISCV, _RV32, "RV32IMC with Zicsr, Zba, Zbb, Zbc, Zbs, Zbkb and Zknh", "divisions"),
        Core("cortex-m0", 1, ARM, "-mcpu=cortex-m0", "ARMv6-M", "none"),
        Core("cortex-m3", 2, ARM, "-mcpu=cortex-m3", "ARMv7-M", "divisions and long multiplications"),
        Core("cortex-m4", 3, ARM, "-mcpu=cortex-m4", f"ARMv7E-M {_MOVES}", "divisions"),
        Core("cortex-m33", 4, ARM, "-mcpu=cortex-m33", f"ARMv8-M Mainline {_MOVES}", "divisions"),
    )
}
