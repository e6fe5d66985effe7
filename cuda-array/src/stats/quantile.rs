//! Medians and quantiles.

use cuda_safe::Result;

use crate::expr::wide::STATS;
use crate::expr::{materialize, methods};
use crate::graph::Term;
use crate::sort::Ranks;
use crate::{Array, Axes, Element, Expr, Float, Operand, Real, where_};

/// How to compute a quantile that falls between two elements: NumPy's `method`.
///
/// ```
/// # use cuda_array::{Array, QuantileMethod};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// assert_eq!(x.quantile_with(0.75, .., QuantileMethod::Linear)?.item()?, 3.0);
/// assert_eq!(x.quantile_with(0.75, .., QuantileMethod::Higher)?.item()?, 4.0);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QuantileMethod {
    /// Linear interpolation between the two elements.
    #[default]
    Linear,
    /// The smaller one.
    Lower,
    /// The larger one.
    Higher,
    /// The nearer one. If both are equally near, the one with the even rank.
    Nearest,
    /// Their mean.
    Midpoint,
    /// The first element at which the empirical distribution function reaches `q`: Hyndman and
    /// Fan's type 1.
    InvertedCdf,
    /// Like `InvertedCdf`, but where the function equals `q` exactly, the mean of that element and
    /// the next: type 2.
    AveragedInvertedCdf,
    /// Element `k` of `n`, counted from 1, for the `k` nearest to `q * n`. A tie goes to the even
    /// `k`: type 3.
    ClosestObservation,
    /// Linear interpolation in which element `k` of `n`, counted from 1, is the quantile `k / n`:
    /// type 4.
    InterpolatedInvertedCdf,
    /// Linear interpolation with element `k` at `(k - 1/2) / n`: type 5.
    Hazen,
    /// Linear interpolation with element `k` at `k / (n + 1)`: type 6.
    Weibull,
    /// Linear interpolation with element `k` at `(k - 1/3) / (n + 1/3)`: type 8.
    MedianUnbiased,
    /// Linear interpolation with element `k` at `(k - 3/8) / (n + 1/4)`: type 9.
    NormalUnbiased,
}

impl QuantileMethod {
    /// The fractional rank, from 0, of the quantile `share` among `lengths` elements, and which of
    /// the first five methods to apply at that rank.
    fn place(self, lengths: Expr<i64>, share: Expr<f64>) -> (Expr<f64>, Self) {
        let last = (&lengths - 1).maximum(0).cast::<f64>();
        let count = lengths.cast::<f64>() * &share;
        let line = |alpha: f64, beta: f64| &count + (&share * (1.0 - alpha - beta) + alpha) - 1.0;
        let (place, rule) = match self {
            Self::InvertedCdf => (&count - 1.0, Self::Higher),
            Self::AveragedInvertedCdf => {
                let above = count.clone().ceil();
                (where_(count.clone().equal(&above), &above - 0.5, &above - 1.0), Self::Midpoint)
            }
            Self::ClosestObservation => (count.clone().rint() - 1.0, Self::Lower),
            Self::InterpolatedInvertedCdf => (line(0.0, 1.0), Self::Linear),
            Self::Hazen => (line(0.5, 0.5), Self::Linear),
            Self::Weibull => (line(0.0, 0.0), Self::Linear),
            Self::MedianUnbiased => (line(1.0 / 3.0, 1.0 / 3.0), Self::Linear),
            Self::NormalUnbiased => (line(0.375, 0.375), Self::Linear),
            _ => return (last * share, self),
        };
        (place.clip(0.0, last), rule)
    }

    /// For the first five methods: the rank of the quantile `share` among `length` elements, and how
    /// far above that rank it lies. Knowing those on the host saves a launch.
    fn on_host(self, length: usize, share: f64) -> Option<(usize, f64)> {
        let place = (length - 1) as f64 * share;
        let rank = match self {
            Self::Linear | Self::Lower | Self::Midpoint => place.floor(),
            Self::Higher => place.ceil(),
            Self::Nearest => place.round_ties_even(),
            _ => return None,
        };
        Some((rank as usize, place - rank))
    }

    /// The quantile that lies `fraction` of the way from one element to the next, by one of the
    /// first five methods. `None` stands for 0.
    fn between<T: Real>(self, ends: [Expr<T>; 2], fraction: Option<Expr<f64>>) -> Expr<T::Mean> {
        let [low, high] = ends.map(Expr::cast::<T::Mean>);
        let (Some(fraction), Self::Linear | Self::Midpoint) = (fraction, self) else { return low };
        let (dtype, ends) = (T::Mean::DTYPE, [low.term.clone(), high.term]);
        let between = Expr::new(match (self, ends) {
            (Self::Linear, [low, high]) => Term::call(
                STATS.callee("stats::between"),
                dtype,
                [low, high, fraction.term.clone()],
            ),
            (_, ends) => Term::call(STATS.callee("stats::midpoint"), dtype, ends),
        });
        where_(fraction.equal(0.0), low, between)
    }
}

