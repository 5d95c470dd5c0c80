/* What a program gives the lab, and what it may ask of it. Every source is compiled with this in front.
 * Define the functions that you have: they decide which tests can run. */
#if !defined(SLHLAB_H) && !defined(__ASSEMBLER__)
#define SLHLAB_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `sk` is SK.seed, SK.prf, PK.seed and PK.root, of `n` bytes each. It stays valid while you sign.
 * With `key_shares`, it has all shares of SK.seed, then all shares of SK.prf, then PK.seed and PK.root. */
void slhlab_load_key(const uint8_t *sk, size_t n);

/* slh_sign_internal of FIPS 205. Returns the length of the signature, or 0 if it has detected a fault. */
size_t slhlab_sign(uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *opt_rand);

/* slh_verify_internal. `pk` is PK.seed and PK.root. Returns 1, or `accepts`, for a good signature. */
int slhlab_verify(const uint8_t *sig, size_t sig_length, const uint8_t *message, size_t length,
                  const uint8_t *pk);

/* slh_keygen_internal. `seed` is SK.seed, SK.prf and PK.seed, and `sk` gets those and PK.root. */
void slhlab_keygen(uint8_t *sk, const uint8_t *seed);

/* From the lab: fresh bytes for masks, or zeros under --masks off. Not fit for use outside a test.
 * A linked program defines it in any way, without inlining, and the lab takes its place. */
void slhlab_random(uint8_t *out, size_t length);

/* The model of a peripheral defines these two. `offset` counts from its address, and `bytes` is 1, 2 or 4. */
uint32_t slhlab_read(uint32_t offset, size_t bytes);
void slhlab_write(uint32_t offset, uint32_t value, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
