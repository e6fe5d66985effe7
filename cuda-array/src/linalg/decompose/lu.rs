//! Square systems, inverses and determinants, by LU factors.

use cuda_safe::blas::{self, Matrix};
use cuda_safe::{Launch, Result, solver};

use super::stack::{Scalar, Stack, check_finite};
use crate::compile::cuda_file;
use crate::error::{ensure, named, numerical};
use crate::expr::materialize;
use crate::layout::broadcast_shapes;
use crate::linalg::matmul::{column, joined, split};
use crate::linalg::norms::number;
use crate::linalg::products::square;
use crate::routine::Routines;
use crate::{Array, Complex, DType, Element, Expr, Operand, eval_all, where_};

const KERNELS: Routines = Routines(&[cuda_file!("lu.cu")]);
/// Up to this side, a batch goes to cuBLAS all at once, and not to cuSOLVER matrix by matrix.
const MAX_BATCHED_SIDE: usize = 256;

/// Square matrices' factors.
struct Lu<T: Scalar> {
    lu: Stack<T>,
    /// Row-major, and counted from 1.
    pivots: Array<i64>,
}

impl<T: Scalar> Lu<T> {
    fn of(a: impl Operand<T>) -> Result<Self> {
        let a = Expr::of(a);
        let (n, lu) = (square(a.shape()?)?.1, Stack::of(&a)?);
        check_finite("the matrix", &lu.array)?;
        let (gpu, matrices) = (a.stream()?, lu.matrices()?);
        let pivots = if lu.is_many_within(MAX_BATCHED_SIDE) {
            let (pivots, singular) = (lu.list::<i32>(n)?, gpu.zeros(lu.count)?);
            blas::getrf(gpu, matrices, &pivots.span()?, &singular)?;
            if !are_pivots_ordinary(&lu)? {
                lu.array.assign(&a)?;
                factor_without_cublas(&lu, &pivots)?;
            }
            pivots.cast().eval()?
        } else {
            let pivots = lu.list::<i64>(n)?;
            solver::getrf(gpu, matrices, &pivots.span()?)?;
            pivots
        };
        Ok(Self { lu, pivots })
    }

    fn solve(&self, b: &Array<T>) -> Result<Array<T>> {
        solve_with(&self.lu, b, |x| self.solve_in_place(x))
    }

    fn solve_in_place(&self, x: &Stack<T>) -> Result<()> {
        let (gpu, Self { lu, pivots }) = (x.stream(), self);
        if lu.count == 1 {
            return solver::getrs(gpu, lu.matrices()?, &pivots.span()?, x.side_by_side()?);
        }
        if lu.count != x.count {
            let pivots = pivots.broadcast_to(joined(x.batch(), &lu.shape[..1]))?.copy()?;
            return Self { lu: Stack::new(gpu, x.batch(), lu.shape, &lu.array)?, pivots }
                .solve_in_place(x);
        }
        if lu.is_many_within(MAX_BATCHED_SIDE) {
            blas::getrs(gpu, lu.matrices()?, &pivots.cast::<i32>().eval()?.span()?, x.matrices()?)
        } else {
            solver::getrs(gpu, lu.matrices()?, &pivots.span()?, x.matrices()?)
        }
    }

    /// The determinant's sign, and the logarithm of its magnitude.
    fn determinant(&self) -> Result<(Expr<T>, Expr<f64>)> {
        let diagonal = self.lu.array.diagonal(0)?;
        let is_swapped =
            self.pivots.not_equal(Expr::index(self.lu.stream(), &self.lu.shape[..1], 0) + 1);
        let signs = where_(is_swapped, -diagonal.sign(), diagonal.sign());
        Ok((signs.prod(-1).cast(), diagonal.cast::<Complex<f64>>().abs().log().sum(-1)))
    }
}

