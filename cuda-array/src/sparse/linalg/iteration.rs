//! What the iterative solvers share.
//!
//! A solver decides on the device when it has finished, and from then on its steps change nothing.
//! So the host needs to check only now and then, and the result does not depend on when it checks.

use std::fmt;
use std::ops::ControlFlow;

use cuda_safe::Result;

use crate::extend::{ensure, numerical};
use crate::{Array, Complex, Expr, Inexact, linalg, where_};

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "info", alias = "istop")]
pub enum Stop {
    /// The true residual, computed from the result, is within the tolerance.
    Converged,
    /// The residual is as small as any can be, within the tolerance: `lsmr` has converged.
    LeastSquares,
    /// `maxiter` was reached.
    Limit,
    /// The estimate of the condition number passed `conlim`.
    IllConditioned,
    /// No further step could be taken: the matrix is singular, is not of the kind that the method
    /// needs, or gives NaN or an infinity.
    Breakdown,
    /// The callback returned [`ControlFlow::Break`] before the solver had finished.
    Interrupted,
    /// Rounding keeps the true residual above the tolerance, and further iterations do not lower
    /// it. The result is about as good as its type allows.
    Stalled,
}

impl Stop {
    pub(super) fn is_converged(self) -> bool {
        matches!(self, Self::Converged | Self::LeastSquares)
    }

    /// An `Err` unless the solver has converged. The message ends with `details`.
    pub(super) fn check(self, iterations: usize, details: &str) -> Result<()> {
        if self.is_converged() {
            return Ok(());
        }
        Err(numerical!(
            "the solver did not converge: {self:?} after {iterations} iterations{details}"
        ))
    }
}

/// The result of an iterative solver, whether or not it has converged.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the solver may not have converged"]
pub struct Solution<T> {
    /// The last iterate.
    pub x: Array<T>,
    /// Why the solver stopped.
    pub stop: Stop,
    /// How many iterations were made.
    pub iterations: usize,
    /// The norm of the true residual of `x`. For `lsmr` it includes the damping term.
    pub residual: f64,
}

impl<T> Solution<T> {
    /// Whether `x` is within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop.is_converged()
    }

    /// Returns `x`, provided that the solver has converged.
    ///
    /// # Errors
    /// If the solver has not converged.
    pub fn into_converged(self) -> Result<Array<T>> {
        self.stop.check(self.iterations, &format!(", with residual {:e}", self.residual))?;
        Ok(self.x)
    }
}

pub(super) type Callback<'a, P> = Box<dyn FnMut(P) -> Result<ControlFlow<()>> + Send + 'a>;

/// Whether there is a callback, and it asks to stop.
pub(super) fn interrupts<P>(callback: &mut Option<Callback<'_, P>>, progress: P) -> Result<bool> {
    callback.as_mut().map_or(Ok(false), |callback| Ok(callback(progress)?.is_break()))
}

/// What the callback of a system's solver is told.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<T> {
    /// A read-only view of the iterate, which the next iteration may overwrite.
    pub x: Array<T>,
    /// How many iterations have been made.
    pub iterations: usize,
    /// The norm of the residual, as the method estimates it.
    pub residual: f64,
}

/// The options that every solver of a system has.
pub(super) struct Common<'a, T> {
    pub(super) x0: Option<Expr<T>>,
    pub(super) maxiter: Option<usize>,
    pub(super) callback: Option<Callback<'a, Progress<T>>>,
}

/// The setters of [`Common`].
macro_rules! common_setters {
    () => {
        setters! {
            /// The initial guess: zeros by default.
            x0(x0: impl crate::Operand<T>) => common.x0 = Some(crate::Expr::of(x0));
            /// The maximum number of iterations.
            maxiter(count: usize) => common.maxiter = Some(count);
            /// A function to call after each iteration. The host then waits for every iteration.
            /// `Break` stops the solver at that iterate, and an `Err` is returned by the solver.
            callback(callback: impl FnMut(super::Progress<T>) -> Result<std::ops::ControlFlow<()>> + Send + 'a)
                => common.callback = Some(Box::new(callback));
        }
    };
}
pub(super) use common_setters;

impl<T> Default for Common<'_, T> {
    fn default() -> Self {
        Self { x0: None, maxiter: None, callback: None }
    }
}

impl<T> fmt::Debug for Common<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Common");
        fields.field("x0", &self.x0).field("maxiter", &self.maxiter).finish_non_exhaustive()
    }
}

impl<T> Common<'_, T> {
    /// Whether the host checks for the end after this many iterations. At most 32 are wasted.
    pub(super) fn looks_after(&self, iterations: usize) -> bool {
        self.callback.is_some() || iterations.is_multiple_of(32) || iterations.is_power_of_two()
    }
}

pub(super) fn check_not_negative(options: &[(&str, f64)]) -> Result<()> {
    for (name, value) in options {
        ensure!(*value >= 0.0, "{name} must be at least 0, not {value}");
    }
    Ok(())
}

/// Whether a run that started from the true residual `before` has gained too little to try another.
pub(super) fn has_stalled(before: Option<f64>, after: f64) -> bool {
    before.is_some_and(|before| after > 0.9 * before)
}

/// The Euclidean norm, in double precision.
pub(super) fn norm<T: Inexact>(x: &Array<T>) -> Result<Array<f64>> {
    match T::DTYPE.is_complex() {
        true => linalg::norm(x.cast::<Complex<f64>>(), ..).eval(),
        false => linalg::norm(x.cast::<f64>(), ..).eval(),
    }
}

/// `x` divided by its `norm`, or zeros if the norm is 0 or not finite.
pub(super) fn normalized<T: Inexact>(x: &Array<T>, norm: &Array<f64>) -> Expr<T> {
    where_(norm.greater(0.0) & norm.isfinite(), x / norm.cast::<T>(), T::nearest(0.0))
}
