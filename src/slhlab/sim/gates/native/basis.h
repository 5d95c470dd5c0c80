// A linear change of variables. It keeps the joint distribution of some rows, and drops all that they lack.
#pragma once

#include "expressions.h"

#include <deque>
#include <numeric>

// Chooses the earliest independent vectors as a basis, and writes each vector as a sum of those.
class Basis {
  public:
    // Each vector lists its columns. One of the basis is the sum of itself.
    static std::vector<Nets> of(const std::vector<Nets> &vectors, size_t n_columns) {
        std::vector<Nets> sums(vectors.size());
        Nets uses(n_columns), user(n_columns), lonely;
        for (u32 i = 0; i < vectors.size(); i++)
            for (u32 column : vectors[i])
                uses[column]++, user[column] ^= i;
        // A vector with a column of its own is in no relation.
        for (u32 column = 0; column < n_columns; column++)
            if (uses[column] == 1)
                lonely.push_back(column);
        while (!lonely.empty()) {
            const u32 own = lonely.back(), i = user[own];
            lonely.pop_back();
            if (!uses[own])
                continue;
            sums[i] = {i};
            for (u32 column : vectors[i])
                if (user[column] ^= i; --uses[column] == 1)
                    lonely.push_back(column);
        }
        u32 n_left = 0;
        for (u32 &each : uses)
            each = each ? n_left++ : 0;
        eliminate(vectors, uses, n_left, sums);
        return sums;
    }

  private:
    // A row has the columns, and then a bit for each vector of the basis that was added to it.
    static void eliminate(const std::vector<Nets> &vectors, const Nets &place, u32 n_columns,
                          std::vector<Nets> &sums) {
        const size_t width = (n_columns + kLanes - 1) / kLanes;
        std::vector<Vec> rows, row(2 * width);
        Nets pivot_of(n_columns, Marks::kNone), chosen;
        auto word = [&](size_t at) -> u64 { return row[at / 8].bits[at % 8]; };
        auto toggle = [&](size_t bit) { row[bit / kLanes].bits[bit / 64 % 8] ^= u64(1) << bit % 64; };
        for (u32 i = 0; i < vectors.size(); i++) {
            if (!sums[i].empty())
                continue;
            std::fill(row.begin(), row.end(), Vec{});
            for (u32 column : vectors[i])
                toggle(place[column]);
            const size_t end = width + (chosen.size() + kLanes - 1) / kLanes;
            for (size_t at = 0; at < 8 * width && sums[i].empty();) {
                if (!word(at)) {
                    at++;
                } else if (u32 &pivot = pivot_of[64 * at + __builtin_ctzll(word(at))];
                           pivot != Marks::kNone) {
                    const Vec *other = &rows[pivot * row.size()];
                    for (size_t block = at / 8; block < end; block++)
                        row[block].bits ^= other[block].bits;
                } else {
                    toggle(width * kLanes + (pivot = chosen.size()));
                    chosen.push_back(i), sums[i] = {i}, rows.insert(rows.end(), row.begin(), row.end());
                }
            }
            for (size_t at = sums[i].empty() ? 8 * width : 8 * end; at < 8 * end; at++)
                for (u64 bits = word(at); bits; bits &= bits - 1)
                    sums[i].push_back(chosen[64 * (at - 8 * width) + __builtin_ctzll(bits)]);
        }
    }
};

// Which sums get variables of their own, and so are short afterwards.
enum class First { kFactors, kRows, kShort };

// A sum has three linear parts: its masks, its secrets and its seeds. Independent parts become the variables.
class Rebaser {
  public:
    size_t work = 0;

    bool is_larger(const Pool &pool, const Exprs &rows, size_t words) {
        return Reach(pool, rows, place_, words).words > words;
    }

    Exprs operator()(const Pool &from, const Exprs &rows, Pool &to, First first) {
        const Reach reach(from, rows, place_);
        from_ = &from, to_ = &to, work += reach.words + 64;
        Nets order(reach.entries.size());
        std::iota(order.begin(), order.end(), 0);
        auto rank = [&](u32 i) {
            const Reach::Entry &entry = reach.entries[i];
            const Sum sum = from[entry.sum];
            if (first == First::kShort)
                return std::make_pair(u32(sum.size()), false);
            return std::make_pair(first == First::kFactors ? entry.factor_of : entry.name >= rows.size(),
                                  sum.depth > 0);
        };
        std::stable_sort(order.begin(), order.end(), [&](u32 i, u32 j) { return rank(i) < rank(j); });
        column_.clear(from.n_terms()), vectors_.clear(), known_ = {}, origins_.clear();
        parts_.assign(order.size(), {Marks::kNone, Marks::kNone, Marks::kNone}), n_columns_ = 0;
        for (u32 i : order)
            split(reach.entries[i], parts_[i]);
        solve();
        variables_.resize(sums_.size());
        for (u32 i = 0; i < sums_.size(); i++)
            if (sums_[i][0] == i)
                variables_[i] = to.n_terms(), to.variable(origins_[i].kinds, origins_[i].name);
        inverted_.assign(sums_.size(), false);
        if (first != First::kFactors && !depth_of(from, rows))
            for (u32 i : order)
                absorb(rows[reach.entries[i].name] & 1, reach.entries[i].name, parts_[i]);
        moved_.assign(order.size(), Marks::kNone);
        Exprs result(rows.size());
        std::transform(rows.begin(), rows.end(), result.begin(), [&](Expr row) { return moved(row); });
        return result;
    }

