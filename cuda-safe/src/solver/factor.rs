//! Cholesky, LU and QR.
//!
//! Every raw call here is sound for the same reason: its operands are views and lists whose bounds
//! and sizes have been checked, and all of them were passed to its runner.

use cuda_sys::v12_9::cusolver::{cublasFillMode_t, cublasOperation_t};

use super::checks::{List, SOURCE, check_fits_32_bits, input, output};
use super::runner::{Runner, cusolver, each_matrix, in_bytes};
use crate::blas::handle::named;
use crate::blas::lu::Tables;
use crate::blas::{Matrix, Scalar};
use crate::error::ensure;
use crate::{Launch, Result, Span, Stream, vendor};

pub(super) const LOWER: cublasFillMode_t = cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;
/// The batched Cholesky routine is used if the matrices' order is at most this many times their
/// number.
const ROWS_PER_BATCHED: usize = 128;

/// Replaces the lower triangle of a Hermitian matrix with `L`, where `A = L Lᴴ`. The other triangle
/// is ignored, and may be overwritten.
///
/// The call also fails if the matrix is not positive definite.
#[doc(alias = "cusolverDnXpotrf", alias = "cholesky")]
#[doc(alias = "cusolverDnSpotrfBatched", alias = "cusolverDnDpotrfBatched")]
#[doc(alias = "cusolverDnCpotrfBatched", alias = "cusolverDnZpotrfBatched")]
pub fn potrf<T: Scalar>(gpu: &Stream, a: Matrix<'_, T>) -> Result<()> {
    named("potrf", || {
        let (a, count) = (output(a, [a.square()?; 2], a.layout.count)?, a.layout.count);
        let ([n, _], lead) = (a.sizes(), a.lead());
        if a.layout.is_empty() {
            return Ok(());
        }
        let statuses = if count > 1
            && n as usize <= count * ROWS_PER_BATCHED
            && check_fits_32_bits(a.layout).is_ok()
        {
            let tables = Tables::new(gpu, a, a, &gpu.zeros::<i32>(0)?.span())?;
            let runner = Runner::new(gpu, count, &[a.write(), tables.operand()])?;
            // SAFETY: as the module says, and the table lists the matrices of `a`.
            runner.run_batched::<T>(|_, _, _| Ok(()), |handle, call| unsafe {
                cusolver!(T: cusolverDnSpotrfBatched cusolverDnDpotrfBatched cusolverDnCpotrfBatched
                    cusolverDnZpotrfBatched (handle.raw(), LOWER, n as i32,
                        tables.first::<usize>().wrapping_add(call.first) as _, lead as i32,
                        call.status, call.count))
            })
        } else {
            let runner = Runner::new(gpu, count, &[a.write()])?;
            // SAFETY: as the module says.
            unsafe {
                each_matrix!(runner, cusolverDnXpotrf_bufferSize, cusolverDnXpotrf, |i| (
                    LOWER,
                    n,
                    T::DATA,
                    a.at(i),
                    lead,
                    T::DATA
                ))
            }
        };
        statuses?.check(|order| {
            format!("is not positive definite: its leading minor of order {order} is not positive")
        })
    })
}

/// Replaces a matrix with its factors `P A = L U`. `U` is on and above the diagonal, and `L`, whose
/// diagonal is all ones, is below it. For many small matrices, [`blas::getrf`](crate::blas::getrf)
/// is faster.
///
/// `pivots` gets a row number, counted from 1, for each element of the diagonal. A singular matrix
/// is not an error. The result has one number for each matrix: 0, or the position (from 1) of the
/// first zero on `U`'s diagonal.
#[doc(alias = "cusolverDnXgetrf", alias = "lu_factor")]
pub fn getrf<T: Scalar>(gpu: &Stream, a: Matrix<'_, T>, pivots: &Span<i64>) -> Result<Vec<usize>> {
    named("getrf", || {
        let (a, count) = (output(a, a.shape(), a.layout.count)?, a.layout.count);
        let ([m, n], lead) = (a.sizes(), a.lead());
        let pivots = List::new("pivots", pivots, [count, m.min(n) as usize], true)?;
        let runner = Runner::new(gpu, count, &[a.write(), pivots.operand])?;
        if a.layout.is_empty() {
            return gpu.zeros(count)?.to_vec();
        }
        // SAFETY: as the module says.
        let statuses = unsafe {
            runner.run(
                1,
                |handle, [device, host]| {
                    cusolver! { cusolverDnXgetrf_bufferSize(handle.raw(), handle.params(), m, n,
                    T::DATA, a.at(0), lead, T::DATA, device, host) }
                },
                |handle, call| {
                    let (i, [device, host]) = (call.first, call.workspaces);
                    cusolver! { cusolverDnXgetrf(handle.raw(), handle.params(), m, n, T::DATA, a.at(i),
                    lead, pivots.at(i), T::DATA, device.0, device.1, host.0, host.1, call.status) }
                },
            )
        };
        Ok(statuses?.0.into_iter().map(|position| position as usize).collect())
    })
}

