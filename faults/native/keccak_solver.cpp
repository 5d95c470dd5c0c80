// Chi makes the output lanes as o[x] = b[x] ^ (~b[x+1] & b[x+2]). Where o[x+1] is known as well, that equals
// b[x] ^ (~o[x+1] & b[x+2]), which is linear in b. So of the n/8 output lanes, only the last is not linear.
#include "seed_solvers.h"

namespace {

constexpr size_t kMostFreeBits = 16;       // that are left for the caller to try
constexpr uint64_t kMostGuesses = 1 << 16; // for one output

// The unknowns: SK.seed, the lanes that enter the last chi, and the last round's constant.
enum Lane : size_t { kSeed = 0, kChi = 4, kConstant = 9, kLanes };
using Point = std::array<uint64_t, kLanes>;

void operator^=(Point &point, const Point &other) {
    for (size_t i = 0; i < kLanes; i++)
        point[i] ^= other[i];
}

Point unit(size_t lane, size_t bit) {
    Point point{};
    point[lane] = uint64_t(1) << bit;
    return point;
}

// The points that are still possible: `base`, plus any sum of `directions`.
struct Space {
    Point base{};
    std::vector<Point> directions;

    // Keeps the points at which `error` is zero, by Gaussian elimination. It must be affine on this space.
    // Returns whether any is left.
    template <class Error> bool keep(Error error) {
        Point pivots[64];
        uint64_t pivot_errors[64] = {}, at_base = error(base);
        auto reduce = [&](Point &point, uint64_t left) {
            for (int bit; left && pivot_errors[bit = __builtin_ctzll(left)]; left ^= pivot_errors[bit])
                point ^= pivots[bit];
            return left;
        };
        size_t kept = 0;
        for (Point direction : directions) {
            Point moved = base;
            moved ^= direction;
            if (uint64_t left = reduce(direction, error(moved) ^ at_base))
                pivots[__builtin_ctzll(left)] = direction, pivot_errors[__builtin_ctzll(left)] = left;
            else
                directions[kept++] = direction;
        }
        directions.resize(kept);
        return !reduce(base, at_base);
    }

    // The bits that differ between its points.
    Point varying() const {
        Point bits{};
        for (const Point &direction : directions)
            for (size_t i = 0; i < kLanes; i++)
                bits[i] |= direction[i];
        return bits;
    }

    // The seed of each point, unless there are too many.
    bool list(size_t n, std::string &seeds) const {
        if (directions.size() > kMostFreeBits)
            return false;
        Point point = base;
        for (size_t i = 1;; point ^= directions[__builtin_ctzll(i++)]) {
            seeds.append(reinterpret_cast<const char *>(&point[kSeed]), n);
            if (i >> directions.size())
                return true;
        }
    }
};

// One call of PRF, with SK.seed left open.
struct Call {
    Call(const slh_ctx &ctx, const Revealed &output) : size(ctx.params.n / 8) {
        const uint32_t no_seed[SLH_MAX_WORDS] = {};
        std::memcpy(block.data(), padded_input(ctx, SLH_SHAKE256, output.adrs, no_seed, 1).data(),
                    SHAKE256_RATE);
        std::memcpy(out, output.value.data(), ctx.params.n);
    }

    KeccakState input(const Point &point) const {
        KeccakState state = block;
        std::copy_n(&point[kSeed], size, &state[size + 4]);
        return state;
    }

    // Zero if `b` gives output lane x, which is not the last.
    uint64_t error(const uint64_t *b, size_t x) const { return b[x] ^ (~out[x + 1] & b[x + 2]) ^ out[x]; }

    size_t size; // of a value, in lanes
    KeccakState block{};
    uint64_t out[4];
};

// Solves the last output lane. A bit of it is linear once one of its two factors is known, or else guessed.
struct LastLane {
    size_t x, n;
    uint64_t out;
    std::string &seeds;
    uint64_t guesses = 0;

    // Returns false to give up, as for a value that is mostly zero and so says little.
    bool solve(Space space, uint64_t pending) {
        const size_t left = kChi + x + 1, right = kChi + (x + 2) % 5;
        auto error = [&](const Point &p) { return p[kChi + x] ^ (~p[left] & p[right]) ^ out; };
        for (uint64_t linear;; pending &= ~linear) {
            Point varying = space.varying();
            if (!(linear = pending & ~(varying[left] & varying[right])))
                break;
            if (!space.keep([&](const Point &p) { return error(p) & linear; }))
                return true;
        }
        if (!pending)
            return seeds.size() < n << kMostFreeBits && space.list(n, seeds);
        if (++guesses > kMostGuesses)
            return false;
        uint64_t bit = pending & -pending;
        for (uint64_t guess : {uint64_t(0), bit}) {
            Space half = space;
            half.keep([&](const Point &p) { return (p[left] ^ guess) & bit; });
            if (!solve(std::move(half), pending))
                return false;
        }
        return true;
    }
};

} // namespace

void solve_one_round(const slh_ctx &ctx, const Revealed &output, std::string &seeds) {
    Call call(ctx, output);
    auto with_lanes = [&](Point point) {
        std::copy_n(before_chi(call.input(point)).begin(), 5, &point[kChi]);
        return point;
    };
    Space space = {with_lanes({}), {}};
    for (size_t bit = 0; bit < 64 * call.size; bit++)
        space.directions.emplace_back(with_lanes(unit(kSeed + bit / 64, bit % 64))) ^= space.base;
    for (size_t bit : {0, 1, 3, 7, 15, 31, 63}) // no constant has another
        space.directions.push_back(unit(kConstant, bit));
    for (size_t x = 0; x + 1 < call.size; x++)
        if (!space.keep([&](const Point &p) { return call.error(&p[kChi], x) ^ (x ? 0 : p[kConstant]); }))
            return;
    LastLane{call.size - 1, ctx.params.n, call.out[call.size - 1], seeds}.solve(std::move(space),
                                                                                ~uint64_t(0));
}

// The lanes that enter the second chi are quadratic in the seed, but their quadratic terms are the same at
// every address. So those of the first call are taken as unknowns, and the others differ from them linearly.
void solve_two_rounds(const slh_ctx &ctx, const std::vector<Revealed> &outputs, std::string &seeds) {
    const Call first(ctx, outputs.at(0));
    Space space;
    for (size_t bit = 0; bit < 64 * (first.size + 1); bit++)
        space.directions.push_back(unit(kChi + bit / 64, bit % 64));
    for (size_t bit = 0; bit < 64 * first.size; bit++)
        space.directions.push_back(unit(kSeed + bit / 64, bit % 64));
    for (const Revealed &output : outputs) {
        const Call call(ctx, output);
        for (size_t x = 0; x + 1 < call.size; x++)
            if (!space.keep([&](const Point &p) {
                    auto lanes = before_chi(keccak_round(call.input(p), 0));
                    auto others = before_chi(keccak_round(first.input(p), 0));
                    for (size_t i = 0; i < 5; i++)
                        lanes[i] ^= others[i] ^ p[kChi + i];
                    return call.error(lanes.data(), x);
                }))
                return;
    }
    // Only the seed is wanted, so directions are dropped until their seeds are independent.
    Space of_seeds = {space.base, {}};
    for (Point direction : space.directions) {
        std::fill(&direction[kChi], direction.end(), 0);
        for (const Point &other : of_seeds.directions) {
            Point sum = direction;
            sum ^= other;
            direction = std::min(direction, sum);
        }
        if (direction != Point{})
            of_seeds.directions.push_back(direction);
    }
    of_seeds.list(ctx.params.n, seeds);
}
