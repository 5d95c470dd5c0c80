// The C interface that machine.py loads. _native.py mirrors the structures.
#include "machine.h"
#include "toggles.h"
#include "upsets.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

enum Stop : int32_t { kDone, kLimit, kHalted, kHung, kEventsFull, kCallEnded };

struct Event {
    uint64_t cycle;
    uint32_t begins, probe, adrs[7], padding;
};

// What one call of soc_run does and records. Null pointers record nothing.
struct Run {
    uint64_t limit;    // cycles
    uint64_t patience; // cycles without a hash call before the firmware counts as hung; 0 for no limit
    uint32_t start;    // pulse start_i in the first cycle
    uint32_t until_done;
    uint32_t until_prf; // stop when a PRF call ends
    uint32_t n_groups;
    uint16_t *toggles; // [limit][n_groups], or [limit] if n_groups is 0
    uint32_t *pc;      // [limit]
    uint8_t *values;   // [limit][bytes of the watched registers]
    const uint32_t *watched;
    uint64_t n_watched;
    Event *events;
    uint64_t max_events;
    // Results. `idle` and `in_prf` carry over from call to call.
    uint64_t cycles, n_events, idle, in_prf;
};

constexpr uint32_t kLastNamedProbe = 2, kWotsPrf = 5;

struct Soc : Machine {
    Soc() : all(select(nullptr, 0)) {}

    std::vector<const Register *> select(const uint32_t *group_of, uint32_t group) {
        std::vector<const Register *> chosen;
        for (size_t i = 0; i < registers.size(); i++)
            if (!group_of || group_of[i] == group)
                chosen.push_back(&registers[i]);
        return chosen;
    }

    Event event(uint64_t cycle) {
        Event e = {cycle, root.probe_begin_o, root.probe_value_o, {}, 0};
        if (e.begins && e.probe > kLastNamedProbe)
            for (uint32_t i = 0; i < sizeof e.adrs; i++)
                reinterpret_cast<uint8_t *>(e.adrs)[i] = ram((e.probe + i) % ram_bytes());
        else if (e.begins && !e.probe)
            std::memcpy(e.adrs, &root.probe_adrs_o[0], sizeof e.adrs);
        return e;
    }

    void record(Run &run, uint64_t cycle, uint8_t *&values) {
        if (run.toggles)
            for (uint32_t group = 0; group < run.n_groups; group++)
                run.toggles[cycle * run.n_groups + group] = uint16_t(groups[group].count());
        for (uint64_t i = 0; i < run.n_watched; i++) {
            const Register &reg = registers[run.watched[i]];
            values = std::copy_n(reg.data, reg.bytes(), values);
        }
    }

    Stop run(Run &run) {
        bool total = run.toggles && !run.n_groups, detailed = run.n_groups || run.n_watched;
        uint8_t *values = run.values;
        if (total)
            all.count();
        for (uint32_t group = 0; group < run.n_groups; group++)
            groups[group].count();
        root.start_i = run.start;
        run.n_events = 0;
        for (run.cycles = 0; run.cycles < run.limit;) {
            bool prf_ends = false;
            if (root.probe_begin_o | root.probe_end_o) {
                Event e = event(run.cycles);
                if (run.events && run.n_events == run.max_events)
                    return kEventsFull;
                if (run.events)
                    run.events[run.n_events++] = e;
                prf_ends = run.in_prf && !e.begins;
                run.in_prf = e.begins && e.adrs[3] >= kWotsPrf;
                run.idle = 0;
            }
            if (run.pc)
                run.pc[run.cycles] = root.probe_pc_o;
            tick();
            root.start_i = 0;
            if (total)
                run.toggles[run.cycles] = uint16_t(all.count());
            if (detailed)
                record(run, run.cycles, values);
            run.cycles++;
            if (root.halt_o)
                return kHalted;
            if (run.until_done && !root.busy_o)
                return kDone;
            if (prf_ends && run.until_prf)
                return kCallEnded;
            if (++run.idle == run.patience)
                return kHung;
        }
        return kLimit;
    }

    ToggleCounter all;
    std::vector<ToggleCounter> groups;
};

} // namespace

EXPORT Soc *soc_new() {
    return new Soc;
}
EXPORT void soc_free(Soc *soc) {
    delete soc;
}
EXPORT int32_t soc_run(Soc *soc, Run *run) {
    return soc->run(*run);
}
EXPORT uint32_t soc_halt(Soc *soc) {
    return soc->root.halt_o;
}
EXPORT uint32_t soc_pc(Soc *soc) {
    return soc->root.probe_pc_o;
}

