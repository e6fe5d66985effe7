//! Functions of neighbouring elements.

#![allow(unsafe_code)]

use cuda_safe::Result;

use crate::error::{ensure, named};
use crate::expr::{MATH, materialize, methods};
use crate::graph::Term;
use crate::layout::axis_of;
use crate::{Array, DType, Element, Expr, Float, Inexact, Int, Number};

impl<T: Element> Expr<T> {
    /// Two slices along `axis`: all elements but the first, and all but the last.
    fn neighbours(&self, axis: impl Int) -> Result<(Self, Self)> {
        axis_of(axis, self.shape()?.len())?;
        Ok((self.slice_axis(axis, 1..), self.slice_axis(axis, ..-1)))
    }
}

methods! {
    /// Each element minus the one before it along `axis`. That axis becomes shorter by one.
    pub fn diff(&self, axis: impl Int) -> Expr<T> where T: Number {
        Expr::attempt("diff", || self.neighbours(axis).map(|(later, earlier)| later - earlier))
    }

    /// [`diff`](Self::diff), `n` times over.
    pub fn diff_n(&self, n: usize, axis: impl Int) -> Expr<T> where T: Number {
        Expr::attempt("diff_n", || {
            let size = self.shape()?[axis_of(axis, self.shape()?.len())?];
            match n < size {
                true => Ok((0..n).fold(self.clone(), |values, _| values.diff(axis))),
                false => Ok(self.slice_axis(axis, ..0)),
            }
        })
    }

    /// [`diff_n`](Self::diff_n), after joining `prepend` and `append` to the ends of `axis`. If
    /// either is a scalar, it is broadcast to one slice.
    ///
    /// ```
    /// # use cuda_array::{Array, Expr};
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let totals = Array::from_slice(&gpu, [3], &[2, 5, 9])?;
    /// assert_eq!(totals.diff_with(1, 0, Some(Expr::of(0)), None)?.to_vec()?, [2, 3, 4]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the axis or the shapes do not fit, or as for [`eval`](Self::eval).
    pub fn diff_with(&self, n: usize, axis: impl Int, prepend: Option<Expr<T>>, append: Option<Expr<T>>) -> Result<Array<T>> where T: Number {
        named("diff_with", || {
            let mut slice = self.shape()?.to_vec();
            slice[axis_of(axis, self.shape()?.len())?] = 1;
            let end = |end: Expr<T>| match end.shape() {
                Ok([]) => self.beside(end).broadcast_to(&slice),
                _ => end,
            };
            // As in NumPy, `prepend` and `append` are ignored if `n` is 0.
            let [prepend, append] = [prepend, append].map(|given| given.filter(|_| n > 0).map(end));
            let parts = [prepend, Some(self.clone()), append].into_iter().flatten();
            Array::concatenate(parts, axis)?.diff_n(n, axis).eval()
        })
    }

    /// The integral along `axis` by the trapezoidal rule, of samples that are `spacing` apart.
    #[doc(alias = "trapz")]
    pub fn trapezoid(&self, spacing: f64, axis: impl Int) -> Expr<T::Sum> where T: Inexact {
        Expr::attempt("trapezoid", || {
            let (later, earlier) = self.neighbours(axis)?;
            let [half, spacing] = [normal_or_nan::<T>(spacing / 2.0), Expr::of(spacing).term];
            let terms = [later.term, earlier.term, half, spacing];
            let areas = Term::call(MATH.callee("math::trapezoid"), T::DTYPE.widened(), terms);
            Ok(match T::DTYPE {
                DType::F16 | DType::BF16 => Expr::<f32>::new(areas).sum(axis).cast(),
                _ => Expr::<T>::new(areas).sum(axis),
            })
        })
    }
}

