// The convolution of a long vector with a shorter one, the weights.
//
// A thread makes a *run* of consecutive outputs. It slides a window of two runs of inputs through
// its registers, so each number that it loads is used in a run's length of products. A block stages
// inputs and weights in shared memory, a stretch of the weights at a time.
#include "cuda_array/functions.cuh"

namespace cuda_array {

struct Extent {
    i64 length, stride;
};

template <class T>
struct Strided : Extent {
    const T* first;

    DEVICE bool has(i64 index) const { return u64(index) < u64(length); }
    DEVICE auto operator[](i64 index) const { return widen(first[index * stride]); }
};

struct Taps {
    // How far the first tap lies before its output, and how many taps a row of blocks takes.
    i64 before, share;
};

template <class Sum>
DEVICE Sum plus_product(Sum sum, Sum a, Sum b) {
    if constexpr (is_float<Sum>)
        return ::fma(a, b, sum);
    else
        return op::add(sum, op::multiply(a, b));
}

// Output `i` is the sum of `weights[tap] * x[i + tap - before]` over the taps whose index is inside
// `x`. Row blockIdx.y of `out` gets the sums over that row of blocks' share of the taps.
template <class T, class Sum, class Out, int THREADS, int RUN, int STRETCH>
__global__ void __launch_bounds__(THREADS)
    convolve(const T* input, Extent of_input, const T* first_weight, Extent of_weights, Taps taps,
             Out* out, i64 outputs) {
    const Strided<T> x = {of_input, input}, weights = {of_weights, first_weight};
    struct alignas(16) Run {
        Sum at[RUN];
    };
    // With this gap, the runs of neighbouring threads start in different banks.
    struct Padded : Run {
        char gap[16];
    };
    constexpr int TILE = THREADS * RUN;
    __shared__ Padded staged[(TILE + STRETCH) / RUN];
    __shared__ Run staged_weights[STRETCH / RUN];

    const i64 corner = i64(blockIdx.x) * TILE, start = corner - taps.before;
    // Skip the taps that fall only outside the ends of `x`.
    const i64 first_tap = max(blockIdx.y * taps.share, 1 - TILE - start);
    const i64 end_tap = min(min((blockIdx.y + 1) * taps.share, weights.length), x.length - start);
    Run totals = {};
    for (i64 tap = first_tap; tap < end_tap; tap += STRETCH) {
        const int count = min(end_tap - tap, i64(STRETCH)), runs = (count + RUN - 1) / RUN;
#pragma unroll 4
        for (u32 i = threadIdx.x; i < TILE + runs * RUN; i += THREADS)
            staged[i / RUN].at[i % RUN] = x.has(start + tap + i) ? Sum(x[start + tap + i]) : Sum(0);
#pragma unroll 1
        for (u32 i = threadIdx.x; i < runs * RUN; i += THREADS)
            staged_weights[i / RUN].at[i % RUN] = i < count ? Sum(weights[tap + i]) : Sum(0);
        __syncthreads();
        // Each stretch has its own sums, so that rounding errors grow slowly with the taps.
        Run sums = {}, low = staged[threadIdx.x];
#pragma unroll 1
        for (int run = 0; run < runs; run++) {
            const Run high = staged[threadIdx.x + run + 1], own = staged_weights[run];
            UNROLLED(int k = 0; k < RUN; k++) {
                UNROLLED(int i = 0; i < RUN; i++) {
                    const Sum value = i + k < RUN ? low.at[(i + k) % RUN] : high.at[(i + k) % RUN];
                    sums.at[i] = plus_product(sums.at[i], own.at[k], value);
                }
            }
            low = high;
        }
        UNROLLED(int i = 0; i < RUN; i++) totals.at[i] = op::add(totals.at[i], sums.at[i]);
        __syncthreads();
    }

    // Pass the totals through shared memory, so that neighbouring threads store neighbouring
    // outputs.
    (Run&)staged[threadIdx.x] = totals;
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < TILE && corner + i < outputs; i += THREADS) {
        Sum total = staged[i / RUN].at[i % RUN];
        // A NaN may come from a padding zero times an infinity or a NaN. So recompute the sum
        // without the padding.
        if (total != total) {
            total = Sum(0);
            const i64 end = min(end_tap, x.length - start - i);
#pragma unroll 1
            for (i64 tap = max(first_tap, -start - i); tap < end && total == total; tap++)
                total = plus_product(total, Sum(weights[tap]), Sum(x[start + i + tap]));
        }
        out[blockIdx.y * outputs + corner + i] = narrow<Out>(total);
    }
}

}  // namespace cuda_array
