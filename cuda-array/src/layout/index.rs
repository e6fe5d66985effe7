//! NumPy's basic indexing: integers, slices, new axes and the ellipsis.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use cuda_safe::Result;

use super::{Int, Layout, checked_len};
use crate::error::ensure;

/// The indices for [`Array::slice`](crate::Array::slice), one for each axis, with NumPy's meaning.
///
/// | NumPy | `idx![…]` |
/// |---|---|
/// | `2`, `-1` | `2`, `-1` |
/// | `1:-1`, `:n`, `:` | `1..-1`, `..n`, `..` |
/// | `::2`, `5:1:-1` | `..;2`, `5..1;-1` |
/// | `None`, `...` | [`NewAxis`](crate::NewAxis), [`Ellipsis`](crate::Ellipsis) |
///
/// Any [`Int`](crate::Int) will do. A range is clamped to the axis, while a single index outside
/// the axis is an error.
#[macro_export]
macro_rules! idx {
    ($($index:expr $(; $step:expr)?),* $(,)?) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let indices = [$($crate::Index::from($index)$(.step($step))?),*];
        indices
    }};
}

/// What to take of one axis. [`idx!`](crate::idx) makes a list of them.
///
/// ```
/// # use cuda_array::{Array, Index, idx};
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::<i32>::arange(&gpu, 0, 6, 1)?;
/// assert_eq!(x.slice(&[Index::from(1..).step(2)])?.to_vec()?, [1, 3, 5]); // NumPy's x[1::2]
/// assert_eq!(x.slice(idx![-2..])?.to_vec()?, [4, 5]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    kind: Kind,
    step: Option<i128>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    At(i128),
    Range { start: Option<i128>, end: Option<i128>, inclusive: bool },
    NewAxis,
    Ellipsis,
}

/// In [`idx!`](crate::idx), a new axis of size 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// In [`idx!`](crate::idx), takes whole all the axes that the other indices leave over.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

impl Index {
    /// Takes every `step`th element of a range, backwards if `step` is negative.
    #[must_use]
    pub fn step(self, step: impl Int) -> Self {
        Self { step: Some(step.wide()), ..self }
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] $value:ident: $type:ty => $kind:expr,)+) => {$(
        impl<$($generics)*> From<$type> for Index {
            fn from($value: $type) -> Self {
                Self { kind: $kind, step: None }
            }
        }
    )+};
}

fn range<I: Int>(start: Option<I>, end: Option<I>, inclusive: bool) -> Kind {
    Kind::Range { start: start.map(I::wide), end: end.map(I::wide), inclusive }
}

conversions! {
    [I: Int] index: I => Kind::At(index.wide()),
    [I: Int] r: Range<I> => range(Some(r.start), Some(r.end), false),
    [I: Int] r: RangeFrom<I> => range(Some(r.start), None, false),
    [I: Int] r: RangeTo<I> => range(None, Some(r.end), false),
    [I: Int] r: RangeInclusive<I> => range(Some(*r.start()), Some(*r.end()), true),
    [I: Int] r: RangeToInclusive<I> => range(None, Some(r.end), true),
    [] _all: RangeFull => range::<i32>(None, None, false),
    [] _new: NewAxis => Kind::NewAxis,
    [] _rest: Ellipsis => Kind::Ellipsis,
}

/// The first index and the count of a range in an axis of `size`.
fn resolve(
    start: Option<i128>,
    end: Option<i128>,
    inclusive: bool,
    step: i128,
    size: i128,
) -> (i128, i128) {
    let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let (default_start, default_end) = if step > 0 { (low, high) } else { (high, low) };
    let place = |index: i128, past: i128| {
        (if index < 0 { index + size } else { index } + past).clamp(low, high)
    };
    let start = start.map_or(default_start, |start| place(start, 0));
    let end = end.map_or(default_end, |end| place(end, i128::from(inclusive) * step.signum()));
    (start, ((end - start + step - step.signum()) / step).max(0))
}

impl Layout {
    pub(crate) fn sliced(&self, indices: &[Index], element_size: usize) -> Result<Self> {
        let shape = &self.shape[..];
        let named = indices
            .iter()
            .filter(|index| matches!(index.kind, Kind::At(_) | Kind::Range { .. }))
            .count();
        let ellipses = indices.iter().filter(|index| index.kind == Kind::Ellipsis).count();
        ensure!(named <= shape.len(), "{named} indices are too many for shape {shape:?}");
        ensure!(ellipses <= 1, "there may be only one ellipsis");

        let (mut axis, mut moved, mut axes) = (0, 0, smallvec::SmallVec::<[_; 4]>::new());
        let whole = |axis: usize| (shape[axis], self.strides[axis]);
        for &Index { kind, step } in indices {
            ensure!(
                step.is_none() || matches!(kind, Kind::Range { .. }),
                "only a range can have a step"
            );
            ensure!(step != Some(0), "a step cannot be 0");
            let first = match kind {
                Kind::NewAxis => {
                    axes.push((1, 0));
                    continue;
                }
                Kind::Ellipsis => {
                    axes.extend((axis..axis + shape.len() - named).map(whole));
                    axis += shape.len() - named;
                    continue;
                }
                Kind::At(index) => {
                    let size = shape[axis] as i128;
                    ensure!(
                        (-size..size).contains(&index),
                        "index {index} is out of range for axis {axis} of shape {shape:?}"
                    );
                    index.rem_euclid(size)
                }
                Kind::Range { start, end, inclusive } => {
                    let step = step.unwrap_or(1);
                    let (first, count) = resolve(start, end, inclusive, step, shape[axis] as i128);
                    // With fewer than two elements, the step may be too large to multiply by.
                    let step = if count > 1 { step as isize } else { 1 };
                    axes.push((count as usize, self.strides[axis].wrapping_mul(step)));
                    first
                }
            };
            moved += first * self.strides[axis] as i128;
            axis += 1;
        }
        let mut sliced = self.with_axes(axes.into_iter().chain((axis..shape.len()).map(whole)));
        if checked_len(&sliced.shape)? > 0 {
            sliced.offset = (self.offset as i128 + moved * element_size as i128) as usize;
        }
        Ok(sliced)
    }
}
