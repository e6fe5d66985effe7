// Searching a k-d tree, a thread for each query.
//
// A thread descends to the nearer child first, and skips a box that is too far away. It needs no
// stack: a node's number gives its ancestors, and a bit for each level says whether the other child
// is still to be visited. Distances are compared in f64, as a *measure* that increases with the
// distance.
#include "cuda_array/scaled.cuh"

namespace cuda_array::tree {

constexpr int THREADS = 128;

DEVICE f64 infinity() { return __longlong_as_double(0x7ffll << 52); }

struct Sizes {
    i64 count, axes, leaf_size, leaves, queries;
};

// AXES is the number of coordinates, which are then kept in registers, or 0 for any number.
// With IS_PERIODIC, space wraps around along each axis whose period is finite.
template <class T, int AXES, bool IS_EUCLIDEAN, bool IS_PERIODIC>
struct Search {
    const T* __restrict__ points, * __restrict__ boxes, * __restrict__ query;
    const f64* __restrict__ periods;
    Sizes sizes;
    f64 p, scale, own[AXES ? AXES : 1];
    bool is_finite = true;

    DEVICE i64 axes() const { return AXES ? AXES : sizes.axes; }
    DEVICE f64 coordinate(i64 axis) const { return AXES ? own[axis] : wrapped(axis); }

    DEVICE f64 wrapped(i64 axis) const {
        const f64 x = query[axis];
        if (!IS_PERIODIC || isinf(periods[axis]) || (x >= 0 && x < periods[axis])) return x;
        const f64 rest = fmod(x, periods[axis]);
        return rest < 0 ? rest + periods[axis] : rest;
    }

    // The distance along the axis to an interval whose sides are `near` and `far` away. In periodic
    // space, the way round past the far side may be shorter.
    DEVICE f64 either_way(i64 axis, f64 near, f64 far) const {
        return IS_PERIODIC ? fmin(near, periods[axis] - far) : near;
    }

    template <class Use>
    DEVICE void for_each_axis(Use use) const {
#pragma unroll(AXES ? AXES : 1)
        for (i64 axis = 0; axis < axes(); axis++) use(axis);
    }

    DEVICE Search(const T* points, const T* boxes, const f64* periods, Sizes sizes,
                  const T* queries, i64 number, f64 p)
        : points(points), boxes(boxes), periods(periods), sizes(sizes), p(p) {
        query = queries + number * axes();
        f64 farthest = 0;
        for_each_axis([&](i64 axis) {
            const f64 x = own[AXES ? axis : 0] = wrapped(axis);
            const T* root = boxes + 2 * axes() + axis;
            is_finite &= isfinite(x);
            farthest = fmax(farthest, fmax(x - root[0], root[axes()] - x));
        });
        // Scaled by this power of two, no square overflows and few underflow. Squares of f32 never
        // do.
        const i32 exponent = sizeof(T) == 8 ? min(480 - scaled::exponent_of(farthest), 1022) : 0;
        scale = exponent >= 0 ? scaled::power_of_two(exponent) : 0x1p-16;
    }

    // Whether the measure is a squared distance. If a point is very far, scaling its square into
    // range would make the near points' squares underflow. The measure is then the distance itself,
    // times a `scale` that leaves room for any number of axes.
    DEVICE bool has_squares() const { return sizeof(T) < 8 || scale >= 1; }

    DEVICE f64 scaled_square(f64 x) const {
        return sizeof(T) == 8 ? (x * scale) * (x * scale) : x * x;
    }
    DEVICE f64 measure_of(f64 distance) const {
        if (!IS_EUCLIDEAN) return distance;
        return has_squares() ? scaled_square(distance) : distance * scale;
    }
    DEVICE f64 distance_of(f64 measure) const {
        return IS_EUCLIDEAN ? (has_squares() ? sqrt(measure) : measure) / scale : measure;
    }

    // The Euclidean measure if not `has_squares`. Each distance is scaled by its own largest gap.
    template <class Gap>
    DEVICE f64 scaled_length(Gap gap) const {
        f64 sum = 0, largest = 0;
        for_each_axis([&](i64 axis) { largest = fmax(largest, gap(axis)); });
        const i32 exponent = scaled::exponent_of(largest);
        for_each_axis([&](i64 axis) {
            const f64 size = gap(axis) * scaled::power_of_two(-exponent);
            sum += size * size;
        });
        return sqrt(sum) * scale * scaled::power_of_two(exponent);
    }

