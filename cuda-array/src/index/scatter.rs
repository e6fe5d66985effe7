//! Updating the elements of a selection.

use cuda_safe::{Launch, Result};

use super::selection::Selection;
use crate::compile::cuda_file;
use crate::eval::write::announced;
use crate::expr::{Term, check_same_context, materialize};
use crate::routine::{Pointer, Routines};
use crate::view::View;
use crate::{Array, DType, Element, Expr, Integer, Operand, Ordered};

const SCATTER: Routines = Routines(&[cuda_file!("scatter.cu")]);

/// How many sorted picks a thread goes through.
const SHARE: usize = 16;

/// Each of these takes `values` that broadcast to the shape of [`get`](Self::get), and gives the same
/// bits on every run. It is an `Err`, with the array unchanged, if the picks are wrong, the values do
/// not fit, or the array is read-only.
impl<T: Element> Selection<T> {
    /// Stores `values`. Where an element is picked more than once, the last value wins.
    pub fn set(&self, values: impl Operand<T>) -> Result<()> {
        self.update("SET", Expr::of(values)).map_err(|error| error.during("set"))
    }

    /// Adds `values`, as often as an element is picked.
    #[doc(alias = "scatter_add")]
    pub fn add(&self, values: impl Operand<T>) -> Result<()>
    where
        T: crate::Number,
    {
        self.update("ADD", Expr::of(values)).map_err(|error| error.during("add"))
    }

    /// Lowers each element to the least of its `values`. NaN wins.
    #[doc(alias = "scatter_min")]
    pub fn minimum(&self, values: impl Operand<T>) -> Result<()>
    where
        T: Ordered,
    {
        self.update("MIN", Expr::of(values)).map_err(|error| error.during("minimum"))
    }

    /// Raises each element to the greatest of its `values`. NaN wins.
    #[doc(alias = "scatter_max")]
    pub fn maximum(&self, values: impl Operand<T>) -> Result<()>
    where
        T: Ordered,
    {
        self.update("MAX", Expr::of(values)).map_err(|error| error.during("maximum"))
    }

    fn update(&self, update: &'static str, values: Expr<T>) -> Result<()> {
        let (plan, stream) = (self.plan.as_ref().map_err(Clone::clone)?, self.array.stream());
        self.array.parts().1.check_writable()?;
        let (target, first) = self.array.extent();
        let (offsets, picked) = self.offsets(plan, first, 0)?;
        let sizes = |axes: &[(usize, isize)]| axes.iter().map(|axis| axis.0).collect::<Vec<_>>();
        let groups = [sizes(&plan.outer), picked.to_vec(), sizes(&plan.inner)];

        // Storing one value, it does not matter which pick comes last.
        let is_one_value = update == "SET" && values.shape()?.iter().all(|&size| size == 1);
        values.term.stream.iter().try_for_each(|own| check_same_context(stream, own))?;
        let values =
            materialize(Expr::<T>::new(Term { stream: Some(stream.clone()), ..values.term }))?;
        let values = if values.may_share_memory(&target) { values.copy()? } else { values };
        let values = values.stored_in(&groups.concat())?;
        let values = values.reshape(groups.map(|group| group.iter().product::<usize>()))?;
        let is_atomic = update != "SET"
            && matches!(T::DTYPE, DType::I32 | DType::U32 | DType::I64 | DType::U64);
        let scatter = Scatter {
            update,
            is_atomic,
            needs_order: !(is_atomic || plan.is_distinct || is_one_value),
            columns: self.columns(plan, 0)?.eval()?,
            target,
            values,
        };
        if u32::try_from(scatter.target.len()).is_ok() {
            scatter.run(offsets.cast::<u32>())
        } else {
            scatter.run(offsets.cast::<u64>())
        }
    }
}

struct Scatter<T> {
    update: &'static str,
    is_atomic: bool,
    needs_order: bool,
    /// The array's extent.
    target: Array<T>,
    columns: Array<i64>,
    /// `[outer, picks, inner]`.
    values: Array<T>,
}

impl<T: Element> Scatter<T> {
    fn run<O: Integer>(&self, offsets: Expr<O>) -> Result<()> {
        // This is where a bad index shows, before anything is written.
        let offsets = offsets.eval()?.ravel()?;
        if self.values.is_empty() {
            return Ok(());
        }
        if self.needs_order {
            return self.in_order(&offsets);
        }
        let (stream, target) = self.target.parts();
        let kernel = SCATTER.kernel(
            stream,
            "scatter_each",
            &[&self.update, &T::DTYPE.cpp(), &O::DTYPE.cpp(), &self.is_atomic],
        )?;
        let shape = self.shape(self.values.parts().1);
        let arguments = (
            target.pointer_mut(),
            shape,
            self.columns.pointer(),
            offsets.pointer(),
            self.values.pointer(),
        );
        announced(stream, target, || {
            // SAFETY: there is an offset for each pick and each column, and the kernel bounds their sums.
            // Where two threads store to one element, they store one value.
            unsafe { stream.launch(&kernel, Launch::over(self.values.len()), arguments) }
        })
    }

    /// `Shape` in `scatter.cu`.
    fn shape(&self, values: &View) -> [i64; 7] {
        let (shape, strides) = (values.shape(), &values.layout.strides);
        std::array::from_fn(|word| match word {
            0..3 => shape[word] as i64,
            3..6 => strides[word - 3] as i64,
            _ => self.target.len() as i64,
        })
    }

    fn in_order<O: Integer>(&self, offsets: &Array<O>) -> Result<()> {
        let (stream, target) = self.target.parts();
        let (offsets, order) = offsets.sort_with_order(self.target.len() as u64 - 1)?;
        // Memory for every round is found first, so that running out of it changes nothing.
        let mut rounds = vec![(offsets.parts().1.clone(), self.values.parts().1.clone())];
        let mut shape: Vec<_> = self.values.shape().into();
        while shape[1] > SHARE {
            shape[1] = 2 * shape[1].div_ceil(SHARE) - usize::from(shape[1] % SHARE == 1);
            // SAFETY: the round before writes two of each for every share, or one for a single pick.
            rounds.push(unsafe {
                (
                    View::uninit(stream, O::DTYPE, &shape[1..2])?,
                    View::uninit(stream, T::DTYPE.widened(), &shape)?,
                )
            });
        }
        let kernels = rounds.iter().map(|(_, values)| {
            SCATTER.kernel(
                stream,
                "scatter_runs",
                &[&self.update, &T::DTYPE.cpp(), &O::DTYPE.cpp(), &values.dtype.cpp(), &SHARE],
            )
        });
        let kernels: Vec<_> = kernels.collect::<Result<_>>()?;
        for (round, (offsets, values)) in rounds.iter().enumerate() {
            let (next, picks) = (rounds.get(round + 1), offsets.layout.len());
            let arguments = (
                target.pointer_mut(),
                self.shape(values),
                self.columns.pointer(),
                offsets.pointer(),
                Pointer::or_null((round == 0).then(|| order.pointer())),
                values.pointer(),
                Pointer::or_null(next.map(|next| next.0.pointer_mut())),
                Pointer::or_null(next.map(|next| next.1.pointer_mut())),
                next.map_or(0, |next| next.0.layout.len()),
            );
            announced(stream, target, || {
                // SAFETY: the order is a permutation of the picks, the next round has room for what this
                // one leaves, and the kernel bounds each element's offset.
                unsafe {
                    stream.launch(
                        &kernels[round],
                        Launch::over(self.columns.len() * picks.div_ceil(SHARE)),
                        arguments,
                    )
                }
            })?;
        }
        Ok(())
    }
}
