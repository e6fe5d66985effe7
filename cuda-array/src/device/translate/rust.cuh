// Rust's types and operations, with the results that they have in a release build. The operations
// take widened values. The caller has already rejected the operands for which Rust panics.
#pragma once
#include "cuda_array/accumulator.cuh"
#include "cuda_array/math.cuh"

// Labels and variables that are never used, and statements that are never reached.
#pragma nv_diag_suppress 111, 177, 550

namespace cuda_array::rust {

// The state of one point's call. Only an EXACT run records where it has failed.
struct Run {
    // As a `bool` it would take several instructions to update.
    u32 has_failed;
    Failure failure;

    template <bool EXACT>
    DEVICE void fail(u32 place, u64 first, u64 second) {
        has_failed = 1;
        if (EXACT) failure = {place, first, second};
    }
};

template <class T, u64 LEN>
struct Array {
    typedef T Element;
    T at[LEN ? LEN : 1];
};

template <class T>
struct Pointer {
    T* to;
};

template <class Whole>
struct Subslice {
    Whole whole;
    u64 start, len;
};

// Row-major arrays, one for each field of the element.
template <int COLUMNS, int RANK, class Outside>
struct View {
    const u8* columns[COLUMNS];
    Array<u64, RANK> shape, position;
    Outside outside;
    // The place of the last element. `make_readable` sets it.
    u64 last;
};

// Whether views are near, as `Entry::call` defines it.
template <class Place>
constexpr bool IS_NEAR = sizeof(Place) == 4;

// Stands in for the elements of an empty view. It is as large as `MAX_COPIED_BYTES` in mod.rs.
__device__ const uint4 NO_ELEMENT[4] = {};

// After this, every place up to `view.last` can be read. So a read whose check has been deferred
// needs no branch, only a minimum.
template <class Place, bool MAY_BE_EMPTY, int COLUMNS, int RANK, class Outside>
DEVICE void make_readable(View<COLUMNS, RANK, Outside>& view) {
    Place len = 1;
    UNROLLED(int axis = 0; axis < RANK; axis++) len *= Place(view.shape.at[axis]);
    view.last = len - (len > 0);
    UNROLLED(int i = 0; i < COLUMNS; i++)
    view.columns[i] = len > 0 || !MAY_BE_EMPTY ? view.columns[i] : (const u8*)NO_ELEMENT;
}

// Narrows an index to a Place. Left to itself, the compiler would keep 64 bits and mask them, which
// costs twice as much.
template <class Place>
DEVICE Place lower(u64 index) {
    if constexpr (sizeof(Place) == 8) return index;
    u32 low;
    asm("cvt.u32.u64 %0, %1;" : "=r"(low) : "l"(index));
    return low;
}

// Gives `place`, which is below 2^31, but if WAITS only once `element` has been loaded.
//
// Across branches, the GPU waits for all of a thread's loads together. So if a loop asked for the
// next element before it waited for this one, it would wait for both.
template <bool WAITS, class T, class Place>
DEVICE Place once_loaded(const T& element, Place place) {
    if constexpr (!WAITS || sizeof(Place) == 8) return place;
    u32 word = 0;
    memcpy(&word, &element, sizeof element < 4 ? sizeof element : 4);
    return ::min(u32(place), word | 1u << 31);
}

template <class T, int ALIGNMENT>
DEVICE const T& at(const void* first, u64 place) {
    return *(const T*)__builtin_assume_aligned((const T*)first + place, ALIGNMENT);
}

template <class Whole>
DEVICE Whole repeated(const typename Whole::Element& element) {
    Whole whole;
    for (auto& own : whole.at) own = element;
    return whole;
}

template <class A, class B>
struct Pair {
    A first;
    B second;
};

template <class Tuple, class A, class B>
DEVICE Tuple as_tuple(Pair<A, B> pair) {
    return {pair.first, pair.second};
}

// A number as its bytes or the reverse, with the most significant byte first if IS_BIG.
template <class To, bool IS_BIG, class From>
DEVICE To with_bytes(const From& from) {
    const auto given = from_bits<Array<u8, sizeof(To)>>(from);
    Array<u8, sizeof(To)> bytes;
    UNROLLED(u32 i = 0; i < sizeof(To); i++)
    bytes.at[i] = given.at[IS_BIG ? sizeof(To) - 1 - i : i];
    return from_bits<To>(bytes);
}

enum Border { REFLECT, MIRROR, NEAREST, WRAP, CONSTANT };

// The index of the element that a window finds at an offset, or a negative number for the constant
// border. If Index has 32 bits, the offset must be less than the size.
template <Border BORDER, class Index>
DEVICE Index fold(u64 position, i64 offset, u64 axis) {
    const Index size = axis, period = BORDER == WRAP      ? size
                                      : BORDER == REFLECT ? 2 * size
                                                          : 2 * size - 2;
    Index index = op::add(Index(position), Index(offset));
    if constexpr (sizeof(Index) == 8) {
        if (u64(index) < axis) return index;
        if (BORDER == CONSTANT) return -1;
        if (BORDER == NEAREST || size == 1) return offset < 0 ? 0 : size - 1;
        index = (offset % period + period + Index(position)) % period;
    }
    // The sign of an offset is usually known at compile time, which removes one of the two tests.
    const bool is_before = offset < 0 && index < 0,
               is_after = (offset > 0 || sizeof(Index) == 8) && index >= size;
    if (BORDER == CONSTANT) return is_after ? -1 : index;
    if (BORDER == NEAREST) return is_before ? 0 : is_after ? size - 1 : index;
    if (BORDER == WRAP) return is_before ? index + size : is_after ? index - size : index;
    return (is_before  ? -index
            : is_after ? period - index
                       : index) -
           (BORDER == REFLECT && (is_before || is_after));
}

template <class T>
constexpr u32 BITS = 8 * sizeof(T);
// The bits of an integer, with zeros above them.
template <class T>
DEVICE Unsigned<T> bits_of(T x) {
    return Unsigned<T>(x) & ~Unsigned<T>(0) >> (BITS<Unsigned<T>> - BITS<T>);
}
template <class T>
constexpr T LARGEST = T(~0ull >> (64 - BITS<T> + is_signed<T>));
template <class T>
constexpr T SMALLEST = T(~LARGEST<T>);

#define UNARY(name)    \
    template <class T> \
    DEVICE auto name(T x)
#define BINARY(name)   \
    template <class T> \
    DEVICE auto name(T a, T b)
#define MIXED(name)             \
    template <class T, class U> \
    DEVICE auto name(T a, U b)
#define ALIAS(name, function)  \
    template <class... T>      \
    DEVICE auto name(T... x) { \
        return function(x...); \
    }

// clang-format off
ALIAS(add, op::add) ALIAS(sub, op::subtract) ALIAS(mul, op::multiply) ALIAS(neg, op::negative)
ALIAS(not_, op::invert) ALIAS(bitand_, op::bitwise_and) ALIAS(bitor_, op::bitwise_or) ALIAS(bitxor, op::bitwise_xor)
BINARY(div) { return T(a / b); }
BINARY(rem) { if constexpr (is_float<T>) return ::fmod(a, b); else return T(a % b); }
MIXED(shl) { return T(Unsigned<T>(a) << (b & (BITS<T> - 1))); }
MIXED(shr) { return T(a >> (b & (BITS<T> - 1))); }

ALIAS(abs, op::absolute)
BINARY(min) { if constexpr (is_float<T>) return ::fmin(a, b); else return b < a ? b : a; }
BINARY(max) { if constexpr (is_float<T>) return ::fmax(a, b); else return b < a ? a : b; }
template <class T> DEVICE T clamp(T x, T low, T high) { return x < low ? low : x > high ? high : x; }
UNARY(signum) { if constexpr (is_float<T>) return x != x ? x : ::copysign(T(1), x); else return op::sign(x); }
BINARY(rem_euclid) { const T rest = rust::rem(a, b); return rest < 0 ? op::add(rest, op::absolute(b)) : rest; }
BINARY(div_euclid) {
    T whole = a / b;
    if constexpr (is_float<T>) whole = ::trunc(whole);
    return rust::rem(a, b) < 0 ? op::add(whole, T(b > 0 ? -1 : 1)) : whole;
}

ALIAS(wrapping_add, op::add) ALIAS(wrapping_sub, op::subtract) ALIAS(wrapping_mul, op::multiply)
ALIAS(wrapping_div, op::divide) ALIAS(wrapping_rem, op::fmod) ALIAS(wrapping_neg, op::negative)
ALIAS(wrapping_abs, op::absolute) ALIAS(wrapping_shl, rust::shl) ALIAS(wrapping_shr, rust::shr)
ALIAS(unsigned_abs, op::absolute)
MIXED(wrapping_add_signed) { return op::add(a, T(b)); }
MIXED(pow) {
    T product = 1;
    for (; b != 0; b >>= 1, a = op::multiply(a, a)) product = b & 1 ? op::multiply(product, a) : product;
    return product;
}
ALIAS(wrapping_pow, rust::pow)
BINARY(abs_diff) { return a < b ? op::subtract(b, a) : op::subtract(a, b); }
BINARY(div_ceil) { return T(a / b + (a % b != 0)); }
BINARY(is_multiple_of) { return b == 0 ? a == 0 : a % b == 0; }
UNARY(is_positive) { return x > 0; }
UNARY(is_negative) { return x < 0; }

BINARY(overflowing_add) { const T sum = op::add(a, b); return Pair<T, bool>{sum, (sum < a) != (b < 0)}; }
BINARY(overflowing_sub) { const T rest = op::subtract(a, b); return Pair<T, bool>{rest, (rest > a) != (b < 0)}; }
BINARY(overflowing_mul) {
    const T low = op::multiply(a, b);
    if constexpr (sizeof(T) < 8) return Pair<T, bool>{low, u64(a) * u64(b) != u64(low)};
    else if constexpr (is_signed<T>) return Pair<T, bool>{low, __mul64hi(a, b) != low >> 63};
    else return Pair<T, bool>{low, __umul64hi(a, b) != 0};
}
template <class T> DEVICE T saturated(Pair<T, bool> result, bool is_low) {
    return !result.second ? result.first : is_low ? SMALLEST<T> : LARGEST<T>;
}
BINARY(saturating_add) { return saturated(overflowing_add(a, b), b < 0); }
BINARY(saturating_sub) { return saturated(overflowing_sub(a, b), b > 0); }
BINARY(saturating_mul) { return saturated(overflowing_mul(a, b), (a < 0) != (b < 0)); }
MIXED(overflowing_add_signed) { const T sum = op::add(a, T(b)); return Pair<T, bool>{sum, (sum < a) != (b < 0)}; }
MIXED(saturating_add_signed) { return saturated(overflowing_add_signed(a, b), b < 0); }
template <class T> DEVICE Pair<bool, T> checked(Pair<T, bool> result) {
    return {!result.second, result.second ? T(0) : result.first};
}
BINARY(checked_add) { return checked(overflowing_add(a, b)); }
BINARY(checked_sub) { return checked(overflowing_sub(a, b)); }
BINARY(checked_mul) { return checked(overflowing_mul(a, b)); }
MIXED(checked_add_signed) { return checked(overflowing_add_signed(a, b)); }
BINARY(can_divide) { return b != 0 && !(is_signed<T> && a == SMALLEST<T> && b == T(-1)); }
BINARY(checked_div) { return Pair<bool, T>{can_divide(a, b), T(can_divide(a, b) ? a / b : 0)}; }
BINARY(checked_rem) { return Pair<bool, T>{can_divide(a, b), T(can_divide(a, b) ? a % b : 0)}; }
BINARY(next_multiple_of) { return a % b == 0 ? a : op::add(a, T(b - a % b)); }
BINARY(midpoint) {
    if constexpr (is_float<T>) {
        return op::isfinite(a + b) ? (a + b) / 2 : a / 2 + b / 2;
    } else {
        // This rounds down, so a negative result that is not exact moves up towards zero.
        const T down = (a & b) + ((a ^ b) >> 1);
        return T(down + (down < 0 && (a ^ b) & 1));
    }
}

// As for `Ordering`, or 2 if the numbers have no order.
BINARY(order) { return i8(a < b ? -1 : a > b ? 1 : a == b ? 0 : 2); }
ALIAS(cmp, order)
BINARY(partial_cmp) { return Pair<bool, i8>{order(a, b) != 2, i8(order(a, b) % 2)}; }
UNARY(total_key) {
    const auto bits = from_bits<Unsigned<T>>(x), sign = Unsigned<T>(1) << (BITS<T> - 1);
    return bits & sign ? ~bits : bits | sign;
}
BINARY(total_cmp) { return order(total_key(a), total_key(b)); }

UNARY(count_ones) { return sizeof(T) == 8 ? __popcll(x) : __popc(bits_of(x)); }
UNARY(leading_zeros) { return sizeof(T) == 8 ? __clzll(x) : __clz(bits_of(x)) - (32 - i32(BITS<T>)); }
UNARY(reverse_bits) { if constexpr (sizeof(T) == 8) return T(__brevll(x)); else return T(__brev(x) >> (32 - BITS<T>)); }
UNARY(trailing_zeros) { return leading_zeros(reverse_bits(x)); }
UNARY(count_zeros) { return count_ones(T(~x)); }
UNARY(leading_ones) { return leading_zeros(T(~x)); }
UNARY(trailing_ones) { return trailing_zeros(T(~x)); }
MIXED(rotate_left) { return T(bits_of(a) << (b % BITS<T>) | bits_of(a) >> ((0 - b) % BITS<T>)); }
MIXED(rotate_right) { return rotate_left(a, 0 - b); }
UNARY(swap_bytes) {
    Unsigned<T> swapped = 0;
    UNROLLED(u32 shift = 0; shift < BITS<T>; shift += 8) swapped = swapped << 8 | (bits_of(x) >> shift & 0xff);
    return T(swapped);
}
UNARY(is_power_of_two) { return count_ones(x) == 1; }
UNARY(ilog2) { return BITS<T> - 1 - leading_zeros(x); }
UNARY(ilog10) { u32 digits = 0; for (; x >= 10; x /= 10) digits++; return digits; }
UNARY(next_power_of_two) { return x <= 1 ? T(1) : T(Unsigned<T>(2) << rust::ilog2(T(x - 1))); }
UNARY(isqrt) {
    const u64 rough = ::min(u64(::sqrt(f64(x))), 0xffffffffull);
    return rough - (rough * rough > u64(x)) + (rough < 0xffffffffull && (rough + 1) * (rough + 1) <= u64(x));
}

ALIAS(floor, ::floor) ALIAS(ceil, ::ceil) ALIAS(round, ::round) ALIAS(round_ties_even, ::rint) ALIAS(trunc, ::trunc)
ALIAS(copysign, ::copysign) ALIAS(mul_add, ::fma) ALIAS(sqrt, ::sqrt) ALIAS(exp, ::exp) ALIAS(exp_m1, ::expm1)
ALIAS(ln, ::log) ALIAS(ln_1p, ::log1p) ALIAS(sin, ::sin) ALIAS(cos, ::cos) ALIAS(tan, ::tan) ALIAS(asin, ::asin)
ALIAS(acos, ::acos) ALIAS(atan, ::atan) ALIAS(atan2, ::atan2) ALIAS(sinh, ::sinh) ALIAS(cosh, ::cosh)
ALIAS(tanh, ::tanh) ALIAS(asinh, ::asinh) ALIAS(acosh, ::acosh) ALIAS(atanh, ::atanh)
ALIAS(cbrt, math::cbrt) ALIAS(exp2, math::exp2) ALIAS(log2, math::log2) ALIAS(log10, math::log10)
ALIAS(hypot, math::hypot) ALIAS(powf, math::power) ALIAS(recip, op::reciprocal) ALIAS(to_radians, op::deg2rad)
ALIAS(is_nan, op::isnan) ALIAS(is_infinite, op::isinf) ALIAS(is_finite, op::isfinite)
UNARY(fract) { return x - ::trunc(x); }
BINARY(log) { return ::log(a) / ::log(b); }
UNARY(to_degrees) { return x * T(180 / M_PI); }
UNARY(sin_cos) {
    Pair<T, T> both;
    if constexpr (sizeof(T) == 4) ::sincosf(x, &both.first, &both.second); else ::sincos(x, &both.first, &both.second);
    return both;
}
MIXED(powi) {
    T product = 1;
    for (u32 rest = op::absolute(b); rest != 0; rest >>= 1, a *= a) product = rest & 1 ? product * a : product;
    return b < 0 ? 1 / product : product;
}
template <class T> constexpr T LEAST_NORMAL = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
UNARY(is_normal) { return ::fabs(x) >= LEAST_NORMAL<T> && !::isinf(x); }
UNARY(is_subnormal) { return ::fabs(x) < LEAST_NORMAL<T> && x != 0; }
UNARY(is_sign_negative) { return from_bits<Unsigned<T>>(x) >> (BITS<T> - 1) != 0; }
UNARY(is_sign_positive) { return !is_sign_negative(x); }
// clang-format on

#undef UNARY
#undef BINARY
#undef MIXED
#undef ALIAS

}  // namespace cuda_array::rust
