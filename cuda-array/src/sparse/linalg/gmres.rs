//! The generalised minimal residual method, with restarts.

use cuda_safe::Result;

use super::basis::{Basis, NOISE};
use super::iteration::{
    Common, Start, check_not_negative, check_preconditioner, common_setters, epsilon, norm,
    normalized,
};
use super::{LinearOperator, Solution, Stop};
use crate::error::ensure;
use crate::sparse::named;
use crate::{Array, Complex, Inexact, Operand};

type Z = Complex<f64>;

/// The host looks at the residual after this many steps, and at the end of a cycle.
const STEPS_BETWEEN_LOOKS: usize = 10;

/// The options of [`gmres`]. It has converged once the residual's norm is at most `atol`, or at
/// most `rtol` times that of `b`. An iteration is a whole cycle, and by default it makes up to ten
/// for each row.
#[derive(Debug)]
#[must_use]
pub struct GmresOptions<'a, T> {
    common: Common<'a, T>,
    rtol: f64,
    atol: f64,
    restart: usize,
    preconditioner: Option<LinearOperator<'a, T>>,
}

impl<T> Default for GmresOptions<'_, T> {
    fn default() -> Self {
        Self { common: Common::default(), rtol: 1e-5, atol: 0.0, restart: 20, preconditioner: None }
    }
}

impl<'a, T: Inexact> GmresOptions<'a, T> {
    common_setters!();
    setters! {
        /// The relative tolerance, instead of 10⁻⁵.
        rtol(tolerance: f64) => rtol = tolerance;
        /// The absolute tolerance, instead of 0.
        atol(tolerance: f64) => atol = tolerance;
        /// The steps in a cycle, instead of 20. Each takes the memory of a vector.
        restart(steps: usize) => restart = steps;
        /// An approximate inverse of the matrix. It is applied on the right, so that what is
        /// minimised is the true residual.
        #[doc(alias = "M")]
        preconditioner(inverse: impl Into<LinearOperator<'a, T>>) => preconditioner = Some(inverse.into());
    }
}

/// A cycle's least-squares problem, which plane rotations keep triangular.
struct Projected {
    columns: Vec<Vec<Z>>,
    /// Cosines and sines.
    rotations: Vec<(Z, f64)>,
    /// One longer than the others. Its last element is the residual.
    target: Vec<Z>,
}

impl Projected {
    /// Adds a column of the Hessenberg matrix, unless it depends on the others or is not finite.
    fn push(&mut self, column: &[Z], noise: f64) -> bool {
        let (last, mut column) = (self.columns.len(), column.to_vec());
        let size = column.iter().fold(0.0, |size: f64, z| size.hypot(z.norm()));
        for (row, (cos, sin)) in self.rotations.iter().enumerate() {
            let (a, b) = (column[row], column[row + 1]);
            (column[row], column[row + 1]) = (cos.conj() * a + sin * b, cos * b - sin * a);
        }
        let (pivot, below) = (column[last], column[last + 1].re);
        let length = pivot.norm().hypot(below);
        let is_new = length > noise * size;
        if is_new {
            let (cos, sin, rest) = (pivot / length, below / length, self.target[last]);
            column[last] = length.into();
            self.target[last] = cos.conj() * rest;
            self.target.push(-sin * rest);
            self.rotations.push((cos, sin));
            self.columns.push(column);
        }
        is_new
    }

    fn residual(&self) -> f64 {
        self.target[self.columns.len()].norm()
    }

