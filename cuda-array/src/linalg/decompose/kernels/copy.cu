// Copies matrices between any two layouts and types, scaled by powers of two, and measures their
// rows and columns on the way. A block takes a square at a time through shared memory, so that both
// the loads and the stores run along the axis that is nearer to contiguous.
#include "cuda_array/numbers.cuh"

namespace cuda_array {

// What counts of a matrix. As `Part` in copy.rs.
enum Part { WHOLE, LOWER, LOWER_REAL_DIAGONAL, UPPER, UPPER_UNIT_DIAGONAL };
// Stands for the exponent of NaN and the infinities, far above any other.
constexpr int OF_NON_FINITE = 1 << 20;
constexpr int SIDE = 32, LINES = 8;

struct Copy {
    i64 count, rows, columns, part;
};

// The cells of a square that a thread takes in turn. A warp lies along a row, or along a column.
struct Steps {
    int row, column, down, across;

    DEVICE Steps(bool along_rows, int lane, int line)
        : row(along_rows ? line : lane),
          column(along_rows ? lane : line),
          down(along_rows ? LINES : 0),
          across(along_rows ? 0 : LINES) {}

    DEVICE int i(int k) const { return row + k * down; }
    DEVICE int j(int k) const { return column + k * across; }
};

// All but `from` may be left out, though `row_sizes` need `column_sizes`. `row_shifts` and
// `column_shifts` are the exponents to scale by. `row_sizes` and `column_sizes` start as zeros, and
// get the largest exponent of each line after the scaling, less OF_ZERO. All four have one row for
// each matrix.
template <class From, class To>
__global__ void __launch_bounds__(SIDE* LINES)
    copy_matrices(Copy copy, Matrices<const From> from, Matrices<To> to,
                  Matrices<const i32> row_shifts, Matrices<const i32> column_shifts,
                  Matrices<i32> row_sizes, Matrices<i32> column_sizes) {
    typedef typename Choose<(sizeof(From) > sizeof(To)), From, To>::Type Wider;
    __shared__ To square[SIDE][SIDE + 1];
    __shared__ int exponents[SIDE][SIDE + 1];
    const i64 down = (copy.rows + SIDE - 1) / SIDE, across = (copy.columns + SIDE - 1) / SIDE;
    const int lane = threadIdx.x % SIDE, line = threadIdx.x / SIDE;
    for (i64 index = blockIdx.x; index < copy.count * down * across; index += gridDim.x) {
        const i64 strip = index_quotient(index, across), matrix = index_quotient(strip, down);
        const i64 top = (strip - matrix * down) * SIDE, left = (index - strip * across) * SIDE;
        const int rows = min(copy.rows - top, i64(SIDE)),
                  columns = min(copy.columns - left, i64(SIDE));
        // The diagonal passes through (i, j) of the square if j - i is this.
        const int diagonal = max(min(top - left, i64(SIDE)), i64(-SIDE));

        const bool reads_rows = llabs(from.column_step) <= llabs(from.row_step);
        const Steps read(reads_rows, lane, line);
        const From* source = &from[matrix](top + read.i(0), left + read.j(0));
        const i64 source_step = LINES * (reads_rows ? from.row_step : from.column_step);
        From loaded[SIDE / LINES];
        UNROLLED(int k = 0; k < SIDE / LINES; k++, source += source_step) {
            const int i = read.i(k), j = read.j(k), below = diagonal + i - j;
            const bool counts = copy.part == WHOLE || (copy.part < UPPER ? below >= 0 : below <= 0);
            loaded[k] = i < rows && j < columns && counts ? *source : From(0);
        }
        const bool is_plain = !row_shifts.first && !column_shifts.first && diagonal != 0;
        UNROLLED(int k = 0; k < SIDE / LINES; k++) {
            const int i = read.i(k), j = read.j(k);
            Wider x = loaded[k];
            int shift = 0;
            if (!is_plain && i < rows && j < columns) {
                if (j - i == diagonal && copy.part == LOWER_REAL_DIAGONAL) x = real_of(x);
                if (j - i == diagonal && copy.part == UPPER_UNIT_DIAGONAL) x = 1;
                if (row_shifts.first) shift += row_shifts[matrix](0, top + i);
                if (column_shifts.first) shift += column_shifts[matrix](0, left + j);
            }
            square[i][j] = narrow<To>(shift == 0 ? x : times_power(x, shift));
            if (!column_sizes.first) continue;
            exponents[i][j] = !is_finite(x)     ? OF_NON_FINITE
                              : size_of(x) == 0 ? OF_ZERO
                                                : exponent_of(x) + shift;
        }
        __syncthreads();

        const bool writes_rows = llabs(to.column_step) <= llabs(to.row_step);
        const Steps write(writes_rows, lane, line);
        To* place = &to[matrix](top + write.i(0), left + write.j(0));
        const i64 step = LINES * (writes_rows ? to.row_step : to.column_step);
        UNROLLED(int k = 0; k < SIDE / LINES; k++, place += step) {
            const int i = write.i(k), j = write.j(k);
            if (to.first && i < rows && j < columns) *place = square[i][j];
        }
        // The first warp measures the rows, and the second the columns.
        const Matrices<i32> sizes = line == 0 ? row_sizes : column_sizes;
        if (line < 2 && sizes.first && lane < (line == 0 ? rows : columns)) {
            int most = OF_ZERO;
            if (line == 0)
                UNROLLED(int k = 0; k < SIDE; k++) most = max(most, exponents[lane][k]);
            else
                UNROLLED(int k = 0; k < SIDE; k++) most = max(most, exponents[k][lane]);
            atomicMax(&sizes[matrix](0, (line == 0 ? top : left) + lane), most - OF_ZERO);
        }
        __syncthreads();
    }
}

}  // namespace cuda_array
