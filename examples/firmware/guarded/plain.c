/* Two countermeasures as they are often written: verifying before the release, or with -DTWICE a second pass.
 * The verifier has none. */
#include "root.h"

#include <string.h>

static secret_key key;
static uint8_t draft[SIGNATURE_BYTES];

void slhlab_load_key(const uint8_t *sk, size_t n) {
    memcpy(&key, sk, 4 * n);
}

int slhlab_verify(const uint8_t *sig, size_t sig_length, const uint8_t *message, size_t length,
                  const uint8_t *pk) {
    uint8_t root[N];
    if (sig_length != SIGNATURE_BYTES)
        return 0;
    find_root(root, sig, message, length, pk);
    return !memcmp(root, pk + N, N);
}

size_t slhlab_sign(uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *opt_rand) {
    sign(draft, message, length, &key, opt_rand);
#ifdef TWICE
    static uint8_t second[SIGNATURE_BYTES];
    sign(second, message, length, &key, opt_rand);
    if (memcmp(draft, second, SIGNATURE_BYTES))
        return 0;
#else
    if (!slhlab_verify(draft, SIGNATURE_BYTES, message, length, key.pk_seed))
        return 0;
#endif
    memcpy(sig, draft, SIGNATURE_BYTES);
    return SIGNATURE_BYTES;
}
