// One input and its twins in lanes. Those that are to share get each published value that the first stores.
// targets/firmware/core_twins.py loads it.
#include "execute.h"
#include "lanes.h"
#include "lookout.h"

namespace {

constexpr int kLanes = 16;
constexpr u64 kOneCopy = 1024; // stores: enough to copy a value by the byte, and too few to hash one
using Word = Words<kLanes>;

// A set of lanes has one bit for each.
struct Port {
    u8 *seen; // for each published value, whether lane 0 has stored it
    u64 cycles;
    u32 sharing, differed;
    u32 parted, parted_by, decision; // those that the last run ended with
};

struct Publisher : Unwatched {
    Publisher(Port &given, Lanes<kLanes> &of, u32 bytes) : port(given), lanes(of), stored_at(bytes / 4) {}

    INLINE void transferred(const Word &value) { differed = differed | (value ^ value[0]); }
    INLINE void storing(u32 offset, u32 bytes) { before = lanes.leader.load(offset, bytes); }
    INLINE bool is_full() const { return !lanes.partings.empty() && !hidden; }

    // A value may lie at any address, and its bytes may be stored in any order.
    INLINE u32 stored(u32 offset, u32 bytes) {
        stored_at[offset / 4] = stored_at[(offset + bytes - 1) / 4] = ++stores;
        for (u32 back = 0; back < (bytes == 4 && offset % 4 == 0 ? 1 : 4); back++)
            if (u32 number, from; RARELY(lookout.sees(&lanes.leader.memory[offset - back], number, from)))
                share(number, offset - back - from, lanes.leader.load(offset, bytes) != before);
        return 0;
    }

    // A store that changes nothing in lane 0 may end a copy of the value, whose last bytes happened to be in
    // place. Or it may begin to replace an old value with a secret, which the twins must keep.
    NOINLINE void share(u32 number, u32 start, bool changed) {
        const u32 stop = start + lookout.bytes();
        for (u32 at = start; at < stop && !changed; at++)
            if (stores - stored_at[at / 4] > kOneCopy)
                return;
        const auto copy = [&](Word &word, u32 bits) { word = word ^ ((word ^ word[0]) & sharing & bits); };
        for (u32 at = start; at < stop; at++)
            copy(lanes.own(at / 4), 0xffu << at % 4 * 8);
        // The compiler may go on with the registers that it has stored from.
        for (u32 at = start; at < stop; at += 4)
            for (u32 r = 0; r < kZero; r++)
                copy(lanes.r[r], lanes.r[r][0] == lanes.leader.load(at, 4) ? ~0u : 0);
        port.seen[number] = 1;
    }

    Port &port;
    Lanes<kLanes> &lanes;
    Lookout lookout;
    Word sharing = 0u, differed = 0u;
    Zeros<u64> stored_at;
    u64 stores = 0;
    u32 before = 0;
};

struct Twins {
    Twins(const Layout &layout, State &leader, Port &given)
        : image(layout), lanes(image, leader), publisher(given, lanes, image.bytes) {}

    Image image;
    Lanes<kLanes> lanes;
    Publisher publisher;
};

} // namespace

// `leader` is the state of a machine of solo.cpp, through which the caller reads and writes lane 0.
EXPORT Twins *twins_new(const Layout *layout, State *leader, Port *port) {
    return new Twins(*layout, *leader, *port);
}
EXPORT void twins_free(Twins *twins) {
    delete twins;
}

// Makes `count` lanes equal to the leader.
EXPORT void twins_restart(Twins *twins, u32 count, const u8 *values, u32 n_values, u32 bytes) {
    twins->lanes.spread(int(count));
    twins->publisher.lookout.expect(values, n_values, bytes);
    for (int lane = 0; lane < kLanes; lane++)
        twins->publisher.sharing[lane] = 0 - (twins->publisher.port.sharing >> lane & 1);
}

EXPORT void twins_write(Twins *twins, u32 lane, u32 offset, const u8 *data, u32 bytes) {
    for (u32 i = 0; i < bytes; i++) {
        Word value = twins->lanes.load(offset + i, 1);
        value[int(lane)] = data[i];
        twins->lanes.store(offset + i, 1, value);
    }
}

// Gives all lanes the leader's registers, with which the caller has begun a call.
EXPORT void twins_call(Twins *twins) {
    twins->lanes.spread_registers();
}

// Runs for `limit` instructions, or until it has a Stop to return or some lanes part.
EXPORT u32 twins_run(Twins *twins, u64 limit) {
    Publisher &publisher = twins->publisher;
    Port &port = publisher.port;
    publisher.differed = 0u, publisher.beats = 0, twins->lanes.partings.clear();
    const Word together = twins->lanes.together;
    const Ran ran = run(twins->image, twins->lanes, publisher, limit);
    twins->lanes.update_leader();
    port.cycles = ran.count + publisher.beats, port.parted = port.differed = 0;
    for (const auto &each : twins->lanes.partings)
        port.parted |= 1 << each.lane, port.parted_by = each.pc, port.decision = u32(each.decision);
    for (int lane = 0; lane < kLanes; lane++)
        port.differed |= u32(publisher.differed[lane] && together[lane]) << lane;
    return ran.stop;
}