    template <class Gap>
    DEVICE f64 measure(Gap gap) const {
        if (IS_EUCLIDEAN && !has_squares()) return scaled_length(gap);
        f64 sum = 0, largest = 0;
        for_each_axis([&](i64 axis) {
            const f64 size = gap(axis);
            sum += IS_EUCLIDEAN ? scaled_square(size) : size, largest = fmax(largest, size);
        });
        if (IS_EUCLIDEAN || p == 1) return sum;
        if (isinf(p) || largest == 0 || isinf(largest)) return largest;
        sum = 0;
        for_each_axis([&](i64 axis) { sum += scaled::power_of_ratio(gap(axis), largest, p); });
        return largest * scaled::power_of_ratio(sum, 1.0, 1 / p);
    }

    DEVICE f64 to_point(i64 place) const {
        return measure([&](i64 axis) {
            const f64 gap = fabs(coordinate(axis) - points[place * axes() + axis]);
            return either_way(axis, gap, gap);
        });
    }

    DEVICE f64 to_box(u32 node) const {
        const T* box = boxes + 2 * i64(node) * axes();
        const f64 least = measure([&](i64 axis) {
            const f64 x = coordinate(axis), below = box[axis] - x, above = x - box[axes() + axis];
            return either_way(axis, below > 0 ? below : above > 0 ? above : 0, -fmin(below, above));
        });
        // Rounded powers need not keep their order, so for a general p the box counts as a little
        // nearer.
        return IS_EUCLIDEAN || p == 1 || isinf(p) ? least : least * (1 - 0x1p-40);
    }

    // Calls found(place, measure) for each point whose measure `is_wanted` at the time.
    template <class IsWanted, class Found>
    DEVICE void visit(IsWanted is_wanted, Found found) const {
        const u32 leaves = sizes.leaves;
        u32 node = 1, pending = 0;
        while (true) {
            // Each thread descends until it has a leaf, and then the warp's threads read their
            // leaves together.
            bool is_near = is_wanted(to_box(node));
            while (is_near && node < leaves) {
                const f64 left = to_box(2 * node), right = to_box(2 * node + 1);
                const bool goes_right = right < left;
                is_near = is_wanted(goes_right ? right : left);
                pending = 2 * pending + is_wanted(goes_right ? left : right);
                node = 2 * node + goes_right;
            }
            if (is_near) {
                const i64 first = (node - leaves) * sizes.leaf_size;
                const i64 end = min(first + sizes.leaf_size, sizes.count);
                for (i64 place = first; place < end; place++) {
                    const f64 measure = to_point(place);
                    if (is_wanted(measure)) found(u32(place), measure);
                }
            }
            if (pending == 0) return;
            const u32 up = __ffs(pending) - 1;
            node = node >> up ^ 1, pending = pending >> up ^ 1;
        }
    }
};

DEVICE i64 query_thread() { return i64(blockIdx.x) * THREADS + threadIdx.x; }

// The leaf that each query reaches first. With the queries sorted by it, a warp's threads read the
// same nodes.
template <class T, int AXES, bool IS_PERIODIC>
__global__ void __launch_bounds__(THREADS)
    first_leaves(const T* boxes, const f64* periods, Sizes sizes, const T* queries, f32* leaves) {
    if (query_thread() >= sizes.queries) return;
    const Search<T, AXES, true, IS_PERIODIC> search(nullptr, boxes, periods, sizes, queries,
                                                    query_thread(), 2);
    u32 node = 1;
    while (node < sizes.leaves)
        node = 2 * node + (search.to_box(2 * node + 1) < search.to_box(2 * node));
    leaves[query_thread()] = node - sizes.leaves;
}

// The best points so far, with the worst on top. The heaps of neighbouring threads interleave.
struct Heap {
    f64* measures;
    u32* places;
    i64 stride;

