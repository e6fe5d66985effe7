//! Creating sharded arrays.

#![allow(unsafe_code)]

use std::sync::Arc;

use cuda_safe::Result;

use super::split::Split;
use super::{Sharded, World};
use crate::layout::axis_of;
use crate::{Array, Element, Expr, Int, Operand};

impl<T: Element> Sharded<T> {
    /// Joins the ranks' arrays along `axis`, in rank order and without a copy. The parts may have
    /// any numbers of rows. This call is collective.
    ///
    /// # Errors
    /// If there is no such axis, the parts' sizes differ along another axis, or a part is not on
    /// its rank's GPU.
    pub fn from_parts(world: &World, part: Array<T>, axis: impl Int) -> Result<Self> {
        world.counted("from_parts", || {
            let axis = world.checked("from_parts", || axis_of(axis, part.ndim()))?;
            let (before, after) = (&part.shape()[..axis], &part.shape()[axis + 1..]);
            let (dtype, len) = (T::DTYPE, part.shape()[axis]);
            let local = part.on(world.stream());
            let lens = match world.ranks() {
                1 => vec![len as u64],
                _ => world
                    .stacked(
                        format_args!("from_parts of {dtype}, {before:?} × rows × {after:?}"),
                        || {
                            let stream = local.as_ref().map_err(Clone::clone)?.stream();
                            Array::from_slice(stream, [], &[len as u64])
                        },
                    )?
                    .to_vec()?,
            };
            let split = Split::of_lens(part.shape(), axis, lens.iter().map(|&len| len as usize))?;
            Ok(Self::new(world, split, local?))
        })
    }

    /// Splits `whole` evenly along `axis`. It must be the same array or expression on every rank.
    ///
    /// If `whole` is a random draw or another short element-wise expression, each rank computes
    /// only its own rows. So the whole need not fit one GPU, and generators with the same seed give
    /// the same array whatever the number of ranks.
    ///
    /// ```no_run
    /// # use cuda_array::{random::Generator, sharded::{Sharded, World}};
    /// # let world = World::alone(&cuda_array::Stream::on_device(0)?);
    /// let random = Generator::new(world.stream(), 7);
    /// let x = Sharded::from_whole(&world, random.standard_normal::<f32>([1000, 3]), 0)?;
    /// assert_eq!(x.shape(), [1000, 3]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such axis, or as for [`Expr::eval`].
    #[doc(alias = "scatter", alias = "distributed_array")]
    pub fn from_whole(world: &World, whole: impl Operand<T>, axis: impl Int) -> Result<Self> {
        world.counted("from_whole", || {
            let whole = Expr::of(whole);
            let axis = axis_of(axis, whole.shape()?.len())?;
            let split = Split::even(whole.shape()?, axis, world.ranks())?;
            let local = whole.slice_axis(axis, split.rows(world.rank())).eval()?;
            Ok(Self::new(world, split, local.on(world.stream())?))
        })
    }

    /// An array of `shape`, split evenly along `axis`, whose elements are `function` of their
    /// indices in the whole array. The function gets an index expression for each axis, and its
    /// result must broadcast to the shape of those expressions.
    ///
    /// # Errors
    /// If there is no such axis, or as for [`Array::assign`].
    #[doc(alias = "fromfunction")]
    pub fn from_fn<O: Operand<T>>(
        world: &World,
        shape: impl AsRef<[usize]>,
        axis: impl Int,
        function: impl FnOnce(&[Expr<i64>]) -> O,
    ) -> Result<Self> {
        world.counted("from_fn", || {
            let (shape, gpu, rank) = (shape.as_ref(), world.stream(), world.rank());
            let axis = axis_of(axis, shape.len())?;
            let split = Split::even(shape, axis, world.ranks())?;
            let part = split.shape_of(&split.part(rank));
            let mut indices = Vec::from_iter((0..part.len()).map(|at| Expr::index(gpu, &part, at)));
            indices[axis] = &indices[axis] + split.rows(rank).start as i64;
            // SAFETY: the array is returned only if the assignment has written every element.
            let local = unsafe { Array::uninit(gpu, &part) }?;
            local.assign(function(&indices)).map(|()| Self::new(world, split, local))
        })
    }

    /// `local` has the shape that `split` gives this rank, and is in the world's context.
    pub(super) fn new(world: &World, split: Split, local: Array<T>) -> Self {
        Self { local, split: Arc::new(split), world: world.clone() }
    }
}
