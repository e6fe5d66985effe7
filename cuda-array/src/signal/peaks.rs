//! The local maxima of a vector, and their measures.

#![allow(unsafe_code)]

use std::ops::{Bound, RangeBounds};

use cuda_safe::Result;

use super::peak_distance::thinned;
use super::setters;
use crate::extend::{Header, Table, ensure, header, look_up, named};
use crate::{Array, Expr, Function, Operand, Real, eval_all};

pub(super) static PEAKS: Header = header!("peaks.cuh" in "kernels");

macro_rules! functions {
    ($($constant:ident $name:literal)+) => {$(
        // SAFETY: each function checks its indices against the signal's length, and each step of a
        // walk moves towards an end of the signal. The functions are called only with directions of
        // 1 or -1, and with `highs` and `lows` of equal length.
        static $constant: Function = unsafe { Function::from_header(&PEAKS, concat!("cuda_array::signal::", $name)) };
    )+};
}
functions!(STARTS_PEAK "starts_peak" PLATEAU_EDGE "plateau_edge" BASE_OF "base_of" CROSSING "crossing");

/// The least and the most that a measure may be.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Limits(f64, f64);

impl Limits {
    fn of(range: impl RangeBounds<f64>) -> Option<Self> {
        let limit = |bound: Bound<&f64>, inwards: fn(f64) -> f64, none: f64| match bound {
            Bound::Included(&limit) => limit,
            Bound::Excluded(&limit) => inwards(limit),
            Bound::Unbounded => none,
        };
        let least = limit(range.start_bound(), f64::next_up, f64::NEG_INFINITY);
        Some(Self(least, limit(range.end_bound(), f64::next_down, f64::INFINITY)))
    }

    fn hold(self, measure: impl Operand<f64>) -> Expr<bool> {
        let measure = Expr::of(measure);
        measure.clone().greater_equal(self.0) & measure.less_equal(self.1)
    }
}

/// The conditions that [`find_peaks`] puts on a peak, listed in the order in which they are
/// applied. A range of `..` accepts every peak, but still has the measure computed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct PeakOptions {
    plateau_size: Option<Limits>,
    height: Option<Limits>,
    threshold: Option<Limits>,
    distance: Option<usize>,
    prominence: Option<Limits>,
    width: Option<Limits>,
    wlen: Option<usize>,
    rel_height: Option<f64>,
}

impl PeakOptions {
    setters! {
        /// How many equal samples the peak's top has.
        plateau_size(range: impl RangeBounds<f64>) = Limits::of(range);
        /// The peak's value.
        height(range: impl RangeBounds<f64>) = Limits::of(range);
        /// How far the peak is above each of its two neighbouring samples.
        threshold(range: impl RangeBounds<f64>) = Limits::of(range);
        /// The least distance in samples to a higher peak that is kept. Of equal peaks, the later
        /// is kept.
        distance(samples: usize) = Some(samples);
        /// How far the peak is above the higher of its two bases.
        prominence(range: impl RangeBounds<f64>) = Limits::of(range);
        /// The peak's width in samples.
        width(range: impl RangeBounds<f64>) = Limits::of(range);
        /// The length of the window around the peak in which its bases are sought: by default the
        /// whole signal.
        wlen(samples: usize) = Some(samples);
        /// How far below the peak's top its width is measured, as a fraction of its prominence: 0.5
        /// by default.
        rel_height(share: f64) = Some(share);
    }
}

/// What [`find_peaks`] finds. Each array has an element for each peak, and each pair is left and
/// right.
#[derive(Debug)]
#[non_exhaustive]
pub struct Peaks {
    /// The peaks' indices, in ascending order. A flat top counts at its middle, rounded down.
    pub indices: Array<i64>,
    /// With the option `plateau_size`: the first and the last sample of each top.
    pub edges: Option<[Array<i64>; 2]>,
    /// With the option `height`: each peak's value.
    #[doc(alias = "peak_heights")]
    pub heights: Option<Array<f64>>,
    /// With the option `threshold`: how far each peak is above its two neighbouring samples.
    pub thresholds: Option<[Array<f64>; 2]>,
    /// With the option `prominence` or `width`: the prominences and the bases.
    pub prominences: Option<Prominences>,
    /// With the option `width`: the widths, and where they are measured.
    pub widths: Option<Widths>,
}

