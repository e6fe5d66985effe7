// Cholesky's factor, one panel of columns after another.
#include "cuda_array/team.cuh"

namespace cuda_array {

// Gives the order of the first leading minor that is not positive, or else 0.
template <class T, class Team>
DEVICE int factorise(const Team& team, Tile<T> a, int n) {
    constexpr int PANEL = Team::PANEL;
    const int width = team.groups_of(5).width;
    int failed_order = 0;
#pragma unroll 1
    for (int first = 0; first < n; first += PANEL) {
        const int end = min(first + PANEL, n);
        // A thread takes a row, and subtracts the panel's earlier columns from column `k`. Each
        // works out the diagonal element too, which saves a wait.
#pragma unroll Team::UNROLL
        for (int k = first; k < end; k++) {
            auto remainder = [&](int i) {
                T sum = a(i, k);
                UNROLLED(int p = 0; p < PANEL - 1; p++) {
                    if (first + p < k)
                        sum = add_product(sum, -a(i, first + p), conjugate(a(k, first + p)));
                }
                return sum;
            };
            const RealOf<T> square = real_of(remainder(k)), root = sqrt(square);
            if (!(square > 0) && failed_order == 0) failed_order = k + 1;
            team.each(k + 1, n, [&](int i) { a(i, k) = remainder(i) / root; });
            team.sync();
            if (team.rank == 0) a(k, k) = root;
        }
        // Strips as wide as a group cover the rest of the lower triangle, and little more.
#pragma unroll 1
        for (int left = end; left < n; left += width) {
            team.fill(a, left, n, left, min(left + width, n), [&](int i, int j) {
                T sum = a(i, j);
                UNROLLED(int p = 0; p < PANEL; p++)
                sum = add_product(sum, -a(i, first + p), conjugate(a(j, first + p)));
                return sum;
            });
        }
        team.sync();
    }
    return failed_order;
}

template <class T, class Team>
__global__ void __launch_bounds__(512)
    cholesky(Jobs jobs, i64 side, Matrices<const T> from, Matrices<T> to) {
    Team::for_each_job(jobs, [&](Team& team) {
        const int n = Team::side(side);
        const Tile<T> a = team.take_tile(n, n);
        int* shifts = team.template take<int>(n);
        const Matrices<const T> own = from[team.job];
        team.load(a, n, n, BAD_MATRIX, team.job, [&](int i, int j) {
            const T x = own(i, j);
            return j <= i ? x : T(0);
        });

        // Each variable is scaled by a power of two, so that its own element is of moderate size.
        bool is_scaled = false;
        team.each(0, n, [&](int i) {
            shifts[i] = shift_into(exponent_of(a(i, i)), -MODERATE<T>, MODERATE<T>) / 2;
            is_scaled |= shifts[i] != 0;
        });
        is_scaled = team.any_in_lockstep(is_scaled);
        if (is_scaled) {
            team.each_cell(
                n, n, [&](int i, int j) { a(i, j) = times_power(a(i, j), shifts[i] + shifts[j]); });
            team.sync();
        }

        const int failed_order = factorise(team, a, n);
        if (failed_order > 0 && team.rank == 0) team.fail(INDEFINITE, team.job, failed_order);

        team.each_cell(n, n, [&](int i, int j) {
            if (j > i)
                a(i, j) = 0;
            else if (is_scaled)
                a(i, j) = times_power(a(i, j), -shifts[i]);
        });
        team.store(to[team.job], a, n, n);
    });
}

}  // namespace cuda_array
