// Clocks a circuit, for any number of traces. Each block of 512 keeps its sources, and they share the gates.
#pragma once

#include "logic.h"

#include <map>
#include <set>
#include <stdexcept>

struct Block {
    Vecs sources;
    std::map<u32, Vec> inputs;                        // for the next falling edge
    std::vector<std::unordered_map<u32, Vecs>> words; // of each memory, where it has been written
    Bits alarmed = {};
};

// A block whose traces are all alike, with one bit for each value.
struct Snapshot {
    std::vector<bool> sources;
    std::map<u32, bool> inputs;
    std::vector<std::unordered_map<u32, std::vector<bool>>> words;
};

struct Fault {
    u32 net, copy, model, sample; // a model is 0 for a flip, 1 for stuck at 0, and 2 for stuck at 1
};

// As in engine.py.
struct Run {
    int64_t *left, *taken; // each copy's periods
    int64_t n_ticks, sample;
    const u32 *random, *random_bits; // the nets of some entries, and the size of each
    int64_t n_random;
    u64 *streams;
    const u32 *until; // nets
    int64_t n_until;
    const u8 *wanted; // [copies][n_until]
    u32 *power;       // from this sample on, in rows of `stride`
    int64_t stride;
    double *by_net;
    const u8 *labels;
    Vec *frame;         // [source][block], just before the last rising edge
    u32 *varied;        // for each tick, before and after its rising edge
    int64_t is_overrun; // its ticks lie between two samples, just before `sample`
};

class Machine {
  public:
    Circuit circuit;
    Logic logic;
    Power power;
    Nets input_clocks;
    std::vector<Fault> faults;
    Nets alarms[2];         // the nets that raise the alarm by leaving 0, and by leaving 1
    std::vector<u8> phases; // for each source, the bits of `Phase` in any trace of the last frame
    std::set<std::pair<u32, u32>> varied_words; // memories and addresses that have differed between traces

    // Storage that takes the value of the first block in all others. Only what is the same in all of that
    // block's traces is passed on. What block 1 had there, or on a public port, is collected.
    Nets forced, public_ports;
    std::vector<std::pair<u32, Vec>> published;
    // Whenever that has followed the secret: the sample, and for each forced bit its value, or 2 if it varies
    // in the first block. 4 is added where it follows the secret.
    std::vector<int64_t> taken;

    explicit Machine(Circuit built)
        : circuit(std::move(built)), logic(circuit), phases(circuit.n_sources), was_high_(circuit.n_nets),
          was_open_(circuit.n_sources) {}

    void power_up() {
        for (u32 i = 0; i < circuit.storage.size(); i++)
            logic.set(2 + i, all(circuit.storage[i].initial));
        for (const Memory &memory : circuit.memories)
            for (const auto &[address, first] : memory.cells)
                for (u32 bit = 0; bit < memory.width; bit++)
                    logic.set(first + bit, all(memory.initial[size_t(address) * memory.width + bit]));
        for (u32 net : input_clocks)
            logic.set(net, all(true));
        blocks_.assign(1, {{}, {}, decltype(Block::words)(circuit.memories.size())});
        current_ = 0;
        resume();
        settle();
        keep();
    }

    // From now on, every start is from the state of the first block.
    void keep() { park(), powered_ = blocks_[0]; }

    void start(int64_t n_copies) {
        blocks_.assign((n_copies + kLanes - 1) / kLanes, powered_);
        n_copies_ = n_copies, current_ = -1;
        varied_words.clear(), published.clear(), taken.clear(), last_published_.clear(),
            logic.lift_overrides(), stuck_.clear();
        logic.stale.assign(logic.stale.size(), 1);
        has_begun_.clear();
    }

    // Keeps the state of the first copy, and returns its number.
    int save() {
        auto firsts = [](const Vecs &values) {
            std::vector<bool> bits;
            for (const Vec &value : values)
                bits.push_back(lane(value.bits, 0));
            return bits;
        };
        park();
        Snapshot &kept = snapshots_.emplace_back(Snapshot{firsts(blocks_[0].sources), {}, {}});
        for (const auto &[net, value] : blocks_[0].inputs)
            kept.inputs[net] = lane(value.bits, 0);
        for (const auto &words : blocks_[0].words) {
            kept.words.emplace_back();
            for (const auto &[address, word] : words)
                kept.words.back()[address] = firsts(word);
        }
        return snapshots_.size() - 1;
    }

