// The distance from each row of one matrix to each row of another.
//
// A block makes one tile of the result at a time. It takes both matrices through shared memory,
// DEPTH columns at once, and each thread keeps ROWS by ACROSS sums in registers. A warp's lanes lie
// along a row of the result, so that its writes are consecutive wherever that row starts.

namespace cuda_array::spatial {

constexpr int LANES = 32, WARPS = 8, THREADS = LANES * WARPS;

template <class T>
struct Pair {
    T first, second;
};

// A metric adds up the `Value`s of a column at a time in `sum` and `other`, and then finishes.
#define METRIC(Name, Element, ADD, ...)                               \
    template <class T>                                                \
    struct Name {                                                     \
        typedef Element Value;                                        \
        T sum = 0, other = 0;                                         \
        DEVICE void add(Value a, Value b, T p) { ADD; }               \
        DEVICE T finish(T columns, T p) const { return __VA_ARGS__; } \
    }

template <class T>
DEVICE T add_square(T sum, T x) {
    return fma(x, x, sum);
}

// clang-format off
METRIC(Euclidean, T, sum = add_square(sum, a - b), sqrt(sum));
METRIC(Sqeuclidean, T, sum = add_square(sum, a - b), sum);
METRIC(Cityblock, T, sum += fabs(a - b), sum);
METRIC(Chebyshev, T, sum = fmax(sum, fabs(a - b)), sum);
// The same, but NaN wins.
METRIC(MaxNorm, T, T gap = fabs(a - b); sum = gap > sum || gap != gap ? gap : sum, sum);
METRIC(Minkowski, T, sum += pow(fabs(a - b), p), pow(sum, 1 / p));
METRIC(Hamming, T, sum += a != b, sum / columns);
METRIC(Jaccard, T, (sum += (a != 0) != (b != 0), other += a != 0 || b != 0), sum / fmax(other, T(1)));
METRIC(Canberra, T, T size = fabs(a) + fabs(b); sum += fabs(a - b) / (size == 0 ? 1 : size), sum);
METRIC(Braycurtis, T, (sum += fabs(a - b), other += fabs(a + b)), sum / other);
// Of unit vectors, for which 1 - u·v is |u - v|² / 2. Without columns there is no direction.
METRIC(Cosine, T, sum = add_square(sum, a - b), columns == 0 ? sum / columns : sum > 4 ? 2 : sum / 2);
// Of each element with its column's weight.
METRIC(Seuclidean, Pair<T>, T gap = a.first - b.first; sum = fma(gap * gap, a.second, sum), sqrt(sum));
// Of the elements of u and of VI u. A sum that only rounding can have made negative is 0.
METRIC(Mahalanobis, Pair<T>,
       T gap = a.first - b.first;
       sum = fma(gap, a.second - b.second, sum);
       other = fma(fabs(gap), fabs(a.second) + fabs(b.second), other),
       sum < 0 && sum > T(-1e-12) * other ? 0 : sqrt(sum));
// clang-format on

// DEPTH columns of LINES rows. With a SPREAD, a thread's rows lie that far apart in the matrix and
// side by side here.
template <class Value, int LINES, int DEPTH, int SPREAD>
struct Stage {
    static constexpr int STEP = THREADS / DEPTH, SHARE = (LINES + STEP - 1) / STEP;
    static constexpr int ACROSS = LINES / LANES;
    struct alignas(16) Shared {
        Value at[DEPTH][LINES + 4];
    };
    Value held[SHARE];

    // Past the last row or column, it takes that again.
    DEVICE void fetch(const Value* first, int lines, i64 columns, i64 column) {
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

// `a` and `b` are row-major. If `condensed`, they are the same, and only what lies above the
// diagonal is written, row after row.
template <template <class> class Metric, class T, class Out, int ROWS, int ACROSS, int DEPTH,
          int BLOCKS>
__global__ void __launch_bounds__(THREADS, BLOCKS)
    distances(const typename Metric<T>::Value* a, const typename Metric<T>::Value* b, Out* out,
              i64 a_rows, i64 b_rows, i64 columns, f64 p, u32 condensed) {
    typedef typename Metric<T>::Value Value;
    constexpr int HEIGHT = WARPS * ROWS, WIDTH = LANES * ACROSS;
    typedef Stage<Value, HEIGHT, DEPTH, 0> Left;
    typedef Stage<Value, WIDTH, DEPTH, LANES> Right;
    __shared__ typename Left::Shared lefts;
    __shared__ typename Right::Shared rights;

    const int lane = threadIdx.x % LANES, warp = threadIdx.x / LANES;
    const i64 start = i64(blockIdx.x) * WIDTH;
    const i64 end = condensed ? min(a_rows, start + WIDTH) : a_rows;
    const int width = min(b_rows - start, i64(WIDTH));
    for (i64 top = i64(blockIdx.y) * HEIGHT; top < end; top += i64(gridDim.y) * HEIGHT) {
        const int height = min(a_rows - top, i64(HEIGHT));
        Metric<T> sums[ROWS][ACROSS];
        Left left;
        Right right;
        auto fetch = [&](i64 column) {
            if (column >= columns) return;
            left.fetch(a + top * columns, height, columns, column);
            right.fetch(b + start * columns, width, columns, column);
        };
        fetch(0);
        for (i64 column = 0; column < columns; column += DEPTH) {
            __syncthreads();
            left.put(lefts), right.put(rights);
            __syncthreads();
            fetch(column + DEPTH);
            const int count = min(columns - column, i64(DEPTH));
#pragma unroll(ROWS > 4 ? 4 : 1)
            for (int k = 0; k < count; k++) {
                const auto us = ((const Several<Value, ROWS>*)lefts.at[k])[warp];
                const auto vs = ((const Several<Value, ACROSS>*)rights.at[k])[lane];
                UNROLLED(int i = 0; i < ROWS; i++) {
                    UNROLLED(int j = 0; j < ACROSS; j++) sums[i][j].add(us.at[i], vs.at[j], T(p));
                }
            }
        }

        const i64 row = top + warp * ROWS;
        Out* to = out + row * b_rows + start + lane - (condensed ? (row + 1) * (row + 2) / 2 : 0);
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
}

}  // namespace cuda_array::spatial
