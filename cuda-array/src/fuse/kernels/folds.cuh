// An element-wise kernel whose inputs are transposed along short or misaligned axes.
//
// The axes are *folded* into a matrix: the last S::WIDE_AXES number its columns, in the result's
// order, and the others its rows, in the input's order. A block takes one tile of that matrix. The
// types here stand in for those of the same names in `space.cuh`, `operands.cuh` and `walker.cuh`.
#pragma once
#include "cuda_array/operands.cuh"

namespace cuda_array::folded {

// A thread has S::BUNDLE points of one column of its block's tile.
template <class S>
struct Chunk {
    typedef typename S::Index Index;
    static constexpr int WIDTH = S::TILE_WIDTH, APART = S::THREADS / WIDTH;
    static constexpr int HEIGHT = APART * S::BUNDLE;

    const Space<S>& space;
    Index rows = space.bundle_axis_size, columns = space.lane_axis_size;
    u32 tiles_across = (columns + WIDTH - 1) / WIDTH;
    Index top = Index(blockIdx.x / tiles_across) * HEIGHT;
    Index left = Index(blockIdx.x % tiles_across) * WIDTH;

    DEVICE static int row(int b) { return threadIdx.x / WIDTH + b * APART; }
    DEVICE static int column() { return threadIdx.x % WIDTH; }

    DEVICE bool has(int, int b) const { return top + row(b) < rows && left + column() < columns; }

    // The offset of a point of the tile. One that does not exist gets the offset of one that does.
    DEVICE Index offset(const Strides<S, 0>& strides, int row, int column) const {
        constexpr int FIRST_WIDE = S::RANK - S::WIDE_AXES;
        Index at[S::RANK];
        space.template locate<0, FIRST_WIDE - 1>(min(top + row, rows - 1), at);
        space.template locate<FIRST_WIDE, S::RANK - 1>(min(left + column, columns - 1), at);
        return strides.of_point(at);
    }
};

// Transposes the tile, one word for each point. Threads give the words that they loaded down its
// columns, and get those of their own chunks. The whole block calls it.
template <class S>
DEVICE void turn(u32 (&words)[S::BUNDLE]) {
    typedef Chunk<S> Chunk;
    // The padding spreads a warp's points over the banks in both directions.
    constexpr int HEIGHT = Chunk::HEIGHT, PITCH = HEIGHT + (31 + Chunk::WIDTH) / Chunk::WIDTH;
    __shared__ u32 tile[Chunk::WIDTH * PITCH];
    UNROLLED(int b = 0; b < S::BUNDLE; b++) {
        const u32 point = threadIdx.x + b * S::THREADS;
        tile[point / HEIGHT * PITCH + point % HEIGHT] = words[b];
    }
    __syncthreads();
    UNROLLED(int b = 0; b < S::BUNDLE; b++)
    words[b] = tile[Chunk::column() * PITCH + Chunk::row(b)];
    __syncthreads();
}

// PATTERN is ACROSS for an input that is contiguous down the columns.
template <class S, class T, Pattern PATTERN, int>
struct Operand {
    typedef cuda_array::Tile<S, T, SCATTERED> Tile;
    T* first;
    Strides<S, 0> strides;

    DEVICE Tile load(const Chunk<S>& chunk) const {
        Tile tile;
        UNROLLED(int b = 0; b < S::BUNDLE; b++) {
            const u32 point = threadIdx.x + b * S::THREADS;
            const int row = PATTERN == ACROSS ? point % chunk.HEIGHT : chunk.row(b);
            const int column = PATTERN == ACROSS ? point / chunk.HEIGHT : chunk.column();
            tile.set(0, b, first[chunk.offset(strides, row, column)]);
        }
        if constexpr (PATTERN == ACROSS) {
            UNROLLED(int word = 0; word < Run<T, 1>::WORDS; word++) {
                u32 words[S::BUNDLE];
                UNROLLED(int b = 0; b < S::BUNDLE; b++) words[b] = tile.runs[b].words[word];
                turn<S>(words);
                UNROLLED(int b = 0; b < S::BUNDLE; b++) tile.runs[b].words[word] = words[b];
            }
        }
        return tile;
    }

    DEVICE void store(const Chunk<S>& chunk, const Tile& tile) const {
        UNROLLED(int b = 0; b < S::BUNDLE; b++) {
            T* const element = first + chunk.offset(strides, chunk.row(b), chunk.column());
            if (chunk.has(0, b)) *element = tile.get(0, b);
        }
    }
};

template <class S, int>
struct Indices {
    typedef cuda_array::Tile<S, i64, SCATTERED> Tile;
    i64 unused_address;
    Strides<S, 0> strides;

    DEVICE Tile load(const Chunk<S>& chunk) const {
        Tile tile;
        UNROLLED(int b = 0; b < S::BUNDLE; b++)
        tile.set(0, b, chunk.offset(strides, chunk.row(b), chunk.column()));
        return tile;
    }
};

template <class S>
struct Walker {
    static constexpr int RESULTS = 1;
    const Space<S>& space;

    DEVICE Walker(const Space<S>& space, u32) : space(space) {}

    DEVICE Chunk<S> start() const { return {space}; }
    // Every thread must reach the barriers in `turn`.
    DEVICE bool is_spare() const { return false; }
    DEVICE bool has_result(int) const { return start().has(0, 0); }
    DEVICE bool knows_row(int, bool) const { return has_result(0); }

    template <class Load, class Use>
    DEVICE void for_each(Load load, Use use) const {
        const Chunk<S> chunk = start();
        use(chunk, load(chunk), 0);
    }
};

}  // namespace cuda_array::folded
