//! Matrices that are known only by what they do to a vector.

use std::fmt;
use std::sync::{Arc, OnceLock};

use cuda_safe::{Graph, Result, Stream};

use super::scale::shifted;
use crate::extend::{ensure, invalid, named};
use crate::sparse::{Matrix, dense};
use crate::{Array, Complex, DType, Element, Inexact, Number, Operand};

type Product<'a, T> = Arc<dyn Fn(&Array<T>) -> Result<Array<T>> + Send + Sync + 'a>;
/// Gives `b - a x` from `x` and `b`.
type Residual<'a, T> = Arc<dyn Fn(&Array<T>, &Array<T>) -> Result<Array<T>> + Send + Sync + 'a>;
/// Like `Residual`, with the matrix `M` as an argument too.
type ResidualOf<M, T> = fn(&M, [&Array<T>; 2]) -> Result<Array<T>>;

/// A linear function of vectors. A reference to a sparse or a dense matrix converts into one.
///
/// ```
/// # use cuda_array::{Array, sparse::linalg::LinearOperator};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let diagonal = Array::from_slice(&gpu, [2], &[2.0, 4.0])?;
/// let jacobi = LinearOperator::new(&gpu, [2, 2], |x| (x / &diagonal).eval());
/// assert_eq!(jacobi.matvec(&diagonal)?.to_vec()?, [1.0, 1.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "aslinearoperator")]
pub struct LinearOperator<'a, T> {
    stream: Stream,
    shape: [usize; 2],
    /// The products with the operator and with its adjoint.
    products: [Option<Product<'a, T>>; 2],
    /// The residual in double precision, if the matrix's elements are known and have less
    /// precision.
    precise_residual: Option<Residual<'a, T>>,
}

