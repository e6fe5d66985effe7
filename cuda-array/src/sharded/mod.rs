//! One array over several GPUs and hosts, with the feature `nccl`.
//!
//! Every rank runs the same program, and holds its own rows of each [`Sharded`] array. `mpirun`,
//! `srun` or `torchrun` starts the ranks. Without a launcher there is a single rank, which needs no
//! NCCL.
//!
//! ```
//! use std::time::Duration;
//! use cuda_array::sharded::{Sharded, World};
//!
//! let world = World::from_env(".", Duration::from_secs(60))?;
//! let x = Sharded::from_fn(&world, [4, 2], 0, |i| (&i[0] * 2 + &i[1]).cast::<f32>())?;
//! let mean = x.mean(0)?;                         // an `Array`, which every rank holds whole
//! let centred = x.map(|part| part - &mean)?;     // one kernel on each rank
//! assert_eq!(centred.t_matmul(&centred)?.to_vec()?, [20.0; 4]);
//! # Ok::<(), cuda_array::Error>(())
//! ```
//!
//! A *collective* call is one that all ranks make, in the same order and with the same arguments.
//! With several ranks, such a call waits for its data, and cannot be captured in a graph. The other
//! calls are local.
//!
//! # Errors
//!
//! Besides the errors of the same work on an [`Array`], a collective call is an `Err` on every
//! rank:
//!
//! - If one rank has a bad argument, or cannot prepare its part. The ranks can then go on.
//! - If the ranks disagree on the call, or an earlier call has failed or panicked on only some of
//!   them. They may then be at different places in the program, so all later collective calls fail
//!   too.
//! - If a rank is dead, or does not make the call within the time limit. All later collective calls
//!   fail in this case too.

mod agreement;
mod create;
#[cfg(feature = "npy")]
mod files;
#[cfg(feature = "cufft")]
mod fourier;
mod moves;
mod products;
mod reduce;
mod split;
mod transfer;
mod world;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use cuda_safe::Result;

use self::split::Split;
pub use self::world::World;
use crate::error::ensure;
use crate::graph::check_same_context;
use crate::layout::broadcast_shapes;
use crate::{Array, Element, Expr, Operand};

/// An array that is split along one axis among the ranks of a [`World`]. Its indices along that
/// axis are its *rows*. Each rank holds a range of consecutive rows, in rank order, and a range may
/// be empty.
#[doc(alias = "DistributedArray", alias = "DTensor")]
pub struct Sharded<T> {
    /// This rank's part. It has the shape that `split` gives this rank, and is in the world's
    /// context.
    local: Array<T>,
    split: Arc<Split>,
    world: World,
}

impl<T: Element> Sharded<T> {
    /// This rank's part. Assigning to it changes the array.
    pub fn local(&self) -> &Array<T> {
        &self.local
    }

    /// The shape of the whole.
    pub fn shape(&self) -> &[usize] {
        self.split.shape()
    }

    /// The axis along which the array is split.
    pub fn axis(&self) -> usize {
        self.split.axis()
    }

    /// The rows that this rank holds.
    pub fn rows(&self) -> Range<usize> {
        self.split.rows(self.world.rank())
    }

    /// The ranks that hold the array.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// Applies `function` to each rank's part, and evaluates the result. The function must treat
    /// each row independently, and keep the rows along the same axis. The other axes may change.
    ///
    /// ```
    /// # use cuda_array::{Array, sharded::{Sharded, World}};
    /// # let world = World::alone(&cuda_array::Stream::on_device(0)?);
    /// let weights = Array::from_slice(world.stream(), [2, 1], &[10, 100])?;
    /// let x = Sharded::from_fn(&world, [2, 2], 0, |i| &i[0] + &i[1])?;
    /// let y = x.map(|part| part + 1)?;
    /// let z = x.map(|part| (part * x.beside(&y) * x.part_of(&weights)).sum(1))?;
    /// assert_eq!(z.gather()?.to_vec()?, [20, 800]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result has another number of rows, or as for [`Expr::eval`].
    pub fn map<U: Element, O: Operand<U>>(
        &self,
        function: impl FnOnce(&Array<T>) -> O,
    ) -> Result<Sharded<U>> {
        self.try_map(|part| Expr::of(function(part)).eval())
    }

    /// [`map`](Self::map) with a function that makes an array, such as a sort within the rows.
    ///
    /// # Errors
    /// If the function fails, or its result has another number of rows.
    pub fn try_map<U: Element>(
        &self,
        function: impl FnOnce(&Array<T>) -> Result<Array<U>>,
    ) -> Result<Sharded<U>> {
        self.world.counted("map", || self.with_part(function(&self.local)?))
    }

    /// This rank's part of `other`, to combine with this rank's part of `self`. The expression
    /// holds an error unless both arrays have the same number of axes and the same split.
    #[track_caller]
    pub fn beside<U: Element>(&self, other: &Sharded<U>) -> Expr<U> {
        Expr::attempt("beside", || {
            ensure!(
                self.shape().len() == other.shape().len(),
                "shapes {:?} and {:?} have different numbers of axes",
                self.shape(),
                other.shape()
            );
            self.check_split_like(other).map(|()| other.local.expr())
        })
    }

    /// The slice of `whole` that lines up with this rank's part, where every rank holds all of
    /// `whole`. The expression holds an error unless `whole` broadcasts to the array's full shape.
    #[track_caller]
    pub fn part_of<U: Element>(&self, whole: impl Operand<U>) -> Expr<U> {
        let whole = Expr::of(whole);
        Expr::attempt("part_of", || {
            let (own, shape) = (whole.shape()?, self.shape());
            let fits = broadcast_shapes(own, shape).is_ok_and(|both| both[..] == *shape);
            ensure!(fits, "shape {own:?} does not broadcast to {shape:?}");
            Ok(match (self.axis() + own.len()).checked_sub(shape.len()) {
                Some(axis) if own[axis] == shape[self.axis()] => {
                    whole.slice_axis(axis, self.rows())
                }
                _ => whole.clone(),
            })
        })
    }

    /// An array that is split like this one, with `local` as this rank's part.
    fn with_part<U: Element>(&self, local: Array<U>) -> Result<Sharded<U>> {
        check_same_context(self.world.stream(), local.stream())?;
        let split = match local.shape() == self.local.shape() {
            true => Arc::clone(&self.split),
            false => Arc::new(self.split.with_part(self.world.rank(), local.shape())?),
        };
        Ok(Sharded { local, split, world: self.world.clone() })
    }

    fn check_split_like<U: Element>(&self, other: &Sharded<U>) -> Result<()> {
        ensure!(self.world.is(&other.world), "the arrays belong to different worlds");
        ensure!(
            self.split.has_rows_of(&other.split),
            "{self:?} and {other:?} are split differently: `resplit` both"
        );
        Ok(())
    }
}

/// The text is the same on every rank, so that the ranks can use it to compare their calls.
impl<T: Element> fmt::Debug for Sharded<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sharded({}, {})", T::DTYPE, self.split)
    }
}

static_assertions::assert_impl_all!(Sharded<f32>: Send, Sync);
