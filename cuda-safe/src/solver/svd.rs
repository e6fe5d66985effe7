//! The singular value decomposition.
//!
//! Every raw call here is sound for the same reason: its operands are views and lists whose bounds
//! and sizes have been checked, and all of them were passed to its runner.

use std::cell::Cell;

use super::checks::{List, check_small_and_packed, output};
use super::eigen::mode;
use super::runner::{Runner, cusolver, each_matrix};
use crate::blas::element::sealed::Stored;
use crate::blas::handle::named;
use crate::blas::{self, Matrix, Scalar};
use crate::error::ensure;
use crate::{Result, Span, Stream};

/// `A = U S Vᴴ`, for a matrix with at least as many rows as columns. The matrix is overwritten, and
/// `values` gets the diagonal of `S` in descending order.
///
/// `vectors`, if given, get `U` and `Vᴴ`. `U` is either square, or has as many columns as `A`.
#[doc(alias = "cusolverDnXgesvd", alias = "svd")]
pub fn gesvd<T: Scalar>(
    gpu: &Stream,
    a: Matrix<'_, T>,
    values: &Span<T::Real>,
    vectors: Option<[Matrix<'_, T>; 2]>,
) -> Result<()> {
    named("gesvd", || {
        let ([rows, columns], count) = (a.shape(), a.layout.count);
        ensure!(rows >= columns, InvalidArgument, "{} has fewer rows than columns", a.layout);
        let a = output(a, a.shape(), count)?;
        let values = List::new("singular values", values, [count, columns], true)?;
        let mut operands = vec![a.write(), values.operand];
        // Vectors that are not asked for are not touched, so any matrix can stand for them.
        let (mut jobs, mut u, mut vh) = (*b"NN", a, a);
        if let Some([left, right]) = vectors {
            let is_full = left.shape() == [rows; 2];
            jobs = if is_full { *b"AA" } else { *b"SS" };
            u = output(left, [rows, if is_full { rows } else { columns }], count)?;
            vh = output(right, [columns; 2], count)?;
            operands.extend([u.write(), vh.write()]);
        }
        let runner = Runner::new(gpu, count, &operands)?;
        if a.layout.is_empty() {
            return blas::set_identity(gpu, u);
        }
        let runner = runner.refusing_non_finite(a, false)?;
        let ([m, n], [left, right], real) = (a.sizes(), jobs.map(|job| job as i8), T::Real::DATA);
        // SAFETY: as the module says.
        let statuses = unsafe {
            each_matrix!(runner, cusolverDnXgesvd_bufferSize, cusolverDnXgesvd, |i| (
                left,
                right,
                m,
                n,
                T::DATA,
                a.at(i),
                a.lead(),
                real,
                values.at(i),
                T::DATA,
                u.at(i),
                u.lead(),
                T::DATA,
                vh.at(i),
                vh.lead(),
                T::DATA
            ))
        };
        statuses?.check_converged()
    })
}

/// [`gesvd`] by way of the polar decomposition, which is several times as fast for a large matrix.
/// `v` gets `V` itself, not `Vᴴ`.
///
/// The method perturbs a matrix that is nearly singular. The result has the size of each matrix's
/// perturbation, which is mostly 0, and bounds the further error of its singular values.
#[doc(alias = "cusolverDnXgesvdp")]
pub fn gesvdp<T: Scalar>(
    gpu: &Stream,
    a: Matrix<'_, T>,
    values: &Span<T::Real>,
    u: Matrix<'_, T>,
    v: Matrix<'_, T>,
) -> Result<Vec<f64>> {
    named("gesvdp", || {
        let ([rows, columns], count) = (a.shape(), a.layout.count);
        ensure!(rows >= columns, InvalidArgument, "{} has fewer rows than columns", a.layout);
        let (a, is_full) = (output(a, a.shape(), count)?, u.shape() == [rows; 2]);
        let u = output(u, [rows, if is_full { rows } else { columns }], count)?;
        let v = output(v, [columns; 2], count)?;
        let values = List::new("singular values", values, [count, columns], true)?;
        let runner = Runner::new(gpu, count, &[a.write(), values.operand, u.write(), v.write()])?;
        if a.layout.is_empty() {
            return blas::set_identity(gpu, u).and_then(|()| gpu.zeros(count)?.to_vec());
        }
        let runner = runner.refusing_non_finite(a, false)?;
        let ([m, n], perturbations) = (a.sizes(), vec![Cell::new(0.0); count]);
        // SAFETY: as the module says. The perturbations outlive the runner's wait.
        let statuses = unsafe {
            each_matrix!(
                runner,
                cusolverDnXgesvdp_bufferSize,
                cusolverDnXgesvdp,
                |i| (
                    mode(true),
                    (!is_full).into(),
                    m,
                    n,
                    T::DATA,
                    a.at(i),
                    a.lead(),
                    T::Real::DATA,
                    values.at(i),
                    T::DATA,
                    u.at(i),
                    u.lead(),
                    T::DATA,
                    v.at(i),
                    v.lead(),
                    T::DATA
                ),
                perturbations[i].as_ptr()
            )
        };
        statuses?.check_converged()?;
        Ok(perturbations.iter().map(Cell::get).collect())
    })
}

/// [`gesvd`] by Jacobi's method, for a whole batch at once. The matrices have at most
/// [`MAX_JACOBI_SIDE`](super::MAX_JACOBI_SIDE) rows and columns, and no gaps within or between them.
///
/// `u` and `v` are square, and `v` gets `V` itself, not `Vᴴ`.
#[doc(alias = "cusolverDnDgesvdjBatched", alias = "cusolverDnSgesvdjBatched")]
#[doc(alias = "cusolverDnCgesvdjBatched", alias = "cusolverDnZgesvdjBatched")]
pub fn gesvdj<T: Scalar>(
    gpu: &Stream,
    a: Matrix<'_, T>,
    values: &Span<T::Real>,
    u: Matrix<'_, T>,
    v: Matrix<'_, T>,
) -> Result<()> {
    named("gesvdj", || {
        let ([rows, columns], count) = (a.shape(), a.layout.count);
        let a = output(a, a.shape(), count)?;
        let (u, v) = (output(u, [rows; 2], count)?, output(v, [columns; 2], count)?);
        [a, u, v].iter().try_for_each(|each| check_small_and_packed(each.layout))?;
        let values = List::new("singular values", values, [count, rows.min(columns)], true)?;
        let runner = Runner::new(gpu, count, &[a.write(), values.operand, u.write(), v.write()])?;
        if a.layout.is_empty() {
            return [u, v].into_iter().try_for_each(|each| blas::set_identity(gpu, each));
        }
        let runner = runner.refusing_non_finite(a, false)?;
        let (job, m, n) = (mode(true), rows as i32, columns as i32);
        // SAFETY: as the module says.
        let statuses = unsafe {
            runner.run_batched::<T>(
                |handle, len, count| {
                    cusolver!(T: cusolverDnSgesvdjBatched_bufferSize cusolverDnDgesvdjBatched_bufferSize
                        cusolverDnCgesvdjBatched_bufferSize cusolverDnZgesvdjBatched_bufferSize
                        (handle.raw(), job, m, n, a.at(0), m, values.at(0), u.at(0), m, v.at(0), n,
                            len, handle.gesvdj(), count))
                },
                |handle, call| {
                    let (i, (work, len)) = (call.first, call.elements::<T>());
                    cusolver!(T: cusolverDnSgesvdjBatched cusolverDnDgesvdjBatched
                        cusolverDnCgesvdjBatched cusolverDnZgesvdjBatched
                        (handle.raw(), job, m, n, a.at(i), m, values.at(i), u.at(i), m, v.at(i), n,
                            work.cast(), len, call.status, handle.gesvdj(), call.count))
                },
            )
        };
        statuses?.check_converged()
    })
}
