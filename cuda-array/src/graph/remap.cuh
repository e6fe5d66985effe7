// Maps each index of a padded, rolled or repeated result to the index that it reads in the source.
//
// Each function takes the result's index, a shift, and the source's size, which is at least 1.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::remap {

DEVICE i64 step(i64 offset, i64 index, i64 stride) { return offset + index * stride; }

// Division is slow, and is needed only where the padding is wider than a period.
DEVICE i64 modulo(i64 index, i64 period) {
    index += index < 0 ? period : index >= period ? -period : 0;
    if (u64(index) < u64(period)) return index;
    index %= period;
    return index < 0 ? index + period : index;
}

DEVICE i64 is_inside(i64 index, i64 shift, i64 size) { return u64(index - shift) < u64(size); }

DEVICE i64 edge(i64 index, i64 shift, i64 size) { return min(max(index - shift, 0ll), size - 1); }

DEVICE i64 wrap(i64 index, i64 shift, i64 size) { return modulo(index - shift, size); }

DEVICE i64 reflect(i64 index, i64 shift, i64 size) {
    i64 period = max(2 * size - 2, 1ll), place = modulo(index - shift, period);
    return place < size ? place : period - place;
}

DEVICE i64 symmetric(i64 index, i64 shift, i64 size) {
    i64 place = modulo(index - shift, 2 * size);
    return place < size ? place : 2 * size - 1 - place;
}

// Here the shift is how many times each element is repeated.
DEVICE i64 repeat(i64 index, i64 count, i64) { return u64(index) / u64(count); }

}  // namespace cuda_array::remap
