// What is made sure of before cuSOLVER sees it.

__device__ size_t thread_index() { return blockIdx.x * size_t(blockDim.x) + threadIdx.x; }

struct Batch {
    size_t count, stride, columns, lead, rows;
};

// Lowers `first` to the index of each column-major matrix that holds NaN or an infinity. There is a
// thread for each element, which is `parts` numbers.
template <class Real>
__global__ void find_non_finite(const Real* numbers, Batch batch, size_t parts, bool lower_only,
                                unsigned long long* first) {
    size_t i = thread_index();
    size_t row = i % batch.rows, column = i / batch.rows % batch.columns;
    size_t matrix = i / batch.rows / batch.columns;
    if (matrix >= batch.count || (lower_only && row < column)) return;
    const Real* element = numbers + parts * (matrix * batch.stride + column * batch.lead + row);
    if (!isfinite(element[0]) || !isfinite(element[parts - 1])) atomicMin(first, matrix);
}

// Copies the pivots with each forced into its range: cuSOLVER takes them as addresses unchecked.
__global__ void bound_pivots(const long long* pivots, long long* safe, size_t len, long long n) {
    size_t i = thread_index();
    if (i < len) safe[i] = min(max(pivots[i], (long long)(i % n) + 1), n);
}
