// One run of a program, with its samples. sim/cores/cpu.py loads it.
#include "execute.h"
#include "lookout.h"

#include <deque>

namespace {

// What the leakage model sees: the registers, and then the last value on each bus.
enum Bus : u32 { kOperandA, kOperandB, kResult, kMemory, kBuses };
constexpr u32 kSeen = kZero + kBuses, kGroups = 4;

// The caller's buffers, which have a row for each cycle and may be null, and what a run leaves for it.
struct Port {
    u16 *toggles;
    u32 *pcs;
    u16 (*groups)[kGroups]; // the toggles of the memory bus, the operand buses, the registers and the result
    u32 (*seen)[kSeen];
    u64 cycles, instructions;
    u32 sighted, sighted_by;
    u32 watched, watched_bytes, written; // offsets that are sighted as kWatched once each has been written
};

constexpr u32 kWatched = ~0u;

// Stops where a store completes an expected value, and where a marked instruction is jumped to.
struct Scout : Unwatched {
    Scout(Port &given, const State &of, const u8 *marked) : port(&given), state(&of), marks(marked) {}

    INLINE u32 stored(u32 offset, u32 bytes) {
        const u8 *place = &state->memory[offset];
        u32 from;
        if (hidden)
            return 0;
        if (lookout->sees(place, port->sighted, from) ||
            (bytes < 4 && lookout->sees(place + bytes - 4, port->sighted, from)))
            return kSighted;
        return RARELY(offset - port->watched < port->watched_bytes) ? written(offset - port->watched, bytes)
                                                                    : 0;
    }

    NOINLINE u32 written(u32 first, u32 bytes) {
        const u8 *start = &state->memory[port->watched];
        port->written |= bits_of(~0u, 0, bytes) << first;
        if (~port->written << (32 - port->watched_bytes))
            return 0;
        port->written = 0, port->sighted = kWatched;
        return std::any_of(start, start + port->watched_bytes, [](u8 byte) { return byte; }) ? kSighted : 0u;
    }

    INLINE u32 jumped(u32, u32, u32 offset) const {
        return RARELY(marks[offset / 2]) && !hidden ? kReached : 0u;
    }

    Port *port;
    const State *state;
    const u8 *marks;
    std::unique_ptr<Lookout> lookout = std::make_unique<Lookout>();
};

// Also counts the toggles. The cycles of an instruction that reaches past the limit wait for the next run.
class Recorder : public Scout {
  public:
    using Scout::Scout;

    INLINE void writes(u32 r, u32 old, u32 value) {
        written_ += r < counted && !hidden ? __builtin_popcount(old ^ value) : 0;
    }
    INLINE void operand(u32 bus, u32 r, u32 value) { drive(bus, value, r != kZero); }
    INLINE void result(u32 value) { drive(kResult, value); }
    INLINE void transferred(u32 value) { drive(kMemory, value); }
    INLINE void beat(u32 pc) { retired(pc); }
    INLINE bool is_full() const { return cycle_ >= limit_ && !hidden; }

    INLINE u32 stored(u32 offset, u32 bytes) {
        const u32 stop = Scout::stored(offset, bytes);
        return stop ? sighting_ = true, stop : 0;
    }

    INLINE void retired(u32 pc) {
        if (hidden)
            return;
        const auto flipped = [&](u32 bus) { return __builtin_popcount(buses_[bus] ^ last_[bus]); };
        const u16 groups[] = {u16(flipped(kMemory)), u16(flipped(kOperandA) + flipped(kOperandB)),
                              u16(written_), u16(flipped(kResult))};
        for (u32 bus = 0; bus < kBuses; bus++)
            last_[bus] = buses_[bus];
        written_ = 0;
        if (RARELY(sighting_))
            port->sighted_by = pc, sighting_ = false;
        if (RARELY(cycle_ >= limit_ || detailed_))
            return keep(pc, groups);
        if (port->toggles)
            port->toggles[cycle_] = u16(groups[0] + groups[1] + groups[2] + groups[3]),
            port->pcs[cycle_] = pc;
        cycle_++;
    }

