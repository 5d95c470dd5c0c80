// rtl/keccak/keccak_state.sv and keccak_format.sv
#pragma once

#include "hash_inputs.h"
#include "keccak_round.h"

template <int Shares> class KeccakState {
  public:
    INLINE Wide staged(int lane) const {
        Wide value = {};
        unroll<Shares>([&](auto share) INLINED { value ^= staged_q[4 * share + lane]; });
        return value;
    }

    INLINE void round(u32 number, Toggles &t) {
        t.add(keccak_round(lanes_[current_], lanes_[current_ ^ 1], number, guards_q));
        current_ ^= 1;
    }

    INLINE void fill_guards(Wide b, Wide c, Toggles &t) {
        t.set(guards_q, (b & 1) | (c & 1) << 1 | (b & 2) << 1 | (c & 2) << 2);
    }

    // `fresh_b` and `fresh_c` are the masks of the last lane. Returns the number of toggles.
    NOINLINE Wide load(const HashMode &mode, const Address &address, const Wide *pk_seed,
                       const Wide (*sk_seed)[4], const Wide (*sk_prf)[4], Wide fresh_b, Wide fresh_c) {
        const auto &from = lanes_[current_].share;
        auto &to = lanes_[current_ ^= 1].share;
        unroll<25>([&](auto i) INLINED {
            if constexpr (Shares == 3) {
                Wide b = fresh_b, c = fresh_c;
                if constexpr (i < 24)
                    b = rotate_left<32>(from[1][i + 1]), c = rotate_left<32>(from[2][i + 1]);
                to[0][i] = b, to[1][i] = b ^ c, to[2][i] = c;
            } else {
                to[0][i] = Wide{};
            }
        });

        const u32 n = mode.size < 2 ? mode.size + 2 : 4; // in lanes
        for (u32 i = 0; i < n; i++) {
            if (mode.tweak)
                to[0][i] ^= pk_seed[i];
            unroll<Shares>([&](auto s) INLINED {
                if (Shares == 3 && mode.keyed)
                    to[s][i] ^= sk_prf[s][i];
                if (mode.prf || mode.chain)
                    to[s][n + 4 + i] ^= mode.prf ? sk_seed[s][i] : from[s][i];
            });
        }
        if (mode.tweak) {
            to[0][n] ^= big_endian(address.layer_q, Word{});
            to[0][n + 1] ^= big_endian(address.tree_high_q, address.tree_low_q);
            to[0][n + 2] ^= big_endian(splat(mode.type), address.keypair_q);
            to[0][n + 3] ^= big_endian(address.height_q, address.index_q);
        }
        if (mode.prf || mode.chain) {
            to[0][2 * n + 4] ^= 0x1f;
            to[0][16] ^= kLastBit;
        }

        Differences<Wide> differences;
        unroll<25 * Shares>([&](auto i)
                                INLINED { differences.add<i>(from[i / 25][i % 25], to[i / 25][i % 25]); });
        return differences.total<25 * Shares>();
    }

    INLINE void absorb(u32 position, Word word, bool pad, Toggles &t) {
        Wide *lanes = lanes_[current_].share[0];
        if (position < 50)
            t.set(lanes[position / 2], lanes[position / 2] ^ widen(word) << 32 * (position % 2));
        if (pad)
            t.set(lanes[16], lanes[16] ^ kLastBit);
    }

    // Stages the first `count` lanes of a window, for the traces that are flagged in `wanted`.
    INLINE void capture(Word wanted, u32 count, u32 window, Toggles &t) {
        const u32 first = 4 * (window < 6 ? window : 6);
        Wide counts = {};
        for (u32 i = 0; i < count; i++)
            unroll<Shares>([&](auto s) INLINED {
                Wide &staged = staged_q[4 * s + i];
                const Wide lane = first + i < 25 ? lanes_[current_].share[s][first + i] : Wide{};
                const Wide change = (staged ^ lane) & -widen(wanted);
                counts += partial_count(change);
                staged ^= change;
            });
        t.add(sum_counts(counts));
    }

  private:
    static constexpr u64 kLastBit = u64(1) << 63;

    static INLINE Wide big_endian(Word first, Word second) {
        return join(swap_bytes(first), swap_bytes(second));
    }

    KeccakLanes<Shares> lanes_[2] = {}; // lane_q, and the space for its next value
    Wide staged_q[4 * Shares] = {}, guards_q = {};
    u32 current_ = 0;
};
