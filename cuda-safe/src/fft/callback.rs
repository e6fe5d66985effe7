//! The user's own code for loading and storing a transform's elements.

use std::ffi::{CString, c_char, c_void};
use std::sync::atomic::AtomicPtr;

use bytemuck::Pod;
use cuda_sys::handles::cufftHandle;
use cuda_sys::v12_9::cufft::{Api, cufftResult, cufftXtCallbackType as Slot};

use super::Signal;
use super::raw::check;
use crate::error::error;
use crate::{Access, Binary, Context, Result, Source, Span, Target};

/// A device function that [`Plan::with_callbacks`](super::Plan::with_callbacks) compiles into a
/// transform, which saves a pass over memory.
///
/// The function has one of these signatures, where `T` is `float`, `double`, `float2` or `double2`,
/// and `at` counts elements:
///
/// ```c
/// __device__ T load(void* input, unsigned long long at, void* data, void* shared);
/// __device__ void store(void* output, unsigned long long at, T value, void* data, void* shared);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Callback {
    source: Source,
    name: String,
    data: Option<Data>,
}

#[derive(Clone, Debug)]
struct Data {
    span: Span<u8>,
    written: bool,
}

impl Callback {
    /// The function `name` in `source`. Its parameter `data` is null by default.
    pub fn new(source: impl Into<Source>, name: impl Into<String>) -> Self {
        Self { source: source.into(), name: name.into(), data: None }
    }

    /// Passes the callback a pointer to `data`, which it only reads. The plan keeps the memory
    /// alive.
    #[doc(alias = "callerInfo")]
    pub fn reading<T: Pod>(self, data: &Span<T>) -> Self {
        Self { data: Some(Data { span: data.bytes(), written: false }), ..self }
    }

    /// Passes the callback a pointer to `data`, which it may write. The plan keeps the memory
    /// alive.
    pub fn writing<T: Pod>(self, data: &Span<T>) -> Self {
        Self { data: Some(Data { span: data.bytes(), written: true }), ..self }
    }

    pub(super) fn compile<T: Signal>(&self, context: &Context, stores: bool) -> Result<Linked> {
        let name = CString::new(&*self.name)
            .map_err(|_| error!(InvalidArgument, "the name {:?} holds a NUL", self.name))?;
        let [load, store] = match (T::IS_REAL, size_of::<T::Spectrum>()) {
            (false, 8) => [Slot::CUFFT_CB_LD_COMPLEX, Slot::CUFFT_CB_ST_COMPLEX],
            (false, _) => [Slot::CUFFT_CB_LD_COMPLEX_DOUBLE, Slot::CUFFT_CB_ST_COMPLEX_DOUBLE],
            (true, 8) => [Slot::CUFFT_CB_LD_REAL, Slot::CUFFT_CB_ST_REAL],
            (true, _) => [Slot::CUFFT_CB_LD_REAL_DOUBLE, Slot::CUFFT_CB_ST_REAL_DOUBLE],
        };
        let source = self.source.clone().option("-dlto").option("-rdc=true");
        let code = source.compile(Target::Native(context.device().compute_capability()?))?;
        let address = self.data.as_ref().map_or(0, |data| data.span.as_raw());
        let (slot, pointer) = (if stores { store } else { load }, AtomicPtr::new(address as _));
        Ok(Linked { code, name, slot, pointer, data: self.data.clone() })
    }
}

/// A compiled callback. Its plan keeps it, since cuFFT holds on to the pointers that it is given.
#[derive(Debug)]
pub(super) struct Linked {
    code: Binary,
    name: CString,
    slot: Slot,
    pointer: AtomicPtr<c_void>,
    data: Option<Data>,
}

type Attach = unsafe extern "C" fn(
    cufftHandle,
    *const c_char,
    *const u8,
    usize,
    Slot,
    *mut *mut c_void,
) -> cufftResult;

impl Linked {
    pub(super) fn access(&self) -> Option<Access<'_>> {
        self.data
            .as_ref()
            .map(|data| if data.written { data.span.write() } else { data.span.read() })
    }

    /// # Safety
    /// `plan` has been created but not yet initialised by `cufftMakePlanMany64`, and does not
    /// outlive `self`.
    pub(super) unsafe fn attach(&self, plan: cufftHandle) -> Result<()> {
        let (api, mut version) = (Api::get()?, 0);
        // SAFETY: only a local is written.
        check("cufftGetVersion", unsafe { api.cufftGetVersion(&mut version) })?;
        // Before CUDA 13's cuFFT 12, the plain name is an older function with other parameters.
        let name = match version {
            12_000.. => c"cufftXtSetJITCallback",
            _ => c"__cufftXtSetJITCallback_12_7",
        };
        let address = api.loaded().symbol(name).ok_or_else(|| {
            let path = api.loaded().path().display();
            error!(Unsupported, "callbacks need the cuFFT of CUDA 12.8 or later, not {path}")
        })?;
        let (code, data) = (self.code.as_bytes(), self.pointer.as_ptr());
        // SAFETY: the headers give both names this signature, and `self` holds all that is passed.
        let status = unsafe {
            let attach = std::mem::transmute::<*mut c_void, Attach>(address.as_ptr());
            attach(plan, self.name.as_ptr(), code.as_ptr(), code.len(), self.slot, data)
        };
        check("cufftXtSetJITCallback", Ok(status))
    }
}
