//! Pseudo- and quasi-random numbers with cuRAND.
//!
//! ```no_run
//! use cuda_safe::rand::{Algorithm, Generator};
//!
//! let gpu = cuda_safe::Stream::on_device(0)?;
//! let generator = Generator::new(gpu.context(), Algorithm::Philox, 7)?;
//! let noise = gpu.zeros::<f32>(1001)?;
//! generator.normal(&gpu, &noise, 0.0, 1.0)?;
//! # Ok::<(), cuda_safe::Error>(())
//! ```

/// Calls a cuRAND function, inside the caller's `unsafe` block, and checks its status.
macro_rules! curand {
    ($function:ident $arguments:tt) => {
        $crate::rand::check(
            stringify!($function),
            cuda_sys::v12_9::curand::Api::get()?.$function $arguments,
        )
    };
}

mod draw;
mod generator;
mod set_up;
mod tables;

use cuda_sys::v12_9::curand::curandStatus_t;
use cuda_sys::{Library, MissingSymbol};
pub use draw::Float;
pub use generator::{Algorithm, Generator, Sequence};
pub use tables::{
    Directions, direction_vectors32, direction_vectors64, scramble_constants32,
    scramble_constants64,
};

use crate::{ErrorKind, Result, Version, vendor};

#[inline]
fn check(call: &str, status: Result<curandStatus_t, MissingSymbol>) -> Result<()> {
    use curandStatus_t as S;
    let status = status?;
    let kind = match status {
        S::CURAND_STATUS_SUCCESS => return Ok(()),
        S::CURAND_STATUS_ALLOCATION_FAILED => ErrorKind::OutOfMemory,
        S::CURAND_STATUS_OUT_OF_RANGE => ErrorKind::InvalidArgument,
        S::CURAND_STATUS_TYPE_ERROR | S::CURAND_STATUS_ARCH_MISMATCH => ErrorKind::Unsupported,
        _ => ErrorKind::Other,
    };
    Err(vendor::failure(Library::Curand, call, status.0, status.name(), kind))
}

/// The version of the cuRAND that is in use.
///
/// # Errors
/// If cuRAND is missing.
#[doc(alias = "curandGetVersion", alias = "get_curand_version")]
pub fn version() -> Result<Version> {
    let mut number = 0;
    // SAFETY: only a local is written.
    unsafe { curand!(curandGetVersion(&mut number)) }?;
    Ok(Version::new(number as u32 / 1000, number as u32 % 1000 / 100))
}
