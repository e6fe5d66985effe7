//! The ordering of work: who used which bytes last, who must wait, and when things can be freed.
//!
//! [`locks`] has the order in which locks are taken.

mod locked;
pub(crate) mod locks;
mod record;
pub(crate) mod release;
mod resource;
mod routine;
pub(crate) mod scope;
mod settled;
mod standing;
mod submit;
mod timeline;
mod watch;
mod zones;

pub(crate) use locked::INLINE_ACCESSES;
pub use locks::{Lock, LockGuard};
pub(crate) use locks::{Rank, holds_from, lock, lock_as};
pub(crate) use record::Use;
pub use resource::{Access, Resource};
pub(crate) use resource::{HostClaim, Owner, Reach, Touch, Tracked};
pub(crate) use routine::Routine;
pub(crate) use submit::submit;
pub(crate) use timeline::{Fence, Timeline};
pub use watch::Watch;
pub use zones::Lending;
