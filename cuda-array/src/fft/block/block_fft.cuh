// A Fourier transform of N points, a power of two, in the registers of N / 16 threads.
//
// It is Stockham's algorithm in passes of radix 16, and a last pass of whatever radix is left.
// Between passes the threads exchange their points through shared memory. A thread holds the same
// indices before and after the transform, so a kernel can load, transform, multiply, transform back
// and store without another exchange. Neighbouring threads hold neighbouring points.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::block_fft {

// A complex number whose product takes four instructions, with no special handling of infinities.
template <class R>
struct alignas(2 * sizeof(R)) Point {
    R re, im;

    DEVICE Point operator+(Point other) const { return {re + other.re, im + other.im}; }
    DEVICE Point operator-(Point other) const { return {re - other.re, im - other.im}; }
    DEVICE Point operator*(R factor) const { return {re * factor, im * factor}; }
    DEVICE Point operator*(Point other) const {
        return {::fma(re, other.re, -im * other.im), ::fma(re, other.im, im * other.re)};
    }
    DEVICE Point conj() const { return {re, -im}; }
    DEVICE Point times_minus_i() const { return {im, -re}; }
    // The product with exp(-2πi / 8).
    DEVICE Point turned_an_eighth() const {
        return Point{re + im, im - re} * R(0.70710678118654752440);
    }
};

template <class P>
DEVICE void butterfly(P& a, P& b, P& c, P& d) {
    const P even = a + c, odd = b + d, low = a - c, high = (b - d).times_minus_i();
    a = even + odd, b = low + high, c = even - odd, d = low - high;
}

// The transforms of 2, 4, 8 and 16 points in one thread.
template <class R>
DEVICE void butterfly(Point<R> (&v)[2]) {
    const Point<R> sum = v[0] + v[1];
    v[1] = v[0] - v[1], v[0] = sum;
}

template <class R>
DEVICE void butterfly(Point<R> (&v)[4]) {
    butterfly(v[0], v[1], v[2], v[3]);
}

template <class R>
DEVICE void butterfly(Point<R> (&v)[8]) {
    butterfly(v[0], v[2], v[4], v[6]);
    butterfly(v[1], v[3], v[5], v[7]);
    const Point<R> even[4] = {v[0], v[2], v[4], v[6]};
    const Point<R> odd[4] = {v[1], v[3].turned_an_eighth(), v[5].times_minus_i(),
                             v[7].turned_an_eighth().times_minus_i()};
    UNROLLED(int k = 0; k < 4; k++) v[k] = even[k] + odd[k], v[k + 4] = even[k] - odd[k];
}

template <class R>
DEVICE void butterfly(Point<R> (&v)[16]) {
    constexpr R COS = 0.92387953251128675613, SIN = 0.38268343236508977173;
    UNROLLED(int n = 0; n < 4; n++) butterfly(v[n], v[n + 4], v[n + 8], v[n + 12]);
    // The twiddle factors: point 4k + n is rotated by kn sixteenths of a turn.
    v[5] = v[5] * Point<R>{COS, -SIN};
    v[6] = v[6].turned_an_eighth();
    v[7] = v[7] * Point<R>{SIN, -COS};
    v[9] = v[9].turned_an_eighth();
    v[10] = v[10].times_minus_i();
    v[11] = v[11].turned_an_eighth().times_minus_i();
    v[13] = v[13] * Point<R>{SIN, -COS};
    v[14] = v[14].turned_an_eighth().times_minus_i();
    v[15] = v[15] * Point<R>{-COS, SIN};
    UNROLLED(int k = 0; k < 16; k += 4) butterfly(v[k], v[k + 1], v[k + 2], v[k + 3]);
    Point<R> ordered[16];
    UNROLLED(int i = 0; i < 16; i++) ordered[i] = v[i % 4 * 4 + i / 4];
    UNROLLED(int i = 0; i < 16; i++) v[i] = ordered[i];
}

// The threads of a block. Their points then fill 34 KiB of shared memory, which every GPU has.
template <class R>
constexpr int BLOCK = 1024 / sizeof(R);

// One thread's part in a transform. All of a block's threads must make the same calls.
template <class R, int N>
struct Transform {
    static constexpr int POINTS = 16, THREADS = N / POINTS, PER_BLOCK = BLOCK<R> / THREADS;

    Point<R> at[POINTS];
    const Point<R>* const roots;
    const int thread = threadIdx.x % THREADS;

