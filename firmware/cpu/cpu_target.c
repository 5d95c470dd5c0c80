/* The `cpu` target: all hashing in software, and the key in RAM. */
#include "slh_soft.h"
#include "soc.h"
#include "target.h"

bool target_select(slh_ctx *ctx) {
    static slh_soft_state state;
    ctx->backend = &slh_soft_backend;
    ctx->state = &state;
    return true;
}

bool target_load_secrets(slh_ctx *ctx) {
    slh_copy(ctx->sk_seed, MAILBOX(SK_SEED), SLH_MAX_WORDS);
    slh_copy(ctx->sk_prf, MAILBOX(SK_PRF), SLH_MAX_WORDS);
    return true;
}

SOC_LATE void target_erase(void) {}
