// SciPy's special functions. Equation numbers are those of the DLMF.
//
// The beta function and the incomplete functions are computed in `f64`, whatever the element type.
// So are the other functions where they oscillate, since digits cancel near each zero.
#pragma once
#include <cuda_safe/precise.cuh>
#include "cuda_array/types.cuh"

namespace cuda_array::special {

namespace precise = cuda_safe::precise;

#define OUTLINED inline __device__ __noinline__
#define OF_ONE(name)   \
    template <class T> \
    DEVICE T name(T x)
#define OF_TWO(name)   \
    template <class T> \
    DEVICE T name(T x, T y)

constexpr f64 PI = 3.141592653589793, ROOT_HALF = 0.7071067811865476, EPSILON = 0x1p-53;
// 1 / sqrt(2π)
constexpr f64 NORMAL_PEAK = 0.3989422804014327;

DEVICE f32 infinity() { return __uint_as_float(0x7f800000); }
DEVICE f32 undefined() { return __uint_as_float(0x7fffffff); }

// The special cases are infinities, signs of zeros, and exact values that CUDA's functions miss.
// clang-format off
OF_ONE(erf) { return ::erf(x); }
OF_ONE(erfc) { return ::erfc(x); }
OF_ONE(erfcx) { return ::erfcx(x); }
OF_ONE(erfinv) { return x == 0 ? T(0) : ::erfinv(x); }
OF_ONE(erfcinv) { return x == 1 ? -T(0) : ::erfcinv(x); }
OF_ONE(ndtr) { return ::normcdf(x); }
OF_ONE(ndtri) { return x == T(0.5) ? T(0) : ::normcdfinv(x); }
OF_ONE(gammaln) { return ::isinf(x) ? x : x < 0 ? T(::lgamma(f64(x))) : ::lgamma(x); }
OF_ONE(i0) { return ::isinf(x) ? infinity() : ::fabs(x) < T(1e-9) ? T(1) : ::cyl_bessel_i0(x); }
OF_ONE(i1) { return ::isinf(x) ? x : x == 0 ? T(0) : ::cyl_bessel_i1(x); }

OF_ONE(expit) { T e = ::exp(-::fabs(x)); return (x < 0 ? e : T(1)) / (1 + e); }
OF_ONE(log_expit) { T rest = ::log1p(::exp(-::fabs(x))); return x < 0 ? x - rest : -rest; }
OF_ONE(logit) { return x < T(0.25) ? ::log(x / (1 - x)) : 2 * ::atanh(2 * x - 1); }
OF_TWO(xlogy) { return x == 0 && y == y ? T(0) : x * ::log(y); }
OF_TWO(xlog1py) { return x == 0 && y == y ? T(0) : x * ::log1p(y); }
OF_ONE(entr) { return x == 0 ? T(0) : x < 0 ? -infinity() : -x * ::log(x); }
// clang-format on

OF_ONE(gamma) {
    // Up to this limit, every factorial is exact in T.
    if (!(x >= 1 && x <= (sizeof(T) == 4 ? 14 : 23) && x == ::floor(x))) return ::tgamma(x);
    T factorial = 1;
#pragma unroll 1
    while (--x > 1) factorial *= x;
    return factorial;
}

OF_ONE(log_ndtr) {
    if (x < -1) return ::log(::erfcx(-x * T(ROOT_HALF)) / 2) - x * (x / 2);
    return ::log1p(-::normcdf(-x));
}

// Whether a positive number is far from overflow and underflow.
template <class T>
DEVICE bool is_moderate(T x) {
    return sizeof(T) == 4 ? x > 1e-37f && x < 1e37f : x > 1e-307 && x < 1e307;
}

OF_TWO(rel_entr) {
    if (x != x || y != y) return undefined();
    if (x <= 0 || y <= 0) return x == 0 && y >= 0 ? 0 : infinity();
    T ratio = x / y;
    if (ratio > T(0.5) && ratio < 2) return x * ::log1p((x - y) / y);
    return x * (is_moderate(ratio) ? ::log(ratio) : ::log(x) - ::log(y));
}

// From these arguments on, Hankel's expansions of the Bessel functions reach full precision in
// HANKEL_TERMS terms. The first limit is for J and Y, and the second for I.
constexpr f32 HANKEL_WAVE = 15.5, HANKEL = 20;
template <class T>
constexpr int HANKEL_TERMS = sizeof(T) == 4 ? 7 : 30;

// The ratio of the coefficient k to the one before, by 10.17.1.
DEVICE f64 hankel_ratio(int order, int k) {
    return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8.0 * k);
}

