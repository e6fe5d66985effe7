//! Products, linear algebra and Fourier transforms of arrays. What needs cuBLAS, cuSOLVER or cuFFT
//! runs only with `--features gpu`.

mod checks;
#[path = "../array/expected.rs"]
mod expected;
mod products;
#[path = "../suite/support.rs"]
mod support;
