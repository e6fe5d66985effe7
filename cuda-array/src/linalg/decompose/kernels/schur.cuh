// The Schur form `A Z = Z T` of any square matrix, with T upper triangular: balancing, Hessenberg
// form and Francis's double-shift QR iteration, all by plane rotations.
//
// It computes with complex numbers, but a real matrix stays exactly real until a block of 2 by 2 is
// split. So its real eigenvalues have no imaginary part, and the others are exact conjugates.
//
// What happens next depends on the data, so the team is one thread or a block. Each of its threads
// reads the same elements, and takes the same decisions.
#pragma once
#include "cuda_array/grading.cuh"

namespace cuda_array {

template <class Team>
struct Schur {
    const Team& team;
    const Tile<c128> a, z;
    // Z has no rows if it is not wanted.
    const int n, z_rows;
    const bool is_real;

    // Moves the rows and columns that show an eigenvalue by themselves out to the corners, and
    // scales the other variables until each row is about as large as its column. `shifts` has room
    // for `n`. Gives whether it has scaled any.
    DEVICE bool balance(int* shifts) const {
        int low = 0, high = n;
        for (int i = low; i < high; i++) {
            const bool is_row_empty = largest_beside(a, i, low, high) == 0;
            if (!is_row_empty && largest_beside(a.transposed(), i, low, high) != 0) continue;
            exchange(i, is_row_empty ? --high : low++);
            i = low - 1;
        }
        team.each(0, n, [&](int i) { shifts[i] = 0; });
        team.sync();
        bool has_changed = true, is_scaled = false;
        for (int pass = 0; has_changed && pass < 100; pass++) {
            has_changed = false;
            for (int i = low; i < high; i++) {
                // With the diagonal counted, a nearly triangular matrix is not scaled without need.
                auto exponent = [&](Tile<c128> x) {
                    return exponent_of(fmax(largest_beside(x, i, low, high), size_of(a(i, i))));
                };
                const int wanted = (exponent(a) - exponent(a.transposed())) / 2;
                int shift = min(max(shifts[i] + wanted, -800), 800) - shifts[i];
                if (abs(shift) < 2) continue;
                // The line that grows must stay in range, outside the block too.
                const f64 growing = largest_beside(shift > 0 ? a.transposed() : a, i, 0, n);
                const int room = max(1023 - exponent_of(growing), 0);
                shift = min(max(shift, -room), room);
                if (abs(shift) < 2) continue;
                has_changed = is_scaled = true;
                team.sync();
                team.each(0, n, [&](int j) {
                    if (j != i)
                        a(i, j) = times_power(a(i, j), -shift),
                             a(j, i) = times_power(a(j, i), shift);
                    if (j < z_rows) z(j, i) = times_power(z(j, i), shift);
                    if (j == i) shifts[i] += shift;
                });
                team.sync();
            }
        }
        return is_scaled;
    }

    // Of row `i` from `low` to `high`, without the diagonal.
    static DEVICE f64 largest_beside(Tile<c128> x, int i, int low, int high) {
        f64 most = 0;
#pragma unroll 1
        for (int j = low; j < high; j++) most = j == i ? most : fmax(most, size_of(x(i, j)));
        return most;
    }

    DEVICE void exchange(int p, int q) const {
        team.sync();
        team.each(0, n, [&](int j) { swap(a(p, j), a(q, j)); });
        team.sync();
        team.each(0, n, [&](int i) { swap(a(i, p), a(i, q)); });
        team.each(0, z_rows, [&](int i) { swap(z(i, p), z(i, q)); });
        team.sync();
    }

    // Applies to rows and columns `p` and `p + 1` the rotation that takes (x, y) to (r, 0), and
    // gives r. If they are the elements of `column`, the second is left exactly 0.
    __device__ __noinline__ c128 rotate(int p, c128 x, c128 y, int column) const {
        if (size_of(y) == 0) return x;
        const int exponent = exponent_of(fmax(size_of(x), size_of(y)));
        x = times_power(x, -exponent), y = times_power(y, -exponent);
        const f64 length = sqrt(add_square(add_square(0.0, x), y));
        const c128 cosine = x / length, sine = y / length;
        auto turn = [](c128& u, c128& w, c128 c, c128 s) {
            const c128 first = u, second = w;
            u = add_product(c * first, s, second);
            w = add_product(conjugate(c) * second, -conjugate(s), first);
        };
        team.sync();
        team.each(max(column, 0), n, [&](int j) {
            turn(a(p, j), a(p + 1, j), conjugate(cosine), conjugate(sine));
            if (j == column) a(p + 1, j) = 0;
        });
        team.sync();
        team.each(0, n + z_rows, [&](int i) {
            c128* pair = i < n ? &a(i, p) : &z(i - n, p);
            turn(pair[0], pair[1], cosine, sine);
        });
        team.sync();
        return ldexp(length, exponent);
    }

