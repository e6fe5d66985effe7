// Carrying a recursive filter's state from chunk to chunk, by powers of its transition matrix.
//
// For a narrow filter, products with those powers cancel far more digits than a step of the filter
// does. So they are computed in double-double arithmetic, and only the steps' own rounding matters.
#include "cuda_array/cascade.cuh"

namespace cuda_array::signal {

constexpr int MAX_STATES = 32;
// How many chunks, or groups of the level below, `carry` joins.
constexpr int GROUP = 16;

// For each level, writes a power of the transition matrix, column by column. The first exponent is
// 2^squarings, and each further one is GROUP times the last. The single block has a thread for each
// element.
__global__ void __launch_bounds__(MAX_STATES* MAX_STATES)
    powers(Cascade filter, int sections, int states, int squarings, int levels, Wide* out) {
    __shared__ Wide power[MAX_STATES][MAX_STATES + 1];
    const int row = threadIdx.x % states, column = threadIdx.x / states, order = states / sections;
    // One step, with no input, from a state that is 1 at `column`.
    auto unit = [&](int k) { return Wide{f64(k == column), 0}; };
    Wide value = {}, output = {};
#pragma unroll 1
    for (int s = 0; s <= row / order; s++) {
        value = output;
        output = unit(s * order).plus_product({filter.b[s * (order + 1)], 0}, value).normalized();
    }
    const int term = row + row / order + 1;
    const Wide b = {filter.b[term], 0}, minus_a = {-filter.a[term], 0};
    power[row][column] = ((row + 1) % order ? unit(row + 1) : Wide{})
                             .plus_product(b, value)
                             .plus_product(minus_a, output)
                             .normalized();
    for (int level = 0; level < levels; level++) {
#pragma unroll 1
        for (int times = level ? GROUP : 1 << squarings; times > 1; times /= 2) {
            __syncthreads();
            Wide sum = {};
#pragma unroll 1
            for (int k = 0; k < states; k++)
                sum = sum.plus_product(power[row][k], power[k][column]);
            __syncthreads();
            power[row][column] = sum.normalized();
            // With a single section, each column is one filter step from the next column.
            // Recomputing them that way keeps the power a polynomial in the transition matrix, so
            // rounding moves its eigenvalues far less.
#pragma unroll 1
            for (int next = sections == 1 ? states - 1 : 0; next > 0; next--) {
                __syncthreads();
                if (column != next - 1) continue;
                const Wide later = row + 1 < states ? power[row + 1][next] : Wide{};
                power[row][column] = later.plus_product(minus_a, power[0][next]).normalized();
            }
        }
        out[level * states * states + threadIdx.x] = power[row][column];
    }
}

// Scans each GROUP of a line's `count` pieces, with a thread for each component of the state.
// `ends` has the state that each piece leaves when it starts from rest. With `totals`, the kernel
// writes there the same for each group. Without, it replaces each end by the state that enters the
// piece. `starts` then has the states that enter the groups, or is null for a single group.
__global__ void __launch_bounds__(THREADS)
    carry(const Wide* power, int states, i64 lines, i64 count, Wide* ends, const Wide* starts,
          Wide* totals) {
    __shared__ Wide before[THREADS + MAX_STATES];
    const int row = threadIdx.x % states, per_block = THREADS / states;
    const i64 groups = (count + GROUP - 1) / GROUP;
    const i64 group = i64(blockIdx.x) * per_block + threadIdx.x / states;
    const bool exists = threadIdx.x < per_block * states && group < lines * groups;
    const i64 first = group % groups * GROUP;
    ends += (group / groups * count + first) * states + row;
    Wide state = exists && starts ? starts[group * states + row] : Wide{};
#pragma unroll 1
    for (int step = 0; step < min(count, i64(GROUP)); step++) {
        const bool has_piece = exists && first + step < count;
        const Wide end = has_piece ? ends[step * states] : Wide{};
        if (has_piece && !totals) ends[step * states] = state;
        __syncthreads();
        before[threadIdx.x] = state;
        __syncthreads();
        Wide sum = {};
#pragma unroll 2
        for (int k = 0; k < states; k++)
            sum = sum.plus_product(power[k * states + row], before[threadIdx.x - row + k]);
        state = sum.plus(end).normalized();
    }
    if (exists && totals) totals[group * states + row] = state;
}

}  // namespace cuda_array::signal
