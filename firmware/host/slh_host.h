/* The host's back ends. Each is a code path for one instruction set, and serves every family.
 *
 * ctx->state is a slh_soft_state. Unlike the SoC's back ends, these may branch on the digits and indices that
 * the signature publishes; never on a secret. */
#ifndef SLH_HOST_H
#define SLH_HOST_H

#include "slh_soft.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The name of the i-th path that this CPU can run, fastest first; NULL after the last. */
const char *slh_host_path(size_t i);

/* NULL or "" gives the fastest path. Returns NULL for a name that slh_host_path does not list. */
const slh_backend *slh_host_backend(const char *path);

/* The same path for SPHINCS+ 3.1, whose FORS indices take their bits in the other order. The core knows
 * FIPS 205 alone, so this back end's H_msg ends with slh_host_reorder_digest. */
const slh_backend *slh_host_sphincs_backend(const char *path);

/* Moves the bits of a digest so that the core finds in it the FORS indices that SPHINCS+ 3.1 found before. */
void slh_host_reorder_digest(const slh_params *params, uint32_t *digest);

/* Zeroes the stack that an operation just used, and with it any secret that the compiler spilled there. Call
 * it from the function that called the operation. */
void slh_host_wipe_stack(void);

#ifdef __cplusplus
}
#endif
#endif
