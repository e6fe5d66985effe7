//! Sums and products of matrices.

use cuda_safe::Result;

use self::sealed::Kind;
use super::entries::{Entries, Repeats, gather};
use super::lines::Join;
use super::merging::Pairs;
use super::{Matrix, dense};
use crate::extend::{check_same_context, ensure, look_up, named, widened};
use crate::{Array, Bounds, Expr, Number};

/// How many terms of a product of sparse matrices are sorted at once, at about 100 bytes each.
const MAX_TERMS: usize = 1 << 25;

/// What a [`Matrix`] can be multiplied by: a scalar, an array, an expression or another matrix.
pub trait Factor<T>: sealed::Sealed<T> {
    /// What [`Matrix::dot`] gives: an [`Array`] for an array or an expression, and else a
    /// [`Matrix`].
    type Product;
}

mod sealed {
    use super::{Expr, Factor, Matrix, Result};

    #[allow(missing_debug_implementations, reason = "it cannot be named outside")]
    pub enum Kind<T> {
        Dense(Expr<T>),
        Sparse(Matrix<T>),
    }

    pub trait Sealed<T> {
        fn kind(self) -> Kind<T>;

        fn after(self, matrix: &Matrix<T>) -> Result<<Self as Factor<T>>::Product>
        where
            Self: Factor<T>;
    }
}

macro_rules! factors {
    ($($($type:ty),+: $own:ident => $kind:expr, $product:ty = $method:ident;)+) => {$($(
        impl<T: Number> sealed::Sealed<T> for $type {
            fn kind(self) -> Kind<T> {
                let $own = self;
                $kind
            }

            fn after(self, matrix: &Matrix<T>) -> Result<<Self as Factor<T>>::Product> {
                matrix.$method(self)
            }
        }

        impl<T: Number> Factor<T> for $type {
            type Product = $product;
        }
    )+)+};
}

factors! {
    T: own => Kind::Dense(Expr::of(own)), Matrix<T> = multiply;
    Array<T>, &Array<T>, Expr<T>, &Expr<T>: own => Kind::Dense(Expr::of(own)), Array<T> = times_dense;
    &Matrix<T>: own => Kind::Sparse(own.holding(own.data.view())), Matrix<T> = times_sparse;
}

/// A sparse result has this matrix's format. For errors, see [the module](super#errors).
impl<T: Number> Matrix<T> {
    /// The matrix product. With a dense vector or matrix, only the first product may wait for the
    /// GPU, and later ones can be captured in a graph. With a sparse matrix, the result stores no
    /// zeros.
    #[doc(alias = "matmul", alias = "spmv", alias = "spmm", alias = "spgemm")]
    pub fn dot<F: Factor<T>>(&self, other: F) -> Result<F::Product> {
        named("dot", || other.after(self))
    }

    /// The element-wise product. A scalar, or an array that broadcasts to this shape, scales the
    /// stored entries. A sparse matrix must have this shape, or be a single row or column.
    #[doc(alias = "scale")]
    pub fn multiply(&self, other: impl Factor<T>) -> Result<Self> {
        named("multiply", || match other.kind() {
            Kind::Dense(other) => self.scaled(other),
            Kind::Sparse(other) if other.shape() == self.shape() => {
                self.paired(&other, Pairs::Multiply)
            }
            Kind::Sparse(other) => {
                if !other.shape().contains(&1) {
                    self.check_same_shape(&other)?;
                }
                self.like(self.scaled(other.toarray()?.expr())?.entries()?.without_zeros()?)
            }
        })
    }

    /// The sum with a matrix of this shape. The result stores no zeros.
    pub fn add(&self, other: &Self) -> Result<Self> {
        named("add", || self.paired(other, Pairs::Add))
    }

    /// This matrix minus another of the same shape. The result stores no zeros.
    pub fn subtract(&self, other: &Self) -> Result<Self> {
        named("subtract", || self.paired(&other.with_data(-&other.data)?, Pairs::Add))
    }

    fn check_same_shape(&self, other: &Self) -> Result<()> {
        let (own, theirs) = (self.shape(), other.shape());
        ensure!(own == theirs, "shapes {own:?} and {theirs:?} differ");
        Ok(())
    }

    /// Combines two matrices element by element. Even a product visits the entries of both, since
    /// an infinity times a missing entry is NaN.
    fn paired(&self, other: &Self, pairs: Pairs) -> Result<Self> {
        self.check_same_shape(other)?;
        check_same_context(self.stream(), other.stream())?;
        if self.is_compressed {
            return self.merged(other, pairs);
        }
        let both = Entries::joined(&[self.entries()?, other.entries()?])?;
        if pairs == Pairs::Add {
            return both.summed(self.shape(), self.format());
        }
        let values = (self.elements(&both.at)? * other.elements(&both.at)?).eval()?;
        self.like(Entries { at: both.at, values }.without_zeros()?)
    }

    fn scaled(&self, factor: Expr<T>) -> Result<Self> {
        if factor.shape()?.is_empty() {
            return self.with_data(&self.data * factor);
        }
        let factor = dense(self.stream(), factor)?.broadcast_to(self.shape())?;
        if self.nnz() == 0 {
            return self.copy();
        }
        self.with_data(&self.data * factor.at(self.coords()?).bounds(Bounds::Clip).get())
    }

    fn times_dense(&self, other: impl crate::Operand<T>) -> Result<Array<T>> {
        let (other, own) = (dense(self.stream(), other)?, self.shape());
        let fits = matches!(*other.shape(), [rows] | [rows, _] if rows == own[1]);
        ensure!(fits, "shapes {own:?} and {:?} do not fit", other.shape());
        if self.by_columns && other.ndim() == 1 && self.nnz() > 0 && widened(T::DTYPE) == T::DTYPE {
            return self.pattern.sum_across(&self.data, &other);
        }
        let rows = self.by_rows()?;
        rows.pattern.reduce(Join::Sum, &rows.data, Some(&other))
    }

    /// The product of sparse matrices. In general it lists every term, and adds up those at each
    /// position.
    fn times_sparse(&self, other: &Self) -> Result<Self> {
        let (own, theirs) = (self.shape(), other.shape());
        ensure!(own[1] == theirs[0], "shapes {own:?} and {theirs:?} do not fit");
        check_same_context(self.stream(), other.stream())?;
        if widened(T::DTYPE) != T::DTYPE {
            // Compute in `f32`, since a term or a partial sum may overflow 16 bits.
            let mut product = self.cast::<f32>()?.times_sparse(&other.cast()?)?.cast()?;
            return product.eliminate_zeros().map(|()| product);
        }
        if self.is_compressed
            && let Some(product) = self.product_by_lines(other)?
        {
            return Ok(product);
        }
        let (shape, left, right) = ([own[0], theirs[1]], self.entries()?, other.by_rows()?);
        let terms = right.pattern.stretches(left.at[1].expr())?;
        let parts = (0..terms.len.max(1)).step_by(MAX_TERMS).map(|first| {
            let [lefts, rights] = terms.list(first..terms.len.min(first + MAX_TERMS))?;
            let at = [gather(&left.at[0], &lefts)?, right.pattern.indices_at(&rights)?];
            let values = (look_up(&left.values, &lefts) * look_up(&right.data, &rights)).eval()?;
            Entries { at, values }.canonical(shape, Repeats::Add)
        });
        Entries::joined(&parts.collect::<Result<Vec<_>>>()?)?.summed(shape, self.format())
    }
}
