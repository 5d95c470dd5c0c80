#include "faulty_backend.h"

#include <optional>

#include "reduced_hash.h"

namespace {

enum Operation : uint32_t { kHash, kNodes, kForsLeaves, kWotsLeaf, kChains };

Memo::Key key_of(Operation operation, const slh_adrs &a, uint32_t count) {
    return {operation, count, a.layer, a.tree_high, a.tree_low, a.type, a.keypair, a.height, a.index};
}

bool is_fors(uint32_t type) {
    return type == SLH_FORS_TREE || type == SLH_FORS_ROOTS || type == SLH_FORS_PRF;
}

Site site_of(const slh_adrs &a) {
    return {a.type, a.layer, is_fors(a.type) ? 0 : a.keypair, a.height, a.index};
}

bool in_leaf(const Site &site, const slh_adrs &leaf) {
    bool wots = site.kind <= SLH_WOTS_PK || site.kind == SLH_WOTS_PRF || site.kind == kChainLoop;
    return wots && site.layer == leaf.layer && site.keypair == leaf.keypair;
}

// A skip means something different at each site, so it is left to the caller.
void corrupt_bytes(Fault &fault, uint32_t *words, uint32_t bytes) {
    auto *value = reinterpret_cast<uint8_t *>(words);
    Random random{fault.argument};
    if (fault.model == Model::kFlip) {
        fault.argument %= 8 * bytes;
        value[fault.argument / 8] ^= uint8_t(1 << fault.argument % 8);
    } else {
        for (uint32_t i = 0; i < bytes; i++)
            value[i] = fault.model == Model::kRandom ? uint8_t(random.next()) : 0;
    }
}

// A skip leaves out one increment.
uint64_t corrupt_number(Fault &fault, uint64_t value, uint32_t bits) {
    uint64_t mask = ~uint64_t(0) >> (64 - bits);
    switch (fault.model) {
    case Model::kFlip:
        return value ^ uint64_t(1) << (fault.argument %= bits);
    case Model::kRandom:
        return Random{fault.argument}.next() & mask;
    case Model::kSkip:
        return value ? value - 1 : 0;
    default:
        return 0;
    }
}

void corrupt_address(Fault &fault, slh_adrs &adrs) {
    if (fault.into == Into::kTree) {
        uint64_t tree = corrupt_number(fault, uint64_t(adrs.tree_high) << 32 | adrs.tree_low, 64);
        adrs.tree_high = uint32_t(tree >> 32), adrs.tree_low = uint32_t(tree);
        return;
    }
    uint32_t *fields[] = {nullptr,       &adrs.layer,  nullptr,    &adrs.type,
                          &adrs.keypair, &adrs.height, &adrs.index};
    uint32_t &field = *fields[uint32_t(fault.into)];
    field = uint32_t(corrupt_number(fault, field, 32));
}

Cut cut_of(const Fault &fault) {
    size_t rounds = std::min<size_t>(fault.argument & 0xff, 80), first = fault.argument >> 8 & 0xff;
    return {std::bitset<80>().set() >> (80 - rounds) << first, !(fault.argument >> 16)};
}

template <auto method, class... Arguments> void forward(slh_ctx *ctx, Arguments... arguments) {
    (static_cast<FaultyRun *>(ctx->state)->*method)(arguments...);
}

} // namespace

const Memo::Entry *Memo::wots_leaf(const slh_position &key) const {
    return find(key_of(kWotsLeaf, slh_adrs_at(&key, SLH_WOTS_HASH, key.leaf), 1));
}

const slh_backend FaultyRun::backend = {
    forward<&FaultyRun::prf_msg>,     forward<&FaultyRun::h_msg>,  [](slh_ctx *) {},
    forward<&FaultyRun::hash>,        forward<&FaultyRun::nodes>,  forward<&FaultyRun::fors_leaves>,
    forward<&FaultyRun::wots_leaves>, forward<&FaultyRun::chains>,
};

FaultyRun::FaultyRun(const Context &key, std::vector<Fault> faults)
    : ctx(key), faults(std::move(faults)), real_(key), p_(real_.params) {
    ctx.backend = &backend;
    ctx.state = this;
}

// Whether a fault may hit one of the `coming` hash calls.
template <class Test> bool FaultyRun::touched(uint64_t coming, Test names_it) const {
    return call_by_call || std::any_of(faults.begin(), faults.end(), [&](const Fault &fault) {
               return fault.call >= 0 ? uint64_t(fault.call) - clock_ < coming
                                      : fault.pass == calls.size() - 1 && names_it(fault.site);
           });
}

