// A square root for loops in which each instruction counts.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array {

// Equals sqrtf for 0, NaN and finite numbers of at least 2^-100. It omits sqrtf's branch for other
// inputs.
DEVICE f32 quick_root(f32 x) {
    f32 inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x + 0x1p-126f));
    const f32 estimate = x * inverse;
    return fmaf(fmaf(-estimate, estimate, x), inverse * 0.5f, estimate);
}

DEVICE f64 quick_root(f64 x) { return sqrt(x); }

}  // namespace cuda_array
