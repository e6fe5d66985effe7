// The index space of a kernel, and a thread's place in it.
//
// The axes are, slowest first: at most one *bundle* axis, the kept ones, and the reduced ones. A
// thread works on one chunk at a time: S::LANES consecutive points of the kept axes, or of the
// reduced ones if S::ALONG_REDUCED, for each of S::BUNDLE points of the bundle axis. The lanes run
// on into the next row where one ends, so every chunk but the last is full.
#pragma once
#include "cuda_array/types.cuh"

namespace cuda_array {

struct Axis {
    i64 size;
    // For dividing a number under 2^31 by the size, with one multiplication.
    u32 magic, shift;

    DEVICE i32 divide(i32 n) const { return (__umulhi(n, magic) + n) >> shift; }
    DEVICE i64 divide(i64 n) const { return u64(n) / u64(size); }
};

template <class S>
struct Space {
    static constexpr int FIRST_REDUCED = S::RANK - S::REDUCED_AXES;
    // The axes that the lanes run along are FIRST_RUN to LANE_AXIS.
    static constexpr int FIRST_RUN = S::ALONG_REDUCED ? FIRST_REDUCED : S::HAS_BUNDLE;
    static constexpr int LANE_AXIS = (S::ALONG_REDUCED ? S::RANK : FIRST_REDUCED) - 1;

    // If S::TILED, the sizes of the bundle and lane axes count tiles.
    Axis axes[S::RANK];
    // In `folds.cuh`, the last two are the numbers of columns and of rows.
    i64 kept, reduced, lane_axis_size, bundle_axis_size;
    // How many threads share a row, for a kernel whose S::GROUP is 0.
    i64 group;

    // Writes the coordinates of the point that is number `flat` in axes FIRST to LAST.
    template <int FIRST, int LAST>
    DEVICE void locate(typename S::Index flat, typename S::Index* at) const {
        // The test avoids compiling a loop that never runs, which would still take time.
        if constexpr (LAST > FIRST) {
            UNROLLED(int axis = LAST; axis > FIRST; axis--) {
                auto slower = axes[axis].divide(flat);
                at[axis] = flat - slower * decltype(flat)(axes[axis].size);
                flat = slower;
            }
        }
        if constexpr (FIRST <= LAST) at[FIRST] = flat;
    }
};

template <class S>
struct Chunk {
    typedef typename S::Index Index;
    typedef cuda_array::Space<S> Space;

    // The first lane's point, and the first point of the next row.
    Index at[S::RANK] = {}, next[S::RANK] = {};
    // How many lanes exist, how many of them are in the first lane's row, and how many points of
    // the bundle exist.
    int lanes = S::LANES, in_row = S::LANES, bundle = S::BUNDLE;
    // Whether at least a chunk's length of points lies on both sides of this chunk: within the row,
    // within all rows taken as one, and along the bundle axis.
    bool inside_row, inside_all, inside_bundle = false;
    // Whether this chunk only stands in for one that is past the end.
    bool is_spare = false;

    DEVICE bool has(int lane, int b = 0) const { return !is_spare && lane < lanes && b < bundle; }

    DEVICE static bool is_inside(Index start, int length, Index size) {
        return start >= length && start + 2 * length <= size;
    }

    // The chunk that starts at the given points of the kept and the reduced axes.
    DEVICE Chunk(const Space& space, Index kept, Index reduced) {
        constexpr int LANES = S::LANES, LANE_AXIS = Space::LANE_AXIS;
        space.template locate<S::HAS_BUNDLE, Space::FIRST_REDUCED - 1>(kept, at);
        space.template locate<Space::FIRST_REDUCED, S::RANK - 1>(reduced, at);
        Index start = S::ALONG_REDUCED ? reduced : kept, row = space.lane_axis_size;
        Index all = S::ALONG_REDUCED ? space.reduced : space.kept;
        inside_row = is_inside(at[LANE_AXIS], LANES, row);
        inside_all = is_inside(start, LANES, all);
        if constexpr (S::RAGGED) lanes = min(all - start, Index(LANES));
        if constexpr (S::RAGGED && Space::FIRST_RUN < LANE_AXIS) {
            in_row = min(row - at[LANE_AXIS], Index(LANES));
            UNROLLED(int axis = 0; axis < S::RANK; axis++) next[axis] = at[axis];
            space.template locate<Space::FIRST_RUN, LANE_AXIS>(start + in_row, next);
        }
    }

    // A chunk of this block's tile. Warps are nearly square, so that an operand which is contiguous
    // along either axis is moved in whole sectors, with no shared memory.
    DEVICE explicit Chunk(const Space& space) {
        constexpr int WIDE = S::TILE_WIDTH, TALL = S::THREADS / WIDE, LANE_AXIS = Space::LANE_AXIS;
        constexpr int WARP_WIDE = S::WARP_WIDTH, WARP_TALL = 32 / WARP_WIDE,
                      WARPS_WIDE = WIDE / WARP_WIDE;
        u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        space.template locate<0, LANE_AXIS>(Index(blockIdx.x), at);
        at[LANE_AXIS] =
            (at[LANE_AXIS] * WIDE + warp % WARPS_WIDE * WARP_WIDE + lane % WARP_WIDE) * S::LANES;
        at[0] = (at[0] * TALL + warp / WARPS_WIDE * WARP_TALL + lane / WARP_WIDE) * S::BUNDLE;
        Index width = space.lane_axis_size, height = space.bundle_axis_size;
        inside_row = inside_all = is_inside(at[LANE_AXIS], S::LANES, width);
        inside_bundle = is_inside(at[0], S::BUNDLE, height);
        if constexpr (S::RAGGED) {
            lanes = min(width - at[LANE_AXIS], Index(S::LANES));
            bundle = min(height - at[0], Index(S::BUNDLE));
        }
    }
};

}  // namespace cuda_array
