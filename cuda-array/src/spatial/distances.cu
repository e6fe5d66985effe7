// The distance from each row of one matrix to each row of another.
//
// A block makes one tile of the result at a time. It stages both matrices in shared memory, DEPTH
// columns at once, and each thread keeps ROWS by ACROSS sums in registers. A warp's lanes lie along
// a row of the result, so that its writes are consecutive wherever that row starts.
#include "cuda_array/metrics.cuh"

namespace cuda_array::spatial {

constexpr int LANES = 32, WARPS = 8, THREADS = LANES * WARPS;

// `LONG_POINT` in `kernel.rs`.
constexpr int STRETCH = 1024;

// Stages DEPTH columns of LINES rows. If SPREAD is not 0, a thread's rows lie that far apart in the
// matrix, and side by side in shared memory.
template <class Value, int LINES, int DEPTH, int SPREAD>
struct Stage {
    static constexpr int STEP = THREADS / DEPTH, SHARE = (LINES + STEP - 1) / STEP;
    static constexpr int ACROSS = LINES / LANES;
    struct alignas(16) Shared {
        Value at[DEPTH][LINES + 4];
    };
    Value held[SHARE];

    // An index past the last row or column is clamped to the last.
    template <class Stored>
    DEVICE void fetch(const Stored* first, int lines, i64 columns, i64 column) {
        first += min(column + threadIdx.x % DEPTH, columns - 1);
        UNROLLED(int i = 0; i < SHARE; i++) {
            int slot = threadIdx.x / DEPTH + i * STEP;
            int line = SPREAD ? slot % ACROSS * SPREAD + slot / ACROSS : slot;
            held[i] = first[min(line, lines - 1) * columns];
        }
    }

