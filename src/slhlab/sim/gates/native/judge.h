// Tests whether what one probe sees follows the secret. docs/reference/probing.md gives the reasoning.
#pragma once

#include "cuts.h"
#include "tables.h"

enum Method : u32 { kRepeated, kStructure, kTable, kLinear, kCut, kSubset, kExact, kUndecided, kMethods };

struct Judgement {
    Method method = kStructure;
    bool leaks = false, published = false;
    double z_squared = 0;
    Signals witness; // whose sum differs between the classes
};

// Bits that the algebra could not show to be harmless. If it `is_whole`, all else that the probe sees is so.
struct Hint {
    bool is_whole;
    std::vector<Signals> groups;
};

// The sources and products that a signal adds up. They cancel in pairs.
inline void add_sources(const Signal *signal, Signals &sources) {
    if (signal->is_source || !signal->is_sum) {
        const auto known = std::find(sources.begin(), sources.end(), signal);
        known == sources.end() ? sources.push_back(signal) : void(sources.erase(known));
    } else {
        add_sources(signal->s.signal, sources), add_sources(signal->a.signal, sources);
    }
}

class Judge {
  public:
    // By source, the values that the public registers behind it take under the random secrets of block 1.
    std::unordered_map<u32, Vecs> public_values;
    const size_t table_bits;

    // A probe leaks if the chance of its difference is below exp(-threshold). One of more than `whole_bits`
    // is wide.
    Judge(int half, size_t bits, size_t whole_bits, double threshold)
        : table_bits(bits), tables_(half), whole_bits_(whole_bits), threshold_(threshold),
          cuts_([this](const std::vector<Signals> &table) { test(table, kCut); }) {}

    // `seen` is distinct, older signals come first, and `now` is the latest frame. Unless it is `thorough`, a
    // wide probe that no hint clears is not searched for a leak.
    Judgement operator()(const Signals &seen, const std::vector<Hint> &hints, Frame &now, bool thorough) {
        if (is_plain(seen))
            return found_;
        found_.method = kUndecided;
        const bool is_hinted = !hints.empty() && hints[0].is_whole;
        if (!thorough && !is_hinted && seen.size() > 2 * table_bits)
            return found_;
        const Signals free = seen.size() > kMostRows ? Signals{} : independent(seen);
        if (seen.size() <= kMostRows && free.size() <= whole_bits_)
            return clear_by(each_alone(free), kTable);
        for (const Hint &hint : hints)
            follow(hint);
        if (found_.method == kUndecided && thorough)
            search(free, now);
        return found_;
    }

    // Of at most `table_bits` signals.
    Judgement few(const Signals &seen) {
        return is_plain(seen) ? found_ : clear_by(each_alone(independent(seen)), kTable);
    }

    // If not, `few` would find no leak either.
    bool may_leak(const Signals &seen) {
        return follows_the_secret(seen) && tables_.compare(each_alone(seen)).z_squared / 2 >= threshold_;
    }

  private:
    static constexpr size_t kMostForPairs = 512, kMostForTriples = 48;

    static std::vector<Signals> each_alone(const Signals &signals) {
        std::vector<Signals> bits;
        for (const Signal *signal : signals)
            bits.push_back({signal});
        return bits;
    }

    static bool follows_the_secret(const Signals &seen) {
        return std::any_of(seen.begin(), seen.end(),
                           [](const Signal *each) { return each->follows_the_secret || !each->hash; });
    }

    // Begins a judgement. Returns whether nothing follows the secret, or a register does so without any mask.
    bool is_plain(const Signals &seen) {
        found_ = {}, n_tests_ = 0;
        return !follows_the_secret(seen) || std::any_of(seen.begin(), seen.end(), [&](const Signal *each) {
            return !any(each->guide(0)) && each->is_source && !public_values.count(each->net) &&
                   test({{each}}, kLinear);
        });
    }

