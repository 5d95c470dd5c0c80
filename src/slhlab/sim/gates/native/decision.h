// Decides by algebra whether the joint distribution of some expressions is the same for all secrets.
#pragma once

#include "basis.h"
#include "enumeration.h"
#include "sampling.h"

enum Answer : u8 { kProved, kOpen, kRefuted };

// Makes each row 0 that has a mask which occurs nowhere else. That is quick, and leaves little of a wide
// probe.
class OwnMasks {
  public:
    Exprs operator()(const Pool &pool, Exprs rows) {
        pool_ = &pool, uses_.clear(pool.n_terms());
        for (Expr row : rows)
            count(row, 1);
        auto is_own = [&](u32 number) { return uses_[number] == 0 && pool.term(number).is_mask(); };
        for (bool has_dropped = true; std::exchange(has_dropped, false);)
            for (Expr &row : rows)
                if (std::any_of(pool[row].first, pool[row].last, is_own))
                    count(std::exchange(row, 0), -1), has_dropped = true;
        return rows;
    }

  private:
    // The counts start at -1.
    void count(Expr e, int change) {
        const Sum sum = (*pool_)[e];
        for (u32 number : sum)
            if ((uses_[number] += change) == (change > 0 ? 0 : Marks::kNone) && sum.depth)
                if (const Term term = pool_->term(number); term.depth)
                    count(term.x, change), count(term.y, change);
    }

    const Pool *pool_;
    Marks uses_;
};

class Decider {
  public:
    static constexpr size_t kUsualWork = 1 << 18; // terms that are looked at, before it gives up

    // The rows come in the order in which the logic meets them.
    Answer operator()(const Pool &pool, const Exprs &given, size_t most_work = kUsualWork) {
        rebase_.work = 0, most_work_ = most_work;
        if (depth_of(pool, given) > 1 && rebase_.is_larger(pool, given, most_work))
            return rebase_.work = most_work, kOpen;
        const Exprs rows = without_own_masks_(pool, given);
        const Answer answer = decide(pool, rows);
        if (answer != kOpen || (kinds_of(pool, rows) & kLost) || rebase_.work > most_work)
            return answer;
        for (int apart : {1, -1, 2, -2}) {
            rebase_.work = 0;
            Pool own;
            if (Exprs copy = rebase_(pool, rows, own, First::kShort);
                join_exclusive(own, copy, apart) && decide(own, copy) == kProved)
                return kProved;
        }
        return rebase_.work = 0, most_work <= kUsualWork ? decide(pool, rows, true) : kOpen;
    }

    size_t work() const { return rebase_.work; }

    // What is left to test: groups of bits, each the sum of some rows. All else that the rows show is
    // independent of these, and of the secret. Returns whether that could be found.
    bool residue(const Pool &from, const Exprs &given, std::vector<std::vector<Nets>> &groups,
                 size_t most_work) {
        rebase_.work = 0, most_work_ = most_work;
        if ((kinds_of(from, given) & kLost) || rebase_.is_larger(from, given, most_work_))
            return rebase_.work = kinds_of(from, given) & kLost ? 0 : most_work, false;
        std::vector<Nets> sums;
        for (u32 row = 0; row < given.size(); row++)
            sums.push_back({row});
        Pool pool;
        const Exprs rows = sampled(from, given, pool, sums);
        if (kinds_of(pool, rows) & kLost)
            return false;
        for (const Nets &group : groups_of(pool, rows, marks_)) {
            const Exprs own = picked(rows, group);
            if (!(kinds_of(pool, own) & kSeed) && decide(pool, own) == kProved)
                continue;
            groups.emplace_back();
            for (u32 row : group)
                groups.back().push_back(sums[row]);
        }
        return true;
    }

  private:
    // Leaves out the rows that a mask of their own hides. A better basis may show more of them.
    Exprs sampled(const Pool &from, Exprs rows, Pool &pool, std::vector<Nets> &sums) {
        for (const Pool *source = &from;; source = &pool) {
            Pool next;
            rows = rebase_(*source, rows, next, First::kFactors), pool = std::move(next);
            Sampler sampler(pool, rows, false);
            const size_t before = sampler.n_products;
            sampler.sums.swap(sums), sampler.run(), sampler.sums.swap(sums);
            rows = sampler.rows;
            if (!sampler.n_products || sampler.n_products >= before || !(kinds_of(pool, rows) & kSecret))
                return rows;
        }
    }

