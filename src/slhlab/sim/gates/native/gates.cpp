// The C interface that engine.py and prober.py load.
#include "machine_calls.h"
#include "prober.h"

#include <sstream>
#include <utility>

// It takes over what the machine's last run has published.
EXPORT Prober *gates_prober(Machine *machine, const u32 *nets, int64_t glitches, int64_t transitions,
                            int64_t order, int64_t half, int64_t table_bits, const double *threshold) {
    auto *prober = new Prober(machine->circuit, machine->phases, Lists{nets}.list(), glitches, transitions,
                              order, half, table_bits, *threshold);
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
