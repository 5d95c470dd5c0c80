// Tries to prove each probe in each cycle, and lists those that are left to be tested.
#pragma once

#include "decision.h"
#include "probes.h"
#include "shadow.h"

class Prover {
  public:
    Shadow shadow;

    // As in proofs.py.
    struct {
        u64 idle, linear, seeing_secrets, permuted, given_up, first_given_up, halt;
    } counts = {};

    // For each probe of the last frame that is left: its number, its answer, and the size of its hints.
    // A hint has whether it is the whole residue, and then groups of bits. A bit lists nets, each doubled,
    // plus 1 for the cycle before. Every list follows its length.
    Nets left;

    // Probes of more than `whole_bits` get hints. For `pairs`, all expressions keep their meaning to the end.
    Prover(Machine &machine, Nets nets, bool glitches, bool transitions, Nets ideal, size_t whole_bits,
           bool pairs)
        : shadow(machine, std::move(ideal)), machine_(machine), circuit_(machine.circuit),
          probes_(circuit_, std::move(nets), glitches, transitions), whole_bits_(whole_bits), pairs_(pairs),
          is_open_(probes_.nets.size()), changes_(circuit_.n_nets) {}

    // Follows the machine through what it has just done: a tick, or else a frame at rest.
    void follow(bool has_ticked, const Nets &random, int64_t cycle, bool is_probed, bool is_kept) {
        left.clear(), counts.given_up = 0;
        if (shadow.halt == Halt::kNone && has_ticked)
            shadow.low_phase(random);
        if (shadow.halt == Halt::kNone)
            shadow.compare();
        if ((counts.halt = u32(shadow.halt)))
            return;
        if (is_probed)
            judge(cycle == 0);
        for (u32 probe = 0; is_kept && probe < probes_.nets.size(); probe++)
            for (const Sight &sight : probes_.sights(probe, machine_.phases))
                kept_[{cycle, probe}].push_back(rows_of(sight, probes_.transitions, true));
        if (shadow.end_frame(!pairs_)) {
            const Nets &rows = shadow.renewal.given_up;
            counts.permuted += shadow.renewal.was_permuted;
            counts.given_up = rows.size(), counts.first_given_up = rows.empty() ? 0 : rows[0];
        }
        if (has_ticked)
            shadow.high_phase();
    }

    struct Place {
        int64_t cycle;
        u32 probe, sight;
    };

    Answer pair(const Place &first, const Place &second) {
        Exprs rows;
        for (const Place &place : {first, second}) {
            const auto found = kept_.find({place.cycle, place.probe});
            if (found == kept_.end() || place.sight >= found->second.size())
                return kOpen;
            rows.insert(rows.end(), found->second[place.sight].begin(), found->second[place.sight].end());
        }
        return known(rows).answer;
    }

  private:
    enum Change : u8 { kMoved = 1, kNew = 2 }; // new is what has moved, and is no constant
    static constexpr size_t kMostKnown = 1 << 21, kMostHinted = 256, kMostGroups = 64,
                            kMostHintWords = 1 << 25;
    static constexpr size_t kLeastWide = 12, kLeastOverlap = 8, kPassesTogether = 12;

    static constexpr size_t kMostWasted = 1 << 22, kLittleWork = 1 << 12;

    struct Known {
        Answer answer;
        bool has_residue = false, is_whole = false;
        std::vector<std::vector<Nets>> groups = {};
    };

    const Exprs &rows_of(const Sight &sight, bool both_cycles, bool all = false) {
        auto is_source = [&](u32 net) { return net < circuit_.n_sources; };
        all |= is_apart_.empty() || !sight.before.empty() ||
               !std::all_of(sight.now.begin(), sight.now.end(), is_source);
        rows_.clear();
        probes_.each_seen(sight, both_cycles, [&](u32 net, bool is_before) {
            const bool is_left_out = !all && is_apart_[net + is_before * circuit_.n_sources];
            rows_.push_back(is_left_out ? 0 : is_before ? shadow.before(net) : shadow.now(net));
            kinds_ |= is_left_out ? kMask : 0;
        });
        return rows_;
    }

    // Sources that share no mask with any secret, however indirectly, are independent of all that matters.
    void set_apart() {
        Exprs all = shadow.now.sources;
        all.insert(all.end(), shadow.before.sources.begin(), shadow.before.sources.end());
        is_apart_.assign(all.size(), false);
        for (const Nets &group : groups_of(shadow.pool, all, inside_))
            if (kinds_of(shadow.pool, picked(all, group)) == kMask)
                for (u32 row : group)
                    is_apart_[row] = true;
    }