    u32 run(Image &image, State &running, u64 limit) {
        cycle_ = 0, limit_ = limit, detailed_ = port->groups || port->seen;
        for (; !waiting_.empty() && cycle_ < limit_; waiting_.pop_front())
            deliver(waiting_.front());
        if (waiting_.empty() && !stop_)
            stop_ = ::run(image, running, *this, limit).stop;
        port->cycles = cycle_;
        return waiting_.empty() ? std::exchange(stop_, 0) : 0;
    }

    void reset() {
        waiting_.clear(), stop_ = written_ = 0;
        std::fill_n(buses_, kBuses, 0), std::fill_n(last_, kBuses, 0);
    }

    u32 counted = 0; // the registers below this one

  private:
    struct Row {
        u32 pc, seen[kSeen];
        u16 groups[kGroups];
    };

    INLINE void drive(u32 bus, u32 value, bool driven = true) {
        buses_[bus] = driven && !hidden ? value : buses_[bus];
    }

    void gather(u32 *seen) const {
        std::copy_n(state->r, kZero, seen), std::copy_n(buses_, kBuses, seen + kZero);
    }

    NOINLINE void keep(u32 pc, const u16 *groups) {
        Row row = {pc, {}, {groups[0], groups[1], groups[2], groups[3]}};
        gather(row.seen);
        cycle_ < limit_ ? deliver(row) : waiting_.push_back(row);
    }

    void deliver(const Row &row) {
        if (port->toggles)
            port->toggles[cycle_] = u16(row.groups[0] + row.groups[1] + row.groups[2] + row.groups[3]),
            port->pcs[cycle_] = row.pc;
        if (port->groups)
            std::copy_n(row.groups, kGroups, port->groups[cycle_]);
        if (port->seen)
            std::copy_n(row.seen, kSeen, port->seen[cycle_]);
        cycle_++;
    }

    u32 buses_[kBuses] = {}, last_[kBuses] = {}, written_ = 0, stop_ = 0;
    u64 cycle_ = 0, limit_ = 0;
    bool detailed_ = false, sighting_ = false;
    std::deque<Row> waiting_;
};

struct Machine {
    Machine(const Layout &layout, Port &given)
        : port(given), image(layout), state(image), kept(image), marks(image.bytes / 2),
          recorder(port, state, marks.get()) {
        recorder.counted = image.arm ? kZero : kCsrs;
        recorder.lookout->expect(nullptr, 0, 4);
    }

    Port &port;
    Image image;
    State state, kept;
    Zeros<u8> marks;
    Recorder recorder;
};

} // namespace

// The caller keeps `port` and what `layout` points to alive.
EXPORT Machine *solo_new(const Layout *layout, Port *port) {
    return new Machine(*layout, *port);
}
EXPORT void solo_free(Machine *machine) {
    delete machine;
}
// It begins with its Registers.
EXPORT State *solo_state(Machine *machine) {
    return &machine->state;
}
EXPORT const u8 *solo_memory(Machine *machine) {
    return machine->state.memory.get();
}
EXPORT void solo_write(Machine *machine, u32 offset, const u8 *data, u32 bytes) {
    machine->state.write(offset, data, bytes);
}
EXPORT void solo_mark(Machine *machine, u32 offset, u32 marked) {
    machine->marks[offset / 2] = u8(marked);
}
EXPORT void solo_expect(Machine *machine, const u8 *values, u32 count, u32 bytes) {
    machine->recorder.lookout->expect(values, count, bytes);
}
EXPORT void solo_keep(Machine *machine) {
    machine->kept.become(machine->state);
    machine->kept.settle(), machine->state.settle();
}
EXPORT void solo_restore(Machine *machine) {
    machine->state.become(machine->kept);
}
EXPORT void solo_clear_buses(Machine *machine) {
    machine->recorder.reset();
}

// Runs for `limit` cycles, or until it has a Stop to return.
EXPORT u32 solo_record(Machine *machine, u64 limit) {
    return machine->recorder.run(machine->image, machine->state, limit);
}

// The same, but for `limit` instructions, and it looks out for nothing.
EXPORT u32 solo_run(Machine *machine, u64 limit) {
    Unwatched counter;
    const Ran ran = run(machine->image, machine->state, counter, limit);
    machine->port.instructions = ran.count, machine->port.cycles = ran.count + counter.beats;
    return ran.stop;
}
