// Combines states: within a chunk, a thread, a group, and the blocks of a split row. The order is
// fixed by the shape of the launch alone, so every run gives the same bits.
#pragma once
#include "cuda_array/moments.cuh"
#include "cuda_array/reducers.cuh"
#include "cuda_array/walker.cuh"
#include "cuda_array/warps.cuh"

namespace cuda_array {

template <class S, class Reducer>
struct Accumulator {
    typedef typename Reducer::State State;
    static constexpr int RESULTS = Walker<S>::RESULTS, PER_RESULT = S::LANES * S::BUNDLE / RESULTS;
    Reducer reducer;
    State states[RESULTS];

    DEVICE explicit Accumulator(Reducer reducer) : reducer(reducer) { clear(); }

    DEVICE void clear() { UNROLLED(State & state : states) state = reducer.identity(); }

    template <int COUNT>
    DEVICE State pairwise(const State* parts) const {
        if constexpr (COUNT == 1)
            return parts[0];
        else
            return reducer.combine(pairwise<COUNT / 2>(parts),
                                   pairwise<COUNT - COUNT / 2>(parts + COUNT / 2));
    }

    // Takes the states of a chunk's points, lane by lane.
    DEVICE void add(const Chunk<S>& chunk, State* parts) {
        if constexpr (S::ALONG_REDUCED && S::RAGGED) {
            if (chunk.lanes < S::LANES) {
                UNROLLED(int lane = 0; lane < S::LANES - 1; lane++) {
                    if (lane < chunk.lanes) states[0] = reducer.combine(states[0], parts[lane]);
                }
                return;
            }
        }
        UNROLLED(int i = 0; i < RESULTS; i++) {
            states[i] = reducer.combine(states[i], pairwise<PER_RESULT>(parts + i * PER_RESULT));
        }
    }

    // Both partners combine in the same order, so they end with the same bits.
    DEVICE State exchange(State own, u32 distance) const {
        State other = shuffle_xor(own, distance);
        bool is_second = threadIdx.x & distance;
        State first = is_second ? other : own, second = is_second ? own : other;
        return reducer.combine(first, second);
    }

    // Combines the states of `count` neighbouring threads of a warp.
    DEVICE State butterfly(State own, u32 count) const {
#pragma unroll(S::GROUP ? 5 : 1)
        for (u32 distance = 1; distance < count; distance *= 2) own = exchange(own, distance);
        return own;
    }

    // Afterwards the group's first thread has the row's states. If S::ALONG_REDUCED, all its
    // threads do.
    DEVICE void combine_group(const Walker<S>& walker) {
        const u32 group = walker.group;
        if constexpr (S::ALONG_REDUCED) {
            states[0] = butterfly(states[0], group < 32 ? group : 32);
            if constexpr (S::GROUP > 32 || S::GROUP == 0) {
                if (group <= 32) return;
                const u32 warps = group / 32;
                __shared__ State of_warp[S::THREADS / 32];
                if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = states[0];
                __syncthreads();
                states[0] = butterfly(
                    of_warp[(threadIdx.x / 32 & -warps) + (threadIdx.x & (warps - 1))], warps);
                __syncthreads();
            }
        } else if constexpr (S::GROUP != 1) {
            __shared__ State of_thread[RESULTS][S::THREADS];
#pragma unroll 1
            for (u32 half = group / 2; half > 0; half /= 2) {
                if (walker.member >= half && walker.member < 2 * half) {
                    UNROLLED(int i = 0; i < RESULTS; i++) of_thread[i][threadIdx.x] = states[i];
                }
                __syncthreads();
                if (walker.member < half) {
                    UNROLLED(int i = 0; i < RESULTS; i++) {
                        states[i] = reducer.combine(states[i],
                                                    of_thread[i][threadIdx.x + half * walker.rows]);
                    }
                }
            }
            __syncthreads();
        }
    }

    struct alignas(sizeof(State) * RESULTS % 16 ? alignof(State) : 16) Part {
        State states[RESULTS];
    };

    // Takes this reduction's share of the scratch memory: a part for each row of each block.
    DEVICE static Part* take_parts(const Walker<S>& walker, char*& scratch) {
        Part* parts = (Part*)scratch;
        scratch += (sizeof(Part) * gridDim.x * gridDim.y * walker.rows + 15) / 16 * 16;
        return parts;
    }

    DEVICE static u32 part_index(const Walker<S>& walker, u32 split) {
        return S::ALONG_REDUCED ? u32(walker.row) * gridDim.y + split
                                : split * gridDim.x * walker.rows + u32(walker.row);
    }

    DEVICE void publish(const Walker<S>& walker, char*& scratch) const {
        Part* parts = take_parts(walker, scratch);
        if (walker.member == 0) parts[part_index(walker, blockIdx.y)] = from_bits<Part>(states);
    }

    DEVICE void gather(const Walker<S>& walker, char*& scratch) {
        const Part* parts = take_parts(walker, scratch);
        clear();
#pragma unroll 4
        for (u32 split = walker.member; split < gridDim.y; split += walker.group) {
            Part part = parts[part_index(walker, split)];
            UNROLLED(int i = 0; i < RESULTS; i++)
            states[i] = reducer.combine(states[i], part.states[i]);
        }
        combine_group(walker);
    }
};

template <class S, template <class, class, class> class Reducer, class T, class Function>
DEVICE auto accumulator(T parameter, Function function) {
    return Accumulator<S, Reducer<T, Function, typename S::Index>>({parameter, function});
}

// The workspace in which the blocks of split rows combine their states. The counts are 0 between
// kernels.
struct Scratch {
    u32* arrived;
    char* parts;
};

// Combines the states of a split row's blocks in the block that finishes last. Returns whether this
// is that block.
template <class S, class... Accumulators>
DEVICE bool combine_blocks(const Walker<S>& walker, Scratch scratch,
                           Accumulators&... accumulators) {
    char *written = scratch.parts, *read = scratch.parts;
    (accumulators.publish(walker, written), ...);
    if (walker.member == 0) __threadfence();
    __syncthreads();
    bool is_last =
        threadIdx.x == 0 && atomicInc(scratch.arrived + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;
    if (!__syncthreads_or(is_last)) return false;
    __threadfence();
    (accumulators.gather(walker, read), ...);
    return true;
}

}  // namespace cuda_array
