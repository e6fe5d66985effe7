// The reducers for statistics, with the interface that `reducers.cuh` describes. They take 64-bit
// values. The Scaled ones are for elements that had 64 bits before widening.
#pragma once
#include "cuda_array/scaled.cuh"

namespace cuda_array {

template <class T, class Function, class Index>
struct Mean {
    typedef T State;
    T count;
    Function unused;

    DEVICE T identity() const { return T(0); }
    DEVICE T of(T x, i64) const { return x; }
    DEVICE T combine(T a, T b) const { return a + b; }
    DEVICE T result(T sum) const { return sum / op::real(count); }
};

template <class T, class Function, class Index>
struct ScaledMean {
    typedef scaled::Number<T> State;
    T count;
    Function unused;

    DEVICE State identity() const { return scaled::of(T(0)); }
    DEVICE State of(T x, i64) const { return scaled::of(x); }
    DEVICE State combine(State a, State b) const { return a + b; }
    DEVICE T result(State sum) const { return scaled::bounded(sum / scaled::of(count)); }
};

template <class T, class Function, class Index>
struct ScaledAverage {
    struct State {
        scaled::Number<T> products, weights;
    };
    T zero;
    Function unused;

    DEVICE State identity() const { return {scaled::of(T(0)), scaled::of(T(0))}; }
    DEVICE State of(T x, T weight) const {
        return {scaled::of(x) * scaled::of(weight), scaled::of(weight)};
    }
    DEVICE State combine(State a, State b) const {
        return {a.products + b.products, a.weights + b.weights};
    }
    DEVICE T result(State sums) const { return scaled::bounded(sums.products / sums.weights); }
};

template <class T, class Function, class Index>
struct ScaledNorm {
    typedef scaled::Number<f64> State;
    T zero;
    Function unused;

    DEVICE State identity() const { return scaled::of(0.0); }
    DEVICE State of(T x, i64) const {
        const scaled::Number<T> number = scaled::of(x);
        return {op::real(number.value * op::conj(number.value)), 2 * number.exponent};
    }
    DEVICE State combine(State a, State b) const { return a + b; }
    DEVICE f64 result(State squares) const { return scaled::root(squares).plain(); }
};

// The norm of any order but 0 and the infinities.
template <class T, class Function, class Index>
struct PowerNorm {
    typedef scaled::Powers State;
    T order;
    Function power;

    DEVICE State identity() const { return State::none(op::real(order)); }
    DEVICE State of(T x, i64) const {
        const f64 size = op::absolute(x);
        if (!is_complex<T> || !::isinf(size) || op::isinf(x)) return {size, 1};
        return {op::absolute(x * 0.5), ::exp2(op::real(order))};
    }
    DEVICE State combine(State a, State b) const { return a.plus(b, op::real(order), power); }
    DEVICE f64 result(State powers) const { return powers.norm(op::real(order)); }
};

template <class T, class Function, class Index>
struct Product {
    typedef scaled::Product<T> State;
    T one;
    Function multiply;

    DEVICE State identity() const { return {T(1), 0}; }
    DEVICE State of(T x, i64) const { return scaled::factor(x); }
    DEVICE State combine(State a, State b) const { return multiply(a, b); }
    DEVICE T result(State product) const { return product.plain(); }
};

// The result of the two variance reducers below, which spread_mean or spread_size finishes.
template <class F>
struct Spread {
    F mean;
    // The sum of the squared deviations from the mean, and the count less the degrees of freedom.
    scaled::Number<F> squares;
    F divisor;
};

template <class F>
DEVICE F spread_mean(Spread<F> spread) {
    return spread.mean;
}

// With too few elements NumPy's `var` divides by 0, and its `nanvar` gives NaN.
template <bool SKIPS_NAN, bool IS_ROOT, class F>
DEVICE F spread_size(Spread<F> spread) {
    const F divisor = spread.divisor > 0 ? spread.divisor : SKIPS_NAN ? F(NAN) : 0;
    const scaled::Number<F> variance = {spread.squares.value / divisor, spread.squares.exponent};
    return IS_ROOT ? scaled::bounded(scaled::root(variance)) : variance.plain();
}

// Sums the differences from one of the elements, the pivot, and their squares. However large the
// mean is, cancellation magnifies errors by at most the count, for which f64 has bits to spare.
template <class T, class Function, class Index>
struct Variance {
    struct State {
        T pivot, count, sum, squares;
    };
    T ddof;
    Function finish;

