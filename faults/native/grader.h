// Grades a released signature against the fault-free one. It holds no secret.
#pragma once

#include "context.h"

using Positions = std::vector<uint8_t>;

// A WOTS+ key of the fault-free signature, and the earliest position now known on each of its chains.
struct Disclosure {
    uint32_t layer;
    Positions positions;
};

struct Verdict {
    bool verifies = false;
    std::vector<Disclosure>
        disclosures; // only of keys that gave away more than the fault-free signature does
};

// The share of all n-byte values whose digits, with their checksum, lie at or after `positions`.
double signable_share(const Positions &positions);

class Grader {
  public:
    struct Layer {
        slh_position at;
        Words value; // that the key signs
        uint8_t digits[SLH_MAX_LEN];
        Words chains; // len chains of SLH_W values, known from the digit on
    };

    // Follows `signature` as a verifier does. The rest is of use only if `valid`.
    Grader(const slh_ctx &public_key, std::string message, Words signature);

    // Computes each layer's `chains`, which `grade` needs.
    void walk_chains();

    Verdict grade(const Words &released) const;

    const slh_params &params() const { return key_.params; }

    bool valid;
    std::vector<Layer> layers;

  private:
    void fors_root(Context &ctx, uint32_t *root, const uint32_t *sig, uint32_t tree) const;
    void layer_root(Context &ctx, uint32_t *value, const uint32_t *sig, const slh_position &at) const;
    bool locate(Context &ctx, Positions &positions, const uint32_t *sig, const Layer &layer,
                const uint8_t *likely) const;

    Context key_;
    std::string message_;
    Words signature_, fors_roots_;
    uint32_t digest_[SLH_MAX_DIGEST / 4];
};
