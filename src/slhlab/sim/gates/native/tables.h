// Compares the joint distribution of a few bits between the classes, through all their sums at once.
#pragma once

#include "signals.h"

#include <cmath>

// Two distributions are equal exactly if every sum of the bits has the same bias in both.
struct Difference {
    double z_squared = 0;
    u32 bits = 0; // whose sum differs most
};

class Tables {
  public:
    // After the guides come `half` blocks with the fixed secret, and as many with random ones.
    explicit Tables(int half) : half_(half) {}

    // Each bit is the sum of some signals.
    Difference compare(const std::vector<Signals> &bits) {
        const int k = bits.size(), n_blocks = 2 * half_;
        sums_.resize(size_t(k + 1) * n_blocks), columns_.resize(k);
        for (int i = 0; i < k; i++) {
            columns_[i] = bits[i][0]->all_traces(kGuides + n_blocks) + kGuides;
            for (size_t j = 1; j < bits[i].size(); j++) {
                const Vec *more = bits[i][j]->all_traces(kGuides + n_blocks) + kGuides;
                for (int block = 0; block < n_blocks; block++)
                    sums_[i * n_blocks + block].bits = columns_[i][block].bits ^ more[block].bits;
                columns_[i] = &sums_[i * n_blocks];
            }
        }
        best_ = {};
        k <= 5 ? by_counting(k) : by_transform(k);
        return best_;
    }

    // Among all sums of up to `size` of these signals, the one that differs most.
    Signals worst_subset(const Signals &signals, int size) {
        Signals chosen, worst;
        best_ = {}, sums_.assign(size_t(size + 1) * 2 * half_, Vec{});
        extend(signals, 0, size, chosen, worst);
        return worst.empty() ? Signals{signals[0]} : worst;
    }

  private:
    typedef int32_t Words __attribute__((vector_size(64), aligned(4), may_alias));

    // Pearson's statistic for a 2 x 2 table, from each class's zeros less its ones.
    void consider(u32 bits, double fixed, double random) {
        const double n = 2.0 * half_ * kLanes, apart = (fixed - random) * (fixed - random) * n;
        const double spread = n * n - (fixed + random) * (fixed + random);
        if (apart > best_.z_squared * spread)
            best_ = {apart / spread, bits};
    }

    // Adds `more` to the sum of some bits, and considers that.
    void count(const Vec *sum, const Vec *more, Vec *into, u32 bits) {
        double excess[2];
        for (int label = 0; label < 2; label++) {
            Bits ones = {};
            for (int block = label * half_; block < (label + 1) * half_; block++)
                ones += ones_by_word(into[block].bits = sum[block].bits ^ more[block].bits);
            excess[label] = double(half_) * kLanes - 2.0 * total(ones);
        }
        consider(bits, excess[0], excess[1]);
    }

    void extend(const Signals &signals, size_t first, size_t size, Signals &chosen, Signals &worst) {
        Vec *sum = &sums_[chosen.size() * 2 * half_];
        for (size_t i = first; chosen.size() < size && i < signals.size(); i++) {
            const double before = best_.z_squared;
            chosen.push_back(signals[i]);
            count(sum, signals[i]->all_traces(kGuides + 2 * half_) + kGuides, sum + 2 * half_, 0);
            if (best_.z_squared > before)
                worst = chosen;
            extend(signals, i + 1, size, chosen, worst), chosen.pop_back();
        }
    }

    void by_counting(int k) {
        Vec *sum = &sums_[size_t(k) * 2 * half_];
        std::fill(sum, sum + 2 * half_, Vec{});
        for (u32 step = 1; step < 1u << k; step++)
            count(sum, columns_[__builtin_ctz(step)], sum, step ^ step >> 1);
    }

    void by_transform(int k) {
        const size_t size = size_t(1) << k;
        counts_.assign(2 * size, 0);
        for (int block = 0; block < 2 * half_; block++) {
            // Bit i of 16 words of 32 traces goes into row i, and the rows are transposed.
            Words rows[32] = {};
            for (int i = 0; i < k; i++)
                std::memcpy(&rows[i], &columns_[i][block], sizeof(Words));
            u32 mask = 0xffff;
#pragma GCC unroll 5
            for (int step = 16; step; step /= 2, mask ^= mask << step)
#pragma GCC unroll 16
                for (int i = 0; i < 32; i = (i + step + 1) & ~step) {
                    const Words moved = (rows[i] >> step ^ rows[i + step]) & int32_t(mask);
                    rows[i] ^= moved << step, rows[i + step] ^= moved;
                }
            int32_t *own = &counts_[block < half_ ? 0 : size];
            for (const Words &row : rows)
#pragma GCC unroll 16
                for (int i = 0; i < 16; i++)
                    own[row[i]]++;
        }
        const Words place = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        Words *vectors = reinterpret_cast<Words *>(counts_.data());
        for (Words *v = vectors; v < vectors + size / 8; v++)
#pragma GCC unroll 4
            for (int step = 1; step < 16; step *= 2) {
                const Words other = __builtin_shuffle(*v, place ^ step);
                *v = (place & step) != 0 ? other - *v : other + *v;
            }
        for (size_t step = 1; step < size / 16; step *= 2)
            for (size_t i = 0; i < size / 8; i = (i + step + 1) & ~step) {
                const Words low = vectors[i], high = vectors[i + step];
                vectors[i] = low + high, vectors[i + step] = low - high;
            }
        for (u32 bits = 1; bits < size; bits++)
            consider(bits, counts_[bits], counts_[size + bits]);
    }

    int half_;
    Vecs sums_;
    std::vector<const Vec *> columns_;
    std::vector<int32_t> counts_;
    Difference best_;
};
