// Splits rows into groups that share no mask, and tries all values of a small group's variables.
#pragma once

#include "expressions.h"

#include <numeric>

// The numbers of the rows in each group. Constants are left out.
inline std::vector<Nets> groups_of(const Pool &pool, const Exprs &rows, Marks &marks) {
    Nets parent(pool.n_sums());
    std::iota(parent.begin(), parent.end(), 0);
    auto root = [&](Expr e) {
        u32 at = e / 2;
        while (parent[at] != at)
            at = parent[at] = parent[parent[at]];
        return at;
    };
    for (const Reach::Entry &entry : Reach(pool, rows, marks).entries)
        for (u32 number : pool[entry.sum])
            if (const Term term = pool.term(number); term.kinds & kMask)
                for (Expr part : {term.alone, term.x, term.y})
                    if (pool[part].kinds & kMask)
                        parent[root(part)] = root(entry.sum);
    std::vector<Nets> groups;
    marks.clear(pool.n_sums());
    for (u32 row = 0; row < rows.size(); row++)
        if (rows[row] > 1) {
            u32 &group = marks[root(rows[row])];
            if (group == Marks::kNone)
                group = groups.size(), groups.emplace_back();
            groups[group].push_back(row);
        }
    return groups;
}

inline Exprs picked(const Exprs &rows, const Nets &numbers) {
    Exprs found;
    for (u32 number : numbers)
        found.push_back(rows[number]);
    return found;
}

// The points count through the masks fastest, then through the secrets, and then through the seeds.
class Enumeration {
  public:
    size_t n_masked = 1, n_secret = 1; // how many values the masks have, and the secrets
    std::vector<u64> points;           // bit i is row i. There are none if the group is too large

    Enumeration(const Pool &pool, const Exprs &rows, Marks &marks) : pool_(pool) {
        if (rows.size() > 64 || (kinds_of(pool, rows) & kLost))
            return;
        for (const Reach::Entry &entry : Reach(pool, rows, marks).entries)
            for (u32 number : pool[entry.sum])
                if (!pool.term(number).depth && !std::count(variables_.begin(), variables_.end(), number))
                    if (variables_.push_back(number); variables_.size() > kMostVariables)
                        return;
        auto order = [&](u32 number) {
            return pool.term(number).is_mask() ? 0 : pool.term(number).kinds == kSeed ? 2 : 1;
        };
        std::sort(variables_.begin(), variables_.end(), [&](u32 a, u32 b) { return order(a) < order(b); });
        for (u32 number : variables_)
            n_masked <<= order(number) == 0, n_secret <<= order(number) == 1;
        points.resize(size_t(1) << variables_.size());
        for (size_t row = 0; row < rows.size(); row++) {
            const Table &table = of_sum(rows[row]);
            for (size_t point = 0; point < points.size(); point++)
                points[point] |= (table[point / 64] >> point % 64 & 1) << row;
        }
    }

    bool hides_the_secrets() {
        for (auto first = points.begin(); first != points.end(); first += n_masked) {
            std::sort(first, first + n_masked);
            if ((first - points.begin()) / n_masked % n_secret &&
                !std::equal(first, first + n_masked, first - n_masked))
                return false;
        }
        return true;
    }

    // Whether the rows in `chosen` are uniform, for each value of the secrets and seeds.
    bool are_uniform(u64 chosen) const {
        const size_t each = n_masked >> __builtin_popcountll(chosen);
        std::vector<u64> values(n_masked);
        for (auto first = points.begin(); each && first != points.end(); first += n_masked) {
            std::transform(first, first + n_masked, values.begin(), [&](u64 bits) { return bits & chosen; });
            std::sort(values.begin(), values.end());
            for (size_t i = 1; i < n_masked; i++)
                if ((values[i] == values[i - 1]) != bool(i % each))
                    return false;
        }
        return each;
    }

  private:
    using Table = std::vector<u64>;
    static constexpr size_t kMostVariables = 15;

    // Without its constant, which changes no verdict.
    const Table &of_sum(Expr e) {
        if (const auto found = tables_.find(e / 2); found != tables_.end())
            return found->second;
        Table table((points.size() + 63) / 64);
        for (u32 number : pool_[e])
            if (const Term term = pool_.term(number); term.depth) {
                const Table &x = of_sum(term.x), &y = of_sum(term.y);
                for (size_t i = 0; i < table.size(); i++)
                    table[i] ^= x[i] & y[i];
            } else {
                const int bit = std::find(variables_.begin(), variables_.end(), number) - variables_.begin();
                for (size_t i = 0; i < table.size(); i++)
                    table[i] ^= bit < 6 ? ~(~u64(0) / ((u64(1) << (1 << bit)) + 1)) : -(i >> (bit - 6) & 1);
            }
        return tables_[e / 2] = std::move(table);
    }

    const Pool &pool_;
    Nets variables_;
    std::unordered_map<u32, Table> tables_;
};
