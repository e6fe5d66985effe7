// The element-wise functions that CUDA lacks, or defines otherwise than NumPy. Each takes widened
// values, and none traps.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::op {

#define UNARY(name)    \
    template <class T> \
    DEVICE auto name(T x)
#define BINARY(name)   \
    template <class T> \
    DEVICE auto name(T a, T b)

// clang-format off
UNARY(same) { return x; }
template <class T> DEVICE T where(bool condition, T a, T b) { return condition ? a : b; }

BINARY(add) { if constexpr (is_integer<T>) return T(Unsigned<T>(a) + Unsigned<T>(b)); else return a + b; }
BINARY(subtract) { if constexpr (is_integer<T>) return T(Unsigned<T>(a) - Unsigned<T>(b)); else return a - b; }
BINARY(multiply) { if constexpr (is_integer<T>) return T(Unsigned<T>(a) * Unsigned<T>(b)); else return a * b; }
UNARY(negative) { if constexpr (is_integer<T>) return subtract(T(0), x); else return -x; }
UNARY(square) { return multiply(x, x); }
UNARY(reciprocal) { return T(1) / x; }

BINARY(equal) { return a == b; }
BINARY(not_equal) { return a != b; }
BINARY(less) { return a < b; }
BINARY(less_equal) { return a <= b; }
BINARY(greater) { return a > b; }
BINARY(greater_equal) { return a >= b; }

BINARY(logical_and) { return a != T(0) && b != T(0); }
BINARY(logical_or) { return a != T(0) || b != T(0); }
BINARY(logical_xor) { return (a != T(0)) != (b != T(0)); }
UNARY(logical_not) { return x == T(0); }
BINARY(bitwise_and) { return T(a & b); }
BINARY(bitwise_or) { return T(a | b); }
BINARY(bitwise_xor) { return T(a ^ b); }
UNARY(invert) { if constexpr (is_same<T, bool>) return !x; else return T(~x); }
BINARY(left_shift) { return u64(b) < 8 * sizeof(T) ? T(Unsigned<T>(a) << b) : T(0); }
BINARY(right_shift) { return u64(b) < 8 * sizeof(T) ? T(a >> b) : a > 0 || a == 0 ? T(0) : T(-1); }

UNARY(isnan) { return x != x; }
BINARY(maximum) { return (a >= b) | (a != a) ? a : b; }
BINARY(minimum) { return (a <= b) | (a != a) ? a : b; }
BINARY(fmax) { return (a >= b) | (b != b) ? a : b; }
BINARY(fmin) { return (a <= b) | (b != b) ? a : b; }
template <class T> DEVICE T clip(T x, T low, T high) { return minimum(maximum(x, low), high); }

UNARY(real) { if constexpr (is_complex<T>) return x.real(); else return x; }
UNARY(imag) { if constexpr (is_complex<T>) return x.imag(); else return T(0); }
UNARY(conj) { if constexpr (is_complex<T>) return T(x.real(), -x.imag()); else return x; }
UNARY(angle) { return ::atan2(op::imag(x), op::real(x)); }
UNARY(isinf) { if constexpr (is_integer<T>) return false; else return ::isinf(op::real(x)) || ::isinf(op::imag(x)); }
UNARY(isfinite) { return x == x && !op::isinf(x); }

UNARY(deg2rad) { return x * T(M_PI / 180); }
UNARY(rad2deg) { return x * (T(180) / T(M_PI)); }
UNARY(sinc) { return x == 0 ? T(1) : ::sinpi(x) / (T(M_PI) * x); }
UNARY(fraction) { T whole; return ::modf(x, &whole); }
UNARY(mantissa) { int exponent; return ::frexp(x, &exponent); }
UNARY(exponent) { int exponent; ::frexp(x, &exponent); return op::isfinite(x) ? exponent : 0; }
// clang-format on

UNARY(absolute) {
    if constexpr (is_complex<T>)
        return ::hypot(x.real(), x.imag());
    else if constexpr (is_float<T>)
        return ::fabs(x);
    else
        return x > 0 ? x : is_signed<T> ? negative(x) : x;
}

UNARY(sign) {
    if constexpr (is_complex<T>)
        return x == T(0) ? T(0) : x / absolute(x);
    else
        return x > 0 ? T(1) : x == 0 ? T(0) : x != x ? x : T(-1);
}

