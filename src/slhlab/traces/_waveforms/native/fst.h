// The inner loops of reading GTKWave's FST format. fst.py finds the parts that they take.
#pragma once

#include "counter.h"

namespace slhlab {

struct Bytes {
    std::string_view rest;

    std::string_view take(uint64_t count) {
        if (count > rest.size())
            throw Damage("a part ends early");
        const std::string_view taken = rest.substr(0, count);
        rest.remove_prefix(count);
        return taken;
    }

    uint8_t byte() { return take(1)[0]; }

    uint64_t varint() {
        uint64_t value = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            const uint8_t next = byte();
            value |= uint64_t(next & 127) << shift;
            if (next < 128)
                return value;
        }
        throw Damage("a number has more than 64 bits");
    }
};

// The changes of one signal in one block. Text has the width 0.
inline void read_chain(Counter &counter, uint32_t signal, uint64_t width, std::string_view data,
                       uint64_t n_steps) {
    if (signal >= counter.size())
        throw Damage("a block has more signals than the file");
    std::string bits;
    uint64_t step = 0;
    for (Bytes chain{data}; !chain.rest.empty();) {
        const uint64_t head = chain.varint();
        const bool binary = !(head & 1);
        if ((step += head >> (width != 1 ? 1 : binary ? 2 : 4)) >= n_steps)
            throw Damage("a change lies past the end of its block");
        if (width == 0) {
            counter.set_text(signal, step, chain.take(chain.varint()));
        } else if (width == 1) {
            const char *value = binary ? &"01"[head >> 1 & 1] : &"xzhuwl-?"[head >> 1 & 7];
            counter.set_bits(signal, step, {value, 1}, binary);
        } else if (binary) {
            const std::string_view packed = chain.take((width + 7) / 8);
            bits.resize(8 * packed.size());
            for (size_t i = 0; i < packed.size(); i++)
                for (int bit = 0; bit < 8; bit++)
                    bits[8 * i + bit] = '0' + (packed[i] >> (7 - bit) & 1);
            counter.set_bits(signal, step, {bits.data(), width}, true);
        } else {
            const std::string_view value = chain.take(width);
            counter.set_bits(signal, step, value, value.find_first_not_of("01") == value.npos);
        }
    }
}

// FastLZ, of level 1 or 2: runs of literal bytes, and copies of earlier output.
inline std::string unpack_fastlz(std::string_view data, size_t size) {
    std::string out;
    const bool level_2 = !data.empty() && uint8_t(data[0]) >> 5;
    for (Bytes in{data}; !in.rest.empty();) {
        const uint8_t head = in.byte() & (out.empty() ? 31 : 255);
        if (head < 32) {
            out += in.take(head + 1);
            continue;
        }
        size_t length = (head >> 5) + 2;
        if (head >> 5 == 7)
            for (uint8_t more = 255; more == 255; more = level_2 ? more : 0)
                length += more = in.byte();
        size_t distance = ((head & 31) << 8 | in.byte()) + 1;
        if (level_2 && distance == 8192) {
            distance += in.byte() << 8;
            distance += in.byte();
        }
        if (distance > out.size() || out.size() + length > size)
            throw Damage("packed data point outside themselves");
        while (length--)
            out += out[out.size() - distance];
    }
    return out;
}

} // namespace slhlab
