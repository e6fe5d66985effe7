// Finishes a sort that has looked only at the high bits of its keys.
#include "cuda_array/types.cuh"

namespace cuda_array {

// `high` is sorted, and `order` has the index in `keys` of each of its elements. The first thread
// of each run of equal high bits sorts that run's indices by the whole keys, with an insertion
// sort.
__global__ void order_ties(const u32* high, const u64* keys, i64 length, i64* order) {
    const i64 first = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (first >= length || (first > 0 && high[first - 1] == high[first])) return;
    for (i64 next = first + 1; next < length && high[next] == high[first]; next++) {
        const i64 place = order[next];
        i64 to = next;
        for (; to > first && keys[order[to - 1]] > keys[place]; to--) order[to] = order[to - 1];
        order[to] = place;
    }
}

}  // namespace cuda_array
