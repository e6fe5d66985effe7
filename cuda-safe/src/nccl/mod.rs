//! Communication between GPUs, in one process or many, with NCCL.
//!
//! ```no_run
//! use std::time::Duration;
//! use cuda_safe::nccl::{Communicator, Reduction, UniqueId};
//!
//! # let (rank, ranks, bytes) = (0, 2, UniqueId::new()?.to_bytes());
//! // One rank made an id, and sent its bytes to the others.
//! let id = UniqueId::from_bytes(bytes);
//! let gpu = cuda_safe::Stream::on_device(rank)?;
//! let world = Communicator::new(&gpu, &id, rank, ranks, Duration::from_secs(60))?;
//! let gradient = gpu.full(1000, 1.0f32)?;
//! world.all_reduce(&gradient, &gradient, Reduction::Sum)?;
//! # Ok::<(), cuda_safe::Error>(())
//! ```
//!
//! Under `mpirun` or `srun`, [`Job`] finds the rank and passes the id.
//!
//! NCCL trusts the ranks to make matching calls, and may overrun a buffer if they do not. So in a
//! safe call the ranks first compare what they are about to do, and the call returns only once the
//! data has arrived, or with an error. [`Group::enqueue`] neither compares nor waits, and is
//! `unsafe`.

/// Calls an NCCL function, inside the caller's `unsafe` block, and checks its status.
macro_rules! nccl {
    ($function:ident $arguments:tt) => {
        $crate::nccl::check(
            stringify!($function),
            cuda_sys::v12_9::nccl::Api::get()?.$function $arguments,
        )
    };
}

mod agreement;
mod call;
mod communicator;
mod group;
mod job;
mod link;
mod peers;

use std::ffi::CStr;

pub use call::{Number, Reduction};
pub use communicator::{Communicator, UniqueId};
use cuda_sys::v12_9::nccl::{Api, ncclResult_t};
use cuda_sys::{Library, MissingSymbol};
pub use group::Group;
pub use job::Job;

use crate::{ErrorKind, Result, vendor};

/// Converts a status. `ncclInProgress` counts as success.
#[inline]
fn check(call: &str, status: Result<ncclResult_t, MissingSymbol>) -> Result<()> {
    let status = status?;
    let kind = match status {
        ncclResult_t::ncclSuccess | ncclResult_t::ncclInProgress => return Ok(()),
        ncclResult_t::ncclInvalidArgument => ErrorKind::InvalidArgument,
        ncclResult_t::ncclInvalidUsage => ErrorKind::InvalidState,
        _ => ErrorKind::Other,
    };
    let error = vendor::failure(Library::Nccl, call, status.0, status.name(), kind);
    // SAFETY: the call ignores its argument, and returns a static, NUL-terminated buffer.
    let detail = unsafe { CStr::from_ptr(Api::get()?.ncclGetLastError(std::ptr::null_mut())?) };
    let message = format!("{error}: {}", detail.to_string_lossy());
    Err(error.reworded(kind, message.trim_end_matches([':', ' ', '\n']).into()))
}
