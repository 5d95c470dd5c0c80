// Runs one input in lane 0 and its twins in the other lanes, and tells where each twin first takes another
// way. targets/soc/twins.py loads this.
//
// Whenever lane 0 has stored a value that its signature publishes, the twins get that value too.
#include "cpu_core.h"
#include "hash_unit.h"
#include "lookout.h"
#include "soc_ram.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

namespace {

enum Stop : u32 { kDone = 1, kCrashed = 2 };

constexpr bool kHasUnit = KECCAK_SHARES != 0;
constexpr u64 kBranchDelay = 2; // cycles until the execute stage shows which way a branch went
constexpr u64 kOneCopy = 4096;  // cycles: enough to copy a value by the byte, and too few to hash one

// The caller's buffers, and what the runs leave for it. A set of lanes has one bit for each.
struct Port {
    uint8_t *ram;  // that of lane 0, with 64 bytes to spare at each end
    uint8_t *seen; // for each published value, whether lane 0 has stored it
    u64 cycle;     // of the current command
    u64 parted_at[LANES];
    u32 parted_by[LANES]; // the instruction
    u32 together;         // the lanes that still take the way of lane 0
    u32 sharing;          // those that get its published values
    u32 differed;         // those that have handled other data than lane 0
    u32 pc;
};

Word lanes_in(u32 set) {
    Word lanes = {};
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = -(set >> lane & 1);
    return lanes;
}

u32 set_of(Word lanes) {
    u32 set = 0;
    for (int lane = 0; lane < LANES; lane++)
        set |= u32(lanes[lane] != 0) << lane;
    return set;
}

struct Memory {
    explicit Memory(const uint8_t *image) : ram(image) {}

    Ram ram;
    Decoder decoder;
    Lookout lookout;
    u64 stored_at[Ram::kWords] = {}, now = 0;
};

// As in soc_top.h, but the core's toggles are not counted.
class Twins {
  public:
    Twins(Port &port, Memory &memory) : port_(&port), plain_(port.ram), memory_(&memory) {}

    NOINLINE u32 run(u64 limit, bool start) {
        together_ = lanes_in(port_->together), differed_ = Word{}, stop_ = 0;
        if (start)
            busy_q = false, starting_ = true, port_->cycle = 0;
        now_ = memory_->now, began_ = now_ - port_->cycle;
        for (const u64 end = now_ + limit; now_ < end && !stop_; now_++) {
            Toggles unused;
            core_.tick(*this, unused);
            if (kHasUnit)
                tick_unit();
            if (__builtin_expect(starting_, 0))
                busy_q = true, starting_ = false;
        }
        memory_->now = now_, port_->cycle = now_ - began_, port_->pc = core_.pc();
        port_->differed |= set_of(differed_);
        return stop_;
    }

  private:
    friend class ::Core;

    struct Access {
        Word address;
        u32 first, width;
        bool is_io, ready, alike;
    };

    // A command that differs between the lanes is blamed on the instruction that issued it.
    NOINLINE void tick_unit() {
        Toggles t;
        Lockstep lockstep;
        hash_.tick(to_hash_, lockstep, t);
        const Word toggles = narrow(t.total());
        differed_ |= (toggles ^ toggles[0]) & together_;
        if (any(lockstep.strayed & together_))
            part(lockstep.strayed, issued_by_, 0);
        if (to_hash_.kind == HashAccess::kWrite)
            issued_by_ = accessed_by_;
        to_hash_.kind = HashAccess::kNone;
    }

    // The lanes that part go on along the way of lane 0, and compute nonsense.
    NOINLINE void part(Word lanes, u32 pc, u64 delay) {
        for (int lane = 0; lane < LANES; lane++)
            if (lanes[lane] && together_[lane]) {
                port_->parted_at[lane] = now_ - began_ + delay, port_->parted_by[lane] = pc;
                port_->together &= ~(1u << lane), together_[lane] = 0;
            }
    }

    INLINE bool differs(Word value) const { return __builtin_expect(any((value ^ value[0]) & together_), 0); }
    INLINE void halt() { stop_ |= kCrashed; }
    INLINE Decoder &decoder() { return memory_->decoder; }
    INLINE Word read_data() const { return read_q; }
    INLINE u32 fetch_data() const { return fetched_; }
    INLINE void fetch(u32 address, Toggles &) { fetched_ = Lookout::word(plain_ + address % RAM_BYTES); }

    INLINE u32 follow(Word decision) {
        if (differs(decision))
            part(decision ^ decision[0], core_.pc(), kBranchDelay);
        return decision[0];
    }

    // Lanes may differ in where in RAM they go, but not in which register.
    INLINE Access request(Word where, u32 width, bool write) {
        const u32 first = where[0], outside = ~(RAM_BYTES - 1) | ((1 << width) - 1);
        const bool alike = !differs(where);
        if (!alike) {
            follow(first & outside ? where : where & outside);
            where = first ^ ((where ^ first) & together_);
        }
        if (__builtin_expect(!(first & outside), 1))
            return {where, first, width, false, true, alike};
        const u32 reg = first >> 2 & 0xff;
        bool ready = kHasUnit && reg >= REG_CONFIG ? hash_.ready(write) : reg != REG_WAIT || busy_q;
        if (first >> 10 != IO_BASE >> 10 || first & ((1 << width) - 1))
            halt(), ready = false;
        accessed_by_ = core_.pc();
        return {where, first, width, true, ready, true};
    }

