//! Conjugate gradients.

use cuda_safe::Result;

use super::iteration::{
    Common, Start, check_not_negative, check_preconditioner, common_setters, norm,
};
use super::{LinearOperator, Solution, Stop};
use crate::error::named;
use crate::{Array, Inexact, Operand, assign_all, where_};

/// The options of [`cg`]. It has converged once the residual's norm is at most `atol`, or at most
/// `rtol` times that of `b`. By default it makes up to ten iterations for each row.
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
        /// The relative tolerance, instead of 10⁻⁵.
        rtol(tolerance: f64) => rtol = tolerance;
        /// The absolute tolerance, instead of 0.
        atol(tolerance: f64) => atol = tolerance;
        /// An approximate inverse of the matrix, which is Hermitian and positive definite too.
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
        let (stream, side) = (a.stream(), a.side()?);
        check_not_negative(&[("rtol", rtol), ("atol", atol)])?;
        check_preconditioner(preconditioner.as_ref(), side)?;
        let Start { b_norm, x, residual: r, .. } = common.start(&a, b)?;
        let tolerance = atol.max(rtol * b_norm);

        let (p, mut r_norm) = (x.zeros_like()?, norm(&r)?);
        let mut rho = Array::<T>::ones(stream, [])?;
        let goes_on = |r_norm: &Array<f64>| r_norm.greater(tolerance) & r_norm.isfinite();
        let (steps, is_active) = (Array::<i64>::zeros(stream, [])?, goes_on(&r_norm).eval()?);
        let mut unfinished = Stop::Limit;
        for iteration in 0..common.maxiter.unwrap_or(side.saturating_mul(10)) {
            if (iteration == 0 || common.looks_after(iteration)) && !is_active.item()? {
                break;
            }
            let z = preconditioner.as_ref().map(|inverse| inverse.matvec(&r)).transpose()?;
            let next_rho =
                z.as_ref().map_or_else(|| r_norm.square().cast(), |z| r.vdot(z)).eval()?;
            // Once it has finished this may be 0 / 0, which the operator must not be given.
            let beta = &next_rho / &rho;
            let direction = z.as_ref().unwrap_or(&r) + &beta * &p;
            p.assign(where_(&is_active & beta.isfinite(), direction, T::nearest(0.0)))?;
            rho = next_rho;

            let q = a.matvec(&p)?;
            let alpha = (&rho / p.vdot(&q)).eval()?;
            let moves = || &is_active & alpha.isfinite();
            assign_all((
                (&x, where_(moves(), &x + &alpha * &p, &x)),
                (&r, where_(moves(), &r - &alpha * &q, &r)),
            ))?;
            r_norm = norm(&r)?;
            assign_all((
                (&steps, &steps + moves().cast::<i64>()),
                (&is_active, moves() & goes_on(&r_norm)),
            ))?;
            if common.callback.is_some()
                && steps.item()? as usize > iteration
                && common.report(&x, iteration + 1, r_norm.item()?)?
            {
                unfinished = Stop::Interrupted;
                break;
            }
        }
        let residual = r_norm.item()?;
        let stop = match (residual <= tolerance, is_active.item()?) {
            (true, _) => Stop::Converged,
            (false, true) => unfinished,
            (false, false) => Stop::Breakdown,
        };
        Solution { x, stop, iterations: steps.item()? as usize, residual }.checked()
    })
}
