/* A signer and a verifier that are hardened against skipped instructions.
 *
 * Each computes twice. The signer then has two barriers, so that after a fault in the computation, a second
 * fault can break only one of them. A compiler may undo any of this: sweep the program that you ship. */
#include "root.h"

#include <string.h>

#define WORDS (SIGNATURE_BYTES / 4)
#define APART __attribute__((noipa)) /* so that two checks share no register and no result */

enum { FIRST_HALF = 0x528, SECOND_HALF = 0x211 }; /* together 0x739, which no stray 0 or 1 can pass for */

static secret_key key;

/* Nothing is written to the caller's buffer before the end, since an attacker may read it at any time. */
static uint32_t first[WORDS], second[WORDS];

/* Its address stays out of the registers meanwhile. There, one skipped move could send a secret to it. */
static uint8_t *volatile destination;

void slhlab_load_key(const uint8_t *sk, size_t n) {
    memcpy(&key, sk, 4 * n);
}

static APART uint32_t difference(const void *one, const void *other, size_t bytes) {
    uint32_t sum = 0;
    for (size_t i = 0; i < bytes; i++)
        sum |= ((const uint8_t *)one)[i] ^ ((const uint8_t *)other)[i];
    return sum;
}

/* The second barrier: a word is released only if both passes have it. One fault leaves one pass right, so
 * even a release that should never have begun gives away only words of the right signature. */
static APART void release(void) {
    for (size_t i = 0; i < WORDS; i++) {
        uint32_t word = first[i] == second[i] ? first[i] : 0;
        memcpy(destination + 4 * i, &word, 4);
    }
}

size_t slhlab_sign(uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *opt_rand) {
    destination = sig;
    sign((uint8_t *)first, message, length, &key, opt_rand);
    sign((uint8_t *)second, message, length, &key, opt_rand);
    if (difference(first, second, SIGNATURE_BYTES))
        return 0;
    release();
    return SIGNATURE_BYTES;
}

/* Returns `half` of the answer if the signature is good. Both computations of the root are whole: a fault in
 * one chain can make a forged signature lead to the right root, which comparing it twice would not catch. */
static APART int check(int half, const uint8_t *sig, size_t sig_length, const uint8_t *message, size_t length,
                       const uint8_t *pk) {
    uint8_t root[N] = {0};
    if (sig_length == SIGNATURE_BYTES)
        find_root(root, sig, message, length, pk);
    int answer = difference(root, pk + N, N) ? 0 : half;
    for (volatile uint8_t *at = root; at < root + N; at++) /* or the other half could find it on the stack */
        *at = 0;
    return answer;
}

int slhlab_verify(const uint8_t *sig, size_t sig_length, const uint8_t *message, size_t length,
                  const uint8_t *pk) {
    return check(FIRST_HALF, sig, sig_length, message, length, pk) ^
           check(SECOND_HALF, sig, sig_length, message, length, pk);
}
