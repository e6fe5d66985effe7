//! NumPy's products of two arrays.

#![allow(unsafe_code)]

use cuda_safe::Result;

use super::matmul::{matmul, matmul_to, split, sum_of_products, times};
use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::layout::{Shape, checked_len};
use crate::{Array, Axes, Element, Expr, Int, Number, Operand};

impl<T: Element> Array<T> {
    /// See [`Expr::matmul`].
    #[track_caller]
    pub fn matmul(&self, other: impl Operand<T>) -> Result<Self> {
        // Skip making expressions of two arrays, which would take a tenth of a small product's
        // time.
        match other.to_array() {
            Some(other) => matmul(self, other),
            None => self.expr().matmul(other),
        }
    }
}

impl<T: Element> Expr<T> {
    /// The matrix product over the last two axes. The other axes are broadcast. A vector stands for
    /// a row on the left, and for a column on the right. This does not wait for the GPU.
    ///
    /// Floats go to cuBLAS, which takes transposed and sliced views without a copy. `f32` is never
    /// rounded to TF32, and the 16-bit types are summed in `f32`. Integers wrap.
    ///
    /// ```
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = cuda_array::Array::from_slice(&gpu, [2, 2], &[1, 2, 3, 4])?;
    /// assert_eq!(x.matmul(x.t())?.to_vec()?, [5, 11, 11, 25]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes do not fit, or as for [`eval`](Self::eval).
    #[doc(alias = "__matmul__", alias = "gemm")]
    #[track_caller]
    pub fn matmul(&self, other: impl Operand<T>) -> Result<Array<T>> {
        let _site = crate::error::Site::enter();
        matmul(&materialize(self)?, &materialize(self.beside(other))?)
    }
}

methods! {
    /// [`matmul`](Self::matmul) into `target`, which has the result's shape.
    ///
    /// The product is written directly to the target if its rows or columns are contiguous. For any
    /// other view, or one that overlaps an operand, it goes through a temporary array.
    ///
    /// ```
    /// # use cuda_array::{Array, idx};
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let (x, y) = (Array::from_slice(&gpu, [2, 2], &[1, 2, 3, 4])?, Array::zeros(&gpu, [2, 3])?);
    /// x.matmul_into(&x, &y.slice(idx![.., 1..])?)?;
    /// assert_eq!(y.to_vec()?, [0, 7, 10, 0, 15, 22]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `matmul`, or if the target is read-only or has another shape. The target is then
    /// unchanged.
    #[doc(alias = "out")]
    pub fn matmul_into(&self, other: impl Operand<T>, target: &Array<T>) -> Result<()> {
        let (a, b) = (materialize(self)?, materialize(self.beside(other))?);
        matmul_to(&a, &b, Some(target)).map(drop)
    }

    /// NumPy's `dot`: the sum of products over the last axis of `self` and the second-to-last of
    /// `other`, or its only axis. With a scalar it is `*`.
    ///
    /// # Errors
    /// As for [`matmul`](Self::matmul), which `dot` equals for up to two axes.
    pub fn dot(&self, other: impl Operand<T>) -> Result<Array<T>> {
        let other = Expr::of(other);
        match (self.shape()?.len(), other.shape()?.len()) {
            (0, _) | (_, 0) => times(self, other).eval(),
            (_, 1 | 2) => self.matmul(other),
            _ => self.tensordot(other, -1, -2),
        }
    }

    /// The sum of products over the last axis of each. With a scalar it is `*`.
    ///
    /// # Errors
    /// As for [`matmul`](Self::matmul).
    pub fn inner(&self, other: impl Operand<T>) -> Result<Array<T>> {
        let other = Expr::of(other);
        match self.shape()?.is_empty() || other.shape()?.is_empty() {
            true => times(self, other).eval(),
            false => self.tensordot(other, -1, -1),
        }
    }

    /// The sum of products over `axes`, each paired with one of `other_axes`. The result has the
    /// remaining axes of `self`, and then those of `other`.
    ///
    /// # Errors
    /// If the paired axes differ in number or size, or as for [`eval`](Self::eval).
    pub fn tensordot(
        &self, other: impl Operand<T>, axes: impl Into<Axes>, other_axes: impl Into<Axes>
    ) -> Result<Array<T>> {
        let (a, b) = (materialize(self)?, materialize(self.beside(other))?);
        tensordot(&a, &b, axes.into(), other_axes.into())
            .map_err(|error| error.during(format_args!("tensordot of {:?} and {:?}", a.shape(), b.shape())))
    }

    /// The sum of `conj(x) * other` over all elements. The two must have the same number of
    /// elements.
    pub fn vdot(&self, other: impl Operand<T>) -> Expr<T> {
        Expr::attempt("vdot", || {
            let (shape, mut other) = (self.shape()?, self.beside(other));
            if other.shape()? != shape {
                other = materialize(other)?.reshape(shape)?.expr();
            }
            Ok(sum_of_products(self.clone().cast::<T::Sum>().conj().cast(), other, ..))
        })
    }

    /// The sum of `conj(x) * other` along `axis` of each, which must have the same length in both.
    /// The other axes broadcast.
    pub fn vecdot(&self, other: impl Operand<T>, axis: impl Int) -> Expr<T> {
        Expr::attempt("vecdot", || {
            let (a, b) = (self.moveaxis(axis, -1), self.beside(other).moveaxis(axis, -1));
            let (first, second) = (a.shape()?[a.shape()?.len() - 1], b.shape()?[b.shape()?.len() - 1]);
            ensure!(first == second, "the vectors have lengths {first} and {second}");
            Ok(sum_of_products(a.cast::<T::Sum>().conj().cast(), b, -1))
        })
    }

    /// The matrix of each element times each element of `other`.
    pub fn outer(&self, other: impl Operand<T>) -> Expr<T> {
        Expr::attempt("outer", || {
            Ok(times(materialize(self)?.ravel()?.expand_dims(1)?, materialize(self.beside(other))?.ravel()?))
        })
    }

    /// The Kronecker product: each element is replaced by a block, which is that element times
    /// `other`.
    ///
    /// # Errors
    /// If either has more than 16 axes, or as for [`eval`](Self::eval).
    pub fn kron(&self, other: impl Operand<T>) -> Result<Array<T>> {
        kron(&materialize(self)?, &materialize(self.beside(other))?).map_err(|error| error.during("kron"))
    }

    /// The cross product of the vectors along the last axis. The other axes are broadcast.
    ///
    /// # Errors
    /// If the last axis does not have 3 elements in both operands, or as for [`eval`](Self::eval).
    pub fn cross(&self, other: impl Operand<T>) -> Result<Array<T>> where T: Number {
        cross(&materialize(self)?, &materialize(other)?).map_err(|error| error.during("cross"))
    }

    /// The sum of the diagonal of the last two axes that is `k` above the main one.
    pub fn trace(&self, k: i64) -> Expr<T::Sum> {
        Expr::attempt("trace", || Ok(materialize(self)?.diagonal(k)?.sum(-1)))
    }
}

