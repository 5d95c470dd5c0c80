// The expression of any net, from those of the sources. Only the gates that matter are looked at.
#pragma once

#include "expressions.h"

#include <functional>

// A function of up to three nets. Bit p of `table` is its value where bit i of p is leaf i.
struct Cut {
    std::array<u32, 3> leaves;
    u8 count, table;

    bool is_affine() const {
        u8 sum = -(table & 1);
        for (int i = 0; i < count; i++)
            sum ^= (table ^ table >> (1 << i)) & 1 ? kLeaves[i] : 0;
        return sum == table;
    }
    static constexpr u8 kLeaves[] = {0xaa, 0xcc, 0xf0};
};

// A netlist may spell an XOR with NANDs. For each gate that ends such a spelling, this has what it adds up.
class HiddenSums {
  public:
    std::vector<Cut> of; // `count` is 0 for all other nets

    explicit HiddenSums(const Circuit &circuit) : of(circuit.n_nets) {
        std::vector<std::vector<Cut>> cuts = {{{{}, 0, 0}}, {{{}, 0, 0xff}}};
        for (u32 net = 2; net < circuit.n_nets; net++) {
            std::vector<Cut> found;
            if (net >= circuit.n_sources) {
                const Gate &gate = circuit.gates[net - circuit.n_sources];
                found = joined(gate, cuts);
                const auto sum = std::find_if(found.begin(), found.end(), std::mem_fn(&Cut::is_affine));
                if (sum != found.end() && gate.a != gate.b && (gate.a | gate.b) > 1)
                    of[net] = *sum;
                found.resize(std::min(found.size(), kMostCuts));
            }
            found.push_back({{net}, 1, Cut::kLeaves[0]}), cuts.push_back(std::move(found));
        }
    }

  private:
    static constexpr size_t kMostCuts = 6;

    // Adds the cut's leaves to those of `all`, and gives its table over them. Returns whether they fit.
    static bool widen(Cut &all, const Cut &cut, u8 &table) {
        int places[3] = {};
        for (int i = 0; i < cut.count; i++) {
            places[i] = std::find(&all.leaves[0], &all.leaves[0] + all.count, cut.leaves[i]) - &all.leaves[0];
            if (places[i] == 3)
                return false;
            if (places[i] == all.count)
                all.leaves[all.count++] = cut.leaves[i];
        }
        table = 0;
        for (int point = 0; point < 8; point++) {
            int own = 0;
            for (int i = 0; i < cut.count; i++)
                own |= (point >> places[i] & 1) << i;
            table |= (cut.table >> own & 1) << point;
        }
        return true;
    }

    static std::vector<Cut> joined(const Gate &gate, const std::vector<std::vector<Cut>> &cuts) {
        std::vector<Cut> found;
        for (const Cut &s : cuts[gate.s])
            for (const Cut &a : cuts[gate.a])
                for (const Cut &b : cuts[gate.b]) {
                    Cut all = s;
                    u8 at_a, at_b;
                    if ((gate.a == gate.b && &a != &b) || !widen(all, a, at_a) || !widen(all, b, at_b))
                        continue;
                    all.table = (s.table & (at_b ^ gate.flip_b)) | (~s.table & (at_a ^ gate.flip_a));
                    found.push_back(all);
                }
        std::stable_sort(found.begin(), found.end(), [](auto &x, auto &y) { return x.count < y.count; });
        return found;
    }
};

class Evaluator {
  public:
    Exprs sources;
    const Vec *samples = nullptr; // of the sources, in a run with the fixed secret

    Evaluator(const Circuit &circuit, const HiddenSums &sums, Pool &pool)
        : sources(circuit.n_sources), circuit_(circuit), sums_(sums), pool_(pool) {
        forget();
    }

    // To be called when sources, samples or the pool have changed.
    void forget() { known_.clear(circuit_.n_nets), sampled_.clear(); }

    Expr operator()(u32 net) {
        if (net < circuit_.n_sources)
            return sources[net];
        if (const Expr e = known_[net]; e != Marks::kNone)
            return e;
        const Expr e = of_gate(net);
        return known_[net] = e;
    }

    // A design may check its seed. So what is stored, or is an address, counts as constant if it follows
    // seeds alone and is the same in all samples. The proof is for the seeds that fare as those do.
    Expr taken(u32 net) {
        const Expr e = (*this)(net);
        if (e < 2 || pool_[e].kinds != kSeed)
            return e;
        const Bits values = sample(net);
        return varies(values) ? e : values[0] & 1;
    }

  private:
    Expr of_gate(u32 net) {
        const Gate &gate = circuit_.gates[net - circuit_.n_sources];
        if (const Cut &cut = sums_.of[net]; cut.count) {
            Expr sum = cut.table & 1;
            for (int i = 0; i < cut.count; i++)
                if ((cut.table ^ cut.table >> (1 << i)) & 1)
                    sum = pool_.add_factored(sum, (*this)(cut.leaves[i]));
            return sum;
        }
        const Expr s = (*this)(gate.s);
        const Expr a = s == 1 ? 0 : (*this)(gate.a) ^ (gate.flip_a & 1);
        return pool_.choose(s, s == 0 ? 0 : (*this)(gate.b) ^ (gate.flip_b & 1), a);
    }

    Bits sample(u32 net) {
        if (net < circuit_.n_sources)
            return samples[net].bits;
        if (const auto found = sampled_.find(net); found != sampled_.end())
            return found->second.bits;
        const Gate &gate = circuit_.gates[net - circuit_.n_sources];
        const Bits s = sample(gate.s), a = any(~s) ? sample(gate.a) : s, b = any(s) ? sample(gate.b) : s;
        return sampled_[net].bits = gate(a, b, s);
    }

    const Circuit &circuit_;
    const HiddenSums &sums_;
    Pool &pool_;
    Marks known_;
    std::unordered_map<u32, Vec> sampled_;
};