    // Gives all copies a state that was saved.
    void restore(int number) {
        auto spread = [](const std::vector<bool> &bits) {
            Vecs values;
            for (bool bit : bits)
                values.push_back({all(bit)});
            return values;
        };
        const Snapshot &kept = snapshots_.at(number);
        Block block = {spread(kept.sources), {}, {}};
        for (const auto &[net, bit] : kept.inputs)
            block.inputs[net].bits = all(bit);
        for (const auto &words : kept.words) {
            block.words.emplace_back();
            for (const auto &[address, word] : words)
                block.words.back()[address] = spread(word);
        }
        blocks_.assign(blocks_.size(), block);
        current_ = -1;
    }

    // `rows` holds `stride` bytes for each copy, or one row for all if `stride` is 0.
    void write(const u32 *nets, u32 count, const u8 *rows, int64_t stride) {
        for (size_t block = 0; block < blocks_.size(); block++)
            sliced(block, count, rows, stride,
                   [&](u32 bit, const Bits &value) { blocks_[block].inputs[nets[bit]].bits = value; });
    }

    void poke(u32 memory, u32 address, const u8 *rows, int64_t stride) {
        park();
        for (size_t block = 0; block < blocks_.size(); block++) {
            Vecs &word = written(blocks_[block], memory, address);
            sliced(block, word.size(), rows, stride,
                   [&](u32 bit, const Bits &value) { word[bit].bits = value; });
            if (const u32 first = note_word(memory, address, word))
                std::copy(word.begin(), word.end(), &blocks_[block].sources[first]), current_ = -1;
        }
        touched_ = true;
    }

    // `rows` is [copies][count][bytes of a word], and starts as zeros.
    void peek(u32 number, u32 first, u32 count, u8 *rows) const {
        const Memory &memory = circuit.memories[number];
        const size_t bytes = (memory.width + 7) / 8;
        for (size_t block = 0; block < blocks_.size(); block++)
            for (size_t at = 0; at < count; at++) {
                const auto &words = blocks_[block].words[number];
                const auto word = words.find(first + at);
                for (u32 bit = 0; bit < memory.width; bit++) {
                    const Bits value = word == words.end()
                                           ? all(memory.initial[(first + at) * memory.width + bit])
                                           : word->second[bit].bits;
                    for (int copy = 0; any(value) && copy < copies(block); copy++)
                        rows[((block * kLanes + copy) * count + at) * bytes + bit / 8] |= lane(value, copy)
                                                                                          << bit % 8;
                }
            }
    }

    void read(const u32 *nets, u32 count, u8 *rows, int64_t stride, bool with_inputs) {
        for (size_t block = 0; block < blocks_.size(); block++) {
            const bool trial = with_inputs && !blocks_[block].inputs.empty();
            Block before;
            if (trial)
                park(), before = blocks_[block];
            enter(block);
            if (trial)
                apply_inputs(), settle();
            for (u32 first = 0; first < count; first += 64) {
                Bits words[64] = {};
                for (u32 bit = first; bit < std::min(count, first + 64); bit++)
                    words[bit - first] = logic[nets[bit]];
                transpose(words);
                for (int copy = 0; copy < copies(block); copy++) {
                    const u64 word = words[copy % 64][copy / 64];
                    std::memcpy(rows + (block * kLanes + copy) * stride + first / 8, &word,
                                std::min<int64_t>(8, stride - first / 8));
                }
            }
            if (trial)
                blocks_[block] = std::move(before), current_ = -1;
        }
    }

    bool alarmed(size_t copy) const { return lane(blocks_[copy / kLanes].alarmed, copy % kLanes); }

    void run(const Run &run) {
        history_.clear();
        if (run.frame)
            phases.assign(phases.size(), 0);
        for (size_t block = 0; block < blocks_.size(); block++) {
            enter(block);
            play(run, block);
        }
    }