/// Whether cuBLAS's factors can be trusted. It stops, silently, at a pivot that it takes for 0. It
/// squares complex pivots to compare them, and multiplies by a pivot's reciprocal.
fn are_pivots_ordinary<T: Scalar>(lu: &Stack<T>) -> Result<bool> {
    let is_single = T::Real::DTYPE == DType::F32;
    let least = if is_single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let least = if T::DTYPE.is_complex() { least.sqrt() } else { least };
    let sizes = lu.array.diagonal(0)?.abs().cast::<f64>();
    (sizes.clone().greater_equal(least) & sizes.less_equal(1.0 / least)).all(..).item()
}

/// As `blas::getrf`, more slowly, for pivots of any size. The side is at most [`MAX_BATCHED_SIDE`].
fn factor_without_cublas<T: Scalar>(lu: &Stack<T>, pivots: &Array<i32>) -> Result<()> {
    let (gpu, n) = (lu.stream(), lu.shape[0]);
    let kernel = KERNELS.kernel(gpu, "factor_lu", &[&T::DTYPE.cpp()])?;
    let launch = Launch::new(lu.count.min(1 << 30), n.next_multiple_of(32));
    let arguments = (lu.array.pointer_mut()?, pivots.pointer_mut()?, lu.count, n as i32);
    // SAFETY: each block keeps to its own matrices and their `n` pivots, which are rows below `n`.
    unsafe { gpu.launch(&kernel, launch, arguments) }
}

/// Checks a triangular matrix and a right-hand side, and has `solve` work on a copy of that.
fn solve_with<T: Scalar>(
    a: &Stack<T>,
    b: &Array<T>,
    solve: impl FnOnce(&Stack<T>) -> Result<()>,
) -> Result<Array<T>> {
    let columns = column(b)?;
    let (batch, shape) = split(columns.shape())?;
    let (own, given) = (a.array.shape(), b.shape());
    ensure!(
        shape[0] == a.shape[0],
        "the right-hand side {given:?} does not fit the matrix {own:?}"
    );
    let x = Stack::new(a.stream(), &broadcast_shapes(a.batch(), batch)?, shape, &columns)?;
    check_finite("the right-hand side", b)?;
    check_regular(a)?;
    if !x.array.is_empty() {
        solve(&x)?;
    }
    if b.ndim() == 1 { x.array.squeeze(-1)? } else { x.array }.to_contiguous()
}

fn check_regular<T: Scalar>(triangular: &Stack<T>) -> Result<()> {
    let is_singular = triangular.array.diagonal(0)?.equal(number::<T>(0.0)).any(-1);
    match (is_singular.to_vec()?.iter().position(|&is| is), triangular.count) {
        (None, _) => Ok(()),
        (Some(_), 1) => Err(numerical!("the matrix is singular")),
        (Some(index), count) => Err(numerical!("matrix {index} of {count} is singular")),
    }
}

/// The `x` of `a x = b`. `b` is one vector, or matrices whose batch is broadcast with that of `a`.
///
/// # Errors
/// As [the module](crate::linalg) says, or if a matrix is exactly singular.
pub fn solve<T: Scalar>(a: impl Operand<T>, b: impl Operand<T>) -> Result<Array<T>> {
    named("solve", || Lu::of(a)?.solve(&materialize(b)?))
}

/// The inverse of each matrix.
///
/// # Errors
/// As for [`solve`].
pub fn inv<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("inv", || {
        let factors = Lu::of(a)?;
        factors.solve(&Array::eye(factors.lu.stream(), factors.lu.shape, 0)?)
    })
}

/// The determinant of each matrix.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn det<T: Scalar>(a: impl Operand<T>) -> Result<Array<T>> {
    named("det", || {
        let (sign, logarithm) = Lu::of(a)?.determinant()?;
        (sign * logarithm.exp().cast::<T>()).eval()
    })
}

/// The sign of each determinant, and the logarithm of its magnitude: 0 and -∞ for a singular matrix.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn slogdet<T: Scalar>(a: impl Operand<T>) -> Result<(Array<T>, Array<T::Real>)> {
    named("slogdet", || {
        let (sign, logarithm) = Lu::of(a)?.determinant()?;
        eval_all((sign, logarithm.cast()))
    })
}

