// The element-wise functions that need wide arithmetic or scaling to be right at hard inputs. Only
// the kernels that call one include this.
#pragma once
#include <cuda_safe/precise.cuh>
#include "cuda_array/functions.cuh"

namespace cuda_array::math {

namespace precise = cuda_safe::precise;
using precise::Wide;

// The call is unqualified, so that a complex argument finds its own overload.
#define PRECISE(name, function)  \
    template <class... T>        \
    DEVICE auto name(T... x) {   \
        using precise::function; \
        return function(x...);   \
    }
PRECISE(cbrt, cbrt)
PRECISE(exp2, exp2)
PRECISE(hypot, hypot)
PRECISE(log2, log2)
PRECISE(log10, log10)
PRECISE(power, pow)
#undef PRECISE

// nextafter for a 16-bit float with the given limits, passed as an f32. The step is the 16-bit
// spacing at the next f32, since that f32 lies between x and its neighbour even where x is a power
// of two.
DEVICE f32 next_narrow(f32 x, f32 towards, f32 epsilon, f32 least, f32 largest) {
    const f32 next = ::nextafterf(x, towards);
    if (x == towards || next != next) return next;
    if (::isinf(x)) return ::copysignf(largest, x);
    const f32 step = ::fmaxf(__uint_as_float(__float_as_uint(next) & 0x7f800000) * epsilon, least);
    return ::copysignf(towards > x ? x + step : x - step, next);
}

template <class T>
DEVICE T logaddexp(T a, T b) {
    if (a == b) return a + T(M_LN2);
    T larger = op::maximum(a, b);
    Wide<T> gap = precise::sum(op::minimum(a, b), -larger);
    T share = ::exp(gap.high);
    return larger + ::log1p(share > 0 ? ::fma(share, gap.low, share) : share);
}

// a * b + c, rounded to the neighbour with an odd last bit, so that narrowing the result to 16 bits
// amounts to a single rounding.
DEVICE f32 mul_add(f32 a, f32 b, f32 c) {
    f32 down = __fmaf_rd(a, b, c);
    return __float_as_uint(down) & 1 ? down : __fmaf_ru(a, b, c);
}

// Rounds x to a multiple of 10^-decimals, where 10^|decimals| is `scale` times `more`. `more` is
// nearly always 1.
template <class T>
DEVICE T round(T x, T scale, T more, bool has_decimals) {
    T units = has_decimals ? x * scale * more : x / scale / more, whole = ::rint(units);
    // A number this large has no digits to round away.
    if (!(::fabs(units) < 2 / precise::ulp_of_one<T>())) return x;
    return has_decimals ? whole / scale / more : whole * scale * more;
}

// The height at x of the line from (x0, y0) to (x1, y1). Both points are finite, and x lies between
// them.
template <class T>
DEVICE T on_line(T x, T x0, T x1, T y0, T y1) {
    if (x == x0) return y0;
    {
        // Differences of moderate size need no scaling.
        const bool is_first_nearer = x - x0 <= x1 - x;
        const Wide<T> rise = precise::sum(y1, -y0), run = precise::sum(x1, -x0);
        const Wide<T> part = precise::sum(x, is_first_nearer ? -x0 : -x1);
        const T height = ::fabs(rise.high);
        if (::fmin(height, ::fabs(part.high)) > T(0x1p-30) && ::fmax(height, run.high) < T(0x1p30))
            return (rise * part / run + (is_first_nearer ? y0 : y1)).high;
    }
    auto shrinking = [](T a, T b) { return ::isinf(4 * a) || ::isinf(4 * b) ? T(0.25) : T(1); };
    T x_scale = shrinking(x0, x1), y_scale = shrinking(y0, y1);
    x *= x_scale, x0 *= x_scale, x1 *= x_scale, y0 *= y_scale, y1 *= y_scale;
    // Each difference is exact. Its exponent is split off and summed separately.
    int exponent = 0;
    auto difference = [&](T a, T b, int power) {
        Wide<T> gap = precise::sum(a, -b);
        int twos = precise::exponent_of(gap.high);
        exponent += power * twos;
        return scaled(gap, -twos);
    };
    bool is_first_nearer = x - x0 <= x1 - x;
    Wide<T> step = difference(y1, y0, 1) * difference(x, is_first_nearer ? x0 : x1, 1);
    step = step / difference(x1, x0, -1);
    return (scaled(step, exponent) + (is_first_nearer ? y0 : y1)).high / y_scale;
}

// Linear interpolation in the points (xs, ys). Whatever xs holds, no index leaves the tables.
template <class T, class Table>
DEVICE T interp(T x, Table xs, Table ys) {
    if (x != x) return x;
    const i64 high = op::count_while(xs, [&](T element) { return element <= x; }), low = high - 1;
    if (high == 0 || high == xs.length) return ys[max(low, 0ll)];
    T x0 = xs[low], x1 = xs[high], y0 = ys[low], y1 = ys[high];
    if (x == x0 || y0 == y1) return y0;
    bool is_rise_finite = ::isfinite(y0) && ::isfinite(y1);
    if (::isfinite(x0) && ::isfinite(x1))
        return is_rise_finite ? on_line(x, x0, x1, y0, y1) : y0 + y1;
    // A line of infinite length is level with its finite end.
    return !is_rise_finite ? NAN : ::isfinite(x0) ? y0 : ::isfinite(x1) ? y1 : NAN;
}

// `function` of two real numbers, or of the real and then the imaginary parts of two complex ones.
template <class T, class Function>
DEVICE T by_parts(T a, T b, Function function) {
    if constexpr (is_complex<T>)
        return T(function(a.real(), b.real()), function(a.imag(), b.imag()));
    else
        return function(a, b);
}

// (later - earlier) / (steps spacing). `run` is that product, or NaN if it is not normal in its
// type.
template <class T, class Real>
DEVICE T gradient(T later, T earlier, Real run, f64 spacing, f64 steps) {
    return by_parts(later, earlier, [=](Real a, Real b) -> Real {
        if (::isfinite(a - b) && run == run) return (a - b) / run;
        f64 rise = f64(a) - b;
        if (::isfinite(rise) && ::isfinite(steps * spacing)) return rise / (steps * spacing);
        return (a / 2.0 - b / 2.0) / spacing * (2 / steps);
    });
}

// (later + earlier) spacing / 2. `half` is that factor, or NaN if it is not normal in its type.
template <class T, class Real>
DEVICE T trapezoid(T later, T earlier, Real half, f64 spacing) {
    return by_parts(later, earlier, [=](Real a, Real b) -> Real {
        if (::isfinite(a + b) && half == half) return (a + b) * half;
        f64 total = f64(a) + b;
        return ::isfinite(total * spacing) ? total * spacing / 2 : (a / 2.0 + b / 2.0) * spacing;
    });
}

// Unwrapping counts whole periods between remainders, which are exact, so no error accumulates.
// Returns how many periods to subtract from the later remainder. A jump of at most `limit` stays as
// it is.
DEVICE f64 periods_jumped(f64 later, f64 earlier, f64 period, f64 limit) {
    f64 jump = later - earlier, rest = ::fmod(later, period) - ::fmod(earlier, period);
    if (::fabs(jump) <= limit) return ::rint((rest - jump) / period);
    return jump > 0 ? ::ceil(rest / period - 0.5) : ::floor(rest / period + 0.5);
}

// The unwrapped x, in a row that starts with `first`. `jumped` is the sum of periods_jumped up to
// x.
DEVICE f64 unwrap(f64 x, f64 first, f64 jumped, f64 period) {
    f64 periods = ::rint((first - ::fmod(first, period)) / period) - jumped;
    f64 rest = ::fmod(x, period);
    // With too many periods to count, one period is far below an ulp of `first`.
    return ::fabs(periods) > 0x1p100 ? first : periods == 0 ? rest : ::fma(periods, period, rest);
}

}  // namespace cuda_array::math
