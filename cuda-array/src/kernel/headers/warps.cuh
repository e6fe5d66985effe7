// Passing values of any type between a warp's threads, all of which take part.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array {

template <class T, class Exchange>
DEVICE T shuffle(T value, Exchange exchange) {
    u32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof value);
    // A loop with one iteration would appear in each step of a reduction, and slow its compilation.
    if constexpr (sizeof(T) <= 4)
        words[0] = exchange(words[0]);
    else
        UNROLLED(u32 & word : words) word = exchange(word);
    return from_bits<T>(words);
}

template <class T>
DEVICE T shuffle_from(T value, u32 lane) {
    return shuffle(value, [&](u32 word) { return __shfl_sync(~0u, word, lane); });
}

template <class T>
DEVICE T shuffle_up(T value, u32 distance) {
    return shuffle(value, [&](u32 word) { return __shfl_up_sync(~0u, word, distance); });
}

template <class T>
DEVICE T shuffle_xor(T value, u32 mask) {
    return shuffle(value, [&](u32 word) { return __shfl_xor_sync(~0u, word, mask); });
}

}  // namespace cuda_array
