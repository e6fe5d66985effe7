//! The singular value decomposition.

#![allow(unsafe_code)]

use cuda_safe::solver::{self, Eigen};
use cuda_safe::{ErrorKind, Result, Stream};

use super::copy::{Copying, Lines, Part, Sizes, copy_kernel, is_zero, rescale, unscaled};
use super::eigen::hermitian;
use super::kernels::{QR, SVD};
use super::qr::{Factors, factorise, identities, leaf_rows};
use super::stack::{Packed, Scalar, adjoint, is_single, merge_batch, sizes_of, with_batch_of};
use super::teams::{Failure, Work, block_kernel, column_pitch};
use crate::error::named;
use crate::expr::materialize;
use crate::kernel::{Instance, compile_ahead};
use crate::linalg::matrices::Matrices;
use crate::{Array, Element, Operand, eval_all, where_};

/// From a Gram matrix, squared singular values above this fraction of the largest have errors below
/// those of single precision.
const ACCURATE_SQUARE: f64 = 1e-7;

/// The polar decomposition is the faster way from this many columns on. It is used only if the
/// exponents of the columns are within this spread, and every singular value is above this fraction
/// of the largest. Other matrices would get a perturbation, or lose the digits of their small values.
const MIN_POLAR_SIDE: usize = 64;
const MAX_POLAR_SPREAD: i32 = 12;
const LEAST_POLAR_VALUE: f64 = 1e-9;

/// The factors of `a = u diag(s) vh`.
///
/// ```
/// # use cuda_array::{Array, Tolerance, linalg::{self, Factors, Svd}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let a = Array::from_slice(&gpu, [3, 2], &[1.0f64, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// let Svd { u, s, vh, .. } = linalg::svd(&a, Factors::Reduced)?;
/// assert!((&u * &s).matmul(&vh)?.allclose(&a, Tolerance::default())?);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Svd<T: Scalar> {
    /// The left singular vectors, as orthonormal columns.
    pub u: Array<T>,
    /// The singular values, in descending order.
    pub s: Array<T::Real>,
    /// The conjugates of the right singular vectors, as orthonormal rows.
    pub vh: Array<T>,
}

impl<T: Scalar> Svd<T> {
    /// The decomposition of a stack, with the batch axes of `a` instead.
    pub(super) fn with_batch_of<U: Scalar>(self, a: &Array<U>) -> Result<Self> {
        Ok(Self {
            u: with_batch_of(a, &self.u, 2)?,
            s: with_batch_of(a, &self.s, 1)?,
            vh: with_batch_of(a, &self.vh, 2)?,
        })
    }

    /// The decomposition of the transposed matrices.
    pub(super) fn transposed(self) -> Result<Self> {
        Ok(Self { u: self.vh.swapaxes(-1, -2)?, s: self.s, vh: self.u.swapaxes(-1, -2)? })
    }
}

/// The decomposition of each matrix. `u` and `vh` are views with any strides, and are empty without
/// `factors`.
pub(super) fn decompose<T: Scalar>(a: &Array<T>, factors: Option<Factors>) -> Result<Svd<T>> {
    let stack = merge_batch(a)?;
    let [_, m, n] = sizes_of(&stack);
    let svd = match m < n {
        true => decompose_tall(&stack.swapaxes(1, 2)?, factors)?.transposed()?,
        false => decompose_tall(&stack, factors)?,
    };
    svd.with_batch_of(a)
}

/// The kernels of our own that decompose a few matrices of this shape in double precision.
pub(super) fn kernels<D: Scalar>(gpu: &Stream, [m, n]: [usize; 2]) -> Result<Vec<Instance>> {
    let (long, short) = (m.max(n), m.min(n).max(1));
    Ok(match leaf_rows::<D>(gpu, short)? {
        Some(rows) if long > rows => vec![
            block_kernel::<D>(&SVD, "svd"),
            block_kernel::<D>(&QR, "qr"),
            copy_kernel::<D, D>(),
        ],
        _ => Vec::new(),
    })
}

