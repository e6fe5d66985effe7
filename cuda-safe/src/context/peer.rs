//! Letting one context's kernels reach another's memory.

use std::sync::Arc;

use crate::driver::cu;
use crate::driver::sys::CUresult;
use crate::error::ensure;
use crate::order::lock;
use crate::{Context, Result};

impl Context {
    /// Lets this context's kernels take buffers of `peer` as arguments. Copies between devices work
    /// without peer access too, but then go through the host.
    ///
    /// # Errors
    /// If the two devices cannot reach each other.
    #[doc(alias = "cuCtxEnablePeerAccess", alias = "cuMemPoolSetAccess")]
    pub fn enable_peer_access(&self, peer: &Context) -> Result<()> {
        let (device, other) = (self.device(), peer.device());
        ensure!(
            device.can_access_peer(other)?,
            Unsupported,
            "{device} has no peer access to {other}"
        );
        // SAFETY: both contexts are alive.
        match self.with_current(|| unsafe { cu!(cuCtxEnablePeerAccess(peer.as_raw(), 0)) }) {
            Err(error) if error.is(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) => {}
            result => result?,
        }
        peer.with_current(|| peer.core().pool.open_to(device))?;
        if !self.core().reaches(peer.core()) {
            lock(&self.core().peers).push(Arc::downgrade(peer.core()));
        }
        Ok(())
    }

    /// Undoes [`enable_peer_access`](Self::enable_peer_access): launches refuse buffers of `peer`
    /// again. The driver's mapping stays, since pending work and other libraries may rely on it.
    #[doc(alias = "cuCtxDisablePeerAccess")]
    pub fn disable_peer_access(&self, peer: &Context) {
        if !crate::driver::forked() {
            lock(&self.core().peers).retain(|known| known.as_ptr() != Arc::as_ptr(peer.core()));
        }
    }
}
