// Follows a machine tick by tick, with an expression in place of each value. machine.h has the same rules.
#pragma once

#include "evaluator.h"
#include "generator.h"
#include "machine.h"
#include "renewal.h"

// Why the shadow has stopped following, as in proofs.py.
enum class Halt : u32 { kNone, kWait, kAddress, kMismatch };

class Shadow {
  public:
    Pool pool;
    HiddenSums sums;
    Evaluator now, before; // `before` is the last frame
    Vecs frame;            // where the machine shows its sources
    Halt halt = Halt::kNone;
    Renewal renewal;

    // The machine starts anew, and must then run one block with the fixed secret.
    Shadow(Machine &machine, Nets ideal)
        : sums(machine.circuit), now(machine.circuit, sums, pool), before(machine.circuit, sums, pool),
          frame(machine.circuit.n_sources), machine_(machine), circuit_(machine.circuit),
          ideal_(std::move(ideal)), last_output_(ideal_.size()), n_drawn_(circuit_.n_sources) {
        Nets nets(circuit_.n_sources);
        std::iota(nets.begin(), nets.end(), 0);
        std::vector<u8> bits(nets.size() / 8 + 1);
        machine.start(1), machine.read(nets.data(), nets.size(), bits.data(), bits.size(), false);
        for (u32 net : nets)
            now.sources[net] = bits[net / 8] >> net % 8 & 1, frame[net].bits = all(now.sources[net]);
        for (u32 number = 0; number < circuit_.memories.size(); number++) {
            const Memory &memory = circuit_.memories[number];
            initial_.emplace_back(size_t(memory.size) * ((memory.width + 7) / 8)), words_.emplace_back();
            machine.peek(number, 0, memory.size, initial_.back().data());
        }
        now.samples = frame.data(), before.sources = now.sources;
    }

    // A bit that the driver makes, as driven_bits.py lists it.
    Expr driven(const u32 *&at) {
        const u32 head = *at++;
        Expr sum = head & 2 ? pool.lost(kSecret) : head & 1;
        for (u32 left = head / 4; left--; at++) {
            const auto [found, is_new] = drawn_.try_emplace(*at >> 4);
            if (is_new)
                found->second = pool.variable(*at & 7, u64(1) << 62 | *at >> 4);
            sum = pool.add(sum, found->second);
            if (*at & 8)
                drawn_.erase(found);
        }
        return sum;
    }

    void write(u32 net, Expr value) { inputs_[net] = value; }

    void store(u32 number, u32 address, const Exprs &word) {
        const auto &cells = circuit_.memories[number].cells;
        for (size_t bit = 0; cells.count(address) && bit < word.size(); bit++)
            set(cells.at(address) + bit, word[bit]);
        words_[number][address] = word;
    }

    // How long a wait takes must be the same for all secrets and masks.
    void wait_for(const Nets &nets, bool in_step) {
        now.forget();
        if (halt == Halt::kNone &&
            (!in_step || std::any_of(nets.begin(), nets.end(), [&](u32 net) { return now.taken(net) > 1; })))
            halt = Halt::kWait;
    }

    void low_phase(const Nets &random) {
        begin_phase();
        for (const auto &[net, value] : std::exchange(inputs_, {}))
            set(net, value);
        for (u32 net : random)
            set(net, fresh(net, kMask));
        now.samples = frame.data();
        end_phase(false, frame.data());
    }

    // Whatever is constant here must be so in the machine.
    void compare() {
        for (u32 net = 0; net < circuit_.n_sources; net++)
            if (now.sources[net] < 2 && any(frame[net].bits ^ all(now.sources[net])))
                halt = Halt::kMismatch;
        now.samples = frame.data(), now.forget(), before.forget();
    }

    // Returns whether the expressions have been renewed, which leaves all earlier ones without meaning.
    bool end_frame(bool may_renew) {
        const bool renews = may_renew && (needs_renewal_ || pool.words() > renewed_words_ + kMostGarbage);
        if (renews)
            renew();
        before.sources = now.sources;
        return renews;
    }

