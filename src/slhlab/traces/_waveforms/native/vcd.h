// The value changes of a VCD file: what follows $enddefinitions (IEEE 1364-2005, 18.2).
#pragma once

#include <charconv>
#include <cstring>
#include <unordered_map>

#include "counter.h"

namespace slhlab {

class VcdBody {
  public:
    VcdBody(Counter &counter, std::vector<std::string> codes, std::vector<uint32_t> widths)
        : counter_(counter), codes_(std::move(codes)), widths_(std::move(widths)) {
        if (codes_.size() != counter.size() || widths_.size() != counter.size())
            throw std::invalid_argument("each signal needs a code and a width");
        signals_.reserve(2 * codes_.size());
        for (uint32_t i = 0; i < codes_.size(); i++)
            signals_[codes_[i]] = i;
    }

    // Reads the whole items of `text`, and leaves their length in `used`; after Damage, the place of that.
    void feed(std::string_view text) {
        at_ = text.data(), end_ = at_ + text.size();
        do {
            skip_blanks();
            used = at_ - text.data();
        } while (at_ < end_ && item());
    }

    size_t used = 0;
    bool in_remark = false;
    std::vector<double> times{0}; // of each step; the last one is still open
    std::vector<uint32_t> gaps;   // the steps of $dumpoff

  private:
    static bool is_blank(char each) { return uint8_t(each) <= ' '; }

    static std::string quoted(std::string_view text) {
        std::string shown(text.substr(0, 40));
        std::replace_if(shown.begin(), shown.end(), [](uint8_t each) { return each > '~'; }, '?');
        return "'" + shown + "'";
    }

    void skip_blanks() {
        while (at_ < end_ && is_blank(*at_))
            at_++;
    }

    // What is left of the word at hand. It is whole only if the text goes on after it.
    std::string_view word() {
        const char *first = at_;
        while (at_ < end_ && !is_blank(*at_))
            at_++;
        return {first, size_t(at_ - first)};
    }

    bool item() {
        const char *first = at_, kind = *at_;
        if (in_remark || kind == '#' || kind == '$') {
            const std::string_view text = word();
            if (at_ == end_)
                return false;
            in_remark ? void(in_remark = text != "$end") : kind == '#' ? time(text) : command(text);
            return true;
        }
        const char lower = kind | 0x20;
        const bool is_text = lower == 'r' || lower == 's';
        bool known = kind == '0' || kind == '1';
        std::string_view value(at_++, 1);
        if (lower == 'b' || is_text) {
            if (!is_text && end_ - at_ > 2 && at_[0] == '0' && at_[1] == 'b') // as PyMTL writes them
                at_ += 2;
            const char *digits = at_;
            skip_zeros_and_ones();
            known = word().empty() && at_ > digits;
            value = {digits, size_t(at_ - digits)};
        }
        skip_blanks();
        const std::string_view code = word();
        if (at_ == end_)
            return false;
        if (!known && !is_text && value.find_first_not_of("01xzXZuwlhUWLH-") != value.npos)
            throw Damage(
                quoted({first, size_t(std::find_if(first, at_, is_blank) - first)}) +
                (kind == 'p' ? " is extended VCD: dump with $dumpvars, not $dumpports" : " is not a value"));
        const auto found = signals_.find(code);
        if (found == signals_.end())
            throw Damage("no signal has the code " + quoted(code));
        const uint32_t signal = found->second, step = times.size() - 1, width = widths_[signal];
        if (is_text || !width)
            counter_.set_text(signal, step, value);
        else if (value.size() <= width)
            counter_.set_bits(signal, step, value, known);
        else
            throw Damage(quoted(value) + " is too long for a signal of width " + std::to_string(width));
        return true;
    }

    void skip_zeros_and_ones() {
        for (uint64_t eight; end_ - at_ >= 8; at_ += 8) {
            std::memcpy(&eight, at_, 8);
            if ((eight | 0x0101010101010101) != 0x3131313131313131)
                break;
        }
        while (at_ < end_ && (*at_ | 1) == '1')
            at_++;
    }

    // Times are compared exactly, as a double would join two femtoseconds after nine seconds.
    void time(std::string_view text) {
        std::pair<uint64_t, double> next{0, 0};
        auto [rest, error] = std::from_chars(text.data() + 1, at_, next.first);
        if (rest < at_ && *rest == '.') { // Migen writes fractions
            double unit = 1;
            while (++rest < at_ && *rest >= '0' && *rest <= '9')
                next.second += (*rest - '0') * (unit /= 10);
        }
        if (error != std::errc() || rest != at_)
            throw Damage(quoted(text) + " is not a time");
        if (next < now_)
            throw Damage("time runs backwards, from " + std::to_string(now_.first) + " to " + quoted(text));
        if (next > now_)
            times.push_back(double(next.first) + next.second);
        now_ = next;
    }

    void command(std::string_view text) {
        if (text == "$dumpoff")
            gaps.push_back(times.size() - 1);
        else if (text == "$var" || text == "$scope")
            throw Damage("signals are declared after $enddefinitions, as where two files were joined");
        else
            in_remark = text != "$end" && text != "$dumpvars" && text != "$dumpall" && text != "$dumpon";
    }

    Counter &counter_;
    std::vector<std::string> codes_;
    std::vector<uint32_t> widths_;
    std::unordered_map<std::string_view, uint32_t> signals_;
    std::pair<uint64_t, double> now_{0, 0};
    const char *at_ = nullptr, *end_ = nullptr;
};

} // namespace slhlab
