// The least-squares problem of a cycle of GMRES, which Givens rotations keep triangular.
//
// The problem is solved in Z, which is c128, whatever the type T of the vectors. The triangle is
// packed column after column.
#include "cuda_array/types.cuh"

namespace cuda_array::sparse {

// gmres.rs has the same codes.
enum End { RUNNING, CONVERGED, BROKE };

struct Status {
    i64 columns, end;
};

// The rotation of a row with the next, and the row's right-hand side, `target`. The last row's
// `target` is the residual.
template <class Z>
struct Row {
    Z cosine, sine, target;
};

struct Limits {
    f64 noise, tolerance;
};

// One thread adds column `last` of the Hessenberg matrix, which consists of `parts` and then
// `below`. If the column depends on the others or is not finite, the cycle ends as BROKE instead.
// Column 0 starts a cycle from the norm `residual`.
template <class T, class Z>
__global__ void add_column(i64* words, Z* numbers, Z* triangle, const T* parts, const f64* below,
                           const f64* residual, i64 last, Limits limits) {
    Status& status = *(Status*)words;
    Row<Z>* rows = (Row<Z>*)numbers;
    if (last == 0) status = {0, RUNNING}, rows[0].target = Z(*residual);
    if (status.end != RUNNING) return;

    auto magnitude = [](Z z) { return hypot(z.real(), z.imag()); };
    auto conjugate = [](Z z) { return Z(z.real(), -z.imag()); };
    Z* column = triangle + last * (last + 1) / 2;
    Z pivot = narrow<Z>(widen(parts[0]));
    f64 size = hypot(*below, magnitude(pivot));
    for (i64 row = 0; row < last; row++) {
        const Z next = narrow<Z>(widen(parts[row + 1])), cosine = rows[row].cosine,
                sine = rows[row].sine;
        size = hypot(size, magnitude(next));
        column[row] = conjugate(cosine) * pivot + sine * next;
        pivot = cosine * next - sine * pivot;
    }
    const f64 length = hypot(magnitude(pivot), *below);
    if (!(length > limits.noise * size)) {
        status.end = BROKE;
        return;
    }
    const Z cosine(pivot.real() / length, pivot.imag() / length), rest = rows[last].target;
    const f64 sine = *below / length;
    column[last] = Z(length);
    rows[last] = {cosine, Z(sine), conjugate(cosine) * rest};
    rows[last + 1].target = Z(-sine) * rest;
    status = {last + 1, magnitude(rows[last + 1].target) <= limits.tolerance ? CONVERGED : RUNNING};
}

// One block solves for the weights of the first `count` columns, by back substitution. This
// overwrites the right-hand side.
template <class T, class Z>
__global__ void substitute_back(Z* numbers, const Z* triangle, i64 count, T* weights) {
    Row<Z>* rows = (Row<Z>*)numbers;
    for (i64 last = count - 1; last >= 0; last--) {
        const Z *column = triangle + last * (last + 1) / 2, rest = rows[last].target;
        const Z weight(rest.real() / column[last].real(), rest.imag() / column[last].real());
        if (threadIdx.x == 0) weights[last] = narrow<T>(weight);
        for (i64 row = threadIdx.x; row < last; row += blockDim.x)
            rows[row].target = rows[row].target - column[row] * weight;
        __syncthreads();
    }
}

}  // namespace cuda_array::sparse
