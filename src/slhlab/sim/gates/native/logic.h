// The values of all nets for 512 traces, and their way to a settled state: at once, or gate delay by gate
// delay.
#pragma once

#include "circuit.h"
#include "power.h"

#include <unordered_map>

// A faulted net is (value & keep) ^ flip.
struct Override {
    Bits keep = all(true), flip = {};

    Bits operator()(const Bits &value) const { return (value & keep) ^ flip; }
    void add(const Override &other) { keep &= other.keep, flip ^= other.flip; }
};

class Logic {
  public:
    Vecs values;
    std::vector<u8> stale; // for each piece, and then each bank
    Power *power = nullptr;
    std::vector<u32> delays; // of each gate. With them, every transition is counted
    u32 varied = 0;          // how often a source has taken a value that differs between traces

    explicit Logic(const Circuit &circuit)
        : values(circuit.n_nets), stale(circuit.n_pieces + circuit.banks.size(), 1), circuit_(circuit),
          waves_(circuit.n_nets), overridden_(circuit.n_pieces) {
        values[1].bits = all(true);
    }

    const Bits &operator[](u32 net) const { return values[net].bits; }

    // Returns whether that is a change.
    bool set(u32 source, const Bits &value) {
        const Bits before = values[source].bits;
        if (!any(before ^ value))
            return false;
        values[source].bits = value;
        varied += varies(value);
        touch(source);
        if (power) {
            power->add(source, before ^ value);
            if (!delays.empty()) {
                Wave &wave = waves_[source];
                if (!wave.count)
                    reserve(2), events_[used_].bits = before, begin_wave(source, 2),
                                times_[wave.first + 1] = 0;
                events_[wave.first + 1].bits = value;
            }
        }
        return true;
    }

    void touch(u32 net) {
        const u32 group = circuit_.group(net);
        if (net >= circuit_.n_sources)
            stale[group - circuit_.n_sources] = 1;
        else
            mark_readers(group);
    }

    void override(u32 gate, const Override &change) {
        const u32 index = gate - circuit_.n_sources;
        overrides_[gate].add(change);
        overridden_[index / kPiece] |= u64(1) << index % kPiece;
        touch(gate);
    }

    void lift_overrides() {
        for (const auto &each : overrides_)
            overridden_[(each.first - circuit_.n_sources) / kPiece] = 0, touch(each.first);
        overrides_.clear();
    }

    void settle() {
        const bool timed = power && !delays.empty();
        for (u32 piece = 0; (piece = next_stale(piece)) < circuit_.n_pieces;) {
            stale[piece] = 0;
            const u32 first = piece * kPiece,
                      count = std::min(kPiece, circuit_.n_nets - circuit_.n_sources - first);
            if (timed ? follow(first, count) : evaluate(first, count))
                mark_readers(circuit_.n_sources + piece);
        }
        if (timed)
            catch_glitches();
        for (u32 net : moved_)
            waves_[net].count = 0;
        moved_.clear();
        used_ = 0;
    }

    // Lets through the glitches that have just reached open latches. Returns whether there was anything.
    bool pass_glitches() {
        for (const Passing &each : passing_) {
            const u32 count = each.times.size();
            reserve(count);
            std::copy(each.events.begin(), each.events.end(), &events_[used_]);
            std::copy(each.times.begin(), each.times.end(), &times_[used_]);
            begin_wave(each.net, count);
            power->add_wave(each.net, each.events.data(), count);
            values[each.net] = each.events.back();
            touch(each.net);
        }
        return !std::exchange(passing_, {}).empty();
    }

  private:
    // Events from `first` on: the value before, and then each new one.
    struct Wave {
        u32 first = 0, count = 0;
    };
    struct Passing {
        u32 net;
        Vecs events;
        Nets times;
    };
    static constexpr u32 kNever = ~0u;

    // A latch is slower than all the logic before it, and keeps the distances between the events.
    void catch_glitches() {
        passing_.clear();
        for (u32 net : circuit_.latches) {
            const Storage &latch = circuit_.storage[net - 2];
            const Wave wave = waves_[latch.value];
            const Bits open = values[latch.load].bits;
            if (latch.clock || wave.count < 3 || !any(open))
                continue;
            Passing &own = passing_.emplace_back(Passing{net, {values[net]}, {kNever}});
            for (u32 i = wave.first + 1; i < wave.first + wave.count; i++) {
                own.events.push_back({choose(open, events_[i].bits, values[net].bits)});
                own.times.push_back(times_[i]);
            }
        }
    }

