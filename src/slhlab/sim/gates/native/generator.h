// Screens the outputs of a generator that is declared ideal, so that a plainly false claim proves nothing.
#pragma once

#include "expressions.h"

#include <unordered_set>

class GeneratorScreen {
  public:
    // What the outputs of one clock edge may be taken for. While a generator warms up they are biased, or
    // related to each other. If they are related to earlier ones, nothing is known of them.
    Kind operator()(const std::vector<Vec> &outputs) {
        Span own, with_earlier = earlier_;
        std::unordered_set<u64> hashes;
        bool is_related = false, is_sound = true;
        for (const Vec &output : outputs) {
            const Bits bits = output.bits ^ all(output.bits[0] & 1);
            u64 hash = 0;
            for (int word = 0; word < 8; word++)
                hash = mixed(hash ^ bits[word]);
            const bool is_new = extend(own, bits) && hashes.insert(hash).second;
            is_sound &= is_new && std::abs(int(total(ones_by_word(bits))) - kLanes / 2) < kMostBias;
            is_related |= is_new && (!extend(with_earlier, bits) || hashes_.count(hash));
        }
        if (is_related || !is_sound)
            return is_related ? kLost : kSeed;
        earlier_ = std::move(with_earlier), hashes_.merge(hashes);
        return kMask;
    }

  private:
    using Span = std::vector<std::pair<int, Vec>>;
    static constexpr int kMostBias = 80; // seven standard deviations

    // Returns whether the bits are independent of the span, which forgets all when it is nearly full.
    static bool extend(Span &span, Bits bits) {
        if (span.size() == kLanes - 64)
            span.clear();
        for (const auto &[column, row] : span)
            bits ^= row.bits & all(lane(bits, column));
        if (any(bits))
            span.push_back({first_lane(bits), {bits}});
        return any(bits);
    }

    Span earlier_;
    std::unordered_set<u64> hashes_;
};
