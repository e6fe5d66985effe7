// One axis of the exact Euclidean distance transform: along each line, the least
// `squares[j] + (spacing (i - j))²` for each i.
//
// The best j never decreases as i increases. So each round takes every `step`th i, and searches
// only between the best j of its two neighbours from the previous round, which took every
// `coarse`th i.
#include "cuda_array/boundary.cuh"

namespace cuda_array::ndimage {

// A line has `size` elements that lie `inner` apart, of which this round takes `taken`. `coarse` is
// a power of two, or 0 in the first round. With HAS_SOURCES, each output also gets the source of
// its best j, and ties go to the least j.
template <class Index, bool HAS_SOURCES>
__global__ void nearest_along(const f64* __restrict__ squares, f64* __restrict__ output,
                              Index* nearest, i64 count, i64 size, i64 inner, i64 taken, i64 step,
                              i64 coarse, f64 spacing, const i64* __restrict__ sources,
                              i64* __restrict__ new_sources) {
    i64 rest = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (rest >= count) return;
    i64 first = split_off(rest, inner), i = split_off(rest, taken) * step;
    first += rest * size * inner;
    squares += first, output += first, nearest += first;

    i64 low = 0, high = size - 1;
    if (coarse) {
        i64 before = i & -coarse, after = before + coarse;
        if (before == i) return;
        i64 a = nearest[before * inner], b = after < size ? nearest[after * inner] : high;
        // Rounding can put the two out of order.
        low = min(a, b), high = max(a, b);
    }

    i64 start = min(max(i, low), high), best = start;
    f64 least = INFINITY;
    // Tries j, and returns whether a j even further away could still do better.
    auto try_place = [&](i64 j) {
        if (j < low || j > high) return false;
        f64 gap = (i - j) * spacing, square = squares[j * inner] + gap * gap;
        const bool wins_tie = HAS_SOURCES && square == least && j < best;
        if (square < least || wins_tie) least = square, best = j;
        return gap * gap < least || (HAS_SOURCES && gap * gap == least);
    };
    for (i64 away = 0; try_place(start - away) | try_place(start + away + 1);) away++;
    output[i * inner] = least;
    if (HAS_SOURCES) new_sources[first + i * inner] = sources[first + best * inner];
    if (step > 1) nearest[i * inner] = best;
}

}  // namespace cuda_array::ndimage
