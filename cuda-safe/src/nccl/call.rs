//! One NCCL call, whatever its element type.

use bytemuck::Pod;
use cuda_sys::handles::{CUstream, ncclComm_t};
use cuda_sys::v12_9::nccl::{ncclDataType_t as Data, ncclRedOp_t as Op};
use half::{bf16, f16};

use crate::{Access, Result, Span};

mod sealed {
    pub trait Sealed {
        const DATA: super::Data;
    }
}

/// What can be reduced: the floats, and the integers of 8, 32 and 64 bits.
pub trait Number: Pod + sealed::Sealed {}

macro_rules! numbers {
    ($($number:ty: $data:ident),+) => {$(
        impl sealed::Sealed for $number {
            const DATA: Data = Data::$data;
        }

        impl Number for $number {}
    )+};
}

numbers! {
    i8: ncclInt8, u8: ncclUint8, i32: ncclInt32, u32: ncclUint32, i64: ncclInt64, u64: ncclUint64,
    f16: ncclFloat16, bf16: ncclBfloat16, f32: ncclFloat32, f64: ncclFloat64
}

/// How the ranks' elements are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "ncclRedOp_t")]
pub enum Reduction {
    /// Their sum.
    #[doc(alias = "ncclSum")]
    Sum,
    /// Their product.
    #[doc(alias = "ncclProd")]
    Product,
    /// The greatest.
    #[doc(alias = "ncclMax")]
    Max,
    /// The least.
    #[doc(alias = "ncclMin")]
    Min,
    /// Their sum, divided by the number of ranks.
    #[doc(alias = "ncclAvg")]
    Mean,
}

/// A reduction of elements of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Combine(pub(super) Data, pub(super) Op);

impl Combine {
    pub(super) fn of<T: Number>(reduction: Reduction) -> Self {
        let op = match reduction {
            Reduction::Sum => Op::ncclSum,
            Reduction::Product => Op::ncclProd,
            Reduction::Max => Op::ncclMax,
            Reduction::Min => Op::ncclMin,
            Reduction::Mean => Op::ncclAvg,
        };
        Self(T::DATA, op)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    AllReduce(Combine),
    Reduce(Combine, usize),
    ReduceScatter(Combine),
    Broadcast(usize),
    AllGather,
    Send(usize),
    Receive(usize),
}

/// A call whose spans have the lengths that its kind and count need on this rank.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) kind: Kind,
    /// The count as NCCL takes it: in elements for a reduction, and otherwise in bytes.
    pub(super) count: usize,
    pub(super) input: Option<Span<u8>>,
    pub(super) output: Option<Span<u8>>,
}

impl Call {
    pub(super) fn send(data: Span<u8>, peer: usize) -> Self {
        Self { kind: Kind::Send(peer), count: data.len(), input: Some(data), output: None }
    }

    pub(super) fn receive(data: Span<u8>, peer: usize) -> Self {
        Self { kind: Kind::Receive(peer), count: data.len(), input: None, output: Some(data) }
    }

    pub(super) fn accesses(&self) -> impl Iterator<Item = Access<'_>> {
        self.input.iter().map(Span::read).chain(self.output.iter().map(Span::write))
    }

    /// Whether either call writes memory that the other uses. The calls of a group run in no
    /// defined order.
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        let writes_over = |a: &Self, b: &Self| {
            let mut used = b.input.iter().chain(&b.output);
            a.output.as_ref().is_some_and(|output| used.any(|span| output.overlaps(span)))
        };
        writes_over(self, other) || writes_over(other, self)
    }

    /// # Safety
    /// `comm` is alive and no other thread is calling it, `stream` may use the spans, and the other
    /// ranks make matching calls.
    pub(super) unsafe fn enqueue(&self, comm: ncclComm_t, stream: CUstream) -> Result<()> {
        let [from, to] = [&self.input, &self.output]
            .map(|span| span.as_ref().map_or(0, Span::as_raw) as *mut std::ffi::c_void);
        let (n, bytes) = (self.count, Data::ncclUint8);
        // SAFETY: by this function's contract, and the spans have the lengths that the call needs.
        unsafe {
            match self.kind {
                _ if n == 0 => Ok(()),
                Kind::AllReduce(Combine(data, op)) => {
                    nccl!(ncclAllReduce(from, to, n, data, op, comm, stream))
                }
                Kind::Reduce(Combine(data, op), root) => {
                    nccl!(ncclReduce(from, to, n, data, op, root as i32, comm, stream))
                }
                Kind::ReduceScatter(Combine(data, op)) => {
                    nccl!(ncclReduceScatter(from, to, n, data, op, comm, stream))
                }
                Kind::Broadcast(root) => {
                    nccl!(ncclBroadcast(to, to, n, bytes, root as i32, comm, stream))
                }
                Kind::AllGather => nccl!(ncclAllGather(from, to, n, bytes, comm, stream)),
                Kind::Send(peer) => nccl!(ncclSend(from, n, bytes, peer as i32, comm, stream)),
                Kind::Receive(peer) => nccl!(ncclRecv(to, n, bytes, peer as i32, comm, stream)),
            }
        }
    }
}