/// A decomposition with only the singular values, and empty vectors.
fn no_vectors<T: Scalar>(s: Array<T::Real>) -> Result<Svd<T>> {
    let none = Array::zeros(s.stream(), [sizes_of(&s)[0], 0, 0])?;
    Ok(Svd { u: none.view(), s, vh: none })
}

/// For a stack with at least as many rows as columns.
fn decompose_tall<T: Scalar>(a: &Array<T>, factors: Option<Factors>) -> Result<Svd<T>> {
    let (gpu, [count, m, n]) = (a.stream(), sizes_of(a));
    let side = factors.map_or(n, |factors| factors.side(m, n));
    if a.is_empty() {
        let (u, vh) = (identities(gpu, [count, m, side])?, Array::zeros(gpu, [count, n, n])?);
        return Ok(Svd { u, s: Array::zeros(gpu, [count, 1, n])?, vh });
    }
    let work = work_for([count, m, n], factors);
    let fits = work.fits_on_chip::<T>(gpu)?;
    // Jacobi's method goes over the rows many times, so a tall matrix is better reduced by QR
    // first.
    let is_reduced = side == n && m >= 2 * n && (!fits || m > 1024);
    // With its workspaces in global memory, our kernel takes as long for any short stack as the
    // polar method does for this many matrices.
    let is_many = factors.is_none() || count >= n * n / 2048;
    if is_reduced || !(fits || (work.is_long_stack() && is_many && !is_single::<T>())) {
        return decompose_large(a, factors, is_reduced);
    }
    by_teams(a, factors)
}

/// The kernel's sizes: those of a matrix, the columns of `u`, and the pitches of both factors.
fn kernel_sizes([_, m, n]: [usize; 3], factors: Option<Factors>) -> [usize; 5] {
    [m, n, factors.map_or(n, |factors| factors.side(m, n)), column_pitch(m), column_pitch(n)]
}

fn work_for(shape: [usize; 3], factors: Option<Factors>) -> Work {
    let [_, n, side, pitch, v_pitch] = kernel_sizes(shape, factors);
    let v_len = if factors.is_some() { v_pitch * n } else { 0 };
    Work::new(&SVD, "svd", shape, pitch.saturating_mul(side).saturating_add(v_len + 4 * n))
}

/// The decomposition of a non-empty stack by our own kernel.
fn by_teams<T: Scalar>(a: &Array<T>, factors: Option<Factors>) -> Result<Svd<T>> {
    let (gpu, shape @ [count, ..]) = (a.stream(), sizes_of(a));
    let (work, sizes @ [m, n, side, ..]) = (work_for(shape, factors), kernel_sizes(shape, factors));
    // SAFETY: the kernel writes all of `u`, `s` and `vh`.
    let (u, s, vh) = unsafe {
        let vectors =
            |shape: [usize; 3]| factors.map(|_| Array::<T>::uninit(gpu, shape)).transpose();
        (vectors([count, m, side])?, Array::uninit(gpu, [count, 1, n])?, vectors([count, n, n])?)
    };
    let stacks = [
        Matrices::read(a),
        Matrices::write_if(u.as_ref())?,
        Matrices::write(&s)?,
        Matrices::write_if(vh.as_ref())?,
    ];
    // SAFETY: the stacks have the shapes of the factors, and `work` has the workspace that the
    // kernel needs: the columns of U and V, and four lists.
    unsafe { work.run::<T>(gpu, &sizes, &stacks) }?;
    match u.zip(vh) {
        Some((u, vh)) => Ok(Svd { u, s, vh }),
        None => no_vectors(s),
    }
}

