// What a probe sees under glitches: through open latches and read ports, and around what is out of scope.
#pragma once

#include "circuit.h"

// Nets of the probed cycle, and of the one before. Unless `decides_the_end`, the probed net is no function of
// them, and its value is not seen.
struct Sight {
    Nets now, before;
    bool decides_the_end = true;
};

class Sights {
  public:
    explicit Sights(const Circuit &circuit)
        : circuit_(circuit), is_special_(circuit.hidden), visited_(circuit.n_nets) {
        for (u32 net : circuit.latches)
            is_special_[net] = true;
        for (const Memory &memory : circuit.memories) {
            for (const Memory::Read &port : memory.reads) {
                add_decoder(port.address);
                for (u32 net : port.is_clocked ? Nets{} : port.data)
                    address_of_[net] = port.address, is_special_[net] = true;
            }
            for (const Memory::Write &port : memory.writes)
                add_decoder(port.address);
        }
        for (u32 net = circuit.n_sources; net < circuit.n_nets; net++)
            for (u32 input : inputs(net))
                is_special_[net] |= is_special_[input];
    }

    // Whether a probe there sees the sources of its cone in every cycle, and nothing else.
    bool is_plain(u32 end) const { return !is_special_[end] && !decoders_.count(end); }

    // Each is one probe. `phases` has the bits of `Phase` for each source.
    std::vector<Sight> of(u32 end, const std::vector<u8> &phases) {
        bool is_cut = false;
        std::vector<Sight> found = {whole_cycle(end, phases, false, is_cut)};
        // The first gate behind a hidden net has hidden that net's glitches, but also those of its other
        // inputs.
        if (is_cut)
            found.push_back(whole_cycle(end, phases, true, is_cut));
        for (auto [at, last] = decoders_.equal_range(end); at != last; at++)
            found.push_back({at->second, {}, true});
        return found;
    }

  private:
    std::array<u32, 3> inputs(u32 net) const {
        const Gate &gate = circuit_.gates[net - circuit_.n_sources];
        return {gate.a, gate.b, gate.s};
    }

    // A word line combines all bits of the address. It is probed along with the last of them.
    void add_decoder(Nets address) {
        auto unseen = [&](u32 net) { return net < 2 || circuit_.hidden[net]; };
        address.erase(std::remove_if(address.begin(), address.end(), unseen), address.end());
        if (address.size() > 1)
            decoders_.emplace(address.back(), address);
    }

    // The low phase ends the cycle. The high phase adds what lies behind the latches that are open only then.
    Sight whole_cycle(u32 end, const std::vector<u8> &phases, bool around, bool &is_cut) {
        Sight sight = {walk({end}, phases, kOpenLow, around, is_cut), {}, !around};
        Nets early;
        for (u32 net : circuit_.latches.empty() ? Nets{} : walk({end}, phases, kOpenHigh, around, is_cut))
            if (net < circuit_.n_sources && (phases[net] & (kOpenHigh | kOpenLow)) == kOpenHigh)
                early.push_back(net);
        for (u32 net : walk(early, phases, kOpenHigh, around, is_cut))
            if (net >= circuit_.n_sources ? !moves_late(net, phases) : !(phases[net] & kMovedLow))
                sight.now.push_back(net);
            else if (net >= circuit_.n_sources || !(phases[net] & kOpenHigh))
                sight.before.push_back(net);
        for (Nets *nets : {&sight.now, &sight.before}) {
            std::sort(nets->begin(), nets->end());
            nets->erase(std::unique(nets->begin(), nets->end()), nets->end());
        }
        return sight;
    }

    bool moves_late(u32 gate, const std::vector<u8> &phases) {
        visit_++;
        for (Nets pending = {gate}; !pending.empty();) {
            const u32 net = pending.back();
            pending.pop_back();
            if (std::exchange(visited_[net], visit_) == visit_)
                continue;
            if (net >= circuit_.n_sources)
                for (u32 input : inputs(net))
                    pending.push_back(input);
            else if (phases[net] & kMovedLow)
                return true;
        }
        return false;
    }

    // A gate that reads a hidden net is seen in place of its inputs, unless the walk goes `around` that net.
    Nets walk(Nets pending, const std::vector<u8> &phases, Phase open, bool around, bool &is_cut) {
        Nets seen;
        for (visit_++; !pending.empty();) {
            const u32 net = pending.back();
            pending.pop_back();
            if (net < 2 || circuit_.hidden[net] || std::exchange(visited_[net], visit_) == visit_)
                continue;
            if (net >= circuit_.n_sources) {
                const auto read = inputs(net);
                if (!around &&
                    (circuit_.hidden[read[0]] | circuit_.hidden[read[1]] | circuit_.hidden[read[2]]))
                    seen.push_back(net), is_cut = true;
                else
                    pending.insert(pending.end(), read.begin(), read.end());
                continue;
            }
            seen.push_back(net);
            if (phases[net] & open)
                pending.insert(pending.end(),
                               {circuit_.storage[net - 2].load, circuit_.storage[net - 2].value});
            else if (const auto port = address_of_.find(net); port != address_of_.end())
                pending.insert(pending.end(), port->second.begin(), port->second.end());
        }
        return seen;
    }

    const Circuit &circuit_;
    std::vector<u8> is_special_;
    std::unordered_map<u32, Nets> address_of_; // for the data of each read port that has no clock
    std::unordered_multimap<u32, Nets> decoders_;
    Nets visited_;
    u32 visit_ = 0;
};
