// Running totals along the one reduced axis.
#pragma once
#include "cuda_array/scaled.cuh"
#include "cuda_array/tiles.cuh"

namespace cuda_array {

// `finish` turns a total into an element of the result.
template <bool EXCLUSIVE, class S, class Value, class Function, class Finish, class Load,
          class Prefetch, class At, class Out>
DEVICE void scan(const Walker<S>& walker, Statuses statuses, Place place, Value start_value,
                 Function function, Finish finish, Load load, Prefetch prefetch, At at,
                 const Out& out) {
    // A product of floats is kept scaled, since the product of a stretch of a row may be out of
    // range even if every running product is in range.
    constexpr bool IS_SCALED = scaled::is_product<decltype(function(start_value, start_value))>;
    typedef typename Choose<IS_SCALED, scaled::Product<Value>, Value>::Type T;
    auto state_of = [](Value x) -> T {
        if constexpr (IS_SCALED)
            return scaled::factor(x);
        else
            return x;
    };
    // This is a separate lambda, since NVRTC 12.0 would compile both branches inside the generic
    // one below.
    auto value_of = [](T state) {
        if constexpr (IS_SCALED)
            return state.plain();
        else
            return state;
    };
    const T identity = state_of(start_value);
    typedef Tiles<S, T, Function> Tiles;
    typedef typename Tiles::Totals Totals;
    constexpr int RESULTS = Tiles::RESULTS;
    const Tiles tiles{walker, statuses, place, identity, function};
    tiles.for_each([&](typename S::Index start, auto settle) {
        decltype(load(walker.start())) loaded[S::SLOTS];
        tiles.load_tile(start, load, prefetch, loaded);

        // First the running totals from the start of the team's stretch.
        T values[S::SLOTS][S::LANES];
        Totals of_team = tiles.nothing();
        UNROLLED(int slot = 0; slot < S::SLOTS; slot++) {
            const Chunk<S> chunk = tiles.chunk(start, slot);
            Totals own = tiles.nothing();
            UNROLLED(int lane = 0; lane < S::LANES; lane++) {
                T value = state_of(narrow<Value>(widen(at(chunk, loaded[slot], lane).value)));
                if (!chunk.has(lane)) value = identity;
                T &total = own.of[lane % RESULTS], before = total;
                total = lane < RESULTS ? value : tiles.combine(total, value);
                values[slot][lane] = EXCLUSIVE ? before : total;
            }
            auto split = tiles.in_team(own);
            Totals before = Tiles::TEAM > 1 ? tiles.combine(of_team, split.before) : of_team;
            UNROLLED(int lane = 0; lane < S::LANES; lane++)
            values[slot][lane] = tiles.combine(before.of[lane % RESULTS], values[slot][lane]);
            of_team = tiles.combine(of_team, split.all);
        }

        const Totals before = settle(of_team);
        UNROLLED(int slot = 0; slot < S::SLOTS; slot++) {
            const Chunk<S> chunk = tiles.chunk(start, slot);
            typename Out::Tile tile;
            UNROLLED(int lane = 0; lane < S::LANES; lane++) {
                T total = tiles.combine(before.of[lane % RESULTS], values[slot][lane]);
                tile.set(lane, 0, finish(value_of(total)));
            }
            if (!chunk.is_spare) out.store(chunk, tile);
        }
    });
}

}  // namespace cuda_array
