/* What a signer gives the lab, and what it may ask of it. Every source is compiled with this in front. */
#if !defined(SLHLAB_H) && !defined(__ASSEMBLER__)
#define SLHLAB_H

#include <stddef.h>
#include <stdint.h>

/* `sk` is SK.seed, SK.prf, PK.seed and PK.root, of `n` bytes each. It stays valid while you sign. */
void slhlab_load_key(const uint8_t *sk, size_t n);

/* slh_sign_internal of FIPS 205. Returns the length of the signature, or 0 if it has detected a fault. */
size_t slhlab_sign(uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *opt_rand);

/* From the lab: fresh bytes for masks, or zeros under --masks off. Not fit for use outside a test. */
void slhlab_random(uint8_t *out, size_t length);

#endif
