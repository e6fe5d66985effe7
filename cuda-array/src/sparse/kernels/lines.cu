// Reduces each line (row or column) of a compressed matrix. With a dense factor, that is a product.
//
// Merge-path tiling: lines and entries are counted together and cut into tiles of equal size, so
// that neither long lines nor empty ones unbalance the blocks. A tile boundary near the start of a
// line moves back to that start. Where a boundary does cut a line, the tile before it leaves a
// partial result, its carry, and a second kernel adds up the carries. The result's type R must then
// be wide, since the result holds a partial sum until that kernel has run.
#include "cuda_array/functions.cuh"
#include "cuda_array/warps.cuh"

namespace cuda_array::sparse {

struct Boundary {
    i64 line, entry, cuts;
};

template <class T>
using Wide = decltype(widen(T()));

struct Sum {
    template <class W>
    static DEVICE W start() {
        return W(0);
    }
    template <class W>
    static DEVICE W join(W a, W b) {
        return op::add(a, b);
    }
};

template <bool IS_MAX>
struct Extreme {
    template <class W>
    static DEVICE W start() {
        if constexpr (is_float<W>) {
            return __uint_as_float(IS_MAX ? 0xff800000 : 0x7f800000);
        } else {
            constexpr W HIGHEST = ~0ull >> (64 - 8 * sizeof(W) + is_signed<W>);
            return IS_MAX ? W(~HIGHEST) : HIGHEST;
        }
    }
    template <class W>
    static DEVICE W join(W a, W b) {
        return IS_MAX ? op::maximum(a, b) : op::minimum(a, b);
    }
};

// Reduces over each aligned group of `lanes` threads.
template <class Op, class W>
DEVICE W join_lanes(W value, u32 lanes) {
    for (u32 mask = lanes / 2; mask > 0; mask /= 2)
        value = Op::join(value, shuffle_xor(value, mask));
    return value;
}

// A streaming load, so that data that is read once does not push the factor out of the caches.
template <class T>
DEVICE T read_once(const T* address) {
    if constexpr (!is_complex<T> && sizeof(T) >= 4)
        return __ldcs(address);
    else
        return *address;
}

template <class P>
__global__ void find_boundaries(const P* pointers, i64 lines, i64 step, i64 slack, i64 count,
                                i64* boundaries) {
    i64 own = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (own >= count) return;
    i64 place = min(own * step, lines + i64(pointers[lines])), low = 0, high = lines;
    while (low < high) {
        i64 middle = high - (high - low) / 2;
        if (pointers[middle] + middle <= place)
            low = middle;
        else
            high = middle - 1;
    }
    i64 start = pointers[low];
    bool cuts = place - low - start > slack;
    ((Boundary*)boundaries)[own] = {low, cuts ? place - low : start, cuts};
}

// A block for each tile multiplies each value by its line's element of `factor`.
template <class T, class P, int THREADS, int EACH>
__global__ void __launch_bounds__(THREADS)
    scale_lines(const i64* __restrict__ boundaries, const P* __restrict__ pointers,
                const T* __restrict__ values, const T* __restrict__ factor,
                T* __restrict__ scaled) {
    const Boundary from = ((const Boundary*)boundaries)[blockIdx.x];
    const Boundary to = ((const Boundary*)boundaries)[blockIdx.x + 1ull];
    const u32 count = to.entry - from.entry, lines = to.line - from.line + to.cuts;
    if (count == 0) return;
    pointers += from.line, factor += from.line, values += from.entry, scaled += from.entry;
    T value[EACH];
    u32 line[EACH] = {};
    auto place = [&](u32 i) { return min(threadIdx.x + i * THREADS, count - 1); };
    UNROLLED(u32 i = 0; i < EACH; i++) value[i] = read_once(values + place(i));
    // A binary search for the last line that starts at or before each entry.
    for (u32 step = 1 << (31 - __clz(lines)); step > 0; step /= 2) {
        UNROLLED(u32 i = 0; i < EACH; i++) {
            const u32 probe = min(line[i] + step, lines - 1);
            if (pointers[probe] <= P(from.entry) + P(place(i))) line[i] = probe;
        }
    }
    UNROLLED(u32 i = 0; i < EACH; i++) {
        if (threadIdx.x + i * THREADS < count)
            scaled[place(i)] = op::multiply(value[i], factor[line[i]]);
    }
}

// A block for each tile and column of the result. The block loads its terms with coalesced reads,
// and then divides its threads evenly among the lines. An entry's term is its value, or its index's
// element of the factor, or the product of the two. The blocks of a tile are neighbours, so that
// they find each other's entries and rows of the factor in the cache.
template <class Op, class T, class R, class P, class I, bool HAS_VALUES, bool HAS_FACTOR,
          int THREADS, int EACH>
__global__ void __launch_bounds__(THREADS)
    reduce_lines(const i64* __restrict__ boundaries, const P* __restrict__ pointers,
                 const I* __restrict__ indices, const T* __restrict__ values,
                 const T* __restrict__ factor, i64 width, R* result, void* carries) {
    typedef Wide<T> W;
    // Padding after each row of banks avoids bank conflicts where line lengths are even.
    constexpr u32 BANKS = sizeof(W) < 4 ? 32 : 128 / sizeof(W);
    __shared__ W terms[THREADS * EACH + THREADS * EACH / BANKS];
    auto term = [&](u32 at) -> W& { return terms[at + at / BANKS]; };

    const u32 tile = width == 1 ? blockIdx.x : blockIdx.x / u32(width),
              column = blockIdx.x - tile * u32(width);
    const Boundary from = ((const Boundary*)boundaries)[tile];
    const Boundary to = ((const Boundary*)boundaries)[tile + 1ull];
    const u32 count = to.entry - from.entry, whole = to.line - from.line, lines = whole + to.cuts;
    const u32 shift = min(31 - __clz(THREADS / lines | 1), 5), lanes = 1 << shift;
    const u32 lane = threadIdx.x & (lanes - 1);
    pointers += from.line, indices += from.entry, values += from.entry, factor += column;

    u32 line = threadIdx.x >> shift, begin, end;
    auto find_line = [&] {
        begin = end = 0;
        if (line >= lines) return;
        begin = max(pointers[line], P(from.entry)) - P(from.entry);
        end = min(pointers[line + 1], P(to.entry)) - P(from.entry);
    };
    find_line();
    if (count > 0) {
        // Threads past the end load the last entry again, so there are no branches between the
        // loads.
        I index[EACH];
        W value[EACH];
        UNROLLED(u32 i = 0; i < EACH; i++) {
            u32 at = min(threadIdx.x + i * THREADS, count - 1);
            if constexpr (HAS_FACTOR) index[i] = read_once(indices + at);
            if constexpr (HAS_VALUES) value[i] = widen(read_once(values + at));
        }
        UNROLLED(u32 i = 0; i < EACH; i++) {
            if constexpr (HAS_FACTOR) {
                const W other = widen(factor[index[i] * width]);
                value[i] = HAS_VALUES ? op::multiply(value[i], other) : other;
            }
            term(threadIdx.x + i * THREADS) = value[i];
        }
    }
    __syncthreads();

    auto fold = [&](u32 first, u32 last, u32 step) {
        W total = Op::template start<W>();
        for (u32 at = first; at < last; at += step) total = Op::join(total, term(at));
        return join_lanes<Op>(total, step);
    };
    for (u32 done = 0; done < lines; done += THREADS) {
        if (done > 0) line += THREADS, find_line();
        const bool is_long = end - begin > 32 * lanes;
        W total = fold(begin + lane, is_long ? 0 : end, lanes);
        // The whole warp takes each line that is far longer than its neighbours.
        for (u32 left = __ballot_sync(~0u, is_long && lane == 0); left; left &= left - 1) {
            u32 owner = __ffs(left) - 1, own = threadIdx.x % 32;
            W theirs = fold(shuffle_from(begin, owner) + own, shuffle_from(end, owner), 32);
            if (own == owner) total = theirs;
        }
        if (lane == 0 && line < whole)
            result[(from.line + line) * width + column] = narrow<R>(total);
        else if (lane == 0 && line < lines)
            ((W*)carries)[blockIdx.x] = total;
    }
}

// The product with a wide matrix: gridDim.z blocks share the lines of each tile, and their threads
// lie along the factor's rows.
template <class T, class R, class P, class I>
__global__ void multiply_wide(const i64* __restrict__ boundaries, const P* __restrict__ pointers,
                              const I* __restrict__ indices, const T* __restrict__ values,
                              const T* __restrict__ factor, i64 width, R* result, void* carries) {
    const Boundary from = ((const Boundary*)boundaries)[blockIdx.x];
    const Boundary to = ((const Boundary*)boundaries)[blockIdx.x + 1ull];
    for (i64 line = from.line + blockIdx.z * blockDim.y + threadIdx.y; line < to.line + to.cuts;
         line += gridDim.z * blockDim.y) {
        i64 begin = max(i64(pointers[line]), from.entry);
        i64 end = min(i64(pointers[line + 1]), to.entry);
        for (i64 column = blockIdx.y * blockDim.x + threadIdx.x; column < width;
             column += gridDim.y * blockDim.x) {
            Wide<T> total(0);
#pragma unroll 4
            for (i64 at = begin; at < end; at++) {
                Wide<T> other = widen(factor[indices[at] * width + column]);
                total = op::add(total, op::multiply(widen(values[at]), other));
            }
            if (line < to.line)
                result[line * width + column] = narrow<R>(total);
            else
                ((Wide<T>*)carries)[blockIdx.x * width + column] = total;
        }
    }
}

// A warp for each tile and column. The warp of the first tile with a carry for a line combines all
// of that line's carries.
template <class Op, class R, class P>
__global__ void join_carries(const i64* boundaries, const P* pointers, i64 tiles, i64 step,
                             i64 width, R* result, const void* carries) {
    i64 warp = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / 32;
    i64 tile = warp / width, column = warp % width;
    if (tile >= tiles) return;
    const Boundary from = ((const Boundary*)boundaries)[tile];
    const Boundary to = ((const Boundary*)boundaries)[tile + 1];
    if (!to.cuts || (from.cuts && from.line == to.line)) return;
    const i64 last = (pointers[to.line + 1] + to.line) / step;
    R total = Op::template start<R>();
#pragma unroll 8
    for (i64 at = tile + threadIdx.x % 32; at < last; at += 32)
        total = Op::join(total, ((const R*)carries)[at * width + column]);
    total = join_lanes<Op>(total, 32);
    R& own = result[to.line * width + column];
    if (threadIdx.x % 32 == 0) own = Op::join(total, own);
}

// The position of each wanted index in its own sorted range of `indices`, or -1 if it is absent.
template <class I>
__global__ void find_entries(const I* indices, const i64* begins, const i64* ends,
                             const i64* wanted, i64 count, i64* places) {
    i64 own = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (own >= count) return;
    i64 low = begins[own], high = ends[own], index = wanted[own];
    while (low < high) {
        i64 middle = low + (high - low) / 2;
        if (indices[middle] < index)
            low = middle + 1;
        else
            high = middle;
    }
    places[own] = low < ends[own] && indices[low] == index ? low : -1;
}

}  // namespace cuda_array::sparse
