// Boolean expressions over masks and secrets: sums of terms, each a variable or the product of two sums.
#pragma once

#include "circuit.h"

#include <memory>

// Twice the number of a sum, plus 1 if it is inverted. So 0 and 1 are the constants.
using Expr = u32;
using Exprs = std::vector<Expr>;

enum Kind : u8 {
    kMask = 1,   // uniform, and independent of all other variables that are not lost
    kSecret = 2, // may follow the secret in any way, but follows no mask
    kSeed = 4,   // of any distribution, but all of these together are independent of the secret
    kMixed = 8,  // a secret variable without this is a sum of secret bits, and independent of other such
    kLost = 16,  // nothing is known of it
};

inline u64 mixed(u64 z) {
    z += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// Sorts, and drops equal items in pairs.
template <class Item> void cancel(std::vector<Item> &items) {
    std::sort(items.begin(), items.end());
    size_t kept = 0;
    for (const Item &item : items)
        if (kept && items[kept - 1] == item)
            kept--;
        else
            items[kept++] = item;
    items.resize(kept);
}

// A number for each index, all of which are forgotten at once.
class Marks {
  public:
    static constexpr u32 kNone = ~0u;

    void clear(size_t size) { entries_.resize(std::max(entries_.size(), size)), epoch_++; }
    u32 &operator[](size_t index) {
        if (entries_[index].first != epoch_)
            entries_[index] = {epoch_, kNone};
        return entries_[index].second;
    }

  private:
    std::vector<std::pair<u32, u32>> entries_;
    u32 epoch_ = 0;
};

// A variable has depth 0. So has a product without masks, which is taken for a new variable.
struct Term {
    u64 hash;
    Expr x, y, alone;
    u8 kinds;
    uint16_t depth;

    bool is_mask() const { return !depth && kinds == kMask; }
};

struct Sum {
    const u32 *first, *last; // terms, in ascending order
    u64 hash;
    u8 kinds;
    uint16_t depth;

    const u32 *begin() const { return first; }
    const u32 *end() const { return last; }
    size_t size() const { return last - first; }
    bool has(u32 term) const { return std::binary_search(first, last, term); }
};

// Equal sums have one number. What would grow too large is lost.
class Pool {
  public:
    Pool() : sums_(1), slots_(64) {}

    Sum operator[](Expr e) const { return sums_[e / 2]; }
    Term term(u32 number) const { return terms_[number]; }
    size_t n_terms() const { return terms_.size(); }
    size_t n_sums() const { return sums_.size(); }
    size_t words() const { return words_; }

    // Hashes follow from names, so an expression that recurs in another pool is recognised by its hash.
    Expr variable(u8 kinds, u64 name) { return add_term({mixed(mixed(name) + kinds), 0, 0, 0, kinds, 0}); }
    Expr variable(u8 kinds) { return variable(kinds, ~u64(terms_.size())); }
    Expr lost(u8 kinds) { return variable(kLost | (kinds & kSecret)); }

    // The terms may come in any order, and repeat.
    Expr total(Nets &terms) { return cancel(terms), sum(terms); }

    Expr add(Expr x, Expr y) {
        if (x < 2 || y < 2 || x / 2 == y / 2)
            return x ^ y;
        const Sum a = (*this)[x], b = (*this)[y];
        if (((a.kinds | b.kinds) & kLost) || a.size() + b.size() > kMostTerms || words_ > kMostWords)
            return unknown(x, y, 0);
        scratch_.clear();
        std::set_symmetric_difference(a.first, a.last, b.first, b.last, std::back_inserter(scratch_));
        return sum(scratch_) ^ ((x ^ y) & 1);
    }

    Expr times(Expr x, Expr y) {
        if (x < 2 || y < 2)
            return x < 2 ? x * y : y * x;
        if (x / 2 == y / 2)
            return x == y ? x : 0;
        const Expr a = x & ~1u, b = y & ~1u;
        return add(add(product(std::min(a, b), std::max(a, b)), (y & 1) * a), (x & 1) * y);
    }

    // As `add`, but a few products with a common factor become one. That brings out the mask in a r + ~a r.
    Expr add_factored(Expr x, Expr y) {
        const Expr all = add(x, y);
        if (!(*this)[x].depth || !(*this)[y].depth)
            return all;
        Term products[kMostFactored];
        size_t count = 0;
        for (u32 number : (*this)[all])
            if (terms_[number].depth) {
                if (count == kMostFactored)
                    return all;
                products[count++] = terms_[number];
            }
        for (const Term *p = products; p < products + count; p++)
            for (const Term *q = products; q < p; q++)
                for (Expr common : {p->x, p->y})
                    if (common == q->x || common == q->y) {
                        const Expr one = times(common, add(p->x ^ p->y ^ common, q->x ^ q->y ^ common));
                        return add(add(all, add(p->alone, q->alone)), one);
                    }
        return all;
    }

    // s ? b : a
    Expr choose(Expr s, Expr b, Expr a) { return s < 2 ? (s ? b : a) : add_factored(a, times(s, add(a, b))); }

  private:
    static constexpr size_t kMostTerms = 8192, kMostWords = 1 << 26, kMostDepth = 1024, kMostFactored = 4;

    // An unknown function of the two. It is the same for the same `which`.
    Expr unknown(Expr x, Expr y, int which) {
        Expr &found = unknown_[which][u64(x) << 32 | y];
        return found ? found : found = lost((*this)[x].kinds | (*this)[y].kinds);
    }

    Expr add_term(const Term &made) {
        terms_.push_back(made);
        return terms_.back().alone = sum({u32(terms_.size() - 1)});
    }

    Expr product(Expr x, Expr y) {
        const Sum a = (*this)[x], b = (*this)[y];
        const u8 kinds = a.kinds | b.kinds;
        const uint16_t depth = kinds & kMask ? std::max(a.depth, b.depth) + 1 : 0;
        if ((kinds & kLost) || depth > kMostDepth || words_ > kMostWords)
            return unknown(x, y, 1);
        Expr &found = products_[u64(x) << 32 | y];
        const u8 own = !depth && (kinds & kSecret) ? kinds | kMixed : kinds;
        return found ? found : found = add_term({mixed(mixed(a.hash) + mixed(b.hash)), x, y, 0, own, depth});
    }

    u32 &slot(u64 hash, const u32 *terms, size_t count) {
        for (size_t at = hash;; at++) {
            u32 &number = slots_[at & (slots_.size() - 1)];
            const Sum &there = sums_[number];
            if (!number || (there.hash == hash && std::equal(there.first, there.last, terms, terms + count)))
                return number;
        }
    }

    Expr sum(const Nets &terms) {
        if (terms.empty())
            return 0;
        Sum made = {};
        for (u32 number : terms) {
            const Term &each = terms_[number];
            made.hash ^= each.hash, made.kinds |= each.kinds, made.depth = std::max(made.depth, each.depth);
        }
        u32 &number = slot(made.hash, terms.data(), terms.size());
        if (number)
            return 2 * number;
        if (room_ < terms.size()) {
            room_ = std::max(terms.size(), std::clamp<size_t>(words_, 256, 1 << 18));
            next_ = pages_.emplace_back(new u32[room_]).get();
        }
        made.first = next_, made.last = next_ = std::copy(terms.begin(), terms.end(), next_);
        room_ -= terms.size(), words_ += terms.size() + 8;
        number = sums_.size(), sums_.push_back(made);
        if (2 * sums_.size() > slots_.size()) {
            slots_.assign(4 * slots_.size(), 0);
            for (u32 i = 1; i < sums_.size(); i++)
                slot(sums_[i].hash, nullptr, 0) = i;
        }
        return 2 * (sums_.size() - 1);
    }

    std::vector<Term> terms_;
    std::vector<Sum> sums_;
    Nets slots_, scratch_;
    std::unordered_map<u64, Expr> products_, unknown_[2];
    std::vector<std::unique_ptr<u32[]>> pages_;
    u32 *next_ = nullptr;
    size_t room_ = 0, words_ = 0;
};

inline u8 kinds_of(const Pool &pool, const Exprs &rows) {
    u8 kinds = 0;
    for (Expr row : rows)
        kinds |= pool[row].kinds;
    return kinds;
}

inline int depth_of(const Pool &pool, const Exprs &rows) {
    int depth = 0;
    for (Expr row : rows)
        depth = std::max<int>(depth, pool[row].depth);
    return depth;
}

// The distinct sums that some rows are made of: first their own, and then the factors of their products.
struct Reach {
    struct Entry {
        Expr sum;
        u32 name;      // the first row that has it, or a number behind all rows
        u32 factor_of; // the least depth of a product that has it as a factor, if any
    };
    std::vector<Entry> entries;
    size_t words = 0;

    // It stops once it has more than `most_words`.
    Reach(const Pool &pool, const Exprs &rows, Marks &place, size_t most_words = ~size_t(0)) {
        place.clear(pool.n_sums());
        auto meet = [&](Expr e, u32 name, u32 depth) {
            u32 &at = place[e / 2];
            if (at == Marks::kNone)
                at = entries.size(), entries.push_back({e & ~1u, name, depth}), words += pool[e].size();
            entries[at].factor_of = std::min(entries[at].factor_of, depth);
        };
        for (u32 row = 0; row < rows.size(); row++)
            if (rows[row] > 1)
                meet(rows[row], row, Marks::kNone);
        for (size_t next = 0; next < entries.size() && words <= most_words; next++)
            if (const Sum sum = pool[entries[next].sum]; sum.depth)
                for (u32 number : sum)
                    if (const Term term = pool.term(number); term.depth)
                        for (Expr factor : {term.x, term.y})
                            meet(factor, rows.size() + entries.size(), term.depth);
    }
};
