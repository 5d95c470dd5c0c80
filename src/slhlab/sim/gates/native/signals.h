// The signals of one cycle, as algebra over its sources. What all traces agree on is folded away.
#pragma once

#include "circuit.h"

#include <memory>

// The first blocks of traces only guide the analysis, and tests are made on the others. Block 1 has the masks
// of block 0 and random secrets, and the other guides have the fixed secret.
constexpr int kGuides = 5;
constexpr int kFixedGuides[] = {0, 2, 3, 4};

struct Signal;
using Signals = std::vector<const Signal *>;

// linear ^ f(inputs), where all of these are sums of sources. `linear` may be missing.
struct Form {
    const Signal *linear = nullptr;
    Signals inputs;
    bool too_many = false;

    bool is_linear() const { return inputs.empty() && !too_many; }
};

struct Literal {
    const Signal *signal = nullptr; // or else a constant
    bool flipped = false;
};

struct Signal {
    u64 hash; // the same for its inverse
    Form form;
    const Signal *origin = nullptr; // what a register took over from the frame before
    int age = 0;                    // the frames before its own
    bool is_source = false, is_sum = false, is_balanced, follows_the_secret;
    Bits guides[kGuides];
    Literal a, b, s;
    u32 net = 0;
    mutable const Vec *traces = nullptr;
    mutable std::unique_ptr<Vec[]> owned;
    mutable std::unique_ptr<Form> lifted;

    // With its first fixed trace made 0, so that a relation has no constant term.
    Bits guide(int block) const { return guides[block] ^ all(guides[0][0] & 1); }

    // In all blocks.
    const Vec *all_traces(int n_blocks) const {
        if (traces)
            return traces;
        auto of = [&](Literal input) { return input.signal ? input.signal->all_traces(n_blocks) : nullptr; };
        const Vec *at_a = of(a), *at_b = of(b), *at_s = of(s);
        owned.reset(new Vec[n_blocks]);
        for (int i = 0; i < n_blocks; i++)
            owned[i].bits = choose(at_s[i].bits, (at_b ? at_b[i].bits : Bits{}) ^ all(b.flipped),
                                   (at_a ? at_a[i].bits : Bits{}) ^ all(a.flipped));
        return traces = owned.get();
    }
};

class Frame {
  public:
    std::vector<Literal> nets;
    std::vector<u8> is_new; // whether a net, or else a source that reaches it, differs from the frame before
    const int64_t cycle;
    const int age;

    // `sources` is [source][block], and outlives the frame.
    Frame(const Circuit &circuit, const Vec *sources, int n_blocks, int64_t number, int count,
          const Frame *before)
        : nets(circuit.n_nets), is_new(circuit.n_nets), cycle(number), age(count) {
        const bool follows = before && before->cycle == cycle - 1;
        for (u32 net = 0; net < circuit.n_sources; net++) {
            const Vec *own = sources + size_t(net) * n_blocks;
            const Bits first = all(own->bits[0] & 1);
            if (std::none_of(own, own + n_blocks, [&](const Vec &v) { return any(v.bits ^ first); })) {
                nets[net].flipped = first[0];
                continue;
            }
            Signal &signal = fresh();
            for (int i = 0; i < kGuides; i++)
                signal.guides[i] = own[i].bits;
            signal.is_source = signal.is_sum = true, signal.traces = own, signal.form.linear = &signal;
            nets[net].signal = finish(signal, net);
            const Signal *old = before ? before->nets[net].signal : nullptr;
            is_new[net] = !old || old->hash != signal.hash;
            if (follows && net - 2 < circuit.storage.size())
                if (const Signal *d = before->nets[circuit.storage[net - 2].d].signal;
                    d && d->hash == signal.hash)
                    signal.origin = d;
        }
        for (u32 net = circuit.n_sources; net < circuit.n_nets; net++) {
            const Gate &gate = circuit.gates[net - circuit.n_sources];
            Literal a = nets[gate.a], b = nets[gate.b];
            a.flipped ^= gate.flip_a & 1, b.flipped ^= gate.flip_b & 1;
            nets[net] = select(nets[gate.s], a, b, net);
            is_new[net] = is_new[gate.a] | is_new[gate.b] | is_new[gate.s];
        }
    }

    // A sum of this frame's sources, in terms of those of the frame before. New signals go into `scratch`.
    static const Form &lift(const Signal *sum, Frame &scratch) {
        if (sum->is_source)
            return sum->origin ? sum->origin->form : sum->form;
        if (!sum->lifted)
            sum->lifted = std::make_unique<Form>(
                scratch.added(lift(sum->s.signal, scratch), lift(sum->a.signal, scratch)));
        return *sum->lifted;
    }

