//! Eigenvalues and eigenvectors.

#![allow(unsafe_code)]

use cuda_safe::Result;
use cuda_safe::solver::{self, Eigen};

use super::copy::{Copying, Lines, Part, rescale, unscaled};
use super::kernels::{EIG, EIGH};
use super::stack::{Packed, Scalar, merge_batch, sizes_of, with_batch_of};
use super::teams::{Failure, Work, tile_len};
use crate::error::{named, numerical};
use crate::expr::materialize;
use crate::linalg::matrices::Matrices;
use crate::linalg::products::square;
use crate::{Array, Complex, Element, Keep, Operand, where_};

/// Jacobi's method does several times the work of cuSOLVER's, and is slower above this side.
const MAX_JACOBI_SIDE: usize = 80;
/// Above this side, cuSOLVER is faster than one block for a single general matrix.
const MAX_SCHUR_SIDE: usize = 32;
/// If the exponents of all rows, and of all columns, are this close, balancing does no harm.
const MAX_BALANCED_SPREAD: i32 = 4;
/// Mending takes one block a time that grows with the fourth power of the side. So above the first
/// of these it is only for vectors that have lost half their digits, and above the second for none.
const MAX_POLISHED_SIDE: usize = 128;
const MAX_MENDED_SIDE: usize = 512;

/// Eigenvalues, and a matrix with the eigenvector of each as a column.
type Pairs<Value, T> = (Array<Value>, Array<T>);
/// Like `Pairs`, as stacks, and with the vectors only if they are wanted.
type Found<Value, T> = (Array<Value>, Option<Array<T>>);

/// Calls `find` on the stack of `a`, unless it is empty. If the vectors are not wanted, an empty
/// array stands for them.
fn pairs<T: Scalar, Value: Element, U: Element>(
    a: impl Operand<T>,
    find: impl FnOnce(&Array<T>) -> Result<Found<Value, U>>,
) -> Result<Pairs<Value, U>> {
    let a = materialize(a)?;
    let (gpu, shape) = (a.stream(), a.shape());
    square(shape)?;
    if a.is_empty() {
        return Ok((Array::zeros(gpu, &shape[..a.ndim() - 1])?, Array::zeros(gpu, shape)?));
    }
    let (values, vectors) = find(&merge_batch(&a)?)?;
    let vectors = vectors.map_or_else(|| Array::zeros(gpu, [0]), |found| found.reshape(shape))?;
    Ok((with_batch_of(&a, &values, 1)?, vectors))
}

/// Runs the kernel `eigh` or `eig`.
///
/// # Safety
/// `work` must be for `a`, with room for the vectors if they are `wanted`. Its kernel must write
/// the types `Value` and `U`.
unsafe fn by_teams<T: Scalar, Value: Element, U: Element>(
    work: Work,
    a: &Array<T>,
    wanted: Eigen,
) -> Result<Found<Value, U>> {
    let (gpu, [count, n, _]) = (a.stream(), sizes_of(a));
    // SAFETY: the caller guarantees the workspace and the types, and the kernel writes all of both
    // stacks.
    unsafe {
        let values = Array::uninit(gpu, [count, 1, n])?;
        let vectors =
            (wanted != Eigen::Values).then(|| Array::uninit(gpu, [count, n, n])).transpose()?;
        let stacks =
            [Matrices::read(a), Matrices::write(&values)?, Matrices::write_if(vectors.as_ref())?];
        work.run::<T>(gpu, &[n], &stacks)?;
        Ok((values, vectors))
    }
}

/// The eigenvalues of a non-empty stack of Hermitian matrices, and their vectors if `wanted`.
pub(super) fn hermitian<T: Scalar>(a: &Array<T>, wanted: Eigen) -> Result<Found<T::Real, T>> {
    let n = sizes_of(a)[1];
    let (even, vector_rows) = (n.next_multiple_of(2), if wanted == Eigen::Values { 0 } else { n });
    let work = Work::new(&EIGH, "eigh", sizes_of(a), tile_len(even + vector_rows, even) + 2 * even);
    if n <= MAX_JACOBI_SIDE && work.fits_on_chip::<T>(a.stream())? {
        // SAFETY: `work` has the workspace that the kernel needs: two tiles of an even width, a
        // rotation for each pair, and a list.
        return unsafe { by_teams(work, a, wanted) };
    }
    hermitian_by_library::<T, T>(a, wanted)
}

