//! The reductions that statistics are built from. They keep wide or scaled values until the end.
//!
//! Integers and floats of up to 32 bits are widened to `f64`, which holds their sums, squares and
//! products. Floats of 64 bits carry a separate power of two, as `scaled.cuh` describes. Each
//! function rounds once, to the type `R` that its caller wants.

use crate::graph::{Callee, Parameter, Reducer, Reduction, Term};
use crate::kernel::{Header, header};
use crate::{Axes, Complex, DType, Element, Expr, Float, Keep, where_};

pub(crate) static STATS: Header = header!("stats.cuh");

impl DType {
    /// `f64` for a real type, and `Complex<f64>` for a complex one.
    pub(crate) fn wide(self) -> Self {
        if self.is_complex() { Self::C128 } else { Self::F64 }
    }

    /// Whether its sums and squares can leave the range of [`wide`](Self::wide).
    pub(crate) fn needs_scaling(self) -> bool {
        self == self.wide()
    }

    /// Whether this is a float type narrower than `f64`, so that `f64` has bits to spare for its
    /// statistics.
    pub(crate) fn is_narrow_float(self) -> bool {
        (self.is_float() || self.is_complex()) && !self.needs_scaling()
    }
}

/// Which measure of spread to compute: the variance or the standard deviation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spread {
    Variance,
    Deviation,
}

/// Whether a statistic passes over NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nan {
    Counts,
    IsSkipped,
}

/// A reducer of `moments.cuh` that calls no function.
fn reduction(name: &'static str, reducer: Reducer, parameter: Parameter, to: DType) -> Reduction {
    Reduction { name, reducer, function: Callee::from("op::same"), parameter, result: to }
}

impl Expr<f64> {
    pub(crate) fn with_imaginary(self, imaginary: Self) -> Expr<Complex<f64>> {
        Expr::new(Term::call("c128", DType::C128, [self.term, imaginary.term]))
    }
}

impl<T: Float> Expr<T> {
    /// The sum minus 1, for terms that equal 1 wherever `is_largest`, which holds at least once.
    /// That 1 is kept out of the sum, where it would swamp the other terms.
    pub(crate) fn sum_less_one(self, is_largest: Expr<bool>, axes: &Axes) -> Self {
        let rest = where_(&is_largest, T::nearest(0.0), self).sum(axes.clone());
        rest + (is_largest.cast::<T>().sum(axes.clone()) - T::nearest(1.0))
    }
}

impl<T: Element> Expr<T> {
    /// The real and the imaginary part.
    fn parts(&self) -> [Expr<T::Real>; 2] {
        ["op::real", "op::imag"]
            .map(|part| Expr::new(Term::call(part, T::Real::DTYPE, [self.term.clone()])))
    }

    /// These values, broadcast with `other`.
    pub(crate) fn spread_over(&self, other: &Self) -> Self {
        where_(true, self, other)
    }

    pub(crate) fn wide_mean<R: Element>(&self, axes: Axes) -> Expr<R> {
        if T::DTYPE == DType::C128 {
            // Each part has a scale of its own.
            let [real, imaginary] = self.parts().map(|part| part.wide_mean::<f64>(axes.clone()));
            return real.with_imaginary(imaginary).cast();
        }
        let reducer = if T::DTYPE.needs_scaling() { Reducer::ScaledMean } else { Reducer::Mean };
        let mean = reduction("mean", reducer, Parameter::Count(T::DTYPE.wide(), 0), R::DTYPE);
        Expr::new(self.term.clone().reduce(mean, axes))
    }

    /// The sum in the wide type, which only 64-bit floats can overflow.
    pub(crate) fn wide_sum(&self, axes: Axes) -> Term {
        match T::DTYPE.is_complex() {
            true => self.clone().cast::<Complex<f64>>().sum(axes).term,
            false => self.clone().cast::<f64>().sum(axes).term,
        }
    }

    /// `weights` must broadcast to this shape.
    pub(crate) fn weighted_mean<R: Element>(&self, weights: &Self, axes: Axes) -> Expr<R> {
        let wide = T::DTYPE.wide();
        if T::DTYPE.needs_scaling() {
            let zero = Parameter::Identity(wide.nearest(0.0));
            let average = reduction("average", Reducer::ScaledAverage, zero, R::DTYPE);
            let values = self.spread_over(weights).term;
            return Expr::new(values.reduce_beside(Some(weights.term.clone()), average, axes));
        }
        let factors = [self, weights].map(|factor| factor.term.clone().cast(wide));
        let products = Term::call("op::multiply", wide, factors);
        let sum = match wide {
            DType::C128 => Expr::<Complex<f64>>::new(products).wide_sum(axes.clone()),
            _ => Expr::<f64>::new(products).wide_sum(axes.clone()),
        };
        let total = weights.spread_over(self).wide_sum(axes);
        Expr::new(Term::call("op::divide", R::DTYPE, [sum, total]))
    }

    /// Reduces real elements to their mean and spread, and applies `finish`, a function of
    /// `moments.cuh`, to get the result.
    fn moment<R: Element>(
        &self,
        (name, finish): (&'static str, &'static str),
        ddof: usize,
        nan: Nan,
        axes: Axes,
    ) -> Expr<R> {
        let (reducer, state) = match T::DTYPE.is_narrow_float() {
            true => (Reducer::Variance, DType::F64),
            false => (Reducer::ScaledVariance, T::Sum::DTYPE),
        };
        let parameter = Parameter::Identity(state.nearest(ddof as f64));
        let function = Callee::from(finish);
        let moment = Reduction { name, reducer, function, parameter, result: R::DTYPE };
        Expr::new(match nan {
            Nan::Counts => self.term.clone().reduce(moment, axes),
            Nan::IsSkipped => {
                self.term.clone().reduce_beside(Some(self.clone().isnan().term), moment, axes)
            }
        })
    }

