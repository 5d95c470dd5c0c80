/* The command loop. */
#include "request.h"
#include "soc.h"
#include "target.h"

#ifdef GUARD
#include "guard.h"
#else
#define guard_start() ((void)0)
#define guard_adopt(signer) ((void)0)
#endif

static slh_ctx signer, verifier;
static bool key_loaded;

/* A host that forgets the masks sends zeros. So zeros are no seed, and it takes more to switch the masks off.
 */
static bool masks_settled(void) {
    const uint32_t *seed = MAILBOX(MASK_SEED);
    bool on = *MAILBOX(MASKS), seeded = seed[0] | seed[1] | seed[2] | seed[3] | seed[4];
    bool consents = *MAILBOX(UNMASKED) == CONSENT_UNMASKED;
    *MAILBOX(UNMASKED) = 0;
    return (on & seeded) | (!on & consents); /* in constant time */
}

static uint32_t load_key(void) {
    bool settled = KECCAK_SHARES < 3 || masks_settled();
    key_loaded = request_public_key(&signer) && settled && target_load_secrets(&signer);
    soc_scrub_registers();
    slh_wipe(MAILBOX(SK_SEED), SECRET_BYTES);
    slh_wipe(MAILBOX(MASK_SEED), MASK_SEED_BYTES);
    guard_adopt(&signer);
    return key_loaded ? STATUS_OK : settled ? STATUS_BAD_PARAMS : STATUS_NO_SEED;
}

static uint32_t keygen(void) {
    if (!key_loaded || !target_select(&signer))
        return STATUS_NO_KEY;
#ifdef GUARD
    return guard_keygen(&signer);
#else
    slh_keygen(&signer);
    slh_copy(MAILBOX(PK_ROOT), signer.pk_root, signer.params.words);
    return STATUS_OK;
#endif
}

static uint32_t sign(void) {
    if (!key_loaded || !target_select(&signer))
        return STATUS_NO_KEY;
#ifdef GUARD
    return guard_sign(&signer);
#else
    slh_sign(&signer, MAILBOX(SIGNATURE), &request_message, MAILBOX(OPT_RAND));
    *MAILBOX(SIGNATURE_BYTES) = signer.params.sig_bytes;
    return STATUS_OK;
#endif
}

static uint32_t verify(void) {
    if (!request_public_key(&verifier))
        return STATUS_BAD_PARAMS;
    bool valid = slh_verify(&verifier, MAILBOX(SIGNATURE), *MAILBOX(SIGNATURE_BYTES), &request_message);
    return valid ? STATUS_OK : STATUS_INVALID;
}

static uint32_t execute(uint32_t command) {
    switch (command) {
    case COMMAND_LOAD_KEY:
        return load_key();
    case COMMAND_KEYGEN:
        return keygen();
    case COMMAND_SIGN:
        return sign();
    case COMMAND_VERIFY:
        return verify();
    default:
        return STATUS_BAD_COMMAND;
    }
}

int main(void) {
    guard_start();
    for (;;) {
        soc_wait();
        uint32_t status = execute(*MAILBOX(COMMAND));
        soc_answer(status == STATUS_BAD_COMMAND ? erase_if_asked() : status);
    }
}
