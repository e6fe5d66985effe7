// A piecewise polynomial at any points.
//
// Coefficients have the shape [outer, pieces, terms, inner]. They multiply ascending powers of the
// position within the piece, from 0 to 1. Results have the shape [outer, points, inner]. A block
// first finds the pieces of a tile of points. Its threads then go through that tile's results in
// memory order, so one search serves all columns, and stores coalesce for any shape.
#include "cuda_array/intervals.cuh"

namespace cuda_array::interpolate {

// As in pieces.rs.
enum Extrapolate : u32 { ENDS, NEVER, PERIODICALLY };

// The blocks along y share a tile's results, `share` for each.
template <class X, class Result, int TILE>
__global__ void __launch_bounds__(TILE)
    evaluate_pieces(const f64* __restrict__ knots, const f64* __restrict__ coefficients, i64 outer,
                    i64 pieces, i32 terms, i64 inner, Extrapolate extrapolate,
                    const X* __restrict__ points, i64 count, i64 share,
                    Result* __restrict__ results) {
    __shared__ i64 starts[TILE];
    __shared__ f64 fractions[TILE];
    const i64 first = i64(blockIdx.x) * TILE;
    const u32 own = min(count - first, i64(TILE));
    if (threadIdx.x < own) {
        const f64 low = knots[0], high = knots[pieces];
        f64 x = widen(points[first + threadIdx.x]);
        if (extrapolate == NEVER && (x < low || x > high)) x = not_a_number();
        if (extrapolate == PERIODICALLY && (x < low || x >= high)) {
            const f64 rest = fmod(x - low, high - low);
            x = low + (rest < 0 ? rest + (high - low) : rest);
        }
        const i64 piece = interval_of(x, knots, pieces);
        starts[threadIdx.x] = piece * terms * inner;
        fractions[threadIdx.x] = (x - knots[piece]) / (knots[piece + 1] - knots[piece]);
    }
    __syncthreads();

    // The three indices advance like an odometer, which spares two divisions for each result.
    const i64 begin = blockIdx.y * share + threadIdx.x;
    i64 column = begin % inner, row = begin / inner / own;
    u32 point = begin / inner % own;
    const u32 columns_on = TILE % inner, points_on = u32(TILE / inner) % own,
              rows_on = u32(TILE / inner) / own;
    for (i64 left = share; left > 0 && row < outer; left -= TILE) {
        const f64* own_terms = coefficients + row * pieces * terms * inner + starts[point] + column;
        const f64 fraction = fractions[point];
        f64 sum = fraction == fraction ? own_terms[(terms - 1) * inner] : fraction;
#pragma unroll 3
        for (i32 power = terms - 2; power >= 0; power--)
            sum = fma(sum, fraction, own_terms[power * inner]);
        results[(row * count + first + point) * inner + column] = narrow<Result>(sum);

        column += columns_on, point += points_on, row += rows_on;
        if (column >= inner) column -= inner, point++;
        if (point >= own) point -= own, row++;
    }
}

}  // namespace cuda_array::interpolate
