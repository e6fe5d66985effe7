//! Gathering, changing the split, and halos.

use cuda_safe::Result;

use super::Sharded;
use super::split::{Split, Window};
use super::transfer::Transfer;
use crate::error::ensure;
use crate::layout::axis_of;
use crate::{Array, Element, Int};

/// These are collective, with the errors that [the module](super) lists.
impl<T: Element> Sharded<T> {
    /// Copies the whole array to every rank, as a new row-major array.
    #[doc(alias = "all_gather")]
    pub fn gather(&self) -> Result<Array<T>> {
        self.world.counted("gather", || {
            let (call, mut reordered) = (format_args!("gather of {self:?}"), None);
            let window = self.world.exchange(call, || {
                // Allocate the row-major copy now, so that the other ranks learn if it does not
                // fit.
                if !self.split.arrives_row_major() {
                    reordered = Some(Array::zeros(self.world.stream(), self.shape())?);
                }
                self.transfer(|_| self.split.whole())
            })?;
            match reordered {
                Some(whole) => whole.assign(window).map(|()| whole),
                None => window.to_contiguous(),
            }
        })
    }

    /// A copy that is split evenly along `axis`, which may be the current split axis. In each new
    /// part, the old split axis is outermost in memory.
    #[doc(alias = "all_to_all", alias = "reshard", alias = "redistribute")]
    pub fn resplit(&self, axis: impl Int) -> Result<Self> {
        self.world.counted("resplit", || {
            self.split_along(self.world.checked("resplit", || axis_of(axis, self.shape().len()))?)
        })
    }

    /// Applies a filter or a stencil that looks at most `reach` rows to either side.
    ///
    /// `function` gets this rank's rows with a halo of `reach` rows on each side, and must return
    /// as many rows as it got. No halo is added past the array's ends, so the function's own border
    /// mode applies there, as on one GPU. For a mode that wraps round, use
    /// [`stencil_periodic`](Self::stencil_periodic).
    ///
    /// A rank with no rows gives `function` a few rows of zeros, to learn the shape of its result.
    ///
    /// ```no_run
    /// # use cuda_array::{ndimage::{self, Mode}, sharded::{Sharded, World}};
    /// # let world = World::alone(&cuda_array::Stream::on_device(0)?);
    /// let x = Sharded::from_fn(&world, [4], 0, |i| (&i[0] * &i[0]).cast::<f32>())?;
    /// let curvature = x.stencil(1, |x| ndimage::laplace(x, Mode::Nearest))?;
    /// assert_eq!(curvature.gather()?.to_vec()?, [1.0, 2.0, 2.0, -5.0]);
    /// # Ok::<(), cuda_array::Error>(())
    /// ```
    #[doc(alias = "halo", alias = "map_overlap", alias = "ghost")]
    pub fn stencil<U: Element>(
        &self,
        reach: usize,
        function: impl FnOnce(&Array<T>) -> Result<Array<U>>,
    ) -> Result<Sharded<U>> {
        self.with_halo("stencil", reach, false, function)
    }

    /// [`stencil`](Self::stencil) where the first row follows the last. It is an `Err` if `reach`
    /// is above the number of rows.
    pub fn stencil_periodic<U: Element>(
        &self,
        reach: usize,
        function: impl FnOnce(&Array<T>) -> Result<Array<U>>,
    ) -> Result<Sharded<U>> {
        self.with_halo("stencil_periodic", reach, true, function)
    }

    fn with_halo<U: Element>(
        &self,
        name: &str,
        reach: usize,
        is_periodic: bool,
        function: impl FnOnce(&Array<T>) -> Result<Array<U>>,
    ) -> Result<Sharded<U>> {
        self.world.counted(name, || {
            let (axis, own) = (self.axis(), self.rows());
            let rows = self.shape()[axis];
            self.world.checked(name, || {
                let fits = !is_periodic || reach <= rows || rows == 0;
                ensure!(fits, "a reach of {reach} is more than the {rows} rows");
                Ok(())
            })?;
            let window_of = |rank| self.split.with_halo(rank, reach, is_periodic);
            let mut input = match self.world.ranks() == 1 && !is_periodic {
                true => self.local.view(),
                false => {
                    let call = format_args!("{name} of {self:?} with a reach of {reach}");
                    self.world.exchange(call, || self.transfer(window_of))?
                }
            };
            if own.is_empty() && rows > 0 {
                // Many functions refuse an empty axis, as `pad` does.
                let len = reach.saturating_mul(2).saturating_add(1);
                let window = Window::new(axis, 0..if is_periodic { len } else { len.min(rows) });
                input = Array::zeros(self.world.stream(), self.split.shape_of(&window))?;
            }
            let (len, result) = (input.shape()[axis], function(&input.read_only())?);
            let shape = result.shape();
            ensure!(
                shape.get(axis) == Some(&len),
                "the result has shape {shape:?}, but must keep the {len} rows along axis {axis}"
            );
            let first = (own.start as i128 - window_of(self.world.rank()).range.start) as usize;
            self.with_part(result.slice_axis(axis, first..first + own.len())?)
        })
    }

    pub(super) fn split_along(&self, axis: usize) -> Result<Self> {
        let split = Split::even(self.shape(), axis, self.world.ranks())?;
        let call = format_args!("resplit of {self:?} along axis {axis}");
        let local = self.world.exchange(call, || self.transfer(|rank| split.part(rank)))?;
        Ok(Self::new(&self.world, split, local))
    }

    pub(super) fn transfer(&self, window_of: impl Fn(usize) -> Window) -> Result<Transfer<T>> {
        Transfer::new(&self.world, &self.local, &self.split, window_of)
    }
}
