/* slh_verify_internal of FIPS 205 with SHA2 and n = 16. By default the set is SLH-DSA-SHA2-128s. */
#include "sha256_unit.h"

#include <string.h>

#define N 16
#ifndef HEIGHT
#define HEIGHT 63
#define LAYERS 7
#define FORS_HEIGHT 12
#define FORS_TREES 14
#endif
#define TREE_HEIGHT (HEIGHT / LAYERS)
#define CHAINS (2 * N + 3)
#define BYTES(bits) (((bits) + 7) / 8)
#define MD_BYTES BYTES(FORS_TREES *FORS_HEIGHT)
#define TREE_BYTES BYTES(HEIGHT - TREE_HEIGHT)
#define SIGNATURE_BYTES ((1 + FORS_TREES * (1 + FORS_HEIGHT) + HEIGHT + LAYERS * CHAINS) * N)

#define UNIT(type, offset) (*(volatile type *)(0x40000000 + (offset)))

enum { ACCEPTED = 0x739, REFUSED = 0x1d4 };
enum { WOTS_HASH, WOTS_PK, TREE, FORS_TREE, FORS_ROOTS };

typedef struct {
    const uint8_t *pk_seed;
    uint64_t tree;
    uint32_t layer, keypair;
} place;

static void feed(const uint8_t *data, size_t length) {
    while (length--)
        UNIT(uint8_t, SHA256_DATA) = *data++;
}

static void feed_number(uint32_t number) {
    UNIT(uint32_t, SHA256_DATA) = __builtin_bswap32(number);
}

static void finish(uint8_t *out, size_t length) {
    UNIT(uint32_t, SHA256_COMMAND) = SHA256_FINISH;
    while (!UNIT(uint32_t, SHA256_DONE))
        ;
    for (size_t i = 0; i < length; i++)
        out[i] = UNIT(uint8_t, SHA256_DIGEST + i);
}

static void hash(uint8_t *out, const place *at, uint32_t type, uint32_t height, uint32_t index,
                 const uint8_t *in, size_t length) {
    UNIT(uint32_t, SHA256_COMMAND) = SHA256_START;
    feed(at->pk_seed, N);
    for (int i = N; i < 64; i += 4)
        feed_number(0);
    UNIT(uint8_t, SHA256_DATA) = (uint8_t)at->layer;
    feed_number((uint32_t)(at->tree >> 32));
    feed_number((uint32_t)at->tree);
    UNIT(uint8_t, SHA256_DATA) = (uint8_t)type;
    feed_number(type == TREE ? 0 : at->keypair);
    feed_number(height);
    feed_number(index);
    feed(in, length);
    finish(out, N);
}

static uint64_t bits(const uint8_t *data, uint32_t first, uint32_t count) {
    uint64_t value = 0;
    for (uint32_t i = first; i < first + count; i++)
        value = value << 1 | (data[i / 8] >> (7 - i % 8) & 1);
    return value;
}

/* Takes `value` from leaf `index` to the root. Returns the end of the authentication path. */
static const uint8_t *climb(const uint8_t *path, uint8_t *value, const place *at, uint32_t type,
                            uint32_t heights, uint32_t index) {
    for (uint32_t height = 1; height <= heights; height++, index /= 2, path += N) {
        uint8_t pair[2 * N];
        memcpy(pair, index % 2 ? path : value, N);
        memcpy(pair + N, index % 2 ? value : path, N);
        hash(value, at, type, height, index / 2, pair, sizeof pair);
    }
    return path;
}

/* Replaces `root` with that of this layer's tree. */
static const uint8_t *check_layer(const uint8_t *sig, uint8_t *root, const place *at) {
    uint8_t digits[N + 2], ends[CHAINS][N];
    uint32_t checksum = 0;
    memcpy(digits, root, N);
    for (uint32_t i = 0; i < 2 * N; i++)
        checksum += 15 - bits(digits, 4 * i, 4);
    digits[N] = (uint8_t)(checksum >> 4), digits[N + 1] = (uint8_t)(checksum << 4);
    for (uint32_t i = 0; i < CHAINS; i++, sig += N) {
        memcpy(ends[i], sig, N);
        for (uint32_t step = bits(digits, 4 * i, 4); step < 15; step++)
            hash(ends[i], at, WOTS_HASH, i, step, ends[i], N);
    }
    hash(root, at, WOTS_PK, 0, 0, ends[0], sizeof ends);
    return climb(sig, root, at, TREE, TREE_HEIGHT, at->keypair);
}

int slhlab_verify(const uint8_t *sig, size_t sig_length, const uint8_t *message, size_t length,
                  const uint8_t *pk) {
    uint8_t inner[32], digest[64], roots[FORS_TREES][N], root[N];
    if (sig_length != SIGNATURE_BYTES)
        return REFUSED;
    UNIT(uint32_t, SHA256_COMMAND) = SHA256_START;
    feed(sig, N), feed(pk, 2 * N), feed(message, length);
    finish(inner, sizeof inner);
    for (uint32_t block = 0; 32 * block < MD_BYTES + TREE_BYTES + BYTES(TREE_HEIGHT); block++) { /* MGF1 */
        UNIT(uint32_t, SHA256_COMMAND) = SHA256_START;
        feed(sig, N), feed(pk, N), feed(inner, sizeof inner), feed_number(block);
        finish(digest + 32 * block, 32);
    }

    const uint32_t tree_end = 8 * (MD_BYTES + TREE_BYTES), leaf_end = tree_end + 8 * BYTES(TREE_HEIGHT);
    place at = {pk, bits(digest, tree_end - (HEIGHT - TREE_HEIGHT), HEIGHT - TREE_HEIGHT), 0,
                bits(digest, leaf_end - TREE_HEIGHT, TREE_HEIGHT)};
    sig += N;
    for (uint32_t tree = 0; tree < FORS_TREES; tree++) {
        uint32_t index = tree << FORS_HEIGHT | bits(digest, tree * FORS_HEIGHT, FORS_HEIGHT);
        hash(roots[tree], &at, FORS_TREE, 0, index, sig, N);
        sig = climb(sig + N, roots[tree], &at, FORS_TREE, FORS_HEIGHT, index);
    }
    hash(root, &at, FORS_ROOTS, 0, 0, roots[0], sizeof roots);
    for (; at.layer < LAYERS; at.layer++, at.tree >>= TREE_HEIGHT) {
        sig = check_layer(sig, root, &at);
        at.keypair = at.tree % (1 << TREE_HEIGHT);
    }
    return memcmp(root, pk + N, N) ? REFUSED : ACCEPTED;
}
