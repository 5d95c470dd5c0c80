// The interface between the Python module and the numeric loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// A fused multiply-add rounds differently from a product and a sum. Forbidding the compiler to fuse them
// makes every instruction set give the same bits, so the machines of a cluster may differ.
#if defined(__clang__)
#pragma clang fp contract(off)
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif

#define SLH_INLINE inline __attribute__((always_inline))

namespace slhlab {

enum class Simd { portable, neon, avx2, avx512 };

// Runs `Kernel::run<has_fma>(arguments...)`, compiled for one instruction set. The loops are plain C++,
// shaped so that the compiler vectorises them: every instruction set shares one source.
#if defined(__x86_64__)
template <class Kernel, class... A> __attribute__((target("avx2,fma"))) void run_avx2(A... arguments) {
    Kernel::template run<true>(arguments...);
}
template <class Kernel, class... A>
__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"))) void run_avx512(A... arguments) {
    Kernel::template run<true>(arguments...);
}
#endif

template <class Kernel, class... A> void dispatch(Simd simd, A... arguments) {
#if defined(__x86_64__)
    if (simd == Simd::avx512)
        return run_avx512<Kernel>(arguments...);
    if (simd == Simd::avx2)
        return run_avx2<Kernel>(arguments...);
#elif defined(__aarch64__)
    if (simd == Simd::neon)
        return Kernel::template run<true>(arguments...);
#endif
    (void)simd;
    Kernel::template run<false>(arguments...);
}

// Calls `action` with the order as a compile-time constant.
template <class Action> void by_order(int order, Action action) {
    if (order == 1)
        action(std::integral_constant<int, 1>{});
    else if (order == 2)
        action(std::integral_constant<int, 2>{});
    else
        action(std::integral_constant<int, 3>{});
}

// The traces of one class, and the samples [begin, end) that one thread takes.
struct Rows {
    const void *const *trace;
    size_t count, begin, end;
};

// One class's sums of x^1 .. x^(2 order) over 16-bit integers, as rows of `length` words. The first two
// powers take a row each; a higher power takes two, its low and its high word.
struct ExactSums {
    uint64_t *words;
    size_t length;
    int order;

    static constexpr size_t rows(int order) { return 4 * order - 2; }

    SLH_INLINE __int128 get(int power, size_t j) const {
        if (power <= 2)
            return int64_t(words[(power - 1) * length + j]);
        const uint64_t *low = words + (2 * power - 4) * length + j;
        return __int128((unsigned __int128)low[length] << 64 | *low);
    }

    SLH_INLINE void add(int power, size_t j, __int128 value) const {
        if (power <= 2) {
            words[(power - 1) * length + j] += uint64_t(value);
            return;
        }
        uint64_t *low = words + (2 * power - 4) * length + j;
        unsigned __int128 sum = (unsigned __int128)get(power, j) + value;
        *low = uint64_t(sum);
        low[length] = uint64_t(sum >> 64);
    }
};

// One class's sums in floating point. Row 0 is a pivot near the mean; row k sums (x - pivot)^k.
struct CentredSums {
    double *values;
    size_t length;
    int order;

    static constexpr size_t rows(int order) { return 2 * order + 1; }
    SLH_INLINE double &at(int row, size_t j) const { return values[row * length + j]; }
};

// Turns sums of d^0 .. d^Top into sums of (d + step)^0 .. (d + step)^Top, by Pascal's triangle.
template <int Top, class T> SLH_INLINE void shift(T (&sums)[Top + 1], T step) {
#pragma GCC unroll 6
    for (int low = 1; low <= Top; low++)
#pragma GCC unroll 6
        for (int power = Top; power >= low; power--)
            sums[power] += step * sums[power - 1];
}

// Unsigned samples are summed as x - 32768, so that both kinds have the same range.
void add_exact(Simd simd, Rows rows, bool is_unsigned, ExactSums sums);
void merge_exact(ExactSums into, ExactSums from);
void centre_exact(ExactSums from, size_t begin, uint64_t count, double offset, CentredSums into);

void add_centred(Simd simd, Rows rows, bool is_double, uint64_t count_before, CentredSums sums);
void merge_centred(CentredSums into, uint64_t into_count, CentredSums from, uint64_t from_count);

// Welch's t for each sample. It is NaN where the sums have overflowed.
void welch(CentredSums first, uint64_t first_count, CentredSums second, uint64_t second_count, double *t);

template <class Sample> using Real = std::conditional_t<std::is_same_v<Sample, double>, double, float>;

// With z = |trace - centre| * weight, writes the means of z and of z^2, the largest z and its place.
template <class Sample>
void deviations(Simd simd, const Sample *trace, const Real<Sample> *centre, const Real<Sample> *weight,
                size_t length, double *out);

// noisy[j] = clean[j] + sigma z, where the standard normal z depends on `key` and first + j alone.
// `first` is a multiple of 128.
void add_noise(Simd simd, const uint16_t *clean, float *noisy, size_t length, uint64_t key, float sigma,
               size_t first = 0);

} // namespace slhlab
