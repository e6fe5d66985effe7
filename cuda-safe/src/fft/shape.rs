//! The sizes of a transform, and where its elements lie. Nothing here needs a GPU.

use crate::Result;
use crate::error::{ensure, error};
use crate::vendor::{Axis, extent, is_nested};

/// The sizes of a batch of transforms, and the layout of their elements. By default each transform
/// is in row-major order, and directly follows the previous one.
///
/// ```
/// // Each of the 100 columns of a row-major matrix of 64 rows.
/// let shape = cuda_safe::fft::Shape::new(&[64])?.batch(100);
/// let columns = shape.input_steps(&[100], 1)?.output_steps(&[100], 1)?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Shape {
    rank: usize,
    /// The lengths, padded at the front with ones if the rank is below 3.
    lens: [usize; 3],
    batch: usize,
    input: Option<Steps>,
    output: Option<Steps>,
    padded: bool,
}

/// The distance between transforms, and then the steps of three axes.
type Steps = [usize; 4];

impl Shape {
    /// One transform over one to three axes. For a real transform these are the signal's lengths.
    ///
    /// # Errors
    /// If there are no axes or more than three, or one is empty.
    #[inline]
    pub fn new(lens: &[usize]) -> Result<Self> {
        ensure!(
            (1..=3).contains(&lens.len()) && !lens.contains(&0),
            InvalidArgument,
            "a transform has one to three axes, none of them empty, not {lens:?}"
        );
        let mut all = [1; 3];
        all[3 - lens.len()..].copy_from_slice(lens);
        Ok(Self { rank: lens.len(), lens: all, batch: 1, input: None, output: None, padded: false })
    }

    /// Sets the number of transforms, which may be 0.
    #[inline]
    pub fn batch(self, count: usize) -> Self {
        Self { batch: count, ..self }
    }

    /// Sets the input's step along each axis, and the distance from each transform to the next.
    /// Both count input elements. Each step must be a multiple of the next axis's step, and large
    /// enough to span that whole axis. Transforms may overlap, as with a sliding window, unless the
    /// output is real.
    ///
    /// # Errors
    /// If the number of steps is not the number of axes. The other conditions are checked when a
    /// plan is made.
    #[doc(alias = "inembed", alias = "istride", alias = "idist")]
    pub fn input_steps(self, steps: &[usize], distance: usize) -> Result<Self> {
        Ok(Self { input: Some(self.steps(steps, distance)?), ..self })
    }

    /// As [`input_steps`](Self::input_steps), for the output, in which transforms may not overlap.
    ///
    /// # Errors
    /// As for `input_steps`.
    #[doc(alias = "onembed", alias = "ostride", alias = "odist")]
    pub fn output_steps(self, steps: &[usize], distance: usize) -> Result<Self> {
        Ok(Self { output: Some(self.steps(steps, distance)?), ..self })
    }

    /// Pads each row of a real signal to the size of a row of its spectrum, `2 * (n / 2 + 1)`
    /// numbers. A transform in place needs this.
    pub fn padded(self) -> Self {
        Self { padded: true, ..self }
    }

    fn steps(&self, steps: &[usize], distance: usize) -> Result<Steps> {
        let rank = self.rank;
        ensure!(steps.len() == rank, InvalidArgument, "{steps:?} are not the steps of {rank} axes");
        let mut all = [distance, 0, 0, 0];
        all[4 - rank..].copy_from_slice(steps);
        Ok(all)
    }

    /// The lengths, padded at the front with ones if the rank is below 3.
    pub(super) fn three_lens(&self) -> [usize; 3] {
        self.lens
    }

    pub(super) fn lens(&self) -> &[usize] {
        &self.lens[3 - self.rank..]
    }

    /// Checks the whole shape for a kind of transform.
    pub(super) fn resolve(&self, kind: Kind) -> Result<Geometry> {
        let side = |steps, is_real, what: &str| {
            self.side(steps, is_real, kind != Kind::Complex && !is_real).map_err(|why| {
                let (lens, batch) = (self.lens(), self.batch);
                error!(InvalidArgument, "the {what} of {batch} transforms of {lens:?} {why}")
            })
        };
        let input = side(self.input, kind == Kind::FromReal, "input")?;
        let output = side(self.output, kind == Kind::ToReal, "output")?;
        for (side, written) in [(&output, true), (&input, kind == Kind::ToReal)] {
            ensure!(
                !written || is_nested(side.axes),
                InvalidArgument,
                "transforms of {:?} that are {} apart overlap each other",
                self.lens(),
                side.axes[0].1
            );
        }
        Ok(Geometry { kind, input, output })
    }

