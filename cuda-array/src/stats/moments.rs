//! Weighted and NaN-aware means and spreads, and what is made of them.

use crate::error::ensure;
use crate::expr::{materialize, methods};
use crate::layout::broadcast_shapes;
use crate::{Axes, Element, Expr, Float, Inexact, Keep, Operand, where_};

impl<T: Inexact> Expr<T> {
    fn weighted_mean(self, weights: Self, axes: Axes) -> Self {
        let total = weights.spread_over(&self).sum(axes.clone());
        let mean = (self * weights).sum(axes) / &total;
        mean.only_if(total.cast(), "average: the weights sum to 0")
    }

    /// Broadcast with `other`.
    fn spread_over(&self, other: &Self) -> Self {
        where_(true, self, other)
    }
}

impl<T: Float> Expr<T> {
    /// In `f32` if it is narrower, since counts and sums outgrow 16 bits.
    fn in_wide<R: Element>(
        &self,
        narrow: impl FnOnce(Expr<f32>) -> Expr<f32>,
        wide: impl FnOnce(Self) -> Expr<R>,
    ) -> Expr<R> {
        if size_of::<T>() < size_of::<f32>() {
            narrow(self.clone().cast()).cast()
        } else {
            wide(self.clone())
        }
    }

    fn count_numbers(&self, axes: Axes) -> Expr<i64> {
        (!self.clone().isnan()).sum(axes)
    }

    fn mean_of_numbers(self, axes: Axes) -> Self {
        self.nansum(axes.clone()) / self.count_numbers(axes).cast::<T>()
    }

    fn variance_of_numbers(self, axes: Axes, ddof: usize) -> Self {
        let mean = self.clone().mean_of_numbers(Keep(axes.clone()).into());
        let squares = where_(self.clone().isnan(), T::nearest(0.0), (&self - mean).square());
        let divisor = self.count_numbers(axes.clone()) - i64::try_from(ddof).unwrap_or(i64::MAX);
        let variance = squares.sum(axes) / divisor.clone().cast::<T>();
        where_(divisor.greater(0), variance, T::nearest(f64::NAN))
    }
}

methods! {
    /// The mean over `axes`, with each element counting as much as its weight. The weights broadcast to
    /// this shape, or have that of the axes as named. If they sum to 0 it is an error, and looking for that makes
    /// evaluation wait for the GPU.
    pub fn average(&self, weights: impl Operand<T>, axes: impl Into<Axes>) -> Expr<T::Mean> {
        let (mut weights, axes) = (Expr::of(weights), axes.into());
        Expr::attempt("average", || {
            let (shape, own) = (self.shape()?, weights.shape()?);
            let set = axes.set(shape.len())?;
            let along = (0..shape.len()).map(|axis| if set.contains(axis) { shape[axis] } else { 1 });
            let named = axes.list(shape.len())?;
            if own != shape && named.iter().map(|&axis| &shape[axis]).eq(own) && !own.is_empty() {
                let mut order: Vec<_> = (0..named.len()).collect();
                order.sort_by_key(|&place| named[place]);
                weights = materialize(weights)?.transpose(order)?.reshape(along.collect::<Vec<_>>())?.expr();
            }
            let own = weights.shape()?;
            let fits = broadcast_shapes(own, shape).is_ok_and(|both| both[..] == *shape);
            ensure!(fits, "weights of shape {own:?} do not fit shape {shape:?}");
            Ok(match size_of::<T::Mean>() {
                2 => self.clone().cast::<f32>().weighted_mean(weights.cast(), axes).cast(),
                _ => self.clone().cast::<T::Mean>().weighted_mean(weights.cast(), axes),
            })
        })
    }

    /// The mean of the elements that are not NaN, or NaN if all are.
    pub fn nanmean(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        let axes = axes.into();
        self.in_wide(|x| x.mean_of_numbers(axes.clone()), |x| x.mean_of_numbers(axes.clone()))
    }

    /// The variance of the elements that are not NaN.
    pub fn nanvar(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        self.nanvar_ddof(axes, 0)
    }

    /// [`nanvar`](Self::nanvar), dividing by their count less `ddof`.
    pub fn nanvar_ddof(&self, axes: impl Into<Axes>, ddof: usize) -> Expr<T> where T: Float {
        let axes = axes.into();
        self.in_wide(|x| x.variance_of_numbers(axes.clone(), ddof), |x| x.variance_of_numbers(axes.clone(), ddof))
    }

    /// The square root of [`nanvar`](Self::nanvar).
    pub fn nanstd(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        self.nanvar(axes).sqrt()
    }

    /// The square root of [`nanvar_ddof`](Self::nanvar_ddof).
    pub fn nanstd_ddof(&self, axes: impl Into<Axes>, ddof: usize) -> Expr<T> where T: Float {
        self.nanvar_ddof(axes, ddof).sqrt()
    }

    /// How many standard deviations each element is above the mean over `axes`, as in `scipy.stats`.
    pub fn zscore(&self, axes: impl Into<Axes>) -> Expr<T::Mean> {
        let axes = Keep(axes.into());
        (self.clone().cast::<T::Mean>() - self.mean(axes.clone())) / self.std(axes).cast::<T::Mean>()
    }

    /// The Shannon entropy, in nats, of the distribution that these weights give over `axes`, as in
    /// `scipy.stats`.
    pub fn entropy(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        let axes = axes.into();
        let (p, zero) = (self.as_shares(&axes), T::nearest(0.0));
        let terms = select_by_sign(&p, -(&p * p.clone().log()), zero, f64::NEG_INFINITY);
        terms.sum(axes)
    }

    /// The Kullback-Leibler divergence of that distribution from the one that `other` gives.
    #[doc(alias = "entropy")]
    pub fn relative_entropy(&self, other: impl Operand<T>, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        let (axes, other) = (axes.into(), Expr::of(other));
        let (p, q) = (self.spread_over(&other).as_shares(&axes), other.spread_over(self).as_shares(&axes));
        let terms = select_by_sign(&p, &p * (&p / &q).log(), &q * T::nearest(0.0), f64::INFINITY);
        where_(q.less(T::nearest(0.0)), T::nearest(f64::INFINITY), terms).sum(axes)
    }
}

impl<T: Float> Expr<T> {
    fn as_shares(&self, axes: &Axes) -> Self {
        self / self.sum(Keep(axes.clone()))
    }
}

fn select_by_sign<T: Float>(
    x: &Expr<T>,
    positive: Expr<T>,
    at_zero: impl Operand<T>,
    negative: f64,
) -> Expr<T> {
    let zero = T::nearest(0.0);
    where_(
        x.clone().less(zero),
        T::nearest(negative),
        where_(x.clone().equal(zero), at_zero, positive),
    )
}