    // A round has the same expressions as the one before it, but for constants. So answers are kept by hash.
    // The key is 0 if the kinds of the rows decide.
    u64 key_of(const Exprs &rows, u8 &kinds) const {
        u64 key = 0;
        for (size_t i = 0; i < rows.size(); i++)
            if (rows[i] > 1)
                key += mixed(shadow.pool[rows[i]].hash + i), kinds |= shadow.pool[rows[i]].kinds;
        return (kinds & kLost) || !(kinds & kSecret) ? 0 : key;
    }

    // In a cycle that has had many failures only easy proofs are tried, and in the end none.
    size_t affordable(size_t work) const { return wasted_ < kMostWasted ? work : kLittleWork; }

    Known &known(const Exprs &rows, size_t most_work = Decider::kUsualWork) {
        u8 kinds = 0;
        const u64 key = key_of(rows, kinds);
        if (kinds_ |= kinds; !key)
            return plain_ = {kinds & kLost ? kOpen : kProved, true};
        const auto found = known_.find(key);
        if (found != known_.end())
            return found->second;
        if (wasted_ > 2 * kMostWasted)
            return plain_ = {kOpen, true};
        const Answer answer = decide_(shadow.pool, rows, affordable(most_work));
        wasted_ += answer == kOpen && most_work <= Decider::kUsualWork ? decide_.work() : 0;
        return known_[key] = {answer};
    }

    // Wide probes that overlap are tried as one. Where a design keeps its shares in domains, that proves a
    // whole domain at once.
    void judge_together(const Nets &due) {
        Nets parent(circuit_.n_sources);
        std::iota(parent.begin(), parent.end(), 0);
        auto root = [&](u32 net) {
            while (parent[net] != net)
                net = parent[net] = parent[parent[net]];
            return net;
        };
        auto varies = [&](u32 net) { return (shadow.now.sources[net] | shadow.before.sources[net]) > 1; };
        std::vector<std::tuple<const Sight *, u64, u32>> wide; // each with its key, and one of its nets
        for (u32 probe : due) {
            if (!probes_.is_plain(probe))
                continue;
            const Sight &sight = probes_.sights(probe, machine_.phases)[0];
            u8 kinds = 0;
            const u64 key =
                sight.now.size() < kLeastWide ? 0 : key_of(rows_of(sight, probes_.transitions), kinds);
            if (!key || known_.count(key) ||
                size_t(std::count_if(sight.now.begin(), sight.now.end(), varies)) < kLeastWide)
                continue;
            wide.push_back({&sight, key, *std::find_if(sight.now.begin(), sight.now.end(), varies)});
            for (u32 net : sight.now)
                if (varies(net))
                    parent[root(net)] = root(std::get<2>(wide.back()));
        }
        struct Group {
            Sight all;
            std::vector<u64> keys;
            size_t n_seen = 0;
        };
        std::map<u32, Group> groups;
        std::vector<u8> is_taken(circuit_.n_sources);
        for (const auto &[sight, key, any_net] : wide) {
            Group &group = groups[root(any_net)];
            group.keys.push_back(key);
            for (u32 net : sight->now)
                if (varies(net) && (group.n_seen++, !std::exchange(is_taken[net], true)))
                    group.all.now.push_back(net);
        }
        for (const auto &[_, group] : groups) {
            int &failures = failures_[group.all.now[0]];
            if (group.n_seen < kLeastOverlap * group.all.now.size() || failures > 1)
                continue;
            const Exprs &rows = rows_of(group.all, probes_.transitions);
            const size_t work =
                Decider::kUsualWork + kPassesTogether * Reach(shadow.pool, rows, inside_).words;
            const bool is_proved = known(rows, work).answer == kProved;
            failures += is_proved ? -1 : 1;
            for (size_t i = 0; is_proved && i < group.keys.size(); i++)
                known_[group.keys[i]] = {kProved};
        }
    }

    void judge(bool first) {
        u8 any_change = 0;
        for (u32 net = 2; net < circuit_.n_sources; net++) {
            const Expr e = shadow.now.sources[net];
            any_change |= changes_[net] = e == shadow.before.sources[net] ? 0
                                          : e > 1                         ? kMoved | kNew
                                                                          : kMoved;
        }
        for (u32 net = circuit_.n_sources; net < circuit_.n_nets; net++) {
            const Gate &gate = circuit_.gates[net - circuit_.n_sources];
            changes_[net] = any_change ? changes_[gate.a] | changes_[gate.b] | changes_[gate.s] : 0;
        }
        if (known_.size() > kMostKnown)
            known_.clear();
        auto change = [&](u32 probe) {
            return first || !probes_.is_plain(probe) ? kMoved | kNew : changes_[probes_.nets[probe]];
        };
        Nets due;
        wasted_ = 0;
        for (u32 probe = 0; probe < probes_.nets.size(); probe++)
            if (is_open_[probe] || (change(probe) & (probes_.glitches ? kNew : kMoved)))
                due.push_back(probe);
        counts.idle += probes_.nets.size() - due.size();
        if (is_apart_.clear(); probes_.glitches && any_change && due.size() >= kLeastWide)
            set_apart(), judge_together(due);
        inside_.clear(circuit_.n_nets), n_hinted_ = 0;
        for (u32 probe : due)
            judge_one(probe, change(probe));
    }