  private:
    static constexpr size_t kLeastKept = 2048, kMostKept = 8;
    using Parts = std::array<u32, 3>;
    struct Origin {
        u64 name;
        u8 kinds;
    };

    // Every round of a cipher asks for the same large basis.
    void solve() {
        if (vectors_.size() < kLeastKept)
            return void(sums_ = Basis::of(vectors_, n_columns_));
        auto is_same = [&](const auto &each) { return each.first == vectors_; };
        if (const auto found = std::find_if(solved_.begin(), solved_.end(), is_same); found != solved_.end())
            return void(sums_ = found->second);
        solved_.emplace_front(vectors_, sums_ = Basis::of(vectors_, n_columns_));
        solved_.resize(std::min(solved_.size(), kMostKept));
    }

    void split(const Reach::Entry &entry, Parts &parts) {
        u64 hashes[3] = {};
        u8 kinds[3] = {};
        for (Nets &each : columns_)
            each.clear();
        for (u32 number : (*from_)[entry.sum])
            if (const Term term = from_->term(number); !term.depth && !(term.kinds & kLost)) {
                const int part = term.kinds == kMask ? 0 : term.kinds == kSeed ? 1 : 2;
                u32 &column = column_[number];
                columns_[part].push_back(column == Marks::kNone ? column = n_columns_++ : column);
                hashes[part] ^= term.hash, kinds[part] |= term.kinds;
            }
        for (int part = 0; part < 3; part++)
            if (kinds[part]) {
                const auto [found, is_new] = known_.try_emplace(hashes[part], vectors_.size());
                if (is_new)
                    vectors_.push_back(columns_[part]), origins_.push_back({entry.name, kinds[part]});
                parts[part] = found->second;
            }
    }

    // A variable takes in the constant of the row that brings it. So rounds that differ in constants look
    // alike.
    void absorb(bool constant, u32 name, const Parts &parts) {
        u32 own = Marks::kNone;
        for (u32 part : parts)
            for (size_t i = 0; part != Marks::kNone && i < sums_[part].size(); i++) {
                constant ^= inverted_[sums_[part][i]];
                own = sums_[part][i] == part && origins_[part].name == name ? part : own;
            }
        if (own != Marks::kNone)
            inverted_[own] = constant;
    }

    Expr moved(Expr e) {
        if (e < 2)
            return e;
        const u32 at = place_[e / 2];
        if (moved_[at] == Marks::kNone)
            moved_[at] = built((*from_)[e], parts_[at]);
        return moved_[at] ^ (e & 1);
    }

    Expr built(const Sum &sum, const Parts &parts) {
        Nets terms;
        u8 kinds = sum.kinds, constant = 0;
        for (u32 part : parts)
            for (size_t i = 0; part != Marks::kNone && i < sums_[part].size(); i++)
                terms.push_back(variables_[sums_[part][i]]), constant ^= inverted_[sums_[part][i]];
        for (const u32 *number = sum.first; sum.depth && number < sum.last; number++)
            if (const Term term = from_->term(*number); term.depth) {
                if (column_[*number] == Marks::kNone)
                    column_[*number] = to_->times(moved(term.x), moved(term.y));
                const Sum product = (*to_)[column_[*number]];
                terms.insert(terms.end(), product.first, product.last), kinds |= product.kinds;
            }
        return kinds & kLost ? to_->lost(kinds) : to_->total(terms) ^ constant;
    }

    const Pool *from_;
    Pool *to_;
    Marks place_, column_; // a variable's column, or what has become of a product
    u32 n_columns_;
    Nets columns_[3], variables_;
    std::vector<Nets> vectors_, sums_;
    std::vector<Origin> origins_;
    std::vector<Parts> parts_;
    std::unordered_map<u64, u32> known_;
    std::vector<u8> inverted_;
    std::deque<std::pair<std::vector<Nets>, std::vector<Nets>>> solved_;
    Exprs moved_;
};
