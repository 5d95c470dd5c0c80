#include "search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace recovery {
namespace {

constexpr size_t LANES = 8;
constexpr size_t FLOAT_RUN = 64; // vectors summed in single precision before the sum moves to a double

typedef uint32_t Words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Counts __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

} // namespace

Group::Group(std::vector<Gate> gates, std::vector<Term> terms, std::vector<uint32_t> first_term,
             const uint32_t *inputs, const float *samples, size_t n_calls, const std::vector<Move> &moves,
             bool avx2)
    : gates_(std::move(gates)), terms_(std::move(terms)), first_term_(std::move(first_term)),
      n_calls_(n_calls), stride_((n_calls + LANES - 1) / LANES * LANES), avx2_(avx2),
      words_(gates_.size() * stride_), samples_((first_term_.size() - 1) * stride_), present_(stride_),
      residuals_(stride_), misfits_(first_term_.size() - 1), trial_(misfits_.size()) {
    std::fill_n(present_.begin(), n_calls, 1.0f);
    for (size_t s = 0; s < n_samples(); s++)
        std::copy_n(samples + s * n_calls, n_calls, &samples_[s * stride_]);
    for (uint32_t g = 0; g < gates_.size(); g++) {
        if (gates_[g].op == PUBLIC)
            std::copy_n(inputs + gates_[g].a * n_calls, n_calls, &words_[g * stride_]);
        else if (gates_[g].op == CONSTANT)
            std::fill_n(&words_[g * stride_], stride_, gates_[g].a);
        else
            everything_.gates.push_back(g);
    }
    everything_.samples.resize(n_samples());
    std::iota(everything_.samples.begin(), everything_.samples.end(), 0);
    for (const Move &move : moves)
        reach_.push_back(reach_of(move));
}

void Group::set_directions(const float *rows, size_t count) {
    directions_.assign(count * stride_, 0);
    for (size_t row = 0; row < count; row++)
        std::copy_n(rows + row * n_calls_, n_calls_, &directions_[row * stride_]);
}

Group::Reach Group::reach_of(const Move &move) const {
    Reach reach;
    std::vector<uint32_t> tainted(gates_.size());
    for (uint32_t g = 0; g < gates_.size(); g++) {
        const Gate &gate = gates_[g];
        if (gate.op == KEY)
            for (uint32_t bit : move)
                tainted[g] |= uint32_t(gate.a == bit / 32) << bit % 32;
        else if (gate.op == AND_NOT && gates_[gate.a].op == CONSTANT)
            tainted[g] = tainted[gate.b] & ~gates_[gate.a].a;
        else if (gate.op == XOR || gate.op == AND_NOT)
            tainted[g] = tainted[gate.a] | tainted[gate.b];
        else if (gate.op == ADD) // a carry reaches every higher bit
            tainted[g] = tainted[gate.a] | tainted[gate.b] | -tainted[gate.a] | -tainted[gate.b];
        else if (gate.op == LEFT)
            tainted[g] = tainted[gate.a] << gate.b;
        else if (gate.op == RIGHT)
            tainted[g] = tainted[gate.a] >> gate.b;
        if (tainted[g])
            reach.gates.push_back(g);
    }
    for (uint32_t s = 0; s < n_samples(); s++)
        if (std::any_of(terms_.begin() + first_term_[s], terms_.begin() + first_term_[s + 1],
                        [&](const Term &term) { return tainted[term.a] | tainted[term.b]; }))
            reach.samples.push_back(s);
    return reach;
}

