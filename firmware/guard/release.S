/* bool guard_release(uint32_t *to, uint32_t words)
 *
 * Copies the start of the drafts to the mailbox, as long as they agree and guard_doubt is zero.
 * The first draft vouches for each word, and the second supplies it. Each round derives both from a2 alone, and
 * the second only after the first. So wherever a fault enters the loop, the seal still compares two places. */
#include "soc_map.h"

#define VOUCH (IO_BASE - 0x100000000 + 4 * REG_VOUCH)(zero)

    .section .text.guard_release, "ax"
    .globl guard_release
    .type guard_release, @function
guard_release:
    li a2, GUARD_FIRST_DRAFT
    slli a1, a1, 2
    add a1, a1, a2
1:  lw a3, guard_doubt
    lw a4, 0(a2)
    xor a3, a3, a4
    sw a3, VOUCH
    li a5, GUARD_SECOND_DRAFT - GUARD_FIRST_DRAFT
    add a5, a5, a2
    lw a5, 0(a5)
    addi a2, a2, 4
    bne a3, a5, 2f
    sw a5, 0(a0)
    addi a0, a0, 4
    bltu a2, a1, 1b
    li a0, 1
    ret
2:  sw zero, VOUCH
    li a0, 0
    ret
    .size guard_release, . - guard_release
