// Sums of floats that do not depend on the order of the terms, because they are added in fixed
// point.
//
// A first pass over the terms finds their largest *rank*, which encodes an exponent and sets the
// scale. A second pass splits each term into two or three integer *limbs* at that scale, and adds
// those. The limbs have room for every carry.
#pragma once
#include "cuda_array/functions.cuh"
#include "cuda_array/scaled.cuh"

namespace cuda_array {

// The ranks of the zeros come first, and then one for each exponent. The last is the rank of NaN
// and the infinities.
constexpr u32 NEGATIVE_ZERO = 1, ZERO = 2, NOT_FINITE = ZERO + 0x7ff;

DEVICE u32 rank_of(f64 x) {
    const i32 high = __double2hiint(x);
    return x == 0 ? (high < 0 ? NEGATIVE_ZERO : ZERO) : ZERO + max(high >> 20 & 0x7ff, 1);
}

// A fixed-point format of COUNT limbs with `bits` bits each, for terms up to `rank`.
template <int COUNT>
struct Limbs {
    u32 rank;
    i32 bits;

    // The exponent of one unit of the first limb.
    DEVICE i32 exponent() const { return i32(rank - ZERO) - 1022 - bits; }

    // Whether it holds every digit of the terms from rank `least` up.
    DEVICE bool is_exact_down_to(u32 least) const {
        return rank != NOT_FINITE && i32(rank - least) + (COUNT == 2 ? 24 : 53) <= COUNT * bits;
    }

    // Calls `add(limb, amount)` for each limb of a term.
    template <class Add>
    DEVICE void split(f64 x, Add add) const {
        f64 rest = scaled::shifted(x, -exponent());
        UNROLLED(int limb = 0; limb < COUNT; limb++) {
            const f64 digits = ::rint(rest);
            rest = (rest - digits) * scaled::power_of_two(bits);
            // If any term is not finite, the first limb counts ∞, the second -∞, and both count
            // NaN.
            const bool counts = x != x || x == (limb == 0 ? INFINITY : -INFINITY);
            add(limb, u64(rank == NOT_FINITE ? counts : __double2ll_rn(digits)));
        }
    }

    // Converts the limbs' totals to a float. This modifies `limbs`.
    DEVICE f64 join(i64 (&limbs)[COUNT]) const {
        if (rank <= ZERO) return rank == ZERO ? 0.0 : -0.0;
        if (rank == NOT_FINITE) return !limbs[1] ? INFINITY : !limbs[0] ? -INFINITY : NAN;
        // Carry upwards until each limb is at most half a unit of the one above, so that the two
        // cannot cancel.
        const i64 unit = 1ll << bits;
        f64 fraction = 0;
        UNROLLED(int limb = COUNT - 1; limb > 0; limb--) {
            const i64 carry = (limbs[limb] + unit / 2) >> bits;
            limbs[limb - 1] += carry;
            fraction = (limbs[limb] - carry * unit + fraction) * scaled::power_of_two(-bits);
        }
        return scaled::shifted(limbs[0] + fraction, exponent());
    }
};

// The number of limbs for terms of this type, or for each part of a complex type.
template <class T>
constexpr int LIMBS = sizeof(widen(T())) / (is_complex<T> ? 8 : 4) + 1;

// Adds `total(part)` to each part of a float or a complex number, with one rounding.
template <class T, class Total>
DEVICE void add_totals(T& element, Total total) {
    const f64 real = op::real(widen(element)) + total(0);
    if constexpr (is_complex<T>)
        element = T(real, element.imag() + total(1));
    else
        element = narrow<T>(real);
}

}  // namespace cuda_array