/// Computes in `W`, or in double precision if `W` is not precise enough.
fn hermitian_by_library<T: Scalar, W: Scalar>(
    a: &Array<T>,
    wanted: Eigen,
) -> Result<Found<T::Real, T>> {
    let (gpu, [count, n, _], part) = (a.stream(), sizes_of(a), Part::LowerRealDiagonal);
    let (packed, sizes) = Copying::of(part).pack::<T, W>(a, Lines::RowsToo)?;
    let sizes = sizes.finite(Failure::BadMatrix)?.mirrored();
    if sizes.are_graded::<W>(true) {
        drop(packed);
        return hermitian_by_library::<T, T::Double>(a, wanted);
    }
    let (shifts, values) =
        (rescale(a, &packed.array, part, &sizes)?, Array::<W::Real>::zeros(gpu, [count, 1, n])?);
    solver::syevd(gpu, packed.matrices()?, &values.span()?.cast()?, wanted)?;
    let vectors = (wanted != Eigen::Values).then(|| Copying::default().to_new(&packed.array));
    Ok((unscaled(&values, &shifts)?, vectors.transpose()?))
}

/// The eigenvalues of Hermitian matrices in ascending order, and a matrix with their orthonormal
/// eigenvectors as columns. Only the lower triangle is used.
///
/// ```
/// # use cuda_array::{Array, linalg};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let (values, _vectors) = linalg::eigh(Array::from_slice(&gpu, [2, 2], &[2.0f64, 1.0, 1.0, 2.0])?)?;
/// assert!(values.to_vec()?.iter().zip([1.0, 3.0]).all(|(value, exact)| (value - exact).abs() < 1e-14));
/// # Ok::<(), cuda_array::Error>(())
/// ```
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn eigh<T: Scalar>(a: impl Operand<T>) -> Result<(Array<T::Real>, Array<T>)> {
    named("eigh", || pairs(a, |a| hermitian(a, Eigen::ValuesAndVectors)))
}

/// The eigenvalues of [`eigh`] alone.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn eigvalsh<T: Scalar>(a: impl Operand<T>) -> Result<Array<T::Real>> {
    named("eigvalsh", || Ok(pairs(a, |a| hermitian(a, Eigen::Values))?.0))
}

fn general<T: Scalar>(a: &Array<T>, wanted: Eigen) -> Result<Found<T::Complex, T::Complex>> {
    let [count, n, _] = sizes_of(a);
    let vector_rows = if wanted == Eigen::Values { 0 } else { n };
    let mut work = Work::new(&EIG, "eig", sizes_of(a), tile_len(n + vector_rows, n) + 2 * n);
    work.is_irregular = true;
    // A block's time grows with the square of the side, and cuSOLVER's with the side and the count.
    let suits = n <= (count * MAX_SCHUR_SIDE).min(256)
        && (work.fits_on_chip::<T>(a.stream())? || count >= n / 8);
    if !suits && let Some(found) = general_by_library::<T, T>(a, wanted)? {
        return Ok(found);
    }
    // SAFETY: `work` has the workspace that the kernel needs: two tiles and two lists.
    unsafe { by_teams(work, a, wanted) }
}

