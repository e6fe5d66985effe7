// An `Accumulator`. Integers are added in one pass over the points.
//
// Floats are added in fixed point (see limbs.cuh), in three passes. The first finds the range of
// all the terms. Mostly one scale holds every term exactly. If not, the second pass finds a scale
// for each *cell*, which is an element or a part of a complex one. The third pass adds the terms.
#pragma once
#include "cuda_array/collect.cuh"
#include "cuda_array/limbs.cuh"

namespace cuda_array::rust {

// The results of the first pass. That pass can only take maxima, so it stores the least rank
// inverted.
enum RangeWord { MOST_TERMS_OF_A_POINT, GREATEST_RANK, INVERTED_LEAST_RANK };

// The fixed-point format for terms of type T.
template <class T>
struct Scale {
    Limbs<LIMBS<T>> common;
    bool suits_all_cells;

    Scale() = default;

    DEVICE Scale(Table<u32> range, u64 points) {
        // A limb leaves room for the carries of all terms.
        const i32 spare = __clzll(points) + __clzll(range[MOST_TERMS_OF_A_POINT]) - 66;
        common = {range[GREATEST_RANK], ::max(::min(spare, 52), 1)};
        suits_all_cells = common.is_exact_down_to(::min(~range[INVERTED_LEAST_RANK], common.rank));
    }

    DEVICE Limbs<LIMBS<T>> of_cell(const u32* ranks, u64 cell) const {
        return {suits_all_cells ? common.rank : ranks[cell], common.bits};
    }
};

// One point's view of an accumulator. The target of its collector has one spare word.
template <class T, class Collector, class Shape>
struct Sums {
    Collector collector;
    Shape shape;
    u32 terms;
    // The bits of the largest magnitude so far, and the negated bits of the smallest above 0.
    Unsigned<decltype(op::real(widen(T())))> greatest, negated_least;
    Scale<T> scale;
    const u32* ranks;

    template <class X, class Add>
    DEVICE static void for_each_cell(u64 place, X x, Add add) {
        add(is_complex<X> ? 2 * place : place, f64(op::real(x)));
        if constexpr (is_complex<X>) add(2 * place + 1, f64(x.imag()));
    }

    template <class X>
    DEVICE void add_integer(u64 place, X x) const {
        collector.update(place, x);
    }

    template <class X>
    DEVICE void add_to_range(u64, X x) {
        terms += terms < ~0u;
        auto add = [&](auto part) {
            const auto bits = from_bits<decltype(greatest)>(part) << 1 >> 1;
            greatest = ::max(greatest, bits), negated_least = ::max(negated_least, 0 - bits);
        };
        add(op::real(x));
        if constexpr (is_complex<X>) add(x.imag());
    }

    DEVICE void report_range() const {
        collector.update(MOST_TERMS_OF_A_POINT, terms);
        auto rank = [](auto bits) {
            return rank_of(from_bits<decltype(op::real(widen(T())))>(bits));
        };
        collector.update(GREATEST_RANK, rank(greatest));
        if (negated_least) collector.update(INVERTED_LEAST_RANK, ~rank(0 - negated_least));
    }

    template <class X>
    DEVICE void add_rank(u64 place, X x) const {
        for_each_cell(place, x, [&](u64 cell, f64 part) { collector.update(cell, rank_of(part)); });
    }

    template <class X>
    DEVICE void add_limbs(u64 place, X x) const {
        const u64 cells = (collector.target.length - 1) / LIMBS<T>;
        for_each_cell(place, x, [&](u64 cell, f64 part) {
            scale.of_cell(ranks, cell).split(part, [&](int limb, u64 amount) {
                collector.update(limb * cells + cell, amount);
            });
        });
    }
};

// One element of an accumulator of floats. The first argument only gives the element type.
template <class T>
DEVICE auto total(T, i64 place, Table<u32> range, u64 points, Table<u32> ranks, Table<u64> limbs) {
    auto of_cell = [&](i64 cell) {
        i64 own[LIMBS<T>];
        UNROLLED(int limb = 0; limb < LIMBS<T>; limb++)
        own[limb] = limbs[limb * (ranks.length - 1) + cell];
        return Scale<T>(range, points).of_cell(ranks.first, cell).join(own) + 0.0;
    };
    if constexpr (is_complex<T>)
        return T(of_cell(2 * place), of_cell(2 * place + 1));
    else
        return of_cell(place);
}

}  // namespace cuda_array::rust
