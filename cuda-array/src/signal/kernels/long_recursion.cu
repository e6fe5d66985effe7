// A recursive filter of an order too high for a scan. A block goes through a line sample by
// sample, and its threads share the state, which is a ring so that nothing has to move.
#include "cuda_array/types.cuh"

namespace cuda_array::signal {

// `x` and `y` have the shape [outer, len, inner]. `ring` and `last` have [outer, order, inner], and
// `ring` starts with the initial state. All are row-major.
template <class T>
__global__ void sample_by_sample(const T* x, T* y, i64 len, i64 inner, const f64* b, const f64* a,
                                 i64 order, f64* ring, f64* last) {
    const i64 outer = blockIdx.x / inner, line = outer * len * inner + blockIdx.x % inner;
    const i64 of_state = outer * order * inner + blockIdx.x % inner;
    i64 head = 0;
    auto state = [&](i64 k) -> f64& {
        return ring[of_state + (head + k < order ? head + k : head + k - order) * inner];
    };
    for (i64 i = 0; i < len; i++) {
        const f64 value = x[line + i * inner], out = ::fma(b[0], value, state(0));
        if (threadIdx.x == 0) y[line + i * inner] = out;
        __syncthreads();
#pragma unroll 1
        for (i64 k = threadIdx.x + 1; k <= order; k += blockDim.x)
            state(k) = ::fma(-a[k], out, ::fma(b[k], value, k < order ? state(k) : 0));
        head = head + 1 < order ? head + 1 : 0;
        __syncthreads();
    }
#pragma unroll 1
    for (i64 k = threadIdx.x; k < order; k += blockDim.x) last[of_state + k * inner] = state(k);
}

}  // namespace cuda_array::signal
