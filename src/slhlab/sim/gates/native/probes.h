// The probed nets, and what a probe on each of them sees.
#pragma once

#include "sights.h"

class Probes {
  public:
    const Nets nets;
    const bool glitches, transitions;

    Probes(const Circuit &circuit, Nets probed, bool with_glitches, bool with_transitions)
        : nets(std::move(probed)), glitches(with_glitches), transitions(with_transitions), circuit_(circuit),
          sights_(circuit), visited_(circuit.n_nets), is_inside_(circuit.n_nets) {
        for (const Memory &memory : circuit.memories)
            for (const Memory::Read &port : memory.reads)
                for (u32 net : port.data)
                    is_inside_[net] = port.is_clocked;
        for (u32 net : nets)
            cones_.push_back({{glitches ? cone(net) : Nets{net}, {}, true}});
    }

    // Whether it sees the same nets in every cycle.
    bool is_plain(u32 probe) const { return !glitches || sights_.is_plain(nets[probe]); }

    const std::vector<Sight> &sights(u32 probe, const std::vector<u8> &phases) {
        return is_plain(probe) ? cones_[probe] : cones_[probe] = sights_.of(nets[probe], phases);
    }

    // Calls `visit` with each net that is seen, and whether in the cycle before. Those come first.
    template <class Visit> void each_seen(const Sight &sight, bool both_cycles, Visit visit) const {
        for (u32 net : sight.before)
            visit(net, true);
        for (size_t i = 0; both_cycles && i < sight.now.size(); i++)
            visit(sight.now[i], true);
        for (u32 net : sight.now)
            visit(net, false);
    }

    // The sources that reach a net. Those that meet early lie side by side. The data of a clocked read
    // stays inside its RAM until the flip-flops take it, so it is probed on its own.
    Nets cone(u32 end) {
        Nets sources, pending = {end};
        for (visited_[end] = ++visit_; !pending.empty();) {
            const u32 net = pending.back();
            pending.pop_back();
            if (net < circuit_.n_sources) {
                sources.push_back(net);
                continue;
            }
            const Gate &gate = circuit_.gates[net - circuit_.n_sources];
            for (u32 input : {gate.a, gate.b, gate.s})
                if (input > 1 && !is_inside_[input] && std::exchange(visited_[input], visit_) != visit_)
                    pending.push_back(input);
        }
        return sources;
    }

  private:
    const Circuit &circuit_;
    Sights sights_;
    std::vector<std::vector<Sight>> cones_;
    Nets visited_;
    std::vector<u8> is_inside_;
    u32 visit_ = 0;
};
