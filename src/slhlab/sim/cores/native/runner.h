// Injects one fault, and takes a run to its end by the shortcuts of a Golden.
#pragma once

#include "golden.h"

// What a fault does to one instruction, as in sim/cores/faults.py. Before it runs, `reg` loses the bits of
// `clear`, and those of `flip` are inverted. Then `skip` instructions do nothing; or else the instruction
// runs with the bits of `encoding` inverted.
struct Effect {
    u32 skip, reg, clear, flip, encoding;

    u32 steps() const { return std::max(skip, 1u); }
};

enum class Pace { Plain, Exact, Fastest }; // with no shortcut, with records, and with a native hash too

constexpr u32 kHangs = 1 << 16, kRepeats = 1 << 17, kForeseen = 1 << 18; // beside the Stops

// Notes, for one pass of a loop, the differences that decide its branches, and the addresses that it uses.
struct LoopProbe : Stops {
    INLINE void read(u32 r) { r >= kN &&r <= kV && !hidden ? differences.push_back(state->r[kZ]) : void(); }
    INLINE void compared(u32 difference) { hidden ? void() : differences.push_back(difference); }
    INLINE void loaded(u32 offset, u32, u32) { addresses += hidden ? 0 : offset; }
    INLINE void storing(u32 offset, u32) { addresses += hidden ? 0 : offset; }

    const State *state = nullptr;
    std::vector<u32> differences;
    u64 addresses = 0;
};

class Runner {
  public:
    Runner(const Layout &layout, const Golden &of) : image(layout), golden(of) {}

    // Returns a Stop, or 0.
    template <class Watcher> u32 inject(State &state, const Effect &effect, Watcher &watcher) {
        if (effect.clear | effect.flip)
            watcher.sets(effect.reg, ~0u),
                state.r[effect.reg] = (state.r[effect.reg] & ~effect.clear) ^ effect.flip;
        for (u32 step = 0; step < effect.steps(); step++) {
            const u32 offset = image.offset_of(state.pc);
            if (!offset)
                return kNoCode;
            Op op = image.op_at(offset, state.pc);
            if (const u8 size = op.size; size && effect.skip) // the lab's own operations have none
                op = Op::of(Kind::Nop), op.size = size;
            else if (size && effect.encoding)
                op = image.decoded(word_at(image.initial + offset) ^ effect.encoding, state.pc);
            if (const u32 stop = Executor<State, Watcher>::step(image, state, watcher, op) & ~kReached)
                return stop == kReturned ? 0 : stop;
        }
        return 0;
    }

    // Runs until `now` is `stop`, or until the run ends, hangs or arrives at `watcher.until` with this `sp`.
    template <class Watcher>
    u32 proceed(State &state, Watcher &watcher, Pace pace, u64 &now, u64 stop, u32 sp = 0) {
        watcher.marks = golden.marks, watcher.wanted = kShortcut;
        for (u64 hashed = now, caller = 0, passes = 0; now < stop;) {
            const u64 end = std::min(golden.patience(), hashed + golden.quiet());
            if (now >= end)
                return kHangs;
            const Ran ran = golden.run(image, state, watcher, std::min(stop, end) - now);
            now += ran.count, work += ran.count;
            if (ran.stop & ~kReached)
                return ran.stop & ~kReached;
            if (!ran.stop)
                continue;
            const bool hashes = state.pc == golden.boundary;
            if (const u64 here = u64(state.r[image.sp]) << 32 | state.r[image.ra]; hashes && foresees) {
                passes = std::exchange(caller, here) == here ? passes + 1 : 0;
                if (passes == 64)
                    return kRepeats;
            }
            if (state.pc == watcher.until && state.r[image.sp] == sp)
                return kReached;
            u64 passed = 0;
            if (pace != Pace::Plain) {
                while (const u64 length =
                           replay(golden.passages.find(state), state, watcher, stop - now - passed))
                    passed += length;
                passed += shortcut(state, watcher, pace, stop - now - passed);
            }
            now += passed, hashed = hashes || passed ? now : hashed;
            if (state.pc == watcher.until && state.r[image.sp] == sp)
                return kReached;
        }
        return 0;
    }

    // Passes the call that `state` has just entered, if it can in `most` instructions. Returns how many it
    // had.
    template <class Watcher>
    u64 shortcut(State &state, Watcher &watcher, Pace pace, u64 most, bool spares_window = false) {
        if (pace == Pace::Fastest && golden.native.replaces(image, state, watcher))
            return golden.native.length;
        if (pace == Pace::Fastest && golden.sha256.replaces(image, state, watcher))
            return golden.sha256.length;
        const Records::Record *record = golden.records.find(state);
        return record && spares_window && record->has_window ? 0 : replay(record, state, watcher, most);
    }

    template <class Watcher>
    static u64 replay(const Records::Record *record, State &state, Watcher &watcher, u64 most) {
        if (!record || record->length > most || state.it)
            return 0;
        for (const Cell &cell : record->reads)
            watcher.needs(cell.number, cell.bits);
        for (const Cell &cell : record->writes)
            watcher.sets(cell.number, cell.bits), assign(state, cell);
        state.pc = record->back;
        return record->length;
    }

    u32 proceed(State &state, Pace pace, u64 &now, u64 stop = ~0ull) {
        Stops watcher;
        return proceed(state, watcher, pace, now, stop);
    }

    // Runs to the end at the fastest pace. A loop around the hash function that is bound to outlast the run's
    // patience is cut short, with kForeseen: a damaged count would otherwise cost two whole signatures.
    u32 hurry(State &state, u64 now) {
        foresees = true;
        u32 stop = proceed(state, Pace::Fastest, now);
        foresees = false;
        if (stop != kRepeats)
            return stop;
        LoopProbe passes[3];
        const u64 began = now;
        for (LoopProbe &pass : passes) {
            pass.state = &state, pass.until = golden.boundary;
            now += shortcut(state, pass, Pace::Fastest, golden.quiet());
            if ((stop = proceed(state, pass, Pace::Fastest, now, now + golden.quiet(), state.r[image.sp])) !=
                kReached)
                return stop ? stop : proceed(state, Pace::Fastest, now);
        }
        const u64 left = (golden.patience() - std::min(now, golden.patience())) / ((now - began) / 3);
        return outlasts(passes, left) ? kHangs | kForeseen : proceed(state, Pace::Fastest, now);
    }

    // Whether each difference moves by a fixed step, and so keeps its sign for `left` more passes.
    static bool outlasts(const LoopProbe (&passes)[3], u64 left) {
        const auto &[a, b, c] = passes;
        if (a.addresses != b.addresses || b.addresses != c.addresses ||
            a.differences.size() != b.differences.size() || b.differences.size() != c.differences.size())
            return false;
        for (size_t i = 0; i < c.differences.size(); i++) {
            const u32 step = c.differences[i] - b.differences[i];
            const i64 now = i32(c.differences[i]), then = now + i32(step) * i64(std::min<u64>(left, 1 << 30));
            if (step != b.differences[i] - a.differences[i] ||
                (step && (then != i32(then) || now * then <= 0)))
                return false;
        }
        return true;
    }

    Image image;
    const Golden &golden;
    bool foresees = false;
    u64 work = 0; // the instructions that were really run
};
