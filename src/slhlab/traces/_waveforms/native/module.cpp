// slhlab.traces._waveforms._changes. Its interface is described in _changes.pyi.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "fst.h"
#include "vcd.h"

namespace py = pybind11;
using namespace slhlab;

namespace {

template <class T> py::array_t<T> take_first(std::vector<T> &all, size_t count) {
    py::array_t<T> taken(count, all.data());
    all.erase(all.begin(), all.begin() + count);
    return taken;
}

// Removes the steps before `open`, which must come first. What stays becomes step 0.
py::array_t<uint32_t> take_steps(std::vector<uint32_t> &steps, uint32_t open) {
    auto taken = take_first(steps, std::lower_bound(steps.begin(), steps.end(), open) - steps.begin());
    std::fill(steps.begin(), steps.end(), 0);
    return taken;
}

py::tuple take(Counter &counter, uint32_t open) {
    auto &changes = counter.changes;
    const auto stays =
        std::partition_point(changes.begin(), changes.end(), [&](Change each) { return each.step < open; });
    py::array_t<uint32_t> rows({size_t(stays - changes.begin()), size_t(3)},
                               reinterpret_cast<const uint32_t *>(changes.data()));
    changes.erase(changes.begin(), stays);
    for (Change &each : changes)
        each.step = 0;
    py::list watched;
    for (Watch &watch : counter.watches) {
        const auto steps = take_steps(watch.steps, open);
        size_t length = 0;
        for (py::ssize_t i = 0; i < steps.size(); i++)
            length = watch.values.find('\n', length) + 1;
        watched.append(py::make_tuple(steps, py::bytes(watch.values.data(), length)));
        watch.values.erase(0, length);
    }
    return py::make_tuple(rows, watched);
}

} // namespace

PYBIND11_MODULE(_changes, module) {
    py::register_exception<Damage>(module, "Damage", PyExc_ValueError);
    py::class_<Counter>(module, "Counter")
        .def(py::init<const std::vector<int32_t> &, const std::vector<std::pair<uint32_t, int64_t>> &>())
        .def("__len__", [](const Counter &counter) { return counter.changes.size(); })
        .def("read_chain", &read_chain)
        .def("take", &take, py::arg("open") = UINT32_MAX)
        .def("never_known", &Counter::never_known);
    py::class_<VcdBody>(module, "VcdBody")
        .def(py::init<Counter &, std::vector<std::string>, std::vector<uint32_t>>(), py::keep_alive<1, 2>())
        .def("feed", &VcdBody::feed)
        .def_readonly("used", &VcdBody::used)
        .def_readonly("in_remark", &VcdBody::in_remark)
        .def("take", [](VcdBody &body, bool last) {
            if (last)
                body.times.push_back(body.times.back());
            const size_t open = body.times.size() - 1;
            return py::make_tuple(take_first(body.times, open), take_steps(body.gaps, open));
        });
    module.def("unpack_fastlz",
               [](std::string_view data, size_t size) { return py::bytes(unpack_fastlz(data, size)); });
    module.def("varints", [](std::string_view data) {
        std::vector<uint64_t> values;
        for (Bytes in{data}; !in.rest.empty();)
            values.push_back(in.varint());
        return take_first(values, values.size());
    });
}