    INLINE void load(const Access &access, Toggles &) {
        const u32 reg = access.first >> 2 & 0xff;
        if (!access.is_io) {
            read_q = access.alike ? memory_->ram.read(access.first / 4) : memory_->ram.load(access.address);
        } else if (reg < REG_CONFIG) {
            read_q = splat(u32(now_ - began_ - 1));
        } else {
            read_q = kHasUnit ? hash_.read(reg) : Word{};
            if (reg % 16 == 0)
                to_hash_.kind = HashAccess::kRelease;
        }
        differed_ |= (read_q ^ read_q[0]) & together_;
    }

    INLINE void store(const Access &access, Word data) {
        const u32 address = access.first, reg = address >> 2 & 0xff;
        differed_ |= (data ^ data[0]) & together_;
        if (access.is_io) {
            if (reg >= REG_CONFIG)
                to_hash_ = {HashAccess::kWrite, reg, data};
            else if (reg == REG_DONE)
                stop_ |= kDone, busy_q = false;
            return;
        }
        const u32 ones = access.width == 2 ? ~0u : access.width ? 0xffff : 0xff;
        const u32 mask = ones << address % 4 * 8, before = Lookout::word(plain_ + (address & ~3u));
        const u32 after = before ^ ((before ^ data[0]) & mask);
        if (access.alike) {
            Word &word = memory_->ram.writable(address / 4);
            word ^= (word ^ data) & mask;
        } else {
            memory_->ram.store(access.address, data, splat(ones) << (access.address & 3) * 8);
        }
        std::memcpy(plain_ + (address & ~3u), &after, 4);
        memory_->stored_at[address / 4] = now_;
        // A value may lie at any address, and its bytes may be stored in any order.
        for (u32 back = 0; back < (access.width == 2 ? 1 : 4); back++)
            if (u32 number, offset; memory_->lookout.sees(plain_ + address - back, number, offset))
                share(number, address - back - offset, after != before);
    }

    // A store that changes nothing in lane 0 may end a copy of the value, whose last bytes happened to be in
    // place. Or it may begin to replace an old value with a secret, which the twins must keep.
    NOINLINE void share(u32 number, u32 start, bool changed) {
        const u32 stop = start + memory_->lookout.bytes();
        if (start >= stop || stop > RAM_BYTES)
            return;
        for (u32 at = start; at < stop && !changed; at++)
            if (now_ - memory_->stored_at[at / 4] > kOneCopy)
                return;
        const Word sharing = lanes_in(port_->sharing);
        for (u32 at = start; at < stop; at++) {
            Word &word = memory_->ram.writable(at / 4);
            word ^= (word ^ word[0]) & sharing & 0xffu << at % 4 * 8;
        }
        port_->seen[number] = 1;
    }

    Core core_;
    Word read_q = {}, together_ = {}, differed_ = {};
    bool busy_q = false, starting_ = false;
    HashAccess to_hash_;

    Port *port_;
    uint8_t *plain_;
    Memory *memory_;
    u64 now_ = 0, began_ = 0;
    u32 fetched_ = 0, stop_ = 0, accessed_by_ = 0, issued_by_ = 0;

    HashUnit hash_;
};

struct Machine {
    explicit Machine(Port &given) : port(given), memory(port.ram), twins(port, memory), booted(twins) {}

    Port &port;
    Memory memory;
    Twins twins, booted;
};

} // namespace

// `port` holds the program. The caller keeps it and its buffers alive, and restores its RAM at each restart.
EXPORT Machine *twins_new(Port *port, u64 boot_cycles) {
    Machine *machine = new Machine(*port);
    machine->memory.lookout.expect(nullptr, 0, 4);
    machine->twins.run(boot_cycles, false);
    machine->memory.ram.keep();
    machine->booted = machine->twins;
    return machine;
}
EXPORT void twins_free(Machine *machine) {
    delete machine;
}
EXPORT void twins_restart(Machine *machine, const uint8_t *published, u32 count, u32 bytes) {
    machine->twins = machine->booted;
    machine->memory.ram.revert();
    machine->memory.now += kOneCopy; // so that no store of the last run counts as recent
    machine->memory.lookout.expect(published, count, bytes);
}
EXPORT void twins_write(Machine *machine, u32 lane, u32 address, const uint8_t *bytes, u32 count) {
    machine->memory.ram.write(lane, address, bytes, count);
    if (lane == 0)
        std::memcpy(machine->port.ram + address, bytes, count);
}

// Runs for `limit` cycles, or until it has a Stop to return. `start` begins a mailbox command.
EXPORT u32 twins_run(Machine *machine, u64 limit, u32 start) {
    return machine->twins.run(limit, start);
}
