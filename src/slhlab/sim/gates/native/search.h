// Looks for a leak at the nets inside a probe's cone. Whatever a weaker model finds there, the probe sees
// too.
#pragma once

#include "expressions.h"
#include "judge.h"

#include <deque>

// It serves one cycle, in which each net is tested once.
class InnerNets {
  public:
    // `before` may be missing. In the `first` cycle, all is new.
    InnerNets(const Circuit &circuit, Judge &judge, Marks &marks, const Frame *before, const Frame &now,
              bool transitions, bool first)
        : circuit_(circuit), judge_(judge), leak_at_(marks), before_(before), now_(now),
          transitions_(transitions && before), first_(first || !before) {
        marks.clear(circuit.n_nets);
    }

    // What a probe without glitches sees of a net. It is empty if that is nothing new.
    Signals settled(u32 net) const {
        const Signal *now = now_.nets[net].signal, *before = before_ ? before_->nets[net].signal : nullptr;
        const bool is_same = now && before && now->hash == before->hash;
        if (!first_ && (is_same || !now))
            return {};
        Signals seen;
        for (const Signal *signal : {transitions_ && !is_same ? before : nullptr, now})
            if (signal)
                seen.push_back(signal);
        return seen;
    }

    // The value comes first, so that it has the same test under every model.
    Judgement judge_settled(const Signals &seen) {
        const Judgement alone = judge_.few({seen.back()});
        return alone.leaks || seen.size() == 1 ? alone : judge_.few(seen);
    }

    // A leak in the value or the transition of any net up to this one.
    const Judgement *in_values(u32 net) {
        if (net < 2 || circuit_.hidden[net])
            return nullptr;
        if (leak_at_[net] == Marks::kNone) {
            u32 found = 0;
            for (u32 input : inputs(net))
                found = !found && in_values(input) ? leak_at_[input] : found;
            if (const Signals seen = settled(net); !found && judge_.may_leak(seen))
                found = kept(judge_settled(seen));
            leak_at_[net] = found;
        }
        return leak(leak_at_[net]);
    }

    // A leak in any of the largest cones up to this net that fit a table.
    const Judgement *in_cones(u32 net) { return leak(cone(net).leak); }

  private:
    struct Cone {
        Signals seen; // it stops growing once it is too large
        bool is_tested = false;
        u32 leak = 0;
    };

    std::array<u32, 3> inputs(u32 net) const {
        const Gate gate = net < circuit_.n_sources ? Gate{} : circuit_.gates[net - circuit_.n_sources];
        return {gate.a, gate.b, gate.s};
    }

    u32 kept(Judgement judgement) { return judgement.leaks ? leaks_.push_back(judgement), leaks_.size() : 0; }
    const Judgement *leak(u32 number) const { return number ? &leaks_[number - 1] : nullptr; }

    void widen(Cone &cone, const Signal *signal) const {
        auto is_it = [&](const Signal *other) { return other->hash == signal->hash; };
        if (signal && cone.seen.size() <= judge_.table_bits &&
            std::none_of(cone.seen.begin(), cone.seen.end(), is_it))
            cone.seen.push_back(signal);
    }

    Cone &cone(u32 net) {
        const auto [place, is_new] = cones_.try_emplace(net);
        Cone &own = place->second;
        if (!is_new || net < 2 || circuit_.hidden[net])
            return own;
        if (net < circuit_.n_sources)
            widen(own, transitions_ ? before_->nets[net].signal : nullptr), widen(own, now_.nets[net].signal);
        for (u32 input : inputs(net))
            for (const Signal *signal : cone(input).seen)
                widen(own, signal);
        for (u32 input : inputs(net)) {
            Cone &part = cone(input);
            if (own.seen.size() > judge_.table_bits && part.seen.size() <= judge_.table_bits &&
                !std::exchange(part.is_tested, true))
                part.leak = kept(judge_.few(part.seen));
            own.leak = std::max(own.leak, part.leak);
        }
        return own;
    }

    const Circuit &circuit_;
    Judge &judge_;
    Marks &leak_at_;
    const Frame *before_;
    const Frame &now_;
    bool transitions_, first_;
    std::deque<Judgement> leaks_;
    std::unordered_map<u32, Cone> cones_;
};