fn tensordot<T: Element>(a: &Array<T>, b: &Array<T>, left: Axes, right: Axes) -> Result<Array<T>> {
    let sizes = |x: &Array<T>, axes: &[usize]| axes.iter().map(|&axis| x.shape()[axis]).collect();
    let (left, right) = (left.list(a.ndim())?, right.list(b.ndim())?);
    let (summed, paired): (Shape, Shape) = (sizes(a, &left), sizes(b, &right));
    ensure!(summed == paired, "axes of sizes {summed:?} cannot be paired with {paired:?}");
    let others = |rank, named: &Shape| (0..rank).filter(|axis| !named.contains(axis)).collect();
    let (rows, columns): (Shape, Shape) = (others(a.ndim(), &left), others(b.ndim(), &right));
    let shape: Shape = sizes(a, &rows).into_iter().chain(sizes(b, &columns)).collect();
    checked_len(&shape)?;
    matmul(&grouped(a, [&rows, &left])?, &grouped(b, [&right, &columns])?)?.reshape(shape)
}

/// Merges each group of axes into one axis. The groups must name every axis once.
pub(super) fn grouped<T: Element, const N: usize>(
    x: &Array<T>,
    groups: [&[usize]; N],
) -> Result<Array<T>> {
    let size = |group: &[usize]| group.iter().map(|&axis| x.shape()[axis]).product::<usize>();
    x.transpose(groups.concat())?.reshape(groups.map(size))
}

fn kron<T: Element>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    let rank = a.ndim().max(b.ndim());
    let sizes = |x: &Array<T>| [&vec![1; rank - x.ndim()], x.shape()].concat().into_iter();
    let blocks = a.reshape(Shape::from_iter(sizes(a).flat_map(|size| [size, 1])))?;
    let within = b.reshape(Shape::from_iter(sizes(b).flat_map(|size| [1, size])))?;
    let product = times(blocks, within).eval()?;
    product.reshape(Shape::from_iter(sizes(a).zip(sizes(b)).map(|(outer, inner)| outer * inner)))
}

fn cross<T: Number>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    let (x, y) = (a.shape(), b.shape());
    ensure!(x.last() == Some(&3) && y.last() == Some(&3), "shapes {x:?} and {y:?} must end in 3");
    if T::DTYPE.widened() != T::DTYPE {
        // Compute in `f32`, since the products may overflow 16 bits.
        return cross(&a.cast::<f32>().eval()?, &b.cast::<f32>().eval()?)?.cast().eval();
    }
    // SAFETY: all three components are assigned.
    let c = unsafe { Array::uninit(a.stream(), (a * b).shape()?) }?;
    let part = |x: &Array<T>, index: usize| x.slice_axis(-1, index % 3);
    let component = |i: usize| -> Result<_> {
        Ok(part(a, i + 1)? * part(b, i + 2)? - part(a, i + 2)? * part(b, i + 1)?)
    };
    let targets = [part(&c, 0)?, part(&c, 1)?, part(&c, 2)?];
    let [x, y, z] = &targets;
    crate::assign_all(((x, component(0)?), (y, component(1)?), (z, component(2)?)))?;
    Ok(c)
}

/// The batch's shape and the side of square matrices.
pub(super) fn square(shape: &[usize]) -> Result<(&[usize], usize)> {
    let (batch, [rows, columns]) = split(shape)?;
    ensure!(rows == columns, "the matrices of shape {shape:?} are not square");
    Ok((batch, rows))
}

/// Raises each square matrix to a power, by repeated squaring. For a negative power, invert the
/// matrix first.
///
/// # Errors
/// If the matrices are not square, or as for [`Expr::matmul`].
pub fn matrix_power<T: Element>(a: impl Operand<T>, exponent: u64) -> Result<Array<T>> {
    let a = materialize(a)?;
    let (_, n) = square(a.shape()).map_err(|error| error.during("matrix_power"))?;
    let top = match exponent {
        0 => return Array::eye(a.stream(), [n, n], 0)?.broadcast_to(a.shape())?.copy(),
        1 => return a.copy(),
        _ => exponent.ilog2(),
    };
    (0..top).rev().try_fold(a.view(), |power, bit| {
        let squared = matmul(&power, &power)?;
        if exponent >> bit & 1 == 1 { matmul(&squared, &a) } else { Ok(squared) }
    })
}
