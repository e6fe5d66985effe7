//! The tests of `cuda_array::ndimage`, on the emulator, and with `--features gpu` on a real GPU.

mod calls;
mod edges;
#[path = "../array/expected.rs"]
mod expected;
mod refusals;
#[path = "../suite/support.rs"]
mod support;
mod words;