impl<'a, T: Number> LinearOperator<'a, T> {
    /// The operator whose product with a vector is `matvec`. That function must not modify its
    /// argument.
    pub fn new(
        stream: &Stream,
        shape: [usize; 2],
        matvec: impl Fn(&Array<T>) -> Result<Array<T>> + Send + Sync + 'a,
    ) -> Self {
        let products: [Option<Product<'a, T>>; 2] = [Some(Arc::new(matvec)), None];
        Self { stream: stream.clone(), shape, products, precise_residual: None }
    }

    /// Adds the product with the conjugate transpose, which [`lsmr`](super::lsmr) and
    /// [`svds`](super::svds) need.
    #[must_use]
    pub fn with_rmatvec(
        mut self,
        rmatvec: impl Fn(&Array<T>) -> Result<Array<T>> + Send + Sync + 'a,
    ) -> Self {
        self.products[1] = Some(Arc::new(rmatvec));
        self
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The stream that solvers work on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The conjugate transpose.
    #[must_use]
    #[doc(alias = "H")]
    pub fn adjoint(&self) -> Self {
        let ([rows, columns], [forward, backward]) = (self.shape, self.products.clone());
        Self {
            stream: self.stream.clone(),
            shape: [columns, rows],
            products: [backward, forward],
            precise_residual: None,
        }
    }

    /// The product with a vector.
    ///
    /// # Errors
    /// If the vector or the function's result has the wrong shape, or the function fails.
    pub fn matvec(&self, x: impl Operand<T>) -> Result<Array<T>> {
        named("matvec", || {
            let (x, shape @ [rows, columns]) = (dense(&self.stream, x)?, self.shape);
            let product = self.products[0].as_ref();
            let product = product.ok_or_else(|| invalid!("the operator has no `rmatvec`"))?;
            ensure!(x.shape() == [columns], "shapes {shape:?} and {:?} do not fit", x.shape());
            let y = product(&x.read_only())?;
            ensure!(y.shape() == [rows], "the result has shape {:?}, not [{rows}]", y.shape());
            y.on(&self.stream)
        })
    }

    /// The product of the conjugate transpose with a vector.
    ///
    /// # Errors
    /// As for [`matvec`](Self::matvec), or if the operator has no function for this product.
    pub fn rmatvec(&self, x: impl Operand<T>) -> Result<Array<T>> {
        self.adjoint().matvec(x)
    }

    /// The product with a matrix: [`matvec`](Self::matvec) of each column in turn. For the
    /// conjugate transpose, start from [`adjoint`](Self::adjoint).
    ///
    /// # Errors
    /// As for `matvec`.
    #[doc(alias = "rmatmat")]
    pub fn matmat(&self, x: impl Operand<T>) -> Result<Array<T>> {
        named("matmat", || {
            let (x, shape @ [rows, inner]) = (dense(&self.stream, x)?, self.shape);
            ensure!(
                x.ndim() == 2 && x.shape()[0] == inner,
                "shapes {shape:?} and {:?} do not fit",
                x.shape()
            );
            let products = Array::zeros(&self.stream, [rows, x.shape()[1]])?;
            for column in 0..x.shape()[1] {
                products.slice_axis(1, column)?.assign(self.matvec(x.slice_axis(1, column)?)?)?;
            }
            Ok(products)
        })
    }

    pub(super) fn side(&self) -> Result<usize> {
        ensure!(self.shape[0] == self.shape[1], "shape {:?} is not square", self.shape);
        Ok(self.shape[0])
    }

    /// Near a solution, a product in a narrow type has rounding errors as large as the residual. So
    /// for such a type, the residual comes from `real` or `complex`, which work in double
    /// precision.
    fn with_precise_residual<M: Sync>(
        mut self,
        matrix: &'a M,
        [real, complex]: [ResidualOf<M, T>; 2],
    ) -> Self {
        if matches!(T::Real::DTYPE, DType::F16 | DType::BF16 | DType::F32) {
            let residual = if T::DTYPE.is_complex() { complex } else { real };
            self.precise_residual = Some(Arc::new(move |x, b| residual(matrix, [x, b])));
        }
        self
    }
}

impl<'a, T: Inexact> LinearOperator<'a, T> {
    /// `b - a x`, as a new array.
    pub(super) fn residual(&self, x: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
        match &self.precise_residual {
            Some(residual) => residual(x, b),
            None => (b - self.matvec(x)?).eval(),
        }
    }

    /// The operator times `2^exponent`. Half of the scaling is applied to the vector and half to
    /// the product, so that both stay in range.
    pub(super) fn shifted(self, exponent: i32) -> Self {
        if exponent == 0 {
            return self;
        }
        let (before, after) = (exponent / 2, exponent - exponent / 2);
        let product = |a: Self| move |x: &Array<T>| shifted(&a.matvec(shifted(x, before)?)?, after);
        let mut scaled = Self::new(&self.stream, self.shape, product(self.clone()))
            .with_rmatvec(product(self.adjoint()));
        scaled.precise_residual = Some(Arc::new(move |x, b| {
            shifted(&self.residual(&shifted(x, before)?, &shifted(b, -after)?)?, after)
        }));
        scaled
    }
}

/// `b - a x`, computed in `W`.
fn sparse_residual<T: Number, W: Number>(
    a: &Matrix<T>,
    [x, b]: [&Array<T>; 2],
) -> Result<Array<T>> {
    (b.cast::<W>() - a.cast::<W>()?.dot(x.cast::<W>())?).cast().eval()
}

/// `b - a x`, computed in `W`.
fn dense_residual<T: Number, W: Number>(a: &Array<T>, [x, b]: [&Array<T>; 2]) -> Result<Array<T>> {
    check_matrix(a)?;
    (b.cast::<W>() - (a.cast::<W>() * x.cast::<W>()).sum(1).cast::<W>()).cast().eval()
}

fn check_matrix<T: Number>(a: &Array<T>) -> Result<&Array<T>> {
    ensure!(a.ndim() == 2, "shape {:?} is not a matrix", a.shape());
    Ok(a)
}

/// The product with the matrix that `make` gives, which is made on first use and then kept. A
/// matrix made in a capture is not kept, since its values exist only after a replay.
fn once<T: Number>(make: impl Fn() -> Result<Matrix<T>>) -> impl Fn(&Array<T>) -> Result<Array<T>> {
    let kept = OnceLock::<Matrix<T>>::new();
    move |x| match kept.get() {
        Some(matrix) => matrix.dot(x),
        None if Graph::current_capture().is_some() => make()?.dot(x),
        None => make().and_then(|matrix| kept.get_or_init(|| matrix).dot(x)),
    }
}

/// The operator may keep a reordered copy of the matrix's values. So make a new operator after
/// writing to them.
impl<'a, T: Number> From<&'a Matrix<T>> for LinearOperator<'a, T> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        let adjoint = || match T::DTYPE.is_complex() {
            true => matrix.conj()?.t().by_rows(),
            false => matrix.t().by_rows(),
        };
        Self::new(matrix.stream(), matrix.shape(), once(|| matrix.by_rows()))
            .with_rmatvec(once(adjoint))
            .with_precise_residual(
                matrix,
                [sparse_residual::<T, f64>, sparse_residual::<T, Complex<f64>>],
            )
    }
}

/// If the array is not a matrix, the operator's products are an `Err`.
impl<'a, T: Number> From<&'a Array<T>> for LinearOperator<'a, T> {
    fn from(matrix: &'a Array<T>) -> Self {
        let side = |axis: usize| matrix.shape().get(axis).copied().unwrap_or(1);
        Self::new(matrix.stream(), [side(0), side(1)], move |x| {
            (check_matrix(matrix)? * x).sum(1).cast().eval()
        })
        .with_rmatvec(move |x| (check_matrix(matrix)?.t().conj() * x).sum(1).cast().eval())
        .with_precise_residual(
            matrix,
            [dense_residual::<T, f64>, dense_residual::<T, Complex<f64>>],
        )
    }
}

impl<'a, T: Number> From<&LinearOperator<'a, T>> for LinearOperator<'a, T> {
    fn from(operator: &Self) -> Self {
        operator.clone()
    }
}

impl<T> fmt::Debug for LinearOperator<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LinearOperator({:?})", self.shape)
    }
}
