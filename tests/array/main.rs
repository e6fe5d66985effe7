//! The tests of cuda-array, on the emulator, and with `--features gpu` on a real GPU.
//!
//! Nearly all of them compile kernels, and so need NVRTC.

mod evaluation;
mod exchange;
mod expected;
mod large;
mod npy;
mod numpy;
mod print;
mod random_expressions;
mod shapes;
#[path = "../suite/support.rs"]
mod support;
