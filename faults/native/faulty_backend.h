// A hash back end that injects faults. The C signer runs on it unchanged.
//
// An operation that a fault touches is done one hash call at a time. Any other takes its results from the
// fault-free run wherever its inputs are the same, and from the vector code where they are not.
#pragma once

#include <array>
#include <unordered_map>

#include "context.h"

// A site's kind is the type of its address, or one of these. faults/hash_sites.py has the same numbers.
enum Kind : uint32_t { kPrfMsg = SLH_FORS_PRF + 1, kHMsg, kDigit, kChecksum, kChainLoop };

// A hash call or a variable within one signature. The trees follow from the message, so they are not named.
struct Site {
    uint32_t kind, layer, keypair, height, index;
    bool operator==(const Site &other) const { return std::memcmp(this, &other, sizeof other) == 0; }
};

enum class Into : uint32_t { kOutput, kLayer, kTree, kType, kKeypair, kHeight, kIndex, kCount };
enum class Model : uint32_t { kFlip, kRandom, kZero, kSkip, kCut };

struct Fault {
    int64_t call; // which hash call of the whole run to hit; if negative, `pass` and `site` say it
    uint32_t pass;
    Site site;
    Into into;
    Model model;
    uint64_t argument; // the bit to flip, the seed of a random value, or a `Cut` of faults/hash_sites.py
    bool hit = false;  // once it is, `pass`, `site` and `argument` say what happened
};

// The operations of the fault-free run, by their kind, size and address.
class Memo {
  public:
    struct Entry {
        Words in, out;
        Words secrets; // of the leaf that signs: its FORS secret, or all values of its chains
    };
    using Key = std::array<uint32_t, 9>;

    const Entry *find(const Key &key) const {
        auto found = entries_.find(key);
        return found == entries_.end() ? nullptr : &found->second;
    }
    Entry &add(const Key &key) { return entries_[key]; }
    const Entry *wots_leaf(const slh_position &key) const;

  private:
    struct Hash {
        size_t operator()(const Key &key) const {
            uint64_t mixed = 0;
            for (uint32_t word : key)
                mixed = (mixed ^ word) * 0x9e3779b97f4a7c15;
            return size_t(mixed ^ mixed >> 32);
        }
    };
    std::unordered_map<Key, Entry, Hash> entries_;
};

// One run of a signer, with all its passes.
class FaultyRun {
  public:
    FaultyRun(const Context &key, std::vector<Fault> faults);
    FaultyRun(const FaultyRun &) = delete;
    ~FaultyRun() { slh_wipe(&ctx, sizeof ctx); }

    slh_ctx ctx; // for the signer
    std::vector<Fault> faults;
    std::vector<uint64_t> calls; // in each pass
    const Memo *memo = nullptr;
    Memo *recording = nullptr;
    bool call_by_call = false; // take no shortcut at all

  private:
    static const slh_backend backend;

    void prf_msg(uint32_t *r, const uint32_t *opt_rand, slh_message *message);
    void h_msg(uint32_t *digest, const uint32_t *r, slh_message *message);
    void hash(uint32_t *out, const slh_adrs *adrs, const uint32_t *in, uint32_t count);
    void nodes(uint32_t *values, const slh_adrs *adrs, uint32_t count);
    void fors_leaves(uint32_t *out, const slh_adrs *adrs, uint32_t count, const slh_reveal *reveal);
    void wots_leaves(uint32_t *out, const slh_adrs *adrs, uint32_t count, const slh_reveal *reveal);
    void chains(uint32_t *ends, const slh_adrs *adrs, const uint32_t *sig, const uint8_t *digits);

    template <class Test> bool touched(uint64_t coming, Test names_it) const;
    template <class Act> void each_fault_at(const Site &site, bool is_call, Act act);
    void count_calls(uint64_t made) { clock_ += made, calls.back() += made; }
    void call(uint32_t *out, const slh_adrs &adrs, const uint32_t *in, uint32_t count);
    void message_call(Kind kind, uint32_t *out, uint32_t bytes);
    void corrupt_digits(uint8_t *digits, uint32_t layer);
    uint32_t chain_steps(const slh_adrs &adrs);
    void chain(uint32_t *values, slh_adrs adrs);
    void record_wots_leaf(slh_adrs adrs, bool signs);
    void wots_leaf(uint32_t *out, slh_adrs adrs, const Memo::Entry *known, const slh_reveal *reveal);
    const Memo::Entry *recall(const Memo::Key &key) const { return memo ? memo->find(key) : nullptr; }

    Context real_;
    const slh_params &p_;
    uint64_t clock_ = 0;
    bool signing_ = false; // PRF_msg has opened this pass, and H_msg is yet to come
};
