// The linear relations over GF(2) that some signals obey while the secret is fixed.
#pragma once

#include "signals.h"

// A set of rows.
class Rows {
  public:
    explicit Rows(size_t size = 0) : words_((size + 63) / 64) {}
    bool has(size_t row) const { return words_[row / 64] >> row % 64 & 1; }
    void toggle(size_t row) { words_[row / 64] ^= u64(1) << row % 64; }
    void operator^=(const Rows &other) {
        for (size_t i = 0; i < words_.size(); i++)
            words_[i] ^= other.words_[i];
    }
    std::vector<u32> list() const {
        std::vector<u32> rows;
        for (size_t i = 0; i < words_.size(); i++)
            for (u64 word = words_[i]; word; word &= word - 1)
                rows.push_back(64 * i + __builtin_ctzll(word));
        return rows;
    }

  private:
    std::vector<u64> words_;
};

// The sum of `rows` is constant. It ties them to the secret if it is not so under random secrets.
struct Relation {
    Rows rows;
    u32 last; // a row that no other relation has
    Bits under_random;

    bool is_secret() const { return any(under_random); }
};
using Relations = std::vector<Relation>;

// With so many traces to spare, a relation holds by chance once in 2^32.
constexpr size_t kMargin = 32, kMostRows = 4 * kLanes - kMargin;

// Keeps the relations that can be had without this row.
inline void leave_out(Relations &relations, u32 row) {
    const auto first = std::find_if(relations.begin(), relations.end(),
                                    [&](const Relation &each) { return each.rows.has(row); });
    if (first == relations.end())
        return;
    for (auto other = first + 1; other != relations.end(); other++)
        if (other->rows.has(row))
            other->rows ^= first->rows, other->under_random ^= first->under_random;
    relations.erase(first);
}

class Eliminator {
  public:
    // `signals` has at most kMostRows.
    Relations relations(const Signals &signals) {
        const size_t needed = signals.size() + kMargin;
        return needed <= kLanes       ? find<1>(signals)
               : needed <= 2 * kLanes ? find<2>(signals)
                                      : find<4>(signals);
    }

  private:
    static constexpr int kAtOnce = 5;

    // A column that has served as a pivot goes on to record whether that pivot's signal has been added.
    // Pivots are taken a few at a time, with a table of their sums.
    template <int Width> Relations find(const Signals &signals) {
        struct Row {
            Bits part[Width];
            u64 bit(u32 column) const { return part[column / kLanes][column / 64 % 8] >> column % 64 & 1; }
            void toggle(u32 column) { part[column / kLanes][column / 64 % 8] ^= u64(1) << column % 64; }
            void operator^=(const Row &other) {
                for (int i = 0; i < Width; i++)
                    part[i] ^= other.part[i];
            }
        };
        const size_t count = signals.size();
        memory_.resize(count * Width), row_of_.resize(Width * kLanes);
        Row *rows = new (memory_.data()) Row[count], used = {}, sums[1 << kAtOnce];
        for (size_t i = 0; i < count; i++)
            for (int block = 0; block < Width; block++)
                rows[i].part[block] = signals[i]->guide(kFixedGuides[block]);

        Relations found;
        for (size_t next = 0; next < count;) {
            Row changes[kAtOnce];
            u32 columns[kAtOnce] = {};
            int n = 0;
            for (; n < kAtOnce && next < count; next++) {
                Row row = rows[next];
                for (int i = 0; i < n; i++)
                    if (rows[next].bit(columns[i]))
                        row ^= changes[i];
                int column = -1;
                for (int block = 0; column < 0 && block < Width; block++)
                    if ((column = first_lane(row.part[block] & ~used.part[block])) >= 0)
                        column += block * kLanes;
                if (column < 0) {
                    found.push_back(relation(signals, next, row.part, Width));
                    continue;
                }
                used.toggle(column), row.toggle(column), row_of_[column] = next;
                for (int i = 0; i < n; i++)
                    if (changes[i].bit(column))
                        changes[i] ^= row;
                columns[n] = column, changes[n++] = row;
            }
            if (next == count)
                break;
            sums[0] = {};
            for (u32 subset = 1; subset < 1 << kAtOnce; subset++)
                sums[subset] = sums[subset & (subset - 1)], sums[subset] ^= changes[__builtin_ctz(subset)];
            const bool together = std::all_of(columns, columns + kAtOnce,
                                              [&](u32 column) { return column / 64 == columns[0] / 64; });
            for (Row *row = rows + next; row < rows + count; row++) {
                const u64 word = row->part[columns[0] / kLanes][columns[0] / 64 % 8];
                u32 subset = 0;
#pragma GCC unroll 8
                for (int i = 0; i < kAtOnce; i++)
                    subset |= (together ? word >> columns[i] % 64 & 1 : row->bit(columns[i])) << i;
                *row ^= sums[subset];
            }
        }
        return found;
    }

    Relation relation(const Signals &signals, u32 last, const Bits *columns, int width) const {
        Relation made = {Rows(signals.size()), last, signals[last]->guide(1)};
        made.rows.toggle(last);
        for (int i = 0; i < 8 * width; i++)
            for (u64 word = columns[i / 8][i % 8]; word; word &= word - 1) {
                const u32 row = row_of_[64 * i + __builtin_ctzll(word)];
                made.rows.toggle(row), made.under_random ^= signals[row]->guide(1);
            }
        return made;
    }

    Vecs memory_;
    std::vector<u32> row_of_;
};