    const Judgement &clear_by(const std::vector<Signals> &bits, Method method) {
        if (!test(bits, method))
            found_.method = method;
        return found_;
    }

    // The j-th test of a probe gets 1 / (j (j + 1)) of its share of false alarms. Its bits may have been
    // picked as the worst of several `tries`.
    bool test(const std::vector<Signals> &bits, Method method, double tries = 1) {
        if (bits.empty() || found_.leaks)
            return found_.leaks;
        const Difference most = tables_.compare(bits);
        const double j = ++n_tests_;
        if (most.z_squared / 2 < threshold_ + (bits.size() + 1) * std::log(2) + std::log(tries * j * (j + 1)))
            return false;
        found_ = {method, true, found_.published, most.z_squared, {}};
        for (size_t i = 0; i < bits.size(); i++)
            for (const Signal *signal : most.bits >> i & 1 ? bits[i] : Signals{})
                add_sources(signal, found_.witness);
        return true;
    }

    bool is_public(const Signals &sum, Bits value) const {
        Signals sources;
        for (const Signal *signal : sum) {
            for (const Signal *input : signal->form.inputs)
                add_sources(input, sources);
            if (signal->form.linear)
                add_sources(signal->form.linear, sources);
        }
        std::vector<std::pair<int, Vec>> basis = {{0, {all(true)}}};
        auto reduced = [&](Bits bits) {
            for (const auto &[column, row] : basis)
                bits ^= row.bits & all(lane(bits, column));
            return bits;
        };
        for (const Signal *source : sources)
            if (const auto values = public_values.find(source->net); values != public_values.end())
                for (const Vec &each : values->second)
                    if (const Bits rest = reduced(each.bits); any(rest) && basis.size() < kLanes - 64)
                        basis.push_back({first_lane(rest), {rest}});
        return basis.size() > 1 && !any(reduced(value));
    }

    // Tests the relations among the signals, and leaves out one signal for each.
    Signals independent(const Signals &seen) {
        Signals free = seen;
        for (const Relation &relation : eliminator_.relations(seen)) {
            Signals sum;
            for (u32 row : relation.rows.list())
                sum.push_back(seen[row]);
            if (relation.is_secret() && is_public(sum, relation.under_random))
                found_.published = true;
            else if ((relation.is_secret() || sum.size() == 1) && test({sum}, kLinear))
                break;
            free[relation.last] = nullptr;
        }
        free.erase(std::remove(free.begin(), free.end(), nullptr), free.end());
        return free;
    }

    void follow(const Hint &hint) {
        Signals all;
        for (const Signals &group : hint.groups)
            all.insert(all.end(), group.begin(), group.end());
        if (hint.is_whole && all.size() <= kMostRows && (all = independent(all)).size() <= table_bits)
            clear_by(each_alone(all), kCut);
        for (size_t i = 0; found_.method == kUndecided && i < hint.groups.size(); i++)
            if (const Signals free = independent(hint.groups[i]); free.size() <= table_bits)
                test(each_alone(free), kCut);
    }

    // Each cycle is searched on its own too, as it is without transitions.
    void search(const Signals &free, Frame &now) {
        Signals latest;
        std::copy_if(free.begin(), free.end(), std::back_inserter(latest),
                     [&](const Signal *each) { return each->age == now.age; });
        search_one(free, now);
        if (latest.size() < free.size())
            search_one(latest, now);
    }

    void search_one(const Signals &free, Frame &now) {
        if (found_.leaks || free.size() <= table_bits)
            return void(test(each_alone(free), kSubset));
        cuts_(free, now);
        if (const double n = free.size(); !found_.leaks && n <= kMostForPairs) {
            const int size = n <= kMostForTriples ? 3 : 2;
            test({tables_.worst_subset(free, size)}, kSubset, std::pow(n, size));
        }
    }

    Tables tables_;
    Eliminator eliminator_;
    Judgement found_;
    size_t whole_bits_;
    int n_tests_ = 0;
    double threshold_;
    Cuts cuts_;
};
