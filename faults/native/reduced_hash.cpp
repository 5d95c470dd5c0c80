#include "reduced_hash.h"

#define LANE_ROL(a, bits) ((a) << (bits) | (a) >> (-(bits) & 63))
#define LANE_XOR3 WORD_XOR3
#define LANE_CHI(a, b, c) ((a) ^ (~(b) & (c)))
#define LANE_THETA(a, x) ((a) ^ d[x])
#define LANE_FENCE() ((void)0)

namespace {

const Cut kWhole = {std::bitset<80>().set(), true};

void append_big_endian(std::string &to, uint64_t value, size_t bytes) {
    while (bytes--)
        to.push_back(char(value >> 8 * bytes));
}

std::string shake(const std::string &input, Cut cut) {
    KeccakState state{};
    for (size_t at = 0; at < input.size(); at += SHAKE256_RATE) {
        KeccakState block{};
        std::memcpy(block.data(), &input[at], SHAKE256_RATE);
        for (size_t i = 0; i < state.size(); i++)
            state[i] ^= block[i];
        for (size_t round = 0; round < KECCAK_ROUNDS; round++)
            if (cut.rounds[round] || at + SHAKE256_RATE < input.size())
                state = keccak_round(state, slh_keccak_constants[round]);
    }
    return std::string(reinterpret_cast<const char *>(state.data()), 4 * SLH_MAX_WORDS);
}

template <class Word> std::string sha2(const std::string &input, Cut cut) {
    constexpr size_t block = 16 * sizeof(Word);
    auto state = sha2_midstate<Word>(input.data());
    for (size_t at = block; at < input.size(); at += block)
        state = sha2_compress(state, &input[at], at + block < input.size() ? kWhole : cut);
    std::string digest;
    for (Word word : state)
        append_big_endian(digest, word, sizeof word);
    return digest;
}

} // namespace

std::string padded_input(const slh_ctx &ctx, slh_hash hash, const slh_adrs &adrs, const uint32_t *in,
                         uint32_t count) {
    bool keccak = hash == SLH_SHAKE256;
    size_t block = keccak ? SHAKE256_RATE : hash == SLH_SHA256 ? 64 : 128;
    std::string input(reinterpret_cast<const char *>(ctx.pk_seed), ctx.params.n);
    if (!keccak)
        input.resize(block);
    append_big_endian(input, adrs.layer, keccak ? 4 : 1);
    input.append(keccak ? 4 : 0, 0);
    append_big_endian(input, uint64_t(adrs.tree_high) << 32 | adrs.tree_low, 8);
    append_big_endian(input, adrs.type, keccak ? 4 : 1);
    for (uint32_t field : {adrs.keypair, adrs.height, adrs.index})
        append_big_endian(input, field, 4);
    input.append(reinterpret_cast<const char *>(in), count * ctx.params.n);

    size_t length = input.size(), padded = (length + (keccak ? 0 : block / 8)) / block * block + block;
    input.push_back(char(keccak ? 0x1f : 0x80));
    input.resize(keccak ? padded : padded - 8);
    if (keccak)
        input.back() ^= char(0x80);
    else
        append_big_endian(input, 8 * length, 8);
    return input;
}

KeccakState keccak_round(const KeccakState &in, uint64_t constant) {
    KeccakState out;
    KECCAK_ROUND(uint64_t, out, in, constant);
    return out;
}

std::array<uint64_t, 5> before_chi(const KeccakState &in) {
    KECCAK_COLUMNS(uint64_t, in);
    uint64_t d[5] = {KECCAK_EFFECT(0), KECCAK_EFFECT(1), KECCAK_EFFECT(2), KECCAK_EFFECT(3),
                     KECCAK_EFFECT(4)};
    return {KECCAK_GATHER(in, 0, 0), KECCAK_GATHER(in, 6, 44), KECCAK_GATHER(in, 12, 43),
            KECCAK_GATHER(in, 18, 21), KECCAK_GATHER(in, 24, 14)};
}

template <class Word>
std::array<Word, 8> sha2_compress(std::array<Word, 8> state, const char *block, Cut cut) {
    Word w[16];
    for (size_t t = 0; t < 16; t++)
        w[t] = read_big_endian<Word>(block + t * sizeof(Word));
    auto [a, b, c, d, e, f, g, h] = state;
    for (size_t t = 0; t < (sizeof(Word) == 4 ? 64 : 80); t++) {
        if constexpr (sizeof(Word) == 4) {
            if (t >= 16)
                SHA2_EXPAND(SHA256, w, t);
            if (cut.rounds[t])
                SHA2_ROUND(Word, SHA256, w[t % 16] + slh_sha256_constants[t]);
        } else {
            if (t >= 16)
                SHA2_EXPAND(SHA512, w, t);
            if (cut.rounds[t])
                SHA2_ROUND(Word, SHA512, w[t % 16] + slh_sha512_constants[t]);
        }
    }
    std::array<Word, 8> result = {a, b, c, d, e, f, g, h};
    for (size_t i = 0; i < 8 && cut.adds; i++)
        result[i] += state[i];
    return result;
}

template <class Word> std::array<Word, 8> sha2_midstate(const char *block) {
    std::array<Word, 8> state;
    std::memcpy(state.data(), (sizeof(Word) == 4 ? slh_soft_sha256 : slh_soft_sha512).initial, sizeof state);
    return sha2_compress(state, block, kWhole);
}

template std::array<uint32_t, 8> sha2_compress(std::array<uint32_t, 8>, const char *, Cut);
template std::array<uint32_t, 8> sha2_midstate(const char *);

void reduced_call(const slh_ctx &ctx, slh_hash hash, Cut cut, uint32_t *out, const slh_adrs &adrs,
                  const uint32_t *in, uint32_t count) {
    auto digest = hash == SLH_SHAKE256 ? shake : hash == SLH_SHA256 ? sha2<uint32_t> : sha2<uint64_t>;
    std::memcpy(out, digest(padded_input(ctx, hash, adrs, in, count), cut).data(), ctx.params.n);
}
