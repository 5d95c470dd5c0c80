/* The requests in the mailbox. */
#ifndef REQUEST_H
#define REQUEST_H

#include "slh.h"

#define SECRET_BYTES (2 * 3 * 32) /* SK.seed, then SK.prf, in three shares each */
#define MASK_SEED_BYTES 20

/* Reads the parameters and the public key, and selects the back end. False if the set is not supported. */
bool request_public_key(slh_ctx *ctx);

/* The request's message. Reading beyond the piece in the mailbox asks the host for the next one. */
extern slh_message request_message;

/* Answers any command that main.c does not know. COMMAND_ERASE leaves no trace of a key in RAM or registers.
 */
uint32_t erase_if_asked(void);

#endif
