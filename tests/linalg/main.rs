//! Products, linear algebra and Fourier transforms of arrays. What needs cuBLAS, cuSOLVER or cuFFT
//! runs only with `--features gpu`.

mod checks;
mod cusolver;
mod decompositions;
#[path = "../array/expected.rs"]
mod expected;
mod fft;
mod products;
mod solvers;
#[path = "../suite/support.rs"]
mod support;
