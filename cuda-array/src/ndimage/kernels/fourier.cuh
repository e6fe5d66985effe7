// What the Fourier filters multiply a spectrum by.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::ndimage {

// The product is taken in f64, so that a tiny factor of a large element does not underflow.
template <class T>
DEVICE T attenuate(T x, f64 factor) {
    if constexpr (is_complex<T>)
        return T(x.real() * factor, x.imag() * factor);
    else
        return x * factor;
}

// The transform of a ball of volume 1 in three dimensions, 3 (sin r - r cos r) / r^3. That formula
// cancels near 0, where its power series takes over.
DEVICE f64 ball_spectrum(f64 r) {
    if (!(r < 1)) return 3 * (sin(r) / r - cos(r)) / r / r;
    f64 sum = 1;
    UNROLLED(int k = 9; k > 0; k--) sum = 1 - sum * r * r * (1.0 / (2 * k * (2 * k + 3)));
    return sum;
}

}  // namespace cuda_array::ndimage