    void high_phase() {
        const Vec *after = machine_.logic.values.data();
        begin_phase(), end_phase(true, after);
        bool has_changed = false;
        for (u32 net : machine_.forced)
            if (!varies(after[net].bits))
                has_changed |= set(net, after[net].bits[0] & 1);
        if (has_changed)
            settle(after);
    }

  private:
    static constexpr size_t kMostGarbage = 1 << 20;

    Expr fresh(u32 net, u8 kinds) { return pool.variable(kinds, u64(++n_drawn_[net]) << 32 | net); }

    bool set(u32 net, Expr value) {
        const Expr old = std::exchange(now.sources[net], value);
        if (old != value && (old | value) > 1)
            needs_renewal_ |= has_products_ || (old ^ value) == 1 ||
                              (value / 2 >= renewed_sums_ && pool[value].size() > 1) || pool[value].depth;
        return old != value;
    }

    void begin_phase() {
        now.forget(), unknown_.clear();
        for (u32 clock : circuit_.clocks)
            was_high_[clock] = now(clock);
        outputs_before_ = picked(now.sources, ideal_);
    }

    void end_phase(bool clock, const Vec *after) {
        for (u32 net : machine_.input_clocks)
            set(net, clock);
        settle(after);
        if (idealise(after))
            settle(after);
    }

    // The sources that follow the secret, or share masks with any that do.
    std::vector<u8> tied_to_the_secret() {
        std::vector<u8> is_tied(circuit_.n_sources);
        if (!(kinds_of(pool, picked(now.sources, ideal_)) & (kMask | kSecret)))
            return is_tied;
        Marks marks;
        for (const Nets &group : groups_of(pool, now.sources, marks))
            if (kinds_of(pool, picked(now.sources, group)) & kSecret)
                for (u32 net : group)
                    is_tied[net] = true;
        return is_tied;
    }

    // Each new output of an ideal generator is a fresh mask, unless it is made of the secret's shares.
    bool idealise(const Vec *after) {
        if (picked(now.sources, ideal_) == outputs_before_)
            return false;
        const std::vector<u8> is_secret = tied_to_the_secret();
        Nets nets;
        std::vector<Vec> outputs;
        bool has_changed = false;
        for (size_t i = 0; i < ideal_.size(); i++) {
            const u32 net = ideal_[i];
            const Expr made = now.sources[net];
            const bool has_moved = any(std::exchange(last_output_[i], after[net]).bits ^ after[net].bits);
            if (made < 2 || made == outputs_before_[i] || is_secret[net])
                continue;
            has_changed = true;
            if (has_moved || outputs_before_[i] < 2)
                nets.push_back(net), outputs.push_back(after[net]);
            else
                set(net, outputs_before_[i]);
        }
        const Kind kind = nets.empty() ? kLost : screen_(outputs);
        for (u32 net : nets)
            set(net, fresh(net, kind));
        return has_changed;
    }

    void settle(const Vec *after) {
        for (int round = 0; round < 1000; round++) {
            if (now.forget(); read_memories())
                continue;
            const bool has_changed = clock_storage();
            if (now.samples = after; !has_changed)
                return;
        }
        halt = Halt::kMismatch;
    }

    // Returns whether the address is known. It may lie outside of the memory.
    bool address_of(const Memory &memory, const Nets &nets, u32 &address) {
        address = -memory.offset;
        for (size_t bit = 0; bit < nets.size(); bit++)
            if (const Expr value = now.taken(nets[bit]); value < 2)
                address += value << bit;
            else
                return false;
        return true;
    }

    Exprs word_at(u32 number, u32 address) const {
        if (const auto found = words_[number].find(address); found != words_[number].end())
            return found->second;
        const Memory &memory = circuit_.memories[number];
        Exprs word(memory.width);
        for (size_t bit = 0; address < memory.size && bit < word.size(); bit++)
            word[bit] = initial_[number][address * ((word.size() + 7) / 8) + bit / 8] >> bit % 8 & 1;
        return word;
    }