/// The factors `P a = L U` of square matrices, as SciPy has them: `U` with `L` below its diagonal, and
/// the row that each row was swapped with in turn. A singular matrix has factors too.
///
/// A batch of small complex matrices is pivoted by modulus, and LAPACK's by `|re| + |im|`, so there the
/// factors may be other than SciPy's.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn lu_factor<T: Scalar>(a: impl Operand<T>) -> Result<(Array<T>, Array<i64>)> {
    named("lu_factor", || {
        let Lu { lu, pivots } = Lu::of(a)?;
        Ok((lu.array.to_contiguous()?, (pivots - 1).eval()?))
    })
}

/// [`solve`], from the results of [`lu_factor`].
///
/// # Errors
/// As for [`solve`], or if `lu_factor` could not have given these pivots.
pub fn lu_solve<T: Scalar>(
    lu: impl Operand<T>,
    pivots: impl Operand<i64>,
    b: impl Operand<T>,
) -> Result<Array<T>> {
    named("lu_solve", || {
        let (lu, pivots) = (Expr::of(lu), Expr::of(pivots));
        let (shape, given) = (lu.shape()?, pivots.shape()?);
        let n = square(shape)?.1;
        ensure!(
            *given == shape[..shape.len() - 1],
            "pivots {given:?} do not fit factors {shape:?}"
        );
        let own_row = Expr::index(lu.stream()?, [n], 0);
        let are_valid = pivots.clone().greater_equal(own_row) & pivots.clone().less(n as i64);
        ensure!(are_valid.all(..).item()?, "each pivot must be from its own row to row {n} - 1");
        let factors = Lu { lu: Stack::of(&lu)?, pivots: (pivots + 1).eval()? };
        check_finite("the matrix", &factors.lu.array)?;
        factors.solve(&materialize(b)?)
    })
}

/// Which part of a square matrix stands for a triangular one. The rest does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what lies below it.
    Lower,
    /// The diagonal and what lies above it.
    Upper,
    /// What lies below the diagonal, which is taken as ones.
    #[doc(alias = "unit_diagonal")]
    UnitLower,
    /// What lies above the diagonal, which is taken as ones.
    UnitUpper,
}

/// [`solve`] for triangular matrices.
///
/// # Errors
/// As for [`solve`].
pub fn solve_triangular<T: Scalar>(
    a: impl Operand<T>,
    b: impl Operand<T>,
    triangle: Triangle,
) -> Result<Array<T>> {
    named("solve_triangular", || {
        let (a, b) = (materialize(a)?, materialize(b)?);
        square(a.shape())?;
        let is_unit = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
        if matches!(triangle, Triangle::Upper | Triangle::UnitUpper) {
            return solve_upper(&a, &b, is_unit);
        }
        // With the equations and the unknowns in reverse order, it is an upper triangle.
        let rows = if b.ndim() == 1 { -1 } else { -2 };
        solve_upper(&a.flip([-2, -1])?, &b.flip(rows)?, is_unit)?.flip(rows)?.to_contiguous()
    })
}

fn solve_upper<T: Scalar>(a: &Array<T>, b: &Array<T>, is_unit: bool) -> Result<Array<T>> {
    let (gpu, (batch, n)) = (a.stream(), square(a.shape())?);
    let upper = if is_unit { a.triu(1) + Array::eye(gpu, [n, n], 0)? } else { a.triu(0) };
    let lu = Stack::of(&upper)?;
    check_finite("the matrix", &lu.array)?;
    if lu.count == 1 {
        let triangle = Matrix::upper(lu.matrices()?)?;
        return solve_with(&lu, b, |x| {
            blas::trsm(gpu, bytemuck::cast(number::<T>(1.0)), triangle, x.side_by_side()?)
        });
    }
    // It is its own `U`, with no swaps.
    Lu { lu, pivots: (Expr::index(gpu, joined(batch, &[n]), -1) + 1).eval()? }.solve(b)
}
