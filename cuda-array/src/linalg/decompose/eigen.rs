//! Eigenvalues and eigenvectors.

use cuda_safe::Result;
use cuda_safe::solver::{self, Eigen};

use super::stack::{Scalar, Stack, adjoint};
use crate::error::named;
use crate::expr::materialize;
use crate::linalg::norms::number;
use crate::linalg::products::square;
use crate::{Array, Complex, Expr, Operand, where_};

/// Eigenvalues, and a matrix with the eigenvector of each as a column.
type Pairs<Value, T> = (Array<Value>, Array<T>);

fn hermitian<T: Scalar>(a: impl Operand<T>, wanted: Eigen) -> Result<Pairs<T::Real, T>> {
    let a = materialize(a)?;
    let n = square(a.shape())?.1;
    // Made exactly Hermitian, so that what does not count affects neither the scale nor the method.
    let diagonal = a.real().cast::<T>().tril(0).triu(0);
    let (a, scale) = Stack::scaled(&(a.tril(-1) + adjoint(&a)?.triu(1) + diagonal))?;
    let values = a.list::<T::Real>(n)?;
    let solve =
        if a.is_many_within(solver::MAX_JACOBI_SIDE) { solver::syevj } else { solver::syevd };
    solve(a.stream(), a.matrices()?, &values.span()?.cast()?, wanted)?;
    Ok(((values * scale).eval()?, a.array))
}

/// The eigenvalues of Hermitian matrices, in rising order, and an orthonormal eigenvector for each in
/// the columns. Only the lower triangle counts.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn eigh<T: Scalar>(a: impl Operand<T>) -> Result<(Array<T::Real>, Array<T>)> {
    named("eigh", || {
        hermitian(a, Eigen::ValuesAndVectors)
            .and_then(|(values, vectors)| Ok((values, vectors.to_contiguous()?)))
    })
}

/// The eigenvalues of [`eigh`] alone.
///
/// # Errors
/// As [the module](crate::linalg) says.
pub fn eigvalsh<T: Scalar>(a: impl Operand<T>) -> Result<Array<T::Real>> {
    named("eigvalsh", || Ok(hermitian(a, Eigen::Values)?.0))
}

/// Eigenvalues that are still to be multiplied by `scale`, and their vectors as cuSOLVER packs them.
struct General<T: Scalar> {
    values: Array<T::Complex>,
    scale: Array<T::Real>,
    packed: Array<T>,
}

fn general<T: Scalar>(a: impl Operand<T>, with_vectors: bool) -> Result<General<T>> {
    let a = Expr::of(a);
    let (n, (a, scale)) = (square(a.shape()?)?.1, Stack::scaled(&a)?);
    let (values, vectors) =
        (a.list::<T::Complex>(n)?, a.beside([if with_vectors { n } else { 0 }; 2])?);
    let wanted = with_vectors.then_some(vectors.matrices()?);
    solver::geev(a.stream(), a.matrices()?, &values.span()?.cast()?, wanted)?;
    Ok(General { values, scale, packed: vectors.array })
}

/// The eigenvalues of square matrices, in no set order, and a right eigenvector of norm 1 for each in
/// the columns. Both are always complex.
///
/// # Errors
/// As [the module](crate::linalg) says. It is `Unsupported` before CUDA 12.6 Update 2.
pub fn eig<T: Scalar>(a: impl Operand<T>) -> Result<Pairs<T::Complex, T::Complex>> {
    named("eig", || {
        let General { values, scale, packed } = general(a, true)?;
        let column = |shift| Ok::<_, crate::Error>(packed.roll(shift, -1)?.cast::<T::Complex>());
        let mut vectors = packed.cast::<T::Complex>();
        if !T::DTYPE.is_complex() {
            // A conjugate pair's two columns hold the parts of its first vector.
            let i = Array::full(values.stream(), [], Complex::<f64>::I)?.cast::<T::Complex>();
            let (imaginary, zero) = (values.expand_dims(-2)?.imag(), number::<T::Real>(0.0));
            let (first, second) = (&vectors + column(-1)? * &i, column(1)? - &vectors * &i);
            vectors = where_(
                imaginary.clone().greater(zero),
                first,
                where_(imaginary.less(zero), second, vectors),
            );
        }
        Ok(((values * scale.cast()).eval()?, vectors.eval()?))
    })
}

/// The eigenvalues of [`eig`] alone.
///
/// # Errors
/// As for [`eig`].
pub fn eigvals<T: Scalar>(a: impl Operand<T>) -> Result<Array<T::Complex>> {
    named("eigvals", || {
        general(a, false).and_then(|General { values, scale, .. }| (values * scale.cast()).eval())
    })
}
