// How far one trace lies from a reference, in units of each sample's usual spread.
#include "kernels.h"

#include <cmath>

namespace slhlab {
namespace {

constexpr size_t LANES = 64;
// An overrange mark is cut to this many units, so that squares and their sums stay finite in floats.
constexpr float FARTHEST = 1e12f;

template <class Sample> struct Deviations {
    // Each lane sums on its own, so the loop vectorises and every instruction set adds in the same order.
    struct Lanes {
        float sum[LANES], squares[LANES], peak[LANES];
        uint32_t round[LANES];

        SLH_INLINE void add(const Sample *x, const Real<Sample> *centre, const Real<Sample> *weight,
                            size_t width, uint32_t number) {
            for (size_t j = 0; j < width; j++) {
                float z = float(std::abs((x[j] - centre[j]) * weight[j]));
                z = z < FARTHEST ? z : FARTHEST;
                sum[j] += z, squares[j] += z * z;
                const uint32_t higher = -uint32_t(z > peak[j]);
                round[j] = (number & higher) | (round[j] & ~higher);
                peak[j] = z > peak[j] ? z : peak[j];
            }
        }
    };

    template <bool>
    static SLH_INLINE void run(const Sample *x, const Real<Sample> *centre, const Real<Sample> *weight,
                               size_t length, double *out) {
        Lanes lanes = {};
        size_t first = 0;
        for (; first + LANES <= length; first += LANES)
            lanes.add(x + first, centre + first, weight + first, LANES, uint32_t(first / LANES));
        lanes.add(x + first, centre + first, weight + first, length - first, uint32_t(first / LANES));
        double sum = 0, squares = 0;
        size_t best = 0;
        for (size_t j = 0; j < LANES; j++) {
            sum += lanes.sum[j], squares += lanes.squares[j];
            best = lanes.peak[j] > lanes.peak[best] ? j : best;
        }
        out[0] = sum / double(length), out[1] = squares / double(length);
        out[2] = lanes.peak[best], out[3] = double(lanes.round[best] * LANES + best);
    }
};

} // namespace

template <class Sample>
void deviations(Simd simd, const Sample *trace, const Real<Sample> *centre, const Real<Sample> *weight,
                size_t length, double *out) {
    dispatch<Deviations<Sample>>(simd, trace, centre, weight, length, out);
}

template void deviations(Simd, const int16_t *, const float *, const float *, size_t, double *);
template void deviations(Simd, const uint16_t *, const float *, const float *, size_t, double *);
template void deviations(Simd, const float *, const float *, const float *, size_t, double *);
template void deviations(Simd, const double *, const double *, const double *, size_t, double *);

} // namespace slhlab
