"""Random instructions, on our cores and on Unicorn or QEMU. Seeds are fixed."""

import ctypes
import random
import struct
import subprocess
from collections import Counter

import pytest
import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from slhlab.sim.cores import cpu
from slhlab.sim.cores.cpu import Cpu
from slhlab.sim.cores.elf import Elf, Segment
from slhlab.sim.cores.image import Image
from slhlab.sim.cores.models import ARM_GCC, CORES
from slhlab.sim.tools import RISCV_GCC

CODE, DATA, DATA_BYTES, EXIT, SLOT = 0x1000_0000, 0x2000_0000, 0x2000, 0x3000_0000, 16
N, Z, C, V, Q, GE = range(50, 56)
MODELS = {
    "cortex-m0": arm.UC_CPU_ARM_CORTEX_M0,
    "cortex-m3": arm.UC_CPU_ARM_CORTEX_M3,
    "cortex-m4": arm.UC_CPU_ARM_CORTEX_M4,
    "cortex-m33": arm.UC_CPU_ARM_CORTEX_M33,
}
ARM_REGISTERS = [*range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R12 + 1), arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR]
FLOATS = range(arm.UC_ARM_REG_S0, arm.UC_ARM_REG_S31 + 1)
EDGES = [0, 1, 31, 32, 33, 255, 0x7F, 0x80, 0x7FFF, 0x8000, 0x7FFFFFFF, 0x80000000, 0x80008000, 0xFFFFFFFF]

# Random words seldom hit the groups with many fixed bits, so most are drawn within one: its bits and mask.
THUMB_GROUPS = [
    *((bits, 0xFE000000) for bits in (0xE8000000, 0xEA000000, 0xF8000000)),
    *((bits, 0xF8008000) for bits in (0xF0000000, 0xF0008000)),
    (0xF3000000, 0xFF008020),
    (0xF8000000, 0xFE800FC0),
    (0xFA00F000, 0xFF00F000),
    (0xFA80F080, 0xFFC0F0C0),
    (0xFA91F081, 0xFFDFF0CF),
    (0xFB000000, 0xFF8000C0),
    (0xFB800000, 0xFF800000),
    (0xFB90F0F0, 0xFFD0F0F0),
    (0xFB800000, 0xFF9000F0),
    (0xE8C00F0F, 0xFFE00F0F),
    (0xE8D0F000, 0xFFF0FFE0),
    (0xEC000A00, 0xFE000EF0),
    (0xEC400A10, 0xFFE00ED0),
    (0xEE000A10, 0xFFC00E7F),
    (0xEEB00A00, 0xFFB00FB0),
    (0xEEB00A40, 0xFFBF0FD0),
    (0xF3EF8000, 0xFFFFF0FF),
    (0xF3808000, 0xFFF0F3FF),
]


def operand(rng, pointers):
    kind = rng.random()
    if kind < pointers:
        return DATA + DATA_BYTES // 2 + rng.choice([4, 4, 4, 1]) * rng.randrange(-64, 64)
    return rng.choice([rng.choice(EDGES), rng.randrange(64), rng.getrandbits(32), rng.getrandbits(32)])


def thumb(rng):
    if rng.random() < 0.3:
        return struct.pack("<H", rng.randrange(0xE800))
    bits, mask = rng.choice(THUMB_GROUPS)
    word = bits | rng.getrandbits(32) & ~mask
    return struct.pack("<HH", word >> 16, word & 0xFFFF)


def is_system(code):
    """Hints and interrupt masks, on which the two may differ: Unicorn sleeps, and knows privilege."""
    first, second = struct.unpack("<HH", code.ljust(4, b"\0"))
    return (
        first >> 8 in (0xBF, 0xB6)
        or first >> 4 in (0xF3A, 0xF3B)
        or (first >> 7 == 0x1E7 and second & 0x80FC > 0x8000)
    )


def thumb_case(rng, in_it_block):
    """One instruction, or an IT block of those that stay in line."""
    while is_system(code := thumb(rng)):
        pass
    if not in_it_block:
        return code, 1
    count, body = rng.randint(1, 3), b""
    for _ in range(count):
        wide = struct.pack("<HH", 0xEA00 | rng.getrandbits(9), rng.getrandbits(15) & ~0x808)
        body += rng.choice(
            [struct.pack("<H", rng.choice([rng.randrange(0x4400), rng.randrange(0x5000, 0xB000)])), wide]
        )
    mask = (rng.getrandbits(4) >> 4 - count | 1) << 4 - count
    return struct.pack("<H", 0xBF00 | rng.randrange(14) << 4 | mask) + body, count + 1


