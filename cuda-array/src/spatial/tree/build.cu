// Building a balanced k-d tree, a level at a time.
//
// The nodes of a level are runs of equal length in one list of row numbers, which is padded at its
// end. Each node chooses an axis, and sorting its run along that axis splits it at the median. The
// bounding boxes are measured afterwards, so a poor choice or a rounded key can slow a search, but
// cannot change its result.
#include "cuda_array/warps.cuh"

namespace cuda_array::tree {

DEVICE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// A null list stands for the rows in their own order.
DEVICE i64 row_at(const u32* rows, i64 place) { return rows ? rows[place] : place; }

struct Split {
    f64 origin, extent;
    i64 axis;
};

// A warp for each node takes 32 of its points, and chooses the axis along which they spread most.
template <class T>
__global__ void choose_splits(const T* data, i64 count, i64 axes, const u32* rows, i64 nodes,
                              i64 run, Split* splits) {
    const i64 node = thread_number() / 32, lane = threadIdx.x % 32;
    const i64 own = min(run, count - node * run);
    if (node >= nodes || own <= 0) return;
    const T* point = data + row_at(rows, node * run + lane * own / 32) * axes;
    Split best = {0, 0, 0};
    for (i64 axis = 0; axis < axes; axis++) {
        T low = point[axis], high = low;
        UNROLLED(u32 mask = 1; mask < 32; mask *= 2)
        low = fmin(low, shuffle_xor(low, mask)), high = fmax(high, shuffle_xor(high, mask));
        const f64 extent = f64(high) / 2 - f64(low) / 2;
        if (axis == 0 || extent > best.extent) best = {f64(point[axis]), extent, axis};
    }
    // The origin is a point from the middle, so that keys keep their digits where points are dense.
    if (lane == 16) splits[node] = {best.origin, best.extent > 0 ? best.extent : 1, best.axis};
}

// Only the padding has infinite keys, so that it stays at the end.
template <class T>
__global__ void split_keys(const T* data, i64 count, i64 axes, const u32* rows, u32 len, u32 run,
                           const Split* splits, f32* keys) {
    const i64 place = thread_number();
    if (place >= len) return;
    f32 key = __int_as_float(0x7f800000);
    if (place < count) {
        const Split split = splits[u32(place) / run];
        key = (data[row_at(rows, place) * axes + split.axis] - split.origin) / split.extent;
        key = fminf(fmaxf(key, -1e38f), 1e38f);
    }
    keys[place] = key;
}

// Applies each run's `order` to the rows.
template <class Row>
__global__ void reorder(const Row* rows, const i64* order, i64 count, u32 run, Row* new_rows) {
    const i64 place = thread_number();
    if (place < count) new_rows[place] = row_at(rows, u32(place) / run * run + order[place]);
}

// Copies the points into the tree's order. `flaw` records the first row that is not finite or lies
// outside a finite period. `periods` may be null.
template <class T>
__global__ void gather_points(const T* data, i64 count, i64 axes, const u32* rows,
                              const f64* periods, T* points, u64* flaw) {
    const i64 element = thread_number();
    if (element >= count * axes) return;
    const i64 row = rows[element / axes];
    const T x = points[element] = data[row * axes + element % axes];
    const f64* period = periods ? periods + element % axes : nullptr;
    const bool is_outside = period && isfinite(*period) && (x < 0 || x >= *period);
    if (!isfinite(x) || is_outside) atomicMax(flaw, u64(count - row));
}

// The bounding boxes of the `nodes` of one level, with a thread for each axis of each node. They
// come from the level below, or from the points if `leaf_size` is not 0. A box with no points is
// infinitely far away.
template <class T>
__global__ void measure_boxes(const T* points, i64 count, i64 axes, i64 nodes, i64 leaf_size,
                              T* boxes) {
    const i64 number = thread_number() / axes, axis = thread_number() % axes;
    if (number >= nodes) return;
    T low = __int_as_float(0x7f800000), high = -low;
    if (leaf_size == 0) {
        const T* children = boxes + 4 * (nodes + number) * axes + axis;
        low = fmin(children[0], children[2 * axes]);
        high = fmax(children[axes], children[3 * axes]);
    }
    for (i64 place = number * leaf_size; place < min((number + 1) * leaf_size, count); place++)
        low = fmin(low, points[place * axes + axis]),
        high = fmax(high, points[place * axes + axis]);
    T* box = boxes + 2 * (nodes + number) * axes + axis;
    box[0] = low, box[axes] = high;
}

}  // namespace cuda_array::tree
