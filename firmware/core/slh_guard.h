/* Signing with a countermeasure against faults. The signature is drafted in private memory, and reaches `sig`
 * only once it has passed the check. Each function returns false if it has detected a fault. */
#ifndef SLH_GUARD_H
#define SLH_GUARD_H

#include "slh.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SLH_ORDER_WORDS 4

typedef struct {
    /* Each pass has its own copy of the parameters and the key, so that one fault cannot mislead both. */
    slh_ctx *ctx[2];
    /* slh_draft_words each, out of the host's reach. They are wiped when a fault is detected. */
    uint32_t *draft[2];
    /* If not null: sets the hardware up afresh before each pass. */
    bool (*prepare)(slh_ctx *ctx);
    /* If not null: the platform's own check of what both passes share, such as the code. */
    bool (*intact)(void);
} slh_guard;

/* A signature, followed by the result of each of its parts: k FORS roots, the FORS key and d tree roots. */
uint32_t slh_draft_words(const slh_params *params);

/* Signs, then verifies. Most faults leave a signature valid, so this stops few. */
bool slh_sign_verified(const slh_guard *guard, uint32_t *sig, slh_message *message, const uint32_t *opt_rand);

/* Signs twice, and compares. With `order_seed`, SLH_ORDER_WORDS words that the attacker cannot predict, the
 * second pass takes the parts in a random order. */
bool slh_sign_twice(const slh_guard *guard, uint32_t *sig, slh_message *message, const uint32_t *opt_rand,
                    const uint32_t *order_seed);

/* One of those passes. Returns whether the top root is the key's. A shuffled pass cannot wait for its own
 * results, so it builds on those in the draft `earlier`: compare the two whole drafts afterwards. */
bool slh_sign_pass(slh_ctx *ctx, uint32_t *draft, const uint32_t *earlier, slh_message *message,
                   const uint32_t *opt_rand, const uint32_t *order_seed);

/* Compares `compared` words of two drafts, and if all agree copies the first `released`. Both are even. */
bool slh_release(uint32_t *sig, const uint32_t *first, const uint32_t *second, uint32_t compared,
                 uint32_t released);

#ifdef __cplusplus
}
#endif
#endif
