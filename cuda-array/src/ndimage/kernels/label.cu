// Connected components, by union-find over the elements' row-major indices.
//
// An element's parent never comes after it, so a component's root is its first element whatever
// the order in which threads run, and counting the roots numbers the components as SciPy does.
#include "cuda_array/boundary.cuh"

namespace cuda_array::ndimage {

template <class Index>
constexpr Index BACKGROUND = ~Index(0);

struct Sizes {
    i64 at[MAX_RANK];
};

// A neighbour that comes earlier in row-major order. `lower` and `higher` are masks of axes. The
// neighbour exists unless the element is at the start of an axis in `lower`, or at the end of one
// in `higher`.
struct Neighbour {
    i64 distance, lower, higher;
};

DEVICE i64 own_place() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Accesses to a parent that other threads may be changing. Any ancestor is a valid parent, so a
// stale value will do. The accesses have the block's scope, which lets them hit in L1. Otherwise
// every thread would queue for the root of a large component. GPUs before compute capability 7.0
// have no scopes.
#if __CUDA_ARCH__ >= 700
#define RELAXED ".relaxed.cta.global"
#else
#define RELAXED ".volatile.global"
#endif

template <class Index>
DEVICE Index parent_of(const Index* parents, i64 node) {
    const u64 at = __cvta_generic_to_global(parents + node);
    Index parent;
    if constexpr (sizeof(Index) == 4)
        asm volatile("ld" RELAXED ".b32 %0, [%1];" : "=r"(parent) : "l"(at));
    else
        asm volatile("ld" RELAXED ".b64 %0, [%1];" : "=l"(parent) : "l"(at));
    return parent;
}

template <class Index>
DEVICE void set_parent(Index* parents, Index node, Index parent) {
    const u64 at = __cvta_generic_to_global(parents + node);
    if constexpr (sizeof(Index) == 4)
        asm volatile("st" RELAXED ".b32 [%0], %1;" ::"l"(at), "r"(parent));
    else
        asm volatile("st" RELAXED ".b64 [%0], %1;" ::"l"(at), "l"(parent));
}

// Finds the root, with path halving.
template <class Index>
DEVICE Index find_root(Index* parents, Index node) {
    Index parent = parent_of(parents, node);
    while (parent != node) {
        Index grandparent = parent_of(parents, parent);
        if (grandparent == parent) return parent;
        set_parent(parents, node, grandparent);
        node = grandparent;
        parent = parent_of(parents, node);
    }
    return node;
}

template <class Index>
DEVICE void unite(Index* parents, Index a, Index b) {
    while (true) {
        a = find_root(parents, a), b = find_root(parents, b);
        if (a == b) return;
        Index later = max(a, b);
        a = min(a, b);
        b = atomicCAS(parents + later, later, a);
        if (b == later) return;
    }
}

// Sets the initial parents. With `joins_rows`, an element's parent is the first element of its run
// of set elements within the warp.
template <class Index>
__global__ void start_runs(const u8* image, Index* parents, i64 count, i64 width, u32 joins_rows) {
    i64 place = own_place(), rest = place;
    u32 lane = threadIdx.x % 32;
    bool is_set = place < count && image[place];
    u32 set = __ballot_sync(WHOLE_WARP, is_set);
    bool continues = joins_rows && (set << 1 >> lane & 1) && split_off(rest, width) > 0;
    u32 starts = __ballot_sync(WHOLE_WARP, !continues);
    if (place < count)
        parents[place] = is_set ? place - __clz(starts << (31 - lane)) : BACKGROUND<Index>;
}

// Unites each element with its earlier neighbours. The `table` of `neighbours` entries leaves out
// the previous element of the row.
template <class Index, int RANK>
__global__ void join_neighbours(Index* parents, i64 count, const Sizes sizes,
                                const void* __restrict__ table, u32 neighbours, u32 joins_rows) {
    constexpr u32 ROW = 1u << (RANK - 1);
    auto parent = [&](i64 at) { return parent_of(parents, at); };
    auto is_set = [&](i64 at) { return parent(at) != BACKGROUND<Index>; };
    i64 place = own_place(), rest = place, column;
    const Index own = place < count ? parent(place) : BACKGROUND<Index>;
    if (own == BACKGROUND<Index>) return;
    u32 at_start = 0, at_end = 0;
    UNROLLED(int axis = RANK - 1; axis >= 0; axis--) {
        i64 index = axis ? split_off(rest, sizes.at[axis]) : rest;
        at_start |= u32(index == 0) << axis;
        at_end |= u32(index == sizes.at[axis] - 1) << axis;
        if (axis == RANK - 1) column = index;
    }
    const Index before = joins_rows && column > 0 ? parent(place - 1) : BACKGROUND<Index>;
    const bool continues = before != BACKGROUND<Index>;
    if (continues && threadIdx.x % 32 == 0) unite(parents, own, before);
    for (u32 i = 0; i < neighbours; i++) {
        Neighbour neighbour = ((const Neighbour*)table)[i];
        if ((neighbour.lower & at_start) | (neighbour.higher & at_end)) continue;
        i64 other = place - neighbour.distance;
        const Index of_other = parent(other);
        if (of_other == BACKGROUND<Index>) continue;
        // Where two runs lie side by side, their first pair of neighbours is enough to join them.
        if (continues && column > (neighbour.lower & ROW ? 1 : 0) && is_set(other - 1)) continue;
        unite(parents, own, of_other);
    }
}

// For each 32 elements, writes a mask of those that are roots, and their count. A thread takes
// EACH elements, so that several loads are in flight.
template <class Index, int EACH>
__global__ void find_roots(const Index* parents, u32* roots, u8* counts, i64 count) {
    const i64 first = i64(blockIdx.x) * blockDim.x * EACH + threadIdx.x;
    Index loaded[EACH];
    UNROLLED(int i = 0; i < EACH; i++) loaded[i] = parents[min(first + i * blockDim.x, count - 1)];
    UNROLLED(int i = 0; i < EACH; i++) {
        const i64 place = first + i * blockDim.x;
        const u32 found = __ballot_sync(WHOLE_WARP, place < count && loaded[i] == place);
        if (place < count && place % 32 == 0)
            roots[place / 32] = found, counts[place / 32] = __popc(found);
    }
}

// `totals` are the running sums of the counts.
template <class Index>
__global__ void number_components(Index* parents, const u32* roots, const u64* totals, i32* labels,
                                  i64 count) {
    i64 place = own_place();
    if (place >= count) return;
    i32 label = 0;
    // Starting from the parent spares a write for every element.
    Index parent = parent_of(parents, place);
    if (parent != BACKGROUND<Index>) {
        Index root = find_root<Index>(parents, parent);
        label = totals[root / 32] - __popc(roots[root / 32] >> root % 32) + 1;
    }
    labels[place] = label;
}

// Sets `is_seeded` for each label above 0 that has a seed.
template <class Label>
__global__ void mark_seeded(const Label* labels, const u8* seeds, volatile u8* is_seeded,
                            i64 count) {
    i64 place = own_place();
    if (place < count && seeds[place] && labels[place] > 0) is_seeded[labels[place]] = 1;
}

}  // namespace cuda_array::ndimage
