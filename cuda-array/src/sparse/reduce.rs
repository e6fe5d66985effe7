//! Reductions, in which a missing entry counts as 0.

use cuda_safe::Result;

use super::construct::diagonal;
use super::entries::gather;
use super::lines::Join;
use super::{Matrix, iota};
use crate::extend::scaling::ldexp;
use crate::extend::{self, ensure, look_up, named};
use crate::{Array, Axes, Element, Expr, Inexact, Number, Real, where_};

/// Each reduction takes `..`, `0` or `1` as its axes, or one of those in [`Keep`](crate::Keep). The
/// result is dense, and the same as for the dense matrix. For errors, see [the
/// module](super#errors).
impl<T: Number> Matrix<T> {
    /// The sum.
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Array<T::Sum>> {
        self.along("sum", axes.into(), |rows, is_all| rows.totals(is_all))
    }

    /// The mean.
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Array<T::Mean>> {
        self.along("mean", axes.into(), |rows, is_all| {
            let [height, width] = rows.shape().map(|side| side as f64);
            let count = if is_all { height * width } else { width };
            // The sum or the count may overflow 16 bits.
            match size_of::<T::Mean>() {
                2 => rows.means::<f32>(is_all, count)?.cast().eval(),
                _ => rows.means::<T::Mean>(is_all, count)?.eval(),
            }
        })
    }

    /// The diagonal that is `k` above the main one.
    pub fn diagonal(&self, k: i64) -> Result<Array<T>> {
        named("diagonal", || self.elements(&diagonal(self.stream(), self.shape(), k)?))
    }

    /// `work` gets a matrix and a flag. It reduces all elements if the flag is true, and else each
    /// row.
    fn along<R: Element>(
        &self,
        name: &str,
        axes: Axes,
        work: impl FnOnce(Self, bool) -> Result<Array<R>>,
    ) -> Result<Array<R>> {
        named(name, || {
            let named = extend::axes(axes.clone(), 2)?;
            ensure!(!named.is_empty(), "no axis is given");
            let rows = if named.contains(&1) { self.holding(self.data.view()) } else { self.t() };
            work(rows, named.len() == 2)?.reshape(extend::reduced_shape(&self.shape(), axes)?)
        })
    }

    fn means<R: Inexact>(&self, is_all: bool, count: f64) -> Result<Expr<R>> {
        // If a sum overflows, the mean comes from the entries divided by 2 to this power.
        const SHIFT: i32 = 48;
        let smaller = self.with_data(ldexp(self.data.cast::<R>(), -SHIFT))?;
        let (totals, count) = (self.totals::<R>(is_all)?, R::nearest(count));
        let rescued = ldexp(smaller.totals::<R>(is_all)? / count, SHIFT);
        Ok(where_(totals.isfinite(), &totals / count, rescued))
    }

    fn totals<R: Number>(&self, is_all: bool) -> Result<Array<R>> {
        if is_all {
            return self.data.cast::<R>().sum(..).cast().eval();
        }
        let rows = self.by_rows()?;
        rows.pattern.reduce(Join::Sum, &rows.data.cast::<R>().into_array()?, None)
    }
}

/// These methods also return an `Err` if there are no elements along the axes. NaN wins over any
/// number, and of equal elements the first wins.
impl<T: Real> Matrix<T> {
    /// The greatest element.
    pub fn max(&self, axes: impl Into<Axes>) -> Result<Array<T>> {
        self.along("max", axes.into(), |rows, is_all| rows.extremes(Join::Max, is_all))
    }

    /// The least element.
    pub fn min(&self, axes: impl Into<Axes>) -> Result<Array<T>> {
        self.along("min", axes.into(), |rows, is_all| rows.extremes(Join::Min, is_all))
    }

    /// The index of the greatest element. Over both axes, it is the row-major index.
    pub fn argmax(&self, axes: impl Into<Axes>) -> Result<Array<i64>> {
        self.along("argmax", axes.into(), |rows, is_all| rows.places(Join::Max, is_all))
    }

    /// The index of the least element. Over both axes, it is the row-major index.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Array<i64>> {
        self.along("argmin", axes.into(), |rows, is_all| rows.places(Join::Min, is_all))
    }

    fn extremes(&self, join: Join, is_all: bool) -> Result<Array<T>> {
        let ([height, width], zero) = (self.shape(), T::nearest(0.0));
        ensure!(width > 0 && (height > 0 || !is_all), "there are no elements along the axes");
        let (stored, is_full) = if !is_all {
            let rows = self.by_rows()?;
            (rows.pattern.reduce(join, &rows.data, None)?, rows.counts()?.equal(width as i64))
        } else if self.nnz() > 0 {
            let stored = if join == Join::Max { self.data.max(..) } else { self.data.min(..) };
            (stored.eval()?, Expr::of(height.checked_mul(width) == Some(self.nnz())))
        } else {
            return Array::zeros(self.stream(), []);
        };
        let with_zero = if join == Join::Max { stored.maximum(zero) } else { stored.minimum(zero) };
        where_(is_full, &stored, with_zero).eval()
    }

    /// The number of entries on each line.
    fn counts(&self) -> Result<Array<i64>> {
        let lines = iota(self.stream(), self.pattern.size[0]);
        (self.pattern.start_of(&lines + 1) - self.pattern.start_of(lines)).eval()
    }

    fn places(&self, join: Join, is_all: bool) -> Result<Array<i64>> {
        let (rows, shape @ [height, width]) = (self.by_rows()?, self.shape());
        let (best, [lines, indices]) = (rows.extremes(join, false)?, rows.coords()?);
        let first = |chosen, places| {
            rows.pattern.reduce(Join::Min, &where_(chosen, places, i64::MAX).eval()?, None)
        };
        let stored =
            first(rows.data.equal(gather(&best, &lines)?) | rows.data.isnan(), indices.expr())?;
        // A row's first missing entry is where a column index first exceeds the entry's rank in the
        // row, or else after the row's last entry.
        let ranks = iota(self.stream(), self.nnz()) - rows.pattern.start_of(lines.expr());
        let gaps = first(indices.not_equal(&ranks), ranks)?.minimum(rows.counts()?);
        let places = where_(best.equal(T::nearest(0.0)), stored.minimum(gaps), &stored).eval()?;
        if !is_all {
            return Ok(places);
        }
        let fits = i64::try_from(height.saturating_mul(width)).is_ok();
        ensure!(fits, "shape {shape:?} has more elements than an i64 can number");
        let row = if join == Join::Max { best.argmax(..) } else { best.argmin(..) }.eval()?;
        (&row * width as i64 + look_up(&places, &row)).eval()
    }
}
