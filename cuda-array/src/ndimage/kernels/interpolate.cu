// Evaluates a B-spline with an image's coefficients at one point for each output.
#include "cuda_array/boundary.cuh"

namespace cuda_array::ndimage {

// The coefficients have been extended by `padding` at both ends.
struct SplineAxis {
    i64 size, stride, padding, output_size;
};

struct SplineAxes {
    SplineAxis at[MAX_RANK];
};

// Points from an array, with a row for each axis.
template <class Coordinate>
struct Given {
    typedef Coordinate Entry;
    static constexpr bool IS_LOADED = true, IS_DIAGONAL = false;

    template <int RANK, class Index>
    DEVICE static void find(f64 (&point)[RANK], const Entry* table, const SplineAxes&, Index output,
                            i64 count) {
        UNROLLED(int axis = 0; axis < RANK; axis++) point[axis] = table[axis * count + output];
    }
};

// Points `matrix (index + before) + after`. The table has `before`, and then each row of the matrix
// followed by its element of `after`.
template <int OUTPUT_RANK, bool DIAGONAL>
struct Affine {
    typedef f64 Entry;
    static constexpr bool IS_LOADED = false, IS_DIAGONAL = DIAGONAL;

    // For a DIAGONAL matrix, the first coordinate, which depends on the first index alone.
    DEVICE static f64 first_coordinate(const f64* table, f64 index) {
        return table[2 * OUTPUT_RANK] + (index + table[0]) * table[OUTPUT_RANK];
    }

    template <int RANK, class Index>
    DEVICE static void find(f64 (&point)[RANK], const f64* table, const SplineAxes& axes,
                            Index output, i64) {
        Unsigned<Index> rest = output;
        f64 index[OUTPUT_RANK + 1];
        UNROLLED(int axis = OUTPUT_RANK - 1; axis >= 0; axis--) {
            const Unsigned<Index> size = axes.at[axis].output_size, whole = rest;
            rest = axis ? whole / size : 0;
            index[axis] = (whole - rest * size) + table[axis];
        }
        UNROLLED(int axis = 0; axis < RANK; axis++) {
            const f64* row = table + OUTPUT_RANK + axis * (OUTPUT_RANK + 1);
            point[axis] = row[OUTPUT_RANK];
            UNROLLED(int i = 0; i < OUTPUT_RANK; i++) point[axis] += index[i] * row[i];
        }
    }
};

// Maps a coordinate from past the ends to within one element of them, or gives NaN if the output is
// the constant. The direction of a reflection matters, since it decides which way order 0 rounds a
// coordinate that is halfway between two elements.
__device__ __noinline__ f64 fold_coordinate(f64 x, f64 size, int mode, f64 slack) {
    // Rounding must not carry a point past an edge.
    f64 edge = rint(x);
    if (fabs(x - edge) <= slack) x = edge;
    if (x >= 0 && x <= size - 1) return x;
    if (mode == CONSTANT || x != x) return NAN;
    if (mode == GRID_CONSTANT || mode == NEAREST) return fmin(fmax(x, -4.0), size + 3);
    if (size == 1) return 0;
    f64 period = mode == REFLECT  ? 2 * size
                 : mode == MIRROR ? 2 * size - 2
                 : mode == WRAP   ? size - 1
                                  : size;
    f64 rest = fmod(fabs(x), period);
    if (mode == MIRROR) return rest >= (x > 0 ? size : size - 1) ? period - rest : rest;
    if (mode != REFLECT) return x > 0 ? rest : period - rest;
    if (x > 0) return rest >= size ? period - rest - 1 : rest;
    return rest > size ? period - rest : rest - 1;
}

// The coefficients along one axis that a point depends on.
template <class Real, class Index, int ORDER>
struct Support {
    Index offsets[ORDER + 1];
    Real weights[ORDER + 1];
    bool is_outside[ORDER + 1];