impl<T: Element> Array<T> {
    /// The derivative along `axis` of samples that are `spacing` apart: central differences, and
    /// one-sided ones at the ends.
    ///
    /// # Errors
    /// If there is no such axis, it has fewer than two elements, or memory runs out.
    pub fn gradient(&self, spacing: f64, axis: impl Int) -> Result<Self>
    where
        T: Inexact,
    {
        self.during("gradient", || {
            let size = self.shape()[axis_of(axis, self.ndim())?];
            ensure!(size >= 2, "the axis needs two elements");
            // SAFETY: the loop below assigns the first slice, the interior and the last slice,
            // which cover the array.
            let slopes = unsafe { Self::uninit(&self.stream, self.shape()) }?;
            for (start, len, before, after) in
                [(0, 1, 0, 1), (1, size - 2, 1, 1), (size - 1, 1, 1, 0)]
            {
                let part = |array: &Self, start: usize| array.slice_axis(axis, start..start + len);
                let [later, earlier] = [part(self, start + after)?, part(self, start - before)?];
                let steps = (before + after) as f64;
                let run = normal_or_nan::<T>(steps * spacing);
                let [spacing, steps] = [spacing, steps].map(|value| Expr::of(value).term);
                let terms = [later.expr().term, earlier.expr().term, run, spacing, steps];
                let slope =
                    Expr::<T>::new(Term::call(MATH.callee("math::gradient"), T::DTYPE, terms));
                part(&slopes, start)?.assign(slope)?;
            }
            Ok(slopes)
        })
    }
}

impl<T: Float> Array<T> {
    /// A copy in which each jump along `axis` of more than half a `period` is undone, by adding
    /// whole periods to all that follows. For angles in radians, the period is
    /// [`TAU`](std::f64::consts::TAU).
    ///
    /// # Errors
    /// If there is no such axis, or memory runs out.
    pub fn unwrap(&self, period: f64, axis: impl Int) -> Result<Self> {
        self.during("unwrap", || {
            let (later, earlier) = self.expr().neighbours(axis)?;
            let unwrapped = self.copy()?;
            let first = self.slice_axis(axis, ..1)?.expr();
            let [later, earlier, first] = [later, earlier, first].map(|x| x.cast::<f64>().term);
            // A jump of exactly π must stay as it is, even where `T` rounds π up.
            let half = period.abs() / 2.0;
            let rounded = Some(T::nearest(half).approximate()).filter(|half| half.is_normal());
            let limit = half.max(rounded.unwrap_or(half));
            let [period, limit] = [period.abs(), limit].map(|value| Expr::of(value).term);
            let terms = [later.clone(), earlier, period.clone(), limit];
            let jumps = Expr::<f64>::new(Term::call(
                MATH.callee("math::periods_jumped"),
                DType::F64,
                terms,
            ));
            let terms = [later, first, jumps.cumsum(axis).term, period];
            let values = Expr::<T>::new(Term::call(MATH.callee("math::unwrap"), T::DTYPE, terms));
            unwrapped.slice_axis(axis, 1..)?.assign(values).map(|()| unwrapped)
        })
    }
}

/// These methods need their operand in memory, so they evaluate it.
impl<T: Inexact> Expr<T> {
    /// See [`Array::gradient`].
    ///
    /// # Errors
    /// If that method or [`eval`](Self::eval) fails.
    pub fn gradient(&self, spacing: f64, axis: impl Int) -> Result<Array<T>> {
        materialize(self)?.gradient(spacing, axis)
    }

    /// See [`Array::unwrap`].
    ///
    /// # Errors
    /// If that method or [`eval`](Self::eval) fails.
    pub fn unwrap(&self, period: f64, axis: impl Int) -> Result<Array<T>>
    where
        T: Float,
    {
        materialize(self)?.unwrap(period, axis)
    }
}

/// `value` in the real type that kernels compute `T` in, or NaN if it would lose digits or
/// overflow.
fn normal_or_nan<T: Element>(value: f64) -> Term {
    let dtype = T::Real::DTYPE.widened();
    let is_normal =
        if dtype == DType::F64 { value.is_normal() } else { (value as f32).is_normal() };
    Term::scalar(dtype.nearest(if is_normal { value } else { f64::NAN }))
}