// The Bessel function J(x), or Y(x) if SECOND, by 10.17.5. CUDA's own functions lose the phase as x
// grows.
template <int ORDER, bool SECOND>
DEVICE f64 hankel_wave(f64 x) {
    if (::isinf(x)) return 0;
    f64 p = 1, q = 0, inverse = 1 / x, sine, cosine;
    UNROLLED(int k = HANKEL_TERMS<f64>; k > 0; k--) {
        f64 factor = hankel_ratio(ORDER, k) * inverse, old_p = p;
        p = ::fma(-factor, q, 1.0), q = factor * old_p;
    }
    ::sincos(x, &sine, &cosine);
    f64 real = p * (cosine + sine) - q * (sine - cosine);
    f64 imaginary = p * (sine - cosine) + q * (cosine + sine);
    f64 wave = SECOND ? (ORDER ? -real : imaginary) : ORDER ? imaginary : real;
    return wave * (NORMAL_PEAK / ROOT_HALF) / ::sqrt(x);
}

// These take and give `f64`, which is narrowed to the element type.
OUTLINED f64 j0(f64 x) {
    if (::fabs(x) >= HANKEL_WAVE) return hankel_wave<0, false>(::fabs(x));
    return ::fabs(x) < 1e-4 ? 1 - x * x / 4 : ::j0(x);
}

OUTLINED f64 j1(f64 x) {
    if (::fabs(x) >= HANKEL_WAVE) return hankel_wave<1, false>(::fabs(x)) * ::copysign(1.0, x);
    return ::fabs(x) < 1e-9 ? x / 2 : ::j1(x);
}

OUTLINED f64 y0(f64 x) { return x >= HANKEL_WAVE ? hankel_wave<0, true>(x) : ::y0(x); }
OUTLINED f64 y1(f64 x) { return x >= HANKEL_WAVE ? hankel_wave<1, true>(x) : ::y1(x); }

// exp(-x) I(x), by 10.40.1.
template <int ORDER, class T>
DEVICE T hankel(T x) {
    T sum = 1, inverse = 1 / x;
    UNROLLED(int k = HANKEL_TERMS<T>; k > 0; k--) {
        sum = ::fma(sum, T(-hankel_ratio(ORDER, k)) * inverse, T(1));
    }
    return sum * T(NORMAL_PEAK) / ::sqrt(x);
}

OF_ONE(i0e) {
    T size = ::fabs(x);
    return size < HANKEL ? special::i0(x) * ::exp(-size) : hankel<0>(size);
}

OF_ONE(i1e) {
    T size = ::fabs(x);
    return size < HANKEL ? special::i1(x) * ::exp(-size) : ::copysign(hankel<1>(size), x);
}

// From here on, Stirling's series reaches the precision of `f64`.
constexpr int STIRLING = 10;

// The divided difference (p(u) - p(v)) / (u - v), without cancellation. For the DERIVATIVE of log Γ
// (5.11.2), p(w) = Σ B(2k) w^k / 2k. For log Γ itself (5.11.1), each term is also divided by 2k -
// 1.
template <bool DERIVATIVE, class T>
DEVICE T bernoulli_slope(T u, T v) {
    constexpr f64 BERNOULLI[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                 5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};
    T value = 0, slope = 0;
    UNROLLED(int k = sizeof(T) == 4 ? 4 : 8; k > 0; k--) {
        value = value * v + T(BERNOULLI[k - 1] / (2 * k * (DERIVATIVE ? 1 : 2 * k - 1)));
        slope = slope * u + value;
    }
    return slope;
}