template <class Act> void FaultyRun::each_fault_at(const Site &site, bool is_call, Act act) {
    uint32_t pass = uint32_t(calls.size() - 1);
    for (Fault &fault : faults)
        if (fault.call >= 0 ? is_call && uint64_t(fault.call) == clock_
                            : fault.pass == pass && fault.site == site) {
            fault.hit = true, fault.pass = pass, fault.site = site;
            act(fault);
        }
}

// One call of PRF, F, H or T_l. A skipped call hands on its first input; a skipped PRF gives zero.
void FaultyRun::call(uint32_t *out, const slh_adrs &adrs, const uint32_t *in, uint32_t count) {
    slh_adrs used = adrs;
    uint32_t first[SLH_MAX_WORDS] = {};
    Words resized;
    std::optional<Cut> cut;
    if (in != real_.sk_seed)
        slh_copy(first, in, p_.words);
    each_fault_at(site_of(adrs), true, [&](Fault &fault) {
        if (fault.model == Model::kCut) {
            cut = cut_of(fault);
        } else if (fault.into == Into::kCount) { // what lies beyond the input reads as zero
            resized = Words(in, in + count * p_.words);
            count = uint32_t(corrupt_number(fault, count, 7));
            resized.resize(count * p_.words + 1);
            in = resized.data();
        } else if (fault.into != Into::kOutput) {
            corrupt_address(fault, used);
        }
    });
    if (cut)
        reduced_call(real_, slh_hash_at(&p_, &adrs), *cut, out, used, in, count);
    else
        slh_soft_call(&real_, slh_hash_at(&p_, &adrs), out, &used, in, count);
    each_fault_at(site_of(adrs), true, [&](Fault &fault) {
        if (fault.into == Into::kOutput && fault.model == Model::kSkip)
            slh_copy(out, first, p_.words);
        else if (fault.into == Into::kOutput && fault.model != Model::kCut)
            corrupt_bytes(fault, out, p_.n);
    });
    count_calls(1);
}

// These two have no address and no count, so every fault goes into their output. Skipped, they leave zero.
void FaultyRun::message_call(Kind kind, uint32_t *out, uint32_t bytes) {
    each_fault_at({kind, 0, 0, 0, 0}, true, [&](Fault &fault) {
        fault.into = Into::kOutput;
        fault.model = std::min(fault.model, Model::kSkip); // their rounds are not modelled
        corrupt_bytes(fault, out, bytes);
    });
    count_calls(1);
}

void FaultyRun::prf_msg(uint32_t *r, const uint32_t *opt_rand, slh_message *message) {
    calls.push_back(0);
    signing_ = true;
    slh_prf_msg(&real_, r, opt_rand, message);
    message_call(kPrfMsg, r, p_.n);
}

void FaultyRun::h_msg(uint32_t *digest, const uint32_t *r, slh_message *message) {
    if (!signing_) // a verification begins
        calls.push_back(0);
    signing_ = false;
    slh_h_msg(&real_, digest, r, message);
    message_call(kHMsg, digest, p_.m);
    if (real_.backend->h_msg != slh_h_msg) // SPHINCS+ 3.1: the fault hits the digest as it was hashed
        slh_host_reorder_digest(&p_, digest);
}

void FaultyRun::hash(uint32_t *out, const slh_adrs *adrs, const uint32_t *in, uint32_t count) {
    if (touched(1, [&](const Site &site) { return site == site_of(*adrs); }))
        return call(out, *adrs, in, count);
    count_calls(1);
    Memo::Key key = key_of(kHash, *adrs, count);
    if (const auto *known = recall(key); known && same(in, known->in.data(), known->in.size()))
        return slh_copy(out, known->out.data(), p_.words);
    if (recording)
        recording->add(key).in.assign(in, in + count * p_.words);
    slh_soft_tweak(&real_, out, adrs, in, count);
    if (recording)
        recording->add(key).out.assign(out, out + p_.words);
}

