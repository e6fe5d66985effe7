//! The common wrapper of raw handles, whether owned or borrowed.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::context::Core;
use crate::error::ensure;
use crate::order::{release, scope};
use crate::{Error, Result};

/// Whatever the lender of a raw handle wants kept alive while it is borrowed.
pub(crate) type KeepAlive = Box<dyn Any + Send + Sync>;

/// A raw CUDA handle or address that may cross threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Raw<H>(H);

// SAFETY: the value only names an object of the driver, whose calls are thread-safe. Each use of
// the value is in an unsafe block of its own.
unsafe impl<H: Copy> Send for Raw<H> {}
// SAFETY: as for `Send`.
unsafe impl<H: Copy> Sync for Raw<H> {}

impl<H: Copy> Raw<H> {
    pub(crate) fn new(raw: H) -> Self {
        Self(raw)
    }

    #[inline]
    pub(crate) fn get(self) -> H {
        self.0
    }
}

impl<H: fmt::Debug> fmt::Debug for Raw<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A raw handle, the context that it belongs to, and what to do when it is dropped.
pub(crate) struct Handle<H: Copy + 'static> {
    raw: Raw<H>,
    core: Arc<Core>,
    end: Option<End<H>>,
    /// Whether other code has taken over the duty to destroy the handle.
    is_disowned: AtomicBool,
}

enum End<H> {
    Destroy(fn(H) -> Result<()>),
    Release(KeepAlive),
}

impl<H: Copy> Handle<H> {
    /// Takes ownership of `raw`. On drop, `destroy` is called once, with the context bound.
    pub(crate) fn owned(core: &Arc<Core>, raw: H, destroy: fn(H) -> Result<()>) -> Self {
        Self::new(core, raw, End::Destroy(destroy))
    }

    pub(crate) fn borrowed(core: &Arc<Core>, raw: H, lender: KeepAlive) -> Self {
        Self::new(core, raw, End::Release(lender))
    }

    fn new(core: &Arc<Core>, raw: H, end: End<H>) -> Self {
        Self { raw: Raw(raw), core: Arc::clone(core), end: Some(end), is_disowned: false.into() }
    }

    pub(crate) fn is_owned(&self) -> bool {
        matches!(self.end, Some(End::Destroy(_)))
    }

    /// Keeps the drop from destroying a handle that [is owned](Self::is_owned).
    pub(crate) fn disown(&self) {
        self.is_disowned.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn raw(&self) -> H {
        self.raw.0
    }

    #[inline]
    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.core
    }
}

impl<H: Copy> Drop for Handle<H> {
    fn drop(&mut self) {
        let (raw, end) = (self.raw, self.end.take().filter(|_| !*self.is_disowned.get_mut()));
        release::soon(&self.core, move || match end {
            Some(End::Destroy(destroy)) => drop(destroy(raw.get())),
            Some(End::Release(lender)) => drop(lender),
            None => {}
        });
    }
}

impl<H: Copy + fmt::Debug> fmt::Debug for Handle<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}

/// Refuses an `into_raw` if this thread may not wait for the GPU, or if it would have to defer a
/// part of the drop.
pub(crate) fn check_may_give_up() -> Result<()> {
    scope::check_may_wait("giving up a handle")?;
    ensure!(scope::may_run_user_code(), InvalidState, "a handle cannot be given up under a `Lock`");
    Ok(())
}

/// Checks that a handle can be given to other code: it must be owned, and have only one holder.
/// `what` names the handle in the error.
pub(crate) fn check_sole_holder(what: &str, is_owned: bool, holders: usize) -> Result<()> {
    check_may_give_up()?;
    ensure!(is_owned, InvalidArgument, "the {what} is borrowed, so it cannot be given up");
    ensure!(
        holders == 1,
        InvalidState,
        "a clone, or something made with it, still holds the {what}"
    );
    Ok(())
}

/// Why an `into_raw` was refused, with the handle that it would have consumed. `?` turns it into an
/// [`Error`], and drops the handle.
pub struct IntoRawError<T> {
    handle: T,
    error: Error,
}

impl<T> IntoRawError<T> {
    pub(crate) fn new(handle: T, error: Error) -> Self {
        Self { handle, error }
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> IntoRawError<U> {
        IntoRawError::new(change(self.handle), self.error)
    }

    /// The reason.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The handle, unchanged.
    pub fn into_inner(self) -> T {
        self.handle
    }
}

impl<T> From<IntoRawError<T>> for Error {
    fn from(refusal: IntoRawError<T>) -> Self {
        refusal.error
    }
}

impl<T> fmt::Display for IntoRawError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> fmt::Debug for IntoRawError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<T> std::error::Error for IntoRawError<T> {}
