// The C interface of the machine, which engine.py loads.
#pragma once

#include "machine.h"

#include <string>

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
    Memory memory = {lists.number(), lists.number(), lists.number(), lists.list(), {}, {}, {}, {}};
    for (u32 left = lists.number(); left--;) {
        const u32 address = lists.number();
        memory.cells[address] = lists.number();
    }
    memory.initial.assign(initial, initial + size_t(memory.width) * memory.size);
    for (u32 left = lists.number(); left--;)
        memory.reads.push_back({lists.list(), lists.list(), lists.number() != 0});
    for (u32 left = lists.number(); left--;) {
        memory.writes.push_back({lists.list(), lists.list(), lists.list(), lists.list()});
        machine->circuit.add_clock(memory.writes.back().clock[0]);
    }
    machine->circuit.memories.push_back(std::move(memory));
}

EXPORT void gates_hide(Machine *machine, const u32 *nets) {
    for (u32 net : Lists{nets}.list())
        machine->circuit.hidden[net] = true;
}

// Returns their number. With `pairs`, it also writes each one's memory and address.
EXPORT int gates_varied_words(Machine *machine, u32 *pairs) {
    if (pairs)
        for (const auto &[memory, address] : machine->varied_words)
            *pairs++ = memory, *pairs++ = address;
    return machine->varied_words.size();
}

EXPORT const char *gates_power_up(Machine *machine) {
    return guarded([&] { machine->power_up(); });
}

EXPORT void gates_keep(Machine *machine) {
    machine->keep();
}

EXPORT int gates_save(Machine *machine) {
    return machine->save();
}

EXPORT const char *gates_restore(Machine *machine, int64_t number) {
    return guarded([&] { machine->restore(number); });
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

EXPORT void gates_alarm(Machine *machine, const u32 *nets) {
    Lists lists = {nets};
    machine->alarms[0] = lists.list(), machine->alarms[1] = lists.list();
}

EXPORT void gates_alarms(Machine *machine, u8 *raised, int64_t n_copies) {
    for (int64_t copy = 0; copy < n_copies; copy++)
        raised[copy] = machine->alarmed(copy);
}

EXPORT void gates_public(Machine *machine, const u32 *nets) {
    Lists lists = {nets};
    machine->forced = lists.list(), machine->public_ports = lists.list();
}

// Returns the size of the list, and copies it if there is a place.
EXPORT int gates_taken(Machine *machine, int64_t *place) {
    std::copy_n(machine->taken.begin(), place ? machine->taken.size() : 0, place);
    return machine->taken.size();
}
