/* The command loop around a user's signer, and the randomness that it may ask for. */
#include "soc.h"

typedef void constructor(void);
extern constructor *__init_array_start[], *__init_array_end[];

/* Returns nothing, a count or a status, depending on whose header declares it: 0 suits them all. */
__attribute__((weak)) int randombytes(uint8_t *out, size_t length) {
    for (size_t i = 0; i < length; i++)
        out[i] = ((const uint8_t *)MAILBOX(OPT_RAND))[i % SLHLAB_N];
    return 0;
}
int PQCLEAN_randombytes(uint8_t *out, size_t length) __attribute__((weak, alias("randombytes")));

static uint32_t rotate(uint32_t x, int distance) {
    return x << distance | x >> (32 - distance);
}

/* Blackman and Vigna's xoshiro128++. A state of zeros gives zeros, which is how masks are switched off. */
void slhlab_random(uint8_t *out, size_t length) {
    uint32_t *s = MAILBOX(MASK_SEED), word = 0;
    for (size_t i = 0; i < length; i++, word >>= 8) {
        if (i % 4 == 0) {
            uint32_t shifted = s[1] << 9;
            word = rotate(s[0] + s[3], 7) + s[0];
            s[2] ^= s[0], s[3] ^= s[1], s[1] ^= s[2], s[0] ^= s[3];
            s[2] ^= shifted, s[3] = rotate(s[3], 11);
        }
        out[i] = (uint8_t)word;
    }
}

/* The rest of the key is put behind SK.seed, which stays where it is, so that the lab does not leak it. */
static __attribute__((noinline)) void load_key(void) {
    uint32_t *to = MAILBOX(SK_SEED) + SLHLAB_N / 4;
    const uint32_t *parts[] = {MAILBOX(SK_PRF), MAILBOX(PK_SEED), MAILBOX(PK_ROOT)};
    for (int part = 0; part < 3; part++)
        for (int i = 0; i < SLHLAB_N / 4; i++)
            *to++ = parts[part][i];
    soc_scrub_registers();
    slhlab_load_key((const uint8_t *)MAILBOX(SK_SEED), SLHLAB_N);
    soc_scrub_registers();
    (void)*(volatile uint32_t *)MAILBOX(COMMAND); /* the RAM's output register may hold a word of the key */
}

void slhlab_main(void) {
    for (constructor **each = __init_array_start; each != __init_array_end; each++)
        (*each)();
    for (;;) {
        soc_wait();
        if (*MAILBOX(COMMAND) == COMMAND_LOAD_KEY) {
            load_key();
            soc_answer(STATUS_OK);
            continue;
        }
        size_t length = slhlab_sign((uint8_t *)MAILBOX(SIGNATURE), (const uint8_t *)MAILBOX(MESSAGE),
                                    *MAILBOX(MESSAGE_BYTES), (const uint8_t *)MAILBOX(OPT_RAND));
        *MAILBOX(SIGNATURE_BYTES) = length;
        soc_answer(length ? STATUS_OK : STATUS_FAULT);
    }
}
