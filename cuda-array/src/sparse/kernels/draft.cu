// Drops the zeros from a list of entries. One kernel marks the entries to keep, with a bit for
// each. After a running total of the marks, a second kernel moves each entry to its new place.
#include "cuda_array/functions.cuh"

namespace cuda_array::sparse {

// Each warp takes EACH words of marks. The words cover `len` entries and at least one more bit.
template <class T, int EACH>
__global__ void mark_nonzero(const T* __restrict__ values, i64 len, u32* marks, i32* counts) {
    const i64 first = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / 32 * EACH;
    const u32 lane = threadIdx.x % 32;
    typedef decltype(widen(T())) W;
    W own[EACH];
    UNROLLED(int i = 0; i < EACH; i++) {
        const i64 entry = (first + i) * 32 + lane;
        own[i] = entry < len ? widen(values[entry]) : W(0);
    }
    u32 word = 0;
    UNROLLED(int i = 0; i < EACH; i++) {
        const u32 bits = __ballot_sync(~0u, own[i] != W(0));
        if (lane == i) word = bits;
    }
    if (lane < EACH && first + lane <= len / 32)
        marks[first + lane] = word, counts[first + lane] = __popc(word);
}

// `totals` counts the marks up to the end of each word. `starts` has `lines + 1` places among the
// `len` entries, and `pointers` gets their new places. Each thread takes EACH entries and lines.
template <class T, class I, class P, int EACH>
__global__ void keep_marked(const u32* __restrict__ marks, const i64* __restrict__ totals,
                            const I* __restrict__ indices, const T* __restrict__ values, i64 len,
                            const i64* __restrict__ starts, i64 lines, I* __restrict__ kept_indices,
                            T* __restrict__ kept_values, P* __restrict__ pointers) {
    auto marks_from = [&](i64 entry) { return marks[entry / 32] >> entry % 32; };
    auto new_place = [&](i64 entry) { return totals[entry / 32] - __popc(marks_from(entry)); };
    const i64 first = i64(blockIdx.x) * blockDim.x * EACH + threadIdx.x;
    if (len > 0) {
        I index[EACH];
        T value[EACH];
        i64 place[EACH];
        UNROLLED(int i = 0; i < EACH; i++) {
            const i64 own = first + i * blockDim.x, entry = min(own, len - 1);
            index[i] = indices[entry], value[i] = values[entry], place[i] = new_place(entry);
            if (own != entry || !(marks_from(entry) & 1)) place[i] = -1;
        }
        UNROLLED(int i = 0; i < EACH; i++) {
            if (place[i] >= 0) kept_indices[place[i]] = index[i], kept_values[place[i]] = value[i];
        }
    }
    UNROLLED(int i = 0; i < EACH; i++) {
        const i64 line = first + i * blockDim.x;
        if (line <= lines) pointers[line] = new_place(starts[line]);
    }
}

}  // namespace cuda_array::sparse
