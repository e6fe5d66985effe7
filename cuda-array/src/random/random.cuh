// Random numbers as pure functions of a seed, the number of a draw and an element's index.
//
// The bits come from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Neighbouring elements
// take parts of the same 128-bit block. The compiler computes that block only once if it can see
// that the elements are neighbours.
#pragma once
#include "cuda_array/root.cuh"
#include "cuda_array/scaled.cuh"

namespace cuda_array::random {

struct Block {
    u32 words[4];

    DEVICE u64 half(bool second) const {
        return second ? u64(words[3]) << 32 | words[2] : u64(words[1]) << 32 | words[0];
    }
};

// The low and the high word of a * b. Plain C++ compiles to one more addition than this PTX.
DEVICE uint2 product(u32 a, u32 b) {
    uint2 words;
    asm("{ .reg .u64 wide; mul.wide.u32 wide, %2, %3; mov.b64 {%0, %1}, wide; }"
        : "=r"(words.x), "=r"(words.y)
        : "r"(a), "r"(b));
    return words;
}

DEVICE Block philox(u64 number, u64 draw, u64 seed) {
    u32 a = number, b = number >> 32, c = draw, d = draw >> 32, key0 = seed, key1 = seed >> 32;
    UNROLLED(int round = 0; round < 10; round++) {
        const uint2 first = product(a, 0xd2511f53u), second = product(c, 0xcd9e8d57u);
        a = second.y ^ b ^ key0, b = second.x;
        c = first.y ^ d ^ key1, d = first.x;
        key0 += 0x9e3779b9u, key1 += 0xbb67ae85u;
    }
    return {a, b, c, d};
}

DEVICE u64 bits64(u64 index, u64 draw, u64 seed) {
    return philox(index >> 1, draw, seed).half(index & 1);
}

DEVICE u32 bits32(u64 index, u64 draw, u64 seed) {
    return bits64(index >> 1, draw, seed) >> 32 * (index & 1);
}

// A uniform integer from `low` to `last`, inclusive. It uses 32 or 64 more bits than the range
// needs, so no value is likelier than another by more than one part in 2^32.
template <class T>
DEVICE T integer(u64 index, u64 draw, u64 seed, T low, T last) {
    const u64 range = u64(last) - u64(low) + 1;
    if constexpr (sizeof(T) < 8) {
        return u64(low) + __umul64hi(bits64(index, draw, seed), range);
    } else {
        const Block block = philox(index, draw, seed);
        const u64 bits = block.half(true), below = __umul64hi(block.half(false), range);
        const u64 step = __umul64hi(bits, range) + (bits * range + below < below);
        return u64(low) + (range == 0 ? bits : step);
    }
}

// low + unit * (high - low), for a `unit` below 1. Every operation rounds down, so the result is
// below `high`, and each float's probability is in proportion to the gap to the next float.
template <class T>
DEVICE T uniform(T unit, T low, T high) {
    const T scale = ::isinf(high - low) ? 2 : 1, half = ::isinf(high - low) ? 0.5 : 1;
    low *= half, high *= half;
    // When rounding down, a sum of 0 is -0. Adding 0 makes it +0.
    if constexpr (is_same<T, f32>)
        return __fmaf_rd(unit, __fadd_rd(high, -low), low) * scale + 0;
    else
        return __fma_rd(unit, __dadd_rd(high, -low), low) * scale + 0;
}

// Rounds down to a 16-bit float.
template <class T>
DEVICE T rounded_down(f32 x) {
    T nearest = narrow<T>(x);
    if (widen(nearest) > x) nearest.bits += x < 0 ? 1 : -1;
    return nearest;
}

template <class T, class... Rest>
DEVICE T polynomial(T x, T highest, Rest... rest) {
    ((highest = fma(highest, x, rest)), ...);
    return highest;
}

// The Box-Muller transform, which gives a pair of variates. The logarithm, sine and cosine are
// fitted polynomials, good to 2e-7. They are quicker than the library's, and the same on every GPU.
DEVICE f32 normal32(u64 index, u64 draw, u64 seed) {
    const u64 bits = bits64(index >> 1, draw, seed);
    const i32 share = __float_as_int(fmaf(u32(bits), 0x1p-32f, 0x1p-33f));
    // Write `share` as 2^n (1 + f), with 1 + f between 1 / sqrt(2) and sqrt(2).
    const i32 exponent = (share - 0x3f3504f3) & 0xff800000;
    const f32 f = __int_as_float(share - exponent) - 1;
    const f32 logarithm =
        f * polynomial(f, -0.17487891f, 0.287546605f, -0.298981905f, 0.331213921f, -0.399139553f,
                       0.500043094f, -0.666683674f, 0.999999762f, -2.0f);
    const f32 radius = quick_root(fmaf(exponent, f32(-2 * M_LN2 * 0x1p-23), logarithm));

    // The angle is t half turns, with t from -1/2 to 1/2. The lowest bit adds another half turn.
    const u32 angle = bits >> 32;
    const f32 t = i32(angle) * 0x1p-32f, square = t * t;
    const f32 cosine =
        polynomial(square, 0.219689608f, -1.33187652f, 4.05841112f, -4.934793f, 0.99999994f);
    const f32 sine =
        t * polynomial(square, 0.0776576623f, -0.598291278f, 2.55007744f, -5.1677103f, 3.14159274f);
    return __uint_as_float(__float_as_uint(radius) ^ angle << 31) * (index & 1 ? sine : cosine);
}

// A uniform value strictly between 0 and 1.
DEVICE f64 open_unit(u64 bits) { return (bits >> 11 | 1) * 0x1p-53; }

// The library's division, square root, logarithm and sine have branches, which stop the compiler
// from sharing work between two neighbouring elements. So the functions below use Newton's method
// and Taylor series, each accurate to a rounding error.

// x / divisor, for a divisor from 1.7 to 2.42.
DEVICE f64 quotient(f64 x, f64 divisor) {
    f64 inverse = fma(divisor, -0.23902, 0.98507);
    UNROLLED(int i = 0; i < 3; i++) inverse = fma(fma(-divisor, inverse, 1.0), inverse, inverse);
    const f64 rough = x * inverse;
    return fma(fma(-divisor, rough, x), inverse, rough);
}

// The square root of a positive number that is not subnormal.
DEVICE f64 root(f64 x) {
    f64 inverse = __longlong_as_double(0x5fe6eb50c7b537a9ll - (__double_as_longlong(x) >> 1));
    UNROLLED(int i = 0; i < 3; i++) inverse *= fma(-0.5 * x * inverse, inverse, 1.5);
    const f64 rough = x * inverse;
    return fma(fma(-rough, rough, x), 0.5 * inverse, rough);
}

DEVICE f64 normal_of(const Block& block, bool second) {
    const i64 share = __double_as_longlong(open_unit(block.half(false)));
    // Write `share` as 2^n m, with m between 1 / sqrt(2) and sqrt(2).
    const i32 exponent = (share - 0x3fe6a09e667f3bcdll) >> 52;
    const f64 m = __longlong_as_double(share - (u64(exponent) << 52));
    const f64 s = quotient(m - 1, m + 1);
    const f64 half_logarithm = s * polynomial(s * s, 1.0 / 19, 1.0 / 17, 1.0 / 15, 1.0 / 13,
                                              1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0);
    const f64 radius = root(-4 * fma(f64(exponent), M_LN2 / 2, half_logarithm));

    // Split the angle into whole quarter turns and a remainder of at most an eighth of a turn.
    const u64 turn = block.half(true) | 1 << 11;
    const u32 quarters = (turn + (1ull << 61)) >> 62;
    const f64 rest = (i64(turn << 2) >> 13) * (M_PI * 0x1p-52), square = rest * rest;
    const f64 sine =
        rest * polynomial(square, -1.0 / 1307674368000, 1.0 / 6227020800, -1.0 / 39916800,
                          1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0);
    const f64 cosine = polynomial(square, 1.0 / 20922789888000, -1.0 / 87178291200, 1.0 / 479001600,
                                  -1.0 / 3628800, 1.0 / 40320, -1.0 / 720, 1.0 / 24, -0.5, 1.0);
    // A cosine is the sine of a quarter turn more.
    const u32 phase = quarters + !second;
    return (phase & 2 ? -radius : radius) * (phase & 1 ? cosine : sine);
}

DEVICE f64 normal64(u64 index, u64 draw, u64 seed) {
    return normal_of(philox(index >> 1, draw, seed), index & 1);
}

// One element's own sequence of Philox blocks, for rejection sampling. The top bits of `draw` count
// the tries.
struct Tries {
    u64 index, draw, seed;

