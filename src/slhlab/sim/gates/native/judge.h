// Decides whether what one probe sees follows the secret. docs/reference/probing.md gives the reasoning.
#pragma once

#include "relations.h"
#include "tables.h"

#include <numeric>
#include <unordered_map>

enum Method : u32 { kRepeated, kStructure, kTable, kLinear, kCut, kUndecided, kMethods };

struct Judgement {
    Method method = kStructure;
    bool leaks = false, published = false;
    double z_squared = 0;
    Signals witness; // whose sum differs between the classes
};

// Numbers signals by their values.
class Distinct {
  public:
    Signals signals;

    void clear() {
        for (u32 slot : taken_)
            slots_[slot] = 0;
        signals.clear(), taken_.clear();
    }

    // Stops growing just past kMostRows.
    u32 add(const Signal *signal) {
        u32 slot = signal->hash >> 51;
        for (; slots_[slot]; slot = (slot + 1) % kSlots)
            if (hashes_[slot] == signal->hash)
                return slots_[slot] - 1;
        if (signals.size() > kMostRows)
            return 0;
        signals.push_back(signal), taken_.push_back(slot), hashes_[slot] = signal->hash;
        return (slots_[slot] = signals.size()) - 1;
    }

  private:
    static constexpr u32 kSlots = 1 << 13;
    uint16_t slots_[kSlots] = {};
    u64 hashes_[kSlots];
    Nets taken_;
};

// The sources in a signal. Those of a sum cancel in pairs.
inline void add_sources(const Signal *signal, Signals &sources) {
    if (signal->is_source) {
        const auto known = std::find(sources.begin(), sources.end(), signal);
        known == sources.end() ? sources.push_back(signal) : void(sources.erase(known));
    } else if (signal->is_sum) {
        add_sources(signal->s.signal, sources), add_sources(signal->a.signal, sources);
    }
}

class Judge {
  public:
    // By source, the values that the public registers behind it take under the random secrets of block 1.
    std::unordered_map<u32, Vecs> public_values;

    // A probe leaks if the chance of its difference is below exp(-threshold).
    Judge(int half, int table_bits, double threshold)
        : tables_(half), table_bits_(table_bits), threshold_(threshold) {}

    // `seen` is distinct, and older signals come first. `ends` are the probed nets, and `now` the latest
    // frame.
    Judgement operator()(const Signals &seen, const Signals &ends, Frame &now) {
        found_ = {}, n_tests_ = 0;
        if (std::none_of(seen.begin(), seen.end(),
                         [](const Signal *each) { return each->follows_the_secret || !each->hash; }))
            return found_;
        for (const Signal *signal : seen) // which is all that an unmasked design needs
            if (!any(signal->guide(0)) && signal->is_source && !public_values.count(signal->net) &&
                test({{signal}}, kLinear))
                return found_;
        if (seen.size() > kMostRows)
            return found_.method = kUndecided, found_;
        const Signals free = independent(seen);
        if (found_.leaks)
            return found_;
        if (int(free.size()) <= table_bits_) {
            found_.method = kTable;
            return test(each_alone(free), kTable), found_;
        }
        reduce(free, now);
        if (!found_.leaks && !found_.published)
            check_uniformity(free, ends, now);
        return found_;
    }

  private:
    struct Span {
        const u32 *first, *last;
        const u32 *begin() const { return first; }
        const u32 *end() const { return last; }
        bool empty() const { return first == last; }
        u32 operator[](size_t i) const { return first[i]; }
    };

    // A seen signal, with what it was made of.
    struct Made {
        const Signal *seen;
        const Form *form;
        Span rows = {}; // its linear part, if it has one, comes first
    };

    static std::vector<Signals> each_alone(const Signals &signals) {
        std::vector<Signals> bits;
        for (const Signal *signal : signals)
            bits.push_back({signal});
        return bits;
    }

