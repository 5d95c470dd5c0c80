// Keeps the expressions of a circuit's state small, by writing them over new variables after each cycle.
//
// The joint distribution stays exactly as it was, but for the rows that are given up. Products vanish only
// where the logic is shown to permute the masks or to add fresh ones, so no sharing is taken for uniform.
#pragma once

#include "basis.h"
#include "enumeration.h"
#include "sampling.h"

class Renewal {
  public:
    bool was_permuted = false; // the rows had products with masks, and now have none
    Nets given_up;             // the rows that have grown too large

    // `is_held` marks the rows that the last cycle has not changed.
    void operator()(Pool &pool, Exprs &rows, const std::vector<u8> &is_held) {
        give_up_the_deepest(pool, rows);
        const bool had_products = depth_of(pool, rows);
        for (int pass = 0; pass < kMostPasses && depth_of(pool, rows); pass++) {
            Pool work;
            rows = rebase_(pool, rows, work, First::kFactors), pool = std::move(work);
            if ((!pass && sample_without_copies(pool, rows, is_held)) || !sample(pool, rows))
                break;
        }
        // A linear state gets one form, whatever its past, so that the proofs of one round serve for the
        // next.
        const bool is_linear = !depth_of(pool, rows);
        if (is_linear) {
            compact(pool, rows, First::kRows, First::kShort);
            Sampler sampler(pool, rows, true);
            sampler.run(), rows = sampler.rows;
        }
        compact(pool, rows, is_linear ? First::kRows : First::kShort,
                is_linear ? First::kShort : First::kRows);
        was_permuted = had_products && given_up.empty() && !depth_of(pool, rows);
    }

  private:
    static constexpr size_t kMostWords = 1 << 21, kLongSum = 48;
    static constexpr int kMostDepth = 256, kMostPasses = 3;

    // The second choice is tried where the first makes the sums long.
    void compact(Pool &pool, Exprs &rows, First choice, First second) {
        Pool next, other;
        const Exprs given = std::exchange(rows, rebase_(pool, rows, next, choice));
        if (next.words() > kLongSum * next.n_sums())
            if (const Exprs own = rebase_(pool, given, other, second); other.words() < next.words())
                rows = own, next = std::move(other);
        pool = std::move(next);
    }

    void give_up_the_deepest(Pool &pool, Exprs &rows) {
        given_up.clear();
        for (int depth; (depth = depth_of(pool, rows)) &&
                        (depth > kMostDepth || rebase_.is_larger(pool, rows, kMostWords));)
            for (u32 row = 0; row < rows.size(); row++)
                if (pool[rows[row]].depth > depth / 2)
                    rows[row] = pool.lost(pool[rows[row]].kinds), given_up.push_back(row);
    }

    // A register that keeps a few bits of a round's input ties the masks before the round to those after it.
    // Where nothing else keeps the round from being a permutation, that register is given up.
    bool sample_without_copies(Pool &pool, Exprs &rows, const std::vector<u8> &is_held) {
        Sampler sampler(pool, rows, true);
        Nets copies;
        size_t n_made = 0;
        auto is_tied = [&](u32 number) { return sampler.is_in_a_product(number); };
        for (u32 row = 0; row < rows.size(); row++)
            if (const Sum sum = pool[rows[row]]; sum.depth)
                n_made++;
            else if (is_held[row] && std::any_of(sum.first, sum.last, is_tied))
                copies.push_back(row);
        if (copies.empty() || 4 * copies.size() > n_made)
            return false;
        for (u32 row : copies)
            sampler.set(row, pool.lost(pool[rows[row]].kinds));
        sample_one_level(pool, sampler);
        return !sampler.n_products && (rows = sampler.rows, true);
    }