    // The largest element is squarable. Gives whether the iteration has converged.
    DEVICE bool triangularise() const {
        for (int j = 0; j < n - 2; j++)
            for (int i = n - 2; i > j; i--) rotate(i, a(i, j), a(i + 1, j), j);
        for (int last = n - 1, steps = 0; last > 0;) {
            int first = last;
            while (first > 0 && !is_negligible(first, steps < 30)) first--;
            team.sync();
            if (first > 0 && team.rank == 0) a(first, first - 1) = 0;
            team.sync();
            if (first < last - 1) {
                if (++steps > 300) return false;
                chase(first, last, steps % 10 == 0);
            } else {
                if (first < last) split(first);
                last = first - 1, steps = 0;
            }
        }
        return true;
    }

    // Whether the element left of the diagonal in row `i` is. The strict test is Ahues and
    // Tisseur's, for both neighbours: dropping the element must not move a small eigenvalue.
    DEVICE bool is_negligible(int i, bool is_strict) const {
        const f64 below = size_of(a(i, i - 1));
        if (below <= 0x1p-960) return true;
        f64 beside = size_of(a(i, i)) + size_of(a(i - 1, i - 1));
        if (beside == 0 && i > 1) beside = size_of(a(i - 1, i - 2));
        if (beside == 0 && i < n - 1) beside = size_of(a(i + 1, i));
        if (!(below <= EPSILON<f64> * beside)) return false;
        const f64 above = size_of(a(i - 1, i)), gap = size_of(a(i - 1, i - 1) - a(i, i));
        const f64 own = fmin(size_of(a(i, i)), size_of(a(i - 1, i - 1)));
        const f64 sum = below + above + own + gap;
        return !is_strict || fmin(below, above) * (fmax(below, above) / sum) <=
                                 EPSILON<f64> * fmin(own, gap) * (fmax(own, gap) / sum);
    }

    // One step on the block from `first` to `last`, shifted by both eigenvalues of its last 2 by 2.
    // An exceptional step takes other shifts, to get out of a cycle.
    DEVICE void chase(int first, int last, bool is_exceptional) const {
        const f64 below = size_of(a(last, last - 1)) + size_of(a(last - 1, last - 2));
        // The last term keeps every scaled element in range.
        const f64 scale = 1 / (below + size_of(a(last, last)) + size_of(a(first, first)) +
                               size_of(a(first + 1, first)) + 0x1p-600);
        auto at = [&](int i, int j) { return a(i, j) * scale; };
        c128 upper = at(last - 1, last - 1), lower = at(last, last),
             across = at(last - 1, last) * at(last, last - 1);
        if (is_exceptional) {
            const f64 size = below * scale;
            upper = lower = lower + 0.75 * size, across = -0.4375 * size * size;
        }
        // The first column of the product of the two shifted matrices.
        const c128 top = at(first, first), next = at(first + 1, first);
        c128 x = (top - upper) * (top - lower) - across + at(first, first + 1) * next;
        c128 y = next * ((top - upper) + (at(first + 1, first + 1) - lower));
        c128 w = next * at(first + 2, first + 1);
        for (int k = first; k < last; k++) {
            const int column = k > first ? k - 1 : -1;
            if (k > first)
                x = a(k, column), y = a(k + 1, column), w = k + 1 < last ? a(k + 2, column) : 0;
            rotate(k, x, rotate(k + 1, y, w, column), column);
        }
    }

    // Makes the block of 2 by 2 at `k` triangular. Of two conjugates, that above the axis comes
    // first.
    DEVICE void split(int k) const {
        const c128 upper = a(k, k), lower = a(k + 1, k + 1), half = (upper - lower) / 2.0;
        const int exponent =
            exponent_of(fmax(size_of(half), fmax(size_of(a(k, k + 1)), size_of(a(k + 1, k)))));
        const c128 p = times_power(half, -exponent), below = times_power(a(k + 1, k), -exponent);
        const c128 across = times_power(a(k, k + 1), -exponent) * below;
        c128 root = sqrt(p * p + across);
        const bool are_conjugates = is_real && root.imag() != 0;
        if (are_conjugates ? root.imag() < 0 : real_of(conjugate(p) * root) < 0) root = -root;
        const c128 far = p + root, near = size_of(far) == 0 ? far : -quotient(across, far);
        // Starting from the nearer diagonal element keeps a small eigenvalue from cancelling.
        const c128 first = are_conjugates ? lower + times_power(far, exponent)
                                          : upper - times_power(near, exponent);
        const c128 second = are_conjugates ? conjugate(first) : lower + times_power(near, exponent);
        rotate(k, far, below, -1);
        team.sync();
        if (team.rank == 0) a(k, k) = first, a(k + 1, k + 1) = second, a(k + 1, k) = 0;
        team.sync();
    }
};

}  // namespace cuda_array
