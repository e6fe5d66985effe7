// A stable three-way partition. It lists the indices of a row's elements in three groups: those
// before a pivot, those equal to it, and the rest. A warp takes one stretch of the row. It counts
// the elements in each group, finds their output positions from the other warps' counts, and then
// reads the stretch again to write the indices.
#include "cuda_array/keys.cuh"

namespace cuda_array {

constexpr u32 WARPS = 16, BATCH = 8;

struct Tally {
    i64 before, equal;

    DEVICE void operator+=(Tally other) { before += other.before, equal += other.equal; }
};

DEVICE Tally over_warp(Tally own) {
#pragma unroll 1
    for (u32 mask = 16; mask > 0; mask /= 2) own += shuffle_xor(own, mask);
    return own;
}

// Writes the first `limit` indices of each row to `order`. If `is_falling`, larger elements come
// first. With several `parts` (blocks) to a row, the kernel is launched twice. The first launch has
// a null `order`, and fills `tallies` for each block with one tally for each warp, then their sum.
template <class T>
__global__ void __launch_bounds__(32 * WARPS)
    arrange(const typename Keys<T>::Stored* rows, i64 length,
            const typename Keys<T>::Stored* pivots, bool is_falling, u32 parts, void* tallies,
            i64 limit, i64* order) {
    typedef Keys<T> Keys;
    typedef typename Keys::Key Key;
    const u32 row = blockIdx.x / parts, part = blockIdx.x % parts;
    const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const i64 share = (length + 32 * WARPS * parts - 1) / (32 * WARPS * parts) * 32;
    const i64 begin = min((part * WARPS + warp) * share, length);
    const u32 count = min(share, length - begin);
    const Key turn = is_falling ? Keys::LAST : 0;
    const Key pivot = Keys::template of<true>(pivots[row]) ^ turn;
    rows += row * length + begin;

    // The whole warp calls use(index in the stretch, is before the pivot, equals the pivot).
    auto walk = [&](auto use) {
        for (u32 first = 0; first < count; first += 32 * BATCH) {
            typename Keys::Stored loaded[BATCH];
            UNROLLED(u32 i = 0; i < BATCH; i++)
            loaded[i] = rows[min(first + 32 * i + lane, count - 1)];
            UNROLLED(u32 i = 0; i < BATCH; i++) {
                const u32 at = first + 32 * i + lane;
                const Key key = Keys::template of<true>(loaded[i]) ^ turn;
                use(at, at < count && key < pivot, at < count && key == pivot);
            }
        }
    };

    __shared__ Tally of_block[WARPS];
    Tally* const table = (Tally*)tallies + i64(row) * parts * (WARPS + 1);
    Tally* const of_warp = parts > 1 ? table + part * (WARPS + 1) : of_block;
    if (parts == 1 || !order) {
        u32 before = 0, equal = 0;
        walk([&](u32, bool is_before, bool is_equal) { before += is_before, equal += is_equal; });
        const Tally own = over_warp({before, equal});
        if (lane == 0) of_warp[warp] = own;
        __syncthreads();
    }
    Tally earlier = lane < warp ? of_warp[lane] : Tally{},
          all = lane < WARPS ? of_warp[lane] : Tally{};
    if (!order) {
        all = over_warp(all);
        if (threadIdx.x == 0) of_warp[WARPS] = all;
        return;
    }
    for (u32 other = lane; other < parts; other += 32) {
        if (other == part) continue;
        const Tally theirs = table[other * (WARPS + 1) + WARPS];
        all += theirs;
        if (other < part) earlier += theirs;
    }
    earlier = over_warp(earlier), all = over_warp(all);

    u64 next_before = earlier.before, next_equal = all.before + earlier.equal;
    u64 next_after = all.before + all.equal + begin - earlier.before - earlier.equal;
    walk([&](u32 at, bool is_before, bool is_equal) {
        const u32 before = __ballot_sync(~0u, is_before), equal = __ballot_sync(~0u, is_equal);
        const u32 after = ~(before | equal), group = is_before ? before : is_equal ? equal : after;
        const u64 next = is_before ? next_before : is_equal ? next_equal : next_after;
        const u64 to = next + __popc(group & ((1u << lane) - 1));
        if (at < count && to < u64(limit)) order[row * limit + to] = begin + at;
        next_before += __popc(before), next_equal += __popc(equal), next_after += __popc(after);
    });
}

}  // namespace cuda_array
