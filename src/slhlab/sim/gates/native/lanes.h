// One bit for each of 512 traces, and the sums and transpositions of such vectors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>
#include <sys/mman.h>
#include <vector>

#ifdef __AVX2__
#include <immintrin.h>
#endif

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;

constexpr int kLanes = 512;

// The compiler splits it into whatever vectors the processor has.
typedef u64 Bits __attribute__((vector_size(kLanes / 8), aligned(kLanes / 8)));
struct alignas(kLanes / 8) Vec {
    Bits bits;
};

// Large arrays get huge pages, since they are read all over.
template <class T> struct Paged {
    using value_type = T;
    static constexpr size_t kPage = 1 << 21;

    Paged() = default;
    template <class Other> Paged(const Paged<Other> &) {}
    bool operator==(const Paged &) const { return true; }
    bool operator!=(const Paged &) const { return false; }

    static std::align_val_t alignment(size_t count) {
        return std::align_val_t(count * sizeof(T) < kPage ? alignof(T) : kPage);
    }
    void deallocate(T *memory, size_t count) { operator delete(memory, alignment(count)); }
    T *allocate(size_t count) {
        void *memory = operator new(count * sizeof(T), alignment(count));
#ifdef MADV_HUGEPAGE
        if (count * sizeof(T) >= kPage)
            madvise(memory, count * sizeof(T), MADV_HUGEPAGE);
#endif
        return static_cast<T *>(memory);
    }
};
using Vecs = std::vector<Vec, Paged<Vec>>;

inline Bits all(bool bit) {
    return Bits{} - u64(bit);
}

inline bool any(const Bits &v) {
#if defined(__AVX512F__)
    return _mm512_test_epi64_mask(__m512i(v), __m512i(v));
#elif defined(__AVX2__)
    const __m256i *halves = reinterpret_cast<const __m256i *>(&v), both = halves[0] | halves[1];
    return !_mm256_testz_si256(both, both);
#else
    return (v[0] | v[1] | v[2] | v[3] | v[4] | v[5] | v[6] | v[7]) != 0;
#endif
}

inline bool lane(const Bits &v, int number) {
    return v[number / 64] >> number % 64 & 1;
}

inline int first_lane(const Bits &v) {
    for (int word = 0; word < 8; word++)
        if (v[word])
            return 64 * word + __builtin_ctzll(v[word]);
    return -1;
}

inline bool varies(const Bits &v) {
    return any(v ^ all(v[0] & 1));
}

inline Bits choose(const Bits &s, const Bits &if_set, const Bits &if_clear) {
    return (s & if_set) | (~s & if_clear);
}

inline Bits ones_by_word(const Bits &v) {
#ifdef __AVX512VPOPCNTDQ__
    return Bits(_mm512_popcnt_epi64(__m512i(v)));
#else
    Bits counts;
    for (int word = 0; word < 8; word++)
        counts[word] = __builtin_popcountll(v[word]);
    return counts;
#endif
}

inline u64 total(const Bits &v) {
    return v[0] + v[1] + v[2] + v[3] + v[4] + v[5] + v[6] + v[7];
}

// Between a word for each trace, where trace 64w + j has rows[j][w], and a vector for each bit.
inline void transpose(Bits *rows) {
    u64 mask = 0xffffffff;
    for (int step = 32; step; step /= 2, mask ^= mask << step)
        for (int i = 0; i < 64; i = (i + step + 1) & ~step) {
            const Bits moved = (rows[i] >> step ^ rows[i + step]) & mask;
            rows[i] ^= moved << step;
            rows[i + step] ^= moved;
        }
}

// Counts, for each trace, the vectors in which its bit is set.
class Counter {
  public:
    // Room for 64 vectors, of which `commit` takes the first few.
    Bits *room() { return buffer_ + used_; }
    void commit(int count) {
        if ((used_ += count) >= 64)
            flush();
    }
    void add(const Bits &v) { *room() = v, commit(1); }

    // Adds the counts, times 2^shift, to out[stride * trace], and starts again.
    void take(u32 *out, size_t stride, int n_traces, int shift) {
        while (used_ % 64)
            buffer_[used_++] = Bits{};
        flush();
        for (int plane = 0; plane < kPlanes; plane++) {
            const Bits bits = planes_[plane];
            if (any(bits))
                for (int trace = 0; trace < kLanes; trace += 16) {
                    const Words spread = Words{} + u32(bits[trace / 64] >> trace % 64);
                    sums_[trace / 16] += (spread >> kCount & 1) << (plane + shift);
                }
            planes_[plane] = Bits{};
        }
        for (int trace = 0; trace < n_traces; trace++)
            out[stride * trace] += sums_[trace / 16][trace % 16];
        std::memset(sums_, 0, sizeof sums_);
    }

  private:
    typedef u32 Words __attribute__((vector_size(64)));
    static constexpr Words kCount = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    static constexpr int kPlanes = 24;

    // Adds 2^Level vectors into the planes below Level, and returns the carry.
    template <int Level> static Bits tree(const Bits *in, Bits *planes) {
        if constexpr (Level == 0) {
            return *in;
        } else {
            const Bits a = tree<Level - 1>(in, planes), b = tree<Level - 1>(in + (1 << (Level - 1)), planes);
            const Bits before = planes[Level - 1];
            planes[Level - 1] = before ^ a ^ b;
            return choose(a ^ b, before, a);
        }
    }

    __attribute__((noinline, flatten)) void flush() {
        for (; used_ >= 64; used_ -= 64) {
            Bits low[6];
            std::memcpy(low, planes_, sizeof low);
            Bits carry = tree<6>(buffer_ + used_ - 64, low);
            std::memcpy(planes_, low, sizeof low);
            for (int plane = 6; plane < kPlanes; plane++) {
                const Bits before = planes_[plane];
                planes_[plane] = before ^ carry;
                carry &= before;
            }
        }
    }

    Bits buffer_[128], planes_[kPlanes] = {};
    Words sums_[kLanes / 16] = {};
    int used_ = 0;
};
