// Stream compaction: keeps the values whose mask is true, in row-major order. All axes are reduced,
// so there is one row, and a team is a warp. Each team gathers its values in shared memory, so that
// its stores are coalesced.
#pragma once
#include "cuda_array/tiles.cuh"

namespace cuda_array {

// Values that do not fit in `kept` are counted but not stored.
template <class S, class Load, class Prefetch, class At, class T>
DEVICE void compact(const Walker<S>& walker, Statuses statuses, Place place, Load load,
                    Prefetch prefetch, At at, Target<T> kept, Target<i64> count) {
    typedef typename S::Index Index;
    auto add = [](Index a, Index b) { return a + b; };
    typedef Tiles<S, Index, decltype(add)> Tiles;
    const Tiles tiles{walker, statuses, place, 0, add};
    constexpr int STRETCH = 32 * S::SLOTS * S::LANES;
    __shared__ alignas(16) char memory[Tiles::TEAMS][STRETCH * sizeof(T)];
    T* gathered = (T*)memory[tiles.team()];

    auto total = tiles.for_each([&](Index start, auto settle) {
        decltype(load(walker.start())) loaded[S::SLOTS];
        tiles.load_tile(start, load, prefetch, loaded);
        u32 of_team = 0;
        UNROLLED(int slot = 0; slot < S::SLOTS; slot++) {
            const Chunk<S> chunk = tiles.chunk(start, slot);
            T values[S::LANES];
            bool stays[S::LANES];
            u32 own = 0;
            UNROLLED(int lane = 0; lane < S::LANES; lane++) {
                auto point = at(chunk, loaded[slot], lane);
                values[lane] = point.value, stays[lane] = widen(point.mask) && chunk.has(lane);
                own += stays[lane];
            }
            auto split = tiles.in_team({Index(own)});
            u32 next = of_team + split.before.of[0];
            UNROLLED(int lane = 0; lane < S::LANES; lane++) {
                if (stays[lane]) gathered[next++] = values[lane];
            }
            of_team += split.all.of[0];
        }
        __syncwarp();
        const i64 first = settle({Index(of_team)}).of[0];
        const i32 length = max(min(i64(of_team), kept.length - first), 0ll);
        // Start at a sector boundary, so that only the ends of the stretch write partial sectors.
#pragma unroll 4
        for (i32 i = tiles.seat() - u32(first) % 32; i < length; i += 32) {
            if (i >= 0) kept.first[first + i] = gathered[i];
        }
        __syncwarp();
    });
    bool is_last = !S::SPLIT || place.tile == gridDim.x - 1;
    if (is_last && threadIdx.x == 0) *count.first = total.of[0];
}

}  // namespace cuda_array
