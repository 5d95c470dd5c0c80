// slhlab.faults._inject. The Python side checks arguments and words the errors; the checks here only keep
// memory safe.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "grader.h"
#include "seed_solvers.h"
#include "signer.h"

namespace py = pybind11;

namespace {

Words words_of(const py::bytes &given, size_t expected) {
    std::string_view bytes = given;
    if (bytes.size() != expected)
        throw py::value_error("a value has the wrong length");
    Words words(expected / 4);
    std::memcpy(words.data(), bytes.data(), expected);
    return words;
}

template <class Item> py::bytes bytes_of(const Item *items, size_t count) {
    return py::bytes(reinterpret_cast<const char *>(items), count * sizeof(Item));
}

slh_params params_of(const py::object &params) {
    auto field = [&](const char *name) { return params.attr(name).cast<uint32_t>(); };
    slh_params p = {
        field("family"), field("n"), field("h"), field("d"), field("a"), field("k"), 0, 0, 0, 0, 0};
    if (!slh_params_init(&p))
        throw py::value_error("unsupported parameter set");
    return p;
}

// From a SecretKey, or from a PublicKey with the secrets left at zero.
Context context_of(const py::object &key, const std::string &path) {
    slh_ctx ctx{};
    ctx.params = params_of(key.attr("params"));
    bool fips = key.attr("params").attr("scheme").cast<std::string>() == "fips205";
    if (!(ctx.backend = (fips ? slh_host_backend : slh_host_sphincs_backend)(path.c_str())))
        throw py::value_error("unsupported code path");
    for (auto [name, to] : {std::pair{"sk_seed", ctx.sk_seed}, std::pair{"sk_prf", ctx.sk_prf},
                            std::pair{"pk_seed", ctx.pk_seed}, std::pair{"pk_root", ctx.pk_root}})
        if (py::hasattr(key, name))
            slh_copy(to, words_of(key.attr(name), ctx.params.n).data(), ctx.params.words);
    return Context(ctx);
}

// call, pass, site, into, model, argument
using FaultTuple = std::tuple<int64_t, uint32_t, std::array<uint32_t, 5>, uint32_t, uint32_t, uint64_t>;

std::vector<Fault> faults_of(const std::vector<FaultTuple> &given) {
    std::vector<Fault> faults;
    for (const auto &[call, pass, s, into, model, argument] : given) {
        if (into > uint32_t(Into::kCount) || model > uint32_t(Model::kCut))
            throw py::value_error("unknown kind of fault");
        faults.push_back({call, pass, {s[0], s[1], s[2], s[3], s[4]}, Into(into), Model(model), argument});
    }
    return faults;
}

template <class Work> auto without_gil(Work work) {
    py::gil_scoped_release released;
    return work();
}

py::tuple to_python(const Release &release) {
    py::list hits;
    for (const Fault &f : release.faults) {
        py::object hit = py::none();
        if (const Site &s = f.site; f.hit)
            hit = py::make_tuple(-1, f.pass, py::make_tuple(s.kind, s.layer, s.keypair, s.height, s.index),
                                 uint32_t(f.into), uint32_t(f.model), f.argument);
        hits.append(hit);
    }
    py::object signature = py::none();
    if (release.signature)
        signature = bytes_of(release.signature->data(), release.signature->size());
    return py::make_tuple(signature, hits, release.calls);
}

void bind_signer(py::module_ &module) {
    py::class_<FaultySigner>(module, "Signer")
        .def(py::init([](const py::object &key, const std::string &path, uint32_t kind, uint32_t cache_size) {
            if (kind > uint32_t(Countermeasure::kBranchCache))
                throw py::value_error("unknown countermeasure");
            return new FaultySigner(context_of(key, path), Countermeasure(kind), cache_size);
        }))
        .def("record",
             [](FaultySigner &self, const std::string &message, const py::bytes &opt_rand) {
                 Words randomness = words_of(opt_rand, self.params().n);
                 return to_python(without_gil([&] { return self.record(message, randomness); }));
             })
        .def("replay",
             [](const FaultySigner &self, const std::vector<FaultTuple> &given, uint64_t chance,
                bool in_full) {
                 std::vector<Fault> faults = faults_of(given);
                 return to_python(without_gil([&] { return self.replay(faults, chance, in_full); }));
             })
        .def("query", [](FaultySigner &self, const std::string &message, const py::bytes &opt_rand,
                         const std::vector<FaultTuple> &given, uint64_t chance) {
            Words randomness = words_of(opt_rand, self.params().n);
            std::vector<Fault> faults = faults_of(given);
            return to_python(without_gil([&] { return self.query(message, randomness, faults, chance); }));
        });
}

double checked_share(const std::string &positions) {
    if (positions.size() < 4 || positions.size() > SLH_MAX_LEN ||
        std::any_of(positions.begin(), positions.end(),
                    [](uint8_t position) { return position > kLastStep; }))
        throw py::value_error("not the positions of a WOTS+ key");
    return signable_share(Positions(positions.begin(), positions.end()));
}

// Whether a signature verifies, and the tree, leaf and digits that a verifier finds in each layer.
py::tuple follow(const py::object &key, const std::string &path, const std::string &message,
                 const py::bytes &signature) {
    Context ctx = context_of(key, path);
    Grader walk(ctx, message, words_of(signature, ctx.params.sig_bytes));
    py::list keys;
    for (const Grader::Layer &layer : walk.layers)
        keys.append(py::make_tuple(tree_of(layer.at), layer.at.leaf, bytes_of(layer.digits, ctx.params.len)));
    return py::make_tuple(walk.valid, keys);
}

void bind_grader(py::module_ &module) {
    py::class_<Grader>(module, "Grader")
        .def(py::init([](const py::object &key, const std::string &path, const std::string &message,
                         const py::bytes &signature) {
            Context ctx = context_of(key, path);
            auto grader = std::make_unique<Grader>(ctx, message, words_of(signature, ctx.params.sig_bytes));
            grader->walk_chains();
            return grader;
        }))
        .def("grade", [](const Grader &self, const py::bytes &released) {
            Words signature = words_of(released, self.params().sig_bytes);
            Verdict verdict = without_gil([&] { return self.grade(signature); });
            py::list disclosures;
            for (const auto &[layer, positions] : verdict.disclosures)
                disclosures.append(py::make_tuple(layer, bytes_of(positions.data(), positions.size())));
            return py::make_tuple(verdict.verifies, disclosures);
        });
    module.def("follow", follow);
    module.def("signable_share", checked_share, py::call_guard<py::gil_scoped_release>());
}

// layer, tree, type, key pair, height, index
using AddressTuple = std::tuple<uint32_t, uint64_t, uint32_t, uint32_t, uint32_t, uint32_t>;
using OutputTuple = std::pair<AddressTuple, py::bytes>;

slh_adrs adrs_of(const AddressTuple &address) {
    auto [layer, tree, type, keypair, height, index] = address;
    slh_position at = {layer, uint32_t(tree >> 32), uint32_t(tree), keypair};
    slh_adrs adrs = slh_adrs_at(&at, type, keypair);
    adrs.height = height, adrs.index = index;
    return adrs;
}

// The PRF of one public key. Every SK.seed is an argument or a result.
struct Prf {
    Context key;
    std::string path;

