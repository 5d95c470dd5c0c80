// Vectors with one lane for each trace. Everything that depends on the instruction set is in this file.
//
// The build defines LANES. Without AVX2 or AVX-512 the compiler lowers the generic vectors as best it can.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX512BW__) && LANES == 8
#define WITH_AVX512
#elif defined(__AVX2__) && LANES == 4
#define WITH_AVX2
#endif
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define INLINED __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

using u32 = uint32_t;
using u64 = uint64_t;
using Word = u32 __attribute__((vector_size(4 * LANES)));
using SignedWord = int32_t __attribute__((vector_size(4 * LANES)));
using Wide = u64 __attribute__((vector_size(8 * LANES)));

// Calls `step` with each of 0 to N - 1 as a compile-time constant.
template <class Step, int... I> INLINE void unroll(Step step, std::integer_sequence<int, I...>) {
    (step(std::integral_constant<int, I>{}), ...);
}
template <int N, class Step> INLINE void unroll(Step step) {
    unroll(step, std::make_integer_sequence<int, N>{});
}

INLINE Word splat(u32 value) {
    return Word{} + value;
}

INLINE Wide widen(Wide value) {
    return value;
}
INLINE Wide widen(Word value) {
#if defined(WITH_AVX512)
    return Wide(_mm512_maskz_cvtepu32_epi64(0xff, __m256i(value)));
#elif defined(WITH_AVX2)
    return Wide(_mm256_cvtepu32_epi64(__m128i(value)));
#else
    return __builtin_convertvector(value, Wide);
#endif
}

INLINE Word narrow(Wide value) {
    return __builtin_convertvector(value, Word);
}

INLINE Wide join(Word low, Word high) {
    return widen(low) | widen(high) << 32;
}

// Word `index` of a little-endian register.
INLINE Word word_of(const Wide *value, u32 index) {
    return narrow(value[index / 2] >> 32 * (index % 2));
}

INLINE bool any(Word value) {
#if defined(WITH_AVX512)
    return !_mm256_testz_si256(__m256i(value), __m256i(value));
#elif defined(WITH_AVX2)
    return !_mm_testz_si128(__m128i(value), __m128i(value));
#elif defined(__AVX512F__) && LANES == 16
    return _mm512_test_epi32_mask(__m512i(value), __m512i(value));
#else
    u32 all = 0;
    for (int lane = 0; lane < LANES; lane++)
        all |= value[lane];
    return all;
#endif
}

// `yes` in the lanes where `flag` is 1, and `no` where it is 0.
INLINE Word choose(Word flag, Word yes, Word no) {
    return no ^ ((yes ^ no) & -flag);
}
INLINE Wide choose(Word flag, Wide yes, Wide no) {
    return no ^ ((yes ^ no) & -widen(flag));
}

INLINE Word swap_bytes(Word x) {
    return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24;
}

template <int Distance> INLINE Word rotate_left(Word x) {
    return x << Distance | x >> (32 - Distance);
}
template <int Distance> INLINE Wide rotate_left(Wide x) {
    if constexpr (Distance == 0)
        return x;
#if defined(WITH_AVX512)
    else
        return Wide(_mm512_maskz_rol_epi64(0xff, __m512i(x), Distance));
#else
#if defined(WITH_AVX2)
    else if constexpr (Distance % 8 == 0) {
        constexpr u64 bytes = 0x0706050403020100, next = 0x0808080808080808;
        constexpr u64 order = bytes << Distance | bytes >> (64 - Distance);
        return Wide(_mm256_shuffle_epi8(__m256i(x), __m256i(Wide{order, order + next, order, order + next})));
    }
#endif
    else if constexpr (Distance == 1) // more ports add than shift
        return (x + x) | x >> 63;
    else
        return x << Distance | x >> (64 - Distance);
#endif
}

