// What lies past the ends of an axis.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::ndimage {

// In the order of Rust's `Mode`.
enum Mode { REFLECT, MIRROR, NEAREST, WRAP, GRID_WRAP, CONSTANT, GRID_CONSTANT };

constexpr int MAX_RANK = 32;
constexpr u32 WHOLE_WARP = ~0u;
// Stands for an index whose element is the constant.
constexpr i64 OUTSIDE = -1;

__device__ __noinline__ i64 fold_outside(i64 index, i64 size, int mode) {
    if (mode >= CONSTANT) return OUTSIDE;
    if (mode == NEAREST || size == 1) return index < 0 ? 0 : size - 1;
    i64 period = mode == REFLECT ? 2 * size : mode == MIRROR ? 2 * size - 2 : size;
    if (index < -period || index >= period) index %= period;
    if (index < 0) index += period;
    return index < size ? index : period - index - (mode == REFLECT);
}

// Maps any `index` into 0..size by the boundary `mode`, or gives OUTSIDE.
DEVICE i64 fold(i64 index, i64 size, int mode) {
    return u64(index) < u64(size) ? index : fold_outside(index, size, mode);
}

// Divides `rest` by `size`, and gives the remainder.
DEVICE i64 split_off(i64& rest, i64 size) {
    i64 whole = rest;
    rest = index_quotient(whole, size);
    return whole - rest * size;
}

}  // namespace cuda_array::ndimage