/// How far peaks stand out.
#[derive(Debug)]
#[non_exhaustive]
#[doc(alias = "peak_prominences")]
pub struct Prominences {
    /// The height above the higher base.
    pub values: Array<f64>,
    /// On each side, the lowest sample before the signal rises above the peak or ends.
    pub bases: [Array<i64>; 2],
}

/// How wide peaks are.
#[derive(Debug)]
#[non_exhaustive]
#[doc(alias = "peak_widths")]
pub struct Widths {
    /// The distance between the crossings.
    pub values: Array<f64>,
    /// The height at which the width is measured.
    pub heights: Array<f64>,
    /// Where the signal crosses that height, between samples.
    #[doc(alias = "left_ips", alias = "right_ips")]
    pub crossings: [Array<f64>; 2],
}

/// The greatest and the least sample of each whole block, which let a walk skip it.
struct Summary {
    highs: Table,
    lows: Table,
    block: i64,
}

impl Summary {
    /// Blocks have about `sqrt(len)` samples, so no walk takes more than a few times that many
    /// steps.
    fn of<T: Real>(x: &Array<T>) -> Result<Self> {
        let block = x.len().isqrt().next_power_of_two();
        let blocks =
            x.slice_axis(0, ..x.len() / block * block)?.reshape([x.len() / block, block])?;
        let (highs, lows) = eval_all((blocks.max(1), blocks.min(1)))?;
        Ok(Self { highs: Table::new(highs), lows: Table::new(lows), block: block as i64 })
    }
}

/// The measures of any peaks of one signal.
struct Measures<'a, T: Real> {
    x: &'a Array<T>,
    options: PeakOptions,
}

impl<T: Real> Measures<'_, T> {
    fn at(&self, indices: impl Operand<i64>) -> Expr<f64> {
        look_up(self.x, indices).cast()
    }

    fn edge(&self, peaks: &Array<i64>, direction: i64) -> Expr<i64> {
        PLATEAU_EDGE.call(&[peaks, &direction, &Table::new(self.x)])
    }

    fn thresholds(&self, peaks: &Array<i64>) -> [Expr<f64>; 2] {
        [-1i64, 1].map(|direction| self.at(peaks) - self.at(peaks + direction))
    }

    fn prominences(
        &self,
        peaks: &Array<i64>,
        Summary { highs, lows, block }: &Summary,
    ) -> Result<Prominences> {
        let reach = self.x.len().min(self.options.wlen.unwrap_or(usize::MAX) / 2) as i64;
        let base = |direction: i64| {
            BASE_OF
                .call(&[peaks, &direction, &reach, &Table::new(self.x), highs, lows, block])
                .eval()
        };
        let bases: [Array<i64>; 2] = [base(-1)?, base(1)?];
        Ok(Prominences {
            values: (self.at(peaks) - self.at(&bases[0]).maximum(self.at(&bases[1]))).eval()?,
            bases,
        })
    }

    fn widths(
        &self,
        peaks: &Array<i64>,
        of: &Prominences,
        Summary { lows, block, .. }: &Summary,
    ) -> Result<Widths> {
        let heights =
            (self.at(peaks) - &of.values * self.options.rel_height.unwrap_or(0.5)).eval()?;
        let crossing = |base: &Array<i64>| {
            CROSSING.call(&[peaks, base, &heights, &Table::new(self.x), lows, block]).eval()
        };
        let crossings: [Array<f64>; 2] = [crossing(&of.bases[0])?, crossing(&of.bases[1])?];
        Ok(Widths { values: (&crossings[1] - &crossings[0]).eval()?, heights, crossings })
    }

    /// The peaks that meet the conditions up to `distance`, which need no long walks.
    fn candidates(&self) -> Result<Array<i64>> {
        let (x, options) = (self.x, self.options);
        let Limits(least, most) =
            options.height.unwrap_or(Limits(f64::NEG_INFINITY, f64::INFINITY));
        let index = Expr::index(x.stream(), [x.len()], 0);
        let mut starts =
            STARTS_PEAK.call::<bool>(&[&index, &Table::new(x), &least, &most]).flatnonzero()?;
        if let Some(limits) = options.plateau_size {
            starts =
                starts.extract(limits.hold((self.edge(&starts, 1) - &starts + 1).cast::<f64>()))?;
        }
        let mut peaks = ((self.edge(&starts, 1) + &starts) >> 1).eval()?;
        if let Some(limits) = options.threshold {
            let [left, right] = self.thresholds(&peaks);
            peaks = peaks.extract(limits.hold(left) & limits.hold(right))?;
        }
        match options.distance {
            // Two peaks are never adjacent, so a distance below 3 removes none.
            Some(distance @ 3..) => thinned(x, peaks, distance.min(x.len()) as i64),
            _ => Ok(peaks),
        }
    }
}

