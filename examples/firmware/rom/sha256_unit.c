/* The model of a SHA-256 peripheral. The lab calls slhlab_read and slhlab_write for each access to its
 * addresses. Nothing in here gives samples, takes faults or counts as time. */
#include "sha256_unit.h"

#include <stdlib.h>
#include <string.h>

/* FIPS 180-4, sections 4.2.2 and 5.3.3. */
static const uint32_t constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
static const uint32_t initial[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                    0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

static uint32_t state[8], w[16], length, done;

static uint32_t rotate(uint32_t x, int right) {
    return x >> right | x << (32 - right);
}

static void compress(void) {
    uint32_t v[8];
    for (int i = 0; i < 8; i++)
        v[i] = state[i];
#pragma GCC unroll 64
    for (int i = 0; i < 64; i++) {
        uint32_t a = v[-i & 7], b = v[(1 - i) & 7], c = v[(2 - i) & 7];
        uint32_t e = v[(4 - i) & 7], f = v[(5 - i) & 7], g = v[(6 - i) & 7];
        uint32_t x = w[(i + 1) & 15], y = w[(i + 14) & 15];
        if (i >= 16)
            w[i & 15] += (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + w[(i + 9) & 15] +
                         (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
        uint32_t sum = v[(7 - i) & 7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) +
                       constants[i] + w[i & 15];
        v[(3 - i) & 7] += sum;
        v[(7 - i) & 7] = sum + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));
    }
    for (int i = 0; i < 8; i++)
        state[i] += v[i];
}

static void absorb(uint8_t byte) {
    w[length / 4 % 16] = w[length / 4 % 16] << 8 | byte;
    if (++length % 64 == 0)
        compress();
}

static void finish(void) {
    uint64_t bits = 8 * (uint64_t)length;
    for (absorb(0x80); length % 64 != 56;)
        absorb(0);
    for (int shift = 56; shift >= 0; shift -= 8)
        absorb((uint8_t)(bits >> shift));
}

void slhlab_write(uint32_t offset, uint32_t value, size_t bytes) {
    if (offset == SHA256_DATA && !done) {
        for (; bytes--; value >>= 8)
            absorb((uint8_t)value);
    } else if (offset == SHA256_COMMAND && value == SHA256_START) {
        memcpy(state, initial, sizeof state);
        length = done = 0;
    } else if (offset == SHA256_COMMAND && value == SHA256_FINISH && !done) {
        finish();
        done = 1;
    } else {
        abort(); /* which ends the run, and names the line that made the access */
    }
}

uint32_t slhlab_read(uint32_t offset, size_t bytes) {
    (void)bytes;
    if (offset == SHA256_DONE)
        return done;
    if (offset < SHA256_DIGEST)
        abort();
    return __builtin_bswap32(state[(offset - SHA256_DIGEST) / 4]) >> offset % 4 * 8;
}
