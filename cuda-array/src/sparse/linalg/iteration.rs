//! What the iterative solvers share.
//!
//! A solver decides on the device when it has finished, and from then on its steps change nothing.
//! So the host need look only now and then, and the result does not depend on when it does.

use std::fmt;
use std::ops::ControlFlow;

use cuda_safe::Result;

use super::LinearOperator;
use crate::error::{ensure, numerical};
use crate::sparse::dense;
use crate::{Array, DType, Element, Expr, Inexact, Operand, where_};

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "info", alias = "istop")]
pub enum Stop {
    /// The residual is within the tolerance.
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
}

impl Stop {
    pub(super) fn is_converged(self) -> bool {
        matches!(self, Self::Converged | Self::LeastSquares)
    }

    /// An `Err` unless it has converged, which ends with `details`.
    pub(super) fn check(self, iterations: usize, details: &str) -> Result<()> {
        if self.is_converged() {
            return Ok(());
        }
        Err(numerical!(
            "the solver did not converge: {self:?} after {iterations} iterations{details}"
        ))
    }
}

/// What an iterative solver has reached, whether or not it has converged.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the solver may not have converged"]
pub struct Solution<T> {
    /// The last iterate.
    pub x: Array<T>,
    /// Why it is the last.
    pub stop: Stop,
    /// How many iterations led to it.
    pub iterations: usize,
    /// The norm of its residual, as the method knows it.
    pub residual: f64,
}

impl<T> Solution<T> {
    /// Whether `x` is within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop.is_converged()
    }

    /// `x`, for those who have no use for it unless it has converged.
    ///
    /// # Errors
    /// If it has not.
    pub fn into_converged(self) -> Result<Array<T>> {
        self.stop.check(self.iterations, &format!(", with residual {:e}", self.residual))?;
        Ok(self.x)
    }
}

impl<T: Inexact> Solution<T> {
    /// A residual need not show that `x` is not finite: it may come from a recurrence, and a sparse
    /// product passes over the elements of empty columns.
    pub(super) fn checked(mut self) -> Result<Self> {
        if self.converged() && !self.x.isfinite().all(..).item()? {
            self.stop = Stop::Breakdown;
        }
        Ok(self)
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
    /// A read-only view of the iterate, which the next iteration overwrites.
    pub x: Array<T>,
    /// How many iterations have been made.
    pub iterations: usize,
    /// The norm of the residual, as the method knows it.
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
            /// The first guess, instead of zeros.
            x0(x0: impl crate::Operand<T>) => common.x0 = Some(crate::Expr::of(x0));
            /// The most iterations.
            maxiter(count: usize) => common.maxiter = Some(count);
            /// Has `callback` called after each iteration, which the host then waits for. `Break`
            /// stops the solver at that iterate, and an `Err` becomes the solver's.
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

/// A system and the first iterate. `x` and `residual` are the solver's to write.
pub(super) struct Start<T> {
    pub(super) b: Array<T>,
    pub(super) b_norm: f64,
    pub(super) x: Array<T>,
    pub(super) residual: Array<T>,
}

impl<T: Inexact> Common<'_, T> {
    pub(super) fn start(
        &mut self,
        a: &LinearOperator<'_, T>,
        b: impl Operand<T>,
    ) -> Result<Start<T>> {
        let (stream, shape @ [rows, columns]) = (a.stream(), a.shape());
        let b = dense(stream, b)?;
        ensure!(b.shape() == [rows], "shapes {shape:?} and {:?} do not fit", b.shape());
        let b_norm = norm(&b)?.item()?;
        ensure!(b_norm.is_finite(), "the norm of the right-hand side is {b_norm}");
        let x0 = self.x0.take().map(|x0| dense(stream, x0)).transpose()?;
        if let Some(x0) = &x0 {
            ensure!(x0.shape() == [columns], "x0 has shape {:?}, not [{columns}]", x0.shape());
        }
        let (x, residual) = match x0.filter(|_| b_norm > 0.0) {
            Some(x0) => (x0.copy()?, (&b - a.matvec(&x0)?).eval()?),
            None => (Array::zeros(stream, [columns])?, b.copy()?),
        };
        Ok(Start { b, b_norm, x, residual })
    }

    /// Whether the host looks after this many iterations. It runs at most 32 too many.
    pub(super) fn looks_after(&self, iterations: usize) -> bool {
        self.callback.is_some() || iterations.is_multiple_of(32) || iterations.is_power_of_two()
    }

    /// Tells the callback, and gives whether it asks to stop.
    pub(super) fn report(
        &mut self,
        x: &Array<T>,
        iterations: usize,
        residual: f64,
    ) -> Result<bool> {
        interrupts(&mut self.callback, Progress { x: x.read_only(), iterations, residual })
    }
}

pub(super) fn check_not_negative(options: &[(&str, f64)]) -> Result<()> {
    for (name, value) in options {
        ensure!(*value >= 0.0, "{name} must be at least 0, not {value}");
    }
    Ok(())
}

pub(super) fn check_preconditioner<T: Inexact>(
    preconditioner: Option<&LinearOperator<'_, T>>,
    side: usize,
) -> Result<()> {
    let shape = preconditioner.map_or([side; 2], LinearOperator::shape);
    ensure!(shape == [side; 2], "the preconditioner has shape {shape:?}, not {:?}", [side; 2]);
    Ok(())
}

/// The distance from 1 to the next number.
pub(super) fn epsilon<T: Element>() -> f64 {
    match T::Real::DTYPE {
        DType::F16 => crate::f16::EPSILON.into(),
        DType::BF16 => crate::bf16::EPSILON.into(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// In double precision, so that no square of a single one overflows or vanishes.
pub(super) fn norm<T: Inexact>(x: &Array<T>) -> Result<Array<f64>> {
    let mut squares = x.real().cast::<f64>().square();
    if T::DTYPE.is_complex() {
        squares = squares + x.imag().cast::<f64>().square();
    }
    squares.sum(..).sqrt().eval()
}

/// `x` over its `norm`, or zeros if that is 0 or not finite.
pub(super) fn normalized<T: Inexact>(x: &Array<T>, norm: &Array<f64>) -> Expr<T> {
    where_(norm.greater(0.0) & norm.isfinite(), x / norm.cast::<T>(), T::nearest(0.0))
}
