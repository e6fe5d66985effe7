//! Weighted and NaN-aware means and variances, z-scores and entropy.

use crate::error::ensure;
use crate::expr::wide::{Nan, STATS, Spread};
use crate::expr::{materialize, methods};
use crate::graph::Term;
use crate::layout::broadcast_shapes;
use crate::{Axes, Complex, DType, Element, Expr, Float, Keep, Operand, where_};

impl<T: Element> Expr<T> {
    /// The z-scores in the wide type `W`.
    fn standardised<W: crate::Inexact>(&self, axes: Axes) -> Expr<W> {
        let (gaps, _) = self.centred::<W>(axes.clone());
        if T::DTYPE.is_narrow_float() {
            // Narrow floats need no scaling, so their deviation comes from the pass that finds
            // their mean.
            let deviation = self.deviation(0, Keep(axes));
            let factor = where_(deviation.clone().equal(0.0), f64::NAN, deviation.reciprocal());
            return gaps * factor.cast::<W>();
        }
        &gaps / gaps.deviation(0, Keep(axes)).cast::<W>()
    }
}

/// Weights that stand for a distribution over some axes. Their sum may overflow, so they are taken
/// relative to `top`, the weight with the largest magnitude.
struct Weights {
    all: Expr<f64>,
    top: Expr<f64>,
}

impl Weights {
    fn new<T: Float>(weights: &Expr<T>, axes: &Axes) -> Self {
        let (low, high) = (weights.min(Keep(axes.clone())), weights.max(Keep(axes.clone())));
        Self { all: weights.clone().cast(), top: where_((-&low).greater(&high), low, high).cast() }
    }

    fn ratios(&self) -> Expr<f64> {
        (&self.all / &self.top).abs()
    }
}

methods! {
    /// The weighted mean over `axes`. The weights must broadcast to this shape, or have the sizes
    /// of `axes` in the order given. It is an error if they sum to 0, and checking that makes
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
            let total = Expr::<bool>::new(weights.spread_over(self).wide_sum(axes.clone()).cast(DType::Bool));
            Ok(self.weighted_mean::<T::Mean>(&weights, axes).only_if(total, "average: the weights sum to 0"))
        })
    }

    /// The mean of the elements that are not NaN, or NaN if all are.
    pub fn nanmean(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        let is_number = !self.clone().isnan();
        where_(&is_number, self, T::nearest(0.0)).weighted_mean(&is_number.cast(), axes.into())
    }

    /// The variance of the elements that are not NaN.
    pub fn nanvar(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        self.nanvar_ddof(axes, 0)
    }

    /// [`nanvar`](Self::nanvar), dividing by `n - ddof` for `n` elements that are not NaN.
    pub fn nanvar_ddof(&self, axes: impl Into<Axes>, ddof: usize) -> Expr<T> where T: Float {
        self.spread(Spread::Variance, ddof, Nan::IsSkipped, axes.into())
    }

    /// The square root of [`nanvar`](Self::nanvar).
    pub fn nanstd(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        self.nanstd_ddof(axes, 0)
    }

    /// The square root of [`nanvar_ddof`](Self::nanvar_ddof).
    pub fn nanstd_ddof(&self, axes: impl Into<Axes>, ddof: usize) -> Expr<T> where T: Float {
        self.spread(Spread::Deviation, ddof, Nan::IsSkipped, axes.into())
    }

    /// How many standard deviations each element is above the mean over `axes`, as in
    /// `scipy.stats`. The result is NaN where all those elements are equal.
    pub fn zscore(&self, axes: impl Into<Axes>) -> Expr<T::Mean> {
        match T::DTYPE.is_complex() {
            true => self.standardised::<Complex<f64>>(axes.into()).cast(),
            false => self.standardised::<f64>(axes.into()).cast(),
        }
    }

    /// The Shannon entropy, in nats, of the distribution that these weights give over `axes`, as in
    /// `scipy.stats`.
    pub fn entropy(&self, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        let axes = axes.into();
        if self.shape().is_ok_and(|shape| shape.contains(&0)) {
            return self.sum(axes);
        }
        let weights = Weights::new(self, &axes);
        let rest = weights.ratios().sum_less_one(weights.all.clone().equal(&weights.top), &axes);
        let surprises = Expr::<f64>::new(Term::call(STATS.callee("stats::surprise"), DType::F64, [weights.all.term, weights.top.term]));
        (surprises.sum(axes) / (&rest + 1.0) + rest.log1p()).cast()
    }

    /// The Kullback-Leibler divergence over `axes` of the distribution that these weights give from
    /// the one that `other` gives.
    #[doc(alias = "entropy")]
    pub fn relative_entropy(&self, other: impl Operand<T>, axes: impl Into<Axes>) -> Expr<T> where T: Float {
        let (axes, other) = (axes.into(), Expr::of(other));
        let both = [self.spread_over(&other), other.spread_over(self)];
        if both[0].shape().is_ok_and(|shape| shape.contains(&0)) {
            return both[0].sum(axes);
        }
        let [[x, x_top, x_total], [y, y_top, y_total]] = both.map(|weights| {
            let weights = Weights::new(&weights, &axes);
            let total = weights.ratios().sum(Keep(axes.clone()));
            [weights.all.term, weights.top.term, total.term]
        });
        let terms = Term::call(STATS.callee("stats::divergence"), DType::F64, [x, x_top, x_total, y, y_top, y_total]);
        Expr::<f64>::new(terms).sum(axes).cast()
    }
}
