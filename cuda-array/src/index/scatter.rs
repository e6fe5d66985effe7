//! Updating the elements of a selection.

#![allow(unsafe_code)]

use std::cmp::Reverse;
use std::fmt;

use cuda_safe::{ErrorKind, Launch, Result};
use smallvec::SmallVec;

use super::offsets::Offsets;
use super::selection::{Axis, Plan, Selection};
use crate::element::Scalar;
use crate::eval::guard;
use crate::expr::materialize;
use crate::graph::{Term, View, check_same_context};
use crate::kernel::{Header, Instance, Pointer, compile_ahead, header};
use crate::layout::{Layout, Shape};
use crate::{Array, DType, Element, Expr, Integer, Operand, Ordered, where_};

pub(crate) static LIMBS: Header = header!("limbs.cuh");
pub(super) static SCATTER: Header = header!("scatter.cu"; LIMBS);

/// How many sorted picks each thread handles.
const SHARE: usize = 16;
/// Up to this many picks, and this many comparisons between them, a single launch of `scatter_few`
/// is faster than several launches.
const FEW_PICKS: usize = 2048;
const FEW_COMPARISONS: usize = 1 << 25;
/// A thread of `scatter_few` has a bit for each pick that it compares.
const MAX_COMPARED: usize = 64;
/// Up to this many threads, more of them shorten a launch.
const BUSY_THREADS: usize = 1 << 16;
/// In long rows, a thread of `scatter_each` takes this many columns, which share the cost of
/// finding the pick.
const COLUMNS_PER_THREAD: usize = 4;
const LONG_ROW: usize = 128;
const THREADS: usize = 256;

/// `Update` in `scatter.cu`. It displays as the C++ enumerator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Update {
    Set,
    Add,
    Min,
    Max,
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["SET", "ADD", "MIN", "MAX"][*self as usize])
    }
}

/// Each of these methods takes `values` that broadcast to the shape of [`get`](Self::get), and
/// gives the same bits on every run. It returns an `Err` and leaves the array unchanged if the
/// picks are invalid, the values do not fit, or the array is read-only.
impl<T: Element> Selection<T> {
    /// Stores `values`. Where an element is picked more than once, the last value wins.
    pub fn set(&self, values: impl Operand<T>) -> Result<()> {
        self.update(Update::Set, Expr::of(values)).map_err(|error| error.during("set"))
    }

    /// Adds `values`, as often as an element is picked.
    #[doc(alias = "scatter_add")]
    pub fn add(&self, values: impl Operand<T>) -> Result<()>
    where
        T: crate::Number,
    {
        self.update(Update::Add, Expr::of(values)).map_err(|error| error.during("add"))
    }

    /// Lowers each element to the least of its `values`. NaN wins.
    #[doc(alias = "scatter_min")]
    pub fn minimum(&self, values: impl Operand<T>) -> Result<()>
    where
        T: Ordered,
    {
        self.update(Update::Min, Expr::of(values)).map_err(|error| error.during("minimum"))
    }

    /// Raises each element to the greatest of its `values`. NaN wins.
    #[doc(alias = "scatter_max")]
    pub fn maximum(&self, values: impl Operand<T>) -> Result<()>
    where
        T: Ordered,
    {
        self.update(Update::Max, Expr::of(values)).map_err(|error| error.during("maximum"))
    }

