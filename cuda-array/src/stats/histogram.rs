//! Counting elements in bins.

use std::ops::RangeInclusive;

use cuda_safe::Result;

use crate::error::ensure;
use crate::expr::{Callee, Sink, Term, methods};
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

    fn assign<T: Real>(self, elements: &Expr<T>) -> Result<Binned<T::Mean>> {
        let count = match &self.0 {
            Spacing::Even(count, _) => *count,
            Spacing::Edges(edges) => edges.len().saturating_sub(1),
        };
        ensure!((1..=MAX_BINS).contains(&count), "{count} bins are not between 1 and {MAX_BINS}");
        let values = elements.clone().cast::<T::Mean>();
        match self.0 {
            Spacing::Edges(edges) => {
                ensure!(edges.is_sorted(), "the edges do not rise");
                // Elements are compared with the edges as given, not as rounded to their own type.
                let edges = Array::from_slice(elements.stream()?, [edges.len()], &edges)?;
                Ok(Binned {
                    bin: search(elements.clone().cast(), &edges),
                    count,
                    edges: edges.cast(),
                })
            }
            Spacing::Even(_, Some(range)) => evenly::<_, f64>(values, widened(range)?, count),
            // NumPy spaces these in the elements' own precision.
            Spacing::Even(_, None) => {
                evenly::<_, T::Mean>(values, widened(elements.range()?)?, count)
            }
        }
    }
}

struct Binned<T> {
    /// Each element's bin, or a number that is no bin's.
    bin: Expr<i32>,
    count: usize,
    edges: Expr<T>,
}

/// With edges that are computed in `E`, and then rounded.
fn evenly<T: Number, E: Number>(
    values: Expr<T>,
    range: [f64; 2],
    count: usize,
) -> Result<Binned<T>> {
    let ([low, high], index) =
        (range.map(E::nearest), Expr::index(values.stream()?, [count + 1], 0));
    let step =
        E::nearest(E::nearest(high.approximate() - low.approximate()).approximate() / count as f64);
    ensure!(
        step.approximate().is_finite(),
        "the range from {low:?} to {high:?} is too wide for {}",
        E::DTYPE
    );
    let edges =
        where_(index.clone().equal(count as i64), high, index.cast::<E>() * step + low).cast::<T>();

    let rounding = if T::DTYPE == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let (largest, bins_per_unit) =
        (range[0].abs().max(range[1].abs()), count as f64 / (range[1] - range[0]));
    let margin = 2.0 * rounding * (largest * bins_per_unit + count as f64);
    if size_of::<T>() < size_of::<f32>() || margin >= 0.25 || largest.max(bins_per_unit) >= 1e30 {
        let edges = edges.eval()?;
        return Ok(Binned { bin: search(values, &edges), count, edges: edges.expr() });
    }
    let guess = [range[0], bins_per_unit, margin].map(|value| Expr::of(T::nearest(value)).term);
    let exact = [low, step, high].map(|value| Expr::of(value).term);
    let terms = [values.term, Expr::of(count as i32).term].into_iter().chain(guess).chain(exact);
    let bin =
        Expr::new(Term::apply("histogram", Callee::Builtin("search::even_bin"), DType::I32, terms));
    Ok(Binned { bin, count, edges })
}

fn search<T: Element>(values: Expr<T>, edges: &Array<T>) -> Expr<i32> {
    Expr::new(Term::call("search::bin", DType::I32, [values.term, edges.table()]))
}

/// The ends of a range, which is given a width if it has none.
fn widened(range: RangeInclusive<f64>) -> Result<[f64; 2]> {
    let (low, high) = range.into_inner();
    ensure!((high - low).is_finite(), "the range from {low} to {high} is not finite");
    ensure!(low <= high, "the range from {low} to {high} is empty");
    Ok(if low == high { [low - 0.5, high + 0.5] } else { [low, high] })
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

    fn count_in_grid(
        &self,
        y: Expr<T>,
        [rows, columns]: [Bins; 2],
    ) -> Result<(Array<i64>, [Edges<T>; 2])> {
        let (own, other) = (self.shape()?, y.shape()?);
        ensure!(own == other, "the coordinates have shapes {own:?} and {other:?}");
        let (rows, columns) = (rows.assign(self)?, columns.assign(&y)?);
        let (column, width) = (columns.bin.cast::<u32>().cast::<i64>(), columns.count as i64);
        let cell = where_(column.clone().less(width), rows.bin.cast::<i64>() * width + column, -1);
        let counts =
            cell.count(rows.count * columns.count)?.reshape([rows.count, columns.count])?;
        Ok((counts, [rows.edges.eval()?, columns.edges.eval()?]))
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
        let counted = bins.into().assign(self).and_then(|Binned { bin, count, edges }| Ok((bin.count(count)?, edges.eval()?)));
        counted.map_err(|error| error.during("histogram"))
    }

    /// [`histogram`](Self::histogram), with the sum of the elements' `weights` for each bin.
    ///
    /// # Errors
    /// If the weights do not fit, or as for [`histogram`](Self::histogram).
    pub fn histogram_weighted<W: Number>(&self, bins: impl Into<Bins>, weights: impl Operand<W>) -> Result<(Array<W>, Edges<T>)> where T: Real {
        let weighed = bins.into().assign(self).and_then(|Binned { bin, count, edges }| Ok((bin.weigh(Expr::of(weights), count)?, edges.eval()?)));
        weighed.map_err(|error| error.during("histogram"))
    }

    /// How many of the points `(self, y)` are in each cell of a grid, and the edges along each axis.
    ///
    /// # Errors
    /// If the shapes differ, or as for [`histogram`](Self::histogram).
    pub fn histogram2d(&self, y: impl Operand<T>, bins: [impl Into<Bins>; 2]) -> Result<(Array<i64>, [Edges<T>; 2])> where T: Real {
        let counted = self.count_in_grid(Expr::of(y), bins.map(Into::into));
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
    ///
    /// # Errors
    /// If the weights do not fit, or as for [`bincount`](Self::bincount).
    pub fn bincount_weighted<W: Number>(&self, min_length: usize, weights: impl Operand<W>) -> Result<Array<W>> where T: Integer {
        self.counters(min_length).and_then(|bins| self.clone().weigh(Expr::of(weights), bins)).map_err(|error| error.during("bincount"))
    }
}
