// Recognises a program's SHA-256 compression function by what one call of it did, and does that natively.
#pragma once

#include "shortcuts.h"

#include <array>
#include <cmath>
#include <map>

// FIPS 180-4, section 6.2.2. The constants are the fractions of the first primes' cube roots.
inline void compress_sha256(u32 *state, const u32 *block) {
    static const auto constants = [] {
        std::array<u32, 64> found{};
        for (u32 count = 0, n = 2, divisor; count < 64; n++) {
            for (divisor = 2; n % divisor;)
                divisor++;
            if (divisor == n)
                found[count++] = u32(u64(std::ldexp(std::cbrt(double(n)), 32)));
        }
        return found;
    }();
    const auto right = [](u32 x, int by) { return x >> by | x << (32 - by); };
    u32 v[8], w[16];
    std::copy_n(state, 8, v), std::copy_n(block, 16, w);
#pragma GCC unroll 64
    for (int i = 0; i < 64; i++) {
        const auto at = [&](int letter) -> u32 & { return v[(letter - i) & 7]; };
        const u32 a = at(0), e = at(4), x = w[(i + 1) & 15], y = w[(i + 14) & 15];
        if (i >= 16)
            w[i & 15] += (right(x, 7) ^ right(x, 18) ^ x >> 3) + w[(i + 9) & 15] +
                         (right(y, 17) ^ right(y, 19) ^ y >> 10);
        at(7) += (right(e, 6) ^ right(e, 11) ^ right(e, 25)) + ((e & at(5)) ^ (~e & at(6))) + constants[i] +
                 w[i & 15];
        at(3) += at(7);
        at(7) += (right(a, 2) ^ right(a, 13) ^ right(a, 22)) + ((a & at(1)) | (at(2) & (a | at(1))));
    }
    for (int i = 0; i < 8; i++)
        state[i] += v[i];
}

// Like NativeKeccak, it leaves nothing on the stack or in scratch registers.
class NativeSha256 {
  public:
    // Takes on the function at `at` if this call, which has just left `after`, made one compression and
    // wrote nothing else but its stack frame.
    void learn(const Image &image, const State &after, u32 at, const Cells &reads, const Cells &writes,
               u64 instructions) {
        std::map<u32, u32> before;
        for (const Cell &cell : reads)
            before.emplace(cell.number, cell.value);
        const u32 stack = cell_at(image.offset_of(after.r[image.sp] - 4));
        std::vector<u32> kept;
        for (const Cell &cell : writes) {
            if (cell.number == image.a0)
                result_ = {cell};
            if (cell.number >= kRegisters && stack - cell.number >= kMostFrameWords)
                kept.push_back(cell.number);
        }
        if (kept.size() != 8 || kept[7] != kept[0] + 7)
            return;
        // The nearest pointer wins. Where two are as near, the state gets the first and the block the last.
        for (u32 offset = 0; offset < kFarthest && !length; offset += 4)
            for (u32 reg = image.a0; reg < image.a0 + 3u && !length; reg++)
                if (before.count(reg) && cell_at(image.offset_of(before[reg] + offset)) == kept[0])
                    state_ = {reg, offset, false},
                    length = find_block(image, after, before) ? instructions : 0;
        if (!length)
            return;
        const u32 block = cell_at(image.offset_of(before[block_.reg] + block_.offset));
        for (const Cell &cell : reads)
            if (const u32 r = cell.number; !outlives_a_call(image, r) && r != state_.reg && r != block_.reg &&
                                           r - kept[0] >= 8 && r - block >= 16)
                others_.push_back(cell);
        entry = at;
    }

    template <class Watcher> bool replaces(const Image &image, State &state, Watcher &watcher) const {
        u32 hash[8], block[16];
        const u32 at = state.pc == entry ? state_.read(image, state, hash, 8, true) : 0;
        const u32 block_at = at ? block_.read(image, state, block, 16, false) : 0;
        if (!block_at || !takes_the_call(image, state, watcher, others_))
            return false;
        watcher.needs(state_.reg, ~0u), watcher.needs(block_.reg, ~0u);
        for (u32 i = 0; i < 16; i++)
            watcher.needs(cell_at(block_at) + i, ~0u), watcher.needs(cell_at(at) + i % 8, ~0u);
        compress_sha256(hash, block);
        for (u32 i = 0; i < 8; i++)
            state.store(at + 4 * i, 4, state_.ordered(hash[i]));
        for (const Cell &cell : result_)
            watcher.sets(cell.number, ~0u), assign(state, cell);
        return true;
    }

    // Mixes what the call that `state` has just entered will hash into `trail`.
    u64 mixed_into(u64 trail, const Image &image, const State &state) const {
        u32 words[24] = {};
        state_.read(image, state, words, 8, true), block_.read(image, state, words + 8, 16, false);
        for (const u32 word : words)
            trail = mixed(trail, word);
        return trail;
    }

    u32 entry = 1;
    u64 length = 0;

  private:
    static constexpr u32 kMostFrameWords = 1024, kFarthest = 256; // bytes from a pointer

    // Words at some distance from where an argument points.
    struct Place {
        u32 reg, offset;
        bool big_endian;

        u32 ordered(u32 word) const { return big_endian ? __builtin_bswap32(word) : word; }

        // Returns their offset in the image, or 0 if they are not all there.
        u32 read(const Image &image, const State &state, u32 *words, u32 count, bool writable) const {
            const u32 address = state.r[reg] + offset, last = address + 4 * count - 1;
            const u32 at = image.offset_of(address);
            if (address % 4 || !at || image.offset_of(last) != at + 4 * count - 1 ||
                (writable && !(image.pages[address / kPage] & image.pages[last / kPage] & 1)))
                return 0;
            for (u32 i = 0; i < count; i++)
                words[i] = ordered(state.load(at + 4 * i, 4));
            return at;
        }
    };

    bool find_block(const Image &image, const State &after, const std::map<u32, u32> &before) {
        const auto first_cell = [&](const Place &place) {
            return cell_at(image.offset_of(before.at(place.reg) + place.offset));
        };
        const auto read = [&](const Place &place, u32 *words, u32 count) {
            for (u32 i = 0; i < count; i++) {
                const auto found = before.find(first_cell(place) + i);
                words[i] = found == before.end() ? 0 : place.ordered(found->second);
            }
        };
        for (u32 offset = 0; offset < kFarthest; offset += 4)
            for (u32 reg = image.a0 + 3; reg-- > image.a0;)
                for (u32 orders = 0; orders < 4 && before.count(reg); orders++) {
                    u32 hash[8], block[16], right = 0;
                    state_.big_endian = orders & 1, block_ = {reg, offset, orders > 1};
                    read(state_, hash, 8), read(block_, block, 16), compress_sha256(hash, block);
                    for (u32 i = 0; i < 8; i++)
                        right += hash[i] == state_.ordered(value_of(after, first_cell(state_) + i));
                    if (right == 8)
                        return true;
                }
        return false;
    }

    Place state_{}, block_{};
    Cells others_, result_; // what else it reads, such as a number of blocks; and what it returns
};
