//! The collectives and transfers, alone or in groups.

use bytemuck::Pod;
use smallvec::SmallVec;

use super::call::{Call, Combine, Kind};
use super::{Communicator, Number, Reduction};
use crate::error::ensure;
use crate::{Result, Span};

/// Calls that run together, so that none waits for another. A rank that both sends and receives
/// needs a group. The methods are those of [`Communicator`], but they only add the call to the
/// group.
///
/// All ranks must group their calls in the same way. No call may write memory that another call of
/// the group uses.
///
/// ```no_run
/// # fn ring(world: &cuda_safe::nccl::Communicator, out: &cuda_safe::Span<f32>,
/// #     into: &cuda_safe::Span<f32>) -> cuda_safe::Result<()> {
/// let (rank, ranks) = (world.rank(), world.ranks());
/// world.group().send(out, (rank + 1) % ranks)?.receive(into, (rank + ranks - 1) % ranks)?.run()
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is run"]
#[doc(alias = "ncclGroupStart", alias = "groupStart")]
pub struct Group<'a> {
    communicator: &'a Communicator,
    calls: SmallVec<[Call; 2]>,
}

impl Communicator {
    /// An empty group.
    pub fn group(&self) -> Group<'_> {
        Group { communicator: self, calls: SmallVec::new() }
    }
}

impl Group<'_> {
    /// Checks that the other ranks make matching calls, and then makes this group's calls and waits
    /// for them.
    ///
    /// # Errors
    /// If the ranks disagree, in which case no output is touched. A disagreement aborts the
    /// communicator only if the group has transfers with several peers, or both transfers and
    /// collectives. Also if the communicator is aborted for another reason, before the call or
    /// during it.
    #[doc(alias = "ncclGroupEnd")]
    pub fn run(&self) -> Result<()> {
        self.communicator.run(&self.calls)
    }

    /// Puts the calls on the stream, without checking the other ranks' calls and without waiting
    /// for the GPU. Call [`Communicator::synchronize`] before you trust the outputs.
    ///
    /// This can be [captured](crate::Stream::capture). Each replay then counts as such a call: it
    /// is under the time limit, and fails once the communicator is aborted.
    ///
    /// # Safety
    /// The other ranks concerned make matching calls, also with `enqueue`, at the same place in the
    /// order of their calls: the same collectives with the same types, lengths and roots, and a
    /// receive of the same size for each send. Otherwise NCCL may overrun any rank's buffers. Where
    /// the calls are captured, this holds for each replay, and the other ranks capture theirs too.
    ///
    /// # Errors
    /// If the communicator is aborted. Any failure here aborts it, since the other ranks rely on
    /// this rank's calls.
    pub unsafe fn enqueue(&self) -> Result<()> {
        // SAFETY: by this function's contract.
        unsafe { self.communicator.enqueue(&self.calls) }
    }

    fn with(mut self, call: Call) -> Result<Self> {
        let ranks = self.communicator.ranks();
        if let Kind::Reduce(_, rank)
        | Kind::Broadcast(rank)
        | Kind::Send(rank)
        | Kind::Receive(rank) = call.kind
        {
            ensure!(rank < ranks, InvalidArgument, "there is no rank {rank} of {ranks}");
        }
        ensure!(
            !self.calls.iter().any(|earlier| earlier.conflicts_with(&call)),
            InvalidArgument,
            "an output overlaps another span of the group"
        );
        self.calls.push(call);
        Ok(self)
    }

    /// Checks that `part` is either piece `index` of `whole`, as in a call in place, or does not
    /// overlap `whole`.
    fn check_apart<T: Pod>(part: &Span<T>, whole: &Span<T>, index: usize) -> Result<()> {
        let in_place = part.as_raw() == whole.as_raw() + (index * part.byte_len()) as u64;
        ensure!(
            in_place || !part.overlaps(whole),
            InvalidArgument,
            "{part:?} and {whole:?} overlap other than as a call in place"
        );
        Ok(())
    }

    fn collective<T: Pod>(
        self,
        kind: Kind,
        count: usize,
        input: &Span<T>,
        output: Option<&Span<T>>,
    ) -> Result<Self> {
        self.with(Call { kind, count, input: Some(input.bytes()), output: output.map(Span::bytes) })
    }

    /// Adds a transfer of each rank's piece of `whole`.
    fn with_each<T: Pod>(self, whole: &Span<T>, call: fn(Span<u8>, usize) -> Call) -> Result<Self> {
        let ranks = self.communicator.ranks();
        let len = whole.len() / ranks;
        (0..ranks).try_fold(self, |group, peer| {
            group.with(call(whole.slice(peer * len..(peer + 1) * len)?.bytes(), peer))
        })
    }
}

fn check_len<T: Pod>(what: &str, span: &Span<T>, pieces: usize, each: usize) -> Result<()> {
    ensure!(
        pieces.checked_mul(each) == Some(span.len()),
        InvalidArgument,
        "the {what} must have {pieces} x {each} elements, not {}",
        span.len()
    );
    Ok(())
}

