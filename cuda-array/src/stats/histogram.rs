//! Counting elements in bins.

use std::ops::RangeInclusive;

use cuda_safe::{Result, Stream};

use crate::error::ensure;
use crate::expr::{Sink, Term, methods};
use crate::{
    Array, Bounds, DType, Element, Expr, Integer, Number, Operand, Real, eval_all, where_,
};

/// The most bins along one axis of a histogram.
const MAX_BINS: usize = 1 << 30;
/// `ROOM` in `count.cuh`.
const FEW_BINS: usize = 8192;

type Edges<T> = Array<<T as Element>::Mean>;

/// The bins of a histogram. Each includes its lower edge, and the last its upper edge too. A number
/// stands for that many equal bins, from the least element to the greatest. There are 1 to 2³⁰.
#[derive(Clone, Debug, PartialEq)]
pub struct Bins(Spacing);

#[derive(Clone, Debug, PartialEq)]
enum Spacing {
    Even(usize, Option<RangeInclusive<f64>>),
    Edges(Vec<f64>),
}

impl From<usize> for Bins {
    fn from(count: usize) -> Self {
        Self(Spacing::Even(count, None))
    }
}

impl Bins {
    /// `count` equal bins over `range`. With these, counting does not wait for the GPU.
    pub fn even(count: usize, range: RangeInclusive<f64>) -> Self {
        Self(Spacing::Even(count, Some(range)))
    }

    /// The bins between `edges`, none of which is below the one before.
    pub fn edges(edges: impl Into<Vec<f64>>) -> Self {
        Self(Spacing::Edges(edges.into()))
    }

    /// Each element's bin, or a number that is no bin's; and the edges.
    fn assign<T: Real>(self, elements: &Expr<T>) -> Result<(Expr<i32>, Edges<T>)> {
        let count = match &self.0 {
            Spacing::Even(count, _) => *count,
            Spacing::Edges(edges) => edges.len().saturating_sub(1),
        };
        ensure!((1..=MAX_BINS).contains(&count), "{count} bins are not between 1 and {MAX_BINS}");
        let (stream, values) = (elements.stream()?, elements.clone().cast::<T::Mean>());
        let (range, edges) = match self.0 {
            Spacing::Edges(edges) => {
                ensure!(edges.is_sorted(), "the edges do not rise");
                // Elements are compared with the edges as given, not as rounded to their own type.
                let edges = Array::from_slice(stream, [edges.len()], &edges)?;
                return Ok((search(elements.clone().cast(), &edges), edges.cast().eval()?));
            }
            Spacing::Even(_, Some(range)) => {
                let range = widened(range)?;
                (range, spaced::<f64>(stream, range, count).cast::<T::Mean>().eval()?)
            }
            Spacing::Even(_, None) => {
                let range = widened(elements.range()?)?;
                // NumPy spaces these in the elements' own precision.
                (range, spaced::<T::Mean>(stream, range, count).eval()?)
            }
        };

        let (computed, bins_per_unit) =
            (T::Mean::DTYPE.widened(), count as f64 / (range[1] - range[0]));
        let [rounding, tiny] = precision(T::Mean::DTYPE);
        let largest = range[0].abs().max(range[1].abs());
        let margin = 4.0 * ((rounding * largest + tiny) * bins_per_unit + rounding * count as f64);
        let is_usual = margin < 0.25 && largest < 1e30 && bins_per_unit < 1e30;
        if !is_usual {
            return Ok((search(values, &edges), edges));
        }
        let [low, bins_per_unit, margin] =
            [range[0], bins_per_unit, margin].map(|value| Term::scalar(computed.nearest(value)));
        let terms = [values.term, edges.table(), low, bins_per_unit, margin];
        Ok((Expr::new(Term::call("search::even_bin", DType::I32, terms)), edges))
    }
}

fn search<T: Element>(values: Expr<T>, edges: &Array<T>) -> Expr<i32> {
    Expr::new(Term::call("search::bin", DType::I32, [values.term, edges.table()]))
}

/// The most that rounding to a float type moves a number: in proportion, and near 0.
fn precision(dtype: DType) -> [f64; 2] {
    match dtype {
        DType::F16 => [2f64.powi(-11), 2f64.powi(-24)],
        DType::BF16 => [2f64.powi(-8), 2f64.powi(-133)],
        DType::F32 => [2f64.powi(-24), 2f64.powi(-149)],
        _ => [2f64.powi(-53), 0.0],
    }
}

/// The ends of a range, which is given a width if it has none.
fn widened(range: RangeInclusive<f64>) -> Result<[f64; 2]> {
    let (low, high) = range.into_inner();
    ensure!((high - low).is_finite(), "the range from {low} to {high} is not finite");
    ensure!(low <= high, "the range from {low} to {high} is empty");
    Ok(if low == high { [low - 0.5, high + 0.5] } else { [low, high] })
}

fn spaced<T: Number>(stream: &Stream, range: [f64; 2], count: usize) -> Expr<T> {
    let ([low, high], index) = (range.map(T::nearest), Expr::index(stream, [count + 1], 0));
    let step = (Expr::of(high) - low) / T::nearest(count as f64);
    where_(index.clone().equal(count as i64), high, index.cast::<T>() * step + low)
}