    Revealed read(const OutputTuple &output) const {
        return {adrs_of(output.first), words_of(output.second, key.params.n)};
    }

    template <class Solver, class... Arguments> py::bytes solve(Solver solver, Arguments... arguments) const {
        std::string seeds;
        without_gil([&] { solver(key, arguments..., seeds); });
        return seeds;
    }

    std::vector<py::bytes> cut(const AddressTuple &address, const py::bytes &seed,
                               const std::vector<std::pair<uint64_t, bool>> &cuts) const {
        auto [adrs, in] = read({address, seed});
        std::vector<py::bytes> outputs;
        uint32_t out[SLH_MAX_WORDS];
        for (auto [rounds, adds] : cuts) {
            reduced_call(key, slh_hash_at(&key.params, &adrs), {rounds, adds}, out, adrs, in.data(), 1);
            outputs.push_back(bytes_of(out, key.params.words));
        }
        return outputs;
    }

    std::optional<py::bytes> sieve(const OutputTuple &output, std::string_view seeds, size_t stride) const {
        Revealed right = read(output);
        Context ctx(key);
        size_t n = ctx.params.n, count = seeds.size() < n || !stride ? 0 : (seeds.size() - n) / stride + 1;
        size_t found = without_gil([&] {
            return sieve_seeds(&ctx, path.c_str(), &right.adrs, right.value.data(), seeds.data(), stride,
                               count);
        });
        return found < count ? std::optional(bytes_of(&seeds[found * stride], n)) : std::nullopt;
    }
};

void bind_prf(py::module_ &module) {
    py::class_<Prf>(module, "Prf")
        .def(py::init([](const py::object &key, const std::string &path) {
            return new Prf{context_of(key, path), path};
        }))
        .def("cut", &Prf::cut)
        .def("sieve", &Prf::sieve)
        .def("solve_one_round",
             [](const Prf &self, const OutputTuple &output) {
                 return self.solve(solve_one_round, self.read(output));
             })
        .def("solve_two_rounds",
             [](const Prf &self, const std::vector<OutputTuple> &given) {
                 std::vector<Revealed> outputs;
                 for (const OutputTuple &output : given)
                     outputs.push_back(self.read(output));
                 return self.solve(solve_two_rounds, outputs);
             })
        .def("solve_sha256", [](const Prf &self, const OutputTuple &output, uint32_t rounds, bool adds) {
            return self.solve(solve_sha256, self.read(output), rounds, adds);
        });
}

py::bytes xmss_root(const py::object &key, const std::string &path, uint32_t layer, uint64_t tree) {
    Context ctx = context_of(key, path);
    uint32_t root[SLH_MAX_WORDS];
    slh_position at = {layer, uint32_t(tree >> 32), uint32_t(tree), 0};
    without_gil([&] { slh_xmss_root(&ctx, root, &at); });
    return bytes_of(root, ctx.params.words);
}

// For each position from 0 to 15, where the chains of a WOTS+ signature end if all its values stand there.
py::bytes chain_ends(const py::object &key, const std::string &path, uint32_t layer, uint64_t tree,
                     uint32_t leaf, const py::bytes &signature) {
    Context ctx = context_of(key, path);
    Words values = words_of(signature, ctx.params.len * ctx.params.n), ends(SLH_W * values.size());
    slh_position at = {layer, uint32_t(tree >> 32), uint32_t(tree), leaf};
    slh_adrs adrs = slh_adrs_at(&at, SLH_WOTS_HASH, leaf);
    for (uint8_t position = 0; position < SLH_W; position++) {
        Positions digits(SLH_MAX_LEN, position);
        ctx.backend->chains(&ctx, &ends[position * values.size()], &adrs, values.data(), digits.data());
    }
    return bytes_of(ends.data(), ends.size());
}

py::bytes sign_with_randomizer(const py::object &key, const std::string &path, const std::string &message,
                               const py::bytes &randomizer) {
    Context ctx = context_of(key, path);
    Words r = words_of(randomizer, ctx.params.n), sig(ctx.params.sig_bytes / 4);
    slh_backend backend = *ctx.backend;
    backend.prf_msg = [](slh_ctx *c, uint32_t *out, const uint32_t *given, slh_message *) {
        slh_copy(out, given, c->params.words);
    };
    ctx.backend = &backend;
    Message reader(message);
    without_gil([&] { slh_sign(&ctx, sig.data(), &reader.message, r.data()); });
    return bytes_of(sig.data(), sig.size());
}

// The key in the top layer that each of `count` hedged signatures of one message uses.
std::vector<uint32_t> top_keys(const py::object &key, const std::string &path, const std::string &message,
                               uint64_t chance, size_t count) {
    Context ctx = context_of(key, path);
    std::vector<uint32_t> leaves(count);
    Random random{chance};
    Words opt_rand(ctx.params.words);
    py::gil_scoped_release released;
    for (uint32_t &leaf : leaves) {
        std::generate(opt_rand.begin(), opt_rand.end(), [&] { return uint32_t(random.next()); });
        leaf = keys_for(ctx, message, opt_rand).back().leaf;
    }
    return leaves;
}

// For each of a sequence of top-layer keys, whether a branch cache that starts empty has to compute it.
std::vector<bool> cache_misses(const py::object &params, uint32_t slots,
                               const std::vector<uint32_t> &leaves) {
    slh_params p = params_of(params);
    BranchCache cache(p, std::max(slots, 1u));
    std::vector<bool> misses;
    for (uint32_t leaf : leaves)
        misses.push_back(cache.note({p.d - 1, 0, 0, leaf}));
    return misses;
}

} // namespace

PYBIND11_MODULE(_inject, module) {
    module.attr("SOURCES_SHA256") = SOURCES_SHA256;
    bind_signer(module);
    bind_grader(module);
    bind_prf(module);
    module.def("xmss_root", xmss_root);
    module.def("chain_ends", chain_ends);
    module.def("sign_with_randomizer", sign_with_randomizer);
    module.def("top_keys", top_keys);
    module.def("cache_misses", cache_misses);
}
