//! A selection of an array's elements, held as offsets that an expression computes.

use std::sync::OnceLock;

use cuda_safe::{Graph, Result};

use super::offsets::Offsets;
use super::picks::{Kind, Picks};
use crate::error::{ensure, invalid};
use crate::expr::materialize;
use crate::graph::{Term, check_same_context};
use crate::layout::{Layout, Shape, axis_of, broadcast_shapes, checked_len};
use crate::{Array, DType, Element, Expr, Int, Operand};

/// What becomes of an index that is out of range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bounds {
    /// A negative index counts from the end. An index that is still out of range is an error, and
    /// the message names one such index. The check makes evaluation wait for the GPU, so it cannot
    /// be captured in a graph. An array that has passed needs no second wait until it is written.
    #[default]
    #[doc(alias = "raise")]
    Check,
    /// The index is clamped to the nearer end. All negative indices become 0.
    Clip,
    /// The index wraps around, modulo the size of the axis.
    Wrap,
}

impl Bounds {
    /// Maps the indices into `0..size`, or gives an error.
    pub(crate) fn apply(self, indices: Expr<i64>, size: usize) -> Expr<i64> {
        let size = size as i64;
        match self {
            Self::Clip if size > 0 => indices.clip(0, size - 1),
            Self::Wrap if size > 0 => indices.remainder(size),
            _ => {
                let checked = indices.between(-size, size);
                Expr::new(Term::call(
                    "op::from_end",
                    DType::I64,
                    [checked.term, Expr::of(size).term],
                ))
            }
        }
    }
}

impl Expr<i64> {
    /// The same indices, or an error unless they are in `lowest..size`.
    pub(super) fn between(self, lowest: i64, size: i64) -> Self {
        self.within(lowest, size - 1, move |index| {
            format!("index {index} is out of range for size {size}")
        })
    }
}

/// The size and the stride of an axis.
pub(super) type Axis = (usize, isize);

/// Indices that count through some axes, in row-major order.
#[derive(Debug)]
struct Picked {
    indices: Indices,
    axes: Vec<Axis>,
    are_in_range: bool,
}

#[derive(Debug)]
enum Indices {
    Given(Expr<i64>),
    /// A mask and the indices of its true elements. Finding the indices waits for the GPU, so it is
    /// put off until they are needed.
    Masked(Expr<bool>, OnceLock<Expr<i64>>),
}

impl Indices {
    fn get(&self) -> Result<&Expr<i64>> {
        match self {
            Self::Given(indices) => Ok(indices),
            Self::Masked(mask, places) => match places.get() {
                Some(places) => Ok(places),
                None => mask.flatnonzero().map(|found| places.get_or_init(|| found.expr())),
            },
        }
    }
}

/// The result's axes are `outer`, then those of the picks, broadcast together, then `inner`.
#[derive(Debug, Default)]
pub(super) struct Plan {
    picks: Vec<Picked>,
    pub(super) outer: Vec<Axis>,
    pub(super) inner: Vec<Axis>,
    /// Whether no element is picked twice.
    pub(super) is_distinct: bool,
}

impl Picked {
    fn layout(&self) -> Layout {
        let (shape, strides) = self.axes.iter().copied().unzip();
        let axes = Layout { offset: 0, shape, strides };
        axes.reshaped(&[axes.len()]).unwrap_or(axes)
    }
}

impl Plan {
    /// The least distance in memory between the elements of two different picks.
    pub(super) fn pick_distance(&self) -> usize {
        let axes = self.picks.iter().flat_map(|pick| &pick.axes).filter(|axis| axis.0 > 1);
        axes.map(|axis| axis.1.unsigned_abs()).min().unwrap_or(usize::MAX)
    }

    /// If a mask is the only pick, that mask with an axis of size 1 added for each inner axis, so
    /// that it broadcasts to the array.
    pub(super) fn sole_mask(&self) -> Option<Expr<bool>> {
        let [Picked { indices: Indices::Masked(mask, _), axes, .. }] = &self.picks[..] else {
            return None;
        };
        let sizes = axes.iter().map(|axis| axis.0).chain(self.inner.iter().map(|_| 1));
        Some(if self.inner.is_empty() { mask.clone() } else { mask.reshape(Vec::from_iter(sizes)) })
    }
}

/// The elements of an array that indices or a mask pick, to read or to update. [`Array::at`],
/// [`Array::at_axis`], [`Array::flat`] and [`Array::along_axis`] make a selection. Their errors are
/// reported when the selection is used.
///
/// ```
/// use cuda_array::{Array, Bounds};
///
/// # let gpu = cuda_array::Stream::on_device(0)?;
/// let x = Array::from_slice(&gpu, [3, 2], &[0, 1, 10, 11, 20, 21])?;
/// let rows = Array::from_slice(&gpu, [3], &[2i64, 0, 2])?;
/// assert_eq!(x.at((&rows, 1)).get().to_vec()?, [21, 1, 21]);        // x[rows, 1]
/// x.at(&rows).add(100)?;                                            // np.add.at(x, rows, 100)
/// assert_eq!(x.to_vec()?, [100, 101, 10, 11, 220, 221]);
/// assert!(x.at(&rows + 1).get().eval().is_err());
/// assert_eq!(x.flat(&rows + 4).bounds(Bounds::Wrap).get().to_vec()?, [100, 220, 100]);
/// # Ok::<(), cuda_array::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a selection does nothing until it is read or updated"]
pub struct Selection<T> {
    pub(super) array: Array<T>,
    pub(super) plan: Result<Plan>,
    bounds: Bounds,
}

