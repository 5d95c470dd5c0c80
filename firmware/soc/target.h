/* What differs between the targets. firmware/cpu and firmware/unit each implement it. */
#ifndef TARGET_H
#define TARGET_H

#include "slh_backend.h"

/* Sets the back end for ctx->params. Call it before every operation. False if the target lacks the set. */
bool target_select(slh_ctx *ctx);

/* Takes SK.seed and SK.prf from the mailbox. False if the target cannot hold a key of this set. */
bool target_load_secrets(slh_ctx *ctx);

/* Overwrites all that the hardware holds of a key. */
void target_erase(void);

#endif
