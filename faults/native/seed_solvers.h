// From the output of a PRF call that lacked most of its rounds, to candidates for SK.seed.
//
// The context holds the public key only. Each solver appends its candidates to `seeds`, n bytes each.
#pragma once

#include "reduced_hash.h"

struct Revealed {
    slh_adrs adrs;
    Words value;
};

// One round of Keccak, with the constant of any round or with none.
void solve_one_round(const slh_ctx &ctx, const Revealed &output, std::string &seeds);

// Two rounds of Keccak in each of several calls, with any constants that are the same in all.
void solve_two_rounds(const slh_ctx &ctx, const std::vector<Revealed> &outputs, std::string &seeds);

// The first rounds of SHA-256: n/4 + 5 of them, one more, or for n = 32 up to 16.
void solve_sha256(const slh_ctx &ctx, const Revealed &output, uint32_t rounds, bool adds, std::string &seeds);

// Of the `count` candidates that start `stride` bytes apart, the first whose PRF at `adrs` is `value`, or
// `count`. `path` is one of the host's code paths.
extern "C" size_t sieve_seeds(slh_ctx *ctx, const char *path, const slh_adrs *adrs, const uint32_t *value,
                              const char *seeds, size_t stride, size_t count);