impl<T: Real> Expr<T> {
    /// `shares` run from 0 to `whole`, which is 1 for quantiles and 100 for percentiles.
    fn quantiles(
        &self,
        name: &'static str,
        (shares, whole): (Expr<f64>, f64),
        axes: Axes,
        method: QuantileMethod,
        skips_nan: bool,
    ) -> Result<Array<T::Mean>> {
        let array = materialize(self)?;
        array.during(name, || {
            let (stream, set) = (array.stream(), axes.set(array.ndim())?);
            let shape = [shares.shape()?, &set.reduced_shape(array.shape(), axes.keep)].concat();
            let column = [shares.shape()?, &[1]].concat();
            let complaint = move |share: &str| format!("{share} is not between 0 and {whole}");
            let shares = match shares.as_scalar() {
                Some(_) => shares.within(0.0, whole, complaint),
                None => shares.within(0.0, whole, complaint).eval()?.reshape(column)?.expr(),
            };
            shares.shape()?;
            let count = set.reduced_shape(array.shape(), false).iter().product();
            let length = set.count(array.shape());
            if length == 0 {
                return Array::full(stream, shape, T::Mean::nearest(f64::NAN));
            }
            let share = shares.as_scalar().filter(|_| !skips_nan);
            if let Some((rank, fraction)) = share.and_then(|it| method.on_host(length, it / whole))
            {
                let found = array.at_ranks(set, &Ranks::Same(rank), true)?;
                let fraction = (fraction != 0.0).then(|| Expr::of(fraction));
                return method.between(found, fraction).eval()?.reshape(shape);
            }
            let lengths = match skips_nan {
                true => (!array.isnan()).sum(axes.clone()).eval()?.reshape([count])?.expr(),
                false => Expr::new(Term::indices(stream, &[count], &[0])) + length as i64,
            };
            let (place, method) = method.place(lengths, shares / whole);
            let rank = match method {
                QuantileMethod::Higher => place.clone().ceil(),
                QuantileMethod::Nearest => place.clone().rint(),
                _ => place.clone().floor(),
            };
            let found =
                array.at_ranks(set, &Ranks::Each(rank.clone().cast().eval()?), !skips_nan)?;
            method.between(found, Some(place - rank)).eval()?.reshape(shape)
        })
    }
}

methods! {
    /// The middle element over `axes`, or the mean of the middle two. The result is NaN if any
    /// element is NaN, or if there are no elements.
    ///
    /// # Errors
    /// If the axes do not fit, or as for [`eval`](Self::eval).
    pub fn median(&self, axes: impl Into<Axes>) -> Result<Array<T::Mean>> where T: Real {
        self.quantiles("median", (Expr::of(0.5), 1.0), axes.into(), QuantileMethod::Midpoint, false)
    }

    /// The value below which the fraction `q` of the elements over `axes` lies. `q` is a scalar, or
    /// an array whose axes come first in the result.
    ///
    /// ```
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = cuda_array::Array::from_slice(&gpu, [4], &[40i32, 10, 30, 20])?;
    /// assert_eq!(x.quantile(0.25, ..)?.item()?, 17.5);
    /// assert_eq!(x.median(..)?.item()?, 25.0);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `q` is not from 0 to 1, or as for [`median`](Self::median).
    pub fn quantile(&self, q: impl Operand<f64>, axes: impl Into<Axes>) -> Result<Array<T::Mean>> where T: Real {
        self.quantile_with(q, axes, QuantileMethod::Linear)
    }

    /// [`quantile`](Self::quantile), with a choice of rule for quantiles between two elements.
    ///
    /// # Errors
    /// As for [`quantile`](Self::quantile).
    pub fn quantile_with(&self, q: impl Operand<f64>, axes: impl Into<Axes>, method: QuantileMethod) -> Result<Array<T::Mean>> where T: Real {
        self.quantiles("quantile", (Expr::of(q), 1.0), axes.into(), method, false)
    }

    /// [`quantile`](Self::quantile), with `q` from 0 to 100.
    ///
    /// # Errors
    /// If `q` is not from 0 to 100, or as for [`median`](Self::median).
    pub fn percentile(&self, q: impl Operand<f64>, axes: impl Into<Axes>) -> Result<Array<T::Mean>> where T: Real {
        self.quantiles("percentile", (Expr::of(q), 100.0), axes.into(), QuantileMethod::Linear, false)
    }

    /// [`median`](Self::median) of the elements that are not NaN.
    ///
    /// # Errors
    /// As for [`median`](Self::median).
    pub fn nanmedian(&self, axes: impl Into<Axes>) -> Result<Array<T::Mean>> where T: Float {
        self.quantiles("nanmedian", (Expr::of(0.5), 1.0), axes.into(), QuantileMethod::Midpoint, true)
    }

    /// [`quantile`](Self::quantile) of the elements that are not NaN.
    ///
    /// # Errors
    /// As for [`quantile`](Self::quantile).
    pub fn nanquantile(&self, q: impl Operand<f64>, axes: impl Into<Axes>) -> Result<Array<T::Mean>> where T: Float {
        self.quantiles("nanquantile", (Expr::of(q), 1.0), axes.into(), QuantileMethod::Linear, true)
    }

    /// [`quantile_with`](Self::quantile_with) of the elements that are not NaN.
    ///
    /// # Errors
    /// As for [`quantile`](Self::quantile).
    pub fn nanquantile_with(&self, q: impl Operand<f64>, axes: impl Into<Axes>, method: QuantileMethod) -> Result<Array<T::Mean>> where T: Float {
        self.quantiles("nanquantile", (Expr::of(q), 1.0), axes.into(), method, true)
    }

    /// [`percentile`](Self::percentile) of the elements that are not NaN.
    ///
    /// # Errors
    /// If `q` is not from 0 to 100, or as for [`median`](Self::median).
    pub fn nanpercentile(&self, q: impl Operand<f64>, axes: impl Into<Axes>) -> Result<Array<T::Mean>> where T: Float {
        self.quantiles("nanpercentile", (Expr::of(q), 100.0), axes.into(), QuantileMethod::Linear, true)
    }
}
