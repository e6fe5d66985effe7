// The element-wise functions that CUDA lacks, or defines differently from NumPy. Each takes widened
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
UNARY(sinc) { return ::fabs(x) < T(1e-9) ? T(1) : ::isinf(x) ? T(0) : ::sinpi(x) / (T(M_PI) * x); }
UNARY(fraction) { T whole; return ::modf(x, &whole); }
UNARY(mantissa) { int exponent; return ::frexp(x, &exponent); }
UNARY(exponent) { int exponent; ::frexp(x, &exponent); return op::isfinite(x) ? exponent : 0; }
// clang-format on

UNARY(cube) { return x * x * x; }
UNARY(fourth_power) { return (x * x) * (x * x); }

UNARY(square) {
    if constexpr (is_complex<T>) {
        // In factored form, the real part neither cancels nor overflows prematurely.
        auto a = ::fabs(x.real()), b = ::fabs(x.imag());
        return T(a - b == 0 ? 0 : (a - b) * (a + b), 2 * (x.real() * x.imag()));
    } else {
        return multiply(x, x);
    }
}

UNARY(absolute) {
    if constexpr (is_complex<T>)
        return abs(x);
    else if constexpr (is_float<T>)
        return ::fabs(x);
    else
        return x > 0 ? x : is_signed<T> ? negative(x) : x;
}

UNARY(sign) {
    if constexpr (is_complex<T>) {
        typedef typename T::value_type Real;
        Real a = x.real(), b = x.imag();
        if (::isinf(a) != ::isinf(b))
            return ::isinf(a) ? T(::copysign(Real(1), a)) : T(0, ::copysign(Real(1), b));
        // The modulus must be neither infinite nor subnormal.
        Real size = ::fabs(a) + ::fabs(b);
        x *= size > Real(0x1p100) ? Real(0.5) : size < Real(0x1p-100) ? Real(0x1p60) : Real(1);
        return size == 0 ? T(0) : x / abs(x);
    } else {
        return x > 0 ? T(1) : x == 0 ? T(0) : x != x ? x : T(-1);
    }
}

// Integer division truncates. Dividing by 0 gives 0, and the smallest value divided by -1 wraps.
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
    auto went_up = [&](T rest) { return (rest > 0 && T(0) > b) || (T(0) > rest && b > 0); };
    if constexpr (is_integer<T>) {
        return subtract(divide(a, b), T(went_up(op::fmod(a, b))));
    } else {
        if (::isinf(a) && b != 0) return a - a;
        // The quotient may have been rounded up to a whole number, which the exact remainder shows.
        T whole = ::floor(a / b), rest = whole == 0 ? a : ::fma(-whole, b, a);
        bool has_units = ::fabs(whole) <= T(sizeof(T) == 4 ? 0x1p24 : 0x1p53);
        return has_units && went_up(rest) ? whole - 1 : whole;
    }
}

// Integer powers. A check elsewhere rejects negative exponents.
BINARY(power) {
    T product = 1;
    for (Unsigned<T> bits = b; bits != 0; bits >>= 1, a = square(a)) {
        if (bits & 1) product = multiply(product, a);
    }
    return product;
}

template <class T>
DEVICE T nan_to_num(T x, T nan, T positive, T negative) {
    return x != x ? nan : !::isinf(x) ? x : x > 0 ? positive : negative;
}

template <class T, class Real>
DEVICE bool isclose(T a, T b, Real relative, Real absolute, bool equal_nan) {
    if (a == b || (equal_nan && a != a && b != b)) return true;
    // Neither the difference nor a modulus may overflow.
    if (::fmax(::fabs(op::real(b)), ::fabs(op::imag(b))) > Real(0x1p100))
        a *= Real(0.25), b *= Real(0.25), absolute *= Real(0.25);
    return op::isfinite(b) && op::absolute(a - b) <= absolute + relative * op::absolute(b);
}

// The number of leading elements of a table for which `holds` is true, by binary search. No index
// goes out of bounds, even if `holds` is true for later elements too.
template <class Table, class Holds>
DEVICE i64 count_while(Table table, Holds holds) {
    if (table.length < 1 << 18 && table.stride == 1) {
        // The table is mostly in the nearest cache, so instructions count. All threads take the
        // same steps. With exact halves, a warp's probes would be powers of two apart, and so in
        // one bank.
        i32 count = 0;
#pragma unroll 1
        for (i32 choices = table.length + 1; choices > 1;) {
            const i32 step = (choices - (choices >> 5)) >> 1;
            if (holds(widen(table.first[count + step - 1]))) count += step;
            choices -= step;
        }
        return count;
    }
    // In a long table the time goes to cache misses, and exact halves make the fewest probes.
    i64 low = 0, high = table.length;
#pragma unroll 1
    while (low < high) {
        const i64 middle = u64(low + high) / 2;
        if (holds(table[middle]))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

template <class T, class Table>
DEVICE T polyval(T x, Table coefficients) {
    T sum = coefficients.length > 0 ? coefficients[0] : T(0);
    for (i64 i = 1; i < coefficients.length; i++) {
        if constexpr (is_float<T>)
            sum = ::fma(sum, x, coefficients[i]);
        else
            sum = add(multiply(sum, x), coefficients[i]);
    }
    return sum;
}

// Resolves an index into an axis of this size. A negative index counts from the end.
DEVICE i64 from_end(i64 index, i64 size) { return index < 0 ? index + size : index; }

// An index that is out of range is reported elsewhere. Here it gives 0, so that the read stays in
// bounds.
template <class Table>
DEVICE auto take(i64 index, Table table) {
    return u64(index) < u64(table.length) ? table[index] : decltype(table[0])(0);
}

#undef UNARY
#undef BINARY

}  // namespace cuda_array::op