/// The samples of a vector that are higher than both their neighbours, or are the middle of such a
/// plateau, and that meet the conditions of `options`. It waits for the GPU.
///
/// ```
/// use cuda_array::signal::{PeakOptions, find_peaks};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = cuda_array::Array::from_slice(&gpu, [8], &[0.0f32, 1.0, 0.0, 3.0, 3.0, 3.0, 2.0, 5.0])?;
/// assert_eq!(find_peaks(&x, PeakOptions::default())?.indices.to_vec()?, [1, 4]);
/// assert_eq!(find_peaks(&x, PeakOptions::default().height(2.0..))?.indices.to_vec()?, [4]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
pub fn find_peaks<T: Real>(x: impl Operand<T>, options: PeakOptions) -> Result<Peaks> {
    named("find_peaks", || {
        let PeakOptions {
            plateau_size,
            height,
            threshold,
            distance,
            prominence,
            width,
            wlen,
            rel_height,
        } = options;
        let x = Expr::of(x).into_array()?;
        ensure!(x.ndim() == 1, "shape {:?} is not that of a vector", x.shape());
        ensure!(distance != Some(0), "the distance is 0, and not at least 1");
        ensure!(wlen.is_none_or(|wlen| wlen > 1), "wlen is not at least 2");
        ensure!(rel_height.is_none_or(|share| share >= 0.0), "rel_height is not at least 0");
        for limits in [plateau_size, height, threshold, prominence, width].into_iter().flatten() {
            ensure!(!limits.0.is_nan() && !limits.1.is_nan(), "a limit of a range is NaN");
        }

        let measures = Measures { x: &x, options };
        let (mut indices, mut prominences, mut widths) = (measures.candidates()?, None, None);
        if prominence.or(width).is_some() {
            let summary = Summary::of(&x)?;
            let mut found = measures.prominences(&indices, &summary)?;
            if let Some(limits) = prominence {
                indices = indices.extract(limits.hold(&found.values))?;
                found = measures.prominences(&indices, &summary)?;
            }
            if let Some(limits) = width {
                indices = indices
                    .extract(limits.hold(measures.widths(&indices, &found, &summary)?.values))?;
                found = measures.prominences(&indices, &summary)?;
                widths = Some(measures.widths(&indices, &found, &summary)?);
            }
            prominences = Some(found);
        }
        fn both<U: Real>([left, right]: [Expr<U>; 2]) -> Result<[Array<U>; 2]> {
            Ok([left.eval()?, right.eval()?])
        }
        Ok(Peaks {
            edges: plateau_size
                .map(|_| both([-1, 1].map(|side| measures.edge(&indices, side))))
                .transpose()?,
            heights: height.map(|_| measures.at(&indices).eval()).transpose()?,
            thresholds: threshold.map(|_| both(measures.thresholds(&indices))).transpose()?,
            indices,
            prominences,
            widths,
        })
    })
}
