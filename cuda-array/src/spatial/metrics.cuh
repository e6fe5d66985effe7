// The formulas of the distances.
//
// A metric accumulates one column's `Value`s at a time in `sum` and `other`, and `finish` gives the
// distance. That is quick, but some metrics can overflow, underflow or cancel. Those are *guarded*:
// their `checked` number lies between LEAST and the largest float if all went well. Otherwise a
// distance may be recomputed by `redo`, which is slow, but right for any points.
#pragma once
#include "cuda_array/root.cuh"
#include "cuda_array/scaled.cuh"

namespace cuda_array::spatial {

template <class T>
struct Pair {
    T first, second;
};

template <class T>
constexpr T LEAST = is_same<T, f32> ? 0x1p-100 : 0x1p-900;

// The two points of a distance that is recomputed, and the metric's matrix if it has one.
template <class Stored>
struct Points {
    const Stored *u, *v;
    i64 columns;
    const f64* matrix;
};

typedef scaled::Number<f64> Scaled;

// a - b, as a scaled number, since it may overflow f64.
DEVICE Scaled gap(f64 a, f64 b) { return scaled::of(a) + scaled::of(-b); }
DEVICE Scaled gap(Pair<f64> a, Pair<f64> b) { return gap(a.first, b.first) * scaled::of(a.second); }
DEVICE Scaled size_of(Scaled x) { return {fabs(x.value), x.exponent}; }

template <class Stored>
DEVICE Scaled squared_gaps(Points<Stored> points) {
    Scaled sum = scaled::of(0.0);
    for (i64 i = 0; i < points.columns; i++) {
        const Scaled step = gap(points.u[i], points.v[i]);
        sum = sum + step * step;
    }
    return sum;
}

template <class T, class V = T>
struct Plain {
    typedef V Value;
    // How the points lie in memory.
    typedef V Stored;
    static constexpr bool IS_GUARDED = false;
    T sum = 0, other = 0;
};

template <class T, class V = T>
struct Guarded : Plain<T, V> {
    static constexpr bool IS_GUARDED = true;

    DEVICE T checked(T p) const { return this->sum; }
    // True for every result whose check failed.
    DEVICE static bool is_suspect(T distance) {
        return !(distance > T(is_same<T, f32> ? 0x1p-49 : 0x1p-449) && distance < T(INFINITY));
    }
    // If no coordinate is extreme, a check fails only for points that are equal or have a NaN.
    DEVICE static bool is_extreme(T x) {
        constexpr T LOW = is_same<T, f32> ? 0x1p-26 : 0x1p-150,
                    HIGH = is_same<T, f32> ? 0x1p40 : 0x1p150;
        return fabs(x) > HIGH || (fabs(x) < LOW && x != 0);
    }
    DEVICE static bool is_extreme(Pair<T> x) { return is_extreme(x.first) || is_extreme(x.second); }
};

#define METRIC(Name, ADD, ...)                                        \
    template <class T>                                                \
    struct Name : Plain<T> {                                          \
        using Plain<T>::sum, Plain<T>::other;                         \
        DEVICE void add(T a, T b, T p) { ADD; }                       \
        DEVICE T finish(T columns, T p) const { return __VA_ARGS__; } \
    }

// clang-format off
METRIC(Cityblock, sum += fabs(a - b), sum);
METRIC(Chebyshev, sum = fmax(sum, fabs(a - b)), sum);
// Like Chebyshev, but NaN propagates.
METRIC(MaxNorm, T gap = fabs(a - b); sum = gap > sum || gap != gap ? gap : sum, sum);
METRIC(Hamming, sum += a != b, sum / columns);
METRIC(Jaccard, (sum += (a != 0) != (b != 0), other += a != 0 || b != 0), sum / fmax(other, T(1)));
METRIC(Canberra,
       if (isinf(fabs(a) + fabs(b))) (a *= T(0.5), b *= T(0.5));
       T size = fabs(a) + fabs(b);
       sum += fabs(a - b) / (size == 0 ? 1 : size),
       sum);
// clang-format on

template <class T>
struct Minkowski : Plain<T> {
    scaled::Powers powers = {0, 0};

