#include "grader.h"

namespace {

// Hashes `node`, the leaf at adrs.index, up its authentication path.
void climb(Context &ctx, uint32_t *node, slh_adrs adrs, const uint32_t *path, uint32_t height) {
    uint32_t pair[2 * SLH_MAX_WORDS], words = ctx.params.words;
    for (adrs.height = 1; adrs.height <= height; adrs.height++, path += words) {
        slh_copy(pair + (adrs.index & 1 ? words : 0), node, words);
        slh_copy(pair + (adrs.index & 1 ? 0 : words), path, words);
        adrs.index >>= 1;
        slh_soft_tweak(&ctx, node, &adrs, pair, 2);
    }
}

// Whether `value`, taken as position `from` of a chain, leads to `known` at position `to`.
bool leads_to(Context &ctx, slh_adrs adrs, const uint32_t *value, uint32_t from, const uint32_t *known,
              uint32_t to) {
    uint32_t walked[SLH_MAX_WORDS];
    slh_copy(walked, value, ctx.params.words);
    for (adrs.index = from; adrs.index < to; adrs.index++)
        slh_soft_tweak(&ctx, walked, &adrs, walked, 1);
    return same(walked, known, ctx.params.words);
}

} // namespace

double signable_share(const Positions &positions) {
    // share[c]: that the digits so far are all allowed, and add c to the checksum.
    size_t digits = positions.size() - 3;
    std::vector<double> share(digits * kLastStep + 1), next(share.size());
    share[0] = 1;
    size_t reach = 0;
    for (size_t i = 0; i < digits; i++) {
        size_t most = kLastStep - positions[i];
        std::fill_n(next.begin(), reach + most + 1, 0.0);
        for (size_t added = 0; added <= most; added++)
            for (size_t sum = 0; sum <= reach; sum++)
                next[sum + added] += share[sum] * (1.0 / SLH_W);
        reach += most;
        share.swap(next);
    }
    double total = 0;
    for (size_t sum = 0; sum <= reach; sum++)
        if (sum >> 8 >= positions[digits] && (sum >> 4 & 15) >= positions[digits + 1] &&
            (sum & 15) >= positions[digits + 2])
            total += share[sum];
    return total;
}

Grader::Grader(const slh_ctx &public_key, std::string message, Words signature)
    : key_(public_key), message_(std::move(message)), signature_(std::move(signature)) {
    Context ctx(key_);
    const slh_params &p = ctx.params;
    Message reader(message_);
    ctx.backend->h_msg(&ctx, digest_, signature_.data(), &reader.message);
    layers.resize(p.d);
    slh_position at = layers[0].at = slh_first_position(&p, digest_);

    Words value(p.words);
    fors_roots_.resize(p.k * p.words);
    for (uint32_t tree = 0; tree < p.k; tree++)
        fors_root(ctx, &fors_roots_[tree * p.words], &signature_[(1 + tree * (1 + p.a)) * p.words], tree);
    slh_fors_public_key(&ctx, value.data(), fors_roots_.data(), &at);

    for (Layer &layer : layers) {
        const uint32_t *sig = &signature_[layer_offset(p, at.layer)];
        layer.at = at;
        layer.value = value;
        slh_wots_digits(&p, layer.digits, value.data());
        layer_root(ctx, value.data(), sig, at);
        slh_next_position(&p, &at);
    }
    valid = same(value.data(), ctx.pk_root, p.words);
}

void Grader::walk_chains() {
    Context ctx(key_);
    const slh_params &p = ctx.params;
    for (Layer &layer : layers) {
        const uint32_t *sig = &signature_[layer_offset(p, layer.at.layer)];
        layer.chains.resize(p.len * SLH_W * p.words);
        slh_adrs adrs = slh_adrs_at(&layer.at, SLH_WOTS_HASH, layer.at.leaf);
        for (; adrs.height < p.len; adrs.height++) {
            uint32_t *step = &layer.chains[(adrs.height * SLH_W + layer.digits[adrs.height]) * p.words];
            slh_copy(step, sig + adrs.height * p.words, p.words);
            for (adrs.index = layer.digits[adrs.height]; adrs.index < kLastStep;
                 adrs.index++, step += p.words)
                slh_soft_tweak(&ctx, step + p.words, &adrs, step, 1);
        }
    }
}

void Grader::fors_root(Context &ctx, uint32_t *root, const uint32_t *sig, uint32_t tree) const {
    const slh_params &p = ctx.params;
    slh_adrs adrs = slh_adrs_at(&layers[0].at, SLH_FORS_TREE, layers[0].at.leaf);
    adrs.index = (tree << p.a) + slh_fors_digit(&p, digest_, tree);
    slh_soft_tweak(&ctx, root, &adrs, sig, 1);
    climb(ctx, root, adrs, sig + p.words, p.a);
}