    DEVICE void set(f64 x, const SplineAxis& axis, int mode) {
        f64 centre = floor(ORDER % 2 ? x : x + 0.5);
        Real t = x - centre, u = 1 - t;
        if constexpr (ORDER == 1) {
            weights[0] = u;
        } else if constexpr (ORDER == 2) {
            weights[0] = Real(0.5) * (Real(0.5) - t) * (Real(0.5) - t);
            weights[1] = Real(0.75) - t * t;
        } else if constexpr (ORDER == 3) {
            constexpr Real SIXTH = 1.0 / 6;
            weights[0] = u * u * u * SIXTH;
            weights[1] = (t * t * (t - 2) * 3 + 4) * SIXTH;
            weights[2] = (u * u * (u - 2) * 3 + 4) * SIXTH;
        } else if constexpr (ORDER == 4) {
            auto beside = [](Real s) {
                return (1 + s * (4 + s * (6 + s * (4 - 4 * s)))) * Real(1.0 / 24);
            };
            const Real s = Real(0.5) - t;
            weights[0] = s * s * s * s * Real(1.0 / 24);
            weights[1] = beside(s);
            weights[2] = t * t * (t * t * Real(0.25) - Real(0.625)) + Real(115.0 / 192);
            weights[3] = beside(Real(0.5) + t);
        } else if constexpr (ORDER == 5) {
            auto beside = [](Real s) {
                return (1 + 5 * s * (1 + s * (2 + s * (2 + s * (1 - s))))) * Real(1.0 / 120);
            };
            auto middle = [](Real s) {
                return (66 + 10 * s * s * (s * s * (3 - s) - 6)) * Real(1.0 / 120);
            };
            weights[0] = u * u * u * u * u * Real(1.0 / 120);
            weights[1] = beside(u), weights[2] = middle(t), weights[3] = middle(u),
            weights[4] = beside(t);
        }
        weights[ORDER] = 1;
        UNROLLED(int i = 0; i < ORDER; i++) weights[ORDER] -= weights[i];
        const Index first = Index(centre) - ORDER / 2, stride = axis.stride;
        UNROLLED(int i = 0; i <= ORDER; i++) is_outside[i] = false;
        if (first >= 0 && first < Index(axis.size) - ORDER) {
            UNROLLED(int i = 0; i <= ORDER; i++) offsets[i] = (first + i) * stride;
            return;
        }
        int extension = mode == WRAP || mode == CONSTANT ? MIRROR : mode;
        UNROLLED(int i = 0; i <= ORDER; i++) {
            const Index index = fold(first + i, axis.size, extension);
            is_outside[i] = index < 0;
            offsets[i] = index < 0 ? 0 : index * stride;
        }
    }
};

// Calls `visit(offset, is_outside)` for each combination of the axes' taps, with `weights` set to
// each axis's weight for its tap. Only the last three axes are unrolled, or above order 3 the last
// two.
template <int AXIS, int COUNT, int ORDER, class Real, class Index, class Visit>
DEVICE void for_each_coefficient(const Support<Real, Index, ORDER>* supports,
                                 Real (&weights)[COUNT + 1], Index offset, bool is_outside,
                                 Visit visit) {
    if constexpr (AXIS == COUNT) {
        visit(offset, is_outside);
    } else {
        const Support<Real, Index, ORDER>& support = supports[AXIS];
#pragma unroll(COUNT - AXIS > (ORDER > 3 ? 2 : 3) ? 1 : ORDER + 1)
        for (int i = 0; i <= ORDER; i++) {
            weights[AXIS] = support.weights[i];
            for_each_coefficient<AXIS + 1, COUNT>(supports, weights, offset + support.offsets[i],
                                                  is_outside | support.is_outside[i], visit);
        }
    }
}

// The same sum as one interpolation after another, which takes far fewer products. `value(offset,
// is_outside)` is a coefficient.
template <int AXIS, int COUNT, int ORDER, class Real, class Index, class Value>
DEVICE auto nested_sum(const Support<Real, Index, ORDER>* supports, Index offset, bool is_outside,
                       Value value) {
    if constexpr (AXIS == COUNT) {
        return value(offset, is_outside);
    } else {
        const Support<Real, Index, ORDER>& support = supports[AXIS];
        decltype(value(offset, is_outside)) sum(0);
#pragma unroll(COUNT - AXIS > (ORDER > 3 ? 2 : 3) ? 1 : ORDER + 1)
        for (int i = 0; i <= ORDER; i++) {
            const auto term = nested_sum<AXIS + 1, COUNT>(
                supports, offset + support.offsets[i], is_outside | support.is_outside[i], value);
            // A point that lies on an element does not depend on its neighbour, even on a NaN.
            if (ORDER != 1 || support.weights[i] != 0) sum += term * support.weights[i];
        }
        return sum;
    }
}

constexpr int count_bits(u32 bits) { return bits ? 1 + count_bits(bits & (bits - 1)) : 0; }

// The outputs that a thread makes: `each` of them, `step` apart. For a diagonal map, `step` is a
// whole number of `lines` along the first axis, so the outputs share their taps along all other
// axes.
struct Share {
    u64 each, step, lines;
};

// Along an axis that has no bit in MOVING, the points are valid indices. `slack` bounds the
// rounding error of a point. The coefficients and the constant have been divided by `gain`. Index
// must be able to hold the index of any output and the offset of any coefficient.
template <class T, class Coefficient, class Sum, class Real, class Index, int RANK, u32 MOVING,
          int ORDER, class Points>
__global__ void __launch_bounds__(256, ORDER < 2 && RANK < 3 && sizeof(Sum) == 4 ? 6 : 0)
    interpolate(const Coefficient* __restrict__ coefficients, T* __restrict__ output,
                const SplineAxes axes, const void* __restrict__ entries, i64 count, Share share,
                i32 mode, f64 constant, f64 slack, f32 gain) {
    constexpr int COUNT = count_bits(MOVING);
    const auto table = (const typename Points::Entry*)entries;
    const Unsigned<Index> thread = Unsigned<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
    const Index step = share.step, tile = thread / Unsigned<Index>(step);
    const Index first = thread + tile * step * Index(share.each - 1);
    const Index end = min(first + step * i64(share.each), count);
    if (first >= end) return;

    f64 point[RANK];
    Support<Real, Index, ORDER> supports[COUNT];
    // For the first axis, and for all the others.
    bool are_constant[2];
    Index starts[2];
    auto locate = [&](bool is_rest) {
        are_constant[is_rest] = false, starts[is_rest] = 0;
        UNROLLED(int axis = is_rest; axis < (is_rest ? RANK : 1); axis++) {
            const SplineAxis& a = axes.at[axis];
            if (MOVING >> axis & 1) {
                f64 x = point[axis] + a.padding;
                if (!(x >= 0 && x <= a.size - 1)) x = fold_coordinate(x, a.size, mode, slack);
                are_constant[is_rest] |= x != x;
                supports[__popc(MOVING & (1u << axis) - 1)].set(x != x ? 0 : x, a, mode);
            } else {
                starts[is_rest] += fold(i64(point[axis]), a.size, NEAREST) * a.stride;
            }
        }
    };
    f64 line = 0;
    if constexpr (Points::IS_DIAGONAL) {
        Points::find(point, table, axes, first, count);
        locate(true);
        line = Unsigned<Index>(first) / (Unsigned<Index>(step) / u32(share.lines));
    }
#pragma unroll 1
    for (Index place = first; place < end; place += step) {
        if constexpr (Points::IS_DIAGONAL) {
            point[0] = Points::first_coordinate(table, line);
            line += share.lines;
        } else {
            Points::find(point, table, axes, place, count);
            // The taps cannot be loaded before their point, so prefetch the next point.
            UNROLLED(int axis = 0; Points::IS_LOADED && axis < RANK; axis++) {
                const auto next =
                    table + axis * count + (place + step < end ? place + step : place);
                asm volatile("prefetch.global.L1 [%0];" ::"l"(next));
            }
            locate(true);
        }
        locate(false);
        const bool is_constant = are_constant[0] | are_constant[1];
        const Index start = starts[0] + starts[1];

        Sum sum = Sum(constant);
        constexpr bool IS_ROUNDED = is_integer<decltype(widen(T()))>;
        auto coefficient = [&](Index at, bool outside) {
            const Sum own = Sum(widen(coefficients[at]));
            return outside ? Sum(constant) : own;
        };
        if constexpr (!IS_ROUNDED && ORDER > 0) {
            if (!is_constant) sum = nested_sum<0, COUNT>(supports, start, false, coefficient);
        } else if (!is_constant) {
            // In SciPy's order, so that a result near a half is rounded the same way.
            Real weights[COUNT + 1];
            sum = Sum(0);
            for_each_coefficient<0, COUNT>(
                supports, weights, start, false, [&](Index at, bool outside) {
                    Sum term = coefficient(at, outside);
                    UNROLLED(int axis = 0; ORDER > 0 && axis < COUNT; axis++) term *= weights[axis];
                    // A point that lies on an element does not depend on its neighbour, even on a
                    // NaN.
                    UNROLLED(int axis = 0; ORDER == 1 && axis < COUNT; axis++) {
                        if (weights[axis] == 0) term = Sum(0);
                    }
                    sum += term;
                });
        }
        sum *= Real(gain);
        // Integers round halves away from zero, and saturate.
        if constexpr (IS_ROUNDED && !is_same<T, boolean>) sum += sum > 0 ? 0.5 : -0.5;
        output[place] = narrow<T>(sum);
    }
}

}  // namespace cuda_array::ndimage
