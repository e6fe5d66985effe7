//! The reductions.

use cuda_safe::Result;

use super::wide::{Nan, STATS, Spread};
use crate::element::Scalar;
use crate::graph::{Callee, Parameter, Reducer, Reduction, Term};
use crate::{Axes, DType, Element, Expr, Function, Inexact, Operand, Ordered, Tolerance, where_};

impl<T: Element> Expr<T> {
    #[inline]
    fn reduce<R: Element>(
        &self,
        name: &'static str,
        (reducer, function): (Reducer, &'static str),
        parameter: Parameter,
        axes: impl Into<Axes>,
    ) -> Expr<R> {
        let reduction = Reduction {
            name,
            reducer,
            function: Callee::from(function),
            parameter,
            result: R::DTYPE,
        };
        Expr::new(self.term.clone().reduce(reduction, axes.into()))
    }

    #[inline]
    fn fold<R: Element>(
        &self,
        name: &'static str,
        function: &'static str,
        identity: f64,
        axes: impl Into<Axes>,
    ) -> Expr<R> {
        self.reduce(
            name,
            (Reducer::Fold, function),
            Parameter::Identity(R::DTYPE.widened().nearest(identity)),
            axes,
        )
    }

    /// A reduction that picks an element, or its index.
    fn pick<R: Element>(
        &self,
        name: &'static str,
        how: (Reducer, &'static str),
        worst: f64,
        axes: impl Into<Axes>,
    ) -> Expr<R> {
        self.reduce(name, how, Parameter::Worst(T::DTYPE.widened().nearest(worst)), axes)
    }

    /// The index of the first largest element that is not NaN.
    fn largest_number(&self, name: &'static str, axes: Axes) -> Expr<i64> {
        let has_numbers = !self.clone().isnan().all(axes.clone());
        let ranks = Expr::<i64>::new(Term::call(
            STATS.callee("stats::rank"),
            DType::I64,
            [self.term.clone()],
        ));
        ranks
            .pick::<i64>(name, (Reducer::Best, "op::greater"), -INFINITY, axes)
            .only_if(has_numbers, "there is nothing but NaN along the reduced axes")
    }
}

const INFINITY: f64 = f64::INFINITY;

methods! {
    /// The sum over `axes`: `..` for all, `0`, `-1`, `[0, 2]`, or [`Keep`](crate::Keep) of those.
    ///
    /// Floats are added in a fixed order, which depends on the shape, the strides and the GPU.
    /// `f16` and `bf16` are added in `f32`. Integers wrap at 64 bits.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
    /// assert_eq!(x.sum(0).to_vec()?, [4.0, 6.0]);
    /// assert_eq!(x.sum(..).item()?, 10.0);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    pub fn sum(&self, axes: impl Into<Axes>) -> Expr<T::Sum> {
        self.fold("sum", "op::add", 0.0, axes)
    }

    /// The product over `axes`. A product of floats overflows or underflows only if the final
    /// result is out of range.
    pub fn prod(&self, axes: impl Into<Axes>) -> Expr<T::Sum> {
        if T::Sum::DTYPE != T::Mean::DTYPE {
            return self.fold("prod", "op::multiply", 1.0, axes);
        }
        self.reduce("prod", (Reducer::Product, "scaled::multiply"), Parameter::Identity(T::DTYPE.wide().nearest(1.0)), axes)
    }

    /// The sum, with NaN as 0.
    pub fn nansum(&self, axes: impl Into<Axes>) -> Expr<T::Sum> {
        where_(self.clone().isnan(), T::nearest(0.0), self).sum(axes)
    }

    /// Whether no element is zero.
    pub fn all(&self, axes: impl Into<Axes>) -> Expr<bool> {
        self.fold("all", "op::bitwise_and", 1.0, axes)
    }

    /// Whether any element is not zero.
    pub fn any(&self, axes: impl Into<Axes>) -> Expr<bool> {
        self.fold("any", "op::bitwise_or", 0.0, axes)
    }

    /// How many elements are not zero.
    pub fn count_nonzero(&self, axes: impl Into<Axes>) -> Expr<i64> {
        self.clone().cast::<bool>().sum(axes)
    }

    /// The largest element, or NaN if any element is NaN. Reducing zero elements is an error, here
    /// and in the other minima and maxima.
    pub fn max(&self, axes: impl Into<Axes>) -> Expr<T> where T: Ordered {
        self.pick("max", (Reducer::Fold, "op::maximum"), -INFINITY, axes)
    }

    /// The smallest element, or NaN if any element is NaN.
    pub fn min(&self, axes: impl Into<Axes>) -> Expr<T> where T: Ordered {
        self.pick("min", (Reducer::Fold, "op::minimum"), INFINITY, axes)
    }

    /// The largest element that is not NaN, or NaN if all are.
    pub fn nanmax(&self, axes: impl Into<Axes>) -> Expr<T> where T: crate::Float {
        self.pick("nanmax", (Reducer::Fold, "op::fmax"), f64::NAN, axes)
    }

    /// The smallest element that is not NaN, or NaN if all are.
    pub fn nanmin(&self, axes: impl Into<Axes>) -> Expr<T> where T: crate::Float {
        self.pick("nanmin", (Reducer::Fold, "op::fmin"), f64::NAN, axes)
    }

    /// The largest element less the smallest.
    pub fn ptp(&self, axes: impl Into<Axes>) -> Expr<T> where T: crate::Real {
        let axes = axes.into();
        self.max(axes.clone()) - self.min(axes)
    }

    /// The index of the first largest element, or of the first NaN. Several axes count as one, in
    /// row-major order.
    pub fn argmax(&self, axes: impl Into<Axes>) -> Expr<i64> where T: Ordered {
        self.pick("argmax", (Reducer::Best, "op::greater"), -INFINITY, axes)
    }

    /// The index of the first smallest element, or of the first NaN.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Expr<i64> where T: Ordered {
        self.pick("argmin", (Reducer::Best, "op::less"), INFINITY, axes)
    }

