// slhlab.analysis._kernels: checks the arrays, releases the interpreter lock and calls the loops.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <future>
#include <string>
#include <vector>

#include "kernels.h"

namespace py = pybind11;
using namespace slhlab;

namespace {

template <class T> using Array = py::array_t<T, py::array::c_style>;

void require(bool condition, const char *problem) {
    if (!condition)
        throw py::value_error(problem);
}

// What this processor can run, fastest first.
const std::vector<std::pair<std::string, Simd>> &paths() {
    static const auto found = [] {
        std::vector<std::pair<std::string, Simd>> list;
#if defined(__x86_64__)
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
            list.emplace_back("avx512", Simd::avx512);
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
            list.emplace_back("avx2", Simd::avx2);
#elif defined(__aarch64__)
        list.emplace_back("neon", Simd::neon);
#endif
        list.emplace_back("portable", Simd::portable);
        return list;
    }();
    return found;
}

Simd path(const std::string &name) {
    for (const auto &[known, simd] : paths())
        if (known == name)
            return simd;
    throw py::value_error("this processor cannot run " + name);
}

template <class Sums, class T> Sums view(Array<T> &array) {
    for (int order = 1; order <= 3; order++)
        if (array.ndim() == 2 && size_t(array.shape(0)) == Sums::rows(order))
            return {array.mutable_data(), size_t(array.shape(1)), order};
    throw py::value_error("the sums have the wrong shape");
}

template <class T> bool holds(const py::array &array) {
    return py::isinstance<py::array_t<T>>(array);
}

// Calls `action` on the chosen traces, with the samples divided among threads.
template <class Action>
void for_rows(const py::array &traces, const Array<int64_t> &chosen, size_t length, size_t threads,
              Action action) {
    require(traces.ndim() == 2 && size_t(traces.shape(1)) == length, "the traces have the wrong shape");
    require(length <= 1 || traces.strides(1) == traces.itemsize(), "a trace must be contiguous");
    std::vector<const void *> pointers;
    for (py::ssize_t i = 0; i < chosen.size(); i++) {
        int64_t row = chosen.data()[i];
        require(row >= 0 && row < traces.shape(0), "no such trace");
        pointers.push_back(static_cast<const char *>(traces.data()) + row * traces.strides(0));
    }
    py::gil_scoped_release unlocked;
    constexpr size_t WORTH_A_THREAD = 1 << 20, CACHE_LINES = 64;
    threads = std::max<size_t>(1, std::min(threads, pointers.size() * length / WORTH_A_THREAD));
    size_t share = (length / threads / CACHE_LINES + 1) * CACHE_LINES;
    auto part = [&](size_t begin) {
        action(Rows{pointers.data(), pointers.size(), begin, std::min(length, begin + share)});
    };
    std::vector<std::future<void>> others;
    for (size_t begin = share; begin < length; begin += share)
        others.push_back(std::async(std::launch::async, part, begin));
    part(0);
    for (auto &other : others)
        other.get();
}

void py_add_exact(Array<uint64_t> words, py::array traces, Array<int64_t> chosen, std::string simd_name,
                  size_t threads) {
    auto sums = view<ExactSums>(words);
    Simd simd = path(simd_name);
    bool is_unsigned = holds<uint16_t>(traces);
    require(is_unsigned || holds<int16_t>(traces), "exact sums take 16-bit integers");
    for_rows(traces, chosen, sums.length, threads,
             [&](Rows rows) { add_exact(simd, rows, is_unsigned, sums); });
}

void py_add_centred(Array<double> values, uint64_t count, py::array traces, Array<int64_t> chosen,
                    std::string simd_name, size_t threads) {
    auto sums = view<CentredSums>(values);
    Simd simd = path(simd_name);
    bool is_double = holds<double>(traces);
    require(is_double || holds<float>(traces), "centred sums take float32 or float64");
    for_rows(traces, chosen, sums.length, threads,
             [&](Rows rows) { add_centred(simd, rows, is_double, count, sums); });
}

void py_merge_exact(Array<uint64_t> into, Array<uint64_t> from) {
    auto a = view<ExactSums>(into), b = view<ExactSums>(from);
    require(a.length == b.length && a.order == b.order, "the sums differ in shape");
    py::gil_scoped_release unlocked;
    merge_exact(a, b);
}

void py_merge_centred(Array<double> into, uint64_t into_count, Array<double> from, uint64_t from_count) {
    auto a = view<CentredSums>(into), b = view<CentredSums>(from);
    require(a.length == b.length && a.order == b.order, "the sums differ in shape");
    py::gil_scoped_release unlocked;
    merge_centred(a, into_count, b, from_count);
}

Array<double> py_centre_exact(Array<uint64_t> words, uint64_t count, double offset, size_t begin,
                              size_t end) {
    auto from = view<ExactSums>(words);
    require(begin <= end && end <= from.length, "no such samples");
    Array<double> values({CentredSums::rows(from.order), end - begin});
    auto into = view<CentredSums>(values);
    {
        py::gil_scoped_release unlocked;
        centre_exact(from, begin, count, offset, into);
    }
    return values;
}

Array<double> py_welch(Array<double> first, uint64_t first_count, Array<double> second,
                       uint64_t second_count) {
    auto a = view<CentredSums>(first), b = view<CentredSums>(second);
    require(a.length == b.length && a.order == b.order, "the sums differ in shape");
    Array<double> t(a.length);
    double *out = t.mutable_data();
    {
        py::gil_scoped_release unlocked;
        welch(a, first_count, b, second_count, out);
    }
    return t;
}

template <class Sample>
Array<double> py_deviations(Array<Sample> traces, Array<Real<Sample>> centre, Array<Real<Sample>> weight,
                            std::string simd_name) {
    require(traces.ndim() == 2 && traces.shape(1) == centre.size() && centre.size() == weight.size(),
            "the traces have the wrong shape");
    Simd simd = path(simd_name);
    size_t count = traces.shape(0), length = traces.shape(1);
    Array<double> found({count, size_t(4)});
    double *out = found.mutable_data();
    {
        py::gil_scoped_release unlocked;
        for (size_t i = 0; i < count; i++)
            deviations(simd, traces.data() + i * length, centre.data(), weight.data(), length, out + 4 * i);
    }
    return found;
}

Array<float> py_add_noise(Array<uint16_t> clean, Array<uint64_t> keys, float sigma, std::string simd_name,
                          size_t first) {
    require(first % 128 == 0, "a piece of a trace must start at a multiple of 128 samples");
    require(clean.ndim() == 2 && keys.size() == clean.shape(0), "each trace takes one key");
    Simd simd = path(simd_name);
    size_t count = clean.shape(0), length = clean.shape(1);
    Array<float> noisy({count, length});
    float *out = noisy.mutable_data();
    {
        py::gil_scoped_release unlocked;
        for (size_t i = 0; i < count; i++)
            add_noise(simd, clean.data() + i * length, out + i * length, length, keys.data()[i], sigma,
                      first);
    }
    return noisy;
}

} // namespace

