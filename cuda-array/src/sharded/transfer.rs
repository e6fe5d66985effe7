//! Giving each rank a window of a split array. Every operation that moves data between ranks uses a
//! transfer.

#![allow(unsafe_code)]

use std::fmt;

use cuda_safe::nccl::Communicator;
use cuda_safe::{Result, Span};

use super::World;
use super::split::{Piece, Split, Window};
use crate::graph::check_same_context;
use crate::{Array, Element};

/// One rank's side of an exchange, with all its memory allocated.
pub(super) struct Transfer<T> {
    sends: Vec<(usize, Span<u8>)>,
    receives: Vec<(usize, Span<u8>)>,
    /// The result. It already holds this rank's own pieces, and `receives` cover the rest.
    window: Array<T>,
}

impl<T: Element> Transfer<T> {
    /// Packs the pieces of `local` that the other ranks need. `local` is this rank's part of
    /// `split`.
    ///
    /// The window has the split axis outermost in memory. So each piece that arrives is contiguous
    /// in the window, and needs no buffer of its own.
    pub(super) fn new(
        world: &World,
        local: &Array<T>,
        split: &Split,
        window_of: impl Fn(usize) -> Window,
    ) -> Result<Self> {
        check_same_context(world.stream(), local.stream())?;
        let (rank, own) = (world.rank(), window_of(world.rank()));
        let source = |window: &Window, piece: &Piece| {
            local.slice_axis(window.axis, piece.source.clone())?.moveaxis(split.axis(), 0)
        };
        let mut shape = split.shape_of(&own);
        shape[..=split.axis()].rotate_right(1);
        // SAFETY: the ranks' pieces cover the array, which is returned only once all have arrived.
        let rows = unsafe { Array::<T>::uninit(world.stream(), shape) }?;
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        // A gather sends the same piece to every rank, and packs it once.
        let mut packed: Option<(_, Span<u8>)> = None;
        for peer in 0..world.ranks() {
            for piece in split.pieces(peer, &own) {
                let target = rows.slice_axis(0, piece.target.clone())?;
                match peer == rank {
                    true => target.assign(source(&own, &piece)?)?,
                    false => receives.push((peer, target.span()?.bytes())),
                }
            }
            let theirs = window_of(peer);
            for piece in split.pieces(rank, &theirs).into_iter().filter(|_| peer != rank) {
                let bytes = match packed {
                    Some((range, bytes)) if range == piece.source => bytes,
                    _ => source(&theirs, &piece)?.to_contiguous()?.span()?.bytes(),
                };
                sends.push((peer, bytes.clone()));
                packed = Some((piece.source, bytes));
            }
        }
        Ok(Self { sends, receives, window: rows.moveaxis(0, split.axis())? })
    }

    fn run(&self, communicator: &Communicator) -> Result<()> {
        let mut group = communicator.group();
        for (peer, bytes) in &self.sends {
            group = group.send(bytes, *peer)?;
        }
        for (peer, bytes) in &self.receives {
            group = group.receive(bytes, *peer)?;
        }
        group.run()
    }
}

impl World {
    /// Runs a transfer once all ranks are in `call` and have prepared theirs. Returns this rank's
    /// window.
    pub(super) fn exchange<T: Element>(
        &self,
        call: fmt::Arguments<'_>,
        prepare: impl FnOnce() -> Result<Transfer<T>>,
    ) -> Result<Array<T>> {
        let run = |communicator: &Communicator, transfer: &Transfer<T>| transfer.run(communicator);
        self.agreed_then(call, prepare, run).map(|transfer| transfer.window)
    }

    /// Stacks the ranks' arrays along a new first axis. Ranks that agree on `call` must make arrays
    /// of the same shape.
    pub(super) fn stacked<T: Element>(
        &self,
        call: fmt::Arguments<'_>,
        own: impl FnOnce() -> Result<Array<T>>,
    ) -> Result<Array<T>> {
        self.exchange(call, || {
            let own = own()?.expand_dims(0)?;
            let split = Split::of_lens(own.shape(), 0, vec![1; self.ranks()])?;
            Transfer::new(self, &own, &split, |_| split.whole())
        })
    }
}
