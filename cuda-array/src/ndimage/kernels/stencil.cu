// The two kernels behind every filter: each output is an operation on a window of the input.
//
// A block makes a tile of the output's two innermost axes, x and y. It stages the input under the
// tile's windows in shared memory, with the boundary resolved, as one plane for each position of
// the window along the outer axes. Each thread then makes a patch of outputs in registers.
// `stencil` has wide tiles of a size that is known at compile time. `fitted_stencil` takes the size
// as an argument, for an image that would leave wide tiles mostly empty, or has too few of them.
//
// An operation reads its taps through `window.at(plane, row, column)`, which gives that tap for
// every output of the patch. Loops over taps are unrolled, completely if the window's size is known
// at compile time. The compiler then loads each staged element once for all taps that share it.
#include "cuda_array/boundary.cuh"
#include "cuda_array/operations.cuh"

namespace cuda_array::ndimage {

constexpr int WARPS = 8;

struct StencilAxis {
    // The window takes `window` elements, of which `before` precede the output's own.
    i64 size, stride, output_stride;
    int window, before, mode, tiles;
};

// x, y, and then the outer axes from the inside out.
struct StencilAxes {
    StencilAxis at[MAX_RANK];
};

// The sizes of a window, at compile time.
template <int PLANES, int HEIGHT, int WIDTH>
struct Fixed {
    static constexpr bool IS_FIXED = true, IS_STAGED = true;
    static constexpr int planes = PLANES, height = HEIGHT, width = WIDTH;
    DEVICE Fixed(int, int, int) {}
};

// The sizes of a window at run time. One that is not staged is read from global memory. A COLUMN
// has width 1, and its taps are taken in runs along y.
template <bool STAGED, bool COLUMN = false>
struct Variable {
    static constexpr bool IS_FIXED = false, IS_STAGED = STAGED, IS_COLUMN = COLUMN;
    int planes, height, width;
    DEVICE Variable(int planes, int height, int width)
        : planes(planes), height(height), width(width) {}
};

// A block has ACROSS warps side by side, and each thread makes ROWS x COLUMNS outputs. Registers
// are limited so that a multiprocessor holds RESIDENT blocks, and some can load while others
// compute.
template <int ACROSS, int PATCH_ROWS, int PATCH_COLUMNS, int BLOCKS>
struct Tiling {
    static constexpr int RESIDENT = BLOCKS;
    static constexpr int ROWS = PATCH_ROWS, COLUMNS = PATCH_COLUMNS;
    static constexpr int LANES = 32 * ACROSS, DOWN = WARPS / ACROSS;
    static constexpr int WIDTH = LANES * COLUMNS, HEIGHT = DOWN * ROWS;

    DEVICE static int width() { return WIDTH; }
    DEVICE static int height() { return HEIGHT; }
    DEVICE static int across() { return threadIdx.x % LANES; }
    DEVICE static int down() { return threadIdx.x / LANES % DOWN; }
    DEVICE static int deep() { return 0; }
};

// A number for each of x, y and the first outer axis, z.
struct Triple {
    u32 x, y, z;
};

// A tile of `threads` patches. It may be several planes deep if the window spans no axis beyond z.
// Neighbouring planes then share what is staged.
template <int PATCH_ROWS, int PATCH_COLUMNS, int BLOCKS>
struct Fitted {
    static constexpr int RESIDENT = BLOCKS, ROWS = PATCH_ROWS, COLUMNS = PATCH_COLUMNS;
    Triple threads, own;

    DEVICE explicit Fitted(Triple threads) : threads(threads) {
        const u32 row = threadIdx.x / threads.x;
        own = {threadIdx.x % threads.x, row % threads.y, row / threads.y};
    }

    DEVICE int width() const { return threads.x * COLUMNS; }
    DEVICE int height() const { return threads.y * ROWS; }
    DEVICE int across() const { return own.x; }
    DEVICE int down() const { return own.y; }
    // The threads that are left over repeat the last plane, since operations need whole warps.
    DEVICE int deep() const { return min(own.z, threads.z - 1); }
    DEVICE bool is_left_over() const { return own.z >= threads.z; }
};

// A vector that one instruction loads or stores.
template <class T, int N>
struct alignas(N * sizeof(T)) Pack {
    T at[N];
};

// The input, as one block sees it.
template <class Operation, int RANK>
struct Source {
    typedef typename Operation::Element Element;
    typedef typename Operation::Staged Staged;

