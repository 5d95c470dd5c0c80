// If a mask r enters no product, then r + e is as good a mask as r, whatever e is. So one row that has r can
// be taken for r itself. Its products are then gone, which may set further masks free.
#pragma once

#include "simplify.h"

class Sampler {
  public:
    Exprs rows;
    std::vector<Nets> sums; // if it is filled in, each row is kept as the sum of these first rows
    size_t n_products = 0;  // that the rows have, at any depth

    // With `keeps` the rows keep their joint distribution. Otherwise rows are added to each other, and those
    // that are uniform and independent of all else become 0.
    Sampler(Pool &pool, const Exprs &given, bool keeps) : pool_(pool), keeps_(keeps) {
        for (Expr row : given)
            append(row);
    }

    u32 append(Expr e) {
        rows.push_back(0), set(rows.size() - 1, e);
        return rows.size() - 1;
    }

    void set(u32 row, Expr e) {
        uses_.resize(pool_.n_terms()), users_.resize(pool_.n_terms()), is_spent_.resize(pool_.n_terms());
        const Sum before = pool_[rows[row]];
        const u32 *old = before.first;
        for (u32 number : pool_[e]) {
            while (old < before.last && *old < number)
                old++;
            if ((old == before.last || *old != number) && !is_spent_[number] &&
                pool_.term(number).is_mask()) {
                if (users_[number].empty())
                    free_.push_back(number);
                users_[number].push_back(row);
            }
        }
        count(e, 1, false), count(std::exchange(rows[row], e), -1, false);
    }

    bool is_in_a_product(u32 mask) const { return uses_[mask]; }

    void run() {
        while (!free_.empty() || !changed_.empty()) {
            for (size_t next = 0; next < free_.size(); next++)
                if (!uses_[free_[next]] && !is_spent_[free_[next]])
                    spend(free_[next]);
            free_.clear();
            Nets changed = std::exchange(changed_, {});
            for (u32 row : distinct(changed))
                if (const Expr simpler = simplified(pool_, rows[row]); simpler != rows[row])
                    set(row, simpler);
        }
    }

  private:
    static const Nets &distinct(Nets &items) {
        std::sort(items.begin(), items.end());
        items.erase(std::unique(items.begin(), items.end()), items.end());
        return items;
    }

    // A product's uses are the rows and products that have it, and a mask's are the products alone.
    void count(Expr e, int change, bool is_factor) {
        const Sum sum = pool_[e];
        for (const u32 *number = sum.first; (is_factor || sum.depth) && number < sum.last; number++) {
            const Term term = pool_.term(*number);
            if (!term.depth && !(is_factor && term.is_mask()))
                continue;
            if ((uses_[*number] += change) != u32(change > 0))
                continue;
            if (term.depth)
                n_products += change, count(term.x, change, true), count(term.y, change, true);
            else if (change < 0)
                free_.push_back(*number);
        }
    }

    void spend(u32 mask) {
        Nets users = std::exchange(users_[mask], {});
        distinct(users);
        auto lacks = [&](u32 row) { return !pool_[rows[row]].has(mask); };
        users.erase(std::remove_if(users.begin(), users.end(), lacks), users.end());
        if (users.empty())
            return;
        auto cost = [&](u32 row) { return std::make_pair(pool_[rows[row]].depth, pool_[rows[row]].size()); };
        const u32 chosen =
            *std::min_element(users.begin(), users.end(), [&](u32 a, u32 b) { return cost(a) < cost(b); });
        const Expr left = keeps_ ? pool_.term(mask).alone : 0, change = pool_.add(rows[chosen], left);
        is_spent_[mask] = true;
        for (u32 row : users) {
            if (row == chosen || !change)
                continue;
            set(row, pool_.add(rows[row], change));
            if (pool_[change].depth)
                changed_.push_back(row);
            if (!sums.empty())
                sums[row].insert(sums[row].end(), sums[chosen].begin(), sums[chosen].end()),
                    cancel(sums[row]);
        }
        set(chosen, left);
    }

    Pool &pool_;
    bool keeps_;
    Nets uses_, free_, changed_;
    std::vector<Nets> users_; // for each mask, the rows that have had it outside of products
    std::vector<u8> is_spent_;
};