    /// [`argmax`](Self::argmax), ignoring NaN. It is an error if all reduced elements are NaN, and
    /// checking for that makes evaluation wait for the GPU.
    pub fn nanargmax(&self, axes: impl Into<Axes>) -> Expr<i64> where T: crate::Float {
        self.largest_number("nanargmax", axes.into())
    }

    /// [`argmin`](Self::argmin), passing over NaN, as [`nanargmax`](Self::nanargmax) does.
    pub fn nanargmin(&self, axes: impl Into<Axes>) -> Expr<i64> where T: crate::Float {
        (-self).largest_number("nanargmin", axes.into())
    }

    /// The mean, or NaN if there are no elements. The sum is taken in 64 bits, and does not
    /// overflow.
    pub fn mean(&self, axes: impl Into<Axes>) -> Expr<T::Mean> {
        self.wide_mean(axes.into())
    }

    /// The variance: the mean squared distance from the mean. It takes one pass, and a large mean
    /// costs no precision.
    pub fn var(&self, axes: impl Into<Axes>) -> Expr<<T::Mean as Element>::Real> {
        self.var_ddof(axes, 0)
    }

    /// [`var`](Self::var), dividing by the count less `ddof`: 1 gives the sample variance.
    pub fn var_ddof(&self, axes: impl Into<Axes>, ddof: usize) -> Expr<<T::Mean as Element>::Real> {
        self.spread(Spread::Variance, ddof, Nan::Counts, axes.into())
    }

    /// The square root of [`var`](Self::var). It is right even where the variance itself is out of
    /// range.
    pub fn std(&self, axes: impl Into<Axes>) -> Expr<<T::Mean as Element>::Real> {
        self.std_ddof(axes, 0)
    }

    /// The square root of [`var_ddof`](Self::var_ddof).
    pub fn std_ddof(&self, axes: impl Into<Axes>, ddof: usize) -> Expr<<T::Mean as Element>::Real> {
        self.spread(Spread::Deviation, ddof, Nan::Counts, axes.into())
    }

    /// Combines the elements with the user's `function` of two values. The function must be
    /// associative and commutative, and combining any value with `identity` must leave the value
    /// unchanged.
    #[doc(alias = "ReductionKernel")]
    pub fn reduce_with(&self, function: &Function, identity: T, axes: impl Into<Axes>) -> Expr<T> {
        let parameter = Parameter::Identity(widened(identity));
        let reduction = Reduction { name: "reduce_with", reducer: Reducer::Fold, function: function.callee(), parameter, result: T::DTYPE };
        Expr::new(self.term.clone().reduce(reduction, axes.into()))
    }

    /// Whether every element [`isclose`](Self::isclose) to `other`. Waits for the GPU.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn allclose(&self, other: impl Operand<T>, tolerance: Tolerance) -> Result<bool> where T: Inexact {
        self.clone().isclose(other, tolerance).all(..).item()
    }

    /// Whether `other` has the same shape and equal elements. Waits for the GPU.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn array_equal(&self, other: impl Operand<T>) -> Result<bool> {
        let other = Expr::<T>::of(other);
        Ok(self.shape()? == other.shape()? && self.clone().equal(other).all(..).item()?)
    }
}

/// The value in the type that kernels compute it in.
pub(super) fn widened<T: Element>(value: T) -> Scalar {
    match T::DTYPE {
        DType::F16 | DType::BF16 => DType::F32.nearest(value.approximate()),
        _ => Scalar::of(value),
    }
}
