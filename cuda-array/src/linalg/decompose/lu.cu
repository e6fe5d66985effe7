// LU factors with partial pivoting, for the batches that cuBLAS leaves unfinished.

namespace cuda_array {

// LAPACK's measure of a pivot, which squares nothing.
template <class T>
DEVICE auto pivot_size(T x) {
    if constexpr (is_complex<T>)
        return fabs(x.real()) + fabs(x.imag());
    else
        return fabs(x);
}

// `x / pivot`, where `x` is no larger, even if the pivot's square or reciprocal is out of range.
template <class T>
DEVICE T multiplier(T x, T pivot) {
    if constexpr (is_complex<T>) {
        auto scale = fmax(fabs(pivot.real()), fabs(pivot.imag()));
        auto re = pivot.real() / scale, im = pivot.imag() / scale, square = re * re + im * im;
        return T(x.real() / scale, x.imag() / scale) * T(re / square, -im / square);
    } else {
        return x / pivot;
    }
}

// A block takes one column-major matrix at a time. Pivots count from 1.
template <class T>
__global__ void factor_lu(T* matrices, i32* pivots, i64 count, i32 n) {
    for (i64 matrix = blockIdx.x; matrix < count; matrix += gridDim.x) {
        T* a = matrices + matrix * n * n;
        for (int k = 0; k < n; k++) {
            T* column = a + k * n;
            int best = k;
            for (int row = k + 1; row < n; row++)
                if (pivot_size(column[row]) > pivot_size(column[best])) best = row;
            T pivot = column[best];
            if (threadIdx.x == 0) pivots[matrix * n + k] = best + 1;
            __syncthreads();
            if (pivot_size(pivot) == 0) continue;

            for (int j = threadIdx.x; j < n; j += blockDim.x) {
                T displaced = a[j * n + k];
                a[j * n + k] = a[j * n + best];
                a[j * n + best] = displaced;
            }
            __syncthreads();
            for (int row = k + 1 + threadIdx.x; row < n; row += blockDim.x) {
                T factor = multiplier(column[row], pivot);
                column[row] = factor;
                for (int j = k + 1; j < n; j++)
                    a[j * n + row] = a[j * n + row] - factor * a[j * n + k];
            }
            __syncthreads();
        }
    }
}

}  // namespace cuda_array
