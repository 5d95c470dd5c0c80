// slhlab.slhdsa._host: the C core on the host. host.py checks arguments and words the errors; the checks here
// only keep memory safe.
#include <pybind11/pybind11.h>

#include <cstring>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "slh_host.h"
#include "slh_message.h"

namespace py = pybind11;

namespace {

// Runs Python code from inside the C core. An exception cannot pass through C, so it is kept, the rest of the
// operation is cut short, and it is raised in place of the result.
class Callbacks {
  public:
    template <class Work> void call(Work work) {
        if (failed())
            return;
        py::gil_scoped_acquire gil;
        try {
            work();
        } catch (...) {
            failure = std::current_exception();
        }
    }

    bool failed() const { return bool(failure); }

    template <class Operation> void run(Operation operation) {
        {
            py::gil_scoped_release released;
            operation();
        }
        if (failed())
            std::rethrow_exception(failure);
    }

  private:
    std::exception_ptr failure;
};

// A context that wipes its secrets, and the stack below it, however the operation ends.
class Signer : slh_soft_state, public Callbacks {
  public:
    Signer(const py::object &params, const std::string &path) {
        bool fips = params.attr("scheme").cast<std::string>() == "fips205";
        backend = (fips ? slh_host_backend : slh_host_sphincs_backend)(path.c_str());
        auto field = [&](const char *name) { return params.attr(name).cast<uint32_t>(); };
        ctx.params = {
            field("family"), field("n"), field("h"), field("d"), field("a"), field("k"), 0, 0, 0, 0, 0};
        ctx.backend = backend;
        ctx.state = static_cast<slh_soft_state *>(this);
        if (!backend || !slh_params_init(&ctx.params))
            throw py::value_error("unsupported code path or parameter set");
    }
    Signer(const Signer &) = delete;
    ~Signer() {
        slh_wipe(&ctx, sizeof ctx);
        if (holds_secrets)
            slh_host_wipe_stack();
    }

    void load(uint32_t *to, const py::bytes &from) {
        std::string_view bytes = from;
        if (bytes.size() != ctx.params.n)
            throw py::value_error("a key field or opt_rand does not have n bytes");
        holds_secrets |= to == ctx.sk_seed;
        std::memcpy(to, bytes.data(), bytes.size());
    }

    // Tells `advance`, unless it is None, how many secret values have been derived. It may raise to stop the
    // work.
    void watch(const py::object &advance) {
        if (advance.is_none())
            return;
        report = advance;
        watched = *backend;
        watched.fors_leaves = leaves<false>;
        watched.wots_leaves = leaves<true>;
        watched.nodes = nodes;
        ctx.backend = &watched;
    }

    slh_ctx ctx{};

  private:
    static constexpr uint32_t REPORT_EVERY = 1 << 16;

    static Signer &of(slh_ctx *ctx) {
        return *static_cast<Signer *>(static_cast<slh_soft_state *>(ctx->state));
    }

    template <bool WOTS>
    static void leaves(slh_ctx *ctx, uint32_t *out, const slh_adrs *adrs, uint32_t count,
                       const slh_reveal *reveal) {
        Signer &self = of(ctx);
        if (self.failed())
            return slh_wipe(out, count * ctx->params.n);
        (WOTS ? self.backend->wots_leaves : self.backend->fors_leaves)(ctx, out, adrs, count, reveal);
        self.unreported += count * (WOTS ? ctx->params.len : 1);
        if (self.unreported >= REPORT_EVERY)
            self.call([&] { self.report(std::exchange(self.unreported, 0)); });
    }

    static void nodes(slh_ctx *ctx, uint32_t *values, const slh_adrs *adrs, uint32_t count) {
        if (!of(ctx).failed())
            of(ctx).backend->nodes(ctx, values, adrs, count);
    }

    const slh_backend *backend;
    slh_backend watched{};
    py::object report;
    uint32_t unreported = 0;
    bool holds_secrets = false;
};

// M' as bytes, or as a function from an offset to the next piece.
class Message : slh_message {
  public:
    Message(const py::object &source, Callbacks &callbacks)
        : slh_message{read_piece}, source(source), callbacks(callbacks) {
        if (py::isinstance<py::bytes>(source)) {
            std::string_view bytes = source.cast<py::bytes>();
            slh_buffer_init(&whole, bytes.data(), bytes.size());
        }
    }

    slh_message *get() { return whole.message.read ? &whole.message : this; }

  private:
    static size_t read_piece(slh_message *base, uint64_t offset, const uint8_t **data) {
        auto &self = *static_cast<Message *>(base);
        std::string_view bytes;
        self.callbacks.call([&] { bytes = self.piece = self.source(offset); });
        *data = reinterpret_cast<const uint8_t *>(bytes.data());
        return bytes.size();
    }

    py::object source;
    Callbacks &callbacks;
    slh_buffer whole{};
    py::bytes piece;
};

py::bytes to_bytes(const uint32_t *words, size_t size) {
    return py::bytes(reinterpret_cast<const char *>(words), size);
}

py::list code_paths() {
    py::list names;
    for (size_t i = 0; slh_host_path(i); i++)
        names.append(slh_host_path(i));
    return names;
}

py::bytes root(const py::object &params, const std::string &path, const py::bytes &sk_seed,
               const py::bytes &pk_seed, const py::object &advance) {
    Signer signer(params, path);
    signer.load(signer.ctx.sk_seed, sk_seed);
    signer.load(signer.ctx.pk_seed, pk_seed);
    signer.watch(advance);
    signer.run([&] { slh_keygen(&signer.ctx); });
    return to_bytes(signer.ctx.pk_root, signer.ctx.params.n);
}

py::bytes sign(const py::object &key, const std::string &path, const py::object &source,
               const py::bytes &opt_rand, const py::object &advance) {
    Signer signer(key.attr("params"), path);
    slh_ctx &ctx = signer.ctx;
    uint32_t randomness[SLH_MAX_WORDS];
    signer.load(ctx.sk_seed, key.attr("sk_seed"));
    signer.load(ctx.sk_prf, key.attr("sk_prf"));
    signer.load(ctx.pk_seed, key.attr("pk_seed"));
    signer.load(ctx.pk_root, key.attr("pk_root"));
    signer.load(randomness, opt_rand);
    Message message(source, signer);
    std::vector<uint32_t> signature(ctx.params.sig_bytes / 4);
    signer.watch(advance);
    signer.run([&] { slh_sign(&ctx, signature.data(), message.get(), randomness); });
    return to_bytes(signature.data(), ctx.params.sig_bytes);
}

bool verify(const py::object &key, const std::string &path, const py::object &source,
            const py::bytes &signature) {
    Signer signer(key.attr("params"), path);
    signer.load(signer.ctx.pk_seed, key.attr("pk_seed"));
    signer.load(signer.ctx.pk_root, key.attr("pk_root"));
    Message message(source, signer);
    std::string_view bytes = signature;
    std::vector<uint32_t> aligned((bytes.size() + 3) / 4);
    bytes.copy(reinterpret_cast<char *>(aligned.data()), bytes.size());
    bool valid = false;
    signer.run([&] { valid = slh_verify(&signer.ctx, aligned.data(), bytes.size(), message.get()); });
    return valid;
}

} // namespace

PYBIND11_MODULE(_host, module) {
    module.def("code_paths", code_paths);
    module.def("root", root);
    module.def("sign", sign);
    module.def("verify", verify);
}
