// The spectra of a row's segments. Each is loaded, detrended, windowed, transformed and perhaps
// squared and added up in registers, so the signal is read once and only the result is written.
#include "cuda_array/block_fft.cuh"

namespace cuda_array::signal {

using block_fft::Point;

struct Segments {
    i64 rows, row_stride;
    // How many segments a row has, how far apart they start, and how long they are before padding.
    i64 count, hop, len;
    // How many consecutive segments' powers are added up. It is 1 for complex results.
    i64 run;
    // Whether each segment's mean is subtracted.
    i64 is_centred;
};

// Subtracts a segment's projection onto `shape`, a function of each sample's position. `weight` is
// the reciprocal of the sum of the squares of `shape`.
template <bool IS_REAL, class R, int N, class Shape>
DEVICE void take_out(block_fft::Transform<R, N>& fft, R weight, Shape shape) {
    auto at = [&](int j, int part) {
        return shape(IS_REAL ? 2 * fft.index(j) + part : fft.index(j));
    };
    Point<R> share = {};
    UNROLLED(int j = 0; j < fft.POINTS; j++) {
        share.re = ::fma(fft.at[j].re, at(j, 0) * weight, share.re);
        share.im = ::fma(fft.at[j].im, at(j, 1) * weight, share.im);
    }
    share = fft.sum(share);
    if (IS_REAL) share.re = share.im = share.re + share.im;
    UNROLLED(int j = 0; j < fft.POINTS; j++) {
        fft.at[j].re = ::fma(-share.re, at(j, 0), fft.at[j].re);
        fft.at[j].im = ::fma(-share.im, at(j, 1), fft.at[j].im);
    }
}

// A real segment is padded to 2N samples and has N + 1 bins, whose powers include those of the
// negative frequencies. `window` must be padded with zeros to the same length.
template <class R, int N, bool IS_REAL, bool IS_POWER, bool LOSES_SLOPE>
__global__ void __launch_bounds__(block_fft::BLOCK<R>, 2)
    spectra(const R* x, Segments all, const R* window, const Point<R>* roots, R* out) {
    block_fft::Transform<R, N> fft(roots);
    const i64 runs = (all.count + all.run - 1) / all.run, row = fft.number() / runs;
    const i64 first = fft.number() % runs * all.run;
    R powers[fft.POINTS] = {}, last = 0, last_power = 0;
#pragma unroll 1
    for (int step = 0; step < (IS_POWER ? all.run : 1); step++) {
        const int len = row < all.rows && first + step < all.count ? all.len : 0;
        const i64 from = row * all.row_stride + (first + step) * all.hop;
        UNROLLED(int j = 0; j < fft.POINTS; j++) {
            const int i = fft.index(j);
            fft.at[j] = {};
            if (!IS_REAL && i < len) fft.at[j] = ((const Point<R>*)x + from)[i];
            if (IS_REAL && 2 * i < len) fft.at[j].re = (x + from)[2 * i];
            if (IS_REAL && 2 * i + 1 < len) fft.at[j].im = (x + from)[2 * i + 1];
        }
        // Detrending makes the padding non-zero, but the window clears it again.
        const R size = int(all.len);
        if (all.is_centred) take_out<IS_REAL>(fft, 1 / size, [](int) { return R(1); });
        if constexpr (LOSES_SLOPE) {
            take_out<IS_REAL>(fft, 12 / (size * (size * size - 1)),
                              [&](int i) { return i < len ? i - (size - 1) / 2 : R(0); });
        }
        UNROLLED(int j = 0; j < fft.POINTS; j++) {
            if (IS_REAL) {
                const Point<R> pair = ((const Point<R>*)window)[fft.index(j)];
                fft.at[j] = {fft.at[j].re * pair.re, fft.at[j].im * pair.im};
            } else {
                fft.at[j] = fft.at[j] * window[fft.index(j)];
            }
        }
        fft.forward();
        if constexpr (IS_REAL) last = fft.untangle();
        last_power = ::fma(last, last, last_power);
        UNROLLED(int j = 0; j < fft.POINTS; j++) {
            const Point<R> bin = fft.at[j];
            powers[j] = ::fma(bin.re, bin.re, ::fma(bin.im, bin.im, powers[j]));
        }
    }
    if (row >= all.rows) return;
    const i64 to = fft.number() * (N + IS_REAL);
    UNROLLED(int j = 0; j < fft.POINTS; j++) {
        const int i = fft.index(j);
        if (IS_POWER) (out + to)[i] = IS_REAL && i > 0 ? 2 * powers[j] : powers[j];
        if (!IS_POWER) ((Point<R>*)out + to)[i] = fft.at[j];
    }
    if (!IS_REAL || fft.thread > 0) return;
    if (IS_POWER) out[to + N] = last_power;
    if (!IS_POWER) ((Point<R>*)out)[to + N] = {last, 0};
}

}  // namespace cuda_array::signal
