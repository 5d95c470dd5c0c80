// Places the probes, cycle by cycle, and has each judged.
#pragma once

#include "judge.h"
#include "sights.h"

#include <deque>
#include <unordered_set>

struct Site {
    u32 net;
    int64_t cycle;
};

struct Finding {
    std::vector<Site> probes;
    Judgement judgement;
};

class Prober {
  public:
    u64 decided[kMethods] = {}, leaking = 0, published = 0;
    std::vector<Finding> findings; // the strongest few of each method, in the latest cycle

    Prober(const Circuit &circuit, const std::vector<u8> &phases, Nets nets, bool glitches, bool transitions,
           int order, int half, int table_bits, double threshold)
        : circuit_(circuit), phases_(phases), sights_(circuit), nets_(std::move(nets)), glitches_(glitches),
          transitions_(transitions), order_(order), n_blocks_(kGuides + 2 * half),
          judge_(half, table_bits, threshold), visited_(circuit.n_nets) {
        for (u32 net : nets_)
            cones_.push_back({{glitches ? cone(net) : Nets{net}, {}, true}});
    }

    void publish(u32 net, const Vec &value) {
        for (u32 source : cone(net))
            judge_.public_values[source].push_back(value);
    }

    // The memory for the next frame's sources.
    Vec *room() {
        if (order_ == 1 && frames_.size() == 3) {
            std::rotate(sources_.begin(), sources_.begin() + 1, sources_.end());
            frames_.pop_front();
        } else {
            sources_.emplace_back(size_t(circuit_.n_sources) * n_blocks_);
        }
        return sources_.back().data();
    }

    // Frames come in order, and those that are left out bring nothing new. `first` has no cycle before it.
    void take(int64_t cycle, bool is_probed, bool is_judged, bool first) {
        Frame *before = frames_.empty() ? nullptr : frames_.back().get();
        frames_.push_back(
            std::make_unique<Frame>(circuit_, sources_.back().data(), n_blocks_, cycle, ++age_, before));
        Frame &now = *frames_.back();
        findings.clear();
        if (!is_probed)
            return;
        std::unordered_set<u64> known;
        u64 placed = 0;
        for (size_t i = 0; i < nets_.size(); i++) {
            if (glitches_ && !sights_.is_plain(nets_[i]))
                cones_[i] = sights_.of(nets_[i], phases_);
            else if (!first && !now.is_new[nets_[i]])
                continue;
            for (const Sight &sight : cones_[i]) {
                Probe probe = {{nets_[i], cycle}, {}, {}};
                u64 key = 0;
                seen_.clear();
                for (u32 net : sight.before)
                    if (const Signal *signal = before ? before->nets[net].signal : nullptr)
                        seen_.add(signal);
                for (const Frame *frame : {transitions_ ? before : nullptr, &now}) {
                    if (!frame)
                        continue;
                    for (u32 net : sight.now)
                        if (const Signal *signal = frame->nets[net].signal)
                            seen_.add(signal);
                    if (const Signal *end = frame->nets[nets_[i]].signal; end && sight.decides_the_end)
                        probe.ends.push_back(end);
                }
                for (const Signal *signal : probe.seen = seen_.signals)
                    key += signal->hash + 1;
                if (probe.seen.empty() || !known.insert(key).second)
                    continue;
                if (is_judged) {
                    placed++;
                    note({probe.site}, judge_(probe.seen, probe.ends, now));
                    for (const Probe &other : earlier_)
                        judge_pair(other, probe, now);
                }
                if (order_ == 2)
                    earlier_.push_back(std::move(probe));
            }
        }
        if (is_judged) {
            decided[kRepeated] += nets_.size() - std::min<u64>(placed, nets_.size());
            judge_new_sources(now);
        }
    }

  private:
    struct Probe {
        Site site;
        Signals seen, ends;
    };
    static constexpr int kKept = 4;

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
                if (input > 1 && visited_[input] != visit_)
                    visited_[input] = visit_, pending.push_back(input);
        }
        std::sort(sources.begin(), sources.end());
        return sources;
    }

    // A large cone is not tested bit by bit, so each bit is once on its own.
    void judge_new_sources(Frame &now) {
        for (u32 net = 2; glitches_ && net < circuit_.n_sources; net++)
            if (const Signal *signal = now.nets[net].signal;
                signal && now.is_new[net] && !circuit_.hidden[net])
                note({{net, now.cycle}}, judge_({signal}, {}, now));
    }

    void judge_pair(const Probe &older, const Probe &newer, Frame &now) {
        Signals both = older.seen, ends = older.ends;
        both.insert(both.end(), newer.seen.begin(), newer.seen.end());
        ends.insert(ends.end(), newer.ends.begin(), newer.ends.end());
        std::stable_sort(both.begin(), both.end(),
                         [](const Signal *a, const Signal *b) { return a->age < b->age; });
        seen_.clear();
        for (const Signal *signal : both)
            seen_.add(signal);
        if (seen_.signals.size() == std::max(older.seen.size(), newer.seen.size()))
            decided[kRepeated]++;
        else
            note({older.site, newer.site}, judge_(seen_.signals, ends, now));
    }

    void note(std::vector<Site> probes, Judgement judgement) {
        published += judgement.published;
        judgement.leaks ? leaking++ : decided[judgement.method]++;
        if (!judgement.leaks && judgement.method != kUndecided)
            return;
        // The fewer signals explain a leak, the clearer it is.
        auto worse = [](const Judgement &a, const Judgement &b) {
            return a.witness.size() != b.witness.size() ? a.witness.size() > b.witness.size()
                                                        : a.z_squared < b.z_squared;
        };
        Finding *worst = nullptr;
        int count = 0;
        for (Finding &each : findings)
            if (each.judgement.method == judgement.method && each.probes.size() == probes.size())
                count++, worst = !worst || worse(each.judgement, worst->judgement) ? &each : worst;
        if (count < kKept)
            findings.push_back({std::move(probes), std::move(judgement)});
        else if (worse(worst->judgement, judgement))
            *worst = {std::move(probes), std::move(judgement)};
    }

  public:
    int64_t cycle_of(const Signal *signal) const {
        return frames_[frames_.size() - 1 - (age_ - signal->age)]->cycle;
    }

  private:
    const Circuit &circuit_;
    const std::vector<u8> &phases_;
    Sights sights_;
    Nets nets_;
    std::vector<std::vector<Sight>> cones_;
    bool glitches_, transitions_;
    int order_, n_blocks_, age_ = 0;
    Judge judge_;
    Distinct seen_;
    std::deque<std::unique_ptr<Frame>> frames_;
    std::vector<Vecs> sources_;
    std::vector<Probe> earlier_;
    Nets visited_;
    u32 visit_ = 0;
};
