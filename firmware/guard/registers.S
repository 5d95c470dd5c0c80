/* void guard_test_registers(void)
 *
 * Inverts each register, and back. A bit that does not follow is stuck. The core then halts, since it could not
 * be trusted to refuse the signature. */
.macro test register, spare
    not \spare, \register
    not \register, \register
    nop /* so that the value comes from the register file, and not from the bypass */
    bne \register, \spare, stuck
    not \register, \register
.endm

    .section .text.guard_test_registers, "ax"
    .globl guard_test_registers
    .type guard_test_registers, @function
guard_test_registers:
    .irp r, ra, sp, gp, tp, t0, t1, t2, t3, t4, t5, t6, a1, a2, a3, a4, a5, a6, a7
    test \r, a0
    .endr
    .irp r, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
    test \r, a0
    .endr
    test a0, a1
    ret
stuck:
    ebreak
    .size guard_test_registers, . - guard_test_registers
