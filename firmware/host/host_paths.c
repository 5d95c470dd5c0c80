/* The code paths, and the choice among them at run time. */
#include "host_lanes.h"
#include "slh_host.h"
#include "slh_message.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* More than any operation uses; the largest frame is the 34 kB of chain ends in host_wots_leaves. */
#define STACK_BYTES (96 * 1024)

/* A back end's functions carry their kernels, so that they also work under a back end that wraps them. */
#define BACKEND(name, path, sha256_chain)                                                                    \
    static const host_kernels name##_kernels = {                                                             \
        {&host_##path##_shake_chain, &sha256_chain},                                                         \
        {&host_##path##_shake_tweak, &host_##path##_sha256_tweak, &host_##path##_sha512_tweak}};             \
    static void name##_nodes(slh_ctx *ctx, uint32_t *values, const slh_adrs *adrs, uint32_t count) {         \
        host_nodes(&name##_kernels, ctx, values, adrs, count);                                               \
    }                                                                                                        \
    static void name##_fors(slh_ctx *ctx, uint32_t *out, const slh_adrs *adrs, uint32_t count,               \
                            const slh_reveal *reveal) {                                                      \
        host_fors_leaves(&name##_kernels, ctx, out, adrs, count, reveal);                                    \
    }                                                                                                        \
    static void name##_wots(slh_ctx *ctx, uint32_t *out, const slh_adrs *adrs, uint32_t count,               \
                            const slh_reveal *reveal) {                                                      \
        host_wots_leaves(&name##_kernels, ctx, out, adrs, count, reveal);                                    \
    }                                                                                                        \
    static void name##_chains(slh_ctx *ctx, uint32_t *ends, const slh_adrs *adrs, const uint32_t *sig,       \
                              const uint8_t *digits) {                                                       \
        host_chains(&name##_kernels, ctx, ends, adrs, sig, digits);                                          \
    }                                                                                                        \
    static const slh_backend name = {slh_prf_msg,  slh_h_msg,   slh_soft_begin, slh_soft_tweak,              \
                                     name##_nodes, name##_fors, name##_wots,    name##_chains}

enum { AVX2 = 1, SHA_NI = 2, AVX512 = 4 };

#ifdef __x86_64__
BACKEND(avx512, avx512, host_avx512_sha256_chain);
BACKEND(avx2_sha, avx2, host_sha_ni_chain);
BACKEND(avx2, avx2, host_avx2_sha256_chain);
#elif defined(__aarch64__)
BACKEND(neon, neon, host_neon_sha256_chain);
#endif

static const struct {
    const char *name;
    const slh_backend *backend;
    unsigned needs;
} paths[] = {
#ifdef __x86_64__
    {"avx512", &avx512, AVX512 | AVX2},
    {"avx2-sha", &avx2_sha, AVX2 | SHA_NI},
    {"avx2", &avx2, AVX2},
#elif defined(__aarch64__)
    {"neon", &neon, 0},
#endif
    {"portable", &slh_soft_backend, 0},
};

#define PATHS (sizeof paths / sizeof *paths)

static unsigned features;

#ifdef __x86_64__
__attribute__((constructor)) static void detect_features(void) {
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    /* The builtin also checks that the system saves the wide registers. Not every compiler's knows SHA. */
    features = (__builtin_cpu_supports("avx2") ? AVX2 : 0) | (__builtin_cpu_supports("avx512f") ? AVX512 : 0);
    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ebx & bit_SHA)
        features |= SHA_NI;
}
#endif

static bool runs_here(size_t path) {
    return !(paths[path].needs & ~features);
}

const char *slh_host_path(size_t i) {
    for (size_t path = 0; path < PATHS; path++)
        if (runs_here(path) && i-- == 0)
            return paths[path].name;
    return NULL;
}

const slh_backend *slh_host_backend(const char *name) {
    for (size_t path = 0; path < PATHS; path++)
        if (runs_here(path) && (!name || !*name || __builtin_strcmp(name, paths[path].name) == 0))
            return paths[path].backend;
    return NULL;
}

void slh_host_reorder_digest(const slh_params *p, uint32_t *digest) {
    uint8_t md[SLH_MAX_DIGEST] = {0};
    for (uint32_t from = 0; from < p->k * p->a; from++) {
        /* `from` counts from each byte's lowest bit, and `to` from its highest. */
        uint32_t tree = from / p->a, to = (tree + 1) * p->a - 1 - from % p->a;
        md[to / 8] |= (uint8_t)((((uint8_t *)digest)[from / 8] >> from % 8 & 1) << (7 - to % 8));
    }
    __builtin_memcpy(digest, md, (p->k * p->a + 7) / 8);
}

static void sphincs_h_msg(slh_ctx *ctx, uint32_t *digest, const uint32_t *r, slh_message *message) {
    slh_h_msg(ctx, digest, r, message);
    slh_host_reorder_digest(&ctx->params, digest);
}

static slh_backend sphincs_backends[PATHS];

__attribute__((constructor)) static void derive_sphincs_backends(void) {
    for (size_t path = 0; path < PATHS; path++) {
        sphincs_backends[path] = *paths[path].backend;
        sphincs_backends[path].h_msg = sphincs_h_msg;
    }
}

const slh_backend *slh_host_sphincs_backend(const char *name) {
    for (size_t path = 0; path < PATHS; path++)
        if (paths[path].backend == slh_host_backend(name))
            return &sphincs_backends[path];
    return NULL;
}

const slh_soft_hash *slh_soft_choose(const slh_ctx *ctx, slh_hash hash) {
    static const slh_soft_hash *const portable[] = {&slh_soft_shake256, &slh_soft_sha256, &slh_soft_sha512,
                                                    &host_kupyna256};
#ifdef __x86_64__
    /* A path is known by one of its functions, so that a copy with other operations replaced still counts. */
    bool wanted = ctx->backend->chains == avx512_chains || ctx->backend->chains == avx2_sha_chains;
    if (hash == SLH_SHA256 && features & SHA_NI && wanted)
        return &host_sha_ni_sha256;
#else
    (void)ctx;
#endif
    return portable[hash];
}

__attribute__((noinline)) void slh_host_wipe_stack(void) {
    uint8_t stack[STACK_BYTES];
    slh_wipe(stack, sizeof stack);
}
