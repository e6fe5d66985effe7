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
struct Given {
    template <int RANK>
    DEVICE static void find(f64 (&point)[RANK], const f64* table, const SplineAxes&, i64 output,
                            i64 count) {
        UNROLLED(int axis = 0; axis < RANK; axis++) point[axis] = table[axis * count + output];
    }
};

// Points `matrix (index + before) + after`. The table has `before`, and then each row of the matrix
// followed by its element of `after`.
template <int OUTPUT_RANK>
struct Affine {
    template <int RANK>
    DEVICE static void find(f64 (&point)[RANK], const f64* table, const SplineAxes& axes,
                            i64 output, i64) {
        f64 index[OUTPUT_RANK + 1];
        UNROLLED(int axis = OUTPUT_RANK - 1; axis >= 0; axis--) {
            index[axis] =
                (axis ? split_off(output, axes.at[axis].output_size) : output) + table[axis];
        }
        UNROLLED(int axis = 0; axis < RANK; axis++) {
            const f64* row = table + OUTPUT_RANK + axis * (OUTPUT_RANK + 1);
            point[axis] = row[OUTPUT_RANK];
            UNROLLED(int i = 0; i < OUTPUT_RANK; i++) point[axis] += index[i] * row[i];
        }
    }
};

// Brings a coordinate from past the ends to within one element of them, or gives NaN for the
// constant. Which way a coordinate was reflected decides where order 0 rounds its halves.
__device__ __noinline__ f64 fold_coordinate(f64 x, f64 size, int mode) {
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
template <class Real, int ORDER>
struct Support {
    i64 offsets[ORDER + 1];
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
        }
        weights[ORDER] = 1;
        UNROLLED(int i = 0; i < ORDER; i++) weights[ORDER] -= weights[i];
        int extension = mode == WRAP || mode == CONSTANT ? MIRROR : mode;
        UNROLLED(int i = 0; i <= ORDER; i++) {
            i64 index = fold(i64(centre) - ORDER / 2 + i, axis.size, extension);
            is_outside[i] = index < 0;
            offsets[i] = index < 0 ? 0 : index * axis.stride;
        }
    }
};

// Calls `visit` with each combination of the axes' taps, and the coefficient there times the
// weights. Only the last three axes are unrolled.
template <int AXIS, int COUNT, int ORDER, class Real, class Visit>
DEVICE void for_each_coefficient(const Support<Real, ORDER>* supports, Real (&weights)[COUNT + 1],
                                 i64 offset, bool is_outside, Visit visit) {
    if constexpr (AXIS == COUNT) {
        visit(offset, is_outside);
    } else {
        const Support<Real, ORDER>& support = supports[AXIS];
#pragma unroll(COUNT - AXIS > 3 ? 1 : ORDER + 1)
        for (int i = 0; i <= ORDER; i++) {
            weights[AXIS] = support.weights[i];
            for_each_coefficient<AXIS + 1, COUNT>(supports, weights, offset + support.offsets[i],
                                                  is_outside | support.is_outside[i], visit);
        }
    }
}

constexpr int count_bits(u32 bits) { return bits ? 1 + count_bits(bits & (bits - 1)) : 0; }

// Along an axis that has no bit in MOVING, the points are valid indices.
template <class T, class Coefficient, class Sum, class Real, int RANK, u32 MOVING, int ORDER,
          class Points>
__global__ void interpolate(const Coefficient* __restrict__ coefficients, T* __restrict__ output,
                            const SplineAxes axes, const void* __restrict__ table, i64 count,
                            i32 mode, f64 constant) {
    constexpr int COUNT = count_bits(MOVING);
    i64 place = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (place >= count) return;
    f64 point[RANK];
    Points::find(point, (const f64*)table, axes, place, count);

    Support<Real, ORDER> supports[COUNT];
    bool is_constant = false;
    i64 start = 0;
    int moving = 0;
    UNROLLED(int axis = 0; axis < RANK; axis++) {
        const SplineAxis& a = axes.at[axis];
        if (MOVING >> axis & 1) {
            f64 x = point[axis] + a.padding;
            if (!(x >= 0 && x <= a.size - 1)) x = fold_coordinate(x, a.size, mode);
            is_constant |= x != x;
            supports[moving++].set(x != x ? 0 : x, a, mode);
        } else {
            start += fold(i64(point[axis]), a.size, NEAREST) * a.stride;
        }
    }

    Sum sum = Sum(constant);
    if (!is_constant) {
        Real weights[COUNT + 1];
        sum = Sum(0);
        for_each_coefficient<0, COUNT>(supports, weights, start, false, [&](i64 at, bool outside) {
            Sum term = Sum(widen(coefficients[at]));
            if (outside) term = Sum(constant);
            UNROLLED(int axis = 0; ORDER > 0 && axis < COUNT; axis++) term *= weights[axis];
            sum += term;
        });
    }
    // Integers round halves away from zero, and saturate.
    if constexpr (is_integer<decltype(widen(T()))> && !is_same<T, boolean>)
        sum += sum > 0 ? 0.5 : -0.5;
    output[place] = narrow<T>(sum);
}

}  // namespace cuda_array::ndimage
