// One axis of the exact Euclidean distance transform, after Felzenszwalb and Huttenlocher.
#include "cuda_array/boundary.cuh"

namespace cuda_array::ndimage {

// Each finite `squares[j]` of a line is the height of a parabola `squares[j] + (spacing (i - j))²`,
// and the output is their lower envelope. A thread takes a line; lines that are `inner` apart in
// memory lie side by side, so that a warp's accesses are coalesced.
template <class Index>
__global__ void lower_envelope(const f64* __restrict__ squares, f64* __restrict__ output,
                               Index* __restrict__ stack, i64 lines, i64 size, i64 inner,
                               f64 spacing) {
    i64 line = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (line >= lines) return;
    i64 first = split_off(line, inner);
    first += line * size * inner;
    squares += first, output += first, stack += first;

    struct Parabola {
        f64 place, height;
    };
    auto stacked = [&](i64 depth) {
        Index place = stack[depth * inner];
        return Parabola{f64(place), squares[place * inner]};
    };
    // The two on top of the stack stay in registers.
    Parabola top = {}, under = {};
    i64 depth = 0;
    f64 ahead = squares[0];
    for (i64 i = 0; i < size; i++) {
        Parabola next = {f64(i), ahead};
        if (i + 1 < size) ahead = squares[(i + 1) * inner];
        if (!(next.height < INFINITY)) continue;
        while (depth >= 2) {
            f64 a = top.place - under.place, b = next.place - top.place, c = a + b;
            f64 excess = c * top.height - b * under.height - a * next.height;
            if (!(excess > a * b * c * spacing * spacing)) break;
            top = under;
            if (--depth >= 2) under = stacked(depth - 2);
        }
        stack[depth++ * inner] = i;
        under = top, top = next;
    }

    for (i64 i = size - 1; i >= 0; i--) {
        auto value = [&](Parabola parabola) {
            f64 distance = (i - parabola.place) * spacing;
            return parabola.height + distance * distance;
        };
        while (depth >= 2 && value(under) <= value(top)) {
            top = under;
            if (--depth >= 2) under = stacked(depth - 2);
        }
        output[i * inner] = depth ? value(top) : INFINITY;
    }
}

}  // namespace cuda_array::ndimage
