//! The tests of `cuda_array::ndimage`, on the emulator, and with `--features gpu` on a real GPU.

mod calls;
mod compilation;
mod edges;
mod refusals;
mod rounding;
mod tiles;
mod words;
