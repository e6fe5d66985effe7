//! The driver API's entry points, under their C names.

#![allow(non_snake_case, clippy::too_many_arguments)]

/// Exports each function to C, without its first parameter, and lists them all in `SYMBOLS`.
macro_rules! calls {
    ($(
        $(#[doc = $doc:literal])*
        fn $name:ident($driver:tt: &mut Locked $(, $parameter:ident: $type:ty)* $(,)?)
            -> Outcome $body:block
    )*) => {
        $(
            $(#[doc = $doc])*
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($parameter: $type),*) -> super::CUresult {
                super::enter(stringify!($name), &mut |$driver: &mut Locked| -> Outcome { $body })
            }
        )*

        pub(super) const SYMBOLS: &[super::Symbol] = &[$((stringify!($name), $name as *mut _)),*];
    };
}

mod blas;
mod context;
mod copy;
mod device;
mod errors;
mod event;
mod fill;
mod function;
mod graph;
mod image;
mod launch;
mod managed;
mod memory;
mod module;
mod nodes;
mod occupancy;
mod pointers;
mod pool;
mod stream;
mod tensor_map;
mod unsupported;
mod virtual_memory;
pub(crate) mod watch;

use crate::driver::{self, Locked, Outcome, code, ensure, thread};
use crate::{Report, ReportKind, config};
use cuda_sys::v12_9::driver::CUresult;
use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

type Symbol = (&'static str, *mut c_void);

const SYMBOLS: &[&[Symbol]] = &[
    blas::handle::SYMBOLS,
    blas::products::SYMBOLS,
    context::SYMBOLS,
    copy::SYMBOLS,
    device::SYMBOLS,
    errors::SYMBOLS,
    event::SYMBOLS,
    fill::SYMBOLS,
    function::SYMBOLS,
    graph::SYMBOLS,
    image::SYMBOLS,
    launch::SYMBOLS,
    managed::SYMBOLS,
    memory::SYMBOLS,
    module::SYMBOLS,
    nodes::SYMBOLS,
    occupancy::SYMBOLS,
    pool::SYMBOLS,
    stream::SYMBOLS,
    tensor_map::SYMBOLS,
    unsupported::SYMBOLS,
    virtual_memory::SYMBOLS,
];

/// Whether a driver of the emulated version has the call.
fn exists(name: &str) -> bool {
    let since = match name {
        "cuCtxSetFlags" => 12010,
        "cuMemAdvise_v2" | "cuMemPrefetchAsync_v2" => 12020,
        "cuFuncGetName" => 12030,
        "cuFuncGetParamInfo" | "cuModuleGetFunctionCount" | "cuModuleEnumerateFunctions" => 12040,
        "cuCtxCreate_v4" | "cuCtxRecordEvent" => 12050,
        "cuEventElapsedTime_v2" => 12080,
        "cuStreamGetCaptureInfo_v3"
        | "cuStreamUpdateCaptureDependencies_v2"
        | "cuStreamBeginCaptureToGraph"
        | "cuGraphAddNode_v2"
        | "cuGraphAddDependencies_v2"
        | "cuGraphConditionalHandleCreate" => 12030,
        _ => 0,
    };
    config::current().reported_version() >= since
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    SYMBOLS.iter().copied().flatten().map(|&(name, _)| name)
}

pub(crate) fn resolve(symbol: &CStr) -> Option<NonNull<c_void>> {
    let wanted = symbol.to_str().ok().filter(|name| exists(name))?;
    let &(_, address) = SYMBOLS.iter().copied().flatten().find(|(name, _)| *name == wanted)?;
    NonNull::new(address)
}

/// The common wrapper of every call: fault injection, the checks for callbacks, versions and
/// initialisation, locking, and reporting.
fn enter(name: &'static str, body: &mut dyn FnMut(&mut Locked) -> Outcome) -> CUresult {
    let only_describes = name.starts_with("cuGetError");
    if !only_describes && let Some(code) = watch::observe(name) {
        return CUresult(code);
    }
    let callback = thread::CALLBACK.get().filter(|_| !only_describes);
    let mut call = || {
        if callback.is_some() {
            return Err(Report::new(
                ReportKind::CallFromCallback,
                "a host callback may not call CUDA",
            )
            .into());
        }
        // The shared library exports every symbol, so a call that is too new must fail here.
        ensure(exists(name), code::NOT_SUPPORTED)?;
        let mut driver = driver::lock();
        let comes_first =
            only_describes || matches!(name, "cuInit" | "cuDriverGetVersion" | "cublasGetProperty");
        ensure(driver.is_initialised || comes_first, code::NOT_INITIALIZED)?;
        body(&mut driver)
    };
    match catch_unwind(AssertUnwindSafe(&mut call)) {
        Ok(Ok(())) => code::SUCCESS,
        Ok(Err(failure)) => {
            errors::explain(&failure);
            if let Some(report) = failure.report {
                driver::lock().condemn(callback.or(thread::current_context()), report.by(name));
            }
            failure.code
        }
        Err(_) => code::UNKNOWN,
    }
}
