// Counts how often each value occurs, and skips values that have no counter. A block counts in
// shared memory. If there are few counters, each has a copy for each bank, so that no two lanes
// collide.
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
        // Atomics on one counter in global memory are serialised. So the first values to arrive,
        // which nearly always include the frequent ones, each claim a slot in shared memory and are
        // counted there.
        constexpr u32 SLOTS = ROOM / 2;
        u32 *const tags = own, *const sums = own + SLOTS;
        // A value can be recovered from its slot and tag. The multiplication spreads values with
        // equal low bits over the slots.
        auto spread = [](u32 tag) { return tag * 0x9e3779b9u >> 20; };
        for (u32 i = threadIdx.x; i < ROOM; i += S::THREADS) own[i] = 0;
        __syncthreads();
        for_each_bin([&](u64 bin) {
            const u32 tag = bin / SLOTS + 1, slot = (bin ^ spread(tag)) % SLOTS;
            u32 holder = *(volatile u32*)(tags + slot);
            if (holder == 0) holder = atomicCAS(tags + slot, 0, tag);
            if (holder == 0 || holder == tag)
                atomicAdd(sums + slot, 1);
            else
                atomicAdd(totals + bin, 1);
        });
        __syncthreads();
        for (u32 slot = threadIdx.x; slot < SLOTS; slot += S::THREADS) {
            if (const u32 tag = tags[slot])
                atomicAdd(totals + u64(tag - 1) * SLOTS + (slot ^ spread(tag)) % SLOTS, sums[slot]);
        }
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
