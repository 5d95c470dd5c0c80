/* The example signer, and with its own functions the root that a signature leads to. */
#include "../signer.c"

#include "root.h"

/* Takes `value` from leaf `index` to the root. Returns the end of the authentication path. */
static const uint8_t *follow(const uint8_t *path, uint8_t *value, const place *at, uint32_t type,
                             uint32_t heights, uint32_t index) {
    for (uint32_t height = 1; height <= heights; height++, index /= 2, path += N) {
        uint8_t pair[2 * N];
        memcpy(pair, index % 2 ? path : value, N);
        memcpy(pair + N, index % 2 ? value : path, N);
        hash(value, at, type, height, index / 2, pair, sizeof pair);
    }
    return path;
}

void find_root(uint8_t root[N], const uint8_t *sig, const uint8_t *message, size_t length,
               const uint8_t *pk) {
    uint8_t digest[MD_BYTES + TREE_BYTES + BYTES(TREE_HEIGHT)], roots[FORS_TREES][N], ends[CHAINS][N];
    secret_key key = {0};
    memcpy(key.pk_seed, pk, N);
    shake state;
    shake_start(&state);
    shake_absorb(&state, sig, N);
    shake_absorb(&state, pk, 2 * N);
    shake_absorb(&state, message, length);
    shake_finish(&state, digest, sizeof digest);
    sig += N;

    place at = {&key,
                bits(digest, 8 * (MD_BYTES + TREE_BYTES) - (HEIGHT - TREE_HEIGHT), HEIGHT - TREE_HEIGHT), 0,
                bits(digest, 8 * sizeof digest - TREE_HEIGHT, TREE_HEIGHT)};
    for (uint32_t tree = 0; tree < FORS_TREES; tree++) {
        uint32_t index = tree << FORS_HEIGHT | bits(digest, tree * FORS_HEIGHT, FORS_HEIGHT);
        hash(roots[tree], &at, FORS_TREE, 0, index, sig, N);
        sig = follow(sig + N, roots[tree], &at, FORS_TREE, FORS_HEIGHT, index);
    }
    hash(root, &at, FORS_ROOTS, 0, 0, roots[0], sizeof roots);
    for (; at.layer < LAYERS; at.layer++, at.tree >>= TREE_HEIGHT) {
        uint8_t digits[N + 2] = {0};
        uint32_t checksum = 0;
        memcpy(digits, root, N);
        for (uint32_t i = 0; i < 2 * N; i++)
            checksum += 15 - bits(digits, 4 * i, 4);
        put(digits + N + 2, checksum << 4);
        for (uint32_t i = 0; i < CHAINS; i++, sig += N) {
            memcpy(ends[i], sig, N);
            for (uint32_t step = bits(digits, 4 * i, 4); step < 15; step++)
                hash(ends[i], &at, WOTS_HASH, i, step, ends[i], N);
        }
        hash(root, &at, WOTS_PK, 0, 0, ends[0], sizeof ends);
        sig = follow(sig, root, &at, TREE, TREE_HEIGHT, at.keypair);
        at.keypair = at.tree % (1 << TREE_HEIGHT);
    }
}
