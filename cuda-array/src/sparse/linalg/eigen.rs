//! A few eigenvalues or singular values, by Lanczos's method with thick restarts.

use std::ops::ControlFlow;

use cuda_safe::Result;

use super::basis::{Basis, drawn};
use super::iteration::{Callback, check_not_negative, epsilon, interrupts, norm, normalized};
use super::jacobi::eigenpairs;
use super::{LinearOperator, Stop};
use crate::error::{ensure, named};
use crate::random::Generator;
use crate::sparse::dense;
use crate::{Array, Element, Expr, Inexact, Operand};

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
    /// Lower for a value that is wanted more.
    fn rank(self, value: f64) -> f64 {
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

/// The options of [`eigsh`] and [`svds`]. An iteration is a cycle that fills the basis.
#[must_use]
pub struct EigenOptions<'a, T> {
    which: Which,
    v0: Option<Expr<T>>,
    ncv: Option<usize>,
    maxiter: Option<usize>,
    tol: f64,
    callback: Option<Callback<'a, EigenProgress>>,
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
        /// Which values to find, instead of those furthest from 0.
        which(which: Which) => which = which;
        /// The first vector, instead of a random one that is the same on every run. For [`svds`] it
        /// has the length of the shorter side.
        v0(vector: impl Operand<T>) => v0 = Some(Expr::of(vector));
        /// The number of vectors in the basis, instead of `2k + 1` or 20, whichever is more.
        ncv(count: usize) => ncv = Some(count);
        /// The most iterations, instead of ten for each row.
        maxiter(count: usize) => maxiter = Some(count);
        /// How large a residual may be beside its eigenvalue, instead of the precision of the type.
        tol(tolerance: f64) => tol = tolerance;
        /// Has `callback` called after each iteration. `Break` stops the solver at those
        /// approximations, and an `Err` becomes the solver's.
        callback(callback: impl FnMut(EigenProgress) -> Result<ControlFlow<()>> + Send + 'a)
            => callback = Some(Box::new(callback));
    }
}

/// What [`eigsh`] has reached.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the solver may not have converged"]
pub struct Eigenpairs<T: Element> {
    /// The eigenvalues, in rising order.
    pub values: Array<T::Real>,
    /// Their vectors, as orthonormal columns.
    pub vectors: Array<T>,
    /// Why the solver stopped. Unless it has converged, these are the last approximations.
    pub stop: Stop,
    /// How many iterations were made.
    pub iterations: usize,
}

impl<T: Element> Eigenpairs<T> {
    /// Whether all are within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop.is_converged()
    }

    /// `values` and `vectors`, for those who have no use for them unless they have converged.
    ///
    /// # Errors
    /// If they have not.
    #[allow(clippy::type_complexity, reason = "it is the tuple that SciPy returns")]
    pub fn into_converged(self) -> Result<(Array<T::Real>, Array<T>)> {
        self.stop.check(self.iterations, "").map(|()| (self.values, self.vectors))
    }
}

/// What [`svds`] has reached.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the solver may not have converged"]
pub struct SingularTriplets<T: Element> {
    /// The left singular vectors, as orthonormal columns.
    pub u: Array<T>,
    /// The singular values, in rising order.
    pub s: Array<T::Real>,
    /// The conjugates of the right singular vectors, as orthonormal rows.
    pub vh: Array<T>,
    /// Why the solver stopped. Unless it has converged, these are the last approximations.
    pub stop: Stop,
    /// How many iterations were made.
    pub iterations: usize,
}

impl<T: Element> SingularTriplets<T> {
    /// Whether all are within the tolerance.
    pub fn converged(&self) -> bool {
        self.stop.is_converged()
    }

    /// `u`, `s` and `vh`, for those who have no use for them unless they have converged.
    ///
    /// # Errors
    /// If they have not.
    #[allow(clippy::type_complexity, reason = "it is the tuple that SciPy returns")]
    pub fn into_converged(self) -> Result<(Array<T>, Array<T::Real>, Array<T>)> {
        self.stop.check(self.iterations, "").map(|()| (self.u, self.s, self.vh))
    }
}