    DEVICE State identity() const { return {0, 0, 0, 0}; }
    // The sums start as -0, since the compiler can drop an addition of -0 but not one of 0.
    template <class Flag>
    DEVICE State of(T x, Flag is_skipped) const {
        return widen(is_skipped) ? identity() : State{x, 1, -0.0, -0.0};
    }
    DEVICE State combine(State a, State b) const {
        const T pivot = a.count == 0 ? b.pivot : a.pivot, step = b.pivot - pivot;
        const T sum = step * b.count + b.sum;
        return {pivot, a.count + b.count, a.sum + sum,
                ::fma(step, sum + b.sum, a.squares + b.squares)};
    }
    DEVICE T result(State state) const {
        const T offset = state.sum / state.count, squares = state.squares - state.sum * offset;
        return finish(
            Spread<T>{state.pivot + offset, {squares < 0 ? 0 : squares, 0}, state.count - ddof});
    }
};

// part / whole for two counts, or 0 if both are 0. A division costs more than the rest of Chan's
// update, and several times that if `part` is 0. Newton's step doubles the reciprocal's 20 bits,
// and the remainder doubles them again.
DEVICE f64 share(f64 part, f64 whole) {
    whole += 0x1p-100;
    f64 inverse;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(whole));
    inverse = ::fma(inverse, ::fma(-whole, inverse, 1.0), inverse);
    const f64 rough = part * inverse;
    return ::fma(inverse, ::fma(-whole, rough, part), rough);
}

// Chan's update of the mean and the squared deviations from it, which does not cancel at all. The
// mean is an offset from one of the elements, so that its rounding is small beside the spread.
// Integers stay exact until they are subtracted, and need no scaling.
template <class T, class Function, class Index>
struct ScaledVariance {
    struct Moments {
        T pivot;
        f64 count, offset, squares;

        DEVICE Moments operator*(f64 unit) const {
            if constexpr (is_integer<T>)
                return *this;
            else
                return {pivot * unit, count, offset * unit, squares * unit * unit};
        }
    };
    typedef scaled::Number<Moments> State;
    T ddof;
    Function finish;

    DEVICE static f64 difference(T a, T b) {
        if constexpr (is_integer<T>)
            return a >= b ? f64(u64(a) - u64(b)) : -f64(u64(b) - u64(a));
        else
            return a - b;
    }

    DEVICE State identity() const {
        return {{0, 0, 0, 0}, is_integer<T> ? 0 : scaled::EXPONENT_OF_ZERO};
    }
    template <class Flag>
    DEVICE State of(T x, Flag is_skipped) const {
        if constexpr (is_integer<T>) {
            return {{x, 1, 0, 0}, 0};
        } else {
            const scaled::Number<T> number = scaled::of(x);
            // An infinity makes the squares NaN.
            return widen(is_skipped) ? identity()
                                     : State{{number.value, 1, 0, x - x}, number.exponent};
        }
    }
    DEVICE State combine(State first, State second) const {
        const i32 exponent = is_integer<T> ? 0 : max(first.exponent, second.exponent);
        const Moments a = first.value_at(exponent), b = second.value_at(exponent);
        const T pivot = a.count == 0 ? b.pivot : a.pivot;
        const f64 count = a.count + b.count,
                  step = difference(b.pivot, pivot) + (b.offset - a.offset),
                  moved = step * share(b.count, count);
        return {{pivot, count, a.offset + moved, a.squares + b.squares + moved * step * a.count},
                exponent};
    }
    DEVICE f64 result(State state) const {
        const Moments all = state.value;
        const f64 mean =
            scaled::bounded(scaled::Number<f64>{all.pivot + all.offset, state.exponent});
        return finish(Spread<f64>{mean, {all.squares, 2 * state.exponent}, all.count - f64(ddof)});
    }
};

}  // namespace cuda_array
