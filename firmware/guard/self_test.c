#include "self_test.h"

#include "slh_stream.h"
#include "target.h"

/* The first word of the last hash in self_test_hardware. tests/faults/test_seal.py derives it. */
#define KNOWN_ANSWER 0x1a61c8cbu

#define ROUNDS 16

extern const volatile uint32_t _start[], __bss_start[];

void guard_test_registers(void);

static uint32_t first_sum;

/* Any one flip changes the sum. */
static uint32_t sum_code(void) {
    const volatile uint32_t *word = _start;
    uint32_t sum = 0, words = (uint32_t)(__bss_start - _start);
    for (uint32_t steps = words / 8; steps; steps--, word += 8)
        sum += word[0] + word[1] + word[2] + word[3] + word[4] + word[5] + word[6] + word[7];
    for (words %= 8; words; words--)
        sum += *word++;
    return sum;
}

void self_test_start(void) {
    first_sum = sum_code();
}

uint32_t self_test_code(void) {
    return sum_code() ^ first_sum;
}

/* Comparing the top root with PK.root tests the hash functions thousands of times, but at the same few
 * addresses, and only n bytes of their output. The message hashes use more. So this sets and clears every bit
 * of a long output and of an address. Its first input comes from the multiplier. */
uint32_t self_test_hardware(void) {
    static const slh_adrs addresses[] = {{0xff, ~0u, ~0u, SLH_FORS_ROOTS, 0xffffff, 0xff, ~0u},
                                         {0, 0, 0, SLH_FORS_TREE, 0, 0, 0}};
    guard_test_registers();

    slh_ctx ctx;
    ctx.params = (slh_params){.family = SLH_SHAKE, .n = 16, .words = 4};
    target_select(&ctx);
    uint32_t value[16];
    volatile uint32_t power = 0x9e3779b9;
    for (uint32_t i = 0; i < 16; i++)
        value[i] = power *= power;

    for (uint32_t round = 0; round < ROUNDS; round++)
        for (slh_hash hash = SLH_SHAKE256; hash <= SLH_SHA512; hash++) {
            slh_stream stream;
            slh_stream_open(&stream, &ctx, hash);
            slh_stream_absorb(&stream, value, sizeof value);
            slh_stream_finish(&stream, value, hash == SLH_SHA256 ? 8 : 16);
        }

    for (uint32_t i = 0; i < 4; i++) /* so that every word of the last output counts */
        ctx.pk_seed[i] = value[4 + i] ^ value[8 + i] ^ value[12 + i];
    ctx.backend->begin(&ctx);
    for (uint32_t i = 0; i < 2; i++)
        ctx.backend->hash(&ctx, value, &addresses[i], value, 1);
    return value[0] ^ KNOWN_ANSWER;
}
