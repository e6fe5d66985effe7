// Sums and products of compressed matrices, which exploit that each line is already sorted. Both
// kernels list the result's entries line by line. Of entries at the same position, one has the
// value and the others are 0.
#include "cuda_array/functions.cuh"

namespace cuda_array::sparse {

// The first place in `low..high` whose element is above `value`, or `high`.
template <class T>
DEVICE i64 first_above(const T* rising, i64 low, i64 high, i64 value) {
    while (low < high) {
        const i64 middle = low + (high - low) / 2;
        if (rising[middle] <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// The same, by a whole warp, which cuts the range in 32 at each step.
template <class T>
DEVICE i64 first_above_by_warp(const T* rising, i64 low, i64 high, i64 value) {
    while (low < high) {
        const i64 step = (high - low + 31) / 32, probe = low + (threadIdx.x % 32 + 1) * step - 1;
        low += step * __popc(__ballot_sync(~0u, probe < high && rising[probe] <= value));
        high = min(high, low + step - 1);
    }
    return low;
}

// Writes one block's share of a matrix's entries to their positions in the merged list of both. An
// entry's position is its own index, plus the number of the other matrix's entries before it, found
// by binary search in the line. Where both matrices have an entry, the first one's gets the sum or
// the product.
template <bool IS_PRODUCT, int THREADS, int EACH, class T, class P, class Q, class I>
DEVICE void place_entries(const P* __restrict__ pointers, const I* __restrict__ indices,
                          const T* __restrict__ values, const Q* __restrict__ other_pointers,
                          const I* __restrict__ other_indices, const T* __restrict__ other_values,
                          i64 lines, i64 share, bool is_second, I* __restrict__ all_indices,
                          T* __restrict__ all_values) {
    typedef decltype(widen(T())) W;
    const i64 first = share * THREADS * EACH;
    const i64 end = min(first + THREADS * EACH, i64(pointers[lines]));
    __shared__ i64 bounds[2];
    if (const u32 warp = threadIdx.x / 32; warp < 2) {
        const i64 bound = first_above_by_warp(pointers, 1, lines, warp ? end - 1 : first);
        if (threadIdx.x % 32 == 0) bounds[warp] = bound;
    }
    __syncthreads();
    for (i64 entry = first + threadIdx.x; entry < end; entry += THREADS) {
        const I index = indices[entry];
        const W own = widen(values[entry]);
        const i64 next_line = first_above(pointers, bounds[0], bounds[1], entry);
        const i64 begin = other_pointers[next_line - 1];
        const i64 after = first_above(other_indices, begin, other_pointers[next_line], index);
        const bool is_shared = after > begin && other_indices[after - 1] == index;
        const W other = is_shared ? widen(other_values[after - 1]) : W(0);
        const W joined = IS_PRODUCT  ? op::multiply(own, other)
                         : is_shared ? op::add(own, other)
                                     : own;
        const i64 place = entry + after - (is_shared && !is_second);
        all_indices[place] = index;
        all_values[place] = narrow<T>(is_shared && is_second ? W(0) : joined);
    }
}

// The `first_blocks` of the first matrix are spread evenly among those of the second. So the two
// write the same part of the list at about the same time, and the cache puts their stores together.
template <bool IS_PRODUCT, class T, class P, class Q, class I, int THREADS, int EACH>
__global__ void __launch_bounds__(THREADS)
    interleave(const P* pointers, const I* indices, const T* values, const Q* other_pointers,
               const I* other_indices, const T* other_values, i64 lines, u64 first_blocks,
               I* all_indices, T* all_values) {
    const u64 before = blockIdx.x * first_blocks / gridDim.x;
    if ((blockIdx.x + 1) * first_blocks >= (before + 1) * gridDim.x) {
        place_entries<IS_PRODUCT, THREADS, EACH>(pointers, indices, values, other_pointers,
                                                 other_indices, other_values, lines, before, false,
                                                 all_indices, all_values);
    } else {
        place_entries<IS_PRODUCT, THREADS, EACH>(
            other_pointers, other_indices, other_values, pointers, indices, values, lines,
            blockIdx.x - before, true, all_indices, all_values);
    }
}

// A block takes the lines `tiles[block]..tiles[block + 1]`, which have at most THREADS * EACH
// terms. The terms of line `l` start at `starts[l]`. The terms of the left entry `e` end at
// `totals[e]`, and come from the right entries that end at `ends[e]`. Shared memory has a value and
// an index for each term.
template <class T, class P, class I, int THREADS, int EACH>
__global__ void __launch_bounds__(THREADS)
    multiply_lines(const i64* __restrict__ tiles, const i64* __restrict__ starts,
                   const i64* __restrict__ totals, const i64* __restrict__ ends,
                   const P* __restrict__ left_pointers, const T* __restrict__ left_values,
                   const I* __restrict__ right_indices, const T* __restrict__ right_values,
                   u32 longest_line, I* all_indices, T* all_values) {
    typedef decltype(widen(T())) W;
    extern __shared__ uint4 on_chip[];
    W* const values = (W*)on_chip;
    I* const indices = (I*)(values + THREADS * EACH);
    const i64 first_line = tiles[blockIdx.x], end_line = tiles[blockIdx.x + 1ull];
    const i64 first_entry = left_pointers[first_line], end_entry = left_pointers[end_line];
    const i64 first = starts[first_line];
    const u32 count = starts[end_line] - first;
    if (count == 0) return;

    struct Term {
        u32 line_begin, line_end, rank;
        I index;
        W value;
    } terms[EACH];
    auto for_each_term = [&](auto use) {
        UNROLLED(u32 i = 0; i < EACH; i++) {
            if (threadIdx.x + i * THREADS < count) use(terms[i], threadIdx.x + i * THREADS);
        }
        __syncthreads();
    };
    for_each_term([&](Term& term, u32 slot) {
        const i64 next_line = first_above(starts, first_line + 1, end_line, first + slot);
        const i64 entry = first_above(totals, first_entry, end_entry - 1, first + slot);
        const i64 right = ends[entry] - totals[entry] + first + slot;
        term.line_begin = starts[next_line - 1] - first, term.line_end = starts[next_line] - first;
        term.index = indices[slot] = right_indices[right];
        term.value = op::multiply(widen(left_values[entry]), widen(right_values[right]));
    });
    // A stable merge sort of each line, in which a term keeps track of its own slot. The first runs
    // are sorted by counting the terms that come before.
    constexpr u32 FIRST_RUN = 32;
    for_each_term([&](Term& term, u32 slot) {
        const u32 begin = slot - (slot - term.line_begin) % FIRST_RUN;
        term.rank = begin;
        for (u32 other = begin; other < min(begin + FIRST_RUN, term.line_end); other++)
            term.rank += indices[other] < term.index + (other < slot);
    });
#pragma unroll 1
    for (u32 run = FIRST_RUN; run < longest_line; run *= 2) {
        for_each_term([&](Term& term, u32) { indices[term.rank] = term.index; });
        for_each_term([&](Term& term, u32) {
            const u32 place = term.rank - term.line_begin, is_second = (place & run) != 0;
            const u32 other = term.line_begin + (place & -run ^ run);
            u32 before = 0;
#pragma unroll 1
            for (u32 step = run; step > 0; step /= 2) {
                const u32 probe = other + before + step - 1;
                if (before + step <= run && probe < term.line_end &&
                    indices[probe] < term.index + I(is_second))
                    before += step;
            }
            term.rank += before - is_second * run;
        });
    }
    for_each_term(
        [&](Term& term, u32) { indices[term.rank] = term.index, values[term.rank] = term.value; });
    for_each_term([&](Term& term, u32 slot) {
        const I index = indices[slot];
        W sum(0);
        if (slot == term.line_begin || indices[slot - 1] != index) {
            sum = values[slot];
            for (u32 next = slot + 1; next < term.line_end && indices[next] == index; next++)
                sum = op::add(sum, values[next]);
        }
        all_indices[first + slot] = index, all_values[first + slot] = narrow<T>(sum);
    });
}

}  // namespace cuda_array::sparse