    fn solve(mut self) -> Vec<Z> {
        self.target.pop();
        for (row, column) in self.columns.iter().enumerate().rev() {
            let weight = self.target[row] / column[row].re;
            self.target[row] = weight;
            self.target[..row].iter_mut().zip(column).for_each(|(rest, z)| *rest -= z * weight);
        }
        self.target
    }
}

/// Extends the basis from its first vector, which is the residual over `residual`. It gives the
/// weights of the best correction, and whether the method broke down.
fn cycle<T: Inexact>(
    basis: &Basis<T>,
    product: impl Fn(Array<T>) -> Result<Array<T>>,
    [residual, tolerance]: [f64; 2],
) -> Result<(Vec<Z>, bool)> {
    let steps = basis.0.shape()[0] - 1;
    let mut small = Projected { columns: vec![], rotations: vec![], target: vec![residual.into()] };
    for first in (0..steps).step_by(STEPS_BETWEEN_LOOKS) {
        let batch = first..steps.min(first + STEPS_BETWEEN_LOOKS);
        let columns = Array::<T>::zeros(basis.0.stream(), [batch.len(), steps + 1])?;
        for step in batch.clone() {
            let (parts, length) = basis.extend(step + 1, &product(basis.vector(step)?)?, None)?;
            let column = columns.slice_axis(0, step - first)?;
            column.slice_axis(0, ..=step)?.assign(parts)?;
            column.slice_axis(0, step + 1)?.assign(length.cast::<T>())?;
        }
        let columns = columns.cast::<Z>().to_vec()?;
        for (step, column) in batch.zip(columns.chunks(steps + 1)) {
            let is_new = small.push(&column[..step + 2], NOISE * epsilon::<T>());
            if !is_new || small.residual() <= tolerance {
                return Ok((small.solve(), !is_new));
            }
        }
    }
    Ok((small.solve(), false))
}

/// Solves `a x = b` by restarted GMRES, where `a` is any square matrix.
///
/// # Errors
/// If the shapes do not fit, a tolerance is negative, `restart` is 0, `b` is not finite, or a
/// product fails. Not converging is no error: see [`Solution`].
pub fn gmres<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    b: impl Operand<T>,
    options: GmresOptions<'_, T>,
) -> Result<Solution<T>> {
    named("gmres", || {
        let GmresOptions { mut common, rtol, atol, restart, preconditioner } = options;
        let a = a.into();
        let (stream, side) = (a.stream(), a.side()?);
        check_not_negative(&[("rtol", rtol), ("atol", atol)])?;
        check_preconditioner(preconditioner.as_ref(), side)?;
        ensure!(restart > 0, "restart must be at least 1");
        let Start { b, b_norm, x, residual: r } = common.start(&a, b)?;
        let (tolerance, limit) = (atol.max(rtol * b_norm), common.maxiter.unwrap_or(side * 10));
        let inverse = |v: Array<T>| match &preconditioner {
            Some(inverse) => inverse.matvec(v),
            None => Ok(v),
        };

        let basis = Basis::new(stream, restart.min(side) + 1, side)?;
        let (mut iterations, mut is_stuck) = (0, false);
        loop {
            let r_norm = norm(&r)?;
            let residual = r_norm.item()?;
            if iterations > 0 {
                common.report(&x, iterations, residual);
            }
            let stops = [
                (residual <= tolerance, Stop::Converged),
                (is_stuck || !residual.is_finite(), Stop::Breakdown),
                (iterations == limit, Stop::Limit),
            ];
            if let Some((_, stop)) = stops.into_iter().find(|stop| stop.0) {
                return Ok(Solution { x, stop, iterations, residual });
            }
            basis.vector(0)?.assign(normalized(&r, &r_norm))?;
            let (weights, broke) = cycle(&basis, |v| a.matvec(inverse(v)?), [residual, tolerance])?;
            if !weights.is_empty() {
                let weights = Array::from_slice(stream, [weights.len()], &weights)?;
                x.assign(&x + inverse(basis.combined(&weights.cast().eval()?)?)?)?;
                r.assign(&b - a.matvec(&x)?)?;
            }
            // Rounding can end a cycle early on a regular matrix, and then the next one gains.
            is_stuck = broke && (weights.is_empty() || norm(&r)?.item()? > 0.99 * residual);
            iterations += 1;
        }
    })
}
