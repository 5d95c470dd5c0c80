#ifndef ROOT_H
#define ROOT_H

#include "../signer.h"

#define SIGNATURE_BYTES ((1 + FORS_TREES * (1 + FORS_HEIGHT) + HEIGHT + LAYERS * (2 * N + 3)) * N)

/* All of slh_verify_internal but its comparison: `sig` is good if this root is the one in `pk`. */
void find_root(uint8_t root[N], const uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *pk);

#endif
