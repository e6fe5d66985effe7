//! Finding out whether the ranks are about to make matching calls.
//!
//! Each rank describes its calls in fixed-size summaries, which the ranks exchange before they make
//! the calls. The summary of the collectives goes to all ranks, and the summaries of the transfers
//! go to each peer concerned. A rank makes no real call until its summaries have matched, so a
//! transfer of a summary is only ever paired with another such transfer.

use std::collections::BTreeMap;
use std::fmt;

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_128;

use super::call::{Call, Combine, Kind};
use super::link::Link;
use crate::error::error;
use crate::{Context, Error, HostBuffer, Result, Stream};

/// A summary of a list of calls: their hash in two words, their number, and the sum of their
/// counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
struct Summary([u64; 4]);

// SAFETY: it is a transparent wrapper of integers.
unsafe impl Zeroable for Summary {}
// SAFETY: as for `Zeroable`.
unsafe impl Pod for Summary {}

impl Summary {
    fn add(&mut self, [a, b, c, d]: [usize; 4], count: usize) {
        let [low, high, calls, total] = self.0;
        let words = [low, high, a as u64, b as u64, c as u64, d as u64, count as u64];
        let hash = xxh3_128(bytemuck::bytes_of(&words));
        self.0 = [hash as u64, (hash >> 64) as u64, calls + 1, total.wrapping_add(count as u64)];
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} call(s) with a count of {} in all", self.0[2], self.0[3])
    }
}

#[derive(Debug, Default, PartialEq)]
struct Summaries {
    collectives: Option<Summary>,
    /// For each peer, the summaries of what is sent to it and of what is received from it.
    transfers: BTreeMap<usize, [Summary; 2]>,
}

impl Summaries {
    fn of(calls: impl IntoIterator<Item = (Kind, usize)>) -> Self {
        let mut summaries = Self::default();
        let reduction = |tag, Combine(data, op), root| [tag, data.0 as usize, op.0 as usize, root];
        for (kind, count) in calls {
            let words = match kind {
                Kind::Send(peer) | Kind::Receive(peer) => {
                    let way = usize::from(kind == Kind::Receive(peer));
                    summaries.transfers.entry(peer).or_default()[way].add([0; 4], count);
                    continue;
                }
                Kind::AllReduce(combine) => reduction(1, combine, 0),
                Kind::Reduce(combine, root) => reduction(2, combine, root),
                Kind::ReduceScatter(combine) => reduction(3, combine, 0),
                Kind::Broadcast(root) => [4, 0, 0, root],
                Kind::AllGather => [5, 0, 0, 0],
            };
            summaries.collectives.get_or_insert_default().add(words, count);
        }
        summaries
    }

    /// The first disagreement with each rank's collectives, or with each peer's transfers.
    fn disagreement(&self, collectives: &[Summary], transfers: &[[Summary; 2]]) -> Option<Error> {
        if let Some(ours) = self.collectives
            && let Some(rank) = collectives.iter().position(|theirs| *theirs != ours)
        {
            return Some(error!(
                InvalidArgument,
                "the ranks disagree on a collective's kind, type, reduction, root or count: this \
                 rank makes {ours}, and rank {rank} {}",
                collectives[rank]
            ));
        }
        let mut pairs = self.transfers.iter().zip(transfers);
        let ((peer, ours), theirs) = pairs.find(|((_, ours), t)| **ours != [t[1], t[0]])?;
        Some(error!(
            InvalidArgument,
            "the ranks disagree on a transfer, in bytes: this rank sends in {} and receives in {}, \
             but rank {peer} receives in {} and sends in {}",
            ours[0],
            ours[1],
            theirs[1],
            theirs[0]
        ))
    }
}

/// The buffer through which summaries are exchanged. It is pinned host memory, which NCCL's kernels
/// use directly, since copies to the device and back would take longer than the exchange.
#[derive(Debug)]
pub(super) struct SummaryBuffer(HostBuffer<Summary>);

impl SummaryBuffer {
    /// Pinning memory may wait for kernels that are waiting for this rank, so the buffer is made
    /// once, before joining.
    pub(super) fn new(context: &Context, ranks: usize) -> Result<Self> {
        // For each peer: two summaries sent, two received, and the summary of its collectives.
        context.pinned(5 * ranks).map(Self)
    }
}

