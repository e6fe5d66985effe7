// Short lists in registers, and Batcher's odd-even merge of sorted ones of any two lengths.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::ndimage {

template <class T, int N>
struct Values {
    T at[N > 0 ? N : 1];

    DEVICE T& operator[](int i) { return at[i]; }
    DEVICE const T& operator[](int i) const { return at[i]; }
};

template <int FIRST, class T, int N>
DEVICE auto every_second(const Values<T, N>& all) {
    constexpr int COUNT = (N + 1 - FIRST) / 2;
    Values<T, COUNT> some;
    UNROLLED(int i = 0; i < COUNT; i++) some[i] = all[FIRST + 2 * i];
    return some;
}

template <class T, int M, int N>
DEVICE Values<T, M + N> merge(const Values<T, M>& a, const Values<T, N>& b) {
    if constexpr (M == 0) {
        return b;
    } else if constexpr (N == 0) {
        return a;
    } else if constexpr (M == 1 && N == 1) {
        return {min(a[0], b[0]), max(a[0], b[0])};
    } else {
        constexpr int EVENS = (M + 1) / 2 + (N + 1) / 2, ODDS = M / 2 + N / 2;
        auto even = merge(every_second<0>(a), every_second<0>(b));
        auto odd = merge(every_second<1>(a), every_second<1>(b));
        Values<T, M + N> merged;
        merged[0] = even[0];
        merged[M + N - 1] = EVENS == ODDS ? odd[ODDS - 1] : even[EVENS - 1];
        UNROLLED(int i = 0; i < (M + N - 1) / 2; i++) {
            merged[2 * i + 1] = min(odd[i], even[i + 1]);
            merged[2 * i + 2] = max(odd[i], even[i + 1]);
        }
        return merged;
    }
}

// What would stand at RANK if two sorted lists were merged: of all ways to take RANK + 1 elements
// from their starts, the least last element.
template <int RANK, class T, int M, int N>
DEVICE T select(const Values<T, M>& a, const Values<T, N>& b) {
    T least = ~T(0);
    UNROLLED(int from_b = 0; from_b <= N; from_b++) {
        int from_a = RANK + 1 - from_b;
        if (from_a >= 0 && from_a <= M)
            least = min(least, max(from_a ? a[from_a - 1] : 0, from_b ? b[from_b - 1] : 0));
    }
    return least;
}

}  // namespace cuda_array::ndimage
