//! Rank filters and grey morphology. NaN counts as greater than every number.

use cuda_safe::Result;

use super::footprint::Neighbourhood;
use super::operation::Operation;
use super::stencil::{Pass, run_in_turn, with_kernels_of};
use super::table::{Table, sum_type};
use super::{Filter, Footprint, filtered};
use crate::extend::{ensure, host};
use crate::{Array, Int, Operand, Ordered, Real};

/// Above this many taps, a pass along each axis of a box is quicker than one pass over the whole
/// box.
const MAX_UNSEPARATED_TAPS: usize = 27;

impl Neighbourhood {
    /// The passes that find the greatest or the least element of each window, for an image like
    /// `image`.
    fn passes<T: Ordered>(&self, image: &Array<T>, greatest: bool) -> Result<Vec<Pass<'_>>> {
        let members = self.members.as_deref();
        if let Some(heights) = &self.heights {
            let height = |(tap, &height): (usize, &f64)| match members {
                Some(members) if !members[tap] => f64::NAN,
                _ if greatest => height,
                _ => -height,
            };
            host::check_room::<f64>(heights.len())?;
            let heights: Vec<_> = heights.iter().enumerate().map(height).collect();
            let heights = Table::of_floats(image.stream(), &heights, sum_type(T::DTYPE))?;
            let operation = Operation::Relief { heights, greatest };
            return Ok(vec![Pass { operation, window: self.window.clone() }]);
        }
        let pass = |window| Pass { operation: Operation::Extremum { members, greatest }, window };
        if members.is_some() || self.window.taps().is_ok_and(|taps| taps <= MAX_UNSEPARATED_TAPS) {
            Ok(vec![pass(self.window.clone())])
        } else {
            Ok(self.window.separated().map(pass).collect())
        }
    }

    pub(super) fn extremum<T: Ordered>(
        &self,
        image: &Array<T>,
        greatest: bool,
    ) -> Result<Array<T>> {
        run_in_turn(image, &self.passes(image, greatest)?)
    }

    pub(super) fn erode<T: Ordered>(&self, image: &Array<T>) -> Result<Array<T>> {
        self.extremum(image, false)
    }

    pub(super) fn dilate<T: Ordered>(&self, image: &Array<T>) -> Result<Array<T>> {
        self.flipped()?.extremum(image, true)
    }

    /// Gives `work` the passes of the erosion and of the dilation, whose kernels compile side by
    /// side.
    fn both_ways<T: Ordered>(
        &self,
        image: &Array<T>,
        work: impl FnOnce(&[Pass<'_>], &[Pass<'_>]) -> Result<Array<T>>,
    ) -> Result<Array<T>> {
        let flipped = self.flipped()?;
        let (erosion, dilation) = (self.passes(image, false)?, flipped.passes(image, true)?);
        with_kernels_of(image, erosion.iter().chain(&dilation), || work(&erosion, &dilation))
    }

    fn open<T: Ordered>(&self, image: &Array<T>) -> Result<Array<T>> {
        self.both_ways(image, |erode, dilate| run_in_turn(&run_in_turn(image, erode)?, dilate))
    }

    fn close<T: Ordered>(&self, image: &Array<T>) -> Result<Array<T>> {
        self.both_ways(image, |erode, dilate| run_in_turn(&run_in_turn(image, dilate)?, erode))
    }

    fn flat(&self) -> Result<&Self> {
        ensure!(self.heights.is_none(), "the footprint has heights, which are for grey morphology");
        Ok(self)
    }

    /// A rank filter. `rank_among` gets the number of members, and must return a rank below it.
    fn select<T: Ordered>(
        &self,
        image: &Array<T>,
        rank_among: impl FnOnce(usize) -> Result<usize>,
    ) -> Result<Array<T>> {
        let members = self.flat()?.members.as_deref();
        let count = match members {
            Some(members) => members.iter().filter(|&&is_member| is_member).count(),
            None => self.window.taps()?,
        };
        match rank_among(count)? {
            rank if rank == 0 || rank == count - 1 => self.extremum(image, rank > 0),
            rank => {
                Pass { operation: Operation::Rank { members, rank }, window: self.window.clone() }
                    .run(image)
            }
        }
    }
}

