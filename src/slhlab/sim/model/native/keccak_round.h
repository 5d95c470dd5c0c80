// rtl/keccak/keccak_round.sv, keccak_linear.sv and keccak_chi.sv. Nearly all of the model's time goes here.
#pragma once

#include "toggles.h"

#include <array>

// FIPS 202, Algorithm 2.
constexpr int rho_offset(int lane) {
    for (int t = 0, x = 1, y = 0; t < 24; t++) {
        if (x + 5 * y == lane)
            return (t + 1) * (t + 2) / 2 % 64;
        const int next = (2 * x + 3 * y) % 5;
        x = y, y = next;
    }
    return 0;
}

// Algorithm 5. The round counter has five bits, and rounds past the last have no constant.
constexpr std::array<u64, 32> kRoundConstants = [] {
    std::array<u64, 32> constants = {};
    for (u32 t = 0, lfsr = 1; t < 7 * 24; t++) {
        constants[t / 7] |= u64(lfsr & 1) << ((1 << t % 7) - 1);
        lfsr = lfsr << 1 ^ (lfsr & 0x80 ? 0x171 : 0);
    }
    return constants;
}();

template <int Shares> struct KeccakLanes {
    Wide share[Shares][25];
};

// theta, rho and pi on one share, a lane at a time.
class Linear {
  public:
    INLINE explicit Linear(const Wide *state) : state_(state) {
        Wide parity[5];
        unroll<5>([&](auto x) INLINED {
            parity[x] = xor3(xor3(state[x], state[x + 5], state[x + 10]), state[x + 15], state[x + 20]);
        });
        unroll<5>([&](auto x)
                      INLINED { effect_[x] = parity[(x + 4) % 5] ^ rotate_left<1>(parity[(x + 1) % 5]); });
    }

    template <int X, int Y> INLINE Wide lane() const {
        constexpr int column = (X + 3 * Y) % 5, from = column + 5 * X;
        return rotate_left<rho_offset(from)>(state_[from] ^ effect_[column]);
    }

    template <int Y> INLINE void plane(Wide (&lanes)[5]) const {
        unroll<5>([&](auto x) INLINED { lanes[x] = lane<x, Y>(); });
    }

  private:
    const Wide *state_;
    Wide effect_[5];
};

// One output share of chi, from its own input share and the next one, before the guards.
template <int X> INLINE Wide shared_chi(const Wide (&own)[5], const Wide (&next)[5]) {
    constexpr int x1 = (X + 1) % 5, x2 = (X + 2) % 5;
    auto both = [](auto a, auto b, auto c) INLINED { return a & ~(b ^ c); };
    auto add_product = [](auto a, auto b, auto c) INLINED { return a ^ (b & c); };
    return ternary(add_product, own[X], own[x1], next[x2]) ^ ternary(both, own[x2], own[x1], next[x1]);
}

// Each returns the number of toggles.
NOINLINE inline Wide keccak_round(const KeccakLanes<1> &from, KeccakLanes<1> &to, u32 number, Wide &) {
    const Linear linear(from.share[0]);
    Differences<Wide> differences;
    unroll<5>([&](auto y) INLINED {
        Wide row[5];
        linear.plane<y>(row);
        unroll<5>([&](auto x) INLINED {
            constexpr int i = x + 5 * decltype(y)::value;
            auto chi = [](auto a, auto b, auto c) INLINED { return a ^ (~b & c); };
            Wide lane = ternary(chi, row[x], row[(x + 1) % 5], row[(x + 2) % 5]);
            if (i == 0)
                lane ^= kRoundConstants[number];
            to.share[0][i] = lane;
            differences.add<i>(from.share[0][i], lane);
        });
    });
    return differences.total<25>();
}

// Bits 0 to 3 of `guards_q` are the guard registers: b and c of column 0, then of column 4.
NOINLINE inline Wide keccak_round(const KeccakLanes<3> &from, KeccakLanes<3> &to, u32 number,
                                  Wide &guards_q) {
    const Linear linear[3] = {Linear(from.share[0]), Linear(from.share[1]), Linear(from.share[2])};
    Wide guard_b[2], guard_c[2], guards = {}; // of plane 0; any other takes them from the plane below
    unroll<2>([&](auto x) INLINED {
        const Wide top_b = linear[1].lane<4 * x, 4>(), top_c = linear[2].lane<4 * x, 4>();
        guard_b[x] = (top_b + top_b) | (guards_q >> 2 * x & 1);
        guard_c[x] = (top_c + top_c) | (guards_q >> (2 * x + 1) & 1);
        guards |= top_b >> 63 << 2 * x | top_c >> 63 << (2 * x + 1);
    });
    Differences<Wide> differences;
    differences.add<0>(guards_q, guards);
    guards_q = guards;

    // Each share of chi is interleaved with one share of the linear layer that comes later. Without AVX-512 a
    // rotation takes two shifts, and on their own those would queue for the processor's one shifter.
    Wide mixed[5][3][5];
    linear[0].plane<0>(mixed[0][0]);
    linear[1].plane<0>(mixed[0][1]);
    unroll<75>([&](auto step) INLINED {
        constexpr int x = step % 5, s = step / 5 % 3, y = step / 15, i = x + 5 * y;
        constexpr int later_s = (s + 2) % 3, later_y = y + (s > 0);
        if constexpr (later_y < 5)
            mixed[later_y][later_s][x] = linear[later_s].lane<x, later_y>();

        Wide lane = shared_chi<x>(mixed[y][s], mixed[y][(s + 1) % 3]);
        if constexpr (x % 4 == 0) {
            const Wide b = y ? mixed[y - (y > 0)][1][x] : guard_b[x / 4];
            const Wide c = y ? mixed[y - (y > 0)][2][x] : guard_c[x / 4];
            lane = s == 0 ? lane ^ b : s == 1 ? xor3(lane, b, c) : lane ^ c;
        }
        if (step == 0)
            lane ^= kRoundConstants[number];
        to.share[s][i] = lane;
        differences.add<1 + step>(from.share[s][i], lane);
    });
    return differences.total<76>();
}
