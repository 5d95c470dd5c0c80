// Tells when a store completes one of some values of equal length.
#pragma once

#include <bitset>
#include <cstdint>
#include <cstring>
#include <vector>

class Lookout {
    using u32 = uint32_t;

  public:
    void expect(const uint8_t *values, u32 count, u32 bytes) {
        values_.assign(values, values + count * bytes);
        bytes_ = bytes;
        for (mask_ = 4095; mask_ < 2 * values_.size();)
            mask_ = 2 * mask_ + 1;
        table_.assign(mask_ + 1, 0);
        filter_.reset();
        for (u32 at = 0; at < values_.size(); at += 4) {
            u32 slot = word(&values_[at]) & mask_; // the values are hashes
            while (table_[slot])
                slot = (slot + 1) & mask_;
            table_[slot] = at + 4;
            filter_[word(&values_[at]) % kFilterBits] = true;
        }
    }

    u32 bytes() const { return bytes_; }

    // Whether the four bytes at `place` are part of a whole value, of which, and from which of its bytes on.
    __attribute__((always_inline)) bool sees(const uint8_t *place, u32 &number, u32 &offset) const {
        if (__builtin_expect(!filter_[word(place) % kFilterBits], 1))
            return false;
        for (u32 slot = word(place) & mask_; table_[slot]; slot = (slot + 1) & mask_) {
            const u32 at = table_[slot] - 4;
            if (word(&values_[at]) == word(place) &&
                !std::memcmp(place - at % bytes_, &values_[at - at % bytes_], bytes_))
                return number = at / bytes_, offset = at % bytes_, true;
        }
        return false;
    }

    static u32 word(const uint8_t *place) {
        u32 value;
        std::memcpy(&value, place, 4);
        return value;
    }

  private:
    static constexpr u32 kFilterBits = 1 << 21;
    std::bitset<kFilterBits> filter_; // rules out most stores sooner than the table does
    std::vector<uint8_t> values_;
    std::vector<u32> table_;
    u32 bytes_ = 0, mask_ = 0;
};