    DEVICE Block next() { return philox(index, draw += 1ull << 52, seed); }
    DEVICE f64 unit() { return open_unit(next().half(false)); }
};

// Valid parameters never need this many tries. Invalid ones are reported as errors, but their loops
// must end too.
constexpr int MAX_TRIES = 512;

// A gamma variate is size * exp(log_unit / shape). The second factor is 1 if shape >= 1. It is kept
// as a logarithm because it would underflow f64 for a small shape.
struct Gamma {
    f64 size, log_unit;
};

// By Marsaglia and Tsang's method (2000).
__device__ __noinline__ Gamma gamma_parts(Tries tries, f64 shape) {
    if (!(shape > 0)) return {0, -1};
    const f64 log_unit = shape < 1 ? log(tries.unit()) : 0;
    const f64 d = shape + (shape < 1) - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (int i = 0; i < MAX_TRIES; i++) {
        const f64 x = normal_of(tries.next(), false), t = c * x, root = 1 + t;
        if (!(root > 0)) continue;
        const f64 v = root * root * root, logarithm = log(tries.unit());
        if (fabs(t) > 1e-3) {
            if (logarithm < x * x / 2 + d * (1 - v + log(v))) return {d * v, log_unit};
        } else if (logarithm < x * x * t * t * (t * (1.0 / 15 - t / 18) - 1.0 / 12)) {
            // This is the series of the bound above, whose direct form cancels for a large shape.
            return {d + d * t * (3 + t * (3 + t)), log_unit};
        }
    }
    return {shape, 0};
}

DEVICE f64 gamma(u64 index, u64 draw, u64 seed, f64 shape, f64 scale) {
    const Gamma x = gamma_parts({index, draw, seed}, shape);
    const f64 exponent = x.log_unit / shape;
    return exponent > -600 ? x.size * exp(exponent) * scale : exp(exponent + log(scale)) * x.size;
}

// x / (x + y) for two gamma variates, from the logarithm of their ratio.
DEVICE f64 beta(u64 index, u64 draw, u64 seed, f64 a, f64 b) {
    const Gamma x = gamma_parts({index, draw, seed}, a),
                y = gamma_parts({index, draw + (1ull << 63), seed}, b);
    // Each exponent alone may be infinite.
    const f64 least = fmin(a, b),
              exponent = (y.log_unit * (least / b) - x.log_unit * (least / a)) / least;
    const f64 logarithm = scaled::log_ratio(y.size, x.size) + exponent;
    return logarithm > 700 ? exp(-logarithm) : 1 / (1 + exp(logarithm));
}

// log(k!) minus Stirling's approximation of it, for k above 0.
DEVICE f64 stirling_error(f64 k) {
    if (k < 16) return lgamma(k + 1) - (k + 0.5) * log(k) + k - 0.9189385332046728;
    const f64 r = 1 / (k * k);
    return (1.0 / 12 - (1.0 / 360 - (1.0 / 1260 - r / 1680) * r) * r) / k;
}

// The logarithm of Poisson's probability of k, in Loader's form (2000), which does not cancel where
// the rate is large.
DEVICE f64 log_poisson(f64 k, f64 rate) {
    if (k == 0) return -rate;
    const f64 deviance = k * log1p((k - rate) / rate) - (k - rate);
    return -deviance - stirling_error(k) - log(2 * M_PI * k) / 2;
}

// Uses inversion for small means, and otherwise Hörmann's transformed rejection (1993).
__device__ __noinline__ i64 poisson(u64 index, u64 draw, u64 seed, f64 rate) {
    Tries tries{index, draw, seed};
    if (!(rate >= 10)) {
        f64 left = tries.unit(), chance = exp(-rate);
        int k = 0;
        for (; left > chance && k < 64; chance *= rate / ++k) left -= chance;
        return k;
    }
    const f64 b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b;
    const f64 height = 1.1239 + 1.1328 / (b - 3.4), sure = 0.9277 - 3.6224 / (b - 2);
    for (int i = 0; i < MAX_TRIES; i++) {
        const Block block = tries.next();
        const f64 u = open_unit(block.half(false)) - 0.5, v = open_unit(block.half(true));
        const f64 margin = 0.5 - fabs(u), k = floor((2 * a / margin + b) * u + rate + 0.43);
        if (margin >= 0.07 && v <= sure) return to_integer<i64>(k);
        if (k >= 0 && log(v * height / (a / (margin * margin) + b)) <= log_poisson(k, rate))
            return to_integer<i64>(k);
    }
    return to_integer<i64>(rate);
}

// A binomial variate for p <= 1/2, by the same two methods as `poisson`.
DEVICE f64 rare_binomial(Tries tries, f64 n, f64 p) {
    const f64 q = 1 - p, spread = sqrt(n * p * q);
    if (!(n * p >= 10)) {
        f64 left = tries.unit(), chance = exp(n * log1p(-p));
        int k = 0;
        for (; left > chance && k < fmin(n, 64.0); k++)
            left -= chance, chance *= (n - k) / (k + 1) * p / q;
        return k;
    }
    const f64 b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * p;
    const f64 height = (2.83 + 5.1 / b) * spread, sure = 0.92 - 4.2 / b;
    // Successes and failures are distributed like two Poisson variates, given that they sum to n.
    auto log_chance = [&](f64 k) { return log_poisson(k, n * p) + log_poisson(n - k, n * q); };
    for (int i = 0; i < MAX_TRIES; i++) {
        const Block block = tries.next();
        const f64 u = open_unit(block.half(false)) - 0.5, v = open_unit(block.half(true));
        const f64 margin = 0.5 - fabs(u), k = floor((2 * a / margin + b) * u + n * p + 0.5);
        if (k < 0 || k > n) continue;
        if (margin >= 0.07 && v <= sure) return k;
        const f64 bound = log_chance(k) - log_chance(floor((n + 1) * p));
        if (log(v * height / (a / (margin * margin) + b)) <= bound) return k;
    }
    return floor(n * p);
}

__device__ __noinline__ i64 binomial(u64 index, u64 draw, u64 seed, i64 n, f64 p) {
    const u64 rare = to_integer<i64>(rare_binomial({index, draw, seed}, n, fmin(p, 1 - p)));
    return p > 0.5 ? n - rare : rare;
}

}  // namespace cuda_array::random
