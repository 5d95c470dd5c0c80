// rtl/keccak/keccak_masks.sv and keccak_trivium.sv
#pragma once

#include "soc_map.h"
#include "toggles.h"

// A shift register of `Bits` bits, 64 < Bits < 128, as the top of the 128 bits in (newer, older).
template <int Bits> struct TriviumRegister {
    static constexpr int kUnused = 128 - Bits;
    Wide newer = {}, older = {};

    // The RTL's [Low +: 64].
    template <int Low> INLINE Wide slice() const { return shift_pair<kUnused + Low>(newer, older); }

    // Takes a new value, and leaves the bits that changed in `changes`.
    INLINE void set(Wide new_newer, Wide new_older, Wide *changes) {
        changes[0] = newer ^ new_newer;
        changes[1] = (older ^ new_older) >> kUnused;
        newer = new_newer, older = new_older;
    }
    INLINE void shift_in(Wide value, Wide *changes) { set(value, newer, changes); }
};

struct Trivium {
    TriviumRegister<93> a_q;
    TriviumRegister<84> b_q;
    TriviumRegister<111> c_q;
    Wide stream_q = {};

    static constexpr int kChanges = 6;

    INLINE void step(bool mute, Wide *changes) {
        const Wide t1 = a_q.slice<93 - 66>() ^ a_q.slice<0>();
        const Wide t2 = b_q.slice<84 - 69>() ^ b_q.slice<0>();
        const Wide t3 = c_q.slice<111 - 66>() ^ c_q.slice<0>();
        const Wide a = t3 ^ (c_q.slice<2>() & c_q.slice<1>()) ^ a_q.slice<93 - 69>();
        const Wide b = t1 ^ (a_q.slice<2>() & a_q.slice<1>()) ^ b_q.slice<84 - 78>();
        const Wide c = t2 ^ (b_q.slice<2>() & b_q.slice<1>()) ^ c_q.slice<111 - 87>();
        const Wide stream = mute ? Wide{} : xor3(t1, t2, t3);
        a_q.shift_in(a, changes);
        b_q.shift_in(b, changes + 2);
        changes[1] |= changes[3] << 32; // the older parts of a and b fit one vector
        c_q.shift_in(c, changes + 3);
        changes[5] = stream_q ^ stream;
        stream_q = stream;
    }
};

#ifdef MASKS_LEAD_IN
constexpr bool kRandomGuards = true;
#else // in copies of the RTL from earlier releases, the guards start from zero
constexpr bool kRandomGuards = false;
#define MASKS_LEAD_IN 19
#endif

class Masks {
  public:
    bool busy() const { return remaining_q != 0; }
    bool guards() const { return kRandomGuards && remaining_q == kLanes + 1; }
    bool fills() const { return busy() && remaining_q <= kLanes; }
    bool filled() const { return remaining_q == 1; }
    INLINE Wide random(int half) const { return streams_[half].stream_q; }

    INLINE void write(u32 reg, Word data, Toggles &t) {
        if (reg - REG_MASK_SEED < 5)
            t.set(seed_q[reg - REG_MASK_SEED], data);
    }

    INLINE void count_down(Toggles &t) { t.set(remaining_q, remaining_q - 1); }

    // Replaces the output. `refreshed` are the masks that a key has just taken: their bits are counted along
    // with the generator's own toggles, which saves adders.
    NOINLINE Wide step(bool mute, const Wide (&refreshed)[3]) {
        Differences<Wide> differences;
        unroll<3>([&](auto i) INLINED { differences.add<i>(refreshed[i], Wide{}); });
        unroll<2>([&](auto stream) INLINED {
            Wide changes[Trivium::kChanges];
            streams_[stream].step(mute, changes);
            unroll<Trivium::kChanges>([&](auto i) INLINED {
                differences.add<3 + Trivium::kChanges *decltype(stream)::value + i>(changes[i], Wide{});
            });
        });
        return differences.total<3 + 2 * Trivium::kChanges>();
    }

    NOINLINE Toggles remask() {
        Toggles t;
        const Wide key_low = widen(seed_q[0]) << 48, iv_low = widen(seed_q[2] >> 16) << 48;
        const Wide key_high = join(seed_q[0], seed_q[1]) >> 16 | widen(seed_q[2]) << 48;
        for (u64 i = 0; i < 2; i++) {
            Wide changes[6];
            streams_[i].a_q.set(key_high, key_low, changes);
            streams_[i].b_q.set(join(seed_q[3], seed_q[4]), iv_low ^ i << 48, changes + 2);
            streams_[i].c_q.set(Wide{}, Wide{} + (7 << streams_[i].c_q.kUnused), changes + 4);
            for (Wide change : changes)
                t.add(count_bits(change));
        }
        t.set(remaining_q, MASKS_LEAD_IN + kLanes);
        return t;
    }

  private:
    static constexpr u32 kLanes = 25;
    Trivium streams_[2];
    Word seed_q[5] = {};
    u32 remaining_q = 0;
};
