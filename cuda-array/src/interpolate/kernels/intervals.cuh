// Finding where a coordinate lies among ascending knots.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::interpolate {

DEVICE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

DEVICE f64 not_a_number() { return __longlong_as_double(0x7ff8ll << 48); }

// The last of `intervals` that starts at or before x, or else the first. Every thread takes the
// same number of steps, and no value of x or of the knots leads out of range.
DEVICE i64 interval_of(f64 x, const f64* __restrict__ knots, i64 intervals) {
    i64 first = 0;
    for (i64 left = intervals; left > 1; left -= left >> 1) {
        const i64 middle = first + (left >> 1);
        if (knots[middle] <= x) first = middle;
    }
    return first;
}

// The power of two that brings the span of the knots to about 1. Widths are multiplied by it, so
// that slopes have the size of the values whatever the unit of the coordinates is.
DEVICE f64 per_span(const f64* knots, i64 last) {
    const i32 exponent = __double2hiint(knots[last] - knots[0]) >> 20 & 0x7ff;
    return __hiloint2double(max(2046 - exponent, 1) << 20, 0);
}

// Records a bad index below `count` in a word that starts as 0, as count - place. The lowest index
// wins.
DEVICE void note_flaw(u64* flaw, i64 place, i64 count) { atomicMax(flaw, u64(count - place)); }

}  // namespace cuda_array::interpolate
