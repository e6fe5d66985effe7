// What the kernels of a recursive filter share: its coefficients, and the number type of its
// states.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::signal {

constexpr int THREADS = 128;

// Sections of the same order, one after another, each with `a[0]` = 1. Unused terms are 0, and
// unused sections pass the signal unchanged.
struct Cascade {
    f64 b[48], a[48];
};

// A double-double number: the unevaluated sum of two doubles.
struct alignas(16) Wide {
    f64 high, low;

    // Knuth's two-sum, which keeps the rounding error.
    DEVICE static Wide sum(f64 a, f64 b) {
        const f64 total = a + b, of_b = total - a;
        return {total, (a - (total - of_b)) + (b - of_b)};
    }
    DEVICE Wide plus(Wide other) const {
        const Wide total = sum(high, other.high);
        return {total.high, total.low + (low + other.low)};
    }
    // A `state` of 0 adds nothing, even where an unstable filter's power has overflowed.
    DEVICE Wide plus_product(Wide factor, Wide state) const {
        if (state.high == 0) return *this;
        const f64 product = factor.high * state.high;
        const f64 error = ::fma(factor.high, state.high, -product);
        return plus({product, ::fma(factor.high, state.low, ::fma(factor.low, state.high, error))});
    }
    DEVICE Wide normalized() const { return sum(high, low); }
};

}  // namespace cuda_array::signal
