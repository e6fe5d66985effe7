//! A few eigenvalues or singular values, with their vectors.

use std::ops::ControlFlow;

use cuda_safe::Result;

use super::basis::Basis;
use super::iteration::Callback;
use super::lanczos::{Found, Problem, lanczos};
use super::{LinearOperator, Stop};
use crate::extend::{look_up, named};
use crate::random::Generator;
use crate::{Array, Bounds, Element, Expr, Inexact, Operand};

/// Which values to find.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Which {
    /// Those furthest from 0.
    #[default]
    #[doc(alias = "LM")]
    LargestMagnitude,
    /// Those nearest to 0, which may converge slowly.
    #[doc(alias = "SM")]
    SmallestMagnitude,
    /// The highest.
    #[doc(alias = "LA")]
    Largest,
    /// The lowest.
    #[doc(alias = "SA")]
    Smallest,
}

impl Which {
    /// A sort key, which is lower for a value that is wanted more.
    pub(super) fn rank(self, value: f64) -> f64 {
        match self {
            Self::LargestMagnitude => -value.abs(),
            Self::SmallestMagnitude => value.abs(),
            Self::Largest => -value,
            Self::Smallest => value,
        }
    }
}

/// What the callback of [`eigsh`] or [`svds`] is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EigenProgress {
    /// How many iterations have been made.
    pub iterations: usize,
    /// How many of the values have converged.
    pub found: usize,
}

/// The options of [`eigsh`] and [`svds`]. One iteration is a Lanczos cycle that fills the basis.
#[must_use]
pub struct EigenOptions<'a, T> {
    pub(super) which: Which,
    pub(super) v0: Option<Expr<T>>,
    pub(super) ncv: Option<usize>,
    pub(super) maxiter: Option<usize>,
    pub(super) tol: f64,
    pub(super) callback: Option<Callback<'a, EigenProgress>>,
}

impl<T> Default for EigenOptions<'_, T> {
    fn default() -> Self {
        let which = Which::default();
        Self { which, v0: None, ncv: None, maxiter: None, tol: 0.0, callback: None }
    }
}

impl<T> std::fmt::Debug for EigenOptions<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { which, ncv, maxiter, tol, .. } = self;
        write!(f, "EigenOptions({which:?}, ncv {ncv:?}, maxiter {maxiter:?}, tol {tol})")
    }
}

impl<'a, T: Inexact> EigenOptions<'a, T> {
    setters! {
        /// Which values to find: by default those furthest from 0.
        which(which: Which) => which = which;
        /// The start vector: by default a random one that is the same on every run. For [`svds`]
        /// its length is that of the matrix's shorter side.
        v0(vector: impl Operand<T>) => v0 = Some(Expr::of(vector));
        /// The number of vectors in the basis: by default `2k + 1` or 20, whichever is more.
        ncv(count: usize) => ncv = Some(count);
        /// The maximum number of iterations: by default ten for each row.
        maxiter(count: usize) => maxiter = Some(count);
        /// The tolerance for a residual, relative to its eigenvalue: by default the precision of
        /// the type.
        tol(tolerance: f64) => tol = tolerance;
        /// A function to call after each iteration. `Break` stops the solver with the current
        /// approximations, and an `Err` is returned by the solver.
        callback(callback: impl FnMut(EigenProgress) -> Result<ControlFlow<()>> + Send + 'a)
            => callback = Some(Box::new(callback));
    }
}

/// The result of [`eigsh`], whether or not it has converged.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the solver may not have converged"]
pub struct Eigenpairs<T: Element> {
    /// The eigenvalues, in ascending order.
    pub values: Array<T::Real>,
    /// Their vectors, as orthonormal columns.
    pub vectors: Array<T>,
    /// Why the solver stopped. Unless it has converged, these are the last approximations.
    pub stop: Stop,
    /// How many iterations were made.
    pub iterations: usize,
}

impl<T: Element> Eigenpairs<T> {
    /// Whether all the eigenpairs are within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop.is_converged()
    }

