// The element-wise steps of statistics, each right over the whole range of its arguments.
#pragma once
#include "cuda_array/scaled.cuh"

namespace cuda_array::stats {

template <class T>
DEVICE i32 exponent(T x) {
    return scaled::exponent_of(x);
}

// x * 2^exponent, for an exponent of `stats::exponent`, its negative, or the sum of two.
template <class T>
DEVICE T shifted(T x, i32 exponent) {
    return scaled::shifted(x, exponent);
}

// (x - centre) / 2^exponent, rounded once where x is near the centre, even if x is an integer that
// f64 cannot hold.
template <class T>
DEVICE f64 gap(T x, f64 centre, i32 exponent) {
    const f64 unit = scaled::power_of_two(-exponent), difference = f64(x) - centre;
    if constexpr (is_integer<T>) {
        const T low_bits = x & 2047;
        return (difference + (f64(x - low_bits) - f64(x) + f64(low_bits))) * unit;
    } else {
        return ::isinf(difference) ? x * unit - centre * unit : difference * unit;
    }
}

// The root of the sum of two squares. Unlike hypot, it gives NaN for a NaN and an infinity.
DEVICE f64 hypotenuse(f64 a, f64 b) { return a != a || b != b ? a + b : ::hypot(a, b); }

// An integer key that sorts as the floats do, with NaN below all of them.
DEVICE i64 rank(f64 x) {
    const i64 size = __double_as_longlong(::fabs(x));
    return x != x ? i64(1ull << 63) : x < 0 ? -size : size;
}

DEVICE f64 midpoint(f64 low, f64 high) {
    return ::isinf(low + high) ? low / 2 + high / 2 : (low + high) / 2;
}

// Interpolates from the nearer end, as NumPy does, so that the result is exact at both ends and
// always lies between them.
DEVICE f64 between(f64 low, f64 high, f64 fraction) {
    if (::isinf(low) || ::isinf(high)) return low + high;
    const f64 unit = ::isinf(high - low) ? 2 : 1, step = high / unit - low / unit;
    return fraction < 0.5 ? low + step * fraction * unit : high - step * (1 - fraction) * unit;
}

// -r log r, for the ratio r of a weight to the largest.
DEVICE f64 surprise(f64 weight, f64 largest) {
    const f64 ratio = weight / largest;
    if (weight == 0 || ratio != ratio) return ratio;
    if (weight < 0 != largest < 0) return -INFINITY;
    if (ratio >= scaled::LEAST_NORMAL) return -ratio * ::log(ratio);
    return weight * (::log(::fabs(largest)) - ::log(::fabs(weight))) / largest;
}

// p log(p / q) - p + q, where p is x / x_top / x_total and q is y / y_top / y_total. The terms -p +
// q sum to 0 over a distribution. Including them keeps every result non-negative, so the sum has no
// cancellation.
DEVICE f64 divergence(f64 x, f64 x_top, f64 x_total, f64 y, f64 y_top, f64 y_total) {
    const f64 p = x / x_top / x_total, q = y / y_top / y_total;
    if (p != p || q != q) return p + q;
    if ((x != 0 && x < 0 != x_top < 0) || (y != 0 && y < 0 != y_top < 0)) return INFINITY;
    if (x == 0) return q;
    if (y == 0) return INFINITY;
    f64 logarithm;
    if (::fmin(p, q) < scaled::LEAST_NORMAL) {
        logarithm = scaled::log_ratio(::fabs(x), ::fabs(x_top)) -
                    scaled::log_ratio(::fabs(y), ::fabs(y_top)) + ::log(y_total / x_total);
    } else {
        logarithm = p < q / 2 ? ::log(p / q) : ::log1p((p - q) / q);
    }
    return ::fmax(p * logarithm - (p - q), 0.0);
}

}  // namespace cuda_array::stats
