// What a kernel reads and writes: arrays, indices, tables and scalars.
#pragma once
#include "cuda_array/report.cuh"
#include "cuda_array/runs.cuh"
#include "cuda_array/space.cuh"

namespace cuda_array {

// How a chunk of an array lies in memory.
enum Pattern {
    // Any strides.
    SCATTERED,
    // The lanes are consecutive.
    ALONG,
    // The bundle is consecutive.
    ACROSS,
    // Each lane's bundle directly follows the previous lane's.
    PACKED,
};

// What else is known about an operand at compile time.
enum Facts {
    // Each run starts at a multiple of the pieces that it is moved in.
    ALIGNED = 1,
    // Each row directly follows the previous one in memory, so it does not matter where rows end.
    SEAMLESS = 2,
    // The stride is 0 along the lanes, or along the bundle.
    SAME_LANES = 4,
    SAME_BUNDLE = 8,
};

// A chunk's elements, in registers.
template <class S, class T, Pattern PATTERN>
struct Tile {
    static constexpr int ELEMENTS = S::LANES * S::BUNDLE;
    static constexpr int LENGTH = PATTERN == PACKED   ? ELEMENTS
                                  : PATTERN == ACROSS ? S::BUNDLE
                                  : PATTERN == ALONG  ? S::LANES
                                                      : 1;
    Run<T, LENGTH> runs[ELEMENTS / LENGTH];

    DEVICE static int index(int lane, int b) {
        return PATTERN == ALONG ? b * S::LANES + lane : lane * S::BUNDLE + b;
    }
    DEVICE T get(int lane, int b) const {
        return runs[index(lane, b) / LENGTH].get(index(lane, b) % LENGTH);
    }
    DEVICE void set(int lane, int b, T value) {
        runs[index(lane, b) / LENGTH].set(index(lane, b) % LENGTH, value);
    }
};

// Lanes first, which is a rising order within each run of every pattern.
#define FOR_EACH_POINT(S) \
    UNROLLED(int lane = 0; lane < S::LANES; lane++) UNROLLED(int b = 0; b < S::BUNDLE; b++)

template <class S, int FACTS>
struct Strides {
    typedef typename S::Index Index;
    i64 strides[S::RANK];

    DEVICE Index of_point(const Index* at) const {
        Index offset = 0;
        UNROLLED(int axis = 0; axis < S::RANK; axis++) offset += at[axis] * Index(strides[axis]);
        return offset;
    }

    DEVICE Index lane_stride() const {
        return FACTS & SAME_LANES ? 0 : strides[Space<S>::LANE_AXIS];
    }
    DEVICE Index bundle_stride() const { return FACTS & SAME_BUNDLE ? 0 : strides[0]; }

    // The offset of a point. A point that does not exist gets the offset of one that does.
    DEVICE Index of(const Chunk<S>& chunk, int lane, int b) const {
        bool exists = lane < chunk.lanes,
             wraps = !(FACTS & SEAMLESS) && exists && lane >= chunk.in_row;
        Index offset = wraps ? of_point(chunk.next) + (lane - chunk.in_row) * lane_stride()
                             : of_point(chunk.at) + (exists ? lane : 0) * lane_stride();
        return offset + (b < chunk.bundle ? b : 0) * bundle_stride();
    }
};

template <class S, class T, Pattern PATTERN, int FACTS>
struct Operand {
    typedef cuda_array::Tile<S, T, PATTERN> Tile;
    static constexpr int RUNS = Tile::ELEMENTS / Tile::LENGTH;
    T* first;
    Strides<S, FACTS> offset;

    // Whether the chunk lies in memory as PATTERN says.
    DEVICE static bool is_regular(const Chunk<S>& chunk) {
        return chunk.lanes == S::LANES && chunk.bundle == S::BUNDLE &&
               (FACTS & SEAMLESS || chunk.in_row == S::LANES);
    }

    DEVICE T* run(const Chunk<S>& chunk, int index) const {
        return first +
               (offset.of_point(chunk.at) +
                index * (PATTERN == ACROSS ? offset.lane_stride() : offset.bundle_stride()));
    }

    DEVICE Tile load(const Chunk<S>& chunk) const {
        Tile tile;
        if constexpr (PATTERN != SCATTERED) {
            bool is_inside = PATTERN == ACROSS  ? chunk.inside_bundle
                             : FACTS & SEAMLESS ? chunk.inside_all
                                                : chunk.inside_row;
            if ((!S::RAGGED || is_regular(chunk)) && (FACTS & ALIGNED || is_inside)) {
                UNROLLED(int i = 0; i < RUNS; i++)
                tile.runs[i].template load<FACTS & ALIGNED>(run(chunk, i));
                return tile;
            }
        } else if constexpr (S::RAGGED && S::LANES * S::BUNDLE <= 4) {
            if (is_regular(chunk)) {
                const T* start = first + offset.of_point(chunk.at);
                FOR_EACH_POINT(S)
                tile.set(lane, b, start[lane * offset.lane_stride() + b * offset.bundle_stride()]);
                return tile;
            }
        }
        // This fallback is omitted where it cannot be reached, since even dead code takes time to
        // compile.
        if constexpr (PATTERN == SCATTERED || S::RAGGED || !(FACTS & ALIGNED)) {
            FOR_EACH_POINT(S) tile.set(lane, b, first[offset.of(chunk, lane, b)]);
        }
        return tile;
    }

