// Turns the value changes of a waveform into toggle counts. The readers of VCD and FST both feed it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace slhlab {

struct Damage : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A step numbers a moment of the simulation. No toggles means a change to or from x or z.
struct Change {
    uint32_t step, column, toggles;
};

// Records each value of a signal, or of one bit of it (from the right), followed by a line end.
struct Watch {
    uint32_t signal;
    int64_t bit;
    std::vector<uint32_t> steps;
    std::string values;
};

class Counter {
  public:
    // `columns` numbers the signals that are counted, and is negative for the others.
    Counter(const std::vector<int32_t> &columns, const std::vector<std::pair<uint32_t, int64_t>> &watched) {
        for (int32_t column : columns)
            signals_.push_back({{}, column, false, false, false});
        for (auto [signal, bit] : watched) {
            signals_.at(signal).watched = true;
            watches.push_back({signal, bit, {}, {}});
        }
    }

    size_t size() const { return signals_.size(); }

    // `known` says that all bits are 0 or 1.
    void set_bits(uint32_t index, uint32_t step, std::string_view bits, bool known) {
        Signal &signal = signals_[index];
        if (signal.column >= 0) {
            if (uint32_t count = toggles(signal.bits, bits))
                changes.push_back({step, uint32_t(signal.column), count});
            // From x to all zeros is a reset. To anything else, it may be a secret that goes unseen.
            if (known ? !signal.known && !signal.bits.empty() && bits.find('1') != bits.npos
                      : signal.ever_known)
                changes.push_back({step, uint32_t(signal.column), 0});
            signal.ever_known |= signal.known = known;
            signal.bits.assign(bits);
        }
        if (signal.watched)
            record(index, step, bits);
    }

    void set_text(uint32_t index, uint32_t step, std::string_view text) {
        if (signals_[index].watched)
            record(index, step, text);
    }

    std::vector<int32_t> never_known() const {
        std::vector<int32_t> columns;
        for (const Signal &signal : signals_)
            if (signal.column >= 0 && !signal.ever_known && !signal.bits.empty())
                columns.push_back(signal.column);
        return columns;
    }

    std::vector<Change> changes;
    std::vector<Watch> watches;

  private:
    // Values are kept as short as they were given, so that time and memory follow the file's size.
    struct Signal {
        std::string bits;
        int32_t column;
        bool watched, known, ever_known;
    };

    // What a short value has to its left (IEEE 1364-2005, table 18-1).
    static char fill(std::string_view bits) { return bits.empty() ? 'x' : bits[0] == '1' ? '0' : bits[0]; }

    static uint32_t toggles(std::string_view longer, std::string_view shorter) {
        if (longer.size() < shorter.size())
            std::swap(longer, shorter);
        const size_t excess = longer.size() - shorter.size();
        uint32_t count = fill(shorter) == '0' ? std::count(longer.begin(), longer.begin() + excess, '1') : 0;
        const char *a = longer.data() + excess, *b = shorter.data();
        for (size_t i = 0; i < shorter.size(); i++)
            count += ((a[i] ^ b[i]) == 1) & ((a[i] | 1) == '1');
        return count;
    }

    void record(uint32_t index, uint32_t step, std::string_view value) {
        for (Watch &watch : watches) {
            if (watch.signal != index)
                continue;
            watch.steps.push_back(step);
            if (watch.bit < 0)
                for (char each : value)
                    watch.values += each == '\n' ? ' ' : each;
            else
                watch.values +=
                    size_t(watch.bit) < value.size() ? value[value.size() - 1 - watch.bit] : fill(value);
            watch.values += '\n';
        }
    }

    std::vector<Signal> signals_;
};

} // namespace slhlab
