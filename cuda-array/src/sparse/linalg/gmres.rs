//! The generalised minimal residual method, with restarts.

#![allow(unsafe_code)]

use cuda_safe::{Launch, Result, Stream};

use super::basis::{Basis, NOISE};
use super::iteration::{Common, check_not_negative, common_setters, norm, normalized};
use super::system::System;
use super::{LinearOperator, Solution, Stop};
use crate::extend::{Header, compile_ahead, cpp_name, ensure, header, named};
use crate::{Array, Complex, DType, Inexact, Operand};

static GMRES: Header = header!("gmres.cu" in "../kernels");

/// The codes of `End` in `gmres.cu`.
const RUNNING: i64 = 0;
const CONVERGED: i64 = 1;
const BROKE: i64 = 2;

/// The host checks whether the cycle has ended each time after this many steps, and after the last.
const STEPS_BETWEEN_LOOKS: usize = 10;

/// The options of [`gmres`]. The solver has converged once the residual's norm is at most `atol`,
/// or at most `rtol` times the norm of `b`. An iteration is a whole cycle between restarts, and by
/// default there are up to ten for each row.
///
/// ```
/// # use cuda_array::{Array, Tolerance, sparse::{Format, Matrix, linalg::{GmresOptions, gmres}}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let a = Matrix::from_dense(Array::from_slice(&gpu, [2, 2], &[2.0f64, 1.0, 1.0, 2.0])?, Format::Csr)?;
/// let b = Array::from_slice(&gpu, [2], &[4.0, 5.0])?;
/// let solution = gmres(&a, &b, GmresOptions::default().rtol(1e-10).restart(2))?;
/// assert!(solution.x.allclose(Array::from_slice(&gpu, [2], &[1.0, 2.0])?, Tolerance::default())?);
/// # Ok::<(), cuda_array::Error>(())
/// ```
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
        /// The relative tolerance: 10⁻⁵ by default.
        rtol(tolerance: f64) => rtol = tolerance;
        /// The absolute tolerance: 0 by default.
        atol(tolerance: f64) => atol = tolerance;
        /// The number of steps in a cycle: 20 by default. Each step takes the memory of a vector.
        restart(steps: usize) => restart = steps;
        /// An approximate inverse of the matrix. It is applied on the right, so that what is
        /// minimised is the true residual.
        #[doc(alias = "M")]
        preconditioner(inverse: impl Into<LinearOperator<'a, T>>) => preconditioner = Some(inverse.into());
    }
}

/// A cycle's least-squares problem, which Givens rotations keep triangular. See `gmres.cu`.
struct Projected {
    steps: usize,
    status: Array<i64>,
    rows: Array<Complex<f64>>,
    triangle: Array<Complex<f64>>,
}

impl Projected {
    fn new(stream: &Stream, steps: usize) -> Result<Self> {
        let (status, rows) = (Array::zeros(stream, [2])?, Array::zeros(stream, [steps + 1, 3])?);
        let triangle = Array::zeros(stream, [steps.saturating_mul(steps + 1) / 2])?;
        Ok(Self { steps, status, rows, triangle })
    }