/// A line for each function: its docs, the types that have it, what it takes before the footprint,
/// and its result from the image and the neighbourhood.
macro_rules! footprint_filters {
    ($($(#[$doc:meta])+ $class:ident: $name:ident($($argument:ident: $type:ty)?) =
       |$image:ident, $around:ident| $result:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name<T: $class>(
            input: impl Operand<T>,
            $($argument: $type,)?
            footprint: impl Into<Footprint>,
            options: impl Into<Filter>,
        ) -> Result<Array<T>> {
            filtered(stringify!($name), input, |$image| {
                let $around = footprint.into().place($image.ndim(), &options.into())?;
                $result
            })
        }
    )+};
}

footprint_filters! {
    /// The least element under the footprint.
    Ordered: minimum_filter() = |image, around| around.flat()?.extremum(image, false);
    /// The greatest element under the footprint.
    Ordered: maximum_filter() = |image, around| around.flat()?.extremum(image, true);
    /// The median of the elements under the footprint. For an even count, it is the greater of the
    /// middle two.
    Ordered: median_filter() = |image, around| around.select(image, |count| Ok(count / 2));
    /// The element of `rank` under the footprint: 0 is the least, and -1 the greatest.
    Ordered: rank_filter(rank: isize) = |image, around| around.select(image, |count| {
        let count = count as isize;
        ensure!((-count..count).contains(&rank), "the rank {rank} is not among {count} elements");
        Ok(rank.rem_euclid(count) as usize)
    });
    /// The element at `percentile` under the footprint. A negative one counts down from 100.
    Ordered: percentile_filter(percentile: f64) = |image, around| around.select(image, |count| {
        ensure!((-100.0..=100.0).contains(&percentile),
            "the percentile {percentile:?} is not -100 to 100");
        let percentile = if percentile < 0.0 { percentile + 100.0 } else { percentile };
        Ok(((count as f64 * percentile / 100.0) as usize).min(count - 1))
    });

    /// The minimum over the footprint of each element minus the footprint's height there.
    Ordered: grey_erosion() = |image, around| around.erode(image);
    /// The maximum over the reflected footprint of each element plus the footprint's height there.
    Ordered: grey_dilation() = |image, around| around.dilate(image);
    /// The dilation of the erosion, which removes bright details.
    Ordered: grey_opening() = |image, around| around.open(image);
    /// The erosion of the dilation, which removes dark details.
    Ordered: grey_closing() = |image, around| around.close(image);
    /// The image minus its opening: the bright details.
    Real: white_tophat() = |image, around| (image - around.open(image)?).eval();
    /// The closing minus the image: the dark details.
    Real: black_tophat() = |image, around| (around.close(image)? - image).eval();
    /// The dilation minus the erosion.
    Real: morphological_gradient() = |image, around| around.both_ways(image, |erode, dilate| {
        (run_in_turn(image, dilate)? - run_in_turn(image, erode)?).eval()
    });
    /// The dilation plus the erosion, minus twice the image.
    Real: morphological_laplace() = |image, around| around.both_ways(image, |erode, dilate| {
        ((run_in_turn(image, dilate)? - image) + (run_in_turn(image, erode)? - image)).eval()
    });
}

/// [`minimum_filter`] along one axis.
pub fn minimum_filter1d<T: Ordered>(
    input: impl Operand<T>,
    size: usize,
    axis: impl Int,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    minimum_filter(input, size, options.into().only(axis)?)
}

/// [`maximum_filter`] along one axis.
pub fn maximum_filter1d<T: Ordered>(
    input: impl Operand<T>,
    size: usize,
    axis: impl Int,
    options: impl Into<Filter>,
) -> Result<Array<T>> {
    maximum_filter(input, size, options.into().only(axis)?)
}
