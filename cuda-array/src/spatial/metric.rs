//! The metrics, and what each does to the points before the kernel compares them.

use cuda_safe::Result;

use super::kernel::{Formula, distances};
use crate::extend::scaling::{centred, largest_size};
use crate::extend::{check_same_context, ensure};
use crate::linalg::norm;
use crate::{Array, DType, Element, Expr, Float, Keep, Ordered, where_};

/// How the distance between the points `u` and `v` is measured.
///
/// ```
/// # use cuda_array::{Array, spatial::{self, Metric}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let points = Array::from_slice(&gpu, [2, 2], &[0.0f32, 0.0, 3.0, 4.0])?;
/// assert_eq!(spatial::pdist(&points, Metric::Euclidean)?.to_vec()?, [5.0]);
/// assert_eq!(spatial::pdist(&points, Metric::Cityblock)?.to_vec()?, [7.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Metric<'a> {
    /// `sqrt(Σ (u - v)²)`
    #[default]
    Euclidean,
    /// `Σ (u - v)²`
    Sqeuclidean,
    /// `Σ |u - v|`
    #[doc(alias = "manhattan")]
    Cityblock,
    /// `max |u - v|`, ignoring NaN.
    Chebyshev,
    /// `(Σ |u - v|^p)^(1/p)`, for a `p` above 0, which may be infinite.
    Minkowski(f64),
    /// 1 minus the cosine of the angle between the points. NaN if either is all zeros.
    Cosine,
    /// 1 minus the correlation of the points. NaN if either is constant.
    Correlation,
    /// The fraction of the columns in which the points differ.
    Hamming,
    /// Among the columns where either point is non-zero, the fraction where only one is. 0 if there
    /// are no such columns.
    Jaccard,
    /// `Σ |u - v| / (|u| + |v|)`, without the columns where both are 0.
    Canberra,
    /// `Σ |u - v| / Σ |u + v|`
    Braycurtis,
    /// `sqrt(Σ (u - v)² / V)`, with each column's variance `V`. `None` takes the sample variances
    /// of all the points.
    Seuclidean(Option<&'a Array<f64>>),
    /// `sqrt((u - v) VI (u - v)ᵀ)`, with the inverse covariance matrix `VI`. `None` inverts the
    /// sample covariance of all the points, which needs the feature `cusolver` and waits for the
    /// GPU.
    Mahalanobis(Option<&'a Array<f64>>),
}

/// Matrices with the same number of columns. Without a second, the first is compared with itself.
pub(super) struct Points<T>(pub(super) Expr<T>, pub(super) Option<Expr<T>>);

impl<T: Ordered> Points<T> {
    /// The distances between the points, after `prepare` has been applied to them.
    fn compare<W: Float, R: Element>(
        &self,
        formula: Formula<'_>,
        prepare: impl Fn(Expr<T>) -> Result<Array<W>>,
    ) -> Result<Array<R>> {
        let second = self.1.clone().map(&prepare).transpose()?;
        distances(formula, &prepare(self.0.clone())?, second.as_ref())
    }

    fn all(&self) -> Result<Array<f64>> {
        let first = self.0.clone().cast::<f64>().into_array()?;
        let Some(second) = self.1.clone() else { return Ok(first) };
        Array::concatenate((first, second.cast::<f64>()), 0)
    }

    /// The same points, with each column divided by a power of two near its standard deviation.
    /// That keeps the variances in range, and changes no distance whose variances are estimated
    /// from the points.
    fn in_own_units(&self) -> Result<Points<f64>> {
        let exponents = (-self.all()?.std(0).frexp().1).eval()?;
        let convert = |x: Expr<T>| x.cast::<f64>().ldexp(&exponents);
        Ok(Points(convert(self.0.clone()), self.1.clone().map(convert)))
    }

    fn standardised<R: Element>(&self, deviations: Expr<f64>) -> Result<Array<R>> {
        let weights = deviations.reciprocal().eval()?;
        self.compare(Formula::Seuclidean, |x| paired(&x.cast().into_array()?, &weights))
    }

    fn mahalanobis<R: Element>(&self, inverse: &Array<f64>) -> Result<Array<R>> {
        let inverse = inverse.to_contiguous()?;
        // Centre the points. Far from the origin, the differences of their products with `VI` would
        // cancel, and every distance would need the slow path.
        let first = self.0.clone().cast::<f64>();
        let centre = where_(first.clone().isfinite(), first, f64::NAN).nanmean(0).eval()?;
        self.compare(Formula::Mahalanobis(&inverse), |x| {
            let x = x.cast::<f64>().into_array()?;
            paired(&x, &((x.expand_dims(1)? - &centre) * &inverse).sum(2).eval()?)
        })
    }

    fn check_parameter(&self, name: &str, given: &Array<f64>, rank: usize) -> Result<Array<f64>> {
        let (shape, wanted) = (given.shape(), vec![self.0.shape()?[1]; rank]);
        ensure!(shape == wanted, "{name} has shape {shape:?}, not {wanted:?}");
        check_same_context(self.0.stream()?, given.stream())?;
        Ok(given.view())
    }

    /// The distances, computed in `W`. `largest` is the formula to use for the maximum norm.
    pub(super) fn distances<W: Float, R: Element>(
        &self,
        metric: Metric<'_>,
        largest: Formula<'_>,
    ) -> Result<Array<R>> {
        let plain = |formula| self.compare(formula, |x| x.cast::<W>().into_array());
        match metric {
            Metric::Euclidean | Metric::Minkowski(2.0) => plain(Formula::Euclidean),
            Metric::Sqeuclidean => plain(Formula::Sqeuclidean),
            Metric::Cityblock | Metric::Minkowski(1.0) => plain(Formula::Cityblock),
            Metric::Chebyshev | Metric::Minkowski(f64::INFINITY) => plain(largest),
            Metric::Minkowski(p) => {
                check_power(p)?;
                self.compare(Formula::Minkowski(p), |x| x.cast::<f64>().into_array())
            }
            Metric::Hamming => plain(Formula::Hamming),
            Metric::Jaccard => plain(Formula::Jaccard),
            Metric::Canberra => plain(Formula::Canberra),
            Metric::Braycurtis => plain(Formula::Braycurtis),
            Metric::Cosine => self.compare(Formula::Cosine, direction),
            Metric::Correlation => self.compare(Formula::Cosine, |x| direction(centred(x, 1).0)),
            Metric::Seuclidean(Some(given)) => {
                self.standardised(self.check_parameter("V", given, 1)?.sqrt())
            }
            Metric::Seuclidean(None) => {
                let points = self.in_own_units()?;
                points.standardised(points.all()?.std_ddof(0, 1))
            }
            Metric::Mahalanobis(Some(given)) => {
                self.mahalanobis(&self.check_parameter("VI", given, 2)?)
            }
            Metric::Mahalanobis(None) => {
                let points = self.in_own_units()?;
                points.mahalanobis(&inverse_covariance(&points.all()?)?)
            }
        }
    }
}

/// Each row as a unit vector.
fn direction<T: Element>(rows: Expr<T>) -> Result<Array<f64>> {
    let mut wide = rows.cast::<f64>();
    if T::DTYPE == DType::F64 {
        // The length itself may overflow, or be subnormal.
        wide = wide.clone().ldexp(-largest_size(wide, Keep(1)).frexp().1);
    }
    (&wide / norm(&wide, Keep(1))).eval()
}

pub(super) fn check_power(p: f64) -> Result<()> {
    ensure!(p > 0.0, "p is {p:?}, and not above 0");
    Ok(())
}

/// The two arrays, broadcast and stacked along a new last axis.
fn paired<T: Element>(first: &Array<T>, second: &Array<T>) -> Result<Array<T>> {
    let is_first = Expr::index(first.stream(), [2], 0).equal(0);
    where_(is_first, first.expand_dims(-1)?, second.expand_dims(-1)?).eval()
}

fn inverse_covariance(points: &Array<f64>) -> Result<Array<f64>> {
    let (count, columns) = (points.shape()[0], points.shape()[1]);
    ensure!(count > columns, "the covariance of {count} points in {columns} columns is singular");
    #[cfg(feature = "cusolver")]
    return crate::linalg::inv(points.t().cov()?.reshape([columns; 2])?);
    #[cfg(not(feature = "cusolver"))]
    Err(crate::extend::invalid!("without the feature `cusolver`, VI must be given"))
}
