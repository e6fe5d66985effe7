// A hash set with linear probing, whose slots are a power of two.
//
// No value is free to mark an empty slot, so the set's first member does: all slots start as that,
// and one more after them keeps it. The slots that members end up in depend on the order of the
// threads, but no answer does.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::members {

// Equal numbers have equal keys.
template <class T>
DEVICE u64 key_of(T x) {
    if constexpr (is_float<T>)
        return __double_as_longlong(x == 0 ? 0.0 : f64(x));
    else
        return i64(x);
}

DEVICE u64 first_slot(u64 key, u64 length) {
    for (int round = 0; round < 2; round++) key = (key ^ key >> 32) * 0x9e3779b97f4a7c15ull;
    return __umul64hi(key, length);
}

// A thread inserts one member. The table has room for twice as many.
template <class T>
__global__ void insert(const T* members, i64 stride, i64 count, u64* table, i64 length) {
    const i64 own = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (own >= count) return;
    const u64 key = key_of(widen(members[own * stride])), empty = table[length];
    if (key == empty) return;
    for (u64 slot = first_slot(key, length);; slot = (slot + 1) & (length - 1)) {
        u64 found = *(volatile u64*)(table + slot);
        if (found == empty) found = atomicCAS(table + slot, empty, key);
        if (found == empty || found == key) return;
    }
}

// NaN is in no set.
template <class T, class Table>
DEVICE bool contains(T x, Table table) {
    const u64 key = key_of(x), length = table.length - 1, empty = table[length];
    for (u64 slot = first_slot(key, length);; slot = (slot + 1) & (length - 1)) {
        const u64 found = table[slot];
        if (found == key || found == empty) return found == key && x == x;
    }
}

}  // namespace cuda_array::members