  private:
    int copies(size_t block) const { return std::min<int64_t>(kLanes, n_copies_ - block * kLanes); }

    // Lanes without a copy follow the first, so that they add no work.
    size_t copy_in(size_t block, int lane) const {
        return block * kLanes + (lane < copies(block) ? lane : 0);
    }

    template <class Take> void sliced(size_t block, u32 count, const u8 *rows, int64_t stride, Take take) {
        for (u32 first = 0; first < count; first += 64) {
            Bits words[64];
            const u32 bits = std::min(64u, count - first);
            if (stride) {
                for (int i = 0; i < kLanes; i++) {
                    u64 word = 0;
                    std::memcpy(&word, rows + copy_in(block, i) * stride + first / 8, (bits + 7) / 8);
                    words[i % 64][i / 64] = word;
                }
                transpose(words);
            }
            for (u32 bit = 0; bit < bits; bit++)
                take(first + bit, stride ? words[bit] : all(rows[(first + bit) / 8] >> bit % 8 & 1));
        }
    }

    void park() {
        if (current_ >= 0)
            blocks_[current_].sources.assign(logic.values.begin(), logic.values.begin() + circuit.n_sources);
    }

    void enter(size_t block) {
        if (int64_t(block) == current_)
            return;
        park();
        current_ = block;
        for (u32 net = 2; net < circuit.n_sources; net++)
            logic.set(net, blocks_[block].sources[net].bits);
        resume();
    }

    void resume() {
        std::fill(logic.stale.begin() + circuit.n_pieces, logic.stale.end(), 1);
        logic.settle();
        for (u32 clock : circuit.clocks)
            was_high_[clock].bits = logic[clock];
        touched_ = true;
    }

    void apply_inputs() {
        for (const auto &[net, value] : blocks_[current_].inputs)
            logic.set(net, value.bits);
        blocks_[current_].inputs.clear();
    }

    Vecs &written(Block &block, u32 number, u32 address) {
        const Memory &memory = circuit.memories[number];
        Vecs &word = block.words[number][address];
        for (size_t bit = word.size(); bit < memory.width; bit++)
            word.push_back({all(memory.initial[size_t(address) * memory.width + bit])});
        return word;
    }

    // Returns the first of the word's own nets, or 0.
    u32 note_word(u32 number, u32 address, const Vecs &word) {
        if (std::any_of(word.begin(), word.end(), [](const Vec &bit) { return varies(bit.bits); }))
            varied_words.insert({number, address});
        const auto &cells = circuit.memories[number].cells;
        const auto found = cells.find(address);
        return found == cells.end() ? 0 : found->second;
    }

    // Calls `visit` for each address in the memory that some of these traces have, with those traces.
    template <class Visit> void addresses(const Memory &memory, const Nets &nets, Bits traces, Visit visit) {
        for (int first; (first = first_lane(traces)) >= 0;) {
            Bits same = traces;
            u32 address = 0;
            for (size_t bit = 0; bit < nets.size(); bit++) {
                const bool set = lane(logic[nets[bit]], first);
                address |= u32(set) << bit;
                same &= logic[nets[bit]] ^ all(!set);
            }
            if (address - memory.offset < memory.size)
                visit(address - memory.offset, same);
            traces &= ~same;
        }
    }

    bool read_memories() {
        bool changed = false;
        size_t seen = 0;
        for (u32 number = 0; number < circuit.memories.size(); number++) {
            const Memory &memory = circuit.memories[number];
            const auto &words = blocks_[current_].words[number];
            for (const Memory::Read &port : memory.reads) {
                Bits moved = all(touched_);
                read_at_.resize(std::max(read_at_.size(), seen + port.address.size()));
                for (u32 net : port.address)
                    moved |= logic[net] ^ read_at_[seen].bits, read_at_[seen++].bits = logic[net];
                if (!any(moved))
                    continue;
                data_.assign(memory.width, Vec{});
                addresses(memory, port.address, all(true), [&](u32 address, const Bits &traces) {
                    const auto word = words.find(address);
                    const u8 *initial = &memory.initial[size_t(address) * memory.width];
                    for (u32 bit = 0; bit < memory.width; bit++)
                        data_[bit].bits |=
                            traces & (word == words.end() ? all(initial[bit]) : word->second[bit].bits);
                });
                for (u32 bit = 0; bit < memory.width; bit++)
                    changed |= logic.set(port.data[bit], data_[bit].bits);
            }
        }
        touched_ = false;
        return changed;
    }

