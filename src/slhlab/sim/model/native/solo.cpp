// One trace of a program on the SoC without hash units, whatever its control flow. Built with LANES=1.
//
// It also looks out for given values in RAM, and for given instructions.
// targets/firmware/soc_machine.py loads it.
#include "cpu_core.h"
#include "lookout.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && LANES == 1);

namespace {

enum Stop : u32 { kDone = 1, kSighted = 2, kReached = 4, kHalted = 8, kBadAddress = 16, kOverflow = 32 };

// The caller's buffers, and what a run leaves for it. A null buffer records nothing.
struct Port {
    uint8_t *ram;         // with 64 bytes to spare at each end
    const uint8_t *marks; // for each halfword, whether to stop before its instruction is executed
    uint16_t *toggles;
    u32 *pcs;
    u32 code_end, stack_end;
    u32 cycles, pc, ra, sp, instruction, address, sighted;
};

// As in soc_top.h.
class Solo {
  public:
    Solo(Port &port, Decoder &decoder, Lookout &lookout)
        : port_(&port), ram_(port.ram), decoder_(&decoder), lookout_(&lookout) {}

    template <bool kRecorded> INLINE u32 run(u32 limit, bool start) {
        const Port port = *port_;
        u32 cycle = 0;
        for (stop_ = 0; cycle < limit && !stop_; cycle++, start = false) {
            const u32 pc = core_.pc(), reg = core_.writing();
            Toggles t;
            core_.tick(*this, t);
            if (__builtin_expect(start || stop_ & kDone, 0)) {
                t.set(cycles_q, busy_q ? cycles_q + 1 : 0);
                t.set(busy_q, !(stop_ & kDone));
                t.set(trigger_q, busy_q);
            } else if (busy_q) {
                t.set(cycles_q, cycles_q + 1);
            }
            if (reg == 2 && core_.x(2) < port.stack_end)
                stop_ |= kOverflow, port_->address = last_pc_;
            last_pc_ = pc;
            if (kRecorded)
                port.toggles[cycle] = uint16_t(t.total()[0]), port.pcs[cycle] = pc;
        }
        port_->cycles = cycle, port_->pc = core_.pc(), port_->instruction = core_.instruction();
        port_->ra = core_.x(1), port_->sp = core_.x(2);
        return stop_;
    }

  private:
    friend class ::Core;

    struct Access {
        u32 address, width;
        bool is_io, ready;
    };

    INLINE void halt() { stop_ |= kHalted; }
    INLINE u32 follow(Word decision) { return decision[0]; }
    INLINE Decoder &decoder() { return *decoder_; }
    INLINE Word read_data() const { return splat(from_io_q ? io_rdata_q : read_q); }
    INLINE u32 fetch_data() const { return fetched_; }

    INLINE void fetch(u32 address, Toggles &t) {
        fetched_ = Lookout::word(ram_ + address % RAM_BYTES);
        t.set(fetch_q, address & 2 ? fetched_ << 16 | fetched_ >> 16 : fetched_);
        t.set(swapped_q, address >> 1 & 1);
        if (__builtin_expect(port_->marks[core_.pc() % RAM_BYTES / 2], 0) && core_.valid())
            stop_ |= kReached;
    }

    // Code is read-only here, which catches writes through a null pointer.
    INLINE Access request(Word where, u32 width, bool write) {
        const u32 address = where[0];
        const bool is_io = address >> 10 == IO_BASE >> 10;
        if (__builtin_expect(address >= RAM_BYTES ? !is_io : write && address < port_->code_end, 0) ||
            address & ((1 << width) - 1)) {
            stop_ |= kBadAddress, port_->address = address;
            return {};
        }
        return {address, width, is_io, address != IO_BASE + 4 * REG_WAIT || busy_q};
    }

    INLINE void load(const Access &access, Toggles &t) {
        t.set(from_io_q, access.is_io);
        if (!access.is_io)
            return t.set(read_q, Lookout::word(ram_ + (access.address & ~3u)));
        t.set(io_rdata_q, access.address < IO_BASE + 4 * REG_CONFIG ? u32(cycles_q) : 0);
    }

    INLINE void store(const Access &access, Word data) {
        if (access.is_io) {
            stop_ |= access.address == IO_BASE + 4 * REG_DONE ? u32(kDone) : 0;
            return;
        }
        uint8_t *place = ram_ + access.address;
        const u32 value = data[0], bytes = 1 << access.width;
        if (bytes == 4)
            std::memcpy(place, &value, 4);
        else
            place[0] = uint8_t(value), place[bytes - 1] = uint8_t(value >> 8);
        if (u32 offset; lookout_->sees(place, port_->sighted, offset) ||
                        (bytes < 4 && lookout_->sees(place + bytes - 4, port_->sighted, offset)))
            stop_ |= kSighted;
    }

    Core core_;
    u64 cycles_q = 0;
    u32 read_q = 0, io_rdata_q = 0, fetch_q = 0, swapped_q = 0;
    bool from_io_q = false, busy_q = false, trigger_q = false;

    Port *port_;
    uint8_t *ram_;
    Decoder *decoder_;
    Lookout *lookout_;
    u32 fetched_ = 0, stop_ = 0, last_pc_ = 0;
};

struct Machine {
    explicit Machine(Port &given) : port(given), solo(port, decoder, lookout), kept(solo) {}

    Port &port;
    Decoder decoder;
    Lookout lookout;
    Solo solo, kept;
};

} // namespace

// The caller keeps `port` and its buffers alive, and calls solo_expect before the first run.
EXPORT Machine *solo_new(Port *port) {
    return new Machine(*port);
}
EXPORT void solo_free(Machine *machine) {
    delete machine;
}
EXPORT void solo_expect(Machine *machine, const uint8_t *values, u32 count, u32 bytes) {
    machine->lookout.expect(values, count, bytes);
}

// The flip-flops alone: RAM is the caller's.
EXPORT void solo_keep(Machine *machine) {
    machine->kept = machine->solo;
}
EXPORT void solo_restore(Machine *machine) {
    machine->solo = machine->kept;
}

// Runs for `limit` cycles, or until it has a Stop to return. `start` begins a mailbox command.
EXPORT u32 solo_run(Machine *machine, u32 limit, u32 start) {
    if (!machine->port.toggles) // the compiler then drops the counting
        return machine->solo.run<false>(limit, start);
    return machine->solo.run<true>(limit, start);
}
