// PRF, F, H and T_l with only some rounds of their last permutation or compression.
#pragma once

#include <array>
#include <bitset>

#include "context.h"

struct Cut {
    std::bitset<80> rounds; // those that run, each with its own constant
    bool adds;              // whether SHA-2 ends with the addition of its chaining value
};

using KeccakState = std::array<uint64_t, 25>;

// What is hashed: PK.seed, the address and `count` values, with the padding of `hash`.
std::string padded_input(const slh_ctx &ctx, slh_hash hash, const slh_adrs &adrs, const uint32_t *in,
                         uint32_t count);

KeccakState keccak_round(const KeccakState &in, uint64_t constant);

// The five lanes that chi turns into the first five of the round's result.
std::array<uint64_t, 5> before_chi(const KeccakState &in);

// `Word` is that of SHA-256 or of SHA-512. `block` has 16 of them, big-endian.
template <class Word>
std::array<Word, 8> sha2_compress(std::array<Word, 8> state, const char *block, Cut cut);

// The state after the block that holds PK.seed.
template <class Word> std::array<Word, 8> sha2_midstate(const char *block);

void reduced_call(const slh_ctx &ctx, slh_hash hash, Cut cut, uint32_t *out, const slh_adrs &adrs,
                  const uint32_t *in, uint32_t count);

template <class Word> Word read_big_endian(const void *bytes) {
    Word word = 0;
    for (size_t i = 0; i < sizeof word; i++)
        word = word << 8 | static_cast<const uint8_t *>(bytes)[i];
    return word;
}

#define WORD_ROR(a, bits) ((a) >> (bits) | (a) << (8 * sizeof(a) - (bits)))
#define WORD_XOR3(a, b, c) ((a) ^ (b) ^ (c))
#define WORD_CHOOSE(a, b, c) ((c) ^ ((a) & ((b) ^ (c))))
#define WORD_MAJORITY(a, b, c) ((b) ^ (((a) ^ (b)) & ((b) ^ (c))))

#include "soft_hash.h"
#include "soft_sha2_round.h"
extern "C" {
#include "soft_keccak_round.h"
}