/// Exchanges the summaries of `calls`, and compares them. After an outer error the ranks are out of
/// step. An inner error is a disagreement that every rank concerned has seen too, so they can all
/// go on.
pub(super) fn agree(
    link: &Link,
    gpu: &Stream,
    SummaryBuffer(buffer): &mut SummaryBuffer,
    calls: &[Call],
) -> Result<Result<()>> {
    let summaries = Summaries::of(calls.iter().map(|call| (call.kind, call.count)));
    let gathered = summaries.collectives.map_or(0, |_| link.ranks);
    let peers = 2 * summaries.transfers.len();
    // The layout is: the transfers' outgoing summaries, their incoming ones, and every rank's
    // summary of collectives.
    let mut host: Vec<_> = summaries.transfers.values().flatten().copied().collect();
    host.resize(2 * peers + gathered, summaries.collectives.unwrap_or_default());
    buffer.host_mut()?[..host.len()].copy_from_slice(&host);
    let part = |start: usize, len: usize| Ok::<_, Error>(buffer.slice(start..start + len)?.bytes());

    let mut exchange = Vec::new();
    for (index, &peer) in summaries.transfers.keys().enumerate() {
        exchange.push(Call::send(part(2 * index, 2)?, peer));
        exchange.push(Call::receive(part(peers + 2 * index, 2)?, peer));
    }
    if gathered > 0 {
        let (input, output) = (part(2 * peers + link.rank, 1).ok(), part(2 * peers, gathered).ok());
        exchange.push(Call { kind: Kind::AllGather, count: size_of::<Summary>(), input, output });
    }
    // SAFETY: as the module says, these calls are only paired with calls of the same size.
    unsafe { link.enqueue(gpu, &exchange) }?;
    link.synchronize()?;

    let received = buffer.host()?;
    let (transfers, collectives) = received[peers..host.len()].split_at(peers);
    let exchanges = summaries.transfers.len() + usize::from(gathered > 0);
    match summaries.disagreement(collectives, transfers.as_chunks().0) {
        None => Ok(Ok(())),
        Some(error) if exchanges == 1 => Ok(Err(error)),
        // Ranks whose own summaries matched are going ahead with their calls.
        Some(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::nccl::Reduction;

    fn any_calls(random: &mut Rng, peer: usize) -> Vec<(Kind, usize)> {
        let call = |random: &mut Rng| {
            let reduction = if random.bool() { Reduction::Sum } else { Reduction::Max };
            let combine = [Combine::of::<f32>, Combine::of::<f64>][random.usize(..2)](reduction);
            let root = random.usize(..2);
            let kinds = [
                Kind::AllReduce(combine),
                Kind::Reduce(combine, root),
                Kind::ReduceScatter(combine),
                Kind::Broadcast(root),
                Kind::AllGather,
                Kind::Send(peer),
                Kind::Receive(peer),
            ];
            (kinds[random.usize(..7)], random.usize(1..3))
        };
        (0..random.usize(1..3)).map(|_| call(random)).collect()
    }

    /// The collectives, the counts sent and the counts received, each in order.
    fn sorted(calls: &[(Kind, usize)]) -> (Vec<(Kind, usize)>, Vec<usize>, Vec<usize>) {
        let mut lists = (Vec::new(), Vec::new(), Vec::new());
        for &(kind, count) in calls {
            match kind {
                Kind::Send(_) => lists.1.push(count),
                Kind::Receive(_) => lists.2.push(count),
                _ => lists.0.push((kind, count)),
            }
        }
        lists
    }

    #[test]
    fn two_ranks_agree_exactly_when_their_calls_match() {
        let mut random = Rng::with_seed(8);
        let mut matches = 0;
        for _ in 0..30_000 {
            let (first, second) = (any_calls(&mut random, 1), any_calls(&mut random, 0));
            let (a, b) = (sorted(&first), sorted(&second));
            let matching = (&a.0, &a.1, &a.2) == (&b.0, &b.2, &b.1);
            let accepts = |ours: &[_], theirs: &[_]| {
                let [ours, theirs] =
                    [ours, theirs].map(|calls| Summaries::of(calls.iter().copied()));
                let transfers = theirs.transfers.into_values().next().unwrap_or_default();
                ours.disagreement(&[theirs.collectives.unwrap_or_default()], &[transfers]).is_none()
            };
            assert_eq!(accepts(&first, &second) && accepts(&second, &first), matching);
            matches += usize::from(matching);
        }
        assert!(matches > 100);
    }
}
