/* All that the lab needs: these two functions. Replace the rest with a signer of your own. */
#include "signer.h"

#include <string.h>

static secret_key key;

void slhlab_load_key(const uint8_t *sk, size_t n) {
    memcpy(&key, sk, 4 * n);
}

size_t slhlab_sign(uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *opt_rand) {
    return sign(sig, message, length, &key, opt_rand);
}