    DEVICE void add(T a, T b, T p) {
        powers = powers.plus({fabs(a - b), 1}, p,
                             [](auto... x) { return scaled::power_of_ratio(x...); });
    }
    DEVICE T finish(T, T p) const { return powers.norm(p); }
};

template <class T>
struct Sqeuclidean : Guarded<T> {
    DEVICE void add(T a, T b, T) { this->sum = fma(a - b, a - b, this->sum); }
    DEVICE T finish(T, T) const { return this->sum; }
    DEVICE static f64 redo(Points<T> points) { return squared_gaps(points).plain(); }
};

template <class T>
struct Euclidean : Sqeuclidean<T> {
    DEVICE T finish(T, T) const { return quick_root(this->sum); }
    DEVICE static f64 redo(Points<T> points) { return scaled::root(squared_gaps(points)).plain(); }
};

// Each Value pairs a coordinate with the reciprocal of its column's standard deviation.
template <class T>
struct Seuclidean : Guarded<T, Pair<T>> {
    DEVICE void add(Pair<T> a, Pair<T> b, T) {
        const T step = (a.first - b.first) * a.second;
        this->sum = fma(step, step, this->sum);
    }
    DEVICE T finish(T, T) const { return sqrt(this->sum); }
    DEVICE static f64 redo(Points<Pair<T>> points) {
        return scaled::root(squared_gaps(points)).plain();
    }
};

template <class T>
struct Braycurtis : Guarded<T> {
    DEVICE void add(T a, T b, T) { this->sum += fabs(a - b), this->other += fabs(a + b); }
    DEVICE T finish(T, T) const { return this->sum / this->other; }
    DEVICE T checked(T) const { return this->sum + this->other; }
    DEVICE static f64 redo(Points<T> points) {
        Scaled gaps = scaled::of(0.0), sums = gaps;
        for (i64 i = 0; i < points.columns; i++) {
            gaps = gaps + size_of(gap(points.u[i], points.v[i]));
            sums = sums + size_of(gap(points.u[i], -points.v[i]));
        }
        return (gaps / sums).plain();
    }
};

// The points are unit vectors, for which 1 - u·v is |u - v|² / 2. They are stored in f64, since
// rounding them to f32 spoils a small angle.
template <class T>
struct Cosine : Sqeuclidean<T> {
    typedef f64 Stored;
    static constexpr bool IS_GUARDED = is_same<T, f32>;
    static constexpr T SMALL = 0x1p-16;

    // Without columns there is no direction.
    DEVICE T finish(T columns, T) const {
        return columns == 0 ? this->sum / columns : this->sum > 4 ? 2 : this->sum / 2;
    }
    DEVICE T checked(T) const { return this->sum * (LEAST<T> / SMALL); }
    DEVICE static bool is_suspect(T distance) { return distance < SMALL; }
    DEVICE static bool is_extreme(f64) { return true; }
    DEVICE static f64 redo(Points<f64> points) {
        f64 sum = 0;
        for (i64 i = 0; i < points.columns; i++) sum += op::square(points.u[i] - points.v[i]);
        return sum / 2;
    }
};

// Each Value pairs an element of u with that of VI u. The differences of the latter cancel for near
// points. The check accepts cancellation up to a factor of p.
template <class T>
struct Mahalanobis : Guarded<T, Pair<T>> {
    DEVICE void add(Pair<T> a, Pair<T> b, T) {
        const T step = a.first - b.first;
        this->sum = fma(step, a.second - b.second, this->sum);
        this->other = fma(fabs(step), fabs(a.second) + fabs(b.second), this->other);
    }
    DEVICE T checked(T p) const { return this->other > p * this->sum ? T(NAN) : this->sum; }
    DEVICE T finish(T, T p) const { return sqrt(checked(p)); }
    DEVICE static bool is_extreme(Pair<T>) { return true; }
    DEVICE static f64 redo(Points<Pair<T>> points) {
        auto step = [&](i64 i) { return gap(points.u[i].first, points.v[i].first); };
        Scaled sum = scaled::of(0.0), sizes = sum;
        for (i64 i = 0; i < points.columns && sum.value == sum.value; i++) {
            const Scaled left = step(i);
            for (i64 j = 0; j < points.columns && left.value != 0; j++) {
                const f64 entry = points.matrix[i * points.columns + j];
                const Scaled term = left * scaled::of(entry) * step(j);
                sum = sum + term, sizes = sizes + size_of(term);
            }
        }
        // A sum that only rounding can have made negative is 0.
        return sum.value < 0 && (sum / sizes).plain() > -1e-12 ? 0 : scaled::root(sum).plain();
    }
};

#undef METRIC

}  // namespace cuda_array::spatial
