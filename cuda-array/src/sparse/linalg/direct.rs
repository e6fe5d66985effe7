//! Direct solvers, through cuSPARSE and cuSOLVER.

use cuda_safe::sparse::{self, Csr, Diagonal, Part};
use cuda_safe::{Result, blas};

use crate::extend::scaling::{ldexp, moderate_exponent, sizes};
use crate::extend::{ensure, look_up, named, numerical};
use crate::linalg::{Scalar, Triangle};
use crate::sparse::pattern::Indices;
use crate::sparse::{Matrix, dense};
use crate::{Array, Keep, Operand, where_};

fn to_vendor<T: Scalar>(matrix: &Matrix<T>) -> Result<Csr<T::Stored>> {
    let rows = matrix.by_rows()?;
    let (stream, shape, values) = (rows.stream(), rows.shape(), rows.data.span()?);
    match (rows.pattern.pointers()?, &rows.pattern.indices) {
        (Indices::Narrow(pointers), Indices::Narrow(indices)) => {
            Csr::new(stream, shape, &pointers.span()?, &indices.span()?, &values)
        }
        (pointers, indices) => {
            let (pointers, indices) = (pointers.all().eval()?, indices.all().eval()?);
            Csr::new(stream, shape, &pointers.span()?, &indices.span()?, &values)
        }
    }
}

/// Checks the arguments, and calls `solve(sides, solutions)`. Both matrices have a row for each
/// right-hand side.
fn solve_for<T: Scalar>(
    a: &Matrix<T>,
    b: impl Operand<T>,
    solve: impl FnOnce(&Array<T>, &Array<T>) -> Result<()>,
) -> Result<Array<T>> {
    let (side, b) = (a.side()?, dense(a.stream(), b)?);
    let fits = matches!(*b.shape(), [rows] | [rows, _] if rows == side);
    ensure!(fits, "shapes {:?} and {:?} do not fit", a.shape(), b.shape());
    for (what, values) in [("matrix", &a.data), ("right-hand side", &b)] {
        ensure!(values.isfinite().all(..).item()?, "the {what} holds NaN or an infinity");
    }
    if b.is_empty() {
        return b.copy();
    }
    let sides = b.reshape([side, b.len() / side])?.t().copy()?;
    let solutions = sides.zeros_like()?;
    solve(&sides, &solutions)?;
    solutions.t().to_contiguous()?.reshape(b.shape())
}

/// Solves `a x = b` for a vector or a matrix `b`, using only the given `triangle` of `a`.
///
/// # Errors
/// If the shapes do not fit, if `a` or `b` holds NaN or an infinity, or if the diagonal is used and
/// has a 0, which makes the matrix singular.
pub fn spsolve_triangular<T: Scalar>(
    a: &Matrix<T>,
    b: impl Operand<T>,
    triangle: Triangle,
) -> Result<Array<T>> {
    let is_lower = matches!(triangle, Triangle::Lower | Triangle::UnitLower);
    let is_unit = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
    let part = if is_lower { Part::Lower } else { Part::Upper };
    let diagonal = if is_unit { Diagonal::Unit } else { Diagonal::Stored };
    let solve = |sides: &Array<T>, solutions: &Array<T>| {
        // cuSPARSE multiplies by reciprocals, so each row is scaled to bring its pivot into range.
        let (mut a, mut sides) = (a.on(a.stream())?, sides.view());
        if diagonal == Diagonal::Stored {
            let limit = moderate_exponent::<T>();
            let exponents = sizes(a.diagonal(0)?).frexp().1;
            let shifts = (exponents.clone().clip(-limit, limit) - exponents).eval()?;
            if shifts.any(..).item()? {
                let [rows, columns] = a.coords()?;
                let counts = if part == Part::Lower {
                    rows.greater_equal(columns)
                } else {
                    rows.less_equal(columns)
                };
                a = a.with_data(where_(
                    counts,
                    ldexp(a.data(), shifts.take(&rows)),
                    T::nearest(0.0),
                ))?;
                sides = ldexp(sides, shifts).eval()?;
            }
        }
        let (from, to, count, side) =
            (sides.span()?, solutions.span()?, sides.shape()[0], a.side()?);
        let [from, to] = [&from, &to].map(|span| blas::Matrix::column_major(span, side, count));
        sparse::spsm(a.stream(), &to_vendor(&a)?, part, diagonal, from?, to?)
    };
    named("spsolve_triangular", || solve_for(a, b, solve))
}

/// Solves `a x = b` for a vector or a matrix `b`, by a sparse QR factorisation for each column.
///
/// # Errors
/// If the shapes do not fit, if `a` or `b` holds NaN or an infinity, if `a` has 2³¹ rows or
/// entries, or if `a` is singular to the precision of the type once its rows and columns have been
/// scaled.
pub fn spsolve<T: Scalar>(a: &Matrix<T>, b: impl Operand<T>) -> Result<Array<T>> {
    let solve = |sides: &Array<T>, solutions: &Array<T>| {
        let (scaled, rows) = equilibrated(a, 1)?;
        let (scaled, columns) = equilibrated(&scaled, 0)?;
        let (matrix, sides) = (to_vendor(&scaled)?, (sides / rows.t()).eval()?);
        let tolerance = 4.0 * T::DTYPE.epsilon() * (a.side()? as f64).sqrt();
        for index in 0..sides.shape()[0] {
            let (b, x) =
                (sides.slice_axis(0, index)?.span()?, solutions.slice_axis(0, index)?.span()?);
            sparse::solve_qr(a.stream(), &matrix, tolerance, &b, &x)?;
        }
        solutions.assign(solutions / columns)
    };
    named("spsolve", || solve_for(a, b, solve))
}

/// Divides the matrix by its largest magnitudes along `axis`. Returns the result and the divisors.
fn equilibrated<T: Scalar>(a: &Matrix<T>, axis: usize) -> Result<(Matrix<T>, Array<T>)> {
    let largest = a.with_data(a.data.abs())?.max(Keep(axis))?.cast::<T>().eval()?;
    if let Some(line) = largest.logical_not().flatnonzero()?.slice_axis(0, ..1)?.to_vec()?.first() {
        return Err(numerical!("the matrix is singular: {} {line} is 0", ["column", "row"][axis]));
    }
    let divisors = look_up(&largest.ravel()?, &a.coords()?[1 - axis]);
    Ok((a.with_data(&a.data / divisors)?, largest))
}
