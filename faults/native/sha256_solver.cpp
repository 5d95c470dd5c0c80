// SHA-256's state before round t follows from the last eight values of its variable a: a[t-7] to a[t]. So
// word t of the block follows from a[t-7] to a[t+1], and an output of n bytes holds the last n/4 of them.
// SK.seed starts in the middle of word 5, so the values up to a[5] are public.
#include "seed_solvers.h"

#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

namespace {

constexpr int kFirstWord = 5, kSeedAt = 22; // within the block, in words and in bytes
constexpr uint32_t kHalf = 1 << 16;

// `a` points at a[t] in each of these.
inline uint32_t t2(const uint32_t *a) {
    return SHA256_SUM0(a[0]) + WORD_MAJORITY(a[0], a[-1], a[-2]);
}

inline uint32_t e(const uint32_t *a) {
    return a[-4] + a[0] - t2(a - 1);
}

// The block's word plus the round's constant.
inline uint32_t round_input(const uint32_t *a) {
    return a[1] - t2(a) - e(a - 3) - SHA256_SUM1(e(a)) - WORD_CHOOSE(e(a), e(a - 1), e(a - 2));
}

// Makes `a` the values that lead to `words` of the variables a to h.
void fill_from(uint32_t *a, const uint32_t *words, int count) {
    for (int i = 0; i < count; i++)
        a[-i] = i < 4 ? words[i] : words[i] - a[4 - i] + t2(a + 3 - i);
}

// The low half of the input of round `kLast`, for each of the values of a[6] from `lowest` on.
template <int kLast>
WIDEST_VECTORS void try_each(const uint32_t *a, uint32_t lowest, uint16_t *__restrict inputs) {
    for (uint32_t guess = 0; guess < kHalf; guess++) {
        uint32_t window[9];
#pragma GCC unroll 9
        for (int i = 0; i < 9; i++)
            window[i] = kLast - 7 + i == kFirstWord + 1 ? lowest + guess : a[kLast - 7 + i];
        inputs[guess] = uint16_t(round_input(window + 7));
    }
}

} // namespace

void solve_sha256(const slh_ctx &ctx, const Revealed &output, uint32_t rounds, bool adds,
                  std::string &seeds) {
    const uint32_t no_seed[SLH_MAX_WORDS] = {};
    const int words = int(ctx.params.words), last = kFirstWord + words, end = int(rounds);
    if (end < last || end > (words == 8 ? 16 : last + 1))
        throw std::invalid_argument("no attack on so many rounds");
    const std::string input = padded_input(ctx, SLH_SHA256, output.adrs, no_seed, 1);
    const char *block = &input[64];
    auto known_input = [&](int t) {
        return read_big_endian<uint32_t>(block + 4 * t) + slh_sha256_constants[t];
    };

    uint32_t values[3 + 17], *a = values + 3, variables[SLH_MAX_WORDS];
    const auto midstate = sha2_midstate<uint32_t>(input.data());
    fill_from(a + 5, sha2_compress(midstate, block, {0x1f, false}).data(), 8);
    // With zero for the seed's first two bytes, round 5 gives the lowest a[6] that is possible.
    const uint32_t lowest = sha2_compress(midstate, block, {0x3f, false})[0];
    for (int i = 0; i < words; i++)
        variables[i] = slh_swap_bytes(output.value[i]) - (adds ? midstate[i] : 0);
    fill_from(a + end, variables, words);
    for (int t = end - 1; t > last; t--) { // a whole state runs backwards through the padding
        a[t - 7] = 0;
        a[t - 7] = round_input(a + t) - known_input(t);
    }

    auto append = [&](int known_words, uint32_t tail) {
        uint32_t message[16] = {};
        for (int t = kFirstWord; t <= last; t++)
            message[t] =
                slh_swap_bytes(t < known_words ? round_input(a + t) - slh_sha256_constants[t] : tail);
        seeds.append(reinterpret_cast<const char *>(message) + kSeedAt, ctx.params.n);
    };
    if (end == last) { // the seed's last two bytes have not entered
        for (uint32_t tail = 0; tail < kHalf && a[6] - lowest < kHalf; tail++)
            append(last, tail << 16);
        return;
    }
    std::vector<uint16_t> inputs(kHalf);
    (words == 4 ? try_each<9> : words == 6 ? try_each<11> : try_each<13>)(a, lowest, inputs.data());
    const uint16_t padding = uint16_t(known_input(last));
    for (auto at = inputs.begin(); (at = std::find(at, inputs.end(), padding)) != inputs.end(); at++) {
        a[6] = lowest + uint32_t(at - inputs.begin());
        append(last + 1, 0);
    }
}