    fn update(&self, update: Update, values: Expr<T>) -> Result<()> {
        let (plan, stream) = (self.plan.as_ref().map_err(Clone::clone)?, self.array.stream());
        self.array.parts().1.check_writable()?;
        let is_single = values.shape()?.iter().all(|&size| size == 1);
        if let Some(mask) = plan.sole_mask().filter(|_| is_single) {
            return self.update_where(mask, update, values.reshape::<usize>([]));
        }
        let (target, first) = self.array.extent();
        let computed = || Ok(self.offsets(plan, first, 0)?.0);
        let (source, picked, values) = match self.offsets_in_place(plan, first)? {
            Some(offsets) => {
                let picked = Shape::from_slice(offsets.indices().shape());
                (Source::InPlace(offsets, &computed), picked, values)
            }
            None => {
                let (offsets, picked) = self.offsets(plan, first, 0)?;
                let values = self.guarded(update, values, &offsets.term)?;
                (Source::Computed(offsets), picked, values)
            }
        };
        let is_single = values.shape()?.iter().all(|&size| size == 1);

        // If all picks store the same value, their order does not matter.
        let is_one_value = update == Update::Set && is_single;
        values.term.stream.iter().try_for_each(|own| check_same_context(stream, own))?;
        // A scalar goes with the launch, which saves a launch that would put it in memory. The
        // target's first element then only gives the values their shape.
        let same = values.as_scalar().filter(|_| is_one_value && !target.is_empty());
        let values = match same {
            Some(_) => target.slice_axis(0, 0)?,
            None => {
                let on_stream = Term { stream: Some(stream.clone()), ..values.term };
                let values = materialize(Expr::<T>::new(on_stream))?;
                if values.may_share_memory(&target) { values.copy()? } else { values }
            }
        };
        let (values, columns) = in_memory_order(plan, &picked, &values)?;
        let is_atomic = update != Update::Set
            && matches!(T::DTYPE, DType::I32 | DType::U32 | DType::I64 | DType::U64);
        let scatter = Scatter {
            update,
            is_atomic,
            needs_order: !(is_atomic || plan.is_distinct || is_one_value) && values.shape()[1] > 1,
            columns,
            target,
            values,
            same,
        };
        match (scatter.run(&source), &source) {
            // Another thread has written the indices, so a launch was refused before the target
            // changed. The expression has kept their old values.
            (Err(error), Source::InPlace(offsets, _))
                if error.kind() == ErrorKind::InvalidState && offsets.are_stale() =>
            {
                scatter.run(&Source::Computed(computed()?))
            }
            (outcome, _) => outcome,
        }
    }

    /// `values`, except in a graph replay that has failed: there, values that leave the array
    /// unchanged.
    fn guarded(&self, update: Update, values: Expr<T>, offsets: &Term) -> Result<Expr<T>> {
        let (stream, target) = self.array.parts();
        let (Ok(new), Ok(offsets)) = (&values.term.node, &offsets.node) else { return Ok(values) };
        if !guard::is_written_by_replays(target) || !guard::may_fail(stream, &[new, offsets]) {
            return Ok(values);
        }
        let old = self.get().eval()?;
        let new = Array::<T>::zeros(stream, old.shape())?;
        new.assign(values)?;
        // Adding a negative zero changes no number, not even a zero's sign.
        let zero = -Expr::of(Array::<f32>::zeros(stream, old.shape())?);
        let idle = if update == Update::Add { zero.cast() } else { old.expr() };
        let node = guard::unless_failed(stream, &new.expr().term.node?, idle.term.node?);
        Ok(Expr::new(Term { node, stream: Some(stream.clone()) }))
    }

    /// Applies one value wherever a mask is true. This needs no indices, and so no wait for the
    /// GPU.
    fn update_where(&self, mask: Expr<bool>, update: Update, value: Expr<T>) -> Result<()> {
        let function = match update {
            Update::Set => return self.array.assign(where_(mask, value, &self.array)),
            Update::Add => "op::add",
            Update::Min => "op::minimum",
            Update::Max => "op::maximum",
        };
        let old = self.array.expr();
        let new = Expr::<T>::new(Term::call(function, T::DTYPE, [old.term.clone(), value.term]));
        self.array.assign(where_(mask, new, old))
    }
}

/// The values with the shape `[outer, picks, inner]`, and the offsets of their columns. The axes are
/// ordered by their strides in the target, so that neighbouring threads update neighbouring elements.
fn in_memory_order<T: Element>(
    plan: &Plan,
    picked: &[usize],
    values: &Array<T>,
) -> Result<(Array<T>, Columns)> {
    let picks = picked.iter().map(|&size| (size, 0));
    let axes = plan.outer.iter().copied().chain(picks).chain(plan.inner.iter().copied());
    let axes: SmallVec<[Axis; 6]> = axes.collect();
    let values = values.stored_in(&Shape::from_iter(axes.iter().map(|axis| axis.0)))?;

    let picks = plan.outer.len()..plan.outer.len() + picked.len();
    let mut columns = Shape::from_iter((0..axes.len()).filter(|axis| !picks.contains(axis)));
    let distance = |&axis: &usize| axes[axis].1.unsigned_abs();
    columns.sort_by_key(|axis| Reverse(distance(axis)));
    let (picks, between_picks) = (Shape::from_iter(picks), plan.pick_distance());
    let (outer, inner) =
        columns.split_at(columns.partition_point(|axis| distance(axis) > between_picks));
    let groups = [outer, &picks, inner];
    let lengths = groups.map(|group| group.iter().map(|&axis| axes[axis].0).product::<usize>());
    let order = Shape::from_iter(groups.into_iter().flatten().copied());
    let values = values.transpose(order)?.reshape(lengths)?;

    let (shape, strides) = columns.iter().map(|&axis| axes[axis]).unzip();
    let layout = Layout { offset: 0, shape, strides };
    let columns = match layout.reshaped(&[lengths[0], lengths[2]]) {
        Some(even) => Columns::Even([even.strides[0], even.strides[1]]),
        None => Columns::Listed(
            Expr::new(Term::indices(values.stream(), &layout.shape, &layout.strides)).eval()?,
        ),
    };
    Ok((values, columns))
}