    void write_word(u32 number, const Memory::Write &port, u32 address, const Bits &traces) {
        const Nets &columns = circuit.memories[number].columns;
        Vecs &word = written(blocks_[current_], number, address);
        for (size_t bit = 0; bit < word.size(); bit++) {
            const Bits toggles = traces & logic[port.enable[bit]] & (logic[port.data[bit]] ^ word[bit].bits);
            word[bit].bits ^= toggles;
            if (logic.power && bit < columns.size())
                logic.power->add(columns[bit], toggles);
        }
        if (const u32 first = note_word(number, address, word))
            for (size_t bit = 0; bit < word.size(); bit++)
                logic.set(first + bit, word[bit].bits);
        touched_ = true;
    }

    void write_memories() {
        for (u32 number = 0; number < circuit.memories.size(); number++)
            for (const Memory::Write &port : circuit.memories[number].writes) {
                Bits enabled = {};
                for (u32 net : port.enable)
                    enabled |= logic[net];
                addresses(
                    circuit.memories[number], port.address, enabled & rising(port.clock[0]),
                    [&](u32 address, const Bits &traces) { write_word(number, port, address, traces); });
            }
    }

    Bits rising(u32 clock) const { return clock > 1 ? logic[clock] & ~was_high_[clock].bits : Bits{}; }

    // All storage takes what was before it, at once. Returns whether that changes anything.
    bool store() {
        write_memories();
        updates_.clear();
        for (size_t number = 0; number < circuit.banks.size(); number++) {
            const Circuit::Bank &bank = circuit.banks[number];
            u8 &stale = logic.stale[circuit.n_pieces + number];
            if (!stale && !bank.load)
                continue;
            const Bits edge = stale ? rising(bank.clock) : Bits{}, load = logic[bank.load];
            if (!any(edge | load))
                continue;
            stale = any(~edge | load);
            for (u32 i = bank.first; i < bank.first + bank.count; i++) {
                const Storage &bit = circuit.storage[i];
                Bits next = choose(load, logic[bit.value], choose(edge, logic[bit.d], logic[2 + i]));
                if (!stuck_.empty())
                    if (const auto found = stuck_.find(2 + i); found != stuck_.end())
                        next = found->second(next);
                if (any(next ^ logic[2 + i]))
                    updates_.push_back({2 + i, {next}});
            }
        }
        for (u32 clock : circuit.clocks)
            was_high_[clock].bits = logic[clock];
        const bool has_glitched = logic.pass_glitches();
        for (const auto &[net, value] : updates_)
            logic.set(net, value.bits);
        return has_glitched || touched_ || !updates_.empty();
    }

    void settle() {
        for (int round = 0; round < 1000; round++) {
            logic.settle();
            if (!read_memories() && !store())
                return;
        }
        throw std::runtime_error("its latches or clocks oscillate");
    }

    void randomize(const Run &run, Bits (&streams)[64], const Bits &moving) {
        Bits moves[64];
        for (int i = 0; i < 64; i++)
            moves[i] = -(moving >> i & 1) & Bits(streams[i] != 0);
        const u32 *nets = run.random;
        for (int64_t entry = 0; entry < run.n_random; entry++)
            for (int64_t left = run.random_bits[entry]; left > 0; left -= 64) {
                Bits words[64];
                for (int i = 0; i < 64; i++) {
                    Bits z = streams[i] += moves[i] & 0x9e3779b97f4a7c15;
                    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
                    z = (z ^ z >> 27) * 0x94d049bb133111eb;
                    words[i] = z ^ z >> 31;
                }
                transpose(words);
                for (int bit = 0; bit < std::min<int64_t>(left, 64); bit++, nets++)
                    logic.set(*nets, choose(moving, words[bit], logic[*nets]));
            }
    }

