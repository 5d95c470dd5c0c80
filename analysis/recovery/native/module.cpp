// The Python face of search.h. Every index is checked here, so the search itself need not.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>

#include "search.h"

namespace py = pybind11;
using namespace recovery;

namespace {

template <class T> using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

void require(bool holds, const char *what) {
    if (!holds)
        throw py::value_error(what);
}

bool is_valid(const Gate &gate, size_t position, size_t n_inputs, size_t key_words) {
    switch (gate.op) {
    case PUBLIC:
        return gate.a < n_inputs;
    case KEY:
        return gate.a < key_words;
    case CONSTANT:
        return true;
    case XOR:
    case AND_NOT:
    case ADD:
        return gate.a < position && gate.b < position;
    case LEFT:
    case RIGHT:
        return gate.a < position && gate.b < 32;
    }
    return false;
}

class Likelihood {
  public:
    Likelihood(size_t key_words, bool avx2) : key_words_(key_words), avx2_(avx2) {
        for (uint32_t bit = 0; bit < 32 * key_words; bit++)
            moves_.push_back({bit});
    }

    void set_moves(std::vector<Move> moves) {
        require(groups_.empty(), "moves come before any calls");
        for (const Move &move : moves)
            require(!move.empty() && *std::max_element(move.begin(), move.end()) < 32 * key_words_,
                    "a move is a list of bits of the key");
        moves_ = std::move(moves);
    }

    void set_directions(Array<float> rows) {
        require(!groups_.empty() && rows.ndim() == 2 && size_t(rows.shape(1)) == groups_.back().n_calls(),
                "directions have a column for each of the calls that were added last");
        groups_.back().set_directions(rows.data(), rows.shape(0));
    }

    void add(Array<uint32_t> gates, Array<uint32_t> terms, Array<float> weights, Array<uint32_t> inputs,
             Array<float> samples) {
        auto gate = gates.unchecked<2>(), term = terms.unchecked<2>();
        require(gate.shape(1) == 3 && term.shape(1) == 3 && weights.size() == term.shape(0),
                "gates and terms have three columns, and each term has a weight");
        require(inputs.ndim() == 2 && samples.ndim() == 2 && inputs.shape(1) == samples.shape(1) &&
                    inputs.shape(1) > 0,
                "inputs and samples have a column for each call");
        std::vector<Gate> circuit;
        for (py::ssize_t g = 0; g < gate.shape(0); g++) {
            circuit.push_back({gate(g, 0), gate(g, 1), gate(g, 2)});
            require(is_valid(circuit.back(), g, inputs.shape(0), key_words_), "a gate is invalid");
        }
        std::vector<Term> sums;
        std::vector<uint32_t> first_term(samples.shape(0) + 1);
        for (py::ssize_t t = 0; t < term.shape(0); t++) {
            require(term(t, 0) < samples.shape(0) && (t == 0 || term(t - 1, 0) <= term(t, 0)) &&
                        std::max(term(t, 1), term(t, 2)) < circuit.size(),
                    "a term is invalid or out of order");
            sums.push_back({term(t, 1), term(t, 2), weights.data()[t]});
            first_term[term(t, 0) + 1]++;
        }
        for (size_t s = 1; s < first_term.size(); s++)
            first_term[s] += first_term[s - 1];
        groups_.emplace_back(std::move(circuit), std::move(sums), std::move(first_term), inputs.data(),
                             samples.data(), samples.shape(1), moves_, avx2_);
        n_samples_ += samples.shape(0);
    }

    Array<double> misfits(Array<uint32_t> key) {
        require(size_t(key.size()) == key_words_, "the key has the wrong length");
        Array<double> result({n_samples_, size_t{2}});
        double *out = result.mutable_data();
        for (Group &group : groups_) {
            group.set_key(key.data());
            for (const Misfit &misfit : group.misfits()) {
                *out++ = misfit.mean;
                *out++ = misfit.scatter;
            }
        }
        return result;
    }

    py::tuple sample(Array<uint32_t> start, Array<double> weights, Array<double> thresholds,
                     std::optional<Array<double>> along) {
        const size_t n_bits = 32 * key_words_;
        require(size_t(start.size()) == key_words_, "the key has the wrong length");
        require(size_t(weights.size()) == 2 * n_samples_, "each sample has two weights");
        require(!along || size_t(along->size()) == n_samples_,
                "each sample has one weight along the directions");
        std::vector<Misfit> each;
        for (size_t s = 0; s < n_samples_; s++)
            each.push_back({weights.data()[2 * s], weights.data()[2 * s + 1], along ? along->data()[s] : 0});
        require(thresholds.ndim() == 2 && size_t(thresholds.shape(1)) == moves_.size(),
                "a sweep has a threshold for each move");
        Array<uint32_t> key(key_words_, start.data());
        Array<double> ones(n_bits);
        std::fill_n(ones.mutable_data(), n_bits, 0.0);
        {
            py::gil_scoped_release release;
            sweep(groups_, key.mutable_data(), moves_, each.data(), thresholds.data(), thresholds.shape(0),
                  ones.mutable_data());
        }
        return py::make_tuple(key, ones);
    }

  private:
    size_t key_words_, n_samples_ = 0;
    bool avx2_;
    std::vector<Move> moves_;
    std::vector<Group> groups_;
};

// The Hamming distance between the rows `first[i]` and `second[i]` of `words`, in each column.
Array<uint8_t> distances(Array<uint32_t> words, Array<uint32_t> first, Array<uint32_t> second) {
    require(words.ndim() == 2 && first.size() == second.size(), "words is a matrix, and rows come in pairs");
    const py::ssize_t n = words.shape(1);
    Array<uint8_t> result({first.size(), n});
    for (py::ssize_t pair = 0; pair < first.size(); pair++) {
        require(std::max(first.data()[pair], second.data()[pair]) < words.shape(0), "no such row");
        const uint32_t *a = words.data() + first.data()[pair] * n,
                       *b = words.data() + second.data()[pair] * n;
        uint8_t *__restrict out = result.mutable_data() + pair * n;
        for (py::ssize_t i = 0; i < n; i++) {
            uint32_t x = a[i] ^ b[i];
            x -= x >> 1 & 0x55555555;
            x = (x & 0x33333333) + (x >> 2 & 0x33333333);
            x = (x + (x >> 4)) & 0x0f0f0f0f;
            x += x >> 8;
            out[i] = uint8_t(x + (x >> 16));
        }
    }
    return result;
}

} // namespace

PYBIND11_MODULE(_search, module) {
    py::class_<Likelihood>(module, "Likelihood")
        .def(py::init<size_t, bool>())
        .def("set_moves", &Likelihood::set_moves)
        .def("set_directions", &Likelihood::set_directions)
        .def("add", &Likelihood::add)
        .def("misfits", &Likelihood::misfits)
        .def("sample", &Likelihood::sample, py::arg(), py::arg(), py::arg(), py::arg("along") = py::none());
    module.def("distances", &distances);
}
