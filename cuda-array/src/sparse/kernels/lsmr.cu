// The scalar recurrences of Fong and Saunders's LSMR, with the paper's names. Each kernel runs in a
// single thread.
#include "cuda_array/types.cuh"

namespace cuda_array::sparse {

// lsmr.rs has the same codes.
enum Stop { RUNNING, CONVERGED, LEAST_SQUARES, ILL_CONDITIONED, BREAKDOWN };

struct Lsmr {
    // What the host and the vector updates read.
    f64 stop, iterations, residual, moves, hbar_weight, x_weight, h_weight;
    f64 alphabar, zeta, zetabar, rho, rhobar, cbar, sbar;
    // For the norm of the residual.
    f64 betadd, betad, rhodold, tautildeold, thetatilde, d;
    // For the norm and the condition of the matrix.
    f64 squares, a_norm, largest, smallest, condition;
};

struct Settings {
    // `b_error` is btol times the norm of b.
    f64 damp, atol, b_error, gradient_tolerance, conlim;
};

// The rotation that takes (a, b) to (r, 0).
struct Rotation {
    f64 r, c, s;
    DEVICE Rotation(f64 a, f64 b) : r(hypot(a, b)), c(r == 0 ? 1 : a / r), s(r == 0 ? 0 : b / r) {}
};

// `state` must start as zeros.
template <int WORDS>
__global__ void start_lsmr(f64* state, const f64* alpha, const f64* beta) {
    static_assert(sizeof(Lsmr) == WORDS * sizeof(f64));
    Lsmr& s = *(Lsmr*)state;
    s.alphabar = *alpha, s.zetabar = *alpha * *beta, s.squares = *alpha * *alpha;
    s.residual = s.betadd = *beta;
    s.rho = s.rhobar = s.cbar = s.rhodold = 1, s.smallest = 1e300;
    s.stop = *beta == 0 ? CONVERGED : *alpha == 0 ? LEAST_SQUARES : RUNNING;
    if (!isfinite(*alpha + *beta)) s.stop = BREAKDOWN;
}

template <int WORDS>
__global__ void step_lsmr(f64* state, const f64* next_alpha, const f64* next_beta, Settings given) {
    Lsmr& s = *(Lsmr*)state;
    const f64 alpha = *next_alpha, beta = *next_beta;
    if (s.stop == RUNNING && !isfinite(alpha + beta)) s.stop = BREAKDOWN;
    s.moves = s.stop == RUNNING;
    if (!s.moves) return;

    const Rotation hat(s.alphabar, given.damp), plain(hat.r, beta);
    const f64 theta = plain.s * alpha, thetabar = s.sbar * plain.r, diagonal = s.cbar * plain.r;
    const Rotation bar(diagonal, theta);
    const f64 zeta = bar.c * s.zetabar;
    s.hbar_weight = thetabar / s.rho * (plain.r / s.rhobar);
    s.x_weight = zeta / plain.r / bar.r;
    s.h_weight = theta / plain.r;

    const f64 acute = hat.c * s.betadd, check = hat.s * s.betadd;
    const Rotation tilde(s.rhodold, thetabar);
    s.tautildeold = (s.zeta - s.thetatilde * s.tautildeold) / tilde.r;
    s.thetatilde = tilde.s * bar.r, s.rhodold = tilde.c * bar.r;
    s.betad = tilde.c * plain.c * acute - tilde.s * s.betad;
    s.betadd = -plain.s * acute, s.d += check * check;
    const f64 gap = s.betad - (zeta - s.thetatilde * s.tautildeold) / s.rhodold;
    s.residual = sqrt(s.d + gap * gap + s.betadd * s.betadd);

    s.a_norm = sqrt(s.squares + beta * beta), s.squares += beta * beta + alpha * alpha;
    if (s.iterations > 0)
        s.largest = fmax(s.largest, s.rhobar), s.smallest = fmin(s.smallest, s.rhobar);
    s.condition = fmax(s.largest, diagonal) / fmin(s.smallest, diagonal);

    s.alphabar = plain.c * alpha, s.zeta = zeta, s.zetabar *= -bar.s;
    s.rho = plain.r, s.rhobar = bar.r, s.cbar = bar.c, s.sbar = bar.s;
    s.iterations++;
}

template <int WORDS>
__global__ void test_lsmr(f64* state, const f64* x_norm, Settings given) {
    Lsmr& s = *(Lsmr*)state;
    if (!s.moves) return;
    // An infinite norm would pass any test.
    if (!isfinite(s.residual + s.a_norm + *x_norm))
        s.stop = BREAKDOWN;
    else if (s.residual <= given.b_error + given.atol * s.a_norm * *x_norm)
        s.stop = CONVERGED;
    else if (fabs(s.zetabar) <= given.gradient_tolerance * s.a_norm * s.residual)
        s.stop = LEAST_SQUARES;
    else if (s.condition >= given.conlim)
        s.stop = ILL_CONDITIONED;
}

}  // namespace cuda_array::sparse