    // Replaces the top of a heap of `len` entries by this point, and sifts it down.
    DEVICE void replace_top(u32 len, f64 measure, u32 place) const {
        u32 hole = 0;
        for (u32 child = 1; child < len; hole = child, child = 2 * child + 1) {
            f64 larger = measures[child * stride];
            if (child + 1 < len && measures[(child + 1) * stride] > larger)
                larger = measures[++child * stride];
            if (larger <= measure) break;
            measures[hole * stride] = larger, places[hole * stride] = places[child * stride];
        }
        measures[hole * stride] = measure, places[hole * stride] = place;
    }
};

// Finds each query's k nearest points. Each heap has `kept` entries, from 1 to k. The heaps lie in
// `spill`, or in shared memory if that is null. `order` may be null too. `flaw` records the first
// query that is not finite.
template <class T, int AXES, bool IS_EUCLIDEAN, bool IS_PERIODIC>
__global__ void __launch_bounds__(THREADS)
    nearest(const T* points, const u32* rows, const T* boxes, const f64* periods, Sizes sizes,
            const T* queries, const i64* order, f64 p, f64 bound, i64 k, u32 kept, f64* spill,
            T* distances, i64* indices, u64* flaw) {
    extern __shared__ f64 shared_heaps[];
    constexpr u32 NONE = ~0u;
    if (query_thread() >= sizes.queries) return;
    const i64 number = order ? order[query_thread()] : query_thread();
    const Search<T, AXES, IS_EUCLIDEAN, IS_PERIODIC> search(points, boxes, periods, sizes, queries,
                                                            number, p);
    if (!search.is_finite) return void(atomicMax(flaw, u64(sizes.queries - number)));

    f64* heaps = spill ? spill : shared_heaps;
    const i64 stride = spill ? sizes.queries : THREADS, own = spill ? query_thread() : threadIdx.x;
    const Heap heap = {heaps + own, (u32*)(heaps + kept * stride) + own, stride};
    // A bound whose square underflows still lets in a point at the distance 0.
    f64 worst = bound > 0 ? fmax(search.measure_of(bound), 0x1p-1074) : 0;
    for (u32 i = 0; i < kept; i++)
        heap.measures[i * stride] = worst, heap.places[i * stride] = NONE;
    search.visit([&](f64 measure) { return measure < worst; },
                 [&](u32 place, f64 measure) {
                     heap.replace_top(kept, measure, place);
                     worst = heap.measures[0];
                 });

    for (i64 i = k - 1; i >= 0; i--) {
        const u32 place = i < kept ? heap.places[0] : NONE;
        distances[number * k + i] =
            place == NONE ? infinity() : search.distance_of(heap.measures[0]);
        indices[number * k + i] = place == NONE ? sizes.count : rows[place];
        if (i < kept) heap.replace_top(i, heap.measures[i * stride], heap.places[i * stride]);
    }
}

// Counts the points within each query's radius if `pairs` is null. Otherwise `counts` holds where
// each query's pairs start and end, and the pairs are written as query << 32 | row. With `is_own`,
// the queries are the tree's own points. They are then numbered by their original rows, and pair
// only with later rows. `flaw[0]` records the first query that is not finite, and `flaw[1]` the
// first with a bad radius.
template <class T, int AXES, bool IS_EUCLIDEAN, bool IS_PERIODIC>
__global__ void __launch_bounds__(THREADS)
    within(const T* points, const u32* rows, const T* boxes, const f64* periods, Sizes sizes,
           const T* queries, const i64* order, f64 p, const f64* radii, i64 radius_stride,
           u32 is_own, i64* counts, i64* pairs, u64* flaw) {
    if (query_thread() >= sizes.queries) return;
    const i64 number = order ? order[query_thread()] : query_thread();
    const Search<T, AXES, IS_EUCLIDEAN, IS_PERIODIC> search(points, boxes, periods, sizes, queries,
                                                            number, p);
    const f64 radius = radii[number * radius_stride], limit = search.measure_of(radius);
    if (!search.is_finite || !(radius >= 0))
        return void(atomicMax(flaw + search.is_finite, u64(sizes.queries - number)));

    const i64 name = is_own ? rows[number] : number, end = pairs ? counts[name + 1] : 0;
    i64 next = pairs ? counts[name] : 0;
    search.visit([&](f64 measure) { return measure <= limit; },
                 [&](u32 place, f64) {
                     if (is_own && rows[place] <= name) return;
                     if (next < end) pairs[next] = name << 32 | rows[place];
                     next++;
                 });
    if (!pairs) counts[name] = next;
}

}  // namespace cuda_array::tree
