// Many runs side by side, which share one program counter. Lane 0 leads, and a lane that would take another
// branch or address than it has parted: it goes on along the leader's way, and computes nonsense.
#pragma once

#include "state.h"

#if defined(__AVX512F__)
#include <immintrin.h>
constexpr int kVectorWords = 16;
#elif defined(__AVX2__)
#include <immintrin.h>
constexpr int kVectorWords = 8;
#else
constexpr int kVectorWords = 4;
#endif

using Vector = u32 __attribute__((vector_size(4 * kVectorWords)));
using SignedVector = i32 __attribute__((vector_size(4 * kVectorWords)));

INLINE bool any(Vector x) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask(__m512i(x), __m512i(x));
#elif defined(__AVX2__)
    return !_mm256_testz_si256(__m256i(x), __m256i(x));
#else
    return x[0] | x[1] | x[2] | x[3];
#endif
}

#define EACH_PART _Pragma("GCC unroll 16") for (int i = 0; i < kParts; i++)
#define LANEWISE(operation)                                                                                  \
    friend INLINE Words operator operation(const Words &a, const Words &b) {                                 \
        Words c;                                                                                             \
        EACH_PART c.parts[i] = a.parts[i] operation b.parts[i];                                              \
        return c;                                                                                            \
    }

// A word for each lane.
template <int kLanes> struct Words {
    static constexpr int kParts = kLanes / kVectorWords;

    Words() = default;
    INLINE Words(u32 all) { EACH_PART parts[i] = Vector{} + all; }
    INLINE Words(const Words &other) { *this = other; }
    INLINE void operator=(const Words &other) { EACH_PART parts[i] = other.parts[i]; }

    INLINE u32 &operator[](int lane) { return reinterpret_cast<u32 *>(parts)[lane]; }
    INLINE u32 operator[](int lane) const { return parts[lane / kVectorWords][lane % kVectorWords]; }
    INLINE Words operator~() const { return *this ^ ~0u; }
    // clang-format off
    LANEWISE(+) LANEWISE(-) LANEWISE(*) LANEWISE(&) LANEWISE(|) LANEWISE(^) LANEWISE(<<) LANEWISE(>>)
        // clang-format on

        friend INLINE Words shifted_signed(const Words &x, const Words &right) {
        Words c;
        EACH_PART c.parts[i] = Vector(SignedVector(x.parts[i]) >> SignedVector(right.parts[i]));
        return c;
    }

    friend INLINE Words rotated(const Words &x, u32 right) {
#ifdef __AVX512F__
        Words c;
        EACH_PART c.parts[i] =
            Vector(_mm512_maskz_rorv_epi32(0xffff, __m512i(x.parts[i]), __m512i(Vector{} + right)));
        return c;
#else
        return rotated(x, Words(right));
#endif
    }

    friend INLINE bool any(const Words &x) {
        Vector all = {};
        EACH_PART all |= x.parts[i];
        return any(all);
    }

    template <class Function> friend void each_lane(const Words &, Function function) {
        for (int lane = 0; lane < kLanes; lane++)
            function([lane](auto &words) -> decltype(auto) { return words[lane]; });
    }

    Vector parts[kParts];
};

// The memory of lane 0 is that of `leader`. The others have their own only where something was stored.
template <int kLanes> class Lanes : public Registers<Words<kLanes>> {
  public:
    using Word = Words<kLanes>;

    struct Parting {
        int lane;
        u32 pc;
        Decision decision;
    };

    Lanes(const Image &image, State &state) : leader(state), slots_(image.bytes / 4), values_(1) {}

    // Makes all lanes equal to the leader. Those from `count` on are ignored.
    void spread(int count) {
        for (const u32 word : stored)
            slots_[word] = 0;
        stored.clear(), values_.resize(1), partings.clear();
        spread_registers();
        for (int lane = 0; lane < kLanes; lane++)
            together[lane] = lane < count ? ~0u : 0;
    }

    void spread_registers() {
        std::copy_n(leader.r, kRegisters, this->r);
        this->pc = leader.pc, this->it = leader.it;
    }

    void update_leader() {
        for (u32 i = 0; i < kRegisters; i++)
            leader.r[i] = this->r[i][0];
        leader.pc = this->pc, leader.it = this->it, leader.address = this->address;
    }

    INLINE Word word(u32 number) const {
        return slots_[number] ? values_[slots_[number]] : Word(leader.load(4 * number, 4));
    }

    // For writing to the lanes but the first.
    INLINE Word &own(u32 number) {
        if (RARELY(!slots_[number]))
            add_slot(number);
        return values_[slots_[number]];
    }

    INLINE Word load(u32 offset, u32 bytes) const {
        if (bytes == 4 && offset % 4 == 0)
            return word(offset / 4);
        Word value = word(offset / 4) >> offset % 4 * 8;
        if (offset % 4 + bytes > 4)
            value = value | word(offset / 4 + 1) << (32 - offset % 4 * 8);
        return value & bits_of(~0u, 0, 8 * bytes);
    }

    INLINE void store(u32 offset, u32 bytes, const Word &value) {
        Word &first = own(offset / 4);
        if (const u32 ones = bits_of(~0u, 0, 8 * bytes), left = offset % 4 * 8; bytes == 4 && !left) {
            first = value;
        } else {
            first = (first & ~(ones << left)) | value << left;
            if (offset % 4 + bytes > 4) {
                Word &second = own(offset / 4 + 1);
                second = (second & ~(ones >> (32 - left))) | value >> (32 - left);
            }
        }
        leader.store(offset, bytes, value[0]);
    }

    INLINE bool varies(const Word &value) const { return any((value ^ value[0]) & together); }

    INLINE u32 agreed(const Word &value, Decision decision, u32 pc) {
        if (RARELY(varies(value)))
            part(Word(value), decision, pc);
        return value[0];
    }

    State &leader;
    Word together; // all ones in the lanes that have not parted
    std::vector<Parting> partings;
    std::vector<u32> stored; // the numbers of the words that the lanes have their own of

  private:
    NOINLINE void add_slot(u32 number) {
        slots_[number] = u32(values_.size());
        values_.emplace_back(leader.load(4 * number, 4)), stored.push_back(number);
    }

    NOINLINE void part(const Word &value, Decision decision, u32 pc) {
        for (int lane = 1; lane < kLanes; lane++)
            if (together[lane] && value[lane] != value[0])
                together[lane] = 0, partings.push_back({lane, pc, decision});
    }

    Zeros<u32> slots_;
    std::vector<Word> values_;
};