// Computes ψ(x) - ψ(ROOT) term by term, which keeps the precision near the root of ψ. The
// recurrence 5.5.2 first raises both arguments.
OF_ONE(positive_digamma) {
    constexpr f64 ROOT = 1.4616321449683622, ROOT_REST = 9.549995429965697e-17;
    constexpr int STEPS = sizeof(T) == 4 ? 5 : STIRLING;
    T gap = x - T(ROOT) - T(ROOT - T(ROOT) + ROOT_REST);
    T u = 1 / (x + STEPS), v = 1 / (ROOT + STEPS);
    T rise = gap / (x + STEPS) * v * (T(0.5) + (u + v) * bernoulli_slope<true>(u * u, v * v));
    UNROLLED(int k = STEPS - 1; k >= 0; k--) rise += gap / (x + k) * T(1 / (ROOT + k));
    return rise + ::log1p(gap * v);
}

// By the reflection formula, 5.5.4.
OUTLINED f64 negative_digamma(f64 x) {
    return x == ::floor(x) ? undefined() : positive_digamma(1 - x) - PI * ::cospi(x) / ::sinpi(x);
}

OF_ONE(digamma) {
    if (::fabs(x) < T(1e-20)) return -1 / x;
    return x < 0 ? T(negative_digamma(x)) : ::isinf(x) ? x : positive_digamma(x);
}

// The remainder of Stirling's formula for log Γ(z).
DEVICE f64 stirling_rest(f64 z) { return bernoulli_slope<false>(1 / (z * z), 0.0) / z; }

// z^z exp(-z) / Γ(z + 1), which falls slowly from 1.
OUTLINED f64 peak(f64 z) {
    if (z >= STIRLING) return ::exp(-stirling_rest(z)) * NORMAL_PEAK / ::sqrt(z);
    return ::pow(z, z) * ::exp(-z) / (::tgamma(z < 1 ? z + 1 : z) * ::fmax(z, 1.0));
}

// log Γ(z + step) - log Γ(z), precise however small the step, which is at most 1.
OUTLINED f64 log_rise(f64 z, f64 step) {
    f64 sum = 0;
#pragma unroll 1
    for (int k = 0; k < STIRLING && z < STIRLING; k++, z++) sum -= ::log1p(step / z);
    f64 u = 1 / (z + step), v = 1 / z;
    // Stirling's remainder is p(u²) / u. This is its divided difference, by the product rule.
    f64 rests = bernoulli_slope<false>(v * v, 0.0) * v * v -
                bernoulli_slope<false>(u * u, v * v) * (u + v) * v;
    return sum + ((z + step - 0.5) * ::log1p(step * v) - step) + step * (::log(z) + rests);
}

// m - a - a log(m / a), where m = scale * x = a + gap.
OUTLINED f64 deviance(f64 a, f64 scale, f64 x, f64 gap) {
    f64 v = gap / a / (2 + gap / a), ratio = scale / a * x;
    if (::fabs(v) < 1. / 3) {
        f64 sum = 0;
        UNROLLED(int k = 35; k >= 3; k -= 2) sum = ::fma(sum, v * v, 2.0 / k);
        return v * (gap - a * v * v * sum);
    }
    return gap - a * (is_moderate(ratio) ? ::log(ratio) : ::log(scale) - ::log(a) + ::log(x));
}

