// The element types, as they are stored and as they are computed with.
//
// Every operation widens its operands, computes, and narrows its result to the element type. So a
// fused expression rounds exactly where separate ones would.
#pragma once

// Each kernel uses a part of these templates, and the rest is unreachable there.
#pragma nv_diag_suppress 128, 186

#define DEVICE __device__ __forceinline__
#define UNROLLED _Pragma("unroll") for

namespace cuda_array {

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

// Any byte but 0 is true.
struct boolean {
    u8 bits;
};
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <class T>
constexpr bool is_complex = false;
template <class T>
constexpr bool is_integer = !is_float<T> && !is_complex<T>;
template <class T>
constexpr bool is_signed = T(-1) < T(1);

template <bool CONDITION, class Then, class Else>
struct Choose {
    typedef Then Type;
};
template <class Then, class Else>
struct Choose<false, Then, Else> {
    typedef Else Type;
};

// What integers are computed in, since signed overflow is undefined.
template <class T>
using Unsigned = typename Choose<sizeof(T) == 8, u64, u32>::Type;

template <class To, class From>
DEVICE To from_bits(const From& from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
DEVICE T widen(T x) {
    return x;
}
DEVICE bool widen(boolean x) { return x.bits != 0; }
DEVICE f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
DEVICE f32 widen(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

// Saturates, and takes NaN to 0.
template <class To, class From>
DEVICE To to_integer(From x) {
    if constexpr (is_signed<To>) {
        if (x != x) return 0;
    } else {
        x = ::fmax(x, From(0));
    }
    if constexpr (sizeof(To) == 8 && is_signed<To>)
        return is_same<From, f32> ? __float2ll_rz(x) : __double2ll_rz(x);
    else if constexpr (sizeof(To) == 8)
        return is_same<From, f32> ? __float2ull_rz(x) : __double2ull_rz(x);
    else if constexpr (is_same<To, u32>)
        return is_same<From, f32> ? __float2uint_rz(x) : __double2uint_rz(x);
    else {
        constexpr i32 HIGH = ~0u >> (32 - 8 * sizeof(To) + is_signed<To>),
                      LOW = is_signed<To> ? ~HIGH : 0;
        return min(max(is_same<From, f32> ? __float2int_rz(x) : __double2int_rz(x), LOW), HIGH);
    }
}

template <class From>
DEVICE f16 to_f16(From x) {
    f16 half;
    if constexpr (is_same<From, f64>)
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half.bits) : "d"(x));
    else
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(f32(x)));
    return half;
}

template <class From>
DEVICE bf16 to_bf16(From x) {
    f32 single = x;
    if constexpr (!is_same<From, f32> && sizeof(From) >= 4) {
        // Rounding to odd first avoids a double-rounding error.
        single = is_same<From, i64>   ? __ll2float_rz(x)
                 : is_same<From, u64> ? __ull2float_rz(x)
                                      : __double2float_rz(x);
        single = __uint_as_float(__float_as_uint(single) | (From(single) != x));
    }
    bf16 half;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(single));
#else
    u32 bits = __float_as_uint(single);
    half.bits = single != single ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    return half;
}

template <class To, class From>
DEVICE To narrow(From x) {
    if constexpr (is_same<To, From>)
        return x;
    else if constexpr (is_same<To, boolean> || is_same<To, bool>)
        return To{x != From(0)};
    else if constexpr (is_complex<To>)
        return To(x);
    else if constexpr (is_complex<From>)
        return narrow<To>(x.real());
    else if constexpr (is_same<To, f16>)
        return to_f16(x);
    else if constexpr (is_same<To, bf16>)
        return to_bf16(x);
    else if constexpr (is_float<From> && !is_float<To>)
        return to_integer<To>(x);
    else
        return To(x);
}

// A division of 64 bits takes several times as long as one of 32, which mostly is enough.
DEVICE u64 index_quotient(u64 a, u64 b) { return (a | b) >> 32 ? a / b : u32(a) / u32(b); }

}  // namespace cuda_array
