// Recursive filters in transposed direct form II, as a parallel scan.
//
// A line is cut into chunks, one for each thread. `run_chunks` first finds the state that each
// chunk would leave if it began at rest. The true final state adds to that the chunk's initial
// state times a power of the filter's transition matrix. So carry.cu can find every chunk's true
// initial state, and `run_chunks` then filters each chunk from there.
#include "cuda_array/cascade.cuh"

namespace cuda_array::signal {

constexpr int WARP = 32, BATCH = 8;

struct Strides {
    i64 outer, along, inner;
};

// The array has the shape [outer, len, inner], and a line has `count` chunks of `size`.
struct Chunks {
    i64 outer, len, inner, count, size;
};

// Moves 32 samples of each of a warp's chunks between an array and the warp's tile. Neighbouring
// threads take neighbours in memory: along a chunk, or else across chunks.
struct Mover {
    struct alignas(16) Chunk {
        i64 first;
        int len, unused;
    };
    const Chunk* chunks;
    i64 stride;
    bool is_across;

    DEVICE Mover(Chunk* chunks, Strides strides, Chunks shape)
        : chunks(chunks),
          stride(strides.along),
          is_across(shape.len < 8 || (shape.inner >= 8 && abs(strides.inner) < abs(stride))) {}

    // Calls `move` for each of BATCH samples, and then `finish`, so that their loads are in flight
    // together.
    template <class T, class Place, class Move, class Finish>
    DEVICE void each(T (*tile)[WARP + 1], Place* array, int done, int left, Move move,
                     Finish finish) const {
        const int lane = threadIdx.x % WARP;
        if (is_across) {
            const Chunk own = chunks[lane];
            Place* place = array + own.first + done * stride;
#pragma unroll 1
            for (int first = 0; first < min(left, WARP); first += BATCH) {
                UNROLLED(int k = 0; k < BATCH; k++, place += stride) {
                    move(k, tile[lane][first + k], place, k < own.len - done - first);
                }
                UNROLLED(int k = 0; k < BATCH; k++) finish(k, tile[lane][first + k]);
            }
        } else {
            Place* const place = array + (done + lane) * stride;
#pragma unroll 1
            for (int first = 0; first < WARP; first += BATCH) {
                UNROLLED(int k = 0; k < BATCH; k++) {
                    const Chunk own = chunks[first + k];
                    move(k, tile[first + k][lane], place + own.first, done + lane < own.len);
                }
                UNROLLED(int k = 0; k < BATCH; k++) finish(k, tile[first + k][lane]);
            }
        }
    }

    template <class T>
    DEVICE void load(T (*tile)[WARP + 1], const T* x, int done, int left) const {
        T loaded[BATCH];
        each(
            tile, x, done, left,
            [&](int k, T&, const T* place, bool exists) { loaded[k] = exists ? *place : T(0); },
            [&](int k, T& staged) { staged = loaded[k]; });
    }

    template <class T>
    DEVICE void store(T (*tile)[WARP + 1], T* y, int done, int left) const {
        each(
            tile, y, done, left,
            [](int, T& staged, T* place, bool exists) {
                if (exists) *place = staged;
            },
            [](int, T&) {});
    }
};

// Without `y`, the kernel writes each chunk's final state to `carried`, whose shape is [lines,
// count, states]. With `y`, which may be `x`, it reads each chunk's initial state from there.
// `initial` and `last` may be null, and have the shape [outer, states, inner].
template <class T, int SECTIONS, int ORDER>
__global__ void __launch_bounds__(THREADS, (SECTIONS * ORDER <= 8 ? 8
                                            : ORDER <= 16         ? 4
                                                                  : 3))
    run_chunks(const T* x, Strides of_x, T* y, Strides of_y, Chunks shape, Cascade filter,
               int states, const f64* initial, f64* last, Wide* carried) {
    __shared__ T tiles[THREADS][WARP + 1];
    __shared__ Mover::Chunk sources[THREADS], targets[THREADS];
    const i64 task = i64(blockIdx.x) * THREADS + threadIdx.x, inner = task % shape.inner;
    const i64 chunk = task / shape.inner % shape.count, outer = task / shape.inner / shape.count;
    const i64 start = chunk * shape.size;
    const int len = outer < shape.outer ? min(shape.len - start, shape.size) : 0;
    auto first_of = [&](Strides s) { return outer * s.outer + start * s.along + inner * s.inner; };
    sources[threadIdx.x] = {first_of(of_x), len};
    targets[threadIdx.x] = {first_of(of_y), len};
    const i64 of_line = outer * states * shape.inner + inner;
    carried += ((outer * shape.inner + inner) * shape.count + chunk) * states;
    last = last && chunk == shape.count - 1 ? last + of_line : nullptr;

    f64 state[SECTIONS * ORDER] = {};
    UNROLLED(int k = 0; k < SECTIONS * ORDER; k++) {
        if (k >= states || len == 0) continue;
        if (chunk == 0 && initial) state[k] = initial[of_line + k * shape.inner];
        if (chunk > 0 && y) state[k] = carried[k].high;
    }

    const int leader = threadIdx.x / WARP * WARP, longest = min(shape.len, shape.size);
    const Mover source(sources + leader, of_x, shape), target(targets + leader, of_y, shape);
    for (int done = 0; done < longest; done += WARP) {
        __syncwarp();
        source.load(tiles + leader, x, done, longest - done);
        __syncwarp();
#pragma unroll 2
        for (int i = 0; i < min(len - done, WARP); i++) {
            f64 value = tiles[threadIdx.x][i];
            UNROLLED(int s = 0; s < SECTIONS; s++) {
                const int own = s * ORDER, terms = s * (ORDER + 1);
                const f64 out = ::fma(filter.b[terms], value, state[own]);
                UNROLLED(int k = 1; k <= ORDER; k++) {
                    const f64 later = k < ORDER ? state[own + k % ORDER] : 0;
                    state[own + k - 1] =
                        ::fma(-filter.a[terms + k], out, ::fma(filter.b[terms + k], value, later));
                }
                value = out;
            }
            if (y) tiles[threadIdx.x][i] = value;
        }
        __syncwarp();
        if (y) target.store(tiles + leader, y, done, longest - done);
    }

    UNROLLED(int k = 0; k < SECTIONS * ORDER; k++) {
        if (k >= states || len == 0) continue;
        if (!y) carried[k] = {state[k], 0};
        if (last) last[k * shape.inner] = state[k];
    }
}

}  // namespace cuda_array::signal
