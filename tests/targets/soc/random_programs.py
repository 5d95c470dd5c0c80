"""Seeded random RV32IMC programs that run unchanged on our core and under QEMU's Linux emulation."""

import random

REGISTER = ["add", "sub", "sll", "slt", "sltu", "xor", "srl", "sra", "or", "and"]
MULDIV = ["mul", "mulh", "mulhsu", "mulhu", "div", "divu", "rem", "remu"]
IMMEDIATE = ["addi", "slti", "sltiu", "xori", "ori", "andi"]
SHIFT = ["slli", "srli", "srai"]
MEMORY = {"lb": 1, "lbu": 1, "lh": 2, "lhu": 2, "lw": 4, "sb": 1, "sh": 2, "sw": 4}
BRANCH = ["beq", "bne", "blt", "bge", "bltu", "bgeu"]
COMPRESSED = (
    "addi4spn lw sw addi jal li addi16sp lui srli srai andi sub xor or and j beqz bnez "
    "slli lwsp jr mv jalr add swsp"
)
INSTRUCTIONS = [
    *(*REGISTER, *MULDIV, *IMMEDIATE, *SHIFT, *MEMORY, *BRANCH),
    *("lui", "auipc", "jal", "jalr", "fence"),
    *(f"c.{name}" for name in COMPRESSED.split()),
]
EDGES = [0, 1, 2, 31, 32, 0x7F, 0x80, 0x7FFF, 0x8000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF]

# sp points at the middle of the scratch memory, and gp at the log of results.
FREE = [1, *range(4, 32)]
SCRATCH_BYTES = 4096
CODE_AT, DATA_AT = 0x10000, 0x30000


def _statement(name, rng):
    """The lines that exercise one instruction, and the register that receives its result."""
    pool = rng.choice([FREE, [8, 9, 10]])  # a small pool makes hazards common
    rd, rs1, rs2 = (f"x{rng.choice([*pool, 0] if name[:2] != 'c.' else pool)}" for _ in range(3))
    p, q = (f"x{rng.randrange(8, 16)}" for _ in range(2))
    imm6, imm12, shift = (
        rng.choice([i for i in range(-32, 32) if i]),
        rng.randrange(-2048, 2048),
        rng.randrange(1, 32),
    )

    def jump(lines, reach):
        """Forwards or backwards, over a gap of illegal instructions."""
        gap = f".skip {2 * rng.randrange(rng.choice([8, reach // 2 - 16]))}"
        mark = "addi x31, x31, 1"
        if rng.random() < 0.5:
            return [*(line.replace("@", "1f") for line in lines), mark, "j 1f", gap, "1:"]
        return ["j 2f", "1: j 3f", gap, "2:", *(line.replace("@", "1b") for line in lines), mark, "3:"]

    def compressed(text):
        return [".option rvc", f"{name} {text}", ".option norvc"]

    if name in REGISTER + MULDIV:
        return [f"{name} {rd}, {rs1}, {rs2}"], rd
    if name in IMMEDIATE + SHIFT:
        return [f"{name} {rd}, {rs1}, {imm12 if name in IMMEDIATE else rng.randrange(32)}"], rd
    if name in MEMORY:
        return [f"{name} {rd}, {imm12 & -MEMORY[name]}(sp)"], rd
    if name in BRANCH:
        return jump([f"{name} {rs1}, {rs2}, @"], rng.choice([64, 64, 4096])), "x31"
    match name:
        case "lui" | "auipc":
            return [f"{name} {rd}, {rng.randrange(1 << 20)}"], rd
        case "fence":
            return ["fence"], "x0"
        case "jal":
            return jump([f"jal {rd}, @"], 8192), rd
        case "jalr":  # with bit 0 of the target set half of the time
            return jump([f"la {p}, @ - ({imm12}) + {rng.randrange(2)}", f"jalr {rd}, {imm12}({p})"], 64), rd
        case "c.jr" | "c.jalr":
            return jump([f"la {rd}, @", *compressed(rd)], 64), "x1"
        case "c.j" | "c.jal":
            return jump(compressed("@"), 2048), "x1"
        case "c.beqz" | "c.bnez":
            return jump([f"andi {p}, {p}, 1", *compressed(f"{p}, @")], 256), "x31"
        case "c.addi4spn":
            return compressed(f"{p}, sp, {4 * rng.randrange(1, 256)}"), p
        case "c.addi16sp":
            return [*compressed(f"sp, {16 * imm6}"), f"mv {rd}, sp", f"addi sp, sp, {-16 * imm6}"], rd
        case "c.lw" | "c.sw":
            return [f"addi {q}, sp, {4 * imm6}", *compressed(f"{p}, {4 * rng.randrange(32)}({q})")], p
        case "c.lwsp" | "c.swsp":
            return compressed(f"{rd}, {4 * rng.randrange(64)}(sp)"), rd
        case "c.addi" | "c.li":
            return compressed(f"{rd}, {imm6}"), rd
        case "c.lui":
            return compressed(f"{rd}, {imm6 & 0xFFFFF}"), rd
        case "c.slli":
            return compressed(f"{rd}, {shift}"), rd
        case "c.srli" | "c.srai" | "c.andi":
            return compressed(f"{p}, {imm6 if name == 'c.andi' else shift}"), p
        case "c.mv" | "c.add":
            return compressed(f"{rd}, {rs1}"), rd
    return compressed(f"{p}, {q}"), p


def generate(seed, rounds=12):
    """Assembly text, and how many bytes at DATA_AT hold its results. -DQEMU makes it print them."""
    rng = random.Random(seed)

    def load(register):
        return f"li x{register}, {rng.choice([rng.choice(EDGES), rng.getrandbits(32)])}"

    lines = [f"li sp, {DATA_AT + SCRATCH_BYTES // 2}", f"li gp, {DATA_AT + SCRATCH_BYTES}", *map(load, FREE)]
    logged = []

    def log(register):
        logged.append(register)
        lines.extend([f"sw {register}, 0(gp)", "addi gp, gp, 4"])

    for name in rng.sample(INSTRUCTIONS * rounds, len(INSTRUCTIONS) * rounds):
        if rng.random() < 0.5:
            lines += [load(rng.choice([8, 9, 10])), load(rng.choice(FREE))]
        statement, result = _statement(name, rng)
        lines += statement
        if rng.random() < 0.7:
            log(result)
    for name in MULDIV:
        for _ in range(24):
            lines += [
                f"li x8, {rng.choice(EDGES[:2] + EDGES[-4:])}",
                f"li x9, {rng.choice(EDGES[:2] + EDGES[-4:])}",
            ]
            lines.append(f"{name} x10, x8, x9")
            log("x10")
    for register in range(32):
        log(f"x{register}")

    size = SCRATCH_BYTES + 4 * len(logged)
    text = [
        *(".option norvc", ".option norelax", "#ifndef QEMU", '.section .reset, "ax"', "j _start", "#endif"),
        *(".text", ".globl _start", "_start:", *lines),
        *("#ifdef QEMU", "li a0, 1", f"li a1, {DATA_AT}", f"li a2, {size}", "li a7, 64", "ecall"),
        *("li a0, 0", "li a7, 93", "ecall", "#endif", "ebreak"),
        *(".data", *(f".word {rng.getrandbits(32)}" for _ in range(SCRATCH_BYTES // 4)), f".skip {size}"),
        ".option rvc",  # the last setting decides what objdump decodes
    ]
    return "\n".join(text) + "\n", size