/// Decomposes matrices that do not suit the kernel. If `is_reduced`, they are so tall that their R
/// factors are decomposed instead.
fn decompose_large<T: Scalar>(
    a: &Array<T>,
    factors: Option<Factors>,
    is_reduced: bool,
) -> Result<Svd<T>> {
    let (gpu, [_, m, n]) = (a.stream(), sizes_of(a));
    compile_ahead(
        gpu,
        &if is_single::<T>() { Vec::new() } else { kernels::<T>(gpu, [m, n])? },
        || {
            let lines =
                if is_single::<T>() && !is_reduced { Lines::RowsToo } else { Lines::Columns };
            let (double, sizes) = Copying::default().pack::<T, T::Double>(a, lines)?;
            let sizes = sizes.finite(Failure::BadMatrix)?;
            if is_single::<T>() && !sizes.are_graded::<T>(true)
            // A tall matrix's rows are not measured. If they are graded, its singular values are
            // far apart, which `by_gram_matrix` detects.
            && let Some(svd) = by_gram_matrix(&double.array, factors, is_reduced.then_some(ACCURATE_SQUARE))?
            {
                return Ok(svd);
            }
            in_double(a, &double, &sizes, factors, is_reduced)
        },
    )
}

/// A single-precision SVD from the eigenvectors of `aᴴ a` in double precision, which is several
/// times as fast as any direct method. Squaring costs half of the digits, which still leaves more
/// than single precision has. It returns `None` unless each squared singular value is above the
/// fraction `least` of the largest.
pub(super) fn by_gram_matrix<T: Scalar, D: Scalar<Real = f64>>(
    a: &Array<D>,
    factors: Option<Factors>,
    least: Option<f64>,
) -> Result<Option<Svd<T>>> {
    let (gpu, [count, _, n]) = (a.stream(), sizes_of(a));
    let wanted = if factors.is_some() { Eigen::ValuesAndVectors } else { Eigen::Values };
    let (squares, v) = hermitian(&adjoint(a)?.matmul(a)?, wanted)?;
    let squares = squares.to_vec()?;
    let are_above = |fraction| squares.chunks(n).all(|each| each[0] > fraction * each[n - 1]);
    if !least.is_none_or(are_above) {
        return Ok(None);
    }
    let falling = || {
        squares.chunks(n).flat_map(|each| each.iter().rev()).map(|square| square.max(0.0).sqrt())
    };
    let s =
        Array::from_slice(gpu, [count, 1, n], &Vec::from_iter(falling().map(T::Real::nearest)))?;
    let Some((v, factors)) = v.zip(factors) else { return no_vectors(s).map(Some) };
    let (scaled, vh) = (a.matmul(&v)?.flip(2)?, adjoint(&v.flip(2)?)?);
    if factors == Factors::Reduced && are_above(ACCURATE_SQUARE) {
        let inverses = Vec::from_iter(falling().map(|value| D::nearest(value.recip())));
        let u = scaled * Array::from_slice(gpu, [count, 1, n], &inverses)?;
        let (u, vh) = eval_all((u.cast(), vh.cast()))?;
        return Ok(Some(Svd { u, s, vh }));
    }
    // The columns for small singular values are not orthogonal enough, so use their Q factor.
    let (q, r) = factorise(&scaled, factors)?;
    let is_opposed = r.diagonal(0)?.expand_dims(2)?.real().less(0.0);
    let (u, vh) =
        eval_all((q.cast(), (where_(is_opposed, D::nearest(-1.0), D::nearest(1.0)) * vh).cast()))?;
    Ok(Some(Svd { u, s, vh }))
}

