// Numbers that neither overflow nor underflow: a 64-bit value beside a power of two.
//
// Statistics of 64-bit floats are kept in this form until the end. Those of narrower floats need
// only f64, which holds their sums, squares and products. Scaling by a power of two is exact, so
// where plain f64 arithmetic stays in range, this form gives the same bits.
#pragma once
#include "cuda_array/functions.cuh"

namespace cuda_array::scaled {

constexpr f64 LARGEST = 0x1.fffffffffffffp1023, LEAST_NORMAL = 0x1p-1022;

// For an exponent from -1022 to 1023.
DEVICE f64 power_of_two(i32 exponent) { return __longlong_as_double(i64(exponent + 1023) << 52); }

// The exponent of x's larger part, clamped to [-1022, 1022] so that 2 to its negative is
// representable too.
template <class V>
DEVICE i32 exponent_of(V x) {
    const i32 real = __double2hiint(op::real(x)) >> 20 & 0x7ff,
              imag = __double2hiint(op::imag(x)) >> 20 & 0x7ff;
    return min(max(max(real, imag) - 1023, -1022), 1022);
}

// x * 2^exponent, for an x whose magnitude is between 2^-900 and 2^900.
template <class V, class Exponent>
DEVICE V shifted(V x, Exponent exponent) {
    const i32 whole = min(max(exponent, Exponent(-2044)), Exponent(2044)), half = whole / 2;
    return x * power_of_two(half) * power_of_two(whole - half);
}

// value * 2^exponent. The value is real, complex, or anything else that a factor multiplies.
template <class V, class Exponent = i32>
struct Number {
    V value;
    Exponent exponent;

    DEVICE V plain() const { return shifted(value, exponent); }
    // The value, rescaled to an exponent that is no smaller than its own.
    DEVICE V value_at(i32 larger) const {
        return value * power_of_two(max(exponent - larger, -1022));
    }
};

// The exponent of 0 is below all others, so that adding 0 loses nothing.
constexpr i32 EXPONENT_OF_ZERO = -(1 << 20);

template <class V>
DEVICE Number<V> of(V x) {
    const i32 exponent = exponent_of(x);
    return {x * power_of_two(-exponent), x == V(0) ? EXPONENT_OF_ZERO : exponent};
}

template <class V>
DEVICE Number<V> operator+(Number<V> a, Number<V> b) {
    const i32 exponent = max(a.exponent, b.exponent);
    const V sum = a.value_at(exponent) + b.value_at(exponent);
    return {sum, sum == V(0) ? EXPONENT_OF_ZERO : exponent};
}

template <class V>
DEVICE Number<V> operator*(Number<V> a, Number<V> b) {
    return {a.value * b.value, a.exponent + b.exponent};
}

template <class V>
DEVICE Number<V> operator/(Number<V> a, Number<V> b) {
    return {a.value / b.value, a.exponent - b.exponent};
}

template <class V>
DEVICE Number<V> root(Number<V> x) {
    return {::sqrt(x.exponent & 1 ? 2 * x.value : x.value), x.exponent >> 1};
}

// As plain(), for a result that cannot exceed the largest element. If rounding has taken it just
// past LARGEST, it is clamped.
template <class V>
DEVICE V bounded(Number<V> x) {
    const V plain = x.plain();
    if constexpr (!is_complex<V>) {
        if (::isinf(plain) && ::isfinite(shifted(x.value * (1 - 0x1p-46), x.exponent)))
            return ::copysign(LARGEST, plain);
    }
    return plain;
}

// A product of any number of factors, whose exponent may outgrow 32 bits.
template <class V>
using Product = Number<V, i64>;

template <class T>
constexpr bool is_product = false;
template <class V>
constexpr bool is_product<Product<V>> = true;

template <class T>
DEVICE auto factor(T x) {
    if constexpr (is_product<T>) {
        return x;
    } else {
        const i32 exponent = is_complex<T> && op::isinf(x) ? 0 : exponent_of(x);
        return Product<T>{x * power_of_two(-exponent), exponent};
    }
}

// Of two products, or of plain numbers.
template <class T>
DEVICE auto multiply(T first, T second) {
    const auto a = factor(first), b = factor(second);
    typedef decltype(a.plain()) V;
    V value = a.value * b.value;
    // A product starts from 1, whose imaginary part 0 would turn an infinity into NaN.
    if constexpr (is_complex<V>)
        value = a.value == V(1) ? b.value : b.value == V(1) ? a.value : value;
    Product<V> product = factor(value);
    product.exponent += a.exponent + b.exponent;
    return product;
}

// log(a / b) for magnitudes, even where the quotient is out of range.
DEVICE f64 log_ratio(f64 a, f64 b) {
    const f64 ratio = a / b;
    return ratio >= LEAST_NORMAL && ratio <= LARGEST ? ::log(ratio) : ::log(a) - ::log(b);
}

// (a / b)^p for magnitudes, even where the quotient is out of range. Equal ones give 1, even if
// they are 0 or infinite.
template <class F>
__device__ __noinline__ F power_of_ratio(F a, F b, F p) {
    const F ratio = a == b ? 1 : a / b;
    if (ratio >= LEAST_NORMAL && ratio <= LARGEST) return ::pow(ratio, p);
    return ::exp(p * (::log(a) - ::log(b)));
}

// power_of_ratio to the precision of f32. It needs |p| >= 1, so that a quotient outside the range
// of f32 is negligible.
template <class F>
DEVICE F rough_power_of_ratio(F a, F b, F p) {
    return ::powf(a == b ? 1 : a / b, p);
}

// The sum of some magnitudes, each to the power p, as a multiple of the largest term. No exponent
// could hold the terms themselves, since p may be anything but 0.
struct Powers {
    // `leader` is the magnitude with the largest power: the largest one, or the smallest if p is
    // negative.
    f64 leader, sum;

    DEVICE static Powers none(f64 p) { return {p > 0 ? 0 : f64(INFINITY), 0}; }

    // `power` is one of the two functions above.
    template <class Power>
    DEVICE Powers plus(Powers other, f64 p, Power power) const {
        const bool leads = p > 0 ? leader >= other.leader : leader <= other.leader;
        const Powers first = leads ? *this : other, second = leads ? other : *this;
        return {first.leader, first.sum + second.sum * power(second.leader, first.leader, p)};
    }

    // The p-th root of the sum.
    DEVICE f64 norm(f64 p) const {
        if (sum == sum && (leader == 0 || ::isinf(leader))) return leader;
        const f64 whole = power_of_ratio(sum, 1.0, 1 / p);
        if (whole >= LEAST_NORMAL && whole <= LARGEST) return leader * whole;
        const f64 quarter = power_of_ratio(sum, 1.0, 0.25 / p);
        return leader * quarter * quarter * quarter * quarter;
    }
};

}  // namespace cuda_array::scaled
