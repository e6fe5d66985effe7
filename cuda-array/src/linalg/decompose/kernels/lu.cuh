// LU factors with partial pivoting in a team's workspace, and substitution with them.
//
// An ordinary team factorises the matrix as it is, and doubts the result if a pivot is extreme or
// could be a rounding error. A careful team computes with `Unbounded` numbers. If a pivot could
// still be a rounding error, it finds out whether the matrix is exactly singular.
#pragma once
#include "cuda_array/grading.cuh"
#include "cuda_array/residues.cuh"
#include "cuda_array/unbounded.cuh"

namespace cuda_array {

// What the matrix holds. As `Given` in lu.rs.
enum Given { MATRIX, FACTORS, UPPER, UNIT_UPPER };

template <class Team>
struct Lu {
    typedef typename Team::Number Number;
    typedef typename Team::Real Real;
    static constexpr int PANEL = Team::PANEL;

    const Team& team;
    const int n;
    const i64 matrix;
    const Given given;
    const Tile<Number> a;
    // The row of the matrix that each row of the factors comes from.
    int* const order;
    bool has_odd_swaps = false, is_singular = false;

    DEVICE Lu(Team& team, int n, i64 matrix, Given given)
        : team(team),
          n(n),
          matrix(matrix),
          given(given),
          a(team.take_tile(n, n)),
          order(team.template take<int>(n)) {}

    // Makes the factors. Gives whether this thread has a doubt about them.
    template <class T>
    DEVICE bool prepare(Matrices<const T> from) {
        if constexpr (Team::IS_CAREFUL) {
            // The exact test takes the factors' room, so they are made again after it.
#pragma unroll 1
            for (bool is_tested = false;; is_tested = true) {
                load(from);
                if (given != MATRIX) break;
                factorise([](int, int) {});
                if (is_tested || !team.any_in_lockstep(has_noisy_pivot())) break;
                is_singular = is_singular_modulo_prime(from[matrix]);
            }
#pragma unroll 1
            for (int k = 0; k < n; k++) is_singular |= is_zero(a(k, k));
            return false;
        } else {
            load(from);
            if (given == MATRIX) factorise([](int, int) {});
            return is_in_doubt();
        }
    }

    template <class T>
    DEVICE void load(Matrices<const T> from) {
        const auto own = Team::reader(from[matrix]);
        has_odd_swaps = false;
        team.each(0, n, [&](int i) { order[i] = i; });
        team.load(a, n, n, BAD_MATRIX, matrix, [&](int i, int j) {
            const T x = own(i, j);
            return given < UPPER || i < j + (given == UPPER) ? x : T(i == j);
        });
    }

    // Calls `swapped(k, row)` for the swap of each step. A column of zeros is passed over.
    //
    // A step updates only the columns of its panel. The columns after those get all of a panel's
    // steps at once, in the same order, so that they are read and written far less often.
    template <class Swapped>
    DEVICE void factorise(Swapped swapped) {
#pragma unroll 1
        for (int first = 0; first < n; first += PANEL) {
            const int end = min(first + PANEL, n);
#pragma unroll Team::UNROLL
            for (int k = first; k < end; k++) {
                const int best = pivot_row(k);
                has_odd_swaps ^= best != k;
                if (best != k) team.each(0, n, [&](int j) { swap(a(k, j), a(best, j)); });
                if (team.rank == 0) swap(order[k], order[best]), swapped(k, best);
                team.sync();
                eliminate_in_panel(k, end);
            }
            if (end < n) sweep<DOWN>(a, first, end, n);
        }
    }

    // Step `k`, for the columns up to `end`. A thread takes a row.
    DEVICE void eliminate_in_panel(int k, int end) const {
        const Number pivot = a(k, k);
        team.each(k + 1, n, [&](int i) {
            Number row[PANEL];
            row[0] = is_zero(pivot) ? a(i, k) : quotient(a(i, k), pivot);
            UNROLLED(int p = 1; p < PANEL; p++) {
                if (k + p < end) row[p] = add_product(a(i, k + p), -row[0], a(k, k + p));
            }
            UNROLLED(int p = 0; p < PANEL; p++) {
                if (k + p < end) a(i, k + p) = row[p];
            }
        });
        team.sync();
    }