    DEVICE explicit Transform(const Point<R>* roots) : roots(roots) {}

    // Which of the grid's transforms this is.
    DEVICE static i64 number() { return i64(blockIdx.x) * PER_BLOCK + threadIdx.x / THREADS; }

    // The index of `at[j]`, in the signal and in the spectrum.
    DEVICE int index(int j) const { return thread + j * THREADS; }

    // The inverse is the conjugate of this transform of the conjugate, divided by N.
    DEVICE void forward() { passes<1>(); }

    // For 2N real samples that were packed in pairs as N complex points: turns the result of
    // `forward` into the samples' bins below N. Bin N is real, and is the return value in thread 0.
    DEVICE R untangle() {
        const R last = at[0].re - at[0].im;
        Point<R>* const own = room();
        synchronize();
        UNROLLED(int j = 0; j < POINTS; j++) own[index(j)] = at[j] = at[j] * R(0.5);
        synchronize();
        UNROLLED(int j = 0; j < POINTS; j++) {
            const Point<R> mirrored = own[j ? N - index(j) : (N - thread) % N].conj();
            at[j] = at[j] + mirrored + (at[j] - mirrored).times_minus_i() * roots[N + index(j)];
        }
        return last;
    }

    // The inverse of `untangle`, from bins `index(j)` and `N - index(j)` of 2N real samples. After
    // `forward`, each point is the conjugate of a packed pair of samples, times 2N.
    DEVICE void tangle(int j, Point<R> bin, Point<R> mirrored) {
        bin = bin.conj();
        at[j] = bin + mirrored + (bin - mirrored).times_minus_i() * roots[N + index(j)];
    }

    // The sum of a number from each of the transform's threads.
    DEVICE Point<R> sum(Point<R> value) const {
        UNROLLED(int step = 1; step < THREADS && step < 32; step *= 2) {
            value.re += __shfl_xor_sync(~0u, value.re, step);
            value.im += __shfl_xor_sync(~0u, value.im, step);
        }
        if constexpr (THREADS > 32) {
            Point<R>* const own = room();
            synchronize();
            if (thread % 32 == 0) own[thread / 32] = value;
            synchronize();
            value = own[0];
            UNROLLED(int warp = 1; warp < THREADS / 32; warp++) value = value + own[warp];
        }
        return value;
    }

   private:
    // With padding after every 16 points, no exchange has a bank conflict.
    DEVICE static constexpr u32 padded(u32 index) { return index + index / 16; }

    DEVICE static Point<R>* room() {
        __shared__ Point<R> all[BLOCK<R> * (POINTS + 1)];
        return all + threadIdx.x / THREADS * padded(N);
    }

    DEVICE static void synchronize() {
        if constexpr (THREADS > 32)
            __syncthreads();
        else
            __syncwarp();
    }

    // Joins transforms of DONE points into longer ones, until one is left.
    template <int DONE>
    DEVICE void passes() {
        constexpr int RADIX = N / DONE < POINTS ? N / DONE : POINTS, COUNT = POINTS / RADIX;
        UNROLLED(int i = 0; i < COUNT; i++) {
            Point<R> v[RADIX];
            UNROLLED(int r = 0; r < RADIX; r++) v[r] = at[i + r * COUNT];
            if constexpr (DONE > 1) {
                const Point<R>* const root = roots + u32(index(i)) % DONE;
                // Loads cost more than products, so 6 twiddle factors are loaded, and the other 9
                // are computed from them.
                UNROLLED(int r = 1; r < RADIX; r++) {
                    const bool is_loaded = r < 4 || r % 4 == 0;
                    v[r] = v[r] * (is_loaded ? root[r * DONE]
                                             : root[r % 4 * DONE] * root[r / 4 * 4 * DONE]);
                }
            }
            butterfly(v);
            UNROLLED(int r = 0; r < RADIX; r++) at[i + r * COUNT] = v[r];
        }
        if constexpr (DONE * RADIX < N) {
            const u32 own = thread;
            Point<R>* const to = room() + padded(own / DONE * DONE * POINTS + own % DONE);
            const Point<R>* const from = room() + padded(own);
            synchronize();
            UNROLLED(int r = 0; r < POINTS; r++) to[padded(r * DONE)] = at[r];
            synchronize();
            UNROLLED(int j = 0; j < POINTS; j++) at[j] = from[padded(j * THREADS)];
            passes<DONE * POINTS>();
        }
    }
};

}  // namespace cuda_array::block_fft