/// `k` eigenvalues of a Hermitian matrix, and their vectors.
///
/// # Errors
/// If the matrix is not square or gives NaN or an infinity, unless `0 < k < ncv` and `k` is less
/// than its side, if `v0` does not fit or is 0, or if a product or the callback fails. Not
/// converging is no error: see [`Eigenpairs`].
pub fn eigsh<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    k: usize,
    options: EigenOptions<'_, T>,
) -> Result<Eigenpairs<T>> {
    named("eigsh", || lanczos(&a.into(), k, options))
}

/// `k` singular values and their vectors, from the eigenvectors of the smaller of `aᴴa` and `aaᴴ`.
///
/// # Errors
/// As for [`eigsh`] with the shorter side, or if `a` has no `rmatvec`.
pub fn svds<'a, T: Inexact>(
    a: impl Into<LinearOperator<'a, T>>,
    k: usize,
    options: EigenOptions<'_, T>,
) -> Result<SingularTriplets<T>> {
    named("svds", || {
        let a = a.into();
        let is_wide = a.shape()[0] < a.shape()[1];
        let tall = if is_wide { a.adjoint() } else { a };
        let (stream, [long, short]) = (tall.stream(), tall.shape());
        let gram = LinearOperator::new(stream, [short; 2], |x| tall.rmatvec(tall.matvec(x)?));
        let Eigenpairs { vectors, stop, iterations, .. } = lanczos(&gram, k, options)?;

        // From the largest down, so that noise in a small one's image spoils no other.
        let (images, random) = (Basis::new(stream, k, long)?, Generator::new(stream, 1));
        let lengths = Array::<f64>::zeros(stream, [k])?;
        for index in 0..k {
            let image = tall.matvec(vectors.slice_axis(1, k - 1 - index)?)?;
            lengths.slice_axis(0, index)?.assign(images.extend(index, &image, Some(&random))?.1)?;
        }
        // Rounding may have changed the order of values that are nearly equal.
        let order = lengths.argsort(0)?;
        let picked = |rows: &Array<T>| rows.at(&order).trusted().get().eval();
        let (images, vectors) = (picked(&images.0)?, picked(&vectors.t().flip(0)?)?);
        let (left, right) = if is_wide { (vectors, images) } else { (images, vectors) };
        let s = lengths.look_up(&order).cast().eval()?;
        Ok(SingularTriplets { u: left.t(), s, vh: right.conj().eval()?, stop, iterations })
    })
}

/// The combination of the basis that each of `pairs` stands for, as rows.
fn ritz_vectors<T: Inexact>(basis: &Basis<T>, pairs: &[(f64, Vec<f64>)]) -> Result<Array<T>> {
    let weights: Vec<_> = pairs.iter().flat_map(|pair| &pair.1).map(|&x| T::nearest(x)).collect();
    let weights = Array::from_slice(basis.0.stream(), [pairs.len(), pairs[0].1.len()], &weights)?;
    let vectors = Basis::new(basis.0.stream(), pairs.len(), basis.0.shape()[1])?;
    for index in 0..pairs.len() {
        vectors.vector(index)?.assign(basis.combined(&weights.slice_axis(0, index)?)?)?;
    }
    Ok(vectors.0)
}