/// Computes in `W`, or in double precision if `W` is not precise enough. `None` if cuSOLVER's
/// balancing has spoilt an eigenvector, which our kernel would mend.
fn general_by_library<T: Scalar, W: Scalar>(
    a: &Array<T>,
    wanted: Eigen,
) -> Result<Option<Found<T::Complex, T::Complex>>> {
    let (gpu, [count, n, _]) = (a.stream(), sizes_of(a));
    let (packed, sizes) = Copying::default().pack::<T, W>(a, Lines::RowsToo)?;
    let sizes = sizes.finite(Failure::BadMatrix)?;
    if sizes.are_graded::<W>(true) {
        drop(packed);
        return general_by_library::<T, T::Double>(a, wanted);
    }
    let shifts = rescale(a, &packed.array, Part::Whole, &sizes)?;
    let values = Array::<W::Complex>::zeros(gpu, [count, 1, n])?;
    let found =
        (wanted != Eigen::Values).then(|| Packed::<W>::zeros(gpu, [count, n, n])).transpose()?;
    let room = found.as_ref().map(Packed::matrices).transpose()?;
    solver::geev(gpu, packed.matrices()?, &values.span()?.cast()?, room)?;
    let vectors = found.map(|found| complex_vectors(&found.array, &values)).transpose()?;
    let values = unscaled(&values, &shifts)?;
    let is_spoilt = match &vectors {
        Some(vectors) if sizes.spread() > MAX_BALANCED_SPREAD => has_residual(a, &values, vectors)?,
        _ => false,
    };
    if is_spoilt && n > MAX_MENDED_SIDE {
        return Err(numerical!(
            "the scales of the rows and columns are too far apart for the eigenvectors of a side above {MAX_MENDED_SIDE}"
        ));
    }
    Ok((!is_spoilt).then_some((values, vectors)))
}

/// Whether some `A v - λ v` is far above the rounding errors of its matrix.
fn has_residual<T: Scalar>(
    a: &Array<T>,
    values: &Array<T::Complex>,
    vectors: &Array<T::Complex>,
) -> Result<bool> {
    let [a, values, vectors] = [a.cast::<Complex<f64>>(), values.cast(), vectors.cast()];
    let (largest, n) = (a.clone().abs().max(Keep([1, 2])).eval()?, a.shape()?[1]);
    let products = (a / &largest).eval()?.matmul(&vectors)?;
    let epsilon = T::DTYPE.epsilon();
    let limit = if n <= MAX_POLISHED_SIDE { 4.0 * n as f64 * epsilon } else { epsilon.sqrt() };
    (products - vectors * (values / &largest)).abs().greater(limit).any(..).item()
}

/// The eigenvectors as complex numbers. For a real matrix, the two columns of `found` for a
/// conjugate pair hold the real and imaginary parts of the pair's first vector.
fn complex_vectors<W: Scalar, C: Scalar>(
    found: &Array<W>,
    values: &Array<W::Complex>,
) -> Result<Array<C>> {
    if W::DTYPE.is_complex() {
        return Copying::default().to_new(found);
    }
    let column = |shift| Ok::<_, crate::Error>(found.roll(shift, -1)?.cast::<C>());
    let (own, i) =
        (found.cast::<C>(), Array::full(found.stream(), [], Complex::<f64>::I)?.cast::<C>());
    let (first, second) = (&own + column(-1)? * &i, column(1)? - &own * &i);
    let (imaginary, zero) = (values.imag(), W::Real::nearest(0.0));
    where_(imaginary.clone().greater(zero), first, where_(imaginary.less(zero), second, own)).eval()
}

/// The eigenvalues of square matrices, in no particular order, and a matrix with their right
/// eigenvectors as columns of norm 1. Both are always complex.
///
/// # Errors
/// As [the module](crate::linalg) says. Beyond a side of 32 it may be `Unsupported` before CUDA
/// 12.6 Update 2.
pub fn eig<T: Scalar>(a: impl Operand<T>) -> Result<Pairs<T::Complex, T::Complex>> {
    named("eig", || pairs(a, |a| general(a, Eigen::ValuesAndVectors)))
}

/// The eigenvalues of [`eig`] alone.
///
/// # Errors
/// As for [`eig`].
pub fn eigvals<T: Scalar>(a: impl Operand<T>) -> Result<Array<T::Complex>> {
    named("eigvals", || Ok(pairs(a, |a| general(a, Eigen::Values))?.0))
}