EXPORT void soc_reset(Soc *soc) {
    soc->root.rst_ni = 0;
    for (int cycle = 0; cycle < 4; cycle++)
        soc->tick();
    soc->root.rst_ni = 1;
}

EXPORT uint32_t soc_ram_bytes(Soc *soc) {
    return soc->ram_bytes();
}

EXPORT void soc_write(Soc *soc, uint32_t address, const uint8_t *bytes, uint32_t count) {
    for (size_t instance = 0; instance < soc->instances(); instance++)
        for (uint32_t i = 0; i < count; i++)
            soc->ram(address + i, instance) = bytes[i];
}

EXPORT void soc_read(Soc *soc, uint32_t address, uint8_t *bytes, uint32_t count) {
    std::vector<uint32_t> addresses;
    for (uint32_t word = address & ~3u; word < address + count; word += 4)
        addresses.push_back(word);
    std::vector<uint32_t> words(addresses.size());
    soc->host_read(addresses.data(), words.data(), words.size(), [&](auto sample) {
        sample();
        soc->tick();
        return true;
    });
    std::copy_n(reinterpret_cast<uint8_t *>(words.data()) + (count ? address % 4 : 0), count, bytes);
}

EXPORT uint8_t *soc_ram_byte(Soc *soc, uint32_t address, uint32_t instance) {
    return &soc->ram(address, instance);
}

EXPORT Ending soc_trial(Soc *soc, Trial *trial) {
    return TrialRunner(*soc, *trial).run([](uint64_t) { return true; });
}

EXPORT int32_t soc_dormant(Soc *soc, const Trial *trial, const Upset *flips, uint64_t n_flips, uint64_t last,
                           uint8_t *dormant) {
    find_dormant(*soc, *trial, flips, n_flips, last, dormant);
    return 0;
}

// The first `capacity` words from `address` on that differ from a snapshot's. Returns how many there are.
EXPORT uint32_t soc_changed(Soc *soc, const uint8_t *snapshot, uint32_t address, uint32_t count,
                            uint32_t *words, uint32_t capacity) {
    constexpr uint32_t kBlock = 256; // bytes, of which each bank holds half in a row
    auto same = [&](uint32_t at, uint32_t bytes) {
        ptrdiff_t shift = snapshot - reinterpret_cast<uint8_t *>(&soc->root);
        return !std::memcmp(&soc->ram(at), &soc->ram(at) + shift, bytes / 2) &&
               !std::memcmp(&soc->ram(at + 2), &soc->ram(at + 2) + shift, bytes / 2);
    };
    uint32_t found = 0;
    for (uint32_t block = address, end = address + count; block < end; block += kBlock)
        if (uint32_t bytes = std::min(kBlock, end - block); !same(block, bytes))
            for (uint32_t at = block; at < block + bytes && found < capacity; at += 4)
                if (!same(at, 4))
                    soc->host_read(&at, words + found++, 1, [](auto) { return false; });
    return found;
}

// A snapshot holds pointers into its own machine, so it fits no other.
EXPORT uint32_t soc_state_bytes(Soc *soc) {
    return sizeof soc->root;
}
EXPORT void soc_save(Soc *soc, void *to) {
    std::memcpy(to, &soc->root, sizeof soc->root);
}
EXPORT void soc_restore(Soc *soc, const void *from) {
    std::memcpy(static_cast<void *>(&soc->root), from, sizeof soc->root);
}

// Returns null after the last register. `shape` receives the entries, and the bytes and bits of each.
EXPORT const char *soc_register(Soc *soc, uint32_t index, uint8_t **data, uint32_t *shape) {
    if (index >= soc->registers.size())
        return nullptr;
    const Register &reg = soc->registers[index];
    *data = reg.data;
    shape[0] = reg.entries;
    shape[1] = reg.entry_bytes;
    shape[2] = reg.entry_bits;
    return reg.name.c_str();
}

EXPORT void soc_group(Soc *soc, const uint32_t *group_of, uint32_t n_groups) {
    soc->groups.clear();
    for (uint32_t group = 0; group < n_groups; group++)
        soc->groups.emplace_back(soc->select(group_of, group));
}

#if VM_TRACE
EXPORT uint32_t soc_dump(Soc *soc, const char *path) {
    return soc->dump_to(path);
}
#endif
