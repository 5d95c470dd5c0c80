// A program as the cores see it: where its memory lies, and its decoded instructions.
//
// All memory is one buffer, in which the regions follow each other with a spare page around each. An "offset"
// is a place in that buffer, and an "address" is what the program uses.
#pragma once

#include "riscv.h"
#include "thumb.h"

#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

constexpr u32 kPage = 4096;

// These three are as in sim/cores/image.py.
struct Region {
    u32 address, bytes, offset, writable, executable;
};

// Its model is code in the same memory, which runs unseen whenever the program uses these addresses.
struct Device {
    u32 address, bytes, read, write, stack;
};

struct Layout {
    const u8 *initial;
    const Region *regions;
    const Device *devices;
    u32 core, bytes, n_regions, n_devices;
    u32 exit;                 // the return address of every call that the lab makes
    u32 random, random_state; // the entry of slhlab_random, or `exit`; and the generator's four words
};

// Zeros, of which only the pages that are written take memory.
template <class T> struct Zeros {
    explicit Zeros(size_t count) : data(static_cast<T *>(std::calloc(count, sizeof(T))), std::free) {
        if (!data)
            std::abort();
    }
    T *get() const { return data.get(); }
    T &operator[](size_t index) const { return get()[index]; }

    std::unique_ptr<T, void (*)(void *)> data;
};

INLINE u32 word_at(const u8 *place) {
    u32 value;
    std::memcpy(&value, place, 4);
    return value;
}

// Each thread needs its own, since instructions are decoded when they are first met. They are those of the
// initial memory: a store into code is not seen by the core.
struct Image : Layout {
    explicit Image(const Layout &layout)
        : Layout(layout), arm(core != kRv32), sp(arm ? 13 : 2), ra(arm ? 14 : 1), a0(arm ? 0 : 10),
          pages(1 << 20), ops(bytes / 2) {
        for (const Region *each = regions; each < regions + n_regions; each++)
            for (u64 at = each->address / kPage * kPage; at < u64(each->address) + each->bytes; at += kPage)
                pages[at / kPage] |= (each->offset + u32(at) - each->address) | each->writable;
    }

    // 0 if nothing is there.
    INLINE u32 offset_of(u32 address) const {
        const u32 page = pages[address / kPage];
        return page ? (page & ~1u) + address % kPage : 0;
    }

    Op decoded(u32 word, u32 pc) const {
        return arm ? ThumbDecoder::decode(word, pc, Core(core)) : RiscvDecoder::decode(word, pc);
    }

    NOINLINE const Op &op_at(u32 offset, u32 pc) {
        Op &op = ops[offset / 2];
        if (op.kind != Kind::Undecoded)
            return op;
        const auto holds = [&](const Region &each) {
            return each.executable && pc - each.address < each.bytes;
        };
        if (pc == exit || pc == random)
            op = Op::of(pc == exit ? Kind::Return : Kind::Random);
        else if (std::any_of(regions, regions + n_regions, holds))
            op = decoded(word_at(initial + offset), pc);
        else
            op = Op::of(Kind::NoCode);
        return op;
    }

    const bool arm;
    const u8 sp, ra, a0;
    Zeros<u32> pages; // each one's offset, plus 1 if it is writable
    Zeros<Op> ops;    // for each halfword
};
