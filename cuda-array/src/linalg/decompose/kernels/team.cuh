// The threads that work on one matrix: a single thread, some lanes of a warp, or a block.
//
// A method is written once, against `Team`, and keeps its matrices in the team's workspace. Teams
// that share a warp run in lockstep: what they do together, such as `sync` and `reduce`, must not
// depend on the data, except through `any_in_lockstep`.
#pragma once
#include "cuda_array/numbers.cuh"
#include "cuda_array/report.cuh"
#include "cuda_array/warps.cuh"

namespace cuda_array {

// As `Failure` in teams.rs. The highest is reported, with the first matrix that has it.
enum Failure { UNCONVERGED = 1, INDEFINITE, SINGULAR, BAD_SIDES, BAD_MATRIX, BAD_PIVOT };

// For a team's LANES: a block whose workspace is in shared memory, or in global memory.
constexpr int BLOCK = 0, BLOCK_OFF_CHIP = -1;

// The jobs of a launch. Each is a matrix, or a part of the work on one.
struct Jobs {
    i64 count;
    // The numbers in a team's workspace.
    i64 workspace_len;
    // The workspaces of teams that are off the chip.
    char* workspaces;
    // The worst failure, and how many jobs have been deferred.
    Report* report;
    // The first launch lists here the jobs that it defers, and the careful launch does those.
    i64* deferred;
};

// A matrix in a workspace.
template <class T>
struct Tile {
    T* first;
    int row_step, column_step;

    DEVICE T& operator()(int row, int column) const {
        return first[row * row_step + column * column_step];
    }
    DEVICE Tile transposed() const { return {first, column_step, row_step}; }
};

template <class T>
DEVICE void swap(T& a, T& b) {
    const T displaced = a;
    a = b, b = displaced;
}

// A team's threads in `count` groups of `width` neighbours, which lie in one warp.
struct Groups {
    int index, count, lane, width;

    // Gives each lane the same bits. All of the warp takes part.
    template <class T, class Combine>
    DEVICE T reduce(T x, Combine combine) const {
#pragma unroll 1
        for (int distance = width / 2; distance > 0; distance /= 2)
            x = combine(x, shuffle_xor(x, distance));
        return x;
    }

    template <class T>
    DEVICE T sum(T x) const {
        return reduce(x, [](T a, T b) { return a + b; });
    }
};

// It computes with `Number`s. If SIDE is not 0, all matrices are square and have that side. A
// careful team works in double precision, on the jobs that an ordinary one has deferred.
template <class Computed, int LANES, int SIDE, bool CAREFUL>
struct Team {
    typedef Computed Number;
    typedef RealOf<Number> Real;
    static constexpr bool IS_CAREFUL = CAREFUL, IS_BLOCK = LANES <= BLOCK, IS_ALONE = LANES == 1;
    static constexpr bool IS_OFF_CHIP = LANES == BLOCK_OFF_CHIP;
    // Unrolling pays only for a known side, and else just slows the compiler.
    static constexpr int UNROLL = SIDE > 0 ? SIDE : 1;
    // The columns that an elimination takes at a time. A careful team is rare, so its code is kept
    // short.
    static constexpr int PANEL = CAREFUL ? 1 : SIDE > 0 ? SIDE : IS_BLOCK ? 8 : 4;

    const Jobs& jobs;
    const int rank, size;
    i64 job;
    // A team past the last job repeats that one, to stay in lockstep.
    bool is_spare;
    Number* unused;

    // Calls `work` with the team, for each of its jobs.
    template <class Work>
    static DEVICE void for_each_job(const Jobs& jobs, Work work) {
        extern __shared__ __align__(16) char on_chip[];
        const int size = IS_BLOCK ? blockDim.x : LANES, teams = IS_BLOCK ? 1 : 32 / size;
        const int own = IS_BLOCK ? 0 : threadIdx.x / size;
        Number* workspace = IS_OFF_CHIP ? (Number*)jobs.workspaces + blockIdx.x * jobs.workspace_len
                                        : (Number*)on_chip + own * int(jobs.workspace_len);
        for (i64 first = i64(blockIdx.x) * teams; first < jobs.count; first += gridDim.x * teams) {
            const i64 place = min(first + own, jobs.count - 1);
            Team team{jobs,
                      int(IS_BLOCK ? threadIdx.x : threadIdx.x % size),
                      size,
                      CAREFUL ? jobs.deferred[place] : place,
                      first + own > place,
                      workspace};
            work(team);
            IS_BLOCK ? __syncthreads() : __syncwarp();
        }
    }

