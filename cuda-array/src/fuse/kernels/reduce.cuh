// Combines states: within a chunk, a thread, a group, and the blocks of a split row. The order is
// fixed by the shape of the launch alone, so every run gives the same bits.
#pragma once
#include "cuda_array/moments.cuh"
#include "cuda_array/reducers.cuh"
#include "cuda_array/walker.cuh"
#include "cuda_array/warps.cuh"

namespace cuda_array {

// The parts of a split row that one block combines, numbered as the row's blocks are.
struct Siblings {
    u32 first, apart, count;
};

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

    // Both partners combine in the same order, so they end with the same bits. A kernel that may
    // split its rows has one pass, so it uses only the first partner's state.
    DEVICE State exchange(State own, u32 distance) const {
        State other = shuffle_xor(own, distance);
        if constexpr (S::SPLIT) return reducer.combine(own, other);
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

    // Combines the states of a group's first `members` threads, a power of two. Afterwards the
    // first thread has the row's states. If Walker<S>::SHARES_RESULTS, all threads do.
    DEVICE void combine_group(const Walker<S>& walker, u32 members) {
        if constexpr (S::ALONG_REDUCED) {
            if (walker.member < max(members, 32u))
                states[0] = butterfly(states[0], min(members, 32u));
            if constexpr (S::GROUP > 32 || S::GROUP == 0) {
                if (members <= 32) return;
                const u32 warps = members / 32, first = (threadIdx.x - walker.member) / 32;
                __shared__ State of_warp[S::THREADS / 32];
                if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = states[0];
                __syncthreads();
                if (Walker<S>::SHARES_RESULTS || walker.member < 32)
                    states[0] = butterfly(of_warp[first + (threadIdx.x & (warps - 1))], warps);
                __syncthreads();
            }
        } else if constexpr (S::GROUP != 1) {
            __shared__ State of_thread[RESULTS][S::THREADS];
#pragma unroll 1
            for (u32 half = members / 2; half > 0; half /= 2) {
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

    DEVICE void publish(const Walker<S>& walker, char*& scratch, u32 split) const {
        Part* parts = take_parts(walker, scratch);
        if (walker.member == 0) parts[part_index(walker, split)] = from_bits<Part>(states);
    }

    DEVICE void gather(const Walker<S>& walker, char*& scratch, Siblings siblings) {
        const Part* parts = take_parts(walker, scratch);
        clear();
        // The compiler would not start one part's load before it had combined the previous part.
        constexpr int AT_ONCE = sizeof(Part) <= 16 ? 4 : sizeof(Part) <= 40 ? 2 : 1;
#pragma unroll 1
        for (u32 at = walker.member; at < siblings.count; at += AT_ONCE * walker.group) {
            Part loaded[AT_ONCE];
            UNROLLED(u32 k = 0; k < AT_ONCE; k++) {
                const u32 sibling = min(at + k * walker.group, siblings.count - 1);
                loaded[k] = parts[part_index(walker, siblings.first + sibling * siblings.apart)];
            }
            UNROLLED(u32 k = 0; k < AT_ONCE; k++) {
                const bool exists = at + k * walker.group < siblings.count;
                UNROLLED(int i = 0; i < RESULTS; i++)
                states[i] =
                    reducer.combine(states[i], exists ? loaded[k].states[i] : reducer.identity());
            }
        }
        combine_group(walker, S::GROUP ? S::GROUP
                                       : min(walker.group, 1u << (32 - __clz(siblings.count - 1))));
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

// Orders this thread's accesses as other blocks see them. That needs less than __threadfence(),
// which also puts all fences in one order.
DEVICE void fence() {
#if __CUDA_ARCH__ >= 700
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#else
    __threadfence();
#endif
}

// Combines the states of a split row's blocks, and returns whether this block has the result.
//
// The blocks are the leaves of a tree, in which the last sibling to arrive combines all siblings'
// parts and goes on as their parent. A thread loads at most 8 parts on a level, since one block
// that gathered hundreds would take longer than all the rest. A node has the place of its first
// child's part, and counts arrivals at the place of its second child.
template <class S, class... Accumulators>
DEVICE bool combine_blocks(const Walker<S>& walker, Scratch scratch,
                           Accumulators&... accumulators) {
    // Along a row, a group is a whole block, which is enough for all parts.
    constexpr bool HAS_LEVELS = !S::ALONG_REDUCED;
    u32 node = blockIdx.y, nodes = gridDim.y, apart = 1;
#pragma unroll 1
    do {
        const u32 most = HAS_LEVELS ? (nodes <= 8 * walker.group ? 8 : 4) * walker.group : 1 << 16;
        const u32 shift = 31 - __clz(most);
        const u32 first = HAS_LEVELS ? node & -most : 0;
        const Siblings siblings = {first * apart, apart, min(nodes - first, most)};
        if (siblings.count > 1) {
            char *written = scratch.parts, *read = scratch.parts;
            (accumulators.publish(walker, written, node * apart), ...);
            if (walker.member == 0) fence();
            __syncthreads();
            u32* arrived = scratch.arrived + (blockIdx.x * gridDim.y + siblings.first + apart);
            const u32 others = siblings.count - 1;
            if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(arrived, others) == others))
                return false;
            fence();
            (accumulators.gather(walker, read, siblings), ...);
        }
        node >>= shift, nodes = (nodes + most - 1) >> shift, apart <<= shift;
    } while (HAS_LEVELS && nodes > 1);
    return true;
}

}  // namespace cuda_array
