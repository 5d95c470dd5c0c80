#include "guard.h"

#include "request.h"
#include "self_test.h"
#include "slh_guard.h"
#include "soc.h"
#include "target.h"

#define FIRST ((uint32_t *)GUARD_FIRST_DRAFT)
#define SECOND ((uint32_t *)GUARD_SECOND_DRAFT)

extern const uint8_t __image_end[];

bool guard_release(uint32_t *to, uint32_t words);

/* While this is not zero, the seal refuses all that guard_release offers. So a jump past the checks fails. */
volatile uint32_t guard_doubt;

static slh_ctx checker;

void guard_start(void) {
    guard_doubt = ~0u;
    soc_vouch(0);
    self_test_start();
}

/* The public part is read a second time: with another a or k, a key would sign another FORS key. */
void guard_adopt(const slh_ctx *signer) {
    checker = *signer;
    request_public_key(&checker);
    slh_wipe(MAILBOX(SK_SEED), SECRET_BYTES); /* again, in case a fault has spared a word */
}

static bool has_room(const slh_params *p) {
    return 4 * slh_draft_words(p) <= GUARD_DRAFT_BYTES && (uintptr_t)__image_end <= GUARD_FIRST_DRAFT;
}

/* Moves the stack down by more than a pass takes, so that no bit of it serves both passes. */
#define ON_FRESH_STACK(call)                                                                                 \
    do {                                                                                                     \
        uint8_t gap[0x1400];                                                                                 \
        call;                                                                                                \
        __asm__ volatile("" : : "r"(gap) : "memory");                                                        \
    } while (0)

__attribute__((noinline)) static void second_keygen(void) {
    target_select(&checker);
    ON_FRESH_STACK(slh_keygen(&checker));
    slh_copy(SECOND, checker.pk_root, checker.params.words);
}

uint32_t guard_keygen(slh_ctx *signer) {
    if (!has_room(&signer->params))
        return STATUS_BAD_PARAMS;
    slh_keygen(signer);
    slh_copy(FIRST, signer->pk_root, signer->params.words);
    second_keygen();
    guard_doubt = self_test_code() | self_test_hardware();
    bool released = guard_release(MAILBOX(PK_ROOT), checker.params.words);
    guard_doubt = ~0u;
    return released ? STATUS_OK : STATUS_FAULT;
}

#ifdef GUARD_VERIFY

static bool code_intact(void) {
    return !self_test_code();
}

static uint32_t sign(slh_ctx *signer) {
    const slh_guard guard = {{signer, &checker}, {FIRST, SECOND}, target_select, code_intact};
    bool released = slh_sign_verified(&guard, MAILBOX(SIGNATURE), &request_message, MAILBOX(OPT_RAND));
    return released ? STATUS_OK : STATUS_FAULT;
}

#else

__attribute__((noinline)) static bool second_pass(const uint32_t *order_seed) {
    bool sound;
    target_select(&checker);
    ON_FRESH_STACK(
        sound = slh_sign_pass(&checker, SECOND, FIRST, &request_message, MAILBOX(OPT_RAND), order_seed));
    return sound;
}

/* The second of two comparisons. It takes nothing from its caller, so no jump can mislead both. */
__attribute__((noipa)) static bool release(void) {
    const slh_params *p = &checker.params;
    return slh_release(MAILBOX(SIGNATURE), FIRST, SECOND, slh_draft_words(p), 0) && !guard_doubt &&
           guard_release(MAILBOX(SIGNATURE), p->sig_bytes / 4);
}

/* Every test always runs, so that the time taken does not tell where a fault struck. */
static uint32_t sign_twice(slh_ctx *signer, const uint32_t *order_seed) {
    const slh_params *p = &signer->params;
    uint32_t doubt = !slh_sign_pass(signer, FIRST, NULL, &request_message, MAILBOX(OPT_RAND), NULL);
    doubt |= !second_pass(order_seed);
    /* A lasting fault misleads both passes. If it changes what they reveal, the signature is invalid. */
    doubt |= !slh_verify(&checker, FIRST, p->sig_bytes, &request_message);
    doubt |= self_test_code();
    doubt |= self_test_hardware();

    /* The seal compares only the signatures. Those agree if `shuffled` has signed a wrong result twice. */
    uint32_t words = slh_draft_words(p);
    for (uint32_t i = p->sig_bytes / 4; i < words; i++)
        doubt |= FIRST[i] ^ SECOND[i];
    guard_doubt = doubt;
    bool released = release();
    guard_doubt = ~0u;
    if (released)
        return STATUS_OK;
    /* A faulty draft is as dangerous later as it is now. */
    slh_wipe(FIRST, 4 * words);
    slh_wipe(SECOND, 4 * words);
    return STATUS_FAULT;
}

static uint32_t sign(slh_ctx *signer) {
#ifdef GUARD_SHUFFLED
    uint32_t seed[SLH_ORDER_WORDS];
    slh_copy(seed, MAILBOX(MASK_SEED), SLH_ORDER_WORDS);
    slh_wipe(MAILBOX(MASK_SEED), sizeof seed);
    return seed[0] | seed[1] | seed[2] | seed[3] ? sign_twice(signer, seed) : STATUS_NO_SEED;
#else
    return sign_twice(signer, NULL);
#endif
}

#endif

uint32_t guard_sign(slh_ctx *signer) {
    if (!has_room(&signer->params))
        return STATUS_BAD_PARAMS;
    *MAILBOX(SIGNATURE_BYTES) = 0;
    uint32_t status = sign(signer);
    if (status == STATUS_OK) {
        soc_vouch(signer->params.sig_bytes);
        *MAILBOX(SIGNATURE_BYTES) = checker.params.sig_bytes;
    }
    return status;
}
