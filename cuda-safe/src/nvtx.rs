//! Named ranges and marks on a profiler's timeline. Without the NVTX library they do nothing.
//!
//! ```
//! let _frame = cuda_safe::nvtx::range("frame");
//! cuda_safe::nvtx::mark("input has arrived");
//! ```

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use cuda_sys::Library;

use crate::installation::function;

struct Api {
    mark: unsafe extern "C" fn(*const c_char),
    start: unsafe extern "C" fn(*const c_char) -> u64,
    end: unsafe extern "C" fn(u64),
}

static API: LazyLock<Option<Api>> = LazyLock::new(|| {
    let loaded = Library::Nvtx.load().ok()?;
    // SAFETY: these are the types that every version of NVTX declares.
    unsafe {
        Some(Api {
            mark: function(loaded, c"nvtxMarkA")?,
            start: function(loaded, c"nvtxRangeStartA")?,
            end: function(loaded, c"nvtxRangeEnd")?,
        })
    }
});

fn text(name: &str) -> CString {
    CString::new(name.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// Whether the NVTX library was found. It is searched for once, at the first call in this module.
pub fn is_available() -> bool {
    API.is_some()
}

/// Puts a named mark on the profiler's timeline at the current time.
#[doc(alias = "nvtxMarkA")]
pub fn mark(name: &str) {
    if let Some(api) = &*API {
        // SAFETY: the name is a C string, which NVTX copies.
        unsafe { (api.mark)(text(name).as_ptr()) }
    }
}

/// Starts a range, which lasts until the result is dropped.
#[doc(alias = "nvtxRangeStartA", alias = "nvtxRangePushA")]
#[doc(alias = "RangePush", alias = "nvtxRangeEnd")]
pub fn range(name: &str) -> Range {
    // SAFETY: the name is a C string, which NVTX copies.
    Range(API.as_ref().map_or(0, |api| unsafe { (api.start)(text(name).as_ptr()) }))
}

/// An open range, which ends when it is dropped. Ranges may end in any order, and on any thread.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct Range(u64);

impl Drop for Range {
    fn drop(&mut self) {
        if let Some(api) = &*API {
            // SAFETY: the range was started, and ends once.
            unsafe { (api.end)(self.0) }
        }
    }
}