impl<T: Element> Array<T> {
    fn selection(&self, plan: impl FnOnce() -> Result<Plan>) -> Selection<T> {
        Selection { array: self.view(), plan: self.during("indexing", plan), bounds: Bounds::Check }
    }

    fn axes(&self) -> impl Iterator<Item = Axis> + Clone {
        self.parts().1.layout.axes()
    }

    /// NumPy's `x[picks]`. Indices are broadcast together, and their shape replaces the axes that
    /// they pick along. If a `..` separates them, their shape comes first instead. A mask stands
    /// for the indices of its true elements. Finding those indices waits for the GPU, unless all
    /// the elements are updated with one value.
    #[doc(alias = "__getitem__", alias = "__setitem__")]
    pub fn at(&self, picks: impl Picks) -> Selection<T> {
        self.selection(|| {
            let (mut plan, mut axes, mut are_apart) = (Plan::default(), self.axes(), false);
            let mut next = |count: usize| {
                let taken: Vec<_> = axes.by_ref().take(count).collect();
                ensure!(taken.len() == count, "there are more picks than axes");
                Ok(taken)
            };
            for kind in picks.into_kinds() {
                are_apart |= !plan.inner.is_empty() && !matches!(kind, Kind::All);
                match kind {
                    Kind::All if plan.picks.is_empty() => plan.outer.extend(next(1)?),
                    Kind::All => plan.inner.extend(next(1)?),
                    Kind::Indices(indices) => plan.picks.push(Picked {
                        indices: Indices::Given(indices),
                        axes: next(1)?,
                        are_in_range: false,
                    }),
                    Kind::Mask(mask) => {
                        let (shape, axes) = (mask.shape()?, next(mask.shape()?.len())?);
                        let sizes: Vec<_> = axes.iter().map(|axis| axis.0).collect();
                        ensure!(sizes == shape, "the mask has shape {shape:?}, not {sizes:?}");
                        plan.picks.push(Picked {
                            indices: Indices::Masked(mask, OnceLock::new()),
                            axes,
                            are_in_range: true,
                        });
                        plan.is_distinct = true;
                    }
                }
            }
            plan.inner.extend(axes);
            if are_apart {
                plan.inner.splice(..0, std::mem::take(&mut plan.outer));
            }
            plan.is_distinct &= plan.picks.len() == 1;
            Ok(plan)
        })
    }

    /// The slices at `indices` along `axis`: [`at`](Self::at), with `..` for the axes before it.
    #[doc(alias = "take")]
    pub fn at_axis(&self, indices: impl Operand<i64>, axis: impl Int) -> Selection<T> {
        self.selection(|| {
            let mut outer: Vec<_> = self.axes().collect();
            let inner = outer.split_off(axis_of(axis, self.ndim())? + 1);
            let picked = Picked {
                indices: Indices::Given(Expr::of(indices)),
                axes: outer.pop().into_iter().collect(),
                are_in_range: false,
            };
            Ok(Plan { picks: vec![picked], outer, inner, is_distinct: false })
        })
    }

    /// The elements at `indices`, which count through all axes in row-major order.
    pub fn flat(&self, indices: impl Operand<i64>) -> Selection<T> {
        let picked = Picked {
            indices: Indices::Given(Expr::of(indices)),
            axes: self.axes().collect(),
            are_in_range: false,
        };
        self.selection(|| Ok(Plan { picks: vec![picked], ..Plan::default() }))
    }

    /// In each line along `axis`, the elements at the same line of `indices`, such as
    /// [`argsort`](Self::argsort) gives. The other axes broadcast.
    pub fn along_axis(&self, indices: impl Operand<i64>, axis: impl Int) -> Selection<T> {
        self.selection(|| {
            let (indices, along) = (Expr::of(indices), axis_of(axis, self.ndim())?);
            let shape = indices.shape()?;
            ensure!(
                shape.len() == self.ndim(),
                "the indices have shape {shape:?}, with another number of axes"
            );
            let picks =
                self.axes().enumerate().filter(|axis| axis.0 == along || axis.1.0 != 1).map(
                    |(axis, own)| {
                        let mut line = vec![1; self.ndim()];
                        line[axis] = own.0;
                        let indices = if axis == along {
                            indices.clone()
                        } else {
                            Expr::index(self.stream(), line, axis)
                        };
                        Picked {
                            indices: Indices::Given(indices),
                            axes: vec![own],
                            are_in_range: axis != along,
                        }
                    },
                );
            Ok(Plan { picks: picks.collect(), ..Plan::default() })
        })
    }