// log B(x, y), for positive arguments.
OUTLINED f64 log_beta(f64 x, f64 y) {
    f64 a = ::fmin(x, y), b = ::fmax(x, y), sum = a + b;
    if (::isinf(b)) return ::isinf(a) ? undefined() : -infinity();
    if (a == 1 || b == 1) return 0 - ::log(a * b);
    // Where the sum overflows, only the terms in proportion to the arguments count.
    if (::isinf(sum)) return -a * ::log1p(b / a) - b * ::log1p(a / b);
    f64 log_share = is_moderate(a / sum) ? ::log(a / sum) : ::log(a) - ::log(sum);
    return ::log(peak(sum) / peak(b) / peak(a)) - ::log(a) + a * log_share -
           (b - 1) * ::log1p(a / b);
}

// The number factor * exp(exponent).
struct Scaled {
    f64 factor, exponent;
};

// Negative arguments are reflected by 5.5.3.
OUTLINED Scaled scaled_beta(f64 x, f64 y) {
    auto is_whole = [](f64 z) { return z == ::floor(z); };
    auto sign = [](f64 whole) { return ::fabs(::fmod(whole, 2.0)) == 1 ? -1.0 : 1.0; };
    bool is_first_pole = x <= 0 && is_whole(x);
    if (is_first_pole || (y <= 0 && is_whole(y))) {
        f64 other = is_first_pole ? y : x, rest = 1 - x - y;
        // A pole of Γ(x + y) may cancel this pole.
        if (!is_whole(other) || !(rest > 0) || ::isinf(rest)) return {1, infinity()};
        return {sign(other), other > 0 ? log_beta(rest, other) : infinity()};
    }
    if (x != x || y != y) return {1, undefined()};
    f64 a = ::fmin(x, y), b = ::fmax(x, y), sum = a + b;
    if (a > 0) return {1, log_beta(a, b)};
    if (::isinf(b)) return {::sinpi(a), infinity()};
    if (sum > 0) return {PI / ::sinpi(a), -::log(b) - log_beta(1 - a, sum)};
    // Near a pole of Γ(a + b), the rounding of the sum matters.
    f64 sine = ::sinpi(sum) + PI * (b - (sum - a)) * ::cospi(sum);
    f64 sines = (is_whole(sum) ? 0.0 : sine) / ::sinpi(a);
    if (b > 0) return {sines, log_beta(1 - sum, b)};
    return {PI * sines / (::sinpi(b) * (1 - sum)), -log_beta(1 - a, 1 - b)};
}

// An exponential magnifies the rounding of its exponent, so it is avoided where Γ is finite.
OUTLINED f64 complete_beta(f64 x, f64 y) {
    f64 a = ::fmin(x, y), b = ::fmax(x, y);
    if ((x == 1 || y == 1) && x * y != 0 && ::isfinite(x * y)) return 1 / (x * y);
    if (x > 0 && y > 0 && b < 1e-20) return 1 / a + 1 / b;
    if (x > 0 && y > 0 && a + b < 171) {
        precise::Wide<f64> sum = precise::sum(a, b);
        f64 ratio = special::gamma(b) / special::gamma(sum.high);
        return ratio * (1 - sum.low * positive_digamma(sum.high)) * special::gamma(a);
    }
    Scaled value = scaled_beta(x, y);
    return value.factor * ::exp(value.exponent);
}

OF_TWO(beta) { return complete_beta(x, y); }

OF_TWO(betaln) {
    Scaled value = scaled_beta(x, y);
    return ::log(::fabs(value.factor)) + value.exponent;
}

// No series or continued fraction below comes near this many terms where it is used.
constexpr int MOST_TERMS = 400;

// start + α(1) / (β(1) + α(2) / (β(2) + ...)), by Lentz's method. `terms(m)` is {α(m), β(m)}.
template <class Terms>
DEVICE f64 continued_fraction(f64 start, Terms terms) {
    f64 value = start, above = start, below = 0;
#pragma unroll 1
    for (int m = 1; m < MOST_TERMS; m++) {
        double2 term = terms(f64(m));
        below = 1 / ::fma(term.x, below, term.y), above = term.y + term.x / above;
        value *= above * below;
        if (!(::fabs(above * below - 1) > 2 * EPSILON)) break;
    }
    return value;
}