class Both:
    """Our core and Unicorn, with the same cases in their memory."""

    def __init__(self, name, cases, rng):
        code = b"".join(each.ljust(SLOT, b"\0") for each, _ in cases)
        code, self.data = code.ljust(-(-len(code) // 4096) * 4096, b"\0"), rng.randbytes(DATA_BYTES)
        segments = [Segment(CODE, len(code), code, False, True), Segment(DATA, DATA_BYTES, self.data)]
        self.ours = Cpu(Image(CORES[name], [*segments, Segment(EXIT, 4)], EXIT))
        self.is_arm, self.has_floats = name in MODELS, name in ("cortex-m4", "cortex-m33")
        if self.is_arm:
            self.theirs = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, MODELS[name])
        else:
            self.theirs = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        self.theirs.mem_map(CODE, len(code), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.theirs.mem_map(DATA, DATA_BYTES)
        self.theirs.mem_write(CODE, code)
        self.numbers = (
            dict(enumerate(ARM_REGISTERS))
            if self.is_arm
            else {i: riscv.UC_RISCV_REG_X0 + i for i in range(1, 32)}
        )
        self.numbers |= dict(enumerate(FLOATS, 16)) if self.has_floats else {}
        self._clean = self.theirs.context_save()

    def differences(self, rng, number, count):
        """Our core's stop, and what differs after both have run a case; None where Unicorn refuses it."""
        pc, registers, pointers = CODE + SLOT * number, self.ours.registers, rng.choice([0.1, 0.7])
        values = {i: operand(rng, pointers) for i in self.numbers}
        values |= {13: DATA + DATA_BYTES // 2} if self.is_arm else {}
        flags = rng.getrandbits(32) & (0xF80F0000 if self.has_floats else 0xF0000000)
        self.ours.restore()
        ctypes.memset(ctypes.byref(registers), 0, ctypes.sizeof(registers))
        registers.pc = pc
        for i, value in values.items():
            registers.r[i] = value
        registers.r[N : GE + 1] = [
            flags,
            ~flags >> 30 & 1,
            *(flags >> bit & 1 for bit in (29, 28, 27)),
            flags >> 16 & 15,
        ]
        stop = self.ours.run(count)

        self.theirs.context_restore(self._clean)
        self.theirs.mem_write(DATA, self.data)
        self.theirs.reg_write_batch([(self.numbers[i], value) for i, value in values.items()])
        if self.is_arm:
            self.theirs.reg_write(arm.UC_ARM_REG_XPSR_NZCVQG, flags)
        try:
            self.theirs.emu_start(pc + self.is_arm, 0 if count == 1 else registers.pc, count=count == 1)
        except unicorn.UcError:
            return stop, None
        found = dict(zip(self.numbers, self.theirs.reg_read_batch(list(self.numbers.values())), strict=True))
        mine = {i: registers.r[i] for i in found} | {
            "pc": registers.pc,
            "data": self.ours.read(DATA, DATA_BYTES),
        }
        found["pc"] = self.theirs.reg_read(arm.UC_ARM_REG_PC if self.is_arm else riscv.UC_RISCV_REG_PC)
        found["data"] = bytes(self.theirs.mem_read(DATA, DATA_BYTES))
        if self.is_arm:
            r = registers.r
            mine["flags"] = (
                r[N] & 1 << 31 | (not r[Z]) << 30 | r[C] << 29 | r[V] << 28 | r[Q] << 27 | r[GE] << 16
            )
            found["flags"] = self.theirs.reg_read(arm.UC_ARM_REG_XPSR) & 0xF80F0000
            mine[13], found[13] = mine[13] & ~3, found[13] & ~3  # a real one has no such bits
        return stop, [key for key in mine if mine[key] != found[key]]


def riscv_case(rng):
    if rng.random() < 0.35:
        return struct.pack("<H", rng.getrandbits(14) << 2 | rng.randrange(3)), 1
    opcode = rng.choice([0x03, 0x13, 0x13, 0x17, 0x23, 0x33, 0x33, 0x37, 0x63, 0x67, 0x6F])
    word = rng.getrandbits(25) << 7 | opcode
    if opcode == 0x33 or (opcode == 0x13 and word >> 12 & 3 == 1):  # Unicorn has no bit manipulation
        alternatives = [0x20] if word >> 12 & 7 in (0, 5) else []
        word = word & 0x1FFFFFF | rng.choice([0, *alternatives, *([1] if opcode == 0x33 else [])]) << 25
    return struct.pack("<I", word), 1


def lockstep(name, count, seed):
    """Count how the cases end, and list those in which the two differ."""
    rng, endings, wrong = random.Random(seed), Counter(), []
    blocks = name not in ("rv32", "cortex-m0")
    cases = [
        riscv_case(rng) if name == "rv32" else thumb_case(rng, blocks and i % 8 == 0) for i in range(count)
    ]
    both = Both(name, cases, rng)
    for number, (code, steps) in enumerate(cases):
        stop, differ = both.differences(rng, number, steps)
        in_code = CODE <= both.ours.registers.pc < CODE + SLOT * count
        ending = "refused" if stop & cpu.UNDEFINED else "crashed" if stop or not in_code else "ran"
        endings[ending] += 1
        # Exclusive accesses are left to the implementation where they name sp, or fail at a bad address.
        agreed = differ == [] or (differ is None and code[1] == 0xE8 and code[0] >> 4 in (4, 5, 12, 13))
        if (ending == "ran" and not agreed) or (stop & cpu.BAD_ADDRESS and steps == 1 and differ is not None):
            wrong.append((code.hex(), stop, differ))
    return endings, wrong


@pytest.mark.parametrize("count", [4000, pytest.param(200_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", CORES)
def test_random_instructions_do_what_unicorn_does(name, count):
    endings, wrong = lockstep(name, count, seed=count)
    assert wrong == []
    assert endings["ran"] > count / 6


@pytest.mark.parametrize("name", MODELS)
def test_what_the_assembler_takes_for_a_core_is_what_it_runs(name, tmp_path):
    """Unicorn runs much that a core lacks, so the assembler says what each has. Both ways are checked."""
    lines = """
        adcs r0, r1; adc.w r0, r1, r2, rrx; addw r0, sp, #4095; adr.w r0, . + 64; asrs.w r8, r1, r2;
        bfc r0, #3, #7; bfi r0, r1, #3, #7; cbz r0, . + 8; clrex; clz r0, r1; cmn.w r0, #0xab00; cpsid i;
        dmb; dsb; isb; it eq; lda r0, [r1]; ldab r0, [r1]; ldaex r0, [r1]; ldm r0!, {r1, r2};
        ldmdb r0, {r1, lr}; ldr.w r0, [r1, #-8]!; ldrd r0, r1, [r2], #8; ldrex r0, [r1, #8];
        ldrexb r0, [r1]; ldrsh.w r0, [r1, r2, lsl #1]; ldrt r0, [r1]; mla r0, r1, r2, r3;
        mls r0, r1, r2, r3; mov r8, r9; movt r0, #9; movw r0, #9; mrs r0, primask; mrs r0, apsr;
        msr primask, r0; msr basepri, r0; msr msplim, r0; mrs r0, msp; muls r0, r1; nop; nop.w;
        orn r0, r1, r2; pkhbt r0, r1, r2, lsl #3; pld [r0]; push.w {r4, r8}; qadd r0, r1, r2;
        qadd16 r0, r1, r2; qdsub r0, r1, r2; rbit r0, r1; rev r0, r1; rev16.w r8, r1; revsh r0, r1;
        sasx r0, r1, r2; sbfx r0, r1, #3, #7; sdiv r0, r1, r2; sel r0, r1, r2; sev; shsub8 r0, r1, r2;
        smlabt r0, r1, r2, r3; smladx r0, r1, r2, r3; smlal r0, r1, r2, r3; smlaltb r0, r1, r2, r3;
        smlald r0, r1, r2, r3; smlawt r0, r1, r2, r3; smlsd r0, r1, r2, r3; smlsldx r0, r1, r2, r3;
        smmlar r0, r1, r2, r3; smmls r0, r1, r2, r3; smmul r0, r1, r2; smuad r0, r1, r2;
        smull r0, r1, r2, r3; ssat r0, #8, r1, asr #3; ssat16 r0, #8, r1; stl r0, [r1];
        stlexh r0, r1, [r2]; strd r0, r1, [r2, #-8]!; strex r0, r1, [r2]; sxtab r0, r1, r2, ror #8;
        sxtb r0, r1; sxtb16 r0, r1; tbb [r0, r1]; tbh [pc, r1, lsl #1]; teq r0, r1; uadd8 r0, r1, r2;
        ubfx r0, r1, #3, #7; udiv r0, r1, r2; umaal r0, r1, r2, r3; umlal r0, r1, r2, r3;
        umull r0, r1, r2, r3; uqsax r0, r1, r2; usad8 r0, r1, r2; usat r0, #8, r1; usat16 r0, #8, r1;
        uxtah r0, r1, r2; uxth.w r8, r1, ror #16; wfi; yield; vmov s0, r0; vmov r0, s31; vmov s0, s1;
        vmov.f32 s0, #1.5; vmov s3, s4, r0, r1; vmov r0, r1, d15; vldr s0, [r0, #8]; vstr d1, [r0, #-8];
        vpush {d8-d15}; vldm r0!, {s0-s31}; vmrs r0, fpscr
    """
    lines = [line.strip() for line in lines.split(";")]

    def assemble(core, chosen):
        text = "".join(
            f".balign {SLOT}; {line}{'; moveq r0, r0' * line.startswith('it ')}\n" for line in chosen
        )
        (tmp_path / "a.s").write_text(f".syntax unified; .thumb\n{text}")
        flags = [f"-mcpu={core}", "-mfloat-abi=softfp", "-nostdlib", f"-Wl,-Ttext={CODE:#x},-e,0"]
        return subprocess.run(
            [ARM_GCC.path(), *flags, "a.s"], cwd=tmp_path, capture_output=True, text=True
        ).stderr

    lacking = {
        int(line.split(":")[1]) - 2 for line in assemble(name, lines).splitlines() if ": Error: " in line
    }
    assert assemble("cortex-m33", lines) == ""
    segments = Elf.read((tmp_path / "a.out").read_bytes(), "a.out").segments
    core, refused = Cpu(Image(CORES[name], [*segments, Segment(EXIT, 4)], EXIT)), set()
    for number in range(len(lines)):
        core.call(CODE + SLOT * number, (), {})
        refused |= {number} if core.run(1) & cpu.UNDEFINED else set()
    # The assembler takes the name of any system register.
    assert {lines[i] for i in refused ^ lacking} <= {"msr basepri, r0", "msr msplim, r0"}
    assert (len(refused) == 0) == (name == "cortex-m33")


UNARY = """clz ctz cpop sext.b sext.h zext.h orc.b rev8 brev8 zip unzip
    sha256sig0 sha256sig1 sha256sum0 sha256sum1"""
BINARY = """sh1add sh2add sh3add andn orn xnor min minu max maxu rol ror clmul clmulh clmulr bclr bext binv
    bset pack packh sha512sig0h sha512sig0l sha512sig1h sha512sig1l sha512sum0r sha512sum1r"""
WITH_A_CONSTANT = "rori bclri bexti binvi bseti"


def test_bit_manipulation_does_what_qemu_does(tmp_path):
    rng, lines = random.Random(1), []
    for name in f"{UNARY} {BINARY} {WITH_A_CONSTANT}".split() * 60:
        last = "" if name in UNARY.split() else ", a2" if name in BINARY.split() else f", {rng.randrange(32)}"
        lines.append(f"li a1, {operand(rng, 0)}; li a2, {operand(rng, 0)}; {name} a3, a1{last}")
    body = "".join(f"{line}; sw a3, (a0); addi a0, a0, 4\n" for line in lines)
    (tmp_path / "a.s").write_text(
        f".globl _start, all\nall: la a0, out\n{body}ret\n"
        f"_start: call all; li a0, 1; la a1, out; li a2, {4 * len(lines)}; li a7, 64; ecall\n"
        f"li a0, 0; li a7, 93; ecall\n.bss\nout: .zero {4 * len(lines)}\n"
    )
    RISCV_GCC.run(CORES["rv32"].flag, "-mabi=ilp32", "-nostdlib", "-Wl,--no-relax", "a.s", cwd=tmp_path)
    qemu = ["qemu-riscv32", "-cpu", "rv32,zba=on,zbb=on,zbc=on,zbs=on,zbkb=on,zknh=on", "a.out"]
    right = subprocess.run(qemu, cwd=tmp_path, capture_output=True, check=True).stdout

    elf = Elf.read((tmp_path / "a.out").read_bytes(), "a.out")
    core = Cpu(Image(CORES["rv32"], [*elf.segments, Segment(EXIT, 4)], EXIT))
    core.call(elf.address("all"), (), {})
    assert core.run(1 << 20) == cpu.RETURNED
    found = core.read(elf.address("out"), 4 * len(lines))
    assert len(right) == len(found)
    assert [line for i, line in enumerate(lines) if found[4 * i :][:4] != right[4 * i :][:4]] == []
