// C = A B, for the types that cuBLAS does not multiply. A block of 256 threads makes one tile of C
// at a time. It stages A and B in shared memory 16 terms at once, and each thread keeps a patch of
// sums.

namespace cuda_array {

struct Steps {
    i64 matrix, row, column;
};

struct Product {
    i64 count, rows, columns, terms;
};

constexpr int SIDE = 16;

// Fills `staged[term][line]`, with zeros past the edges. Neighbouring threads read along whichever
// axis is nearer to contiguous.
template <class Sum, int PADDED, class T>
DEVICE void stage(Sum (&staged)[SIDE][PADDED], const T* first, i64 line_step, i64 term_step,
                  i64 lines, i64 terms) {
    constexpr int TILE = PADDED - 1;
    bool along_terms = llabs(term_step) <= llabs(line_step);
    for (int i = threadIdx.x; i < SIDE * TILE; i += SIDE * SIDE) {
        int term = along_terms ? i % SIDE : i / TILE, line = along_terms ? i / SIDE : i % TILE;
        bool is_inside = line < lines && term < terms;
        staged[term][line] =
            is_inside ? Sum(widen(first[line * line_step + term * term_step])) : Sum(0);
    }
}

template <class T, int TILE>
__global__ void __launch_bounds__(SIDE* SIDE)
    multiply(const T* a, Steps a_steps, const T* b, Steps b_steps, T* c, Steps c_steps,
             Product size) {
    typedef decltype(widen(*a)) Wide;
    typedef typename Choose<is_integer<Wide>, Unsigned<Wide>, Wide>::Type Sum;
    constexpr int PATCH = TILE / SIDE;
    __shared__ Sum left[SIDE][TILE + 1], right[SIDE][TILE + 1];

    i64 down = (size.rows + TILE - 1) / TILE, across = (size.columns + TILE - 1) / TILE;
    int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
    for (i64 tile = blockIdx.x; tile < size.count * down * across; tile += gridDim.x) {
        i64 matrix = tile / across / down;
        i64 top = tile / across % down * TILE, start = tile % across * TILE;
        Sum sums[PATCH][PATCH] = {};
        for (i64 term = 0; term < size.terms; term += SIDE) {
            stage(left, a + matrix * a_steps.matrix + top * a_steps.row + term * a_steps.column,
                  a_steps.row, a_steps.column, size.rows - top, size.terms - term);
            stage(right, b + matrix * b_steps.matrix + term * b_steps.row + start * b_steps.column,
                  b_steps.column, b_steps.row, size.columns - start, size.terms - term);
            __syncthreads();
#pragma unroll 4
            for (int k = 0; k < SIDE; k++) {
                UNROLLED(int i = 0; i < PATCH; i++) {
                    UNROLLED(int j = 0; j < PATCH; j++) {
                        Sum product = left[k][y + i * SIDE] * right[k][x + j * SIDE];
                        if constexpr (is_same<Wide, bool>)
                            sums[i][j] |= product;
                        else
                            sums[i][j] += product;
                    }
                }
            }
            __syncthreads();
        }
        UNROLLED(int i = 0; i < PATCH; i++) {
            UNROLLED(int j = 0; j < PATCH; j++) {
                i64 row = top + y + i * SIDE, column = start + x + j * SIDE;
                if (row < size.rows && column < size.columns)
                    c[matrix * c_steps.matrix + row * c_steps.row + column * c_steps.column] =
                        narrow<T>(sums[i][j]);
            }
        }
    }
}

}  // namespace cuda_array
