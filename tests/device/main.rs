//! Kernels in Rust, on the emulator, and with `--features gpu` on a real GPU. The oracle is the same function
//! on the CPU.
#![allow(clippy::type_complexity, reason = "one kernel that returns many results compiles once")]

mod applications;
mod choices;
mod failures;
mod generated;
mod iterators;
mod language;
mod launches;
mod lookalikes;
mod programs;
mod slices;
