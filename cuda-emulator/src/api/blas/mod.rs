//! cuBLAS's general products, `gemm` and `gemv`. They are reimplemented here because NVIDIA's
//! library has only machine code, which the emulator cannot run.

/// As `calls!`, for functions that give a cuBLAS status.
macro_rules! blas_calls {
    ($(
        $(#[doc = $doc:literal])*
        fn $name:ident($driver:tt: &mut Locked $(, $parameter:ident: $type:ty)* $(,)?)
            -> Outcome $body:block
    )*) => {
        $(
            $(#[doc = $doc])*
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
                let body = &mut |$driver: &mut Locked| -> Outcome { $body };
                super::status(crate::api::enter(stringify!($name), body))
            }
        )*

        pub(in crate::api) const SYMBOLS: &[crate::api::Symbol] =
            &[$((stringify!($name), $name as *mut _)),*];
    };
}

mod arguments;
pub(super) mod handle;
pub(super) mod products;

use crate::driver::code;
use cuda_sys::v12_9::driver::CUresult;

/// The `cublasStatus_t` that stands for a driver's code.
fn status(result: CUresult) -> u32 {
    const NOT_INITIALIZED: u32 = 1;
    const ALLOC_FAILED: u32 = 3;
    const INVALID_VALUE: u32 = 7;
    const EXECUTION_FAILED: u32 = 13;
    const NOT_SUPPORTED: u32 = 15;
    match result {
        code::SUCCESS => 0,
        code::NOT_INITIALIZED | code::INVALID_CONTEXT | code::INVALID_HANDLE => NOT_INITIALIZED,
        code::OUT_OF_MEMORY => ALLOC_FAILED,
        code::INVALID_VALUE => INVALID_VALUE,
        code::NOT_SUPPORTED => NOT_SUPPORTED,
        _ => EXECUTION_FAILED,
    }
}