void FaultyRun::nodes(uint32_t *values, const slh_adrs *first, uint32_t count) {
    Memo::Key key = key_of(kNodes, *first, count);
    const auto *known = recall(key);
    size_t words = p_.words;
    bool hit = touched(count, [&](const Site &site) {
        return site.kind == first->type && site.layer == first->layer && site.height == first->height &&
               site.index - first->index < count;
    });
    if (!hit && known && same(values, known->in.data(), known->in.size())) {
        std::copy(known->out.begin(), known->out.end(), values);
    } else if (hit || known) {
        slh_adrs adrs = *first;
        for (uint32_t i = 0; i < count; i++, adrs.index++)
            if (!hit && same(values + 2 * i * words, &known->in[2 * i * words], 2 * words))
                slh_copy(values + i * words, &known->out[i * words], p_.words), count_calls(1);
            else
                call(values + i * words, adrs, values + 2 * i * words, 2);
        return;
    } else {
        if (recording)
            recording->add(key).in.assign(values, values + 2 * count * words);
        real_.backend->nodes(&real_, values, first, count);
        if (recording)
            recording->add(key).out.assign(values, values + count * words);
    }
    count_calls(count);
}

void FaultyRun::fors_leaves(uint32_t *out, const slh_adrs *first, uint32_t count, const slh_reveal *reveal) {
    if (touched(2 * count, [&](const Site &site) {
            return is_fors(site.kind) && site.height == 0 && site.index - first->index < count;
        })) {
        for (slh_adrs adrs = *first; count--; adrs.index++, out += p_.words) {
            adrs.type = SLH_FORS_PRF;
            call(out, adrs, real_.sk_seed, 1);
            if (adrs.index == reveal->leaf)
                slh_copy(reveal->out, out, p_.words);
            adrs.type = SLH_FORS_TREE;
            call(out, adrs, out, 1);
        }
        return;
    }
    count_calls(2 * count);
    Memo::Key key = key_of(kForsLeaves, *first, count);
    bool reveals = reveal->leaf - first->index < count;
    if (const auto *known = recall(key); known && (!reveals || known->in[0] == reveal->leaf)) {
        std::copy(known->out.begin(), known->out.end(), out);
        if (reveals)
            slh_copy(reveal->out, known->secrets.data(), p_.words);
        return;
    }
    real_.backend->fors_leaves(&real_, out, first, count, reveal);
    if (recording)
        recording->add(key) = {{reveal->leaf},
                               Words(out, out + count * p_.words),
                               Words(reveal->out, reveal->out + (reveals ? p_.words : 0))};
}

// After the checksum was computed, so a changed digit leaves it as it was.
void FaultyRun::corrupt_digits(uint8_t *digits, uint32_t layer) {
    uint8_t *sum = digits + p_.len - 3;
    for (uint32_t chain = 0; chain < p_.len; chain++)
        each_fault_at({kDigit, layer, 0, chain, 0}, false, [&](Fault &fault) {
            digits[chain] = uint8_t(corrupt_number(fault, digits[chain], 4));
        });
    each_fault_at({kChecksum, layer, 0, 0, 0}, false, [&](Fault &fault) {
        uint64_t value = corrupt_number(fault, uint64_t(sum[0] << 8 | sum[1] << 4 | sum[2]), 12);
        sum[0] = uint8_t(value >> 8), sum[1] = value >> 4 & 15, sum[2] = value & 15;
    });
}

uint32_t FaultyRun::chain_steps(const slh_adrs &adrs) {
    uint32_t steps = kLastStep;
    each_fault_at({kChainLoop, adrs.layer, adrs.keypair, adrs.height, 0}, false,
                  [&](Fault &fault) { steps = uint32_t(corrupt_number(fault, steps, 4)); });
    return steps;
}

// Leaves all SLH_W values of the chain in `values`. A chain that stops early keeps its last value.
void FaultyRun::chain(uint32_t *values, slh_adrs adrs) {
    uint32_t steps = chain_steps(adrs);
    adrs.type = SLH_WOTS_PRF;
    call(values, adrs, real_.sk_seed, 1);
    for (adrs.type = SLH_WOTS_HASH; adrs.index < kLastStep; adrs.index++, values += p_.words)
        if (adrs.index < steps)
            call(values + p_.words, adrs, values, 1);
        else
            slh_copy(values + p_.words, values, p_.words), count_calls(1);
}

// The memo's entry for a leaf has its chain ends as input. The signing leaf's also has every chain value.
void FaultyRun::record_wots_leaf(slh_adrs adrs, bool signs) {
    Memo::Entry &entry = recording->add(key_of(kWotsLeaf, adrs, 1));
    entry = {Words(p_.len * p_.words), Words(p_.words), {}};
    for (uint32_t step = signs ? 0 : kLastStep; step < SLH_W; step++) {
        std::vector<uint8_t> digits(p_.len, uint8_t(step));
        slh_reveal reveal = {adrs.keypair, digits.data(), entry.in.data()};
        real_.backend->wots_leaves(&real_, entry.out.data(), &adrs, 1, &reveal);
        if (signs)
            entry.secrets.insert(entry.secrets.end(), entry.in.begin(), entry.in.end());
    }
}

