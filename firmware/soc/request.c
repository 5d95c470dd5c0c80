#include "request.h"

#include "soc.h"
#include "target.h"

bool request_public_key(slh_ctx *ctx) {
    const uint32_t *given = MAILBOX(PARAMS);
    slh_params *p = &ctx->params;
    p->family = given[0];
    p->n = given[1];
    p->h = given[2];
    p->d = given[3];
    p->a = given[4];
    p->k = given[5];
    if (!slh_params_init(p) || p->family == SLH_KUPYNA || p->sig_bytes > LIMIT_SIGNATURE)
        return false;
    slh_copy(ctx->pk_seed, MAILBOX(PK_SEED), p->words);
    slh_copy(ctx->pk_root, MAILBOX(PK_ROOT), p->words);
    return target_select(ctx);
}

static size_t piece_bytes(void) {
    return *MAILBOX(MESSAGE_BYTES) < LIMIT_MESSAGE ? *MAILBOX(MESSAGE_BYTES) : LIMIT_MESSAGE;
}

static void ask_for(uint64_t offset) {
#ifdef GUARD
    /* The wanted piece is the first or the next one, so the mailbox itself tells its offset a second time. */
    uint32_t *held = MAILBOX(MESSAGE_OFFSET);
    soc_vouch((uint32_t)(offset >> 32));
    held[1] = offset ? held[1] + (held[0] + piece_bytes() < held[0]) : 0;
    soc_vouch((uint32_t)offset);
    held[0] = offset ? held[0] + piece_bytes() : 0;
#else
    *(uint64_t *)MAILBOX(MESSAGE_OFFSET) = offset;
#endif
    soc_answer(STATUS_NEED_MESSAGE);
    soc_wait();
}

static size_t read_piece(slh_message *self, uint64_t offset, const uint8_t **piece) {
    (void)self;
    uint64_t *held = (uint64_t *)MAILBOX(MESSAGE_OFFSET);
    if (*MAILBOX(MESSAGE_LAST) && offset == *held + *MAILBOX(MESSAGE_BYTES))
        return 0;
    if (offset != *held)
        ask_for(offset);
    *piece = (const uint8_t *)MAILBOX(MESSAGE);
    return piece_bytes();
}

slh_message request_message = {read_piece};