impl<T: Real> Expr<T> {
    /// Waits for its least and its greatest element.
    fn range(&self) -> Result<RangeInclusive<f64>> {
        if self.shape()?.contains(&0) {
            return Ok(0.0..=1.0);
        }
        let (low, high) = eval_all((self.min(..), self.max(..)))?;
        Ok(low.item()?.approximate()..=high.item()?.approximate())
    }

    /// The bins' numbers in a grid, and the edges.
    fn grid(&self, y: Expr<T>, bins: [Bins; 2]) -> Result<(Expr<i64>, [Edges<T>; 2])> {
        let (own, other) = (self.shape()?, y.shape()?);
        ensure!(own == other, "the coordinates have shapes {own:?} and {other:?}");
        let [rows, columns] = bins;
        let ((row, x_edges), (column, y_edges)) = (rows.assign(self)?, columns.assign(&y)?);
        let (column, width) = (column.cast::<u32>().cast::<i64>(), y_edges.len() as i64 - 1);
        let bin = where_(column.clone().less(width), row.cast::<i64>() * width + column, -1);
        Ok((bin, [x_edges, y_edges]))
    }
}

impl<T: Integer> Expr<T> {
    /// How often each of `0..bins` occurs.
    pub(crate) fn count(self, bins: usize) -> Result<Array<i64>> {
        let counts = Array::zeros(self.stream()?, [bins])?;
        if bins > 0 && !self.shape()?.contains(&0) {
            self.feed(Sink::Count { few_bins: bins <= FEW_BINS }, None, &[counts.parts().1])?;
        }
        Ok(counts)
    }

    /// The sum of the weights beside each of `0..bins`.
    fn weigh<W: Number>(self, weights: Expr<W>, bins: usize) -> Result<Array<W>> {
        let (own, other) = (self.shape()?, weights.shape()?);
        ensure!(own == other, "the weights have shape {other:?}, not {own:?}");
        // What is in no bin goes to one more at either end.
        let sums = Array::zeros(self.stream()?, [bins.saturating_add(2)])?;
        sums.flat(self.cast::<i64>() + 1).bounds(Bounds::Clip).add(weights)?;
        sums.slice_axis(0, 1..=bins)
    }

    /// Waits for how many counters its elements need.
    fn counters(&self, at_least: usize) -> Result<usize> {
        if self.shape()?.contains(&0) {
            return Ok(at_least);
        }
        let (low, high) = self.range()?.into_inner();
        ensure!(low >= 0.0, "{low} is negative");
        Ok((high as usize).saturating_add(1).max(at_least))
    }
}

methods! {
    /// How many elements are in each bin, and the bins' edges. Those in none, and NaN, are left out.
    ///
    /// ```
    /// use cuda_array::{Array, Bins};
    ///
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// let x = Array::from_slice(&gpu, [5], &[0.1f32, 0.2, 0.5, 1.0, 7.0])?;
    /// let (counts, edges) = x.histogram(Bins::even(2, 0.0..=1.0))?;
    /// assert_eq!((counts.to_vec()?, edges.to_vec()?), (vec![2, 2], vec![0.0, 0.5, 1.0]));
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no bins, or their range is empty or not finite; or as for [`eval`](Self::eval).
    pub fn histogram(&self, bins: impl Into<Bins>) -> Result<(Array<i64>, Edges<T>)> where T: Real {
        let counted = bins.into().assign(self).and_then(|(bin, edges)| Ok((bin.count(edges.len() - 1)?, edges)));
        counted.map_err(|error| error.during("histogram"))
    }

    /// [`histogram`](Self::histogram), with the sum of the elements' `weights` for each bin.
    pub fn histogram_weighted<W: Number>(&self, bins: impl Into<Bins>, weights: impl Operand<W>) -> Result<(Array<W>, Edges<T>)> where T: Real {
        let weighed = bins.into().assign(self).and_then(|(bin, edges)| Ok((bin.weigh(Expr::of(weights), edges.len() - 1)?, edges)));
        weighed.map_err(|error| error.during("histogram"))
    }

    /// How many of the points `(self, y)` are in each cell of a grid, and the edges along each axis.
    ///
    /// # Errors
    /// If the shapes differ, or as for [`histogram`](Self::histogram).
    pub fn histogram2d(&self, y: impl Operand<T>, bins: [impl Into<Bins>; 2]) -> Result<(Array<i64>, [Edges<T>; 2])> where T: Real {
        let counted = self.grid(Expr::of(y), bins.map(Into::into)).and_then(|(bin, edges)| {
            let shape = [edges[0].len() - 1, edges[1].len() - 1];
            Ok((bin.count(shape[0] * shape[1])?.reshape(shape)?, edges))
        });
        counted.map_err(|error| error.during("histogram2d"))
    }

    /// How often each number from 0 to the greatest occurs, in a vector of at least `min_length`. It
    /// waits for the GPU, to find the greatest.
    ///
    /// # Errors
    /// If an element is negative, or as for [`eval`](Self::eval).
    pub fn bincount(&self, min_length: usize) -> Result<Array<i64>> where T: Integer {
        self.counters(min_length).and_then(|bins| self.clone().count(bins)).map_err(|error| error.during("bincount"))
    }

    /// [`bincount`](Self::bincount), with the sum of the elements' `weights` for each number.
    pub fn bincount_weighted<W: Number>(&self, min_length: usize, weights: impl Operand<W>) -> Result<Array<W>> where T: Integer {
        self.counters(min_length).and_then(|bins| self.clone().weigh(Expr::of(weights), bins)).map_err(|error| error.during("bincount"))
    }
}
