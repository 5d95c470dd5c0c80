#include "slh_guard.h"

#include "slh_parts.h"

/* h - h' is at most 64, so d is at most 65. */
#define MAX_PARTS (SLH_MAX_K + 1 + 65)

/* Hides a value from the compiler, which would otherwise drop a check that it can prove redundant. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

static uint32_t count_parts(const slh_params *p) {
    return p->k + 1 + p->d;
}

uint32_t slh_draft_words(const slh_params *p) {
    return p->sig_bytes / 4 + count_parts(p) * p->words;
}

/* Marsaglia's xorshift128. The order is never shown, so it only has to be uniform and freshly seeded. */
static uint32_t next_random(uint32_t *state) {
    uint32_t mixed = state[0] ^ state[0] << 11;
    state[0] = state[1], state[1] = state[2], state[2] = state[3];
    return state[3] ^= state[3] >> 19 ^ mixed ^ mixed >> 8;
}

static void shuffle(uint8_t *order, uint32_t count, const uint32_t *seed) {
    uint32_t state[SLH_ORDER_WORDS];
    slh_copy(state, seed, SLH_ORDER_WORDS);
    for (; count > 1; count--) {
        uint32_t other = next_random(state) % count;
        uint8_t last = order[count - 1];
        order[count - 1] = order[other];
        order[other] = last;
    }
}

/* One FORS tree, the FORS key or one layer. It reads the results of earlier parts from `inputs`, and adds
 * its own to `results`. */
static void sign_part(slh_ctx *ctx, uint32_t *draft, uint32_t *results, const uint32_t *inputs,
                      const uint32_t *digest, slh_position at, uint32_t part) {
    const slh_params *p = &ctx->params;
    uint32_t *result = results + part * p->words, *sig = draft + p->words;
    if (part < p->k) {
        sig += part * (1 + p->a) * p->words;
        slh_fors_tree(ctx, result, sig, &at, part, slh_fors_digit(p, digest, part));
    } else if (part == p->k) {
        slh_fors_public_key(ctx, result, inputs, &at);
    } else {
        uint8_t digits[SLH_MAX_LEN];
        while (at.layer < part - p->k - 1)
            slh_next_position(p, &at);
        sig += (p->k * (1 + p->a) + at.layer * (p->len + p->hp)) * p->words;
        slh_wots_digits(p, digits, inputs + (part - 1) * p->words);
        slh_xmss_tree(ctx, result, sig, &at, digits);
    }
}

bool slh_sign_pass(slh_ctx *ctx, uint32_t *draft, const uint32_t *earlier, slh_message *message,
                   const uint32_t *opt_rand, const uint32_t *order_seed) {
    const slh_params *p = &ctx->params;
    uint32_t digest[SLH_MAX_DIGEST / 4], parts = count_parts(p), difference = 0;
    uint8_t order[MAX_PARTS];
    for (uint32_t i = 0; i < parts; i++)
        order[i] = (uint8_t)i;
    if (order_seed)
        shuffle(order, parts, order_seed);

    SLH_ANNOUNCE(PRF_MSG);
    ctx->backend->prf_msg(ctx, draft, opt_rand, message);
    SLH_ANNOUNCE(END);
    SLH_ANNOUNCE(H_MSG);
    ctx->backend->h_msg(ctx, digest, draft, message);
    SLH_ANNOUNCE(END);
    ctx->backend->begin(ctx);
    slh_position first = slh_first_position(p, digest);
    /* One flipped bit can point into memory that the host reads. If a single pointer served for both, a key
     * would then sign whatever lay there, and write that signature there too. */
    uint32_t *results = draft + p->sig_bytes / 4;
    OPAQUE(results);
    for (uint32_t i = 0; i < parts; i++)
        sign_part(ctx, draft, results, order_seed ? earlier + p->sig_bytes / 4 : results, digest, first,
                  order[i]);

    const uint32_t *root = results + (parts - 1) * p->words;
    for (uint32_t i = 0; i < p->words; i++)
        difference |= root[i] ^ ctx->pk_root[i];
    return difference == 0;
}

/* The copy compares each word again. So a fault that passes the first decision still releases no wrong word,
 * and one that moves a pointer releases nothing from elsewhere in memory. */
__attribute__((noinline)) bool slh_release(uint32_t *sig, const uint32_t *first, const uint32_t *second,
                                           uint32_t compared, uint32_t released) {
    const volatile uint32_t *a = first, *b = second;
    uint32_t difference = 0;
    for (const uint32_t *end = first + compared; a < end; a += 2, b += 2)
        difference |= (a[0] ^ b[0]) | (a[1] ^ b[1]);
    if (difference)
        return false;
    a = first, b = second;
    OPAQUE(a);
    OPAQUE(b);
    for (uint32_t *end = sig + released; sig < end; sig += 2, a += 2, b += 2) {
        uint32_t low = a[0], high = a[1], other_low = b[0], other_high = b[1];
        if (low != other_low || high != other_high)
            return false;
        /* Even if that branch is passed, a faulty word does not come out whole. */
        OPAQUE(other_low);
        OPAQUE(other_high);
        sig[0] = low & other_low;
        sig[1] = high & other_high;
    }
    return true;
}

static slh_ctx *prepared(const slh_guard *guard, uint32_t pass) {
    if (guard->prepare)
        guard->prepare(guard->ctx[pass]);
    return guard->ctx[pass];
}

static bool finish(const slh_guard *guard, bool sound, uint32_t *sig, uint32_t other, uint32_t compared) {
    const slh_params *p = &guard->ctx[0]->params;
    if (sound && (!guard->intact || guard->intact()) &&
        slh_release(sig, guard->draft[0], guard->draft[other], compared, p->sig_bytes / 4))
        return true;
    /* A faulty draft is as dangerous later as it is now. */
    slh_wipe(guard->draft[0], 4 * slh_draft_words(p));
    slh_wipe(guard->draft[other], 4 * slh_draft_words(p));
    return false;
}

bool slh_sign_verified(const slh_guard *guard, uint32_t *sig, slh_message *message,
                       const uint32_t *opt_rand) {
    slh_sign(prepared(guard, 0), guard->draft[0], message, opt_rand);
    bool valid = slh_verify(prepared(guard, 1), guard->draft[0], guard->ctx[0]->params.sig_bytes, message);
    return finish(guard, valid, sig, 0, 0);
}

bool slh_sign_twice(const slh_guard *guard, uint32_t *sig, slh_message *message, const uint32_t *opt_rand,
                    const uint32_t *order_seed) {
    /* Both passes always run, so that the time taken does not tell where a fault struck. */
    bool sound = slh_sign_pass(prepared(guard, 0), guard->draft[0], NULL, message, opt_rand, NULL);
    sound &=
        slh_sign_pass(prepared(guard, 1), guard->draft[1], guard->draft[0], message, opt_rand, order_seed);
    return finish(guard, sound, sig, 1, slh_draft_words(&guard->ctx[1]->params));
}
