// Distributes the chunks of an index space among the threads.
//
// A *row* is what gives one chunk of results: one point of the kept axes if S::ALONG_REDUCED, and
// else S::LANES of them. S::GROUP threads share a row, and if S::SPLIT so do gridDim.y blocks. With
// no reduced axes a row is one chunk, and this is a plain element-wise kernel.
//
// If S::GROUP is 0, the launch chooses the size of a group, and S::THREADS only bounds a block.
#pragma once
#include "cuda_array/operands.cuh"

namespace cuda_array {

template <class S>
struct Walker {
    typedef typename S::Index Index;
    // Results in a row, and points of the reduced axes in a chunk.
    static constexpr int RESULTS = S::ALONG_REDUCED ? 1 : S::LANES, STEP = S::LANES / RESULTS;
    // Whether all threads of a group get a reduction's result, or only the first.
    static constexpr bool SHARES_RESULTS = S::ALONG_REDUCED && !S::SPLIT;

    const Space<S>& space;
    u32 block;
    u32 group = S::GROUP ? S::GROUP : u32(space.group);
    u32 rows = (S::GROUP ? S::THREADS : blockDim.x) / group;
    // Neighbouring threads have neighbouring chunks, whichever way the lanes run.
    u32 member = S::ALONG_REDUCED ? threadIdx.x % group : threadIdx.x / rows;
    Index row = S::STACK > 1 ? stacked_row()
                             : Index(block) * rows +
                                   (S::ALONG_REDUCED ? threadIdx.x / group : threadIdx.x % rows);
    // A thread past the last row repeats the first row, so that it reaches the barriers, and stores
    // nothing.
    bool has_row = row * RESULTS < Index(space.kept);
    Index kept = has_row ? row * RESULTS : 0;

    DEVICE Walker(const Space<S>& space, u32 block) : space(space), block(block) {}

    // A block takes the same stretch of S::STACK consecutive lines of the array, so that a stencil
    // finds the lines above and below in L1. Here a line is a whole number of 128-byte segments.
    DEVICE Index stacked_row() const {
        constexpr int WIDE = S::THREADS / S::STACK;
        Index line = (Index(space.lane_axis_size) / S::LANES + 4) / 8 * 8;
        Index column = Index(blockIdx.x) * WIDE + threadIdx.x % WIDE;
        return column < line ? (Index(blockIdx.y) * S::STACK + threadIdx.x / WIDE) * line + column
                             : Index(space.kept) / S::LANES + 1;
    }

    // The row's first chunk.
    DEVICE Chunk<S> start() const {
        if constexpr (S::TILED)
            return Chunk<S>(space);
        else
            return Chunk<S>(space, kept, 0);
    }

    DEVICE bool is_spare() const {
        if constexpr (S::TILED) {
            Chunk<S> chunk(space);
            return chunk.at[0] >= Index(space.bundle_axis_size) ||
                   chunk.at[S::RANK - 1] >= Index(space.lane_axis_size);
        }
        return S::GROUP == 1 && !S::SPLIT && !has_row;
    }

    DEVICE bool stores_results() const { return S::REDUCED_AXES == 0 || (has_row && member == 0); }

    DEVICE bool has_result(int lane) const {
        return stores_results() && (S::ALONG_REDUCED || start().has(lane));
    }

    // Whether this thread has the true values of a row that exists.
    DEVICE bool knows_row(int lane, bool needs_reduction) const {
        if constexpr (S::ALONG_REDUCED)
            return needs_reduction && !SHARES_RESULTS ? stores_results() : has_row;
        return (needs_reduction ? stores_results() : has_row || S::TILED) && start().has(lane);
    }

    // Calls use(chunk, load(chunk), slot) for this thread's chunks, with S::SLOTS loads in flight.
    // If S::RESIDENT, the thread has no further chunks, so a slot names the same chunk in each
    // pass.
    template <class Load, class Use>
    DEVICE void for_each(Load load, Use use) const {
        if constexpr (S::REDUCED_AXES == 0) {
            Chunk<S> chunk = start();
            use(chunk, load(chunk), 0);
        } else {
            const int APART = group * STEP, BATCH = APART * S::SLOTS;
            Index end = has_row ? Index(space.reduced) : 0,
                  first = member * STEP + (S::SPLIT ? Index(blockIdx.y) * BATCH : 0);
#pragma unroll 1
            do {
                decltype(load(start())) loaded[S::SLOTS];
                UNROLLED(int slot = 0; slot < S::SLOTS; slot++) {
                    if (first + slot * APART < end)
                        loaded[slot] = load(Chunk<S>(space, kept, first + slot * APART));
                }
                UNROLLED(int slot = 0; slot < S::SLOTS; slot++) {
                    if (first + slot * APART < end)
                        use(Chunk<S>(space, kept, first + slot * APART), loaded[slot], slot);
                }
                first += (S::SPLIT ? Index(gridDim.y) : 1) * BATCH;
            } while (!S::RESIDENT && first < end);
        }
    }
};

}  // namespace cuda_array