    const Element* input;
    const StencilAxes& axes;
    Staged constant;
    // The indices of the tile's first output.
    i64 corner[RANK];

    // An element's offset, summed over some of the axes. The offset stays valid to load even if the
    // element is outside the image.
    struct Place {
        i64 offset;
        bool is_outside;

        DEVICE Place operator+(Place other) const {
            return {offset + other.offset, bool(is_outside | other.is_outside)};
        }
    };

    // The place `step` elements along `axis` from the start of the first output's window.
    DEVICE Place along(int axis, int step) const {
        const StencilAxis& a = axes.at[axis];
        i64 index = fold(corner[axis] - a.before + step, a.size, a.mode);
        return {index < 0 ? 0 : index * a.stride, index < 0};
    }

    // Whether `count` steps along the axis stay inside it.
    DEVICE bool holds(int axis, int count) const {
        i64 first = corner[axis] - axes.at[axis].before;
        return first >= 0 && first + count <= axes.at[axis].size;
    }

    // Moves to this block's tile, and gives the offset of the tile's first output.
    DEVICE i64 find_tile(Triple tile) {
        u32 rest = blockIdx.x;
        i64 offset = 0;
        UNROLLED(int axis = 0; axis < RANK; axis++) {
            const u32 step = axis == 0 ? tile.x : axis == 1 ? tile.y : axis == 2 ? tile.z : 1;
            const u32 tiles = axes.at[axis].tiles;
            corner[axis] = i64(axis == RANK - 1 ? rest : rest % tiles) * step;
            rest /= tiles;
            offset += corner[axis] * axes.at[axis].output_stride;
        }
        return offset;
    }

    DEVICE u32 planes() const {
        u32 planes = 1;
        UNROLLED(int axis = 2; axis < RANK; axis++) planes *= axes.at[axis].window;
        return planes;
    }

    // One of the planes under a tile that is `depth` outputs deep.
    DEVICE Place plane(u32 number, u32 depth = 1) const {
        Place place = {0, false};
        UNROLLED(int axis = 2; axis < RANK; axis++) {
            u32 window = axes.at[axis].window + (axis == 2 ? depth - 1 : 0);
            place = place + along(axis, axis == RANK - 1 ? number : number % window);
            number /= window;
        }
        return place;
    }

    DEVICE Element load(Place place) const { return input[place.offset]; }

    DEVICE Staged resolve(Element loaded, bool is_outside) const {
        return is_outside ? constant : Operation::stage(loaded);
    }
};

// Windows over a tile in shared memory.
template <class Staged, class Tile, class Sizes>
struct StagedWindow : Sizes {
    static constexpr int COLUMNS = Tile::COLUMNS, OUTPUTS = Tile::ROWS * COLUMNS;
    Tile tiling;
    Staged* tile;

    DEVICE int rows() const { return tiling.height() + this->height - 1; }
    DEVICE int columns() const { return tiling.width() + this->width - 1; }
    DEVICE int pitch() const { return (columns() + COLUMNS - 1) / COLUMNS * COLUMNS; }

    // How many rows and columns a thread loads before it stores any, to keep many loads in flight.
    static constexpr int batch_columns() {
        if constexpr (Sizes::IS_FIXED)
            return (Tile::WIDTH + Sizes::width - 2) / Tile::LANES + 1;
        else
            return COLUMNS + 1;
    }
    static constexpr int batch_rows() {
        int rows = Tile::ROWS;
        if constexpr (Sizes::IS_FIXED) rows = (Tile::HEIGHT + Sizes::height - 2) / Tile::DOWN + 1;
        int batches = (rows * batch_columns() - 1) / (sizeof(Staged) > 4 ? 24 : 32) + 1;
        return (rows + batches - 1) / batches;
    }

