/* SLH-DSA signing with SHAKE256. By default the set is SLH-DSA-SHAKE-128f. */
#ifndef SIGNER_H
#define SIGNER_H

#include <stddef.h>
#include <stdint.h>

#define N 16
#ifndef HEIGHT
#define HEIGHT 66
#define LAYERS 22
#define FORS_HEIGHT 6
#define FORS_TREES 33
#endif

typedef struct {
    uint8_t sk_seed[N], sk_prf[N], pk_seed[N], pk_root[N];
} secret_key;

/* The signer calls this as each PRF call begins. In a build for a ChipWhisperer it triggers the scope. */
#ifdef SS_VER
void slhlab_trigger(void);
#else
#define slhlab_trigger() ((void)0)
#endif

/* slh_sign_internal of FIPS 205. Returns the length of the signature. */
size_t sign(uint8_t *sig, const uint8_t *message, size_t length, const secret_key *key,
            const uint8_t *opt_rand);

#endif
