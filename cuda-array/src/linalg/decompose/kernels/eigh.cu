// The eigenvalues and eigenvectors of Hermitian matrices, by Jacobi's method. An element is rotated
// away until it is negligible beside its two diagonal elements, which keeps small eigenvalues
// accurate.
#include "cuda_array/jacobi.cuh"

namespace cuda_array {

// `vectors` may be left out.
template <class T, class Team>
__global__ void __launch_bounds__(512) eigh(Jobs jobs, i64 side, Matrices<const T> from,
                                            Matrices<RealOf<T>> values, Matrices<T> vectors) {
    typedef typename Team::Number Number;
    typedef typename Team::Real Real;
    Team::for_each_job(jobs, [&](Team& team) {
        // An odd side gets a row and a column of zeros, which no rotation touches.
        const int n = Team::side(side), pairs = (n + 1) / 2, even = 2 * pairs;
        const int vector_rows = vectors.first ? n : 0;
        // The lanes of a warp go along diagonals, which an even pitch spreads over all banks.
        const Tile<Number> a{team.take(even * even), even, 1};
        Number* sines = team.take(pairs);
        Real* versines = team.template take<Real>(pairs);
        int* sources = team.template take<int>(n);
        const Tile<Number> v = team.take_tile(vector_rows, even);

        const Matrices<const T> own = from[team.job];
        const Real largest =
            team.largest(team.load(a, even, even, BAD_MATRIX, team.job, [&](int i, int j) {
                const T x = own(min(max(i, j), n - 1), min(min(i, j), n - 1));
                return max(i, j) == n ? T(0) : i == j ? T(real_of(x)) : i > j ? x : conjugate(x);
            }));
        if constexpr (is_single<Number>) {
            if (team.defer(are_columns_graded(team, a, n, n, largest))) return;
        }
        team.each_cell(vector_rows, even, [&](int i, int j) { v(i, j) = i == j; });
        const int exponent = scale_to(team, a, n, n, largest, SQUARABLE<Number>);

        bool has_rotated;
        int sweeps = 0;
        do {
            has_rotated = false;
#pragma unroll Team::UNROLL
            for (int round = 0; round < even - 1; round++) {
                bool is_needed = false;
                team.each(0, pairs, [&](int index) {
                    const auto [p, q] = pair_of(index, round, even);
                    const Real first = real_of(a(p, p)), second = real_of(a(q, q)),
                               size = modulus(a(p, q));
                    const Real negligible =
                        EPSILON<Real> / 2 * sqrt(fabs(first)) * sqrt(fabs(second));
                    Rotation<Number> rotation{0, 0};
                    if (size > fmax(negligible, TINY_SQUARE<Real>)) {
                        Real moved;
                        rotation = Rotation<Number>::of(first, second, a(p, q), size, moved);
                        a(p, p) = first - moved, a(q, q) = second + moved, a(p, q) = a(q, p) = 0;
                        is_needed = true;
                    }
                    sines[index] = rotation.sine, versines[index] = rotation.versine;
                });
                has_rotated |= is_needed;
                if (!team.any_in_lockstep(is_needed)) continue;

                auto rotation_of = [&](int index) {
                    return Rotation<Number>{sines[index], versines[index]};
                };
                // Two pairs cross in two blocks of 2 by 2, which are each other's adjoints.
                team.each_cell(pairs / 2, pairs, [&](int distance, int index) {
                    const int ahead = index + distance + 1,
                              other = ahead < pairs ? ahead : ahead - pairs;
                    if (2 * (distance + 1) == pairs && other < index) return;
                    const Pair rows = pair_of(index, round, even),
                               columns = pair_of(other, round, even);
                    Number pp = a(rows.p, columns.p), pq = a(rows.p, columns.q);
                    Number qp = a(rows.q, columns.p), qq = a(rows.q, columns.q);
                    const Rotation<Number> left = rotation_of(index).adjoint(),
                                           right = rotation_of(other);
                    right.apply(pp, pq), right.apply(qp, qq), left.apply(pp, qp),
                        left.apply(pq, qq);
                    auto set = [&](int i, int j, Number x) { a(i, j) = x, a(j, i) = conjugate(x); };
                    set(rows.p, columns.p, pp), set(rows.p, columns.q, pq);
                    set(rows.q, columns.p, qp), set(rows.q, columns.q, qq);
                });
                const Groups group = team.groups_across(pairs);
#pragma unroll Team::UNROLL
                for (int index = group.lane; index < pairs; index += group.width) {
                    const Pair columns = pair_of(index, round, even);
                    const Rotation<Number> rotation = rotation_of(index);
#pragma unroll Team::UNROLL
                    for (int i = group.index; i < vector_rows; i += group.count)
                        rotation.apply(v(i, columns.p), v(i, columns.q));
                }
                team.sync();
            }
        } while (team.any_in_lockstep(has_rotated) && ++sweeps < MAX_SWEEPS);
        if (has_rotated) team.fail(UNCONVERGED, team.job);

        sort_indices(team, sources, n, [&](int i) { return real_of(a(i, i)); });
        team.each(0, n, [&](int j) {
            values[team.job](0, j) = ldexp(real_of(a(sources[j], sources[j])), exponent);
        });
        if (!vectors.first) return;
        team.sync();
        team.each_cell(n, n, [&](int i, int j) { a(i, j) = v(i, sources[j]); });
        team.store(vectors[team.job], a, n, n);
    });
}

}  // namespace cuda_array