// Without `out`, only the words are brought up to date.
__attribute__((always_inline)) inline void Group::run_here(const uint32_t *key, const Reach &reach,
                                                           Misfit *out) {
    const size_t n = stride_ / LANES;
    Words *words = reinterpret_cast<Words *>(words_.data());
    for (uint32_t g : reach.gates) {
        const Gate gate = gates_[g];
        Words *to = words + g * n;
        switch (gate.op) {
        case KEY:
            for (size_t i = 0; i < n; i++)
                to[i] = Words{} + key[gate.a];
            break;
        case XOR:
            for (size_t i = 0; i < n; i++)
                to[i] = words[gate.a * n + i] ^ words[gate.b * n + i];
            break;
        case AND_NOT:
            for (size_t i = 0; i < n; i++)
                to[i] = ~words[gate.a * n + i] & words[gate.b * n + i];
            break;
        case ADD:
            for (size_t i = 0; i < n; i++)
                to[i] = words[gate.a * n + i] + words[gate.b * n + i];
            break;
        case LEFT:
            for (size_t i = 0; i < n; i++)
                to[i] = words[gate.a * n + i] << gate.b;
            break;
        default:
            for (size_t i = 0; i < n; i++)
                to[i] = words[gate.a * n + i] >> gate.b;
        }
    }
    if (!out)
        return;
    const Floats *present = reinterpret_cast<const Floats *>(present_.data());
    const Floats *directions = reinterpret_cast<const Floats *>(directions_.data());
    Floats *residuals = reinterpret_cast<Floats *>(residuals_.data());
    auto total = [](const Floats &v) {
        return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
    };
    for (uint32_t s : reach.samples) {
        const Floats *samples = reinterpret_cast<const Floats *>(&samples_[s * stride_]);
        const Term *first = terms_.data() + first_term_[s], *last = terms_.data() + first_term_[s + 1];
        double sum = 0, squares = 0;
        for (size_t start = 0; start < n; start += FLOAT_RUN) {
            Floats sums{}, squared{};
            for (size_t i = start; i < std::min(n, start + FLOAT_RUN); i++) {
                Floats residual = samples[i];
                for (const Term *term = first; term != last; term++) {
                    Words x = words[term->a * n + i] ^ words[term->b * n + i];
                    x -= x >> 1 & 0x55555555;
                    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
                    x = ((x + (x >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
                    residual -= term->weight * __builtin_convertvector((Counts)x, Floats);
                }
                residuals[i] = residual *= present[i];
                sums += residual;
                squared += residual * residual;
            }
            sum += total(sums);
            squares += total(squared);
        }
        double mean = sum / n_calls_, along = 0;
        for (size_t row = 0; row < directions_.size() / LANES; row += n) {
            Floats products[4] = {};
            size_t i = 0;
            for (; i + 4 <= n; i += 4)
                for (size_t j = 0; j < 4; j++)
                    products[j] += directions[row + i + j] * residuals[i + j];
            for (; i < n; i++)
                products[0] += directions[row + i] * residuals[i];
            const double product = total(products[0] + products[1] + products[2] + products[3]);
            along += product * product;
        }
        *out++ = {mean, squares - sum * mean, along};
    }
}

#ifdef __x86_64__
__attribute__((target("avx2")))
#endif
void Group::run_avx2(const uint32_t *key, const Reach &reach, Misfit *out) {
    run_here(key, reach, out);
}

void Group::run(const uint32_t *key, const Reach &reach, Misfit *out) {
    if (avx2_)
        run_avx2(key, reach, out);
    else
        run_here(key, reach, out);
}

void Group::set_key(const uint32_t *key) {
    run(key, everything_, misfits_.data());
}

double Group::try_move(const uint32_t *key, size_t move, const Misfit *weights) {
    run(key, reach_[move], trial_.data());
    double rise = 0;
    const Misfit *now = trial_.data();
    for (uint32_t s : reach_[move].samples) {
        const Misfit &was = misfits_[s];
        rise += weights[s].mean * (now->mean * now->mean - was.mean * was.mean) +
                weights[s].scatter * (now->scatter - was.scatter) +
                weights[s].along * (now->along - was.along);
        now++;
    }
    return rise;
}

void Group::keep(size_t move) {
    const Misfit *now = trial_.data();
    for (uint32_t s : reach_[move].samples)
        misfits_[s] = *now++;
}

void Group::undo(const uint32_t *key, size_t move) {
    run(key, reach_[move], nullptr);
}

void sweep(std::vector<Group> &groups, uint32_t *key, const std::vector<Move> &moves, const Misfit *weights,
           const double *thresholds, size_t n_sweeps, double *ones) {
    std::vector<std::pair<Group *, const Misfit *>> weighed;
    for (Group &group : groups) {
        if (std::any_of(weights, weights + group.n_samples(),
                        [](const Misfit &w) { return w.scatter != 0; })) {
            weighed.emplace_back(&group, weights);
            group.set_key(key);
        }
        weights += group.n_samples();
    }
    for (size_t step = 0; step < n_sweeps * moves.size(); step++) {
        const size_t move = step % moves.size();
        if (std::isnan(thresholds[step]))
            continue;
        auto flip = [&] {
            for (uint32_t bit : moves[move])
                key[bit / 32] ^= 1u << bit % 32;
        };
        flip();
        double rise = 0;
        for (auto [group, own] : weighed)
            rise += group->try_move(key, move, own);
        if (const uint32_t bit = moves[move][0]; moves[move].size() == 1)
            ones[bit] += 1 / (1 + std::exp(key[bit / 32] >> bit % 32 & 1 ? rise : -rise));
        if (rise < thresholds[step]) {
            for (auto [group, own] : weighed)
                group->keep(move);
        } else {
            flip();
            for (auto [group, own] : weighed)
                group->undo(key, move);
        }
    }
}

} // namespace recovery
