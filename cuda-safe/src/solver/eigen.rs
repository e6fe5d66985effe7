//! Eigenvalues and eigenvectors.
//!
//! Every raw call here is sound for the same reason: its operands are views and lists whose bounds
//! and sizes have been checked, and all of them were passed to its runner.

use cuda_sys::v12_9::cusolver::{Api, cudaDataType, cusolverEigMode_t as Mode};
use num_complex::Complex;

use super::checks::{List, check_small_and_packed, is_packed, output};
use super::factor::LOWER;
use super::runner::{Runner, cusolver, each_matrix};
use crate::blas::element::sealed::Stored;
use crate::blas::handle::named;
use crate::blas::{Matrix, Scalar};
use crate::{Result, Span, Stream};

/// What [`syevd`] and [`syevj`] compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "cusolverEigMode_t", alias = "jobz")]
pub enum Eigen {
    /// The eigenvalues alone.
    Values,
    /// The eigenvalues, and an eigenvector for each.
    ValuesAndVectors,
}

pub(super) fn mode(with_vectors: bool) -> Mode {
    if with_vectors { Mode::CUSOLVER_EIG_MODE_VECTOR } else { Mode::CUSOLVER_EIG_MODE_NOVECTOR }
}

/// Checks the operands of a Hermitian problem, and has `solve` work on them unless they are empty.
fn hermitian<'a, T: Scalar>(
    gpu: &'a Stream,
    a: Matrix<'a, T>,
    values: &'a Span<T::Real>,
    solve: impl FnOnce(Runner<'a>, Matrix<'a, T>, List<'a>) -> Result<()>,
) -> Result<()> {
    let (n, count) = (a.square()?, a.layout.count);
    let (a, values) =
        (output(a, [n; 2], count)?, List::new("eigenvalues", values, [count, n], true)?);
    let runner = Runner::new(gpu, count, &[a.write(), values.operand])?;
    if a.layout.is_empty() {
        return Ok(());
    }
    solve(runner.refusing_non_finite(a, true)?, a, values)
}

/// The eigenvalues of a Hermitian matrix, in ascending order, computed from its lower triangle. The
/// matrix is overwritten. If eigenvectors are wanted, each of its columns gets an orthonormal
/// eigenvector.
///
/// From CUDA 12.6 Update 2, a batch with no gaps within or between its matrices is solved by
/// batched calls, and not one matrix at a time. A few large matrices are still solved singly, which is
/// faster.
#[doc(alias = "cusolverDnXsyevBatched")]
#[doc(alias = "cusolverDnXsyevd", alias = "heevd", alias = "eigh")]
pub fn syevd<T: Scalar>(
    gpu: &Stream,
    a: Matrix<'_, T>,
    values: &Span<T::Real>,
    wanted: Eigen,
) -> Result<()> {
    let job = mode(wanted == Eigen::ValuesAndVectors);
    named("syevd", || {
        // SAFETY: as the module says.
        hermitian(gpu, a, values, |runner, a, values| unsafe {
            let (n, real) = (a.sizes()[0], T::Real::DATA);
            if let Some(at_once) = batched_count(a) {
                let statuses = runner.run(
                    at_once,
                    |handle, [device, host]| {
                        cusolver! { cusolverDnXsyevBatched_bufferSize(handle.raw(), handle.params(), job,
                        LOWER, n, T::DATA, a.at(0), n, real, values.at(0), T::DATA, device, host, at_once as i64) }
                    },
                    |handle, call| {
                        let (i, [device, host]) = (call.first, call.workspaces);
                        cusolver! { cusolverDnXsyevBatched(handle.raw(), handle.params(), job, LOWER, n,
                        T::DATA, a.at(i), n, real, values.at(i), T::DATA, device.0, device.1, host.0,
                        host.1, call.status, call.count.into()) }
                    },
                );
                return statuses?.check_converged();
            }
            let statuses = each_matrix!(
                runner,
                cusolverDnXsyevd_bufferSize,
                cusolverDnXsyevd,
                |i| (job, LOWER, n, T::DATA, a.at(i), a.lead(), real, values.at(i), T::DATA)
            );
            statuses?.check_converged()
        })
    })
}