    // An INTERIOR tile needs no boundary in x or y, and its rows are contiguous.
    template <bool INTERIOR, class Source>
    DEVICE void stage(const Source& source) const {
        typedef typename Source::Place Place;
        constexpr int WIDE = batch_columns(), TALL = batch_rows();
        auto along = [&](int axis, int step, int count) {
            const StencilAxis& a = source.axes.at[axis];
            i64 index = source.corner[axis] - a.before + step;
            return INTERIOR ? Place{axis ? index * a.stride : index, false}
                            : source.along(axis, min(step, count - 1));
        };
        for (int left = 0; left < columns(); left += WIDE * Tile::LANES) {
            auto column = [&](int i) { return left + i * Tile::LANES + Tile::across(); };
            Place xs[WIDE];
            UNROLLED(int i = 0; i < WIDE; i++) {
                xs[i] = INTERIOR && i ? xs[0] + Place{i * Tile::LANES, false}
                                      : along(0, column(i), columns());
            }
            for (int plane = 0; plane < this->planes; plane++) {
                Place start = source.plane(plane);
                for (int top = 0; top < rows(); top += TALL * Tile::DOWN) {
                    auto row = [&](int j) { return top + j * Tile::DOWN + Tile::down(); };
                    auto exists = [&](int j, int i) {
                        return row(j) < rows() && column(i) < columns();
                    };
                    Place ys[TALL];
                    typename Source::Element loaded[TALL][WIDE];
                    UNROLLED(int j = 0; j < TALL; j++) ys[j] = start + along(1, row(j), rows());
                    UNROLLED(int j = 0; j < TALL; j++) {
                        UNROLLED(int i = 0; i < WIDE; i++) {
                            loaded[j][i] = {};
                            if (exists(j, i)) loaded[j][i] = source.load(ys[j] + xs[i]);
                        }
                    }
                    UNROLLED(int j = 0; j < TALL; j++) {
                        UNROLLED(int i = 0; i < WIDE; i++) {
                            Staged value = source.resolve(loaded[j][i], (ys[j] + xs[i]).is_outside);
                            if (exists(j, i))
                                tile[(plane * rows() + row(j)) * pitch() + column(i)] = value;
                        }
                    }
                }
            }
        }
    }

    // Stages a `Fitted` tile. Much of such a tile lies past the image's edges, so the boundary is
    // resolved once for each line and column. The lines' offsets are kept in shared memory, after
    // the tile, and each thread then copies a part of one column.
    template <class Source>
    DEVICE void stage_fitted(const Source& source) const {
        constexpr int THREADS = 32 * WARPS, BATCH = 8;
        // The high word of the offset of a line outside the image. Offsets are in bytes.
        constexpr int FAR = 1 << 30;
        typedef typename Source::Element Element;
        auto offset_of = [](auto place) { return place.offset * i64(sizeof(Element)); };
        const u32 depth = tiling.threads.z, lines = (this->planes + depth - 1) * rows();
        i64* const starts = (i64*)tile + (lines * pitch() * sizeof(Staged) + 7) / 8;
#pragma unroll 1
        for (u32 line = threadIdx.x; line < lines; line += THREADS) {
            const auto place = source.plane(line / rows(), depth) + source.along(1, line % rows());
            starts[line] = place.is_outside ? i64(FAR) << 32 : offset_of(place);
        }
        __syncthreads();
        const u32 lanes = min(columns(), THREADS), down = THREADS / lanes;
        const u32 first_line = threadIdx.x / lanes;
        if (first_line >= down) return;
#pragma unroll 1
        for (u32 column = threadIdx.x % lanes; column < columns(); column += THREADS) {
            const auto shift = source.along(0, column);
            const char* const input = (const char*)source.input + offset_of(shift);
#pragma unroll 1
            for (u32 top = first_line; top < lines; top += BATCH * down) {
                Element loaded[BATCH] = {};
                bool is_outside[BATCH];
                UNROLLED(int j = 0; j < BATCH; j++) {
                    const i64 start = starts[min(top + j * down, lines - 1)];
                    is_outside[j] = shift.is_outside | (int(start >> 32) == FAR);
                    if (!is_outside[j]) loaded[j] = *(const Element*)(input + start);
                }
                Staged* to = tile + top * pitch() + column;
                UNROLLED(int j = 0; j < BATCH; j++) {
                    if (top + j * down < lines) *to = source.resolve(loaded[j], is_outside[j]);
                    to += down * pitch();
                }
            }
        }
    }

