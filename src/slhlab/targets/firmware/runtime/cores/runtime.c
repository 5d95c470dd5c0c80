/* What the lab adds to a user's sources on an instruction-set core. It calls their functions directly. */
#define WEAK __attribute__((weak))

/* The core does the work of this one. */
WEAK void slhlab_random(uint8_t *out, size_t length) {
    (void)out, (void)length;
}

/* The lab puts opt_rand here. */
uint8_t slhlab_opt_rand[SLHLAB_N];

/* Returns nothing, a count or a status, depending on whose header declares it: 0 suits them all. */
WEAK int randombytes(uint8_t *out, size_t length) {
    for (size_t i = 0; i < length; i++)
        out[i] = ((volatile uint8_t *)slhlab_opt_rand)[i % SLHLAB_N];
    return 0;
}
int PQCLEAN_randombytes(uint8_t *out, size_t length) __attribute__((weak, alias("randombytes")));

/* These end the run. The lab's message names the caller, and goes by which of them was called. */
#define HALTING(name)                                                                                        \
    WEAK void name(void) {                                                                                   \
        __builtin_trap();                                                                                    \
    }
HALTING(exit)
HALTING(_exit)
HALTING(abort)
HALTING(__assert_func)
HALTING(slhlab_out_of_heap)