    // A `thorough` one goes on after the first group that is not proved, since another may be refuted.
    Answer decide(const Pool &from, const Exprs &given, bool thorough = false) {
        if (const u8 kinds = kinds_of(from, given); (kinds & kLost) || !(kinds & kSecret))
            return kinds & kLost ? kOpen : kProved;
        if (rebase_.work > most_work_ || rebase_.is_larger(from, given, most_work_ - rebase_.work))
            return rebase_.work = most_work_ + 1, kOpen;
        Pool pool;
        std::vector<Nets> no_sums;
        const Exprs rows = sampled(from, given, pool, no_sums);
        if (const u8 kinds = kinds_of(pool, rows); (kinds & kLost) || !(kinds & kSecret))
            return kinds & kLost ? kOpen : kProved;
        Answer answer = kProved;
        for (const Nets &group : groups_of(pool, rows, marks_))
            if (answer == kProved || (thorough && answer == kOpen && rebase_.work < most_work_))
                answer = std::max(answer, decide_group(pool, picked(rows, group)));
        return answer;
    }

    Answer decide_group(Pool &pool, const Exprs &rows) {
        const u8 kinds = kinds_of(pool, rows);
        if (!(kinds & kSecret) || (depth_of(pool, rows) && decide(pool, opened(pool, rows)) == kProved))
            return kProved;
        Enumeration table(pool, rows, marks_);
        rebase_.work += table.points.size() / 8;
        if (table.points.empty())
            return kOpen;
        return table.hides_the_secrets() ? kProved : kinds & (kMixed | kSeed) ? kOpen : kRefuted;
    }

    // The factors of the deepest products, in their place. That shows more, and never less.
    static Exprs opened(Pool &pool, const Exprs &rows) {
        const int depth = depth_of(pool, rows);
        Exprs found;
        for (Expr row : rows) {
            Nets rest;
            for (u32 number : pool[row])
                if (const Term term = pool.term(number); term.depth == depth)
                    found.insert(found.end(), {term.x, term.y});
                else
                    rest.push_back(number);
            found.push_back(pool.total(rest));
        }
        std::sort(found.begin(), found.end());
        found.erase(std::unique(found.begin(), found.end()), found.end());
        return found;
    }

    // Whether the row is (a ^ inverted) & y, or the inverse of that, for some y.
    static bool is_gated(Pool &pool, Expr row, const Term &product, Expr a, bool inverted) {
        const Expr y = product.x ^ product.y ^ a;
        return (a == product.x || a == product.y) &&
               (row / 2 == pool.times(a ^ inverted, y) / 2 || row / 2 == pool.times(a ^ inverted, y ^ 1) / 2);
    }

    // The bits a & y and ~a & z follow from a and their sum. HPC2 has such pairs, which together hide a mask
    // that each of them multiplies. Returns whether any rows that lie so far `apart` were such a pair.
    // If that is negative, the last ones are paired first.
    static bool join_exclusive(Pool &pool, Exprs &rows, int apart) {
        auto deepest = [&](Expr row) {
            auto is_deepest = [&](u32 number) { return pool.term(number).depth == pool[row].depth; };
            return pool.term(*std::find_if(pool[row].first, pool[row].last, is_deepest));
        };
        bool has_joined = false;
        for (size_t step = 0; step < rows.size(); step++) {
            const size_t i = apart > 0 ? step : rows.size() - 1 - step, j = i + apart;
            if (j >= rows.size() || !pool[rows[i]].depth || !pool[rows[j]].depth)
                continue;
            const Term p = deepest(rows[i]), q = deepest(rows[j]);
            for (Expr a : {p.x, p.y})
                for (bool inverted : {false, true})
                    if (is_gated(pool, rows[i], p, a, inverted) && is_gated(pool, rows[j], q, a, !inverted)) {
                        const Expr one = pool.times(a, pool.add(p.x ^ p.y ^ a, q.x ^ q.y ^ a));
                        const Expr rest = pool.add(pool.add(rows[i], p.alone), pool.add(rows[j], q.alone));
                        rows[i] = pool.add(rest, one), rows[j] = a, has_joined = true;
                    }
        }
        return has_joined;
    }

    OwnMasks without_own_masks_;
    Rebaser rebase_;
    Marks marks_;
    size_t most_work_;
};