/// Where the offsets of the picks come from.
pub(super) enum Source<'a> {
    Computed(Expr<i64>),
    /// Kernels can read the indices themselves. A sort still needs the expression.
    InPlace(Offsets, &'a dyn Fn() -> Result<Expr<i64>>),
}

pub(super) struct Scatter<T> {
    pub(super) update: Update,
    is_atomic: bool,
    needs_order: bool,
    /// The array's memory as a vector, from its lowest element to its highest.
    pub(super) target: Array<T>,
    pub(super) columns: Columns,
    /// The values, with the shape `[outer, picks, inner]`.
    pub(super) values: Array<T>,
    /// If set, each value is this one, and `values` must not be read. The update is then a `Set` that
    /// needs no order.
    same: Option<T>,
}

/// The offsets of a pick's columns.
pub(super) enum Columns {
    /// Evenly spaced columns, with the outer and the inner stride.
    Even([isize; 2]),
    Listed(Array<i64>),
}

impl Columns {
    pub(super) fn pointer(&self) -> Pointer<'_> {
        Pointer::or_null(match self {
            Self::Even(_) => None,
            Self::Listed(offsets) => Some(offsets.pointer()),
        })
    }
}

impl<T: Element> Scatter<T> {
    pub(super) fn picks(&self) -> usize {
        self.values.shape()[1]
    }

    /// An invalid index is found here, which is before anything is written.
    pub(super) fn offsets(&self, source: &Source<'_>) -> Result<Offsets> {
        match source {
            Source::Computed(offsets) => Offsets::computed(offsets, self.target.len()),
            Source::InPlace(offsets, _) => Ok(offsets.clone()),
        }
    }

    fn run(&self, source: &Source<'_>) -> Result<()> {
        if self.values.is_empty() {
            return self.offsets(source).map(drop);
        }
        let (len, picks, inner) = (self.values.len(), self.picks(), self.values.shape()[2]);
        let is_few = picks <= FEW_PICKS && len <= FEW_COMPARISONS / picks;
        if !is_few && (self.needs_order || self.is_atomic) {
            match self.slots()? {
                Some(slots) if self.needs_order || slots.is_on_chip() => {
                    return self.through_slots(slots, source);
                }
                None if self.needs_order => return self.through_sort(source),
                _ => {}
            }
        }
        let ((stream, target), element) = (self.target.parts(), T::DTYPE.cpp());
        let (kernel, width, threads) = if self.needs_order {
            let useful = (picks / 8).min(BUSY_THREADS / len);
            let lanes = useful.max(picks.div_ceil(MAX_COMPARED)).next_power_of_two().min(32);
            let arguments: [&dyn fmt::Display; 3] = [&self.update, &element, &FEW_PICKS];
            (SCATTER.instance("scatter_few", &arguments), lanes, len * lanes)
        } else {
            let is_long = inner >= LONG_ROW && len >= COLUMNS_PER_THREAD * BUSY_THREADS;
            let width = if is_long { inner.div_ceil(COLUMNS_PER_THREAD) } else { inner };
            let arguments: [&dyn fmt::Display; 3] = [&self.update, &element, &self.is_atomic];
            (SCATTER.instance("scatter_each", &arguments), width, len / inner * width)
        };
        let offsets = compile_ahead(stream, [&kernel], || self.offsets(source))?;
        let (kernel, columns) = (kernel.load(stream)?, &self.columns);
        let shape = self.shape(self.values.parts().1);
        let arguments = (
            target.pointer_mut(),
            shape,
            columns.pointer(),
            &offsets,
            Pointer::or_null(self.same.is_none().then(|| self.values.pointer())),
            Scalar::of(self.same.unwrap_or(T::nearest(0.0))).padded(),
            width,
        );
        let _claim = self.target.announce_write()?;
        // SAFETY: there is an offset for each pick and each column, and the kernel checks their
        // sums against the target's length. Two threads update one element only by atomic or
        // volatile accesses. `scatter_few` gets whole warps, and no more picks than it has room for.
        unsafe {
            stream.launch(&kernel, Launch::new(threads.div_ceil(THREADS), THREADS), arguments)
        }
    }