    /// Runs one cycle. The basis's first vector must be the residual divided by its norm,
    /// `residual`. Returns the weights of the best correction, and the `End` code of the cycle.
    fn cycle<T: Inexact>(
        &self,
        basis: &Basis<T>,
        product: impl Fn(Array<T>) -> Result<Array<T>>,
        residual: &Array<f64>,
        tolerance: f64,
    ) -> Result<(Array<T>, i64)> {
        let Self { steps, status, rows, triangle } = self;
        let stream = status.stream();
        let [add, solve] = ["sparse::add_column", "sparse::substitute_back"]
            .map(|name| GMRES.instance(name, &[&cpp_name(T::DTYPE), &cpp_name(DType::C128)]));
        let (add, solve) =
            (compile_ahead(stream, [&solve], || add.load(stream))?, solve.load(stream)?);
        let mut seen = [0, RUNNING];
        for step in 0..*steps {
            let (parts, length) = basis.extend(step + 1, &product(basis.vector(step)?)?, None)?;
            let arguments = (
                status.pointer_mut()?,
                rows.pointer_mut()?,
                triangle.pointer_mut()?,
                parts.pointer(),
                length.pointer(),
                residual.pointer(),
                step,
                [NOISE * T::DTYPE.epsilon(), tolerance],
            );
            // SAFETY: `rows` and `triangle` have room for `steps` columns, and `parts` is a new
            // vector of `step + 1` elements.
            unsafe { stream.launch(&add, Launch::new(1, 1), arguments) }?;
            if (step + 1).is_multiple_of(STEPS_BETWEEN_LOOKS) || step + 1 == *steps {
                status.copy_to_slice(&mut seen)?;
                if seen[1] != RUNNING {
                    break;
                }
            }
        }
        let weights = Array::<T>::zeros(stream, [seen[0] as usize])?;
        if !weights.is_empty() {
            let arguments =
                (rows.pointer_mut()?, triangle.pointer(), weights.len(), weights.pointer_mut()?);
            // SAFETY: there is a weight for each column that has been added.
            unsafe { stream.launch(&solve, Launch::new(1, 128), arguments) }?;
        }
        Ok((weights, seen[1]))
    }
}

/// Solves `a x = b` by restarted GMRES, where `a` is any square matrix.
///
/// # Errors
/// If the shapes do not fit, a tolerance is negative, `restart` is 0, `b` is not finite, or a
/// product or the callback fails. Not converging is no error: see [`Solution`].
pub fn gmres<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    b: impl Operand<T>,
    options: GmresOptions<'_, T>,
) -> Result<Solution<T>> {
    named("gmres", || {
        let GmresOptions { mut common, rtol, atol, restart, preconditioner } = options;
        let a = a.into();
        let side = a.side()?;
        check_not_negative(&[("rtol", rtol), ("atol", atol)])?;
        ensure!(restart > 0, "restart must be at least 1");
        let system = System::new(a, b, None)?;
        let (a, preconditioner) = (&system.a, system.preconditioner(preconditioner)?);
        let ([x, mut r], stream) = (system.start(common.x0.take())?, a.stream());
        let (tolerance, limit) =
            (system.tolerance(rtol, atol), common.maxiter.unwrap_or(side.saturating_mul(10)));
        let inverse = |v: Array<T>| match &preconditioner {
            Some(inverse) => inverse.matvec(v),
            None => Ok(v),
        };

        let steps = restart.min(side);
        let (basis, small) = (Basis::new(stream, steps + 1, side)?, Projected::new(stream, steps)?);
        let (mut iterations, mut end, mut before) = (0, RUNNING, f64::INFINITY);
        loop {
            let r_norm = norm(&r)?;
            let residual = r_norm.item()?;
            let is_interrupted =
                iterations > 0 && system.report(&mut common, &x, iterations, residual)?;
            // Rounding can break a cycle off even if the matrix is not singular. So give up only if
            // the residual has hardly fallen.
            let is_stuck = end == BROKE && residual > 0.99 * before;
            let stops = [
                (residual <= tolerance, Stop::Converged),
                (is_stuck || !residual.is_finite(), Stop::Breakdown),
                (end == CONVERGED && residual >= before, Stop::Stalled),
                (is_interrupted, Stop::Interrupted),
                (iterations == limit, Stop::Limit),
            ];
            if let Some((_, stop)) = stops.into_iter().find(|stop| stop.0) {
                return system.solution(&x, stop, iterations, residual);
            }
            basis.vector(0)?.assign(normalized(&r, &r_norm))?;
            let weights;
            (weights, end) = small.cycle(&basis, |v| a.matvec(inverse(v)?), &r_norm, tolerance)?;
            if !weights.is_empty() {
                x.assign(&x + inverse(basis.combined(&weights)?)?)?;
                r = system.residual(&x)?;
            }
            (before, iterations) = (residual, iterations + 1);
        }
    })
}
