//! The tests that run on the emulator, and with `--features gpu` on a real GPU.

mod blas;
mod cache;
mod compile;
mod device;
mod fft;
mod gl;
mod graph;
mod host_memory;
mod interop;
mod launch;
mod link;
mod memory;
mod nccl;
mod nvcc;
mod ordering;
mod process;
mod ptx;
mod rand;
mod raw;
mod region;
mod support;
mod texture;
mod user_code;
mod waiting;