    // The j-th test of a probe gets 1 / (j (j + 1)) of its share of false alarms.
    bool test(const std::vector<Signals> &bits, Method method) {
        if (bits.empty() || found_.leaks)
            return found_.leaks;
        const Difference most = tables_.compare(bits);
        const double j = ++n_tests_;
        if (most.z_squared / 2 < threshold_ + (bits.size() + 1) * std::log(2) + std::log(j * (j + 1)))
            return false;
        found_ = {method, true, found_.published, most.z_squared, {}};
        for (size_t i = 0; i < bits.size(); i++)
            for (const Signal *signal : most.bits >> i & 1 ? bits[i] : Signals{})
                signal->is_sum ? add_sources(signal, found_.witness) : found_.witness.push_back(signal);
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

    void reduce(const Signals &free, Frame &now) {
        std::vector<Made> plain, made;
        bool reaches_back = false;
        for (const Signal *signal : free) {
            const Form &form = signal->age == now.age && signal->origin ? signal->origin->form : signal->form;
            (form.is_linear() && form.linear ? plain : made).push_back({signal, &form});
            reaches_back |= form.is_linear() && &form != &signal->form;
        }
        const Method method = cut(plain, made);
        if (found_.leaks)
            return;
        found_.method = method;
        if (!reaches_back)
            return;
        // What was only moved or added up may hold products from a cycle earlier. They are tested as well.
        std::vector<Made> earlier;
        made.clear();
        for (const Made &each : plain) {
            const bool lifts = each.form->linear->age == now.age - 1;
            const Form &form = lifts ? Frame::lift(each.form->linear, now) : *each.form;
            (form.is_linear() && form.linear ? earlier : made).push_back({each.seen, &form});
        }
        cut(earlier, made);
    }

    // Drops every product that a mask of its own hides, and tests what remains tied to the secret.
    Method cut(const std::vector<Made> &plain, std::vector<Made> made) {
        if (made.empty())
            return kLinear;
        rows_.clear(), plain_.clear();
        for (const Made &each : plain)
            if (rows_.add(each.form->linear) == plain_.size())
                plain_.push_back(each.seen);
        size_t count = 0;
        for (const Made &each : made) {
            if (each.form->too_many)
                return kUndecided;
            count += 1 + each.form->inputs.size();
        }
        spans_.resize(count);
        u32 *next = spans_.data();
        for (Made &each : made) {
            each.rows.first = next;
            if (each.form->linear)
                *next++ = rows_.add(each.form->linear);
            for (const Signal *input : each.form->inputs)
                *next++ = rows_.add(input);
            each.rows.last = next;
        }
        if (rows_.signals.size() > kMostRows)
            return kUndecided;
        Relations relations = eliminator_.relations(rows_.signals);
        Nets users(rows_.signals.size());
        for (const Made &each : made)
            for (u32 row : each.rows)
                users[row]++;
        auto is_hidden = [&](const Made &each) {
            const u32 mask = each.rows.empty() ? 0 : each.rows[0];
            return each.form->linear && mask >= plain_.size() && users[mask] == 1 &&
                   each.form->linear->is_balanced &&
                   std::none_of(relations.begin(), relations.end(),
                                [&](const Relation &r) { return r.rows.has(mask); });
        };
        for (size_t before = 0; before != made.size();) {
            before = made.size();
            for (size_t i = made.size(); i--;)
                if (is_hidden(made[i])) {
                    for (u32 row : made[i].rows)
                        if (!--users[row] && row >= plain_.size())
                            leave_out(relations, row);
                    std::swap(made[i], made.back()), made.pop_back();
                }
        }
        return test_the_rest(made, relations);
    }

    Method test_the_rest(const std::vector<Made> &made, const Relations &relations) {
        Nets parent(rows_.signals.size());
        std::iota(parent.begin(), parent.end(), 0);
        auto root = [&](u32 row) {
            while (parent[row] != row)
                row = parent[row] = parent[parent[row]];
            return row;
        };
        auto join = [&](const auto &rows) {
            for (u32 row : rows)
                parent[root(row)] = root(rows[0]);
        };
        for (const Made &each : made)
            join(each.rows);
        for (const Relation &relation : relations)
            join(relation.rows.list());
        Nets tied;
        for (const Relation &relation : relations)
            if (const u32 part = root(relation.rows.list()[0]);
                relation.is_secret() && !std::count(tied.begin(), tied.end(), part))
                tied.push_back(part);
        Method method = tied.empty() ? kLinear : kCut;
        for (u32 part : tied) {
            std::vector<Made> own;
            std::copy_if(made.begin(), made.end(), std::back_inserter(own),
                         [&](const Made &each) { return !each.rows.empty() && root(each.rows[0]) == part; });
            if (test_together(own, relations))
                continue;
            method = kUndecided;
            for (const Made &each : own)
                test_together({each}, relations);
        }
        return method;
    }

    // A table of these products, and of all that the probe knows about their inputs. Returns whether it fits.
    bool test_together(const std::vector<Made> &made, Relations relations) {
        const size_t n_rows = rows_.signals.size();
        std::vector<bool> used(n_rows);
        std::vector<Signals> bits;
        for (const Made &each : made) {
            bits.push_back({each.seen});
            for (u32 row : each.rows)
                used[row] = true;
        }
        for (u32 row = 0; row < n_rows; row++)
            if (!used[row] && row >= plain_.size())
                leave_out(relations, row);
        std::vector<std::pair<u32, Rows>> known;
        auto learn = [&](const Nets &rows) {
            Rows sum(n_rows);
            for (u32 row : rows)
                if (row < plain_.size())
                    sum.toggle(row);
            Rows rest = sum;
            for (const auto &[first, other] : known)
                if (rest.has(first))
                    rest ^= other;
            if (const Nets left = rest.list(); !left.empty()) {
                known.push_back({left[0], rest}), bits.emplace_back();
                for (u32 row : sum.list())
                    bits.back().push_back(plain_[row]);
            }
        };
        for (u32 row = 0; row < plain_.size(); row++)
            if (used[row])
                learn({row});
        for (const Relation &relation : relations)
            learn(relation.rows.list());
        if (int(bits.size()) > std::max(table_bits_, 16))
            return false;
        return test(bits, kCut), true;
    }

    // The algebra takes a sharing for uniform. These tables would show where one is plainly not.
    void check_uniformity(const Signals &free, const Signals &ends, const Frame &now) {
        Signals latest;
        std::copy_if(free.begin(), free.end(), std::back_inserter(latest),
                     [&](const Signal *each) { return each->age == now.age; });
        if (int(latest.size()) <= table_bits_)
            return void(test(each_alone(latest), kTable));
        rows_.clear();
        for (const Signal *end : ends) {
            if (end->form.linear)
                rows_.add(end->form.linear);
            for (const Signal *input : end->form.inputs)
                rows_.add(input);
        }
        if (int(rows_.signals.size()) <= table_bits_)
            test(each_alone(rows_.signals), kCut);
    }

    Tables tables_;
    Eliminator eliminator_;
    Distinct rows_;
    Nets spans_;
    Signals plain_; // what was seen of the first rows
    Judgement found_;
    int table_bits_, n_tests_ = 0;
    double threshold_;
};
