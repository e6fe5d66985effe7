// Values on a rectilinear grid, at any points.
//
// Along each axis a point has TAPS weights: 1 for the nearest knot, 2 for a line, or 4 for a cubic
// through the values and slopes at both ends of its interval. The result is their tensor product.
#include "cuda_array/intervals.cuh"

namespace cuda_array::interpolate {

// As in grid.rs.
enum Outside : u32 { REFUSE, FILL, EXTRAPOLATE };
constexpr int MAX_AXES = 16;

struct Axes {
    struct {
        // The axis's first index in `all_knots`, its number of knots, and the offsets in `values`
        // to the next knot and to the slope.
        i64 first_knot, knots, stride, to_slope;
    } of[MAX_AXES];
};

// 2^sharing threads share the columns of a point. `fill` has a real and an imaginary part, which
// alternate along the columns, or the same number twice.
template <class X, class Value, class Result, int RANK, int TAPS>
__global__ void evaluate_grid(const f64* __restrict__ all_knots, Axes axes,
                              const Value* __restrict__ values, i64 columns, u32 sharing,
                              const X* __restrict__ points, i64 count, Outside outside,
                              f64 real_fill, f64 imaginary_fill, Result* __restrict__ results,
                              u64* flaw) {
    const i64 point = thread_number() >> sharing;
    if (point >= count) return;
    f64 fractions[RANK], widths[RANK];
    bool is_outside = false, is_nan = false;
    UNROLLED(int axis = 0; axis < RANK; axis++) {
        const f64* knots = all_knots + axes.of[axis].first_knot;
        const i64 last = axes.of[axis].knots - 1;
        const f64 x = widen(points[point * RANK + axis]);
        if (!(x >= knots[0] && x <= knots[last])) {
            is_outside = true, is_nan |= x != x;
            if (outside == REFUSE) note_flaw(flaw, point * RANK + axis, count * RANK);
        }
        const i64 interval = interval_of(x, knots, last);
        widths[axis] = knots[min(interval + 1, last)] - knots[interval];
        fractions[axis] = last > 0 ? (x - knots[interval]) / widths[axis] : 0;
        if (TAPS == 4) widths[axis] *= per_span(knots, last);
        values += (interval + (TAPS == 1 && fractions[axis] > 0.5)) * axes.of[axis].stride;
    }

    constexpr int BITS = TAPS / 2;
    constexpr u32 CORNERS = 1u << BITS * RANK;
    const i64 step = 1ll << sharing;
    for (i64 column = thread_number() & (step - 1); column < columns; column += step) {
        // Starting from -0 keeps the sign of a result that is zero.
        f64 sum = -0.0;
        if (is_nan) {
            sum = not_a_number();
        } else if (is_outside && outside != EXTRAPOLATE) {
            sum = column & 1 ? imaginary_fill : real_fill;
        } else {
#pragma unroll(CORNERS < 16 ? CORNERS : 16)
            for (u32 corner = 0; corner < CORNERS; corner++) {
                f64 weight = 1;
                i64 offset = column;
                UNROLLED(int axis = 0; TAPS > 1 && axis < RANK; axis++) {
                    const u32 tap = corner >> BITS * (RANK - 1 - axis) & (TAPS - 1);
                    const f64 t = fractions[axis];
                    const f64 near = tap & 1 ? t : 1 - t, far = tap & 1 ? 1 - t : t;
                    if (tap & 1) offset += axes.of[axis].stride;
                    if (tap & 2) offset += axes.of[axis].to_slope;
                    weight *= TAPS == 2 ? near
                              : tap & 2 ? near * near * (tap & 1 ? -far : far) * widths[axis]
                                        : near * near * (1 + 2 * far);
                }
                sum = fma(weight, f64(widen(values[offset])), sum);
            }
        }
        results[point * columns + column] = narrow<Result>(sum);
    }
}

}  // namespace cuda_array::interpolate
