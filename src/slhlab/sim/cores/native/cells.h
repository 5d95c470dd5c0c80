// Registers and words of memory under one numbering, and the calls that a run is in.
#pragma once

#include "execute.h"

// A cell is a register, or kRegisters plus the number of a word. `bits` are the bytes of it that count.
struct Cell {
    u32 number, value, bits = ~0u;
};
using Cells = std::vector<Cell>;

INLINE u32 cell_at(u32 offset) {
    return kRegisters + offset / 4;
}
INLINE u32 value_of(const State &state, u32 cell) {
    return cell < kRegisters ? state.r[cell] : state.load(4 * (cell - kRegisters), 4);
}
INLINE void assign(State &state, const Cell &cell) {
    const u32 value = (value_of(state, cell.number) & ~cell.bits) | (cell.value & cell.bits);
    cell.number < kRegisters ? void(state.r[cell.number] = value)
                             : state.store(4 * (cell.number - kRegisters), 4, value);
}

INLINE u64 mixed(u64 a, u64 b) {
    a = (a ^ a >> 29) * 0x9e3779b97f4a7c15 + b;
    return (a ^ a >> 32) * 0xd6e8feb86659fd93;
}

// The cells of `state` that differ from `other`. Both must have been equal when they last settled.
inline void differences(const State &state, const State &other, Cells &found) {
    found.clear();
    const auto compare = [&](u32 first, u32 count) {
        for (u32 cell = first; cell < first + count; cell++)
            if (value_of(state, cell) != value_of(other, cell))
                found.push_back({cell, value_of(state, cell)});
    };
    const auto block = [&](u32 number) {
        const u32 at = number * State::kBlock;
        if (std::memcmp(&state.memory[at], &other.memory[at], State::kBlock))
            compare(cell_at(at), State::kBlock / 4);
    };
    compare(0, kRegisters);
    std::for_each(other.changed.begin(), other.changed.end(), block);
    for (const u32 number : state.changed)
        if (!other.has_changed(number))
            block(number);
}

// What is known of each halfword of code. As in sim/cores/faults.py, which sets the first three.
enum Mark : u8 { kEntry = 1, kWindow = 2, kLibrary = 4, kShortcut = 8, kRecorded = 16 };

// Stops after a jump to an instruction with one of the `wanted` marks, or to `until`.
struct Stops : Unwatched {
    INLINE u32 jumped(u32, u32 to, u32 offset) const {
        return RARELY((marks[offset / 2] & wanted) | (to == until)) && !hidden ? kReached : 0u;
    }
    INLINE void needs(u32 /* cell */, u32 /* bits */) {}
    INLINE void sets(u32 /* cell */, u32 /* bits */) {}

    const u8 *marks = nullptr;
    u32 wanted = 0, until = 1;
};

// Also tells `Self` of each cell that is read, and of each that is about to be written.
template <class Self> struct CellWatcher : Stops {
    // A device's model gives back the registers as it found them.
    INLINE void read(u32 r) { hidden ? void() : self().needs(r, ~0u); }
    INLINE void writes(u32 r, u32, u32) { hidden ? void() : self().sets(r, ~0u); }
    INLINE void loaded(u32 offset, u32 bytes, u32) {
        each_cell(offset, bytes, [&](u32 cell, u32 bits) { self().needs(cell, bits); });
    }
    INLINE void storing(u32 offset, u32 bytes) {
        each_cell(offset, bytes, [&](u32 cell, u32 bits) { self().sets(cell, bits); });
    }

  private:
    INLINE Self &self() { return static_cast<Self &>(*this); }

    template <class Visit> static INLINE void each_cell(u32 offset, u32 bytes, Visit visit) {
        const u64 bits = ((u64(1) << 8 * bytes) - 1) << offset % 4 * 8;
        visit(cell_at(offset), u32(bits));
        if (RARELY(bits >> 32))
            visit(cell_at(offset) + 1, u32(bits >> 32));
    }
};

// A call lasts until the run is back at its return address with its stack pointer. A tail call nests in it.
class Calls {
  public:
    struct Frame {
        u32 entry, offset, back, sp;
        u64 context; // a hash of the way here, in which all depths of a recursion are alike
        u64 began;
        bool nested; // in another call of the same function
    };

    // To be asked after each jump at which a watcher has stopped. `leave` is told of each call that has
    // ended.
    template <class Leave>
    bool entered(const Image &image, const State &state, const u8 *marks, u64 now, Leave leave) {
        const u32 sp = state.r[image.sp], offset = image.offset_of(state.pc), back = state.r[image.ra] & ~1u;
        while (!frames.empty() &&
               (frames.back().sp < sp || (frames.back().sp == sp && frames.back().back == state.pc))) {
            const Frame ended = frames.back();
            frames.pop_back(), leave(ended);
        }
        const auto same = [&](const Frame &each) { return each.entry == state.pc; };
        if (!(marks[offset / 2] & kEntry) ||
            (!frames.empty() && same(frames.back()) && frames.back().sp == sp))
            return false;
        const auto first = std::find_if(frames.begin(), frames.end(), same);
        const bool nested = first != frames.end();
        frames.push_back(
            {state.pc, offset, back, sp, mixed(nested ? first->context : context(), back), now, nested});
        return true;
    }

    u64 context() const { return frames.empty() ? 0 : frames.back().context; }
    u32 until() const { return frames.empty() ? 1 : frames.back().back; }

    std::vector<Frame> frames;
};