fn lanczos<T: Inexact>(
    a: &LinearOperator<'_, T>,
    k: usize,
    options: EigenOptions<'_, T>,
) -> Result<Eigenpairs<T>> {
    let EigenOptions { which, v0, ncv, maxiter, tol, mut callback } = options;
    let (stream, side) = (a.stream(), a.side()?);
    ensure!(0 < k && k < side, "k must be above 0 and below {side}, not {k}");
    let ncv = ncv.unwrap_or(k.saturating_mul(2).max(19).saturating_add(1)).min(side);
    ensure!(k < ncv, "ncv must be above k, which is {k}, not {ncv}");
    ensure!(maxiter != Some(0), "maxiter must be at least 1");
    check_not_negative(&[("tol", tol)])?;

    let (basis, random) =
        (Basis::new(stream, ncv.saturating_add(1), side)?, Generator::new(stream, 0));
    let first = v0.map_or_else(|| drawn(&random, side), |v0| dense(stream, v0))?;
    ensure!(first.shape() == [side], "v0 has shape {:?}, not [{side}]", first.shape());
    let length = norm(&first)?;
    ensure!(length.item()?.is_normal(), "the norm of v0 is {}", length.item()?);
    basis.vector(0)?.assign(normalized(&first, &length))?;

    // Each step's elements on and below the diagonal of the projected matrix.
    let bands = Array::<f64>::zeros(stream, [ncv, 2])?;
    // Of each vector that a restart has kept: its value, and its coupling to the next vector.
    let (mut kept, mut iterations) = (Vec::<[f64; 2]>::new(), 0);
    loop {
        for step in kept.len()..ncv {
            let image = a.matvec(basis.vector(step)?)?;
            let (parts, length) = basis.extend(step + 1, &image, Some(&random))?;
            let band = bands.slice_axis(0, step)?;
            band.slice_axis(0, 0)?.assign(parts.slice_axis(0, step)?.cast::<f64>())?;
            band.slice_axis(0, 1)?.assign(length)?;
        }
        let bands = bands.to_vec()?;
        ensure!(bands.iter().all(|x| x.is_finite()), "the matrix gives NaN or an infinity");
        let mut projected = vec![vec![0.0; ncv]; ncv];
        for (row, band) in bands.chunks(2).enumerate() {
            let [value, coupling] = kept.get(row).copied().unwrap_or([band[0], band[1]]);
            let next = kept.len().max(row + 1);
            projected[row][row] = value;
            if next < ncv {
                (projected[row][next], projected[next][row]) = (coupling, coupling);
            }
        }
        let mut pairs = eigenpairs(projected);
        let floor = epsilon::<T>() * pairs[0].0.abs().max(pairs[ncv - 1].0.abs());
        pairs.sort_by(|a, b| which.rank(a.0).total_cmp(&which.rank(b.0)));
        // A basis of the whole space leaves no residual.
        let last = if ncv == side { 0.0 } else { bands[2 * ncv - 1] };
        let coupling = |pair: &(f64, Vec<f64>)| last * pair.1[ncv - 1];
        let is_found = |pair: &&(f64, _)| coupling(pair).abs() <= floor.max(tol * pair.0.abs());
        let found = pairs[..k].iter().filter(is_found).count();
        iterations += 1;
        let is_interrupted = interrupts(&mut callback, EigenProgress { iterations, found })?;

        let stops = [
            (found == k, Stop::Converged),
            (is_interrupted, Stop::Interrupted),
            (iterations == maxiter.unwrap_or(side.saturating_mul(10)), Stop::Limit),
        ];
        if let Some((_, stop)) = stops.into_iter().find(|stop| stop.0) {
            pairs[..k].sort_by(|a, b| a.0.total_cmp(&b.0));
            let values: Vec<_> = pairs[..k].iter().map(|pair| pair.0).collect();
            let values = Array::from_slice(stream, [k], &values)?.cast().eval()?;
            let vectors = ritz_vectors(&basis, &pairs[..k])?.t();
            return Ok(Eigenpairs { values, vectors, stop, iterations });
        }
        pairs.truncate(k + (ncv - k) / 2);
        basis.0.slice_axis(0, ..pairs.len())?.assign(ritz_vectors(&basis, &pairs)?)?;
        basis.vector(pairs.len())?.assign(basis.vector(ncv)?)?;
        kept = pairs.iter().map(|pair| [pair.0, coupling(pair)]).collect();
    }
}
