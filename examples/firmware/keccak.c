/* FIPS 202, on a little-endian processor. */
#include "keccak.h"

#define RATE 136
#define FOR(i, count) _Pragma("GCC unroll 25") for (int i = 0; i < count; i++)

static const uint8_t rho[25] = {0,  1,  62, 28, 27, 36, 44, 6,  55, 20, 3,  10, 43,
                                25, 39, 41, 45, 15, 21, 8,  18, 2,  61, 56, 14};

static inline uint64_t rotate(uint64_t lane, int distance) {
    return lane << distance | lane >> (-distance & 63);
}

static void keccak_round(uint64_t a[25]) {
    uint64_t parity[5], b[25];
    FOR(x, 5) parity[x] = a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20];
    FOR(x, 5) {
        uint64_t effect = parity[(x + 4) % 5] ^ rotate(parity[(x + 1) % 5], 1);
        FOR(y, 5) b[y + 5 * ((2 * x + 3 * y) % 5)] = rotate(a[x + 5 * y] ^ effect, rho[x + 5 * y]);
    }
    FOR(i, 25) a[i] = b[i] ^ (~b[i / 5 * 5 + (i + 1) % 5] & b[i / 5 * 5 + (i + 2) % 5]);
}

static void permute(uint64_t a[25]) {
    for (uint32_t round = 0, lfsr = 1; round < 24; round++) {
        keccak_round(a);
        uint64_t constant = 0;
        FOR(j, 7) {
            constant |= (uint64_t)(lfsr & 1) << ((1 << j) - 1);
            lfsr = lfsr << 1 ^ (-(lfsr >> 7) & 0x171);
        }
        a[0] ^= constant;
    }
}

void shake_start(shake *state) {
    FOR(i, 25) state->lanes[i] = 0;
    state->used = 0;
}

void shake_absorb(shake *state, const void *data, size_t length) {
    for (size_t i = 0; i < length; i++) {
        ((uint8_t *)state->lanes)[state->used++] ^= ((const uint8_t *)data)[i];
        if (state->used == RATE) {
            permute(state->lanes);
            state->used = 0;
        }
    }
}

void shake_finish(shake *state, uint8_t *out, size_t length) {
    uint8_t *bytes = (uint8_t *)state->lanes;
    bytes[state->used] ^= 0x1f;
    bytes[RATE - 1] ^= 0x80;
    permute(state->lanes);
    for (size_t i = 0; i < length; i++)
        out[i] = bytes[i];
}