// The sum of `term(1)`, `term(2)` and so on, which shrink.
template <class Term>
DEVICE f64 series(Term term) {
    f64 sum = 0;
#pragma unroll 1
    for (int n = 1; n < MOST_TERMS; n++) {
        f64 next = term(f64(n));
        sum += next;
        if (!(::fabs(next) > EPSILON * ::fabs(sum))) break;
    }
    return sum;
}

// Near the mean of a narrow distribution, series and fractions are slow and `near_tail` is precise.
DEVICE bool is_near_mean(f64 size, f64 deviance) { return size >= 30 && deviance <= size / 8; }

// The tail of a beta distribution beyond a point with this deviance, without the factors for
// Stirling's remainders. With p = a / (a + b) and q = b / (a + b), `size` is (a + b) p q, and
// `skew` is q - p for the upper tail and p - q for the lower. The gamma distribution is the limit p
// = 0.
//
// This is Temme's substitution (8.12, 8.18): the tail is that of a normal density in η, times a
// function f(η) for which f - η f' = f³ + skew η f² - p q η² f. That gives its Taylor series, which
// is integrated term by term.
DEVICE f64 near_tail(f64 size, f64 deviance, f64 skew, f64 pq) {
    constexpr int TERMS = 20;
    f64 f[TERMS] = {1}, square[TERMS] = {1};
    f64 eta = ::sqrt(2 * deviance / size), inverse = 1 / size;
    f64 edge = ::sqrt(inverse) * NORMAL_PEAK, sum = 0;
    f64 moments[2] = {::erfcx(::sqrt(deviance)) / 2, edge}, normal = moments[0];
    UNROLLED(int k = 1; k < TERMS; k++) {
        f64 squared = 0, cubed = skew * square[k - 1] - (k > 1 ? pq * f[k - 2] : 0);
        UNROLLED(int i = 1; i < k; i++) {
            squared = ::fma(f[i], f[k - i], squared), cubed = ::fma(square[i], f[k - i], cubed);
        }
        f[k] = (squared + cubed) * (-1.0 / (k + 2)), square[k] = 2 * f[k] + squared;
        if (k > 1) edge *= eta, moments[k % 2] = edge + (k - 1) * inverse * moments[k % 2];
        sum += f[k] * moments[k % 2];
    }
    return (normal + sum) * ::exp(-deviance);
}

// 1 - exp(exponent) (1 + rest), where both are small.
DEVICE f64 complement(f64 exponent, f64 rest) {
    return -::expm1(exponent) - ::exp(exponent) * rest;
}

// P(a, x), or Q(a, x) if `upper`.
OUTLINED f64 incomplete_gamma(f64 a, f64 x, bool upper) {
    auto from = [=](bool is_upper, f64 tail) {
        return is_upper == upper ? ::fmin(tail, 1.0) : ::fmax(1 - tail, 0.0);
    };
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || ::isinf(a)))) return undefined();
    if (a == 0 || ::isinf(x)) return from(true, 0);
    if (x == 0 || ::isinf(a)) return from(false, 0);

    f64 fall = deviance(a, 1, x, x - a), term = 1;
    if (is_near_mean(a, fall))
        return from(x > a, near_tail(a, fall, x > a ? 1 : -1, 0) * ::exp(-stirling_rest(a)));
    f64 front = peak(a) * ::exp(-fall);
    if (front == 0) return from(x > a, 0);
    if (x > a && x > 1) {
        // The even part of 8.9.2.
        auto terms = [=](f64 m) { return double2{m * (a - m), x - a + (2 * m + 1)}; };
        return from(true, a * front / continued_fraction(x - a + 1, terms));
    }
    if (upper && a < 1) {
        // 8.7.3
        f64 sum = series([&](f64 n) { return (term *= -x / n) / (a + n); });
        return complement(a * ::log(x) - log_rise(1, a), a * sum);
    }
    // 8.7.1
    return from(false, front * (1 + series([&](f64 n) { return term *= x / (a + n); })));
}

