//! Batched LU factorisation, and solving and inverting with it.

use cuda_sys::v12_9::cublas::cublasOperation_t as Op;

use super::handle::{Operand, check_operands, cublas, named, submit};
use super::rearrange::{NO_OP, SOURCE, assign};
use super::view::product;
use super::{Matrix, Scalar};
use crate::error::ensure;
use crate::{Launch, Result, Span, Stream, vendor};

/// Replaces each square matrix of a batch with its factors `P A = L U`. `U` is on and above the
/// diagonal, and `L`, whose diagonal is all ones, is below it. This suits many small matrices.
///
/// As in LAPACK, `pivots` gets `n` row numbers for each matrix, counted from 1. `singular` gets one
/// number for each matrix: 0, or the position (from 1) of the first zero on `U`'s diagonal. Unlike
/// LAPACK, cuBLAS leaves the factors after that zero unfinished, and treats a complex pivot as zero
/// if its square underflows.
#[doc(alias = "cublasSgetrfBatched", alias = "rf_batched")]
#[doc(alias = "lu_factor", alias = "cublasDgetrfBatched")]
#[doc(alias = "cublasCgetrfBatched", alias = "cublasZgetrfBatched")]
pub fn getrf<T: Scalar>(
    gpu: &Stream,
    a: Matrix<'_, T>,
    pivots: &Span<i32>,
    singular: &Span<i32>,
) -> Result<()> {
    named("getrf", || {
        let (n, count) = check_factors(a.output(a.shape())?, pivots, Some(singular))?;
        let lists = [Operand::whole(pivots, true), Operand::whole(singular, true)];
        check_operands(&[a.write(), lists[0], lists[1]])?;
        if a.layout.is_empty() {
            return gpu.fill(singular, 0);
        }
        in_column_major(gpu, a, |a| {
            let tables = Tables::new(gpu, a, a, &pivots.slice(..0)?)?;
            // SAFETY: the table lists the matrices of `a`, the lists have the checked lengths, and
            // all are named.
            submit(gpu, &[tables.operand(), a.write(), lists[0], lists[1]], |handle| unsafe {
                cublas!(T: cublasSgetrfBatched cublasDgetrfBatched cublasCgetrfBatched
                    cublasZgetrfBatched (handle, n, tables.first(), a.lead() as i32,
                        pivots.as_raw() as _, singular.as_raw() as _, count))
            })
        })
    })
}

/// `B = A⁻¹ B` for each matrix of a batch, given the factors and pivots of `A` from [`getrf`].
///
/// Pivots that `getrf` could not have made give a meaningless result, and do no other harm.
#[doc(alias = "cublasSgetrsBatched", alias = "lu_solve", alias = "solve")]
#[doc(alias = "cublasDgetrsBatched", alias = "cublasCgetrsBatched")]
#[doc(alias = "cublasZgetrsBatched")]
pub fn getrs<T: Scalar>(
    gpu: &Stream,
    factors: Matrix<'_, T>,
    pivots: &Span<i32>,
    b: Matrix<'_, T>,
) -> Result<()> {
    named("getrs", || {
        let (n, count) = check_factors(factors, pivots, None)?;
        check_partner(factors, b.output(product(factors, b)?)?)?;
        check_operands(&[factors.read(), Operand::whole(pivots, false), b.write()])?;
        if b.layout.is_empty() {
            return Ok(());
        }
        let mut copy = None;
        let (a, _) = factors.usable(gpu, NO_OP, &mut copy)?;
        in_column_major(gpu, b, |b| {
            let (tables, mut bad_argument) = (Tables::new(gpu, a, b, pivots)?, 0);
            // SAFETY: the tables list the matrices of the two views and pivots that are in range,
            // and all are named.
            submit(gpu, &[tables.operand(), a.read(), b.write()], |handle| unsafe {
                cublas!(T: cublasSgetrsBatched cublasDgetrsBatched cublasCgetrsBatched
                    cublasZgetrsBatched (handle, Op::CUBLAS_OP_N, n, b.sizes()[1] as i32,
                        tables.first(), a.lead() as i32, tables.pivots(), tables.second(),
                        b.lead() as i32, &mut bad_argument, count))
            })
        })
    })
}

