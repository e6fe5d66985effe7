// Selects elements by rank from very short rows. One thread sorts a row in its registers with
// Batcher's odd-even merge sort. Neighbouring threads take neighbouring columns, so an outer axis
// needs no transposing.
#include "cuda_array/keys.cuh"

namespace cuda_array {

template <class Key>
DEVICE void order(Key& first, Key& second) {
    const Key lower = min(first, second);
    second = max(first, second), first = lower;
}

// Merges the sorted halves of every STEP-th of N keys.
template <int N, int STEP, class Key>
DEVICE void merge_halves(Key* keys) {
    if constexpr (2 * STEP < N) {
        merge_halves<N, 2 * STEP>(keys), merge_halves<N, 2 * STEP>(keys + STEP);
        UNROLLED(int i = STEP; i + STEP < N; i += 2 * STEP) order(keys[i], keys[i + STEP]);
    } else {
        order(keys[0], keys[STEP]);
    }
}

template <int N, class Key>
DEVICE void sort_keys(Key* keys) {
    if constexpr (N > 1) {
        sort_keys<N / 2>(keys), sort_keys<N / 2>(keys + N / 2);
        merge_halves<N, 1>(keys);
    }
}

// The elements have the shape [count / inner, length, inner], and `length` is at most N. The ranks
// and `found` are as for `select`, with `count` as the number of rows.
template <class T, int N>
__global__ void __launch_bounds__(128)
    select_few(const typename Keys<T>::Stored* elements, i64 count, u32 length, i64 inner,
               const i64* ranks, i64 same_rank, i64 searches, typename Keys<T>::Stored* found,
               bool spreads_nan) {
    typedef Keys<T> Keys;
    typedef typename Keys::Key Key;
    const i64 own = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (own >= count) return;
    const i64 outer = index_quotient(own, inner);
    elements += own + outer * (length - 1) * inner;

    Key keys[N], highest = 0;
    UNROLLED(u32 i = 0; i < N; i++) keys[i] = elements[min(i, length - 1) * inner];
    UNROLLED(Key & key : keys) highest = max(highest, key = Keys::of(key));
    // Pad with copies of the highest key, so that the rank after the last gives the last element.
    UNROLLED(u32 i = 1; i < N; i++) keys[i] = i < length ? keys[i] : highest;
    sort_keys<N>(keys);

    for (i64 search = own; search < searches; search += count) {
        const u32 rank = spreads_nan && Keys::is_nan(highest)
                             ? N
                             : min(max(ranks ? ranks[search] : same_rank, 0ll), i64(N));
        Key at = highest, next = highest;
        UNROLLED(u32 i = 0; i + 1 < N; i++) {
            if (i == rank) at = keys[i], next = keys[i + 1];
        }
        found[search] = Keys::element(at), found[searches + search] = Keys::element(next);
    }
}

}  // namespace cuda_array