// Integers truncate. Dividing by 0 gives 0, and the smallest by -1 wraps.
BINARY(divide) {
    if constexpr (!is_integer<T>)
        return a / b;
    else
        return b == 0 ? T(0) : is_signed<T> && b == T(-1) ? negative(a) : T(a / b);
}

// Has the sign of a.
BINARY(fmod) {
    if constexpr (is_float<T>)
        return ::fmod(a, b);
    else
        return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

// Has the sign of b.
BINARY(remainder) {
    T rest = op::fmod(a, b);
    if constexpr (is_float<T>) {
        if (rest == 0) return ::copysign(T(0), b);
    }
    return rest != 0 && (rest > 0) != (b > 0) ? add(rest, b) : rest;
}

BINARY(floor_divide) {
    T rest = op::fmod(a, b);
    bool went_up = rest != 0 && (rest > 0) != (b > 0);
    if constexpr (is_integer<T>) {
        return subtract(divide(a, b), T(went_up));
    } else {
        if (b == 0) return a / b;
        // Nearly whole already, so that the quotient agrees with the remainder.
        T quotient = (a - rest) / b - T(went_up), whole = ::floor(quotient);
        return quotient == 0               ? ::copysign(T(0), a / b)
               : quotient - whole > T(0.5) ? whole + 1
                                           : whole;
    }
}

// A negative integer exponent has been refused.
BINARY(power) {
    if constexpr (is_integer<T>) {
        T product = 1;
        for (Unsigned<T> bits = b; bits != 0; bits >>= 1, a = square(a)) {
            if (bits & 1) product = multiply(product, a);
        }
        return product;
    } else {
        return pow(a, b);
    }
}

// CUDA's may round past the largest number where one side hardly counts.
BINARY(hypot) {
    T large = maximum(::fabs(a), ::fabs(b));
    return minimum(::fabs(a), ::fabs(b)) < large * T(0x1p-30) ? large : ::hypot(a, b);
}

BINARY(logaddexp) { return a == b ? a + T(M_LN2) : maximum(a, b) + ::log1p(::exp(-::fabs(a - b))); }

template <class T>
DEVICE T nan_to_num(T x, T nan, T positive, T negative) {
    return x != x ? nan : !::isinf(x) ? x : x > 0 ? positive : negative;
}

template <class T, class Real>
DEVICE bool isclose(T a, T b, Real relative, Real absolute, bool equal_nan) {
    if (a == b || (equal_nan && a != a && b != b)) return true;
    return op::isfinite(b) && op::absolute(a - b) <= absolute + relative * op::absolute(b);
}

// Linear interpolation in the points (xs, ys). Whatever xs holds, no index leaves the tables.
template <class T, class Table>
DEVICE T interp(T x, Table xs, Table ys) {
    i64 low = 0, high = xs.length - 1;
    if (x != x) return x;
    if (x >= xs[high]) return ys[high];
    if (!(x >= xs[0])) return ys[0];
    while (high - low > 1) {
        i64 middle = (low + high) / 2;
        if (xs[middle] <= x)
            low = middle;
        else
            high = middle;
    }
    if (x == xs[low]) return ys[low];
    T slope = (ys[high] - ys[low]) / (xs[high] - xs[low]), y = slope * (x - xs[low]) + ys[low];
    if (y != y) y = slope * (x - xs[high]) + ys[high];
    return y != y && ys[low] == ys[high] ? ys[low] : y;
}

template <class T, class Table>
DEVICE T polyval(T x, Table coefficients) {
    T sum = T(0);
    for (i64 i = 0; i < coefficients.length; i++) sum = add(multiply(sum, x), coefficients[i]);
    return sum;
}

// As an index into an axis of this size, from whose end it counts if negative.
DEVICE i64 from_end(i64 index, i64 size) { return index < 0 ? index + size : index; }

// An index out of range is refused elsewhere, but is bounded here all the same.
template <class Table>
DEVICE auto take(i64 index, Table table) {
    return u64(index) < u64(table.length) ? table[index] : decltype(table[0])(0);
}

#undef UNARY
#undef BINARY

}  // namespace cuda_array::op