/// Writes the inverse of each matrix of a batch, given its factors and pivots from [`getrf`].
/// `singular` is filled as by `getrf`, and the inverse of a singular matrix is meaningless.
///
/// Pivots that `getrf` could not have made give a meaningless result, and do no other harm.
#[doc(alias = "cublasSgetriBatched", alias = "ri_batched", alias = "inverse")]
#[doc(alias = "cublasDgetriBatched", alias = "cublasCgetriBatched")]
#[doc(alias = "cublasZgetriBatched")]
pub fn getri<T: Scalar>(
    gpu: &Stream,
    factors: Matrix<'_, T>,
    pivots: &Span<i32>,
    inverse: Matrix<'_, T>,
    singular: &Span<i32>,
) -> Result<()> {
    named("getri", || {
        let (n, count) = check_factors(factors, pivots, Some(singular))?;
        check_partner(factors, inverse.output(factors.shape())?)?;
        let flags = Operand::whole(singular, true);
        check_operands(&[factors.read(), Operand::whole(pivots, false), inverse.write(), flags])?;
        if inverse.layout.is_empty() {
            return gpu.fill(singular, 0);
        }
        let mut copy = None;
        let (a, _) = factors.usable(gpu, NO_OP, &mut copy)?;
        in_column_major(gpu, inverse, |c| {
            let tables = Tables::new(gpu, a, c, pivots)?;
            // SAFETY: as in `getrs`, and `singular` has an element for each matrix.
            submit(gpu, &[tables.operand(), a.read(), c.write(), flags], |handle| unsafe {
                cublas!(T: cublasSgetriBatched cublasDgetriBatched cublasCgetriBatched
                    cublasZgetriBatched (handle, n, tables.first(), a.lead() as i32,
                        tables.pivots(), tables.second(), c.lead() as i32, singular.as_raw() as _,
                        count))
            })
        })
    })
}

/// Checks the factors and their lists, and returns the order and the number of the matrices.
fn check_factors<T: Scalar>(
    a: Matrix<'_, T>,
    pivots: &Span<i32>,
    singular: Option<&Span<i32>>,
) -> Result<(i32, i32)> {
    let (n, layout) = (a.square()?, a.layout);
    check_partner(a, a)?;
    for (what, list, each) in [("pivots", Some(pivots), n), ("flags", singular, 1)] {
        let Some(len) = list.map(Span::len) else { continue };
        let needed = each * layout.count;
        ensure!(len == needed, InvalidArgument, "{layout} needs {needed} {what}, not {len}");
    }
    Ok((n as i32, layout.count as i32))
}

/// Checks that `b` is a batch as long as `a`, and is small enough. These calls have no 64-bit form,
/// so an index into one matrix or into the pivots must fit in 31 bits.
fn check_partner<T: Scalar>(a: Matrix<'_, T>, b: Matrix<'_, T>) -> Result<()> {
    let (a, b) = (a.layout, b.layout);
    ensure!(a.count == b.count, InvalidArgument, "{a} and {b} are different numbers of matrices");
    let fits = |[x, y]: [usize; 2]| x.max(1).saturating_mul(y.max(1)) <= i32::MAX as usize;
    ensure!(
        fits([b.lines().0, b.lead]) && fits([b.rows, b.count]),
        InvalidArgument,
        "{b} is too large: a matrix, and the rows of a batch, are limited to 2^31 - 1 elements"
    );
    Ok(())
}

/// Lets `update` change `matrix`, through a copy if the matrix is not in column-major order.
fn in_column_major<T: Scalar>(
    gpu: &Stream,
    matrix: Matrix<'_, T>,
    update: impl FnOnce(Matrix<'_, T>) -> Result<()>,
) -> Result<()> {
    let mut copy = None;
    let (usable, _) = matrix.usable(gpu, NO_OP, &mut copy)?;
    update(usable)?;
    if std::ptr::eq(usable.span, matrix.span) { Ok(()) } else { assign(gpu, Some(usable), matrix) }
}

/// The pointer arrays that cuBLAS's batched calls take, for two batches, followed by a copy of the
/// pivots that is in range. A kernel writes them before each call, so they are correct in a graph
/// too, and no user can change them.
pub(crate) struct Tables {
    words: Span<usize>,
    count: usize,
}

impl Tables {
    pub(crate) fn new<T: Scalar>(
        gpu: &Stream,
        first: Matrix<'_, T>,
        second: Matrix<'_, T>,
        pivots: &Span<i32>,
    ) -> Result<Self> {
        let (count, n) = (first.layout.count, first.layout.rows as i32);
        // SAFETY: the kernel writes all that cuBLAS reads.
        let words = unsafe { gpu.uninit(2 * count + pivots.len().div_ceil(2)) }?.into_span();
        let (addresses, safe_pivots) = words.split_at(2 * count)?;
        let safe_pivots = safe_pivots.cast::<i32>()?;
        let [first, second] = [first, second]
            .map(|batch| [batch.address() as usize, batch.layout.stride * size_of::<T>()]);
        let arguments =
            (addresses.write(), first, second, count, pivots, safe_pivots.write(), pivots.len(), n);
        let kernel = vendor::kernel(gpu, SOURCE, "list_batches")?;
        // SAFETY: the kernel keeps to the counts that it is given, which the spans have.
        unsafe { gpu.launch(&kernel, Launch::over(count.max(pivots.len())), arguments) }?;
        Ok(Self { words, count })
    }

    pub(crate) fn operand(&self) -> Operand<'_> {
        Operand::whole(&self.words, false)
    }

    fn at<U>(&self, word: usize) -> *const U {
        (self.words.as_raw() as usize + word * size_of::<usize>()) as *const U
    }

    pub(crate) fn first<U>(&self) -> *const U {
        self.at(0)
    }

    fn second<U>(&self) -> *const U {
        self.at(self.count)
    }

    fn pivots(&self) -> *const i32 {
        self.at(2 * self.count)
    }
}