    // The window that starts at this tap. The column is a multiple of COLUMNS.
    DEVICE StagedWindow from(int plane, int row, int column) const {
        return {*this, tiling, tile + (plane * rows() + row) * pitch() + column};
    }

    // Where a row of the window of this thread's first output starts.
    DEVICE const Staged* start(int plane, int row) const {
        const int line = tiling.deep() * rows() + tiling.down() * Tile::ROWS;
        const Staged* own = tile + line * pitch() + tiling.across() * COLUMNS;
        return own + (plane * rows() + row) * pitch();
    }

    // The column must be known at compile time, here and in `at`.
    DEVICE Staged element(int plane, int row, int column) const {
        auto pack = ((const Pack<Staged, COLUMNS>*)start(plane, row))[column / COLUMNS];
        return pack.at[column % COLUMNS];
    }

    DEVICE Values<Staged, OUTPUTS> at(int plane, int row, int column) const {
        Values<Staged, OUTPUTS> values;
        const int shift = column % COLUMNS;
        UNROLLED(int j = 0; j < Tile::ROWS; j++) {
            auto packs = (const Pack<Staged, COLUMNS>*)start(plane, row + j) + column / COLUMNS;
            const Pack<Staged, COLUMNS> first = packs[0], second = packs[shift > 0];
            UNROLLED(int i = shift; i < shift + COLUMNS; i++) {
                values[j * COLUMNS + i - shift] =
                    i < COLUMNS ? first.at[i] : second.at[i - COLUMNS];
            }
        }
        return values;
    }

    // Any tap of a window that lies along x or y. IS_KNOWN says that `tap` is a compile-time
    // constant.
    template <bool IS_KNOWN = Sizes::IS_FIXED>
    DEVICE Values<Staged, OUTPUTS> along(int tap) const {
        if (this->width == 1) return at(0, tap, 0);
        if constexpr (IS_KNOWN) return at(0, 0, tap);
        Values<Staged, OUTPUTS> values;
        UNROLLED(int i = 0; i < OUTPUTS; i++) values[i] = start(0, i / COLUMNS)[tap + i % COLUMNS];
        return values;
    }
};

// A window that is too large to stage. A thread has one output.
template <class Source, class Tile>
struct DirectWindow : Variable<false> {
    static constexpr int OUTPUTS = 1;
    const Source& source;

    DEVICE Values<typename Source::Staged, 1> at(int plane, int row, int column) const {
        auto place = source.plane(plane) + source.along(1, Tile::down() + row) +
                     source.along(0, Tile::across() + column);
        return {source.resolve(source.load(place), place.is_outside)};
    }