/// Decomposes `double`, a copy of `a` with these `sizes`. If `is_reduced`, it goes by way of the R
/// factor.
fn in_double<T: Scalar>(
    a: &Array<T>,
    double: &Packed<T::Double>,
    sizes: &Sizes,
    factors: Option<Factors>,
    is_reduced: bool,
) -> Result<Svd<T>> {
    let shifts = rescale(a, &double.array, Part::Whole, sizes)?;
    let Svd { u, s, vh } = if is_reduced {
        let (q, r) = factorise(&double.array, Factors::Reduced)?;
        let inner = decompose_tall(&r, factors)?;
        if factors.is_some() { Svd { u: q.matmul(inner.u)?, ..inner } } else { inner }
    } else if is_single::<T>() {
        decompose_tall(&double.array, factors)?
    } else if let Some(svd) = by_polar_factors(&double.array, sizes, factors)? {
        svd
    } else if work_for(sizes_of(a), factors).is_long_stack() {
        by_teams(&double.array, factors)?
    } else {
        by_library(double, factors)?
    };
    Ok(Svd { u: materialize(u.cast())?, s: unscaled(&s, &shifts)?, vh: materialize(vh.cast())? })
}

/// The decomposition by cuSOLVER's polar method, or `None` if that does not suit these matrices.
fn by_polar_factors<D: Scalar<Real = f64>>(
    a: &Array<D>,
    sizes: &Sizes,
    factors: Option<Factors>,
) -> Result<Option<Svd<D>>> {
    let (gpu, [count, m, n]) = (a.stream(), sizes_of(a));
    let suits = n >= MIN_POLAR_SIDE
        && sizes.spread() <= MAX_POLAR_SPREAD
        && !sizes.columns.iter().any(|&size| is_zero(size));
    let Some(factors) = factors.filter(|_| suits) else { return Ok(None) };
    let copy = Packed::from_transposes(&a.swapaxes(1, 2)?.copy()?)?;
    let u = Packed::<D>::zeros(gpu, [count, m, factors.side(m, n)])?;
    let (s, v) = (Array::<f64>::zeros(gpu, [count, 1, n])?, Packed::zeros(gpu, [count, n, n])?);
    let found =
        solver::gesvdp(gpu, copy.matrices()?, &s.span()?.cast()?, u.matrices()?, v.matrices()?);
    let is_exact = match found {
        Err(error) if error.kind() == ErrorKind::Numerical => false,
        found => found?.iter().all(|&perturbation| perturbation == 0.0),
    };
    if !is_exact || !s.to_vec()?.chunks(n).all(|each| each[n - 1] > LEAST_POLAR_VALUE * each[0]) {
        return Ok(None);
    }
    let (u, vh) = (Copying::default().to_new(&u.array)?, adjoint::<D>(&v.array)?.eval()?);
    Ok(Some(Svd { u, s, vh }))
}

/// The decomposition by cuSOLVER, which overwrites the matrices.
fn by_library<T: Scalar>(a: &Packed<T>, factors: Option<Factors>) -> Result<Svd<T>> {
    let (gpu, [count, m, n]) = (a.array.stream(), sizes_of(&a.array));
    let s = Array::<T::Real>::zeros(gpu, [count, 1, n])?;
    let Some(factors) = factors else {
        solver::gesvd(gpu, a.matrices()?, &s.span()?.cast()?, None)?;
        return no_vectors(s);
    };
    let u = Packed::<T>::zeros(gpu, [count, m, factors.side(m, n)])?;
    let vh = Packed::<T>::zeros(gpu, [count, n, n])?;
    solver::gesvd(gpu, a.matrices()?, &s.span()?.cast()?, Some([u.matrices()?, vh.matrices()?]))?;
    Ok(Svd {
        u: Copying::default().to_new(&u.array)?,
        s,
        vh: Copying::default().to_new(&vh.array)?,
    })
}

/// The singular value decomposition of each matrix. NumPy's default is [`Factors::Full`].
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn svd<T: Scalar>(a: impl Operand<T>, factors: Factors) -> Result<Svd<T>> {
    named("svd", || {
        let Svd { u, s, vh } = decompose(&materialize(a)?, Some(factors))?;
        Ok(Svd { u: u.to_contiguous()?, s, vh: vh.to_contiguous()? })
    })
}

/// The singular values alone, in descending order.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn svdvals<T: Scalar>(a: impl Operand<T>) -> Result<Array<T::Real>> {
    named("svdvals", || Ok(decompose(&materialize(a)?, None)?.s))
}
