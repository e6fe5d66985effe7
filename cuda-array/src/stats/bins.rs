//! The bins of a histogram: where their edges lie, and which one each element is in.

use std::ops::RangeInclusive;

use cuda_safe::Result;

use crate::error::ensure;
use crate::graph::Term;
use crate::sort::SEARCH;
use crate::{Array, DType, Element, Expr, Number, Real, assign_all, where_};

/// The most bins along one axis of a histogram.
const MAX_BINS: usize = 1 << 30;

/// The bins of a histogram. Each bin includes its lower edge, and the last includes its upper edge
/// too. A number converts into that many equal bins, from the least element to the greatest. There
/// must be 1 to 2³⁰ bins.
///
/// ```
/// # use cuda_array::{Array, Bins};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// let (counts, edges) = x.histogram(Bins::even(2, 0.0..=4.0))?;
/// assert_eq!((counts.to_vec()?, edges.to_vec()?), (vec![1, 2], vec![0.0, 2.0, 4.0]));
/// # Ok::<(), cuda_array::Error>(())
/// ```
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
    /// `count` equal bins over `range`. With a given range, counting does not wait for the GPU.
    pub fn even(count: usize, range: RangeInclusive<f64>) -> Self {
        Self(Spacing::Even(count, Some(range)))
    }

    /// The bins between `edges`, which must not decrease.
    pub fn edges(edges: impl Into<Vec<f64>>) -> Self {
        Self(Spacing::Edges(edges.into()))
    }

    pub(super) fn assign<T: Real>(self, elements: &Expr<T>) -> Result<Binned<T::Mean>> {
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
            Spacing::Even(_, None) => {
                let range = widened(elements.range()?)?;
                // NumPy computes these edges in the elements' own precision. Do the same, provided
                // that `f32` has the range for the width and the step, and the bits to number the
                // edges.
                let (width, limit) = (range[1] - range[0], f64::from(f32::MAX));
                let step = width / count as f64;
                let fits = width < limit && step >= f32::MIN_POSITIVE.into() && count <= 1 << 20;
                match T::DTYPE == DType::F32 && fits {
                    true => evenly::<_, f32>(values, range, count),
                    false => evenly::<_, f64>(values, range, count),
                }
            }
        }
    }
}

pub(super) struct Binned<T> {
    /// Each element's bin, or an index out of range if it is in none.
    pub(super) bin: Expr<i32>,
    pub(super) count: usize,
    pub(super) edges: Expr<T>,
}

/// Assigns `values` to equal bins, whose edges are computed in `E` and then rounded to `T`.
fn evenly<T: Number, E: Number>(
    values: Expr<T>,
    range: [f64; 2],
    count: usize,
) -> Result<Binned<T>> {
    let index = Expr::index(values.stream()?, [count + 1], 0);
    // Choose a unit in which the width does not overflow, and the step is not subnormal.
    let unit = match range[1] - range[0] {
        f64::INFINITY => 2.0,
        width if width > 0.0 && width / (count as f64) < f64::MIN_POSITIVE => 2f64.powi(-200),
        _ => 1.0,
    };
    let [low, high] = range.map(|end| E::nearest(end / unit));
    let step =
        E::nearest(E::nearest(high.approximate() - low.approximate()).approximate() / count as f64);
    let edges = where_(index.clone().equal(count as i64), high, index.cast::<E>() * step + low);
    let edges = (edges * E::nearest(unit)).cast::<T>();

    let rounding = if T::DTYPE == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let (largest, bins_per_unit) =
        (range[0].abs().max(range[1].abs()), count as f64 / (range[1] - range[0]));
    let margin = 2.0 * rounding * (largest * bins_per_unit + count as f64);
    if size_of::<T>() < size_of::<f32>() || margin >= 0.25 || largest.max(bins_per_unit) >= 1e30 {
        let edges = edges.eval()?;
        // An edge that overflows `T` becomes infinite, but infinite values must still be in no bin.
        let values = where_(values.clone().isfinite(), values, T::nearest(f64::NAN));
        return Ok(Binned { bin: search(values, &edges), count, edges: edges.expr() });
    }
    let guess = [range[0], bins_per_unit, margin].map(|value| Expr::of(T::nearest(value)).term);
    let exact = [low, step, high].map(|value| Expr::of(value).term);
    let terms = [values.term, Expr::of(count as i32).term].into_iter().chain(guess).chain(exact);
    let bin = Expr::new(Term::call(SEARCH.callee("search::even_bin"), DType::I32, terms));
    Ok(Binned { bin, count, edges })
}

fn search<T: Element>(values: Expr<T>, edges: &Array<T>) -> Expr<i32> {
    Expr::new(Term::call(SEARCH.callee("search::bin"), DType::I32, [values.term, edges.table()]))
}

/// The ends of a range. If they are equal, each is moved out by 0.5.
fn widened(range: RangeInclusive<f64>) -> Result<[f64; 2]> {
    let (low, high) = range.into_inner();
    ensure!(low.is_finite() && high.is_finite(), "the range from {low} to {high} is not finite");
    ensure!(low <= high, "the range from {low} to {high} is empty");
    Ok(if low == high { [low - 0.5, high + 0.5] } else { [low, high] })
}

impl<T: Real> Expr<T> {
    /// The range from the least element to the greatest. This waits for the GPU.
    pub(super) fn range(&self) -> Result<RangeInclusive<f64>> {
        if self.shape()?.contains(&0) {
            return Ok(0.0..=1.0);
        }
        // Both ends go into one array, so that they need only one download.
        let ends = Array::<T>::zeros(self.stream()?, [2])?;
        let (low, high) = (ends.slice_axis(0, 0)?, ends.slice_axis(0, 1)?);
        assign_all(((&low, self.min(..)), (&high, self.max(..))))?;
        let ends = ends.to_vec()?;
        Ok(ends[0].approximate()..=ends[1].approximate())
    }
}
