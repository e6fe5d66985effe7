// Lets a function update any of the target's integers, by addition or by maximum. Neither result
// depends on the order of the threads.
#pragma once
#include "cuda_array/walker.cuh"

namespace cuda_array {

constexpr u32 COLLECTED_ON_CHIP = 8192;

// If FEW_BINS, a block has its own copy of the target in shared memory. Shared atomics are fast
// only up to 32 bits, so that copy splits 64-bit words: all the low halves, then all the high ones.
template <class Word, bool FEW_BINS, bool TAKES_MAXIMUM>
struct Collector {
    Target<Word> target;
    u32* own;

    DEVICE void update(u64 place, Word value) const {
        if (value == 0) return;
        if constexpr (!FEW_BINS) {
            combine(target.first + place, value);
        } else if constexpr (sizeof(Word) == 4) {
            combine(own + u32(place), value);
        } else {
            const u32 low = value;
            const u32 high = (value >> 32) + (low && atomicAdd(own + u32(place), low) > ~low);
            if (high) atomicAdd(own + u32(target.length) + u32(place), high);
        }
    }

    template <class T>
    DEVICE static void combine(T* word, T value) {
        if constexpr (!TAKES_MAXIMUM)
            atomicAdd(word, value);
        else if (*(volatile T*)word < value)
            atomicMax(word, value);
    }

    DEVICE void finish() const {
        if constexpr (FEW_BINS) {
            __syncthreads();
            for (u32 i = threadIdx.x; i < target.length; i += blockDim.x) {
                Word total = own[i];
                if constexpr (sizeof(Word) == 8) total |= u64(own[target.length + i]) << 32;
                if (total) combine(target.first + i, total);
            }
        }
    }
};

template <bool FEW_BINS, bool TAKES_MAXIMUM, class Word>
DEVICE Collector<Word, FEW_BINS, TAKES_MAXIMUM> start_collecting(Target<Word> target) {
    if constexpr (FEW_BINS) {
        __shared__ u32 own[COLLECTED_ON_CHIP];
        for (u32 i = threadIdx.x; i < target.length * (sizeof(Word) / 4); i += blockDim.x)
            own[i] = 0;
        __syncthreads();
        return {target, own};
    } else {
        return {target, nullptr};
    }
}

// `at` calls the function that updates the target.
template <class S, class Load, class At, class Collector>
DEVICE void collect(const Walker<S>& walker, Load load, At at, const Collector& collector) {
    walker.for_each(load, [&](const Chunk<S>& chunk, const auto& loaded, int) {
        UNROLLED(int lane = 0; lane < S::LANES; lane++) at(chunk, loaded, lane);
    });
    collector.finish();
}

}  // namespace cuda_array