// Replaces the value that a layer signs by the root that its signature leads to.
void Grader::layer_root(Context &ctx, uint32_t *value, const uint32_t *sig, const slh_position &at) const {
    const slh_params &p = ctx.params;
    uint32_t ends[SLH_MAX_LEN * SLH_MAX_WORDS];
    uint8_t digits[SLH_MAX_LEN];
    slh_adrs adrs = slh_adrs_at(&at, SLH_WOTS_HASH, at.leaf);
    slh_wots_digits(&p, digits, value);
    ctx.backend->chains(&ctx, ends, &adrs, sig, digits);
    adrs.type = SLH_WOTS_PK;
    slh_soft_tweak(&ctx, value, &adrs, ends, p.len);
    adrs = slh_adrs_at(&at, SLH_TREE, 0);
    adrs.index = at.leaf;
    climb(ctx, value, adrs, sig + p.len * p.words, p.hp);
}

// Finds each value of `sig` on its chain, by hashing forward to the fault-free one. The digits that a
// verifier would use are tried first. Returns whether any value lies before the fault-free signature's.
bool Grader::locate(Context &ctx, Positions &positions, const uint32_t *sig, const Layer &layer,
                    const uint8_t *likely) const {
    const slh_params &p = ctx.params;
    slh_adrs adrs = slh_adrs_at(&layer.at, SLH_WOTS_HASH, layer.at.leaf);
    bool earlier = false;
    positions.assign(layer.digits, layer.digits + p.len);
    for (uint32_t chain = 0; chain < p.len; chain++, sig += p.words) {
        uint32_t digit = layer.digits[chain];
        const uint32_t *known = &layer.chains[(chain * SLH_W + digit) * p.words];
        bool nothing_new = std::all_of(sig, sig + p.words, [](uint32_t word) { return word == 0; });
        for (uint32_t later = 0; digit + later < SLH_W; later++)
            nothing_new |= same(sig, known + later * p.words, p.words);
        adrs.height = chain;
        for (uint32_t attempt = 0; attempt <= digit && !nothing_new; attempt++) {
            uint32_t position = attempt ? digit - attempt : likely[chain];
            if (position < digit && leads_to(ctx, adrs, sig, position, known, digit)) {
                positions[chain] = uint8_t(position);
                earlier = true;
                break;
            }
        }
    }
    return earlier;
}

// A part is followed only if its bytes or its input differ from the fault-free signature's.
Verdict Grader::grade(const Words &released) const {
    Context ctx(key_);
    const slh_params &p = ctx.params;
    auto unchanged = [&](size_t from, size_t to) {
        return same(released.data() + from, signature_.data() + from, to - from);
    };
    Verdict verdict;
    Words value = layers[0].value;
    // With another R the verifier takes another path, which is followed in full at the end.
    bool same_path = unchanged(0, p.words);
    if (same_path && !unchanged(p.words, layer_offset(p, 0))) {
        Words roots = fors_roots_;
        for (size_t tree = 0, at = p.words, size = (1 + p.a) * p.words; tree < p.k; tree++, at += size)
            if (!unchanged(at, at + size))
                fors_root(ctx, &roots[tree * p.words], &released[at], uint32_t(tree));
        slh_fors_public_key(&ctx, value.data(), roots.data(), &layers[0].at);
    }
    for (uint32_t j = 0; j < p.d; j++) {
        size_t at = layer_offset(p, j);
        // Short of a hash collision, the unchanged rest of a signature is valid for one value only.
        if (same_path && unchanged(at, released.size())) {
            verdict.verifies = value == layers[j].value;
            return verdict;
        }
        if (!unchanged(at, at + p.len * p.words)) {
            uint8_t likely[SLH_MAX_LEN];
            Positions positions;
            slh_wots_digits(&p, likely, value.data());
            if (locate(ctx, positions, &released[at], layers[j], likely))
                verdict.disclosures.push_back({j, std::move(positions)});
        }
        if (value == layers[j].value && unchanged(at, layer_offset(p, j + 1)) && j + 1 < p.d)
            value = layers[j + 1].value;
        else if (same_path)
            layer_root(ctx, value.data(), &released[at], layers[j].at);
    }
    Message reader(message_);
    verdict.verifies = same_path ? same(value.data(), ctx.pk_root, p.words)
                                 : slh_verify(&ctx, released.data(), p.sig_bytes, &reader.message);
    return verdict;
}