    u32 next_stale(u32 piece) const {
        const void *found = std::memchr(stale.data() + piece, 1, circuit_.n_pieces - piece);
        return found ? static_cast<const u8 *>(found) - stale.data() : circuit_.n_pieces;
    }

    void mark_readers(u32 group) {
        u8 *flags = stale.data();
        for (u32 piece : circuit_.readers[group])
            flags[piece] = 1;
    }

    bool evaluate(u32 first, u32 count) {
        Counter *counter = power ? power->plain() : nullptr;
        Bits spare[kPiece], *toggles = counter ? counter->room() : spare;
        const Gate *gates = &circuit_.gates[first];
        Vec *in = values.data(), *out = in + circuit_.n_sources + first;
        auto run = [=](auto faulted) {
            Bits changed = {};
            for (u32 i = 0; i < count; i++) {
                const Gate gate = gates[i], &later = gates[i + kAhead];
                __builtin_prefetch(in + later.a), __builtin_prefetch(in + later.b),
                    __builtin_prefetch(in + later.s);
                __builtin_prefetch(out + i + kAhead);
                const Bits value = faulted(i, gate(in[gate.a].bits, in[gate.b].bits, in[gate.s].bits));
                changed |= toggles[i] = value ^ out[i].bits;
                out[i].bits = value;
            }
            return any(changed);
        };
        const u64 struck = overridden_[first / kPiece];
        auto faulted = [&](u32 i, const Bits &value) {
            return struck >> i & 1 ? overrides_[circuit_.n_sources + first + i](value) : value;
        };
        if (!(struck ? run(faulted) : run([](u32, const Bits &value) { return value; })))
            return false;
        if (counter)
            counter->commit(count);
        else if (power)
            for (u32 i = 0; i < count; i++)
                power->add(circuit_.n_sources + first + i, toggles[i]);
        return true;
    }

    void reserve(u32 count) {
        if (used_ + count + 1 > events_.size())
            events_.resize(2 * (used_ + count + 1)), times_.resize(events_.size());
    }

    // The time behind a wave's last event is that of the next wave's first entry, which stands for no event.
    void begin_wave(u32 net, u32 count) {
        waves_[net] = {used_, count};
        moved_.push_back(net);
        times_[used_ += count] = kNever;
    }

    // Delays are transport delays: no pulse is too short to pass.
    bool follow(u32 first, u32 count) {
        const size_t moved = moved_.size();
        for (u32 i = first; i < first + count; i++) {
            const Gate gate = circuit_.gates[i], &later = circuit_.gates[i + kAhead / 4];
            for (u32 input : {later.a, later.b, later.s})
                for (u32 event = 0; event < 4; event++)
                    __builtin_prefetch(events_.data() + waves_[input].first + event);
            const Wave wa = waves_[gate.a], wb = waves_[gate.b], ws = waves_[gate.s];
            if (!(wa.count | wb.count | ws.count))
                continue;
            reserve(wa.count + wb.count + ws.count + 1);
            auto start = [&](Wave wave, u32 net) { return wave.count ? &events_[wave.first] : &values[net]; };
            auto times = [&](Wave wave) { return wave.count ? &times_[wave.first + 1] : &kNever; };
            const Vec *a = start(wa, gate.a), *b = start(wb, gate.b), *s = start(ws, gate.s);
            const u32 *ta = times(wa), *tb = times(wb), *ts = times(ws), net = circuit_.n_sources + i,
                      delay = delays[i];
            Bits last = gate(a->bits, b->bits, s->bits);
            Vec *out = &events_[used_];
            u32 *when = &times_[used_], n = 1;
            out[0].bits = last;
            for (u32 now; (now = std::min({*ta, *tb, *ts})) != kNever;) {
                const bool at_a = *ta == now, at_b = *tb == now, at_s = *ts == now;
                a += at_a, ta += at_a, b += at_b, tb += at_b, s += at_s, ts += at_s;
                const Bits value = gate(a->bits, b->bits, s->bits), toggles = value ^ last;
                out[n].bits = last = value;
                when[n] = now + delay;
                n += any(toggles);
            }
            power->add_wave(net, out, n);
            if (n > 1)
                values[net].bits = last, begin_wave(net, n);
        }
        return moved_.size() > moved;
    }

    const Circuit &circuit_;
    std::vector<Wave> waves_;
    std::unordered_map<u32, Override> overrides_;
    std::vector<u64> overridden_; // for each piece, a bit for each gate that has an override
    std::vector<Passing> passing_;
    Nets moved_, times_;
    Vecs events_;
    u32 used_ = 0;
};
