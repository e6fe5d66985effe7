// The eigenvalues and right eigenvectors of any square matrices, from their Schur forms.
#include "cuda_array/schur.cuh"

namespace cuda_array {

// Turns Z into the eigenvectors. `ends` has room for `n`.
template <class Team>
DEVICE void find_vectors(const Schur<Team>& schur, f64* ends) {
    const Team& team = schur.team;
    const Tile<c128> t = schur.a, z = schur.z;
    const int n = schur.n;
    // The eigenvector `k` of T ends at its element `k`. Those before go into row `k`, left of the
    // diagonal.
    team.each(0, n, [&](int k) {
        const f64 least = fmax(EPSILON<f64> * size_of(t(k, k)), 0x1p-1000);
        f64 end = 1;
        for (int i = k - 1; i >= 0; i--) {
            c128 sum = t(i, k) * end;
#pragma unroll 1
            for (int j = i + 1; j < k; j++) sum = add_product(sum, t(i, j), t(k, j));
            // Between real eigenvalues, an imaginary part is noise that a small gap would amplify.
            if (schur.is_real && t(k, k).imag() == 0 && t(i, i).imag() == 0) sum = sum.real();
            c128 gap = t(k, k) - t(i, i);
            if (size_of(gap) < least) gap = least;
            // Where this element would be huge, the others are scaled down.
            const int excess = exponent_of(sum) - exponent_of(gap);
            if (excess > 100) {
                sum = times_power(sum, -excess), end = ldexp(end, -excess);
#pragma unroll 1
                for (int j = i + 1; j < k; j++) t(k, j) = times_power(t(k, j), -excess);
            }
            t(k, i) = quotient(sum, gap);
        }
        ends[k] = end;
    });
    team.sync();
    team.each(0, n, [&](int i) {
        for (int k = n - 1; k >= 0; k--) {
            c128 sum = z(i, k) * ends[k];
#pragma unroll 1
            for (int j = 0; j < k; j++) sum = add_product(sum, z(i, j), t(k, j));
            z(i, k) = schur.is_real && t(k, k).imag() == 0 ? sum.real() : sum;
        }
    });
    team.sync();
}

// As in LAPACK, each eigenvector has the norm 1, and its largest element is real.
template <class Team>
DEVICE void normalise(const Schur<Team>& schur, const c128* values) {
    const Tile<c128> z = schur.z;
    const int n = schur.n;
    schur.team.each(0, n, [&](int k) {
        if (schur.is_real && values[k].imag() < 0) return;
        int best = 0;
#pragma unroll 1
        for (int i = 1; i < n; i++) best = size_of(z(i, k)) > size_of(z(best, k)) ? i : best;
        const c128 largest = z(best, k);
        f64 square = 0;
#pragma unroll 1
        for (int i = 0; i < n; i++)
            square = add_square(square, z(i, k) = i == best ? 1 : quotient(z(i, k), largest));
#pragma unroll 1
        for (int i = 0; i < n; i++) {
            z(i, k) = z(i, k) / sqrt(square);
            if (schur.is_real && values[k].imag() > 0 && k + 1 < n)
                z(i, k + 1) = conjugate(z(i, k));
        }
    });
    schur.team.sync();
}

// Eliminates the nearly singular `schur.a` with complete pivoting, until what is left is
// `negligible`. If that rest is below `residual`, a null vector replaces column `k` of Z. Its free
// variables keep their values, so that the vectors of a repeated eigenvalue stay apart. `order` has
// room for `n`.
template <class Team>
DEVICE void replace_by_null_vector(const Schur<Team>& schur, int k, f64 negligible, f64 residual,
                                   int* order) {
    const Team& team = schur.team;
    const Tile<c128> a = schur.a, z = schur.z;
    const int n = schur.n;
    team.each(0, n, [&](int j) { order[j] = j; });
    int step = 0;
    f64 rest;
    for (;; step++) {
        struct Pivot {
            f64 size;
            int place;
        } best{-1, 0};
        team.each_cell(n - step, n - step, [&](int i, int j) {
            const f64 size = size_of(a(step + i, step + j));
            if (size > best.size) best = {size, (step + i) * n + step + j};
        });
        best = team.reduce(best, [](Pivot x, Pivot y) {
            return y.size > x.size || (y.size == x.size && y.place < x.place) ? y : x;
        });
        rest = best.size;
        if (rest <= negligible || step == n - 1) break;
        team.each(0, n, [&](int j) { swap(a(step, j), a(best.place / n, j)); });
        team.sync();
        team.each(0, n, [&](int i) { swap(a(i, step), a(i, best.place % n)); });
        if (team.rank == 0) swap(order[step], order[best.place % n]);
        team.sync();
        team.each(step + 1, n, [&](int j) { a(step, j) = quotient(a(step, j), a(step, step)); });
        team.sync();
        team.fill(a, step + 1, n, step + 1, n,
                  [&](int i, int j) { return add_product(a(i, j), -a(i, step), a(step, j)); });
        team.sync();
    }
    if (team.rank == 0 && rest < residual) {
        f64 most = 0;
        for (int i = step; i < n; i++) most = fmax(most, size_of(z(order[i], k)));
        for (int i = step; i < n; i++)
            z(order[i], k) = most > 0 ? z(order[i], k) / most : c128(i == n - 1);
        for (int i = step - 1; i >= 0; i--) {
            c128 sum = 0;
#pragma unroll 1
            for (int j = i + 1; j < n; j++) sum = add_product(sum, -a(i, j), z(order[j], k));
            z(order[i], k) = sum;
        }
    }
    team.sync();
}

// Undoing the balancing magnifies the errors in the small elements of an eigenvector, at worst
// until it is none. So each is checked against the `given` matrix, and found again from that if
// need be. `values` times 2^exponent are the eigenvalues.
template <class T, class Team>
DEVICE void mend_vectors(const Schur<Team>& schur, Matrices<const T> given, const c128* values,
                         int exponent, f64 largest, int* order) {
    const Team& team = schur.team;
    const int n = schur.n;
    const int shift = shift_into(exponent_of(largest), SQUARABLE<f64>, SQUARABLE<f64>);
    for (int k = 0; k < n; k++) {
        if (schur.is_real && values[k].imag() < 0) continue;
        const c128 value = times_power(values[k], exponent + shift);
        team.each_cell(n, n, [&](int i, int j) {
            schur.a(i, j) = times_power(c128(given(i, j)), shift) - (i == j ? value : c128(0));
        });
        team.sync();
        f64 residual = 0;
        team.each(0, n, [&](int i) {
            c128 sum = 0;
#pragma unroll 1
            for (int j = 0; j < n; j++) sum = add_product(sum, schur.a(i, j), schur.z(j, k));
            residual = fmax(residual, size_of(sum));
        });
        residual = team.largest(residual);
        const f64 unit = n * ldexp(largest, shift);
        if (residual > 4 * EPSILON<T> * unit)
            replace_by_null_vector(schur, k, EPSILON<T> * unit, residual, order);
    }
}

// `vectors` may be left out.
template <class T, class Team>
__global__ void __launch_bounds__(512)
    eig(Jobs jobs, i64 side, Matrices<const T> from, Matrices<complex<RealOf<T>>> values,
        Matrices<complex<RealOf<T>>> vectors) {
    Team::for_each_job(jobs, [&](Team& team) {
        const int n = side, z_rows = vectors.first ? n : 0;
        const Tile<c128> a = team.take_tile(n, n), z = team.take_tile(z_rows, n);
        c128 *const spare = team.take(n), *const diagonal = team.take(n);
        const Schur<Team> schur{team, a, z, n, z_rows, !is_complex<T>};
        team.each_cell(z_rows, n, [&](int i, int j) { z(i, j) = i == j; });
        const f64 largest = team.largest(team.load(a, n, n, BAD_MATRIX, team.job, from[team.job]));
        const bool is_scaled = schur.balance((int*)spare);

        f64 most = 0;
        team.each_cell(n, n, [&](int i, int j) { most = fmax(most, size_of(a(i, j))); });
        const int exponent = scale_to(team, a, n, n, team.largest(most), SQUARABLE<f64>);
        if (!schur.triangularise()) team.fail(UNCONVERGED, team.job);
        team.each(0, n, [&](int k) {
            diagonal[k] = a(k, k), values[team.job](0, k) = times_power(a(k, k), exponent);
        });
        if (!vectors.first) return;
        find_vectors(schur, (f64*)spare);
        normalise(schur, diagonal);
        if (is_scaled) {
            mend_vectors(schur, from[team.job], diagonal, exponent, largest, (int*)spare);
            normalise(schur, diagonal);
        }
        team.store(vectors[team.job], z, n, n);
    });
}

}  // namespace cuda_array
