// Weakly connected components, by the union-find that labels images.
#include "cuda_array/label.cu"

namespace cuda_array::sparse {

template <class Index>
__global__ void join_edges(Index* parents, const i64* from, const i64* to, i64 count) {
    i64 edge = ndimage::own_place();
    if (edge < count) ndimage::unite<Index>(parents, from[edge], to[edge]);
}

template <class Index>
__global__ void find_first_nodes(Index* parents, i64* firsts, i64 count) {
    i64 node = ndimage::own_place();
    if (node < count) firsts[node] = ndimage::find_root<Index>(parents, node);
}

}  // namespace cuda_array::sparse
