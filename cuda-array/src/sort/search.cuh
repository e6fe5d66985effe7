// Binary search in ascending tables. No index goes out of bounds, even if a table is not sorted.
#pragma once
#include "cuda_array/functions.cuh"

namespace cuda_array::search {

// As `op::count_while`, which it spares if `guess` is right.
template <class Table, class Holds>
DEVICE i64 count_while(Table table, u64 guess, Holds holds) {
    if (guess - 1 < max(table.length - 1, 0ll) && holds(table[guess - 1]) && !holds(table[guess]))
        return guess;
    return op::count_while(table, holds);
}

// NaN is last.
template <class T>
DEVICE bool precedes(T a, T b) {
    return a < b || (b != b && a == a);
}

// The place of `x` if the table holds consecutive integers, as a list of labels often does.
template <class T, class Table>
DEVICE u64 guessed_place(T x, Table table) {
    if constexpr (is_integer<T>) {
        if (table.length > 0 && u64(table[table.length - 1]) - u64(table[0]) < 2 * table.length)
            return u64(x) - u64(table[0]);
    }
    return -2;
}

template <class T, class Table>
DEVICE i64 left(T x, Table table) {
    return count_while(table, guessed_place(x, table),
                       [&](T element) { return precedes(element, x); });
}

template <class T, class Table>
DEVICE i64 right(T x, Table table) {
    return count_while(table, guessed_place(x, table) + 1,
                       [&](T element) { return !precedes(x, element); });
}

// The index of the bin that holds x, or an index out of range if none does. The last bin includes
// its upper edge. There must be at least two edges.
template <class T, class Table>
DEVICE i32 bin(T x, Table edges) {
    return x == edges[edges.length - 1] ? edges.length - 2 : right(x, edges) - 1;
}

// Like `bin`, for `bins` equal bins. Rounding has moved their edges by less than `margin` of a
// bin's width, so only a value that near to an edge needs to be compared with the edge itself.
template <class T, class Edge>
DEVICE i32 even_bin(T x, i32 bins, T start, T bins_per_unit, T margin, Edge low, Edge step,
                    Edge high) {
    const T place = (x - start) * bins_per_unit, nearest = ::rint(place);
    const i32 edge = is_same<T, f32> ? __float2int_rn(place) : __double2int_rn(place);
    if (::fabs(place - nearest) > margin) return u32(edge) - (place < nearest);
    if (x != x || u32(edge) > u32(bins)) return -1;
    return edge - (edge == bins ? x <= T(high) : x < T(edge * step + low));
}

}  // namespace cuda_array::search
