// What is made sure of before cuSPARSE sees it.

__device__ long long thread_index() { return blockIdx.x * (long long)blockDim.x + threadIdx.x; }

// How many of `count` numbers are below `value`, if they rise.
template <class Index>
__device__ long long count_below(const Index* numbers, long long count, long long value) {
    long long low = 0;
    while (low < count) {
        long long middle = low + (count - low) / 2;
        if (numbers[middle] < value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

// Lowers `first` to each wrong offset, each column out of range, and each that is out of order.
template <class Index>
__global__ void check_structure(const Index* offsets, const Index* columns, long long height,
                                long long width, long long len, unsigned long long* first) {
    long long i = thread_index();
    if (i <= height) {
        bool follows = i == 0 ? offsets[0] == 0 : offsets[i - 1] <= offsets[i];
        if (!follows || (i == height && offsets[i] != len)) atomicMin(first, i);
    }
    if (i >= len) return;
    if (columns[i] < 0 || columns[i] >= width) atomicMin(first + 1, i);
    if (i > 0 && columns[i - 1] >= columns[i] && offsets[count_below(offsets, height, i)] != i)
        atomicMin(first + 2, i);
}

// Lowers `first` to each row whose diagonal is missing or 0. A value is `parts` numbers.
template <class Index, class Real>
__global__ void find_zero_pivot(const Index* offsets, const Index* columns, const Real* values,
                                long long parts, long long height, unsigned long long* first) {
    long long row = thread_index();
    if (row >= height) return;
    long long begin = offsets[row], end = offsets[row + 1];
    long long at = begin + count_below(columns + begin, end - begin, row);
    bool is_stored = at < end && columns[at] == row;
    if (!is_stored || (values[at * parts] == 0 && values[at * parts + parts - 1] == 0))
        atomicMin(first, row);
}
