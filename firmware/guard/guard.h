/* The commands under a countermeasure: the build defines GUARD, and GUARD_VERIFY, GUARD_RECOMPUTE or
 * GUARD_SHUFFLED. The choice is fixed then, so that neither the host nor a fault can switch it off.
 * The last two run under the seal of rtl/soc/soc_seal.sv. */
#ifndef GUARD_H
#define GUARD_H

#include "slh.h"

/* Seals the SoC. Call it before any key is loaded. */
void guard_start(void);

/* Takes the second copy of the key that has just been loaded. */
void guard_adopt(const slh_ctx *signer);

/* These answer the request in the mailbox, and return its status. */
uint32_t guard_keygen(slh_ctx *signer);
uint32_t guard_sign(slh_ctx *signer);

#endif
