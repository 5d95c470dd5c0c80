// Two ways past a call without running it: by the record of an earlier one, and by doing Keccak natively.
#pragma once

#include "cells.h"

#include <unordered_map>

// A call that reads what a recorded one read also writes what that one wrote, so replaying a record is exact.
//
// What a call reads next follows from what it has read so far. The records of a function thus form a tree:
// where one stops matching, the value that was found there leads to the next that may.
class Records {
  public:
    struct Record {
        Cells reads, writes; // the reads in their order
        u32 back;
        u64 length;
        bool has_window;
    };

    const Record *find(const State &state) const {
        u64 key = state.pc;
        return search(key, [&](const Cell &cell, size_t) { return value_of(state, cell.number); });
    }

    void add(u32 entry, Record record) {
        u64 key = entry;
        const auto value = [&](const Cell &, size_t at) {
            return at < record.reads.size() ? record.reads[at].value : 0;
        };
        if (!search(key, value))
            cells += record.reads.size() + record.writes.size(), tree_.emplace(key, std::move(record));
    }

    size_t cells = 0;

  private:
    // Leaves in `key` where the record would be, if there is none.
    template <class Value> const Record *search(u64 &key, Value value) const {
        for (size_t at = 0;;) {
            const auto found = tree_.find(key);
            if (found == tree_.end())
                return nullptr;
            const Cells &reads = found->second.reads;
            while (at < reads.size() && !((value(reads[at], at) ^ reads[at].value) & reads[at].bits))
                at++;
            if (at >= reads.size())
                return &found->second;
            key = mixed(key, at << 32 | (value(reads[at], at) & reads[at].bits)), at++;
        }
    }

    std::unordered_map<u64, Record> tree_;
};

// Whether a function hands this register back as it got it.
inline bool outlives_a_call(const Image &image, u32 r) {
    return r == image.sp || r == image.ra ||
           (image.arm ? (r >= 4 && r <= 11) || (r >= 32 && r < 48)
                      : r == 8 || r == 9 || (r >= 18 && r <= 27));
}

// Returns from the call that `state` has just entered, if it finds `others` as they were when it was studied.
template <class Watcher>
bool takes_the_call(const Image &image, State &state, Watcher &watcher, const Cells &others) {
    const auto differs = [&](const Cell &cell) {
        return (value_of(state, cell.number) ^ cell.value) & cell.bits;
    };
    if (std::any_of(others.begin(), others.end(), differs) || state.r[image.ra] % 2 != image.arm)
        return false;
    for (const Cell &cell : others)
        watcher.needs(cell.number, cell.bits);
    watcher.needs(image.sp, ~0u), watcher.needs(image.ra, ~0u);
    return state.pc = state.r[image.ra] & ~1u, true;
}

constexpr u32 kKeccakBytes = 200;

// FIPS 202.
inline void keccak(u8 *bytes) {
    const auto left = [](u64 x, int by) { return x << (by & 63) | x >> (-by & 63); };
    u64 a[25], b[25], parity[5];
    std::memcpy(a, bytes, kKeccakBytes);
    for (u32 round = 0, lfsr = 1; round < 24; round++) {
#pragma GCC unroll 5
        for (int x = 0; x < 5; x++)
            parity[x] = a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20];
        b[0] = a[0] ^ parity[4] ^ left(parity[1], 1);
#pragma GCC unroll 24
        for (int t = 1, x = 1, y = 0; t <= 24; t++) {
            const int row = (2 * x + 3 * y) % 5;
            b[y + 5 * row] =
                left(a[x + 5 * y] ^ parity[(x + 4) % 5] ^ left(parity[(x + 1) % 5], 1), t * (t + 1) / 2);
            x = y, y = row;
        }
#pragma GCC unroll 25
        for (int i = 0; i < 25; i++)
            a[i] = b[i] ^ (~b[i / 5 * 5 + (i + 1) % 5] & b[i / 5 * 5 + (i + 2) % 5]);
#pragma GCC unroll 7
        for (int j = 0; j < 7; j++)
            a[0] ^= u64(lfsr & 1) << ((1 << j) - 1), lfsr = lfsr << 1 ^ (lfsr >> 7) * 0x171;
    }
    std::memcpy(bytes, a, kKeccakBytes);
}

// A function that was seen to apply Keccak-f to the state at its first argument. Doing that natively leaves
// nothing on the stack or in scratch registers, and so is exact only if nothing reads those.
struct NativeKeccak {
    // Where its state would lie, or 0.
    static u32 state_of(const Image &image, const State &state) {
        const u32 address = state.r[image.a0], last = address + kKeccakBytes - 1;
        const bool fits = address % 4 == 0 && image.pages[address / kPage] & image.pages[last / kPage] & 1;
        return fits ? image.offset_of(address) : 0;
    }

    template <class Watcher> bool replaces(const Image &image, State &state, Watcher &watcher) const {
        const u32 offset = state.pc == entry ? state_of(image, state) : 0;
        if (!offset || !takes_the_call(image, state, watcher, others))
            return false;
        watcher.needs(image.a0, ~0u);
        for (u32 at = 0; at < kKeccakBytes; at += 4)
            watcher.needs(cell_at(offset + at), ~0u);
        u8 lanes[kKeccakBytes];
        std::memcpy(lanes, &state.memory[offset], kKeccakBytes), keccak(lanes),
            state.write(offset, lanes, kKeccakBytes);
        return true;
    }

    u32 entry = 1;
    u64 length = 0;
    Cells others; // what else it reads, such as a number of rounds
};
