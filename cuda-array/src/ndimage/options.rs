//! What the filters take as keywords in SciPy.

use std::str::FromStr;

use cuda_safe::{Error, Result};
use smallvec::SmallVec;

use crate::extend::{ensure, invalid};
use crate::{Axes, Int};

/// How an image is extended past its edges, shown for the line `a b c`. A mode can be parsed from
/// SciPy's name for it.
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Mode}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// assert_eq!(ndimage::minimum_filter(&x, 3, Mode::Nearest)?.to_vec()?, [1.0, 1.0, 2.0]);
/// assert_eq!(ndimage::minimum_filter(&x, 3, Mode::Wrap)?.to_vec()?, [1.0, 1.0, 1.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// `b a | a b c | c b`
    #[doc(alias = "grid-mirror")]
    Reflect,
    /// `c b | a b c | b a`
    Mirror,
    /// `a a | a b c | c c`
    Nearest,
    /// In a filter, the same as [`GridWrap`](Self::GridWrap). Interpolation treats `a` and `c` as
    /// the same point.
    Wrap,
    /// `b c | a b c | a b`
    GridWrap,
    /// In a filter, the same as [`GridConstant`](Self::GridConstant). Interpolation gives the
    /// constant at every point past `a` or `c`.
    Constant,
    /// `k k | a b c | k k`, where `k` is the option `cval`.
    GridConstant,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        const NAMES: [(&str, Mode); 8] = [
            ("reflect", Mode::Reflect),
            ("grid-mirror", Mode::Reflect),
            ("mirror", Mode::Mirror),
            ("nearest", Mode::Nearest),
            ("wrap", Mode::Wrap),
            ("grid-wrap", Mode::GridWrap),
            ("constant", Mode::Constant),
            ("grid-constant", Mode::GridConstant),
        ];
        let found = NAMES.iter().find(|known| known.0 == name).map(|known| known.1);
        found.ok_or_else(|| invalid!("the mode {name:?} is not one of {:?}", NAMES.map(|n| n.0)))
    }
}

/// One value for all axes, or an array, slice or vector with one for each.
#[derive(Clone, Debug, PartialEq)]
pub struct PerAxis<T> {
    values: SmallVec<[T; 4]>,
    is_for_all: bool,
}

impl<T: Copy> From<T> for PerAxis<T> {
    fn from(value: T) -> Self {
        Self { is_for_all: true, ..[value].into() }
    }
}

impl<T: Copy> From<&[T]> for PerAxis<T> {
    fn from(values: &[T]) -> Self {
        Self { values: SmallVec::from_slice(values), is_for_all: false }
    }
}

impl<T: Copy, const N: usize> From<[T; N]> for PerAxis<T> {
    fn from(values: [T; N]) -> Self {
        values[..].into()
    }
}

impl<T: Copy> From<Vec<T>> for PerAxis<T> {
    fn from(values: Vec<T>) -> Self {
        values[..].into()
    }
}

impl<T: Copy> PerAxis<T> {
    /// The values for `count` axes. `name` is for the error.
    pub(super) fn for_axes(&self, count: usize, name: &str) -> Result<SmallVec<[T; 4]>> {
        let given = self.values.len();
        ensure!(self.is_for_all || given == count, "{name} has {given} values, for {count} axes");
        Ok(self.values.iter().copied().cycle().take(count).collect())
    }
}

/// Defines the setters of an options struct: a line for each, with its docs, its parameter and the
/// field that it sets.
macro_rules! setters {
    ($($(#[$doc:meta])+ $name:ident($value:ident: $type:ty) => $($field:ident).+ = $new:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name(mut self, $value: $type) -> Self {
            self.$($field).+ = $new;
            self
        }
    )+};
}
pub(super) use setters;

/// A filter's options. A [`Mode`], or an array of them, converts to these.
///
/// ```
/// # use cuda_array::{Array, ndimage::{self, Filter, Mode}};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3], &[1.0f64, 2.0, 4.0])?;
/// let tens_outside = Filter::default().mode(Mode::Constant).cval(10.0);
/// assert_eq!(ndimage::median_filter(&x, 3, tens_outside)?.to_vec()?, [2.0, 2.0, 4.0]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Filter {
    pub(super) mode: PerAxis<Mode>,
    pub(super) cval: f64,
    pub(super) origin: PerAxis<isize>,
    pub(super) axes: Axes,
}

impl Default for Filter {
    fn default() -> Self {
        Self { mode: Mode::Reflect.into(), cval: 0.0, origin: 0.into(), axes: (..).into() }
    }
}

impl<M: Into<PerAxis<Mode>>> From<M> for Filter {
    fn from(mode: M) -> Self {
        Self::default().mode(mode)
    }
}

impl Filter {
    setters! {
        /// What lies past the edges: [`Mode::Reflect`] by default.
        mode(mode: impl Into<PerAxis<Mode>>) => mode = mode.into();
        /// The value of [`Mode::Constant`]: 0 by default.
        cval(value: f64) => cval = value;
        /// Moves the window towards lower indices. A window of `n` allows `-(n / 2)..=(n - 1) / 2`.
        origin(origin: impl Into<PerAxis<isize>>) => origin = origin.into();
        /// The axes to filter along: all by default. Per-axis options refer to these axes, in the
        /// order given here. But the axes of weights or of a structure follow the order of the
        /// image's axes.
        axes(axes: impl Into<Axes>) => axes = axes.into();
    }

    /// Restricts the filter to `axis`, for a function that takes a single axis as an argument.
    pub(super) fn only(self, axis: impl Int) -> Result<Self> {
        ensure!(self.axes == Axes::from(..), "the option `axes` is set, beside the one axis");
        Ok(self.axes(axis))
    }
}