    /// `Shape` in `scatter.cu`.
    pub(super) fn shape(&self, values: &View) -> [i64; 9] {
        let (shape, strides) = (values.shape(), &values.layout.strides);
        let column_steps = if let Columns::Even(steps) = self.columns { steps } else { [0; 2] };
        std::array::from_fn(|word| match word {
            0..3 => shape[word] as i64,
            3..6 => strides[word - 3] as i64,
            6 => self.target.len() as i64,
            _ => column_steps[word - 7] as i64,
        })
    }

    /// The kernel of a round that combines sorted picks, whose values have this type.
    fn round<O: Integer>(&self, values: DType) -> Instance {
        let [element, offset, value] = [T::DTYPE, O::DTYPE, values].map(DType::cpp);
        SCATTER.instance("scatter_runs", &[&self.update, &element, &offset, &value, &SHARE])
    }

    fn through_sort(&self, source: &Source<'_>) -> Result<()> {
        let offsets = match source {
            Source::Computed(offsets) => offsets.clone(),
            Source::InPlace(_, computed) => computed()?,
        };
        match u32::try_from(self.target.len()) {
            Ok(_) => self.in_order(&offsets.cast::<u32>()),
            Err(_) => self.in_order(&offsets.cast::<u64>()),
        }
    }

    fn in_order<O: Integer>(&self, offsets: &Expr<O>) -> Result<()> {
        let (stream, target) = self.target.parts();
        let kernels = [T::DTYPE, T::DTYPE.widened()].map(|values| self.round::<O>(values));
        let kernels = &kernels[..1 + usize::from(self.picks() > SHARE)];
        let sort = || offsets.eval()?.ravel()?.sort_with_order(self.target.len() as u64 - 1);
        let (offsets, order) = compile_ahead(stream, kernels, sort)?;
        // Allocate for every round first, so that running out of memory leaves the array unchanged.
        let mut rounds = vec![(offsets.parts().1.clone(), self.values.parts().1.clone())];
        let mut shape: Vec<_> = self.values.shape().into();
        while shape[1] > SHARE {
            shape[1] = 2 * shape[1].div_ceil(SHARE) - usize::from(shape[1] % SHARE == 1);
            // SAFETY: the previous round writes every element: two offsets and values for each
            // share, or one for a share with a single pick.
            rounds.push(unsafe {
                (
                    View::uninit(stream, O::DTYPE, &shape[1..2])?,
                    View::uninit(stream, T::DTYPE.widened(), &shape)?,
                )
            });
        }
        let kernels = rounds.iter().map(|(_, values)| self.round::<O>(values.dtype).load(stream));
        let (kernels, columns) = (kernels.collect::<Result<Vec<_>>>()?, &self.columns);
        let _claim = self.target.announce_write()?;
        for (round, (offsets, values)) in rounds.iter().enumerate() {
            let (next, picks) = (rounds.get(round + 1), offsets.layout.len());
            let arguments = (
                target.pointer_mut(),
                self.shape(values),
                columns.pointer(),
                offsets.pointer(),
                Pointer::or_null((round == 0).then(|| order.pointer())),
                values.pointer(),
                Pointer::or_null(next.map(|next| next.0.pointer_mut())),
                Pointer::or_null(next.map(|next| next.1.pointer_mut())),
                next.map_or(0, |next| next.0.layout.len()),
            );
            // SAFETY: the order is a permutation of the picks, the next round's buffers have room
            // for this round's output, and the kernel bounds-checks each element's offset.
            unsafe {
                stream.launch(
                    &kernels[round],
                    Launch::over(self.values.len() / self.picks() * picks.div_ceil(SHARE)),
                    arguments,
                )
            }?;
        }
        Ok(())
    }
}