    DEVICE void prefetch(const Chunk<S>& chunk) const {
        if constexpr (PATTERN != SCATTERED)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(run(chunk, 0)));
    }

    // A result has stride 0 only along reduced axes, and each of its elements is stored once.
    DEVICE void store(const Chunk<S>& chunk, const Tile& tile) const {
        constexpr bool ONE_LANE = S::ALONG_REDUCED && FACTS & SAME_LANES,
                       ONE_RUN = FACTS & SAME_BUNDLE;
        if constexpr (PATTERN != SCATTERED) {
            if (!S::RAGGED || is_regular(chunk)) {
                // In a long stretch, elements of a word or more are stored just as quickly one by
                // one.
                constexpr bool TOGETHER = S::TILED || sizeof(T) < 4;
                UNROLLED(int i = 0; i < (ONE_RUN ? 1 : RUNS); i++)
                tile.runs[i].template store<FACTS & ALIGNED, TOGETHER>(run(chunk, i));
                return;
            }
        }
        if constexpr (PATTERN == SCATTERED || S::RAGGED) {
            FOR_EACH_POINT(S) {
                bool exists = (ONE_LANE ? lane == 0 : lane < chunk.lanes) &&
                              (ONE_RUN ? b == 0 : b < chunk.bundle);
                if (exists) first[offset.of(chunk, lane, b)] = tile.get(lane, b);
            }
        }
    }
};

// An array that is not in memory: each element is its own offset.
template <class S, int FACTS>
struct Indices {
    // Written so that the compiler sees which bits the lanes share, and computes whatever depends
    // only on those bits once. Lanes past the end keep counting.
    struct Aligned {
        typename S::Index first;
        DEVICE i64 get(int lane, int) const { return (i64(first) & -S::LANES) | lane; }
    };
    typedef
        typename Choose<bool(FACTS& ALIGNED), Aligned, cuda_array::Tile<S, i64, SCATTERED>>::Type
            Tile;
    i64 unused_address;
    Strides<S, FACTS> offset;

    DEVICE Tile load(const Chunk<S>& chunk) const {
        Tile tile;
        if constexpr (FACTS & ALIGNED) {
            tile.first = offset.of_point(chunk.at);
        } else {
            FOR_EACH_POINT(S) tile.set(lane, b, offset.of(chunk, lane, b));
        }
        return tile;
    }
};

// A whole 1-D array, for a function to look things up in.
template <class T>
struct Table {
    const T* first;
    i64 length, stride;

    DEVICE auto operator[](i64 index) const { return widen(first[index * stride]); }
};

// A whole contiguous array, for a kernel to write anywhere in.
template <class T>
struct Target {
    T* first;
    i64 length;
};

// Where a kernel reports a value that fails a check.
struct Check {
    // Null if the values are known to pass.
    Report* report;

    // Of several invalid values, the one with the highest bits is kept.
    template <class T, class Reported>
    DEVICE T operator()(bool exists, T value, bool is_valid, Reported reported) const {
        if (exists && !is_valid && report) {
            const u64 bits = from_bits<u64>(reported);
            report->raise();
            if (*(volatile u64*)report->words < bits) atomicMax(report->words, bits);
        }
        return value;
    }
};

// The site at which a Rust function would have panicked, numbered from 1, and the numbers for the
// message.
struct Failure {
    u32 place;
    u64 first, second;
};

// Where a kernel reports the first failure of a call.
struct Failures {
    // In a graph, only the report's first word exists. It is the failure flag, which all kernels
    // share.
    Report* report;
    // Null outside a graph. `Stream::alarm` describes the layout.
    volatile u64* alarm;

    DEVICE bool is_clear() const { return !*(volatile u64*)&report->is_raised; }

    DEVICE bool passes(const Failure& failure) const {
        if (failure.place == 0) return true;
        if (is_clear() && !atomicCAS((u64*)&report->is_raised, 0, failure.place)) describe(failure);
        // A thread that receives this thread's made-up result must also see the failure.
        __threadfence();
        return false;
    }

    DEVICE void describe(const Failure& failure) const {
        if (!alarm) {
            report->words[0] = failure.first, report->words[1] = failure.second, *report->flag = 1;
        } else if (!alarm[0]) {
            alarm[1] = failure.first, alarm[2] = failure.second;
            __threadfence_system();
            alarm[0] = failure.place;
        }
    }
};

// Whether no earlier kernel of a graph has failed.
struct Gate {
    // Null if no earlier kernel can fail.
    const volatile u64* flag;

    DEVICE bool is_open() const { return !flag || !*flag; }
};

template <class T>
struct alignas(8) Scalar {
    T value;
};

}  // namespace cuda_array