    template <bool = false>
    DEVICE auto along(int tap) const {
        return at(0, width == 1 ? tap : 0, width == 1 ? 0 : tap);
    }
};

// Stores a warp's outputs in one row, of which the first `room` exist.
template <int COLUMNS, class T>
DEVICE void store_row(T* row, i64 room, Pack<T, COLUMNS> outputs) {
    int lane = threadIdx.x % 32;
    if constexpr (COLUMNS > 1) {
        if (room >= 32 * COLUMNS && size_t(row) % sizeof outputs == 0) {
            ((Pack<T, COLUMNS>*)row)[lane] = outputs;
            return;
        }
        // The lanes trade outputs, so that single stores are coalesced.
        __shared__ Pack<T, COLUMNS> traded[WARPS][32];
        traded[threadIdx.x / 32][lane] = outputs;
        __syncwarp();
        UNROLLED(int i = 0; i < COLUMNS; i++) {
            outputs.at[i] = ((const T*)traded[threadIdx.x / 32])[32 * i + lane];
        }
        __syncwarp();
    }
    UNROLLED(int i = 0; i < COLUMNS; i++) {
        if (32 * i + lane < room) row[32 * i + lane] = outputs.at[i];
    }
}

template <class Operation, int RANK, class Tile, class Sizes>
__global__ void __launch_bounds__(32 * WARPS, Tile::RESIDENT)
    stencil(const typename Operation::Element* __restrict__ input,
            typename Operation::Element* __restrict__ output, const StencilAxes axes,
            const void* __restrict__ table, f64 constant, const Choice choice) {
    typedef typename Operation::Element Element;
    typedef typename Operation::Staged Staged;
    const StencilAxis &x = axes.at[0], &y = axes.at[1];

    Source<Operation, RANK> source = {input, axes, Operation::constant(constant)};
    output += source.find_tile({Tile::WIDTH, Tile::HEIGHT, 1});
    Sizes sizes(source.planes(), y.window, x.window);
    int top = Tile::down() * Tile::ROWS, left = Tile::across() / 32 * 32 * Tile::COLUMNS;
    i64 rows = y.size - source.corner[1] - top, room = x.size - source.corner[0] - left;

    auto compute = [&](const auto& window) {
        if (rows <= 0 || room <= 0) return;
        auto outputs = Operation::apply(window, table, choice);
        UNROLLED(int j = 0; j < Tile::ROWS; j++) {
            Pack<Element, Tile::COLUMNS> pack;
            UNROLLED(int i = 0; i < Tile::COLUMNS; i++) pack.at[i] = outputs[j * Tile::COLUMNS + i];
            Element* row = output + (top + j) * y.output_stride + left;
            if (j < rows) store_row(row, room, pack);
        }
    };
    if constexpr (Sizes::IS_STAGED) {
        extern __shared__ uint4 shared[];
        StagedWindow<Staged, Tile, Sizes> window = {sizes, {}, (Staged*)shared};
        if (x.stride == 1 && source.holds(0, window.columns()) && source.holds(1, window.rows()))
            window.template stage<true>(source);
        else
            window.template stage<false>(source);
        __syncthreads();
        compute(window);
    } else {
        compute(DirectWindow<Source<Operation, RANK>, Tile>{sizes, source});
    }
}

template <class Operation, int RANK, class Tile, class Sizes>
__global__ void __launch_bounds__(32 * WARPS, Tile::RESIDENT)
    fitted_stencil(const typename Operation::Element* __restrict__ input,
                   typename Operation::Element* __restrict__ output, const StencilAxes axes,
                   const void* __restrict__ table, f64 constant, const Choice choice,
                   const Triple threads) {
    typedef typename Operation::Staged Staged;
    typedef Pack<typename Operation::Element, Tile::COLUMNS> Outputs;
    const StencilAxis &x = axes.at[0], &y = axes.at[1], &z = axes.at[2];
    extern __shared__ uint4 shared[];

    const Tile tiling(threads);
    Source<Operation, RANK> source = {input, axes, Operation::constant(constant)};
    output += source.find_tile({u32(tiling.width()), u32(tiling.height()), threads.z});
    const Sizes sizes(source.planes(), y.window, x.window);
    const StagedWindow<Staged, Tile, Sizes> window = {sizes, tiling, (Staged*)shared};
    window.stage_fitted(source);
    __syncthreads();

    const int top = tiling.down() * Tile::ROWS, left = tiling.across() * Tile::COLUMNS;
    const i64 rows = y.size - source.corner[1] - top, room = x.size - source.corner[0] - left;
    const bool has_outputs =
        rows > 0 && room > 0 && source.corner[2] + tiling.deep() < z.size && !tiling.is_left_over();
    if (!__any_sync(WHOLE_WARP, has_outputs)) return;
    const auto outputs = Operation::apply(window, table, choice);
    if (!has_outputs) return;
    UNROLLED(int j = 0; j < Tile::ROWS; j++) {
        if (j >= rows) break;
        Outputs pack;
        UNROLLED(int i = 0; i < Tile::COLUMNS; i++) pack.at[i] = outputs[j * Tile::COLUMNS + i];
        auto row = output + tiling.deep() * z.output_stride + (top + j) * y.output_stride + left;
        if (room >= Tile::COLUMNS && size_t(row) % sizeof pack == 0) {
            *(Outputs*)row = pack;
        } else {
            UNROLLED(int i = 0; i < Tile::COLUMNS; i++) if (i < room) row[i] = pack.at[i];
        }
    }
}

}  // namespace cuda_array::ndimage