    pub(crate) fn spread<R: Element>(
        &self,
        spread: Spread,
        ddof: usize,
        nan: Nan,
        axes: Axes,
    ) -> Expr<R> {
        if T::DTYPE.is_complex() {
            let parts =
                self.parts().map(|part| part.spread::<f64>(spread, ddof, nan, axes.clone()).term);
            let join = if spread == Spread::Variance {
                "op::add".into()
            } else {
                STATS.callee("stats::hypotenuse")
            };
            return Expr::new(Term::call(join, R::DTYPE, parts));
        }
        let finish = match (spread, nan) {
            (Spread::Variance, Nan::Counts) => ("var", "spread_size<false, false>"),
            (Spread::Deviation, Nan::Counts) => ("std", "spread_size<false, true>"),
            (Spread::Variance, Nan::IsSkipped) => ("nanvar", "spread_size<true, false>"),
            (Spread::Deviation, Nan::IsSkipped) => ("nanstd", "spread_size<true, true>"),
        };
        self.moment(finish, ddof, nan, axes)
    }

    pub(crate) fn deviation(&self, ddof: usize, axes: impl Into<Axes>) -> Expr<f64> {
        self.spread(Spread::Deviation, ddof, Nan::Counts, axes.into())
    }

    pub(crate) fn euclidean_norm<R: Element>(&self, axes: Axes) -> Expr<R> {
        if T::DTYPE.needs_scaling() {
            let zero = Parameter::Identity(T::DTYPE.nearest(0.0));
            let norm = reduction("norm", Reducer::ScaledNorm, zero, R::DTYPE);
            return Expr::new(self.term.clone().reduce(norm, axes));
        }
        let [real, imaginary] = self.parts().map(|part| part.cast::<f64>().square());
        let squares = if T::DTYPE.is_complex() { real + imaginary } else { real };
        squares.sum(axes).sqrt().cast()
    }

    /// The norm of an `order` that is finite and not 0.
    pub(crate) fn power_norm<R: Element>(&self, order: f64, axes: Axes) -> Expr<R> {
        let function = Callee::from(match T::DTYPE.is_narrow_float() && order.abs() >= 1.0 {
            true => "scaled::rough_power_of_ratio",
            false => "scaled::power_of_ratio",
        });
        let order = Parameter::Identity(T::DTYPE.wide().nearest(order));
        let norm = Reduction { function, ..reduction("norm", Reducer::PowerNorm, order, R::DTYPE) };
        Expr::new(self.term.clone().reduce(norm, axes))
    }

    /// The binary exponent of each wide element, clamped so that 2 to its negative is representable
    /// too.
    pub(crate) fn binary_exponent(self) -> Expr<i32> {
        Expr::new(Term::call(STATS.callee("stats::exponent"), DType::I32, [self.term]))
    }

    /// Each wide element times 2 to this power.
    pub(crate) fn shifted(self, exponent: Expr<i32>) -> Self {
        Self::new(Term::call(STATS.callee("stats::shifted"), T::DTYPE, [self.term, exponent.term]))
    }

    /// The differences from the mean over `axes`, in the wide type `W`, and an exponent. The
    /// differences are divided by 2 to that exponent, so that their products are in range. Equal
    /// elements give zeros.
    pub(crate) fn centred<W: Element>(&self, axes: Axes) -> (Expr<W>, Expr<i32>) {
        let axes = Axes::from(Keep(axes));
        let exponent = match T::DTYPE.needs_scaling() {
            true => self.deviation(0, axes.clone()).binary_exponent(),
            false => Expr::of(0),
        };
        let gaps = if T::DTYPE.is_complex() {
            let [real, imaginary] = self.parts().map(|part| part.gaps(&exponent, axes.clone()));
            real.with_imaginary(imaginary).cast()
        } else {
            self.gaps(&exponent, axes).cast()
        };
        (gaps, exponent)
    }

    /// [`centred`](Self::centred) for real elements, and axes that are kept.
    fn gaps(&self, exponent: &Expr<i32>, axes: Axes) -> Expr<f64> {
        if T::DTYPE.is_narrow_float() {
            let operands = [self.term.clone(), self.wide_mean::<f64>(axes).term];
            return Expr::new(Term::call("op::subtract<f64>", DType::F64, operands));
        }
        // The mean is rounded to 64 bits, so another pass subtracts the rounding error.
        let mean = self.moment::<f64>(("mean", "spread_mean"), 0, Nan::Counts, axes.clone());
        let gaps = self.gap(mean, exponent);
        &gaps - gaps.wide_mean::<f64>(axes)
    }

    /// `(x - centre) / 2^exponent` for each real element. Integers keep their low bits.
    pub(crate) fn gap(&self, centre: Expr<f64>, exponent: &Expr<i32>) -> Expr<f64> {
        let operands = [self.clone().cast::<T::Sum>().term, centre.term, exponent.term.clone()];
        Expr::new(Term::call(STATS.callee("stats::gap"), DType::F64, operands))
    }
}
