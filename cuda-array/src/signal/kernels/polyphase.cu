// Upsampling, a filter and downsampling, as the sums of only those terms that are not 0.
//
// Outputs that are a multiple of `up` apart use the same taps. A thread makes RUN such outputs, and
// so loads each tap once for them all. Neighbouring threads make neighbouring outputs.
#include "cuda_array/types.cuh"

namespace cuda_array::signal {

// The input has the shape [outer, len, inner], and these strides.
struct Lines {
    i64 outer, len, inner, outer_stride, stride, inner_stride;
};

struct Rates {
    i64 up, down, taps;
    // Output `i` is sample `first + i * down` of the convolution, and a line has `outputs`.
    i64 first, outputs;
    // How far apart a thread's outputs are, and how many threads a line has.
    i64 span, threads;
};

template <class T, int RUN, bool IS_DENSE>
__global__ void polyphase(const T* __restrict__ x, Lines lines, const T* __restrict__ taps,
                          Rates rates, T* __restrict__ y) {
    const i64 inner_len = IS_DENSE ? 1 : lines.inner, stride = IS_DENSE ? 1 : lines.stride;
    const i64 task = i64(blockIdx.x) * blockDim.x + threadIdx.x, inner = task % inner_len;
    const i64 thread = task / inner_len % rates.threads, outer = task / inner_len / rates.threads;
    const i64 output = thread + thread / rates.span * rates.span * (RUN - 1);
    if (outer >= lines.outer || output >= rates.outputs) return;
    const i64 time = rates.first + output * rates.down, phase = time % rates.up;
    const i64 newest = time / rates.up, advance = rates.span / rates.up * rates.down;
    const int terms = (rates.taps - phase + rates.up - 1) / rates.up;
    x += outer * lines.outer_stride + inner * lines.inner_stride;
    taps += phase;

    T sums[RUN] = {};
    if (newest + 1 >= terms && newest + (RUN - 1) * advance < lines.len) {
#pragma unroll 4
        for (int k = 0; k < terms; k++) {
            const T tap = taps[k * rates.up];
            UNROLLED(int r = 0; r < RUN; r++) {
                sums[r] = ::fma(tap, (x + (newest + r * advance) * stride)[-k * stride], sums[r]);
            }
        }
    } else {
#pragma unroll 1
        for (int k = 0; k < terms; k++) {
            UNROLLED(int r = 0; r < RUN; r++) {
                const i64 index = newest + r * advance - k;
                if (u64(index) < u64(lines.len))
                    sums[r] = ::fma(taps[k * rates.up], x[index * stride], sums[r]);
            }
        }
    }
    UNROLLED(int r = 0; r < RUN; r++) {
        const i64 index = output + r * rates.span;
        if (index < rates.outputs) y[(outer * rates.outputs + index) * inner_len + inner] = sums[r];
    }
}

// For steep downsampling. Neighbouring outputs are then many samples apart, so in `polyphase` their
// threads' loads would share no cache line. Here a warp makes one output, and its threads take
// neighbouring samples.
template <class T>
__global__ void polyphase_by_warps(const T* __restrict__ x, Lines lines, const T* __restrict__ taps,
                                   Rates rates, T* __restrict__ y) {
    const i64 place = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / 32;
    const i64 line = place / lines.inner, outer = line / rates.outputs;
    if (outer >= lines.outer) return;
    const i64 time = rates.first + line % rates.outputs * rates.down;
    const i64 phase = time % rates.up, newest = time / rates.up;
    const i64 end = min((rates.taps - phase + rates.up - 1) / rates.up, newest + 1);
    x += outer * lines.outer_stride + place % lines.inner * lines.inner_stride;
    T sum = 0;
#pragma unroll 4
    for (i64 k = max(newest + 1 - lines.len, 0ll) + threadIdx.x % 32; k < end; k += 32)
        sum = ::fma(taps[phase + k * rates.up], x[(newest - k) * lines.stride], sum);
    UNROLLED(int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) y[place] = sum;
}

}  // namespace cuda_array::signal
