// Walks along a vector, starting from a peak. A `direction` is -1 or 1.
//
// Long walks skip whole blocks of `block` samples, whose greatest and least samples are in the
// tables `highs` and `lows`. Each function accepts any index, since an idle thread may pass any.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array::signal {

template <class Table>
DEVICE bool has(Table table, i64 index) {
    return u64(index) < u64(table.length);
}

// The last of the equal samples from `i` on.
template <class Table>
DEVICE i64 plateau_edge(i64 i, i64 direction, Table x) {
    while (has(x, i) && has(x, i + direction) && x[i + direction] == x[i]) i += direction;
    return i;
}

// Whether a peak with a height in the range, flat or not, has its left edge at `i`.
template <class Table>
DEVICE bool starts_peak(i64 i, Table x, f64 least, f64 most) {
    if (i < 1 || i + 1 >= x.length) return false;
    const auto before = x[i - 1], own = x[i], after = x[i + 1];
    if (!(before < own && after <= own && least <= own && own <= most)) return false;
    if (after < own) return true;
    const i64 beyond = plateau_edge(i, 1, x) + 1;
    return beyond < x.length && x[beyond] < own;
}

// Whether a walk that has come to `i` enters a whole block, and can pass it without passing `end`.
template <class Table>
DEVICE bool enters_block(i64 i, i64 direction, i64 end, Table lows, i64 block) {
    return (i & (block - 1)) == (direction > 0 ? 0 : block - 1) && (end - i) * direction >= block &&
           has(lows, i / block);
}

// The index of the lowest sample within `reach` of a peak and before a higher sample. Ties go to
// the nearest.
template <class Table, class Summary>
DEVICE i64 base_of(i64 peak, i64 direction, i64 reach, Table x, Summary highs, Summary lows,
                   i64 block) {
    if (!has(x, peak)) return 0;
    const i64 end = min(max(peak + direction * reach, 0ll), x.length - 1);
    const auto top = x[peak];
    auto lowest = top;
    i64 base = peak;
    for (i64 i = peak; (end - i) * direction >= 0 && x[i] <= top;) {
        const bool skips = enters_block(i, direction, end, lows, block) && highs[i / block] <= top;
        const auto low = skips ? lows[i / block] : x[i];
        if (low < lowest) lowest = low, base = i;
        i += skips ? direction * block : direction;
    }
    while (base != end && x[base] != lowest) base += direction;
    return base;
}

// Where the linearly interpolated signal first falls to `height`, on the way from a peak to its
// base.
template <class Table, class Summary>
DEVICE f64 crossing(i64 peak, i64 base, f64 height, Table x, Summary lows, i64 block) {
    if (!has(x, peak) || !has(x, base)) return 0;
    const i64 direction = base < peak ? -1 : 1;
    i64 i = peak;
    while (i != base && height < x[i]) {
        const bool skips =
            enters_block(i, direction, base, lows, block) && height < lows[i / block];
        i += skips ? direction * block : direction;
    }
    if (i == peak || !(x[i] < height)) return i;
    // The difference of two large samples may overflow.
    const f64 scale = fabs(f64(x[i])) > 1 ? 0.5 : 1, below = scale * x[i];
    return i - direction * ((scale * height - below) / (scale * x[i - direction] - below));
}

// Whether peak `i` is the highest of those that are less than `distance` from it. Of equal ones,
// the later counts as higher.
template <class Positions, class Heights>
DEVICE bool is_highest(i64 i, Positions positions, Heights heights, i64 distance) {
    auto is_near = [&](i64 other) {
        return has(positions, other) && abs(positions[other] - positions[i]) < distance;
    };
    if (!has(positions, i)) return false;
    for (i64 apart = 1; is_near(i - apart) || is_near(i + apart); apart++) {
        if (is_near(i - apart) && heights[i - apart] > heights[i]) return false;
        if (is_near(i + apart) && heights[i + apart] >= heights[i]) return false;
    }
    return true;
}

}  // namespace cuda_array::signal
