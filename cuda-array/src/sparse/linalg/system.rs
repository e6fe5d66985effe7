//! A linear system as the iterative solvers see it: scaled to a moderate size.

use cuda_safe::Result;

use super::iteration::{Common, interrupts, norm};
use super::scale::{Moderate, excess, exponent_of, shifted, shifted_number};
use super::{LinearOperator, Progress, Solution, Stop};
use crate::extend::ensure;
use crate::extend::scaling::ldexp;
use crate::sparse::dense;
use crate::{Array, Expr, Inexact, Operand};

/// The caller's matrix and right-hand side, each divided by a power of two. Iterates, residuals and
/// tolerances are in this scale until they are returned.
pub(super) struct System<'a, T> {
    pub(super) a: LinearOperator<'a, T>,
    pub(super) a_shift: i32,
    b: Moderate<T>,
    pub(super) b_norm: f64,
}

impl<'a, T: Inexact> System<'a, T> {
    /// A least-squares problem has a `damp`, which counts towards the size of the matrix.
    pub(super) fn new(
        a: LinearOperator<'a, T>,
        b: impl Operand<T>,
        damp: Option<f64>,
    ) -> Result<Self> {
        let (shape, b) = (a.shape(), dense(a.stream(), b)?);
        ensure!(b.shape() == [shape[0]], "shapes {shape:?} and {:?} do not fit", b.shape());
        let b = Moderate::new(&b)?;
        let b_norm = norm(&b.vector)?.item()?;
        ensure!(b_norm.is_finite(), "the norm of the right-hand side is {b_norm}");
        let gain = match damp {
            Some(damp) => b.gain(&a.adjoint())?.max(exponent_of(damp)),
            None => b.gain(&a)?,
        };
        let a_shift = gain.map_or(0, excess::<T>);
        Ok(Self { a: a.shifted(-a_shift), a_shift, b, b_norm })
    }

    /// The caller's solution is this system's times 2 to this power.
    fn x_shift(&self) -> i32 {
        self.b.shift - self.a_shift
    }

    /// The largest norm of a residual that has converged.
    pub(super) fn tolerance(&self, rtol: f64, atol: f64) -> f64 {
        shifted_number(atol, -self.b.shift).max(rtol * self.b_norm)
    }

    /// A preconditioner with a moderate gain. No solver's iterates depend on its scale.
    pub(super) fn preconditioner<'b>(
        &self,
        given: Option<LinearOperator<'b, T>>,
    ) -> Result<Option<LinearOperator<'b, T>>> {
        let Some(given) = given else { return Ok(None) };
        let (shape, wanted) = (given.shape(), self.a.shape());
        ensure!(shape == wanted, "the preconditioner has shape {shape:?}, not {wanted:?}");
        Ok(Some(self.b.moderated(given)?.0))
    }

    /// The first iterate and its residual, as new arrays that the solver may write.
    pub(super) fn start(&self, x0: Option<Expr<T>>) -> Result<[Array<T>; 2]> {
        let (stream, columns) = (self.a.stream(), self.a.shape()[1]);
        let x0 = x0.map(|x0| dense(stream, x0)).transpose()?;
        if let Some(x0) = &x0 {
            ensure!(x0.shape() == [columns], "x0 has shape {:?}, not [{columns}]", x0.shape());
        }
        let Some(x0) = x0.filter(|_| self.b_norm > 0.0) else {
            return Ok([Array::zeros(stream, [columns])?, self.b.vector.copy()?]);
        };
        let x = shifted(&x0, -self.x_shift())?.copy()?;
        self.residual(&x).map(|residual| [x, residual])
    }

    /// The true residual, as a new array. `x` is first rounded to what the caller's scale can hold,
    /// so that an `x` that overflows or underflows there is not taken for a solution.
    pub(super) fn residual(&self, x: &Array<T>) -> Result<Array<T>> {
        if self.x_shift() != 0 {
            x.assign(ldexp(ldexp(x, self.x_shift()), -self.x_shift()))?;
        }
        self.a.residual(x, &self.b.vector)
    }

    /// Calls the callback, if there is one, and returns whether it asks to stop.
    pub(super) fn report(
        &self,
        common: &mut Common<'_, T>,
        x: impl Operand<T>,
        iterations: usize,
        residual: f64,
    ) -> Result<bool> {
        if common.callback.is_none() {
            return Ok(false);
        }
        let x = shifted(&dense(self.a.stream(), x)?, self.x_shift())?.read_only();
        let residual = shifted_number(residual, self.b.shift);
        interrupts(&mut common.callback, Progress { x, iterations, residual })
    }

    /// The result in the caller's scale.
    pub(super) fn solution(
        &self,
        x: &Array<T>,
        stop: Stop,
        iterations: usize,
        residual: f64,
    ) -> Result<Solution<T>> {
        let (x, residual) = (shifted(x, self.x_shift())?, shifted_number(residual, self.b.shift));
        // The residual may be finite although `x` is not, since a sparse product skips empty
        // columns.
        let is_broken = stop.is_converged() && !x.isfinite().all(..).item()?;
        Ok(Solution {
            x,
            stop: if is_broken { Stop::Breakdown } else { stop },
            iterations,
            residual,
        })
    }
}