    // A flip of a gate lasts up to the rising edge, and one of storage until that is next written.
    // No fault begins in a copy that rests, so that what a copy does is the same in any batch.
    void strike(const Run &run, size_t block, int64_t tick, const Bits &moving, bool before_the_edge) {
        const int64_t sample = run.is_overrun ? run.sample - 1 : run.sample + tick;
        has_begun_.resize(faults.size());
        logic.lift_overrides(), stuck_.clear();
        for (size_t i = 0; i < faults.size(); i++) {
            const Fault &fault = faults[i];
            if (fault.copy / kLanes != block || sample < fault.sample)
                continue;
            const bool flips = fault.model == 0, moves = lane(moving, fault.copy % kLanes);
            has_begun_[i] |= moves;
            if (flips ? !moves || sample > fault.sample || !before_the_edge || run.is_overrun
                      : !has_begun_[i])
                continue;
            Bits own = {};
            own[fault.copy % kLanes / 64] = u64(1) << fault.copy % 64;
            const Override change = {flips ? all(true) : ~own, fault.model == 1 ? Bits{} : own};
            if (fault.net >= circuit.n_sources) {
                logic.override(fault.net, change);
                continue;
            }
            logic.set(fault.net, change(logic[fault.net]));
            if (!flips)
                stuck_[fault.net].add(change);
        }
    }

    void publish(u32 net, const Bits &value) {
        if (Bits &last = last_published_[net].bits; varies(value) && any(last ^ value))
            published.push_back({net, {last = value}});
    }

    void force(size_t block, int64_t tick, int64_t sample) {
        std::vector<int64_t> record = {sample};
        bool follows = false;
        for (size_t i = 0; i < forced.size(); i++) {
            const Bits value = logic[forced[i]];
            const size_t at = tick * forced.size() + i;
            if (block == 0)
                history_.push_back(varies(value) ? 2 : value[0] & 1);
            else if (at < history_.size() && history_[at] < 2)
                logic.set(forced[i], all(history_[at]));
            if (block == 1 && at < history_.size() && history_[at] < 2)
                publish(circuit.storage[forced[i] - 2].d, value), follows |= varies(value);
            if (block == 1 && at < history_.size())
                record.push_back(history_[at] + 4 * (history_[at] < 2 && varies(value)));
        }
        if (follows)
            taken.insert(taken.end(), record.begin(), record.end());
        settle();
    }

    void observe(size_t block, int64_t sample) {
        for (bool resting : {false, true})
            for (u32 net : alarms[resting])
                blocks_[block].alarmed |= (logic[net] ^ all(resting)) & all(sample >= 0);
        for (size_t i = 0; block == 1 && i < public_ports.size(); i++)
            publish(public_ports[i], logic[public_ports[i]]);
    }

    // A latch that opens shows something new, even if no value moves.
    void note_latches(Phase phase, bool is_shown) {
        for (u32 net : circuit.latches) {
            const u8 open = any(logic[circuit.storage[net - 2].load]) ? phase : 0;
            logic.varied += open && !(was_open_[net] & phase);
            was_open_[net] = (was_open_[net] & ~phase) | open;
            phases[net] |= is_shown ? open : 0;
        }
    }

    void show(const Run &run, size_t block) const {
        for (u32 net = 0; run.frame && net < circuit.n_sources; net++)
            run.frame[net * blocks_.size() + block] = logic.values[net];
    }

    // No edge follows, so the cycle has one phase.
    void show_at_rest(const Run &run, size_t block) {
        note_latches(kOpenHigh, run.frame), note_latches(kOpenLow, run.frame);
        show(run, block);
    }

    // From the inputs' change with the falling edge, up to just before the rising one.
    void low_phase(const Run &run, size_t block, int64_t tick, Bits (&streams)[64], const Bits &moving) {
        const bool is_shown = run.frame && tick == run.n_ticks - 1, is_followed = is_shown || run.varied;
        if (is_followed)
            note_latches(kOpenHigh, is_shown);
        const u32 n_kept = is_shown && !circuit.latches.empty() ? circuit.n_sources : 0;
        const Vecs high(logic.values.begin(), logic.values.begin() + n_kept);
        apply_inputs();
        if (run.n_random)
            randomize(run, streams, moving);
        for (u32 clock : input_clocks)
            logic.set(clock, ~moving);
        if (!faults.empty())
            strike(run, block, tick, moving, true);
        settle();
        observe(block, run.sample);
        if (is_followed)
            note_latches(kOpenLow, is_shown);
        for (u32 net = 0; net < n_kept; net++)
            phases[net] |= any(logic[net] ^ high[net].bits) ? kMovedLow : 0;
        if (is_shown)
            show(run, block);
    }