// The low half of (high, low) >> Distance.
template <int Distance> INLINE Wide shift_pair(Wide high, Wide low) {
#if defined(WITH_AVX512) && defined(__AVX512VBMI2__)
    return Wide(_mm512_shrdi_epi64(__m512i(low), __m512i(high), Distance));
#else
    return low >> Distance | high << (64 - Distance);
#endif
}

// Any bitwise function of three vectors. AVX-512 takes one instruction, given the function's truth table.
template <class Function> INLINE Wide ternary(Function function, Wide a, Wide b, Wide c) {
#if defined(WITH_AVX512)
    constexpr int table = function(0xf0, 0xcc, 0xaa) & 0xff;
    return Wide(_mm512_ternarylogic_epi64(__m512i(a), __m512i(b), __m512i(c), table));
#else
    return function(a, b, c);
#endif
}
template <class Function> INLINE Word ternary(Function function, Word a, Word b, Word c) {
    return function(a, b, c);
}

template <class Vector> INLINE Vector xor3(Vector a, Vector b, Vector c) {
    return ternary([](auto x, auto y, auto z) INLINED { return x ^ y ^ z; }, a, b, c);
}

// Counting bits takes two steps, so that several vectors can share the second. `partial_count` gives
// 2^Shift times the number of set bits, spread over a lane's bytes; `sum_counts` takes a sum of those in
// which no byte has overflowed.
#if defined(WITH_AVX512) && defined(__AVX512VPOPCNTDQ__)
#define WITH_POPULATION_COUNT
template <int Shift = 0> INLINE Wide partial_count(Wide x) {
    return Wide(_mm512_popcnt_epi64(__m512i(x))) << Shift;
}
INLINE Wide sum_counts(Wide counts) {
    return counts;
}
#elif LANES == 1
#define WITH_POPULATION_COUNT
template <int Shift = 0> INLINE Wide partial_count(Wide x) {
    return Wide{u64(__builtin_popcountll(x[0])) << Shift};
}
INLINE Wide sum_counts(Wide counts) {
    return counts;
}
#elif defined(WITH_AVX512) || defined(WITH_AVX2)
template <int Shift = 0> INLINE Wide partial_count(Wide x) {
    constexpr u64 low = 0x0302020102010100ull << Shift, high = 0x0403030203020201ull << Shift;
    auto look_up = [](Wide nibbles) INLINED {
        nibbles &= 0x0f0f0f0f0f0f0f0f;
#if defined(WITH_AVX512)
        return Wide(
            _mm512_shuffle_epi8(__m512i(Wide{low, high, low, high, low, high, low, high}), __m512i(nibbles)));
#else
        return Wide(_mm256_shuffle_epi8(__m256i(Wide{low, high, low, high}), __m256i(nibbles)));
#endif
    };
    return look_up(x) + look_up(x >> 4);
}
INLINE Wide sum_counts(Wide counts) {
#if defined(WITH_AVX512)
    return Wide(_mm512_sad_epu8(__m512i(counts), __m512i{}));
#else
    return Wide(_mm256_sad_epu8(__m256i(counts), __m256i{}));
#endif
}
#else
template <int Shift = 0> INLINE Wide partial_count(Wide x) {
    x -= x >> 1 & 0x5555555555555555;
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) << Shift;
}
INLINE Wide sum_counts(Wide counts) {
    counts = (counts & 0x00ff00ff00ff00ff) + (counts >> 8 & 0x00ff00ff00ff00ff);
    counts += counts >> 16;
    return (counts + (counts >> 32)) & 0xffff;
}
#endif

template <class Vector> INLINE Wide count_bits(Vector x) {
    return sum_counts(partial_count(widen(x)));
}

// The traces share one control state, which follows lane 0. A lane that would have decided otherwise has
// strayed: from then on it computes nonsense, harmlessly, and its trace must be run again.
struct Lockstep {
    Word strayed = {};

    INLINE u32 follow(Word decision) {
        strayed |= decision ^ decision[0];
        return decision[0];
    }
};
