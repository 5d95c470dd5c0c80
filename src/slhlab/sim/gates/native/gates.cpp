// The C interface that proofs.py and prober.py load.
#include "machine_calls.h"
#include "prober.h"

#include <sstream>
#include <utility>

// Each of the prover's calls returns whether memory has run out.
EXPORT int gates_prover(Machine *machine, const u32 *nets, const Settings *settings, Prover **made) {
    return bool(guarded([&] {
        Lists lists = {nets};
        const Nets probed = lists.list(), ideal = lists.list();
        *made = new Prover(*machine, probed, settings->glitches, settings->transitions, ideal,
                           settings->whole_bits, settings->order == 2);
    }));
}

EXPORT void gates_prover_free(Prover *prover) {
    delete prover;
}

// Tells where the prover's frame lies, and its counts.
EXPORT void gates_prover_places(Prover *prover, void **places) {
    places[0] = prover->shadow.frame.data(), places[1] = &prover->counts;
}

EXPORT int gates_prover_write(Prover *prover, const u32 *bits, const u32 *nets, int64_t count) {
    return bool(guarded([&] {
        for (int64_t i = 0; i < count; i++)
            prover->shadow.write(nets[i], prover->shadow.driven(bits));
    }));
}

EXPORT int gates_prover_poke(Prover *prover, const u32 *bits, int64_t memory, int64_t address,
                             int64_t width) {
    return bool(guarded([&] {
        Exprs word(width);
        std::generate(word.begin(), word.end(), [&] { return prover->shadow.driven(bits); });
        prover->shadow.store(memory, address, word);
    }));
}

// If the traces are not `in_step`, the wait has ended for some of them alone.
EXPORT int gates_prover_wait(Prover *prover, const u32 *nets, int64_t count, int64_t in_step) {
    return bool(guarded([&] { prover->shadow.wait_for(Nets(nets, nets + count), in_step); }));
}

EXPORT int gates_prover_follow(Prover *prover, int64_t has_ticked, const u32 *random, int64_t n_random,
                               int64_t cycle, int64_t is_probed, int64_t is_kept) {
    return bool(guarded(
        [&] { prover->follow(has_ticked, Nets(random, random + n_random), cycle, is_probed, is_kept); }));
}

// Returns the size of the list, and copies it if there is a place.
EXPORT int gates_prover_left(Prover *prover, u32 *place) {
    std::copy_n(prover->left.begin(), place ? prover->left.size() : 0, place);
    return prover->left.size();
}

// It takes over what the machine's last run has published.
EXPORT Prober *gates_prober(Machine *machine, const u32 *nets, const Settings *settings, Prover *prover) {
    return new Prober(*machine, Lists{nets}.list(), *settings, prover);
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
                               const u32 *left, int64_t n_left) {
    if (guarded([&] { prober->take(cycle, is_probed, is_judged, cycle == 0, left, left + n_left); }))
        return "null";
    std::ostringstream out;
    auto list = [&](const auto &items, auto write) {
        const char *comma = "";
        out << '[';
        for (const auto &item : items)
            out << std::exchange(comma, ","), write(item);
        out << ']';
    };
    out << '[' << prober->leaking << ',' << prober->published << ',' << prober->n_singles << ',';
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