    // The deepest products are set aside, level by level, and their factors become rows. Returns whether any
    // product has vanished.
    bool sample(Pool &pool, Exprs &rows) {
        Sampler sampler(pool, rows, true);
        std::vector<std::vector<std::pair<u32, u32>>>
            aside; // for each row, the rows of its products' factors
        bool has_helped = false;
        for (;;) {
            const size_t before = sampler.n_products;
            sample_one_level(pool, sampler);
            has_helped |= sampler.n_products < before;
            aside.resize(sampler.rows.size());
            const int depth = depth_of(pool, sampler.rows);
            if (depth < 2)
                break;
            std::unordered_map<Expr, u32> row_of;
            auto as_row = [&](Expr e) { return row_of.count(e) ? row_of[e] : row_of[e] = sampler.append(e); };
            for (u32 row = 0; row < aside.size(); row++) {
                const Expr whole = sampler.rows[row];
                if (pool[whole].depth < depth)
                    continue;
                Nets rest;
                for (u32 number : pool[whole])
                    if (const Term term = pool.term(number); term.depth == depth)
                        aside[row].push_back({as_row(term.x), as_row(term.y)});
                    else
                        rest.push_back(number);
                sampler.set(row, pool.total(rest) ^ (whole & 1));
            }
        }
        Exprs &all = sampler.rows;
        for (size_t row = all.size(); row--;)
            for (const auto &[x, y] : aside[row])
                all[row] = pool.add(all[row], pool.times(all[x], all[y]));
        rows.assign(all.begin(), all.begin() + rows.size());
        return has_helped;
    }

    void sample_one_level(Pool &pool, Sampler &sampler) {
        sampler.run();
        if (!sampler.n_products || depth_of(pool, sampler.rows) > kMostEnumeratedDepth)
            return;
        Exprs cores; // the part of each row that has to do with products
        for (Expr row : sampler.rows) {
            Nets terms;
            std::copy_if(pool[row].first, pool[row].last, std::back_inserter(terms),
                         [&](u32 number) { return sampler.is_in_a_product(number); });
            cores.push_back(pool.total(terms));
        }
        for (const Nets &group : groups_of(pool, cores, marks_)) {
            const Exprs renewed = as_new_masks(pool, picked(cores, group));
            for (size_t i = 0; i < renewed.size(); i++)
                sampler.set(group[i],
                            pool.add(sampler.rows[group[i]], pool.add(cores[group[i]], renewed[i])));
        }
        sampler.run();
    }

    // A small S-box may permute its shares although no mask stands alone. Then some of its outputs are
    // uniform, and the others differ from sums of those by what has no masks. If not, this returns nothing.
    Exprs as_new_masks(Pool &pool, const Exprs &rows) {
        const Enumeration table(pool, rows, marks_);
        if (table.points.empty())
            return {};
        std::vector<u64> steady; // a basis of the sums of rows that no mask changes. Each has its own top bit
        for (size_t row = 0; row < rows.size(); row++)
            steady.push_back(u64(1) << row);
        for (size_t point = 0; point < table.points.size() && !steady.empty(); point++) {
            const u64 change = table.points[point] ^ table.points[point & ~(table.n_masked - 1)];
            auto moves = [&](u64 sum) { return __builtin_parityll(sum & change); };
            if (const auto first = std::find_if(steady.begin(), steady.end(), moves); first != steady.end()) {
                for (auto other = first + 1; other != steady.end(); other++)
                    *other ^= moves(*other) ? *first : 0;
                steady.erase(first);
            }
        }
        u64 chosen = ~u64(0) >> (64 - rows.size());
        for (u64 sum : steady)
            chosen ^= u64(1) << (63 - __builtin_clzll(sum));
        if (!table.are_uniform(chosen))
            return {};
        Exprs renewed(rows.size());
        for (size_t row = 0; row < rows.size(); row++)
            renewed[row] = chosen >> row & 1 ? pool.variable(kMask) : 0;
        for (u64 sum : steady) {
            Expr unmasked = 0, masks = 0;
            for (size_t row = 0; row < rows.size(); row++)
                if (sum >> row & 1)
                    unmasked = pool.add(unmasked, rows[row]), masks = pool.add(masks, renewed[row]);
            if (pool[unmasked = simplified(pool, unmasked)].kinds & kMask)
                return {};
            renewed[63 - __builtin_clzll(sum)] = pool.add(masks, unmasked);
        }
        return renewed;
    }

    static constexpr int kMostEnumeratedDepth = 3;
    Rebaser rebase_;
    Marks marks_;
};