    // A panel's steps of the substitution with L, going DOWN from row `start`, or with U, going UP.
    // It works on the columns of `x` from `left` to `right`. Gives whether this thread has met an
    // overflow, which moderate factors do not rule out.
    enum Direction { UP = -1, DOWN = 1 };
    template <Direction STEP>
    DEVICE bool sweep(Tile<Number> x, int start, int left, int right) const {
        bool has_overflowed = false;
        team.each(left, right, [&](int j) {
            Number solved[PANEL];
            UNROLLED(int p = 0; p < PANEL; p++) {
                const int k = start + STEP * p;
                if (u32(k) >= n) break;
                Number sum = x(k, j);
                UNROLLED(int q = 0; q < p; q++)
                sum = add_product(sum, -a(k, start + STEP * q), solved[q]);
                solved[p] = STEP == UP ? quotient(sum, a(k, k)) : sum;
                if constexpr (!Team::IS_CAREFUL) has_overflowed |= !is_finite(solved[p]);
            }
            UNROLLED(int p = 0; p < PANEL; p++) {
                if (u32(start + STEP * p) < n) x(start + STEP * p, j) = solved[p];
            }
        });
        team.sync();
        // If any rows are left, the panel is a whole one.
        const int top = STEP == UP ? 0 : start + PANEL, bottom = STEP == UP ? start + 1 - PANEL : n;
        if (top >= bottom) return has_overflowed;
        team.fill(x, top, bottom, left, right, [&](int i, int j) {
            Number sum = x(i, j);
            UNROLLED(int p = 0; p < PANEL; p++)
            sum = add_product(sum, -a(i, start + STEP * p), x(start + STEP * p, j));
            return sum;
        });
        team.sync();
        return has_overflowed;
    }

    // The first of the largest. One warp looks for it.
    DEVICE int pivot_row(int k) const {
        struct Candidate {
            Real size;
            int row;
        } best{-1, k};
        const Groups group = team.groups_of(5);
        if (group.index == 0) {
#pragma unroll(Team::IS_OFF_CHIP ? 4 : Team::UNROLL)
            for (int i = k + group.lane; i < n; i += group.width) {
                const Real size = pivot_measure(a(i, k));
                if (size > best.size) best = {size, i};
            }
            best = group.reduce(best, [](Candidate x, Candidate y) {
                return y.size > x.size || (y.size == x.size && y.row < x.row) ? y : x;
            });
        }
        if constexpr (Team::IS_BLOCK) {
            __shared__ int chosen;
            if (team.rank == 0) chosen = best.row;
            team.sync();
            return chosen;
        }
        team.sync();
        return best.row;
    }

    // The share of its column that a pivot must exceed. Rounding errors reach it amplified, by more
    // the larger the matrix is.
    DEVICE Real noise() const { return fmin(4096 * EPSILON<Real> * n, Real(1) / 512); }

    // Pivots must be moderate. Those that were computed must also be far above the rounding errors
    // of their columns, and not be lost beside the largest element. As `Pivots` in lu.rs.
    DEVICE bool is_in_doubt() const {
        Real least = 0x1p100, most = 0;
        bool is_extreme = false, is_noisy = false;
        team.each(0, n, [&](int j) {
            const Real pivot = size_of(a(j, j));
            Real size = 0;
#pragma unroll Team::UNROLL
            for (int i = 0; i <= j; i++) size = fmax(size, size_of(a(i, j)));
            is_extreme |= !is_moderate(pivot) || !is_moderate(size);
            is_noisy |= pivot <= size * noise();
            least = fmin(least, pivot), most = fmax(most, size);
        });
        is_noisy |= least < team.largest(most) * sqrt(EPSILON<Real>);
        return is_extreme || (given == MATRIX && is_noisy);
    }

    // Whether a pivot that this thread looks at could be a rounding error of a careful team.
    DEVICE bool has_noisy_pivot() const {
        const int margin = exponent_of(noise());
        bool is_noisy = false;
        team.each(0, n, [&](int j) {
            const int own = exponent_of(a(j, j));
#pragma unroll 1
            for (int i = 0; i < j; i++) is_noisy |= own <= exponent_of(a(i, j)) + margin;
        });
        return is_noisy;
    }

    // It holds for every singular matrix, and for one regular matrix in 10^18.
    template <class T>
    DEVICE bool is_singular_modulo_prime(Matrices<const T> own) const {
        const Tile<u64> r{(u64*)a.first, a.row_step, 1};
        team.each_cell(n, n, [&](int i, int j) { r(i, j) = residue(DoubleOf<T>(own(i, j))); });
        team.sync();
        bool has_zero_column = false;
#pragma unroll 1
        for (int k = 0; k < n; k++) {
            int row = k;
#pragma unroll 1
            while (row < n - 1 && r(row, k) == 0) row++;
            has_zero_column |= r(row, k) == 0;
            team.sync();
            team.each(k, n, [&](int j) { swap(r(k, j), r(row, j)); });
            team.sync();
            team.each_cell(n - k - 1, n - k - 1, [&](int down, int across) {
                const int i = k + 1 + down, j = k + 1 + across;
                r(i, j) = difference(product(r(i, j), r(k, k)), product(r(i, k), r(k, j)));
            });
            team.sync();
        }
        return has_zero_column;
    }

    // Solves in place, for columns whose rows are in the factors' order. Gives whether this thread
    // has met an overflow.
    DEVICE bool substitute(Tile<Number> x, int columns) const {
        bool has_overflowed = false;
#pragma unroll 1
        for (int k = 0; given < UPPER && k < n; k += PANEL) sweep<DOWN>(x, k, 0, columns);
#pragma unroll 1
        for (int k = n - 1; k >= 0; k -= PANEL) has_overflowed |= sweep<UP>(x, k, 0, columns);
        return has_overflowed;
    }
};

}  // namespace cuda_array
