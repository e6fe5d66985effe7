// Counts how often each value occurs, and passes over those that have no counter. A block counts in
// shared memory, where few counters have a copy for each bank, so that no two lanes collide.
#pragma once
#include "cuda_array/walker.cuh"

namespace cuda_array {

// A block has fewer than 2^32 points. If FEW_BINS there are at most ROOM counters.
template <bool FEW_BINS, class S, class Load, class At>
DEVICE void count(const Walker<S>& walker, Load load, At at, Target<i64> counts) {
    constexpr u32 ROOM = 8192;
    __shared__ u32 own[ROOM];
    u64* totals = (u64*)counts.first;
    auto for_each_bin = [&](auto add) {
        walker.for_each(load, [&](const Chunk<S>& chunk, const auto& loaded, int) {
            UNROLLED(int lane = 0; lane < S::LANES; lane++) {
                auto bin = at(chunk, loaded, lane).value;
                typedef Unsigned<decltype(bin)> Bin;
                bool has_counter =
                    Bin(bin) < (typename Choose<FEW_BINS, u32, u64>::Type)counts.length;
                if (has_counter && chunk.has(lane)) add(Bin(bin));
            }
        });
    };
    if constexpr (!FEW_BINS) {
        for_each_bin([&](u64 bin) { atomicAdd(totals + bin, 1); });
    } else {
        const u32 bins = counts.length, shift = min(31 - __clz(ROOM / bins), 5);
        const u32 copies = 1 << shift;
        for (u32 i = threadIdx.x; i < bins << shift; i += S::THREADS) own[i] = 0;
        __syncthreads();
        u32* copy = own + threadIdx.x % copies;
        for_each_bin([&](u32 bin) { atomicAdd(copy + (bin << shift), 1); });
        __syncthreads();
        for (u32 bin = threadIdx.x; bin < bins; bin += S::THREADS) {
            u32 sum = 0;
            for (u32 i = 0; i < copies; i++)
                sum += own[(bin << shift) + ((i + bin) & (copies - 1))];
            if (sum > 0) atomicAdd(totals + bin, sum);
        }
    }
}

}  // namespace cuda_array
