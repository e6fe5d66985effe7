//! A CUDA driver that runs on the CPU, for tests on machines with no GPU.
//!
//! It implements the driver API, interprets PTX, and reports bugs that a GPU lets pass: overruns,
//! use after free, reads of memory that was never written, and races between streams or between
//! threads. Each [`Report`] is printed, and makes every later call in its context fail.
//!
//! ```
//! use cuda_sys::v12_9::driver::{Api, CUresult};
//!
//! cuda_emulator::install();
//! let driver = Api::get()?;
//! let mut devices = 0;
//! // SAFETY: the pointer is to a local.
//! unsafe {
//!     assert_eq!(driver.cuInit(0)?, CUresult::CUDA_SUCCESS);
//!     driver.cuDeviceGetCount(&mut devices)?;
//! }
//! assert_eq!(devices, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A program that does not call [`install()`] can load the crate's shared library in place of the
//! driver: set `CUDA_SYS_DRIVER` to its path. [`Config`] lists the variables that it reads.
//!
//! [`Faults`] makes calls fail on demand, and [`live`] counts what has not been freed.

mod api;
mod config;
mod decode;
mod device;
mod driver;
mod faults;
mod install;
mod live;
mod machine;
mod memory;
mod order;
mod ptx;
mod report;
mod softfloat;

pub use config::Config;
pub use faults::Faults;
pub use install::install;
pub use live::{Live, live};
pub use report::{Report, ReportKind, take_reports};

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex and ignores poisoning, so that one failed test does not break the driver for the
/// others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prints to standard error, bypassing the test harness's capture, since the thread that finds a
/// fault may belong to any test.
fn print_error(message: &dyn std::fmt::Display) {
    // If standard error is closed, the call's result still shows the failure.
    let _ = std::io::stderr().write_all(format!("cuda-emulator: {message}\n").as_bytes());
}
