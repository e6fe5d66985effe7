// Elements as unsigned keys that compare as NumPy sorts them, and what the kernels that sort and
// select have in common.
#pragma once
#include "cuda_array/runs.cuh"
#include "cuda_array/warps.cuh"

namespace cuda_array {

template <class T>
struct Keys {
    typedef Unsigned<T> Key;
    // A key as it lies in memory.
    typedef typename Choose<sizeof(T) >= 4, Key, typename Run<T, 1>::Small>::Type Stored;
    static constexpr int BITS = 8 * sizeof(T);
    static constexpr Key LAST = Stored(-1), SIGN = Key(1) << (BITS - 1);
    static constexpr int FRACTION_BITS = is_same<T, f16>    ? 10
                                         : is_same<T, bf16> ? 7
                                         : is_same<T, f32>  ? 23
                                         : is_same<T, f64>  ? 52
                                                            : 0;
    // How many NaNs there are of each sign.
    static constexpr Key NANS = (Key(1) << FRACTION_BITS) - 1;

    // A one-to-one mapping. -0 comes before 0, and the negative NaNs wrap around to follow the
    // positive ones.
    DEVICE static Key of(Stored bits) {
        if constexpr (is_same<T, boolean>)
            return bits != 0;
        else if constexpr (FRACTION_BITS > 0)
            return ((bits ^ (bits & SIGN ? LAST : SIGN)) - NANS) & LAST;
        else
            return is_signed<T> ? bits ^ SIGN : bits;
    }

    DEVICE static Stored element(Key key) {
        if constexpr (is_same<T, boolean>)
            return key;
        else if constexpr (FRACTION_BITS > 0)
            return (key + NANS) ^ ((key + NANS) & SIGN ? SIGN : LAST);
        else
            return is_signed<T> ? key ^ SIGN : key;
    }

    DEVICE static bool is_nan(Key key) { return FRACTION_BITS > 0 && key > LAST - 2 * NANS; }

    // If TIES, elements that sort as equals have one key: both zeros, and all NaNs.
    template <bool TIES>
    DEVICE static Key of(Stored bits) {
        if constexpr (TIES && FRACTION_BITS > 0) {
            Key key = of(bits == SIGN ? Stored(0) : bits);
            return is_nan(key) ? LAST : key;
        } else {
            return of(bits);
        }
    }
};

// Calls use(element) for this thread's share of block number `part` of `parts`, in any order.
template <class T, class Use>
DEVICE void for_each_element(const T* first, i64 length, u32 part, u32 parts, Use use) {
    constexpr int LANES = 16 / sizeof(T), SLOTS = sizeof(T) >= 4 ? 4 : sizeof(T);
    const i64 head = min(length, i64(-size_t(first) % 16 / sizeof(T)));
    const i64 runs = (length - head) / LANES, tail = head + runs * LANES;
    if (part == 0) {
        if (threadIdx.x < head) use(first[threadIdx.x]);
        if (tail + threadIdx.x < length) use(first[tail + threadIdx.x]);
    }
    const u32 batch = SLOTS * blockDim.x;
    for (i64 start = i64(part) * batch + threadIdx.x; start < runs; start += i64(parts) * batch) {
        Run<T, LANES> loaded[SLOTS];
        UNROLLED(int slot = 0; slot < SLOTS; slot++) {
            i64 run = start + slot * blockDim.x;
            if (run < runs) loaded[slot].template load<true>(first + head + run * LANES);
        }
        UNROLLED(int slot = 0; slot < SLOTS; slot++) {
            if (start + slot * blockDim.x >= runs) break;
            UNROLLED(int lane = 0; lane < LANES; lane++) use(loaded[slot].get(lane));
        }
    }
}

// The sum of `own` over the threads before this one, among the first WARPS warps. The whole block
// calls it.
template <int WARPS, class Count>
DEVICE Count sum_before(Count own) {
    __shared__ Count of_warp[WARPS];
    const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    Count sum = own;
    UNROLLED(u32 distance = 1; distance < 32; distance *= 2) {
        Count earlier = shuffle_up(sum, distance);
        if (lane >= distance) sum += earlier;
    }
    if (lane == 31 && warp < WARPS) of_warp[warp] = sum;
    __syncthreads();
    UNROLLED(u32 other = 0; other < WARPS - 1; other++) sum += other < warp ? of_warp[other] : 0;
    __syncthreads();
    return sum - own;
}

}  // namespace cuda_array
