//! Opens the memory pools of one process's ranks to each other.
//!
//! Between ranks in one process, NCCL's kernels may use a peer's buffer directly. NCCL enables peer
//! access for this, but peer access does not extend to memory from a pool.

use std::sync::Mutex;

use super::UniqueId;
use crate::order::lock;
use crate::{Context, Result};

/// The ranks of this process that are waiting for the rest of their communicator.
static JOINING: Mutex<Vec<(UniqueId, Context)>> = Mutex::new(Vec::new());

/// A guard that keeps a rank in the list of those that are joining.
pub(super) struct Joining(UniqueId, Context);

impl Joining {
    /// Adds this rank to the list, and opens its pool and those of the earlier ranks to each other.
    /// No rank finishes joining before all have begun, so of any two ranks the later one sees the
    /// other.
    pub(super) fn announce(id: UniqueId, context: &Context) -> Result<Self> {
        let mut joining = lock(&JOINING);
        let earlier = joining.clone();
        joining.push((id, context.clone()));
        drop(joining);
        let announced = Self(id, context.clone());
        for (_, peer) in earlier.iter().filter(|(other, _)| *other == id) {
            for (owner, user) in [(context, peer.device()), (peer, context.device())] {
                if user.can_access_peer(owner.device())? {
                    owner.with_current(|| owner.core().pool.open_to(user))?;
                }
            }
        }
        Ok(announced)
    }
}

impl Drop for Joining {
    fn drop(&mut self) {
        let mut joining = lock(&JOINING);
        if let Some(at) = joining.iter().position(|(id, it)| *id == self.0 && *it == self.1) {
            joining.swap_remove(at);
        }
    }
}
