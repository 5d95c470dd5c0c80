/* Reset. A simulated RAM starts at zero, so .bss needs no clearing. */
    .section .text.start, "ax"
    .globl _start
_start:
    la sp, __stack_top
    la tp, __tls_base
    j slhlab_main

/* Ends the run. The lab's message names the caller, and goes by which of these was called. */
.macro halting name
    .section .text.\name, "ax"
    .weak \name
    .type \name, @function
\name:
    ebreak
    .size \name, . - \name
.endm
    halting exit
    halting _exit
    halting abort
    halting __assert_func
    halting slhlab_out_of_heap