    fn side(&self, steps: Option<Steps>, is_real: bool, is_half: bool) -> Result<Side, String> {
        const TOO_LARGE: &str = "is too large";
        let [a, b, n] = self.lens;
        let bins = n / 2 + 1;
        let lens = [self.batch, a, b, if is_half { bins } else { n }];
        let padded = is_real && self.padded;
        let mut default = [1usize; 4];
        for axis in (0..3).rev() {
            let len = if axis == 2 && padded { bins.saturating_mul(2) } else { lens[axis + 1] };
            default[axis] = default[axis + 1].checked_mul(len).ok_or(TOO_LARGE)?;
        }
        let (first, mut all) = (4 - self.rank, steps.unwrap_or(default));
        let clears = |axis: usize| {
            let (outer, inner) = (all[axis], all[axis + 1]);
            inner > 0 && outer.is_multiple_of(inner) && outer / inner >= lens[axis + 1]
        };
        if all[3] == 0 || !(first..3).all(clears) {
            return Err(format!(
                "has the steps {:?}, but each must be above 0, and a multiple of the next that \
                 clears that axis",
                &all[first..]
            ));
        }
        if self.batch <= 1 && steps.is_some() {
            all[0] = all[first].checked_mul(lens[first]).ok_or(TOO_LARGE)?;
        } else if all[0] == 0 {
            return Err("has a distance of 0".into());
        }
        all[1..first].fill(0);
        let axes = std::array::from_fn(|axis| (lens[axis], all[axis]));
        // cuFFT's sizes are signed, and it counts in bytes.
        let fits = |size: &usize| *size <= isize::MAX as usize / 16;
        let extent =
            extent(&axes).filter(|extent| fits(extent) && all.iter().chain(&lens).all(fits));
        let is_default = all[0] == default[0] && all[first..] == default[first..];
        Ok(Side { axes, extent: extent.ok_or(TOO_LARGE)?, is_packed: is_default && !padded })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Complex,
    FromReal,
    ToReal,
}

/// The layout of the input or of the output, counted in its own elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    /// The batch, and then three axes.
    pub(super) axes: [Axis; 4],
    pub(super) extent: usize,
    pub(super) is_packed: bool,
}

impl Side {
    /// The layout in cuFFT's terms: the lengths of the embedding array, the innermost stride, and
    /// the distance between transforms.
    pub(super) fn embedding(&self, rank: usize) -> (Vec<i64>, i64, i64) {
        let axes = &self.axes[4 - rank..];
        let inner = axes.windows(2).map(|pair| pair[0].1 / pair[1].1);
        let lens = std::iter::once(axes[0].0).chain(inner).map(|len| len as i64).collect();
        (lens, self.axes[3].1 as i64, self.axes[0].1 as i64)
    }

    #[inline]
    pub(super) fn check_fits(&self, what: &str, len: usize) -> Result<()> {
        let needed = self.extent;
        ensure!(needed <= len, InvalidArgument, "the {what} needs {needed} elements, not {len}");
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub(super) kind: Kind,
    pub(super) input: Side,
    pub(super) output: Side,
}

impl Geometry {
    /// Whether each row of the output starts where that row of the input does.
    pub(super) fn allows_in_place(&self) -> bool {
        let (real, complex) = match self.kind {
            Kind::Complex => return self.input.axes == self.output.axes,
            Kind::FromReal => (self.input.axes, self.output.axes),
            Kind::ToReal => (self.output.axes, self.input.axes),
        };
        let agree = |axis: usize| real[axis].0 <= 1 || real[axis].1 == 2 * complex[axis].1;
        (real[3].1, complex[3].1) == (1, 1) && (0..3).all(agree)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::vendor::positions;

    /// Every position that cuFFT's documented formula gives.
    fn addressed(side: &Side, rank: usize) -> Vec<usize> {
        let (embedding, step, distance) = side.embedding(rank);
        let mut inner = vec![0];
        for (&(len, _), &held) in side.axes[4 - rank..].iter().zip(&embedding) {
            assert!(held as usize >= len);
            inner =
                inner.iter().flat_map(|at| (0..len).map(move |i| at * held as usize + i)).collect();
        }
        let starts = (0..side.axes[0].0).map(|index| index * distance as usize);
        starts.flat_map(|start| inner.iter().map(move |at| start + at * step as usize)).collect()
    }

    #[test]
    fn cufft_is_told_of_the_very_elements_that_were_checked() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut strided = 0;
        for _ in 0..20_000 {
            let rank = random.usize(1..=3);
            let lens: Vec<_> = (0..rank).map(|_| random.usize(1..5)).collect();
            let mut shape = Shape::new(&lens).unwrap().batch(random.usize(0..4));
            let mut steps: Vec<_> = (0..rank).map(|_| random.usize(0..6)).collect();
            (0..rank - 1).rev().for_each(|axis| steps[axis] *= steps[axis + 1]);
            steps[0] += usize::from(random.u8(..8) == 0);
            shape = match random.u8(..4) {
                0 => shape.input_steps(&steps, random.usize(0..60)).unwrap(),
                1 => shape.output_steps(&steps, random.usize(0..60)).unwrap(),
                2 => shape.padded(),
                _ => shape,
            };
            let kind = [Kind::Complex, Kind::FromReal, Kind::ToReal][random.usize(..3)];
            let Ok(geometry) = shape.resolve(kind) else {
                assert!(shape.input.or(shape.output).is_some(), "{shape:?}");
                continue;
            };
            for (side, written) in [(geometry.input, kind == Kind::ToReal), (geometry.output, true)]
            {
                let all = addressed(&side, rank);
                assert_eq!(all, positions(&side.axes), "{shape:?}");
                assert_eq!(side.extent, all.iter().max().map_or(0, |last| last + 1));
                assert!(!written || all.iter().collect::<HashSet<_>>().len() == all.len());
                assert!(!side.is_packed || all.iter().copied().eq(0..all.len()), "{shape:?}");
                strided += usize::from(!side.is_packed);
            }
            assert!(!shape.padded || geometry.allows_in_place(), "{shape:?}");
        }
        assert!(strided > 2000);
    }

    #[test]
    fn sizes_that_overflow_are_refused() {
        for lens in [&[usize::MAX][..], &[1 << 32, 1 << 32], &[(1 << 62) + 1, 4]] {
            for kind in [Kind::Complex, Kind::FromReal] {
                let error = Shape::new(lens).unwrap().padded().resolve(kind).unwrap_err();
                assert!(error.to_string().contains("too large"), "{error}");
            }
        }
        assert!(Shape::new(&[4]).unwrap().batch(usize::MAX).resolve(Kind::Complex).is_err());
    }
}
