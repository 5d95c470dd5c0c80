// The C interface that engine.py and prober.py load.
#include "machine.h"
#include "prober.h"

#include <sstream>
#include <utility>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

thread_local std::string answer;

// Returns nothing, or what went wrong.
template <class Work> const char *guarded(Work work) {
    try {
        work();
        return nullptr;
    } catch (const std::bad_alloc &) {
        return "it is out of memory";
    } catch (const std::exception &error) {
        return (answer = error.what()).c_str();
    }
}

// Lists of nets, each after its length.
struct Lists {
    const u32 *at;
    u32 number() { return *at++; }
    Nets list() {
        const u32 count = number();
        at += count;
        return Nets(at - count, at);
    }
};

} // namespace

EXPORT Machine *gates_new(int64_t n_sources, const u32 *gates, int64_t n_gates, const Storage *storage,
                          int64_t n_stored, const u32 *clocks) {
    auto *machine = new Machine(Circuit(n_sources, gates, n_gates, storage, n_stored));
    machine->input_clocks = Lists{clocks}.list();
    return machine;
}

EXPORT void gates_free(Machine *machine) {
    delete machine;
}

EXPORT void gates_memory(Machine *machine, const u32 *shape, const u8 *initial) {
    Lists lists = {shape};
    Memory memory = {lists.number(), lists.number(), lists.number(), {}, {}, {}};
    memory.initial.assign(initial, initial + size_t(memory.width) * memory.size);
    for (u32 left = lists.number(); left--;)
        memory.reads.push_back({lists.list(), lists.list()});
    for (u32 left = lists.number(); left--;) {
        memory.writes.push_back({lists.list(), lists.list(), lists.list(), lists.list()});
        machine->circuit.add_clock(memory.writes.back().clock[0]);
    }
    machine->circuit.memories.push_back(std::move(memory));
}

EXPORT const char *gates_power_up(Machine *machine) {
    return guarded([&] { machine->power_up(); });
}

EXPORT void gates_keep(Machine *machine) {
    machine->keep();
}

EXPORT const char *gates_start(Machine *machine, int64_t n_copies) {
    return guarded([&] { machine->start(n_copies); });
}

EXPORT void gates_write(Machine *machine, const u32 *nets, int64_t count, const u8 *rows, int64_t stride) {
    machine->write(nets, count, rows, stride);
}

EXPORT void gates_poke(Machine *machine, int64_t memory, int64_t address, const u8 *rows, int64_t stride) {
    machine->poke(memory, address, rows, stride);
}

EXPORT void gates_peek(Machine *machine, int64_t memory, int64_t first, int64_t count, u8 *rows) {
    machine->peek(memory, first, count, rows);
}

EXPORT const char *gates_read(Machine *machine, const u32 *nets, int64_t count, u8 *rows, int64_t stride,
                              int64_t with_inputs) {
    return guarded([&] { machine->read(nets, count, rows, stride, with_inputs); });
}

EXPORT const char *gates_run(Machine *machine, const Run *run) {
    return guarded([&] { machine->run(*run); });
}

// Either may be missing.
EXPORT void gates_weigh(Machine *machine, const u8 *weights, const u32 *delays) {
    machine->power.weights.assign(weights, weights + (weights ? machine->circuit.n_nets : 0));
    machine->logic.delays.assign(
        delays, delays + (delays ? machine->circuit.n_nets - machine->circuit.n_sources : 0));
}

EXPORT void gates_faults(Machine *machine, const Fault *faults, int64_t count) {
    machine->faults.assign(faults, faults + count);
}

EXPORT void gates_alarm(Machine *machine, const u32 *nets, int64_t resting) {
    machine->alarm = Lists{nets}.list(), machine->alarm_resting = resting;
}

EXPORT void gates_alarms(Machine *machine, u8 *raised, int64_t n_copies) {
    for (int64_t copy = 0; copy < n_copies; copy++)
        raised[copy] = machine->alarmed(copy);
}

EXPORT void gates_public(Machine *machine, const u32 *nets) {
    Lists lists = {nets};
    machine->forced = lists.list(), machine->public_ports = lists.list();
}

// It takes over what the machine's last run has published.
EXPORT Prober *gates_prober(Machine *machine, const u32 *nets, int64_t glitches, int64_t transitions,
                            int64_t order, int64_t half, int64_t table_bits, const double *threshold) {
    auto *prober = new Prober(machine->circuit, Lists{nets}.list(), glitches, transitions, order, half,
                              table_bits, *threshold);
    for (const auto &[net, value] : machine->published)
        prober->publish(net, value);
    return prober;
}

EXPORT void gates_prober_free(Prober *prober) {
    delete prober;
}

EXPORT Vec *gates_room(Prober *prober) {
    Vec *room = nullptr;
    guarded([&] { room = prober->room(); });
    return room;
}

// Returns JSON: the counts so far and this cycle's findings, or null if memory has run out.
EXPORT const char *gates_probe(Prober *prober, int64_t cycle, int64_t is_probed, int64_t is_judged,
                               int64_t first) {
    if (guarded([&] { prober->take(cycle, is_probed, is_judged, first); }))
        return "null";
    std::ostringstream out;
    auto list = [&](const auto &items, auto write) {
        const char *comma = "";
        out << '[';
        for (const auto &item : items)
            out << std::exchange(comma, ","), write(item);
        out << ']';
    };
    out << '[' << prober->leaking << ',' << prober->published << ',';
    list(prober->decided, [&](u64 count) { out << count; });
    out << ',';
    list(prober->findings, [&](const Finding &finding) {
        out << '[' << finding.judgement.method << ',' << finding.judgement.z_squared << ',';
        list(finding.probes, [&](Site site) { out << '[' << site.net << ',' << site.cycle << ']'; });
        out << ',';
        list(finding.judgement.witness, [&](const Signal *signal) {
            out << '[' << signal->net << ',' << prober->cycle_of(signal) << ']';
        });
        out << ']';
    });
    out << ']';
    return (answer = out.str()).c_str();
}