    template <class Value> Bits gathered(size_t block, Value value) const {
        Bits bits = {};
        for (int i = 0; i < kLanes; i++)
            bits[i / 64] |= u64(bool(value(copy_in(block, i)))) << i % 64;
        return bits;
    }

    void play(const Run &run, size_t block) {
        if (!run.n_ticks)
            return show_at_rest(run, block);
        int64_t *left = run.left + block * kLanes, *taken = run.taken + block * kLanes, tick = 0;
        Bits streams[64];
        for (int i = 0; run.n_random && i < kLanes; i++)
            streams[i % 64][i / 64] = run.streams[copy_in(block, i)];
        Vecs wanted(run.n_until);
        for (int64_t bit = 0; bit < run.n_until; bit++)
            wanted[bit].bits =
                gathered(block, [&](size_t copy) { return run.wanted[copy * run.n_until + bit]; });

        // Copies are counted off only when one of them stops.
        int64_t counted = 0, next_stop = 0;
        Bits moving = {}, met = {};
        auto count_off = [&] {
            next_stop = INT64_MAX;
            for (int i = 0; i < copies(block); i++) {
                const int64_t done = lane(moving, i) * (tick - counted);
                taken[i] += done;
                left[i] = lane(met, i) ? 0 : left[i] - done;
                next_stop = left[i] ? std::min(next_stop, tick + left[i]) : next_stop;
            }
            counted = tick, moving = gathered(block, [&](size_t copy) { return run.left[copy]; });
        };
        power.by_net = run.by_net;
        for (count_off(); tick < run.n_ticks && any(moving);) {
            logic.power = run.power || run.by_net ? &power : nullptr;
            logic.varied = 0;
            low_phase(run, block, tick, streams, moving);
            const u32 before = logic.varied;
            for (u32 clock : input_clocks)
                logic.set(clock, all(true));
            settle();
            if (!faults.empty())
                strike(run, block, tick, moving, false), settle();
            if (!forced.empty())
                force(block, tick, run.sample + tick);
            observe(block, run.sample);
            logic.power = nullptr;
            if (run.varied)
                run.varied[2 * tick] += before, run.varied[2 * tick + 1] += logic.varied - before;
            if (run.by_net) {
                auto of = [&](u8 label) {
                    return gathered(block, [&](size_t copy) { return run.labels[copy] == label; });
                };
                Bits real = {};
                for (int i = 0; i < copies(block); i++)
                    real[i / 64] |= u64(1) << i % 64;
                power.take_by_net(run.by_net, {of(0) & real, of(1) & real});
            } else if (run.power) {
                power.take(run.power + block * kLanes * run.stride + tick, run.stride, copies(block));
            }
            met = run.until ? moving : Bits{};
            for (int64_t bit = 0; bit < run.n_until; bit++)
                met &= ~(logic[run.until[bit]] ^ wanted[bit].bits);
            if (++tick == next_stop || tick == run.n_ticks || any(met))
                count_off();
        }
        if (tick < run.n_ticks)
            show_at_rest(run, block);
        for (int i = 0; run.n_random && i < copies(block); i++)
            run.streams[block * kLanes + i] = streams[i % 64][i / 64];
    }

    std::vector<Block> blocks_;
    Block powered_;
    std::vector<Snapshot> snapshots_;
    int64_t n_copies_ = 1, current_ = -1;
    Vecs was_high_, read_at_, data_;
    bool touched_ = true; // a memory has changed since it was read
    std::vector<std::pair<u32, Vec>> updates_;
    std::unordered_map<u32, Override> stuck_;
    std::unordered_map<u32, Vec> last_published_;
    std::vector<u8> history_, was_open_, has_begun_;
};