// One leaf, from the memo as far as `known` and the faults allow. Its key signs if there is a `reveal`.
void FaultyRun::wots_leaf(uint32_t *out, slh_adrs adrs, const Memo::Entry *known, const slh_reveal *reveal) {
    uint32_t ends[SLH_MAX_LEN * SLH_MAX_WORDS], values[SLH_W * SLH_MAX_WORDS], words = p_.words;
    for (; adrs.height < p_.len; adrs.height++) {
        uint32_t at = adrs.height * words, digit = reveal ? reveal->digits[adrs.height] : 0;
        if (known &&
            !touched(SLH_W, [&](const Site &s) { return in_leaf(s, adrs) && s.height == adrs.height; })) {
            count_calls(SLH_W);
            slh_copy(ends + at, &known->in[at], words);
            if (reveal)
                slh_copy(reveal->out + at, &known->secrets[digit * p_.len * words + at], words);
        } else {
            chain(values, adrs);
            slh_copy(ends + at, values + kLastStep * words, words);
            if (reveal)
                slh_copy(reveal->out + at, values + digit * words, words);
        }
    }
    adrs.type = SLH_WOTS_PK, adrs.height = 0;
    if (known && same(ends, known->in.data(), known->in.size()) &&
        !touched(1, [&](const Site &site) { return site == site_of(adrs); }))
        slh_copy(out, known->out.data(), words), count_calls(1);
    else
        call(out, adrs, ends, p_.len);
}

void FaultyRun::wots_leaves(uint32_t *out, const slh_adrs *first, uint32_t count, const slh_reveal *given) {
    uint32_t leaf_calls = p_.len * SLH_W + 1;
    uint8_t digits[SLH_MAX_LEN];
    std::copy_n(given->digits, p_.len, digits);
    if (given->leaf - first->keypair < count)
        corrupt_digits(digits, first->layer);
    slh_reveal reveal = {given->leaf, digits, given->out};

    // Leaves that need neither the memo nor single calls wait, so that they fill the vector lanes.
    slh_adrs adrs = *first, waiting = *first;
    auto compute_waiting = [&] {
        if (waiting.keypair < adrs.keypair)
            real_.backend->wots_leaves(&real_, out + (waiting.keypair - first->keypair) * p_.words, &waiting,
                                       adrs.keypair - waiting.keypair, &reveal);
        waiting.keypair = adrs.keypair + 1;
    };
    for (uint32_t *key = out; count--; adrs.keypair++, key += p_.words) {
        bool signs = adrs.keypair == reveal.leaf;
        if (recording && !recall(key_of(kWotsLeaf, adrs, 1)))
            record_wots_leaf(adrs, signs);
        const auto *known = recall(key_of(kWotsLeaf, adrs, 1));
        if (known && signs && known->secrets.empty())
            known = nullptr;
        if (touched(leaf_calls, [&](const Site &site) { return in_leaf(site, adrs); }) || (known && signs)) {
            wots_leaf(key, adrs, known, signs ? &reveal : nullptr);
        } else {
            count_calls(leaf_calls);
            if (!known)
                continue;
            slh_copy(key, known->out.data(), p_.words);
        }
        compute_waiting();
    }
    compute_waiting();
}

void FaultyRun::chains(uint32_t *ends, const slh_adrs *first, const uint32_t *sig, const uint8_t *digits) {
    uint32_t steps = 0, words = p_.len * p_.words;
    for (uint32_t chain = 0; chain < p_.len; chain++)
        steps += kLastStep - digits[chain];
    if (touched(steps, [&](const Site &site) {
            return site.kind == SLH_WOTS_HASH && site.layer == first->layer && site.keypair == first->keypair;
        })) {
        slh_copy(ends, sig, words);
        for (slh_adrs adrs = *first; adrs.height < p_.len; adrs.height++, ends += p_.words)
            for (adrs.index = digits[adrs.height]; adrs.index < kLastStep; adrs.index++)
                call(ends, adrs, ends, 1);
        return;
    }
    count_calls(steps);
    Memo::Key key = key_of(kChains, *first, 1);
    Words in(sig, sig + words);
    in.insert(in.end(), digits, digits + p_.len);
    if (const auto *known = recall(key); known && in == known->in)
        return slh_copy(ends, known->out.data(), words);
    real_.backend->chains(&real_, ends, first, sig, digits);
    if (recording)
        recording->add(key) = {in, Words(ends, ends + words), {}};
}
