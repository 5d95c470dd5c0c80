// Guesses where a wide probe may leak: in the products of the last two cycles that have no mask of their own.
// It takes the registers before those for uniform, so it only proposes tables, and clears nothing.
#pragma once

#include "relations.h"

#include <functional>
#include <numeric>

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

class Cuts {
  public:
    // `test` is given tables, in which each bit is the sum of some signals.
    explicit Cuts(std::function<void(const std::vector<Signals> &)> test) : test_(std::move(test)) {}

    void operator()(const Signals &free, Frame &now) {
        std::vector<Made> plain, made;
        bool reaches_back = false;
        for (const Signal *signal : free) {
            const Form &form = signal->age == now.age && signal->origin ? signal->origin->form : signal->form;
            (form.is_linear() && form.linear ? plain : made).push_back({signal, &form});
            reaches_back |= form.is_linear() && &form != &signal->form;
        }
        cut(plain, made);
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

    static constexpr size_t kMostBits = 16;

    // Drops every product that a mask of its own hides, and tests what remains tied to the secret.
    void cut(const std::vector<Made> &plain, std::vector<Made> made) {
        if (made.empty())
            return;
        rows_.clear(), plain_.clear();
        for (const Made &each : plain)
            if (rows_.add(each.form->linear) == plain_.size())
                plain_.push_back(each.seen);
        size_t count = 0;
        for (const Made &each : made) {
            if (each.form->too_many)
                return;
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
            return;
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
        test_the_rest(made, relations);
    }

    void test_the_rest(const std::vector<Made> &made, const Relations &relations) {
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
        for (u32 part : tied) {
            std::vector<Made> own;
            std::copy_if(made.begin(), made.end(), std::back_inserter(own),
                         [&](const Made &each) { return !each.rows.empty() && root(each.rows[0]) == part; });
            if (test_together(own, relations))
                continue;
            for (const Made &each : own)
                test_together({each}, relations);
        }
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
        if (bits.size() > kMostBits)
            return false;
        return test_(bits), true;
    }

    std::function<void(const std::vector<Signals> &)> test_;
    Eliminator eliminator_;
    Distinct rows_;
    Nets spans_;
    Signals plain_; // what was seen of the first rows
};
