/* Tries many candidates for SK.seed against one PRF output. It is C because the host's vector kernels are. */
#include <string.h>

#include "host_lanes.h"

/* NULL where the path has no vectors. */
static const host_chain_kernel *kernel_of(const char *path, bool shake) {
#ifdef __x86_64__
    if (strcmp(path, "avx512") == 0)
        return shake ? &host_avx512_shake_chain : &host_avx512_sha256_chain;
    if (strncmp(path, "avx2", 4) == 0)
        return shake ? &host_avx2_shake_chain : &host_avx2_sha256_chain;
#elif defined(__aarch64__)
    if (strcmp(path, "neon") == 0)
        return shake ? &host_neon_shake_chain : &host_neon_sha256_chain;
#else
    (void)path, (void)shake;
#endif
    return NULL;
}

size_t sieve_seeds(slh_ctx *ctx, const char *path, const slh_adrs *adrs, const uint32_t *value,
                   const char *seeds, size_t stride, size_t count) {
    const host_chain_kernel *kernel = kernel_of(path, slh_hash_at(&ctx->params, adrs) == SLH_SHAKE256);
    const size_t width = kernel ? kernel->lanes : 1, words = ctx->params.words;
    host_lanes lanes = {.shared = *adrs};
    for (size_t lane = 0; lane < HOST_MAX_LANES; lane++)
        lanes.keypair[lane] = adrs->keypair, lanes.height[lane] = adrs->height,
        lanes.index[lane] = adrs->index;
    for (size_t first = 0; first < count; first += width) {
        size_t used = count - first < width ? count - first : width;
        for (size_t lane = 0; lane < used; lane++)
            for (size_t i = 0; i < words; i++)
                memcpy(&lanes.value[i][lane], seeds + (first + lane) * stride + 4 * i, 4);
        if (kernel)
            kernel->run(ctx, &lanes, 1);
        for (size_t lane = 0; lane < used; lane++) {
            if (kernel && lanes.value[0][lane] != value[0])
                continue;
            uint32_t hashed[SLH_MAX_WORDS];
            memcpy(hashed, seeds + (first + lane) * stride, 4 * words);
            slh_soft_tweak(ctx, hashed, adrs, hashed, 1);
            if (memcmp(hashed, value, 4 * words) == 0)
                return first + lane;
        }
    }
    return count;
}
