// One mailbox command with faults in flip-flops or RAM. faults/upsets.py mirrors the structures.
//
// A trial starts from a snapshot of the undisturbed run, and ends early if it comes back to that run's state.
#pragma once

#include "machine.h"

// Before the clock edge of `cycle`, the bytes at `data` become (bytes & keep) ^ toggle.
struct Upset {
    uint64_t cycle;
    uint8_t *data;
    const uint8_t *only_if; // if not null, the upset waits for a cycle in which this byte is set
    uint32_t bytes, keep, toggle;
    uint32_t stuck; // it is repeated in every later cycle
};

enum class Ending : int32_t { kAnswered, kHalted, kHung, kRejoined, kPaused };

struct Trial {
    const uint8_t *const *snapshots; // the first is where the trial starts
    const uint64_t *snapshot_cycles;
    uint64_t n_snapshots;
    const Upset *upsets;
    uint64_t n_upsets;
    uint64_t limit;                 // a hang is this many cycles
    uint64_t pause_cycle, pause_pc; // to stop at, with the machine left as it is
    const uint32_t *addresses;      // the words that the host reads afterwards, however the command ended
    uint32_t *words;
    uint64_t n_words;
    // Results
    uint64_t command_cycles, cycles; // the second includes the host's reads, where they take time
};

class TrialRunner {
  public:
    TrialRunner(Machine &machine, Trial &trial) : machine_(machine), root_(machine.root), trial_(trial) {}

    // `watch` sees the state before each clock edge, and ends the trial by returning false.
    template <class Watch> Ending run(Watch watch) {
        std::memcpy(static_cast<void *>(&root_), trial_.snapshots[0], sizeof root_);
        waiting_.assign(trial_.upsets, trial_.upsets + trial_.n_upsets);
        trial_.cycles = trial_.snapshot_cycles[0];
        next_upset_ = 0;
        Ending ending = command(watch);
        trial_.command_cycles = trial_.cycles;
        if (ending == Ending::kPaused || ending == Ending::kRejoined)
            return ending;
        bool read = machine_.host_read(trial_.addresses, trial_.words, trial_.n_words, [&](auto sample) {
            return step([&](uint64_t cycle) { return sample(), watch(cycle); });
        });
        return read ? ending : Ending::kPaused;
    }

  private:
    template <class Watch> Ending command(Watch watch) {
        for (uint64_t snapshot = 1;;) {
            if (trial_.cycles == trial_.pause_cycle || root_.probe_pc_o == trial_.pause_pc)
                return Ending::kPaused;
            if (snapshot < trial_.n_snapshots && trial_.cycles == trial_.snapshot_cycles[snapshot] &&
                (snapshot++, waiting_.empty()) && machine_.matches(trial_.snapshots[snapshot - 1]))
                return Ending::kRejoined;
            root_.start_i = trial_.cycles == 0;
            bool goes_on = step(watch);
            root_.start_i = 0;
            if (!goes_on)
                return Ending::kPaused;
            if (root_.halt_o)
                return Ending::kHalted;
            if (!root_.busy_o)
                return Ending::kAnswered;
            if (trial_.cycles >= trial_.limit)
                return Ending::kHung;
        }
    }

    template <class Watch> bool step(Watch watch) {
        if (trial_.cycles >= next_upset_)
            upset();
        if (!watch(trial_.cycles))
            return false;
        machine_.tick();
        trial_.cycles++;
        return true;
    }

    void upset() {
        bool changed = false;
        next_upset_ = UINT64_MAX;
        for (auto each = waiting_.begin(); each != waiting_.end();) {
            bool due = each->cycle <= trial_.cycles && (!each->only_if || *each->only_if);
            for (uint32_t i = 0; due && i < each->bytes; i++) {
                uint8_t value = uint8_t((each->data[i] & each->keep >> 8 * i) ^ each->toggle >> 8 * i);
                changed |= value != each->data[i];
                each->data[i] = value;
            }
            if (due && !each->stuck)
                each = waiting_.erase(each);
            else
                next_upset_ = std::min(next_upset_, each++->cycle);
        }
        if (changed)
            machine_.settle();
    }

    Machine &machine_;
    Vsoc___024root &root_;
    Trial &trial_;
    std::vector<Upset> waiting_;
    uint64_t next_upset_ = 0;
};

// Finds the flips, all made in one cycle, that nothing reads or overwrites up to cycle `last`: in each cycle,
// every other flip-flop and the host's read data are as in the undisturbed run, and in the last so is the
// RAM. Such a flip has the same effect in whichever of those cycles it is made.
inline void find_dormant(Machine &machine, Trial trial, const Upset *flips, uint64_t n_flips, uint64_t last,
                         uint8_t *dormant) {
    // The state is compared in words of 8 bytes, each with a mask of the bytes that belong to it.
    auto *base = reinterpret_cast<uint8_t *>(&machine.root);
    std::vector<uint64_t> dense(sizeof machine.root / 8);
    auto *covered = reinterpret_cast<uint8_t *>(dense.data());
    for (const Register &reg : machine.registers)
        std::fill_n(covered + (reg.data - base), reg.bytes(), 0xff);
    std::fill_n(covered + (reinterpret_cast<uint8_t *>(&machine.root.host_rdata_o) - base), 4, 0xff);
    std::vector<std::pair<size_t, uint64_t>> masks;
    for (size_t word = 0; word < dense.size(); word++)
        if (dense[word])
            masks.emplace_back(8 * word, dense[word]);
    auto load = [&](size_t offset) {
        uint64_t word;
        std::memcpy(&word, base + offset, sizeof word);
        return word;
    };

    uint64_t first = flips[0].cycle;
    std::vector<uint64_t> history;
    std::vector<uint8_t> end_state;
    trial.n_snapshots = 1, trial.n_upsets = 0;
    TrialRunner runner(machine, trial);
    runner.run([&](uint64_t cycle) {
        for (size_t i = 0; cycle >= first && i < masks.size(); i++)
            history.push_back(load(masks[i].first));
        if (cycle == last)
            end_state.assign(base, base + sizeof machine.root);
        return cycle < last;
    });

    trial.n_upsets = 1;
    for (uint64_t flip = 0; flip < n_flips && !end_state.empty(); flip++) {
        const Upset &upset = *(trial.upsets = flips + flip);
        dormant[flip] = 0;
        runner.run([&](uint64_t cycle) {
            if (cycle < first)
                return true;
            const uint64_t *expected = &history[(cycle - first) * masks.size()];
            uint64_t difference = 0;
            *upset.data ^= uint8_t(upset.toggle);
            for (auto [offset, mask] : masks)
                difference |= (load(offset) ^ *expected++) & mask;
            dormant[flip] = cycle == last && !difference && machine.matches(end_state.data());
            *upset.data ^= uint8_t(upset.toggle);
            return cycle < last && !difference;
        });
    }
}
