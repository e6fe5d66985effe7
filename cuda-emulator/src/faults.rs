//! Makes driver calls fail on demand, and logs them.

use crate::api::watch::{Trigger, WATCHES, Watch};
use std::cell::RefCell;
use std::rc::Rc;

/// Logs the current thread's driver calls for as long as it lives, and makes chosen calls fail.
///
/// A failed call does nothing but return its code, a raw `CUresult`. A call's name may be given
/// without its `_v2`. `cuGetErrorName` and `cuGetErrorString` are neither logged nor failed.
///
/// The code 0 means success, so with it a caller would trust results that were never written. It is
/// allowed only for `cuStreamWaitEvent`, where it skips the wait, to show that a test notices a
/// missing wait.
///
/// ```
/// # use cuda_sys::v12_9::driver::{Api, CUresult};
/// # cuda_emulator::install();
/// # let driver = Api::get()?;
/// let faults = cuda_emulator::Faults::new();
/// faults.fail_once("cuInit", 100);
/// // SAFETY: `cuInit` has no preconditions.
/// unsafe {
///     assert_eq!(driver.cuInit(0)?, CUresult::CUDA_ERROR_NO_DEVICE);
///     assert_eq!(driver.cuInit(0)?, CUresult::CUDA_SUCCESS);
/// }
/// assert_eq!(faults.calls(), ["cuInit", "cuInit"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "calls are watched only while this lives"]
pub struct Faults(Rc<RefCell<Watch>>);

fn symbol(name: &str) -> &'static str {
    let is_it = |symbol: &&str| *symbol == name || symbol.strip_suffix("_v2") == Some(name);
    let found = crate::api::names().filter(is_it).min_by_key(|symbol| symbol.len());
    found.unwrap_or_else(|| panic!("the emulator has no call named `{name}`"))
}

impl Faults {
    /// Starts to watch the current thread.
    pub fn new() -> Self {
        let watch = Rc::default();
        WATCHES.with(|watches| watches.borrow_mut().push(Rc::clone(&watch)));
        Self(watch)
    }

    /// Fails one call with `code`: the next call if `n` is 0, the one after it if `n` is 1, and so
    /// on.
    ///
    /// # Panics
    ///
    /// If `code` is 0.
    pub fn fail_nth(&self, n: usize, code: u32) {
        let index = self.0.borrow().calls.len().saturating_add(n);
        self.plan(Trigger::Index(index), code);
    }

    /// Fails the next call to `name` with `code`.
    ///
    /// # Panics
    ///
    /// If the emulator has no such call, or `code` is 0 and the call is not `cuStreamWaitEvent`.
    pub fn fail_once(&self, name: &str, code: u32) {
        self.plan(Trigger::Once(symbol(name)), code);
    }

    /// Fails every call to `name` with `code`.
    ///
    /// # Panics
    ///
    /// If the emulator has no such call, or `code` is 0 and the call is not `cuStreamWaitEvent`.
    pub fn fail_always(&self, name: &str, code: u32) {
        self.plan(Trigger::Always(symbol(name)), code);
    }

    /// The calls made so far, in order, including those that were failed.
    pub fn calls(&self) -> Vec<&'static str> {
        self.0.borrow().calls.clone()
    }

    /// How many times `name` has been called.
    ///
    /// # Panics
    ///
    /// If the emulator has no such call.
    pub fn count(&self, name: &str) -> usize {
        let name = symbol(name);
        self.0.borrow().calls.iter().filter(|&&call| call == name).count()
    }

    /// The calls that this `Faults` has failed, in order.
    pub fn failed(&self) -> Vec<&'static str> {
        self.0.borrow().failed.clone()
    }

    fn plan(&self, trigger: Trigger, code: u32) {
        const WAIT: &str = "cuStreamWaitEvent";
        let is_wait = matches!(trigger, Trigger::Once(WAIT) | Trigger::Always(WAIT));
        assert!(code != 0 || is_wait, "the code 0 is success, and only `{WAIT}` can be left out");
        self.0.borrow_mut().plan.push((trigger, code));
    }
}

impl Default for Faults {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Faults {
    fn drop(&mut self) {
        WATCHES.with(|watches| {
            let mut watches = watches.borrow_mut();
            watches.retain(|watch| !Rc::ptr_eq(watch, &self.0));
            watches.shrink_to_fit();
        });
    }
}
