//! Conjugate gradients.

use cuda_safe::Result;

use super::iteration::{Common, check_not_negative, common_setters, has_stalled, norm};
use super::system::System;
use super::{LinearOperator, Solution, Stop};
use crate::extend::named;
use crate::{Array, Expr, Inexact, Operand, assign_all, where_};

/// The options of [`cg`]. The solver has converged once the residual's norm is at most `atol`, or
/// at most `rtol` times the norm of `b`. By default it makes up to ten iterations for each row.
///
/// ```
/// # use cuda_array::{Array, Tolerance, sparse::{Format, Matrix, linalg::{CgOptions, cg}}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let a = Matrix::from_dense(Array::from_slice(&gpu, [2, 2], &[2.0f64, 1.0, 1.0, 2.0])?, Format::Csr)?;
/// let b = Array::from_slice(&gpu, [2], &[4.0, 5.0])?;
/// let solution = cg(&a, &b, CgOptions::default().rtol(1e-10).maxiter(50))?;
/// assert!(solution.x.allclose(Array::from_slice(&gpu, [2], &[1.0, 2.0])?, Tolerance::default())?);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct CgOptions<'a, T> {
    common: Common<'a, T>,
    rtol: f64,
    atol: f64,
    preconditioner: Option<LinearOperator<'a, T>>,
}

impl<T> Default for CgOptions<'_, T> {
    fn default() -> Self {
        Self { common: Common::default(), rtol: 1e-5, atol: 0.0, preconditioner: None }
    }
}

impl<'a, T: Inexact> CgOptions<'a, T> {
    common_setters!();
    setters! {
        /// The relative tolerance: 10⁻⁵ by default.
        rtol(tolerance: f64) => rtol = tolerance;
        /// The absolute tolerance: 0 by default.
        atol(tolerance: f64) => atol = tolerance;
        /// An approximate inverse of the matrix. It must be Hermitian and positive definite too.
        #[doc(alias = "M")]
        preconditioner(inverse: impl Into<LinearOperator<'a, T>>) => preconditioner = Some(inverse.into());
    }
}

/// Solves `a x = b` by conjugate gradients, where `a` is Hermitian and positive definite.
///
/// # Errors
/// If the shapes do not fit, a tolerance is negative, `b` is not finite, or a product or the
/// callback fails. Not converging is no error: see [`Solution`].
pub fn cg<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    b: impl Operand<T>,
    options: CgOptions<'_, T>,
) -> Result<Solution<T>> {
    named("cg", || {
        let (a, CgOptions { mut common, rtol, atol, preconditioner }) = (a.into(), options);
        let limit = common.maxiter.unwrap_or(a.side()?.saturating_mul(10));
        check_not_negative(&[("rtol", rtol), ("atol", atol)])?;
        let system = System::new(a, b, None)?;
        let inverse = system.preconditioner(preconditioner)?;
        let [x, mut r] = system.start(common.x0.take())?;
        let tolerance = system.tolerance(rtol, atol);

        // The recurrence's residual drifts from the true one. So where the recurrence has converged
        // and `x` has not, another run starts from the true residual, and aims lower.
        let mut runs = Runs { system: &system, inverse, common, iterations: 0, limit };
        let (mut unfinished, mut is_first, mut before) = (None, true, None);
        loop {
            let residual = norm(&r)?.item()?;
            let stop = (residual <= tolerance)
                .then_some(Stop::Converged)
                .or(unfinished)
                .or((!residual.is_finite()).then_some(Stop::Breakdown))
                .or(has_stalled(before, residual).then_some(Stop::Stalled));
            if let Some(stop) = stop {
                return system.solution(&x, stop, runs.iterations, residual);
            }
            unfinished = runs.run(&x, &r, if is_first { tolerance } else { tolerance / 2.0 })?;
            (before, is_first) = ((!is_first).then_some(residual), false);
            r = system.residual(&x)?;
        }
    })
}

/// The real part of the inner product, in double precision.
fn dot<T: Inexact>(x: &Array<T>, y: &Array<T>) -> Expr<f64> {
    let mut terms = x.real().cast::<f64>() * y.real().cast::<f64>();
    if T::DTYPE.is_complex() {
        terms = terms + x.imag().cast::<f64>() * y.imag().cast::<f64>();
    }
    terms.sum(..)
}

/// What the runs of the recurrence share.
struct Runs<'a, 'b, T> {
    system: &'a System<'a, T>,
    inverse: Option<LinearOperator<'b, T>>,
    common: Common<'b, T>,
    iterations: usize,
    limit: usize,
}

impl<T: Inexact> Runs<'_, '_, T> {
    /// Improves `x` until the recurrence's residual is within `target`. `r` is the residual of `x`,
    /// and is overwritten. If the run stops short of the target, the reason is returned.
    fn run(&mut self, x: &Array<T>, r: &Array<T>, target: f64) -> Result<Option<Stop>> {
        let Self { system, inverse, common, iterations, limit } = self;
        let stream = system.a.stream();
        // The steps are summed separately from `x`, so that small ones are not rounded away.
        let (correction, p) = (x.zeros_like()?, x.zeros_like()?);
        let (mut squares, mut rho) = (dot(r, r).eval()?, Array::<f64>::ones(stream, [])?);
        let goes_on = |squares: &Array<f64>| squares.sqrt().greater(target) & squares.isfinite();
        let (steps, is_active) = (Array::<i64>::zeros(stream, [])?, goes_on(&squares).eval()?);
        let mut is_interrupted = false;
        for step in 0..*limit - *iterations {
            if (step == 0 || common.looks_after(step)) && !is_active.item()? {
                break;
            }
            let z = inverse.as_ref().map(|inverse| inverse.matvec(r)).transpose()?;
            let next_rho = z.as_ref().map_or_else(|| Ok(squares.view()), |z| dot(r, z).eval())?;
            // After the run has finished, `beta` may be 0 / 0. The operator must not get that NaN.
            let beta = (&next_rho / &rho).cast::<T>();
            let direction = z.as_ref().unwrap_or(r) + &beta * &p;
            p.assign(where_(&is_active & beta.isfinite(), direction, T::nearest(0.0)))?;
            rho = next_rho;

            let q = system.a.matvec(&p)?;
            let alpha = (&rho / dot(&p, &q)).cast::<T>().eval()?;
            let moves = || &is_active & alpha.isfinite();
            assign_all((
                (&correction, where_(moves(), &correction + &alpha * &p, &correction)),
                (r, where_(moves(), r - &alpha * &q, r)),
            ))?;
            squares = dot(r, r).eval()?;
            assign_all((
                (&steps, &steps + moves().cast::<i64>()),
                (&is_active, moves() & goes_on(&squares)),
            ))?;
            is_interrupted = common.callback.is_some()
                && steps.item()? as usize > step
                && system.report(
                    common,
                    x + &correction,
                    *iterations + step + 1,
                    squares.item()?.sqrt(),
                )?;
            if is_interrupted {
                break;
            }
        }
        x.assign(x + correction)?;
        *iterations += steps.item()? as usize;
        Ok(match (is_active.item()?, squares.item()?.sqrt() <= target) {
            (false, false) => Some(Stop::Breakdown),
            _ if is_interrupted => Some(Stop::Interrupted),
            (true, _) => Some(Stop::Limit),
            (false, true) => None,
        })
    }
}