PYBIND11_MODULE(_kernels, module) {
    // A converted copy of the sums would swallow the update.
    auto in_place = py::arg("sums").noconvert();
    module.def("simd_paths", [] {
        std::vector<std::string> names;
        for (const auto &entry : paths())
            names.push_back(entry.first);
        return names;
    });
    module.def("add_exact", py_add_exact, in_place, py::arg(), py::arg(), py::arg(), py::arg());
    module.def("add_centred", py_add_centred, in_place, py::arg(), py::arg(), py::arg(), py::arg(),
               py::arg());
    module.def("merge_exact", py_merge_exact, in_place, py::arg());
    module.def("merge_centred", py_merge_centred, in_place, py::arg(), py::arg(), py::arg());
    module.def("centre_exact", py_centre_exact);
    module.def("welch", py_welch);
    auto as_it_is = py::arg("traces").noconvert();
    module.def("deviations", py_deviations<int16_t>, as_it_is, py::arg(), py::arg(), py::arg());
    module.def("deviations", py_deviations<uint16_t>, as_it_is, py::arg(), py::arg(), py::arg());
    module.def("deviations", py_deviations<float>, as_it_is, py::arg(), py::arg(), py::arg());
    module.def("deviations", py_deviations<double>, as_it_is, py::arg(), py::arg(), py::arg());
    module.def("add_noise", py_add_noise, py::arg(), py::arg(), py::arg(), py::arg(), py::arg("first") = 0);
}
