// Radix selection: finds the elements at two consecutive ranks in a row, without moving any. Each
// pass counts the next 11 bits of the keys that start with the bits found so far.
#include "cuda_array/keys.cuh"

namespace cuda_array {

constexpr int THREADS = 512, DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS;

struct Progress {
    // For each of the two ranks: the leading bits found so far, and how many keys are lower than
    // any key with that prefix.
    u64 prefixes[2], passed[2];
};

// The state that the blocks of one search share. It must start as zeros.
struct Search {
    Progress progress;
    u32 has_nan, arrived;
    u64 counts[2][DIGITS];
};

// Search `s` looks in row `s % rows` for rank `ranks[s]`, or `same_rank` if `ranks` is null, and
// the next rank, both clamped to the last, and writes `found[0][s]` and `found[1][s]`. If
// `spreads_nan`, a NaN in the row makes both NaN. With several `parts` (blocks) to a search, each
// launch makes one pass. A block must have fewer than 2^32 elements.
template <class T>
__global__ void __launch_bounds__(THREADS)
    select(const typename Keys<T>::Stored* elements, u32 rows, i64 length, const i64* ranks,
           i64 same_rank, typename Keys<T>::Stored* found, bool spreads_nan, Search* searches,
           u32 parts, u32 pass) {
    typedef Keys<T> Keys;
    typedef typename Keys::Key Key;
    constexpr int PER_THREAD = DIGITS / THREADS;
    __shared__ u32 counts[2][DIGITS];
    __shared__ Progress progress;
    const u32 number = blockIdx.x / parts;
    Search* search = searches + number;
    if (threadIdx.x == 0) progress = parts > 1 ? search->progress : Progress{};

    for (i32 unknown = Keys::BITS - pass * DIGIT_BITS; unknown > 0; unknown -= DIGIT_BITS) {
        for (u32 i = threadIdx.x; i < DIGITS; i += THREADS) counts[0][i] = counts[1][i] = 0;
        __syncthreads();
        const u32 shift = max(unknown - DIGIT_BITS, 0);
        const Key prefixes[2] = {Key(progress.prefixes[0]), Key(progress.prefixes[1])};
        const Key range = Keys::LAST >> (Keys::BITS - unknown);
        const bool have_parted = prefixes[0] != prefixes[1];
        Key highest = 0;
        const auto* row = elements + number % rows * length;
        for_each_element(row, length, blockIdx.x % parts, parts, [&](auto bits) {
            const Key key = Keys::of(bits);
            highest = max(highest, key);
            if (key - prefixes[0] <= range)
                atomicAdd(&counts[0][(key - prefixes[0]) >> shift], 1);
            else if (key - prefixes[1] <= range)
                atomicAdd(&counts[1][(key - prefixes[1]) >> shift], 1);
        });
        bool has_nan = __syncthreads_or(Keys::is_nan(highest));

        if (parts > 1) {
            for (u32 i = threadIdx.x; i < 2 * DIGITS; i += THREADS) {
                const u32 count = counts[i / DIGITS][i % DIGITS];
                if (count > 0) atomicAdd(&search->counts[i / DIGITS][i % DIGITS], count);
            }
            if (has_nan && threadIdx.x == 0) atomicOr(&search->has_nan, 1);
            __threadfence();
            __syncthreads();
            bool is_last = threadIdx.x == 0 && atomicInc(&search->arrived, parts - 1) == parts - 1;
            if (!__syncthreads_or(is_last)) return;
            __threadfence();
            has_nan = *(volatile u32*)&search->has_nan;
        }

        for (int which = 0; which < 2; which++) {
            const int table = have_parted ? which : 0;
            const u64 rank = min(max(ranks ? ranks[number] : same_rank, 0ll) + which, length - 1) -
                             progress.passed[which];
            u64 own[PER_THREAD], sum = 0;
            UNROLLED(int i = 0; i < PER_THREAD; i++) {
                const u32 digit = threadIdx.x * PER_THREAD + i;
                sum += own[i] = parts > 1 ? *(volatile u64*)&search->counts[table][digit]
                                          : counts[table][digit];
            }
            u64 before = sum_before<THREADS / 32>(sum);
            UNROLLED(int i = 0; i < PER_THREAD; i++) {
                if (rank - before < own[i]) {
                    progress.prefixes[which] += u64(threadIdx.x * PER_THREAD + i) << shift;
                    progress.passed[which] += before;
                }
                before += own[i];
            }
        }
        __syncthreads();
        if (shift == 0 && threadIdx.x < 2) {
            const Key key = spreads_nan && has_nan ? Keys::LAST : progress.prefixes[threadIdx.x];
            found[threadIdx.x * (gridDim.x / parts) + number] = Keys::element(key);
        }
        if (parts > 1) {
            for (u32 i = threadIdx.x; i < DIGITS; i += THREADS)
                search->counts[0][i] = search->counts[1][i] = 0;
            if (threadIdx.x == 0) search->has_nan = 0, search->progress = progress;
            return;
        }
    }
}

}  // namespace cuda_array
