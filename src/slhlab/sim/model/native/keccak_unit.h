// rtl/keccak/keccak_unit.sv
//
// The sequencer gives no strobe while the unit is busy, so each cycle does one thing.
#pragma once

#include "keccak_masks.h"
#include "keccak_state.h"

struct KeccakConfig {
    u32 rounds, rate;
    bool masks_off;
};

template <int Shares> class KeccakUnit {
  public:
    INLINE bool busy() const { return running_q || (kMasked && masks_.busy()); }
    INLINE bool last() const { return running_q && round_q == 23; }
    INLINE u32 rounds_before_last() const { return running_q ? (23 - round_q) % 32 : 0; }
    INLINE Wide staged(int lane) const { return state_.staged(lane); }

    INLINE void write(u32 reg, Word data, Toggles &t) {
        pk_seed_.write(reg, data, t);
        if (kMasked) {
            sk_prf_.write(reg, data, t);
            masks_.write(reg, data, t);
        }
    }

    INLINE void capture(Word wanted, u32 size, u32 window, Toggles &t) {
        if (raw_q || permuted_q)
            state_.capture(wanted, raw_q || size >= 2 ? 4 : size + 2, raw_q ? window : 0, t);
    }

    INLINE void round(SkSeed &sk_seed, bool masks_off, Toggles &t) {
        if (kMasked && round_q < 8) {
            const Wide zero[3] = {masks_.random(0), masks_.random(1), masks_.random(0) ^ masks_.random(1)};
            if (round_q < 4)
                sk_seed.refresh(round_q, zero);
            else
                sk_prf_.refresh(round_q - 4, zero);
            t.add(masks_.step(masks_off, zero));
        }
        state_.round(round_q, t);
        t.set(round_q, (round_q + 1) % 32);
    }

    INLINE void tick(HashStrobes strobes, bool remask, KeccakConfig config, const HashMode &mode,
                     const Address &address, SkSeed &sk_seed, Word data, Toggles &t) {
        auto load = [&](const HashMode &what) INLINED {
            t.add(state_.load(what, address, pk_seed_.lane_q[0], sk_seed.lane_q, sk_prf_.lane_q,
                              masks_.random(0), masks_.random(1)));
        };
        if (running_q) {
            if (last()) {
                t.set(running_q, false);
                t.set(permuted_q, true);
            }
            round(sk_seed, config.masks_off, t);
        } else if (strobes.load) {
            load(mode);
            if (kMasked)
                t.add(masks_.step(config.masks_off, {}));
            t.set(raw_q, !mode.tweak && !mode.keyed);
            t.set(permuted_q, false);
            if (mode.prf || mode.chain)
                start(0, t);
            else
                t.set(position_q, (mode.tweak ? 8 : 0) + (raw_q ? 0 : 4 + 2 * mode.size));
        } else if (strobes.pad) {
            state_.absorb(position_q, splat(0x1f), true, t);
            start(0, t);
        } else if (strobes.absorb) {
            state_.absorb(position_q, data, false, t);
            if (position_q + 1 == (raw_q ? config.rate : kShakeRate))
                start(raw_q ? (24 - config.rounds) % 32 : 0, t);
            else
                t.set(position_q, (position_q + 1) % 64);
        } else if (kMasked && remask) {
            t.add(masks_.remask());
            if (!kRandomGuards)
                state_.fill_guards(Wide{}, Wide{}, t);
        } else if (kMasked && masks_.busy()) {
            if (masks_.guards())
                state_.fill_guards(masks_.random(0), masks_.random(1), t);
            if (masks_.fills())
                load({});
            if (masks_.filled())
                start(0, t);
            t.add(masks_.step(config.masks_off, {}));
            masks_.count_down(t);
        }
    }

  private:
    static constexpr bool kMasked = Shares == 3;
    static constexpr u32 kShakeRate = 34;

    INLINE void start(u32 round, Toggles &t) {
        t.set(running_q, true);
        t.set(round_q, round);
        t.set(position_q, 0u);
    }

    u32 round_q = 0, position_q = 0;
    bool running_q = false, raw_q = false, permuted_q = false;
    Key<1, REG_PK_SEED> pk_seed_;
    Key<Shares, REG_SK_PRF> sk_prf_;
    Masks masks_;
    KeccakState<Shares> state_;
};