// For an integer b, the incomplete beta function is x^a times a finite sum, by 8.17.21. This form
// is exact where it can be.
DEVICE f64 finite_sum(f64 a, int b, f64 x, f64 power) {
    precise::Wide<f64> term{1, 0}, sum = term, miss = precise::sum(1.0, -x);
#pragma unroll 1
    for (int k = 1; k < b; k++) {
        term = term * miss * precise::sum(a, k - 1.0) / precise::Wide<f64>{f64(k), 0};
        sum = sum + term;
    }
    return ::fmin((sum * power).high, 1.0);
}

OUTLINED f64 incomplete_beta(f64 a, f64 b, f64 x) {
    if (!(a >= 0 && b >= 0 && x >= 0 && x <= 1) || (a == b && (a == 0 || ::isinf(a))))
        return undefined();
    if (x == 0 || x == 1) return x == 1;
    if (a == 0 || ::isinf(b)) return 1;
    if (b == 0 || ::isinf(a)) return 0;
    if (a == b && x == 0.5) return x;
    if (b <= 32 && b == ::floor(b)) {
        f64 power = precise::wide_pow(x, a);
        if (is_moderate(power) || b == 1) return finite_sum(a, b, x, power);
    }
    // Such a distribution is far narrower than an ulp, and halving keeps its mean.
    if (::isinf(a + b)) a /= 2, b /= 2;

    // `gap` is how far x is below the mean, times a + b. The subtraction cancels, so it is
    // corrected for the rounding error of a + b.
    f64 sum = a + b, y = 1 - x, lost = ::fmin(a, b) - (sum - ::fmax(a, b));
    f64 gap = ::fma(-sum, x, a) - lost * x;
    f64 fall = deviance(a, sum, x, -gap) + deviance(b, sum, y, gap), size = a / sum * b;
    bool is_near = is_near_mean(size, fall), upper = is_near ? gap < 0 : gap + 1 <= 2 * x;
    if (upper) {
        // 8.17.4
        f64 old_a = a, old_x = x;
        a = b, b = old_a, x = y, y = old_x, gap = -gap;
    }

    f64 tail;
    if (is_near) {
        tail = near_tail(size, fall, (a - b) / sum, size / sum) *
               ::exp(stirling_rest(sum) - stirling_rest(a) - stirling_rest(b));
    } else if (upper && a < 1 && a < b) {
        // 8.17.7, since the tail may be very close to 1.
        f64 term = 1, rest = series([&](f64 n) { return (term *= (n - b) * x / n) / (a + n); });
        return complement(a * ::log(x) + log_rise(b, a) - log_rise(1, a), a * rest);
    } else {
        // 8.17.22 two steps at a time, in terms of the gap, so that nothing cancels near x = 1.
        auto terms = [=](f64 m) {
            f64 odd = a + (2 * m - 1), even = m * ((b - m) * x / odd);
            return double2{(m == 1 ? 1 : a + (m - 1)) / odd * ((sum + (m - 1)) * x) * even,
                           m + even + (a + m) / (odd + 2) * (gap + 1 + m * (1 + y))};
        };
        tail = peak(a) * (peak(b) / peak(sum)) * ::exp(-fall);
        if (tail > 0) tail *= b / sum / continued_fraction((gap + 1) / (a + 1), terms);
    }
    tail = tail > 1 ? 1 : tail;
    return upper ? 1 - tail : tail;
}

OF_TWO(gammainc) { return incomplete_gamma(x, y, false); }
OF_TWO(gammaincc) { return incomplete_gamma(x, y, true); }

template <class T>
DEVICE T betainc(T a, T b, T x) {
    return incomplete_beta(a, b, x);
}

#undef OUTLINED
#undef OF_ONE
#undef OF_TWO

}  // namespace cuda_array::special