    DEVICE void put(Shared& shared) const {
        UNROLLED(int i = 0; i < SHARE; i++) {
            int slot = threadIdx.x / DEPTH + i * STEP;
            if (LINES % STEP == 0 || slot < LINES) shared.at[threadIdx.x % DEPTH][slot] = held[i];
        }
    }
};

template <class Value, int N>
struct alignas(N * sizeof(Value) < 16 ? N * sizeof(Value) : 16) Several {
    Value at[N];
};

// The high 32 bits of a float, which hold its sign and exponent.
DEVICE u32 high_bits(f32 x) { return __float_as_uint(x); }
DEVICE u32 high_bits(f64 x) { return __double2hiint(x); }

// The offset in the output of column 0 of row `row`. In the condensed form that column is not
// stored, but the stored ones are indexed from it.
DEVICE i64 row_start(i64 row, i64 b_rows, u32 condensed) {
    return row * b_rows - (condensed ? (row + 1) * (row + 2) / 2 : 0);
}

// Recomputes those of a warp's distances that a guarded metric may have got wrong. Equal points
// also fail the metric's check, and are common. So this first looks for an extreme coordinate, and
// skips the rows if there is none.
template <class Metric, int ROWS, int WIDTH, class Stored, class Out>
__device__ __noinline__ void redo_suspects(const Stored* a, const Stored* b, Out* out, i64 a_rows,
                                           i64 b_rows, i64 columns, const f64* matrix,
                                           u32 condensed) {
    const int lane = threadIdx.x % LANES, warp = threadIdx.x / LANES;
    auto has_extreme = [&](const Stored* points, i64 from, i64 to) {
        bool found = false;
        for (i64 i = from * columns + lane; i < to * columns; i += LANES)
            found |= Metric::is_extreme(points[i]);
        return __any_sync(~0u, found);
    };
    const i64 left = i64(blockIdx.x) * WIDTH, right = min(b_rows, left + WIDTH);
    const bool b_has_extreme = has_extreme(b, left, right);
    for (i64 top = (i64(blockIdx.y) * WARPS + warp) * ROWS; top < a_rows;
         top += i64(gridDim.y) * WARPS * ROWS) {
        const i64 bottom = min(a_rows, top + ROWS);
        if (!b_has_extreme && !has_extreme(a, top, bottom)) continue;
        for (i64 row = top; row < bottom; row++) {
            Out* to = out + row_start(row, b_rows, condensed);
#pragma unroll 1
            for (i64 other = left + lane; other < right; other += LANES) {
                if ((condensed && other <= row) || !Metric::is_suspect(widen(to[other]))) continue;
                to[other] = narrow<Out>(
                    Metric::redo({a + row * columns, b + other * columns, columns, matrix}));
            }
        }
    }
}

// If IS_LONG, the sums are moved to f64 after each STRETCH of columns, before they grow so large
// that f32 drops what is added to them.
//
// `a` and `b` are row-major. If `condensed`, they are the same, and only what lies above the
// diagonal is written, row after row.
template <template <class> class Metric, class T, class Out, int ROWS, int ACROSS, int DEPTH,
          int BLOCKS, bool IS_LONG>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    distances(const typename Metric<T>::Stored* a, const typename Metric<T>::Stored* b, Out* out,
              i64 a_rows, i64 b_rows, i64 columns, f64 p, const f64* matrix, u32 condensed) {
    typedef typename Metric<T>::Value Value;
    constexpr int HEIGHT = WARPS * ROWS, WIDTH = LANES * ACROSS;
    // A DEPTH of 4 is used only for points with at most 4 columns, and knowing that saves
    // registers.
    constexpr bool IS_SHORT = DEPTH == 4;
    typedef Stage<Value, HEIGHT, DEPTH, 0> Left;
    typedef Stage<Value, WIDTH, DEPTH, LANES> Right;
    __shared__ typename Left::Shared lefts;
    __shared__ typename Right::Shared rights;

    const int lane = threadIdx.x % LANES, warp = threadIdx.x / LANES;
    const i64 start = i64(blockIdx.x) * WIDTH;
    const i64 end = condensed ? min(a_rows, start + WIDTH) : a_rows;
    const int width = min(b_rows - start, i64(WIDTH));
    bool has_failed_check = false;
    for (i64 top = i64(blockIdx.y) * HEIGHT; top < end; top += i64(gridDim.y) * HEIGHT) {
        const int height = min(a_rows - top, i64(HEIGHT));
        Metric<T> sums[ROWS][ACROSS];
        f64 totals[ROWS * ACROSS][2];
        auto move_sums = [&](bool is_first, bool is_last) {
            // An index that the compiler cannot know keeps the totals out of the registers.
            const int zero = condensed / 2;
            UNROLLED(int i = 0; i < ROWS * ACROSS; i++) {
                Metric<T>& own = sums[i / ACROSS][i % ACROSS];
                f64* total = totals[i + zero];
                const f64 sum = own.sum + (is_first ? 0 : total[0]),
                          other = own.other + (is_first ? 0 : total[1]);
                total[0] = sum, total[1] = other;
                own.sum = is_last ? sum : 0, own.other = is_last ? other : 0;
            }
        };
        Left left;
        Right right;
        auto fetch = [&](i64 column) {
            if (column >= columns) return;
            left.fetch(a + top * columns, height, columns, column);
            right.fetch(b + start * columns, width, columns, column);
        };
        fetch(0);
        for (i64 column = 0; column < (IS_SHORT ? min(columns, 1ll) : columns); column += DEPTH) {
            __syncthreads();
            left.put(lefts), right.put(rights);
            __syncthreads();
            if (!IS_SHORT) fetch(column + DEPTH);
            const int count = min(columns - column, i64(DEPTH));
#pragma unroll(ROWS > 4 ? 4 : 1)
            for (int k = 0; k < count; k++) {
                const auto us = ((const Several<Value, ROWS>*)lefts.at[k])[warp];
                const auto vs = ((const Several<Value, ACROSS>*)rights.at[k])[lane];
                UNROLLED(int i = 0; i < ROWS; i++) {
                    UNROLLED(int j = 0; j < ACROSS; j++) sums[i][j].add(us.at[i], vs.at[j], T(p));
                }
            }
            if constexpr (IS_LONG) {
                const bool is_last = column + DEPTH >= columns;
                if (is_last || (column + DEPTH) % STRETCH == 0)
                    move_sums(column < STRETCH, is_last);
            }
        }

        if constexpr (Metric<T>::IS_GUARDED) {
            // The largest offset of a checked number above LEAST. An offset below LEAST wraps
            // around.
            u32 highest = 0;
            UNROLLED(int i = 0; i < ROWS * ACROSS; i++) {
                const T checked = sums[i / ACROSS][i % ACROSS].checked(T(p));
                highest = max(highest, high_bits(checked) - high_bits(LEAST<T>));
            }
            has_failed_check |=
                __any_sync(~0u, highest >= high_bits(T(INFINITY)) - high_bits(LEAST<T>));
        }

        const i64 row = top + warp * ROWS;
        Out* to = out + row_start(row, b_rows, condensed) + start + lane;
        // Where this thread's first row meets the diagonal, in the tile.
        const int diagonal = condensed ? max(row - start, i64(-ROWS)) : -ROWS;
        UNROLLED(int i = 0; i < ROWS; i++) {
            if (warp * ROWS + i >= height) break;
            UNROLLED(int j = 0; j < ACROSS; j++) {
                const Out distance = narrow<Out>(sums[i][j].finish(T(columns), T(p)));
                const int x = lane + j * LANES;
                if (x < width && x > diagonal + i) to[j * LANES] = distance;
            }
            to += condensed ? b_rows - (row + i + 2) : b_rows;
        }
    }
    if constexpr (Metric<T>::IS_GUARDED) {
        if (has_failed_check)
            redo_suspects<Metric<T>, ROWS, WIDTH>(a, b, out, a_rows, b_rows, columns, matrix,
                                                  condensed);
    }
}

}  // namespace cuda_array::spatial
