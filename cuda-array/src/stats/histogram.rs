//! Counting elements in bins.

use cuda_safe::{Graph, Result};

use super::bins::{Binned, Bins};
use crate::error::ensure;
use crate::expr::methods;
use crate::graph::{Sink, Term};
use crate::{
    Array, Bounds, Complex, Element, Expr, Inexact, Integer, Operand, Real, bf16, eval_all, f16,
    where_,
};

/// `ROOM` in `count.cuh`.
const FEW_BINS: usize = 8192;

type Edges<T> = Array<<T as Element>::Mean>;

/// A type that a weighted count can add up: any element type.
pub trait Weight: Element {
    /// The type of the sums: `f64`, or `Complex<f64>` for complex weights.
    type Total: Inexact;
}

macro_rules! weights {
    ($total:ty: $($type:ty),+) => {$(
        impl Weight for $type {
            type Total = $total;
        }
    )+};
}

weights!(f64: bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64);
weights!(Complex<f64>: Complex<f32>, Complex<f64>);

impl<T: Real> Expr<T> {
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
        self.count_into(counts)
    }

    /// [`count`](Self::count), with the new, contiguous zeros to count in.
    fn count_into(self, counts: Array<i64>) -> Result<Array<i64>> {
        let bins = counts.len();
        if bins > 0 && !self.shape()?.contains(&0) {
            self.into_sink(Sink::Count { few_bins: bins <= FEW_BINS }, None, &[counts.parts().1])?;
        }
        Ok(counts)
    }

    /// For each value in `0..bins`, the sum of the weights of the elements that equal it. Other
    /// elements count as the nearest such value.
    fn weigh<W: Weight>(self, weights: Expr<W>, bins: usize) -> Result<Array<W::Total>> {
        let (own, other) = (self.shape()?, weights.shape()?);
        ensure!(own == other, "the weights have shape {other:?}, not {own:?}");
        let sums = Array::zeros(self.stream()?, [bins])?;
        sums.flat(self.cast::<i64>()).bounds(Bounds::Clip).add(weights.cast::<W::Total>())?;
        Ok(sums)
    }

    /// How many counters the elements need. This waits for the GPU, unless `at_least` is known to
    /// be enough.
    fn counters(&self, at_least: usize) -> Result<usize> {
        let input = self.term.parts()?.0.as_integers();
        let counted = 0..=i64::try_from(at_least).unwrap_or(i64::MAX) - 1;
        let is_enough = Graph::current_capture().is_none()
            && input.is_some_and(|input| input.is_within(&counted));
        if is_enough || self.shape()?.contains(&0) {
            return Ok(at_least);
        }
        let (low, high) = self.range()?.into_inner();
        ensure!(low >= 0.0, "{low} is negative");
        // The range comes as `f64`, which may have rounded an integer from 2⁵³ up.
        if let Some(input) = input.filter(|_| high < 2f64.powi(53)) {
            input.note_interval(low as i64..=high as i64);
        }
        Ok((high as usize).saturating_add(1).max(at_least))
    }
}

methods! {
    /// How many elements are in each bin, and the bins' edges. NaN and elements outside all bins
    /// are left out.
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
        let counted = bins.into().assign(self).and_then(|Binned { bin, count, edges }| {
            // The launch that computes the edges also clears the counts.
            let zeros = Expr::new(Term::indices(bin.stream()?, &[count + 1], &[0]));
            let (edges, zeros) = eval_all((edges, zeros))?;
            Ok((bin.count_into(zeros.slice_axis(0, ..count)?)?, edges))
        });
        counted.map_err(|error| error.during("histogram"))
    }

    /// [`histogram`](Self::histogram), with the sum of the elements' `weights` for each bin, in
    /// 64-bit floats.
    ///
    /// # Errors
    /// If the weights do not fit, or as for [`histogram`](Self::histogram).
    pub fn histogram_weighted<W: Weight>(&self, bins: impl Into<Bins>, weights: impl Operand<W>) -> Result<(Array<W::Total>, Edges<T>)> where T: Real {
        let weighed = bins.into().assign(self).and_then(|Binned { bin, count, edges }| {
            // Elements that are in no bin go to an extra bin at either end.
            let sums = (bin.cast::<i64>() + 1).weigh(Expr::of(weights), count + 2)?;
            Ok((sums.slice_axis(0, 1..=count)?, edges.eval()?))
        });
        weighed.map_err(|error| error.during("histogram"))
    }

    /// How many of the points `(self, y)` are in each cell of a grid, and the edges along each
    /// axis.
    ///
    /// # Errors
    /// If the shapes differ, or as for [`histogram`](Self::histogram).
    pub fn histogram2d(&self, y: impl Operand<T>, bins: [impl Into<Bins>; 2]) -> Result<(Array<i64>, [Edges<T>; 2])> where T: Real {
        let counted = self.count_in_grid(Expr::of(y), bins.map(Into::into));
        counted.map_err(|error| error.during("histogram2d"))
    }

    /// How often each number from 0 to the greatest element occurs, in a vector of at least
    /// `min_length` counts. This waits for the GPU to find the greatest element, unless an earlier
    /// call has found that all are below `min_length`.
    ///
    /// ```
    /// # use cuda_array::Array;
    /// # let gpu = cuda_array::Stream::on_device(0)?;
    /// assert_eq!(Array::from_slice(&gpu, [3], &[2, 0, 2])?.bincount(4)?.to_vec()?, [1, 0, 2, 0]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an element is negative, or as for [`eval`](Self::eval).
    pub fn bincount(&self, min_length: usize) -> Result<Array<i64>> where T: Integer {
        self.counters(min_length).and_then(|bins| self.clone().count(bins)).map_err(|error| error.during("bincount"))
    }

    /// [`bincount`](Self::bincount), with the sum of the elements' `weights` for each number, in
    /// 64-bit floats.
    ///
    /// # Errors
    /// If the weights do not fit, or as for [`bincount`](Self::bincount).
    pub fn bincount_weighted<W: Weight>(&self, min_length: usize, weights: impl Operand<W>) -> Result<Array<W::Total>> where T: Integer {
        self.counters(min_length).and_then(|bins| self.clone().weigh(Expr::of(weights), bins)).map_err(|error| error.during("bincount"))
    }
}