/// `B = A⁻¹ B`, given the factors and pivots of a square `A` from [`getrf`].
///
/// Pivots that `getrf` could not have made give a meaningless result, and do no other harm.
#[doc(alias = "cusolverDnXgetrs", alias = "lu_solve")]
pub fn getrs<T: Scalar>(
    gpu: &Stream,
    factors: Matrix<'_, T>,
    pivots: &Span<i64>,
    b: Matrix<'_, T>,
) -> Result<()> {
    named("getrs", || {
        let (side, count) = (factors.square()?, factors.layout.count);
        let (a, b) = (input(factors, count)?, output(b, [side, b.shape()[1]], count)?);
        let given = List::new("pivots", pivots, [count, side], false)?;
        // SAFETY: the kernel below writes it all.
        let bounded = unsafe { gpu.uninit::<i64>(pivots.len()) }?;
        let safe = List::new("pivots", &bounded, [count, side], false)?;
        let runner = Runner::new(gpu, count, &[a.read(), given.operand, safe.operand, b.write()])?;
        let [n, columns] = b.sizes();
        if b.layout.is_empty() {
            return Ok(());
        }
        let kernel = vendor::kernel(gpu, SOURCE, "bound_pivots")?;
        // SAFETY: the kernel keeps to the length of the two lists.
        unsafe {
            gpu.launch(
                &kernel,
                Launch::over(pivots.len()),
                (pivots, bounded.write(), pivots.len(), n),
            )
        }?;
        // SAFETY: as the module says, and the pivots are in range.
        let statuses = runner.run(1, |_, _| Ok(()), |handle, call| unsafe {
            let (i, as_it_is) = (call.first, cublasOperation_t::CUBLAS_OP_N);
            cusolver! { cusolverDnXgetrs(handle.raw(), handle.params(), as_it_is, n, columns, T::DATA,
            a.at(i), a.lead(), safe.at(i), T::DATA, b.at(i), b.lead(), call.status) }
        });
        statuses.map(drop)
    })
}

/// Replaces a matrix with its factors `A = Q R`. `R` is on and above the diagonal, and the
/// Householder reflections that make up `Q` are below it. `tau` gets the reflections' scales, one
/// for each element of the diagonal.
#[doc(alias = "cusolverDnXgeqrf", alias = "qr")]
pub fn geqrf<T: Scalar>(gpu: &Stream, a: Matrix<'_, T>, tau: &Span<T>) -> Result<()> {
    named("geqrf", || {
        let (a, count) = (output(a, a.shape(), a.layout.count)?, a.layout.count);
        let [m, n] = a.sizes();
        let tau = List::new("scales", tau, [count, m.min(n) as usize], true)?;
        let runner = Runner::new(gpu, count, &[a.write(), tau.operand])?;
        if a.layout.is_empty() {
            return Ok(());
        }
        // SAFETY: as the module says.
        let statuses = unsafe {
            each_matrix!(runner, cusolverDnXgeqrf_bufferSize, cusolverDnXgeqrf, |i| (
                m,
                n,
                T::DATA,
                a.at(i),
                a.lead(),
                T::DATA,
                tau.at(i),
                T::DATA
            ))
        };
        statuses.map(drop)
    })
}

/// Forms `Q` from the result of [`geqrf`]. On entry the first columns of `a` hold the reflections,
/// and on return `a` holds as many columns of `Q` as fit. `a` must have at least as many rows as
/// columns, and at most 2³¹ − 1 elements.
#[doc(alias = "cusolverDnDorgqr", alias = "ungqr")]
#[doc(alias = "cusolverDnSorgqr", alias = "cusolverDnCungqr")]
#[doc(alias = "cusolverDnZungqr")]
pub fn orgqr<T: Scalar>(gpu: &Stream, a: Matrix<'_, T>, tau: &Span<T>) -> Result<()> {
    named("orgqr", || {
        let (a, count) = (output(a, a.shape(), a.layout.count)?, a.layout.count);
        let ([rows, columns], reflections) = (a.shape(), tau.len() / count.max(1));
        ensure!(
            rows >= columns && columns >= reflections,
            InvalidArgument,
            "{} cannot be the first columns of a product of {reflections} reflections",
            a.layout
        );
        check_fits_32_bits(a.layout)?;
        let tau = List::new("scales", tau, [count, reflections], false)?;
        let runner = Runner::new(gpu, count, &[a.write(), tau.operand])?;
        if a.layout.is_empty() || reflections == 0 {
            return crate::blas::set_identity(gpu, a);
        }
        let [m, n, k, lead] = [rows, columns, reflections, a.layout.lead].map(|size| size as i32);
        // SAFETY: as the module says.
        let statuses = unsafe {
            runner.run(
                1,
                in_bytes::<T>(|handle, len| {
                    cusolver!(T: cusolverDnSorgqr_bufferSize cusolverDnDorgqr_bufferSize
                        cusolverDnCungqr_bufferSize cusolverDnZungqr_bufferSize
                        (handle.raw(), m, n, k, a.at(0), lead, tau.at(0), len))
                }),
                |handle, call| {
                    let (i, (work, len)) = (call.first, call.elements::<T>());
                    cusolver!(T: cusolverDnSorgqr cusolverDnDorgqr cusolverDnCungqr cusolverDnZungqr
                        (handle.raw(), m, n, k, a.at(i), lead, tau.at(i), work.cast(), len, call.status))
                },
            )
        };
        statuses.map(drop)
    })
}