    // The side of a matrix, as a constant if it is one.
    static DEVICE int side(i64 given) { return SIDE > 0 ? SIDE : given; }

    // Gives `element(row, column)` of the first matrix. A thread that is alone touches other cache
    // lines than its neighbours in each load, so it takes a small matrix in as few loads as it can.
    template <class T>
    static DEVICE auto reader(Matrices<const T> matrix) {
        if constexpr (SIDE > 0 && SIDE * sizeof(T) % 16 == 0) {
            struct alignas(16) Row {
                T at[SIDE];
            } rows[SIDE];
            if (matrix.column_step == 1 &&
                (u64(matrix.first) | matrix.row_step * sizeof(T)) % 16 == 0) {
                UNROLLED(int i = 0; i < SIDE; i++) rows[i] = (const Row&)matrix(i, 0);
            } else {
                UNROLLED(int i = 0; i < SIDE * SIDE; i++)
                rows[i / SIDE].at[i % SIDE] = matrix(i / SIDE, i % SIDE);
            }
            return [=](int i, int j) { return rows[i].at[j]; };
        } else {
            return matrix;
        }
    }

    // A part of the workspace. Each item takes the room of a `Number`.
    template <class Item = Number>
    DEVICE Item* take(int len) {
        unused += len;
        return (Item*)(unused - len);
    }

    // Row-major. The pitch is odd, so that a column too is spread over all banks.
    DEVICE Tile<Number> take_tile(int rows, int columns) {
        return {take(rows * (columns | 1)), columns | 1, 1};
    }

    // Column-major, with the pitch that the host has chosen for groups that go down the columns.
    DEVICE Tile<Number> take_columns(int columns, i64 pitch) {
        const int step = SIDE > 0 ? SIDE | 1 : pitch;
        return {take(columns * step), 1, step};
    }

    DEVICE void sync() const {
        if constexpr (IS_BLOCK)
            __syncthreads();
        else if constexpr (!IS_ALONE)
            __syncwarp();
    }

    // Whether `holds` for any thread that this one runs in lockstep with. It is also a `sync`.
    DEVICE bool any_in_lockstep(bool holds) const {
        if constexpr (IS_BLOCK) return __syncthreads_or(holds);
        sync();
        return IS_ALONE ? holds : __any_sync(~0u, holds);
    }

    // Groups that are as narrow as they can be with a lane for each of `len` items.
    DEVICE Groups groups_across(int len) const {
        return groups_of(len <= 1 ? 0 : 32 - __clz(len - 1));
    }

    // Groups that are as wide as they can be with one for each of `len` items.
    DEVICE Groups groups_for(int len) const {
        return groups_of(max(__clz(max(len, 1) - 1) - __clz(size) - 1, 0));
    }

    DEVICE Groups groups_of(int log_width) const {
        if constexpr (IS_ALONE) return {0, 1, 0, 1};
        const int shift = min(log_width, IS_BLOCK ? 5 : 31 - __clz(LANES));
        return {rank >> shift, size >> shift, rank & ((1 << shift) - 1), 1 << shift};
    }

    // Combines a value from each thread, and gives all the result.
    template <class T, class Combine>
    DEVICE T reduce(T x, Combine combine) const {
        x = groups_of(5).reduce(x, combine);
        if constexpr (IS_BLOCK) {
            __shared__ T of_warps[32];
            __syncthreads();
            if (rank % 32 == 0) of_warps[rank / 32] = x;
            __syncthreads();
            x = groups_across(size / 32).reduce(of_warps[rank & (size / 32 - 1)], combine);
        }
        return x;
    }

    DEVICE Real largest(Real x) const {
        return reduce(x, [](Real a, Real b) { return fmax(a, b); });
    }

    // Shares out the numbers from `start` to `end`.
    template <class Visit>
    DEVICE void each(int start, int end, Visit visit) const {
#pragma unroll UNROLL
        for (int i = start + rank; i < end; i += size) visit(i);
    }

