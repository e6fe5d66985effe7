//! The tests of `cuda_array::special` and `spatial`, on the emulator, and with `--features gpu` on a
//! real GPU.

#[path = "../array/expected.rs"]
mod expected;
mod spatial;
mod special;
#[path = "../suite/support.rs"]
mod support;
