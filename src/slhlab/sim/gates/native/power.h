// What the nets' transitions add up to: for each trace, or for each net and class.
#pragma once

#include "lanes.h"

#include <array>

class Power {
  public:
    std::vector<u8> weights; // of each net; none if all are 1
    bool by_net = false;

    void add(u32 net, const Bits &toggles) {
        if (by_net)
            add_to_net(net, toggles);
        else if (weights.empty())
            counters_[0].add(toggles);
        else
            for (u32 weight = weights[net]; weight; weight &= weight - 1)
                counters_[__builtin_ctz(weight)].add(toggles);
    }

    // From each of these values to the next.
    void add_wave(u32 net, const Vec *values, u32 count) {
        if (Counter *counter = plain(); counter && count <= 64) {
            Bits *room = counter->room();
            for (u32 i = 1; i < count; i++)
                room[i - 1] = values[i - 1].bits ^ values[i].bits;
            return counter->commit(count - 1);
        }
        for (u32 i = 1; i < count; i++)
            add(net, values[i - 1].bits ^ values[i].bits);
    }

    // The counter that may be filled directly, if there is one.
    Counter *plain() { return by_net || !weights.empty() ? nullptr : counters_; }

    void take(u32 *out, size_t stride, int n_traces) {
        for (int shift = 0; shift < (weights.empty() ? 1 : 8); shift++)
            counters_[shift].take(out, stride, n_traces, shift);
    }

    // Adds to sums[net][class] the sum of the net's counts, and of their squares.
    void take_by_net(double *sums, const Bits (&classes)[2]) {
        for (const auto &[net, planes] : own_) {
            const double weight = weights.empty() ? 1 : weights[net];
            for (int label = 0; label < 2; label++)
                for (int i = 0; i < kPlanes; i++) {
                    const Bits mine = planes[i].bits & classes[label];
                    if (!any(mine))
                        continue;
                    double *to = sums + 4 * net + 2 * label;
                    to[0] += weight * (total(ones_by_word(mine)) << i);
                    for (int j = 0; j < kPlanes; j++)
                        to[1] += weight * weight * (total(ones_by_word(mine & planes[j].bits)) << (i + j));
                }
            slot_[net] = 0;
        }
        own_.clear();
    }

  private:
    static constexpr int kPlanes = 8;

    void add_to_net(u32 net, Bits carry) {
        if (!any(carry))
            return;
        slot_.resize(std::max<size_t>(slot_.size(), net + 1));
        if (!slot_[net])
            own_.push_back({net, {}}), slot_[net] = own_.size();
        for (Vec &plane : own_[slot_[net] - 1].second)
            plane.bits ^= carry, carry &= ~plane.bits;
    }

    Counter counters_[8];
    std::vector<u32> slot_;
    std::vector<std::pair<u32, std::array<Vec, kPlanes>>> own_;
};
