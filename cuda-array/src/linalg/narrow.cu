// C = A B where the matrices of C are small, which leaves the tiles of a general product mostly
// empty.
#include "cuda_array/matrices.cuh"

namespace cuda_array {

struct Product {
    i64 count, rows, columns, terms;
};

constexpr int THREADS = 256;

// For many small matrices. A block has a thread for each element of `side_by_side` of them, and the
// thread makes that element in OWN matrices. What neighbouring threads share comes from the cache.
template <class T, int OWN>
__global__ void __launch_bounds__(THREADS)
    multiply_stacks(Product size, i64 side_by_side, Matrices<const T> a, Matrices<const T> b,
                    Matrices<T> c) {
    typedef decltype(widen(T())) Sum;
    const int columns = size.columns, cells = size.rows * columns;
    // The indices are so small that an approximate quotient of floats has the exact integer part.
    const int slot = __fdividef(threadIdx.x + 0.5f, cells), cell = threadIdx.x - slot * cells;
    const int i = __fdividef(cell + 0.5f, columns), j = cell - i * columns;
    const i64 first = blockIdx.x * side_by_side * OWN + slot;
    if (first >= size.count) return;
    auto exists = [&](int own) { return first + own * side_by_side < size.count; };
    const T *left[OWN] = {&a[first](i, 0)}, *right[OWN] = {&b[first](0, j)};
    UNROLLED(int own = 1; own < OWN; own++) {
        left[own] = left[own - 1] + (exists(own) ? side_by_side * a.matrix_step : 0);
        right[own] = right[own - 1] + (exists(own) ? side_by_side * b.matrix_step : 0);
    }
    Sum sums[OWN] = {};
#pragma unroll 2
    for (int k = 0; k < int(size.terms); k++) {
        UNROLLED(int own = 0; own < OWN; own++) {
            sums[own] = add_product(sums[own], widen(left[own][k * a.column_step]),
                                    widen(right[own][k * b.row_step]));
        }
    }
    UNROLLED(int own = 0; own < OWN; own++) {
        if (exists(own))
            (&c[first](i, j))[own * side_by_side * c.matrix_step] = narrow<T>(sums[own]);
    }
}

// The split-k product, for few small matrices with many terms. A block sums one part of the terms
// of one result, which fits a tile. Its threads form SLICES groups that divide those terms among
// them, and each thread keeps a patch of sums.
constexpr int TILE = 32, PATCH = 4, SLICES = THREADS / (TILE / PATCH) / (TILE / PATCH);

// Some terms of the lines of a tile, on their way from global to shared memory.
template <class T>
struct Staged {
    static constexpr int TERMS = 256 / sizeof(T), OWN = TERMS * TILE / THREADS;
    T values[OWN];

    // The rows of `x` are the lines. Neighbouring threads read along the axis nearer to contiguous.
    template <class Visit>
    static DEVICE void each(Matrices<const T> x, Visit visit) {
        const bool along_terms = llabs(x.column_step) < llabs(x.row_step);
        const int thread = threadIdx.x;
        const int line = along_terms ? thread / TERMS : thread % TILE,
                  term = along_terms ? thread % TERMS : thread / TILE;
        const int lines = along_terms ? THREADS / TERMS : 0,
                  terms = along_terms ? 0 : THREADS / TILE;
        const T* from = &x(line, term);
        const i64 step = lines * x.row_step + terms * x.column_step;
        UNROLLED(int own = 0; own < OWN; own++)
        visit(own, line + own * lines, term + own * terms, from + own * step);
    }

    DEVICE void load(Matrices<const T> x, int lines, i64 terms) {
        each(x, [&](int own, int line, int term, const T* from) {
            values[own] = line < lines && term < terms ? *from : T(0);
        });
    }

    DEVICE void store(Matrices<const T> x, T (*to)[TILE + PATCH]) const {
        each(x, [&](int own, int line, int term, const T*) { to[term][line] = values[own]; });
    }
};

// The grid's x is the part, of `each` terms, and its y the matrix. `sums` has a matrix of partial
// sums for each block.
template <class T>
__global__ void __launch_bounds__(THREADS)
    multiply_parts(Product size, i64 each, Matrices<const T> a, Matrices<const T> b,
                   Matrices<T> sums) {
    constexpr int TERMS = Staged<T>::TERMS;
    struct alignas(16) Patch {
        T at[PATCH];
    };
    __shared__ __align__(16) T staged[2][TERMS][TILE + PATCH];
    const int rows = size.rows, columns = size.columns;
    const i64 start = blockIdx.x * each, terms = min(each, size.terms - start);
    Matrices<const T> x{&a[blockIdx.y](0, start), 0, a.row_step, a.column_step};
    Matrices<const T> y{&b[blockIdx.y](start, 0), 0, b.column_step, b.row_step};
    const int slice = threadIdx.x / (THREADS / SLICES), place = threadIdx.x % (THREADS / SLICES);
    const int row = place / (TILE / PATCH) * PATCH, column = place % (TILE / PATCH) * PATCH;

    T patch[PATCH][PATCH] = {};
    // The next terms are loaded while the present ones are multiplied.
    Staged<T> next[2];
#pragma unroll 1
    for (i64 done = -TERMS; done < terms; done += TERMS) {
        next[0].load(x, rows, terms - done - TERMS), next[1].load(y, columns, terms - done - TERMS);
        x.first += TERMS * x.column_step, y.first += TERMS * y.column_step;
        if (done >= 0 && row < rows && column < columns) {
#pragma unroll 4
            for (int k = 0; k < TERMS / SLICES; k++) {
                const int term = k * SLICES + slice;
                const Patch u = *(Patch*)&staged[0][term][row],
                            v = *(Patch*)&staged[1][term][column];
                UNROLLED(int i = 0; i < PATCH; i++) {
                    UNROLLED(int j = 0; j < PATCH; j++)
                    patch[i][j] = add_product(patch[i][j], u.at[i], v.at[j]);
                }
            }
        }
        __syncthreads();
        next[0].store(x, staged[0]), next[1].store(y, staged[1]);
        __syncthreads();
    }

    // The slices add up their patches in turn.
    T* tile = &staged[0][0][0];
#pragma unroll 1
    for (int turn = 0; turn < SLICES; turn++) {
        UNROLLED(int i = 0; i < PATCH; i++) {
            UNROLLED(int j = 0; j < PATCH; j++) {
                T& sum = tile[(row + i) * TILE + column + j];
                if (turn == slice) sum = turn == 0 ? patch[i][j] : sum + patch[i][j];
            }
        }
        __syncthreads();
    }
    const Matrices<T> to = sums[blockIdx.y * gridDim.x + blockIdx.x];
    for (int cell = threadIdx.x; cell < TILE * TILE; cell += THREADS) {
        const int i = cell / TILE, j = cell % TILE;
        if (i < rows && j < columns) to(i, j) = tile[cell];
    }
}

}  // namespace cuda_array
