// Plain Fourier transforms of rows, which are cut or padded with zeros and scaled as they are
// loaded.
#include "cuda_array/block_fft.cuh"

namespace cuda_array::block_fft {

enum Kind { COMPLEX, FROM_REAL, TO_REAL };

struct Rows {
    // How many there are, how far apart they start in the input, and how long they are there.
    i64 count, stride, len;
};

// `sign` is 1 for a transform and -1 for an inverse. A real signal has 2N samples.
template <class R, int N, int KIND>
__global__ void __launch_bounds__(BLOCK<R>, 3)
    in_blocks(const R* input, Rows rows, R scale, R sign, const Point<R>* roots, Point<R>* out) {
    Transform<R, N> fft(roots);
    const i64 row = fft.number();
    const int len = row < rows.count ? min(rows.len, 2ll * N) : 0;
    const R* const samples = input + row * rows.stride;
    const Point<R>* const points = (const Point<R>*)input + row * rows.stride;
    auto sample = [&](int i) { return i < len ? samples[i] : R(0); };
    auto point = [&](int i) { return (i < len ? points[i] : Point<R>{}) * scale; };
    UNROLLED(int j = 0; j < fft.POINTS; j++) {
        const int i = fft.index(j);
        if constexpr (KIND == FROM_REAL) {
            fft.at[j] = Point<R>{sample(2 * i), sample(2 * i + 1)} * scale;
        } else if constexpr (KIND == TO_REAL) {
            Point<R> bin = point(i), mirrored = point(N - i);
            if (j == 0 && i == 0) bin.im = mirrored.im = 0;
            fft.tangle(j, bin, mirrored);
        } else {
            fft.at[j] = point(i);
            fft.at[j].im *= sign;
        }
    }
    fft.forward();
    R last = 0;
    if constexpr (KIND == FROM_REAL) last = fft.untangle();
    if (row >= rows.count) return;
    out += row * (N + (KIND == FROM_REAL));
    UNROLLED(int j = 0; j < fft.POINTS; j++) {
        out[fft.index(j)] = {fft.at[j].re, fft.at[j].im * sign};
    }
    if (KIND == FROM_REAL && fft.thread == 0) out[N] = {last, 0};
}

// A direct DFT, for a signal of any `n` samples. The arguments are as for `in_blocks`. A thread
// makes one output.
template <class R>
__global__ void by_definition(const R* input, Rows rows, R scale, R sign, int kind, int n, R* out) {
    const int outputs = kind == FROM_REAL ? n / 2 + 1 : n;
    const i64 place = i64(blockIdx.x) * blockDim.x + threadIdx.x, row = place / outputs;
    if (row >= rows.count) return;
    const int k = place % outputs, len = min(rows.len, i64(kind == TO_REAL ? n / 2 + 1 : n));
    Point<f64> sum = {};
#pragma unroll 1
    for (int j = 0; j < len; j++) {
        const i64 at = row * rows.stride + j;
        Point<f64> x = {}, root;
        if (kind == FROM_REAL)
            x.re = input[at];
        else
            x = {input[2 * at], input[2 * at + 1]};
        x = x * f64(scale);
        // A bin of a half spectrum also stands for its negative frequency, except the bins that are
        // real.
        if (kind == TO_REAL) x = j == 0 || 2 * j == n ? Point<f64>{x.re, 0} : x + x;
        sincospi(-2.0 * sign * (j * k % n) / n, &root.im, &root.re);
        sum = sum + x * root;
    }
    if (kind == TO_REAL)
        out[place] = sum.re;
    else
        out[2 * place] = sum.re, out[2 * place + 1] = sum.im;
}

}  // namespace cuda_array::block_fft
