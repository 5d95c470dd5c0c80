// The likelihood of a key under fitted templates, and Gibbs sampling over its bits.
//
// A circuit of 32-bit operations runs on all calls at once. Flipping a key bit recomputes only the words and
// samples that the bit can reach.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace recovery {

// As in circuit.py.
enum Op : uint32_t { PUBLIC, KEY, CONSTANT, XOR, AND_NOT, LEFT, RIGHT, ADD };

struct Gate {
    uint32_t op, a, b;
};

// `weight` times the Hamming distance between the words a and b.
struct Term {
    uint32_t a, b;
    float weight;
};

// Of one sample over the calls: its mean residual, the sum of squares about that mean, and the part of that
// sum which lies along the group's directions.
struct Misfit {
    double mean, scatter, along;
};

// The bits of the key that are flipped together.
using Move = std::vector<uint32_t>;

// Calls that share a template.
class Group {
  public:
    // The terms of sample s are those from first_term[s] up to first_term[s + 1]. `inputs` has a row of
    // n_calls for each public word, and `samples` one for each sample.
    Group(std::vector<Gate> gates, std::vector<Term> terms, std::vector<uint32_t> first_term,
          const uint32_t *inputs, const float *samples, size_t n_calls, const std::vector<Move> &moves,
          bool avx2);

    // Rows of n_calls, orthonormal and each with the mean 0.
    void set_directions(const float *rows, size_t count);

    size_t n_calls() const { return n_calls_; }
    size_t n_samples() const { return misfits_.size(); }
    const std::vector<Misfit> &misfits() const { return misfits_; }

    void set_key(const uint32_t *key);
    // `key` has made the move already. Returns the rise in cost, given a weight for each part of each misfit.
    // Either keep() or undo() must follow.
    double try_move(const uint32_t *key, size_t move, const Misfit *weights);
    void keep(size_t move);
    void undo(const uint32_t *key, size_t move);

  private:
    struct Reach {
        std::vector<uint32_t> gates, samples;
    };

    Reach reach_of(const Move &move) const;
    void run(const uint32_t *key, const Reach &reach, Misfit *out);
    void run_avx2(const uint32_t *key, const Reach &reach, Misfit *out);
    void run_here(const uint32_t *key, const Reach &reach, Misfit *out);

    std::vector<Gate> gates_;
    std::vector<Term> terms_;
    std::vector<uint32_t> first_term_;
    size_t n_calls_, stride_;
    bool avx2_;
    std::vector<uint32_t> words_;
    std::vector<float> samples_, present_, directions_, residuals_;
    std::vector<Reach> reach_;
    Reach everything_;
    std::vector<Misfit> misfits_, trial_;
};

// Resamples `key` under each move in turn, once for each row of `thresholds` (standard logistic variates).
// For each move of a single bit, adds to `ones` the chance that this had of being 1. A move whose threshold
// is NaN costs nothing, and nor does a group whose weights are all 0.
void sweep(std::vector<Group> &groups, uint32_t *key, const std::vector<Move> &moves, const Misfit *weights,
           const double *thresholds, size_t n_sweeps, double *ones);

} // namespace recovery
