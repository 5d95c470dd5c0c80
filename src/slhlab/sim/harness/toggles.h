// Counts the flip-flops that changed since the last look.
//
// Verilator scatters them among its other variables. They are covered by as few 32-byte windows as possible,
// each with a mask, so that an idle unit costs one comparison for each window.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#ifdef __AVX2__
#include <immintrin.h>
#endif

struct Register {
    std::string name;
    uint8_t *data;
    uint32_t entries, entry_bytes, entry_bits;
    uint32_t bytes() const { return entries * entry_bytes; }
};

class ToggleCounter {
  public:
    explicit ToggleCounter(std::vector<const Register *> registers) {
        std::sort(registers.begin(), registers.end(), [](auto *a, auto *b) { return a->data < b->data; });
        for (const Register *reg : registers)
            for (const uint8_t *byte = reg->data; byte < reg->data + reg->bytes(); byte++) {
                if (starts_.empty() || byte >= starts_.back() + kBytes) {
                    starts_.push_back(byte);
                    windows_.emplace_back();
                }
                reinterpret_cast<uint8_t *>(windows_.back().mask)[byte - starts_.back()] = 0xff;
            }
    }

    // A window may reach past the last variable, but not past Verilator's symbol table, which embeds them.
    uint32_t count() {
        Window *window = windows_.data();
#ifdef __AVX2__
        const __m256i nibble = _mm256_set1_epi8(15), zero = _mm256_setzero_si256();
        const __m256i ones =
            _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
        __m256i sums = zero;
        for (const uint8_t *start : starts_) {
            __m256i now = _mm256_loadu_si256(reinterpret_cast<const __m256i *>(start));
            __m256i *last = reinterpret_cast<__m256i *>(window->last);
            __m256i mask = *reinterpret_cast<const __m256i *>(window++->mask), changed = now ^ *last;
            if (_mm256_testz_si256(changed, mask))
                continue;
            *last = now;
            changed &= mask;
            __m256i low = _mm256_shuffle_epi8(ones, changed & nibble);
            __m256i high = _mm256_shuffle_epi8(ones, _mm256_srli_epi16(changed, 4) & nibble);
            sums += _mm256_sad_epu8(_mm256_add_epi8(low, high), zero);
        }
        return uint32_t(sums[0] + sums[1] + sums[2] + sums[3]);
#else
        uint32_t sum = 0;
        for (const uint8_t *start : starts_) {
            uint64_t now[kBytes / 8];
            std::memcpy(now, start, kBytes);
            for (size_t i = 0; i < kBytes / 8; i++)
                sum += __builtin_popcountll((now[i] ^ window->last[i]) & window->mask[i]);
            std::memcpy(window++->last, now, kBytes);
        }
        return sum;
#endif
    }

  private:
    static constexpr size_t kBytes = 32;
    struct alignas(kBytes) Window {
        uint64_t last[kBytes / 8] = {}, mask[kBytes / 8] = {};
    };
    std::vector<const uint8_t *> starts_;
    std::vector<Window> windows_;
};
