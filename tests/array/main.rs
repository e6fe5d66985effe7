//! The tests of cuda-array, on the emulator, and with `--features gpu` on a real GPU.
//!
//! Nearly all of them compile kernels, and so need NVRTC.

mod compilation;
mod evaluation;
mod exchange;
mod expression_views;
mod extending;
mod functions;
mod generic;
mod joins;
mod large;
mod npy;
mod numpy;
mod print;
mod random_expressions;
mod random_programs;
mod retention;
mod saving;
mod shapes;
mod sharded;
mod transposes;
mod writes;