/// How many of these matrices to give `cusolverDnXsyevBatched` at a time, if it can take them.
fn batched_count<T: Scalar>(a: Matrix<'_, T>) -> Option<usize> {
    // Above this side, the batched routine is slow for any number of matrices. It takes as long as
    // `syevd` takes for four to eight, one after another.
    let (side, quick_side) = (a.layout.rows, if size_of::<T>() == 4 { 256 } else { 128 });
    if side > quick_side && a.layout.count <= (side / 32).min(8) {
        return None;
    }
    // That routine uses 32-bit sizes internally, and its workspace is many times the size of the
    // matrices.
    let fitting = (1 << 28) / (a.layout.rows * a.layout.columns * size_of::<T>());
    let at_once = a.layout.count.min(fitting).min(1024);
    let api = (at_once > 1 && is_packed(a.layout)).then(Api::get)?.ok()?;
    let mut version = 0;
    // SAFETY: only a local is written.
    unsafe { api.cusolverGetVersion(&mut version) }.ok()?.result().ok()?;
    // In CUDA 12 (cuSOLVER 11), the routine is reported to fail occasionally for `Complex<f32>`.
    let is_trusted = version >= 12_000 || !T::IS_COMPLEX || size_of::<T>() == 16;
    (is_trusted && api.has(c"cusolverDnXsyevBatched")).then_some(at_once)
}

/// [`syevd`] by Jacobi's method, for a whole batch at once. The matrices may have at most
/// [`MAX_JACOBI_SIDE`](super::MAX_JACOBI_SIDE) rows, and no gaps within or between them.
#[doc(alias = "cusolverDnDsyevjBatched", alias = "heevj")]
#[doc(alias = "cusolverDnSsyevjBatched", alias = "cusolverDnCheevjBatched")]
#[doc(alias = "cusolverDnZheevjBatched")]
pub fn syevj<T: Scalar>(
    gpu: &Stream,
    a: Matrix<'_, T>,
    values: &Span<T::Real>,
    wanted: Eigen,
) -> Result<()> {
    let job = mode(wanted == Eigen::ValuesAndVectors);
    named("syevj", || {
        hermitian(gpu, a, values, |runner, a, values| {
            check_small_and_packed(a.layout)?;
            let n = a.sizes()[0] as i32;
            // SAFETY: as the module says.
            let statuses = unsafe {
                runner.run_batched::<T>(
                    |handle, len, count| {
                        cusolver!(T: cusolverDnSsyevjBatched_bufferSize cusolverDnDsyevjBatched_bufferSize
                            cusolverDnCheevjBatched_bufferSize cusolverDnZheevjBatched_bufferSize
                            (handle.raw(), job, LOWER, n, a.at(0), n, values.at(0), len,
                                handle.syevj(), count))
                    },
                    |handle, call| {
                        let (i, (work, len)) = (call.first, call.elements::<T>());
                        cusolver!(T: cusolverDnSsyevjBatched cusolverDnDsyevjBatched
                            cusolverDnCheevjBatched cusolverDnZheevjBatched
                            (handle.raw(), job, LOWER, n, a.at(i), n, values.at(i), work.cast(), len,
                                call.status, handle.syevj(), call.count))
                    },
                )
            };
            statuses?.check_converged()
        })
    })
}

/// The eigenvalues of any square matrix, which is overwritten. Each column of `vectors`, if given,
/// gets a right eigenvector of norm 1.
///
/// For a real matrix, conjugate eigenvalues are adjacent, with the positive imaginary part first.
/// Their two columns hold the real and the imaginary part of the first one's eigenvector.
///
/// Before CUDA 12.6 Update 2, the call fails with `Unsupported`.
#[doc(alias = "cusolverDnXgeev", alias = "eig")]
pub fn geev<T: Scalar>(
    gpu: &Stream,
    a: Matrix<'_, T>,
    values: &Span<Complex<T::Real>>,
    vectors: Option<Matrix<'_, T>>,
) -> Result<()> {
    named("geev", || {
        let (side, count) = (a.square()?, a.layout.count);
        let a = output(a, [side; 2], count)?;
        let values = List::new("eigenvalues", values, [count, side], true)?;
        let vectors = vectors.map(|vectors| output(vectors, [side; 2], count)).transpose()?;
        let operands = [Some(a.write()), Some(values.operand), vectors.map(Matrix::write)];
        let runner = Runner::new(gpu, count, &Vec::from_iter(operands.into_iter().flatten()))?;
        if a.layout.is_empty() {
            return Ok(());
        }
        let runner = runner.refusing_non_finite(a, false)?;
        let is_single = size_of::<T::Real>() == 4;
        let complex = if is_single { cudaDataType::CUDA_C_32F } else { cudaDataType::CUDA_C_64F };
        // Vectors that are not asked for are not touched, so any matrix can stand for them.
        let (left, right, v, n) =
            (mode(false), mode(vectors.is_some()), vectors.unwrap_or(a), side as i64);
        // SAFETY: as the module says. A library that lacks the routine gives an error.
        let statuses = unsafe {
            each_matrix!(runner, cusolverDnXgeev_bufferSize, cusolverDnXgeev, |i| (
                left,
                right,
                n,
                T::DATA,
                a.at(i),
                a.lead(),
                complex,
                values.at(i),
                T::DATA,
                v.at(i),
                v.lead(),
                T::DATA,
                v.at(i),
                v.lead(),
                T::DATA
            ))
        };
        statuses?.check_converged()
    })
}