    // An open probe in which nothing has moved was listed when something did.
    void judge_one(u32 probe, bool has_moved) {
        const std::vector<Sight> &sights = probes_.sights(probe, machine_.phases);
        Answer answer = kProved;
        kinds_ = 0;
        for (const Sight &sight : sights)
            answer = std::max(answer, known(rows_of(sight, probes_.transitions)).answer);
        counts.seeing_secrets += bool(kinds_ & kSecret);
        if (!(is_open_[probe] = answer != kProved))
            return void((kinds_ ? counts.linear : counts.idle)++);
        if (!has_moved)
            return;
        // What a weaker model refutes, this one must.
        for (const Sight &sight : sights)
            if (answer == kOpen && known(rows_of(sight, false)).answer == kRefuted)
                answer = kRefuted;
        if (answer == kOpen && probes_.glitches && is_refuted_inside(probes_.nets[probe]))
            answer = kRefuted;
        const size_t start = left.size();
        left.insert(left.end(), {probe, answer, 0});
        for (const Sight &sight : sights) {
            add_hint(sight, probes_.transitions, sights.size() == 1);
            if (probes_.transitions)
                add_hint(sight, false, false);
        }
        hint_words_ += left[start + 2] = left.size() - start - 3;
    }

    bool is_refuted_inside(u32 net) {
        if (net < 2 || circuit_.hidden[net])
            return false;
        if (inside_[net] == Marks::kNone) {
            const Expr now = shadow.now(net);
            bool found =
                known({now}, kLittleWork).answer == kRefuted ||
                (probes_.transitions && known({shadow.before(net), now}, kLittleWork).answer == kRefuted);
            if (net >= circuit_.n_sources) {
                const Gate &gate = circuit_.gates[net - circuit_.n_sources];
                found = found || is_refuted_inside(gate.s) || is_refuted_inside(gate.a) ||
                        is_refuted_inside(gate.b);
            }
            inside_[net] = found;
        }
        return inside_[net];
    }

    void add_hint(const Sight &sight, bool both_cycles, bool may_clear) {
        const Exprs &rows = rows_of(sight, both_cycles);
        if (size_t(std::count_if(rows.begin(), rows.end(), [](Expr e) { return e > 1; })) <= whole_bits_)
            return;
        Known &found = known(rows);
        if (!std::exchange(found.has_residue, true) && found.answer != kProved &&
            wasted_ <= 2 * kMostWasted) {
            found.is_whole =
                decide_.residue(shadow.pool, rows, found.groups, affordable(Decider::kUsualWork));
            wasted_ += decide_.work();
            auto is_large = [](const std::vector<Nets> &group) { return group.size() > kMostGroups; };
            const size_t all = found.groups.size();
            found.groups.erase(std::remove_if(found.groups.begin(), found.groups.end(), is_large),
                               found.groups.end());
            found.groups.resize(std::min(found.groups.size(), kMostGroups));
            found.is_whole &= found.groups.size() == all;
        }
        const bool clears = may_clear && found.is_whole && found.answer == kOpen;
        if (found.groups.empty() || hint_words_ > kMostHintWords || (!clears && ++n_hinted_ > kMostHinted))
            return;
        Nets sites;
        probes_.each_seen(sight, both_cycles,
                          [&](u32 net, bool is_before) { sites.push_back(2 * net + is_before); });
        left.insert(left.end(), {clears, u32(found.groups.size())});
        for (const std::vector<Nets> &group : found.groups) {
            left.push_back(group.size());
            for (const Nets &bit : group) {
                left.push_back(bit.size());
                for (u32 row : bit)
                    left.push_back(sites[row]);
            }
        }
    }

    Machine &machine_;
    const Circuit &circuit_;
    Probes probes_;
    size_t whole_bits_, n_hinted_ = 0, hint_words_ = 0, wasted_ = 0;
    bool pairs_;
    Decider decide_;
    std::vector<u8> is_open_, changes_, is_apart_;
    std::unordered_map<u64, Known> known_;
    std::unordered_map<u32, int> failures_; // by a group's first net, less its successes
    Known plain_;
    u8 kinds_ = 0; // of all that has been asked about since it was cleared
    Exprs rows_;
    Marks inside_;
    std::map<std::pair<int64_t, u32>, std::vector<Exprs>> kept_;
};
