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

// An integer sequence of the numbers below N, for pack expansion. That compiles several times
// faster than an unrolled loop, which matters where merges nest.
template <int... I>
struct Numbers {};
template <int N, int... I>
struct Below : Below<N - 1, N - 1, I...> {};
template <int... I>
struct Below<0, I...> : Numbers<I...> {};

template <int FIRST, class T, int N, int... I>
DEVICE Values<T, sizeof...(I)> every_second(const Values<T, N>& all, Numbers<I...>) {
    return {{all.at[FIRST + 2 * I]...}};
}

// The element at PLACE of a merge, from the merges of the elements at even and at odd places.
template <int PLACE, class T, int EVENS, int ODDS>
DEVICE T merged_at(const Values<T, EVENS>& even, const Values<T, ODDS>& odd) {
    constexpr int PAIR = (PLACE - 1) / 2;
    if constexpr (PLACE == 0)
        return even.at[0];
    else if constexpr (PAIR + 1 == EVENS)
        return odd.at[PAIR];
    else if constexpr (PAIR == ODDS)
        return even.at[PAIR + 1];
    else if constexpr (PLACE % 2 == 1)
        return min(odd.at[PAIR], even.at[PAIR + 1]);
    else
        return max(odd.at[PAIR], even.at[PAIR + 1]);
}

template <class T, int EVENS, int ODDS, int... I>
DEVICE Values<T, EVENS + ODDS> interleave(const Values<T, EVENS>& even, const Values<T, ODDS>& odd,
                                          Numbers<I...>) {
    return {{merged_at<I>(even, odd)...}};
}

template <class T, int M, int N>
DEVICE Values<T, M + N> merge(const Values<T, M>& a, const Values<T, N>& b) {
    if constexpr (M == 0) {
        return b;
    } else if constexpr (N == 0) {
        return a;
    } else if constexpr (M == 1 && N == 1) {
        return {min(a.at[0], b.at[0]), max(a.at[0], b.at[0])};
    } else {
        auto even = merge(every_second<0>(a, Below<(M + 1) / 2>()),
                          every_second<0>(b, Below<(N + 1) / 2>()));
        auto odd = merge(every_second<1>(a, Below<M / 2>()), every_second<1>(b, Below<N / 2>()));
        return interleave(even, odd, Below<M + N>());
    }
}

// The element that merging two sorted lists would put at RANK. Over all ways to take RANK + 1
// elements from the lists' starts, it is the least of the largest elements taken.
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