    // Shares out the cells of a matrix.
    template <class Visit>
    DEVICE void each_cell(int rows, int columns, Visit visit) const {
        const Groups groups = groups_across(columns);
#pragma unroll UNROLL
        for (int i = groups.index; i < rows; i += groups.count)
#pragma unroll UNROLL
            for (int j = groups.lane; j < columns; j += groups.width) visit(i, j);
    }

    // Sets a block of `tile` to `value(row, column)`. A thread computes several values before it
    // stores one, so that their loads overlap.
    template <class T, class Value>
    DEVICE void fill(Tile<T> tile, int top, int bottom, int left, int right, Value value) const {
        constexpr int BATCH = 4;
        const Groups groups = groups_across(right - left);
        const int step = groups.count;
#pragma unroll UNROLL
        for (int j = left + groups.lane; j < right; j += groups.width) {
            int i = top + groups.index;
#pragma unroll 1
            for (; SIDE == 0 && !CAREFUL && i + (BATCH - 1) * step < bottom; i += BATCH * step) {
                T values[BATCH];
                UNROLLED(int k = 0; k < BATCH; k++) values[k] = value(i + k * step, j);
                UNROLLED(int k = 0; k < BATCH; k++) tile(i + k * step, j) = values[k];
            }
#pragma unroll UNROLL
            for (; i < bottom; i += step) tile(i, j) = value(i, j);
        }
    }

    // Fills `tile` with `element(row, column)`, and gives the largest size that this thread has
    // met. What is not finite fails `matrix`, and is taken as 0.
    template <class Element>
    DEVICE Real load(Tile<Number> tile, int rows, int columns, Failure failure, i64 matrix,
                     Element element) const {
        Real most = 0;
        bool is_bad = false;
        fill(tile, 0, rows, 0, columns, [&](int i, int j) {
            auto x = element(i, j);
            if (!is_finite(x)) is_bad = true, x = 0;
            most = fmax(most, Real(size_of(x)));
            return Number(x);
        });
        if (is_bad) fail(failure, matrix);
        sync();
        return most;
    }

    // Copies `tile` to the first matrix of `to`. All of the warp takes part.
    template <class T>
    DEVICE void store(Matrices<T> to, Tile<Number> tile, int rows, int columns) const {
        if constexpr (IS_ALONE) {
            // Alone, each thread would write a few bytes of a sector. So the warp goes through its
            // 32 matrices together. The numbers are so small that the quotients are exact.
            __syncwarp();
            const int len = rows * columns, own = threadIdx.x;
            const f32 per_len = 1.0f / len, per_columns = 1.0f / columns;
#pragma unroll UNROLL
            for (int round = 0; round < len; round++) {
                const int place = round * 32 + own, owner = (place + 0.5f) * per_len;
                const int cell = place - owner * len, i = (cell + 0.5f) * per_columns;
                const int j = cell - i * columns;
                const Matrices<T> target{shuffle_from(to.first, owner), 0, to.row_step,
                                         to.column_step};
                target(i, j) = narrow<T>((&tile(i, j))[(owner - own) * int(jobs.workspace_len)]);
            }
            __syncwarp();
        } else {
            sync();
            each_cell(rows, columns, [&](int i, int j) { to(i, j) = narrow<T>(tile(i, j)); });
            sync();
        }
    }

    // `detail` has up to 16 bits.
    DEVICE void fail(Failure failure, i64 matrix, int detail = 0) const {
        jobs.report->raise();
        atomicMax(jobs.report->words,
                  u64(failure) << 60 | ((1ull << 44) - 1 - matrix) << 16 | detail);
    }

    // Leaves the job to a careful team if any thread `is_in_doubt`. Gives whether the team may
    // stop, as only a block may: other teams go on, to results that will be overwritten.
    DEVICE bool defer(bool is_in_doubt) const {
        is_in_doubt = IS_BLOCK ? __syncthreads_or(is_in_doubt) : groups_of(5).sum(int(is_in_doubt));
        if (is_in_doubt && rank == 0 && !is_spare) {
            jobs.report->raise();
            jobs.deferred[atomicAdd(jobs.report->words + 1, 1)] = job;
        }
        return IS_BLOCK && is_in_doubt;
    }
};

}  // namespace cuda_array