    bool read_memories() {
        std::vector<std::pair<u32, Expr>> updates;
        for (u32 number = 0; number < circuit_.memories.size(); number++)
            for (const Memory::Read &port : circuit_.memories[number].reads) {
                u32 address;
                const bool is_known = address_of(circuit_.memories[number], port.address, address);
                const Exprs word = word_at(number, address);
                for (size_t bit = 0; bit < word.size(); bit++)
                    updates.push_back({port.data[bit], is_known ? word[bit] : unknown(port.data[bit])});
            }
        return apply(updates);
    }

    Expr unknown(u32 net) { return unknown_.count(net) ? unknown_[net] : unknown_[net] = pool.lost(kSecret); }

    Expr rising(u32 clock) { return clock > 1 ? pool.times(now(clock), was_high_[clock] ^ 1) : 0; }

    void write_memory(u32 number, const Memory::Write &port) {
        const Expr edge = rising(port.clock[0]);
        if (!edge ||
            std::none_of(port.enable.begin(), port.enable.end(), [&](u32 net) { return now.taken(net); }))
            return;
        u32 address;
        if (!address_of(circuit_.memories[number], port.address, address))
            return void(halt = Halt::kAddress);
        if (address >= circuit_.memories[number].size)
            return;
        Exprs word = word_at(number, address);
        for (size_t bit = 0; bit < word.size(); bit++)
            word[bit] = pool.choose(pool.times(edge, now.taken(port.enable[bit])), now.taken(port.data[bit]),
                                    word[bit]);
        store(number, address, word), has_written_ = true;
    }

    bool clock_storage() {
        for (u32 number = 0; number < circuit_.memories.size(); number++)
            for (const Memory::Write &port : circuit_.memories[number].writes)
                write_memory(number, port);
        std::vector<std::pair<u32, Expr>> updates;
        for (const Circuit::Bank &bank : circuit_.banks) {
            const Expr edge = rising(bank.clock), load = now(bank.load);
            for (u32 i = bank.first; (edge || load) && i < bank.first + bank.count; i++) {
                const Storage &bit = circuit_.storage[i];
                updates.push_back({2 + i, load > 1 ? unknown(2 + i)
                                          : load   ? now(bit.value)
                                                 : pool.choose(edge, now.taken(bit.d), now.sources[2 + i])});
            }
        }
        for (u32 clock : circuit_.clocks)
            was_high_[clock] = now(clock);
        return apply(updates) | std::exchange(has_written_, false);
    }

    bool apply(const std::vector<std::pair<u32, Expr>> &updates) {
        bool has_changed = false;
        for (const auto &[net, value] : updates)
            has_changed |= set(net, value);
        return has_changed;
    }

    // All expressions that have a future.
    template <class Visit> void roots(Visit visit) {
        std::for_each(now.sources.begin(), now.sources.end(), visit);
        for (auto &memory : words_)
            for (auto &[address, word] : memory)
                std::for_each(word.begin(), word.end(), visit);
        for (auto *each : {&inputs_, &drawn_})
            for (auto &[key, value] : *each)
                visit(value);
    }

    void renew() {
        Exprs rows;
        roots([&](Expr e) { rows.push_back(e); });
        std::vector<u8> is_held(rows.size(), true);
        for (u32 net = 0; net < circuit_.n_sources; net++)
            is_held[net] = now.sources[net] == before.sources[net];
        renewal(pool, rows, is_held);
        const Expr *next = rows.data();
        roots([&](Expr &e) { e = *next++; });
        std::fill(n_drawn_.begin(), n_drawn_.end(), 0);
        renewed_sums_ = pool.n_sums(), renewed_words_ = pool.words();
        has_products_ = depth_of(pool, rows), needs_renewal_ = false;
    }

    Machine &machine_;
    const Circuit &circuit_;
    Nets ideal_;
    std::vector<Vec> last_output_;
    Exprs outputs_before_;
    GeneratorScreen screen_;
    Nets n_drawn_;
    std::map<u32, Expr> inputs_, drawn_; // for the next falling edge, and the driver's variables
    std::unordered_map<u32, Expr> was_high_, unknown_;
    std::vector<std::vector<u8>> initial_;
    std::vector<std::map<u32, Exprs>> words_;
    size_t renewed_sums_ = 0, renewed_words_ = 0;
    bool needs_renewal_ = false, has_products_ = false, has_written_ = false;
};