    // Either may be missing, and so may the answer.
    const Signal *sum(const Signal *x, const Signal *y) {
        if (!x || !y || x->hash == y->hash)
            return !x ? y : !y ? x : nullptr;
        Signal &signal = make(x, {y, false}, {y, true}, 0);
        signal.is_sum = true, signal.age = std::max(x->age, y->age);
        return signal.form.linear = &signal;
    }

  private:
    static constexpr size_t kMostInputs = 96;

    Signal &fresh() {
        if (signals_.empty() || signals_.back().size() == signals_.back().capacity())
            signals_.emplace_back().reserve(signals_.size() < 8 ? 16 : 1024);
        return signals_.back().emplace_back();
    }

    const Signal *finish(Signal &signal, u32 net) {
        signal.net = net, signal.age = age, signal.hash = 0;
        signal.follows_the_secret = any(signal.guides[0] ^ signal.guides[1]);
        const int ones = total(ones_by_word(signal.guides[0]) + ones_by_word(signal.guides[2]));
        signal.is_balanced = std::abs(ones - kLanes) < 96; // six standard deviations
        for (int block = 0; block < kGuides; block++) {
            const Bits bits = signal.guide(block);
            for (int word = 0; word < 8; word++)
                signal.hash = (signal.hash ^ signal.hash >> 29 ^ bits[word]) * 0xbf58476d1ce4e5b9;
        }
        return &signal;
    }

    Signal &make(const Signal *s, Literal a, Literal b, u32 net) {
        Signal &signal = fresh();
        signal.s = {s, false}, signal.a = a, signal.b = b;
        for (int i = 0; i < kGuides; i++)
            signal.guides[i] =
                choose(s->guides[i], (b.signal ? b.signal->guides[i] : Bits{}) ^ all(b.flipped),
                       (a.signal ? a.signal->guides[i] : Bits{}) ^ all(a.flipped));
        finish(signal, net);
        return signal;
    }

    static void need(Form &form, const Signals &more) {
        for (const Signal *input : more)
            if (input && std::none_of(form.inputs.begin(), form.inputs.end(),
                                      [&](const Signal *known) { return known->hash == input->hash; }))
                form.inputs.push_back(input);
        if ((form.too_many |= form.inputs.size() > kMostInputs))
            form.inputs.clear();
    }

    Form added(const Form &x, const Form &y) {
        Form form = {sum(x.linear, y.linear), x.inputs, x.too_many || y.too_many};
        need(form, y.inputs);
        return form;
    }

    // A netlist may spell an XOR with NANDs.
    void recognise_a_sum(Signal &signal) {
        const Signals &inputs = signal.form.inputs;
        for (u32 subset = 1; inputs.size() <= 3 && subset < 1u << inputs.size(); subset++) {
            bool same = true;
            for (int block = 0; same && block < kGuides; block++) {
                Bits rest = signal.guide(block);
                for (size_t i = 0; i < inputs.size(); i++)
                    rest ^= inputs[i]->guide(block) & all(subset >> i & 1);
                same = !any(rest);
            }
            if (same) {
                const Signal *found = nullptr;
                for (size_t i = 0; i < inputs.size(); i++)
                    found = subset >> i & 1 ? sum(found, inputs[i]) : found;
                signal.form = {found, {}, false};
                return;
            }
        }
    }

    Literal select(Literal s, Literal a, Literal b, u32 net) {
        if (s.flipped)
            std::swap(a, b);
        if (!s.signal)
            return a;
        if (a.signal == s.signal)
            a = {nullptr, a.flipped};
        if (b.signal == s.signal)
            b = {nullptr, !b.flipped};
        if (a.signal == b.signal && (a.flipped == b.flipped || !a.signal))
            return a.flipped == b.flipped ? a : Literal{s.signal, a.flipped};
        Signal &signal = make(s.signal, a, b, net);
        if (!signal.hash) // no guide sees it move
            return {nullptr, bool(signal.guides[0][0] & 1)};
        if (a.signal != b.signal) {
            for (const Signal *input : {s.signal, a.signal, b.signal})
                if (input) {
                    signal.form.too_many |= input->form.too_many;
                    need(signal.form, input->form.inputs), need(signal.form, {input->form.linear});
                }
            recognise_a_sum(signal);
        } else if (s.signal->is_sum && a.signal->is_sum) {
            signal.is_sum = true, signal.form.linear = &signal;
        } else {
            signal.form = added(s.signal->form, a.signal->form);
        }
        return {&signal, false};
    }

    std::vector<std::vector<Signal>> signals_;
};