    /// The array's memory as a vector, from the lowest address to the highest, and the index of the
    /// array's first element in that vector.
    pub(super) fn extent(&self) -> (Self, usize) {
        let (layout, bounds) = (&self.parts().1.layout, self.parts().1.bounds());
        let whole =
            Layout { offset: bounds.start, ..Layout::contiguous(&[bounds.len() / size_of::<T>()]) };
        let first =
            if self.is_empty() { 0 } else { (layout.offset - bounds.start) / size_of::<T>() };
        (self.with(whole), first)
    }
}

impl<T: Element> Selection<T> {
    /// Sets what becomes of indices that are out of range. For an empty axis, any index is an
    /// error.
    #[doc(alias = "mode")]
    pub fn bounds(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    /// Marks the indices as known to be in range, which saves the check and its wait for the GPU.
    pub(crate) fn trusted(mut self) -> Self {
        self.plan
            .iter_mut()
            .flat_map(|plan| &mut plan.picks)
            .for_each(|pick| pick.are_in_range = true);
        self
    }

    /// Marks the indices as known to be distinct, so that an update needs no sorting.
    pub(crate) fn distinct(mut self) -> Self {
        self.plan.iter_mut().for_each(|plan| plan.is_distinct = true);
        self
    }

    /// The elements, as an expression that fuses with what computes the indices and what uses it.
    #[track_caller]
    pub fn get(&self) -> Expr<T> {
        Expr::attempt("get", || {
            let (plan, (extent, first)) =
                (self.plan.as_ref().map_err(Clone::clone)?, self.array.extent());
            let (mut offsets, picked) = self.offsets(plan, first, plan.inner.len())?;
            if !plan.outer.is_empty() || !plan.inner.is_empty() {
                offsets = offsets + self.columns(plan, picked.len())?;
            }
            Ok(extent.look_up(offsets))
        })
    }

    /// The offsets along the axes that are taken whole, with `gap` axes of size 1 for the picks.
    fn columns(&self, plan: &Plan, gap: usize) -> Result<Expr<i64>> {
        let axes = plan
            .outer
            .iter()
            .copied()
            .chain(std::iter::repeat_n((1, 0), gap))
            .chain(plan.inner.iter().copied());
        let (shape, strides): (Vec<_>, Vec<_>) = axes.unzip();
        checked_len(&shape)?;
        Ok(Expr::new(Term::indices(self.array.stream(), &shape, &strides)))
    }

    /// The offsets of the picks from `first` on, if a kernel that writes the array can read the
    /// indices where they are.
    pub(super) fn offsets_in_place(&self, plan: &Plan, first: usize) -> Result<Option<Offsets>> {
        let ([pick], None) = (&plan.picks[..], Graph::current_capture()) else { return Ok(None) };
        let (indices, axes) = (pick.indices.get()?, pick.layout());
        let (&[size], &[stride]) = (&axes.shape[..], &axes.strides[..]) else { return Ok(None) };
        let (stream, target) = self.array.parts();
        indices.term.stream.iter().try_for_each(|own| check_same_context(stream, own))?;
        let bounds = (!pick.are_in_range).then_some(self.bounds);
        let offsets = Offsets::in_place(indices, bounds, (size, stride), first);
        Ok(offsets.filter(|offsets| !offsets.indices().may_overlap(target)))
    }

    /// Returns `first` plus the offsets of the picks, with `gap` trailing axes of size 1. Also
    /// returns the picks' shape.
    pub(super) fn offsets(
        &self,
        plan: &Plan,
        first: usize,
        gap: usize,
    ) -> Result<(Expr<i64>, Shape)> {
        // The work goes to the array's stream, wherever the indices are.
        let (mut sum, mut shape) = (Expr::on(self.array.stream(), first as i64), Shape::new());
        for pick in &plan.picks {
            let given = pick.indices.get()?;
            let own = given.shape()?;
            shape = broadcast_shapes(&shape, own).map_err(|_| {
                invalid!("indices of shapes {:?} and {own:?} do not broadcast", &shape[..])
            })?;
            let mut indices = given.clone();
            if gap > 0 && !own.is_empty() {
                indices = materialize(indices)?.reshape([own, &vec![1; gap]].concat())?.expr();
            }
            let axes = pick.layout();
            if !pick.are_in_range {
                indices = self.bounds.apply(indices, axes.len());
            }
            for (axis, (&size, &stride)) in axes.shape.iter().zip(&axes.strides).enumerate().rev() {
                let own = if axis > 0 { &indices % size as i64 } else { indices.clone() };
                (sum, indices) = (sum + own * stride as i64, indices / size as i64);
            }
        }
        Ok((sum, shape))
    }
}
