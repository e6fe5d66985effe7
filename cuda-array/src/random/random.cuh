// Random numbers as pure functions of a seed, the number of a draw and an element's index.
//
// The bits are Philox4x32-10's (Salmon, Moraes, Dror and Shaw, 2011). Neighbouring elements take
// parts of one block, which the compiler computes once where it sees that they are neighbours.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::random {

struct Block {
    u32 words[4];

    DEVICE u64 half(bool second) const {
        return second ? u64(words[3]) << 32 | words[2] : u64(words[1]) << 32 | words[0];
    }
};

// The low word and the high one. Written in C++, it takes an addition more.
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

// From `low` to `last`. There are 32 or 64 more bits than the range needs, so no value is likelier
// than another by more than one part in 2^32.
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

template <class... Rest>
DEVICE f32 polynomial(f32 x, f32 highest, Rest... rest) {
    ((highest = fmaf(highest, x, rest)), ...);
    return highest;
}

// What sqrtf gives, without its branch for tiny numbers.
DEVICE f32 root(f32 x) {
    f32 inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x + 0x1p-100f));
    const f32 estimate = x * inverse;
    return fmaf(fmaf(-estimate, estimate, x), inverse * 0.5f, estimate);
}

// Box and Muller's pairs. The functions are fitted polynomials, good to 2e-7, which are quicker
// than the general ones and the same on every GPU.
DEVICE f32 normal32(u64 index, u64 draw, u64 seed) {
    const u64 bits = bits64(index >> 1, draw, seed);
    const i32 share = __float_as_int(fmaf(u32(bits), 0x1p-32f, 0x1p-33f));
    // As 2^n (1 + f), with 1 + f within a factor of the root of 2 from 1.
    const i32 exponent = (share - 0x3f3504f3) & 0xff800000;
    const f32 f = __int_as_float(share - exponent) - 1;
    const f32 logarithm =
        f * polynomial(f, -0.17487891f, 0.287546605f, -0.298981905f, 0.331213921f, -0.399139553f,
                       0.500043094f, -0.666683674f, 0.999999762f, -2.0f);
    const f32 radius = root(fmaf(exponent, f32(-2 * M_LN2 * 0x1p-23), logarithm));

    // The angle is this many half turns, from -1/2 to 1/2, and its lowest bit turns it around.
    const u32 angle = bits >> 32;
    const f32 t = i32(angle) * 0x1p-32f, square = t * t;
    const f32 cosine =
        polynomial(square, 0.219689608f, -1.33187652f, 4.05841112f, -4.934793f, 0.99999994f);
    const f32 sine =
        t * polynomial(square, 0.0776576623f, -0.598291278f, 2.55007744f, -5.1677103f, 3.14159274f);
    return __uint_as_float(__float_as_uint(radius) ^ angle << 31) * (index & 1 ? sine : cosine);
}

// Above 0 and below 1.
DEVICE f64 open_unit(u64 bits) { return (bits >> 11 | 1) * 0x1p-53; }

DEVICE f64 normal_of(const Block& block, bool second) {
    f64 sine, cosine;
    sincospi(2 * open_unit(block.half(true)), &sine, &cosine);
    return sqrt(-2 * log(open_unit(block.half(false)))) * (second ? sine : cosine);
}

DEVICE f64 normal64(u64 index, u64 draw, u64 seed) {
    return normal_of(philox(index >> 1, draw, seed), index & 1);
}

// One element's own blocks, for the methods that try until they succeed. They are numbered in the
// top bits of the draw.
struct Tries {
    u64 index, draw, seed;

    DEVICE Block next() { return philox(index, draw += 1ull << 52, seed); }
    DEVICE f64 unit() { return open_unit(next().half(false)); }
};

// Valid parameters need a few tries, and never this many. Others are refused, but must end too.
constexpr int MAX_TRIES = 512;

// The logarithm of a gamma variate, by Marsaglia and Tsang's method (2000).
__device__ __noinline__ f64 log_gamma(Tries tries, f64 shape) {
    if (!(shape > 0)) return -INFINITY;
    const f64 boost = shape < 1 ? log(tries.unit()) / shape : 0;
    const f64 d = shape + (shape < 1) - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (int i = 0; i < MAX_TRIES; i++) {
        const f64 x = normal_of(tries.next(), false), root = 1 + c * x, v = root * root * root;
        if (root > 0 && log(tries.unit()) < x * x / 2 + d * (1 - v + log(v)))
            return log(d * v) + boost;
    }
    return log(shape);
}

DEVICE f64 gamma(u64 index, u64 draw, u64 seed, f64 shape) {
    return exp(log_gamma({index, draw, seed}, shape));
}

// From logarithms, since small parameters give gamma variates that underflow.
DEVICE f64 beta(u64 index, u64 draw, u64 seed, f64 a, f64 b) {
    const f64 x = log_gamma({index, draw, seed}, a),
              y = log_gamma({index, draw + (1ull << 63), seed}, b);
    return 1 / (1 + exp(y - x));
}

// log(k!) less Stirling's approximation of it, for k above 0.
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

// Small means by inversion, and others by Hörmann's transformed rejection (1993).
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

// The same two methods, for a chance of at most a half.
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
    // Successes and failures are as two Poisson variates that are known to sum to n.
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
