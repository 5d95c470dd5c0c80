// Finds what a sum of products really depends on.
#pragma once

#include "basis.h"

#include <bitset>

// Multiplies a sum out, which gives the same terms wherever the same function stands.
class Expansion {
  public:
    // Fails if that is too much work, or leaves a mask in a product.
    static bool without_masked_products(Pool &pool, Expr &e) {
        Polynomial all;
        if (pool[e].depth > kMostDepth || !expand(pool, e, all))
            return false;
        auto is_mask = [&](u32 factor) { return factor && pool.term(factor - 1).is_mask(); };
        for (const Monomial &each : all)
            if (each[1] && std::any_of(each.begin(), each.end(), is_mask))
                return false;
        Nets terms;
        for (const Monomial &each : all) {
            Expr product = 1;
            for (u32 factor : each)
                product = factor ? pool.times(product, pool.term(factor - 1).alone) : product;
            terms.push_back(*pool[product].first);
            if (pool[product].kinds & kLost)
                return false;
        }
        return e = pool.total(terms) ^ (e & 1), true;
    }

  private:
    using Monomial = std::array<u32, 4>; // one more than each variable's number, in descending order
    using Polynomial = std::vector<Monomial>;
    static constexpr size_t kMostMonomials = 1 << 13, kMostDepth = 3;

    static bool expand(const Pool &pool, Expr e, Polynomial &all) {
        size_t least = 0;
        for (u32 number : pool[e])
            least +=
                pool[pool.term(number).x].size() * pool[pool.term(number).y].size() * pool.term(number).depth;
        if (least > kMostMonomials)
            return false;
        for (u32 number : pool[e]) {
            const Term term = pool.term(number);
            Polynomial x, y;
            if (!term.depth)
                all.push_back({number + 1});
            else if (!expand(pool, term.x, x) || !expand(pool, term.y, y) ||
                     all.size() + x.size() * y.size() > kMostMonomials)
                return false;
            for (const Monomial &p : x)
                for (const Monomial &q : y) {
                    u32 both[8] = {};
                    std::set_union(p.begin(), p.end(), q.begin(), q.end(), both, std::greater<u32>());
                    if (both[4])
                        return false;
                    all.push_back({both[0], both[1], both[2], both[3]});
                }
        }
        return cancel(all), true;
    }
};

// A sum of products as a quadratic form in its independent factors. Dickson's normal form has the fewest.
class QuadraticForm {
  public:
    // The sum stays as it is, unless it can do with fewer factors.
    static Expr reduced(Pool &pool, Expr e) {
        Exprs factors;
        Nets linear;
        for (u32 number : pool[e])
            if (const Term term = pool.term(number); term.depth)
                factors.insert(factors.end(), {term.x, term.y});
            else
                linear.push_back(number);
        if (factors.size() < 4 || factors.size() > kMost)
            return e;
        QuadraticForm form(pool, factors);
        const auto products = form.split();
        if (2 * products.size() == form.rank_)
            return e;
        auto sum = [&](const Row &row) {
            Expr all = 0;
            for (size_t i = row._Find_first(); i < kMost; i = row._Find_next(i))
                all = pool.add(all, factors[i]);
            return all;
        };
        Expr all = pool.add(pool.total(linear) ^ (e & 1), sum(form.linear_));
        for (const auto &[x, y] : products)
            all = pool.add(all, pool.times(sum(x), sum(y)));
        return pool[all].kinds & kLost ? e : all;
    }

  private:
    static constexpr size_t kMost = 512;
    using Row = std::bitset<kMost>;

    QuadraticForm(const Pool &pool, const Exprs &factors) : with_(factors.size()) {
        std::unordered_map<u32, u32> columns;
        std::vector<Nets> vectors(factors.size());
        for (size_t i = 0; i < factors.size(); i++)
            for (u32 number : pool[factors[i]])
                vectors[i].push_back(columns.try_emplace(number, columns.size()).first->second);
        std::vector<Row> rows(factors.size());
        const std::vector<Nets> sums = Basis::of(vectors, columns.size());
        for (size_t i = 0; i < sums.size(); i++) {
            rank_ += sums[i][0] == i;
            for (u32 each : sums[i])
                rows[i].set(each);
            if (i % 2)
                add(rows[i - 1], rows[i]);
        }
    }

    void add(const Row &x, const Row &y) {
        linear_ ^= x & y;
        for (size_t i = x._Find_first(); i < kMost; i = x._Find_next(i))
            with_[i] ^= y;
        for (size_t i = y._Find_first(); i < kMost; i = y._Find_next(i))
            with_[i] ^= x;
    }

    // Where i and j multiply each other, the product of all that each of them multiplies takes both away.
    std::vector<std::pair<Row, Row>> split() {
        std::vector<std::pair<Row, Row>> products;
        for (const Row &row : with_)
            if (row.any()) {
                const auto &[x, y] = products.emplace_back(row, with_[row._Find_first()]);
                add(x, y);
            }
        return products;
    }

    std::vector<Row> with_; // for each factor, those that it multiplies
    Row linear_;
    size_t rank_ = 0;
};

inline Expr simplified(Pool &pool, Expr e) {
    return !pool[e].depth || Expansion::without_masked_products(pool, e) ? e
                                                                         : QuadraticForm::reduced(pool, e);
}
