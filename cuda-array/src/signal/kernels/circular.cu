// A transform, a product with gains and the inverse transform, in one pass over memory.
//
// A row is one segment, or many that overlap, of which the outputs that wrapped round are dropped:
// the overlap-save method.
#include "cuda_array/block_fft.cuh"

namespace cuda_array::signal {

using block_fft::Point;

// What is loaded and stored. If the filter is real, two segments of a real row can be packed as the
// real and imaginary parts of one signal, and do not mix.
enum Kind { COMPLEX, REAL_TO_COMPLEX, REAL_PAIRS };

struct Segments {
    i64 rows, row_stride, len, gain_stride;
    // Where a row's first segment starts, which may be before the row does, and how many outputs
    // each segment drops.
    i64 start, dropped;
    // The numbers of transforms and of outputs for each row.
    i64 transforms, outputs;
};

// The indices of a segment that fall inside a row.
template <int N>
struct Inside {
    u32 first, count;

    DEVICE Inside(i64 start, i64 len, i64 least) {
        first = min(max(-start, least), i64(N));
        count = max(min(len - start, i64(N)) - first, 0ll);
    }
    DEVICE bool has(u32 index) const { return index - first < count; }
};

template <class R, int N, int KIND>
__global__ void __launch_bounds__(block_fft::BLOCK<R>, 3)
    filter_segments(const R* x, Segments all, const Point<R>* gains, const Point<R>* roots, R* y) {
    block_fft::Transform<R, N> fft(roots);
    const i64 row = min(fft.number() / all.transforms, all.rows - 1), hop = N - all.dropped;
    // A transform past the last row gets a segment past that row's end.
    const i64 first = (fft.number() - row * all.transforms) * (KIND == REAL_PAIRS ? 2 : 1) * hop;
    {
        const i64 start = all.start + first, from = row * all.row_stride + start;
        const Inside<N> own(start, all.len, 0), next(start + hop, all.len, 0);
        UNROLLED(int j = 0; j < fft.POINTS; j++) {
            const int i = fft.index(j);
            fft.at[j] = {};
            if (KIND == COMPLEX && own.has(i)) fft.at[j] = ((const Point<R>*)x + from)[i];
            if (KIND != COMPLEX && own.has(i)) fft.at[j].re = (x + from)[i];
            if (KIND == REAL_PAIRS && next.has(i)) fft.at[j].im = (x + from + hop)[i];
        }
    }
    gains += row * all.gain_stride;
    fft.forward();
    UNROLLED(int j = 0; j < fft.POINTS; j++) {
        fft.at[j] = (fft.at[j] * (R(1) / N) * gains[fft.index(j)]).conj();
    }
    fft.forward();
    const i64 start = first - all.dropped, to = row * all.outputs + start;
    const Inside<N> own(start, all.outputs, all.dropped),
        next(start + hop, all.outputs, all.dropped);
    UNROLLED(int j = 0; j < fft.POINTS; j++) {
        const int i = fft.index(j);
        if (KIND != REAL_PAIRS && own.has(i)) ((Point<R>*)y + to)[i] = fft.at[j].conj();
        if (KIND == REAL_PAIRS && own.has(i)) (y + to)[i] = fft.at[j].re;
        if (KIND == REAL_PAIRS && next.has(i)) (y + to + hop)[i] = -fft.at[j].im;
    }
}

}  // namespace cuda_array::signal