    /// Returns `values` and `vectors`, provided that the solver has converged.
    ///
    /// # Errors
    /// If the solver has not converged.
    #[allow(clippy::type_complexity, reason = "it is the tuple that SciPy returns")]
    pub fn into_converged(self) -> Result<(Array<T::Real>, Array<T>)> {
        self.stop.check(self.iterations, "").map(|()| (self.values, self.vectors))
    }
}

/// The result of [`svds`], whether or not it has converged.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the solver may not have converged"]
pub struct SingularTriplets<T: Element> {
    /// The left singular vectors, as orthonormal columns.
    pub u: Array<T>,
    /// The singular values, in ascending order.
    pub s: Array<T::Real>,
    /// The conjugates of the right singular vectors, as orthonormal rows.
    pub vh: Array<T>,
    /// Why the solver stopped. Unless it has converged, these are the last approximations.
    pub stop: Stop,
    /// How many iterations were made.
    pub iterations: usize,
}

impl<T: Element> SingularTriplets<T> {
    /// Whether all the triplets are within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop.is_converged()
    }

    /// Returns `u`, `s` and `vh`, provided that the solver has converged.
    ///
    /// # Errors
    /// If the solver has not converged.
    #[allow(clippy::type_complexity, reason = "it is the tuple that SciPy returns")]
    pub fn into_converged(self) -> Result<(Array<T>, Array<T::Real>, Array<T>)> {
        self.stop.check(self.iterations, "").map(|()| (self.u, self.s, self.vh))
    }
}

/// `k` eigenvalues of a Hermitian matrix, and their vectors. A repeated value counts as often as it
/// is repeated.
///
/// # Errors
/// If the matrix is not square or gives NaN or an infinity, if `k` is 0 or is not below both `ncv`
/// and the number of rows, if `v0` does not fit or is 0, or if a product or the callback fails. Not
/// converging is no error: see [`Eigenpairs`].
pub fn eigsh<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    k: usize,
    options: EigenOptions<'_, T>,
) -> Result<Eigenpairs<T>> {
    named("eigsh", || {
        let a = a.into();
        a.side()?;
        let Found { a, shift, values, vectors, stop, iterations } =
            lanczos(a, Problem::Eigen, k, options)?;
        let values = Array::from_slice(a.stream(), [k], &values)?.ldexp(shift).cast().eval()?;
        Ok(Eigenpairs { values, vectors: vectors.t(), stop, iterations })
    })
}

/// `k` singular values and their vectors. A repeated value counts as often as it is repeated.
///
/// # Errors
/// As for [`eigsh`], with `k` limited by the shorter side; or if `a` has no `rmatvec`.
pub fn svds<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    k: usize,
    options: EigenOptions<'_, T>,
) -> Result<SingularTriplets<T>> {
    named("svds", || {
        let a = a.into();
        let is_wide = a.shape()[0] < a.shape()[1];
        let tall = if is_wide { a.adjoint() } else { a };
        let Found { a: tall, shift, vectors, stop, iterations, .. } =
            lanczos(tall, Problem::Singular, k, options)?;
        let (stream, long) = (tall.stream(), tall.shape()[0]);

        // Orthogonalise the images from the largest singular value down, so that the noise in a
        // small value's image spoils no other.
        let (images, random) = (Basis::new(stream, k, long)?, Generator::new(stream, 1));
        let lengths = Array::<f64>::zeros(stream, [k])?;
        for index in 0..k {
            let image = tall.matvec(vectors.slice_axis(0, k - 1 - index)?)?;
            lengths.slice_axis(0, index)?.assign(images.extend(index, &image, Some(&random))?.1)?;
        }
        // Rounding may have changed the order of values that are nearly equal.
        let order = lengths.argsort(0)?;
        let picked = |rows: &Array<T>| rows.at(&order).bounds(Bounds::Clip).get().eval();
        let (images, vectors) = (picked(&images.0)?, picked(&vectors.flip(0)?)?);
        let (left, right) = if is_wide { (vectors, images) } else { (images, vectors) };
        let s = look_up(&lengths, &order).ldexp(shift).cast().eval()?;
        Ok(SingularTriplets { u: left.t(), s, vh: right.conj().eval()?, stop, iterations })
    })
}
