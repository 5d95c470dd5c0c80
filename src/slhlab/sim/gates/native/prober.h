// Tests the probes that were not proved, cycle by cycle.
#pragma once

#include "prover.h"
#include "search.h"

#include <unordered_set>

struct Site {
    u32 net;
    int64_t cycle;
};

struct Finding {
    std::vector<Site> probes;
    Judgement judgement;
};

// As in prober.py.
struct Settings {
    double glitches, transitions, order, half, table_bits, whole_bits, threshold, most_searched;
};

class Prober {
  public:
    u64 decided[kMethods] = {}, leaking = 0, published = 0, n_singles = 0;
    std::vector<Finding> findings; // the strongest few of each method, in the latest cycle

    // `prover` is asked about pairs, and may be missing.
    Prober(const Machine &machine, Nets nets, const Settings &settings, Prover *prover)
        : circuit_(machine.circuit), phases_(machine.phases),
          probes_(circuit_, std::move(nets), settings.glitches, settings.transitions), prover_(prover),
          order_(settings.order), n_blocks_(kGuides + 2 * settings.half),
          most_searched_(settings.most_searched),
          judge_(settings.half, settings.table_bits, settings.whole_bits, settings.threshold) {
        for (const auto &[net, value] : machine.published)
            for (u32 source : probes_.cone(net))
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
    // `left` is as the prover lists it. Without it, all probes are tested.
    void take(int64_t cycle, bool is_probed, bool is_judged, bool first, const u32 *left, const u32 *end) {
        before_ = frames_.empty() ? nullptr : frames_.back().get();
        frames_.push_back(
            std::make_unique<Frame>(circuit_, sources_.back().data(), n_blocks_, cycle, ++age_, before_));
        now_ = frames_.back().get(), first_ = first, findings.clear(), known_.clear(), n_undecided_ = 0;
        static const u32 unproved[] = {0, kOpen, 0};
        std::vector<const u32 *> tasks(probes_.nets.size(), left ? nullptr : unproved);
        for (; left != end; left += 3 + left[2])
            tasks[left[0]] = left;
        InnerNets inner(circuit_, judge_, marks_, before_, *now_, probes_.transitions, first);
        // Where too many are wide to search them all, each cycle begins with others.
        for (size_t i = 0; is_judged && i < tasks.size(); i++)
            if (const u32 probe = (i + cycle * 2654435761u) % tasks.size(); tasks[probe])
                n_singles++, note({{probes_.nets[probe], cycle}}, judge(probe, tasks[probe], inner));
        if (order_ == 2 && is_probed)
            place_pairs(is_judged);
    }

    int64_t cycle_of(const Signal *signal) const {
        return frames_[frames_.size() - 1 - (age_ - signal->age)]->cycle;
    }

  private:
    struct Placed {
        Prover::Place place;
        Signals seen;
    };
    static constexpr int kKept = 4;

    const Signal *signal_at(u32 net, bool is_before) const {
        const Frame *frame = is_before ? before_ : now_;
        return frame ? frame->nets[net].signal : nullptr;
    }

    // Fills `seen_`. Returns whether no other probe has seen the same in this cycle, and it is not empty.
    bool look(const Sight &sight, u64 key) {
        seen_.clear();
        probes_.each_seen(sight, probes_.transitions, [&](u32 net, bool is_before) {
            if (const Signal *signal = signal_at(net, is_before))
                seen_.add(signal);
        });
        for (const Signal *signal : seen_.signals)
            key += mixed(signal->hash);
        return !seen_.signals.empty() && known_.insert(key).second;
    }

    bool is_new(u32 probe, const InnerNets &inner) const {
        const u32 net = probes_.nets[probe];
        return probes_.glitches ? first_ || !probes_.is_plain(probe) || now_->is_new[net]
                                : !inner.settled(net).empty();
    }

    std::vector<Hint> hints_of(const u32 *task) {
        std::vector<Hint> hints;
        for (const u32 *at = task + 3; at < task + 3 + task[2];) {
            Hint &hint = hints.emplace_back(Hint{bool(*at++), {}});
            for (u32 groups = *at++; groups--;) {
                Signals &group = hint.groups.emplace_back();
                for (u32 bits = *at++; bits--;) {
                    const Signal *sum = nullptr;
                    for (u32 nets = *at++; nets--; at++)
                        sum = now_->sum(sum, signal_at(*at / 2, *at % 2));
                    if (sum)
                        group.push_back(sum);
                }
            }
        }
        return hints;
    }

    Judgement judge(u32 probe, const u32 *task, InnerNets &inner) {
        const u32 net = probes_.nets[probe];
        const bool is_refuted = task[1] == kRefuted, thorough = n_undecided_ < most_searched_;
        Judgement found = {kRepeated, false, false, 0, {}};
        for (const Sight &sight : probes_.sights(probe, phases_)) {
            if (!(is_refuted || is_new(probe, inner)) || found.leaks)
                break;
            if (!look(sight, is_refuted ? probe : 0))
                continue;
            Judgement next = probes_.glitches
                                 ? judge_(seen_.signals, hints_of(task), *now_, thorough || is_refuted)
                                 : inner.judge_settled(seen_.signals);
            const bool is_published = found.published || next.published;
            if (next.leaks || next.method > found.method)
                found = std::move(next);
            found.published = is_published;
        }
        const Judgement *inside = probes_.glitches && !found.leaks ? inner.in_values(net) : nullptr;
        if (!inside && found.method == kUndecided && thorough)
            inside = inner.in_cones(net);
        n_undecided_ += found.method == kUndecided;
        return inside ? *inside : refuted(found, is_refuted);
    }

    // The algebra knows all secrets, and no bias is too small for it. But it knows nothing of public values.
    static Judgement refuted(const Judgement &found, bool is_refuted) {
        return is_refuted && !found.leaks && !found.published ? Judgement{kExact, true, false, 0, {}} : found;
    }

    void place_pairs(bool is_judged) {
        known_.clear();
        for (u32 probe = 0; probe < probes_.nets.size(); probe++) {
            const u32 net = probes_.nets[probe];
            const Signal *now = signal_at(net, false), *before = signal_at(net, true);
            if (!first_ && probes_.is_plain(probe) &&
                (probes_.glitches ? !now_->is_new[net] : !now || (before && before->hash == now->hash)))
                continue;
            u32 number = 0;
            for (const Sight &sight : probes_.sights(probe, phases_))
                if (const Prover::Place place = {now_->cycle, probe, number++}; look(sight, 0)) {
                    earlier_.push_back({place, seen_.signals});
                    for (size_t other = 0; is_judged && other + 1 < earlier_.size(); other++)
                        judge_pair(earlier_[other], earlier_.back());
                }
        }
    }

    void judge_pair(const Placed &older, const Placed &newer) {
        Signals both = older.seen;
        both.insert(both.end(), newer.seen.begin(), newer.seen.end());
        std::stable_sort(both.begin(), both.end(),
                         [](const Signal *a, const Signal *b) { return a->age < b->age; });
        seen_.clear();
        for (const Signal *signal : both)
            seen_.add(signal);
        const Answer answer = prover_ ? prover_->pair(older.place, newer.place) : kOpen;
        if (answer == kProved || seen_.signals.size() == std::max(older.seen.size(), newer.seen.size()))
            return void(decided[answer == kProved ? kLinear : kRepeated]++);
        const Judgement found =
            judge_(seen_.signals, {}, *now_, answer == kRefuted || n_undecided_ < most_searched_);
        n_undecided_ += found.method == kUndecided;
        auto site = [&](const Placed &each) {
            return Site{probes_.nets[each.place.probe], each.place.cycle};
        };
        note({site(older), site(newer)}, refuted(found, answer == kRefuted));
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

    const Circuit &circuit_;
    const std::vector<u8> &phases_;
    Probes probes_;
    Prover *prover_;
    int order_, n_blocks_, age_ = 0;
    size_t most_searched_, n_undecided_ = 0;
    Judge judge_;
    Distinct seen_;
    Marks marks_;
    std::deque<std::unique_ptr<Frame>> frames_;
    Frame *before_ = nullptr, *now_ = nullptr;
    bool first_ = false;
    std::unordered_set<u64> known_;
    std::vector<Vecs> sources_;
    std::vector<Placed> earlier_;
};