/// Defines each call twice: as a method of `Group` that adds it, and as a method of `Communicator`
/// that runs it alone.
macro_rules! calls {
    ($(
        $(#[$doc:meta])*
        fn $name:ident<T: $bound:ident>($group:ident, $rank:pat, $ranks:pat
            $(, $parameter:ident: $type:ty)+) $body:block
    )+) => {
        /// Each method returns an error if the lengths do not fit, if there is no such rank, or if
        /// an output overlaps another span.
        impl Group<'_> {$(
            $(#[$doc])*
            pub fn $name<T: $bound>(self $(, $parameter: $type)+) -> Result<Self> {
                let ($rank, $ranks) = (self.communicator.rank(), self.communicator.ranks());
                let add = |$group: Self| $body;
                add(self).map_err(|error: crate::Error| error.during(stringify!($name)))
            }
        )+}

        /// Each method makes a [`Group`] of one call and [runs](Group::run) it, and has the errors
        /// of both steps.
        impl Communicator {$(
            $(#[$doc])*
            pub fn $name<T: $bound>(&self $(, $parameter: $type)+) -> Result<()> {
                let group = self.group().$name($($parameter),+)?;
                group.run().map_err(|error| error.during(stringify!($name)))
            }
        )+}
    };
}

calls! {
    /// Combines all ranks' inputs into every rank's output, which may be its input.
    #[doc(alias = "ncclAllReduce", alias = "allReduce")]
    fn all_reduce<T: Number>(group, _, _, input: &Span<T>, output: &Span<T>, reduction: Reduction) {
        check_len("output", output, 1, input.len())?;
        Self::check_apart(input, output, 0)?;
        let kind = Kind::AllReduce(Combine::of::<T>(reduction));
        group.collective(kind, input.len(), input, Some(output))
    }

    /// Combines all ranks' inputs into the output of `root`. The others' outputs are not used.
    #[doc(alias = "ncclReduce")]
    fn reduce<T: Number>(
        group, rank, _, input: &Span<T>, output: &Span<T>, reduction: Reduction, root: usize
    ) {
        if rank == root {
            check_len("output", output, 1, input.len())?;
            Self::check_apart(input, output, 0)?;
        }
        let kind = Kind::Reduce(Combine::of::<T>(reduction), root);
        group.collective(kind, input.len(), input, (rank == root).then_some(output))
    }

    /// Combines all ranks' inputs, and gives each rank its piece of the result. The output may be
    /// that piece of the input.
    #[doc(alias = "ncclReduceScatter", alias = "reduceScatter")]
    fn reduce_scatter<T: Number>(
        group, rank, ranks, input: &Span<T>, output: &Span<T>, reduction: Reduction
    ) {
        check_len("input", input, ranks, output.len())?;
        Self::check_apart(output, input, rank)?;
        let kind = Kind::ReduceScatter(Combine::of::<T>(reduction));
        group.collective(kind, output.len(), input, Some(output))
    }

    /// Copies the `data` of `root` over that of every other rank.
    #[doc(alias = "ncclBroadcast")]
    fn broadcast<T: Pod>(group, _, _, data: &Span<T>, root: usize) {
        group.collective(Kind::Broadcast(root), data.byte_len(), data, Some(data))
    }

    /// Puts all ranks' inputs, in order, into every rank's output. The input may be this rank's
    /// piece of the output.
    #[doc(alias = "ncclAllGather", alias = "allGather")]
    fn all_gather<T: Pod>(group, rank, ranks, input: &Span<T>, output: &Span<T>) {
        check_len("output", output, ranks, input.len())?;
        Self::check_apart(input, output, rank)?;
        group.collective(Kind::AllGather, input.byte_len(), input, Some(output))
    }

    /// Puts all ranks' inputs, in order, into the output of `root`. The others' outputs are not
    /// used.
    fn gather<T: Pod>(group, rank, ranks, input: &Span<T>, output: &Span<T>, root: usize) {
        let group = group.with(Call::send(input.bytes(), root))?;
        if rank != root {
            return Ok(group);
        }
        check_len("output", output, ranks, input.len())?;
        group.with_each(output, Call::receive)
    }

    /// Gives each rank its piece of the input of `root`. The others' inputs are not used.
    fn scatter<T: Pod>(group, rank, ranks, input: &Span<T>, output: &Span<T>, root: usize) {
        let group = group.with(Call::receive(output.bytes(), root))?;
        if rank != root {
            return Ok(group);
        }
        check_len("input", input, ranks, output.len())?;
        group.with_each(input, Call::send)
    }

    /// Sends piece `j` of rank `i`'s input to piece `i` of rank `j`'s output.
    fn all_to_all<T: Pod>(group, _, ranks, input: &Span<T>, output: &Span<T>) {
        check_len("input", input, ranks, input.len() / ranks)?;
        check_len("output", output, 1, input.len())?;
        group.with_each(input, Call::send)?.with_each(output, Call::receive)
    }

    /// Sends `data` to `peer`, which receives as many bytes.
    #[doc(alias = "ncclSend")]
    fn send<T: Pod>(group, _, _, data: &Span<T>, peer: usize) {
        group.with(Call::send(data.bytes(), peer))
    }

    /// Fills `data` with what `peer` sends.
    #[doc(alias = "ncclRecv", alias = "recv")]
    fn receive<T: Pod>(group, _, _, data: &Span<T>, peer: usize) {
        group.with(Call::receive(data.bytes(), peer))
    }
}
